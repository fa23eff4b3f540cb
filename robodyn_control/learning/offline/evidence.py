"""Bayesian linear regression on examples whose errors are far from independent.

A log at 100 Hz does not hold 100 independent facts a second: what a model lacks stays nearly the same
for a long while. So the examples are weighted to count as a few for each second of motion.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.estimation.least_squares import posterior_factor
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models.structured import CHUNK

LEAST_NOISE = 2e-3
"""As a share of a joint's usual torque. It keeps one joint of an exact simulation from ruling the others."""
FACTS_PER_SECOND = 1.0
"""Independent examples for each joint: an arm takes about a second to reach a really different state."""
LEAST_FACTS = 20.0
"""Added to those, or a log of a few seconds could not move the prior at all."""


@dataclass(frozen=True)
class Posterior:
    """For the change of some coefficients from their prior mean, in units of their prior spread."""

    mean: Vector
    variance: Vector
    noise: Vector
    """Each joint's error on new motion, as far as this fit can tell."""
    log_evidence: float

    @property
    def learnt(self) -> Vector:
        """How far the data, and not the prior, decides each coefficient: from 0 to 1."""
        return np.maximum(1 - self.variance, 1e-12)


class Normal:
    """The normal equations of each joint apart, so that the joints can be weighted afterwards."""

    def __init__(
        self,
        examples: Examples,
        weights: Matrix,
        facts: float,
        regressor: Callable[[slice], Sequence[Matrix]],
        mean: Vector,
    ) -> None:
        """``regressor`` gives Y's blocks of columns for some rows. All rows count as ``facts`` at most."""
        self.facts, self.size, self._least = facts, len(mean), LEAST_NOISE * sizes(examples)[0]
        joints, weight = len(self._least), facts / len(examples)
        self._squares = np.zeros(joints)
        self._joints: list[tuple[NDArray[np.intp], Matrix, Vector]] = []
        blocks: list[list[tuple[Mask, Matrix]]] = [[] for _ in range(joints)]
        for start in range(0, len(examples), CHUNK):
            pieces = [piece.transpose(1, 2, 0) for piece in regressor(slice(start, start + CHUNK))]
            for joint, parts in enumerate(blocks):
                terms = np.vstack([piece[joint] for piece in pieces])
                parts.append((used := np.asarray(terms.any(axis=1)), terms[used]))
        for joint, torque in enumerate(examples.torque.T):
            parts = blocks.pop(0)
            used = np.any([own for own, _ in parts], axis=0)
            terms = np.zeros((used.sum(), len(examples)))
            for index, (own, block) in enumerate(parts):
                terms[own[used], index * CHUNK : (index + 1) * CHUNK] = block
            target = (torque - mean[used] @ terms) * weights[:, joint]
            terms *= weights[:, joint]
            self._squares[joint] = weight * target @ target
            self._joints.append((np.flatnonzero(used), weight * (terms @ terms.T), weight * (terms @ target)))

    def weighted(self, noise: Vector, columns: NDArray[np.intp]) -> tuple[Matrix, Vector]:
        """Y'Y and Y'(torque - Y mean) for some columns, with each joint divided by its noise."""
        gram, moment = np.zeros((len(columns), len(columns))), np.zeros(len(columns))
        for (used, own, projection), deviation in zip(self._joints, noise, strict=True):
            _, outer, inner = np.intersect1d(columns, used, assume_unique=True, return_indices=True)
            block = own.take(inner, axis=0).take(inner, axis=1) / deviation**2
            gram.ravel()[(outer[:, None] * len(columns) + outer).ravel()] += block.ravel()
            moment[outer] += projection[inner] / deviation**2
        return gram, moment

    def posterior(self, noise: Vector, columns: NDArray[np.intp], spread: Vector) -> Posterior:
        """With the other coefficients held at their mean. ``spread`` has an entry for every column."""
        spread = spread[columns]
        gram, moment = self.weighted(noise, columns)
        factor = posterior_factor(gram, spread)
        volume = np.log(np.diagonal(factor)).sum()
        inverse = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
        whitened = inverse @ (spread * moment)
        mean, variance = whitened @ inverse, np.einsum("ij,ij->j", inverse, inverse)
        misfit = np.sum(self._squares / noise**2) - whitened @ whitened
        log_evidence = -0.5 * misfit - volume - self.facts * np.log(noise).sum()

        p = np.zeros(self.size)
        p[columns] = mean * spread
        explained = [p[used] @ (2 * projection - own @ p[used]) for used, own, projection in self._joints]
        freedom = max(self.facts - np.sum(1 - variance) / len(noise), 0.1 * self.facts)
        errors = np.sqrt(np.maximum(self._squares - explained, 0) / freedom)
        return Posterior(mean, variance, np.maximum(errors, self._least), float(log_evidence))


def facts_in(seconds: float) -> float:
    """The independent examples that so much motion is worth."""
    return LEAST_FACTS + FACTS_PER_SECOND * seconds


def count_facts(examples: Examples) -> float:
    """The independent examples that these are worth."""
    return min(facts_in(examples.duration), len(examples))


def sizes(examples: Examples) -> tuple[Vector, Vector, Vector]:
    """Each joint's usual torque, speed and acceleration. An idle joint borrows from the others."""
    torque = examples.torque.std(axis=0) + 0.1 * np.abs(examples.torque.mean(axis=0))
    speed, acceleration = (np.sqrt(np.mean(x**2, axis=0)) for x in (examples.velocity, examples.acceleration))
    return (
        np.where(torque > 1e-4 * torque.max(), torque, 1e-2 * torque.max() + 1e-9),
        np.maximum(speed, 0.05 * speed.max() + 1e-6),
        np.maximum(acceleration, 0.05 * acceleration.max() + 1e-6),
    )
