"""Each kind of model, fitted and scored on the same held-out motion."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from robodyn_control.arrays import Mask, Matrix
from robodyn_control.errors import LogError
from robodyn_control.learning import scores
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.mlp_training import BATCH, fit_mlp
from robodyn_control.learning.offline.lagrangian import lagrangian_stages
from robodyn_control.learning.offline.regression import ROWS, fit_rigid
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models import Model, Residual
from robodyn_control.models.base import chunks
from robodyn_control.models.coverage import SAME_PASS, SAME_STATE
from robodyn_control.models.structured import Structured
from robodyn_control.robot import Robot

FOLDS = 5
"""Each fit then sees four fifths of the motion, so it scores nearly as the final one would."""
POOL = 60_000
"""The most examples that are fitted: ten minutes at the default cutoff. A longer log is thinned evenly."""
MARGIN = 0.87
"""A model with less structure extrapolates worse, so it must cut the held-out error to this share."""
NETWORK_STEPS = 8000
"""Batches for each network, whatever the log's length, so that training takes a bounded time."""
NETWORK_RATE = 1e-3
"""Ten times the paper's, to converge within those steps."""


@dataclass
class Candidate:
    """One kind of model: its fit and errors for each fold so far, and a way to make the same fit to all."""

    models: list[Any]
    errors: list[Matrix]
    refit: Callable[[Dataset], Any]


