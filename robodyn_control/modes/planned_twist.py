"""The twist of elastic gears along a window of points, by which the motors must lead their links."""

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.signals import STEP, derivative, interpolate, smooth_unbiased
from robodyn_control.tracking import Setpoint

_SMOOTHING = 0.015
"""Seconds. A step in the path's acceleration is one in the twist, which the motors could not follow."""
MARGIN = 12
"""Rows that the filter and its derivatives reach to each side."""


class PlannedTwist:
    """The whole window is known, so its filter has no phase."""

    def __init__(self, joints: int) -> None:
        self._first = 0
        self._raw: Matrix = np.zeros((1, joints))
        self._motion: Matrix = np.zeros((1, 3, joints))

    def plan(self, rows: NDArray[np.int64], wanted: Matrix, change: int, fading: Vector) -> Matrix:
        """Replace the twist from the row ``change`` on.

        Args:
            rows: The points' times, in steps. The last ``MARGIN`` are at rest.
            wanted: The twist at each.
            change: What was planned stands up to this index.
            fading: From there on, the share that is left of the difference at ``change``.

        Returns:
            (3, N, joints): what to add to the position, the velocity and the acceleration.
        """
        known = self._first + np.arange(len(self._raw), dtype=float)
        self._first = int(rows[0]) - MARGIN
        self._raw = raw = interpolate(
            self._first + np.arange(MARGIN + len(rows), dtype=float), known, self._raw
        )
        raw[MARGIN + change :] = wanted[change:] + fading[:, None] * (raw[MARGIN + change] - wanted[change])
        angle = smooth_unbiased(raw, _SMOOTHING)
        motion = np.array([angle, rate := derivative(angle), derivative(rate)])
        motion[1:, -1] = 0
        self._motion = motion.swapaxes(0, 1)
        return motion[:, MARGIN:]

    def shift(self, reference: Setpoint, time: float) -> Setpoint:
        """``reference`` for the motors, as it was sent for ``time``."""
        last = len(self._motion) - 1
        row, share = divmod(min(max(time / STEP - self._first, 0), last), 1)
        before, after = self._motion[int(row)], self._motion[min(int(row) + 1, last)]
        return Setpoint(*(before + share * (after - before) + reference))

    def hold(self, time: float) -> Vector:
        """Keep the twist of ``time``, whatever the clock does next, and return it."""
        zero = np.zeros(self._raw.shape[1])
        angle = self.shift(Setpoint(zero, zero, zero), time).position
        self._raw, self._motion = angle[None], np.array([[angle, zero, zero]])
        return angle
