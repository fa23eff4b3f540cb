"""A servo model from logs, what is wrong with them, and the model's score: its replay of other motion."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import LogError
from robodyn_control.learning.logs.names import is_accessory
from robodyn_control.learning.servo import inverse_fit
from robodyn_control.learning.servo.forward_fit import Windows, fit_forward, refit_forward
from robodyn_control.learning.servo.inverse_fit import (
    AFTER,
    BEFORE,
    BLOCK,
    DELAYS,
    LEAST_BLOCKS,
    ServoBlock,
)
from robodyn_control.learning.servo.learner import CAPACITY, learner_state
from robodyn_control.learning.servo.servo_file import ServoFile
from robodyn_control.learning.servo.tracks import ServoFinding, ServoLog, Track, best_shifts
from robodyn_control.models.servo.columns import Columns
from robodyn_control.models.servo.forward import ForwardServo, SagBasis, ServoDynamics
from robodyn_control.models.servo.inverse import LONGEST_DELAY
from robodyn_control.models.servo.limits import CommandLimits, default_distance, stated_limits
from robodyn_control.models.servo.loads import Loads
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.robot import Robot
from robodyn_control.signals import STEP, steps

STAGES = 6
"""Of a training, for a progress bar."""
_WINDOW = steps(4.0)
"""Samples. In a shorter window, a joint that sticks would be right only because it started so."""
_SEARCHED, _REFINED = 24, 120
"""The most windows in a search from the start, and in the last steps: 8 minutes, as more changes nothing.
Beyond seven joints the last steps take fewer, for the sake of memory."""
_MOST_GROUPS = 150
"""Blocks beyond this many are summed with their neighbours, so that a long log needs no more memory."""
_ROUNDS = 3
"""Of reweighting. The weights of outliers hardly change after the odd."""
_PADDING = BEFORE - DELAYS[-1]
"""Samples of a block's past that may be made up, since no delay reaches them."""
_LEAST_OFFSET, _LARGEST_SAG = 0.03, 0.15
"""Rad. Calibrations agree to about two degrees, and the softest servos sag by about nine."""
_MOVED = 0.05
"""Rad, over which a joint must move to show its lag."""
_CAPPED = 0.2
"""Seconds in all for which the commands must be too fast: the peak of one quick move."""
_ODD, _HARMLESS = 4.0, 1e-3
"""An odd log has this many times the usual error, and more by this in rad. Real ones reach 3 times."""


