"""How well the tip did a task, for each repeat. The figures follow the ideas of ISO 9283."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.signals import offsets_from_path
from robodyn_control.trajectories.tasks import Task

_REFINEMENT = 8
"""The path is a polyline through this many points for each sample: 2 microns off a 50 mm circle at 1 m/s."""
_ARRIVAL_SHARE = 0.1
"""The last part of a motion's time, whose chord is the direction of arrival."""


@dataclass(frozen=True)
class TaskFigures:
    """One repeat. A stop is the end of a motion, and lasts until the next motion begins.

    Attributes:
        error_mm: The mean distance of the tip from where it should be at that time.
        peak_mm: The largest such distance.
        path_mm: The largest distance from the nearest point of the path as written. Lateness does not count.
        overshoot_mm: The furthest that the tip gets beyond a stop, in the direction of arrival.
        settling_s: The longest time from a stop until the tip stays within the task's ``tolerance`` of it.
        settled: False if a stop ended before that. ``settling_s`` then counts the whole of that stop.
        speed_pct: The largest error of the tool's speed between a motion's ramps, once the lag is taken out.
        cycle_s: The planned duration.
    """

    error_mm: float
    peak_mm: float
    path_mm: float
    overshoot_mm: float
    settling_s: float
    settled: bool
    speed_pct: float
    cycle_s: float


def task_figures(task: Task, time: Vector, tip: Matrix, reference: Matrix) -> list[TaskFigures]:
    """The figures of each repeat that has samples.

    Args:
        task: What was run.
        time: Rising, on the task's clock.
        tip: (N, 3) true positions, in m.
        reference: Where the tip should have been.
    """
    edges = np.searchsorted(time, task.edges)
    return [
        _repeat(task, index, time[first:last], tip[first:last], reference[first:last])
        for index, (first, last) in enumerate(pairwise(edges))
        if last > first
    ]


def _repeat(task: Task, index: int, time: Vector, tip: Matrix, reference: Matrix) -> TaskFigures:
    error = np.linalg.norm(tip - reference, axis=1)
    overshoot, settling, settled = 0.0, 0.0, True
    stops = task.stops(index)
    for _, end, until in [stop for stop in stops if stop[2] > stop[1] + 1e-6] or stops:
        inside = slice(*np.searchsorted(time, [end, until]))
        # With no rest, the last sample of the motion stands for the stop.
        rows = inside if inside.stop > inside.start else slice(max(inside.start - 1, 0), max(inside.start, 1))
        if (outside := np.flatnonzero(error[rows] > task.tolerance)).size:
            after = rows.start + outside[-1] + 1
            settled = settled and bool(after < rows.stop)
            settling = max(settling, float(time[after] if after < rows.stop else until) - end)
    for begin, end, until in stops:
        arriving = end - _ARRIVAL_SHARE * (end - begin)
        before, target = task.tip(np.array([arriving, end]))
        if length := np.linalg.norm(target - before):
            beyond = (tip[slice(*np.searchsorted(time, [arriving, until]))] - target) @ (target - before)
            overshoot = max(overshoot, float(beyond.max(initial=0) / length))
    off_path = np.linalg.norm(off_the_path(task, time, tip), axis=1)
    mean, peak, worst = (1e3 * float(value) for value in (error.mean(), error.max(), off_path.max()))
    uneven, cycle = _speed_error(task, index, time, tip, reference), np.diff(task.edges).round(9).item(index)
    return TaskFigures(mean, peak, worst, 1e3 * overshoot, settling, settled, 100 * uneven, cycle)


def _speed_error(task: Task, index: int, time: Vector, tip: Matrix, reference: Matrix) -> float:
    """As a share of each cruise's top speed. The lag is that which explains the most of the tip's error."""
    if len(time) < 2:
        return 0.0
    planned, true = (np.gradient(points, time, axis=0) for points in (reference, tip))
    lag = np.sum((reference - tip) * planned) / (np.sum(planned**2) or 1)
    wanted, reached = np.linalg.norm(planned, axis=1), np.linalg.norm(true, axis=1)
    error, worst = np.abs(np.interp(time + lag, time, reached) - wanted), 0.0
    for begin, end in task.cruises(index):
        rows = slice(*np.searchsorted(time, [begin, min(end, time[-1] - lag)]))
        # A tool that only turns has no speed to keep.
        if (top := wanted[rows].max(initial=0)) * (end - begin) > task.tolerance:
            worst = max(worst, float(error[rows].max() / top))
    return worst


def outline(task: Task, time: Vector) -> Matrix:
    """The path as written, from the first of these samples to the last, as a fine polyline."""
    return task.written(np.linspace(time[0], time[-1], _REFINEMENT * len(time)))


def off_the_path(task: Task, time: Vector, tip: Matrix) -> Matrix:
    """From the nearest point of the path to the tip, for the samples of one repeat."""
    offsets = np.array([offsets_from_path(tip, outline(task, time)), tip - task.written(time)])
    # The polyline cuts curves short, so where the tip is on time, its own point is nearer.
    return offsets[np.linalg.norm(offsets, axis=2).argmin(axis=0), np.arange(len(tip))]
