"""The goal executor: it runs one FollowJointTrajectory goal at a time on any mode, and gives the verdict."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import RLock
from typing import Any

import numpy as np

from robodyn_control.errors import RobodynError, TrajectoryError
from robodyn_control.modes import Mode
from robodyn_control.nodes.goals.driver import Driver
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.goal import Goal, Outcome, Progress
from robodyn_control.trajectories.joining import brake
from robodyn_control.trajectories.waypoints import Code, Refusal, Waypoints


class Executor:
    """Any thread may call it, without the mode's lock. The loop's thread calls ``review``.

    Args:
        mode: Gets each goal whole.
        parameters: The controller node's.
        driver: In position mode, where it has a say in each goal.
        clock: Wall time in s, by which silence is judged.
    """

    def __init__(
        self,
        mode: Mode,
        parameters: Mapping[str, Any],
        driver: Driver | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._mode, self._parameters, self._driver, self._clock = mode, parameters, driver, clock
        self._lock = driver.lock if driver else RLock()
        self._goal: Goal | None = None
        self._finish: Callable[[Outcome], None]
        self._epoch: int | None = None
        """The mode's when it took the goal; None while the goal waits for the driver to stop."""
        self._time, self._advanced = math.nan, clock()
        """The last state's time, and when it came."""
        self._judged = -math.inf

    def start(self, goal: Goal, finish: Callable[[Outcome], None]) -> None:
        """Replace the running motion, and call ``finish`` once. A `Refusal` changes nothing."""
        mode, driver = self._mode, self._driver
        with self._lock:
            self._require_arm()
            if driver and driver.busy:
                # A goal that the mode would refuse must not stop the running one.
                soonest = mode.time + mode.lead
                mode.buffer.plan(goal.stamp or soonest, goal.waypoints, soonest)
                driver.cancel()
                self._epoch = None
            else:
                self._begin(goal)
            self._end(Outcome(Code.INVALID_GOAL, "replaced by a newer goal"))
            self._goal, self._finish = goal, finish
            if driver:
                driver.expect(goal)

    def stop(self, outcome: Outcome, blind: bool = False) -> None:
        """Brake and hold. A goal ends with ``outcome``. ``blind`` says that the arm's state is unknown."""
        with self._lock:
            if self._driver and (blind or self._driver.busy):
                self._driver.cancel()
            else:
                self._mode.stop()
            self._end(outcome)

    def add(self, start: float, waypoints: Waypoints) -> None:
        """A trajectory from the topic. Raises ``TrajectoryError`` if it cannot run now."""
        with self._lock:
            self._require_turn()
            self._mode.add(start, waypoints)

    def excite(self) -> float:
        """Start position mode's excitation, and return its seconds. Raises as ``add`` does."""
        assert self._driver
        duration, amplitude = self._parameters["excite.duration"], self._parameters["excite.amplitude"]
        with self._lock:
            self._require_arm()
            self._require_turn()
            self._driver.mode.excite(duration, {"trajectory.amplitude": amplitude} if amplitude.any() else {})
        return duration

    def review(self) -> Progress | None:
        """Call this after each batch of states, also an empty one. Returns the running goal's progress."""
        if (now := self._mode.time) != self._time:
            self._time, self._advanced = now, self._clock()
        if self._driver:
            with self._lock:
                self._driver.review(bool(self._obstacle()))
        # The loop does not wait while another thread plans.
        if not (self._goal and self._lock.acquire(blocking=False)):
            return None
        try:
            return self._review(self._goal) if self._goal else None
        except Refusal as refusal:  # Of a goal that has waited.
            self._end(Outcome(refusal.code, str(refusal)))
            return None
        finally:
            self._lock.release()

    def _review(self, goal: Goal) -> Progress | None:
        mode, driver = self._mode, self._driver
        if silence := self._silence():
            self.stop(Outcome(Code.INVALID_GOAL, silence), blind=True)
        elif obstacle := self._obstacle():
            self._end(Outcome(Code.INVALID_GOAL, obstacle))
        elif driver and self._epoch is None:
            if not driver.busy:
                self._begin(goal)
        elif self._epoch != mode.epoch:
            reset = Outcome(Code.INVALID_GOAL, "the controller was reset, or the clock was set back")
            self._end(driver.dropped() if driver else reset)
        elif abs(mode.time - self._judged) * self._parameters["status_rate"] > 0.99:
            with mode.lock:
                self._judged, progress = mode.time, self._progress()
            outcome = goal.judge(progress, mode.buffer.end)
            if not outcome or (driver and driver.awaited and outcome.code != Code.PATH_TOLERANCE_VIOLATED):
                return progress
            if outcome.code is not Code.SUCCESSFUL:
                self._give_way(progress)
            self._end(outcome)
        return None

    def _begin(self, goal: Goal) -> None:
        mode, epoch = self._mode, self._mode.epoch
        try:
            mode.add(goal.stamp, goal.waypoints)
        except RobodynError as error:
            raise Refusal(str(error), getattr(error, "code", Code.INVALID_GOAL)) from error
        goal.schedule(mode.trajectory_end, mode.buffer.spline)
        self._epoch = epoch

    def _progress(self) -> Progress:
        if self._driver:
            return self._driver.mode.progress()
        status = self._mode.status()
        return Progress(status.time, status.reference, status.position, status.velocity)

    def _give_way(self, progress: Progress) -> None:
        """Take the path to where the arm is, so that a blocked arm stops pushing."""
        robot = self._mode.robot
        rest = brake(robot, Setpoint(progress.position, progress.velocity, np.zeros(robot.joints)))
        self._mode.stop()
        with suppress(TrajectoryError):
            self._mode.follow(0.0, [0.0], [rest.final_position.clip(robot.lower, robot.upper)])

    def _end(self, outcome: Outcome) -> None:
        ended, self._goal = self._goal, None
        if self._driver:
            self._driver.expect(None)
        if ended:
            self._finish(outcome)

    def _require_arm(self) -> None:
        if obstacle := self._obstacle() or self._silence() or (self._driver and self._driver.port.obstacle()):
            raise Refusal(obstacle)

    def _require_turn(self) -> None:
        if self._goal:
            raise Refusal("a goal is running: cancel it first")
        if self._driver and self._driver.busy:
            raise Refusal("this driver takes a trajectory only while the arm is at rest")

    def _obstacle(self) -> str:
        mode, fault = self._mode, self._mode.fault
        if not mode.active or mode.releasing:
            return "the controller is not active"
        if fault and fault.stops:
            return f"the controller has stopped until it is reset: {fault.message}"
        return "" if mode.started else "the controller has had no joint state yet"

    def _silence(self) -> str:
        waited = self._clock() - self._advanced
        silent = waited > self._parameters["stream.timeout"] and self._mode.time == self._time
        return f"the arm has reported no new state for {waited:.1f} s" if silent else ""
