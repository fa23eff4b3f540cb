"""What an excitation path will do, in numbers and in a picture."""

from pathlib import Path

import numpy as np

from robodyn_control.signals import STEP
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.excitation import Excitation, Identification
from robodyn_sim.pictures.plot import page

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
        width = max(5, *map(len, robot.joint_names))
        lines = [
            f"{path.kind} path for {robot.name}, {path.duration:g} s. Peaks are shares of the limits.",
            f"{'joint':{width}}{'start':>9}{'lowest':>9}{'highest':>9}" + "".join(f"{n:>14}" for n in peaks),
        ]
        for j, name in enumerate(robot.joint_names):
            row = f"{name:{width}}{path.start[j]:9.3f}{q[:, j].min():9.3f}{q[:, j].max():9.3f}"
            lines.append(row + "".join(f"{peak[j]:14.0%}" for peak in peaks.values()))
        ranges = zip("xyz", self.tip.min(axis=0), self.tip.max(axis=0), strict=True)
        lines.append(
            "The tip spans " + ", ".join(f"{n} {low:.2f} to {high:.2f} m" for n, low, high in ranges)
        )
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
                lines = axes.plot(self.time, values, linewidth=0.9)
                axes.set(ylabel=label, xlim=(0, path.duration))
            colours = [line.get_color() for line in lines]
            rows[0].hlines(np.r_[path.lower, path.upper], 0, path.duration, colours, "dotted")
            rows[-1].set_xlabel("time (s)")
            series.legend(lines, robot.joint_names, loc="outside lower center", ncols=4)
            for axes, title, up in zip(
                views.subplots(2), ("From above", "From the side"), (1, 2), strict=True
            ):
                axes.plot(*self.tip[:, [0, up]].T, linewidth=0.7, label="tip")
                axes.plot(*self.skeleton[:, [0, up]].T, "o-", color="black", label="arm at the start")
                axes.set(title=title, xlabel="x (m)", ylabel=f"{'xyz'[up]} (m)")
                axes.set_aspect("equal", adjustable="datalim")
            views.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
