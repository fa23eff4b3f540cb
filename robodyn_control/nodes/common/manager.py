"""Switching the controllers of ros2_control. Call this from a node's own thread, never from a callback."""

import time
from collections.abc import Sequence
from threading import Event
from typing import Any

import numpy as np
from controller_manager_msgs.srv import ListControllers, SwitchController
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool

from robodyn_control.modes import State
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.joints import StateAssembler
from robodyn_control.nodes.common.messages import LATCHED, STATES, seconds, to_duration
from robodyn_control.nodes.common.running import call
from robodyn_control.nodes.common.settings import EFFORT_CONTROLLER, TRAJECTORY_CONTROLLER

TIMEOUT = 1.0
"""Seconds to wait for an answer."""
_PROGRAM, _PROGRAMS_REPORTER = (
    "io_and_status_controller/robot_program_running",
    "ur_controllers/GPIOController",
)
"""A UR acts on commands only while its External Control program plays, and then on the current one."""


class Manager:
    def __init__(self, node: Node, name: str, joint_names: Sequence[str]) -> None:
        self._node, self._joint_names = node, joint_names
        self._switch = node.create_client(SwitchController, f"{name}/switch_controller")
        self._list = node.create_client(ListControllers, f"{name}/list_controllers")
        self._states = Inbox(node, JointState, "joint_states", STATES)
        self._program = Inbox(node, Bool, name[: name.rfind("/") + 1] + _PROGRAM, LATCHED)
        self._plays: bool | None = None
        """None on an arm that has no such program."""

    def obeyed(self) -> bool:
        """Whether the arm acts on commands. While it does not, an active controller would wind up."""
        while taken := self._program.take():
            self._plays = taken[0].data
        return self._plays is not False

    def holder(self) -> str:
        """The driver's active controller that has the arm; empty if there is none."""
        for each in self._controllers():
            claims = any(name.rpartition("/")[0] in self._joint_names for name in each.claimed_interfaces)
            if (
                claims
                and each.state == "active"
                and each.name not in (EFFORT_CONTROLLER, TRAJECTORY_CONTROLLER)
            ):
                return each.name
        return ""

    def await_arm(self, controllers: Sequence[str], stop: Event) -> None:
        """Return once the controllers are loaded, and the arm reports its pose and obeys; or on ``stop``."""
        while not stop.is_set():
            states = self._controller_states()
            reported = any(each.type == _PROGRAMS_REPORTER for each in self._controllers())
            if self._plays is None and (reported or self._node.count_publishers(self._program.topic)):
                self._plays = False
            if missing := [name for name in controllers if states.get(name) not in ("active", "inactive")]:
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
            states = self._controller_states()
            if states.get(activate) == "active":
                return True
            deactivate *= states.get(deactivate) == "active"
        request = SwitchController.Request(
            activate_controllers=[activate],
            deactivate_controllers=[deactivate] if deactivate else [],
            strictness=SwitchController.Request.STRICT if strict else SwitchController.Request.BEST_EFFORT,
            activate_asap=True,
            timeout=to_duration(TIMEOUT),
        )
        return (
            bool(call(self._switch, request, TIMEOUT)) and self._controller_states().get(activate) == "active"
        )

    def measure(self, timeout: float) -> State | None:
        """The next state with finite positions."""
        while self._states.take():
            pass
        assembler, deadline = StateAssembler(self._joint_names), time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0:
            if taken := self._states.take(left):
                message = taken[0]
                state = assembler.add(
                    seconds(message.header.stamp), message.name, message.position, message.velocity, []
                )
                if state and np.isfinite(state.position).all():
                    return state
        return None

    def _controller_states(self) -> dict[str, str]:
        return {controller.name: controller.state for controller in self._controllers()}

    def _controllers(self) -> list[Any]:
        response = call(self._list, ListControllers.Request(), TIMEOUT)
        return response.controller if response else []
