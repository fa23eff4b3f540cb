"""The controller node's status and samples. They are paced by the states' time, not by the wall clock."""

import math
from typing import Any

import numpy as np
from geometry_msgs.msg import Vector3, WrenchStamped

from robodyn_control.modes import SERVO_MODES, Mode
from robodyn_control.modes.messages import Status
from robodyn_control.nodes.common.messages import BATCHES, doubles, to_stamp
from robodyn_control.nodes.common.node import RobotNode
from robodyn_control.nodes.common.settings import BATCH_SECONDS, base_link
from robodyn_control.nodes.common.timing import Timing
from robodyn_msgs.msg import ControllerStatus, Samples


class Telemetry:
    """The caller holds the mode's lock.

    Attributes:
        contact: What the last status said of contact, in words.
    """

    def __init__(self, node: RobotNode, mode: Mode, timing: Timing) -> None:
        self._mode, self._timing, self._values = mode, timing, node.values
        names = mode.robot.joint_names
        self._statuses = node.create_publisher(ControllerStatus, "~/status", 10)
        self._batches = node.create_publisher(Samples, "~/samples", BATCHES)
        self._wrenches = node.create_publisher(WrenchStamped, "~/external_wrench", 10)
        self._wrench, self._body = WrenchStamped(), mode.robot.dynamics(tip=mode.parameters["tip"])
        self._wrench.header.frame_id = base_link(mode.robot)
        self.contact = "unknown"
        self._status, self._batch = (
            ControllerStatus(joint_names=names, mode=mode.name),
            Samples(joint_names=names),
        )
        self._status.rms_error = self._status.uncorrected_error = math.nan
        self._unknown = [math.nan] * len(names)
        self._batch_cycles = max(1, round(BATCH_SECONDS * node.values["rate"]))
        self._status_due = self._batch_due = 0
        self._told: tuple[Any, ...] = ()

    def after_cycles(self, count: int) -> None:
        """Publish what is due. The command is already out, and a batch leaves a status its own cycle."""
        self._status_due -= count
        self._batch_due -= count
        if self._status_due <= 0 or self._told != self._news():
            self.publish_status()
            if self._batch_due > -2:
                return
        if self._batch_due <= 0:
            self.publish_samples()

    def publish_status(self) -> None:
        mode, timing, fault, message = self._mode, self._timing, self._mode.fault, self._status
        self._status_due = round(self._values["rate"] / self._values["status_rate"])
        self._told = self._news()
        message.law, message.active = self._mode.law_name, mode.active and not mode.releasing
        message.fault, message.fault_message = (fault.kind, fault.message) if fault else ("", "")
        message.fault_time = to_stamp(fault.time if fault else 0.0)
        message.stopped = bool(fault and fault.stops)
        message.epoch, message.trajectory_end = mode.epoch, to_stamp(mode.trajectory_end)
        message.cycles, message.missed_cycles = timing.cycles, timing.missed
        message.latency_p50, message.latency_p99, message.latency_max = timing.latency
        message.measured_delay = timing.delay
        if mode.started:
            self._fill(message, status := self._mode.status())
            if not status.contact_unavailable and self._wrenches.get_subscription_count():
                self._publish_wrench(status)
        else:
            message.position = doubles([])
        self._statuses.publish(message)

    def publish_samples(self) -> None:
        self._batch_due = self._batch_cycles
        batch = self._mode.history.drain()
        if not len(batch.time):
            return
        message = self._batch
        message.time, message.position, message.torque, message.reference_position = map(doubles, batch[:4])
        message.law = self._mode.law_name
        message.learnable = (
            [] if batch.learnable is None or batch.learnable.all() else batch.learnable.tolist()
        )
        for name, value in self._mode.sample_facts().items():
            setattr(message, name, value)
        self._batches.publish(message)

    def _publish_wrench(self, status: Status) -> None:
        """A wrench is about its frame's origin, so the force at the tip has a moment."""
        message, force = self._wrench, status.external_force
        moment = np.cross(self._body.tip_position(status.position), force)
        message.header.stamp = to_stamp(status.time)
        message.wrench.force, message.wrench.torque = (
            Vector3(x=x, y=y, z=z) for x, y, z in (force.tolist(), moment.tolist())
        )
        self._wrenches.publish(message)

    def _news(self) -> tuple[Any, ...]:
        """What others must hear of at once."""
        return self._mode.epoch, self._mode.started, self._mode.fault

    def _fill(self, message: ControllerStatus, status: Status) -> None:
        message.header.stamp = to_stamp(status.time)
        message.position, message.velocity = doubles(status.position), doubles(status.velocity)
        message.reference_position, message.reference_velocity, message.reference_acceleration = map(
            doubles, status.reference
        )
        message.error, message.tip_error = doubles(status.error), status.tip_error
        message.torque, message.feedback_torque = doubles(status.torque), doubles(status.feedback)
        message.feedforward_torque = doubles(status.feedforward)
        message.contact, message.external_force = status.contact, doubles(status.external_force)
        message.external_torque = doubles(status.external_torque)
        self.contact = status.contact_unavailable or ("yes" if status.contact else "none")
        message.nodes = int(status.learnt.get("nodes", 0))
        message.payload_mass = float(status.learnt.get("payload", math.nan))
        message.viscous_friction = doubles(status.learnt.get("viscous", self._unknown))
        message.coulomb_friction = doubles(status.learnt.get("coulomb", self._unknown))
        message.effort_reading = str(status.learnt.get("reading", ""))
        if self._mode.name in SERVO_MODES:
            message.lag = doubles(status.learnt.get("lag", self._unknown))
            message.rms_error = float(status.learnt.get("error", math.nan))
            message.uncorrected_error = float(status.learnt.get("uncorrected_error", math.nan))
            message.correcting, message.clamped = status.learnt["correcting"], status.learnt["clamped"]
