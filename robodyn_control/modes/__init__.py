"""The modes: one for each kind of arm. To add one, write its file and name its class here."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from robodyn_control.modes.base import Mode, Points, State
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot

MODES = {
    "torque": "robodyn_control.modes.torque:TorqueMode",
    "feedforward": "robodyn_control.modes.feedforward:FeedforwardMode",
    "position": "robodyn_control.modes.position:PositionMode",
}
MODE = Parameter("mode", "torque", "", "What robodyn sends to the arm.", choices=tuple(MODES), live=False)

__all__ = ["MODES", "Mode", "Points", "State", "make_mode"]


def mode_class(name: str) -> type[Mode]:
    """The class of the mode ``name``. Raises ``ParameterError`` if there is none."""
    return resolve_name(MODES[MODE.check(name, 0)])


def make_mode(name: str, robot: Robot, parameters: Mapping[str, Any] | None = None) -> Mode:
    """Build a mode that is ready for its first state.

    Args:
        name: ``torque``, ``feedforward`` or ``position``.
        robot: The arm, from ``load_robot``.
        parameters: Values by dotted name, such as ``law`` and ``rate``. They override the robot's YAML.

    Returns:
        The mode. It holds the pose of its first state until ``follow`` gives it a trajectory.

    Raises:
        ParameterError: The mode, a parameter's name or its value is not valid.
        RobotError: The description lacks something that this mode needs.
        StateError: ``state_file`` exists, but is corrupt or for another robot.
    """
    return mode_class(name)(robot, parameters or {})
