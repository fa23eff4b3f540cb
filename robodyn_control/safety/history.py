"""The last ten seconds of states and torques, and the CSV log that robodyn writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.files import write_table

SECONDS = 10.0
"""Enough for a fault log to show what led up to the fault."""


class Samples(NamedTuple):
    """N cycles. A torque is the command that answered that state; it acted ``delay`` later."""

    time: Vector
    position: Matrix
    torque: Matrix
    reference: Matrix
    learnable: Mask | None = None
    """False where a fault or an obstacle kept the torque from showing the arm's own dynamics."""


class History:
    """A ring of fixed size."""

    def __init__(self, joints: int, rate: float) -> None:
        self._size = round(SECONDS * rate)
        self._ring = (np.zeros(self._size), *np.zeros((3, self._size, joints)), np.zeros(self._size, bool))
        self.clear()

    def clear(self) -> None:
        self._count = self._drained = 0

    def append(
        self, time: float, position: Vector, torque: Vector, reference: Vector, learnable: bool = True
    ) -> None:
        row, (times, positions, torques, references, mask) = self._count % self._size, self._ring
        times[row], positions[row], torques[row], references[row] = time, position, torque, reference
        mask[row] = learnable
        self._count += 1

    def drain(self) -> Samples:
        """The samples since the last call."""
        new, self._drained = self._count - self._drained, self._count
        return self.snapshot(new)

    def snapshot(self, count: int | None = None) -> Samples:
        """A copy of the last ``count`` samples, or of all."""
        count = min(self._size, self._count, self._size if count is None else count)
        rows = np.arange(self._count - count, self._count) % self._size
        return Samples._make(column.take(rows, axis=0) for column in self._ring)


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
