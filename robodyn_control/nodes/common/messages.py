"""Conversions between messages and arrays, and the QoS of each kind of topic."""

import json
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration, Time
from numpy.typing import ArrayLike
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import RobodynError
from robodyn_control.modes import Points
from robodyn_control.trajectories import Trajectory
from robodyn_control.trajectories.tasks import Task
from robodyn_control.trajectories.waypoints import check_size
from robodyn_msgs.msg import Samples

GOALS = "trajectory/follow_joint_trajectory"
"""The action that robodyn serves."""
PIECES = "controller/joint_trajectory"
TASK_TOPIC = "trajectory/task"
"""Says when a task runs, so that a simulated arm can take its payloads and pushes."""
STOCK_STATES, STOCK_POINTS = "stock_controller/state", "stock_controller/joint_trajectory"
"""The simulated controller's topics. A state is two points: the measurement, and the reference."""

STATES = QoSProfile(depth=8, reliability=ReliabilityPolicy.BEST_EFFORT)
"""Hears any publisher. Deep enough for split states and a gripper's, and too shallow for a backlog."""
ALL_STATES = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For a node that learns from every state, and may be late."""
COMMANDS = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
BATCHES = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""Ten seconds of samples, which wait for a subscriber that is busy, or not yet discovered."""


def seconds(stamp: Time | Duration) -> float:
    return stamp.sec + stamp.nanosec * 1e-9


def to_stamp(time: float) -> Time:
    """The nearest stamp that the message can hold."""
    whole, fraction = divmod(min(max(float(time), -(2.0**31)), 2.0**31 - 1), 1.0)
    carry, nanoseconds = divmod(round(fraction * 1e9), 10**9)
    return Time(sec=int(whole) + carry, nanosec=nanoseconds)


def to_duration(time: float) -> Duration:
    stamp = to_stamp(time)
    return Duration(sec=stamp.sec, nanosec=stamp.nanosec)


def doubles(values: ArrayLike) -> "array[float]":
    """A ``float64[]`` field. rclpy takes this type as it is, and checks a list entry by entry."""
    return array("d", np.asarray(values, dtype=float).tobytes())


def read_samples(message: Samples, joint_names: Sequence[str]) -> tuple[Vector, Matrix, Matrix]:
    """Time, position and torque, with the joints in the order of ``joint_names``."""
    names, time = list(message.joint_names), np.array(message.time)
    if missing := [name for name in joint_names if name not in names]:
        raise RobodynError(f"the samples are of another robot: they lack {', '.join(missing)}")
    if not len(message.position) == len(message.torque) == len(time) * len(names):
        raise RobodynError("the samples do not hold one position and one torque for each time and joint")
    columns = [names.index(name) for name in joint_names]
    position, torque = (
        np.reshape(v, (-1, len(names)))[:, columns] for v in (message.position, message.torque)
    )
    return time, position, torque


def read_trajectory(message: JointTrajectory) -> tuple[Any, ...]:
    """Stamp, joint names, times, positions, velocities and accelerations: what a buffer takes."""
    points = message.points
    check_size(len(points))
    return (
        seconds(message.header.stamp),
        message.joint_names,
        [seconds(point.time_from_start) for point in points],
        [point.positions for point in points],
        [point.velocities for point in points],
        [point.accelerations for point in points],
    )


def write_trajectory(joint_names: Sequence[str], stamp: float, points: Points) -> JointTrajectory:
    """The points' times count from ``stamp``. A stamp of 0 means on arrival."""
    message = JointTrajectory(joint_names=joint_names)
    message.header.stamp = to_stamp(stamp)
    efforts = np.zeros((len(points.time), 0)) if points.effort is None else points.effort
    message.points = [
        JointTrajectoryPoint(
            positions=doubles(q),
            velocities=doubles(v),
            accelerations=doubles(a),
            effort=doubles(effort),
            time_from_start=to_duration(time),
        )
        for time, q, v, a, effort in zip(*points[:4], efforts, strict=True)
    ]
    return message


def write_points(joint_names: Sequence[str], points: Points) -> JointTrajectory:
    """The points' times are on the states' clock."""
    start = points.time[0]
    return write_trajectory(joint_names, start or 1e-9, points._replace(time=points.time - start))


def read_points(message: JointTrajectory) -> Points:
    """The inverse of ``write_points``."""
    start, _, times, *motion = read_trajectory(message)
    effort = np.array([point.effort for point in message.points])
    position, velocity, acceleration = map(np.array, motion)
    return Points(start + np.array(times), position, velocity, acceleration, effort if effort.size else None)


def write_schedule(path: Trajectory | None, origin: float) -> String:
    """JSON for a task that begins at ``origin``. For any other path, both lists are empty.

    ``edges`` are when each repeat begins and the last ends, and ``changes`` the plant's, each with its time.
    """
    edges, changes = (path.edges.tolist(), path.plant_changes()) if isinstance(path, Task) else ([], [])
    schedule = {"edges": [origin + t for t in edges], "changes": [(origin + t, new) for t, new in changes]}
    return String(data=json.dumps(schedule))
