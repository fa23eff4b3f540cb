"""The controller node's slow work, off the loop's thread: warnings, diagnostics, fault logs, its model."""

from array import array
from datetime import datetime
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.logging import get_logging_directory

from robodyn_control.errors import RobodynError
from robodyn_control.models import Model
from robodyn_control.models.file import model_to_bytes
from robodyn_control.modes import Mode
from robodyn_control.modes.history import write_log
from robodyn_control.nodes.common.messages import LATCHED
from robodyn_control.nodes.common.node import RobotNode
from robodyn_control.nodes.common.settings import DISCOVERY, TICK
from robodyn_control.nodes.common.telemetry import Telemetry
from robodyn_control.nodes.links.base import Link
from robodyn_control.safety.verdict import Fault
from robodyn_msgs.msg import ModelUpdate


class Health:
    def __init__(self, node: RobotNode, mode: Mode, link: Link, telemetry: Telemetry) -> None:
        self._node, self._mode, self._link, self._telemetry = node, mode, link, telemetry
        self._timing, self._values, self._log = link.timing, node.values, node.get_logger()
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._models = node.create_publisher(ModelUpdate, "~/model", LATCHED)
        self._announced: tuple[str, Model | None] | None = None
        self._content = array("B")
        self._saved_fault: Fault | None = None
        self._warnings: dict[str, str] = {}
        self._silent_seconds = self._cycles = 0
        for note in mode.robot.notes:
            self._log.info(note)
        self.announce_model()
        node.create_timer(TICK, self._tick)
        node.create_timer(1.0, self._each_second)

    def announce_model(self, update: "tuple[Model, array[int]] | None" = None, again: bool = False) -> None:
        """Tell the trainer, now or whenever it starts, which model runs. ``update`` saves packing it anew."""
        with self._mode.lock:
            if not (law := self._mode.trained_law()):
                return
            model = self._mode.model(law)
        if self._announced is None or self._announced[0] != law or self._announced[1] is not model:
            self._announced = law, model
            if update and update[0] is model:
                self._content = update[1]
            else:
                self._content = array("B", model_to_bytes(model) if model else b"")
        elif not again:
            return
        self._models.publish(ModelUpdate(law=law, model=self._content))

    def flush(self) -> None:
        """Log the controller's events, and save the samples that led to a new fault."""
        while self._mode.events:
            self._log.warning(self._mode.events.popleft())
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

    def _tick(self) -> None:
        self.flush()
        self.announce_model()

    def _each_second(self) -> None:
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
            missing = ", ".join(self._link.assembler.missing())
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
            "contact": self._telemetry.contact,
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
