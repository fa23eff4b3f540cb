"""What an arm's servos do, what robodyn would leave of their error, and whether that is worth having."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from robodyn_control import Robot, signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.laws.servo import offline
from robodyn_control.laws.servo.structure import ArmStructure
from robodyn_control.learning.servo import training
from robodyn_control.learning.servo.servo_file import ServoFile
from robodyn_control.learning.servo.tracks import ServoFinding, ServoLog, Track, UnusableLog, best_shifts
from robodyn_control.scales import UNNOTICED
from robodyn_control.signals import STEP, steps

ERRORS = ("error", "shifted_error", "expected_error")
_WORTHWHILE = 0.65
"""The share of the error that may be left. It is a gain of a fifth, should the promise be a quarter short."""
_PIECE, _PIECES = steps(12.0), 12
"""The samples in a piece of the log whose correction is tried, and how many are: more changes little."""


class Piece(NamedTuple):
    """Some of the log's motion, as (N, joints) on the grid of ``signals``."""

    path: Matrix
    recorded: Matrix
    shifted: Matrix
    """As recorded, with each joint's lag taken out."""
    expected: Matrix


class Audit(NamedTuple):
    """The last two are empty if no model could be fitted."""

    summary: dict[str, Any]
    """What ``--json`` prints."""
    file: ServoFile | None = None
    pieces: Sequence[Piece] = ()


def audit(log: ServoLog, robot: Robot | None = None, step: Callable[[], object] = lambda: None) -> Audit:
    """Fit the servos as ``training.train`` does, with its arguments, and try their correction on the fit."""
    try:
        file = training.train(log, robot, step)
    except UnusableLog as cause:
        verdict = "too_little_motion" if cause.findings[0].kind == "too_little_motion" else "fix_first"
        return Audit(_summary(log, verdict, list(dict.fromkeys([*log.findings, *cause.findings])), {}))
    scores, forward = file.scores, file.model.forward
    findings = [ServoFinding(**finding) for finding in scores["findings"]]
    tracks = [track for track in log.tracks if track.name not in scores["odd"]]
    lag, plain, shifted, held_out = (
        np.array([joint[key] for joint in scores["joints"].values()])
        for key in ("lag", "uncorrected", "shifted", "rmse")
    )
    trials = list(_trials(file, tracks, lag, robot))
    path, recorded, _, left, missed = np.concatenate(trials, axis=1)
    # The pieces move more than the whole log does.
    share = np.maximum(plain, 1e-15) / _rms(recorded - path)
    # Only the few hardest moves are rounded off for the gears' sake. They would rule an rms, and a new job
    # may have none, so this is the rms of a Gaussian with the same mean size.
    typical = share * np.sqrt(np.pi / 2) * np.abs(left).mean(axis=0)
    # Position mode drops a correction that loses to a shift.
    arm = ~training.accessories(log.joint_names)
    expected = np.maximum(np.where(arm, np.minimum(np.hypot(typical, held_out), shifted), shifted), held_out)
    growth = expected / (share * _rms(left + missed))
    pieces = [Piece(u, y, shift, u + growth * (own + other)) for u, y, shift, own, other in trials]

    before, after = (_rms(each[arm]) for each in (shifted, expected))
    helps = UNNOTICED < before > after / _WORTHWHILE
    capped = any(finding.kind == "speed_cap" for finding in findings)
    verdict = "helps" if helps else "fix_first" if capped else "little_to_gain"

    sag, dynamics = forward.sag(path[::10]), forward.dynamics
    # What an integrator has not removed after a second.
    lasting = np.exp(-dynamics.integral)
    columns = {
        "lag": lag,
        "dead_band": lasting * (dynamics.friction + dynamics.load_share * np.abs(sag).mean(axis=0)),
        "sag": lasting * _rms(sag),
        "offset": file.offset,
        "speed_limit": dynamics.top_speed,
        "expected_error": expected,
    }
    if robot:
        jacobians = np.array(list(map(robot.dynamics().tip_jacobian, path[::100])))
        columns["tip_error"] = shifted * _rms(np.linalg.norm(jacobians, axis=1))
    summary = _summary(log, "fix_first" if file.offset.any() else verdict, findings, columns)
    return Audit(summary | _distances(pieces, lag.max(), robot), file, pieces)


