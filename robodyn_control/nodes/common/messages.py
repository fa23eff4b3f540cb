"""Conversions between messages and arrays, and the QoS of each kind of topic."""

from array import array
from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Duration, Time
from numpy.typing import ArrayLike
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import RobodynError
from robodyn_msgs.msg import Samples

GOALS = "trajectory/follow_joint_trajectory"
"""The action that robodyn serves."""

STATES = QoSProfile(depth=8, reliability=ReliabilityPolicy.BEST_EFFORT)
"""Hears any publisher. Deep enough for split states and a gripper's, and too shallow for a backlog."""
ALL_STATES = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For a node that learns from every state, and may be late."""
COMMANDS = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
GOAL_STATUSES = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
BATCHES = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""Ten seconds of samples, which wait for a subscriber that is busy, or not yet discovered."""


def seconds(stamp: Time | Duration) -> float:
    return stamp.sec + stamp.nanosec * 1e-9


def to_stamp(time: float) -> Time:
    """The nearest stamp that the message can hold."""
    whole, fraction = divmod(min(max(float(time), -(2.0**31)), 2.0**31 - 1), 1.0)
    carry, nanoseconds = divmod(round(fraction * 1e9), 10**9)
    return Time(sec=int(whole) + carry, nanosec=nanoseconds)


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
