"""Finding the terms of a ``lagrangian`` model.

Six axes have many thousands of possible terms, and a real arm needs about a hundred. So the search starts
with the simplest terms, lets the evidence shrink those that the data does not need (automatic relevance
determination), adds the neighbours of those that it does need, and repeats. No step depends on the order
of the joints. A short log is best served by an early stage, so the caller picks one by held-out error.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement, product

import numpy as np

from robodyn_control.arrays import Mask, Vector
from robodyn_control.learning.offline.evidence import ROWS, USUAL_ERROR, count_facts, sizes
from robodyn_control.learning.offline.structured import normal_equations, physical
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models.drives import Drives
from robodyn_control.models.lagrangian import POTENTIAL, Integers, Lagrangian, Series
from robodyn_control.models.structured import Estimate, Structured

STAGES = 6
"""The most rounds of growing and pruning. The caller stops sooner once the held-out error stops falling."""
MOST_TERMS = 1200
"""In one fit, whose cost grows with the cube of this."""
UPDATES = 3
"""Of the prior, in each stage."""
DROPPED = 2e-3
"""A term that the data decides less than this is dropped."""
SIGNIFICANT = 2.0
"""Standard deviations from zero, for a term to have its neighbours tried."""
NEIGHBOUR_SPREAD = 0.15
"""A new term's prior over its parent's, for each order between them: higher harmonics are smaller."""

Term = tuple[int, ...]


def lagrangian_stages(
    joint_names: Sequence[str],
    examples: Examples,
    prismatic: Mask,
    gravity: bool = True,
    couplings: Sequence[Vector] = (),
) -> Iterator[Structured]:
    """A model for each stage, each searched further than the one before."""
    facts, examples = count_facts(examples), examples.thinned(ROWS)
    (series, spread), usual = first_series(examples, prismatic, gravity), sizes(examples)
    drives = Drives.at_speed(usual[1], couplings)
    drive_spread, noise, fitted = drives.spread(*usual), USUAL_ERROR * usual[0], None

    for _ in range(STAGES):
        mean = np.zeros(series.size + drives.size)
        normal = normal_equations(examples, facts, series, drives, mean, fitted)
        kept = np.arange(series.size)
        for updates_left in reversed(range(UPDATES + 1)):
            columns = np.r_[kept, series.size + np.arange(drives.size)]
            posterior, noise = normal.fit(noise, np.r_[spread, drive_spread], columns)
            size, learnt = np.abs(posterior.mean[: len(kept)]), posterior.learnt[: len(kept)]
            if updates_left:
                # MacKay's update of each term's prior.
                spread[kept] = size / np.sqrt(learnt) + 1e-9 * spread[kept]
                kept = kept[learnt >= min(DROPPED, learnt.max())]
        del normal
        series, spread = series.with_terms(series.terms[kept]), spread[kept]
        prior = Estimate(np.zeros(len(columns)), np.r_[spread, drive_spread], noise, np.empty(0))
        yield (fitted := physical(Lagrangian(joint_names, series, drives, prior), examples, posterior, noise))
        series, spread = _grown(series, spread, size / spread / np.sqrt(1 + 1e-12 - learnt))


def first_series(examples: Examples, prismatic: Mask, gravity: bool) -> tuple[Series, Vector]:
    """The terms that the search starts with, and the prior standard deviation of each."""
    low, high = examples.position.min(axis=0), examples.position.max(axis=0)
    terms = _first_terms(prismatic, gravity)
    series = Series(terms, prismatic, (low + high) / 2, np.maximum((high - low) / 2, 0.02))
    # No term is larger than the joints that it acts on allow, and each order halves it.
    (torque, _, acceleration), i, j, powers = sizes(examples), terms[:, 0], terms[:, 1], terms[:, 3:]
    travel = np.where(prismatic, series.half_range, 1)
    energy = np.where(powers, (torque + np.abs(examples.torque.mean(axis=0))) * travel, np.inf).min(axis=1)
    inertia = np.sqrt((torque / acceleration)[i] * (torque / acceleration)[j])
    return series, np.where(i == POTENTIAL, 2 * energy, inertia / 2) * 0.5 ** np.abs(powers).sum(axis=1)


def _terms(entry: Sequence[int], powers: Sequence[int], prismatic: Mask) -> list[Term]:
    """The cosine and the sine with these powers, in their one spelling, if rigid links can have them."""
    potential, axes = entry[0] == POTENTIAL, list(zip(powers, prismatic.tolist(), strict=True))
    possible = all(0 <= k <= 2 if slides else abs(k) <= 2 - potential for k, slides in axes)
    if not possible or (potential and not any(powers)):
        return []
    if (leading := next((k for k, slides in axes if k and not slides), 0)) < 0:
        powers = [k if slides else -k for k, slides in axes]
    return [(*entry, sine, *powers) for sine in range(1 + (leading != 0))]


def _first_terms(prismatic: Mask, gravity: bool) -> Integers:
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
    ):
        more = {t: None for k in waves(count, steps) for entry in where for t in _terms(entry, k, prismatic)}
        if terms and len(terms | more) > MOST_TERMS:
            break
        terms |= more
    return np.array(list(terms))


def _grown(series: Series, spread: Vector, significance: Vector) -> tuple[Series, Vector]:
    """With the neighbours of the significant terms, those of the most significant first."""
    spreads = dict(zip(map(tuple, series.terms.tolist()), spread, strict=True))
    new: dict[Term, float] = {}
    for index in np.argsort(-significance)[: np.sum(significance > SIGNIFICANT)]:
        i, j, _, *powers = series.terms[index].tolist()
        for joint, step in product(range(len(powers)), (0, 1, -1, 2, -2)):
            moved = [k + step * (where == joint) for where, k in enumerate(powers)]
            for term in _terms((i, j), moved, series.prismatic):
                if term not in spreads and (term in new or len(spreads) + len(new) < MOST_TERMS):
                    new[term] = max(new.get(term, 0.0), NEIGHBOUR_SPREAD ** max(abs(step), 1) * spread[index])
    spreads |= new
    return series.with_terms(np.array(list(spreads))), np.array(list(spreads.values()))
