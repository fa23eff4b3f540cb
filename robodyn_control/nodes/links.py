"""Links: the topics between each mode and its arm. The controller node is the same for all of them."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from threading import Event
from typing import Any, ClassVar

import numpy as np
from rclpy.publisher import Publisher
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError, TrajectoryError
from robodyn_control.modes import Mode, Points, State
from robodyn_control.modes.position import PositionMode
from robodyn_control.modes.stream import StreamMode
from robodyn_control.nodes.common import messages
from robodyn_control.nodes.common.inbox import CommandWriter, Inbox, StateReader
from robodyn_control.nodes.common.node import RobotNode
from robodyn_control.nodes.common.settings import (
    BATCH_SECONDS,
    DISCOVERY,
    DRIVER_PARAMETERS,
    POLL,
    split_names,
)
from robodyn_control.nodes.common.timing import Timing
from robodyn_control.nodes.goals.driver import Driver, Port
from robodyn_control.nodes.goals.executor import Executor
from robodyn_control.parameters import Parameter
from robodyn_control.trajectories.buffer import MAX_LEAD
from robodyn_control.trajectories.waypoints import read_waypoints

BATCH = 0.02
"""Seconds for which states gather. Waking for each costs twice the CPU."""
_SOON = 0.1
"""Seconds. A single point that is due sooner is one of a stream; to a later one, the arm moves on a line."""
_SILENT = 2.0
"""Seconds with nothing sent, after which someone else may have moved the arm, so its command is not known."""


class Link(ABC):
    """States in, commands out. The node's main thread calls all but ``follow``, without the mode's lock."""

    parameters: ClassVar[tuple[Parameter, ...]] = ()
    """What the node declares for this link."""
    in_loop: ClassVar[bool] = False
    """Whether the arm waits for an answer to each state."""
    takes_goals: ClassVar[bool] = True
    source: tuple[type, str] = JointState, "joint_states"
    commands: Publisher | None = None
    """None where they go to an action."""

    def __init__(self, node: RobotNode, mode: Mode) -> None:
        self.node, self.mode, self.values = node, mode, node.values
        self.joint_names = mode.robot.joint_names
        self.timing = Timing(node.values["rate"], self.in_loop)
        self.goals = Executor(mode, node.values)

    @abstractmethod
    def open(self, stop: Event) -> None:
        """Make the publishers, and wait for the arm or for ``stop``."""

    def subscribe(self) -> None:
        """This comes last, so that a driver that sees the subscription gets an answer at once."""
        self.reader = StateReader(self.joint_names, self.source[0])
        qos = messages.STATES if self.in_loop else messages.ALL_STATES
        self.states = Inbox(self.node, *self.source, qos, raw=True)

    @abstractmethod
    def take(self, timeout: float) -> Iterable[State]:
        """The states that have come, oldest first; none after ``timeout`` seconds."""

    @abstractmethod
    def send(self, output: Any) -> None:
        """Publish what ``Mode.update`` has returned."""

    def follow(self, start: float, names: Sequence[str], times: Any, *rows: Any) -> None:
        """Take the fields of a trajectory from the topic. Raises ``TrajectoryError``, and changes nothing."""
        self.goals.add(start, read_waypoints(self.mode.robot, names, times, *rows))


class TorqueLink(Link):
    """``joint_states`` in, and ``torque_command`` out for each."""

    in_loop = True

    def open(self, stop: Event) -> None:
        names, order = self.joint_names, split_names(self.values["command_joints"])
        if order and sorted(order) != sorted(names):
            raise ParameterError(f"command_joints must list each of {', '.join(names)} once")
        self._writer = CommandWriter(names, order)
        self._scale = scale if np.any((scale := self.values["effort_scale"]) != 1) else None
        self._unanswered: tuple[State, int] | None = None
        self.commands = self.node.create_publisher(self._writer.kind, "torque_command", messages.COMMANDS)
        self._publish = self.commands.handle.publish_raw

    def take(self, timeout: float) -> Iterable[State]:
        self._unanswered = None
        if not ((taken := self.states.take(timeout)) and (state := self.reader.read(taken[0]))):
            return ()
        self._unanswered = state, taken[1]
        ignored = state.velocity is not None and not self.values["use_velocity"]
        return (state._replace(velocity=None) if ignored else state,)

    def send(self, output: Vector) -> None:
        effort = output if self._scale is None else output / self._scale
        self._publish(self._writer.write(self.reader.stamp, effort))
        if self._unanswered:
            state, arrival = self._unanswered
            self.timing.record(state.time, 1e-9 * (time.time_ns() - arrival), output, state.effort)


class StockLink(Link):
    """To a stock controller, which closes the loop itself. States are read in batches."""

    source: tuple[type, str] = JointTrajectory, messages.STOCK_STATES

    def take(self, timeout: float) -> Iterator[State]:
        """Each state's backlog is as of when it is asked for."""
        # A plant in lockstep waits for the node, which is then never behind.
        real_time, batch = self.values["batch_states"], self._batch(timeout)
        taken, now, states = time.monotonic(), time.time_ns(), []
        # With more in one turn, a node that is short of CPU would fall ever further behind.
        most = math.ceil(BATCH_SECONDS * self.values["rate"])
        kept = self.shed(batch, most) if real_time and len(batch) > most + 1 else batch
        self.timing.missed += len(batch) - len(kept)
        for data, arrival in kept:
            if kept is not batch:
                self.timing.restart()
            if state := self.reader.read(data):
                self.timing.record(state.time, 1e-9 * (now - arrival))
                states.append(state)
        for state in (states := self.select(states) if states else []):
            backlog = min(max(states[-1].time - state.time, 0.0), MAX_LEAD)
            backlog += real_time * (time.monotonic() - taken)
            yield state._replace(backlog=backlog, superseded=state is not states[-1])

    @abstractmethod
    def select(self, states: list[State]) -> list[State]:
        """What the mode is to get of a batch."""

    def shed(self, batch: list[Any], most: int) -> list[Any]:
        """About ``most`` of a longer batch: evenly spaced, and ending with the newest."""
        return batch[:: -math.ceil(len(batch) / most)][::-1]

    def _batch(self, timeout: float) -> list[tuple[Any, int]]:
        """All that has come; waits up to ``timeout`` for the first."""
        began, gather = time.monotonic(), self.values["batch_states"]
        time.sleep(BATCH * gather)
        arrivals = [first, *self.states.drain()] if (first := self.states.take(timeout)) else []
        if gather and time.monotonic() - began > timeout + 2 * BATCH:
            # This process was held up meanwhile, so the newest states are still in its socket.
            time.sleep(BATCH)
            arrivals += self.states.drain()
        return arrivals


