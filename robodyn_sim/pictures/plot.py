"""One page for a run, or for several laws: the tip's path, its error, and the torque. And one for a sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from robodyn_control import Robot
from robodyn_control.arrays import Matrix
from robodyn_sim.pictures import panels
from robodyn_sim.pictures.page import page
from robodyn_sim.scenario import all_parameters
from robodyn_sim.tables import HEADINGS
from robodyn_sim.trace import Trace

_BAND = "#d9ecd9"
_MARKERS = "os^Dv<>ph*"
"""One for each colour, for a page in black and white."""


class _Band(Line2D):
    """A line whose width is in the data's units, whatever the layout and the format."""

    def __init__(self, path: Matrix, width: float) -> None:
        super().__init__(path[:, 0], path[:, 1], color=_BAND, solid_capstyle="round")
        self._width = width

    def draw(self, renderer: Any) -> None:
        left, right = self.get_transform().transform([[0.0, 0.0], [self._width, 0.0]])[:, 0]
        self.set_linewidth((right - left) / renderer.points_to_pixels(1.0))
        super().draw(renderer)


def save_plot(robot: Robot, traces: Sequence[Trace], path: Path, title: str = "") -> None:
    """Draw up to ten runs of one motion over each other.

    Args:
        robot: The arm.
        traces: From ``Trace.of``.
        path: Its ending gives the format: ``.png``, ``.pdf``, ``.svg`` or ``.jpg``.
        title: By default the robot's name.

    Raises:
        RobodynError: If the file cannot be written.
    """
    first, factor, task = traces[0], panels.magnification(traces), bool(traces[0].tolerance)
    with page(path, title or robot.name, (13, 8)) as figure:
        left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(2, 3))[0]
        views = _views(first)
        maps = left.subplots(len(views) + task, squeeze=False)[:, 0]
        for axes, view in zip(maps, views, strict=False):
            _draw_path(axes, traces, factor, np.eye(3)[:, view])
            axes.set(xlabel=f"{'xyz'[view[0]]} [mm]", ylabel=f"{'xyz'[view[1]]} [mm]")
        how = f"with its {first.measure} magnified {factor:g} times" if factor > 1 else "to scale"
        maps[0].set_title(f"The tip in {first.shown_name},\n{how}")
        error, torque, *speed = right.subplots(2 + task, height_ratios=(3, 2, 2)[: 2 + task])
        panels.draw_error(error, traces)
        _draw_torque(torque, robot, traces)
        if task:
            band = 1e3 * first.tolerance
            error.axhspan(0, band, color=_BAND, zorder=-1, label=f"within {band:g} mm")
            _draw_worst(maps[-1], traces)
            _draw_speed(speed[0], traces)


def save_sweep(
    lines: Mapping[str, Sequence[Mapping[str, Any]]], name: str, figure: str, path: Path, title: str
) -> None:
    """For each label, its rows' ``figure`` against the parameter ``name``, with the range over the seeds."""
    values = [row["parameters"][name] for row in next(iter(lines.values()))]
    numeric = all(type(value) in (int, float) for value in values)
    places = np.array(values if numeric else range(len(values)), float)
    order = places.argsort()
    with page(path, title, (7, 5)) as canvas:
        wide = 0 < 10 * min(places) <= max(places)
        axes = canvas.add_subplot(yscale="log", xscale="log" if wide else "linear")
        marked, top = [], axes.get_xaxis_transform()
        for number, (label, rows) in enumerate(lines.items()):
            mean, least, most = (
                np.array([row.get(f"{figure}{end}", row.get(figure)) for row in rows], float)[order]
                for end in ("", "_min", "_max")
            )
            style: Any = {"color": f"C{number}", "marker": _MARKERS[number]}
            axes.plot(places[order], mean, label=label, **style)
            axes.errorbar(places[order], mean, np.maximum([mean - least, most - mean], 0), capsize=3, **style)
            if (lost := places[order][np.isnan(mean)]).size:
                axes.margins(y=0.1 + 0.05 * len(lines))
                height = np.full(len(lost), 0.97 - 0.035 * number)
                axes.plot(lost, height, ls="", mfc="w", transform=top, label=f"{label}: no result", **style)
            marked += [(x, row[figure]) for x, row in zip(places, rows, strict=True) if _flattered(row)]
        if marked:
            axes.plot(*np.transpose(marked), "kx", ms=12, zorder=3, label="backed off, or seeds lost")
        unit = next(f" [{each.unit}]" * bool(each.unit) for each in all_parameters() if each.name == name)
        axes.set_xlabel(name + unit + "; the bars span the seeds" * ("seeds" in rows[0]))
        axes.set_ylabel(" [".join(HEADINGS[figure].split(", ")) + "]")
        axes.set_xticks(places, [f"{value:g}" if numeric else str(value) for value in values])
        axes.set_xticks([], minor=True)


