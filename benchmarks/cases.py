"""What a table of ``run.py`` is: scenarios for an arm, laws, the figures of a run, and a layout."""

import tempfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import yaml

from robodyn_control import load_robot
from robodyn_control.trajectories import plan_task

BEST_PID = "best pid"
WANDER = {"trajectory.kind": "wander"}
FRICTION = {"plant.stiction": 1.5, "plant.load_friction": 0.1}
_TASKS = tempfile.TemporaryDirectory()


class Result(NamedTuple):
    faults: list[str]
    figures: list[float]

    def __str__(self):
        numbers = ", ".join(f"{float(f'{figure:.3g}'):g}" for figure in self.figures)
        return numbers + "".join(f" (`{kind}`)" for kind in self.faults)


def error(run):
    return [run.error_mm]


def by_law(found):
    """A row for each case, and a column for each law."""
    for name, results in found.items():
        yield ({"Case": name} if name else {}) | {f"`{law}`": result for law, result in results.items()}


def by_case(found):
    """One row, with a column for each case."""
    yield {name: " / ".join(map(str, results.values())) for name, results in found.items()}


class Table(NamedTuple):
    cases: Callable
    """Gives an arm's scenarios, by name."""
    laws: tuple[str, ...]
    figures: Callable = error
    rows: Callable = by_law
    arms: tuple[str, ...] = ("scara", "arm6")


def task(**content):
    """The parameters that run a task with these keys."""
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", dir=_TASKS.name, delete=False) as file:
        yaml.safe_dump(content, file)
    return {"trajectory.kind": "task", "trajectory.task": file.name}


def errors(run, begin, end=np.inf):
    """The tip's, in mm."""
    return 1e3 * run.tip_error[(run.tip_time > begin) & (run.tip_time < end)]


def links_mass(robot):
    return sum(inertia.mass for inertia in list(robot.model.inertias)[1:])


def roomy_pose(arm):
    return plan_task(load_robot(arm), {"trajectory.task": "contour"}).start.tolist()
