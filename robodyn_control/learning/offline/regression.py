"""Bayesian linear regression of a structured model, on examples whose errors are far from independent.

A log at 100 Hz does not hold 100 independent facts a second: what a model lacks stays nearly the same
for a long while. So the examples are weighted to count as a few for each second of motion.
"""

from dataclasses import replace
from functools import reduce
from operator import add, mul
from typing import TypeVar

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.estimation.least_squares import ROUNDS, Posterior
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models.coverage import ANCHORS
from robodyn_control.models.drives import Sizes
from robodyn_control.models.rigid import Rigid
from robodyn_control.models.structured import Structured
from robodyn_control.robot import Robot
from robodyn_control.scales import REST_SHARE

ROWS = 2000
"""The most examples in a fit, or in the score of a fold. Neighbours are so alike that more only cost time."""
LEAST_FACTS = 20.0
"""Independent examples in any log, or one of a few seconds could not move the prior at all."""
USUAL_ERROR = 0.15
"""What a model leaves of a real joint's usual torque, and so the first guess. Twice this is a poor fit."""
LEAST_ERROR = 0.015
"""Likewise. No real arm is modelled better, so a gain below this shows nothing."""
LEAST_NOISE = 2e-3
"""Likewise, for a fit's weights. It keeps one joint of an exact simulation from ruling the others."""
CLEAR_GAIN = 0.7
"""Further terms or a correction are needed if they cut a joint's error to this share. Chance gives 0.85."""
STRONG_JOINT = 0.3
"""The joints that carry the arm have at least this share of the largest effort."""
FEW_TERMS_WEIGHT = 4.0
"""With as few coefficients as a rigid model has, the data can count for more against the prior."""
SPEED_BANDS = (REST_SHARE, 0.15, 0.4)
"""As shares of a joint's usual speed. In the first it may stick."""
LEAST_WEIGHT = 0.25
"""Of an example at low speed. With less, the steps of dry friction would go unfitted."""

AnyStructured = TypeVar("AnyStructured", bound=Structured)


class JointRegression:
    """The normal equations of each joint apart, so that each can be weighted by its own error afterwards.

    They are of the change from the coefficients ``origin``. ``model`` gives the terms, and the gears' load.
    If it has been fitted before, its errors also weight the examples.
    """

    def __init__(self, model: Structured, examples: Examples, origin: Vector) -> None:
        self._facts = count_facts(examples) * (FEW_TERMS_WEIGHT if isinstance(model, Rigid) else 1)
        self._examples = examples = examples.thinned(ROWS)
        self._usual = sizes(examples).torque
        error = model.predict(*examples.motion) - examples.torque if len(model.anchors) else None
        weights = speed_weights(examples, error) * np.sqrt(self._facts / len(examples))
        self._joints = model.normals(examples.motion, examples.torque, weights, origin)

    def fit(self, noise: Vector, spread: Vector, rounds: int = 1) -> tuple[Posterior, Vector]:
        """The posterior of the coefficients with a ``spread``, and each joint's error on new motion.

        The first round weights the joints by ``noise``, and any other by the errors of the one before.
        """
        columns, change = np.flatnonzero(spread), np.zeros(len(spread))
        for _ in range(rounds):
            posterior = reduce(add, map(mul, self._joints, noise**-2)).only(columns).solve(spread[columns])
            change[columns] = posterior.mean
            misfits = np.array([normal.misfit(change) for normal in self._joints])
            freedom = max(self._facts - posterior.learnt.sum() / len(noise), 0.1 * self._facts)
            noise = np.maximum(np.sqrt(misfits / freedom), LEAST_NOISE * self._usual)
        return posterior, noise

    def physical(self, prior: AnyStructured, posterior: Posterior, noise: Vector) -> AnyStructured:
        """The most probable model that is physically possible, by a ``posterior`` about ``prior``."""
        # A fit to exact data must not make later updates overconfident.
        noise = np.maximum(noise, 2 * LEAST_ERROR * self._usual)
        model = replace(prior, anchors=np.hstack(self._examples.thinned(ANCHORS).motion), noise=noise)
        return replace(model, coefficients=posterior.within(model.limits, prior.coefficients))


def fit_rigid(dataset: Dataset, robot: Robot) -> Rigid:
    """What the motion does not reveal stays as the description has it."""
    usual = sizes(dataset.examples)
    prior = dataset.mark(Rigid.from_robot(robot, dataset.gravity, usual, dataset.couplings or ()))
    # The description's masses may be far off, so only the second fit has the gears' load.
    model = replace(prior, coefficients=0 * prior.coefficients)
    for _ in range(2):
        regression = JointRegression(model, dataset.examples, prior.coefficients)
        model = regression.physical(prior, *regression.fit(model.noise, prior.spread, ROUNDS))
    return model


def count_facts(examples: Examples) -> float:
    """The independent examples that these are worth: an arm takes a second to reach a really new state."""
    return min(LEAST_FACTS + examples.duration, min(len(examples), ROWS) / 2)


def sizes(examples: Examples) -> Sizes:
    """An idle joint borrows from the others."""
    torque = examples.torque.std(axis=0) + 0.1 * np.abs(examples.torque.mean(axis=0))
    rates = (np.sqrt(np.mean(x**2, axis=0)) for x in (examples.velocity, examples.acceleration))
    return Sizes(
        np.where(torque > 1e-4 * torque.max(), torque, 1e-2 * torque.max() + 1e-9),
        *(np.maximum(rate, REST_SHARE * rate.max() + 1e-6) for rate in rates),
    )


def speed_weights(examples: Examples, error: Matrix | None = None, least: float = LEAST_WEIGHT) -> Matrix:
    """Where a joint stands or reverses, friction is far less predictable, and would bias the rest.

    So each band of a joint's speed is weighted by the inverse of its own ``error``, down to ``least``. With
    no error, only the slowest band counts for less.
    """
    bands = np.digitize(np.abs(examples.velocity) / sizes(examples).speed, SPEED_BANDS)
    weights = np.where(bands, 1.0, least)
    squares = () if error is None else error.T**2 + 1e-300
    for weight, square, band in zip(weights.T, squares, bands.T, strict=False):
        variance = (np.bincount(band, square) + 10 * square.mean()) / (np.bincount(band) + 10)
        # The speeds at which the joint runs share one weight, or fast motion would count for little.
        weight[:] = np.sqrt(np.clip(variance[-1] / variance, least**2, 1))[band]
    return weights


def strong_joints(examples: Examples, among: Mask) -> Mask:
    """Those that carry the arm."""
    spread = examples.torque.std(axis=0) * among
    return spread >= STRONG_JOINT * spread.max()
