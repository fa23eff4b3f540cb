"""Piecewise quintics in time, and the derivatives that waypoints leave out."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.tracking import Setpoint

SPARSE = 0.25
"""Waypoints more than this many seconds apart are places to visit, not samples of a curve."""

_POWERS = np.arange(6)
TAYLOR = np.array(
    [[[math.comb(j, d) * (j - d == k) for j in range(6)] for d in range(6)] for k in range(6)], float
)
"""[k, d, j]: what coefficient j, times t^k, adds to coefficient d about the time t."""
FACTORIALS = np.array([1.0, 1.0, 2.0])[:, None]
"""From the first three coefficients to position, velocity and acceleration."""
_CLOSING = np.linalg.inv(TAYLOR.sum(axis=0)[:3, 3:] * FACTORIALS)
"""The three highest coefficients on [0, 1], from what the three lowest leave to do at 1."""


@dataclass(frozen=True)
class Spline:
    """q(t) = sum_k coefficients[i, k] (t - breaks[i])^k from break i to the next.

    ``breaks`` has shape (N,) and ``coefficients`` (N, 6, joints). The last piece is constant, and lasts
    for ever.
    """

    breaks: Vector
    coefficients: Matrix

    @classmethod
    def through(cls, times: ArrayLike, knots: Setpoint) -> "Spline":
        """The quintics with the given position, velocity and acceleration at each of the rising times."""
        breaks = np.asarray(times, dtype=float)
        q, v, a = (np.asarray(values, dtype=float) for values in knots)
        h = np.diff(breaks)[:, None]
        left = np.empty((len(h), 3, q.shape[1]))
        left[:, 0] = q[1:] - q[:-1] - h * (v[:-1] + h / 2 * a[:-1])
        left[:, 1] = h * (v[1:] - v[:-1] - h * a[:-1])
        left[:, 2] = h * h * (a[1:] - a[:-1])
        coefficients = np.zeros((len(q), 6, q.shape[1]))
        coefficients[:, 0], coefficients[:-1, 1], coefficients[:-1, 2] = q, v[:-1], a[:-1] / 2
        coefficients[:-1, 3:] = _CLOSING @ left / (h ** _POWERS[3:])[:, :, None]
        return cls(breaks, coefficients)

    @classmethod
    def constant(cls, position: ArrayLike) -> "Spline":
        coefficients = np.zeros((1, 6, np.size(position)))
        coefficients[0, 0] = position
        return cls(np.zeros(1), coefficients)

    @classmethod
    def rest_to_rest(cls, times: ArrayLike, poses: Matrix) -> "Spline":
        return cls.through(times, Setpoint(poses, 0 * poses, 0 * poses))

    @property
    def end(self) -> float:
        """When the motion ends."""
        return float(self.breaks[-1])

    @property
    def final_position(self) -> Vector:
        return self.coefficients[-1, 0]

    def sample(self, times: ArrayLike) -> Setpoint:
        """(N, joints) arrays at N times. Before the first break the values are those at it."""
        return Setpoint(*(self._expansions(times)[:, :3] * FACTORIALS).transpose(1, 0, 2))

    def at(self, time: float) -> Setpoint:
        return Setpoint(*self._expansions([time])[0, :3] * FACTORIALS)

    def probe(self) -> tuple[Vector, Matrix, Matrix]:
        """Times, positions and velocities at nine points of every piece: enough to find their extremes."""
        h, shares = np.diff(self.breaks, append=self.end)[:, None], np.linspace(0, 1, 9)
        scaled = self.coefficients * (h**_POWERS)[:, :, None]
        slopes = self.coefficients[:, 1:] * (_POWERS[1:] * h ** _POWERS[:5])[:, :, None]
        basis, times = shares[:, None] ** _POWERS, (self.breaks[:, None] + h * shares).ravel()
        return (
            times,
            (basis @ scaled).reshape(len(times), -1),
            (basis[:, :5] @ slopes).reshape(len(times), -1),
        )

    def delayed(self, seconds: float) -> "Spline":
        return Spline(self.breaks + seconds, self.coefficients)

    def since(self, time: float) -> "Spline":
        """The same motion, with its first break at ``time``."""
        later = np.searchsorted(self.breaks, time, side="right")
        return Spline(
            np.concatenate([[time], self.breaks[later:]]),
            np.concatenate([self._expansions([time]), self.coefficients[later:]]),
        )

    def then(self, other: "Spline") -> "Spline":
        """This motion until ``other`` starts, and ``other`` from there."""
        kept = np.searchsorted(self.breaks, other.breaks[0])
        return Spline(
            np.concatenate([self.breaks[:kept], other.breaks]),
            np.concatenate([self.coefficients[:kept], other.coefficients]),
        )

    def __add__(self, other: "Spline") -> "Spline":
        """The sum of two motions that start at the same time."""
        breaks = np.union1d(self.breaks, other.breaks)
        return Spline(breaks, self._expansions(breaks) + other._expansions(breaks))

    def _expansions(self, times: ArrayLike) -> Matrix:
        """The coefficients about each of ``times``."""
        clipped = np.maximum(times, self.breaks[0])
        pieces = np.searchsorted(self.breaks, clipped, side="right") - 1
        powers = (clipped - self.breaks[pieces])[:, None] ** _POWERS
        return powers.dot(TAYLOR.reshape(6, 36)).reshape(-1, 6, 6) @ self.coefficients[pieces]


def move_time(distance: Matrix, velocity: Vector, acceleration: Vector) -> Vector:
    """The seconds that a quintic from rest to rest needs for each row of ``distance``, within these limits.

    Over a unit distance in unit time, its peak velocity is 15 / 8 and its peak acceleration 10 / sqrt(3).
    """
    distance = np.abs(distance)
    return np.maximum(15 / 8 * distance / velocity, np.sqrt(10 / 3**0.5 * distance / acceleration)).max(
        axis=-1
    )


def smooth_velocities(times: Vector, positions: Matrix, first: Vector, last: Vector) -> Matrix:
    """Knot velocities of the twice differentiable cubic that has the velocities ``first`` and ``last``.

    Beside a sparse piece they are cut to the range in which that piece is monotone, so the arm neither
    swings past a waypoint nor wanders during a pause.
    """
    velocities = CubicSpline(times, positions, bc_type=((1, first), (1, last)))(times, 1)
    h = np.diff(times)[:, None]
    steepest = 2 * np.diff(positions, axis=0) / h
    low = np.where(h > SPARSE, np.minimum(steepest, 0), -np.inf)
    high = np.where(h > SPARSE, np.maximum(steepest, 0), np.inf)
    velocities[1:-1] = velocities[1:-1].clip(np.maximum(low[:-1], low[1:]), np.minimum(high[:-1], high[1:]))
    return velocities


def smooth_accelerations(times: Vector, positions: Matrix, velocities: Matrix) -> Matrix:
    """At each knot, the milder of the accelerations of the cubics that meet there; zero if they oppose."""
    h = np.diff(times)[:, None]
    slopes = np.diff(positions, axis=0) / h
    leaving = (6 * slopes - 4 * velocities[:-1] - 2 * velocities[1:]) / h
    arriving = (2 * velocities[:-1] + 4 * velocities[1:] - 6 * slopes) / h
    after, before = np.concatenate([leaving, arriving[-1:]]), np.concatenate([leaving[:1], arriving])
    return after.clip(np.minimum(before, 0), np.maximum(before, 0))
