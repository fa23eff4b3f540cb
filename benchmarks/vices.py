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
INTEGRAL_GAINS = (13, 26)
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


def outcome(scenario: Scenario) -> tuple[list[str], float]:
    run = simulate(scenario)
    return [fault.kind for fault in run.faults], run.error_mm


def best(workers: Workers, scenarios: list[Scenario]) -> str:
    """The least error, of a run with no fault if there is one."""
    done = [([e.message], np.nan) if isinstance(e, Failure) else e for e in workers.map(outcome, scenarios)]
    faults, error = min(done)
    return f"{float(f'{error:.2g}'):g}" + "".join(f" (`{kind}`)" for kind in faults)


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
    given = {"trajectory.kind": "wander"} | options.settings(arguments)
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        for source in arguments.robots:
            cases, cells = plants(load_robot(source)), []
            for plant in cases.values():
                own = [Scenario(source, "composite", arguments.duration, given | plant)]
                pid = [
                    Scenario(source, "pid", arguments.duration, given | plant | {"pid.integral_gain": gain})
                    for gain in INTEGRAL_GAINS
                ]
                cells.append(f"{best(workers, own)} / {best(workers, pid)}")
            row = [Path(source).stem, *cells, at_rest(source)]
            usual = (arguments.duration, arguments.set) == (DURATION, [])
            record("vices", ["Arm", *cases, "At rest"], [row], write=usual)


if __name__ == "__main__":
    main()
