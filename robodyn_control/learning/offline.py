"""Training from logs: fit each kind of model, measure it on held-out motion, and keep the best."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix
from robodyn_control.errors import LogError, ParameterError
from robodyn_control.learning import scores
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.mlp_training import fit_mlp
from robodyn_control.learning.offline_findings import disagreements, identifiability, learnt
from robodyn_control.learning.offline_folds import Fold, Split, block_split, random_split
from robodyn_control.learning.offline_lagrangian import lagrangian_stages
from robodyn_control.learning.offline_structured import fit_rigid
from robodyn_control.learning.preprocess import Examples
from robodyn_control.learning.rmsprop import BATCH
from robodyn_control.models import Mlp, Model, Residual, Rigid
from robodyn_control.models.structured import Structured
from robodyn_control.robot import Robot

KINDS = ("auto", "rigid", "lagrangian", "mlp", "residual")
SHORTEST = 1.0
"""Seconds of motion."""
POOL = 60_000
"""The most examples that are fitted; a longer log is thinned evenly."""
SCORED = 4000
"""The most held-out examples that are scored in a fold."""
MARGIN = 0.87
"""A model with less structure extrapolates worse, so it must cut the held-out error to this share."""
LEAST_GAIN = 0.02
NETWORK_STEPS = 8000
NETWORK_RATE = 1e-3


@dataclass
class Candidate:
    """One kind of model: its fit for each fold so far, and a way to make the same fit to all the examples."""

    kind: str
    models: list[Any]
    errors: list[Matrix]
    refit: Callable[[Examples], Any]


class _Contest:
    def __init__(
        self, dataset: Dataset, robot: Robot | None, split: Split, seed: int, step: Callable[[str], None]
    ) -> None:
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

    def rigid(self) -> Candidate:
        def fit(examples: Examples) -> Structured:
            assert self.robot is not None
            self.step("rigid")
            return fit_rigid(self.robot, examples, self.dataset.gravity, self.dataset.couplings)

        models = [fit(fold.training) for fold in self.folds]
        return Candidate("rigid", models, list(map(self._error, models, self.folds)), fit)

    def lagrangian(self) -> Candidate:
        """The search runs in all folds in step, and ends when it has stopped paying."""

        def search(examples: Examples) -> Iterator[Structured]:
            data = self.dataset
            for model in lagrangian_stages(
                data.joint_names, examples, data.prismatic, data.gravity, data.couplings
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
            if rival and index and self.nmse(candidate.errors) > 1.3 * self.nmse(rival.errors[: index + 1]):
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


def check_request(kind: str, robot: Robot | None) -> None:
    if kind not in KINDS:
        raise ParameterError(f"the model must be one of {', '.join(KINDS)}, not '{kind}'")
    if kind == "rigid" and robot is None:
        raise ParameterError("the rigid model needs the arm's kinematics: give --robot, or use lagrangian")


def train(
    dataset: Dataset,
    kind: str = "auto",
    robot: Robot | None = None,
    *,
    validation: str | Dataset = "blocks",
    seed: int = 0,
    step: Callable[[str], None] = lambda kind: None,
) -> Model:
    """A model of all the examples, with its held-out scores and warnings in ``scores``.

    ``validation`` is ``blocks``, ``random`` or other logs. ``step`` is told the kind before each fit.
    """
    check_request(kind, robot)
    if robot and robot.joint_names != dataset.joint_names:
        raise LogError(
            f"the robot has the joints {', '.join(robot.joint_names)}, not {', '.join(dataset.joint_names)}"
        )
    if dataset.examples.duration < SHORTEST or len(dataset.examples) < 50:
        raise LogError(f"only {dataset.examples.duration:.1f} s of motion can be used: record at least 30 s")
    examples = dataset.examples.thinned(POOL)
    if isinstance(validation, Dataset):
        split = Split(", ".join(validation.logs), [Fold(examples, validation.examples)])
    elif validation == "random":
        split = random_split(examples, seed)
    else:
        split = block_split(examples, [start / len(dataset.examples) for start in dataset.logs.values()])

    contest = _Contest(dataset, robot, split, seed, step)
    candidates = [contest.rigid()] if robot and kind in ("auto", "rigid", "residual") else []
    candidates += [contest.lagrangian()] if kind in ("auto", "lagrangian", "residual") else []
    best = candidates[0] if candidates else contest.network(None, None)
    if candidates and contest.beats(candidates[-1], best):
        best = candidates[-1]
    if kind == "residual":
        best = contest.network(best, None)
    elif kind == "auto":
        candidates += [contest.network(best, best), contest.network(None, best)]
        for challenger in candidates[-2:]:
            best = challenger if contest.beats(challenger, best) else best

    model: Model = best.models[0] if isinstance(validation, Dataset) else best.refit(examples)
    for part in (model, model.base, model.network) if isinstance(model, Residual) else (model,):
        part.units, part.includes_gravity, part.includes_friction = (
            dataset.units,
            dataset.gravity,
            dataset.friction,
        )
    model.scores = _report(model, contest, split, best, candidates, validation == "random")
    return model


def _report(
    model: Model, contest: _Contest, split: Split, best: Candidate, candidates: list[Candidate], random: bool
) -> dict[str, Any]:
    dataset, robot = contest.dataset, contest.robot
    weights = np.sqrt(contest.sizes / [len(error) for error in best.errors])
    error = np.vstack([weight * error for weight, error in zip(weights, best.errors, strict=True)])
    error *= np.sqrt(len(error) / contest.sizes.sum())
    distances = [
        scores.distance(fit, fold.held_out) for fit, fold in zip(best.models, contest.folds, strict=True)
    ]
    report: dict[str, Any] = scores.summarise(dataset.joint_names, dataset.units, error, contest.torque) | {
        "validation": split.method,
        "folds": [
            scores.summarise(dataset.joint_names, dataset.units, error, fold.held_out.torque)["nmse"]
            for error, fold in zip(best.errors, contest.folds, strict=True)
            if not np.isnan(scores.variance(fold.held_out.torque)).all()
        ],
        "by_log": _by_log(contest, best),
        "candidates": {
            c.kind: {"nmse": contest.nmse(c.errors), "complete": len(c.errors) == len(contest.folds)}
            for c in candidates
        },
        "distance": float(np.median(np.concatenate([d for d in distances if d is not None]))),
        "seconds": dataset.examples.duration,
        "cutoff": dataset.cutoff,
        "logs": list(dataset.logs),
        "hardly_excited": dataset.hardly_excited(),
        "learnt": learnt(model),
    }
    base = model.base if isinstance(model, Residual) else model
    if isinstance(base, Rigid):
        report["identifiability"] = identifiability(base, dataset)
    report["doubts"] = _doubts(report, split, model, random)
    warnings = disagreements(robot, dataset)
    if report["nmse"] > 0.5:
        warnings.append(
            "the model explains less than half of the held-out effort. Do not deploy it: record longer and"
            " livelier motion, and check the columns and units"
        )
    if report["learnt"] and report["learnt"]["least_inertia"] <= 0:
        warnings.append(
            "the inertia matrix is not positive definite in every training pose: record faster motion"
        )
    if other := sorted(set(dataset.units) - {"Nm", "N"}):
        warnings.append(
            f"the effort's unit is '{other[0]}', so no law will run this model: give --effort-scale"
        )
    return report | {"warnings": warnings}


def _by_log(contest: _Contest, best: Candidate) -> dict[str, float]:
    """Each training log's held-out nMSE, over its own variance: what ``evaluate`` would give on its like."""
    dataset, result = contest.dataset, {}
    if len(contest.folds) == 1:
        return {}
    held_out = [fold.held_out for fold in contest.folds]
    stretch, torque = np.concatenate([e.stretch for e in held_out]), np.vstack([e.torque for e in held_out])
    log = np.searchsorted(dataset.examples.stretch[list(dataset.logs.values())], stretch, side="right") - 1
    for index, name in enumerate(dataset.logs):
        rows = log == index
        if rows.any() and not np.isnan(scores.variance(torque[rows])).all():
            error = np.vstack(best.errors)[rows]
            result[name] = scores.summarise(dataset.joint_names, dataset.units, error, torque[rows])["nmse"]
    return result


def _doubts(report: dict[str, Any], split: Split, model: Model, random: bool) -> list[str]:
    """Why the held-out score may be more than a factor of three from the score on new motion."""
    doubts, parts = [], [*report["folds"], *report["by_log"].values()]
    if random:
        doubts.append("a random split scores motion that was trained on, and reads far too low")
    if split.repeated > 0.5:
        doubts.append(f"{split.repeated:.0%} of the motion retraces earlier motion")
    elif report["seconds"] < 10 + 5 * model.joints:
        doubts.append(f"there is only {report['seconds']:.0f} s of motion")
    if parts and not report["nmse"] / 3 < min(parts) <= max(parts) < 2.5 * report["nmse"]:
        doubts.append(f"the held-out parts score from {min(parts):.2g} to {max(parts):.2g}")
    if report["hardly_excited"]:
        doubts.append("some joints are hardly excited")
    if isinstance(model, Mlp):
        doubts.append("an MLP's error grows with the distance from its training motion")
    return doubts
