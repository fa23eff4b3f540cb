"""When a law may learn behind a stock controller, when that is taken back, and what repeats add to it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.controller.law_store import LawStore
from robodyn_control.controller.rollback import AdaptationTrial, TrialVerdict
from robodyn_control.controller.supervisor import Supervisor
from robodyn_control.estimation.change import Change
from robodyn_control.laws.composite import Composite
from robodyn_control.learning.corrections.loop_fit import INTEGRAL, P
from robodyn_control.learning.corrections.loop_record import OWN, ROWS, LoopBlock, LoopRecord
from robodyn_control.learning.corrections.reading_check import ReadingCheck
from robodyn_control.learning.corrections.repeated_effort import RepeatedEffort
from robodyn_control.models import Model
from robodyn_control.signals import STEP, derivative, rms
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.trajectories.spline import Spline
from robodyn_control.tuning import Tuning

_SPANS, _SPAN = 3, 0.3
"""An error lasts if its mean has one sign in so many spans of these seconds. A PID's ringing does not."""
_LEAST_INTEGRAL = 0.5
"""i / p, in 1/s. A slower integral takes longer than a slew."""
_MOST_HELD, _HELD_SECONDS = 0.25, 20.0
"""What is left to the integral: a share of the effort limit, and its time constant in motion. The effort
needs room below its clamp, and the integral would kick the arm if another sender dropped ours."""
_RECOVERY = 1.0
"""Seconds that the stock integral takes to unwind after a push."""
_KNOCK = 0.12
"""Seconds. A knock passes for a payload while it lasts, and for the estimator's window after that."""
LOAD_SLEW = 0.3
"""Seconds in which a new payload's torque comes on. Much less would add to the PID's ringing."""
_DETECTION = 0.05
"""Seconds from a load's coming to its detection: half of the estimator's window."""
_CLEARLY = 1.3
"""A ratio of mean squares that a block's ringing seldom gives by chance."""


