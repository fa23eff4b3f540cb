"""Logs of commands and positions, as the unbroken stretches in which a servo did follow a real command."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.ndimage import binary_dilation, binary_opening
from scipy.optimize import minimize_scalar

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import LogError
from robodyn_control.learning.logs.layout import Layout
from robodyn_control.learning.logs.names import is_accessory
from robodyn_control.learning.logs.reading import read_logs
from robodyn_control.learning.preprocess import MAX_JOINTS, unbroken_stretches
from robodyn_control.models.servo.forward import SETTLING
from robodyn_control.scales import ROUNDING
from robodyn_control.signals import STEP

LONGEST_LAG = 2.0
"""Seconds, up to which a time shift is searched."""
_SHORTEST = 1.0
"""Seconds. A shorter stretch shows too little after its start."""
LONGEST_LOG = 7200.0
"""Seconds, in an audit or a replay. More would take many minutes, and tell nothing new."""
_COPIED_FRAMES = (0, 1, 2, -1)
"""How many samples ahead the state may be that a recorder has stored as the command."""


class ServoFinding(NamedTuple):
    """Something that is wrong with a log or its arm."""

    kind: str
    joint: str
    """Empty if it concerns all."""
    text: str


class UnusableLog(LogError):
    """The logs are readable, but for these ``findings`` they give no model."""

    def __init__(self, *findings: ServoFinding) -> None:
        super().__init__(findings[0].text)
        self.findings = findings


class Track(NamedTuple):
    """An unbroken stretch of a log, as it was sampled. The arrays are (N, joints)."""

    time: Vector
    """From its first row."""
    command: Matrix
    position: Matrix
    period: float
    name: str = ""
    """Of its log or episode."""

    @property
    def noise(self) -> Vector:
        """The positions' ``signals.noise_density``."""
        return signals.recorded_noise(self.position, self.period)

    def part(self, rows: slice) -> "Track":
        return Track(self.time[rows] - self.time[rows][0], self.command[rows], self.position[rows], *self[3:])

    def on_grid(self, values: Matrix) -> Matrix:
        """One of its arrays, on the grid of ``signals``."""
        return signals.resample(
            STEP * np.arange(math.ceil(self.time[-1] / STEP - 1e-6) + 1), self.time, values
        )

    def at_samples(self, values: Matrix) -> Matrix:
        """The reverse of ``on_grid``."""
        return CubicSpline(STEP * np.arange(len(values)), values)(self.time)


class ServoLog(NamedTuple):
    """What some logs hold of an arm's servos."""

    joint_names: list[str]
    tracks: list[Track]
    prismatic: Mask
    notes: list[str]
    """What was repaired."""
    findings: list[ServoFinding]

    def require_commands(self) -> None:
        """Raise ``UnusableLog`` unless they are real."""
        if found := [each for each in self.findings if each.kind in ("command_is_copy", "no_commands")]:
            raise UnusableLog(*found)


def read_tracks(
    paths: Sequence[str | Path], layout: Layout, joints: Sequence[str] | None, longest: float = math.inf
) -> ServoLog:
    """The logs' stretches, with any free drive left out. Of a whole robot's joints, hands are left out too.

    Raises:
        LogError: A log cannot be read, none has an unbroken second, or they pass ``longest`` seconds.
    """
    tracks, notes, prismatic, seconds = list[Track](), [], np.zeros(0, bool), 0.0
    noted = defaultdict(list)
    for log in read_logs(paths, layout, joints, "command"):
        kept = np.array([len(log.joint_names) <= MAX_JOINTS or not is_accessory(x) for x in log.joint_names])
        joints, prismatic = list(compress(log.joint_names, kept)), log.prismatic[kept]
        if not 0 < len(joints) <= MAX_JOINTS:
            every = ",".join(log.joint_names)
            raise LogError(f"{log.name} has {len(kept)} joints: pick up to {MAX_JOINTS} of --joints {every}")
        if not tracks and not kept.all():
            notes.append(f"left out {(~kept).sum()} joints of hands and the like: pick others with --joints")
        commands, positions = log.command[:, kept], log.position[:, kept]
        for rows, period in unbroken_stretches(log.time, positions, commands, log.notes):
            time, command, position = log.time[rows] - log.time[rows[0]], commands[rows], positions[rows]
            if (seconds := seconds + time[-1]) > longest:
                raise LogError(
                    f"the limit is {longest:g} s of logs: name fewer files, or cut each with --end"
                )
            position = position + whole_turns(np.median(command - position, axis=0), prismatic)
            tracks.append(Track(time, command, position, period, log.name))
        for note in log.notes:
            noted[note].append(log.name)
    notes += [f"{logs[0] if len(logs) == 1 else f'{len(logs)} logs'}: {note}" for note, logs in noted.items()]
    names, tracks = list(joints or ()), [track for track in tracks if track.time[-1] >= _SHORTEST]
    if not tracks:
        raise LogError("no log has an unbroken second of commands and positions")
    findings = _copies(names, tracks)
    if not findings:
        tracks, findings = _without_free_drive(tracks)
    return ServoLog(names, tracks, prismatic, notes, findings)