class PointsLink(StockLink):
    """Feed-forward mode's: points with an effort go to ``destination``."""

    destination = messages.STOCK_POINTS
    commands: Publisher

    def open(self, stop: Event) -> None:
        self.commands = self.node.create_publisher(JointTrajectory, self.destination, 1)

    def select(self, states: list[State]) -> list[State]:
        # Points that nobody hears would be taken for sent.
        if not self.commands.get_subscription_count():
            return []
        scale, sensed = self.values["effort_scale"], self.values["use_velocity"]
        return [
            state._replace(
                velocity=state.velocity if sensed else None,
                effort=None if state.effort is None else scale * state.effort,
            )
            for state in states
        ]

    def shed(self, batch: list[Any], most: int) -> list[Any]:
        """Learning needs every torque. The oldest state tells the mode that the gap is this node's."""
        return [batch[0], *batch[-most:]]

    def send(self, output: Points) -> None:
        assert output.effort is not None
        output = output._replace(effort=output.effort / self.values["effort_scale"])
        self.commands.publish(messages.write_points(self.joint_names, output))


class TopicPort:
    """A trajectory topic. It gives no answer and takes no tolerance, and a newer trajectory always wins."""

    driver: Driver
    answers = False

    def __init__(self, publisher: Publisher) -> None:
        self.publisher = publisher

    def obstacle(self) -> str:
        return "" if self.publisher.get_subscription_count() else f"nothing hears {self.publisher.topic_name}"

    def send(self, number: int, names: list[str], stamp: float, points: Points, tolerance: Vector) -> None:
        message = messages.write_trajectory(names, stamp, points)
        if (wait := self.driver.clearance(number)) is not None:
            time.sleep(wait)
            self.publisher.publish(message)

    def cancel(self) -> None:
        """Drivers differ in what an empty trajectory means, so nothing is sent."""


class DriverLink(StockLink):
    """Relays goals, and serves ``~/excite``. With no driver named, the simulated plant is one."""

    parameters = DRIVER_PARAMETERS
    mode: PositionMode

    def open(self, stop: Event) -> None:
        values, action, topic = self.values, self.values["action"], self.values["trajectory_topic"]
        if action and not topic:
            if not find_spec("control_msgs"):
                raise ParameterError("action needs the package control_msgs; a trajectory_topic does not")
            from robodyn_control.nodes.goals.action import ActionPort

            port: Port = ActionPort(self.node, action)
        else:
            self.commands = self.node.create_publisher(JointTrajectory, topic or messages.STOCK_POINTS, 1)
            port = TopicPort(self.commands)
        while not stop.is_set() and (obstacle := port.obstacle()):
            self.node.get_logger().info(f"waiting: {obstacle}", throttle_duration_sec=10.0, skip_first=True)
            time.sleep(POLL)
        if topic or action:
            self.source = self._find_states(topic or action, stop)
        self._driver = Driver(self.mode, values, port, reports_reference=self.source[0] is not JointState)
        self.goals = Executor(self.mode, values, self._driver)
        self.node.serve(Trigger, "~/excite", lambda _: f"moving for {self.goals.excite():g} s")

    def select(self, states: list[State]) -> list[State]:
        return [state._replace(velocity=None, effort=None) for state in states]

    def take(self, timeout: float) -> Iterator[State]:
        return map(self._driver.completed, super().take(timeout))

    def send(self, output: Points) -> None:
        self._driver.forward(output)

    def _find_states(self, name: str, stop: Event) -> tuple[type, str]:
        topic = name[: name.rfind("/") + 1] + "controller_state"
        deadline = time.monotonic() + DISCOVERY
        while find_spec("control_msgs") and not stop.is_set() and time.monotonic() < deadline:
            if self.node.count_publishers(self.node.resolve_topic_name(topic)):
                from control_msgs.msg import JointTrajectoryControllerState

                return JointTrajectoryControllerState, topic
            time.sleep(POLL)
        self.node.get_logger().info(f"nothing publishes {topic}, so the command is taken to be what was sent")
        return JointState, "joint_states"