def places(motion: Matrix, robot: Robot | None) -> Matrix:
    """The tip's positions, or with no robot the joints' own."""
    return np.array(list(map(robot.dynamics().tip_position, motion))) if robot else motion


def _trials(file: ServoFile, tracks: Sequence[Track], lag: Vector, robot: Robot | None) -> Iterator[Matrix]:
    """Pieces of the log's commands, taken as new goals: corrected, and replayed through the forward model.

    Yields:
        The first three of a ``Piece``, the error that is left, and what the model missed of the recording.
    """
    parts = []
    for track in tracks:
        both = np.array([track.on_grid(track.command - file.offset), track.on_grid(track.position)])
        pieces = np.array_split(both, math.ceil(both.shape[1] / _PIECE), axis=1)
        parts += [piece for piece in pieces if np.ptp(piece[0], axis=0).any()]
    forward, limits = file.model.forward, training.limits_of(None, np.zeros(len(lag), bool))
    for index in np.unique(np.linspace(0, len(parts) - 1, _PIECES).round().astype(int)):
        path, recorded = parts[index]
        # A gripper is told to snap shut, and no arm's goal does that.
        goal = np.where(training.accessories(file.joint_names), path.mean(axis=0), path)
        plan = offline.correct(file.model, limits, STEP * np.arange(len(path)), goal, ArmStructure(robot))
        corrected = forward.replay(plan.command, plan.command[0])[plan.time > -STEP / 2][: len(path)]
        missed = recorded - forward.replay(path, recorded[0])
        piece = np.array([path, recorded, signals.advance(recorded, lag), corrected - goal, missed])
        # The replay starts from rest, and the shift runs out of samples at the end.
        margin = min(steps(0.2 + max(lag.max(), 0)), len(path) // 3)
        yield piece[:, margin:-margin]


def _distances(pieces: Sequence[Piece], lag: float, robot: Robot | None) -> dict[str, Any]:
    """From where the arm should be at each time, and from the path at any time. Rms, in m or rad."""
    rows = []
    for piece in pieces:
        path, *motions = (places(each, robot) for each in piece)
        apart = [np.linalg.norm(each - path, axis=1) for each in motions]
        # The arm comes to the start of a piece's path only after its lag.
        on_the_way = np.maximum(np.arange(len(path)), min(steps(lag) + 1, len(path) - 1))
        off = [signals.distance_from_path(each[on_the_way], path) for each in motions[::2]]
        rows.append(np.column_stack(apart + off))
    # With no tip, they are of the usual joint, as the other errors are.
    *timed, before, after = (_rms(np.vstack(rows)) / np.sqrt(1 if robot else path.shape[1])).tolist()
    tip = dict(zip(ERRORS, timed, strict=True)) if robot else None
    return {"tip": tip, "off_path": before, "expected_off_path": after}


def _summary(
    log: ServoLog, verdict: str, findings: Sequence[ServoFinding], columns: dict[str, Vector]
) -> dict[str, Any]:
    """The errors as recorded are of all the log. What is not known, or is unlimited, is None."""
    if log.tracks:
        lag, squares = best_shifts(log.tracks)
        error = _rms(np.vstack([track.command - track.position for track in log.tracks]))
        motion = _rms(np.vstack([track.position - track.position.mean(axis=0) for track in log.tracks]))
        columns = {"lag": lag, "motion": motion, "error": error, "shifted_error": np.sqrt(squares)} | columns
    joints = {
        name: dict.fromkeys(("lag", "dead_band", "sag", "offset"))
        | {key: float(each[j]) if np.isfinite(each[j]) else None for key, each in columns.items()}
        for j, name in enumerate(log.joint_names)
    }
    arm = ~training.accessories(log.joint_names)

    def errors(chosen: Mask | slice) -> dict[str, float | None]:
        return {key: float(_rms(columns[key][chosen])) if key in columns else None for key in ERRORS}

    return {
        "verdict": verdict,
        "seconds": float(sum(track.time[-1] for track in log.tracks)),
        **errors(slice(None)),
        "arm": None if arm.all() else errors(arm),
        "joints": joints,
        "findings": [finding._asdict() for finding in findings],
        "notes": log.notes,
    }


def _rms(values: Matrix) -> Vector:
    """Of each column; never quite zero, so that it can divide."""
    return np.sqrt(np.square(values).mean(axis=0) + 1e-30)
