"""``composite`` beside ``pid`` on arms with the vices of real ones, from the URDF alone.

python benchmarks/vices.py kr10.urdf tx90.urdf panda.urdf jaco2.urdf
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from results import record

from robodyn_cli import options
from robodyn_control import Robot, load_robot
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.plant import default_parameters
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

DURATION = 15.0
FRICTION = {"plant.stiction": 1.5, "plant.load_friction": 0.1}
MOVES, SETTLED, REST = (0.3, -0.2, 0.4, 0.1), 2.0, 4.0
"""Radians from home on every joint, and the seconds of the last rest before and after it is judged."""


def plants(robot: Robot) -> dict[str, dict[str, Any]]:
    everything = {"plant.preset": "realistic"}
    real = default_parameters(robot, everything)
    told = {"gear_stiffness": real["plant.stiffness"]}
    direct = {"plant.rotor_inertia": 0.0002 * robot.rated_effort, "plant.coulomb": 0.005 * robot.rated_effort}
    return {
        "Stiction and load friction": FRICTION,
        "Cogging": {name: real[name] for name in ("plant.ripple", "plant.ripple_periods")},
        "12-bit encoders": {"plant.encoder_counts": 4096},
        "Elastic gears, with `gear_stiffness`": told
        | {name: real[name] for name in ("plant.stiffness", "plant.gear_damping")},
        "All at once": everything,
        "All at once, with `gear_stiffness`": everything | told,
        "Direct drive": direct,
    }


def error_text(scenario: Scenario) -> str:
    run = simulate(scenario)
    return f"{run.error_mm:.2g}" + "".join(f" (`{fault.kind}`)" for fault in run.faults)


def at_rest(source: str) -> str:
    """How far the tip travels, and its largest error, once it has had time to settle after a move."""
    robot = load_robot(source)
    goals = [np.clip(robot.home + move, robot.lower + 0.05, robot.upper - 0.05).tolist() for move in MOVES]
    steps = [*(f"  - move: {goal}" for goal in goals), f"  - wait: {SETTLED + REST}"]
    with tempfile.TemporaryDirectory() as folder:
        (task := Path(folder) / "rest.yaml").write_text("\n".join(["steps:", *steps]))
        run = simulate(Scenario(source, "composite", parameters=FRICTION | {"trajectory.task": str(task)}))
    judged = run.tip_time > run.tip_time[-1] - REST
    travel = np.linalg.norm(np.diff(run.tips(run.position)[judged], axis=0), axis=1).sum()
    return f"{1e3 * travel:.2f}, {1e3 * run.tip_error[judged].max():.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="+")
    options.add_duration(parser, DURATION)
    options.add_set(parser)
    options.add_workers(parser)
    arguments = parser.parse_args()
    given, columns = {"trajectory.kind": "wander"} | options.settings(arguments), []
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        for source in arguments.robots:
            cases = plants(load_robot(source))
            runs = [
                Scenario(source, law, arguments.duration, given | plant)
                for plant in cases.values()
                for law in ("composite", "pid")
            ]
            done = [
                each.message if isinstance(each, Failure) else each for each in workers.map(error_text, runs)
            ]
            columns.append([*map(" / ".join, zip(done[::2], done[1::2], strict=True)), at_rest(source)])
            print(source, columns[-1], flush=True)
    rows = zip([*cases, "At rest with stiction: travel, error"], *columns, strict=True)
    header = ["Plant", *(Path(source).stem for source in arguments.robots)]
    record("vices", header, rows, write=(arguments.duration, arguments.set) == (DURATION, []))


if __name__ == "__main__":
    main()
