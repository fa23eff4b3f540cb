"""Fitting the coefficients of a structured model, and the ``rigid`` model."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.least_squares import solve
from robodyn_control.learning.offline.evidence import Normal, count_facts, sizes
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
FIRST_NOISE = 0.15
"""The first guess of a joint's error, as a share of its usual torque: about what real arms leave."""
COUPLING_ROWS = 1500
"""Fewer, since a coupled drive either shows at once or is not there."""
COUPLING_GAIN = 0.7
"""A coupled drive must cut a joint's error to this share, besides raising the evidence."""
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
) -> Normal:
    """An ``earlier`` fit gives the load on the gears, and shows which examples to weight less."""
    load = earlier.gear_load(*examples.motion) if earlier else np.zeros_like(examples.torque)
    weights = np.ones_like(load)
    if earlier:
        weights = speed_weights(examples, earlier.predict(*examples.motion) - examples.torque)

    def regressor(rows: slice) -> tuple[Matrix, Matrix]:
        q, v, a = examples[rows].motion
        return links.regressor(q, v, a), drives.regressor(v, a, load[rows])

    return Normal(examples, weights, facts, regressor, mean)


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
    facts, examples = FEW_TERMS_WEIGHT * count_facts(examples), examples.thinned(COUPLING_ROWS)
    facts, usual = min(facts, len(examples)), sizes(examples)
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

    def fit(chosen: list[int], noise: Vector) -> tuple[float, Vector]:
        columns = np.flatnonzero(np.isin(drive_of, chosen))
        posterior = normal.posterior(normal.posterior(noise, columns, spread).noise, columns, spread)
        return posterior.log_evidence, posterior.noise

    chosen = list(range(len(own)))
    evidence, noise = fit(chosen, fit(chosen, FIRST_NOISE * usual[0])[1])
    while others := [drive for drive in range(len(rows)) if drive not in chosen]:
        trials = {drive: fit([*chosen, drive], noise) for drive in others}
        best = max(trials, key=lambda drive: trials[drive][0])
        if trials[best][0] < evidence + 5 or np.min(trials[best][1] / noise) > COUPLING_GAIN:
            break
        chosen.append(best)
        evidence, noise = trials[best]
    return Drives.at_speed(rows[chosen], usual[1])


def physical(
    model: Structured, examples: Examples, gram: Matrix, moment: Vector, noise: Vector
) -> Structured:
    """The most probable model that is physically possible, with ``model``'s estimate as the prior."""
    floor = LEAST_ONLINE_NOISE * sizes(examples)[0]
    model = model.with_estimate(
        anchors=np.hstack(examples.thinned(ANCHORS).motion), noise=np.maximum(noise, floor)
    )
    prior = model.estimate
    return model.with_estimate(
        coefficients=solve(gram, moment, prior.coefficients, prior.spread, model.limits)
    )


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
    columns, noise, model = np.arange(len(mean)), FIRST_NOISE * usual[0], None
    for _ in range(2):
        normal = normal_equations(examples, facts, links, drives, mean, model)
        for _ in range(3):
            noise = normal.posterior(noise, columns, spread).noise
        model = physical(prior, examples, *normal.weighted(noise, columns), noise)
    assert model is not None
    return model
