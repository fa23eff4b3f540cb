"""What was sent to the stock controller and what came of it, in blocks on the grid of the points."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robodyn_control import signals
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.modes.history import History
from robodyn_control.scales import AT_REST
from robodyn_control.signals import STEP
from robodyn_control.tracking import Setpoint

ROWS, BEFORE, AFTER = 25, 10, 26
"""A block's own rows, and those on each side: for the filters, and afterwards for a late reading too."""
OWN = slice(BEFORE, BEFORE + ROWS)
HIGH_PASS = 1.0
"""Seconds. Gravity shows in slow changes, and an integral that is clamped or leaks is soon forgotten."""
_LONGEST_GAP = 0.03
"""Seconds, or three periods if that is more. A torque cannot be interpolated across a longer gap."""


class LoopBlock(NamedTuple):
    """Arrays are (``BEFORE + ROWS + AFTER``, joints)."""

    rows: NDArray[np.int64]
    """Each row's time, in steps."""
    reference: Setpoint
    sent: Matrix
    error: Matrix
    integral: Matrix
    """Of the error, forgetting over ``HIGH_PASS``, so that its unknown start does not matter."""
    reading: Matrix
    """NaN where the states have no effort."""
    raw_reading: Matrix
    """As it came, at the states' own rate."""
    learnable: bool

    @property
    def moves(self) -> bool:
        return bool(np.abs(self.reference.velocity[OWN]).max() > AT_REST)


def leaky_sum(values: Matrix, before: Vector) -> Matrix:
    """The running sum along the first axis, from ``before`` on, which forgets over ``HIGH_PASS``."""
    kept = (1 - STEP / HIGH_PASS) ** np.arange(1, len(values) + 1).reshape(-1, *[1] * before.ndim)
    return kept * (before + np.cumsum(values / kept, axis=0))


class Blocks:
    """Cuts the history into blocks.

    Args:
        history: The states, with the effort that followed each.
        joints: How many the arm has.
        period: Seconds between states.
        nearest: Wraps the error of a continuous joint.
    """

    def __init__(
        self, history: History, joints: int, period: float, nearest: Callable[[Matrix], Matrix]
    ) -> None:
        self._history, self._period, self._nearest = history, period, nearest
        self._first, self._integral = 0, np.zeros(joints)

    def restart(self, time: float) -> None:
        self._first = math.ceil(time / STEP) + 1

    def take(self, time: float) -> LoopBlock | None:
        """The next block, once the states up to ``time`` cover it with no gap."""
        count = BEFORE + ROWS + AFTER
        if time < STEP * (self._first + count) + 2 * self._period:
            return None
        rows, self._first = self._first + np.arange(count), self._first + ROWS
        samples = self._history.snapshot(math.ceil(1.2 * (time - STEP * rows[0]) / self._period) + 3)
        times, longest = STEP * rows, max(_LONGEST_GAP, 3 * self._period)
        gaps = np.diff(samples.time, prepend=times[0], append=times[-1])
        if gaps.max() > longest:
            return None
        error = signals.resample(times, samples.time, self._nearest(samples.position - samples.reference))
        integral = leaky_sum(STEP * error, self._integral)
        self._integral = integral[ROWS - 1]
        reading = np.full_like(error, np.nan)
        if np.isfinite(samples.torque).all():
            reading = signals.resample(times, samples.time + self._period / 2, samples.torque)
        planned = np.hstack([samples.reference, *samples[5:]])  # type: ignore[list-item]
        *reference, sent = np.hsplit(signals.resample(times, samples.time, planned), 4)
        learnable = samples.learnable is None or bool(samples.learnable.all())
        return LoopBlock(
            rows,
            Setpoint(*reference),
            sent,
            error,
            integral - STEP * error / 2,
            reading,
            samples.torque,
            learnable,
        )
