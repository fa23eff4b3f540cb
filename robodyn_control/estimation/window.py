"""Motion and torque averaged over the same short window, so that the dynamics still relate them."""

from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.scales import CREEP
from robodyn_control.tuning import LONGEST_STEP, Tuning

SEGMENTS = 9
"""Stretches of a window, each with one velocity: short enough for a reversal, and longer than one count."""
_LENGTH = 3.0
"""In units of 1 / bandwidth. A window averages out a 17-bit encoder's counts and a gear's first mode."""


class Average:
    """Weighted means over one window, of its ``rows``: time, position, torque and planned torque.

    The weight is sin^2, which vanishes at both ends with its slope. So the mean acceleration follows by
    parts from the positions, and nothing is differentiated twice.

    Attributes:
        weights: Of each step. Their sum is 1.
        positions: (steps, joints), in the middle of each step.
    """

    def __init__(self, rows: Matrix, joints: int) -> None:
        times, positions, torques = rows[:, 0], rows[:, 1 : joints + 1], rows[1:, joints + 1 :]
        self._dt, self._dq = dt, dq = times[1:] - times[:-1], positions[1:] - positions[:-1]
        self.seconds = float(times[-1] - times[0])
        frequency = 2 * np.pi / self.seconds
        angle = (times[1:] - dt / 2 - times[0]) * frequency
        weight = 1 - np.cos(angle)
        total = weight.dot(dt)
        weight, slope = weight / total, np.sin(angle) * (frequency / total)
        self.weights, self.positions = weight * dt, positions[1:] - dq / 2
        self.q, self.qd, drift = self.weights.dot(self.positions), weight.dot(dq), slope.dot(dt)
        self.qdd = drift * self.qd - slope.dot(dq)
        torque = self.weights.dot(torques)
        rate = drift * torque - (slope * dt).dot(torques)
        self.torque, self.torque_rate, self.planned_rate = torque[:joints], rate[:joints], rate[joints:]

    @cached_property
    def shares(self) -> Vector:
        """The weight of each segment."""
        return np.add.reduceat(self.weights, _edges(len(self._dt)))

    @cached_property
    def velocities(self) -> Matrix:
        """(segments, joints)."""
        edges = _edges(len(self._dt))
        return np.add.reduceat(self._dq, edges) / np.add.reduceat(self._dt, edges)[:, None]

    @cached_property
    def jitter(self) -> Vector:
        """The standard deviation that the encoder's noise gives a segment's velocity."""
        # A third difference holds no motion to speak of, and 20 times the variance of white noise.
        rough = self._dq[2:] - 2 * self._dq[1:-1] + self._dq[:-2]
        variance = np.einsum("ij,ij->j", rough, rough) / (20 * len(rough))
        return np.sqrt(2 * variance) * (SEGMENTS / self.seconds)

    @cached_property
    def signs(self) -> Matrix:
        """Of each segment's velocity; 0 where the joint may have stuck."""
        return np.sign(self.velocities) * (np.abs(self.velocities) > CREEP + 2 * self.jitter)

    @cached_property
    def stuck(self) -> Vector:
        """The share of the window in which it may have."""
        return self.shares.dot(self.signs == 0)

    @cached_property
    def slid(self) -> Mask:
        """The joints that slid all through the window, but for a segment at either end."""
        return self.stuck < self.shares[1]


class Window:
    """The last ``length`` steps, which need not be equally long. A gap empties it."""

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
        end = (self._count - 1) % (self.length + 1) + self.length + 2
        return Average(self._rows[end - self.length - 1 : end], self._joints)


@cache
def _edges(steps: int) -> NDArray[np.intp]:
    return np.arange(SEGMENTS) * steps // SEGMENTS