def train(log: ServoLog, robot: Robot | None = None, step: Callable[[], object] = lambda: None) -> ServoFile:
    """Fit a model. Its ``scores`` are of all samples, each replayed by a fit that had not seen it.

    Args:
        log: The motion. Its ``findings`` and those of the fit go into the scores.
        robot: The arm, with the log's joints in order; it gives the sag's form, and the limits.
        step: Called after each of the ``STAGES``.

    Raises:
        LogError: There is too little motion in which the arm follows its command.
    """
    names, tracks = log.joint_names, log.tracks
    columns = Columns(len(names), Loads.of(robot) if robot else None)
    smoothing = signals.smoothing_for(
        np.median([track.noise for track in tracks], axis=0), float(np.median([t.period for t in tracks]))
    )
    _require_motion(sum(1 for track in tracks for _ in _blocks(track, smoothing)))
    visited = np.concatenate([track.position for track in tracks])
    origin, pose_range = visited.mean(axis=0), np.array([visited.min(axis=0), visited.max(axis=0)])
    lag = best_shifts(tracks)[0] * (np.ptp(pose_range, axis=0) > _MOVED)
    basis = SagBasis(columns.loads, pose_range, float(np.median(lag[lag > 0])) if (lag > 0).any() else 0.0)
    forward, replayed = _fit_forward(tracks, basis, float(lag.max()), step)

    prismatic = robot.prismatic if robot else log.prismatic
    if odd := _odd_logs(names, tracks, forward):
        tracks = [track for track in tracks if track.name not in odd]
        forward, replayed = _fit_forward(tracks, basis, float(lag.max()), lambda: None)
    offset = _offsets(forward, tracks, prismatic) * ~accessories(names)
    if offset.any():
        tracks = [track._replace(command=track.command - offset) for track in tracks]
        forward, replayed = _fit_forward(tracks, basis, float(lag.max()), lambda: None)
    blocks = [block for track in tracks for block in _blocks(track, smoothing)]
    size, top_speed = math.ceil(len(blocks) / _MOST_GROUPS), forward.dynamics.top_speed
    groups = [
        np.sum([block.moments(columns, smoothing, origin, top_speed) for block in blocks[k : k + size]], 0)
        for k in range(0, len(blocks), size)
    ]
    groups = [group for group in groups if inverse_fit.samples(group).max() >= BLOCK / 10]
    _require_motion(len(groups))
    weights: Matrix = np.ones((len(groups), len(names)))
    for _ in range(_ROUNDS):
        inverse, weights = inverse_fit.fit(columns, groups, weights, smoothing, pose_range, origin)
    model = ServoModel(forward, inverse, np.max([block.need(inverse.lag, smoothing) for block in blocks], 0))
    step()

    scores = _scores(names, model, tracks, replayed)
    findings = [*log.findings, *odd.values(), *_findings(scores["joints"], forward, offset)]
    scores |= {"odd": list(odd), "findings": [finding._asdict() for finding in findings]}
    whole = [block for block in blocks if len(block.position) == BEFORE + BLOCK + AFTER]
    _require_motion(len(whole) + 1)
    motion = learner_state(whole[:: math.ceil(len(whole) / CAPACITY)], smoothing, origin)
    return ServoFile(names, model, limits_of(robot, prismatic), motion, scores, offset)


def limits_of(robot: Robot | None, prismatic: Mask) -> CommandLimits:
    """What a description states, and with no robot only the default distance from the path."""
    endless, distance = np.full(len(prismatic), np.inf), default_distance(prismatic)
    if robot:
        return stated_limits(robot, distance, np.zeros(len(prismatic)), 0.0)
    return CommandLimits(-endless, endless, endless, endless, distance)


def evaluate(file: ServoFile, tracks: Sequence[Track]) -> tuple[dict[str, Any], list[Matrix]]:
    """The scores of replaying each track from its first position, and those replays at the tracks' samples.

    The baseline shifts each joint by what is best on these very logs.
    """
    tracks = [track._replace(command=track.command - file.offset) for track in tracks]
    replayed = [replay(file.model.forward, track) for track in tracks]
    return _scores(file.joint_names, file.model, tracks, replayed), replayed


def replay(forward: ForwardServo, track: Track) -> Matrix:
    """The positions that the model predicts at a track's samples, from its commands and first position."""
    return track.at_samples(forward.replay(track.on_grid(track.command), track.position[0]))


