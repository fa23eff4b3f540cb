"""How every node starts, spins and ends."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from threading import Event
from typing import Any

import rclpy
from rclpy.client import Client
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import get_rmw_implementation_identifier

from robodyn_control.errors import RobodynError, one_line

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_node(make_node: Callable[[], Node]) -> None:
    """Run a node until a signal ends it. A ``RobodynError`` ends it with one line.

    Callbacks run one at a time, in a second thread. The main thread runs the node's ``run(stop)``, if it
    has one. ROS stays up until ``destroy_node`` returns, so that a node can publish a last message there.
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
                    getattr(node, "run", _idle)(stop)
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


def serve(node: Node, kind: type, name: str, work: Callable[[Any], str]) -> None:
    """Offer a service that answers with the text from ``work``, or with its ``RobodynError``."""

    def respond(request: Any, response: Any) -> Any:
        try:
            response.success, response.message = True, work(request)
        except RobodynError as error:
            response.success, response.message = False, str(error)
        return response

    node.create_service(kind, name, respond)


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
    return local and "fastrtps" in get_rmw_implementation_identifier()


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


def _idle(stop: Event) -> None:
    # Event.wait holds a lock at times, and the signal handler, in this same thread, would wait for it.
    while not stop.is_set():
        time.sleep(0.05)
