"""The demo of position mode: one circle on soft servos, as sent and as corrected."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from robodyn_control import load_robot
from robodyn_control.arrays import Matrix
from robodyn_control.signals import rms
from robodyn_control.trajectories import plan_task
from robodyn_control.trajectories.generators import SPACING
from robodyn_sim.pictures.page import page
from robodyn_sim.plant.servos import KINDS
from robodyn_sim.rig import Rig, assemble
from robodyn_sim.simulation import NOTICE


class Circle(NamedTuple):
    """The tip's paths: (N, 3), in mm from the centre."""

    wanted: Matrix
    commanded: Matrix
    reached: Matrix

    @property
    def error_mm(self) -> float:
        return rms(self.reached - self.wanted)


def run_circle(seconds: float) -> Circle:
    """After learning from an excitation of so many ``seconds``. With none, nothing is corrected."""
    robot = load_robot("arm6")
    task = plan_task(robot, {"trajectory.task": Path(__file__).with_suffix(".yaml")})
    assert task
    servos = {"plant.servo": "soft", "rate": KINDS["soft"].rate, "plant.start": task.start}
    rig = Rig(*assemble(robot, servos | {"mode": "position", "law": "servo" if seconds else "none"}))
    rig.step(NOTICE)
    if seconds:
        rig.step(rig.mode.excite(seconds) - rig.time + NOTICE)
    start, times = rig.time + NOTICE, np.linspace(0, task.duration, round(task.duration / SPACING) + 1)
    rig.mode.follow(start, times, *task.sample(times))
    rig.step(NOTICE)
    motion, tip = rig.step(task.duration), robot.dynamics().tip_position
    paths = task.sample(motion.time - start).position, motion.commanded, motion.position
    tips = 1e3 * np.array([[tip(q) for q in path] for path in paths])
    return Circle(*tips - (tips[0].min(axis=0) + tips[0].max(axis=0)) / 2)


def save_circles(sent: Circle, corrected: Circle, path: Path) -> None:
    with page(path, "A new circle, on soft position servos with an unknown payload", (6.4, 4.9)) as figure:
        panels = figure.subplots(1, 2, sharex=True, sharey=True)
        for axes, circle, title in zip(panels, (sent, corrected), ("As sent", "Corrected"), strict=True):
            axes.plot(*circle.wanted.T[::2], color="0.8", linewidth=6, label="wanted")
            axes.plot(*circle.commanded.T[::2], "C1--", linewidth=1, label="commanded")
            axes.plot(*circle.reached.T[::2], "C0", label="reached")
            axes.set(aspect=1, xlabel="x [mm]", title=f"{title}: {circle.error_mm:.3g} mm rms")
        panels[0].set_ylabel("height [mm]")
