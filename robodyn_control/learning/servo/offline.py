"""A servo model from logs, its score on other logs, and the corrected command for a path in a file."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import LogError
from robodyn_control.laws.servo.planner import BLEND, TAIL
from robodyn_control.learning.logs.layout import Layout
from robodyn_control.learning.logs.reading import read_logs
from robodyn_control.learning.preprocess import MAX_JOINTS, unbroken_stretches
from robodyn_control.learning.servo import inverse_fit
from robodyn_control.learning.servo.inverse_fit import (
    AFTER,
    BEFORE,
    DELAYS,
    LEAST_BLOCKS,
    Moments,
    ServoBlock,
)
from robodyn_control.learning.servo.learner import BLOCK, CAPACITY, learner_state
from robodyn_control.models.servo.columns import Columns
from robodyn_control.models.servo.file import ServoFile
from robodyn_control.models.servo.inverse import CONTEXT, ServoModel
from robodyn_control.models.servo.limits import (
    CommandLimits,
    either,
    keep_feasible,
    keep_near,
    stated_limits,
)
from robodyn_control.models.servo.loads import Loads
from robodyn_control.robot import Robot
from robodyn_control.signals import STEP, rise, steps

LONGEST_PATH = 3600.0
"""Seconds. A path is corrected whole, which takes about 2 MB for each minute and joint."""
_MOST_GROUPS = 150
"""Blocks beyond this many are summed with their neighbours, so that a long log needs no more memory."""
_ROUNDS = 3
"""Of reweighting. The weights of outliers hardly change after the second."""
_PADDING = BEFORE - DELAYS[-1]
"""Samples of a block's past that may be made up, since no delay reaches them."""
_LONGEST_GAP = 0.25
"""Seconds. Over a longer gap in a recorded path, the motion is not known."""
_LONGEST_STICK = 1.0
"""Seconds. A hobby servo in slow motion sticks this long at a reversal."""
_END_SECONDS = 0.1
"""A path that is cut in motion gets its speed at that end from this long, and stops in twice as long."""


class Track(NamedTuple):
    """An unbroken stretch of a log. The arrays are (N, joints), on the grid of ``signals``."""

    command: Matrix
    position: Matrix
    noise: Vector
    period: float


class CorrectedPath(NamedTuple):
    """A path with its command: the path's own rows, and those that the command needs around them."""

    time: Vector
    position: Matrix
    command: Matrix
    clamped: dict[str, Mask]
    """Under a limit's name, the joints that it held back."""


def read_tracks(
    paths: Sequence[str | Path], layout: Layout, joints: Sequence[str] | None, notes: list[str]
) -> tuple[list[str], list[Track]]:
    """The joints' names, and the logs' stretches. What was repaired is added to ``notes``.

    Raises:
        LogError: A log cannot be read, or none has an unbroken second of motion.
    """
    tracks = []
    for log in read_logs(paths, layout, joints, "command"):
        if len(joints := log.joint_names) > MAX_JOINTS:
            raise LogError(f"{log.name} has {len(joints)} joints: pick up to {MAX_JOINTS} with --joints")
        for rows, period in unbroken_stretches(log.time, log.position, log.command, log.notes):
            time = log.time[rows] - log.time[rows[0]]
            if time[-1] >= BLOCK * STEP:
                tracks.append(_track(time, log.command[rows], log.position[rows], period))
        notes += [f"{log.name}: {note}" for note in log.notes]
    if not any(np.ptp(track.command, axis=0).any() for track in tracks):
        raise LogError("no log has an unbroken second in which a command moves, so there is nothing to learn")
    return list(joints or ()), tracks


def train(names: list[str], tracks: Sequence[Track], robot: Robot | None = None) -> ServoFile:
    """Fit a model. Its ``scores`` are those of blocks of time, each while it was held out.

    Raises:
        LogError: There is too little motion in which the arm follows its command.
    """
    n = len(names)
    columns = Columns(n, Loads.of(robot) if robot else None)
    period = float(np.median([track.period for track in tracks]))
    smoothing = signals.smoothing_for(np.median([track.noise for track in tracks], axis=0), period)
    visited = np.concatenate([track.position for track in tracks])
    origin, pose_range = visited.mean(axis=0), np.array([visited.min(axis=0), visited.max(axis=0)])
    moving = [block for track in tracks for block in _blocks(track, smoothing)]
    blocks = [block for block in moving if block.obeyed()]
    size = max(math.ceil(len(blocks) / _MOST_GROUPS), 1)
    groups = [
        Moments.total(block.moments(columns, smoothing, origin) for block in blocks[first : first + size])
        for first in range(0, len(blocks), size)
    ]
    groups = [group for group in groups if group.samples.max() >= BLOCK / 10]
    if len(groups) < LEAST_BLOCKS:
        raise LogError(
            f"the arm follows its command for only {len(groups)} s of motion, and a servo model needs"
            f" {LEAST_BLOCKS} s, or better 15 s; do the commands and positions have the same unit and clock?"
        )
    weights: Matrix = np.ones((len(groups), n))
    for _ in range(_ROUNDS):
        model, errors, weights = inverse_fit.fit(columns, groups, weights, smoothing, pose_range, origin)

    total, sizes = Moments.total(groups), np.array([group.samples for group in groups])
    squares = np.array([total.zz[:, 0], total.zz.min(axis=1), (errors * sizes).sum(axis=0)])
    squares[2] = np.where(model.used, squares[2], squares[0])
    scores = _scores(names, model, squares / np.maximum(total.samples, 1), len(blocks) * BLOCK * STEP)
    scores["skipped_seconds"] = (len(moving) - len(blocks)) * BLOCK * STEP
    whole = [block for block in blocks if len(block.position) == BEFORE + BLOCK + AFTER]
    kept = whole[:: max(math.ceil(len(whole) / CAPACITY), 1)]
    return ServoFile(names, model, limits_of(robot, n), learner_state(kept, smoothing, origin), scores)


