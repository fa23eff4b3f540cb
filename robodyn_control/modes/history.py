"""The one record of what a mode has commanded and measured, and the CSV log that is written from it."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.files import write_table
from robodyn_control.scales import JOB
from robodyn_control.tracking import Setpoint


class Samples(NamedTuple):
    """N cycles. A torque is the command that answered that state; it acted ``delay`` later."""

    time: Vector
    position: Matrix
    torque: Matrix
    reference: Matrix
    learnable: Mask | None = None
    """False where a fault or an obstacle kept the torque from showing the arm's own dynamics."""
    velocity: Matrix | None = None
    """This and ``acceleration`` are the reference's."""
    acceleration: Matrix | None = None
    sent: Matrix | None = None
    """What had been sent ahead for that time: an effort, or a position. The torque, where nothing is."""


class History:
    """The last ``JOB`` seconds, in a ring. It grows rather than drop a sample from ``needed_since`` on."""

    def __init__(self, joints: int, rate: float) -> None:
        self._size = self._usual = round(JOB * rate)
        self.needed_since = math.inf
        self._times, self._learnable = np.zeros(self._size), np.zeros(self._size, bool)
        self._rows = np.zeros((self._size, 6 * joints))
        self.clear()

    def clear(self) -> None:
        self._count = self._drained = self._held = 0

    def append(
        self,
        time: float,
        position: Vector,
        torque: Vector,
        reference: Setpoint,
        sent: Vector,
        learnable: bool,
    ) -> None:
        if self._held == self._size and self._times[self._count % self._size] >= self.needed_since:
            self._times, self._learnable, self._rows = (
                np.concatenate([each, each]) for each in (self._times, self._learnable, self._rows)
            )
            self._size *= 2
        row = self._count % self._size
        self._times[row], self._learnable[row] = time, learnable
        np.concatenate((position, torque, *reference, sent), out=self._rows[row])
        self._count, self._held = self._count + 1, min(self._held + 1, self._size)

    def drain(self) -> Samples:
        """The samples since the last call."""
        new, self._drained = self._count - self._drained, self._count
        return self.snapshot(new)

    def since(self, time: float) -> Samples:
        """The samples that cover ``time`` and all that followed."""
        held = range(self._count - self._held, self._count)
        earlier = bisect_right(held, time, key=lambda count: self._times[count % self._size])
        return self.snapshot(self._held - earlier + 1)

    def snapshot(self, count: int | None = None) -> Samples:
        """A copy of the last ``count`` samples, or of the last ``JOB`` seconds."""
        count = min(self._held, self._usual if count is None else count)
        rows = np.arange(self._count - count, self._count) % self._size
        position, torque, reference, *further = np.hsplit(self._rows.take(rows, axis=0), 6)
        return Samples(self._times[rows], position, torque, reference, self._learnable[rows], *further)


def write_log(
    path: str | Path, joint_names: Sequence[str], samples: Samples, extra: Mapping[str, Vector] | None = None
) -> None:
    """A CSV with ``time``, each joint's ``/position``, ``/effort`` and ``/reference``, and ``extra``."""
    extra = extra or {}
    names = [
        "time",
        *(f"{j}/{signal}" for signal in ("position", "effort", "reference") for j in joint_names),
    ]
    write_table(path, [*names, *extra], np.column_stack([*samples[:4], *extra.values()]))
