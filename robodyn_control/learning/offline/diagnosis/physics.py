"""What a log shows with no URDF, from a fit of each joint with the first terms of the Lagrangian series."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.cross_validation import FOLDS
from robodyn_control.learning.offline.diagnosis.correction import LEAST_DELAY, LONGEST_DELAY, Excerpt
from robodyn_control.learning.offline.lagrangian import first_series
from robodyn_control.learning.offline.regression import (
    CLEAR_GAIN,
    LEAST_ERROR,
    USUAL_ERROR,
    sizes,
    strong_joints,
)
from robodyn_control.models.base import CHUNK
from robodyn_control.models.lagrangian import POTENTIAL

LEAST_SHARE = 0.05
"""Of a joint's usual effort. Compensation leaves this much friction, inertia or weight."""
MOST_LEVEL_JOINTS = 3
"""A SCARA has three vertical axes. An arm with more revolute joints has one that carries weight."""
CLEARLY_SIGNED = 3.5
"""Standard deviations from zero, for friction and inertia together to show a joint's sign."""
IN_STEP = 0.9
"""Two joints whose velocities correlate by more move as one, as in a steady swing."""


class JointFit:
    """One joint's effort alone, so that the others' signs and units do not matter.

    ``columns`` are in units of their prior, and they and ``effort`` in units of the joint's usual effort.
    Only those that are ``allowed`` and act on the joint are fitted.
    """

    def __init__(self, columns: Matrix, effort: Vector, facts: float, allowed: Mask) -> None:
        self.used = allowed & columns.any(axis=0)
        self._columns, prior, error = columns[:, self.used], np.ones(self.used.sum()), USUAL_ERROR
        blocks = list(map(Normal.of, np.array_split(self._columns, FOLDS), np.array_split(effort, FOLDS)))
        whole = sum(blocks[1:], blocks[0])
        for _ in range(2):
            self._weight = facts / len(effort) / error**2
            self.posterior = (whole * self._weight).solve(prior)
            error = self._rms(whole.misfit(self.posterior.mean))
        self._root = self.posterior.root(self._columns)
        others = (((whole - block) * self._weight).solve(prior).mean for block in blocks)
        self.error = self._rms(sum(map(Normal.misfit, blocks, others)))
        """On blocks of time that the fit did not see."""

    def error_of(self, effort: Vector) -> float:
        """The error that the same fit would have on another series of efforts."""
        return self._rms(np.sum((effort - self._weight * (self._root @ effort) @ self._root) ** 2))

    def significance(self, weights: Vector) -> float:
        """``weights`` times the coefficients, in standard deviations; 0 if it is too small to count."""
        weights = weights[self.used]
        value, deviation = weights @ self.posterior.mean, np.linalg.norm(self.posterior.root(weights[None]))
        return float(value / deviation) if abs(value) > LEAST_SHARE else 0.0

    def _rms(self, misfit: float) -> float:
        return float(np.sqrt(misfit / len(self._columns) + LEAST_ERROR**2))


