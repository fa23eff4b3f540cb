"""One FollowJointTrajectory goal: its reference, its tolerances and its result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.scales import AT_REST
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.joining import ends_in_motion
from robodyn_control.trajectories.spline import Spline
from robodyn_control.trajectories.waypoints import Code, Refusal, Rows, joint_columns, read_waypoints

PARAMETERS = (
    Parameter(
        "goal.path_tolerance", 0.0, "rad", "For goals that give none; 0 is unlimited.", 0, 100, per_joint=True
    ),
    Parameter(
        "goal.tolerance",
        0.05,
        "rad",
        "At the end of goals that give none; 0 is unlimited.",
        0,
        100,
        per_joint=True,
    ),
    Parameter("goal.time_tolerance", 0.5, "s", "Time to settle, for goals that give none.", 0, 3600),
    Parameter(
        "stream.timeout", 5.0, "s", "A goal ends if the states' time stands still this long.", 0.1, 600
    ),
)

MAX_LATENESS = 0.5
"""Seconds. A goal that the limits would delay by more is refused, as its sender would not expect that."""


class Progress(NamedTuple):
    """The arm against its path, at the ``time`` that the path has reached."""

    time: float
    reference: Setpoint
    position: Vector
    velocity: Vector


class Outcome(NamedTuple):
    code: int
    """A ``Code``, or a driver's own."""
    message: str


class Goal:
    """A goal as it arrives, in the fields of its message. A ``stamp`` of 0 means now. Raises `Refusal`.

    A tolerance has a ``name``, a ``position`` and a ``velocity``: 0 is the default, and less is none at all.
    """

    def __init__(
        self,
        robot: Robot,
        parameters: Mapping[str, Any],
        stamp: float,
        joint_names: Sequence[str],
        times: ArrayLike,
        positions: Rows,
        velocities: Rows = None,
        accelerations: Rows = None,
        path_tolerance: Sequence[Any] = (),
        goal_tolerance: Sequence[Any] = (),
        goal_time_tolerance: float = 0.0,
    ) -> None:
        if not np.size(times):
            raise Refusal("the goal has no points; to stop the arm, cancel the running goal")
        waypoints = read_waypoints(robot, joint_names, times, positions, velocities, accelerations)
        if ends_in_motion(waypoints):
            joint = np.nanargmax(np.abs(waypoints.velocities[-1]))
            raise Refusal(
                f"the last point gives {robot.joint_names[joint]} the velocity"
                f" {waypoints.velocities[-1, joint]:g}; a goal must end below {AT_REST:g}"
            )
        if not 0 <= goal_time_tolerance < math.inf:
            raise Refusal(f"goal_time_tolerance is {goal_time_tolerance:g} s; it cannot be negative")
        self.stamp = self.start = stamp
        self.joint_names = list(joint_names)
        self.waypoints = replace(waypoints, slack=MAX_LATENESS)
        self._on_path = _bounds(robot, path_tolerance, parameters["goal.path_tolerance"], "path_tolerance")
        self._at_end = _bounds(robot, goal_tolerance, parameters["goal.tolerance"], "goal_tolerance")
        self.path_tolerance = self._on_path[0]
        self._names = robot.joint_names
        self._allowed, self._settling = goal_time_tolerance, parameters["goal.time_tolerance"]

    def schedule(self, end: float, path: Spline) -> None:
        """The mode has taken the goal as ``path``, in which the last point is due at ``end``."""
        self.start, self._end, self._path = end - float(self.waypoints.times[-1]), end, path
        self._deadline = end + self._allowed if self._allowed else max(end, path.end) + self._settling

    def judge(self, progress: Progress, rests_at: float) -> Outcome | None:
        """None while the goal is under way. ``rests_at`` is the path's end, which a slow driver puts off."""
        progress = progress._replace(time=progress.time - max(rests_at - self._path.end, 0.0))
        if progress.time < self.start:
            return None
        if progress.time < self._end:
            errors = np.subtract([progress.position, progress.velocity], progress.reference[:2])
            excess = self._excess(errors, self._on_path)
            when = f"{progress.time - self.start:.2f} s into the path"
            return Outcome(Code.PATH_TOLERANCE_VIOLATED, f"{excess}, {when}") if excess else None
        remaining = np.array([progress.position - self._path.final_position, progress.velocity])
        excess = self._excess(remaining, self._at_end)
        if not excess and progress.time >= min(self._path.end, self._deadline):
            return Outcome(Code.SUCCESSFUL, "")
        if progress.time >= self._deadline:
            return Outcome(
                Code.GOAL_TOLERANCE_VIOLATED, f"{excess}, {progress.time - self._end:.2f} s after the end"
            )
        return None

    def _excess(self, errors: Matrix, bounds: Matrix) -> str:
        for kind, joint in np.argwhere(np.abs(errors) > bounds):
            return (
                f"the {('position', 'velocity')[kind]} of {self._names[joint]} is off by"
                f" {errors[kind, joint]:.3g}, against a tolerance of {bounds[kind, joint]:g}"
            )
        return ""


def _bounds(robot: Robot, tolerances: Sequence[Any], default: Vector, what: str) -> Matrix:
    """The largest errors in position and in velocity, as (2, joints)."""
    bounds = np.array([default, np.zeros(robot.joints)])
    if tolerances:
        columns = joint_columns(robot, [tolerance.name for tolerance in tolerances], what)
        given = np.array([(each.position, each.velocity) for each in tolerances], dtype=float).T
        if np.isnan(given).any():
            raise Refusal(f"{what} holds a NaN")
        bounds[:, columns] = np.where(given == 0, bounds[:, columns], given)
    return np.where(bounds > 0, bounds, np.inf)
