"""The look that every figure shares. No pyplot, so no display and no global state."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from robodyn_control.arrays import Vector
from robodyn_sim.experiments.papers.records import Records

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
GREY, BLACK = "#8c8c8c", "#222222"
TIME = "Time (s)"
TIP_ERROR = "End-effector error (mm)"

_WIDTH, _DPI = 8.5, 130


@dataclass(frozen=True)
class Chart:
    """``name`` is the PNG file's. ``draw`` may raise ``MissingRecord``."""

    name: str
    title: str
    caption: str
    draw: Callable[[Figure, Records], None]
    height: float = 3.4

    def png(self, records: Records) -> bytes:
        figure = Figure(figsize=(_WIDTH, self.height), dpi=_DPI, layout="constrained")
        self.draw(figure, records)
        figure.suptitle(f"{self.title} (simulation)", fontsize=11)
        for axes in figure.axes:
            axes.grid(alpha=0.25)
            axes.set_axisbelow(True)
            axes.spines[["top", "right"]].set_visible(False)
        content = io.BytesIO()
        figure.savefig(content, format="png")
        return content.getvalue()


def panels(figure: Figure, rows: int = 1, columns: int = 1, **options: Any) -> list[Axes]:
    return list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def legend(figure: Figure, axes: Axes, columns: int = 4) -> None:
    """Beneath the panels, where it hides no data."""
    box = figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False
    )
    for line in box.get_lines():
        line.set_linewidth(2)


def logarithmic(axes: Axes, which: str = "y") -> None:
    """A logarithmic scale, marked with plain numbers."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.yaxis if which == "y" else axes.xaxis
    low, high = axis.get_view_interval()
    wider = max(1.0, 3 * low / high) ** 0.5  # A factor of three always holds a mark.
    axes.set(**{f"{which}lim": (low / wider, high * wider)})
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def moving_mean(time: Vector, values: Vector, window: float) -> tuple[Vector, Vector]:
    """The mean over the ``window`` that ends at each time, from the first whole one.

    A series shorter than two windows gets a window of half its length.
    """
    count = max(1, min(int(np.searchsorted(time, time[0] + window)), len(time) // 2))
    sums = np.cumsum(np.r_[0.0, values])
    return time[count - 1 :], (sums[count:] - sums[:-count]) / count
