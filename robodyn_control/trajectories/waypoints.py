"""Waypoints as planners send them, checked and put into the robot's joint order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.robot import Robot
from robodyn_control.scales import ENDLESS, ROUNDING

# Bounds on a sender's input, far above what a planner gives: 100 s at 1 kHz, and a day.
MAX_POINTS = 100_000
MAX_DURATION = 86_400.0
SAME_TIME = 1e-6
"""Seconds. Points this close differ only by rounding."""

Rows: TypeAlias = Sequence[Any] | Matrix | None
"""One list of numbers for each point. An empty list, or no lists at all, means "not given"."""


class Code(IntEnum):
    """The error codes of ``control_msgs/FollowJointTrajectory``."""

    SUCCESSFUL = 0
    INVALID_GOAL = -1
    INVALID_JOINTS = -2
    OLD_HEADER_TIMESTAMP = -3
    PATH_TOLERANCE_VIOLATED = -4
    GOAL_TOLERANCE_VIOLATED = -5


class Refusal(TrajectoryError):
    """A trajectory that is not started, with the code for an action's result."""

    def __init__(self, message: str, code: Code = Code.INVALID_GOAL) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Waypoints:
    """Rising times, and (N, joints) arrays that hold NaN wherever the sender gave nothing."""

    times: Vector
    positions: Matrix
    velocities: Matrix
    accelerations: Matrix
    named: Mask
    """The joints that the sender listed."""
    slack: float = np.inf
    """Seconds by which the limits may delay the end, before the sender would rather have a refusal."""


def read_waypoints(
    robot: Robot,
    joint_names: Sequence[str],
    times: ArrayLike,
    positions: Rows,
    velocities: Rows = None,
    accelerations: Rows = None,
) -> Waypoints:
    """Check one or more points, and merge those that repeat their predecessor."""
    seconds = np.asarray(times, dtype=float)
    check_size(len(seconds))
    columns = joint_columns(robot, joint_names)
    for index in np.flatnonzero(~((seconds >= 0) & (seconds <= MAX_DURATION))):
        raise Refusal(f"point {index} has the time {seconds[index]:g} s, outside 0 to {MAX_DURATION:g} s")
    values = np.full((3, len(seconds), robot.joints), np.nan)
    given = {"positions": positions, "velocities": velocities, "accelerations": accelerations}
    for table, (what, rows) in zip(values, given.items(), strict=True):
        table[:, columns] = _table(rows, (len(seconds), len(columns)), what)
    has_position, has_velocity = ~np.isnan(values[:2, :, columns[0]])
    if has_position.any() or not has_velocity.all():
        for index in np.flatnonzero(~has_position):
            raise Refusal(f"point {index} has no positions")
    kept = _distinct(seconds, values[0 if has_position.any() else 1][:, columns])
    q, v, a = values[:, kept]
    return Waypoints(seconds[kept], q, v, a, np.isin(np.arange(robot.joints), columns))


def check_size(points: int) -> None:
    """Call this before converting a message's points."""
    if points > MAX_POINTS:
        raise Refusal(f"the trajectory has {points} points, more than the limit of {MAX_POINTS}")


def joint_columns(robot: Robot, names: Sequence[str], what: str = "the trajectory") -> list[int]:
    """Where each of ``names`` stands among the robot's joints."""
    valid = f"the joints of {robot.name} are {', '.join(robot.joint_names)}"
    if not len(names):
        raise Refusal(f"{what} names no joints; {valid}", Code.INVALID_JOINTS)
    counts = Counter(names)
    if unknown := [name for name in counts if name not in robot.joint_names]:
        raise Refusal(
            f"{what} names unknown joints: {repr(unknown)[1:-1]:.200}; {valid}", Code.INVALID_JOINTS
        )
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise Refusal(f"{what} names {', '.join(repeated)} more than once", Code.INVALID_JOINTS)
    return [robot.joint_names.index(name) for name in names]


def _table(rows: Rows, shape: tuple[int, int], what: str) -> Matrix:
    table = np.full(shape, np.nan)
    if rows is None or not len(rows):
        return table
    if len(rows) != shape[0]:
        raise Refusal(f"the trajectory has {shape[0]} times but {len(rows)} rows of {what}")
    lengths = np.fromiter(map(len, rows), int, shape[0])
    given = lengths > 0
    for index in np.flatnonzero(given & (lengths != shape[1])):
        raise Refusal(f"point {index} has {lengths[index]} {what} for {shape[1]} joint names")
    if given.any():
        table[given] = rows if given.all() else [row for row in rows if len(row)]
    for index in np.flatnonzero(given & ~(np.abs(table) <= ENDLESS).all(axis=1)):
        raise Refusal(f"point {index} has {what} that are not finite, or beyond {ENDLESS:g}")
    return table


def _distinct(times: Vector, values: Matrix) -> Mask:
    """Of several equal points at one time, the last."""
    steps = np.diff(times)
    for index in np.flatnonzero(steps <= -SAME_TIME):
        raise Refusal(f"point {index + 1} ({times[index + 1]:g} s) is earlier than point {index}")
    repeats = steps < SAME_TIME
    for index in np.flatnonzero(repeats & (np.abs(np.diff(values, axis=0)) > ROUNDING).any(axis=1)):
        raise Refusal(
            f"point {index + 1} differs from point {index} but has the same time, {times[index]:g} s:"
            " give the points a rising time_from_start"
        )
    return np.append(~repeats, True)