def _flattered(row: Mapping[str, Any]) -> bool:
    runs = row.get("seeds", [row])
    return row["error_mm"] is not None and any(run["error_mm"] is None or "backed_off" in run for run in runs)


def _views(trace: Trace) -> list[list[int]]:
    """Pairs of axes: from above and from the wider side, or only the plane of a path that is nearly flat."""
    size = np.ptp(trace.reference[trace.shown], axis=0)
    if size.min() <= panels.ERROR_SHARE * size.max():
        return [sorted(np.argsort(-size, kind="stable")[:2].tolist())]
    return [[0, 1], [int(size[:2].argmax()), 2]]


def _draw_path(axes: Axes, traces: Sequence[Trace], factor: float, plane: Matrix) -> None:
    """In mm, within its tolerance band."""
    path, tolerance = 1e3 * traces[0].outline @ plane, 1e3 * factor * traces[0].tolerance
    axes.add_line(_Band(path, 2 * tolerance))
    axes.update_datalim(np.vstack([path - tolerance, path + tolerance]))
    axes.plot(*path.T, color="0.5", linewidth=0.8, linestyle="dashed")
    for trace in traces:
        axes.plot(*(1e3 * panels.magnified(trace, factor)[trace.shown] @ plane).T, linewidth=1.1)
    axes.plot(*path[0], "o", color="k", markerfacecolor="w")
    axes.set_aspect("equal", adjustable="datalim")


def _draw_worst(axes: Axes, traces: Sequence[Trace]) -> None:
    """A close-up, in the plane of the path there and of the worst distance from it."""
    worst = max(traces, key=lambda trace: trace.distance_mm[trace.shown].max())
    row = worst.shown.start + worst.distance_mm[worst.shown].argmax()
    centre = worst.nearest[row]
    half = max(worst.distance_mm[row] / 1e3, worst.tolerance) / panels.ERROR_SHARE / 2
    near = np.vstack([worst.outline, worst.tip[worst.shown]]) - centre
    near = near[np.linalg.norm(near, axis=1) <= half]
    plane = np.linalg.svd(near.T @ near)[0][:, :2]
    if np.linalg.svd(plane.T[:, (view := _views(worst)[0])], compute_uv=False)[1] > 0.9:
        plane = np.eye(3)[:, view]  # As in the map above, where that shows it too.
    moved = [
        replace(each, tip=each.tip - centre, nearest=each.nearest - centre, outline=each.outline - centre)
        for each in traces
    ]
    _draw_path(axes, moved, 1.0, plane)
    place = ", ".join(f"{value:.0f}" for value in 1e3 * centre)
    reach = -1e3 * half, 1e3 * half
    axes.set(adjustable="box", xlim=reach, ylim=reach, xlabel="mm", ylabel="mm")
    axes.set_title(f"The worst place, at ({place}) mm, to scale")


def _draw_speed(axes: Axes, traces: Sequence[Trace]) -> None:
    for number, trace in enumerate(traces):
        time = trace.time[trace.shown] - trace.edges[-2]
        for points, colour, dashes in ((trace.reference, "0.5", "--"), (trace.tip, f"C{number}", "-")):
            speed = 1e3 * np.linalg.norm(np.diff(points[trace.shown], axis=0), axis=1) / np.diff(time)
            axes.plot(time[1:], speed, linewidth=0.9, color=colour, linestyle=dashes)
    axes.set(xlabel=f"time in {traces[0].shown_name} [s]; dashed is as planned", ylabel="tool speed [mm/s]")
    axes.set(xlim=(0, None), ylim=(0, None))


def _draw_torque(axes: Axes, robot: Robot, traces: Sequence[Trace]) -> None:
    """One run shows each joint. Several show each run's most loaded joint."""
    if len(traces) == 1:
        lines = axes.plot(traces[0].time, 100 * traces[0].load, linewidth=0.9)
        axes.legend(lines, robot.joint_names, loc="lower left", bbox_to_anchor=(0, 1), ncols=4)
        axes.set(ylim=(-115, 115), ylabel="torque [% of its limit]")
    else:
        for trace in traces:
            axes.plot(trace.time, 100 * np.abs(trace.load).max(axis=1), linewidth=0.9)
        axes.set(ylim=(0, 110), ylabel="most loaded joint\n[% of its limit]")
    for limit in (-100, 100):
        axes.axhline(limit, color="#b00000", linewidth=1, linestyle="dashed")
    panels.draw_clock(axes, traces)