class Adaptation:
    """A law that ``feeds_forward`` learns only from a reading that agrees, and while tracking is no worse.

    Args:
        tuning: The arm and its parameters.
        supervisor: Has the history, and gets the messages.
        laws: The running one is adapted.
        demand: Its effort at (N, joints) points.
    """

    def __init__(
        self, tuning: Tuning, supervisor: Supervisor, laws: LawStore, demand: Callable[[Setpoint], Matrix]
    ) -> None:
        self._tuning, self._supervisor, self._laws, self._demand = tuning, supervisor, laws, demand
        self.record = LoopRecord(
            supervisor.history, tuning.robot.joints, tuning.period, supervisor.filter.nearest
        )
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
        return self._laws.law.feeds_forward and self.reading.agrees and not self._trial.withheld

    def begin(self) -> None:
        """The law, or its state, is new: that is now what a take-back returns to."""
        self._trial = AdaptationTrial(ROWS * STEP)
        self._start: Arrays | None = None
        self._first_model: Model | None = None
        self._withheld: Arrays | None = None

    def adapt(self, tracking: Tracking, dt: float) -> None:
        """Give the law a cycle whose ``applied`` torque is the reading."""
        if self.running and self.reading.possible(tracking.applied):
            if self._start is None:
                self._start, self._first_model = self._laws.snapshot(), self._laws.model(None)
            self._laws.adapt(tracking, dt, self._supervisor.learnable)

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
        supervisor, fit, none = self._supervisor, self.reading.gains, np.zeros_like(excess)
        kept, self._moved = np.exp(-self._moved / _HELD_SECONDS), 0.0
        falls_back = supervisor.fault and not supervisor.fault.stops
        if falls_back or not (fit and self.reading.agrees and self.sends and excess.any()):
            return none
        recent = supervisor.history.snapshot(round(_SPANS * _SPAN / self._tuning.period))
        if len(recent.time) < _SPANS:
            return none
        errors = np.array_split(supervisor.filter.nearest(recent.position - recent.reference), _SPANS)
        (p, _), (i, spread), sign = fit.sum_of(P), fit.sum_of(INTEGRAL), np.sign(excess)
        lasting = np.min([sign * part.mean(axis=0) for part in errors], axis=0)
        integrates = (p > 0) & (i - 2 * spread > _LEAST_INTEGRAL * p)
        held = sign * np.maximum(kept * np.abs(excess) - np.maximum(p * lasting, 0), 0)
        if new and change:
            unanswered = _DETECTION + change.age + lead + LOAD_SLEW / 2
            left = np.exp(-unanswered * integrates * i / np.where(integrates, p, 1))
            held = excess + left * (self._held - excess)
        most = _MOST_HELD * self._tuning.effort_limit
        held = integrates * held.clip(-most, most)
        if change is None or self._answered:
            self._held = held
        return held

    def review(self, time: float, pushed: float = -np.inf) -> None:
        """Judge the reading and the tracking, and learn for the next run, if a block is complete.

        The arm was last ``pushed`` at that time. The error of a push says nothing of what was learnt.
        """
        if (block := self.record.take(time)) is None or self._supervisor.fault:
            return
        # No sample is learnable until the reading agrees.
        if block.learnable or not self.reading.agrees:
            self._check(block)
        if not block.moves:
            return
        if self._laws.law.feeds_forward and pushed + _RECOVERY < STEP * block.rows[0]:
            self._judge(block)
        fit = self.reading.gains if self._repeating and block.learnable else None
        # On a repeat, the integral keeps its load: iterative learning would undo a hand-over.
        if not (fit and self.repeats.learn(block, fit, self._inertia(block))):
            self._moved += ROWS * STEP

    def _change(self) -> Change | None:
        law = self._laws.law
        return law.estimator.change if self.running and isinstance(law, Composite) else None

    @property
    def _repeating(self) -> bool:
        wanted = self._tuning.parameters["feedforward.learn_repeats"]
        return wanted and self.running and not self._supervisor.fault

    def _check(self, block: LoopBlock) -> None:
        reading, had_gravity = self.reading, self.reading.includes_gravity
        reading.add(block)
        if reading.misleads or reading.includes_gravity != had_gravity:
            self._take_back()
            self.begin()
        if reading.problem != self._told and self.sends:
            self._told = reading.problem
            outcome = "nothing is learnt, since the" if reading.problem else "after more motion, the"
            verdict = reading if reading.problem else "shows nothing wrong"
            self._supervisor.events.append(f"{outcome} effort reading {verdict}")

    def _judge(self, block: LoopBlock) -> None:
        error = rms(block.error[OWN])
        if error > self._trial.baseline and self._helps(block):
            error = self._trial.baseline
        verdict, events = self._trial.add(error, self._start is not None), self._supervisor.events
        if verdict is TrialVerdict.SUSPEND:
            self._withheld = self._laws.snapshot()
            self._laws.return_to(self._start)
        elif verdict is TrialVerdict.RESUME:
            self._laws.return_to(self._withheld)
        elif verdict is TrialVerdict.REJECT:
            self._take_back()
            events.append("what was learnt made tracking worse, and was taken back: check the effort reading")

    def _helps(self, block: LoopBlock) -> bool:
        """Whether the first model would have left more to the feedback, on this very motion."""
        if not (self.running and self._first_model and (fit := self.reading.gains)):
            return False
        first = self._first_model.predict(*block.reference)
        # Feedback that only swings the arm's inertia is free ringing, which no model causes.
        swing = derivative(derivative(block.error)).dot(self._inertia(block))
        feedback, scale = fit.feedback(block) - swing, self._tuning.effort_scale
        now, otherwise = (
            (each / scale).var(axis=0).sum() for each in (feedback, feedback + block.sent - first)
        )
        return bool(otherwise > _CLEARLY * now)

    def _take_back(self) -> None:
        if self._start is not None:
            self._laws.return_to(self._start)
            self._laws.rollbacks += 1
            self.repeats.clear()

    def _inertia(self, block: LoopBlock) -> Matrix:
        """The law's own in the block's middle, with the payload and the friction that grows with the load."""
        q, v, a = (each[OWN][ROWS // 2] for each in block.reference)
        # At full speed, since near a reversal the direction of friction changes with the acceleration too.
        pushes = 0.1 * np.eye(len(q) + 1, len(q), -1)
        still, *pushed = self._demand(Setpoint(*np.broadcast_arrays(q, np.sign(v), a + pushes)))
        return (np.array(pushed) - still) / 0.1
