"""What the trajectory node does: it sends a generated path to the controller in pieces, ahead of time."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from robodyn_control import trajectories
from robodyn_control.arrays import Vector
from robodyn_control.learning.repeats import LONGEST, SHORTEST
from robodyn_control.modes import Points
from robodyn_control.nodes.common.settings import TICK
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories import Trajectory, make_trajectory
from robodyn_control.trajectories.generators import SPACING
from robodyn_control.trajectories.tasks import Task

PARAMETERS = (
    *trajectories.PARAMETERS,
    Parameter(
        "stream.horizon", 1.5, "s", "How far ahead pieces go: the arm runs on this long alone.", 0.3, 30
    ),
    Parameter(
        "stream.lead", 0.0, "s", "A path starts this long after it is sent, to arrive in time.", 0, 0.4
    ),
    Parameter(
        "stream.preview",
        0.0,
        "s",
        "In stream mode: how far chunks reach ahead; 0 sends single targets.",
        0,
        30,
    ),
)


def has_repeats(path: Trajectory) -> bool:
    """Whether ``path`` is a task whose repeats a mode can learn, if each comes in one piece."""
    return isinstance(path, Task) and SHORTEST <= path.edges[-1] - path.edges[-2] <= LONGEST


def next_piece(path: Trajectory, known: float, now: float, horizon: float, whole: bool) -> Vector | None:
    """The times of the piece that is due, if a third of the ``horizon`` has been used up.

    All times are the path's own. The controller has it until ``known``. With ``whole``, a piece is a repeat.
    """
    duration = max(path.duration, SPACING)
    if known >= min(now + horizon * 2 / 3, duration - 1e-6):
        return None
    if whole and isinstance(path, Task) and has_repeats(path):
        edges = np.append(0.0, path.edges)
        index = min(int(np.searchsorted(edges, max(known, now, 0.0) + SPACING / 4, "right")), len(edges) - 1)
        begin, end = edges[index - 1 : index + 1]
        return np.linspace(begin, end, max(1, round((end - begin) / SPACING)) + 1)
    # Pieces lie on one grid. They overlap by one step, since a piece's end is treated as the motion's.
    first = max(round(max(known, 0.0) / SPACING) - 1, math.floor(now / SPACING), 0)
    times = SPACING * np.arange(first, max(math.ceil((now + horizon) / SPACING), first + 1) + 1)
    if times[-1] > duration - SPACING / 2:
        times = np.append(times[times < duration - SPACING / 2], duration)
    return times


def next_chunk(known: float, now: float, preview: float) -> Vector | None:
    """As ``next_piece``, for stream mode. A chunk starts now, and with no ``preview`` it is one target."""
    return None if known > now + preview * 2 / 3 else now + np.arange(0, preview + SPACING / 2, SPACING)


class PathSender:
    """Give it each of the controller's reports. They set the pace, so a simulation may run at any speed.

    Args:
        robot: The arm.
        parameters: The values of ``PARAMETERS``.
        send: Gets each piece, or None to brake.
        announce: Is told when a path starts, and with None when it is cut short.
        clock: Wall time, in s.
    """

    def __init__(
        self,
        robot: Robot,
        parameters: Mapping[str, Any],
        send: Callable[[Points | None], None],
        announce: Callable[[Trajectory | None, float], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._robot, self._parameters = robot, parameters
        self._send, self._announce, self._clock = send, announce, clock
        self._due = self._braking = False
        self._pose: Vector | None = None
        """The reference in the last report."""
        self._planned: Trajectory | None = None
        self._running: Trajectory | None = None
        self._origin = self._until = self._sent_at = 0.0

    def restart(self, again: bool) -> None:
        """The controller has dropped its trajectory. If ``again``, the path starts anew, from rest."""
        due = self._due or (again and self._parameters["trajectory.kind"] != "none")
        self.leave()
        self._due = due

    def interrupt(self) -> None:
        """The controller follows no trajectory at present."""
        self._pose = None
        self.restart(False)

    def leave(self) -> None:
        """Send no more, and do not brake: something else moves the arm now."""
        if self._running:
            self._announce(None, 0.0)
        self._running = self._planned = None
        self._due = self._braking = False

    def ends_at(self, time: float) -> bool:
        """Whether that is the end of the last piece sent."""
        return math.isclose(time, self._until, rel_tol=0, abs_tol=1e-5)

    def stop(self) -> None:
        """Brake and hold, if a path is running."""
        if self._running:
            self._send(None)
        self.leave()

    def change(self, changes: Mapping[str, Any]) -> None:
        """Call this before ``trajectory.*`` changes take effect. Raises a ``RobodynError`` if they cannot."""
        if self._pose is not None:
            make_trajectory(self._robot, {**self._parameters, **changes}, self._pose)
        self.stop()
        self._due = changes.get("trajectory.kind", self._parameters["trajectory.kind"]) != "none"

    def update(self, now: float, reference: Setpoint, known: float, mode: str) -> None:
        """The controller has the path until ``known``. An impossible path raises a ``RobodynError``."""
        self._pose = reference.position
        if self._due:
            self._start(now, reference)
        if mode == "stream" and (path := self._running):
            times = next_chunk(self._until, now, self._parameters["stream.preview"])
            if times is not None and self._until < self._origin + path.duration:
                self._until = times[-1]
                self._send(Points(times, *path.sample(np.maximum(times - self._origin, 0))))
            return
        # A piece that the controller has not confirmed by its next report is sent again.
        lost, whole = known < self._until - SPACING, mode != "torque"
        if not (path := self._running) or (lost and self._clock() - self._sent_at < TICK):
            return
        known, origin = min(known, self._until), self._origin
        times = next_piece(path, known - origin, now - origin, self._parameters["stream.horizon"], whole)
        if times is not None and now < origin + max(path.duration, SPACING):
            self._until, self._sent_at = origin + times[-1], self._clock()
            self._send(Points(origin + times, *path.sample(times)))

    def _start(self, now: float, reference: Setpoint) -> None:
        """Planning may take long, so the path starts with the report after the one that it is planned on."""
        if reference.velocity.any() or reference.acceleration.any():
            if not self._braking:
                self._send(None)
            self._braking = True
        elif self._planned and np.array_equal(self._planned.start, reference.position):
            self._running, self._due = self._planned, False
            self._origin, self._until = now + self._parameters["stream.lead"], -math.inf
            self._announce(self._running, self._origin)
        else:
            self._due = False  # One that is impossible is reported once.
            self._planned = make_trajectory(self._robot, self._parameters, reference.position)
            self._due = True
