"""Bayesian linear regression on examples whose errors are far from independent.

A log at 100 Hz does not hold 100 independent facts a second: what a model lacks stays nearly the same
for a long while. So the examples are weighted to count as a few for each second of motion.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.least_squares import Normal, Posterior
from robodyn_control.learning.preprocess import Examples

LEAST_NOISE = 2e-3
"""As a share of a joint's usual torque. It keeps one joint of an exact simulation from ruling the others."""
FACTS_PER_SECOND = 1.0
"""Independent examples for each joint: an arm takes about a second to reach a really different state."""
LEAST_FACTS = 20.0
"""Added to those, or a log of a few seconds could not move the prior at all."""
FIRST_NOISE = 0.15
"""The first guess of a joint's error, as a share of its usual torque: about what real arms leave."""
ROWS_AT_ONCE = 1000
"""Bounds the memory that a regressor takes."""


class JointNormals:
    """The normal equations of each joint apart, so that each can be weighted by its own error afterwards.

    ``regressor`` gives, for some rows of ``examples``, Y and the torque to explain. All count as ``facts``.
    """

    def __init__(self, examples: Examples, facts: float, regressor: Callable[[slice], tuple[Matrix, Matrix]]):
        self._facts, self._least = facts, LEAST_NOISE * sizes(examples)[0]
        joints: dict[int, Normal] = {}
        for start in range(0, len(examples), ROWS_AT_ONCE):
            columns, torque = regressor(slice(start, start + ROWS_AT_ONCE))
            for joint, target in enumerate(torque.T):
                own = Normal.of(columns[:, joint], target)
                joints[joint] = joints[joint] + own if start else own
        self._joints = [normal * (facts / len(examples)) for normal in joints.values()]

    def fit(self, noise: Vector, spread: Vector, columns: Any = slice(None)) -> tuple[Posterior, Vector]:
        """The posterior of some ``columns``, and each joint's error on new motion as far as it can tell."""
        first, *others = (
            normal * deviation**-2 for normal, deviation in zip(self._joints, noise, strict=True)
        )
        posterior, p = sum(others, first).only(columns).solve(spread[columns]), np.zeros(len(spread))
        p[columns] = posterior.mean
        misfits = np.array([normal.misfit(p) for normal in self._joints])
        freedom = max(self._facts - posterior.learnt.sum() / len(noise), 0.1 * self._facts)
        return posterior, np.maximum(np.sqrt(misfits / freedom), self._least)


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
