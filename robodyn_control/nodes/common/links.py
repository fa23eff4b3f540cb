"""Links: the topics between a mode and its arm. The node is the same for all of them."""

import math
import time
from abc import ABC, abstractmethod
from threading import Event
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from rclpy.publisher import Publisher
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError, RobodynError
from robodyn_control.modes import Points, State
from robodyn_control.modes.feedforward import FeedforwardMode
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.joints import StateAssembler
from robodyn_control.nodes.common.messages import ALL_STATES, COMMANDS, STATES
from robodyn_control.nodes.common.settings import split_names
from robodyn_control.nodes.common.timing import Timing
from robodyn_control.nodes.common.trajectory_messages import write_points
from robodyn_control.nodes.common.wire import CommandWriter, StateReader, StockReader, StockState
from robodyn_control.parameters import Parameter
from robodyn_control.trajectories.waypoints import Waypoints

if TYPE_CHECKING:
    from robodyn_control.nodes.controller import ControllerNode

STOCK_STATES, STOCK_POINTS = "stock_controller/state", "stock_controller/joint_trajectory"
BATCH = 0.02
"""Seconds for which states gather, where robodyn is outside the loop. Waking for each costs twice the CPU."""
BACKLOG = 0.1
"""Seconds of states that feed-forward mode still works through. A node that is short of CPU would otherwise
fall ever further behind, and let its points run out."""
_LONGEST_BACKLOG = 60.0
"""Seconds. A longer step between the stamps of one batch is a clock that was set."""


def take_batch(inbox: Inbox, gather: bool, timeout: float) -> list[tuple[Any, int]]:
    """All that has come, after ``BATCH`` seconds if ``gather``; waits up to ``timeout`` for the first."""
    arrivals: list[tuple[Any, int]] = []
    while True:
        began = time.monotonic()
        time.sleep(BATCH if gather else 0.0)
        while len(arrivals) < ALL_STATES.depth and (taken := inbox.take(0 if arrivals else timeout)):
            arrivals.append(taken)
        # If this process was held up meanwhile, the newest states are still in its socket.
        held_up = gather and time.monotonic() - began > timeout + 2 * BATCH
        if not (held_up and 0 < len(arrivals) < ALL_STATES.depth):
            return arrivals


class Link(ABC):
    """States in, commands out. The node's main thread makes every call, and never holds the mode's lock."""

    parameters: ClassVar[tuple[Parameter, ...]] = ()
    """What the node declares for this link."""
    waits: ClassVar[bool] = False
    """Whether it has an ``open``, which needs the node to spin."""
    states: Inbox
    commands: Publisher | None = None
    """None where they go to an action."""
    timing: Timing

    def __init__(self, node: "ControllerNode") -> None:
        self.node, self.mode, self.values = node, node.mode, node.values
        self.joint_names = node.robot.joint_names
        self._taken = time.monotonic()

    def open(self, stop: Event) -> None:  # noqa: B027
        """Wait for the arm, or for ``stop``. The node's lifecycle starts afterwards."""

    @abstractmethod
    def subscribe(self) -> None:
        """Subscribe to ``states``. This comes last, so that a driver that sees it gets an answer at once."""

    @abstractmethod
    def take(self, timeout: float) -> list[State]:
        """The states that have come, oldest first; none after ``timeout`` seconds."""

    @abstractmethod
    def send(self, output: Any) -> None:
        """Publish what ``Mode.update`` has returned."""

    def add(self, start: float, waypoints: Waypoints | None) -> None:
        """A trajectory from the node's topic, or None to brake. The callbacks' thread calls this."""
        if waypoints:
            self.mode.add(start, waypoints)
        else:
            self.mode.stop()

    def dated(self, state: State, newest: State) -> State:
        """``state``, with how far the present has gone past it."""
        if self.timing.in_loop:
            return state
        # A plant in lockstep waits for the node, which is then never behind.
        waited = time.monotonic() - self._taken if self.values["batch_states"] else 0.0
        backlog = min(max(newest.time - state.time, 0.0), _LONGEST_BACKLOG) + waited
        return state._replace(backlog=backlog, superseded=state is not newest)

    def review(self) -> None:  # noqa: B027
        """Called after each ``take``, once the mode has had the states."""

    def missing(self) -> list[str]:
        """The joints that the states lack."""
        return list(self.joint_names)

    def close(self) -> None:  # noqa: B027
        """Called after the last command."""


