"""When a law may learn behind a stock controller, when that is rolled back, and what repeats add to it."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.estimation.change import Change
from robodyn_control.laws.store import LawStore
from robodyn_control.learning.trial import Probation, Trial
from robodyn_control.models import Model
from robodyn_control.modes.feedforward.blocks import ROWS, Blocks, LoopBlock
from robodyn_control.modes.feedforward.loop_fit import INTEGRAL, LoopEstimate, P
from robodyn_control.modes.feedforward.reading_check import ReadingCheck
from robodyn_control.modes.feedforward.repeated_effort import RepeatedEffort
from robodyn_control.modes.history import History
from robodyn_control.modes.law_mode import NEGLIGIBLE
from robodyn_control.modes.observer import Observer
from robodyn_control.scales import GRADUAL, TRANSIENT
from robodyn_control.signals import STEP, derivative
from robodyn_control.trajectories.spline import Spline
from robodyn_control.tuning import Tuning

_SPANS, _SPAN = 3, 0.3
"""An error lasts if its mean has one sign in so many spans of these seconds. A PID's ringing does not."""
_MOST_HELD, _HELD_SECONDS = 0.25, 20.0
"""What is left to the integral: a share of the effort limit, and its time constant in motion. The effort
needs room below its clamp, and the integral would kick the arm if another sender dropped ours."""
_KNOCK = 0.12
"""Seconds. A knock passes for a payload while it lasts, and for the estimator's window after that."""
_COMPARED = 6
"""Blocks in one comparison: about a move, since errors vary tenfold within one."""


