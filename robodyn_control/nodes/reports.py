"""All that the controller node tells: status, samples, its model, warnings, diagnostics and fault logs."""

import math
from array import array
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Vector3, WrenchStamped
from rclpy.logging import get_logging_directory

from robodyn_control.errors import RobodynError
from robodyn_control.models import Model
from robodyn_control.models.file import model_to_bytes
from robodyn_control.modes import SERVO_MODES
from robodyn_control.modes.history import write_log
from robodyn_control.modes.messages import Status
from robodyn_control.nodes.common.messages import BATCHES, LATCHED, doubles, to_stamp
from robodyn_control.nodes.common.settings import BATCH_SECONDS, DISCOVERY, base_link
from robodyn_control.nodes.links import Link
from robodyn_control.safety.verdict import Fault
from robodyn_msgs.msg import ControllerStatus, ModelUpdate, Samples


class Reports:
    """The loop's thread publishes status and samples, paced by the states. The slow rest is the other's.

    Attributes:
        packed: A model with its bytes. The trainer knows its own model by them.
    """

    def __init__(self, link: Link) -> None:
        node, mode = link.node, link.mode
        self._node, self._mode, self._link, self._timing = node, mode, link, link.timing
        self._values, self._log, names = node.values, node.get_logger(), link.joint_names
        self._statuses = node.create_publisher(ControllerStatus, "~/status", 10)
        self._batches = node.create_publisher(Samples, "~/samples", BATCHES)
        self._wrenches = node.create_publisher(WrenchStamped, "~/external_wrench", 10)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._models = node.create_publisher(ModelUpdate, "~/model", LATCHED)
        self._wrench, self._body = WrenchStamped(), mode.robot.dynamics(tip=mode.parameters["tip"])
        self._wrench.header.frame_id = base_link(mode.robot)
        self._status = ControllerStatus(joint_names=names, mode=mode.name)
        self._status.rms_error = self._status.uncorrected_error = math.nan
        self._batch, self._unknown = Samples(joint_names=names), [math.nan] * len(names)
        self._status_due = self._batch_due = self._silent_seconds = self._cycles = 0
        self._told: tuple[Any, ...] = ()
        self.packed: tuple[Model | None, array[int]] = None, array("B")
        self._trained_law, self._contact = "", "unknown"
        self._saved_fault: Fault | None = None
        self._warnings: dict[str, str] = {}
        for note in mode.robot.notes:
            self._log.info(note)
        self.announce_model()
        node.create_timer(1.0, self._each_second)

    def after_cycles(self, count: int) -> None:
        """Publish what is due. The command is already out, and a batch leaves a status its own cycle."""
        mode = self._mode
        self._status_due -= count
        self._batch_due -= count
        # Others must hear of these three at once.
        if self._status_due <= 0 or self._told != (mode.epoch, mode.started, mode.fault):
            self.publish_status()
            if self._batch_due > -2:
                return
        if self._batch_due <= 0:
            self.publish_samples()

    def publish_status(self) -> None:
        mode, timing, message = self._mode, self._timing, self._status
        with mode.lock:
            fault, self._told = mode.fault, (mode.epoch, mode.started, mode.fault)
            self._status_due = round(self._values["rate"] / self._values["status_rate"])
            message.law, message.active = mode.law_name, mode.active and not mode.releasing
            message.fault, message.fault_message = (fault.kind, fault.message) if fault else ("", "")
            message.fault_time = to_stamp(fault.time if fault else 0.0)
            message.stopped = bool(fault and fault.stops)
            message.epoch, message.trajectory_end = mode.epoch, to_stamp(mode.trajectory_end)
            message.cycles, message.missed_cycles = timing.cycles, timing.missed
            message.latency_p50, message.latency_p99, message.latency_max = timing.latency
            message.measured_delay = timing.delay
            if mode.started:
                self._fill(message, status := mode.status())
                if not status.contact_unavailable and self._wrenches.get_subscription_count():
                    self._publish_wrench(status)
            else:
                message.position = doubles([])
            self._statuses.publish(message)
        if mode.events:  # Each waking of the other thread costs as much as a few cycles.
            self._node.executor.create_task(self.flush)

    def publish_samples(self) -> None:
        mode, message = self._mode, self._batch
        self._batch_due = max(1, round(BATCH_SECONDS * self._values["rate"]))
        with mode.lock:
            batch, facts = mode.history.drain(), {"law": mode.law_name, **mode.sample_facts()}
        if not len(batch.time):
            return
        message.time, message.position, message.torque, message.reference_position = map(doubles, batch[:4])
        message.learnable = (
            [] if batch.learnable is None or batch.learnable.all() else batch.learnable.tolist()
        )
        for name, value in facts.items():
            setattr(message, name, value)
        self._batches.publish(message)

    def announce_model(self, again: bool = False) -> None:
        """Tell the trainer, now or whenever it starts, which model runs; if that is news, or ``again``."""
        with self._mode.lock:
            if not (law := self._mode.trained_law()):
                return
            model = self._mode.model(law)
        if changed := model is not self.packed[0]:
            self.packed = model, array("B", model_to_bytes(model) if model else b"")
        if changed or again or law != self._trained_law:
            self._trained_law = law
            self._models.publish(ModelUpdate(law=law, model=self.packed[1]))

    def flush(self) -> None:
        """Log the mode's events, announce a changed model, and save the seconds before a new fault."""
        while self._mode.events:
            self._log.warning(self._mode.events.popleft())
        self.announce_model()
        with self._mode.lock:
            fault, saved, self._saved_fault = self._mode.fault, self._saved_fault, self._mode.fault
            if fault is None or fault is saved:
                return
            samples = self._mode.history.snapshot()
        folder = Path(self._values["fault_folder"] or get_logging_directory())
        node = self._node.get_fully_qualified_name().strip("/").replace("/", "-")
        path = folder / f"{node}-{datetime.now():%Y%m%d-%H%M%S.%f}-{fault.kind}.csv"
        try:
            write_log(path, self._mode.robot.joint_names, samples)
        except RobodynError as error:
            self._log.error(str(error))
        else:
            self._log.warning(f"saved the seconds before the fault as {path}")

    def _each_second(self) -> None:
        self.flush()
        if not hasattr(self._link, "states"):
            return
        silent = self._mode.active and self._timing.cycles == self._cycles
        self._silent_seconds, self._cycles = (self._silent_seconds + 1) * silent, self._timing.cycles
        self._timing.summarise()
        known, self._warnings = self._warnings, self._find_warnings()
        for kind in self._warnings.keys() - known.keys():
            self._log.warning(self._warnings[kind])
        self._publish_diagnostics()

    def _find_warnings(self) -> dict[str, str]:
        found, states, commands = {}, self._link.states.topic, self._link.commands
        if self._silent_seconds >= DISCOVERY:
            missing = ", ".join(self._link.reader.missing())
            found["silence"] = f"no state on {states} has positions for {missing}"
        if (count := self._node.count_publishers(states)) > 1:
            found["states"] = f"{count} publishers on {states}: only one may report each controlled joint"
        if commands and (count := self._node.count_publishers(commands.topic_name)) > 1:
            found["commands"] = f"{count} publishers on {commands.topic_name}: is another controller running?"
        if mismatch := self._timing.mismatch(self._values.get("delay", 0.0)):
            found["timing"] = mismatch
        return found

    def _publish_diagnostics(self) -> None:
        fault, timing = self._mode.fault, self._timing
        # A gripper's driver is a second publisher of states, and no reason for a lasting warning.
        troubles = [text for kind, text in self._warnings.items() if kind != "states"]
        status = DiagnosticStatus(
            name=f"robodyn: {self._node.get_fully_qualified_name()}", hardware_id=self._mode.robot.name
        )
        if fault:
            status.level = DiagnosticStatus.ERROR if fault.stops else DiagnosticStatus.WARN
            status.message = fault.message
        elif troubles:
            status.level, status.message = DiagnosticStatus.WARN, "; ".join(troubles)
        else:
            status.level, status.message = DiagnosticStatus.OK, "active" if self._mode.active else "inactive"
        facts = {
            "mode": self._mode.name,
            "law": self._mode.law_name,
            "fault": fault.kind if fault else "none",
            "contact": self._contact,
            "cycles": timing.cycles,
            "missed cycles": timing.missed,
            "latency p50, p99, max [ms]": ", ".join(f"{1e3 * value:.3f}" for value in timing.latency),
            "measured delay [ms]": f"{1e3 * timing.delay:.3g}",
            "state publishers": self._node.count_publishers(self._link.states.topic),
        }
        status.values = [KeyValue(key=key, value=str(value)) for key, value in facts.items()]
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._diagnostics.publish(message)

    def _publish_wrench(self, status: Status) -> None:
        """A wrench is about its frame's origin, so the force at the tip has a moment."""
        message, force = self._wrench, status.external_force
        moment = np.cross(self._body.tip_position(status.position), force)
        message.header.stamp = to_stamp(status.time)
        message.wrench.force, message.wrench.torque = (
            Vector3(x=x, y=y, z=z) for x, y, z in (force.tolist(), moment.tolist())
        )
        self._wrenches.publish(message)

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
        self._contact = status.contact_unavailable or ("yes" if status.contact else "none")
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