def read_commands(path: str | Path, layout: Layout, joints: Sequence[str]) -> Iterator[tuple[float, Track]]:
    """Each log's first time, and its commands with its first position alone. Raises ``LogError``."""
    for log in read_logs([path], layout, joints, "command"):
        rows = np.flatnonzero(np.isfinite(log.time) & np.isfinite(log.command).all(axis=1))
        rows = rows[np.maximum.accumulate(np.isfinite(log.position[rows]).all(axis=1))]
        for row in rows[1:][np.diff(log.time[rows]) < 0][:1]:
            raise LogError(f"{log.name}: the time goes back to {log.time[row]:g} s")
        time, first = np.unique(log.time[rows], return_index=True)
        if len(time) < 5:
            raise LogError(
                f"{log.name} has {len(time)} commands after its first position, and needs at least 5"
            )
        if time[-1] - time[0] > LONGEST_LOG:
            raise LogError(f"{log.name} lasts {time[-1] - time[0]:g} s, and the limit is {LONGEST_LOG:g} s")
        command, position = log.command[rows[first]], log.position[rows[:1]]
        position = position + whole_turns(command[0] - position[0], log.prismatic)
        yield time[0], Track(time - time[0], command, position, float(np.median(np.diff(time))))


def whole_turns(apart: Vector, prismatic: Mask) -> Vector:
    """The part of a command minus a position that only says from which side of the seam each was counted."""
    turns = np.rint(apart / (2 * np.pi))
    return 2 * np.pi * turns * ~prismatic * (np.abs(apart - 2 * np.pi * turns) < np.pi / 4)


