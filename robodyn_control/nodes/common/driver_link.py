"""Position mode's link: a driver's states in, and corrected goals out to its action or topic."""

import math
import time
from importlib.util import find_spec
from threading import Event, Thread
from typing import TYPE_CHECKING, Any

from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.errors import ParameterError
from robodyn_control.hardware.driver_goal import DriverGoal
from robodyn_control.hardware.relay import Relay
from robodyn_control.hardware.settings import DRIVER_PARAMETERS
from robodyn_control.modes import Points, State
from robodyn_control.modes.position import PositionMode
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.joints import JointMatcher, StateAssembler
from robodyn_control.nodes.common.links import STOCK_POINTS, STOCK_STATES, Link, take_batch
from robodyn_control.nodes.common.messages import ALL_STATES
from robodyn_control.nodes.common.timing import Timing
from robodyn_control.nodes.common.trajectory_messages import write_trajectory
from robodyn_control.nodes.common.wire import StateReader, StockReader
from robodyn_control.trajectories.goal import Outcome
from robodyn_control.trajectories.waypoints import Code, Waypoints

if TYPE_CHECKING:
    from rclpy.node import Node

    from robodyn_control.nodes.controller import ControllerNode

_DISCOVERY = 3.0
"""Seconds that a driver's ``controller_state`` may be found later than its action or topic."""
_PAUSE = 0.05


class TopicDriver:
    """A trajectory topic. It gives no answer and takes no tolerance, and a newer trajectory always wins."""

    answers = False
    reports_reference = True

    def __init__(self, node: "Node", topic: str) -> None:
        self.publisher = node.create_publisher(JointTrajectory, topic, 1)

    def obstacle(self) -> str:
        return "" if self.publisher.get_subscription_count() else f"nothing hears {self.publisher.topic_name}"

    def send(self, number: int, goal: DriverGoal) -> None:
        self.publisher.publish(write_trajectory(goal.joint_names, goal.piece))

    def cancel(self) -> None:
        """Drivers differ in what an empty trajectory means, so nothing is sent."""


class DriverLink(Link):
    """Serves robodyn's action and ``~/excite``. With no driver named, it is the simulated plant."""

    parameters = DRIVER_PARAMETERS
    waits = True
    mode: PositionMode

    def __init__(self, node: "ControllerNode") -> None:
        super().__init__(node)
        action, topic = self.values["action"], self.values["trajectory_topic"]
        self._name = topic or action
        self._goals = None
        self._driver: Any
        if action and not topic:
            if not find_spec("control_msgs"):
                raise ParameterError("action needs the package control_msgs; a trajectory_topic does not")
            from robodyn_control.nodes.common.goal_client import ActionDriver

            self._driver = ActionDriver(node, action, lambda: self._relay)
        else:
            self._driver = TopicDriver(node, topic or STOCK_POINTS)
            self.commands = self._driver.publisher
        self._relay: Relay = Relay(self.mode, self.values, self._driver)
        if find_spec("control_msgs"):
            from robodyn_control.nodes.common.goal_server import GoalServer

            self._goals = GoalServer(node, self._relay, self.joint_names)
        node.serve(Trigger, "~/excite", lambda _: f"moving for {self._relay.excite():g} s")
        self.timing = Timing(self.values["rate"], in_loop=False)
        self._source: tuple[type, str] = JointTrajectory, STOCK_STATES
        self._reader, self._assembler = StateReader(), StateAssembler(self.joint_names)
        self._stock: StockReader | None = None
        self._matcher = JointMatcher(self.joint_names)
        self._reported, self._closed = -math.inf, Event()
        self._learner = Thread(target=self._learn, name="learning", daemon=True)

    def open(self, stop: Event) -> None:
        while not stop.is_set() and (obstacle := self._driver.obstacle()):
            self.node.get_logger().info(f"waiting: {obstacle}", throttle_duration_sec=10.0, skip_first=True)
            time.sleep(_PAUSE)
        if self._name:
            self._source = self._find_states(stop)
            self._driver.reports_reference = self._source[0] is not JointState
        self._relay.connect()
        # A plant in lockstep waits for the node, so there learning stays in step with the states.
        if self.values["batch_states"]:
            self.mode.background = True
            self._learner.start()

    def subscribe(self) -> None:
        kind, topic = self._source
        self._stock = None if kind is JointState else StockReader(kind)
        self.states = Inbox(self.node, kind, topic, ALL_STATES, raw=True)

    def take(self, timeout: float) -> list[State]:
        states = []
        for message, arrival in take_batch(self.states, self.values["batch_states"], timeout):
            if state := self._read(message):
                self.timing.record(state.time, 1e-9 * (time.time_ns() - arrival))
                states.append(self._relay.completed(state))
        self._taken = time.monotonic()
        return states

    def send(self, output: Points) -> None:
        self._relay.forward(output)

    def add(self, start: float, waypoints: Waypoints | None) -> None:
        if waypoints:
            self._relay.add(start, waypoints)
        else:
            self._relay.stop(Outcome(Code.INVALID_GOAL, "stopped by an empty trajectory on the topic"))

    def review(self) -> None:
        progress = self._relay.review()
        if progress and self._goals and abs(progress.time - self._reported) >= 1 / self.values["status_rate"]:
            self._reported = progress.time
            self.node.executor.create_task(self._goals.send_feedback, progress)

    def close(self) -> None:
        self._closed.set()
        if self._learner.is_alive():
            self._learner.join()
        time.sleep(2 * _PAUSE)  # The last goal and the last result are still on their way.

    def _find_states(self, stop: Event) -> tuple[type, str]:
        topic = self._name[: self._name.rfind("/") + 1] + "controller_state"
        deadline = time.monotonic() + _DISCOVERY
        while find_spec("control_msgs") and not stop.is_set() and time.monotonic() < deadline:
            if self.node.count_publishers(self.node.resolve_topic_name(topic)):
                from control_msgs.msg import JointTrajectoryControllerState

                return JointTrajectoryControllerState, topic
            time.sleep(_PAUSE)
        self.node.get_logger().info(f"nothing publishes {topic}, so the command is taken to be what was sent")
        return JointState, "joint_states"

    def _read(self, data: bytes) -> State | None:
        if not self._stock:
            state = (fields := self._reader.read(data)) and self._assembler.add(*fields)
            return State(state.time, state.position) if state else None
        if not (report := self._stock.read(data)):
            return None
        # A true 0 shows in the reference.
        self.mode.speed_scaling = report.speed_scaling or 1.0
        joints, places = self._matcher.match(report.names)
        sizes = {len(report.names), len(report.position), len(report.reference)}
        if len(joints) < len(self.joint_names) or len(sizes) > 1:
            return None
        return State(report.time, report.position[places], reference=report.reference[places])

    def _learn(self) -> None:
        while not self._closed.is_set():
            if not self.mode.learn():
                self._closed.wait(_PAUSE)
