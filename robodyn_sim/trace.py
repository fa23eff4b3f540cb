"""What pictures need of a run: small, and in plain arrays, so that it can come from another process."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.parameters import flatten
from robodyn_sim.simulation import Run

SHOWN_SECONDS = 10.0
"""Of a path that is no task. It is one period of the SCARA's."""


@dataclass(frozen=True)
class Trace:
    """A run, about every 7 ms.

    Attributes:
        label: The law, and whatever else tells it from the others.
        time: (N,) in s.
        position: (N, joints), true.
        tip, reference: (N, 3) in m: where the tip was, and where it should have been.
        load: (N, joints): the largest torque until the next sample, as a signed share of its limit.
        edges: When each repeat of a task begins, and when the last ends. Empty with no task.
        changes: When a ``payload``, a ``push`` or ``a parameter`` changed.
        events: What the controller reported, and contacts.
        error_mm: The run's figure.
    """

    label: str
    time: Vector
    position: Matrix
    tip: Matrix
    reference: Matrix
    load: Matrix
    edges: Vector
    changes: list[tuple[float, str]]
    events: list[tuple[float, str]]
    error_mm: float

    @classmethod
    def of(cls, run: Run, label: str) -> "Trace":
        """The trace of ``run``."""
        rows = np.searchsorted(run.time, run.tip_time)
        limit = run.robot.effort_limit
        most, least = (extreme.reduceat(run.torque, rows) for extreme in (np.maximum, np.minimum))
        return cls(
            label,
            run.tip_time,
            run.position[rows],
            run.tips(run.position),
            run.tips(run.reference),
            np.where(most > -least, most, least) / np.where(limit > 0, limit, np.inf),
            run.task.edges if run.task else np.zeros(0),
            _changes(run.changes),
            run.events,
            run.error_mm,
        )

    @property
    def distance_mm(self) -> Vector:
        """Of the tip from its reference."""
        return 1e3 * np.linalg.norm(self.tip - self.reference, axis=1)

    @property
    def shown(self) -> slice:
        """The rows whose path is drawn: the last repeat, or the last seconds."""
        begin = self.edges[-2] if len(self.edges) else self.time[-1] - SHOWN_SECONDS
        return slice(min(int(np.searchsorted(self.time, begin)), len(self.time) - 1), None)

    @property
    def shown_name(self) -> str:
        """Those rows in words."""
        seconds = min(SHOWN_SECONDS, self.time[-1])
        return f"repeat {len(self.edges) - 1}" if len(self.edges) else f"the last {seconds:.2g} s"


def _changes(changes: list[tuple[float, Mapping[str, Any]]]) -> list[tuple[float, str]]:
    """A value that is set again, as by each repeat of a task, is no change."""
    values: dict[str, Any] = {}
    found = []
    for time, change in sorted(changes, key=lambda entry: entry[0]):
        for name, value in flatten(change).items():
            if time > 0 and not np.array_equal(values.get(name, ()), value):
                kinds = (kind for kind in ("payload", "push") if name.startswith(f"plant.{kind}"))
                found.append((time, next(kinds, "a parameter")))
            values[name] = value
    return found
