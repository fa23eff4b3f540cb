"""The drives node: robodyn's plant behind ros2_control's topic-based hardware."""

import time
from threading import Event

from sensor_msgs.msg import JointState

from robodyn_control.nodes.common.inbox import Inbox, prepare_loop
from robodyn_control.nodes.common.messages import COMMANDS, STATES, doubles, seconds, to_stamp
from robodyn_control.nodes.common.node import run_node
from robodyn_control.nodes.common.settings import BATCH_SECONDS
from robodyn_control.nodes.launching.configuration import TOPIC_HARDWARE
from robodyn_sim.drives import SimulatedDrives
from robodyn_sim.nodes.plant import ArmNode
from robodyn_sim.plant import PARAMETERS, default_parameters

_PULL = 0.02
"""The share of a command's earliness by which the cycle moves."""


class DrivesNode(ArmNode):
    """Runs on the wall clock, in phase with the controller_manager, as drives on a fieldbus do.

    The plugin stamps a state when it reads it. Two loops out of phase would repeat and skip states.
    """

    def __init__(self) -> None:
        super().__init__("drives")
        self.declare(PARAMETERS, default_parameters(self.robot, self.given))
        self._drives = SimulatedDrives(self.robot, self.values)
        self.plant = self._drives.plant
        self._commands = Inbox(self, JointState, TOPIC_HARDWARE["joint_commands_topic"], STATES)
        self._states = self.create_publisher(JointState, TOPIC_HARDWARE["joint_states_topic"], COMMANDS)

    def run(self, stop: Event) -> None:
        prepare_loop()
        drives, period = self._drives, self._drives.plant.period
        state = JointState(name=self.robot.joint_names)
        # A state must mean that commands arrive too, and discovery takes its own time for each direction.
        while not (stop.is_set() or self._commands.take(0.1)):
            pass
        due = time.time()
        while not stop.is_set():
            if taken := self._commands.take(due + period / 2 - time.time()):
                message = taken[0]
                drives.command(
                    *(self.ordered(message.name, each) for each in (message.effort, message.position))
                )
                lateness = seconds(message.header.stamp) - due
                if lateness < -period / 2:
                    continue
                due += _PULL * lateness * (lateness < period / 2)
            now = time.time()
            if not -2 * period < now - due < BATCH_SECONDS:
                due = now
            with self.lock:
                self.follow_task(due)
                while due < now + period / 2:
                    drives.step()
                    due += period
            state.header.stamp = to_stamp(due)
            state.position, state.velocity = doubles(drives.position), doubles(drives.velocity)
            state.effort = doubles(drives.plant.measure_torque())
            self._states.publish(state)


def main() -> None:
    run_node(DrivesNode)