def limits_of(robot: Robot | None, joints: int) -> CommandLimits:
    """What a description states, and with no robot nothing."""
    endless = np.full(joints, np.inf)
    if robot:
        return stated_limits(robot, endless, np.zeros(joints), 0.0)
    return CommandLimits(-endless, endless, endless, endless, endless)


def evaluate(file: ServoFile, tracks: Sequence[Track]) -> tuple[dict[str, Any], list[Matrix]]:
    """Score the predicted against the recorded command, given the recorded motion.

    Returns:
        The scores, and the prediction for each track. The baseline shifts each joint by what is best on
        these very logs.
    """
    model, n = file.model, len(file.joint_names)
    # A servo with feed-forward can be ahead of its command.
    shifts = np.r_[DELAYS, -DELAYS[1:]]
    predictions, squares, shifted, count = [], np.zeros((3, n)), np.zeros((len(shifts), n)), 0
    for u, y, noise, period in tracks:
        path, margin = _prepared(y, noise, period), steps(CONTEXT)
        predictions.append(_command(model, path, noise)[margin:-margin])
        # The last commands are for motion that the log does not hold.
        rows = max(len(y) - steps(model.lead), 1)
        count += rows
        squares[2] += np.square(predictions[-1] - u)[:rows].sum(axis=0)
        shifted += [
            np.square(y.take(np.arange(rows) + k, axis=0, mode="clip") - u[:rows]).sum(axis=0) for k in shifts
        ]
    squares[0], squares[1] = shifted[0], shifted.min(axis=0)
    return _scores(file.joint_names, model, squares / count, count * STEP), predictions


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


def correct(model: ServoModel, limits: CommandLimits, time: Vector, position: Matrix) -> CorrectedPath:
    """The command for a path, which may be a noisy recording.

    The command starts at rest on the path, and ends at rest with the offset that holds the arm there.

    Args:
        model: Of the servos.
        limits: Of the command.
        time: (N,) rising seconds.
        position: (N, joints).
    """
    own, period = time - time[0], float(np.median(np.diff(time)))
    _, y, noise, _ = _track(own, position, position, period)
    path, margin = _prepared(y, noise, period), steps(CONTEXT)
    grid, shifted = STEP * (np.arange(len(path)) - margin), model.shifted(path)
    command, clamped = keep_near(_command(model, path, noise), shifted, limits, STEP)
    start, end = -min(model.lead + 2 * _END_SECONDS + BLEND, CONTEXT), own[-1] + 2 * _END_SECONDS + TAIL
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


def _track(time: Vector, command: Matrix, position: Matrix, period: float) -> Track:
    """``time`` counts from the first row."""
    grid = STEP * np.arange(math.floor(time[-1] / STEP + 1e-6) + 1)
    u, y = np.hsplit(signals.resample(grid, time, np.hstack([command, position])), 2)
    return Track(u, y, signals.recorded_noise(position, period), period)


def _blocks(track: Track, smoothing: float) -> Iterator[ServoBlock]:
    """Those in which a command moves. The last may be short."""
    u, y = (np.pad(each, ((_PADDING, 0), (0, 0)), "edge") for each in track[:2])
    directions = np.sign(
        ServoBlock(u, y, 0 * y[0], track.noise, track.period, 0 * y[0]).directions(smoothing)
    )
    for first in range(0, len(y) - BEFORE - AFTER - BLOCK // 5, BLOCK):
        rows = slice(first, first + BEFORE + BLOCK + AFTER)
        if np.ptp(u[rows][BEFORE:-AFTER], axis=0).any():
            yield ServoBlock(u[rows], y[rows], directions[first], track.noise, track.period, 0 * y[0])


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
    smoothing = max(signals.smoothing_for(noise), model.smoothing)
    direction = signals.path_direction(path, 0 * noise, noise, smoothing)
    speed = np.abs(signals.derivative(signals.smooth(path, smoothing)))
    for sign, moves in zip(direction.T, (speed > signals.resting_speed(noise, smoothing)).T, strict=True):
        for start, end in signals.pauses(moves):
            if start and end + 1 < len(sign) and end - start > 2 * steps(smoothing):
                start = max(start, end - steps(_LONGEST_STICK))
                sign[start : end + 1] = np.linspace(sign[start - 1], sign[end + 1], end + 1 - start)
    return model.command(path, direction, smoothing)


def _scores(names: list[str], model: ServoModel, squares: Matrix, seconds: float) -> dict[str, Any]:
    """``squares`` is (3, joints): the mean squares as recorded, after the best shifts, and with the model."""

    def errors(three: Vector) -> dict[str, float]:
        return dict(zip(("uncorrected", "shifted", "rmse"), np.sqrt(three).tolist(), strict=True))

    joints = {
        name: {"lag": float(model.lag[j]), "used": bool(model.used[j]), **errors(squares[:, j])}
        for j, name in enumerate(names)
    }
    whole = errors(squares.mean(axis=1))
    ratio = whole["rmse"] / whole["shifted"] if whole["shifted"] else None
    return {"kind": "servo", "seconds": seconds, **whole, "ratio": ratio, "joints": joints}