class StreamLink(StockLink):
    """It is silent until a target comes, and while the command rests, so the driver's controller holds.

    Those of ``command_joints`` that the robot lacks pass through.
    """

    parameters = DRIVER_PARAMETERS
    takes_goals = False
    mode: StreamMode
    commands: Publisher

    def open(self, stop: Event) -> None:
        self.mode.connect(background=True)
        values = self.values
        self._order = split_names(values["command_joints"]) or self.joint_names
        if len({*self._order}) < len(self._order) or {*self.joint_names} - {*self._order}:
            raise ParameterError(f"command_joints must list each of {', '.join(self.joint_names)} once")
        self._others: dict[str, tuple[Vector, Vector]] = {}
        self._last: dict[str, float] = {}
        self._wanted, self._sent_at = False, -math.inf
        array, topic = values["command_topic"], values["trajectory_topic"]
        kind = Float64MultiArray if array else JointTrajectory
        self.commands = self.node.create_publisher(kind, array or topic or messages.STOCK_POINTS, 1)
        if array or topic:
            self.source = JointState, "joint_states"

    def subscribe(self) -> None:
        self._targets = Inbox(self.node, Float64MultiArray, "~/commands", messages.STATES)
        super().subscribe()

    def follow(self, start: float, names: Sequence[str], times: Any, *rows: Any) -> None:
        mode, times, positions = self.mode, np.array(times), rows[0]
        if len({*names} & {*self._order}) < len(names) or {*map(len, positions)} != {len(names)}:
            raise TrajectoryError(f"a point needs one position for each name, of {', '.join(self._order)}")
        if not mode.started:
            raise TrajectoryError("the controller has had no joint state yet")
        if self.values["command_topic"] and (
            lacking := {*self._order} - {*self.joint_names, *self._others, *names}
        ):
            raise TrajectoryError(f"{self.commands.topic_name} needs a position for {', '.join(lacking)} too")
        if not np.isfinite(positions).all():
            raise TrajectoryError("a position is not finite")
        given = dict(zip(names, np.array(positions).T, strict=True))
        with mode.lock:
            now = mode.time
            present = self._last | self._named(mode.aim if self._in_command(now) else mode.observer.last.q)
            times = times + (start or now)
            if times[0] > now + _SOON * (len(times) == 1):
                times = np.append(now, times)
                given = {name: np.append(present.get(name, q[0]), q) for name, q in given.items()}
            own = [given.pop(name, np.full(len(times), present[name])) for name in self.joint_names]
            mode.follow(now, times - now, np.transpose(own))
            self._others = self._others | {name: (times, q) for name, q in given.items()}
            self._wanted = True

    def select(self, states: list[State]) -> list[State]:
        """The newest state. Older ones would only make the command late."""
        state = states[-1]
        known = self._in_command(state.time) and self.commands.get_subscription_count()
        return [
            State(state.time, state.position, reference=state.reference, speed_scaling=float(bool(known)))
        ]

    def send(self, output: Vector) -> None:
        now, wanted, self._wanted = self.mode.time, self._wanted, False
        command = self._named(output) | {name: np.interp(now, *path) for name, path in self._others.items()}
        before, self._last = self._last or command, command
        if not wanted and command == before:
            return
        self._sent_at, names = now, [name for name in self._order if name in command]
        positions, rest = (
            messages.doubles([command[name] for name in names]),
            messages.doubles([0.0] * len(names)),
        )
        if not self.values["command_topic"]:
            # Due at once, or the controller would approach each point from the measured pose.
            point = JointTrajectoryPoint(positions=positions, velocities=rest, accelerations=rest)
            self.commands.publish(JointTrajectory(joint_names=names, points=[point]))
        elif len(names) == len(self._order):
            self.commands.publish(Float64MultiArray(data=positions))

    def _batch(self, timeout: float) -> list[tuple[Any, int]]:
        """The newest target goes on at once. With the next state, it would reach the driver a cycle later."""
        first = self.states.take(timeout, self._targets)
        for message, _ in self._targets.drain()[-1:]:
            try:
                self.follow(0.0, self._order, [0.0], [message.data])
            except TrajectoryError as error:
                self.node.get_logger().warning(f"refused a target: {error}", throttle_duration_sec=0.5)
        if self._wanted and not first:
            with self.mode.lock:
                command = self.mode.between_states()
            self.send(command)
        return [first, *self.states.drain()] if first else []

    def _in_command(self, time: float) -> bool:
        return abs(time - self._sent_at) < _SILENT

    def _named(self, positions: Vector) -> dict[str, float]:
        return dict(zip(self.joint_names, positions.tolist(), strict=True))
