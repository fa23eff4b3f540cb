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

from robodyn_control.arrays import Matrix
from robodyn_sim.trace import Trace

COLOURS = ("#d55e00", "#0072b2", "#009e73", "#aa4499", "#e69f00", "#56b4e9", "#882255", "#993", "#328", "k")
"""Told apart with the common kinds of colour blindness."""
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.grid": True,
    "grid.alpha": 0.3,
    "agg.path.chunksize": 10_000,  # An hour's noisy line is too long to draw in one piece.
    "pdf.fonttype": 42,  # TrueType: journals refuse the default, Type 3.
}
_ERROR_SHARE = 0.07
"""Of the path's size: how large the worst error is drawn."""
_MOST_MESSAGES = 6
_LEAST_SHARE = 1e-6
"""Of the peak: where the logarithmic axis ends at the latest."""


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


def legend(figure: Figure, axes: Axes) -> None:
    """Beneath the panels, where it hides no data, in as many columns as fit."""
    handles, labels = axes.get_legend_handles_labels()
    # A letter is a little over half an em wide, and an entry's line and gap take five.
    entry = (0.55 * max(map(len, labels)) + 5) * STYLE["font.size"] / 72
    columns = max(1, int(figure.get_figwidth() / entry))
    box = figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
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


def draw_error(axes: Axes, traces: Sequence[Trace], labelled: bool = True) -> None:
    """The error over time, with the repeats, the changes of the plant and the controller's events."""
    messages = []
    for trace, colour in zip(traces, COLOURS, strict=False):
        axes.plot(trace.time, trace.distance_mm, color=colour, linewidth=0.9, label=trace.caption)
        times = [time for time, _ in trace.events]
        heights = np.interp(times, trace.time, trace.distance_mm)
        (marks,) = axes.plot(times, heights, "X", color=colour, markeredgecolor="k")
        messages += [(time, f"{trace.label}, {time:.1f} s: {text}", marks) for time, text in trace.events]
    shown = sorted(messages, key=lambda message: message[0])[: _MOST_MESSAGES * labelled]
    if shown:
        texts = [textwrap.shorten(text, 100, placeholder=" ...") for _, text, _ in shown]
        texts[-1] += f" (and {len(messages) - len(shown)} more)" * (len(messages) > len(shown))
        axes.legend([marks for _, _, marks in shown], texts, loc="upper left", fontsize=8)
    # An arm at rest may have no error. The markers and the messages get a band above the curves.
    peak = max(1e3 * traces[0].tolerance, *(float(trace.distance_mm.max()) for trace in traces)) or 1.0
    least = max(min(float(np.percentile(trace.distance_mm, 5)) for trace in traces) / 2, _LEAST_SHARE * peak)
    axes.set(yscale="log", ylim=(least, peak * (peak / least) ** ((1 + len(shown)) / 8)))
    axes.set(ylabel="off the path [mm]" if traces[0].tolerance else "error [mm]")
    plain_numbers(axes.yaxis)
    draw_clock(axes, traces)

    top = axes.get_xaxis_transform()
    for kind, marker in (("payload", "v"), ("push", "s"), ("a parameter", "d")):
        if times := [time for time, changed in traces[0].changes if changed == kind]:
            axes.plot(times, [0.97] * len(times), f"k{marker}", ms=4, transform=top, label=f"{kind} changes")
            axes.vlines(times, 0, 0.97, transform=top, color="0.6", linewidth=0.5, linestyles="dotted")


def draw_clock(axes: Axes, traces: Sequence[Trace]) -> None:
    """The time axis. Every second repeat of a task is shaded, if all runs have the same repeats."""
    edges = traces[0].edges
    shaded = 2 < len(edges) < 100 and all(np.array_equal(trace.edges, edges) for trace in traces)
    axes.set(xlim=(0, max(1e-3, *(trace.time[-1] for trace in traces))))
    axes.set(xlabel="time [s]" + "; every second repeat is shaded" * shaded)
    for begin, end in zip(edges[1::2], edges[2::2], strict=False) if shaded else ():
        axes.axvspan(begin, end, color="k", alpha=0.05, linewidth=0, zorder=0)
