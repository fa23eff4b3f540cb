"""The links to a stock trajectory controller, which closes the loop itself and gets points ahead of time."""

import math
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rclpy.publisher import Publisher
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.modes import Mode, Points, State
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import ALL_STATES, write_points
from robodyn_control.nodes.common.node import RobotNode
from robodyn_control.nodes.common.settings import BATCH_SECONDS
from robodyn_control.nodes.common.timing import LONGEST_GAP
from robodyn_control.nodes.common.wire import StateReader, StockReader
from robodyn_control.nodes.links.base import Link

STOCK_STATES, STOCK_POINTS = "stock_controller/state", "stock_controller/joint_trajectory"
"""The simulated one's topics. A state is two points: the measurement with its effort, and the reference."""
BATCH = 0.02
"""Seconds for which states gather. Waking for each costs twice the CPU."""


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
        # With more in one turn, a node that is short of CPU would fall ever further behind.
        most = math.ceil(BATCH_SECONDS * self.values["rate"])
        kept = self.shed(batch, most) if real_time and len(batch) > most + 1 else batch
        self.timing.missed += len(batch) - len(kept)
        for data, arrival in kept:
            if kept is not batch:
                self.timing.restart()
            if state := self._read(data):
                self.timing.record(state.time, 1e-9 * (now - arrival))
                states.append(state)
        for state in (states := self.select(states) if states else []):
            backlog = min(max(states[-1].time - state.time, 0.0), LONGEST_GAP)
            backlog += real_time * (time.monotonic() - taken)
            yield state._replace(backlog=backlog, superseded=state is not states[-1])

    def select(self, states: list[State]) -> list[State]:
        """What the mode is to get of a batch."""
        return states

    def shed(self, batch: list[Any], most: int) -> list[Any]:
        """About ``most`` of a longer batch: evenly spaced, and ending with the newest."""
        return batch[:: -math.ceil(len(batch) / most)][::-1]

    def _batch(self, timeout: float) -> list[tuple[Any, int]]:
        """All that has come; waits up to ``timeout`` for the first."""
        began, gather = time.monotonic(), self.values["batch_states"]
        time.sleep(BATCH * gather)
        arrivals = [first, *self._waiting()] if (first := self.states.take(timeout)) else []
        if gather and time.monotonic() - began > timeout + 2 * BATCH:
            # This process was held up meanwhile, so the newest states are still in its socket.
            time.sleep(BATCH)
            arrivals += self._waiting()
        return arrivals

    def _waiting(self) -> Iterator[tuple[Any, int]]:
        return islice(iter(self.states.take, None), ALL_STATES.depth)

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

    def __init__(self, node: RobotNode, mode: Mode) -> None:
        super().__init__(node, mode)
        self.commands = node.create_publisher(JointTrajectory, self.destination, 1)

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
        self.commands.publish(write_points(self.joint_names, output))
