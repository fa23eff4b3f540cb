"""What pictures need of a run: small, and in plain arrays, so that it can come from another process."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.files import write_table
from robodyn_control.parameters import flatten
from robodyn_control.scales import JOB
from robodyn_sim.simulation import Run
from robodyn_sim.task_figures import off_the_path, outline


@dataclass(frozen=True)
class Trace:
    """A run, about every 7 ms.

    Attributes:
        label: The law, and whatever else tells it from the others.
        time: (N,) in s.
        position: (N, joints), true.
        tip, reference: (N, 3) in m: where the tip was, and where it should have been.
        torque: (N, joints), in Nm.
        load: (N, joints): the largest torque until the next sample, as a signed share of its limit.
        edges: When each repeat of a task begins, and when the last ends. Empty with no task.
        changes: When a ``payload``, a ``push`` or ``a parameter`` changed.
        events: What the controller reported, and contacts.
        error_mm: The run's figure: a task's distance from the path, or else the mean error.
        nearest: (N, 3): the nearest point of a task's path. With no task, the reference.
        outline: (M, 3): the path that is shown, as a polyline.
        tolerance: A task's, in m; 0 with no task.
    """

    label: str
    time: Vector
    position: Matrix
    tip: Matrix
    reference: Matrix
    torque: Matrix
    load: Matrix
    edges: Vector
    changes: list[tuple[float, str]]
    events: list[tuple[float, str]]
    error_mm: float
    nearest: Matrix
    outline: Matrix
    tolerance: float

    @classmethod
    def of(cls, run: Run, label: str) -> "Trace":
        """The trace of ``run``."""
        time, task, limit = run.tip_time, run.task, run.robot.effort_limit
        rows, (tip, reference) = np.searchsorted(run.time, time), run.tip_paths
        most, least = (extreme.reduceat(run.torque, rows) for extreme in (np.maximum, np.minimum))
        nearest, path = reference.copy(), reference[time >= time[-1] - JOB]
        for first, last in pairwise(np.unique(np.searchsorted(time, task.edges)) if task else ()):
            assert task
            nearest[first:last] = tip[first:last] - off_the_path(task, time[first:last], tip[first:last])
            path = outline(task, time[first:last])
        return cls(
            label,
            time,
            run.position[rows],
            tip,
            reference,
            run.torque[rows],
            np.where(most > -least, most, least) / np.where(limit > 0, limit, np.inf),
            task.edges if task else np.zeros(0),
            _changes(run.changes),
            run.events,
            run.repeats[-1].path_mm if run.repeats else run.error_mm,
            nearest,
            path,
            task.tolerance if task else 0.0,
        )

    def write(self, path: Path, joints: Sequence[str]) -> None:
        """As a CSV, in SI units. A joint's load is its largest torque until the next row, over its limit."""
        columns = {"time": self.time, "error": np.linalg.norm(self.tip - self.reference, axis=1)}
        columns |= {"off_path": self.distance_mm / 1e3} if self.tolerance else {}
        for what, points in (("tip", self.tip), ("reference", self.reference)):
            columns |= {f"{what}/{axis}": column for axis, column in zip("xyz", points.T, strict=True)}
        for what, values in (("position", self.position), ("effort", self.torque), ("load", self.load)):
            columns |= {f"{joint}/{what}": column for joint, column in zip(joints, values.T, strict=True)}
        write_table(path, list(columns), np.column_stack(list(columns.values())))

    @property
    def distance_mm(self) -> Vector:
        """Of the tip from ``nearest``."""
        return 1e3 * np.linalg.norm(self.tip - self.nearest, axis=1)

    @property
    def measure(self) -> str:
        """That distance in words."""
        return "distance from the path" if self.tolerance else "error"

    @property
    def caption(self) -> str:
        """The label and the figures, for a legend."""
        label = re.sub(r"^none\b", "the arm alone", self.label)
        if not self.tolerance:
            return f"{label}: a mean error of {self.error_mm:.3g} mm"
        cycle = self.edges[-1] - self.edges[-2]
        return f"{label}: at most {self.error_mm:.3g} mm off the path, in a cycle of {cycle:.3g} s"

    @property
    def shown(self) -> slice:
        """The rows whose path is drawn: the last repeat, or the last seconds."""
        begin = self.edges[-2] if len(self.edges) else self.time[-1] - JOB
        return slice(min(int(np.searchsorted(self.time, begin)), len(self.time) - 1), None)

    @property
    def shown_name(self) -> str:
        """Those rows in words."""
        seconds = min(JOB, self.time[-1])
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
