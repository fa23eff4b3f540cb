"""The position that a controller commands at each state, from the messages that it was sent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from robodyn_control.arrays import Matrix, Vector


def held(time: Vector, sent: Vector, commands: Matrix) -> Matrix:
    """A forward controller keeps each command until the next. There is none before the first."""
    return np.vstack((np.full(commands.shape[1], np.nan), commands))[np.searchsorted(sent, time, "right")]


def followers(commands: Matrix, position: Matrix) -> list[int]:
    """The joint that follows each nameless column; none if the joints do not follow them all."""
    rows = np.flatnonzero(np.isfinite(commands).all(axis=1))
    rows = rows[:: 1 + len(rows) // 5000]
    if not len(rows) or commands.shape[1] > position.shape[1]:
        return []
    error = np.nan_to_num(commands[rows, :, None] - position[rows, None, :], nan=1e6)
    columns, joints = scipy.optimize.linear_sum_assignment(np.mean(error**2, axis=0))
    return joints.tolist() if error[:, columns, joints].var(0).sum() <= commands[rows].var(0).sum() else []


def interpolated(
    time: Vector, position: Matrix, names: list[str], goals: Sequence[tuple[float, Any]]
) -> Matrix:
    """As ros2_control's trajectory controller follows each ``JointTrajectory`` from its time of arrival.

    It starts from the measured state, joins the points by lines, cubics or quintics, as far as they give
    derivatives, and holds the last. A joint is NaN until its first goal.
    """
    command, velocity = (
        np.full(position.shape, np.nan),
        np.gradient(position, axis=0) / np.median(np.diff(time)),
    )
    firsts = np.searchsorted(time, [arrival for arrival, _ in goals]).tolist()
    for (arrival, goal), first, end in zip(goals, firsts, [*firsts[1:], len(time)], strict=True):
        command[first:end] = command[first - 1] if first else np.nan
        if not goal.points or first == end:
            continue
        joints = [names.index(name) for name in goal.joint_names]
        knots = (seconds(goal.header.stamp) or arrival) + np.array(
            [seconds(p.time_from_start) for p in goal.points]
        )
        states = [[x for x in (p.positions, p.velocities, p.accelerations) if len(x)] for p in goal.points]
        if knots[0] > arrival:
            measured = [position[first, joints], velocity[first, joints], np.zeros(len(joints))]
            knots, states = np.r_[arrival, knots], [measured[: len(states[0])], *states]
        knots, kept = np.unique(knots, return_index=True)
        count = np.searchsorted(knots, time[end - 1]) + 1
        command[first:end, joints] = states[-1][0]
        if len(kept[:count]) > 1:
            path = scipy.interpolate.BPoly.from_derivatives(knots[:count], [states[i] for i in kept[:count]])
            command[first:end, joints] = path(np.minimum(time[first:end], knots[-1]))
    return command


def seconds(stamp: Any) -> float:
    """Of a ROS time or duration."""
    return stamp.sec + 1e-9 * stamp.nanosec
