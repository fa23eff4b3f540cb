"""What ros2_control needs to know of a robot, derived from its description so that no gain is copied."""

import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from robodyn_control import tuning
from robodyn_control.arrays import Vector
from robodyn_control.laws.pid import ProportionalIntegralDerivative
from robodyn_control.nodes.common.settings import EFFORT_SCALE
from robodyn_control.parameters import flatten, select
from robodyn_control.robot import Robot
from robodyn_control.tuning import Tuning, layered

TOPIC_PLUGINS = (
    "joint_state_topic_hardware_interface/JointStateTopicSystem",
    "topic_based_ros2_control/TopicBasedSystem",
)
TOPIC_HARDWARE = {
    "joint_commands_topic": "drives/commands",
    "joint_states_topic": "drives/states",
    # Otherwise a command goes out only when it differs from the state, which an effort need not.
    "trigger_joint_command_threshold": "-1",
}
_LOADED_SHARE = 0.5
"""Of the integral gain of ``pid``. A mode of inertia M is stable only while i / p < d / M, and with all of
that gain a rated payload makes common arms unstable. This share bears twice the inertia."""


def with_hardware(robot: Robot, plugin: str, interfaces: Sequence[str], options: Mapping[str, str]) -> str:
    """The robot's URDF, with one ``<ros2_control>`` element in place of any that it has."""
    root = ET.fromstring(robot.urdf.lstrip())
    for old in root.findall("ros2_control"):
        root.remove(old)
    system = ET.SubElement(root, "ros2_control", name="robodyn_arm", type="system")
    hardware = ET.SubElement(system, "hardware")
    ET.SubElement(hardware, "plugin").text = plugin
    for name, value in ({**TOPIC_HARDWARE, **options} if plugin in TOPIC_PLUGINS else options).items():
        ET.SubElement(hardware, "param", name=name).text = value
    for name, home in zip(robot.joint_names, robot.home, strict=True):
        joint = ET.SubElement(system, "joint", name=name)
        for interface in interfaces:
            ET.SubElement(joint, "command_interface", name=interface)
        for interface in ("position", "velocity", "effort"):
            ET.SubElement(joint, "state_interface", name=interface)
        if plugin in TOPIC_PLUGINS:
            ET.SubElement(joint[len(interfaces)], "param", name="initial_value").text = str(home)
    ET.indent(root)
    return ET.tostring(root, encoding="unicode")


def with_limits(urdf: str, robot: Robot, effort_scale: Vector) -> str:
    """``urdf`` with the robot's own effort and velocity limits, which its YAML may have changed.

    From Kilted on, the controller_manager clamps to the URDF's without a word, and to 0 where it has none.
    """
    root = ET.fromstring(urdf.lstrip())
    limits = {joint.get("name"): joint.find("limit") for joint in root.findall("joint")}
    for name, effort, velocity in zip(
        robot.joint_names, robot.effort_limit / effort_scale, robot.velocity_limit, strict=True
    ):
        if (limit := limits.get(name)) is not None:
            limit.attrib |= {"effort": str(effort), "velocity": str(velocity)}
    return ET.tostring(root, encoding="unicode")


def pid_gains(robot: Robot, parameters: Mapping[str, Any]) -> dict[str, Vector]:
    """The law ``pid``, -K_D (1 + k_i / s)(s + Lambda) e, as ``p``, ``i``, ``d`` and ``clamp``.

    A stock controller sees each joint alone, so ``i`` is lowered where it would make a coupled mode unstable.
    It cannot back off either, so ``i`` leaves room for a payload, unless ``pid.integral_gain`` is given.
    """
    declarations = (*tuning.PARAMETERS, *ProportionalIntegralDerivative.parameters)
    gains = Tuning(robot, layered(declarations, robot, select(declarations, parameters)), closes_loop=False)
    law = ProportionalIntegralDerivative(robot, gains)
    law.configure()
    share = 1.0 if "pid.integral_gain" in robot.parameters | flatten(parameters) else _LOADED_SHARE
    return {
        "p": gains.damping * gains.slope + law.integral_gain,
        "i": law.integral_gain * gains.slope * gains.gains.uncoupled_share * share,
        "d": gains.damping,
        "clamp": gains.effort_limit,
    }


def stock_gains(robot: Robot, parameters: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """``pid_gains`` for each joint, in the stock controller's names and effort units."""
    values = layered([EFFORT_SCALE], robot, select([EFFORT_SCALE], parameters))
    gains = pid_gains(robot, parameters)
    limit = gains.pop("clamp")
    gains |= {
        # Early Jazzy releases know only i_clamp, and the newest only the other four.
        "i_clamp": limit,
        "i_clamp_max": limit,
        "i_clamp_min": -limit,
        "u_clamp_max": limit,
        "u_clamp_min": -limit,
    }
    return {
        name: {gain: float(value[joint] / values["effort_scale"][joint]) for gain, value in gains.items()}
        for joint, name in enumerate(robot.joint_names)
    }


def slow_paths(robot: Robot) -> dict[str, Any]:
    """For first motions: generated paths that are small and slow."""
    return {
        "trajectory.amplitude": np.where(robot.prismatic, 0.03, 0.15).tolist(),
        "trajectory.frequency": 0.0,
        "trajectory.speed": 0.1,
    }


def low_limits(robot: Robot, gravity_compensated: bool) -> dict[str, Any]:
    """For first motions: enough torque to carry the arm and move it slowly, and little room for error."""
    body = robot.dynamics(not gravity_compensated)
    weight = np.max([np.abs(body.gravity(q)) for q in robot.random_positions(200)], axis=0)
    share = 0.3 if not robot.massless_links or gravity_compensated else 1.0
    return {
        "limits.effort": np.minimum(weight + share * robot.effort_limit, robot.effort_limit)
        .round(3)
        .tolist(),
        "limits.velocity": (robot.velocity_limit / 4).tolist(),
        "limits.tracking_error": np.where(robot.prismatic, 0.03, 0.15).tolist(),
    }
