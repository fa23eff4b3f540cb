"""The demo's plot and animation."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d

from robodyn_sim.demo.turns import LAWS, Turns
from robodyn_sim.pictures.animation import save_gif
from robodyn_sim.pictures.plot import page
from robodyn_sim.simulation import SCORED_SECONDS

COLOURS = dict(zip(LAWS, ("#666666", "#0072b2", "#009e73", "#e69f00", "#aa4499", "#d55e00"), strict=True))
SHOWN_SECONDS, FRAME_SECONDS = 2.0, 0.06
"""The animation shows the end of each turn, at the true speed."""
_TRAIL_SECONDS = 0.6
_SMOOTHING = 25
"""Samples in the moving mean of the plotted error."""


def save_plot(turns: Turns, path: Path) -> None:
    with page(path, "Six laws take turns on a SCARA with unknown payload and friction", (9, 3.8)) as figure:
        _plot_error(figure.add_subplot(), turns)


def save_animation(turns: Turns, path: Path) -> None:
    """The arm from above, and the tip's error under a magnifier."""
    body = turns.robot.dynamics()
    figure = Figure((7.2, 5.4), dpi=80, layout="constrained")
    panels = figure.subplot_mosaic([["arm", "tip"], ["error", "error"]], height_ratios=(3, 2))
    shown = {law: turns.rows(law, SHOWN_SECONDS) for law in LAWS}
    tips = np.array([body.tip_position(q)[:2] for q in turns.reference[turns.time <= turns.turn]])
    reach = 1.05 * np.linalg.norm(tips, axis=1).max()
    panels["arm"].plot(*tips.T, color="0.8", linewidth=0.8)
    panels["arm"].set(aspect=1, xlim=(-0.7 * reach, reach), ylim=(-0.3 * reach, reach), xlabel="m")
    panels["arm"].set_title("The arm, and its tip's path")
    zoom = 1.1 * max(turns.error_mm[rows].max() for rows in shown.values())
    panels["tip"].plot(0, 0, "+", color="0.6", markersize=16)
    panels["tip"].set(aspect=1, xlim=(-zoom, zoom), ylim=(-zoom, zoom), xlabel="mm")
    panels["tip"].set_title("The tip, seen from its target")
    _plot_error(panels["error"], turns)

    (links,) = panels["arm"].plot([], [], "o-", linewidth=7, markersize=9, markerfacecolor="w", animated=True)
    (trail,) = panels["tip"].plot([], [], "o-", markevery=[-1], animated=True)
    name = panels["arm"].text(0.04, 0.05, "", transform=panels["arm"].transAxes, size=16, animated=True)
    cursor = panels["error"].axvline(0, color="k", linewidth=1, animated=True)
    spacing = float(np.median(np.diff(turns.time)))
    stride = max(1, round(FRAME_SECONDS / spacing))

    def moves() -> Iterator[None]:
        for law, rows in shown.items():
            name.set_text(law)
            for artist in (links, trail, name):
                artist.set_color(COLOURS[law])
            for row in rows[::stride]:
                recent = range(max(0, row - round(_TRAIL_SECONDS / spacing)), row + 1)
                apart = [
                    body.tip_position(turns.position[k]) - body.tip_position(turns.reference[k])
                    for k in recent
                ]
                trail.set_data(*1e3 * np.array(apart)[:, :2].T)
                links.set_data(*body.skeleton(turns.position[row])[:, :2].T)
                cursor.set_xdata([turns.time[row]])
                yield

    save_gif(figure, (links, trail, name, cursor), moves(), stride * spacing, path)


def _plot_error(axes: Axes, turns: Turns) -> None:
    smooth = uniform_filter1d(turns.error_mm, _SMOOTHING)
    for number, law in enumerate(LAWS):
        rows, scored, score = turns.rows(law, turns.turn), turns.rows(law, SCORED_SECONDS), turns.score(law)
        axes.plot(turns.time[rows], smooth[rows], color=COLOURS[law], linewidth=1)
        axes.hlines(
            score, turns.time[scored[0]], turns.time[scored[-1]], color="k", linewidth=1, linestyles="dashed"
        )
        axes.axvline(number * turns.turn, color="0.85", linewidth=0.8)
        label = f"{law}\n{score:.2g} mm"
        middle = (number + 0.5) / len(LAWS)
        axes.text(
            middle, 0.96, label, color=COLOURS[law], ha="center", va="top", size=9, transform=axes.transAxes
        )
    lowest = min(map(turns.score, LAWS))
    axes.set(yscale="log", xlim=(0, len(LAWS) * turns.turn), ylim=(lowest / 4, 30 * smooth.max()))
    axes.set(xlabel="time [s]", ylabel="tip error [mm]")
    axes.yaxis.set_major_formatter("{x:g}")