class CrossValidation:
    """Fits candidates to the folds of ``dataset``. The arguments are those of ``train``.

    Attributes:
        method: What is held out, in words.
        training: What each fold is fitted to.
        held_out: What it is scored on.
        repeated: The share of the motion that retraces earlier motion.
    """

    def __init__(
        self,
        dataset: Dataset,
        robot: Robot | None,
        validation: str | Dataset,
        seed: int,
        step: Callable[[str], None],
    ) -> None:
        self.dataset, self.robot, self.seed, self.step = dataset, robot, seed, step
        self.whole = replace(dataset, examples=(examples := dataset.examples.thinned(POOL)))
        self.repeated = 0.0
        if isinstance(validation, Dataset):
            self.method, self.training = ", ".join(validation.logs), [self.whole]
            self.held_out = [validation.examples.thinned(POOL)]
        else:
            masks = list(self._random() if validation == "random" else self._blocks())
            self.training = [replace(dataset, examples=examples[fitted]) for fitted, _ in masks]
            self.held_out = [examples[scored] for _, scored in masks]
        self.torque = np.vstack([examples.torque for examples in self.held_out])
        self.variance = scores.variance(self.torque)
        if np.isnan(self.variance).all():
            raise LogError("the held-out effort does not vary, so no model can be scored")

    def _random(self) -> Iterator[tuple[Mask, Mask]]:
        """It flatters: each held-out sample lies between two that were trained on."""
        self.method, count = "a random tenth of the samples", len(self.whole.examples)
        held = np.random.default_rng(self.seed).permutation(count) < count / 10
        yield ~held, held

    def _blocks(self) -> Iterator[tuple[Mask, Mask]]:
        """Each example is held out once, with its block of time. Where the motion repeats, a state belongs
        to the block in which it was first reached, so all passes through it are held out together.
        """
        examples, logs = self.whole.examples, len(self.dataset.logs)
        rows, first = np.arange(len(examples)), _first_visits(examples)
        step = examples.duration / len(examples)
        speed, log = np.linalg.norm(examples.velocity, axis=1), self.dataset.log_of(examples.stretch)
        returns = (rows - first) * step > SAME_PASS
        self.repeated = float(np.average(returns, weights=np.minimum(speed, speed.mean()) + 1e-12))
        self.method, block = f"{FOLDS} blocks of time", rows * FOLDS // len(rows)
        part = np.searchsorted(np.quantile(first, np.arange(1, FOLDS) / FOLDS), first, "right")
        if self.repeated > 0.5 and np.bincount(part).max() < 0.6 * len(rows):
            self.method, block = f"{FOLDS} parts of the repeated path", part
        elif self.repeated <= 0.5 and logs <= FOLDS and np.bincount(log).max() < 0.45 * len(rows):
            self.method, block = f"each of the {logs} logs in turn", log
        scored = rows % (1 + len(rows) // (FOLDS * ROWS)) == 0
        for held in block == np.unique(block[scored])[:, None]:
            # The filter smears a held-out sample over a period of its cutoff, so that much is not trained on.
            near = maximum_filter1d(held, 2 * min(round(1 / self.dataset.cutoff / step), len(rows) // 50) + 1)
            yield ~near if near.mean() < 0.7 else ~held, held & scored

    def nmse(self, *errors: Matrix) -> float:
        return float(np.nanmean(np.mean(np.vstack(errors) ** 2, axis=0) / self.variance))

    def better(self, holder: Candidate, challenger: Candidate) -> Candidate:
        """The challenger must win by a margin, and in most folds."""
        wins = [self.nmse(a) < self.nmse(b) for a, b in zip(challenger.errors, holder.errors, strict=False)]
        clear = self.nmse(*challenger.errors) < MARGIN * self.nmse(*holder.errors)
        return challenger if clear and len(wins) == len(self.held_out) < 2 * sum(wins) else holder

    def _error(self, model: Model, examples: Examples) -> Matrix:
        self.step(model.kind)
        return model.predict(*examples.motion) - examples.torque

    @cached_property
    def rigid(self) -> Candidate:
        robot = self.robot
        assert robot
        models = [fit_rigid(fold, robot) for fold in self.training]
        return Candidate(models, [*map(self._error, models, self.held_out)], partial(fit_rigid, robot=robot))

    @cached_property
    def lagrangian(self) -> Candidate:
        """The search runs in all folds in step, and ends when it has stopped paying."""
        stages, nmse = [], []
        for models in map(list, zip(*map(lagrangian_stages, self.training), strict=True)):
            stages.append((models, errors := [*map(self._error, models, self.held_out)]))
            nmse.append(self.nmse(*errors))
            if len(nmse) > 2 and nmse[-1] > min(nmse[:-1]):
                break
        best = int(np.argmin(nmse))
        return Candidate(*stages[best], lambda whole: next(islice(lagrangian_stages(whole), best, None)))

    def network(self, base: Candidate | None, rival: Candidate | None = None) -> Candidate:
        """The MLP, on the residual of ``base`` if given. Each fold costs seconds, so it gives up once it
        is behind ``rival`` after two or more.
        """
        found = Candidate([], [], lambda whole: self._fit_network(whole, base.refit(whole) if base else None))
        for index, (fold, held_out) in enumerate(zip(self.training, self.held_out, strict=True)):
            found.models.append(model := self._fit_network(fold, base.models[index] if base else None))
            found.errors.append(self._error(model, held_out))
            if rival and index and self.nmse(*found.errors) > self.nmse(*rival.errors[: index + 1]):
                break
        return found

    def _fit_network(self, dataset: Dataset, base: Structured | None) -> Model:
        """It is stopped by short blocks of its own training data, and never sees the held-out ones."""
        examples, names = dataset.examples, dataset.joint_names
        rows = np.array([*examples.motion, examples.torque - (base.predict(*examples.motion) if base else 0)])
        stopping = np.arange(len(examples)) * 40 // len(examples) % 8 == 4
        network = fit_mlp(
            names,
            list(rows[:, ~stopping]),
            list(rows[:, stopping]),
            seed=self.seed,
            epochs=int(np.clip(NETWORK_STEPS * BATCH / len(examples), 30, 300)),
            rate=NETWORK_RATE,
            continuous=self.robot.continuous if self.robot else None,
        )
        return dataset.mark(Residual(names, base, network) if base else network)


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
