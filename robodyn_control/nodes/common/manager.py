"""Switching the controllers of ros2_control. Call this from a node's own thread, never from a callback."""

import time
from collections.abc import Sequence
from threading import Event
from typing import Any

import numpy as np
from controller_manager_msgs.srv import ListControllers, SwitchController
from rclpy.client import Client
from rclpy.node import Node
from sensor_msgs.msg import JointState

from robodyn_control.modes import State
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.joints import StateAssembler
from robodyn_control.nodes.common.messages import STATES, seconds
from robodyn_control.nodes.common.trajectory_messages import to_duration

TIMEOUT = 1.0
"""Seconds to wait for an answer."""


class Manager:
    def __init__(self, node: Node, name: str, joint_names: Sequence[str]) -> None:
        self._node, self._joint_names = node, joint_names
        self._switch = node.create_client(SwitchController, f"{name}/switch_controller")
        self._list = node.create_client(ListControllers, f"{name}/list_controllers")
        self._states = Inbox(node, JointState, "joint_states", STATES)

    def await_arm(self, controllers: Sequence[str], stop: Event) -> None:
        """Return once the controllers are loaded and the arm reports its pose, or ``stop`` is set."""
        while not stop.is_set():
            states = self._controller_states()
            if missing := [name for name in controllers if states.get(name) not in ("active", "inactive")]:
                awaited = f"{self._list.service_name} to list {', '.join(missing)}"
            elif self.measure(TIMEOUT) is None:
                awaited = f"the arm's positions on {self._states.topic}"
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
        return bool(_call(self._switch, request)) and self._controller_states().get(activate) == "active"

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
        response = _call(self._list, ListControllers.Request())
        return {controller.name: controller.state for controller in response.controller} if response else {}


def _call(client: Client, request: Any) -> Any:
    return client.call(request, timeout_sec=TIMEOUT) if client.service_is_ready() else None
