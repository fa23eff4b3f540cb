"""A model's prediction beside what was measured: for each joint, over time and against each other."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_sim.pictures.page import page

_SHOWN = 90.0
"""Seconds. More would be a blur, so of longer logs the stretch with the largest error is shown."""


def save_fit(
    path: Path,
    title: str,
    joints: Sequence[str],
    times: Sequence[Vector],
    measured: Matrix,
    predicted: Matrix,
) -> None:
    """``joints`` are the panels' titles. The arrays' rows are at the ``times`` of each stretch in turn."""
    time = np.cumsum(np.concatenate([np.diff(each, prepend=each[0]) for each in times]))
    count, error = int(np.searchsorted(time, _SHOWN, side="right")), predicted - measured
    badness = np.r_[0, np.cumsum(np.sum(error**2 / (measured.var(axis=0) + 1e-12), axis=1))]
    start = int(np.argmax(badness[count:] - badness[:-count]))
    shown, dots = slice(start, start + count), slice(None, None, 1 + len(time) // 4000)
    breaks = time[np.cumsum([len(each) for each in times])[:-1]]
    with page(path, title, (13, 1.0 + 1.8 * len(joints))) as figure:
        axes = figure.subplots(len(joints), 2, squeeze=False, width_ratios=(5, 1))
        for j, (series, scatter) in enumerate(axes):
            series.plot(time[shown], error[shown, j], color="C1", linewidth=0.7, label="error")
            series.plot(time[shown], measured[shown, j], color="0.25", linewidth=1.6, label="measured")
            series.plot(time[shown], predicted[shown, j], color="C0", linewidth=1.0, label="predicted")
            series.vlines(breaks, 0, 1, "0.6", "dotted", transform=series.get_xaxis_transform())
            series.set_title(joints[j], loc="left")
            series.set_xlim(time[shown][[0, -1]])
            scatter.plot(measured[dots, j], predicted[dots, j], ".", markersize=1.5, rasterized=True)
            scatter.axline((measured[0, j],) * 2, slope=1, color="0.25", linewidth=0.7)
            scatter.set_ylabel("predicted")
        part = f", the worst {_SHOWN:g} of {time[-1]:.0f}" * (count < len(time))
        series.set_xlabel(f"seconds{part}" + "; dotted lines join logs and gaps" * bool(len(breaks)))
        scatter.set_xlabel("measured")
