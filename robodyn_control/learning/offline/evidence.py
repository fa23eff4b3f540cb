"""Bayesian linear regression on examples whose errors are far from independent.

A log at 100 Hz does not hold 100 independent facts a second: what a model lacks stays nearly the same
for a long while. So the examples are weighted to count as a few for each second of motion.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.estimation.least_squares import Normal, Posterior
from robodyn_control.learning.preprocess import Examples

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


class JointNormals:
    """The normal equations of each joint apart, so that each can be weighted by its own error afterwards.

    Each of ``parts`` is Y and the torque to explain, for some of ``examples``. All count as ``facts``.
    """

    def __init__(self, examples: Examples, facts: float, parts: Iterable[tuple[Matrix, Matrix]]):
        self._facts, self._least = facts, LEAST_NOISE * sizes(examples)[0]
        joints: dict[int, Normal] = {}
        for columns, torque in parts:
            for joint, target in enumerate(torque.T):
                own = Normal.of(columns[:, joint], target)
                joints[joint] = joints[joint] + own if joint in joints else own
        self._joints = [normal * (facts / len(examples)) for normal in joints.values()]

    def fit(self, noise: Vector, spread: Vector, columns: Any = slice(None)) -> tuple[Posterior, Vector]:
        """The posterior of some ``columns``, and each joint's error on new motion as far as it can tell."""
        first, *others = map(Normal.__mul__, self._joints, noise**-2)
        posterior = sum(others, first).only(columns).solve(spread[columns])
        p = np.zeros(len(spread))
        p[columns] = posterior.mean
        misfits = np.array([normal.misfit(p) for normal in self._joints])
        freedom = max(self._facts - posterior.learnt.sum() / len(noise), 0.1 * self._facts)
        return posterior, np.maximum(np.sqrt(misfits / freedom), self._least)


def count_facts(examples: Examples) -> float:
    """The independent examples that these are worth: an arm takes a second to reach a really new state."""
    return min(LEAST_FACTS + examples.duration, min(len(examples), ROWS) / 2)


def sizes(examples: Examples) -> tuple[Vector, Vector, Vector]:
    """Each joint's usual torque, speed and acceleration. An idle joint borrows from the others."""
    torque = examples.torque.std(axis=0) + 0.1 * np.abs(examples.torque.mean(axis=0))
    speed, acceleration = (np.sqrt(np.mean(x**2, axis=0)) for x in (examples.velocity, examples.acceleration))
    return (
        np.where(torque > 1e-4 * torque.max(), torque, 1e-2 * torque.max() + 1e-9),
        np.maximum(speed, 0.05 * speed.max() + 1e-6),
        np.maximum(acceleration, 0.05 * acceleration.max() + 1e-6),
    )


def strong_joints(examples: Examples, among: Mask) -> Mask:
    """Those that carry the arm."""
    spread = examples.torque.std(axis=0) * among
    return spread >= STRONG_JOINT * spread.max()
