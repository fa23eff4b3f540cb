"""Stream mode's link: targets in, and one position out for each state, to a controller's topic."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from rclpy.publisher import Publisher
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError, TrajectoryError
from robodyn_control.modes import Mode, State
from robodyn_control.modes.stream import StreamMode
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import STATES, doubles
from robodyn_control.nodes.common.node import RobotNode
from robodyn_control.nodes.common.settings import DRIVER_PARAMETERS, split_names
from robodyn_control.nodes.links.stock import STOCK_POINTS, StockLink

_SOON = 0.1
"""Seconds. A single point that is due sooner is one of a stream; to a later one, the arm moves on a line."""
_SILENT = 2.0
"""Seconds with nothing sent, after which someone else may have moved the arm, so its command is not known."""


class StreamLink(StockLink):
    """It is silent until a target comes, and while the command rests, so the driver's controller holds.

    Those of ``command_joints`` that the robot lacks pass through.
    """

    parameters = DRIVER_PARAMETERS
    takes_goals = False
    mode: StreamMode
    commands: Publisher

    def __init__(self, node: RobotNode, mode: Mode) -> None:
        super().__init__(node, mode)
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
        self.commands = node.create_publisher(kind, array or topic or STOCK_POINTS, 1)
        if array or topic:
            self.source = JointState, "joint_states"

    def subscribe(self) -> None:
        self._targets = Inbox(self.node, Float64MultiArray, "~/commands", STATES)
        super().subscribe()

    def follow(self, start: float, names: Sequence[str], times: Any, positions: Sequence[Any]) -> None:
        """Any thread may call this. Raises ``TrajectoryError``, and then changes nothing."""
        mode, times = self.mode, np.array(times)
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
        positions, rest = doubles([command[name] for name in names]), doubles([0.0] * len(names))
        if not self.values["command_topic"]:
            # Due at once, or the controller would approach each point from the measured pose.
            point = JointTrajectoryPoint(positions=positions, velocities=rest, accelerations=rest)
            self.commands.publish(JointTrajectory(joint_names=names, points=[point]))
        elif len(names) == len(self._order):
            self.commands.publish(Float64MultiArray(data=positions))

    def _batch(self, timeout: float) -> list[tuple[Any, int]]:
        """The newest target goes on at once. With the next state, it would reach the driver a cycle later."""
        first = self.states.take(timeout, self._targets)
        for message, _ in list(iter(self._targets.take, None))[-1:]:
            try:
                self.follow(0.0, self._order, [0.0], [message.data])
            except TrajectoryError as error:
                self.node.get_logger().warning(f"refused a target: {error}", throttle_duration_sec=0.5)
        if self._wanted and not first:
            with self.mode.lock:
                command = self.mode.between_states()
            self.send(command)
        return [first, *self._waiting()] if first else []

    def _in_command(self, time: float) -> bool:
        return abs(time - self._sent_at) < _SILENT

    def _named(self, positions: Vector) -> dict[str, float]:
        return dict(zip(self.joint_names, positions.tolist(), strict=True))
