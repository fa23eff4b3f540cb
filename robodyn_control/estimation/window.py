"""Motion and torque averaged over the same short window, so that the dynamics still relate them."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Matrix, Vector

SEGMENTS = 9
"""Stretches of a window, each with one velocity: short enough for a reversal, and longer than one count."""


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


class Window:
    """The last ``length`` steps, which need not be equally long.

    The weight is sin^2, which vanishes at both ends with its slope. So the mean acceleration follows by
    parts from the positions, and nothing is differentiated twice.
    """

    def __init__(self, joints: int, length: int) -> None:
        self.length = length
        self._joints = joints
        # Each row is written twice, so that the newest rows are always one slice.
        self._rows = np.zeros((2 * (length + 1), 1 + 3 * joints))
        self._count = 0

    @property
    def full(self) -> bool:
        return self._count > self.length

    def clear(self) -> None:
        self._count = 0

    def append(self, time: float, position: Vector, torque: Vector, planned: Vector | float = 0.0) -> None:
        """``torque`` acted during the step that ended at ``time``. ``planned`` is the feed-forward in it."""
        index, n = self._count % (self.length + 1), self._joints
        row = self._rows[index]
        row[0], row[1 : n + 1], row[n + 1 : -n], row[-n:] = time, position, torque, planned
        self._rows[index + self.length + 1] = row
        self._count += 1

    def average(self, steps: int) -> Average:
        end, n = (self._count - 1) % (self.length + 1) + self.length + 2, self._joints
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
        motion = positions, weight, spans[:, 1:] / spans[:, :1], np.add.reduceat(weight, edges), jitter
        return Average(weight.dot(positions), qd, qdd, torque[:n], rate[:n], rate[n:], seconds, *motion)


@cache
def _edges(steps: int) -> NDArray[np.intp]:
    return np.unique(np.arange(SEGMENTS) * steps // SEGMENTS)
