"""Finding the terms of a ``lagrangian`` model, and the motors that turn with two joints.

Six axes have many thousands of possible terms, and a real arm needs about a hundred. So the search starts
with the simplest terms, lets the evidence shrink those that the data does not need (automatic relevance
determination), adds the neighbours of those that it does need, and repeats. No step depends on the order
of the joints. A short log is best served by an early stage, so the caller picks one by held-out error.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, combinations_with_replacement, product

import numpy as np

from robodyn_control.arrays import Mask, Vector
from robodyn_control.estimation.least_squares import ROUNDS
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.regression import CLEAR_GAIN, USUAL_ERROR, JointRegression, sizes
from robodyn_control.models.drives import Drives
from robodyn_control.models.lagrangian import MAX_POWER, MAX_TERMS, POTENTIAL, Integers, Lagrangian

STAGES = 6
"""The most rounds of growing and pruning. The caller stops sooner once the held-out error stops falling."""
DROPPED = 2e-3
"""A term that the data decides less than this is dropped."""
SIGNIFICANT = 2.0
"""Standard deviations from zero, for a term to have its neighbours tried."""
NEIGHBOUR_SPREAD = 0.15
"""A new term's prior over its parent's, for each order between them: higher harmonics are smaller."""

Term = tuple[int, ...]


def lagrangian_stages(dataset: Dataset) -> Iterator[Lagrangian]:
    """A model for each stage, each searched further than the one before."""
    model = first_series(dataset)
    noise = model.noise
    for _ in range(STAGES):
        regression, spread = JointRegression(model, dataset.examples, 0 * model.spread), model.spread.copy()
        kept = np.arange(len(model.terms))
        for rounds_left in reversed(range(ROUNDS + 1)):
            posterior, noise = regression.fit(noise, spread)
            size, learnt = np.abs(posterior.mean[: len(kept)]), posterior.learnt[: len(kept)]
            if rounds_left:  # MacKay's update of each term's prior.
                needed = learnt >= min(DROPPED, learnt.max())
                spread[kept], kept = (size / np.sqrt(learnt) + 1e-9 * spread[kept]) * needed, kept[needed]
        spread = spread[spread > 0]
        prior = replace(model, terms=model.terms[kept], coefficients=0 * spread, spread=spread)
        yield (model := regression.physical(prior, posterior, noise))
        del regression
        model = _grown(model, size / spread[: len(kept)] / np.sqrt(1 + 1e-12 - learnt))


def first_series(dataset: Dataset, orders: int | None = None) -> Lagrangian:
    """The prior that the search starts with, of the first ``orders`` kinds of term."""
    examples, prismatic, usual = dataset.examples, dataset.prismatic, sizes(dataset.examples)
    low, high = examples.position.min(axis=0), examples.position.max(axis=0)
    terms, half_range = _first_terms(prismatic, dataset.gravity, orders), np.maximum((high - low) / 2, 0.02)
    # No term is larger than the joints that it acts on allow, and each order halves it.
    i, j, powers, root = terms[:, 0], terms[:, 1], terms[:, 3:], np.sqrt(usual.torque / usual.acceleration)
    work = (usual.torque + np.abs(examples.torque.mean(axis=0))) * np.where(prismatic, half_range, 1)
    size = np.where(i == POTENTIAL, 2 * np.where(powers, work, np.inf).min(axis=1), root[i] * root[j] / 2)
    drives, noise = Drives.at_speed(usual.speed, dataset.couplings or ()), USUAL_ERROR * usual.torque
    spread = np.r_[size * 0.5 ** np.abs(powers).sum(axis=1), drives.spread(usual)]
    series = terms, prismatic, (low + high) / 2, half_range
    return dataset.mark(Lagrangian(dataset.joint_names, drives, 0 * spread, spread, noise, *series))


def with_couplings(dataset: Dataset) -> Dataset:
    """Where the layout gives none, with each motor that the data clearly shows to turn with the sum or the
    difference of two neighbouring joints, as in many wrists, differentials and belt drives.
    """
    if dataset.couplings is not None:
        return dataset
    own = np.eye(len(dataset.joint_names))
    model = first_series(replace(dataset, couplings=[*(own[:-1] + own[1:]), *(own[:-1] - own[1:])]), 3)
    regression, drives = JointRegression(model, dataset.examples, model.coefficients), model.drives

    def errors(left_out: set[int], noise: Vector) -> Vector:
        spread = model.spread.copy()
        for terms in drives.split(spread[-drives.size :])[2:]:
            terms[..., list(left_out)] = 0
        return regression.fit(noise, spread, 2)[1]

    unused, found = set(range(len(own), drives.count)), list[Vector]()
    noise = errors(unused, errors(unused, model.noise))
    while trials := {row: errors(unused - {row}, noise) for row in unused}:
        row = min(trials, key=lambda row: np.log(trials[row]).sum())
        if np.min(trials[row] / noise) > CLEAR_GAIN:
            break
        unused, found, noise = unused - {row}, [*found, drives.rows[row]], trials[row]
    return replace(dataset, couplings=found)


def _terms(entry: Sequence[int], powers: Sequence[int], prismatic: Mask) -> list[Term]:
    """The cosine and the sine with these powers, in their one spelling, if rigid links can have them."""
    potential, axes = entry[0] == POTENTIAL, list(zip(powers, prismatic.tolist(), strict=True))
    possible = all(0 <= k <= MAX_POWER if slides else abs(k) <= MAX_POWER - potential for k, slides in axes)
    if not possible or (potential and not any(powers)):
        return []
    if (leading := next((k for k, slides in axes if k and not slides), 0)) < 0:
        powers = [k if slides else -k for k, slides in axes]
    return [(*entry, sine, *powers) for sine in range(1 + (leading != 0))]


def _first_terms(prismatic: Mask, gravity: bool, orders: int | None) -> Integers:
    """The potential in up to three joints, and the inertia in one; fewer where there are many joints."""
    joints = len(prismatic)

    def waves(count: int, steps: Sequence[int]) -> Iterator[list[int]]:
        for where, values in product(combinations(range(joints), count), product(steps, repeat=count)):
            yield [dict(zip(where, values, strict=True)).get(joint, 0) for joint in range(joints)]

    entries = list(combinations_with_replacement(range(joints), 2))
    potential, diagonal = [(POTENTIAL, POTENTIAL)] * gravity, [(i, i) for i in range(joints)]
    terms: dict[Term, None] = {}
    for where, count, steps in (
        (entries, 0, (1,)),
        (potential, 1, (1,)),
        (potential, 2, (1, -1)),
        (diagonal, 1, (1, 2)),
        (entries, 1, (1,)),
        (potential, 3, (1, -1)),
    )[:orders]:
        more = {t: None for k in waves(count, steps) for entry in where for t in _terms(entry, k, prismatic)}
        if terms and len(terms | more) > MAX_TERMS:
            break
        terms |= more
    return np.array(list(terms))


def _grown(model: Lagrangian, significance: Vector) -> Lagrangian:
    """With the neighbours of the significant terms, those of the most significant first."""
    known, new = set(map(tuple, model.terms.tolist())), dict[Term, float]()
    for index in np.argsort(-significance)[: np.sum(significance > SIGNIFICANT)]:
        i, j, _, *powers = model.terms[index].tolist()
        for joint, step in product(range(model.joints), (0, 1, -1, 2, -2)):
            moved = [k + step * (where == joint) for where, k in enumerate(powers)]
            spread = NEIGHBOUR_SPREAD ** max(abs(step), 1) * model.spread[index]
            for term in _terms((i, j), moved, model.prismatic):
                if term not in known and (term in new or len(known) + len(new) < MAX_TERMS):
                    new[term] = max(new.get(term, 0.0), spread)
    terms, coefficients = np.array([*new, *model.terms]), np.r_[np.zeros(len(new)), model.coefficients]
    return replace(model, terms=terms, coefficients=coefficients, spread=np.r_[[*new.values()], model.spread])
