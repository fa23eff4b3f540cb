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
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.goal import Goal, Outcome, Progress
from robodyn_control.trajectories.joining import brake
from robodyn_control.trajectories.waypoints import Code, Refusal, Waypoints


class Executor:
    """Any thread may call it, without the mode's lock. The loop's thread calls ``review``.

    Args:
        mode: Gets each goal whole.
        parameters: The controller node's.
        clock: Wall time in s, by which silence is judged.
    """

    def __init__(
        self, mode: Mode, parameters: Mapping[str, Any], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._mode, self._parameters, self._clock = mode, parameters, clock
        self._lock = RLock()
        self._goal: Goal | None = None
        self._finish: Callable[[Outcome], None]
        self._epoch: int | None = None
        """The mode's when it took the goal; None while the goal waits."""
        self._time, self._advanced = math.nan, clock()
        """The last state's time, and when it came."""
        self._judged = -math.inf

    def start(self, goal: Goal, finish: Callable[[Outcome], None]) -> None:
        """Replace the running motion, and call ``finish`` once. A `Refusal` changes nothing."""
        with self._lock:
            self._require_arm()
            epoch = self._begin(goal)
            self._end(Outcome(Code.INVALID_GOAL, "replaced by a newer goal"))
            self._goal, self._finish, self._epoch = goal, finish, epoch

    def stop(self, outcome: Outcome) -> None:
        """Brake and hold. A goal ends with ``outcome``."""
        with self._lock:
            self._halt()
            self._end(outcome)

    def add(self, start: float, waypoints: Waypoints) -> None:
        """A trajectory from the topic. Raises ``TrajectoryError`` if it cannot run now."""
        with self._lock:
            self._require_turn()
            self._mode.add(start, waypoints)

    def review(self) -> Progress | None:
        """Call this after each batch of states, also an empty one. Returns the running goal's progress."""
        if self._mode.time != self._time:
            self._time, self._advanced = self._mode.time, self._clock()
        # The loop does not wait while another thread plans.
        if not (self._goal and self._lock.acquire(blocking=False)):
            return None
        try:
            return self._review(self._goal) if self._goal else None
        finally:
            self._lock.release()

    def _review(self, goal: Goal) -> Progress | None:
        mode = self._mode
        if silence := self._silence():
            self._abort(Outcome(Code.INVALID_GOAL, silence))
        elif obstacle := self._obstacle():
            self._end(Outcome(Code.INVALID_GOAL, obstacle))
        elif self._epoch not in (None, mode.epoch):
            self._end(Outcome(Code.INVALID_GOAL, self._dropped()))
        elif self._under_way() and abs(mode.time - self._judged) * self._parameters["status_rate"] > 0.99:
            with mode.lock:
                self._judged, progress = mode.time, self._progress()
            outcome = goal.judge(progress, mode.buffer.end)
            if outcome is None or (self._awaited() and outcome.code is not Code.PATH_TOLERANCE_VIOLATED):
                return progress
            if outcome.code is not Code.SUCCESSFUL:
                self._give_way(progress)
            self._end(outcome)
        return None

    def _begin(self, goal: Goal) -> int | None:
        """Give the mode the goal, and return its epoch."""
        mode = self._mode
        epoch = mode.epoch
        try:
            mode.add(goal.stamp, goal.waypoints)
        except RobodynError as error:
            raise Refusal(str(error), getattr(error, "code", Code.INVALID_GOAL)) from error
        goal.schedule(mode.trajectory_end, mode.buffer.spline)
        return epoch

    def _give_way(self, progress: Progress) -> None:
        """Take the path to where the arm is, so that a blocked arm stops pushing."""
        robot = self._mode.robot
        rest = brake(robot, Setpoint(progress.position, progress.velocity, np.zeros(robot.joints)))
        self._mode.stop()
        with suppress(TrajectoryError):
            self._mode.follow(0.0, [0.0], [rest.final_position.clip(robot.lower, robot.upper)])

    def _end(self, outcome: Outcome) -> None:
        ended, self._goal = self._goal, None
        if ended:
            self._finish(outcome)

    def _require_arm(self) -> None:
        if obstacle := self._obstacle() or self._silence():
            raise Refusal(obstacle)

    def _require_turn(self) -> None:
        if self._goal:
            raise Refusal("a goal is running: cancel it first")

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

    # A driver that takes whole goals changes what follows: see Relay.

    def _progress(self) -> Progress:
        status = self._mode.status()
        return Progress(status.time, status.reference, status.position, status.velocity)

    def _halt(self) -> None:
        """Bring the arm to rest."""
        self._mode.stop()

    def _abort(self, outcome: Outcome) -> None:
        """End the goal while the arm's state is unknown."""
        self.stop(outcome)

    def _dropped(self) -> str:
        """The mode has dropped the goal. Returns why."""
        return "the controller was reset, or the clock was set back"

    def _under_way(self) -> bool:
        """Whether the goal has reached the arm."""
        return True

    def _awaited(self) -> bool:
        """Whether another verdict has to come before ours."""
        return False
