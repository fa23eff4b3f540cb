"""Every law on published arms in MuJoCo, on a path that never repeats, with nothing set for any one arm.

python benchmarks/published_arms.py kr10.urdf tx90.urdf panda.urdf jaco2.urdf

The baseline is PID at whichever of several integral gains does best on that arm.
"""

import argparse
from pathlib import Path

from results import record

from robodyn_cli import options
from robodyn_sim.experiments.runs import run_watched
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation

LAWS = "composite,mba,nn,wn_plus,mlp"
INTEGRAL_GAINS = (13, 20, 26, 36, 50)


def error_mm(scenario: Scenario) -> float:
    return run_watched(Simulation(scenario)).error_mm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="+")
    parser.add_argument("--laws", default=LAWS)
    options.add_duration(parser, 30.0)
    options.add_set(parser)
    options.add_workers(parser)
    arguments = parser.parse_args()
    laws = arguments.laws.split(",")
    given = {"trajectory.kind": "wander", "plant.engine": "mujoco"} | options.settings(arguments)
    rows = []
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        for robot in arguments.robots:
            tries = [
                Scenario(robot, "pid", arguments.duration, given | {"pid.integral_gain": k})
                for k in INTEGRAL_GAINS
            ]
            results = workers.map(
                error_mm, tries + [Scenario(robot, law, arguments.duration, given) for law in laws]
            )
            pid, gain = min(
                (e, k) for e, k in zip(results, INTEGRAL_GAINS, strict=False) if not isinstance(e, Failure)
            )
            print(f"{robot}: pid does best with an integral gain of {gain}", flush=True)
            cells = [e.message if isinstance(e, Failure) else e for e in results[len(tries) :]]
            rows.append((Path(robot).stem, pid, *cells))
    as_published = (arguments.laws, arguments.duration, arguments.set) == (LAWS, 30.0, [])
    record("published-arms", ("Arm", *(f"`{law}`" for law in ("pid", *laws))), rows, write=as_published)


if __name__ == "__main__":
    main()
