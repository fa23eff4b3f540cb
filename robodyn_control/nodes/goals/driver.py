"""What a driver can do, and a corrected command in the form that it accepts."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline

from robodyn_control.arrays import Vector
from robodyn_control.modes import Points

WIDE = 100.0
"""A tolerance that never applies, in rad, rad/s or s. The action's own "none", -1, is not known to all."""


class Driver(NamedTuple):
    """The defaults are those of a joint_trajectory_controller's action."""

    answers: bool = True
    """It is an action server, and not a topic."""
    reports_reference: bool = True
    """Its states hold the command."""
    stamps: bool = True
    """It runs a stamped goal at its times, and not on a clock of its own."""
    blends: bool = False
    """It approaches a goal that is stamped ahead from the measured pose, which would be a step."""
    waits: bool = False
    """Its clock stands still until the node has answered, as a simulated plant's does in lockstep."""

    @property
    def continues(self) -> bool:
        """Whether a goal can take over in motion with no step."""
        return self.reports_reference and self.stamps


class Port(Protocol):
    """The way to a driver. Its answers to goal ``number`` go to ``Relay.accepted`` and ``Relay.ended``."""

    def obstacle(self) -> str:
        """Why a goal would not arrive now; empty if it would."""

    def send(self, number: int, names: list[str], stamp: float, points: Points, tolerance: Vector) -> None:
        """Write the message, ask ``Relay.clearance``, and send. Wait for no answer.

        The points' times count from ``stamp``, and a stamp of 0 is the goal's arrival. ``tolerance`` is that
        of the position along the path. Every other is ``WIDE``.
        """

    def cancel(self) -> None:
        """Cancel every goal that was sent, also one that is not yet accepted."""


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
