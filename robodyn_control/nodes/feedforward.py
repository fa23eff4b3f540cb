"""The controller node in feed-forward mode, in front of ros2_control's joint_trajectory_controller."""

from threading import Event
from typing import Any

from control_msgs.msg import JointTrajectoryControllerState
from sensor_msgs.msg import JointState

from robodyn_control.hardware.settings import MANAGER_PARAMETERS, TRAJECTORY_CONTROLLER
from robodyn_control.modes import State
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.joints import StateAssembler
from robodyn_control.nodes.common.links import PointsLink
from robodyn_control.nodes.common.manager import Manager
from robodyn_control.nodes.common.messages import ALL_STATES
from robodyn_control.nodes.common.running import run_node
from robodyn_control.nodes.common.wire import StateReader, StockState
from robodyn_control.nodes.controller import ControllerNode

_STALE = 0.02
"""Seconds. A measured effort that is older than this says nothing of the present state."""


class Ros2ControlLink(PointsLink):
    """Activates the stock controller, and reads its ``controller_state``.

    On an effort interface its command is the effort. Where the drives close the loop the command is only a
    part, so the effort comes from ``joint_states``.
    """

    parameters = MANAGER_PARAMETERS
    waits = True
    state_type = JointTrajectoryControllerState
    topics = f"{TRAJECTORY_CONTROLLER}/controller_state", f"{TRAJECTORY_CONTROLLER}/joint_trajectory"

    def __init__(self, node: ControllerNode) -> None:
        super().__init__(node)
        self._manager = Manager(node, self.values["controller_manager"], self.joint_names)
        self._driving = self._was_active = False
        self._command: Any = ()
        self._measurements: Inbox | None = None
        self._reader, self._assembler = StateReader(), StateAssembler(self.joint_names)
        self._measured: list[State] = []

    def open(self, stop: Event) -> None:
        self._manager.await_arm([TRAJECTORY_CONTROLLER], stop)

    def take(self, timeout: float) -> list[State]:
        holder, active = self.values["holding_controller"], self.mode.active
        self._driving &= self._was_active or not active
        self._was_active = active
        # The driver's own controller, if one is named, keeps the arm until this node is activated.
        if not self._driving and (active or not holder):
            self._driving = self._manager.switch(TRAJECTORY_CONTROLLER, holder, strict=True)
            if not self._driving:
                self.node.get_logger().error(
                    f"cannot activate {TRAJECTORY_CONTROLLER}: does another controller have the joints?",
                    throttle_duration_sec=5.0,
                )
        return super().take(timeout)

    def efforts(self, reports: list[StockState]) -> list[Any]:
        if reports[-1].commands_position:
            self._read_measurements()
            return [self._measured_effort(report.time) for report in reports]
        *before, self._command = self._command, *(report.effort for report in reports)
        return before

    def _read_measurements(self) -> None:
        if self._measurements is None:
            self._measurements = Inbox(self.node, JointState, "joint_states", ALL_STATES, raw=True)
        while taken := self._measurements.take():
            if (fields := self._reader.read(taken[0])) and (state := self._assembler.add(*fields)):
                self._measured.append(state)
        del self._measured[: -ALL_STATES.depth]

    def _measured_effort(self, time: float) -> Any:
        measured, due = self._measured, time + 0.5 / self.values["rate"]
        while len(measured) > 1 and measured[1].time < due:
            del measured[0]
        fresh = measured and abs(measured[0].time - time) < _STALE and measured[0].effort is not None
        return measured[0].effort if fresh else ()


def main() -> None:
    run_node(lambda: ControllerNode("feedforward", Ros2ControlLink))
