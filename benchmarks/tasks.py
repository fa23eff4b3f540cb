"""The bundled tasks in each mode: the learning law beside what it replaces.

python benchmarks/tasks.py
python benchmarks/tasks.py ur5e/scene.xml panda/scene.xml --tasks contour --modes torque

An MJCF file runs in MuJoCo with its own friction, contacts and actuators. The baseline of the effort modes is
PID at whichever of several integral gains does best.
"""

import argparse
import math
from itertools import product
from pathlib import Path

from results import record

from robodyn_cli import options
from robodyn_control import load_robot
from robodyn_control.trajectories.tasks import BUNDLED_TASKS
from robodyn_sim.experiments.runs import run_watched
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation
from robodyn_sim.task_figures import HEADINGS, TaskFigures, figure_text

LAWS = {"torque": ("pid", "composite"), "feedforward": ("pid", "composite"), "position": ("none", "servo")}
INTEGRAL_GAINS = (5, 13, 26)
DETAILED = ("arm6", "pick_and_place")


def last_repeat(scenario: Scenario) -> TaskFigures:
    return run_watched(Simulation(scenario)).repeats[-1]


def early_error(scenario: Scenario) -> float:
    """Of the second repeat. PID learns nothing, so the later ones are like it."""
    simulation = Simulation(scenario)
    assert simulation.task
    simulation.duration = float(simulation.task.edges[:3][-1])
    return run_watched(simulation).repeats[:2][-1].error_mm


def measure(workers: Workers, robot: str, law: str, given: dict[str, str]) -> TaskFigures | Failure:
    scenario = Scenario(robot, law, parameters=given)
    if law == "pid":
        tries = [Scenario(robot, law, parameters=given | {"pid.integral_gain": k}) for k in INTEGRAL_GAINS]
        tries += [scenario] * (given["mode"] == "feedforward")
        errors = [math.inf if isinstance(each, Failure) else each for each in workers.map(early_error, tries)]
        scenario = tries[errors.index(min(errors))]
    return workers.map(last_repeat, [scenario])[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="*", default=["scara", "arm6"])
    parser.add_argument("--tasks", nargs="+", default=BUNDLED_TASKS)
    parser.add_argument("--modes", nargs="+", default=list(LAWS), choices=LAWS)
    options.add_workers(parser)
    arguments = parser.parse_args()
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        for source, task, mode in product(arguments.robots, arguments.tasks, arguments.modes):
            robot = load_robot(source)
            given = {"trajectory.task": task, "mode": mode} | (
                {"plant.engine": "mujoco"} if robot.mjcf else {}
            )
            results = {law: measure(workers, source, law, given) for law in LAWS[mode]}
            figures = {law: each for law, each in results.items() if not isinstance(each, Failure)}
            errors = [
                each.message if isinstance(each, Failure) else each.error_mm for each in results.values()
            ]
            ratio = errors[0] / errors[1] if figures == results else ""
            record(
                "tasks-mjcf" if robot.mjcf else "tasks",
                ["Arm", "Task", "Mode", "`pid` or `none`, mm", "`composite` or `servo`, mm", "Times better"],
                [[robot.name.removesuffix(" scene"), Path(task).stem, mode, *errors, ratio]],
                keys=3,
                write=task in BUNDLED_TASKS,
            )
            if (source, task) == DETAILED:
                rows = [
                    [mode, f"`{law}`", *(figure_text(vars(each), figure) for figure in HEADINGS)]
                    for law, each in figures.items()
                ]
                record("task-figures", ["Mode", "Law", *map(str.capitalize, HEADINGS.values())], rows, keys=2)


if __name__ == "__main__":
    main()
