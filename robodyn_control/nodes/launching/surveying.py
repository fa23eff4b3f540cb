"""Reads a running driver for the hardware launch. It only listens and asks, and commands nothing."""

import time
import xml.etree.ElementTree as ET
from itertools import islice
from threading import Event
from typing import Any

import numpy as np
import rclpy
from ament_index_python import PackageNotFoundError, get_package_share_path
from controller_manager_msgs.srv import ListControllers, ListHardwareInterfaces
from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import ALL_STATES, GOALS, LATCHED, seconds
from robodyn_control.nodes.common.running import call, ros_context, spinning
from robodyn_control.nodes.common.settings import DISCOVERY, POLL
from robodyn_control.nodes.launching.survey import LoadedController, Survey

TIMEOUT = 10.0
"""Seconds to wait for the first state, and then for the description."""
_WANTED = (
    *("update_rate", "enforce_command_limits", "joints", "command_interfaces", "constraints", "gains"),
    *("allow_trajectory_replacement", "interpolate_from_desired_state"),
)
"""Parameters of the controller_manager and of its trajectory controllers."""
_FEEDBACK = "control_msgs/action/FollowJointTrajectory_FeedbackMessage"


def survey_driver(namespace: str, manager: str, states_topic: str, needs_description: bool) -> Survey:
    """What the driver in ``namespace`` offers. Whatever does not answer in time is left empty."""
    states: list[JointState] = []
    descriptions: list[String] = []
    with ros_context([]):
        node = rclpy.create_node(
            "robodyn_launch", namespace=namespace or None, start_parameter_services=False
        )
        node.create_subscription(String, "robot_description", descriptions.append, LATCHED)
        inbox = Inbox(node, JointState, states_topic, ALL_STATES)
        with spinning(node, Event()):
            if inbox.take(TIMEOUT):
                time.sleep(DISCOVERY)
                states = [state for state, _ in islice(iter(inbox.take, None), ALL_STATES.depth)]
            deadline = time.monotonic() + TIMEOUT
            while needs_description and not descriptions and time.monotonic() < deadline:
                time.sleep(POLL)
            found = {"actions": _actions(node), **_manager(node, manager), **_states(states)}
        node.destroy_node()
    return Survey(
        description=descriptions[-1].data if descriptions else "", states_topic=states_topic, **found
    )


def _version(package: str) -> tuple[int, ...]:
    """Empty if the package is not installed here, as when the driver runs on another computer."""
    try:
        text = ET.parse(get_package_share_path(package) / "package.xml").findtext("version", "")
    except (PackageNotFoundError, ValueError):
        return ()
    return tuple(map(int, text.split(".")))


def _states(states: list[JointState]) -> dict[str, Any]:
    # A gripper may publish on the same topic, so the longest list of joints is taken for the arm.
    arm: list[str] = max((state.name for state in states), key=len, default=[])
    steps = np.diff([seconds(state.header.stamp) for state in states if state.name == arm])
    efforts = {
        name: len(state.effort) == len(state.name) and bool(np.isfinite(state.effort[index]))
        for state in states
        for index, name in enumerate(state.name)
    }
    rate = 1 / float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
    return {"states_rate": rate, "efforts": efforts}


def _actions(node: Node) -> list[str]:
    prefix = node.get_namespace().rstrip("/") + "/"
    names = [
        topic.removesuffix("/_action/feedback").removeprefix(prefix)
        for topic, types in node.get_topic_names_and_types()
        if _FEEDBACK in types and node.count_publishers(topic)
    ]
    return sorted(name for name in names if not f"/{name}".endswith(f"/{GOALS}"))


def _manager(node: Node, manager: str) -> dict[str, Any]:
    listed = _ask(node, ListControllers, f"{manager}/list_controllers")
    interfaces = listed and _ask(node, ListHardwareInterfaces, f"{manager}/list_hardware_interfaces")
    if not interfaces or not (settings := _parameters(node, manager)):
        return {}
    home, controllers = manager[: manager.rfind("/") + 1], []
    for each in listed.controller:
        active, claimed = each.state == "active", each.claimed_interfaces
        matters = "JointTrajectoryController" in each.type or (active and claimed)
        parameters = _parameters(node, home + each.name) if matters else {}
        version = _version(each.type.partition("/")[0])
        controllers.append(LoadedController(each.name, active, claimed, parameters, each.type, version))
    return {
        "update_rate": float(settings["update_rate"]),
        "enforces_limits": bool(settings.get("enforce_command_limits")),
        "command_interfaces": [each.name for each in interfaces.command_interfaces],
        "state_interfaces": [each.name for each in interfaces.state_interfaces],
        "controllers": controllers,
    }


def _parameters(node: Node, other: str) -> dict[str, Any]:
    listed = _ask(node, ListParameters, f"{other}/list_parameters")
    names = [name for name in listed.result.names if name.split(".")[0] in _WANTED] if listed else []
    answer = _ask(node, GetParameters, f"{other}/get_parameters", names=names) if names else None
    values = map(parameter_value_to_python, answer.values if answer else ())
    return {name: value for name, value in zip(names, values, strict=False) if value is not None}


def _ask(node: Node, kind: Any, service: str, **fields: Any) -> Any:
    client = node.create_client(kind, service)
    # An answer can be lost while the server is still discovering this client.
    for _ in range(2):
        if client.wait_for_service(DISCOVERY / 2) and (
            answer := call(client, kind.Request(**fields), DISCOVERY)
        ):
            return answer
    return None
