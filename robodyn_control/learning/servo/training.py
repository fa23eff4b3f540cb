"""A servo model from logs, what is wrong with them, and the model's score: its replay of other motion."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.estimation.least_squares import ROUNDS
from robodyn_control.learning.logs.names import is_accessory
from robodyn_control.learning.servo import inverse_fit
from robodyn_control.learning.servo.forward_fit import Windows, fit_forward, refit_cases, refit_forward
from robodyn_control.learning.servo.inverse_fit import (
    AFTER,
    BEFORE,
    BLOCK,
    DELAYS,
    FOLDS,
    LEAST_BLOCKS,
    ServoBlock,
)
from robodyn_control.learning.servo.learner import CAPACITY, learner_state
from robodyn_control.learning.servo.servo_file import ServoFile
from robodyn_control.learning.servo.tracks import ServoFinding, ServoLog, Track, UnusableLog, best_shifts
from robodyn_control.models.servo.columns import Columns
from robodyn_control.models.servo.forward import SETTLING, ForwardServo, SagBasis, within
from robodyn_control.models.servo.inverse import LONGEST_DELAY
from robodyn_control.models.servo.limits import CommandLimits, default_distance, stated_limits
from robodyn_control.models.servo.loads import Loads
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.robot import Robot
from robodyn_control.scales import COUNT, FAR
from robodyn_control.signals import STEP, steps

STAGES = 4
"""Of a training, for a progress bar."""
_WINDOW = steps(4.0)
"""Samples. In a shorter window, a joint that sticks would be right only because it started so."""
_SEARCHED = 24
"""The most windows in a search from the start. The last steps take more, as far as memory allows."""
_LEAST_OFFSET, _LARGEST_SAG = 0.03, 0.15
"""Rad. Calibrations agree to about two degrees, and the softest servos sag by about nine."""
_ODD = 4.0
"""An odd log has this many times the usual error. Those of real arms reach 2.5 times."""


def train(log: ServoLog, robot: Robot | None = None, step: Callable[[], object] = lambda: None) -> ServoFile:
    """Fit a model. Its ``scores`` are of replays by fits that had not seen that motion.

    The first ``LONGEST_DELAY`` of each track is not scored, since the commands before it are unknown. A
    follower may still be on its way to its leader then.

    Args:
        log: The motion. Its ``findings`` and those of the fit go into the scores.
        robot: The arm, with the log's joints in order; it gives the sag's form, and the limits.
        step: Called after each of the ``STAGES``.

    Raises:
        UnusableLog: The arm follows no real command, or too late, or in too little motion.
    """
    log.require_commands()
    names, tracks = log.joint_names, [part for track in log.tracks for part in _parts(track)]
    columns = Columns(len(names), Loads.of(robot) if robot else None)
    smoothing = signals.smoothing_for(
        np.median([track.noise for track in tracks], axis=0), float(np.median([t.period for t in tracks]))
    )
    _require_motion(sum(1 for track in tracks for _ in _blocks(track, smoothing)))
    visited = np.concatenate([track.position for track in tracks])
    origin, pose_range = visited.mean(axis=0), np.array([visited.min(axis=0), visited.max(axis=0)])
    prismatic = robot.prismatic if robot else log.prismatic
    lag, shifted = best_shifts(tracks, LONGEST_DELAY)
    _require_following(names, tracks, shifted)
    lags = lag[(np.ptp(pose_range, axis=0) > FAR) & (lag > 0)]
    basis = SagBasis(columns.loads, pose_range, float(np.median(lags)) if len(lags) else 0.0)
    forward, replays, replayed = _fit_forward(tracks, basis, lags.max(initial=0), step)
    if odd := _odd_logs(names, tracks, replays, np.isfinite(forward.dynamics.top_speed)):
        tracks = [track for track in tracks if track.name not in odd]
        forward, _, replayed = _fit_forward(tracks, basis, lags.max(initial=0), lambda: None)
    if (offset := _offsets(forward, tracks, prismatic) * ~accessories(names)).any():
        tracks = [track._replace(command=track.command - offset) for track in tracks]
        forward, _, replayed = _fit_forward(tracks, basis, lags.max(initial=0), lambda: None)
    blocks = [block for track in tracks for block in _blocks(track, smoothing)]
    # The inverse has the motion that position mode will start from, and no more.
    blocks = [blocks[round(k)] for k in np.linspace(0, len(blocks) - 1, min(len(blocks), CAPACITY))]
    moments = [block.moments(columns, smoothing, origin, forward.dynamics.top_speed) for block in blocks]
    moments = [each for each in moments if inverse_fit.samples(each).max() >= BLOCK / 10]
    _require_motion(len(moments))
    weights: Matrix = np.ones((len(moments), len(names)))
    for _ in range(ROUNDS):
        inverse, weights = inverse_fit.fit(columns, moments, weights, smoothing, pose_range, origin)
    model = ServoModel(forward, inverse, np.max([block.need(inverse.lag, smoothing) for block in blocks], 0))
    step()

    scores = _scores(names, model, tracks, replayed, LONGEST_DELAY)
    _require_short_lag(names, scores["joints"], forward, smoothing)
    findings = [*log.findings, *odd.values(), *_findings(names, forward, offset)]
    scores |= {"odd": list(odd), "findings": [finding._asdict() for finding in findings]}
    motion = learner_state(blocks, smoothing, origin)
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


def replay(forward: ForwardServo, track: Track, cases: ForwardServo | None = None) -> Matrix:
    """The positions that the model, or its ``cases``, predict at a track's samples from its first one."""
    command, first, own = track.on_grid(track.command), track.position[0], forward.dynamics
    # An arm that starts further from its command than the model explains has only just been given it.
    pull = command[0] - first - own.hanging(forward.sag(first[None])[0])
    speed = np.abs(signals.derivative(command[: steps(SETTLING)])).max(axis=0)
    command[0] -= pull - within(pull, forward.precision + own.friction + 2 * np.abs(own.lag) * speed)
    return track.at_samples(
        cases.replay(command[:, None], first) if cases else forward.replay(command, first)
    )


