"""What the benchmarks on ros2_control share: a launch, and a record of the stock controller's states."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from control_msgs.msg import JointTrajectoryControllerState
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from scipy.interpolate import CubicHermiteSpline
from trajectory_msgs.msg import JointTrajectory

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from goal_support import Client
from hardware_support import Launch
from ros_support import Ros

from robodyn_control import load_robot
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import seconds
from robodyn_control.nodes.common.settings import TRAJECTORY_CONTROLLER
from robodyn_control.nodes.launching.processes import end_processes

__all__ = ["Client", "Launch", "PathRecorder", "Recorder", "busy", "demote", "rehearsal"]


class States(NamedTuple):
    time: Vector
    reference: Matrix
    reference_velocity: Matrix
    position: Matrix
    velocity: Matrix
    effort: Matrix

    def largest_step(self) -> float:
        """Of the reference in one cycle, beyond what its velocity explains, in rad."""
        expected = (self.reference_velocity[1:] + self.reference_velocity[:-1]) / 2
        steps = np.abs(np.diff(self.reference, axis=0) - expected * np.diff(self.time)[:, None]).max(axis=1)
        # Across states that were lost on the way here, the mean velocity is not known.
        return float(steps[np.diff(self.time) < 0.02].max(initial=0.0))


class Recorder:
    """The stock controller's own report, which goes on whatever happens to robodyn's node."""

    def __init__(self, launch: Launch) -> None:
        # Fast DDS keeps no more than this, whatever the depth: ten seconds at 500 Hz.
        qos = QoSProfile(depth=5000, reliability=ReliabilityPolicy.BEST_EFFORT)
        topic = f"{TRAJECTORY_CONTROLLER}/controller_state"
        self._inbox = Inbox(launch.ros.node, JointTrajectoryControllerState, topic, qos, raw=True)

    def take(self, every: int = 1) -> States:
        """Every n-th state since the last call."""
        rows = []
        for raw, _ in list(iter(self._inbox.take, None))[::every]:
            m = deserialize_message(raw, JointTrajectoryControllerState)
            motion = [
                getattr(p, kind) for p in (m.reference, m.feedback) for kind in ("positions", "velocities")
            ]
            rows.append((seconds(m.header.stamp), *motion, m.output.effort))
        return States(*map(np.array, list(zip(*rows, strict=True)) or [()] * 6))


class PathRecorder(Recorder):
    """Also hears the trajectory node, so that a reference which brakes for want of points counts as error."""

    def __init__(self, launch: Launch, robot: str) -> None:
        super().__init__(launch)
        self._pieces = Inbox(launch.ros.node, JointTrajectory, "controller/joint_trajectory", 1000)
        self._tip = load_robot(robot).dynamics().tip_position
        self._path: dict[float, tuple[Vector, Vector]] = {}

    def tip_errors(self) -> Vector:
        """From the path, in mm, since the last call."""
        states = self.take(10)
        for message, _ in iter(self._pieces.take, None):
            for point in message.points:
                time = round(seconds(message.header.stamp) + seconds(point.time_from_start), 5)
                self._path[time] = np.array(point.positions), np.array(point.velocities)
        self._path = {time: self._path[time] for time in sorted(self._path) if time > states.time[0] - 1}
        times = np.array(list(self._path))
        # Rounding may leave two copies of the point in which pieces overlap.
        single = np.diff(times, prepend=0) > 1e-3
        path = CubicHermiteSpline(times[single], *np.array(list(self._path.values()))[single].swapaxes(0, 1))
        pairs = zip(states.position, path(states.time), strict=True)
        return 1e3 * np.array([np.linalg.norm(self._tip(q) - self._tip(wanted)) for q, wanted in pairs])


@contextlib.contextmanager
def busy(count: int) -> Iterator[None]:
    """That many processes which use all the CPU that they get."""
    processes = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(count)]
    try:
        yield
    finally:
        end_processes(processes)


def demote(node: Any) -> None:
    """Take a node's real-time priority away, as where none is permitted. The simulated arm keeps its own."""
    for thread in node.threads():
        os.sched_setscheduler(thread.id, os.SCHED_OTHER, os.sched_param(0))


@contextlib.contextmanager
def rehearsal(**arguments: Any) -> Iterator[Launch]:
    """``hardware.launch.py`` with these arguments. A failed assertion shows the end of its output."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.ExitStack() as quiet,
        Ros(Path(folder)) as ros,
    ):
        launch = Launch(ros, **arguments)
        try:
            yield launch
            lines = launch.process.output.splitlines()
            print(*(line for line in lines if "WARN" in line or "ERROR" in line), sep="\n", file=sys.stderr)
        except AssertionError as error:
            sys.exit(f"{launch.process.output[-3000:]}\n{error}")
        finally:
            quiet.enter_context(
                contextlib.redirect_stdout(io.StringIO())
            )  # The end prints every process's log.
