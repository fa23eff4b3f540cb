"""The controller node's status and samples. They are paced by the states' time, not by the wall clock."""

import math
from collections.abc import Mapping
from typing import Any

from rclpy.node import Node

from robodyn_control.nodes.messages import BATCHES, doubles, to_stamp
from robodyn_control.runtime.loop import ControlLoop
from robodyn_control.runtime.timing import Timing
from robodyn_control.status import Status
from robodyn_control.tuning import ARM_PARAMETERS
from robodyn_msgs.msg import ControllerStatus, Samples

BATCH_SECONDS = 0.1


class Telemetry:
    """The caller holds the loop's lock."""

    def __init__(self, node: Node, loop: ControlLoop, timing: Timing, values: Mapping[str, Any]) -> None:
        self._loop, self._timing, self._values = loop, timing, values
        self._controller = loop.controller
        names = loop.controller.robot.joint_names
        self._statuses = node.create_publisher(ControllerStatus, "~/status", 10)
        self._batches = node.create_publisher(Samples, "~/samples", BATCHES)
        self._status, self._batch = ControllerStatus(joint_names=names), Samples(joint_names=names)
        self._unknown = [math.nan] * len(names)
        self._batch_cycles = max(1, round(BATCH_SECONDS * values["rate"]))
        self._status_due = self._batch_due = 0
        self._told: tuple[Any, ...] = ()

    def after_cycle(self) -> None:
        """Publish what is due. The command is already out, and a batch leaves a status its own cycle."""
        self._status_due -= 1
        self._batch_due -= 1
        if self._status_due <= 0 or self._told != self._news():
            self.publish_status()
            if self._batch_due > -2:
                return
        if self._batch_due <= 0:
            self.publish_samples()

    def publish_status(self) -> None:
        loop, timing, fault, message = self._loop, self._timing, self._controller.fault, self._status
        self._status_due = round(self._values["rate"] / self._values["status_rate"])
        self._told = self._news()
        message.law, message.active = self._controller.law_name, loop.active and not loop.releasing
        message.fault, message.fault_message = (fault.kind, fault.message) if fault else ("", "")
        message.stopped = bool(fault and fault.stops)
        message.epoch, message.trajectory_end = loop.epoch, to_stamp(loop.trajectory_end)
        message.cycles, message.missed_cycles = timing.cycles, timing.missed
        message.latency_p50, message.latency_p99, message.latency_max = timing.latency
        message.measured_delay = timing.delay
        if loop.started:
            self._fill(message, self._controller.status())
        else:
            message.position = doubles([])
        self._statuses.publish(message)

    def publish_samples(self) -> None:
        self._batch_due = self._batch_cycles
        batch = self._controller.history.drain()
        if not len(batch.time):
            return
        message = self._batch
        message.time, message.position, message.torque, message.reference_position = map(doubles, batch[:4])
        message.law = self._controller.law_name
        for fact in ARM_PARAMETERS:
            setattr(message, fact.name, self._controller.parameters[fact.name])
        self._batches.publish(message)

    def _news(self) -> tuple[Any, ...]:
        """What others must hear of at once."""
        return self._loop.epoch, self._loop.started, self._controller.fault

    def _fill(self, message: ControllerStatus, status: Status) -> None:
        message.header.stamp = to_stamp(status.time)
        message.position, message.velocity = doubles(status.position), doubles(status.velocity)
        message.reference_position, message.reference_velocity, message.reference_acceleration = map(
            doubles, status.reference
        )
        message.error, message.tip_error = doubles(status.error), status.tip_error
        message.torque, message.feedback_torque = doubles(status.torque), doubles(status.feedback)
        message.feedforward_torque = doubles(status.feedforward)
        message.nodes = int(status.learnt.get("nodes", 0))
        message.payload_mass = float(status.learnt.get("payload", math.nan))
        message.viscous_friction = doubles(status.learnt.get("viscous", self._unknown))
        message.coulomb_friction = doubles(status.learnt.get("coulomb", self._unknown))
