"""What an excitation path will do, in numbers and in a picture."""

from pathlib import Path

import numpy as np

from robodyn_control.signals import STEP
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.excitation import Excitation, Identification
from robodyn_sim.pictures.page import page
from robodyn_sim.tables import aligned

WARNING = "Collisions are not checked: make sure that the whole box is clear."
_MOST_SAMPLES = 30_000
_CONDITION_SAMPLES = 2000


class Preview:
    def __init__(self, path: Excitation) -> None:
        self.path, self.robot = path, path.robot
        self.time = np.linspace(0, path.duration, min(round(path.duration / STEP) + 1, _MOST_SAMPLES))
        self.motion = path.sample(self.time)
        body = self.robot.dynamics()
        self.tip = np.array([body.tip_position(q) for q in self.motion.position])
        self.skeleton = body.skeleton(path.start)
        torque = np.array([body.torque(*state) for state in zip(*self.motion, strict=True)])
        self.torque = torque + self.robot.rotor_inertia * self.motion.acceleration

    def summary(self) -> str:
        path, robot, (q, v, a) = self.path, self.robot, self.motion
        known = not robot.massless_links and robot.effort_limit.all()
        shares = {"velocity": v / robot.velocity_limit, "acceleration": a / robot.acceleration_limit}
        shares |= {"torque": self.torque / robot.effort_limit} if known else {}
        peaks = {name: np.abs(share).max(axis=0) for name, share in shares.items()}
        poses = {"start": path.start, "lowest": q.min(axis=0), "highest": q.max(axis=0)}
        rows = [
            [name, *(f"{pose[j]:.3f}" for pose in poses.values()), *(f"{p[j]:.0%}" for p in peaks.values())]
            for j, name in enumerate(robot.joint_names)
        ]
        lines = [f"{path.kind} path for {robot.name}, {path.duration:g} s. Peaks are shares of the limits."]
        lines.append(aligned([["joint", *poses, *peaks], *rows]))
        ranges = (f"{n} {min(at):.2f} to {max(at):.2f} m" for n, at in zip("xyz", self.tip.T, strict=True))
        lines.append(f"The tip spans {', '.join(ranges)}")
        some = Setpoint(*(values[:: 1 + len(q) // _CONDITION_SAMPLES] for values in self.motion))
        condition = Identification(robot, path.lower, path.upper).condition(some)
        lines.append(f"Condition number of the regressor: {condition:.3g}")
        if known:
            lines.append("The torque is the description's, with no payload and no friction.")
            if peaks["torque"].max() > 1:
                lines.append("It passes the effort limit: lower the speed, or make the box smaller.")
        return "\n".join([*lines, WARNING])

    def draw(self, file: Path) -> None:
        path, robot, (q, v, a) = self.path, self.robot, self.motion
        panels = {
            "position (rad or m); dotted: the box": q,
            "velocity (% of limit)": 100 * v / robot.velocity_limit,
            "acceleration (% of limit)": 100 * a / robot.acceleration_limit,
        }
        with page(file, f"{path.kind} path for {robot.name}. {WARNING}", (13, 7.5)) as figure:
            series, views = figure.subfigures(1, 2, squeeze=False, width_ratios=(5, 2))[0]
            rows = series.subplots(3, sharex=True)
            for axes, (label, values) in zip(rows, panels.items(), strict=True):
                for name, column in zip(robot.joint_names, values.T, strict=True):
                    axes.plot(self.time, column, linewidth=0.9, label=name)
                axes.set(ylabel=label, xlim=(0, path.duration))
            colours = [line.get_color() for line in rows[0].lines]
            rows[0].hlines(np.r_[path.lower, path.upper], 0, path.duration, colours, "dotted")
            rows[-1].set_xlabel("time (s)")
            above, side = views.subplots(2)
            for axes, title, up in ((above, "From above", 1), (side, "From the side", 2)):
                axes.plot(*self.tip[:, [0, up]].T, color="0.5", linewidth=0.7, label="tip")
                axes.plot(*self.skeleton[:, [0, up]].T, "o-", color="black", label="arm at the start")
                axes.set(title=title, xlabel="x (m)", ylabel=f"{'xyz'[up]} (m)")
                axes.set_aspect("equal", adjustable="datalim")
