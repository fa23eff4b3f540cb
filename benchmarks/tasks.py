"""The bundled tasks in each mode: the learning law beside what it replaces.

python benchmarks/tasks.py
python benchmarks/tasks.py ur5e/scene.xml panda/scene.xml

An MJCF file runs in MuJoCo with its own friction, contacts and actuators. In torque mode the baseline is PID
at whichever of several integral gains does best.
"""

import argparse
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


def best(workers: Workers, robot: str, law: str, given: dict[str, str]) -> TaskFigures | Failure:
    tuned = (given["mode"], law) == ("torque", "pid")
    tries = [{"pid.integral_gain": gain} for gain in INTEGRAL_GAINS] if tuned else [{}]
    results = workers.map(last_repeat, [Scenario(robot, law, parameters=given | each) for each in tries])
    return min(results, key=lambda result: getattr(result, "error_mm", float("inf")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="*", default=["scara", "arm6"])
    parser.add_argument("--tasks", nargs="+", default=BUNDLED_TASKS)
    options.add_workers(parser)
    arguments = parser.parse_args()
    columns = [(mode, law) for mode, laws in LAWS.items() for law in laws]
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        for source in arguments.robots:
            robot = load_robot(source)
            name, engine = robot.name.removesuffix(" scene"), "mujoco" if robot.mjcf else "pinocchio"
            for task in arguments.tasks:
                given = {"trajectory.task": task, "plant.engine": engine}
                results = [best(workers, source, law, given | {"mode": mode}) for mode, law in columns]
                cells = [each.message if isinstance(each, Failure) else each.error_mm for each in results]
                record(
                    "tasks-mjcf" if robot.mjcf else "tasks",
                    ["Arm", "Task", *(f"`{law}`, {mode}" for mode, law in columns)],
                    [[name, Path(task).stem, *cells]],
                    keys=2,
                    write=task in BUNDLED_TASKS,
                )
                if (source, task) == DETAILED:
                    rows = [
                        [mode, f"`{law}`", *(figure_text(vars(each), figure) for figure in HEADINGS)]
                        for (mode, law), each in zip(columns, results, strict=True)
                        if not isinstance(each, Failure)
                    ]
                    record(
                        "task-figures", ["Mode", "Law", *map(str.capitalize, HEADINGS.values())], rows, keys=2
                    )


if __name__ == "__main__":
    main()
