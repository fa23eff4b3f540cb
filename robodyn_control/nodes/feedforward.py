"""The controller node in feed-forward mode, in front of ros2_control's joint_trajectory_controller."""

from collections.abc import Iterator
from threading import Event

from control_msgs.msg import JointTrajectoryControllerState
from sensor_msgs.msg import JointState

from robodyn_control.arrays import Vector
from robodyn_control.modes import State
from robodyn_control.nodes.common.inbox import MAX_AGE, Inbox, StateReader
from robodyn_control.nodes.common.messages import ALL_STATES
from robodyn_control.nodes.common.node import run_node
from robodyn_control.nodes.common.settings import MANAGER_PARAMETERS, TRAJECTORY_CONTROLLER
from robodyn_control.nodes.controller import ControllerNode
from robodyn_control.nodes.links import PointsLink
from robodyn_control.nodes.manager import Manager


class Ros2ControlLink(PointsLink):
    """Activates the stock controller, and reads its ``controller_state``.

    On an effort interface its command is the effort. Where the drives close the loop the command is only a
    part, so the effort comes from ``joint_states``.
    """

    parameters = MANAGER_PARAMETERS
    source = JointTrajectoryControllerState, f"{TRAJECTORY_CONTROLLER}/controller_state"
    destination = f"{TRAJECTORY_CONTROLLER}/joint_trajectory"

    def open(self, stop: Event) -> None:
        super().open(stop)
        self._manager = Manager(self.node, self.values["controller_manager"], self.joint_names)
        self._manager.await_arm([TRAJECTORY_CONTROLLER], stop)
        self._holder = self.values["holding_controller"] or self._manager.holder()
        self._driving = self._was_active = False
        self._command: Vector | None = None
        self._measurements: Inbox | None = None
        self._joints = StateReader(self.joint_names)
        self._measured: list[State] = []

    def take(self, timeout: float) -> Iterator[State]:
        active = self.mode.active
        self._driving &= self._was_active or not active
        self._was_active = active
        # The driver's own controller, if there is one, keeps the arm until this node is activated.
        if not self._driving and (active or not self._holder) and self._manager.obeyed():
            self._driving = self._manager.switch(TRAJECTORY_CONTROLLER, self._holder, strict=True)
            if not self._driving:
                self.node.get_logger().error(
                    f"cannot activate {TRAJECTORY_CONTROLLER}: does another controller have the joints?",
                    throttle_duration_sec=5.0,
                )
        return super().take(timeout)

    def select(self, states: list[State]) -> list[State]:
        """A state gets the effort that led to it."""
        if states[-1].effort_is_command:
            *efforts, self._command = self._command, *(state.effort for state in states)
        else:
            self._read_measurements()
            efforts = [self._measured_effort(state.time) for state in states]
        return super().select([each._replace(effort=u) for each, u in zip(states, efforts, strict=True)])

    def _read_measurements(self) -> None:
        if self._measurements is None:
            self._measurements = Inbox(self.node, JointState, "joint_states", ALL_STATES, raw=True)
        self._measured += filter(None, (self._joints.read(data) for data, _ in self._measurements.drain()))
        del self._measured[: -ALL_STATES.depth]

    def _measured_effort(self, time: float) -> Vector | None:
        measured, due = self._measured, time + 0.5 / self.values["rate"]
        while len(measured) > 1 and measured[1].time < due:
            del measured[0]
        return measured[0].effort if measured and abs(measured[0].time - time) < MAX_AGE else None


def main() -> None:
    run_node(lambda: ControllerNode("feedforward", Ros2ControlLink))
