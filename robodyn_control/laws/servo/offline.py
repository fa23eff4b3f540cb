"""The corrected command for a path in a file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import LogError, TrajectoryError
from robodyn_control.laws.servo.planner import BLEND, TAIL
from robodyn_control.laws.servo.structure import ArmStructure
from robodyn_control.learning.logs.layout import Layout
from robodyn_control.learning.logs.reading import read_logs
from robodyn_control.learning.servo.tracks import Track
from robodyn_control.models.servo.inverse import CONTEXT
from robodyn_control.models.servo.limits import CommandLimits, either, keep_feasible, keep_near
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.scales import COUNT, LONGEST_PATH
from robodyn_control.signals import STEP, rise, steps
from robodyn_control.trajectories.joining import VELOCITY_SLACK

_LONGEST_GAP = 0.25
"""Seconds. Over a longer gap in a recorded path, the motion is not known."""
_LONGEST_STICK = 1.0
"""Seconds. A hobby servo in slow motion sticks this long at a reversal."""
_END_SECONDS = 0.1
"""A path that is cut in motion gets its speed at that end from this long, and stops in twice as long."""


class CorrectedPath(NamedTuple):
    """A path with its command: the path's own rows, and those that the command needs around them."""

    time: Vector
    position: Matrix
    command: Matrix
    clamped: dict[str, Mask]
    """Under a limit's name, the joints that it held back."""


def read_path(
    path: str | Path, layout: Layout, joints: Sequence[str], notes: list[str]
) -> tuple[Vector, Matrix]:
    """The times and positions in a file. Raises ``LogError`` unless they are one unbroken path."""
    log, *others = read_logs([path], layout, joints, None)
    if others:
        raise LogError(f"{path} holds {1 + len(others)} logs: correct one at a time")
    whole = np.isfinite(log.time) & np.isfinite(log.position).all(axis=1)
    time, position = log.time[whole], log.position[whole]
    for row in np.flatnonzero(np.diff(time) < 0)[:1]:
        raise LogError(f"{path}: the time goes back from {time[row]:g} to {time[row + 1]:g} s")
    time, first = np.unique(time, return_index=True)
    notes += [f"{log.name}: {note}" for note in log.notes]
    if skipped := len(log.time) - len(time):
        notes.append(f"{log.name}: skipped {skipped} rows that lack a number or repeat a time")
    if len(time) < 5:
        raise LogError(f"{path} has {len(time)} usable rows, and a path needs at least 5")
    if time[-1] - time[0] > LONGEST_PATH:
        raise LogError(
            f"{path} lasts {time[-1] - time[0]:g} s, and the limit is {LONGEST_PATH:g} s: split it"
        )
    position, gaps = position[first], np.diff(time)
    unknown = (gaps > max(_LONGEST_GAP, 4 * float(np.median(gaps)))) & np.diff(position, axis=0).any(axis=1)
    for row in np.flatnonzero(unknown)[:1]:
        raise LogError(f"{path} has no rows from {time[row]:g} to {time[row + 1]:g} s, while the arm moves")
    return time, position


def require_within(limits: CommandLimits, names: Sequence[str], time: Vector, position: Matrix) -> None:
    """Raise ``TrajectoryError`` if the path itself passes a limit, as position mode would."""
    outside = (position < limits.lower - COUNT) | (position > limits.upper + COUNT)
    for row, j in np.argwhere(outside)[:1]:
        raise TrajectoryError(
            f"{names[j]} would leave its range of {limits.lower[j]:g} to {limits.upper[j]:g}"
            f" at {time[row]:g} s"
        )
    # Over a few samples, so that a recording's noise is no speed.
    span = min(max(round(3 * STEP / float(np.median(np.diff(time)))), 1), len(time) - 1)
    speed = np.abs(position[span:] - position[:-span]) / (time[span:] - time[:-span])[:, None]
    for row, j in np.argwhere(speed > VELOCITY_SLACK * limits.velocity)[:1]:
        raise TrajectoryError(
            f"{names[j]} would move at {speed[:, j].max():.3g}, past its velocity limit of"
            f" {limits.velocity[j]:g}, from {time[row]:g} s on"
        )


