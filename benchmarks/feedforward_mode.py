"""Feed-forward mode behind the simulated stock PID, on published arms in MuJoCo.

python benchmarks/feedforward_mode.py kr10.urdf tx90.urdf panda.urdf jaco2.urdf

Each figure is the rms tip error over that of the stock PID alone, on the same plant and path.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import yaml
from results import record

from robodyn_cli import options
from robodyn_control import load_robot
from robodyn_control.tuning import INTEGRAL_GAIN
from robodyn_sim.plant import default_parameters
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

COMPENSATED = {"gravity_compensated": True}
READINGS = {
    "10% high": {"plant.reading_gain": 1.1},
    "10% low": {"plant.reading_gain": 0.9},
    "Compensated, with gravity": COMPENSATED,
    "Compensated, without": COMPENSATED | {"plant.reading_gravity": False},
    "In amperes": {"plant.reading_gain": 0.1},
    "Reversed": {"plant.reading_gain": -1.0},
}
STEP_TIME = 20.0


class Arm:
    def __init__(self, path, settings):
        self.path, self.robot, self.baseline = path, load_robot(path), 0.0
        self.given = {
            "mode": "feedforward",
            "rate": 500.0,
            "trajectory.kind": "wander",
            "plant.engine": "mujoco",
            "plant.stiction": 1.5,
            "plant.load_friction": 0.1,
            "plant.inertia_scale": np.random.default_rng(1).uniform(0.85, 1.15, self.robot.joints),
            "plant.reading_noise": 0.005 * self.robot.effort_limit,
        } | settings
        self.payload = default_parameters(self.robot)["plant.payload_mass"]
        self.more = min(3.0, 0.1 * sum(inertia.mass for inertia in list(self.robot.model.inertias)[1:]))

    def run(self, law, duration=20.0, given=None, events=()):
        run = simulate(Scenario(self.path, law, duration, self.given | (given or {}), events))
        if run.fault and not (events and run.fault.time > STEP_TIME):
            raise SystemExit(f"{self.robot.name}, {law}, {given}: {run.fault}")
        return run

    def task(self, law, repeat, folder, carry=False, given=None):
        """Out and back in 1.5 s each, with rests; with ``carry``, under a further load on the way back."""
        robot = self.robot
        sides = 0.5 * np.resize([1, -1], robot.joints)
        away = (robot.home + sides).clip(robot.lower + 0.1, robot.upper - 0.1)
        steps = []
        for target, mass in ((away, self.payload + self.more), (robot.home, self.payload)):
            steps += [{"move": target.tolist(), "time": 1.5}, {"wait": 0.25}]
            steps += [{"payload": float(mass)}, {"wait": 0.5}] * carry
        file = Path(folder, "task.yaml")
        file.write_text(yaml.safe_dump({"repeat": repeat, "steps": steps}))
        run = self.run(law, given={"trajectory.task": str(file), "trajectory.kind": "task"} | (given or {}))
        return np.array([error(run, *run.task.edges[k : k + 2]) for k in range(repeat)])


def errors(run, start, end):
    return 1e3 * run.tip_error[(run.tip_time >= start) & (run.tip_time < end)]


def error(run, start=10.0, end=20.0):
    return float(np.sqrt(np.square(errors(run, start, end)).mean()))


def share(value, baseline):
    return f"1/{baseline / value:.3g}" if value < baseline / 2 else f"{value / baseline:.2f}"


def tracking(arm, folder, runs):
    step = ((STEP_TIME, {"plant.payload_mass": arm.payload + arm.more}),)
    pid, learnt = (arm.run(law, STEP_TIME + 5, events=step) for law in ("pid", "composite"))
    arm.baseline = error(pid)
    yield "Stock PID, mm", error(pid)
    yield (
        "With twice its integral gain, mm",
        error(arm.run("pid", given={"pid.integral_gain": INTEGRAL_GAIN})),
    )
    yield "`composite`, mm", error(learnt)
    yield "Ratio", share(error(learnt), error(pid))
    yield "More load: peak", share(*(errors(r, STEP_TIME, STEP_TIME + 2).max() for r in (learnt, pid)))
    stopped = [name for name, run in (("`composite`", learnt), ("the PID", pid)) if run.fault]
    later = share(*(error(r, STEP_TIME + 3, STEP_TIME + 5) for r in (learnt, pid)))
    yield "3 to 5 s later, mm", error(learnt, STEP_TIME + 3, STEP_TIME + 5)
    yield "Its ratio", f"A fault stops {' and '.join(stopped)}" if stopped else later


def readings(arm, folder, runs):
    baselines = arm.baseline or error(arm.run("pid")), error(arm.run("pid", given=COMPENSATED))
    for name, given in READINGS.items():
        run = arm.run("composite", given=given)
        named = "" if run.learnt["reading"].startswith("agrees") else ", named"
        yield name, share(error(run), baselines["gravity_compensated" in given]) + named


def repeats(arm, folder, runs):
    pid = arm.task("pid", 3, folder)[-1]
    plain = arm.task("composite", 20, folder, given={"feedforward.learn_repeats": False})[-3:].mean()
    learnt = arm.task("composite", runs, folder)
    yield "Model alone", share(plain, pid)
    yield "Run 20", share(learnt[19], pid)
    yield "Worst later run", f"{share(learnt[20:].max(), pid)}, of {runs}" if runs > 20 else "Not run"


def carrying(arm, folder, runs):
    pid = arm.task("pid", 3, folder, carry=True)
    yield "Stock PID, mm", pid[-1]
    for law in ("composite", "mlp"):
        learnt = arm.task(law, 6, folder, carry=True)
        yield f"`{law}`, worst run", share(max(learnt / np.r_[pid, [pid[-1]] * 3]), 1.0)
        yield f"`{law}`, run 6", share(learnt[-1], pid[-1])


PARTS = {part.__name__: part for part in (tracking, readings, repeats, carrying)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="+")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--runs", type=int, default=200, help="of the repeated goal; at least 20")
    options.add_set(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for path in arguments.robots:
            arm = Arm(path, options.settings(arguments))
            for part in arguments.parts:
                cells = {"Arm": arm.robot.name} | dict(PARTS[part](arm, folder, max(arguments.runs, 20)))
                record(f"feedforward-{part}", list(cells), [list(cells.values())], write=not arguments.set)


if __name__ == "__main__":
    main()
