"""Keeps a corrected command within the arm's limits, and near the user's path, with no step."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.robot import Robot
from robodyn_control.scales import ROUNDING

_EASE = 9
"""Samples. A clamp of the distance sets in over twice as many."""
_SMOOTHINGS = signals.STEP * np.geomspace(0.8, 20, 10)
"""Seconds, tried on a correction that is too harsh: from what friction's steps need, to what a sag's does."""
_MARGIN = 0.995
"""Of the velocity limit. A spline through the samples is a little faster than they are."""
_ACCELERATION_MARGIN = 0.85
"""Likewise, unless the user's own path needs more."""
_HARSHEST, _GENTLE = 6.0, 8.0
"""A correction is smoothed until the command accelerates at most this many times as hard as the path's
fastest joint, or by this many rad/s^2. Sharper steps for friction gain little, and shake the arm."""
_FURTHEST, _FURTHEST_SLIDE = 0.25, 0.02
"""Rad and m: how far a command may be from the path by default. A hobby servo sags by up to 0.15 rad."""


class CommandLimits(NamedTuple):
    """For each joint; infinite where nothing is stated."""

    lower: Vector
    upper: Vector
    velocity: Vector
    acceleration: Vector
    distance: Vector
    """From the user's path, once the lag is taken out."""


def default_distance(prismatic: Mask) -> Vector:
    """How far a command may be from the path, unless the user says otherwise."""
    return np.where(prismatic, _FURTHEST_SLIDE, _FURTHEST)


def stated_limits(robot: Robot, distance: Vector, velocity: Vector, margin: float) -> CommandLimits:
    """The limits that a description gives, and none that were only assumed.

    Args:
        robot: The arm.
        distance: Of the command from the path.
        velocity: The user's own limit, where it is not zero.
        margin: If negative, the command stays this far inside the position limits.
    """
    described = np.where(robot.velocity_stated, robot.velocity_limit, np.inf)
    return CommandLimits(
        robot.lower - min(margin, 0.0),
        robot.upper + min(margin, 0.0),
        np.minimum(described, np.where(velocity > 0, velocity, np.inf)),
        np.where(robot.acceleration_stated, robot.acceleration_limit, np.inf),
        distance,
    )


def keep_near(
    command: Matrix, path: Matrix, limits: CommandLimits, step: float
) -> tuple[Matrix, dict[str, Mask]]:
    """Shrink the correction ``command - path`` to the limits of distance, position and acceleration.

    Args:
        command: (N, joints).
        path: The same shape, with the lag taken out.
        limits: Of the command.
        step: Seconds between rows.

    Returns:
        The command, and under each limit's name the joints that it held back.
    """
    correction, own = command - path, np.diff(path, 2, axis=0)
    peak, usual = np.abs(np.diff(command, 2, axis=0)).max(axis=0) / step**2, np.abs(own).max() / step**2
    stated, harshest = _acceleration_bound(path, limits, step), max(_HARSHEST * usual, _GENTLE)
    clamped, bound = (
        {"acceleration": np.minimum(peak, harshest) > stated + 1e-3},
        np.minimum(stated, harshest),
    )
    for j in np.flatnonzero(peak > bound + 1e-3):
        correction[:, j] = _soften(correction[:, j], own[:, j], bound[j] * step**2)
    room = np.maximum(np.where(correction > 0, limits.upper - path, path - limits.lower), 0)
    size = np.abs(correction)
    clamped["distance"] = (size > limits.distance + ROUNDING).any(axis=0)
    clamped["position"] = (size > room + ROUNDING).any(axis=0)
    return path + share_within(size, np.minimum(room, limits.distance)) * correction, clamped


def share_within(size: Matrix, bound: Matrix) -> Matrix:
    """A smooth factor of at most one that keeps ``size`` within ``bound``."""
    # The mean of a minimum over a wider window never exceeds what each sample allows.
    share = minimum_filter1d(np.minimum((bound + ROUNDING) / np.maximum(size, ROUNDING), 1), 2 * _EASE, 0)
    for _ in range(2):
        share = uniform_filter1d(share, _EASE, axis=0, mode="nearest")
    return share


