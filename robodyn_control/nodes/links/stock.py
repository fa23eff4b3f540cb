"""The links to a stock trajectory controller, which closes the loop itself and gets points ahead of time."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.modes import Mode, Points, State
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import ALL_STATES
from robodyn_control.nodes.common.trajectory_messages import write_points
from robodyn_control.nodes.common.wire import StateReader, StockReader
from robodyn_control.nodes.links.base import Link

STOCK_STATES, STOCK_POINTS = "stock_controller/state", "stock_controller/joint_trajectory"
"""The simulated one's topics. A state is two points: the measurement with its effort, and the reference."""
BATCH = 0.02
"""Seconds for which states gather. Waking for each costs twice the CPU."""
BACKLOG = 0.1
"""Seconds of states that feed-forward mode still works through. A node that is short of CPU would otherwise
fall ever further behind, and let its points run out."""
_LONGEST_BACKLOG = 60.0
"""Seconds. A longer step between the stamps of one batch is a clock that was set."""


class StockLink(Link):
    """Reads states in batches, from the topic in ``source``."""

    source: tuple[type, str] = JointTrajectory, STOCK_STATES

    def subscribe(self) -> None:
        kind, topic = self.source
        self._joints, self._stock = StateReader(), None if kind is JointState else StockReader(kind)
        self.states = Inbox(self.node, kind, topic, ALL_STATES, raw=True)

    def take(self, timeout: float) -> Iterator[State]:
        """Each state's backlog is as of when it is asked for."""
        # A plant in lockstep waits for the node, which is then never behind.
        real_time, batch = self.values["batch_states"], self._batch(timeout)
        taken, now, states = time.monotonic(), time.time_ns(), []
        for data, arrival in batch:
            if state := self._read(data):
                self.timing.record(state.time, 1e-9 * (now - arrival))
                states.append(state)
        for state in (states := self.select(states) if states else []):
            backlog = min(max(states[-1].time - state.time, 0.0), _LONGEST_BACKLOG)
            backlog += real_time * (time.monotonic() - taken)
            yield state._replace(backlog=backlog, superseded=state is not states[-1])

    def select(self, states: list[State]) -> list[State]:
        """What the mode is to get of a batch."""
        return states

    def _batch(self, timeout: float) -> list[tuple[Any, int]]:
        """All that has come; waits up to ``timeout`` for the first."""
        arrivals: list[tuple[Any, int]] = []
        gather = self.values["batch_states"]
        while True:
            began = time.monotonic()
            time.sleep(BATCH if gather else 0.0)
            while len(arrivals) < ALL_STATES.depth and (
                taken := self.states.take(0 if arrivals else timeout)
            ):
                arrivals.append(taken)
            # If this process was held up meanwhile, the newest states are still in its socket.
            held_up = gather and time.monotonic() - began > timeout + 2 * BATCH
            if not (held_up and 0 < len(arrivals) < ALL_STATES.depth):
                return arrivals

    def _read(self, data: bytes) -> State | None:
        if self._stock:
            report = self._stock.read(data)
            return report and self.assembler.arrange(*report)
        fields = self._joints.read(data)
        return fields and self.assembler.add(*fields)


class PointsLink(StockLink):
    """Feed-forward mode's: points with an effort go to ``destination``."""

    destination = STOCK_POINTS
    commands: Publisher

    def __init__(self, node: Node, mode: Mode, values: Mapping[str, Any]) -> None:
        super().__init__(node, mode, values)
        self.commands = node.create_publisher(JointTrajectory, self.destination, 1)

    def select(self, states: list[State]) -> list[State]:
        # Points that nobody hears would be taken for sent.
        if not self.commands.get_subscription_count():
            return []
        if self.values["batch_states"]:
            # The oldest stays, since its backlog tells the mode that the gap is this node's.
            del states[1 : -math.ceil(BACKLOG * self.values["rate"])]
        scale, sensed = self.values["effort_scale"], self.values["use_velocity"]
        return [
            state._replace(
                velocity=state.velocity if sensed else None,
                effort=None if state.effort is None else scale * state.effort,
            )
            for state in states
        ]

    def send(self, output: Points) -> None:
        assert output.effort is not None
        output = output._replace(effort=output.effort / self.values["effort_scale"])
        self.commands.publish(write_points(self.joint_names, output))
