"""robodyn's parameters as ROS parameters, with their types, ranges and descriptions."""

import difflib
import math
from collections.abc import Callable, Iterable, Mapping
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
from robodyn_control.robot import Robot, load_robot
from robodyn_control.tuning import layered

WALL_TIME: dict[str, Any] = {"parameter_overrides": [RosParameter("use_sim_time", value=False)]}
"""For the constructor of a node that takes time from stamps: a 1 kHz /clock would take half a core."""


def given_parameters(node: Node) -> dict[str, Any]:
    """All that the command line and the parameter files give this node, declared or not."""
    return {name: parameter.value for name, parameter in node._parameter_overrides.items()}


def read_robot(node: Node) -> Robot:
    """The robot that ``robot`` names; else the one in the ``robot_description`` parameter, or topic."""
    values = Parameters(ROBOT_PARAMETERS, 0, select(ROBOT_PARAMETERS, given_parameters(node)))
    _declare(node, values)
    source = values["robot"] if values["robot"] != "robot_description" else ""
    source = source or values["robot_description"] or _await_description(node)
    return load_robot(source, split_names(values["joints"]) or None)


def declare_parameters(
    node: Node,
    declarations: Iterable[Parameter],
    robot: Robot,
    on_change: Callable[[dict[str, Any]], None] = lambda changes: None,
    defaults: Mapping[str, Any] | None = None,
) -> Parameters:
    """Declare the node's parameters, once, and return a mapping that follows their values.

    What the user gives overrides the robot's YAML, which overrides ``defaults``. ``on_change`` gets checked
    values before the mapping does, and refuses them by raising a ``RobodynError``.
    """
    declarations = tuple(declarations)
    given = given_parameters(node)
    layers = (select(declarations, layer) for layer in (defaults or {}, robot.parameters, given))
    values = layered(declarations, robot, *layers)
    _declare(node, values)
    # One file can serve several nodes, so an unknown name is only suspect if it is close to one of ours.
    for name in given:
        near = difflib.get_close_matches(name, values, n=1, cutoff=0.9)
        if near and not node.has_parameter(name):
            node.get_logger().warning(f"ignoring the unknown parameter '{name}'; did you mean {near[0]}?")
    refusal = ""

    def convert(changes: list[RosParameter]) -> list[RosParameter]:
        """Runs before rclpy's own checks, which refuse 2 for 2.0 and do not list the choices."""
        nonlocal refusal
        try:
            if any(c.type_ == RosParameter.Type.NOT_SET for c in changes):
                raise RobodynError("a parameter cannot be deleted")
            if any(c.name == "use_sim_time" and c.value != node.get_parameter(c.name).value for c in changes):
                raise RobodynError("use_sim_time can only be set at start-up")
            checked = values.check({c.name: c.value for c in changes if c.name in values})
        except RobodynError as error:
            refusal = str(error)
            return [node.get_parameter("use_sim_time")]  # Passes those checks, and so reaches apply().
        refusal = ""
        return [_ros_parameter(values.declarations[name], v) for name, v in checked.items()] + [
            c for c in changes if c.name not in checked
        ]

    def apply(changes: list[RosParameter]) -> SetParametersResult:
        try:
            if refusal:
                raise RobodynError(refusal)
            checked = values.check({c.name: c.value for c in changes if c.name in values})
            on_change(checked)
        except RobodynError as error:
            node.get_logger().warning(f"refused: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        values.update(checked)
        return SetParametersResult(successful=True)

    node.add_pre_set_parameters_callback(convert)
    node.add_on_set_parameters_callback(apply)
    return values


def _declare(node: Node, values: Parameters) -> None:
    declared = [
        (name, _ros_parameter(declaration, values[name]).value, _descriptor(declaration))
        for name, declaration in values.declarations.items()
    ]
    node.declare_parameters("", declared, ignore_override=True)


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


def _await_description(node: Node) -> str:
    received: list[String] = []
    subscription = node.create_subscription(String, "robot_description", received.append, LATCHED)
    while not received:
        node.get_logger().info(
            f"no robot parameter is given: waiting for a URDF on {subscription.topic_name}",
            throttle_duration_sec=10.0,
        )
        rclpy.spin_once(node, timeout_sec=0.1)
    node.destroy_subscription(subscription)
    if not received[0].data.lstrip().startswith("<"):
        raise RobodynError("the message on robot_description is not a URDF")
    return received[0].data