def correct(
    model: ServoModel, limits: CommandLimits, time: Vector, position: Matrix, structure: ArmStructure
) -> CorrectedPath:
    """The command for a path, which may be a noisy recording.

    The command starts at rest on the path, and ends at rest with the offset that holds the arm there.

    Args:
        model: Of the servos.
        limits: Of the command.
        time: (N,) rising seconds.
        position: (N, joints).
        structure: Of the arm, as far as it is known.
    """
    own, period = time - time[0], float(np.median(np.diff(time)))
    track = Track(own, position, position, period)
    path, margin = _prepared(track.on_grid(position), track.noise, period), steps(CONTEXT)
    grid, shifted = STEP * (np.arange(len(path)) - margin), model.inverse.shifted(path)
    command = _command(model, structure.aim(path, model.forward), track.noise)
    command, clamped = keep_near(command, shifted, limits, STEP)
    clamped["servo's speed"] = np.abs(signals.derivative(path)).max(axis=0) > model.forward.dynamics.top_speed
    if clamped["servo's speed"].any():
        command = signals.advance(path, 0 * track.noise + model.inverse.lag.mean())
    start, end = (
        -min(model.inverse.lead + 2 * _END_SECONDS + BLEND, CONTEXT),
        own[-1] + 2 * _END_SECONDS + TAIL,
    )
    command = path[0] + rise((grid - start) / BLEND)[:, None] * (command - path[0])
    command += rise((grid - end + TAIL) / TAIL)[:, None] * (command[-1] - command)
    command, more = keep_feasible(command, 0 * path[0], shifted, limits, STEP)
    if len(command) > len(grid):
        end = STEP * (len(command) - 1 - margin)
    before, after = (period * np.arange(1, math.ceil(span / period) + 1) for span in (-start, end - own[-1]))
    at, longer = np.r_[-before[::-1], own, own[-1] + after], STEP * (np.arange(len(command)) - margin)
    wanted = signals.interpolate(at, grid, path)
    wanted[len(before) : -len(after)] = position
    # A spline could ring past a limit that the command touches.
    limited = np.any(list(more.values()), axis=0)
    curve = CubicSpline(longer, command)(at.clip(longer[0], longer[-1]))
    sampled = np.where(limited, signals.interpolate(at, longer, command), curve)
    times = np.r_[time[0] - before[::-1], time, time[-1] + after]
    return CorrectedPath(times, wanted, sampled, either(clamped, more))


def _prepared(position: Matrix, noise: Vector, period: float) -> Matrix:
    """A path without its noise, and with ``CONTEXT`` on each side in which it comes from and to rest."""
    smoothing, margin = signals.smoothing_for(noise), steps(CONTEXT)
    ends = []
    for end in (position, position[::-1]):
        rows = end[: max(steps(_END_SECONDS), 5 * steps(period))]
        speed = np.polyfit(STEP * np.arange(len(rows)), rows, min(4, len(rows) - 1))[-2]
        # A planned path starts from rest, and the fit's own error must not move it.
        speed = np.clip(
            speed, *np.sort([0 * speed, 2 * (end[min(3, len(end) - 1)] - end[0]) / (3 * STEP)], axis=0)
        )
        speed *= np.abs(speed) > np.maximum(20 * signals.resting_speed(0 * noise, smoothing), 30 * noise)
        x = np.minimum(STEP * np.arange(margin, 0, -1) / (2 * _END_SECONDS), 1)[:, None]
        ends.append(end[0] - speed * _END_SECONDS * (2 * x - 2 * x**3 + x**4))
    path = np.vstack([ends[0], position, ends[1][::-1]])
    return signals.smooth_unbiased(path, smoothing) if smoothing > signals.LEAST_SMOOTHING else path


def _command(model: ServoModel, path: Matrix, noise: Vector) -> Matrix:
    """Friction changes its sign over the whole pause before a reversal, as in a joint that sticks."""
    smoothing = max(signals.smoothing_for(noise), model.inverse.smoothing)
    direction = signals.path_direction(path, 0 * noise, noise, smoothing)
    speed = np.abs(signals.derivative(signals.smooth(path, smoothing)))
    for sign, moves in zip(direction.T, (speed > signals.resting_speed(noise, smoothing)).T, strict=True):
        for start, end in signals.pauses(moves):
            if start and end + 1 < len(sign) and end - start > 2 * steps(smoothing):
                start = max(start, end - steps(_LONGEST_STICK))
                sign[start : end + 1] = np.linspace(sign[start - 1], sign[end + 1], end + 1 - start)
    return model.command(path, direction, smoothing)
