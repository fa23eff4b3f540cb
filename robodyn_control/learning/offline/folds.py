"""Which examples to hold out, so that the error on them is the error on new motion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from robodyn_control.learning.preprocess import Examples

FOLDS = 5
"""Each fit then sees four fifths of the motion, so it scores nearly as the final one would."""
GUARD = 0.2
"""Seconds of training examples that are dropped on each side of a held-out block."""
SAME_STATE = 0.15
"""Two states are the same within this root mean square difference, in standard deviations."""
LANDMARKS = 3000
"""States that every example is compared with, which keeps the search for repeats linear in the log."""
RETURN_TIME = 1.5
"""Seconds after which the same state is a return, and not just slow motion."""


@dataclass(frozen=True)
class Fold:
    training: Examples
    held_out: Examples


@dataclass(frozen=True)
class Split:
    method: str
    """In words, for the report."""
    folds: list[Fold]
    repeated: float = 0.0
    """The share of the motion that retraces earlier motion."""


def random_split(examples: Examples, seed: int) -> Split:
    """The paper's. It flatters, since each held-out sample lies between two that were trained on."""
    held = np.random.default_rng(seed).permutation(len(examples)) < len(examples) / 10
    return Split("a random tenth of the samples", [Fold(examples[~held], examples[held])])


def block_split(examples: Examples, log_starts: Sequence[float]) -> Split:
    """Each example is held out once, with its block of time. ``log_starts`` are shares of the examples.

    Where the motion repeats, a state belongs to the block in which it was first reached. So every pass
    through one part of the path is held out together.
    """
    rows, step = np.arange(len(examples)), examples.duration / len(examples)
    first = _first_visits(examples)
    speed = np.linalg.norm(examples.velocity, axis=1)
    repeated = float(
        np.average((rows - first) * step > RETURN_TIME, weights=np.minimum(speed, speed.mean()) + 1e-12)
    )
    order, method = rows, f"{FOLDS} blocks of time"
    starts, edges = np.array(log_starts[1:]), np.arange(1, FOLDS) / FOLDS
    if repeated > 0.5:
        order, method = first, f"{FOLDS} parts of the repeated path"
    elif 2 <= len(starts) < FOLDS and np.diff(np.r_[0, starts, 1]).max() < 0.45:
        edges, method = starts, f"each of the {len(log_starts)} logs in turn"
    elif len(starts):
        nearest = starts[np.abs(starts - edges[:, None]).argmin(axis=1)]
        edges = np.where(np.abs(nearest - edges) < 0.4 / FOLDS, nearest, edges)
    block = np.searchsorted(np.quantile(order, edges), order, side="right")
    if np.bincount(block).max() > 0.6 * len(rows):
        block, method = rows * FOLDS // len(rows), f"{FOLDS} blocks of time"
    folds = []
    for held in block == np.unique(block)[:, None]:
        near = maximum_filter1d(held, 2 * min(round(GUARD / step), len(rows) // 50) + 1)
        folds.append(Fold(examples[~near if near.mean() < 0.7 else ~held], examples[held]))
    return Split(method, folds, repeated)


def _first_visits(examples: Examples) -> NDArray[np.intp]:
    """For each example, the earliest row with the same position and velocity."""
    signals = []
    for signal in (examples.position, examples.velocity):
        spread = signal.std(axis=0)
        signals.append((signal - signal.mean(axis=0)) / np.maximum(spread, 0.1 * spread.max() + 1e-12))
    state = np.hstack(signals).astype(np.float32)
    rows, squares = np.arange(len(state)), np.sum(state**2, axis=1)
    marks = np.unique(np.linspace(0, len(state) - 1, LANDMARKS).astype(int))
    first = rows.copy()
    for part in np.array_split(rows, 1 + len(rows) // 1000):
        same = (
            squares[part, None] + squares[marks] - 2 * state[part] @ state[marks].T
            < SAME_STATE**2 * squares.mean()
        )
        first[part] = np.where(same.any(axis=1), np.minimum(marks[same.argmax(axis=1)], part), part)
    return first
