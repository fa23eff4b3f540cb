"""How far pushes and walls move an arm under each learning law, over the feedback that the law is built on.

python benchmarks/touch.py kr10.urdf tx90.urdf panda.urdf jaco2.urdf
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from results import record

from robodyn_cli import options
from robodyn_control import Robot, load_robot
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.trajectories import make_trajectory
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Run, simulate

Events = tuple[tuple[float, Mapping[str, Any]], ...]

BUILT_ON = {"composite": "pid", "mba": "pd", "nn": "pid", "wn_plus": "pid", "mlp": "pid"}
TOUCHED, RELEASED, DURATION = 2.0, 3.0, 3.7
PUSHES = (("none", 0.2, 1.0, 0.3), ("none", 0.2, 1.0, 0.8), ("wander", 0.2, 1.0, 0.4), ("none", 0, 0.03, 1.0))
"""The path, the seconds for which the force rises and lasts, and its share of what the motors can hold."""
DEPTH = 0.005
STILL_MM = 1e-3
"""Added to each travel, since a force that the bearings take moves no arm at all."""


def strongest_force(robot: Robot, poses: Matrix, direction: Vector) -> Vector:
    """The force along ``direction`` that the motors can just hold in all these poses, beside the arm."""
    body, most = robot.dynamics(), np.inf
    for q in poses:
        spare = robot.effort_limit - np.abs(body.torque(q, 0 * q, 0 * q))
        jacobian = body.tip_jacobian(q)
        most = min(most, (spare / (np.abs(direction @ jacobian) + 1e-9)).min())
    # The bearings take what lies along every axis, however large, so only the rest counts.
    return most * np.linalg.pinv(jacobian.T) @ (direction @ jacobian)


def push(force: Vector, rise: float, begin: float, end: float) -> Events:
    """A force that rises in ``rise`` seconds, and is let go at once."""
    return (
        (begin, {"plant.push": force, "plant.push_rise": rise}),
        (end, {"plant.push": [0, 0, 0], "plant.push_rise": 0}),
    )


def wall(robot: Robot, poses: Matrix, depth: float, begin: float, end: float) -> Events:
    """A wall that the tip's path through ``poses`` enters by ``depth``. A resting tip meets it sideways."""
    tips = np.array([robot.dynamics().tip_position(q) for q in poses])
    furthest = tips[np.linalg.norm(tips - tips[0], axis=1).argmax()]
    inward = furthest - tips[0] + [0, 1e-9, 0]
    inward /= np.linalg.norm(inward)
    placed = {"plant.wall_point": furthest - depth * inward, "plant.wall_normal": -inward}
    return (begin, placed), (end, {"plant.wall_normal": [0, 0, 0]})


def travel_mm(run: Run, begin: float, end: float) -> float:
    return 1e3 * float(run.tip_error[(run.tip_time > begin) & (run.tip_time < end)].max())


def cases(robot: Robot) -> list[tuple[str, Events]]:
    def poses(kind: str) -> Matrix:
        path = make_trajectory(robot, {"trajectory.kind": kind}, robot.home)
        return path.sample(np.linspace(TOUCHED, RELEASED, 50)).position

    random, found = np.random.default_rng(0), []
    for kind, rise, seconds, share in PUSHES:
        force = share * strongest_force(robot, poses(kind), random.normal(size=3))
        found.append((kind, push(force, rise, TOUCHED, TOUCHED + seconds)))
    return found + [(kind, wall(robot, poses(kind), DEPTH, TOUCHED, RELEASED)) for kind in ("none", "wander")]


def travel_and_depth(scenario: Scenario) -> tuple[float, float]:
    """The wall's force is in proportion to the depth. A wall that appears around the tip gets 0.1 s."""
    run, placed = simulate(scenario), scenario.events[0][1]
    depth = np.nan
    if "plant.wall_point" in placed:
        tips = run.tips(run.position)[(run.tip_time > TOUCHED + 0.1) & (run.tip_time < RELEASED)]
        depth = ((placed["plant.wall_point"] - tips) @ placed["plant.wall_normal"]).max()
    return travel_mm(run, TOUCHED, DURATION), depth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="+")
    parser.add_argument("--laws", default=",".join(BUILT_ON))
    options.add_workers(parser)
    arguments = parser.parse_args()
    laws = arguments.laws.split(",")
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        for source in arguments.robots:
            touches, results = cases(load_robot(source)), {}
            for law in dict.fromkeys(["pid", *laws, *(BUILT_ON[law] for law in laws)]):
                runs = [Scenario(source, law, DURATION, {"trajectory.kind": k}, each) for k, each in touches]
                done = workers.map(travel_and_depth, runs)
                if failures := [each.message for each in done if isinstance(each, Failure)]:
                    raise SystemExit(f"{law} on {source}: {failures[0]}")
                results[law] = np.array(done)
            cells = [
                f"{((results[law] + STILL_MM) / (results[BUILT_ON[law]] + STILL_MM))[:, 0].max():.2f}"
                f" and {np.nanmax(results[law][:, 1] / results['pid'][:, 1]):.2f}"
                for law in laws
            ]
            header = ["Arm", *(f"`{law}`" for law in laws)]
            record("touch", header, [[Path(source).stem, *cells]], write=laws == list(BUILT_ON))


if __name__ == "__main__":
    main()
