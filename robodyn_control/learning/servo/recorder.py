"""The latest states of an arm that takes positions, cut into stretches on the grid."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector

_LONGEST_GAP = 0.06
"""Seconds, or three periods if that is more. Motion within a longer gap cannot be interpolated."""
_SLIP = 0.012
"""Seconds, plus two periods, that a driver's clock may slip within a stretch before it counts as slowed."""
_WATCHED = 0.8
"""Seconds of states from which a resting joint's friction is estimated."""
_UNRESOLVED = 0.6
"""Of an encoder's count. Rounding alone gives up to a half."""


class Stretch(NamedTuple):
    """(N, joints) arrays on the grid."""

    command: Matrix
    position: Matrix
    path: Matrix
    noise: Vector
    period: float
    known: Mask
    """(N,): the rows that lie within the recording."""
    learnable: bool
    """It has no gap, no fault and no change of the driver's speed."""


class StateRows(NamedTuple):
    """Rows as they came: the time, the driver's slip so far, whether learnable, and three arrays."""

    rows: list[Vector]

    def on_grid(self, times: Vector) -> Stretch:
        """Outside the rows, the first and the last hold."""
        table = np.array(self.rows)
        time, slip, allowed = table[:, :3].T
        n, gaps = (table.shape[1] - 3) // 3, np.diff(time)
        period = float(np.median(gaps))
        learnable = allowed.all() and gaps.max() < max(_LONGEST_GAP, 3 * period)
        command, position, path = np.hsplit(signals.resample(times, time, table[:, 3:]), 3)
        noise = signals.recorded_noise(table[:, 3 + n : 3 + 2 * n], period)
        steady = np.ptp(slip) < _SLIP + 2 * period
        return Stretch(command, position, path, noise, period, times <= time[-1], learnable and steady)


class Recorder:
    """Appending and cutting cost little, so that the work on a stretch can be left to another thread."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._rows: list[Vector] = []
        self._position: Vector | None = None
        self._count: Vector | float = np.inf
        """The least change of each position so far."""

    def append(
        self, time: float, slip: float, learnable: bool, command: Vector, position: Vector, path: Vector
    ) -> None:
        if self._position is not None:
            change = np.abs(position - self._position)
            self._count = np.where(change > 1e-12, np.minimum(self._count, change), self._count)
        self._position = position
        self._times.append(time)
        self._rows.append(np.concatenate(((time, slip, learnable), command, position, path)))

    def cut(self, start: float, end: float) -> StateRows | None:
        """The rows that cover these times, if there are enough to differentiate."""
        first, last = (
            bisect_left(self._times, start - signals.STEP),
            bisect_right(self._times, end + signals.STEP),
        )
        rows = self._rows[max(first - 1, 0) : last + 1]
        return StateRows(rows) if len(rows) > 5 else None

    def resting_friction(self, windup: Vector, direction: Vector, ahead: float) -> Vector:
        """Each joint's friction in ``ahead`` seconds, from -1 to 1, while the command rests.

        An integrator does not leave a joint that sticks alone. It winds up on the error until the joint
        slips, so the direction of the last goal says little about what it holds.

        Args:
            windup: An ``InverseServo``'s. The result is NaN where it is zero.
            direction: Of each joint's last goal, which holds until the states show otherwise.
            ahead: Seconds after the last row.
        """
        time, n = self._times[-1] + signals.STEP * np.arange(-signals.steps(_WATCHED), 1), len(windup)
        rows = self.cut(time[0], time[-1])
        if rows is None or not windup.any():
            return np.full(n, np.nan)
        command, position, _, noise, *_ = rows.on_grid(time)
        smoothing = signals.smoothing_for(noise)
        velocity = signals.derivative(signals.smooth(position, smoothing))
        slides = np.abs(velocity) > signals.resting_speed(noise, smoothing)
        # The servo may see more than the states do, so an error within their resolution says nothing.
        error, count = command - position, np.where(np.isfinite(self._count), self._count, 0.0)
        wound = (
            error
            * (np.abs(error) > _UNRESOLVED * count)
            * signals.STEP
            / np.where(windup > 0, windup, np.nan)
        )
        friction = direction
        for moves, sign, more in zip(slides, np.sign(velocity), wound, strict=True):
            friction = np.where(moves, sign, (friction + more).clip(-1, 1))
        return (friction + wound[-5:].mean(axis=0) * ahead / signals.STEP).clip(-1, 1)

    def forget(self, before: float) -> None:
        count = max(bisect_left(self._times, before - signals.STEP) - 1, 0)
        del self._times[:count], self._rows[:count]
