"""Conversions between trajectory messages and their ROS-free counterparts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control.modes import Points
from robodyn_control.nodes.common.messages import doubles, seconds, to_stamp
from robodyn_control.trajectories.waypoints import check_size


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


def to_duration(time: float) -> Duration:
    stamp = to_stamp(time)
    return Duration(sec=stamp.sec, nanosec=stamp.nanosec)
