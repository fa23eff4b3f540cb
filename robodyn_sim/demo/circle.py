"""The demo of position mode: one circle on a soft servo, as sent and as corrected."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from robodyn_control import load_robot
from robodyn_sim.experiments.servo_rig import GoalRun, ServoRig, circle
from robodyn_sim.pictures.panels import legend
from robodyn_sim.pictures.plot import page

_UPRIGHT = np.pi / 2
"""The circle's tilt, at which the sag shows in full."""


class Circles(NamedTuple):
    sent: GoalRun
    corrected: GoalRun


def run_circles(seconds: float) -> Circles:
    """The same new circle with no correction, and after learning from ``seconds`` of other goals."""
    robot = load_robot("arm6")
    rig = ServoRig(robot, "soft")
    path = circle(robot, rig.home, tilt=_UPRIGHT)
    sent = ServoRig(robot, "soft", {"law": "none", "position.learn": False}).run(path)
    rig.work(seconds)
    return Circles(sent, rig.run(path))


def save_circles(circles: Circles, path: Path) -> None:
    """Both runs in the circle's plane."""
    wanted = circles.sent.wanted
    center = (wanted.min(axis=0) + wanted.max(axis=0)) / 2
    level = np.linalg.svd(wanted[:, :2] - center[:2], full_matrices=False)[2][0]
    plane = 1e3 * np.array([[*level, 0], [0, 0, 1]])
    with page(path, "A new circle, on soft position servos with an unknown payload", (6.4, 4.9)) as figure:
        panels = figure.subplots(1, 2, sharex=True, sharey=True)
        for axes, run, title in zip(panels, circles, ("As sent", "Corrected"), strict=True):
            during = (run.time >= 0) & (run.time <= run.duration)
            for tips, label, style in (
                (run.wanted, "wanted", {"color": "0.8", "linewidth": 6}),
                (run.commanded, "commanded", {"color": "#0072b2", "linewidth": 1, "linestyle": "dashed"}),
                (run.reached, "reached", {"color": "#d55e00", "linewidth": 1.5}),
            ):
                axes.plot(*plane @ (tips[during] - center).T, label=label, **style)
            axes.set(aspect=1, xlabel="mm", title=f"{title}: {1e3 * run.error():.3g} mm rms")
        panels[0].set_ylabel("height [mm]")
        legend(figure, panels[0])
