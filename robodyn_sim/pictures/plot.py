"""One page for a run, or for several laws: the tip's path, its error, and the torque."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robodyn_control import Robot
from robodyn_control.files import atomic_write
from robodyn_sim.pictures.panels import (
    COLOURS,
    STYLE,
    draw_clock,
    draw_error,
    extremes,
    magnification,
    magnified,
)
from robodyn_sim.trace import Trace

_FLAT = 0.02
"""A path that is thinner than this share of its size needs no second view."""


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
    with rc_context(STYLE):
        figure = Figure((13, 7), dpi=110, layout="constrained")
        figure.suptitle(title or robot.name, size=12)
        left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(2, 3))[0]
        factor, views = magnification(traces), _views(traces[0])
        how = f"with its error magnified {factor:g} times" if factor > 1 else "to scale"
        left.suptitle(f"The tip's path in {traces[0].shown_name}, {how}", size=10)
        for axes, view in zip(left.subplots(len(views), squeeze=False)[:, 0], views, strict=True):
            _draw_path(axes, traces, factor, view)
        error, torque = right.subplots(2, sharex=True, height_ratios=(3, 2))
        draw_error(error, traces)
        error.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False)
        _draw_torque(torque, robot, traces)
        with atomic_write(path) as file:
            figure.savefig(file, format=path.suffix.lower().lstrip("."))


def _views(trace: Trace) -> list[list[int]]:
    """Pairs of axes: from above and from the wider side, or only the plane that the path lies in."""
    size = np.ptp(trace.reference[trace.shown], axis=0)
    if size.min() <= _FLAT * size.max():
        return [sorted(np.argsort(-size, kind="stable")[:2].tolist())]
    return [[0, 1], [int(size[:2].argmax()), 2]]


def _draw_path(axes: Axes, traces: Sequence[Trace], factor: float, view: list[int]) -> None:
    path = traces[0].reference[traces[0].shown][:, view]
    axes.plot(*path.T, color="0.8", linewidth=4, label="reference", solid_capstyle="round")
    for trace, colour in zip(traces, COLOURS, strict=False):
        axes.plot(*magnified(trace, factor)[trace.shown][:, view].T, color=colour, linewidth=0.9)
    axes.plot(*path[0], "o", color="k", markerfacecolor="w", label="its start")
    axes.set(xlabel=f"{'xyz'[view[0]]} [m]", ylabel=f"{'xyz'[view[1]]} [m]")
    axes.set_aspect("equal", adjustable="datalim")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)


def _draw_torque(axes: Axes, robot: Robot, traces: Sequence[Trace]) -> None:
    """One run shows each joint. Several show each run's most loaded joint."""
    if len(traces) == 1:
        lines = [
            axes.plot(*extremes(traces[0].time, 100 * load), linewidth=0.9)[0] for load in traces[0].load.T
        ]
        axes.legend(lines, robot.joint_names, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False)
        axes.set(ylim=(-115, 115), ylabel="torque [% of its limit]")
    else:
        for trace, colour in zip(traces, COLOURS, strict=False):
            axes.plot(
                *extremes(trace.time, 100 * np.abs(trace.load).max(axis=1)), color=colour, linewidth=0.9
            )
        axes.set(ylim=(0, 110), ylabel="most loaded joint [% of its limit]")
    for limit in (-100, 100):
        axes.axhline(limit, color="#b00000", linewidth=1, linestyle="dashed")
    draw_clock(axes, traces[0])
    axes.set(xlabel="time [s]" + "; every second repeat is shaded" * (2 < len(traces[0].edges) < 100))
