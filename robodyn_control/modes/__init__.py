"""The modes: one for each kind of arm. To add one, write its file and name its class here."""

from collections.abc import Mapping
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from robodyn_control.errors import ParameterError
from robodyn_control.modes.cycle import Mode
from robodyn_control.modes.messages import Points, State
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.tuning import merged

MODES = {
    "torque": "robodyn_control.modes.torque:TorqueMode",
    "feedforward": "robodyn_control.modes.feedforward:FeedforwardMode",
    "position": "robodyn_control.modes.position:PositionMode",
    "stream": "robodyn_control.modes.stream:StreamMode",
}
SERVO_MODES = ("position", "stream")
"""Those for an arm that takes positions."""
MODE = Parameter("mode", "torque", "", "What robodyn sends to the arm.", choices=tuple(MODES), live=False)

__all__ = ["MODES", "Mode", "Points", "State", "make_mode"]


def mode_class(name: str) -> type[Mode]:
    """The class of the mode ``name``. Raises ``ParameterError`` if there is none."""
    return resolve_name(MODES[MODE.check(name, 0)])


def mode_parameters() -> tuple[Parameter, ...]:
    """``mode``, and what any mode declares. ``law`` offers the laws of all of them."""
    tables = [mode_class(name).declarations() for name in MODES]
    laws = [each for table in tables for each in table if each.name == "law"]
    choices = dict.fromkeys(name for law in laws for name in law.choices)
    return merged([MODE, replace(laws[0], choices=tuple(choices))], *tables)


def mode_laws(name: str) -> tuple[str, ...]:
    """The laws that the mode ``name`` can run."""
    return next(each.choices for each in mode_class(name).declarations() if each.name == "law")


def require_law(mode: str, law: str, option: str = "the mode ") -> None:
    """Raise ``ParameterError`` if ``mode`` cannot run ``law``, and name one that can, after ``option``."""
    law = Parameters(mode_parameters(), 1, {"law": law})["law"]
    if law not in (laws := mode_laws(mode)):
        other = next(name for name in MODES if law in mode_laws(name))
        raise ParameterError(f"the law {law} needs {option}{other}; {mode} mode runs {', '.join(laws)}")


def chosen_mode(robot: Robot, parameters: Mapping[str, Any]) -> str:
    """The ``mode`` in ``parameters``, or else in the robot's YAML, or else torque."""
    return MODE.check({"mode": MODE.default, **robot.parameters, **parameters}["mode"], 0)


def fitted_to(mode: str, robot: Robot) -> Robot:
    """``robot`` without a law in its YAML that is meant for another mode."""
    if "law" not in robot.parameters:
        return robot
    if Parameters(mode_parameters(), 1, {"law": robot.parameters["law"]})["law"] in mode_laws(mode):
        return robot
    return replace(robot, parameters={key: value for key, value in robot.parameters.items() if key != "law"})


def make_mode(name: str, robot: Robot, parameters: Mapping[str, Any] | None = None) -> Mode:
    """Build a mode that is ready for its first state.

    Args:
        name: ``torque``, ``feedforward``, ``position`` or ``stream``.
        robot: The arm, from ``load_robot``.
        parameters: Values by dotted name, such as ``law`` and ``rate``. They override the robot's YAML.

    Returns:
        The mode. It holds the pose of its first state until ``follow`` gives it a trajectory.

    Raises:
        ParameterError: The mode, a parameter's name or its value is not valid.
        RobotError: The description lacks something that this mode needs.
        StateError: ``state_file`` exists, but is corrupt or for another robot.
    """
    name, parameters = MODE.check(name, 0), parameters or {}
    if "law" in parameters:
        require_law(name, parameters["law"])
    return mode_class(name)(fitted_to(name, robot), parameters)
