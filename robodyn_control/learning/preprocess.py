"""From recorded positions and torques to examples of inverse dynamics.

Each stretch without a gap is resampled at its median step. Position and torque pass the same zero-phase
fourth-order Butterworth filter, velocity and acceleration are central differences, and both ends are cut.
So the four signals stay in phase, and nothing is differentiated across a gap.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy  # It loads scipy.signal at first use, which spares each node a second at start-up.
from numpy.typing import NDArray

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.scales import STALL

MAX_JOINTS = 20
"""A log with more is a whole robot's, and the Lagrangian series would grow past any use."""
FEWEST_EXAMPLES = 20
"""Fewer, a fifth of a second at the default cutoff, are not worth learning from."""
DEFAULT_CUTOFF = 5.0
"""Hz: above an arm's planned motion, and below its gears' first mode."""
HIGHEST_CUTOFF = 0.4
"""As a share of the log's rate. Nothing can be filtered at the Nyquist frequency, which is half of it."""
EDGE_PERIODS = 1.25
"""What is cut from each end, in periods of the cutoff: the filter's transient."""
LONGEST_HOLD = 0.1
"""Seconds. Samples that repeat for longer are an arm at rest, and not a stale source."""
JUMP_RATIO = 20.0
"""A step this many times the size of the steps about it is not motion."""
SMALLEST_MOVE = 0.02
"""In rad or m. Less may be a few counts of a coarse encoder at rest: neither motion nor a jump."""


@dataclass(frozen=True)
class Examples:
    """Arrays of shape (N, joints), and for each row its time and the unbroken stretch that it is from."""

    time: Vector
    position: Matrix
    velocity: Matrix
    acceleration: Matrix
    torque: Matrix
    stretch: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Examples":
        return Examples(*(column[rows] for column in vars(self).values()))

    @property
    def motion(self) -> tuple[Matrix, Matrix, Matrix]:
        """The arguments of a model's ``predict``."""
        return self.position, self.velocity, self.acceleration

    @property
    def duration(self) -> float:
        """The seconds that the rows cover, gaps aside."""
        steps = np.diff(self.time)[np.diff(self.stretch) == 0]
        return float(np.minimum(np.abs(steps), 10 * np.median(np.abs(steps))).sum()) if len(steps) else 0.0

    def thinned(self, count: int) -> "Examples":
        """At most ``count`` rows, spread evenly."""
        return self if len(self) <= count else self[np.linspace(0, len(self) - 1, count).astype(int)]


def join_examples(parts: Sequence[Examples]) -> Examples:
    """One set from several. Their stretches stay apart."""
    columns = [*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))]
    offsets = np.cumsum([0] + [part.stretch.max(initial=-1) + 1 for part in parts[:-1]])
    columns[-1] = columns[-1] + np.repeat(offsets, [len(part) for part in parts])
    return Examples(*columns)


def unwrap(angle: Vector, turn: float = 2 * np.pi) -> Vector:
    """Remove the steps of about one turn from a series. Nothing else changes, so no joint is harmed."""
    step = np.diff(angle, prepend=angle[:1])
    wraps = np.abs(np.abs(step) - turn) < turn / 8
    return angle - turn * np.cumsum(np.where(wraps, np.sign(step), 0)) if wraps.any() else angle


def edge_seconds(cutoff: float, step: float) -> float:
    """What is cut from each end of a stretch with samples ``step`` apart."""
    return EDGE_PERIODS / min(cutoff, HIGHEST_CUTOFF / step)


def make_examples(
    time: Vector,
    position: Matrix,
    torque: Matrix,
    cutoff: float = DEFAULT_CUTOFF,
    *,
    delay: float = 0.0,
    spacing: float | None = None,
    notes: list[str] | None = None,
) -> Examples:
    """Examples from samples of shape (N, joints); none if no stretch is long enough.

    ``cutoff`` is in Hz. A torque acts ``delay`` seconds after its stamp. Examples are about ``spacing``
    seconds apart, by default a twentieth of the cutoff's period. What was repaired is added to ``notes``.
    """
    notes = [] if notes is None else notes
    spacing = 0.05 / cutoff if spacing is None else spacing
    nothing = np.empty((0, position.shape[1]))
    parts = [Examples(np.empty(0), nothing, nothing, nothing, nothing, np.empty(0, np.int64))]
    for rows, step in unbroken_stretches(time, position, torque, notes):
        stamps, edge = time[rows] - time[rows[0]], int(np.ceil(edge_seconds(cutoff, step) / step))
        if stamps[-1] <= 2.4 * edge_seconds(cutoff, step) + 8 * step:
            continue
        grid = np.arange(int(stamps[-1] / step) + 1) * step
        sections = scipy.signal.butter(4, min(cutoff * step, HIGHEST_CUTOFF), fs=1, output="sos")
        smooth = partial(scipy.signal.sosfiltfilt, sections, padlen=2 * edge)
        kept = np.arange(edge, len(grid) - edge, max(1, int(spacing / step + 1e-6)))
        q, v, a, u = np.empty((4, len(kept), position.shape[1]))
        for joint in range(position.shape[1]):  # One at a time, so that a long log needs little more memory.
            series = smooth(np.interp(grid, stamps, unwrap(position[rows, joint])))
            before, q[:, joint], after = series[kept - 1], series[kept], series[kept + 1]
            v[:, joint] = (after - before) / (2 * step)
            a[:, joint] = (after - 2 * q[:, joint] + before) / step**2
            u[:, joint] = smooth(np.interp(grid, stamps + delay, torque[rows, joint]))[kept]
        parts.append(Examples(time[rows[0]] + grid[kept], q, v, a, u, np.zeros(len(kept), np.int64)))
    return join_examples(parts)


