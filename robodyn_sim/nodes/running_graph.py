"""Starts the simulated graph without ``launch``, and watches it through a node of its own."""

import json
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from threading import Event
from typing import Any

import numpy as np
from rcl_interfaces.srv import SetParameters
from rclpy.exceptions import InvalidNamespaceException
from rclpy.node import Node
from rclpy.parameter import Parameter as RosParameter
from rclpy.validate_namespace import validate_namespace
from std_msgs.msg import String

from robodyn_control import load_robot
from robodyn_control.errors import RobodynError
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import (
    BATCHES,
    COMMANDS,
    LATCHED,
    TASK_TOPIC,
    read_samples,
    seconds,
)
from robodyn_control.nodes.common.node import ENDING_SIGNALS, call, ros_context, spinning
from robodyn_control.nodes.common.settings import BATCH_SECONDS
from robodyn_control.nodes.launching.processes import end_processes
from robodyn_control.safety.verdict import Fault
from robodyn_control.tuning import layered
from robodyn_msgs.msg import ControllerStatus, Samples
from robodyn_sim.graph import simulated_graph
from robodyn_sim.recording import Recording
from robodyn_sim.scenario import all_parameters, planned_task
from robodyn_sim.task_figures import TaskFigures

TIMEOUT = 120.0
"""Seconds for which a graph may make no progress."""


class RunningGraph(Node):
    """``running_graph`` makes one."""

    def __init__(self, robot: str, parameters: Mapping[str, Any], namespace: str, kept: float) -> None:
        super().__init__("monitor", namespace=namespace, start_parameter_services=False)
        self.robot = load_robot(robot)
        self.values = values = layered(all_parameters(), self.robot, parameters)
        origin = 0.0 if values["plant.lockstep"] else None
        self.task = planned_task(self.robot, parameters)
        self._edges: list[float] = []
        self._cut_short = False
        kept += self.task.duration if self.task else 0.0
        self.recording = Recording(self.robot, values["tip"], values["rate"], kept, origin)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.lost: list[str] = []
        """The nodes that have ended."""
        self.broken = Event()
        self._controller = self.create_client(SetParameters, "controller/set_parameters")
        self._statuses = Inbox(self, ControllerStatus, "controller/status", COMMANDS)
        self.create_subscription(Samples, "plant/samples", self._on_plant, BATCHES)
        self.create_subscription(Samples, "controller/samples", self._on_controller, BATCHES)
        self.create_subscription(String, TASK_TOPIC, self._on_task, LATCHED)

    def wait_until(self, duration: float, progress: Callable[[float], object], forever: bool = False) -> None:
        """Return once the graph has run that long. ``progress`` gets the seconds since its last call."""
        reached, advanced = self.recording.time, time.monotonic()
        while reached < duration:
            if self.broken.is_set():
                raise RobodynError("the monitor has failed")
            time.sleep(0.02)
            self._check_processes()
            now = self.recording.time
            if "controller" in self.lost:  # The arm lives on, under its brakes.
                now = reached + time.monotonic() - advanced
            if now > reached:
                progress(min(now, duration) - reached)
                reached, advanced = now, time.monotonic()
            elif not forever and time.monotonic() - advanced > TIMEOUT:
                raise RobodynError(f"the graph has made no progress for {TIMEOUT:g} s")

    def finish_task(self, progress: Callable[[float], object]) -> list[TaskFigures]:
        """Wait for the task's end, and return the figures of its repeats. A stop cuts it short, with none."""
        assert self.task
        recording = self.recording
        while not self._edges or recording.time < (end := self._edges[-1] - (recording.origin or 0.0)):
            self.wait_until(recording.time + BATCH_SECONDS, progress if self._edges else lambda _: None)
            if self._cut_short or "controller" in self.lost:
                return []
            if not self._edges and recording.time > TIMEOUT:
                raise RobodynError("the trajectory node has not started the task")
        return recording.run(self.task, end - self.task.duration).repeats

    def set_law(self, law: str) -> None:
        """What ``ros2 param set /controller law`` does."""
        request = SetParameters.Request(parameters=[RosParameter("law", value=law).to_parameter_msg()])
        self._controller.wait_for_service(TIMEOUT)
        if not (answer := call(self._controller, request, TIMEOUT)):
            raise RobodynError("the controller does not answer")
        if not (result := answer.results[0]).successful:
            raise RobodynError(result.reason)

    def last_status(self) -> ControllerStatus | None:
        """The next one to arrive. No other is decoded: that would cost a tenth of a core."""
        self._statuses.take()
        taken = None if "controller" in self.lost else self._statuses.take(5.0)
        return taken[0] if taken else None

    def faults(self, status: ControllerStatus | None) -> list[Fault]:
        """The fault in ``status``, if any, timed from the start of the run."""
        if not (status and status.fault):
            return []
        since = seconds(status.fault_time) - (self.recording.origin or 0.0)
        return [Fault(status.fault, status.fault_message, status.stopped, since)]

    def _check_processes(self) -> None:
        """The graph goes on without a node that it can spare, as a real one would."""
        for name, process in self.processes.items():
            if process.poll() is None or name in self.lost:
                continue
            self.lost.append(name)
            ending = f"the {name} node ended with status {process.returncode}"
            needed = name == "plant" or (name == "controller" and self.values["plant.lockstep"])
            if needed or not self.recording.time:
                raise RobodynError(ending)
            self.get_logger().warning(f"{ending}; the others go on")

    def _on_task(self, message: String) -> None:
        edges = json.loads(message.data)["edges"]
        self._cut_short = self._cut_short or bool(self._edges)
        self._edges = self._edges or edges

    def _on_plant(self, message: Samples) -> None:
        times, positions, _ = read_samples(message, self.robot.joint_names)
        self.recording.add_plant(times, positions)

    def _on_controller(self, message: Samples) -> None:
        times, measured, torque = read_samples(message, self.robot.joint_names)
        reference = np.reshape(message.reference_position, measured.shape)
        self.recording.add_controller(times, measured, reference, torque)


@contextmanager
def running_graph(
    robot: str,
    parameters: Mapping[str, Any],
    namespace: str = "",
    kept: float = 20.0,
    log_level: str = "info",
) -> Iterator[RunningGraph]:
    """The graph's processes, which end with the block. Its recording keeps the last ``kept`` seconds."""
    namespace = "/" + namespace.strip("/")
    try:
        validate_namespace(namespace)
    except InvalidNamespaceException as cause:
        raise RobodynError(f"'{namespace}' is not a ROS namespace: use letters, digits, _ and /") from cause
    commands = {spec.executable: spec.command() for spec in simulated_graph(robot, parameters)}
    with ExitStack() as stack:
        for number in ENDING_SIGNALS:
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        stack.enter_context(ros_context([]))
        graph = RunningGraph(robot, parameters, namespace, kept)
        stack.callback(graph.destroy_node)
        stack.enter_context(spinning(graph, graph.broken))
        stack.callback(end_processes, graph.processes.values())
        extra = ["-r", f"__ns:={namespace}", "--log-level", log_level]
        with _uninterrupted():
            for name, command in commands.items():
                graph.processes[name] = subprocess.Popen([*command, *extra], stdin=subprocess.DEVNULL)
        yield graph


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put an ending signal off until after the block. Inside ``Popen`` it would leave a node running."""
    caught: list[int] = []
    with ExitStack() as stack:
        for number in ENDING_SIGNALS:
            stack.callback(signal.signal, number, signal.signal(number, lambda n, _: caught.append(n)))
        yield
    if caught:
        raise KeyboardInterrupt