def best_shifts(tracks: Sequence[Track], skipped: float = 0.0) -> tuple[Vector, Vector]:
    """Each joint's delay in s that best explains its position by its command, and the mean square left.

    The command is interpolated by lines or by cubics, whichever leaves less. Each track's first ``skipped``
    seconds do not count.
    """
    margin = np.cumsum([0.0, *(track.time[-1] + 4 * LONGEST_LAG for track in tracks)])
    time = np.concatenate([track.time + offset for track, offset in zip(tracks, margin, strict=False)])
    command, position = (np.vstack([track[k] for track in tracks]) for k in (1, 2))
    ends = np.cumsum([0, *(len(track.time) for track in tracks)])
    first, last = (np.repeat(rows, np.diff(ends)) for rows in (ends[:-1], ends[1:] - 1))
    counted = np.flatnonzero(time >= time[first] + skipped)
    # Dense near zero, where a servo with feed-forward can even be ahead of its command.
    coarse = np.r_[-0.1, -0.02, 0.0, np.geomspace(0.01, LONGEST_LAG, 24)]
    few = counted[:: 1 + len(counted) // 5000]

    def best(u: Vector, y: Vector) -> tuple[float, float]:
        cubic = CubicSpline(time, u)

        def squares(shift: float, curved: bool, rows: NDArray[np.intp] = counted) -> float:
            start = first[rows]
            since = time[rows] - shift - time[start]
            at = np.minimum(time[start] + np.abs(since), time[last[rows]])
            shifted = cubic(at) if curved else np.interp(at, time, u)
            # A log may begin in motion. The command before it is unknown, but not twice as fast as after.
            early, own = since < 0, u[start[since < 0]]
            shifted[early] = np.median([y[rows[early]], own, own + 2 * (own - shifted[early])], axis=0)
            return float(np.square(shifted - y[rows]).mean())

        if not np.ptp(u):
            return 0.0, squares(0.0, False)
        nearest = int(np.argmin([squares(shift, False, few) for shift in coarse]))
        bounds, options = coarse[np.clip([nearest - 1, nearest + 1], 0, len(coarse) - 1)], {"xatol": 1e-6}
        found = (minimize_scalar(squares, bounds=bounds, args=(c,), options=options) for c in (False, True))
        least, shift = min((each.fun, each.x) for each in found)
        return shift, least

    shifts, left = np.transpose([best(u, y) for u, y in zip(command.T, position.T, strict=True)])
    return shifts, left


def _apart(track: Track, frames: int) -> Matrix:
    """How far the command is from the position of ``frames`` later."""
    return np.abs(track.command - track.position.take(np.arange(len(track.time)) + frames, 0, mode="clip"))


def _moves(track: Track) -> Mask:
    return np.diff(track.position, axis=0, prepend=track.position[:1]) != 0


def _copies(names: list[str], tracks: Sequence[Track]) -> list[ServoFinding]:
    """A real command never matches the encoder to its last digit, sample after sample."""
    moves = np.vstack([_moves(track) for track in tracks])
    for frames in _COPIED_FRAMES:
        same = np.vstack([_apart(track, frames) <= ROUNDING for track in tracks])
        copied, moving = (same & moves).sum(axis=0) > 0.95 * moves.sum(axis=0), moves.mean(axis=0) > 0.05
        if moving.any() and copied[moving].mean() > 0.5:
            which = {0: "the same sample", -1: "the sample before"}.get(frames, "a later sample")
            text = (
                f"the commands of {', '.join(compress(names, copied & moving))} only copy the position"
                f" in {which}, so the log holds no real commands: record what is sent to the servos"
            )
            return [ServoFinding("command_is_copy", "", text)]
    return []


def _without_free_drive(tracks: list[Track]) -> tuple[list[Track], list[ServoFinding]]:
    """While an arm is led by hand, its driver reports the measured pose as the command."""
    kept, seconds = [], 0.0
    noise = np.median([track.noise / np.sqrt(track.period) for track in tracks], axis=0)
    tolerances = {}
    for frames in _COPIED_FRAMES:
        usual = np.quantile(np.vstack([_apart(track, frames) for track in tracks]), 0.8, axis=0)
        # A servo that is always as close as its encoder's noise cannot be told from free drive.
        if (usual > 10 * ROUNDING).any():
            tolerances[frames] = np.where(usual > 50 * noise, 5 * noise, 0.0) + ROUNDING
    for track in tracks:
        # A servo that lags matches its moving command only while a transient passes through zero.
        width = np.ones(rows := max(round(2 * SETTLING / track.period), 3), bool)
        led = np.zeros(len(track.time), bool)
        for frames, tolerance in tolerances.items():
            matching = binary_opening((_apart(track, frames) <= tolerance).all(axis=1), width)
            for start, end in signals.pauses(~matching):
                travel = track.position[start + rows - 1 : end] - track.position[start : end - rows + 1]
                led[start:end] |= (np.abs(travel) > 2 * rows * tolerance).any()
        seconds += led.sum() * track.period
        parts = (track.part(slice(*ends)) for ends in signals.pauses(binary_dilation(led, width)))
        kept += [part for part in parts if part.time[-1] >= _SHORTEST]
    if not kept:
        raise LogError("the command only follows the arm, as in free drive: record while the servos move it")
    text = f"left out {seconds:.1f} s in which the command follows the arm, as in free drive"
    return kept, [ServoFinding("free_drive", "", text)] if seconds else []