class Adaptation:
    """A law that ``feeds_forward`` learns only from a reading that agrees, and only while its effort leaves
    less to the feedback than its first model would, and than none.
    """

    def __init__(
        self, tuning: Tuning, observer: Observer, history: History, laws: LawStore, events: deque[str]
    ) -> None:
        self._tuning, self._observer, self._history = tuning, observer, history
        self._laws, self._events = laws, events
        self.blocks = Blocks(history, tuning.robot.joints, tuning.period, observer.nearest)
        self.rollbacks = 0
        self.reading = ReadingCheck(tuning)
        self.repeats = RepeatedEffort(tuning.effort_scale)
        self._told, self._moved = "", 0.0
        self._held: Vector = np.zeros(tuning.robot.joints)
        """What the integral made up for before the newest change."""
        self._answered = False
        self.begin()

    @property
    def sends(self) -> bool:
        """Whether the law gives an effort ahead of time."""
        return self._laws.law.takes_model or self._laws.law.feeds_forward

    @property
    def running(self) -> bool:
        """Whether the law's torque is changing as it learns."""
        return self._laws.law.feeds_forward and self.reading.agrees and self._probation.over

    def begin(self) -> None:
        """The law, or its state, is new: that is now what a roll-back returns to."""
        self._trial, self._probation = Trial(), Probation()
        self._start: Arrays | None = None
        self._first_model: Model | None = None
        self._left: list[Vector] = []

    def keep_start(self) -> None:
        """The law is about to learn."""
        if self._start is None:
            self._start, self._first_model = self._laws.snapshot(), self._laws.model(None)

    def load_is_new(self) -> bool:
        """Whether a payload has just been found, and no window has answered it yet."""
        change = self._change()
        self._answered &= change is not None and change.age > _KNOCK
        return bool(change and change.new_payload and change.age > _KNOCK and not self._answered)

    def correction(self, rows: NDArray[np.int64], path: Spline) -> Matrix | float:
        """What earlier runs of ``path`` add to the law's effort, at the times ``STEP * rows``."""
        return self.repeats.recall(rows, path) if self._repeating else 0.0

    def in_integral(self, excess: Vector, lead: float) -> Vector:
        """The part of an ``excess`` of the effort over the law's that the stock integral makes up for.

        To take x from an integral of gain i costs an error whose own integral is x / i, however slowly it is
        done. So behind an integral only a lasting error is answered, as when that is clamped.
        Of a new payload, it has taken only 1 - exp(-T i / p) in the time T until our torque comes, which
        is ``lead`` seconds from now. The rest is sent.
        """
        new, change = self.load_is_new(), self._change()
        self._answered |= new
        fit, none = self.reading.gains, np.zeros_like(excess)
        kept, self._moved = np.exp(-self._moved / _HELD_SECONDS), 0.0
        if not (fit and self.reading.agrees and self.sends and excess.any()):
            return none
        recent = self._history.snapshot(round(_SPANS * _SPAN / self._tuning.period))
        if len(recent.time) < _SPANS:
            return none
        errors = np.array_split(self._observer.nearest(recent.position - recent.reference), _SPANS)
        (p, _), (i, spread), sign = fit.sum_of(P), fit.sum_of(INTEGRAL), np.sign(excess)
        lasting = np.min([sign * part.mean(axis=0) for part in errors], axis=0)
        integrates = (p > 0) & (i > 2 * spread)
        held = sign * np.maximum(kept * np.abs(excess) - np.maximum(p * lasting, 0), 0)
        if new and change:
            unanswered = change.age + lead + GRADUAL / 2
            left = np.exp(-unanswered * integrates * i / np.where(integrates, p, 1))
            held = excess + left * (self._held - excess)
        most = _MOST_HELD * self._tuning.effort_limit
        held = integrates * held.clip(-most, most)
        if change is None or self._answered:
            self._held = held
        return held

    def review(self, block: LoopBlock, pushed: float, inertia: Matrix | None) -> None:
        """Judge the reading and the law's effort by a block, and learn for the next run.

        Args:
            block: The newest.
            pushed: When the arm last was. The error of a push says nothing of what was learnt.
            inertia: The law's, in the block's middle; None if the arm rests.
        """
        # No sample is learnable until the reading agrees.
        if block.learnable or not self.reading.agrees:
            self._check(block)
        if inertia is None:
            return
        fit, unwound = self.reading.gains, pushed + 2 * TRANSIENT < STEP * block.rows[0]
        self._probation.since += ROWS * STEP
        if fit and self.running and self._start is not None and unwound:
            self._judge(block, fit, inertia)
        # On a repeat, the integral keeps its load: iterative learning would undo a hand-over.
        if not (fit and self._repeating and block.learnable and self.repeats.learn(block, fit, inertia)):
            self._moved += ROWS * STEP

    def _change(self) -> Change | None:
        estimator = self._laws.estimator
        return estimator.change if self.running and estimator else None

    @property
    def _repeating(self) -> bool:
        return self._tuning.parameters["feedforward.learn_repeats"] and self.running

    def _check(self, block: LoopBlock) -> None:
        reading, had_gravity = self.reading, self.reading.includes_gravity
        reading.add(block)
        if reading.misleads or reading.includes_gravity != had_gravity:
            self._roll_back()
            self.begin()
        if reading.problem != self._told and self.sends:
            self._told = reading.problem
            outcome = "nothing is learnt, since the" if reading.problem else "after more motion, the"
            verdict = reading if reading.problem else "shows nothing wrong"
            self._events.append(f"{outcome} effort reading {verdict}")

    def _judge(self, block: LoopBlock, fit: LoopEstimate, inertia: Matrix) -> None:
        """The loop's gains show what any other effort would have left to the feedback, on this motion."""
        # Feedback that only swings the arm's inertia is free ringing, which no model causes.
        needed = block.sent + fit.feedback(block) - derivative(derivative(block.error)).dot(inertia)
        first = self._first_model.predict(*block.reference) if self._first_model else 0 * needed
        left = (needed - np.array([block.sent, first, 0 * needed])) / self._tuning.effort_scale
        self._left.append(left.var(axis=1).sum(axis=1))  # The integral takes what is constant.
        if len(self._left) < _COMPARED:
            return
        (running, *rivals), self._left = np.sqrt(np.mean(self._left, axis=0)), []
        self._trial = self._trial.after(running, rivals, NEGLIGIBLE / 5)
        if not self._trial.passing:
            self._roll_back()
            self._trial = Trial()
            self._probation.fail()
            self._events.append(
                "what was learnt made tracking worse, and was taken back: check the effort reading"
            )

    def _roll_back(self) -> None:
        if self._start is not None:
            self._laws.return_to(self._start)
            self.rollbacks += 1
            self.repeats.clear()