def _parts(track: Track) -> Iterator[Track]:
    """As long as a search's windows are together, which bounds the memory that replays take."""
    count = math.ceil(track.time[-1] / (_SEARCHED * _WINDOW * STEP))
    for rows in np.array_split(np.arange(len(track.time)), count):
        yield track.part(slice(rows[0], rows[-1] + 1))


def _fit_forward(
    tracks: Sequence[Track], basis: SagBasis, longest_lag: float, step: Callable[[], object]
) -> tuple[ForwardServo, list[Matrix], list[Matrix]]:
    """The model; each track's replays by the fits that lack a fold; and each sample's held-out one."""
    length = min(_WINDOW, max(sum(steps(track.time[-1]) for track in tracks) // (2 * FOLDS), BLOCK))
    start, settling = steps(max(1.2 * longest_lag, 0.1)), steps(0.1)
    parts, places, own = list[tuple[Any, ...]](), [], np.arange(-start, length)
    for track in tracks:
        rows = len(command := track.on_grid(track.command))
        padded = np.pad([command, track.on_grid(track.position)], ((0, 0), (start, length), (0, 0)), "edge")
        places.append(len(parts) + np.minimum(track.time / STEP, rows - 1).astype(int) // length)
        for first in range(0, rows, length):
            known = (first + own >= steps(LONGEST_DELAY)) & (first + own < rows)
            parts.append((*padded[:, first + start + own], known & (own >= settling)))
    command, position, scored = (np.stack(each, axis=1) for each in zip(*parts, strict=True))
    windows, most = Windows(command, position, scored, start), 32 * _SEARCHED // max(command.shape[2], 7)
    forward = fit_forward(windows.some(_telling(windows, _SEARCHED)), basis)
    step()
    if len(parts) > _SEARCHED:
        forward = refit_forward(forward, windows.some(_telling(windows, most)), basis, 4)
    step()
    # Each fold is a run of windows, with an equal share of the motion.
    moving = scored.sum(axis=0) * np.ptp(command, axis=0).any(axis=1)
    fold = np.minimum(FOLDS * (moving.cumsum() - moving / 2) // moving.sum(), FOLDS - 1).astype(int)
    some = _telling(windows, most // 2)
    without = refit_cases(forward, windows.some(some), fold[some] != np.arange(FOLDS)[:, None])
    replays = [replay(forward, track, without) for track in tracks]
    step()
    return (
        forward,
        replays,
        [each[range(len(at)), fold[at]] for each, at in zip(replays, places, strict=True)],
    )


def _telling(windows: Windows, most: int) -> Mask:
    """About ``most`` of those with motion, evenly spread, and each joint's fastest, which shows a cap."""
    speed = np.abs(np.diff(windows.command, axis=0)).max(axis=0) * windows.scored.max(axis=0)[:, None]
    moving, chosen = np.flatnonzero(speed.any(axis=1)), np.zeros(len(speed), bool)
    chosen[moving[np.linspace(0, len(moving) - 1, most).round().astype(int)]] = True
    chosen[speed.argmax(axis=0)[speed.any(axis=0)]] = True
    return chosen


def _offsets(forward: ForwardServo, tracks: Sequence[Track], prismatic: Mask) -> Vector:
    """The part of each joint's mean sag that no load explains; zero where that is small.

    A weight's torque is a sine of the joint's angle, so one that is large must also vary over a wide range.
    """
    command = np.vstack([track.command[::5] for track in tracks])
    sag, swing = forward.sag(command), np.minimum(np.ptp(command, axis=0), np.pi)
    mean = forward.dynamics.hanging(sag.mean(axis=0))
    load = np.minimum(np.ptp(sag, axis=0) / np.maximum(1 - np.cos(swing / 2), 1e-9), _LARGEST_SAG)
    load = np.where(prismatic | (swing < 10 * FAR), _LARGEST_SAG, load)
    return mean * (np.abs(mean) > load + forward.dynamics.friction + _LEAST_OFFSET)


def accessories(names: Sequence[str]) -> Mask:
    """Grippers and the like, beside an arm. Their error is mostly what they hold, so nothing judges them."""
    found = np.array([is_accessory(name) for name in names], bool)
    return found & ~found.all()


def _odd_logs(
    names: list[str], tracks: Sequence[Track], replays: Sequence[Matrix], capped: Mask
) -> dict[str, ServoFinding]:
    """Those that every fit replays far worse than the best one does the others, and not for their speed.

    A fit that has seen a log is not surprised by its poses. A bump in under a fifth of a log does not count,
    and nor does a ``capped`` joint, whose error is that of a log's fastest move.
    """
    logs, arm = list(dict.fromkeys(track.name for track in tracks)), ~accessories(names)
    errors, paces = np.zeros((len(logs), len(names))), np.zeros(len(logs))
    for k, log in enumerate(logs if len(logs) > 2 else ()):
        own = [(track, each) for track, each in zip(tracks, replays, strict=True) if track.name == log]
        # Where the bare command predicts better than the model, the fault is the model's.
        apart = np.vstack([np.hstack([each, t.command[:, None]]) - t.position[:, None] for t, each in own])
        errors[k] = np.quantile(np.abs(apart), 0.8, axis=0).min(axis=0) * arm * ~capped
        paces[k] = np.vstack([np.diff(t.command, axis=0) / t.period for t, _ in own]).std(axis=0)[arm].max()
    worst, found = errors.max(axis=1), {}
    for k in np.flatnonzero(worst).tolist():
        usual, joint = np.quantile(np.delete(worst, k), 0.75), names[errors[k].argmax()]
        if worst[k] > COUNT + _ODD * usual * max(paces[k] / max(np.median(paces), 1e-9), 1):
            text = (
                f"{logs[k]} is unlike the others, and was left out: {joint} is {worst[k]:.2g} from the model,"
                f" and they are within {usual:.2g}. Was the arm blocked, loaded or set up otherwise?"
            )
            found[logs[k]] = ServoFinding("odd_episode", joint, text)
    return found


def _findings(names: list[str], forward: ForwardServo, offset: Vector) -> Iterator[ServoFinding]:
    tops = np.where(accessories(names), np.inf, forward.dynamics.top_speed)
    for name, apart, top in zip(names, offset, tops, strict=True):
        if apart:
            text = (
                f"{name} stays {apart:+.3f} from its command, which no load explains: the two seem"
                " to count from different zeros. Calibrate it, or have it corrected by correct --with-offset"
            )
            yield ServoFinding("offset", name, text)
        if np.isfinite(top):
            text = f"{name} moves no faster than {top:.2g} rad/s: slow the motion down, or raise that limit"
            yield ServoFinding("speed_cap", name, text)


def _require_following(names: list[str], tracks: Sequence[Track], shifted: Vector) -> None:
    """No servo leaves half of a wide motion as its error, once its lag and its offset are taken out."""
    command, position = (np.vstack([track[k] for track in tracks]) for k in (1, 2))
    error, swing = command - position, np.var([command, position], axis=1).max(axis=0)
    # In motion that repeats, a reversed joint can pass for a late one.
    opposed = (command + position).var(axis=0) < swing / 4
    apart = np.where(opposed, error.var(axis=0), shifted - np.square(error.mean(axis=0)))
    lost = (apart > np.maximum(swing / 4, _LARGEST_SAG**2)) & ~accessories(names)
    text = (
        "{} does not follow its command. Is that a position, with the same unit, sign and clock, and no step"
        " or velocity? Name other columns with --command, or leave the joint out with --joints"
    )
    if lost.any():
        raise UnusableLog(*(ServoFinding("not_followed", n, text.format(n)) for n in compress(names, lost)))


def _require_short_lag(names: list[str], joints: dict[str, Any], forward: ForwardServo, blur: float) -> None:
    """A time is known only to about ``blur`` seconds."""
    lag, error, shifted = (
        np.array([joints[n][key] for n in names]) for key in ("lag", "uncorrected", "shifted")
    )
    # A joint that sticks can have any best shift, but its error is small, and its model has little lag.
    clear = (error > 1.5 * shifted) & ~accessories(names)
    late = clear & (lag > LONGEST_DELAY) & ((2 * forward.dynamics.lag > lag) | (error > _LARGEST_SAG))
    limit = f"a correction can lead by at most {LONGEST_DELAY:g} s: do commands and positions share a clock?"
    findings = [
        ServoFinding("long_lag", name, f"{name} lags by {own:.2f} s, and {limit}")
        for name, own in zip(compress(names, late), lag[late], strict=True)
    ]
    # One joint alone may be carried ahead by another, as in a coupled wrist.
    if (clear & (lag < -2 * blur)).mean() > 0.5:
        text = f"the arm moves {-np.median(lag):.2g} s before its commands: swapped, or on another clock?"
        findings.append(ServoFinding("not_followed", "", text))
    if findings:
        raise UnusableLog(*findings)


def _require_motion(seconds: int) -> None:
    if seconds < LEAST_BLOCKS:
        text = (
            f"the arm follows its command for only {seconds} s of motion, and a servo model needs"
            f" {LEAST_BLOCKS} s, or better 15 s; do the commands and positions have the same unit and clock?"
        )
        raise UnusableLog(ServoFinding("too_little_motion", "", text))


def _blocks(track: Track, smoothing: float) -> Iterator[ServoBlock]:
    """Those in which a command moves."""
    # The start of a block's past may be made up, since no delay reaches it.
    u, y = (np.pad(track.on_grid(each), ((BEFORE - DELAYS[-1], 0), (0, 0)), "edge") for each in track[1:3])
    noise, none = track.noise, 0 * y[0]
    directions = np.sign(ServoBlock(u, y, none, noise, track.period, none).directions(smoothing))
    for first in range(0, len(y) - BEFORE - AFTER - BLOCK + 1, BLOCK):
        rows = slice(first, first + BEFORE + BLOCK + AFTER)
        if np.ptp(u[rows][BEFORE:-AFTER], axis=0).any():
            yield ServoBlock(u[rows], y[rows], directions[first], noise, track.period, none)


def _scores(
    names: list[str],
    model: ServoModel,
    tracks: Sequence[Track],
    replayed: Sequence[Matrix],
    skipped: float = 0.0,
) -> dict[str, Any]:
    """Rms errors as recorded, after the best shifts, and of the replay, from ``skipped`` seconds on."""

    def errors(three: Vector) -> dict[str, float]:
        return dict(zip(("uncorrected", "shifted", "rmse"), np.sqrt(three).tolist(), strict=True))

    command, position = (np.vstack([track[k] for track in tracks]) for k in (1, 2))
    lag, shifted = best_shifts(tracks, skipped)
    counted = np.concatenate([track.time >= skipped for track in tracks])
    plain, ours = (
        np.square(each - position)[counted].mean(axis=0) for each in (command, np.vstack(replayed))
    )
    squares = np.array([plain, shifted, ours])
    joints = {
        name: {"lag": float(lag[j]), "used": bool(model.inverse.used[j]), **errors(squares[:, j])}
        for j, name in enumerate(names)
    }
    whole, seconds = errors(squares.mean(axis=1)), float(sum(track.time[-1] for track in tracks))
    ratio = whole["rmse"] / whole["shifted"] if whole["shifted"] else None
    return {"kind": "servo", "seconds": seconds, **whole, "ratio": ratio, "joints": joints}
