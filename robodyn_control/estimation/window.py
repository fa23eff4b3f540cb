"""Motion and torque averaged over the same short window, so that the dynamics still relate them."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.scales import CREEP
from robodyn_control.tuning import LONGEST_STEP, Tuning

SEGMENTS = 9
"""Stretches of a window, each with one velocity: short enough for a reversal, and longer than one count."""
_LENGTH = 3.0
"""In units of 1 / bandwidth. A window averages out a 17-bit encoder's counts and a gear's first mode."""
_SLIDING = 0.05
"""A joint that may have stuck for less than this share of a window slid all through it."""


class Average(NamedTuple):
    """Weighted means over one window."""

    q: Vector
    qd: Vector
    qdd: Vector
    torque: Vector
    torque_rate: Vector
    planned_rate: Vector
    seconds: float
    positions: Matrix
    """(steps, joints), in the middle of each step."""
    weights: Vector
    """Of each step. Their sum is 1."""
    velocities: Matrix
    """(segments, joints)."""
    shares: Vector
    """The weight of each segment."""
    jitter: Vector
    """The standard deviation that the encoder's noise gives a segment's velocity."""
    signs: Matrix
    """Of each segment's velocity; 0 where the joint may have stuck."""
    stuck: Vector
    """The share of the window in which it may have."""

    @property
    def slid(self) -> Mask:
        """The joints that slid all through the window."""
        return self.stuck < _SLIDING


class Window:
    """The last ``length`` steps, which need not be equally long. A gap empties it.

    The weight is sin^2, which vanishes at both ends with its slope. So the mean acceleration follows by
    parts from the positions, and nothing is differentiated twice.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._tuning, self._joints, self.length, self._time = tuning, tuning.robot.joints, 0, 0.0
        self.configure()

    def configure(self) -> None:
        """Follow the bandwidth."""
        length = min(max(2 * SEGMENTS, round(_LENGTH / self._tuning.bandwidth / self._tuning.period)), 2000)
        if length != self.length:
            # Each row is written twice, so that the newest rows are always one slice.
            self.length, self._count, self._rows = length, 0, np.zeros((2 * length + 2, 1 + 3 * self._joints))

    @property
    def full(self) -> bool:
        return self._count > self.length

    def clear(self) -> None:
        self._count = 0

    def append(self, time: float, position: Vector, torque: Vector, planned: Vector | float = 0.0) -> None:
        """``torque`` acted during the step that ended at ``time``. ``planned`` is the feed-forward in it."""
        if not 0 < time - self._time < LONGEST_STEP * self._tuning.period:
            self.clear()
        self._time, index, n = time, self._count % (self.length + 1), self._joints
        row = self._rows[index]
        row[0], row[1 : n + 1], row[n + 1 : -n], row[-n:] = time, position, torque, planned
        self._rows[index + self.length + 1] = row
        self._count += 1

    def average(self) -> Average:
        steps, n = self.length, self._joints
        end = (self._count - 1) % (steps + 1) + steps + 2
        rows = self._rows[end - steps - 1 : end]
        changes = rows[1:, : n + 1] - rows[:-1, : n + 1]
        dt, dq, seconds = changes[:, 0], changes[:, 1:], float(rows[-1, 0] - rows[0, 0])
        angle = (rows[1:, 0] - rows[0, 0] - dt / 2) * (2 * np.pi / seconds)
        weight, slope = 1 - np.cos(angle), np.sin(angle)
        total = weight.dot(dt)
        qd = weight.dot(dq) / total
        qdd = (qd * slope.dot(dt) - slope.dot(dq)) * (2 * np.pi / seconds / total)
        weight *= dt / total
        positions, torques = rows[1:, 1 : n + 1] - dq / 2, rows[1:, n + 1 :]
        torque = weight.dot(torques)
        rate = (slope * dt).dot(torque - torques) * (2 * np.pi / seconds / total)
        edges = _edges(steps)
        spans = np.add.reduceat(changes, edges)
        # A third difference holds no motion to speak of, and 20 times the variance of white noise.
        rough = dq[2:] - 2 * dq[1:-1] + dq[:-2]
        jitter = np.sqrt(np.square(rough).sum(axis=0) * (2 / 20 / len(rough))) * (len(edges) / seconds)
        velocities, shares = spans[:, 1:] / spans[:, :1], np.add.reduceat(weight, edges)
        signs = np.sign(velocities) * (np.abs(velocities) > CREEP + 2 * jitter)
        motion = positions, weight, velocities, shares, jitter, signs, shares.dot(signs == 0)
        return Average(weight.dot(positions), qd, qdd, torque[:n], rate[:n], rate[n:], seconds, *motion)


@cache
def _edges(steps: int) -> NDArray[np.intp]:
    return np.unique(np.arange(SEGMENTS) * steps // SEGMENTS)
