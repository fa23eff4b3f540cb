"""A corrected command in the form that one driver accepts: its stamp, its points and its tolerances."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline

from robodyn_control.arrays import Vector
from robodyn_control.modes import Points
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.dispatcher import Piece

WIDE = 100.0
"""A tolerance that never applies, in rad, rad/s or s. The action's own "none", -1, is not known to all."""


class DriverGoal(NamedTuple):
    """One trajectory for the driver. The columns follow ``joint_names``."""

    joint_names: list[str]
    piece: Piece
    path_tolerance: Vector
    """Of the position, against this trajectory. Every other tolerance is ``WIDE``."""


def driver_goal(
    points: Points, names: Sequence[str], order: Sequence[str], tolerance: Vector, stamp: float | None
) -> DriverGoal:
    """Write ``points``, whose columns are ``names``, for a driver that gets the joints in ``order``.

    With no ``stamp`` the goal starts when it arrives. With one, each point keeps its time on the states'
    clock, and those before the stamp get a negative ``time_from_start``. A joint_trajectory_controller then
    changes over in mid-curve. After 6.9 it would start a stamp from the past on arrival, and before 6.8 it
    would approach a first point in the future from the measured pose; both are a step.
    """
    columns = [names.index(name) for name in order]
    motion = Setpoint(*(values[:, columns] for values in points[1:4]))
    origin = points.time[0] if stamp is None else stamp
    return DriverGoal(
        list(order), Piece(stamp or 0.0, points.time - origin, motion), np.minimum(tolerance, WIDE)[columns]
    )


def thinned(points: Points, max_points: int, min_spacing: float) -> Points:
    """Every n-th of evenly spaced ``points``, and the last. A ``max_points`` of 0 is no limit."""
    last = len(points.time) - 1
    step = float(points.time[-1] - points.time[0]) / last
    stride = math.ceil(max(min_spacing / step, last / (max(max_points, 2) - 1) if max_points else 1) - 1e-4)
    if stride <= 1:
        return points
    rows = stride * np.arange(math.ceil(last / stride) + 1)
    times, rows = step * rows, rows.clip(max=last)
    position, velocity, acceleration = (values[rows] for values in points[1:4])

    # A point that falls on a friction correction has a velocity that says little about its neighbours.
    smooth = CubicSpline(times, position, bc_type=((1, velocity[0]), (1, velocity[-1])))
    misses = [
        np.abs(curve(step * np.arange(last + 1)) - points.position).max(axis=0)
        for curve in (smooth, CubicHermiteSpline(times, position, velocity))
    ]
    better = misses[0] < misses[1]
    velocity[1:-1, better] = smooth(times[1:-1], 1)[:, better]
    acceleration[1:-1, better] = smooth(times[1:-1], 2)[:, better]
    return Points(points.time[0] + times, position, velocity, acceleration)
