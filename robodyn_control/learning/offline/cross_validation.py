"""Each kind of model, fitted and scored on the same held-out motion."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix
from robodyn_control.errors import LogError
from robodyn_control.learning import scores
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.mlp_training import fit_mlp
from robodyn_control.learning.offline.folds import split
from robodyn_control.learning.offline.lagrangian import lagrangian_stages
from robodyn_control.learning.offline.structured import fit_rigid
from robodyn_control.learning.preprocess import Examples
from robodyn_control.learning.rmsprop import BATCH
from robodyn_control.models import Model, Residual
from robodyn_control.models.structured import Structured
from robodyn_control.robot import Robot

MARGIN = 0.87
"""A model with less structure extrapolates worse, so it must cut the held-out error to this share."""
LEAST_GAIN = 0.02
"""The Lagrangian search ends at a stage that cuts the error by less: the folds differ by more than this."""
NETWORK_STEPS = 8000
"""Batches for each network, whatever the log's length, so that training takes a bounded time."""
NETWORK_RATE = 1e-3
"""Ten times the paper's, to converge within those steps."""


@dataclass
class Candidate:
    """One kind of model: its fit for each fold so far, and a way to make the same fit to all the examples."""

    models: list[Any]
    errors: list[Matrix]
    refit: Callable[[Examples], Any]


class CrossValidation:
    """Fits candidates to the folds of ``dataset``. The arguments are those of ``train``."""

    def __init__(
        self,
        dataset: Dataset,
        robot: Robot | None,
        validation: str | Dataset,
        seed: int,
        step: Callable[[str], None],
    ) -> None:
        self.dataset, self.robot, self.seed, self.step = dataset, robot, seed, step
        self._couplings = dataset.couplings or ()
        self.method, self.folds, self.repeated = split(dataset, validation, seed)
        self.torque = np.vstack([fold.held_out.torque for fold in self.folds])
        self.variance = scores.variance(self.torque)
        if np.isnan(self.variance).all():
            raise LogError("the held-out effort does not vary, so no model can be scored")

    def nmse(self, *errors: Matrix) -> float:
        return float(np.nanmean(np.mean(np.vstack(errors) ** 2, axis=0) / self.variance))

    def beats(self, challenger: Candidate, holder: Candidate) -> bool:
        """By a margin, and in most folds."""
        wins = [self.nmse(a) < self.nmse(b) for a, b in zip(challenger.errors, holder.errors, strict=False)]
        clear = self.nmse(*challenger.errors) < MARGIN * self.nmse(*holder.errors)
        return clear and len(wins) == len(self.folds) < 2 * sum(wins)

    def _errors(self, models: list[Any]) -> list[Matrix]:
        held_out = (fold.held_out for fold in self.folds)
        return [model.predict(*e.motion) - e.torque for model, e in zip(models, held_out, strict=False)]

    @cached_property
    def rigid(self) -> Candidate:
        def fit(examples: Examples) -> Structured:
            assert self.robot is not None
            self.step("rigid")
            return fit_rigid(self.robot, examples, self.dataset.gravity, self._couplings)

        models = [fit(fold.training) for fold in self.folds]
        return Candidate(models, self._errors(models), fit)

    @cached_property
    def lagrangian(self) -> Candidate:
        """The search runs in all folds in step, and ends when it has stopped paying."""

        def search(examples: Examples) -> Iterator[Structured]:
            data = self.dataset
            for model in lagrangian_stages(
                data.joint_names, examples, data.prismatic, data.gravity, self._couplings
            ):
                self.step("lagrangian")
                yield model

        stages, nmse = [], []
        for models in map(list, zip(*(search(fold.training) for fold in self.folds), strict=True)):
            stages.append((models, errors := self._errors(models)))
            nmse.append(self.nmse(*errors))
            if len(nmse) > 2 and nmse[-1] > (1 - LEAST_GAIN) * min(nmse[:-1]):
                break
        best = int(np.argmin(nmse))
        return Candidate(*stages[best], lambda whole: next(islice(search(whole), best, None)))

    def network(self, base: Candidate | None, rival: Candidate | None = None) -> Candidate:
        """The MLP, on the residual of ``base`` if given. Each fold costs seconds, so it gives up once it
        is behind ``rival`` after two or more.
        """
        found = Candidate([], [], lambda whole: self._fit_network(whole, base.refit(whole) if base else None))
        for index, fold in enumerate(self.folds):
            found.models.append(self._fit_network(fold.training, base.models[index] if base else None))
            found.errors = self._errors(found.models)
            if rival and index and self.nmse(*found.errors) > self.nmse(*rival.errors[: index + 1]):
                break
        return found

    def _fit_network(self, examples: Examples, base: Structured | None) -> Model:
        """It is stopped by short blocks of its own training data, and never sees the held-out ones."""
        self.step("residual" if base else "mlp")
        columns = np.array(
            [*examples.motion, examples.torque - (base.predict(*examples.motion) if base else 0)]
        )
        stopping = np.arange(len(examples)) * 40 // len(examples) % 8 == 4
        network = fit_mlp(
            self.dataset.joint_names,
            list(columns[:, ~stopping]),
            list(columns[:, stopping]),
            seed=self.seed,
            epochs=int(np.clip(NETWORK_STEPS * BATCH / len(examples), 30, 300)),
            rate=NETWORK_RATE,
            continuous=self.robot.continuous if self.robot else None,
        )
        return Residual(base, network) if base else network
