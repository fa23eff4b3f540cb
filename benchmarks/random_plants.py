"""A law beside ``pid`` on many plants that differ from their description, each pushed or led into a wall.

python benchmarks/random_plants.py
python benchmarks/random_plants.py scara arm6 kr10.urdf panda.urdf

The robots take turns. ``random_parameters`` draws each plant, with every vice that a plant can have.
"""

import argparse
from pathlib import Path

import numpy as np
from results import record
from touch import Events, push, strongest_force, travel_mm, wall

from robodyn_cli import options
from robodyn_control import load_robot
from robodyn_control.trajectories import make_trajectory
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.plant.defaults import random_parameters
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

PLANTS, DURATION = 200, 8.0
TOUCHED, RELEASED, SCORED = 2.5, 3.5, 3.0
"""Seconds: when the touch begins and ends, and the end of the run that is scored."""


def draw(source: str, seed: int) -> tuple[dict[str, object], Events]:
    robot, random = load_robot(source), np.random.default_rng([seed, 1])
    path = {"trajectory.kind": "wander", "trajectory.seed": seed}
    poses = make_trajectory(robot, path, robot.home).sample(np.linspace(TOUCHED, RELEASED, 50)).position
    if random.random() < 1 / 3:
        events = wall(robot, poses, random.uniform(0.002, 0.01), TOUCHED, RELEASED)
    else:
        force = random.uniform(0.05, 0.3) * strongest_force(robot, poses, random.normal(size=3))
        events = push(force, random.choice([0.0, 0.2]), TOUCHED, random.choice([TOUCHED + 0.05, RELEASED]))
    return random_parameters(robot, seed) | path, events


def outcome(job: tuple[str, str, float, int]) -> tuple[float, float, str]:
    """The error at the end and the furthest travel under the touch, in mm, and any fault."""
    source, law, duration, seed = job
    run = simulate(Scenario(source, law, duration, *draw(source, seed)))
    travel = travel_mm(run, TOUCHED, RELEASED + 1)
    return run.error_mm_at(duration, SCORED), travel, "; ".join(map(str, run.faults))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="*", default=["scara", "arm6"])
    parser.add_argument("--plants", type=int, default=PLANTS)
    parser.add_argument("--laws", default="composite")
    options.add_duration(parser, DURATION)
    options.add_workers(parser)
    arguments = parser.parse_args()
    header = [
        "Law",
        "Arm",
        "Plants",
        "Faults",
        "Faults of `pid`",
        "Worse than `pid`",
        "Error, median",
        "Worst",
    ]
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        for first, source in enumerate(arguments.robots):
            seeds, name = range(first, arguments.plants, len(arguments.robots)), Path(source).stem
            results = {}
            for law in ("pid", *arguments.laws.split(",")):
                done = workers.map(outcome, [(source, law, arguments.duration, seed) for seed in seeds])
                results[law] = [(np.nan, np.nan, e.message) if isinstance(e, Failure) else e for e in done]
            baseline = results.pop("pid")
            for law, own in results.items():
                error, travel = (np.array([e[:2] for e in own]) / [e[:2] for e in baseline]).T
                for seed, (*_, fault), ratio, further in zip(seeds, own, error, travel, strict=True):
                    if fault or ratio > 1 or further > 1.5:
                        print(f"{law} on {name}, seed {seed}: {ratio:.2f}, travel {further:.2f} {fault}")
                faults = [sum(bool(fault) for *_, fault in each) for each in (own, baseline)]
                row = [
                    f"`{law}`",
                    name,
                    len(seeds),
                    *faults,
                    (error > 1).sum(),
                    np.median(error),
                    error.max(),
                ]
                usual = (arguments.plants, arguments.duration) == (PLANTS, DURATION)
                record("random-plants", [*header, "Travel, worst"], [[*row, travel.max()]], 2, usual)


if __name__ == "__main__":
    main()
