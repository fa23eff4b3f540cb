"""Any arm in motion: its links in a slanted view, the tip's magnified error, and the error over time."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from scipy.spatial.transform import Rotation

from robodyn_control import Robot
from robodyn_control.arrays import Matrix
from robodyn_control.files import atomic_write
from robodyn_control.scales import JOB
from robodyn_sim.pictures.page import COLOURS, STYLE, finish
from robodyn_sim.pictures.panels import draw_error, magnification, magnified
from robodyn_sim.trace import Trace

FRAME_SECONDS = 0.06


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
    animate(robot, [trace], path, f"{title or robot.name}: {trace.label}, {trace.shown_name}", tip)


def animate(robot: Robot, traces: Sequence[Trace], path: Path, title: str, tip: str = "") -> None:
    """One trace's shown part, on its path. Or the ends of several in turn, each seen from its target.

    The film lasts at most ``JOB`` seconds, so a longer motion is shown faster.
    """
    factor, body, time = magnification(traces), robot.dynamics(tip=tip), traces[0].time[traces[0].shown]
    pace = max(1, math.ceil(np.ptp(time) / JOB)) if len(traces) == 1 else 1
    scenes = []
    for trace in traces:
        times = np.arange(trace.time[trace.shown.start], trace.time[-1] + 1e-9, pace * FRAME_SECONDS)
        rows = np.searchsorted(trace.time, times[times >= times[-1] - pace * JOB / len(traces)], "right") - 1
        scenes.append((trace, rows, np.array([body.skeleton(q) for q in trace.position[rows]])))
    skeletons = np.concatenate([each for _, _, each in scenes])
    camera = _camera(skeletons)
    with rc_context(STYLE):
        figure = Figure((8, 6), dpi=80, layout="constrained")
        figure.suptitle(title + f", at {pace} times the speed" * (pace > 1), size=11)
        panels = figure.subplot_mosaic([["arm", "tip"], ["error", "error"]], height_ratios=(5, 2))
        arm_axes, tip_axes, outline = panels["arm"], panels["tip"], traces[0].outline @ camera
        arm_axes.plot(*outline.T, color="0.8", linewidth=1)
        arm_axes.plot(*skeletons[0, 0] @ camera, "s", color="0.4", markersize=18)
        arm_axes.update_datalim(skeletons.reshape(-1, 3) @ camera)
        arm_axes.set(xticks=[], yticks=[], title="The arm")
        draw_error(panels["error"], traces, labelled=False)
        if len(traces) == 1:
            trails = [magnified(traces[0], factor)[scenes[0][1][0] :] @ camera]
            tip_axes.plot(*outline.T, color="0.8", linewidth=4)
            how = f", with its {traces[0].measure} times {factor:g}" * (factor > 1)
            tip_axes.set(xticks=[], yticks=[], title=f"The tip{how}")
        else:
            trails = [1e3 * (trace.tip - trace.reference)[rows[0] :, :2] for trace, rows, _ in scenes]
            tip_axes.set(title="The tip, seen from its target [mm]")
        tip_axes.update_datalim(np.vstack(trails))
        for axes in (arm_axes, tip_axes):
            axes.margins(0.08)
            axes.set_aspect("equal", adjustable="datalim")
        finish(figure)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        background, frames = canvas.copy_from_bbox(figure.bbox), []
        for (trace, rows, links), drawn, colour in zip(scenes, trails, COLOURS, strict=False):
            (arm,) = arm_axes.plot([], [], "o-", color=colour, linewidth=6, markersize=8, mfc="w")
            (trail,) = tip_axes.plot([], [], "o-", color=colour, linewidth=1, markevery=[-1])
            cursor = panels["error"].axvline(0, color="k")
            for row, points in zip(rows, links, strict=True):
                arm.set_data(*(points @ camera).T)
                trail.set_data(*drawn[: row + 1 - rows[0]].T)
                cursor.set_xdata([trace.time[row]])
                canvas.restore_region(background)
                for artist in (arm, trail, cursor):
                    figure.draw_artist(artist)
                frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    # With one palette for all frames, the file holds only what changes. The first has every colour.
    palette = frames[0].quantize(128)
    first, *others = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    with atomic_write(path) as file:
        first.save(file, "GIF", save_all=True, append_images=others, duration=1e3 * FRAME_SECONDS, loop=0)


def _camera(skeletons: Matrix) -> Matrix:
    """The (3, 2) projection onto the screen: isometric about the arm's reach, so no link hides another."""
    x, y, _ = (skeletons[:, -1] - skeletons[:, 0]).mean(axis=0)
    isometric = np.transpose([np.array([1, 1, 0]) / np.sqrt(2), np.array([-1, 1, 2]) / np.sqrt(6)])
    return Rotation.from_euler("z", math.atan2(y, x)).as_matrix() @ isometric
