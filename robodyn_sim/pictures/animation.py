"""Any arm in motion: its links in a slanted view, the tip's magnified error, and the error over time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from robodyn_control import Robot
from robodyn_control.arrays import Matrix
from robodyn_control.files import atomic_write
from robodyn_sim.pictures.panels import COLOURS, STYLE, draw_error, magnification, magnified
from robodyn_sim.trace import Trace

FRAME_SECONDS = 0.06
_MOST_FRAMES = 200
"""A longer motion is shown faster."""
_ELEVATION, _AZIMUTH = math.radians(25), math.radians(50)
"""The azimuth is from the direction in which the arm reaches out, so that no link hides behind another."""


def save_animation(robot: Robot, trace: Trace, path: Path, title: str = "", tip: str = "") -> None:
    """Write a GIF of the last repeat of a task, or of the last seconds of another path.

    Args:
        robot: The arm.
        trace: From ``Trace.of``.
        path: The file.
        title: By default the robot's name.
        tip: The link that ``trace`` follows, if not the robot's own tip.

    Raises:
        RobodynError: If the file cannot be written.
    """
    shown, factor = trace.shown, magnification([trace])
    time, body = trace.time[shown], robot.dynamics(tip=tip)
    pace = max(1, math.ceil((time[-1] - time[0]) / FRAME_SECONDS / _MOST_FRAMES))
    rows = np.searchsorted(time, np.arange(time[0], time[-1] + 1e-9, pace * FRAME_SECONDS)).clip(
        0, len(time) - 1
    )
    skeletons = np.array([body.skeleton(q) for q in trace.position[shown][rows]])
    camera = _camera(skeletons)
    reference, drawn = trace.reference[shown] @ camera, magnified(trace, factor)[shown] @ camera
    links = skeletons @ camera
    with rc_context(STYLE):
        figure = Figure((8, 6), dpi=80, layout="constrained")
        speed = f", at {pace} times the speed" * (pace > 1)
        figure.suptitle(f"{title or robot.name}: {trace.label}, {trace.shown_name}{speed}", size=11)
        panels = figure.subplot_mosaic([["arm", "tip"], ["error", "error"]], height_ratios=(5, 2))
        for name, points in (("arm", links.reshape(-1, 2)), ("tip", drawn)):
            panels[name].plot(*reference.T, color="0.8", linewidth=1 if name == "arm" else 4)
            panels[name].update_datalim(points)
            panels[name].margins(0.08)
            panels[name].set_aspect("equal", adjustable="datalim")
            panels[name].set(xticks=[], yticks=[])
        panels["arm"].plot(*links[0, 0], "s", color="0.4", markersize=18)
        panels["arm"].set_title("The arm")
        panels["tip"].set_title(
            f"The tip, with its {trace.measure} times {factor:g}" if factor > 1 else "The tip"
        )
        draw_error(panels["error"], [trace], labelled=False)

        moving: dict[str, Any] = {"color": COLOURS[0], "animated": True}
        (arm,) = panels["arm"].plot([], [], "o-", linewidth=6, markersize=8, markerfacecolor="w", **moving)
        (trail,) = panels["tip"].plot([], [], "o-", linewidth=1, markevery=[-1], **moving)
        cursor = panels["error"].axvline(0, color="k", linewidth=1, animated=True)

        def moves() -> Iterator[None]:
            for row, points in zip(rows, links, strict=True):
                arm.set_data(*points.T)
                trail.set_data(*drawn[: row + 1].T)
                cursor.set_xdata([time[row]])
                yield

        save_gif(figure, (arm, trail, cursor), moves(), FRAME_SECONDS, path)


def save_gif(
    figure: Figure, artists: Sequence[Artist], moves: Iterable[None], seconds: float, path: Path
) -> None:
    """A frame of ``seconds`` for each of the ``moves``, in which only the animated ``artists`` change."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background, frames = canvas.copy_from_bbox(figure.bbox), []
    for _ in moves:
        canvas.restore_region(background)
        for artist in artists:
            figure.draw_artist(artist)
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    # With one palette for all frames, the file holds only what changes.
    examples = frames[:: max(1, len(frames) // 12)]
    palette = Image.fromarray(np.vstack([np.asarray(frame) for frame in examples])).quantize(128)
    first, *others = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    with atomic_write(path) as file:
        first.save(file, "GIF", save_all=True, append_images=others, duration=1e3 * seconds, loop=0)


def _camera(skeletons: Matrix) -> Matrix:
    """The (3, 2) projection onto the screen. A level arm, such as a SCARA, is seen from higher up."""
    x, y, _ = (skeletons[:, -1] - skeletons[:, 0]).mean(axis=0)
    azimuth, elevation = math.atan2(y, x) - _AZIMUTH, _ELEVATION
    if np.ptp(skeletons[:, :, 2], axis=0).max() < 1e-6:
        elevation *= 2
    right = np.array([-math.sin(azimuth), math.cos(azimuth), 0])
    up = np.array([-math.sin(elevation) * right[1], math.sin(elevation) * right[0], math.cos(elevation)])
    return np.column_stack([right, up])
