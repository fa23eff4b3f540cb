"""Real nodes in real processes, and a probe node that talks to them over DDS."""

import fcntl
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event

import numpy as np
import rclpy
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import to_stamp
from robodyn_control.nodes.common.node import shared_memory_is_forced, spinning
from robodyn_control.nodes.launching.processes import NodeSpec, end_processes
from robodyn_msgs.msg import ControllerStatus

PATIENCE = 240.0
"""Seconds. Only a failing test waits this long: on a crowded machine, a graph takes a minute to start."""
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [f"robodyn_control.nodes.{name}" for name in ("controller", "trainer", "trajectory")]
    + ["robodyn_sim.nodes.plant"]
)


def claim_domain(stack):
    """A domain that no other test run on this machine holds, until ``stack`` closes."""
    for domain in range(50, 102):
        path = Path(tempfile.gettempdir(), f"robodyn-test-domain-{domain}.lock")
        lock = os.open(path, os.O_RDONLY if path.exists() else os.O_RDONLY | os.O_CREAT, 0o644)
        stack.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            continue
        return domain
    raise RuntimeError("every test domain is taken")


class Process(subprocess.Popen):
    def __init__(self, command, log, environment):
        self.log = log
        with log.open("w") as file:
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=environment)

    def wait(self, timeout=PATIENCE):
        return super().wait(timeout)

    @property
    def output(self):
        return self.log.read_text()


class Fork:
    """A node or ``robodyn``, as a ``Process``. It is forked from one that has done the second of imports."""

    output = Process.output

    def __init__(self, command, log, environment):
        self.log = log
        log.touch()
        self._process = FORKS.Process(target=execute, args=(command, log, environment))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=PATIENCE):
        self._process.join(timeout)
        assert self.returncode is not None, f"{self.log.name} did not end"
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self._process.kill()


def execute(command, log, environment):
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv, multiprocessing.current_process().name = command, "MainProcess"  # It is no worker.
    if command[0] == "robodyn":
        runpy.run_module("robodyn_cli", run_name="__main__")
    else:
        runpy.run_path(command[0], run_name="__main__")


class Ros(ExitStack):
    """``node`` spins in a second thread, so a test only publishes, calls and waits."""

    def __init__(self, folder, domain=None):
        super().__init__()
        self.folder = folder
        self.processes = []
        self.domain = domain or claim_domain(self)
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        self.environment = os.environ | {"ROS_DOMAIN_ID": str(self.domain), "ROS_LOG_DIR": str(folder)}
        context = rclpy.Context()
        rclpy.init(
            args=[], context=context, domain_id=self.domain, signal_handler_options=SignalHandlerOptions.NO
        )
        self.callback(context.try_shutdown)
        self.node = rclpy.create_node("probe", context=context, start_parameter_services=False)
        self.callback(self.node.destroy_node)
        self.enter_context(spinning(self.node, Event()))
        self.callback(self._end)
        self._clients = {}

    def avoid_shared_memory(self):
        """Programs that start from now on use the loopback profile, as docs/real-arm.md advises."""
        if shared_memory_is_forced():
            profile = str(Path(__file__).parents[1] / "config" / "loopback.xml")
            self.environment |= {f"{name}_DEFAULT_PROFILES_FILE": profile for name in ("FASTDDS", "FASTRTPS")}
            self.environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SYSTEM_DEFAULT"

    def run(self, *command, kind=Process):
        """Start any program in this domain. It is ended with the test."""
        log = self.folder / f"{len(self.processes)}-{Path(command[0]).name}.txt"
        self.processes.append(kind([str(word) for word in command], log, self.environment))
        return self.processes[-1]

    def start(self, executable, parameters, *ros_arguments):
        """Start one of robodyn's nodes: ``start("plant", {"robot": "scara"}, "-r", "__ns:=/left")``."""
        return self.run(*NodeSpec(executable, parameters).command(), *ros_arguments, kind=Fork)

    def robodyn(self, *arguments):
        """Start the command. The nodes that it starts are the installed executables."""
        return self.run("robodyn", *arguments, kind=Fork)

    def listen(self, kind, topic, qos=100):
        """A list that grows by each message on ``topic``."""
        received = []
        self.node.create_subscription(kind, topic, received.append, qos)
        return received

    def publisher(self, kind, topic, qos=10, subscribers=1):
        """A publisher, once ``subscribers`` have matched it."""
        publisher = self.node.create_publisher(kind, topic, qos)
        self.wait_for(lambda: publisher.get_subscription_count() >= subscribers, f"a subscriber to {topic}")
        return publisher

    def wait_for(self, condition, what="the condition", patience=PATIENCE):
        """The first true value of ``condition()``."""
        deadline = time.monotonic() + patience
        while not (value := condition()):
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            time.sleep(0.005)
        return value

    def call(self, kind, service, **fields):
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, service)
        client = self._clients[service]
        self.wait_for(client.service_is_ready, service)
        future = client.call_async(kind.Request(**fields))
        self.wait_for(future.done, f"an answer from {service}")
        return future.result()

    def set_parameter(self, node, name, value):
        """The result, with ``successful`` and ``reason``."""
        message = Parameter(name, value=value).to_parameter_msg()
        return self.call(SetParameters, f"{node}/set_parameters", parameters=[message]).results[0]

    def get_parameter(self, node, name):
        return parameter_value_to_python(
            self.call(GetParameters, f"{node}/get_parameters", names=[name]).values[0]
        )

    def _end(self):
        end_processes(self.processes)
        for process in self.processes:
            print(f"--- {process.log.name} (exit {process.returncode})\n{process.output}")


class Driver:
    """A robot's driver that robodyn did not write: it sends one state, and waits for the answer."""

    def __init__(self, ros, names, qos=10, command_type=JointState, namespace=""):
        self.ros, self.names, self.namespace = ros, names, namespace
        self._commands = Inbox(ros.node, command_type, f"{namespace}/torque_command", 10)
        self.statuses = ros.listen(ControllerStatus, f"{namespace}/controller/status")
        self.states = ros.publisher(JointState, f"{namespace}/joint_states", qos)
        self.command = None

    def connect(self, position):
        """Knock until discovery has finished in both directions, and start afresh."""
        self.ros.wait_for(lambda: self.send(-1.0, position) or self._commands.take(0.1), "a first command")
        self.reset()

    def reset(self):
        assert self.ros.call(Trigger, f"{self.namespace}/controller/reset").success
        while self._commands.take(0.02):
            pass

    def send(self, time, position, names=None, publisher=None, **fields):
        state = JointState(name=names or self.names, position=list(map(float, position)), **fields)
        state.header.stamp = to_stamp(time)
        (publisher or self.states).publish(state)

    def receive(self, timeout=PATIENCE):
        """The next command's efforts, or None."""
        if not (taken := self._commands.take(timeout)):
            return None
        self.command = taken[0]
        return np.array(self.command.effort if isinstance(self.command, JointState) else self.command.data)

    def step(self, time, position, **options):
        self.send(time, position, **options)
        torque = self.receive()
        assert torque is not None, f"no answer to the state at {time} s"
        return torque

    def drive(self, plant, seconds, offset=0.0):
        """Close the loop around a plant, and return the torques."""
        torques = []
        for _ in range(round(seconds / plant.period)):
            torques.append(self.step(offset + plant.time, plant.measure()))
            plant.command(torques[-1])
            plant.step()
        return np.array(torques)

    def status(self):
        """A status that is newer than everything sent so far: an idle controller repeats it."""
        count = len(self.statuses)
        self.ros.wait_for(lambda: len(self.statuses) > count + 1, "a status")
        return self.statuses[-1]
