"""The watchdog node: gives the arm to a holding controller whenever the torque commands stop.

ForwardCommandController has no timeout, so it would apply a dead controller's last torque for ever.
"""

import time
from threading import Event

import numpy as np
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.nodes.common.handover import CommandGate, stopping_points
from robodyn_control.nodes.common.inbox import Inbox, prepare_loop
from robodyn_control.nodes.common.messages import STATES, write_trajectory
from robodyn_control.nodes.common.node import RobotNode, run_node
from robodyn_control.nodes.common.settings import (
    DISCOVERY,
    EFFORT_CONTROLLER,
    POLL,
    TRAJECTORY_CONTROLLER,
    WATCHDOG_PARAMETERS,
)
from robodyn_control.nodes.manager import Manager
from robodyn_msgs.msg import ControllerStatus


class WatchdogNode(RobotNode):
    def __init__(self) -> None:
        super().__init__("watchdog")
        self.declare(WATCHDOG_PARAMETERS)
        self._holder = self.values["holding_controller"] or TRAJECTORY_CONTROLLER
        self._manager = Manager(self, self.values["controller_manager"], self.robot.joint_names)
        self._gate = CommandGate(self.values["watchdog.timeout"])
        # Best effort, so that a frozen watchdog cannot hold up the controller's publisher.
        self._commands = Inbox(self, Float64MultiArray, "torque_command", STATES, raw=True)
        self._statuses = Inbox(self, ControllerStatus, "controller/status", STATES)
        self._stops = self.create_publisher(JointTrajectory, f"{TRAJECTORY_CONTROLLER}/joint_trajectory", 1)
        self._lifecycle = self.create_client(ChangeState, "controller/change_state")
        self._asked = -DISCOVERY
        self._to_activate = self.values["watchdog.activate"]

    def run(self, stop: Event) -> None:
        self._manager.await_arm([self._holder, EFFORT_CONTROLLER], stop)
        if stop.is_set():
            return
        self._holder = self._manager.holder() or self._holder
        prepare_loop()
        self._hold(stop)
        self.get_logger().info(f"{self._holder} holds the arm until the controller is activated")
        try:
            while not stop.is_set():
                self._step(stop)
                time.sleep(POLL)
        finally:
            if self._gate.open:
                self._hold(stop)

    def _step(self, stop: Event) -> None:
        gate = self._gate
        if not self._manager.obeyed():
            self._sit_out(stop)
        # The time is read first, so that a pause of this process cannot pass for one of the controller.
        now = time.monotonic()
        if self._commands.drain():
            gate.record_command(time.monotonic())
        for status, _ in (heard := self._statuses.drain()):
            gate.record_status(status.active)
            self._to_activate &= not (status.active or status.cycles)
        gate.timeout, was_open = self.values["watchdog.timeout"], gate.open
        if gate.update(now) and not was_open:
            if self._manager.switch(EFFORT_CONTROLLER, self._holder, strict=True):
                self.get_logger().info("the controller drives the arm")
                return
            gate.close(f"the controller_manager did not activate {EFFORT_CONTROLLER}")
            was_open = True
        if was_open and not gate.open:
            self._hold(stop)
            self.get_logger().warning(f"{gate.reason}: {self._holder} holds the arm")
        if heard and gate.stale:
            message = "the controller is not driving the arm: deactivating it. Activate it to resume"
            self.get_logger().warning(message, throttle_duration_sec=DISCOVERY)
            self._request(Transition.TRANSITION_DEACTIVATE)
        elif heard and gate.waiting:
            message = f"the controller is active, but nothing comes on {self._commands.topic}: still holding"
            self.get_logger().warning(message, throttle_duration_sec=5.0, skip_first=True)
        elif heard and self._to_activate:
            self._request(Transition.TRANSITION_ACTIVATE)

    def _sit_out(self, stop: Event) -> None:
        """The driver restarts its controllers with its program, so by then no torque may come any more."""
        self.get_logger().warning("the arm's program has stopped: deactivating the controller")
        self._gate.close("the arm's program has stopped")
        while not (stop.is_set() or self._manager.obeyed()):
            if (status := self._statuses.take(POLL)) and status[0].active:
                self._request(Transition.TRANSITION_DEACTIVATE)
        self._hold(stop)

    def _hold(self, stop: Event) -> None:
        while not self._manager.switch(self._holder, EFFORT_CONTROLLER, strict=False):
            if not self._manager.obeyed():
                return
            if stop.is_set():
                self.get_logger().warning(
                    f"exiting, and the controller_manager has not activated {self._holder}"
                )
                return
            self.get_logger().fatal(
                f"cannot activate {self._holder}, so the last torque may still act: stop the arm",
                throttle_duration_sec=1.0,
            )
            time.sleep(POLL)
        # By itself the stock controller would stop dead, and carry the arm's weight only once it has sagged.
        if self._holder == TRAJECTORY_CONTROLLER and (state := self._manager.measure(0.1)):
            velocity = np.zeros(self.robot.joints) if state.velocity is None else state.velocity
            gravity = not self.values["gravity_compensated"]
            points = stopping_points(self.robot, state.position, velocity, gravity)
            points = points._replace(effort=points.effort / self.values["effort_scale"])
            self._stops.publish(write_trajectory(self.robot.joint_names, 0.0, points))

    def _request(self, transition: int) -> None:
        if time.monotonic() - self._asked > DISCOVERY and self._lifecycle.service_is_ready():
            self._asked = time.monotonic()
            self._lifecycle.call_async(ChangeState.Request(transition=Transition(id=transition)))


def main() -> None:
    run_node(WatchdogNode)
