"""What every node has: a robot, and robodyn's parameters as ROS parameters, with their types and ranges."""

import difflib
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import rclpy
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter as RosParameter
from std_msgs.msg import String

from robodyn_control.errors import RobodynError
from robodyn_control.nodes.common.messages import LATCHED
from robodyn_control.nodes.common.settings import ROBOT_PARAMETERS, split_names
from robodyn_control.parameters import Parameter, Parameters, select
from robodyn_control.robot import load_robot
from robodyn_control.tuning import layered


class RobotNode(Node):
    """It takes time from stamps, and ignores ``use_sim_time``: a 1 kHz /clock would take half a core.

    Attributes:
        given: All that the command line and the parameter files give it, declared or not.
        robot: The one that ``robot`` names; else the one in the ``robot_description`` parameter, or topic.
        values: Follows the parameters, once they are declared.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, parameter_overrides=[RosParameter("use_sim_time", value=False)])
        self.given = {name: parameter.value for name, parameter in self._parameter_overrides.items()}
        named = self._declare(Parameters(ROBOT_PARAMETERS, 0, select(ROBOT_PARAMETERS, self.given)))
        source = named["robot"] if named["robot"] != "robot_description" else ""
        source = source or named["robot_description"] or self._await_description()
        self.robot = load_robot(source, split_names(named["joints"]) or None)
        self._refusal = ""

    def declare(self, declarations: Iterable[Parameter], defaults: Mapping[str, Any] | None = None) -> None:
        """Call this once. What the user gives overrides the robot's YAML, which overrides ``defaults``."""
        declarations = tuple(declarations)
        layers = (
            select(declarations, layer) for layer in (defaults or {}, self.robot.parameters, self.given)
        )
        self.values = self._declare(layered(declarations, self.robot, *layers))
        # One file can serve several nodes, so an unknown name is only suspect if it is close to one of ours.
        for name in self.given:
            near = difflib.get_close_matches(name, self.values, n=1, cutoff=0.9)
            if near and not self.has_parameter(name):
                self.get_logger().warning(f"ignoring the unknown parameter '{name}'; did you mean {near[0]}?")
        self.add_pre_set_parameters_callback(self._convert)
        self.add_on_set_parameters_callback(self._apply)

    def change(self, changes: dict[str, Any]) -> None:
        """Gets checked parameters before ``values`` does, and refuses them by raising a ``RobodynError``."""

    def _convert(self, changes: list[RosParameter]) -> list[RosParameter]:
        """Runs before rclpy's own checks, which refuse 2 for 2.0 and do not list the choices."""
        clock, self._refusal = self.get_parameter("use_sim_time"), ""
        try:
            if any(c.type_ == RosParameter.Type.NOT_SET for c in changes):
                raise RobodynError("a parameter cannot be deleted")
            if any(c.name == clock.name and c.value != clock.value for c in changes):
                raise RobodynError("use_sim_time can only be set at start-up")
            checked = self._checked(changes)
        except RobodynError as error:
            self._refusal = str(error)
            return [clock]  # Passes those checks, and so reaches _apply.
        ours = [_ros_parameter(self.values.declarations[name], value) for name, value in checked.items()]
        return ours + [c for c in changes if c.name not in checked]

    def _apply(self, changes: list[RosParameter]) -> SetParametersResult:
        try:
            if self._refusal:
                raise RobodynError(self._refusal)
            self.change(checked := self._checked(changes))
        except RobodynError as error:
            self.get_logger().warning(f"refused: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        self.values.update(checked)
        return SetParametersResult(successful=True)

    def _checked(self, changes: list[RosParameter]) -> dict[str, Any]:
        return self.values.check({c.name: c.value for c in changes if c.name in self.values})

    def _declare(self, values: Parameters) -> Parameters:
        declared = [
            (name, _ros_parameter(declaration, values[name]).value, _descriptor(declaration))
            for name, declaration in values.declarations.items()
        ]
        self.declare_parameters("", declared, ignore_override=True)
        return values

    def _await_description(self) -> str:
        received: list[String] = []
        subscription = self.create_subscription(String, "robot_description", received.append, LATCHED)
        while not received:
            self.get_logger().info(
                f"no robot parameter is given: waiting for a URDF on {subscription.topic_name}",
                throttle_duration_sec=10.0,
            )
            rclpy.spin_once(self, timeout_sec=0.1)
        self.destroy_subscription(subscription)
        if not received[0].data.lstrip().startswith("<"):
            raise RobodynError("the message on robot_description is not a URDF")
        return received[0].data


def _ros_parameter(declaration: Parameter, value: Any) -> RosParameter:
    """A per-joint value that is the same for all joints shows as one number, which rqt gives a slider."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
        if declaration.per_joint and len(set(value)) == 1:
            value = value[0]
    return RosParameter(declaration.name, value=value)


def _descriptor(declaration: Parameter) -> ParameterDescriptor:
    low, high = declaration.minimum, declaration.maximum
    descriptor = ParameterDescriptor(
        description=declaration.description + (f" [{declaration.unit}]" if declaration.unit else ""),
        read_only=not declaration.live,
        dynamic_typing=declaration.per_joint or isinstance(declaration.default, tuple),
    )
    if declaration.choices:
        descriptor.additional_constraints = f"one of {', '.join(declaration.choices)}"
    if math.isfinite(low) and math.isfinite(high):
        if isinstance(declaration.default, int) and not declaration.per_joint:
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high), step=1)]
        else:
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=float(low), to_value=float(high))
            ]
    return descriptor