class JointPhysics:
    """The fit of each ``informative`` joint, and what it says of signs, gravity and timing."""

    def __init__(self, dataset: Dataset, informative: Mask) -> None:
        self._excerpt = Excerpt(dataset.examples, CHUNK)
        self._examples = examples = self._excerpt.examples
        self._revolute, self._usual = ~dataset.prismatic, sizes(examples)
        weighty = replace(dataset.layout, gravity_compensated=False)
        self._model = first_series(replace(dataset, examples=examples, layout=weighty))
        self._model.spread[len(self._model.terms) :] *= 3  # Friction may be all of the effort.
        self._columns = self._terms(*examples.motion)
        terms = np.pad(self._model.terms, ((0, self._model.drives.size), (0, 0)))
        self._weight = terms[:, 0] == POTENTIAL
        # With parallel axes, no entry of the inertia matrix has twice an angle in it.
        self._crossed = (np.abs(terms[:, 3:]) * self._revolute).max(axis=1) == 2
        self._fits = {
            j: self._fit(j, np.full(len(terms), True)) for j in np.flatnonzero(informative).tolist()
        }
        self._strong = np.flatnonzero(strong_joints(examples, informative)).tolist()

    def errors(self) -> Vector:
        """Each informative joint's held-out error over its usual effort."""
        return np.array([fit.error for fit in self._fits.values()])

    def reversed_joints(self) -> Mask:
        """Where friction drives the motion and inertia is negative.

        If all the joints that show a sign show that one, those that show none are taken to have it too.
        """
        q, v, a = self._examples.thinned(20).motion
        (friction, inertia), at_rest = np.zeros((2, q.shape[1])), self._terms(q, 0 * v, 0 * a)
        for joint, fit in self._fits.items():
            axis = np.eye(q.shape[1])[joint] + 0 * v
            speed, acceleration = axis * self._usual.speed, axis * self._usual.acceleration
            moving = (self._terms(q, speed, 0 * a) - self._terms(q, -speed, 0 * a)) / 2
            accelerating = self._terms(q, 0 * v, acceleration) - at_rest
            friction[joint] = fit.significance(moving[:, joint].mean(axis=0))
            inertia[joint] = fit.significance(accelerating[:, joint].mean(axis=0))
        disputed = (np.minimum(friction, inertia) < -2) & (np.maximum(friction, inertia) > 2)
        signs = np.sign(friction + inertia) * ((np.hypot(friction, inertia) > CLEARLY_SIGNED) & ~disputed)
        # A joint that another one swings along gives power back, which looks like negative friction.
        directions = self._examples.velocity / (np.linalg.norm(self._examples.velocity, axis=0) + 1e-300)
        swung = (np.abs(directions.T @ directions)[:, signs > 0] > IN_STEP).any(axis=1)
        signs[(signs < 0) & swung & (inertia > -2)] = 0
        return np.full(len(signs), True) if signs.max() <= 0 and np.sum(signs < 0) > 1 else signs < 0

    def delay(self) -> float:
        """The seconds by which the efforts are stamped too early, or 0 if no shift helps much."""

        def cost(delay: float) -> float:
            efforts = self._excerpt.torque(delay) / self._usual.torque
            return float(
                np.log([fit.error_of(efforts[:, joint]) for joint, fit in self._fits.items()]).mean()
            )

        step = LONGEST_DELAY / 8
        nearest = min(step * np.arange(-8, 9), key=cost)
        best = minimize_scalar(cost, bounds=(nearest - step, nearest + step), options={"xatol": 2e-4})
        helps = best.fun < cost(0) + np.log(CLEAR_GAIN) and LEAST_DELAY < abs(best.x) < LONGEST_DELAY
        return round(float(best.x), 3) if helps else 0.0

    def shows_weight(self) -> bool | None:
        """Whether the effort includes gravity. None where the data cannot tell, as with vertical axes."""
        absent, weightless = True, {joint: self._fit(joint, ~self._weight).error for joint in self._strong}
        for joint, error in weightless.items():
            fit, torque = self._fits[joint], self._examples.torque[:, joint]
            weight = (self._columns[:, joint] * self._weight)[:, fit.used] @ fit.posterior.mean
            # What varies with the pose by less than a poor fit leaves may be a cable's or a seal's drag.
            if fit.error < CLEAR_GAIN * error and weight.std() > 2 * USUAL_ERROR:
                return True
            needless = fit.error > CLEAR_GAIN**0.5 * error or weight.std() < LEAST_SHARE
            # In a small motion, weight is nearly constant.
            absent &= needless and abs(torque.mean()) < torque.std()
        # Weight could hide in what is not explained.
        if not absent or min(weightless.values()) > CLEAR_GAIN:
            return None
        # Axes that cross cannot all be vertical.
        moving = self._revolute & (np.ptp(self._examples.position, axis=0) > 0.5)
        level = ~self._weight & ~self._crossed
        crossed = (error < CLEAR_GAIN * self._fit(joint, level).error for joint, error in weightless.items())
        return False if moving.sum() > MOST_LEVEL_JOINTS or any(crossed) else None

    def _terms(self, q: Matrix, v: Matrix, a: Matrix) -> Matrix:
        return self._model.regressor(q, v, a) * (self._model.spread / self._usual.torque[:, None])

    def _fit(self, joint: int, allowed: Mask) -> JointFit:
        effort = self._examples.torque[:, joint] / self._usual.torque[joint]
        return JointFit(self._columns[:, joint], effort, self._excerpt.facts, allowed)
