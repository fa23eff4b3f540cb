"""Talking to a running driver: the launch surveys it, and the nodes switch its controllers.

Importing this needs ``controller_manager_msgs``. Calls wait for their answer, so no callback may make one.
"""

import time
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from threading import Event
from typing import Any

import numpy as np
import rclpy
from ament_index_python import PackageNotFoundError, get_package_share_path
from controller_manager_msgs.srv import ListControllers, ListHardwareInterfaces, SwitchController
from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, String

from robodyn_control.modes import State
from robodyn_control.nodes.common.inbox import Inbox, StateReader
from robodyn_control.nodes.common.messages import ALL_STATES, GOALS, LATCHED, STATES, seconds, to_duration
from robodyn_control.nodes.common.node import call, ros_context, spinning
from robodyn_control.nodes.common.settings import DISCOVERY
from robodyn_control.nodes.launching.survey import LoadedController, Survey

TIMEOUT = 1.0
"""Seconds that a node waits for the controller_manager's answer."""
_SILENCE = 10.0
"""Seconds that the survey waits for the first state, and then for the description."""
_PROGRAM = "io_and_status_controller/robot_program_running"
"""A UR acts on commands only while its External Control program plays, and then on the current one."""
_PROGRAMS_REPORTER = "ur_controllers/GPIOController"
_WANTED = (
    *("update_rate", "enforce_command_limits", "joints", "command_interfaces", "constraints", "gains"),
    *("allow_trajectory_replacement", "interpolate_from_desired_state"),
)
"""Parameters of the controller_manager and of its trajectory controllers."""
_FEEDBACK = "control_msgs/action/FollowJointTrajectory_FeedbackMessage"


class Manager:
    def __init__(self, node: Node, name: str, joint_names: Sequence[str]) -> None:
        self._node, self._joint_names = node, joint_names
        self._switch = node.create_client(SwitchController, f"{name}/switch_controller")
        self._list = node.create_client(ListControllers, f"{name}/list_controllers")
        self._states = Inbox(node, JointState, "joint_states", STATES, raw=True)
        self._program = Inbox(node, Bool, name[: name.rfind("/") + 1] + _PROGRAM, LATCHED)
        self._plays: bool | None = None
        """None on an arm that has no such program."""

    def obeyed(self) -> bool:
        """Whether the arm acts on commands. While it does not, an active controller would wind up."""
        for message, _ in self._program.drain():
            self._plays = message.data
        return self._plays is not False

    def holder(self) -> str:
        """The driver's active controller that has the arm; empty if there is none."""
        holder = Survey(controllers=[*self._controllers().values()]).holder(self._joint_names)
        return holder.name if holder else ""

    def await_arm(self, controllers: Sequence[str], stop: Event) -> None:
        """Return once the controllers are loaded, and the arm reports its pose and obeys; or on ``stop``."""
        while not stop.is_set():
            loaded = self._controllers()
            reported = any(each.kind == _PROGRAMS_REPORTER for each in loaded.values())
            if self._plays is None and (reported or self._node.count_publishers(self._program.topic)):
                self._plays = False
            if missing := [name for name in controllers if name not in loaded]:
                awaited = f"{self._list.service_name} to list {', '.join(missing)}"
            elif self.measure(TIMEOUT) is None:
                awaited = f"the arm's positions on {self._states.topic}"
            elif not self.obeyed():
                awaited = "the External Control program to play"
            elif self._switch.service_is_ready():
                return
            else:
                awaited = self._switch.service_name
            self._node.get_logger().info(
                f"waiting for {awaited}", throttle_duration_sec=10.0, skip_first=True
            )
            time.sleep(0.1)

    def switch(self, activate: str, deactivate: str, strict: bool) -> bool:
        """Whether ``activate`` runs afterwards. A strict switch changes both controllers or neither."""
        if not self.obeyed():
            return False
        if strict:
            if activate in (active := self._active()):
                return True
            deactivate *= deactivate in active
        request = SwitchController.Request(
            activate_controllers=[activate],
            deactivate_controllers=[deactivate] if deactivate else [],
            strictness=SwitchController.Request.STRICT if strict else SwitchController.Request.BEST_EFFORT,
            activate_asap=True,
            timeout=to_duration(TIMEOUT),
        )
        return bool(call(self._switch, request, TIMEOUT)) and activate in self._active()

    def measure(self, timeout: float) -> State | None:
        """The next state with finite positions."""
        self._states.drain()
        reader, deadline = StateReader(self._joint_names), time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0:
            state = (taken := self._states.take(left)) and reader.read(taken[0])
            if state and np.isfinite(state.position).all():
                return state
        return None

    def _active(self) -> list[str]:
        return [name for name, each in self._controllers().items() if each.active]

    def _controllers(self) -> dict[str, LoadedController]:
        """Those that are configured."""
        listed = getattr(call(self._list, ListControllers.Request(), TIMEOUT), "controller", ())
        return {each.name: _loaded(each) for each in listed if each.state in ("active", "inactive")}


def survey_driver(namespace: str, manager: str, states_topic: str, needs_description: bool) -> Survey:
    """What the driver in ``namespace`` offers. This only listens and asks, and what is silent stays empty."""
    with ros_context([]):
        node = rclpy.create_node(
            "robodyn_launch", namespace=namespace or None, start_parameter_services=False
        )
        descriptions = Inbox(node, String, "robot_description", LATCHED)
        inbox = Inbox(node, JointState, states_topic, ALL_STATES)
        with spinning(node, Event()):
            if inbox.take(_SILENCE):
                time.sleep(DISCOVERY)
            states = _states([state for state, _ in inbox.drain()])
            description = descriptions.take(_SILENCE * needs_description)
            found = {"actions": _actions(node), **_manager(node, manager), **states}
        node.destroy_node()
    return Survey(description=description[0].data if description else "", states_topic=states_topic, **found)


def _loaded(controller: Any) -> LoadedController:
    active = controller.state == "active"
    return LoadedController(controller.name, active, controller.claimed_interfaces, kind=controller.type)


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
    for each in map(_loaded, listed.controller):
        matters = "JointTrajectoryController" in each.kind or (each.active and each.claimed)
        parameters = _parameters(node, home + each.name) if matters else {}
        controllers.append(
            each._replace(parameters=parameters, version=_version(each.kind.partition("/")[0]))
        )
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
