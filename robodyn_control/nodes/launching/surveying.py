"""Reads a running driver for the hardware launch. It only listens and asks, and commands nothing."""

import time
import xml.etree.ElementTree as ET
from typing import Any

import numpy as np
import rclpy
from ament_index_python import PackageNotFoundError, get_package_share_path
from controller_manager_msgs.srv import ListControllers, ListHardwareInterfaces
from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from robodyn_control.nodes.common.messages import ALL_STATES, GOALS, LATCHED, seconds
from robodyn_control.nodes.common.running import ros_context
from robodyn_control.nodes.launching.survey import LoadedController, Survey

TIMEOUT, DESCRIPTION_TIMEOUT = 10.0, 20.0
"""Seconds to wait for a first sign of the driver."""
_DISCOVERY = 2.0
"""Seconds from the first state until all else that runs has been discovered."""
_ANSWER = 5.0
"""Seconds that a service gets. DDS discovery alone can take one or two."""
_WANTED = (
    *("update_rate", "enforce_command_limits", "joints", "command_interfaces", "constraints", "gains"),
    *("allow_trajectory_replacement", "interpolate_from_desired_state"),
)
"""Parameters of the controller_manager and of its trajectory controllers."""
_FEEDBACK = "control_msgs/action/FollowJointTrajectory_FeedbackMessage"


def survey_driver(namespace: str, manager: str, states_topic: str, needs_description: bool) -> Survey:
    """What the driver in ``namespace`` offers. Whatever does not answer in time is left empty."""
    with ros_context([]):
        node = rclpy.create_node(
            "robodyn_launch", namespace=namespace or None, start_parameter_services=False
        )
        try:
            return _Surveyor(node).read(manager, states_topic, needs_description)
        finally:
            node.destroy_node()


def _version(package: str) -> tuple[int, ...]:
    """Empty if the package is not installed here, as when the driver runs on another computer."""
    try:
        text = ET.parse(get_package_share_path(package) / "package.xml").findtext("version", "")
    except (PackageNotFoundError, ValueError):
        return ()
    return tuple(map(int, text.split(".")))


class _Surveyor:
    def __init__(self, node: Node) -> None:
        self._node, self._executor = node, SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)

    def read(self, manager: str, states_topic: str, needs_description: bool) -> Survey:
        node = self._node
        states: list[JointState] = []
        descriptions: list[String] = []
        node.create_subscription(String, "robot_description", descriptions.append, LATCHED)
        subscription = node.create_subscription(JointState, states_topic, states.append, ALL_STATES)
        self._spin(TIMEOUT, states)
        self._spin(_DISCOVERY if states else 0.0, [])
        node.destroy_subscription(subscription)
        self._spin(DESCRIPTION_TIMEOUT - TIMEOUT if needs_description else 0.0, descriptions)

        # A gripper may publish on the same topic, so the longest list of joints is taken for the arm.
        arm: list[str] = max((state.name for state in states), key=len, default=[])
        steps = np.diff([seconds(state.header.stamp) for state in states if state.name == arm])
        efforts = {
            name: len(state.effort) == len(state.name) and bool(np.isfinite(state.effort[index]))
            for state in states[-50:]
            for index, name in enumerate(state.name)
        }
        return Survey(
            description=descriptions[-1].data if descriptions else "",
            actions=self._actions(),
            states_topic=states_topic,
            states_rate=1 / float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0,
            efforts=efforts,
            **self._manager(manager),
        )

    def _actions(self) -> list[str]:
        prefix = self._node.get_namespace().rstrip("/") + "/"
        names = [
            topic.removesuffix("/_action/feedback").removeprefix(prefix)
            for topic, types in self._node.get_topic_names_and_types()
            if _FEEDBACK in types and self._node.count_publishers(topic)
        ]
        return sorted(name for name in names if not f"/{name}".endswith(f"/{GOALS}"))

    def _manager(self, manager: str) -> dict[str, Any]:
        listed = self._call(ListControllers, f"{manager}/list_controllers")
        interfaces = listed and self._call(ListHardwareInterfaces, f"{manager}/list_hardware_interfaces")
        if not interfaces or not (settings := self._parameters(manager)):
            return {}
        home = manager[: manager.rfind("/") + 1]
        controllers = []
        for each in listed.controller:
            active, follows = each.state == "active", "JointTrajectoryController" in each.type
            parameters = (
                self._parameters(home + each.name) if follows or (active and each.claimed_interfaces) else {}
            )
            kind = each.type, _version(each.type.partition("/")[0])
            controllers.append(
                LoadedController(each.name, active, each.claimed_interfaces, parameters, *kind)
            )
        return {
            "update_rate": float(settings["update_rate"]),
            "enforces_limits": bool(settings.get("enforce_command_limits")),
            "command_interfaces": [each.name for each in interfaces.command_interfaces],
            "state_interfaces": [each.name for each in interfaces.state_interfaces],
            "controllers": controllers,
        }

    def _parameters(self, node: str) -> dict[str, Any]:
        listed = self._call(ListParameters, f"{node}/list_parameters")
        names = [name for name in listed.result.names if name.split(".")[0] in _WANTED] if listed else []
        answer = self._call(GetParameters, f"{node}/get_parameters", names=names) if names else None
        values = map(parameter_value_to_python, answer.values if answer else ())
        return {name: value for name, value in zip(names, values, strict=False) if value is not None}

    def _call(self, kind: Any, service: str, **fields: Any) -> Any:
        client = self._node.create_client(kind, service)
        # An answer can be lost while the server is still discovering this client.
        for _ in range(2):
            if client.wait_for_service(_DISCOVERY / 2):
                future = client.call_async(kind.Request(**fields))
                self._executor.spin_until_future_complete(future, _ANSWER)
                if future.done():
                    return future.result()
        return None

    def _spin(self, duration: float, until_filled: list[Any]) -> None:
        deadline = time.monotonic() + duration
        while not until_filled and (left := deadline - time.monotonic()) > 0:
            self._executor.spin_once(left)