def _fit_forward(
    tracks: Sequence[Track], basis: SagBasis, lag: float, step: Callable[[], object]
) -> tuple[ForwardServo, list[Matrix]]:
    """The model, and a replay of each track that takes every window from the fit to the other windows."""
    length = min(_WINDOW, max(sum(steps(track.time[-1]) for track in tracks) // 4, BLOCK))
    start, settling = steps(max(1.2 * lag, 0.1)), steps(0.1)
    parts, folds, count = [], [], 0
    for track in tracks:
        rows = len(command := track.on_grid(track.command))
        padded = np.pad([command, track.on_grid(track.position)], ((0, 0), (start, length), (0, 0)), "edge")
        for first in range(0, rows, length):
            own = np.arange(-start, length)
            parts.append(
                (*padded[:, first : first + start + length], (own >= settling) & (first + own < rows))
            )
        folds.append((count + np.minimum(track.time / STEP, rows - 1).astype(int) // length) % 2)
        count = len(parts)
    command, position, scored = (np.stack(each, axis=1) for each in zip(*parts, strict=True))
    windows = Windows(command, position, scored, start)
    halves, replays = [], []
    for fold in (0, 1):
        halves.append(fit_forward(_telling(windows.some(slice(fold, None, 2)), _SEARCHED), basis, 16))
        step()
        replays.append([replay(halves[-1], track) for track in tracks])
        step()
    replayed = [np.where(fold[:, None], *pair) for fold, *pair in zip(folds, *replays, strict=True)]
    # Only one half may have shown a limit, so each joint goes on from the one that replays all better.
    errors = [np.square(np.vstack(each) - np.vstack([t.position for t in tracks])).sum(0) for each in replays]
    (even, odd), best = halves, errors[0] < errors[1]
    dynamics = ServoDynamics(*np.where(best, even.dynamics, odd.dynamics))
    joined = replace(even, dynamics=dynamics, weights=np.where(best[:, None], even.weights, odd.weights))
    forward = refit_forward(joined, _telling(windows, _REFINED * 7 // max(len(best), 7)), basis, 4)
    step()
    return forward, replayed


def _telling(windows: Windows, most: int) -> Windows:
    """About ``most`` of those with motion, evenly spread, and each joint's fastest, which shows a cap."""
    speed = np.abs(np.diff(windows.command, axis=0)).max(axis=0) * windows.scored.max(axis=0)[:, None]
    moving = np.flatnonzero(speed.any(axis=1))
    if not len(moving):
        return windows
    chosen = np.zeros(len(speed), bool)
    chosen[moving[np.linspace(0, len(moving) - 1, most).round().astype(int)]] = True
    chosen[speed.argmax(axis=0)[speed.any(axis=0)]] = True
    return windows.some(chosen)


def _offsets(forward: ForwardServo, tracks: Sequence[Track], prismatic: Mask) -> Vector:
    """The part of each joint's mean sag that no load explains; zero where that is small.

    A weight's torque is a sine of the joint's angle, so one that is large must also vary over a wide range.
    """
    command = np.vstack([track.command[::5] for track in tracks])
    sag, swing = forward.sag(command), np.minimum(np.ptp(command, axis=0), np.pi)
    # An integrator leaves no error, whatever the model's sag.
    mean = np.where(forward.dynamics.integral > 0, 0.0, sag.mean(axis=0))
    load = np.minimum(np.ptp(sag, axis=0) / np.maximum(1 - np.cos(swing / 2), 1e-9), _LARGEST_SAG)
    load = np.where(prismatic | (swing < 10 * _MOVED), _LARGEST_SAG, load)
    return mean * (np.abs(mean) > load + forward.dynamics.friction + _LEAST_OFFSET)


def accessories(names: Sequence[str]) -> Mask:
    """Grippers and the like, beside an arm. Their error is mostly what they hold, so nothing judges them."""
    found = np.array([is_accessory(name) for name in names])
    return found & ~found.all()


def _odd_logs(names: list[str], tracks: Sequence[Track], forward: ForwardServo) -> dict[str, ServoFinding]:
    """Those that the model replays far worse than most, and not only because their motion is harder."""
    rows = defaultdict(list)
    if len({track.name for track in tracks}) < 3:
        return {}
    for track in tracks:
        speed = np.gradient(track.position, axis=0) / track.period
        errors = np.array([replay(forward, track), track.command]) - track.position
        rows[track.name].append(np.array([*errors, speed, 0 * speed + 1]))
    logs = [np.concatenate(each, axis=1).T * ~accessories(names)[:, None, None] for each in rows.values()]
    # An odd log has drawn the model towards its own lag and sag. The errors that most logs share undo that.
    shared = np.median([np.linalg.pinv(log[..., 2:]) @ log[..., :2] for log in logs], axis=0)
    # Where the bare command predicts better than the model, the fault is the model's.
    error = np.sqrt(
        [np.square(log[..., :2] - log[..., 2:] @ shared).mean(axis=1).min(axis=1) for log in logs]
    )
    worst, pace = error.max(axis=1), np.array([log[..., 2].std(axis=1).max() for log in logs])
    usual = np.quantile(worst, 0.75, method="lower")
    bound = _HARMLESS + _ODD * usual * np.maximum(pace / max(np.median(pace), 1e-9), 1)
    text = "{} is unlike the others, and was left out: {} is {:.2g} times as far from the model. Was the arm"
    text += " blocked, loaded or set up otherwise?"
    return {
        log: ServoFinding("odd_episode", joint, text.format(log, joint, own / usual))
        for log, own, most, joint in zip(
            rows, worst, bound, np.take(names, error.argmax(1)).tolist(), strict=True
        )
        if own > most
    }


def _findings(joints: dict[str, Any], forward: ForwardServo, offset: Vector) -> Iterator[ServoFinding]:
    tops, lags = np.where(accessories(list(joints)), np.inf, forward.dynamics.top_speed), forward.dynamics.lag
    for (name, own), apart, top, modelled in zip(joints.items(), offset, tops, lags, strict=True):
        if apart:
            text = (
                f"{name} stays {apart:+.3f} from its command, which no load explains: the two seem"
                " to count from different zeros. Calibrate it, or have it corrected by correct --with-offset"
            )
            yield ServoFinding("offset", name, text)
        if np.isfinite(top):
            text = f"{name} moves no faster than {top:.2g} rad/s: slow the motion down, or raise that limit"
            yield ServoFinding("speed_cap", name, text)
        # A joint that sticks can have any best shift, but its error is small, and its model has little lag.
        late, error = own["lag"], own["uncorrected"]
        if (
            late > LONGEST_DELAY
            and error > 1.5 * own["shifted"]
            and (2 * modelled > late or error > _LARGEST_SAG)
        ):
            text = f"{name} lags by {late:.2f} s, and a correction can lead by at most {LONGEST_DELAY:g} s"
            yield ServoFinding("long_lag", name, f"{text}: do the commands and positions share a clock?")


def _require_motion(seconds: int) -> None:
    if seconds < LEAST_BLOCKS:
        raise TooLittleMotion(
            f"the arm follows its command for only {seconds} s of motion, and a servo model needs"
            f" {LEAST_BLOCKS} s, or better 15 s; do the commands and positions have the same unit and clock?"
        )


class TooLittleMotion(LogError):
    """The logs are readable, but the arm hardly moves in them."""


def _blocks(track: Track, smoothing: float) -> Iterator[ServoBlock]:
    """Those in which a command moves. The last may be short."""
    u, y = (np.pad(track.on_grid(each), ((_PADDING, 0), (0, 0)), "edge") for each in track[1:3])
    noise, none = track.noise, 0 * y[0]
    directions = np.sign(ServoBlock(u, y, none, noise, track.period, none).directions(smoothing))
    for first in range(0, len(y) - BEFORE - AFTER - BLOCK // 5, BLOCK):
        rows = slice(first, first + BEFORE + BLOCK + AFTER)
        if np.ptp(u[rows][BEFORE:-AFTER], axis=0).any():
            yield ServoBlock(u[rows], y[rows], directions[first], noise, track.period, none)


def _scores(
    names: list[str], model: ServoModel, tracks: Sequence[Track], replayed: Sequence[Matrix]
) -> dict[str, Any]:
    """Rms errors over all samples: as recorded, after each joint's best shift, and of the replay."""

    def errors(three: Vector) -> dict[str, float]:
        return dict(zip(("uncorrected", "shifted", "rmse"), np.sqrt(three).tolist(), strict=True))

    command, position = (np.vstack([track[k] for track in tracks]) for k in (1, 2))
    lag, shifted = best_shifts(tracks)
    plain, ours = (np.square(each - position).mean(axis=0) for each in (command, np.vstack(replayed)))
    squares = np.array([plain, shifted, ours])
    joints = {
        name: {"lag": float(lag[j]), "used": bool(model.inverse.used[j]), **errors(squares[:, j])}
        for j, name in enumerate(names)
    }
    whole, seconds = errors(squares.mean(axis=1)), float(sum(track.time[-1] for track in tracks))
    ratio = whole["rmse"] / whole["shifted"] if whole["shifted"] else None
    return {"kind": "servo", "seconds": seconds, **whole, "ratio": ratio, "joints": joints}
