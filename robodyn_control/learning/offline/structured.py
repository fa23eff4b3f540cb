"""Fitting the coefficients of a structured model, and the ``rigid`` model."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.least_squares import Posterior
from robodyn_control.learning.offline.evidence import FIRST_NOISE, JointNormals, count_facts, sizes
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models.drives import Drives
from robodyn_control.models.rigid import Rigid
from robodyn_control.models.structured import Links, Structured
from robodyn_control.robot import Robot

ANCHORS = 300
"""Examples that the model file keeps, to tell how far other motion lies and to start recursive updates."""
RIGID_ROWS = 6000
"""The most examples in a fit. Neighbours are so alike that more would only cost time."""
FEW_TERMS_WEIGHT = 4.0
"""With as few coefficients as a rigid model has, the data can count for more against the prior."""
COUPLING_ROWS = 1500
"""Fewer, since a coupled drive either shows at once or is not there."""
COUPLING_GAIN = 0.7
"""A coupled drive must cut a joint's error to this share."""
SPEED_BANDS = (0.05, 0.15, 0.4)
"""As shares of a joint's usual speed."""
LEAST_WEIGHT = 0.25
"""Of an example at low speed. With less, the steps of dry friction would go unfitted."""
LEAST_ONLINE_NOISE = 0.03
"""As a share of the usual torque, so that a fit to exact data does not make later updates overconfident."""


def normal_equations(
    examples: Examples,
    facts: float,
    links: Links,
    drives: Drives,
    mean: Vector,
    earlier: Structured | None = None,
) -> JointNormals:
    """An ``earlier`` fit gives the load on the gears, and shows which examples to weight less."""
    load = earlier.gear_load(*examples.motion) if earlier else np.zeros_like(examples.torque)
    weights = np.ones_like(load)
    if earlier:
        weights = speed_weights(examples, earlier.predict(*examples.motion) - examples.torque)

    def regressor(rows: slice) -> tuple[Matrix, Matrix]:
        q, v, a = examples[rows].motion
        columns = np.concatenate((links.regressor(q, v, a), drives.regressor(v, a, load[rows])), axis=2)
        columns *= weights[rows, :, None]
        return columns, examples.torque[rows] * weights[rows] - columns @ mean

    return JointNormals(examples, facts, regressor)


def speed_weights(examples: Examples, error: Matrix, least: float = LEAST_WEIGHT) -> Matrix:
    """Where a joint stands or reverses, friction is far less predictable, and would bias the rest.

    So each band of a joint's speed is weighted by the inverse of its own error, down to ``least``.
    """
    squares = error**2 + 1e-300
    bands = np.digitize(np.abs(examples.velocity) / sizes(examples)[1], SPEED_BANDS)
    weights = np.empty_like(squares)
    for weight, square, band in zip(weights.T, squares.T, bands.T, strict=True):
        variance = (np.bincount(band, square) + 10 * square.mean()) / (np.bincount(band) + 10)
        # The speeds at which the joint runs share one weight, or fast motion would count for little.
        weight[:] = np.sqrt(np.clip(variance[-1] / variance, least**2, 1))[band]
    return weights


def find_drives(
    examples: Examples, links: Links, mean: Vector, spread: Vector, known: Sequence[Vector] | None
) -> Drives:
    """The joints' own drives, and the ``known`` coupled ones or, if None, any that the data clearly shows.

    Tried are motors that turn with the sum or the difference of two neighbouring joints, as in many
    wrists, differentials and belt drives. ``mean`` and ``spread`` are the prior of ``links``.
    """
    examples = examples.thinned(COUPLING_ROWS)
    facts, usual = count_facts(examples), sizes(examples)
    own = np.eye(len(usual[0]))
    if known is not None or len(own) == 1:
        return Drives.at_speed(np.array([*own, *(known or ())]), usual[1])
    rows = np.array(
        [*own, *(own[i] + sign * own[i + 1] for i, sign in product(range(len(own) - 1), (1, -1)))]
    )
    drives = Drives.at_speed(rows, usual[1])
    normal = normal_equations(examples, facts, links, drives, np.r_[mean, np.zeros(drives.size)])
    spread = np.r_[spread, drives.spread(*usual)]
    drive_of = np.r_[
        np.zeros(links.size + 2 * len(own)), np.tile(np.arange(len(rows)), 2 + len(drives.widths))
    ]

    def errors(chosen: list[int], noise: Vector) -> Vector:
        columns = np.flatnonzero(np.isin(drive_of, chosen))
        return normal.fit(normal.fit(noise, spread, columns)[1], spread, columns)[1]

    chosen = list(range(len(own)))
    noise = errors(chosen, errors(chosen, FIRST_NOISE * usual[0]))
    while trials := {row: errors([*chosen, row], noise) for row in range(len(rows)) if row not in chosen}:
        row = min(trials, key=lambda row: np.log(trials[row]).sum())
        if np.min(trials[row] / noise) > COUPLING_GAIN:
            break
        chosen, noise = [*chosen, row], trials[row]
    return Drives.at_speed(rows[chosen], usual[1])


def physical(prior: Structured, examples: Examples, posterior: Posterior, noise: Vector) -> Structured:
    """The most probable model that is physically possible. ``posterior`` is of the change from ``prior``."""
    noise = np.maximum(noise, LEAST_ONLINE_NOISE * sizes(examples)[0])
    model = prior.with_estimate(anchors=np.hstack(examples.thinned(ANCHORS).motion), noise=noise)
    return model.with_estimate(coefficients=posterior.within(model.limits, prior.estimate.coefficients))


def fit_rigid(
    robot: Robot, examples: Examples, gravity: bool = True, couplings: Sequence[Vector] | None = None
) -> Structured:
    """What the motion does not reveal stays as the description has it."""
    facts = FEW_TERMS_WEIGHT * count_facts(examples)
    examples = examples.thinned(RIGID_ROWS)
    usual = sizes(examples)
    prior = Rigid.prior(robot, gravity, Drives.at_speed(np.eye(robot.joints), usual[1]), usual)
    links, size = prior.links, prior.links.size
    mean, spread = prior.estimate.coefficients[:size], prior.estimate.spread[:size]
    drives = find_drives(examples, links, mean, spread, couplings)
    prior = Rigid.prior(robot, gravity, drives, usual)
    mean, spread = prior.estimate.coefficients, prior.estimate.spread
    noise, model = FIRST_NOISE * usual[0], None
    for _ in range(2):
        normal = normal_equations(examples, facts, links, drives, mean, model)
        for _ in range(3):
            posterior, noise = normal.fit(noise, spread)
        model = physical(prior, examples, posterior, noise)
    assert model is not None
    return model
