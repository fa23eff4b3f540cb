"""Fitting the coefficients of a structured model, and the ``rigid`` model."""

from collections.abc import Sequence

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.least_squares import Posterior
from robodyn_control.learning.offline.evidence import (
    LEAST_ERROR,
    ROWS,
    USUAL_ERROR,
    JointNormals,
    count_facts,
    sizes,
)
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models.base import chunks
from robodyn_control.models.coverage import ANCHORS
from robodyn_control.models.drives import Drives
from robodyn_control.models.rigid import Rigid
from robodyn_control.models.structured import Links, Structured
from robodyn_control.robot import Robot

FEW_TERMS_WEIGHT = 4.0
"""With as few coefficients as a rigid model has, the data can count for more against the prior."""
SPEED_BANDS = (0.05, 0.15, 0.4)
"""As shares of a joint's usual speed. In the first it may stick."""
LEAST_WEIGHT = 0.25
"""Of an example at low speed. With less, the steps of dry friction would go unfitted."""


def normal_equations(
    examples: Examples,
    facts: float,
    links: Links,
    drives: Drives,
    mean: Vector,
    earlier: Structured | None = None,
) -> JointNormals:
    """Of the change from ``mean``. An ``earlier`` fit gives the gears' load, and the examples' weights."""
    load = earlier.loads(*examples.motion)[1] if earlier else np.zeros_like(examples.torque)
    error = earlier.predict(*examples.motion) - examples.torque if earlier else None

    def part(
        q: Matrix, v: Matrix, a: Matrix, torque: Matrix, load: Matrix, weight: Matrix
    ) -> tuple[Matrix, Matrix]:
        columns = np.concatenate((links.regressor(q, v, a), drives.regressor(v, a, load)), axis=2)
        columns *= weight[..., None]
        return columns, torque * weight - columns @ mean

    parts = chunks(*examples.motion, examples.torque, load, speed_weights(examples, error))
    return JointNormals(examples, facts, (part(*rows) for rows in parts))


def speed_weights(examples: Examples, error: Matrix | None = None, least: float = LEAST_WEIGHT) -> Matrix:
    """Where a joint stands or reverses, friction is far less predictable, and would bias the rest.

    So each band of a joint's speed is weighted by the inverse of its own ``error``, down to ``least``. With
    no error, only the slowest band counts for less.
    """
    bands = np.digitize(np.abs(examples.velocity) / sizes(examples)[1], SPEED_BANDS)
    weights = np.where(bands, 1.0, least)
    squares = () if error is None else error.T**2 + 1e-300
    for weight, square, band in zip(weights.T, squares, bands.T, strict=False):
        variance = (np.bincount(band, square) + 10 * square.mean()) / (np.bincount(band) + 10)
        # The speeds at which the joint runs share one weight, or fast motion would count for little.
        weight[:] = np.sqrt(np.clip(variance[-1] / variance, least**2, 1))[band]
    return weights


def physical(prior: Structured, examples: Examples, posterior: Posterior, noise: Vector) -> Structured:
    """The most probable model that is physically possible. ``posterior`` is of the change from ``prior``."""
    # A fit to exact data must not make later updates overconfident.
    noise = np.maximum(noise, 2 * LEAST_ERROR * sizes(examples)[0])
    model = prior.with_estimate(anchors=np.hstack(examples.thinned(ANCHORS).motion), noise=noise)
    return model.with_estimate(coefficients=posterior.within(model.limits, prior.estimate.coefficients))


def fit_rigid(
    robot: Robot, examples: Examples, gravity: bool = True, couplings: Sequence[Vector] = ()
) -> Structured:
    """What the motion does not reveal stays as the description has it."""
    facts, examples = FEW_TERMS_WEIGHT * count_facts(examples), examples.thinned(ROWS)
    usual = sizes(examples)
    prior = Rigid.prior(robot, gravity, Drives.at_speed(usual[1], couplings), usual)

    def fit(earlier: Structured | None) -> Structured:
        normal = normal_equations(
            examples, facts, prior.links, prior.drives, prior.estimate.coefficients, earlier
        )
        noise = earlier.estimate.noise if earlier else USUAL_ERROR * usual[0]
        for _ in range(3):
            posterior, noise = normal.fit(noise, prior.estimate.spread)
        return physical(prior, examples, posterior, noise)

    return fit(fit(None))
