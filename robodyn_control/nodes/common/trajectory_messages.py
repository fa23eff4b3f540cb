"""Conversions between trajectory messages and their ROS-free counterparts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control.arrays import Matrix
from robodyn_control.modes import Points
from robodyn_control.nodes.common.messages import doubles, seconds, to_stamp
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.dispatcher import Piece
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


def write_trajectory(
    joint_names: Sequence[str], piece: Piece, efforts: Matrix | None = None
) -> JointTrajectory:
    message = JointTrajectory(joint_names=joint_names)
    message.header.stamp = to_stamp(piece.start)
    torques = np.zeros((len(piece.times), 0)) if efforts is None else efforts
    message.points = [
        JointTrajectoryPoint(
            positions=doubles(q),
            velocities=doubles(v),
            accelerations=doubles(a),
            effort=doubles(torque),
            time_from_start=to_duration(time),
        )
        for time, q, v, a, torque in zip(piece.times, *piece.points, torques, strict=True)
    ]
    return message


def write_points(joint_names: Sequence[str], points: Points) -> JointTrajectory:
    # A stamp of exactly 0 would mean "now".
    piece = Piece(points.time[0] or 1e-9, points.time - points.time[0], Setpoint(*points[1:4]))
    return write_trajectory(joint_names, piece, points.effort)


def read_points(message: JointTrajectory) -> Points:
    """The inverse of ``write_points``."""
    start, _, times, *motion = read_trajectory(message)
    effort = np.array([point.effort for point in message.points])
    position, velocity, acceleration = map(np.array, motion)
    return Points(start + np.array(times), position, velocity, acceleration, effort if effort.size else None)


def to_duration(time: float) -> Duration:
    stamp = to_stamp(time)
    return Duration(sec=stamp.sec, nanosec=stamp.nanosec)
