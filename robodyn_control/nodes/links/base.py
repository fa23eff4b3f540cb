"""What every link does, and torque mode's."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from threading import Event
from typing import Any, ClassVar

import numpy as np
from rclpy.publisher import Publisher
from sensor_msgs.msg import JointState

from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError
from robodyn_control.modes import Mode, State
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.joints import StateAssembler
from robodyn_control.nodes.common.messages import COMMANDS, STATES
from robodyn_control.nodes.common.node import RobotNode
from robodyn_control.nodes.common.settings import split_names
from robodyn_control.nodes.common.timing import Timing
from robodyn_control.nodes.common.wire import CommandWriter, StateReader
from robodyn_control.nodes.goals.executor import Executor
from robodyn_control.parameters import Parameter


class Link(ABC):
    """States in, commands out. The node's main thread makes every call, and never holds the mode's lock."""

    parameters: ClassVar[tuple[Parameter, ...]] = ()
    """What the node declares for this link."""
    in_loop: ClassVar[bool] = False
    """Whether the arm waits for an answer to each state."""
    takes_goals: ClassVar[bool] = True
    states: Inbox
    commands: Publisher | None = None
    """None where they go to an action."""

    def __init__(self, node: RobotNode, mode: Mode) -> None:
        self.node, self.mode, self.values = node, mode, node.values
        self.joint_names = mode.robot.joint_names
        self.timing = Timing(node.values["rate"], self.in_loop)
        self.assembler = StateAssembler(self.joint_names)

    def open(self, stop: Event) -> Executor:
        """Wait for the arm, or for ``stop``, and return what executes goals on it."""
        return Executor(self.mode, self.values)

    @abstractmethod
    def subscribe(self) -> None:
        """Subscribe to ``states``. This comes last, so that a driver that sees it gets an answer at once."""

    @abstractmethod
    def take(self, timeout: float) -> Iterable[State]:
        """The states that have come, oldest first; none after ``timeout`` seconds."""

    @abstractmethod
    def send(self, output: Any) -> None:
        """Publish what ``Mode.update`` has returned."""

    def close(self) -> None:  # noqa: B027
        """Called after the last command."""


class TorqueLink(Link):
    """``joint_states`` in, and ``torque_command`` out for each."""

    in_loop = True
    commands: Publisher

    def __init__(self, node: RobotNode, mode: Mode) -> None:
        super().__init__(node, mode)
        names, order = self.joint_names, split_names(self.values["command_joints"])
        if order and sorted(order) != sorted(names):
            raise ParameterError(f"command_joints must list each of {', '.join(names)} once")
        self._reader, self._writer = StateReader(), CommandWriter(names, order)
        self._scale = scale if np.any((scale := self.values["effort_scale"]) != 1) else None
        self._unanswered: tuple[State, int] | None = None
        self.commands = node.create_publisher(self._writer.kind, "torque_command", COMMANDS)

    def subscribe(self) -> None:
        self.states = Inbox(self.node, JointState, "joint_states", STATES, raw=True)

    def take(self, timeout: float) -> Iterable[State]:
        self._unanswered = None
        if (taken := self.states.take(timeout)) and (fields := self._reader.read(taken[0])):
            stamp, names, position, velocity, effort = fields
            velocity = velocity if self.values["use_velocity"] else velocity[:0]
            if state := self.assembler.add(stamp, names, position, velocity, effort):
                self._unanswered = state, taken[1]
                return (state,)
        return ()

    def send(self, output: Vector) -> None:
        effort = output if self._scale is None else output / self._scale
        self.commands.publish(self._writer.write(self._reader.stamp, effort))
        if self._unanswered:
            state, arrival = self._unanswered
            self.timing.record(state.time, 1e-9 * (time.time_ns() - arrival), output, state.effort)
