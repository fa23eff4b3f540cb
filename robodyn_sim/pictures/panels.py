"""What the plot and the animation both draw. Users' names stay text, and are never read as mathematics."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator

from robodyn_control.arrays import Matrix, Vector
from robodyn_sim.trace import Trace

COLOURS = (
    "#d55e00",
    "#0072b2",
    "#009e73",
    "#aa4499",
    "#e69f00",
    "#56b4e9",
    "#882255",
    "#999933",
    "#332288",
    "k",
)
"""Told apart with the common kinds of colour blindness."""
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.grid": True,
    "grid.alpha": 0.3,
    "pdf.fonttype": 42,  # TrueType: journals refuse the default, Type 3.
}
_ERROR_SHARE = 0.07
"""Of the path's size: how large the worst error is drawn."""
_POINTS = 1500
"""Along a time axis. Each stands for the extreme of the samples that it replaces."""
_MOST_LABELS = 6
_LINE = 0.055
"""The height of one message, as a share of the panel's."""
_LEAST_SHARE, _NO_ERROR = 1e-8, 1e-6
"""Where the logarithmic axis ends at the latest: a share of the peak, and in mm."""


def magnification(traces: Sequence[Trace]) -> float:
    """A round factor at which the largest error on the shown path is plain to see; at least 1."""
    size = np.ptp(traces[0].reference[traces[0].shown], axis=0).max()
    worst = max(max(trace.distance_mm[trace.shown].max() / 1e3, trace.tolerance) for trace in traces)
    return round_magnification(size, worst)


def round_magnification(size: float, worst: float) -> float:
    """The same for a path of that ``size``, and its ``worst`` error."""
    wanted = min(max(_ERROR_SHARE * size / max(worst, 1e-12), 1), 1e5)
    power = 10 ** math.floor(math.log10(wanted))
    return float(max(digit * power for digit in (1, 2, 5) if digit * power <= wanted))


def magnified(trace: Trace, factor: float) -> Matrix:
    """The tip's path, with each error ``factor`` times as long."""
    return trace.nearest + factor * (trace.tip - trace.nearest)


def legend(figure: Figure, axes: Axes, columns: int = 3) -> None:
    """Beneath the panels, where it hides no data."""
    box = figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False
    )
    for line in box.get_lines():
        line.set_linewidth(2)


def plain_numbers(axis: Axis) -> None:
    """On a logarithmic axis, which is widened to hold at least one."""
    low, high = axis.get_view_interval()
    wider = max(1.0, 3 * low / high) ** 0.5
    axis.set_view_interval(low / wider, high * wider)
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def extremes(time: Vector, values: Vector) -> tuple[Vector, Vector]:
    """Fewer points, which keep every peak."""
    width = math.ceil(len(time) / _POINTS)
    sizes = np.pad(np.abs(values), (0, -len(values) % width)).reshape(-1, width)
    rows = sizes.argmax(axis=1) + width * np.arange(len(sizes))
    return time[rows], values[rows]


def draw_error(axes: Axes, traces: Sequence[Trace], labelled: bool = True) -> None:
    """The error over time, with the repeats, the changes of the plant and the controller's events."""
    firsts: dict[str, tuple[float, str]] = {}
    for trace, colour in zip(traces, COLOURS, strict=False):
        for time, message in trace.events if labelled else ():
            firsts.setdefault(f"{trace.label}, {time:.1f} s: {message}", (time, colour))
    ordered = sorted(firsts, key=firsts.__getitem__)
    lines = [extremes(trace.time, np.maximum(trace.distance_mm, _NO_ERROR)) for trace in traces]
    peak = max(1e3 * traces[0].tolerance, *(errors.max() for _, errors in lines))
    least = max(min(np.percentile(errors, 5) for _, errors in lines) / 2, peak * _LEAST_SHARE)
    for trace, line, colour in zip(traces, lines, COLOURS, strict=False):
        axes.plot(*line, color=colour, linewidth=0.9, label=trace.caption)
    # The markers and the messages get a band of their own above the curves.
    band = _LINE * (2 + min(len(ordered), _MOST_LABELS))
    axes.set(yscale="log", ylim=(least, least * (peak / least) ** (1 / (1 - band))))
    axes.set(ylabel=f"{traces[0].measure} [mm]")
    plain_numbers(axes.yaxis)
    draw_clock(axes, traces)

    top = axes.get_xaxis_transform()
    for kind, marker in (("payload", "v"), ("push", "s"), ("a parameter", "d")):
        if times := [time for time, changed in traces[0].changes if changed == kind]:
            name = f"{kind} changes"
            axes.plot(
                times, [0.97] * len(times), marker, color="0.3", markersize=4, transform=top, label=name
            )
            axes.vlines(times, 0, 0.97, transform=top, color="0.6", linewidth=0.5, linestyles="dotted")

    for trace, colour in zip(traces, COLOURS, strict=False):
        times = [time for time, _ in trace.events]
        axes.plot(
            times, np.interp(times, trace.time, trace.distance_mm), "X", color=colour, markeredgecolor="k"
        )
    for row, message in enumerate(ordered[:_MOST_LABELS]):
        more = f" (and {len(ordered) - _MOST_LABELS} more)" * (row == _MOST_LABELS - 1 < len(ordered) - 1)
        text = "\N{MULTIPLICATION SIGN} " + textwrap.shorten(message, 100, placeholder=" ...") + more
        box = {"facecolor": "w", "alpha": 0.8, "linewidth": 0, "pad": 1}
        axes.text(
            0.01,
            1 - _LINE * (2 + row),
            text,
            color=firsts[message][1],
            size=8,
            transform=axes.transAxes,
            bbox=box,
        )


def draw_clock(axes: Axes, traces: Sequence[Trace]) -> None:
    """The time axis. Every second repeat of a task is shaded, if all runs have the same repeats."""
    edges = traces[0].edges
    shaded = 2 < len(edges) < 100 and all(np.array_equal(trace.edges, edges) for trace in traces)
    axes.set(xlim=(0, max(1e-3, *(trace.time[-1] for trace in traces))))
    axes.set(xlabel="time [s]" + "; every second repeat is shaded" * shaded)
    for begin, end in zip(edges[1::2], edges[2::2], strict=False) if shaded else ():
        axes.axvspan(begin, end, color="k", alpha=0.05, linewidth=0, zorder=0)
