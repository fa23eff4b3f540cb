"""Each kind of model, fitted and scored on the same held-out motion."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import LogError
from robodyn_control.learning import scores
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.mlp_training import fit_mlp
from robodyn_control.learning.offline.folds import Fold, Split
from robodyn_control.learning.offline.lagrangian import lagrangian_stages
from robodyn_control.learning.offline.structured import fit_rigid
from robodyn_control.learning.preprocess import Examples
from robodyn_control.learning.rmsprop import BATCH
from robodyn_control.models import Mlp, Model, Residual
from robodyn_control.models.structured import Structured
from robodyn_control.robot import Robot

SCORED = 4000
"""The most held-out examples that are scored in a fold. More would change no digit that is printed."""
MARGIN = 0.87
"""A model with less structure extrapolates worse, so it must cut the held-out error to this share."""
LEAST_GAIN = 0.02
"""The Lagrangian search ends at a stage that cuts the error by less: the folds differ by more than this."""
HOPELESS = 1.3
"""A network is given up once its error is this many times its rival's, as each fold costs seconds."""
NETWORK_STEPS = 8000
"""Batches for each network, whatever the log's length, so that training takes a bounded time."""
NETWORK_RATE = 1e-3
"""Ten times the paper's, to converge within those steps."""


@dataclass
class Candidate:
    """One kind of model: its fit for each fold so far, and a way to make the same fit to all the examples."""

    kind: str
    models: list[Any]
    errors: list[Matrix]
    refit: Callable[[Examples], Any]


class CrossValidation:
    """Fits candidates to the folds of ``split``. With no ``couplings``, coupled drives are looked for."""

    def __init__(
        self,
        dataset: Dataset,
        robot: Robot | None,
        split: Split,
        seed: int,
        step: Callable[[str], None],
        couplings: Sequence[Vector] | None,
    ) -> None:
        self.couplings = couplings
        self.dataset, self.robot, self.seed, self.step = dataset, robot, seed, step
        self.folds = [Fold(fold.training, fold.held_out.thinned(SCORED)) for fold in split.folds]
        self.sizes = np.array([len(fold.held_out) for fold in split.folds])
        self.torque = np.vstack([fold.held_out.torque for fold in split.folds])
        self.variance = scores.variance(self.torque)
        if np.isnan(self.variance).all():
            raise LogError("the held-out effort does not vary, so no model can be scored")

    def by_fold(self, errors: list[Matrix]) -> Matrix:
        return np.array([np.nanmean(np.mean(error**2, axis=0) / self.variance) for error in errors])

    def nmse(self, errors: list[Matrix]) -> float:
        return float(np.average(self.by_fold(errors), weights=self.sizes[: len(errors)]))

    def beats(self, challenger: Candidate, holder: Candidate) -> bool:
        """By a margin, and in most folds."""
        if len(challenger.errors) < len(self.folds):
            return False
        wins = self.by_fold(challenger.errors) < self.by_fold(holder.errors)
        return self.nmse(challenger.errors) < MARGIN * self.nmse(holder.errors) and wins.mean() > 0.5

    def _error(self, model: Model, fold: Fold) -> Matrix:
        return model.predict(*fold.held_out.motion) - fold.held_out.torque

    @cached_property
    def rigid(self) -> Candidate:
        def fit(examples: Examples) -> Structured:
            assert self.robot is not None
            self.step("rigid")
            return fit_rigid(self.robot, examples, self.dataset.gravity, self.couplings)

        models = [fit(fold.training) for fold in self.folds]
        return Candidate("rigid", models, list(map(self._error, models, self.folds)), fit)

    @cached_property
    def lagrangian(self) -> Candidate:
        """The search runs in all folds in step, and ends when it has stopped paying."""

        def search(examples: Examples) -> Iterator[Structured]:
            data = self.dataset
            for model in lagrangian_stages(
                data.joint_names, examples, data.prismatic, data.gravity, self.couplings
            ):
                self.step("lagrangian")
                yield model

        stages, nmse = [], []
        for models in zip(*(search(fold.training) for fold in self.folds), strict=True):
            stages.append((list(models), list(map(self._error, models, self.folds))))
            nmse.append(self.nmse(stages[-1][1]))
            if len(nmse) > 2 and nmse[-1] > (1 - LEAST_GAIN) * min(nmse[:-1]):
                break
        best = int(np.argmin(nmse))
        return Candidate("lagrangian", *stages[best], lambda whole: next(islice(search(whole), best, None)))

    def network(self, base: Candidate | None, rival: Candidate | None) -> Candidate:
        """The MLP, on the residual of ``base`` if given. It gives up when clearly behind ``rival``."""
        kind = "residual" if base else "mlp"

        def fit(examples: Examples, under: Structured | None) -> Model:
            self.step(kind)
            rest = examples.torque - under.predict(*examples.motion) if under else examples.torque
            network = self._fit_network((*examples.motion, rest))
            return Residual(under, network) if under else network

        candidate = Candidate(kind, [], [], lambda whole: fit(whole, base.refit(whole) if base else None))
        for index, fold in enumerate(self.folds):
            candidate.models.append(fit(fold.training, base.models[index] if base else None))
            candidate.errors.append(self._error(candidate.models[-1], fold))
            if (
                rival
                and index
                and self.nmse(candidate.errors) > HOPELESS * self.nmse(rival.errors[: index + 1])
            ):
                break
        return candidate

    def _fit_network(self, columns: tuple[Matrix, ...]) -> Mlp:
        """It is stopped by short blocks of its own training data, and never sees the held-out ones."""
        count = len(columns[0])
        stopping = np.arange(count) * 40 // count % 8 == 4
        return fit_mlp(
            self.dataset.joint_names,
            [column[~stopping] for column in columns],
            [column[stopping] for column in columns],
            seed=self.seed,
            epochs=int(np.clip(NETWORK_STEPS * BATCH / count, 30, 300)),
            rate=NETWORK_RATE,
            continuous=self.robot.continuous if self.robot else None,
        )