def keep_feasible(
    command: Matrix, velocity: Vector, path: Matrix, limits: CommandLimits, step: float
) -> tuple[Matrix, dict[str, Mask]]:
    """Follow ``command`` from its first row and ``velocity`` as closely as the limits allow.

    Returns:
        As ``keep_near``. The command is longer if a joint needs more time to arrive.
    """
    lower, upper = np.minimum(limits.lower, command[0]), np.maximum(limits.upper, command[0])
    speeds = np.diff(command, axis=0) / step
    peak = np.abs(np.diff(speeds, axis=0)).max(axis=0) / step
    fastest, gentle = _MARGIN * limits.velocity, _acceleration_bound(path, limits, step)
    clamped = {
        "position": ((command < lower - ROUNDING) | (command > upper + ROUNDING)).any(axis=0),
        "velocity": np.abs(speeds).max(axis=0) > fastest,
        "acceleration": peak > gentle + 1e-3,
    }
    columns = list(command.T)
    for j in np.flatnonzero(np.any(list(clamped.values()), axis=0)):
        # With no limit stated, the command's own acceleration rounds the corners that a clamp makes.
        bounds = lower[j], upper[j], fastest[j], min(gentle[j], max(1.5 * peak[j], 1.0))
        columns[j] = _track(command[:, j].clip(lower[j], upper[j]), velocity[j], step, *map(float, bounds))
    rows = max(map(len, columns))
    result = np.column_stack([np.pad(column, (0, rows - len(column)), "edge") for column in columns])
    return result.clip(lower, upper), clamped


def either(first: Mapping[str, Mask], second: Mapping[str, Mask]) -> dict[str, Mask]:
    """Under each limit's name, the joints that it held back in either of two passes."""
    return {**first, **{name: joints | first.get(name, False) for name, joints in second.items()}}


def clamp_message(joint_names: Sequence[str], clamped: Mapping[str, Mask]) -> str:
    """Which limits held which joints back; empty if none did."""
    causes = [
        f"the {limit} limit of {', '.join(compress(joint_names, joints))}"
        for limit, joints in clamped.items()
        if joints.any()
    ]
    return f"the command is clamped by {' and '.join(causes)}" if causes else ""


def _acceleration_bound(path: Matrix, limits: CommandLimits, step: float) -> Vector:
    own = np.abs(np.diff(path, 2, axis=0)).max(axis=0) / step**2
    return np.clip(own, _ACCELERATION_MARGIN * limits.acceleration, limits.acceleration)


def _soften(correction: Vector, own: Vector, bound: float) -> Vector:
    """The nearest smoothed and scaled copy whose second differences fit beside the path's ``own``."""
    options = []
    for seconds in _SMOOTHINGS:
        smooth = signals.smooth_unbiased(correction, seconds)
        bend = np.diff(smooth, 2)
        # The tracker that follows removes the last few percent.
        room = np.maximum(1.03 * bound - own * np.sign(bend), 0.03 * bound)
        share = min(1.0, float((room / np.maximum(np.abs(bend), 1e-15)).min()))
        options.append(smooth[-1] + share * (smooth - smooth[-1]))
        if share == 1:
            break
    return min(options, key=lambda option: float(np.square(option - correction).sum()))


def _track(
    target: Vector, velocity: float, step: float, lower: float, upper: float, fastest: float, hardest: float
) -> Vector:
    """A double integrator that closes its gap to ``target`` along the braking curve, until it rests there."""

    def stoppable(distance: float, braking: float) -> float:
        half = braking * step / 2
        return (
            min(math.sqrt(half**2 + 2 * braking * distance) - half, distance / step) if distance > 0 else 0.0
        )

    wanted = target.tolist()
    result, last, change = [wanted[0]], len(wanted) - 1, hardest * step
    while len(result) <= last or abs(result[-1] - wanted[last]) > 1e-12 or abs(velocity) > 1e-9:
        q, k = result[-1], len(result) - 1
        gap = wanted[min(k, last)] - q
        speed = (wanted[min(k + 1, last)] - wanted[min(k, last)]) / step
        speed += math.copysign(stoppable(abs(gap), hardest / 2), gap)
        speed = min(speed, fastest, stoppable(min(upper - q, 1e6), hardest))
        speed = max(speed, -fastest, -stoppable(min(q - lower, 1e6), hardest))
        velocity = min(max(speed, velocity - change), velocity + change)
        result.append(q + velocity * step)
    return np.array(result)
