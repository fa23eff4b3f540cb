"""What every node has: a robot, robodyn's parameters as ROS parameters, and one way to start and end."""

import difflib
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from threading import Event
from typing import Any

import numpy as np
import rclpy
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.client import Client
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter as RosParameter
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String

from robodyn_control.errors import RobodynError, one_line
from robodyn_control.nodes.common.messages import LATCHED
from robodyn_control.nodes.common.settings import ROBOT_PARAMETERS, TICK, split_names
from robodyn_control.parameters import Parameter, Parameters, select
from robodyn_control.robot import load_robot
from robodyn_control.tuning import layered

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class RobotNode(Node):
    """It takes time from stamps, and ignores ``use_sim_time``: a 1 kHz /clock would take half a core.

    Attributes:
        given: All that the command line and the parameter files give it, declared or not.
        robot: The one that ``robot`` names; else the one in the ``robot_description`` parameter, or topic.
        values: Follows the parameters that ``declare`` was given.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, parameter_overrides=[RosParameter("use_sim_time", value=False)])
        self.given = {name: parameter.value for name, parameter in self._parameter_overrides.items()}
        self.values = self._declare(Parameters(ROBOT_PARAMETERS, 0, select(ROBOT_PARAMETERS, self.given)))
        source = self.values["robot"] if self.values["robot"] != "robot_description" else ""
        source = source or self.values["robot_description"] or self._await_description()
        self.robot = load_robot(source, split_names(self.values["joints"]) or None)

    def declare(self, declarations: Iterable[Parameter], defaults: Mapping[str, Any] | None = None) -> None:
        """Call this once. What the user gives overrides the robot's YAML, which overrides ``defaults``."""
        declarations = tuple(declarations)
        layers = (
            select(declarations, layer) for layer in (defaults or {}, self.robot.parameters, self.given)
        )
        self.values = self._declare(layered(declarations, self.robot, *layers))
        # One file can serve several nodes, so an unknown name is only suspect if it is close to one of ours.
        for name in self.given:
            near = difflib.get_close_matches(name, self.values, n=1, cutoff=0.9)
            if near and not self.has_parameter(name):
                self.get_logger().warning(f"ignoring the unknown parameter '{name}'; did you mean {near[0]}?")

    def change(self, changes: dict[str, Any]) -> None:
        """Gets checked parameters before ``values`` does, and refuses them by raising a ``RobodynError``."""

    def run(self, stop: Event) -> None:
        """The main thread's work, until ``stop``. Callbacks run one at a time, in a second thread."""
        # Event.wait holds a lock at times, and the signal handler, in this same thread, would wait for it.
        while not stop.is_set():
            time.sleep(TICK)

    def serve(self, kind: type, name: str, work: Callable[[Any], str]) -> None:
        """Offer a service that answers with the text from ``work``, or with its ``RobodynError``."""

        def respond(request: Any, response: Any) -> Any:
            try:
                response.success, response.message = True, work(request)
            except RobodynError as error:
                response.success, response.message = False, str(error)
            return response

        self.create_service(kind, name, respond)

    def set_parameters_atomically(self, changes: list[RosParameter]) -> SetParametersResult:
        """What both services call. rclpy's own checks would refuse 2 for 2.0, and not list the choices."""
        values = self.values
        try:
            for each in changes:
                if each.type_ == RosParameter.Type.NOT_SET:
                    raise RobodynError("a parameter cannot be deleted")
                if each.name not in values and each.value != self.get_parameter(each.name).value:
                    raise RobodynError(f"{each.name} can only be set at start-up")
            checked = values.check({each.name: each.value for each in changes if each.name in values})
            if live := [values.declarations[name] for name in checked if values.declarations[name].live]:
                self.change(select(live, checked))
        except RobodynError as error:
            self.get_logger().warning(f"refused: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        values.update(checked)
        return super().set_parameters_atomically([_ros_parameter(each, checked[each.name]) for each in live])

    def _declare(self, values: Parameters) -> Parameters:
        declared = [
            (name, _ros_parameter(declaration, values[name]).value, _descriptor(declaration))
            for name, declaration in values.declarations.items()
        ]
        self.declare_parameters("", declared, ignore_override=True)
        return values

    def _await_description(self) -> str:
        received: list[String] = []
        subscription = self.create_subscription(String, "robot_description", received.append, LATCHED)
        while not received:
            self.get_logger().info(
                f"no robot parameter is given: waiting for a URDF on {subscription.topic_name}",
                throttle_duration_sec=10.0,
            )
            rclpy.spin_once(self, timeout_sec=0.1)
        self.destroy_subscription(subscription)
        if not received[0].data.lstrip().startswith("<"):
            raise RobodynError("the message on robot_description is not a URDF")
        return received[0].data


def run_node(make_node: Callable[[], RobotNode]) -> None:
    """Run a node until a signal ends it. A ``RobodynError`` ends it with one line.

    ROS stays up until ``destroy_node`` returns, so that a node can publish a last message there.
    """
    stop, signals = Event(), count()

    def interrupt(*_: object) -> None:
        if next(signals) == 0:  # A second one would land in the clean-up after the first.
            raise KeyboardInterrupt

    try:
        for number in ENDING_SIGNALS:
            signal.signal(number, interrupt)
        with ros_context():
            node = make_node()
            for number in ENDING_SIGNALS:
                signal.signal(number, lambda *_: stop.set())
            try:
                with spinning(node, stop):
                    node.run(stop)
            finally:
                node.destroy_node()
    except KeyboardInterrupt:
        pass
    except RobodynError as error:
        sys.exit(f"{sys.argv[0].rpartition('/')[2]}: {error}")
    finally:
        # Python puts the default handlers back as it exits, and a parent may repeat the terminal's Ctrl-C.
        for number in ENDING_SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def call(client: Client, request: Any, timeout: float) -> Any:
    """A service's answer, while the node spins; None if there is none in time. Kilted would raise."""
    with suppress(TimeoutError):
        return client.call(request, timeout_sec=timeout) if client.service_is_ready() else None
    return None


def prefer_udp() -> None:
    """For this process and its children, unless the user has chosen. Call it before ROS is initialised.

    When a process joins the domain, Fast DDS's shared memory can block a publisher for a third of a second
    (eProsima/Fast-DDS#6535). One ``ros2 param get`` is then enough to stop the arm.
    """
    os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")


def shared_memory_is_forced() -> bool:
    """ROS's LOCALHOST range adds that transport, whatever else is set."""
    local = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    return local and "fastrtps" in rclpy.get_rmw_implementation_identifier()


@contextmanager
def ros_context(arguments: list[str] | None = None) -> Iterator[None]:
    """Initialise ROS, and leave signals to the caller."""
    prefer_udp()
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as cause:
        hint = ""
        if "should be of same type" in str(cause):
            hint = "a list mixes whole numbers and decimals: write [100.0, 0.5], not [100, 0.5]. "
        raise RobodynError(f"{hint}ROS refused the arguments: {one_line(cause)}") from cause
    yield
    # Not after an error, which ends the process anyway: Kilted would call destroy_node on a half-built node.
    rclpy.try_shutdown()


@contextmanager
def spinning(node: Node, stop: Event) -> Iterator[None]:
    """Run the node's callbacks in a second thread. If one raises, ``stop`` is set and the exit raises.

    Only a callback may destroy a subscription meanwhile: the executor raises on one that vanishes under it.
    """
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    done = Event()

    def spin() -> None:
        try:
            while not done.is_set():
                executor.spin_once()
        finally:
            stop.set()

    with ThreadPoolExecutor(1, "callbacks") as pool:
        spun = pool.submit(spin)
        try:
            yield
        finally:
            done.set()
            executor.create_task(lambda: None)  # Ends the wait: spin_once returns only after some work.
    executor.shutdown()
    spun.result()


def _ros_parameter(declaration: Parameter, value: Any) -> RosParameter:
    """A per-joint value that is the same for all joints shows as one number, which rqt gives a slider."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
        if declaration.per_joint and len(set(value)) == 1:
            value = value[0]
    return RosParameter(declaration.name, value=value)


def _descriptor(declaration: Parameter) -> ParameterDescriptor:
    low, high = declaration.minimum, declaration.maximum
    descriptor = ParameterDescriptor(
        description=declaration.description + (f" [{declaration.unit}]" if declaration.unit else ""),
        read_only=not declaration.live,
        dynamic_typing=declaration.per_joint or isinstance(declaration.default, tuple),
    )
    if declaration.choices:
        descriptor.additional_constraints = f"one of {', '.join(declaration.choices)}"
    if math.isfinite(low) and math.isfinite(high):
        if isinstance(declaration.default, int) and not declaration.per_joint:
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high), step=1)]
        else:
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=float(low), to_value=float(high))
            ]
    return descriptor
