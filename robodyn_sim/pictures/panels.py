"""What the plot and the animation both draw."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from robodyn_control.arrays import Matrix
from robodyn_control.scales import ROUNDING
from robodyn_sim.pictures.page import COLOURS
from robodyn_sim.trace import Trace

ERROR_SHARE = 0.07
"""Of the path's size: how large the worst error is drawn."""
_MOST_MESSAGES = 6


def magnification(traces: Sequence[Trace]) -> float:
    """A round factor at which the largest error on the shown path is plain to see; at least 1."""
    size = np.ptp(traces[0].reference[traces[0].shown], axis=0).max()
    worst = max(max(trace.distance_mm[trace.shown].max() / 1e3, trace.tolerance) for trace in traces)
    return round_magnification(size, worst)


def round_magnification(size: float, worst: float) -> float:
    """The same for a path of that ``size``, and its ``worst`` error."""
    wanted = max(ERROR_SHARE * size / max(worst, ROUNDING), 1)
    power = 10 ** math.floor(math.log10(wanted))
    return float(max(digit * power for digit in (1, 2, 5) if digit * power <= wanted))


def magnified(trace: Trace, factor: float) -> Matrix:
    """The tip's path, with each error ``factor`` times as long."""
    return trace.nearest + factor * (trace.tip - trace.nearest)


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
        axes.legend([marks for _, _, marks in shown], texts, loc="upper left", fontsize=8, frameon=True)
    # An arm at rest may have no error. The markers and the messages get a band above the curves.
    least = max(min(float(np.percentile(trace.distance_mm, 5)) for trace in traces) / 2, 1e3 * ROUNDING)
    peak = max(2 * least, 1e3 * traces[0].tolerance, *(trace.distance_mm.max() for trace in traces))
    axes.set(yscale="log", ylim=(least, peak * (peak / least) ** ((1 + len(shown)) / 8)))
    axes.set(ylabel="off the path [mm]" if traces[0].tolerance else "error [mm]")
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
