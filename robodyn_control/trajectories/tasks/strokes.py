"""The tool's way in space: lines and circles, and the blends that join them without a stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pinocchio as pin
from numpy.typing import ArrayLike
from scipy.interpolate import BPoly

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.scales import ROUNDING

_KNOT_SPACING, _KNOT_ANGLE, _FEWEST_KNOTS = 0.005, 0.05, 16
"""In reaches and rad. Between such knots the tip strays from its line or circle by well under a micron."""
_ENTERED = BPoly(np.array([[0, 0, 0, 0.4, 0.7, 1]]).T, [0, 1])
"""How far a blend has gone into the next stroke. It has no curvature at its ends, so the acceleration is
continuous, and at a right angle its tightest bend is within a quarter of a circle's."""


class Poses(NamedTuple):
    """The tool's, in the base's frame."""

    points: Matrix
    rotations: Matrix
    """(N, 3, 3)."""


@dataclass(frozen=True)
class Stroke:
    """A line or an arc, along which the tool turns evenly."""

    place: Callable[[Vector], Matrix]
    """The points at shares of its length."""
    length: float
    bend: float
    """The angle of its arc."""
    first: Matrix
    turn: Vector
    """From the ``first`` orientation to the last, as a rotation vector in the base's axes."""

    @classmethod
    def line(cls, start: Vector, end: Vector, first: Matrix, last: Matrix) -> "Stroke":
        """From one pose to another."""
        length, turn = math.dist(start, end), pin.log3(last @ first.T)
        return cls(lambda shares: start + np.outer(shares, end - start), length, 0.0, first, turn)

    @classmethod
    def arc(cls, start: Vector, center: Vector, normal: Vector, angle: float, rotation: Matrix) -> "Stroke":
        """By ``angle`` about the axis ``normal`` through ``center``."""
        if (moment := float(np.linalg.norm(np.cross(normal, start - center)))) < ROUNDING:
            raise TrajectoryError(
                "the circle has no radius: its normal is zero, or its axis goes through the tip"
            )
        angle_per_normal = angle / float(np.linalg.norm(normal))

        def place(shares: Vector) -> Matrix:
            return center + _turned(shares, angle_per_normal * normal) @ (start - center)

        return cls(place, abs(angle_per_normal) * moment, abs(angle), rotation, np.zeros(3))

    def poses(self, shares: Vector) -> Poses:
        """At shares of its length."""
        return Poses(self.place(shares), _turned(shares, self.turn) @ self.first)

    def knots(self, reach: float, begin: float = 0.0, end: float = 1.0) -> Vector:
        """Shares that lie close enough for a spline. A line of over three reaches is refused anyway."""
        lengths = min(self.length / reach, 3 * max(self.bend, 1)) / _KNOT_SPACING
        angles = max(self.bend, float(np.linalg.norm(self.turn))) / _KNOT_ANGLE
        return np.linspace(begin, end, _FEWEST_KNOTS + math.ceil((end - begin) * max(lengths, angles)))


def blended(
    strokes: Sequence[Stroke], radii: Sequence[float], speeds: Sequence[float], reach: float
) -> tuple[Poses, Vector]:
    """Close-set poses along strokes whose corners are rounded, and when the tool is at each.

    Within a blend the tool does the rest of one stroke and the beginning of the next at once.

    Args:
        strokes: Each begins where the one before ends.
        radii: Of each corner. A blend takes at most half of either stroke.
        speeds: Of each stroke. They change within the blends.
        reach: The arm's.
    """
    if min(stroke.length for stroke in strokes) < ROUNDING:
        raise TrajectoryError("a step with a speed or a blend must move the tool's centre")
    cuts = [min(r, a.length / 2, b.length / 2) for r, (a, b) in zip(radii, pairwise(strokes), strict=True)]
    u = np.linspace(0, 1, 2 * _FEWEST_KNOTS + 1)[1:]
    parts: list[tuple[Matrix, Matrix, ArrayLike]] = [(*strokes[0].poses(np.zeros(1)), [speeds[0]])]
    for k, (stroke, before, after) in enumerate(zip(strokes, [0.0, *cuts], [*cuts, 0.0], strict=True)):
        if stroke.length - before - after > ROUNDING:
            shares = stroke.knots(reach, before / stroke.length, 1 - after / stroke.length)[1:]
            parts.append((*stroke.poses(shares), [speeds[k]] * len(shares)))
        if after:
            leaving = stroke.poses(1 - after / stroke.length * _ENTERED(1 - u))
            entering = strokes[k + 1].poses(after / strokes[k + 1].length * _ENTERED(u))
            corner = stroke.poses(np.ones(1))
            points = leaving.points + entering.points - corner.points
            rotations = entering.rotations @ corner.rotations[0].T @ leaving.rotations
            parts.append((points, rotations, speeds[k] + (speeds[k + 1] - speeds[k]) * u**2 * (3 - 2 * u)))
    points, rotations, speed = (np.concatenate(column) for column in zip(*parts, strict=True))
    chords = np.diff(points, axis=0)
    if (np.sum(chords[1:] * chords[:-1], axis=1) <= 0).any():
        raise TrajectoryError("the tool turns back on itself, which no blend can do without a stop")
    seconds = np.linalg.norm(chords, axis=1) * 2 / (speed[1:] + speed[:-1])
    return Poses(points, rotations), np.append(0, seconds.cumsum())


def _turned(shares: Vector, turn: Vector) -> Matrix:
    return np.array([pin.exp3(share * turn) for share in shares])
