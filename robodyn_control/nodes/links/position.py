"""Position mode's link: a driver's states in, and corrected goals out to its action or topic."""

import time
from collections.abc import Iterator
from importlib.util import find_spec
from threading import Event

from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError
from robodyn_control.modes import Points, State
from robodyn_control.modes.position import PositionMode
from robodyn_control.nodes.common.messages import write_trajectory
from robodyn_control.nodes.common.running import serve
from robodyn_control.nodes.common.settings import DISCOVERY, DRIVER_PARAMETERS, POLL
from robodyn_control.nodes.goals.driver import Driver
from robodyn_control.nodes.goals.relay import Relay
from robodyn_control.nodes.links.stock import STOCK_POINTS, StockLink


class TopicPort:
    """A trajectory topic. It gives no answer and takes no tolerance, and a newer trajectory always wins."""

    relay: Relay

    def __init__(self, node: Node, topic: str) -> None:
        self.publisher = node.create_publisher(JointTrajectory, topic, 1)

    def obstacle(self) -> str:
        return "" if self.publisher.get_subscription_count() else f"nothing hears {self.publisher.topic_name}"

    def send(self, number: int, names: list[str], stamp: float, points: Points, tolerance: Vector) -> None:
        message = write_trajectory(names, stamp, points)
        if (wait := self.relay.clearance(number)) is not None:
            time.sleep(wait)
            self.publisher.publish(message)

    def cancel(self) -> None:
        """Drivers differ in what an empty trajectory means, so nothing is sent."""


class DriverLink(StockLink):
    """Relays goals, and serves ``~/excite``. With no driver named, the simulated plant is one."""

    parameters = DRIVER_PARAMETERS
    mode: PositionMode

    def open(self, stop: Event) -> Relay:
        values, action, topic = self.values, self.values["action"], self.values["trajectory_topic"]
        if action and not topic:
            if not find_spec("control_msgs"):
                raise ParameterError("action needs the package control_msgs; a trajectory_topic does not")
            from robodyn_control.nodes.goals.client import ActionPort

            port: ActionPort | TopicPort = ActionPort(self.node, action)
        else:
            port = TopicPort(self.node, topic or STOCK_POINTS)
            self.commands = port.publisher
        while not stop.is_set() and (obstacle := port.obstacle()):
            self.node.get_logger().info(f"waiting: {obstacle}", throttle_duration_sec=10.0, skip_first=True)
            time.sleep(POLL)
        if topic or action:
            self.source = self._find_states(topic or action, stop)
        driver = Driver(
            answers=not self.commands,
            reports_reference=self.source[0] is not JointState,
            stamps=values["driver.stamps"],
            blends=values["driver.blends"],
            waits=not values["batch_states"],
        )
        self._relay = port.relay = Relay(self.mode, values, driver, port)
        serve(self.node, Trigger, "~/excite", lambda _: f"moving for {self._relay.excite():g} s")
        return self._relay

    def select(self, states: list[State]) -> list[State]:
        return [state._replace(velocity=None, effort=None) for state in states]

    def take(self, timeout: float) -> Iterator[State]:
        return map(self._relay.completed, super().take(timeout))

    def send(self, output: Points) -> None:
        self._relay.forward(output)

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