def _usable_rows(time: Vector, position: Matrix, torque: Matrix, notes: list[str]) -> NDArray[np.intp]:
    """The rows that are finite, in the order of time, and the first with their stamp."""
    rows = np.flatnonzero(np.isfinite(time) & np.isfinite(position).all(1) & np.isfinite(torque).all(1))
    if len(rows) < len(time):
        notes.append(f"skipped {len(time) - len(rows)} samples that lack a number")
    if len(rows) < 2:
        return rows
    step = np.diff(time[rows])
    if np.mean(step < 0) > 0.9:
        rows, step = rows[::-1], -step[::-1]
    if (step < 0).any():
        # Samples that came a little late are put in place; a clock that was set back starts a new run.
        run = np.cumsum(np.r_[False, step < -max(5 * np.median(np.abs(step)), 10 * STALL)])
        rows = rows[np.lexsort((time[rows], run))]
    stray = _strays(position, rows)
    if stray.any():
        notes.append(f"skipped {stray.sum()} stray positions; does a second source publish these joints?")
        rows = rows[~stray]
    fresh = np.r_[True, np.diff(time[rows]) != 0]
    if not fresh.all():
        notes.append(f"skipped {np.sum(~fresh)} samples that repeat a time stamp")
    return rows[fresh]


def _jumps(series: Vector) -> tuple[NDArray[np.intp], Vector]:
    """Which steps of a position are far larger than those about them, and all the steps."""
    step = np.diff(unwrap(series))
    size = np.abs(step)
    large = np.flatnonzero(size > max(SMALLEST_MOVE, 3 * size.mean())) if len(step) else np.empty(0, np.intp)
    about = size[np.clip(large[:, None] + np.r_[-4:0, 1:5], 0, len(step) - 1)]
    return large[size[large] > JUMP_RATIO * np.median(about, axis=1)], step


def _strays(position: Matrix, rows: NDArray[np.intp]) -> Mask:
    """Single samples that leap away and straight back."""
    stray = np.zeros(len(rows), bool)
    for column in position.T:
        jumps, step = _jumps(column[rows])
        away = jumps[:-1][np.diff(jumps) == 1]
        stray[away[step[away] * step[away + 1] < 0] + 1] = True
    return stray


def _stale(time: Vector, signals: Matrix, rows: NDArray[np.intp]) -> Mask:
    """Rows that only repeat the one before, in runs too short to be a rest."""
    repeats = np.r_[False, np.ones(len(rows) - 1, bool)]
    for column in signals.T:
        repeats[1:] &= np.diff(column[rows]) == 0
    starts = np.flatnonzero(~repeats)
    lengths = np.diff(starts, append=len(rows))
    held = np.abs(time[rows[starts + lengths - 1]] - time[rows[starts]])
    return repeats & np.repeat(held < LONGEST_HOLD, lengths)


def unbroken_stretches(
    time: Vector, position: Matrix, torque: Matrix, notes: list[str]
) -> Iterator[tuple[NDArray[np.intp], float]]:
    """The usable rows of each unbroken stretch, and the usual step. A command may stand for ``torque``."""
    rows = _usable_rows(time, position, torque, notes)
    if len(rows) < 10:
        return
    stale = _stale(time, position, rows) & _stale(time, torque, rows)
    if stale.mean() > 0.3:
        notes.append(f"{stale.mean():.0%} of the samples only repeat the one before, and were skipped")
        rows = rows[~stale]
    steps = np.diff(time[rows])
    if len(rows) < 10:
        return
    # Stamps that come in bursts have a median step far below the true one.
    step = float(max(np.median(steps), np.mean(np.clip(steps, 0, STALL)) / 2))
    broken = (steps < 0) | (steps > max(4 * step, STALL))
    moved = ~_stale(time, position, rows)
    for column in position.T:
        broken[np.flatnonzero(moved)[_jumps(column[rows[moved]])[0] + 1] - 1] = True
    if broken.any():
        notes.append(
            f"split at {broken.sum()} gaps or jumps, the first at {time[rows[broken.argmax()]]:.3f} s"
        )
    for start, end in pairwise([0, *(np.flatnonzero(broken) + 1), len(rows)]):
        yield rows[start:end], step
