"""When a law may learn behind a stock controller, when that is taken back, and what repeats add to it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.controller.law_store import LawStore
from robodyn_control.controller.rollback import AdaptationTrial, TrialVerdict
from robodyn_control.controller.supervisor import Supervisor
from robodyn_control.learning.corrections.loop_record import OWN, ROWS, LoopBlock, LoopRecord
from robodyn_control.learning.corrections.reading_check import ReadingCheck
from robodyn_control.learning.corrections.repeated_effort import RepeatedEffort
from robodyn_control.learning.corrections.signals import STEP, rms
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.trajectories.spline import Spline
from robodyn_control.tuning import Tuning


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
        self._told = ""
        self.begin()

    @property
    def running(self) -> bool:
        """Whether the law's torque is changing as it learns."""
        return self._laws.law.feeds_forward and self.reading.agrees and not self._trial.withheld

    def begin(self) -> None:
        """The law, or its state, is new: that is now what a take-back returns to."""
        self._trial = AdaptationTrial(ROWS * STEP)
        self._start: Arrays | None = None
        self._withheld: Arrays | None = None

    def adapt(self, tracking: Tracking, dt: float) -> None:
        """Give the law a cycle whose ``applied`` torque is the reading."""
        if self.running and self.reading.possible(tracking.applied):
            if self._start is None:
                self._start = self._laws.snapshot()
            self._laws.adapt(tracking, dt, self._supervisor.learnable)

    def correction(self, rows: NDArray[np.int64], path: Spline) -> Matrix | float:
        """What earlier runs of ``path`` add to the law's effort, at the times ``STEP * rows``."""
        return self.repeats.recall(rows, path) if self._repeating else 0.0

    def review(self, time: float) -> None:
        """Judge the reading and the tracking, and learn for the next run, if a block is complete."""
        if (block := self.record.take(time)) is None or self._supervisor.fault:
            return
        # No sample is learnable until the reading agrees.
        if usable := block.learnable or not self.reading.agrees:
            self._check(block)
        if not (self._laws.law.feeds_forward and block.moves and usable):
            return
        self._judge(rms(block.error[OWN]))
        if self._repeating and self.reading.fit:
            self.repeats.learn(
                block, self.reading.fit, self._inertia(block.reference.position[OWN][ROWS // 2])
            )

    @property
    def _repeating(self) -> bool:
        wanted = self._tuning.parameters["feedforward.learn_repeats"]
        return wanted and self.running and not self._supervisor.fault

    def _check(self, block: LoopBlock) -> None:
        reading, had_gravity = self.reading, self.reading.includes_gravity
        reading.add(block)
        law = self._laws.law
        if reading.misleads or reading.includes_gravity != had_gravity:
            self._take_back()
            self.begin()
        if reading.problem != self._told and (law.feeds_forward or law.takes_model):
            self._told = reading.problem
            outcome = "nothing is learnt, since the" if reading.problem else "after more motion, the"
            verdict = reading if reading.problem else "shows nothing wrong"
            self._supervisor.events.append(f"{outcome} effort reading {verdict}")

    def _judge(self, error: float) -> None:
        verdict, events = self._trial.add(error, self._start is not None), self._supervisor.events
        if verdict is TrialVerdict.SUSPEND:
            self._withheld = self._laws.snapshot()
            self._laws.return_to(self._start)
        elif verdict is TrialVerdict.RESUME:
            self._laws.return_to(self._withheld)
        elif verdict is TrialVerdict.REJECT:
            self._take_back()
            events.append("what was learnt made tracking worse, and was taken back: check the effort reading")

    def _take_back(self) -> None:
        if self._start is not None:
            self._laws.return_to(self._start)
            self._laws.rollbacks += 1
            self.repeats.clear()

    def _inertia(self, position: Vector) -> Matrix:
        """The law's own, payload included. In motion, friction does not change with the acceleration."""
        n = len(position)
        still, *pushed = self._demand(
            Setpoint(np.tile(position, (n + 1, 1)), np.ones((n + 1, n)), 0.1 * np.eye(n + 1, n, -1))
        )
        return (np.array(pushed) - still) / 0.1
