"""What the trajectory node does: it sends a path or a goal to the controller in pieces, ahead of time."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from robodyn_control import trajectories
from robodyn_control.arrays import Vector
from robodyn_control.errors import RobodynError
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories import Trajectory, goal, make_trajectory
from robodyn_control.trajectories.goal import Goal, Outcome, Progress, Request
from robodyn_control.trajectories.joining import brake
from robodyn_control.trajectories.tasks import Task
from robodyn_control.trajectories.waypoints import Code, Refusal

PARAMETERS = (
    *trajectories.PARAMETERS,
    Parameter(
        "stream.horizon", 1.5, "s", "How far ahead pieces go: the arm runs on this long alone.", 0.3, 30
    ),
    Parameter(
        "stream.timeout", 5.0, "s", "A goal ends if the controller's time stands still this long.", 0.1, 600
    ),
    Parameter(
        "stream.lead", 0.0, "s", "A motion starts this long after it is sent, to arrive in time.", 0, 0.4
    ),
    *goal.PARAMETERS,
)

SPACING = 0.02
"""Seconds between the points of a piece."""
_RESEND = 0.25
"""Wall-clock seconds after which a piece that the controller has not confirmed counts as lost."""
_PROMPT = 0.05
"""Wall-clock seconds of planning after which a report is stale: a quarter of the usual ``stream.lead``."""
_AT_ONCE = 0.0
_WHOLE = 0.2, 120.0
"""The shortest and the longest repeat, in s, that goes in one piece: as iterative learning keeps."""


class Piece(NamedTuple):
    """A ``JointTrajectory`` for all joints. A ``start`` of 0 means now, and no times mean stop."""

    start: float
    times: Vector
    points: Setpoint


def whole_repeat(path: Trajectory, after: float) -> tuple[float, Vector] | None:
    """The start and the points' times of the task's repeat, or approach, that goes on at the time ``after``.

    A mode that learns a repeated goal knows it only if it comes in one piece. None if the path has no such
    repeats.
    """
    if not isinstance(path, Task) or not _WHOLE[0] <= path.edges[-1] - path.edges[-2] <= _WHOLE[1]:
        return None
    edges = np.append(0.0, path.edges)
    index = min(int(np.searchsorted(edges, after + SPACING / 4, "right")), len(edges) - 1)
    begin, seconds = float(edges[index - 1]), edges[index] - edges[index - 1]
    return begin, np.linspace(0, seconds, max(1, round(seconds / SPACING)) + 1)


class _Stream:
    """A motion that starts at ``origin``, cut into pieces on one grid so that each continues the last."""

    def __init__(self, origin: float, duration: float, sample: Callable[[Vector], Setpoint]) -> None:
        self._origin, self._sample = origin, sample
        self._duration = max(duration, SPACING)
        self._sent = 0
        self.until = -math.inf
        """The time of the last point sent."""

    def rewind(self) -> None:
        self._sent, self.until = 0, -math.inf

    def next_piece(self, now: float, horizon: float) -> Piece | None:
        """A piece is due whenever a third of the horizon has been used up."""
        if self.until >= min(now + horizon * 2 / 3, self._origin + self._duration - 1e-6):
            return None
        # Pieces overlap by one step, since a piece's end is treated as the end of the motion.
        first = max(self._sent - 1, math.floor((now - self._origin) / SPACING), 0)
        self._sent = max(math.ceil((now + horizon - self._origin) / SPACING), first + 1)
        times = SPACING * np.arange(first, self._sent + 1)
        if times[-1] > self._duration - SPACING / 2:
            times = np.append(times[times < self._duration - SPACING / 2], self._duration)
        self.until = self._origin + times[-1]
        # A path that starts at time 0 must not be stamped "now".
        return Piece(self._origin + times[0] or 1e-9, times - times[0], self._sample(times))


class _TaskStream(_Stream):
    """A task, a repeat at a time."""

    def __init__(self, origin: float, task: Trajectory) -> None:
        super().__init__(origin, task.duration, task.sample)
        self._task = task

    def next_piece(self, now: float, horizon: float) -> Piece | None:
        due = self.until < min(now + horizon * 2 / 3, self._origin + self._task.duration - 1e-6)
        if not (
            due and (repeat := whole_repeat(self._task, max(self.until, now, self._origin) - self._origin))
        ):
            return None
        begin, times = repeat
        self.until = self._origin + begin + times[-1]
        return Piece(self._origin + begin or 1e-9, times, self._sample(begin + times))


class Dispatcher:
    """Give it each of the controller's reports; it calls ``send`` with pieces and ``warn`` with messages.

    The path of ``trajectory.kind`` starts whenever the controller starts afresh. A goal replaces it, and
    after the goal the arm holds. ``announce`` is told when a path starts, and with None when it is cut short.
    All timing follows the reports, so a simulation may run at any speed.
    """

    def __init__(
        self,
        robot: Robot,
        parameters: Mapping[str, Any],
        send: Callable[[Piece], None],
        warn: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
        announce: Callable[[Trajectory | None, float], None] = lambda path, origin: None,
    ) -> None:
        self._robot, self._parameters = robot, parameters
        self._send, self._warn, self._clock = send, warn, clock
        self._announce = announce
        self._planned: Trajectory | None = None
        self.progress: Progress | None = None
        self.whole_repeats = False
        """Whether a task goes out a repeat at a time, however far past ``stream.horizon`` that reaches."""
        self.restarts = True
        """Whether each new epoch starts the path again. In position mode none may, since a driver's abort
        begins one, and so does a node that comes back."""
        self._obstacle = "the controller has not reported yet"
        self._epoch: int | None = None
        self._stream: _Stream | None = None
        self._goal: tuple[Goal, Callable[[Outcome], None]] | None = None
        self._path_due = self._braking = False
        self._advanced = self._last_sent = clock()

    def update(self, progress: Progress) -> None:
        if self.progress is None or progress.time != self.progress.time:
            self._advanced = self._clock()
        self.progress = progress
        if progress.epoch != self._epoch:
            self._path_due |= self.restarts or self._epoch is None
            self._epoch = progress.epoch
            self._end(
                Outcome(Code.INVALID_GOAL, "the controller was restarted or reset, or the clock set back")
            )
            self._braking = False
        if self._goal and (outcome := self._goal[0].judge(progress)):
            if outcome.code is Code.SUCCESSFUL:
                self._end(outcome)
            else:
                self._halt(outcome)
                self._yield(progress)
        if self._path_due:
            self._start_path(progress)
        self._feed(progress)

    def interrupt(self, reason: str) -> None:
        """The controller reports that it does not follow trajectories at present."""
        self.progress, self._obstacle = None, reason
        self._end(Outcome(Code.INVALID_GOAL, reason))

    def watch(self) -> None:
        """Call this on a timer, so that a goal ends even if the reports do."""
        if self._goal and (silence := self._silence()):
            self._halt(Outcome(Code.INVALID_GOAL, silence))

    def start(self, request: Request, finish: Callable[[Outcome], None]) -> Goal:
        """Replace the running motion, and call ``finish`` once. A `Refusal` changes nothing."""
        if self.progress is None:
            raise Refusal(self._obstacle)
        if silence := self._silence():
            raise Refusal(silence)
        request = request._replace(
            stamp=request.stamp or self.progress.time + self._parameters["stream.lead"]
        )
        new = Goal(self._robot, request, self.progress, self._parameters)
        self._end(Outcome(Code.INVALID_GOAL, "replaced by a newer goal"))
        now = self.progress.time
        self._stream = _Stream(now, math.inf, lambda times: new.spline.sample(now + times))
        self._goal, self._path_due = (new, finish), False
        self._feed(self.progress)
        return new

    def stop(self, outcome: Outcome) -> None:
        """Brake and hold, if anything is running. A goal ends with ``outcome``."""
        if self._stream:
            self._halt(outcome)
        self._path_due = False

    def leave_path(self) -> None:
        """Send no more of the path, and do not brake: something else moves the arm now."""
        self._stream, self._path_due = None, False

    def change_path(self, changes: Mapping[str, Any]) -> None:
        """Call this before ``changes`` take effect. The arm brakes, and starts the new path from there."""
        if not any(name.startswith("trajectory.") for name in changes):
            return
        if self._goal:
            raise Refusal("a goal is running: cancel it before changing the path")
        if self.progress:
            make_trajectory(self._robot, {**self._parameters, **changes}, self.progress.reference.position)
        self._path_due, self._braking = True, self._stream is not None
        if self._stream:
            self._brake()
        self._end(Outcome(Code.INVALID_GOAL, "the path was changed"))

    def _start_path(self, progress: Progress) -> None:
        if self._parameters["trajectory.kind"] == "none":
            self._path_due = False
        elif progress.reference.velocity.any() or progress.reference.acceleration.any():
            if not self._braking:
                self._brake()
            self._braking = True
        else:
            path, self._planned, began = self._planned, None, self._clock()
            if not (path and np.array_equal(path.start, progress.reference.position)):
                try:
                    path = make_trajectory(self._robot, self._parameters, progress.reference.position)
                except RobodynError as error:
                    self._path_due = False
                    self._warn(f"holding still: {error}")
                    return
            # After long planning this report's time is past, so the path waits for the next.
            if self._clock() - began > _PROMPT:
                self._planned = path
                return
            origin = progress.time + self._parameters["stream.lead"]
            whole, self._path_due = self.whole_repeats and whole_repeat(path, 0.0), False
            self._stream = _TaskStream(origin, path) if whole else _Stream(origin, path.duration, path.sample)
            self._announce(path, origin)

    def _feed(self, progress: Progress) -> None:
        if self._stream is None:
            return
        unconfirmed = max(progress.trajectory_end, progress.time) < self._stream.until - SPACING
        if unconfirmed and self._clock() - self._last_sent > _RESEND:
            self._stream.rewind()
        if piece := self._stream.next_piece(progress.time, self._parameters["stream.horizon"]):
            self._last_sent = self._clock()
            self._send(piece)

    def _silence(self) -> str:
        waited = self._clock() - self._advanced
        return f"the controller has reported no new state for {waited:.1f} s" * (
            waited > self._parameters["stream.timeout"]
        )

    def _halt(self, outcome: Outcome) -> None:
        self._brake()
        self._end(outcome)

    def _end(self, outcome: Outcome) -> None:
        if self._stream and not self._goal:
            self._announce(None, 0.0)
        ended, self._goal, self._stream, self._planned = self._goal, None, None, None
        if ended:
            ended[1](outcome)

    def _brake(self) -> None:
        self._send(Piece(_AT_ONCE, np.zeros(0), Setpoint(*np.zeros((3, 0, self._robot.joints)))))

    def _yield(self, progress: Progress) -> None:
        """Take the reference to where the arm is, so that a blocked arm stops pushing."""
        still = np.zeros(self._robot.joints)
        rest = brake(self._robot, Setpoint(progress.position, progress.velocity, still)).final_position
        points = np.array([rest.clip(self._robot.lower, self._robot.upper), still, still])
        self._send(Piece(_AT_ONCE, np.zeros(1), Setpoint(*points[:, None])))