class TorqueLink(Link):
    """``joint_states`` in, and ``torque_command`` out for each."""

    commands: Publisher

    def __init__(self, node: "ControllerNode") -> None:
        super().__init__(node)
        names, values = self.joint_names, self.values
        order = split_names(values["command_joints"])
        if order and sorted(order) != sorted(names):
            raise ParameterError(f"command_joints must list each of {', '.join(names)} once")
        self._reader, self._writer = StateReader(), CommandWriter(names, order)
        self._assembler = StateAssembler(names)
        self._scale = values["effort_scale"] if np.any(values["effort_scale"] != 1) else None
        self._unanswered: tuple[State, int] | None = None
        self.commands = node.create_publisher(self._writer.kind, "torque_command", COMMANDS)
        self.timing = Timing(values["rate"])

    def subscribe(self) -> None:
        self.states = Inbox(self.node, JointState, "joint_states", STATES, raw=True)

    def take(self, timeout: float) -> list[State]:
        self._unanswered = None
        if (taken := self.states.take(timeout)) and (fields := self._reader.read(taken[0])):
            stamp, names, position, velocity, effort = fields
            velocity = velocity if self.values["use_velocity"] else velocity[:0]
            if state := self._assembler.add(stamp, names, position, velocity, effort):
                self._unanswered = state, taken[1]
                return [state]
        return []

    def send(self, output: Vector) -> None:
        effort = output if self._scale is None else output / self._scale
        self.commands.publish(self._writer.write(self._reader.stamp, effort))
        if self._unanswered:
            state, arrival = self._unanswered
            self.timing.record(state.time, 1e-9 * (time.time_ns() - arrival), output, state.effort)

    def missing(self) -> list[str]:
        return self._assembler.missing()


class PointsLink(Link):
    """A stock controller's states in, and its trajectories out, all in standard messages.

    A state is a ``JointTrajectory`` of two points: the measurement with its effort, and the reference.
    """

    state_type: ClassVar[type] = JointTrajectory
    topics: ClassVar[tuple[str, str]] = STOCK_STATES, STOCK_POINTS
    commands: Publisher
    mode: FeedforwardMode

    def __init__(self, node: "ControllerNode") -> None:
        super().__init__(node)
        self.commands = node.create_publisher(JointTrajectory, self.topics[1], 1)
        self.timing = Timing(self.values["rate"], in_loop=False)
        self._stock = StockReader(self.state_type)

    def subscribe(self) -> None:
        self.states = Inbox(self.node, self.state_type, self.topics[0], ALL_STATES, raw=True)

    def take(self, timeout: float) -> list[State]:
        batch = take_batch(self.states, self.values["batch_states"], timeout)
        arrivals = [(report, arrival) for data, arrival in batch if (report := self._stock.read(data))]
        self._taken = time.monotonic()
        # Points that nobody hears would be taken for sent.
        if not arrivals or not self.commands.get_subscription_count():
            return []
        if arrivals[-1][0].names != tuple(self.joint_names):
            raise RobodynError(f"{self.states.topic} must list the joints {', '.join(self.joint_names)}")
        reports, now = [report for report, _ in arrivals], time.time_ns()
        for report, arrival in arrivals:
            self.timing.record(report.time, 1e-9 * (now - arrival))
        states = list(map(self._state, reports, self.efforts(reports)))
        if self.values["batch_states"]:
            # The oldest stays, since its backlog tells the mode that the gap is this node's.
            del states[1 : -math.ceil(BACKLOG * self.values["rate"])]
        return states

    def efforts(self, reports: list[StockState]) -> list[Any]:
        """The effort that led to each state, in the drives' units; empty where it is unknown."""
        return [report.effort for report in reports]

    def _state(self, report: StockState, effort: Any) -> State:
        return State(
            report.time,
            report.position,
            report.velocity if self.values["use_velocity"] else None,
            self.values["effort_scale"] * effort if len(effort) == len(self.joint_names) else None,
            report.reference,
            effort_is_command=self.state_type is not JointTrajectory and not report.commands_position,
        )

    def send(self, output: Points) -> None:
        if output.effort is not None:
            output = output._replace(effort=output.effort / self.values["effort_scale"])
        self.commands.publish(write_points(self.joint_names, output))
