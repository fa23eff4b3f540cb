"""One simulated run, described in plain values so that it can travel to another process."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robodyn_control import Robot, load_robot
from robodyn_control.modes import require_law
from robodyn_control.nodes.common.settings import (
    TRAINER_NODE_PARAMETERS,
    WATCHDOG_PARAMETERS,
    any_controller_parameters,
)
from robodyn_control.nodes.goals import paths
from robodyn_control.parameters import Parameter, Parameters, select
from robodyn_control.trajectories import plan_task
from robodyn_control.trajectories.tasks import Task
from robodyn_control.tuning import merged
from robodyn_sim import plant, stock_controller

__all__ = ["Scenario", "check_parameters"]

NODE_PARAMETERS = {
    "plant": (
        *plant.PARAMETERS,
        *stock_controller.PARAMETERS,
        Parameter("plant.lockstep", False, "", "The node waits for the answer to each state.", live=False),
        Parameter("plant.await_trajectory", False, "", "In lockstep, wait for a first path.", live=False),
        Parameter("plant.report_velocity", False, "", "The node's states carry the true velocity."),
    ),
    "trainer": TRAINER_NODE_PARAMETERS,
    "trajectory": paths.PARAMETERS,
}
"""The nodes of the simulated graph beside the controller, and what each declares."""


def all_parameters() -> tuple[Parameter, ...]:
    """What any simulated component declares, with the laws that are registered by now."""
    return merged(any_controller_parameters(), *NODE_PARAMETERS.values())


def launch_parameters() -> tuple[Parameter, ...]:
    """With those that only the hardware launch has."""
    return merged(all_parameters(), WATCHDOG_PARAMETERS)


@dataclass(frozen=True)
class Scenario:
    """What to simulate.

    Attributes:
        robot: A bundled robot's name, a file, or what ``load_robot`` gave.
        law: By default the robot's own, or the mode's.
        duration: Simulated seconds. A task, as ``trajectory.task`` names one, takes its own time.
        parameters: Of any component, by dotted name. ``mode`` is one of them.
        events: Each is a time, and the parameters that change then.
    """

    robot: str | Path | Robot = "scara"
    law: str | None = None
    duration: float = 60.0
    parameters: Mapping[str, Any] = field(default_factory=dict)
    events: tuple[tuple[float, Mapping[str, Any]], ...] = ()

    def loaded_robot(self) -> Robot:
        """The robot, however it was given."""
        return self.robot if isinstance(self.robot, Robot) else load_robot(self.robot)


def check_parameters(robot: Robot, parameters: Mapping[str, Any]) -> None:
    """Refuse a name that no component declares, or a bad value, here or in the robot's YAML.

    Args:
        robot: The arm.
        parameters: Values by dotted name.

    Raises:
        ParameterError: Also if ``parameters`` name a mode, and a law that it cannot run.
    """
    values = Parameters(all_parameters(), robot.joints, robot.parameters, parameters)
    if "law" in parameters and "mode" in parameters:
        require_law(values["mode"], values["law"])


def planned_task(robot: Robot, parameters: Mapping[str, Any]) -> Task | None:
    """The task that ``parameters`` name, if any. It begins at its own start, or at ``plant.start``."""
    given = select(plant.PARAMETERS, robot.parameters | dict(parameters))
    start = Parameters(plant.PARAMETERS, robot.joints, given)["plant.start"]
    return plan_task(robot, parameters, start if "plant.start" in given else None)


def task_plant(robot: Robot, task: Task | None) -> dict[str, Any]:
    """The ``plant.*`` defaults that a task replaces: the first pose, and the load if it states its own."""
    if not task:
        return {}
    stated = task.sets_payload and "plant.payload_mass" not in robot.parameters
    return {"plant.start": task.start} | ({"plant.payload_mass": 0.0} if stated else {})
