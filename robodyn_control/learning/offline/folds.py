"""Which examples to hold out, so that the error on them is the error on new motion."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.evidence import ROWS
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models.base import chunks

FOLDS = 5
"""Each fit then sees four fifths of the motion, so it scores nearly as the final one would."""
POOL = 60_000
"""The most examples that are fitted: ten minutes at the default cutoff. A longer log is thinned evenly."""
SAME_STATE = 0.15
"""Two states are the same within this root mean square difference, in standard deviations."""
RETURN_TIME = 1.5
"""Seconds after which the same state is a return, and not just slow motion."""


class Fold(NamedTuple):
    training: Examples
    held_out: Examples


def split(dataset: Dataset, validation: str | Dataset, seed: int) -> tuple[str, list[Fold], float]:
    """The method in words, the folds, and the share of the motion that retraces earlier motion.

    By default each example is held out once, with its block of time. Where the motion repeats, a state
    belongs to the block in which it was first reached, so all passes through it are held out together.
    """
    examples = dataset.examples.thinned(POOL)
    if isinstance(validation, Dataset):
        return ", ".join(validation.logs), [Fold(examples, validation.examples.thinned(POOL))], 0.0
    if validation == "random":  # It flatters: each held-out sample lies between two that were trained on.
        held = np.random.default_rng(seed).permutation(len(examples)) < len(examples) / 10
        return "a random tenth of the samples", [Fold(examples[~held], examples[held])], 0.0
    rows, step, first = np.arange(len(examples)), examples.duration / len(examples), _first_visits(examples)
    speed = np.linalg.norm(examples.velocity, axis=1)
    repeated = np.average(
        (rows - first) * step > RETURN_TIME, weights=np.minimum(speed, speed.mean()) + 1e-12
    )
    method, block = f"{FOLDS} blocks of time", rows * FOLDS // len(rows)
    log = np.searchsorted(list(dataset.logs.values()), rows * len(dataset.examples) / len(rows), "right")
    part = np.searchsorted(np.quantile(first, np.arange(1, FOLDS) / FOLDS), first, "right")
    if repeated > 0.5 and np.bincount(part).max() < 0.6 * len(rows):
        method, block = f"{FOLDS} parts of the repeated path", part
    elif repeated <= 0.5 and len(dataset.logs) <= FOLDS and np.bincount(log).max() < 0.45 * len(rows):
        method, block = f"each of the {len(dataset.logs)} logs in turn", log
    folds, scored = [], rows % (1 + len(rows) // (FOLDS * ROWS)) == 0
    for held in block == np.unique(block[scored])[:, None]:
        # The filter smears a held-out sample over a period of its cutoff, so that much is not trained on.
        near = maximum_filter1d(held, 2 * min(round(1 / dataset.cutoff / step), len(rows) // 50) + 1)
        folds.append(Fold(examples[~near if near.mean() < 0.7 else ~held], examples[held & scored]))
    return method, folds, float(repeated)


def _first_visits(examples: Examples) -> NDArray[np.intp]:
    """For each example, the earliest row with the same position and velocity."""
    signals = []
    for signal in (examples.position, examples.velocity):
        spread = signal.std(axis=0)
        signals.append((signal - signal.mean(axis=0)) / np.maximum(spread, 0.1 * spread.max() + 1e-12))
    state = np.hstack(signals).astype(np.float32)
    # Each is compared with only some of the others, which keeps the search linear in the log.
    marks, squares = np.linspace(0, len(state) - 1, ROWS).astype(int), np.sum(state**2, axis=1)
    first = []
    for rows, part, own in chunks(np.arange(len(state)), state, squares):
        same = own[:, None] + squares[marks] - 2 * part @ state[marks].T < SAME_STATE**2 * squares.mean()
        first.append(np.where(same.any(axis=1), np.minimum(marks[same.argmax(axis=1)], rows), rows))
    return np.concatenate(first)
