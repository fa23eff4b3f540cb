"""References: generated paths, splines through waypoints, and the buffer that the controller samples."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.parameters import Parameter, Parameters, select
from robodyn_control.robot import Robot
from robodyn_control.trajectories import generators
from robodyn_control.trajectories.excitation import Fourier, RandomMoves
from robodyn_control.trajectories.generators import Actions, Cosine, Hold, Trajectory, Wander
from robodyn_control.trajectories.tasks import Task
from robodyn_control.tuning import layered

_CLASSES: tuple[type[Trajectory], ...] = (Hold, Cosine, Wander, Fourier, RandomMoves, Task, Actions)

KINDS = {kind.kind: kind for kind in _CLASSES}
PARAMETERS = (
    Parameter("trajectory.kind", "cosine", "", "The path; none only follows goals.", choices=tuple(KINDS)),
    *generators.PARAMETERS,
    *{declaration.name: declaration for kind in _CLASSES for declaration in kind.parameters}.values(),
)

__all__ = ["KINDS", "PARAMETERS", "Trajectory", "make_trajectory", "plan_task"]


def make_trajectory(robot: Robot, parameters: Mapping[str, Any], start: ArrayLike) -> Trajectory:
    """The path that the ``trajectory.*`` parameters describe.

    Args:
        robot: The arm.
        parameters: Of any component, by dotted name.
        start: The pose at which it begins.

    Returns:
        A path that can be sampled.

    Raises:
        RobodynError: If a parameter is bad, or the arm cannot follow the path.
    """
    checked = _checked(robot, parameters)
    return KINDS[checked["trajectory.kind"]](robot, checked, np.array(start, float))


def plan_task(robot: Robot, parameters: Mapping[str, Any], start: ArrayLike | None = None) -> Task | None:
    """As ``make_trajectory``, for a caller that can put the arm where a task starts.

    Args:
        robot: The arm.
        parameters: Of any component, by dotted name.
        start: Where the arm is, if not at the task's own start.

    Returns:
        The task, or None if the path is of another kind.

    Raises:
        RobodynError: With the step and the cause, if the file is wrong or the arm cannot do it.
    """
    checked = _checked(robot, parameters)
    if checked["trajectory.kind"] != Task.kind:
        return None
    return Task(robot, checked, None if start is None else np.array(start, float))


def _checked(robot: Robot, parameters: Mapping[str, Any]) -> Parameters:
    """Naming a task or a data set is enough to choose it."""
    given = select(PARAMETERS, parameters)
    named = [kind for kind in (Task.kind, Actions.kind) if given.get(f"trajectory.{kind}")]
    implied = {"trajectory.kind": named[0]} if named else {}
    return layered(PARAMETERS, robot, implied, given)
