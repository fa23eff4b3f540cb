"""What a log shows with no URDF, from a fit of each joint with the first terms of the Lagrangian series."""

import numpy as np
from scipy.optimize import minimize_scalar

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.diagnosis.causes import LEAST_DELAY
from robodyn_control.learning.offline.diagnosis.described import LEAST_ERROR, LONGEST_DELAY
from robodyn_control.learning.offline.evidence import FIRST_NOISE, count_facts, sizes
from robodyn_control.learning.offline.folds import FOLDS
from robodyn_control.learning.offline.lagrangian import first_series
from robodyn_control.models.drives import Drives
from robodyn_control.models.lagrangian import POTENTIAL

ROWS = 500
"""Examples, spread evenly. They are many times a joint's few terms, and keep the check quick."""
CLEAR_GAIN = 0.6
"""Terms are needed if they cut a joint's held-out error to this share. Chance gives 0.85 or more."""
NO_GAIN = 0.85
"""Terms that leave more than this share are not needed."""
WEIGHT_SHARE = 0.25
"""Of a joint's effort: what varies with the pose by more is weight, and not a cable's or a seal's drag."""
STRONG_JOINT = 0.3
"""The joints that carry the arm have at least this share of the largest effort."""
MOST_LEVEL_JOINTS = 3
"""A SCARA has three vertical axes. An arm with more revolute joints has one that carries weight."""
GOOD_FIT = 0.6
"""A joint's error over its usual effort. Above it, weight could hide in what is not explained."""
CLEARLY_SIGNED = 3.5
"""Standard deviations from zero, for friction and inertia together to show a joint's sign."""
LEAST_SHARE = 0.05
"""Of a joint's usual effort. Less friction or inertia than this shows no sign: a compensated joint has it."""
IN_STEP = 0.9
"""Two joints whose velocities correlate by more move as one, as in a steady swing."""
DELAY_GAIN = 0.75
"""A time offset must cut the joints' errors to this share on average."""


class JointFit:
    """One joint's effort alone, so that the others' signs and units do not matter.

    ``columns`` are in units of their prior, and they and ``effort`` in units of the joint's usual effort.
    """

    def __init__(self, columns: Matrix, effort: Vector, facts: float) -> None:
        self._columns, self._prior, error = columns, np.ones(columns.shape[1]), FIRST_NOISE
        parts = np.array_split(np.arange(len(effort)), FOLDS)
        self._blocks = [Normal.of(columns[rows], effort[rows]) for rows in parts]
        self._whole = sum(self._blocks[1:], self._blocks[0])
        for _ in range(2):
            self._weight = facts / len(effort) / error**2
            self.posterior = (self._whole * self._weight).solve(self._prior)
            error = self._rms(self._whole.misfit(self.posterior.mean))
        self._root = self.posterior.root(columns)

    def held_out_error(self) -> float:
        """On blocks of time that the fit did not see."""
        fits = (((self._whole - block) * self._weight).solve(self._prior).mean for block in self._blocks)
        return self._rms(sum(map(Normal.misfit, self._blocks, fits)))

    def error_of(self, effort: Vector) -> float:
        """The error that the same fit would have on another series of efforts."""
        return self._rms(np.sum((effort - self._weight * (self._root @ effort) @ self._root) ** 2))

    def significance(self, weights: Vector) -> float:
        """``weights`` times the coefficients, in standard deviations; 0 if it is too small to count."""
        value, deviation = weights @ self.posterior.mean, np.linalg.norm(self.posterior.root(weights[None]))
        return float(value / deviation) if abs(value) > LEAST_SHARE else 0.0

    def _rms(self, misfit: float) -> float:
        return float(np.sqrt(misfit / self._whole.count + LEAST_ERROR**2))


class JointPhysics:
    """The fit of each ``informative`` joint, and what it says of signs, gravity and timing."""

    def __init__(self, dataset: Dataset, informative: Mask) -> None:
        self._whole = dataset.examples
        inner = self._whole.inner_rows(LONGEST_DELAY)
        self._rows = inner[np.unique(np.linspace(0, len(inner) - 1, ROWS).astype(int))]
        self._examples = examples = self._whole[self._rows]
        self._facts = min(count_facts(self._whole), len(examples))
        self._revolute = ~dataset.prismatic
        series, self._spread = first_series(examples, dataset.prismatic, gravity=True)
        self._series = series
        self._usual = usual = sizes(examples)
        self._drives = drives = Drives.at_speed(
            np.array([*np.eye(len(usual[0])), *dataset.couplings]), usual[1]
        )
        self._drive_spread = 3 * drives.spread(*usual)
        self._columns = self._terms(*examples.motion)
        rest = np.zeros(drives.size, bool)
        self._weight = np.r_[series.terms[:, 0] == POTENTIAL, rest]
        # With parallel axes, no entry of the inertia matrix has twice an angle in it.
        self._crossed = np.r_[(np.abs(series.terms[:, 3:]) * self._revolute).max(axis=1) == 2, rest]
        self._fits = {joint: self._fit(joint) for joint in np.flatnonzero(informative).tolist()}
        spreads = examples.torque.std(axis=0) * informative
        self._strong = np.flatnonzero(spreads >= STRONG_JOINT * spreads.max()).tolist()

    def errors(self) -> Vector:
        """Each informative joint's held-out error over its usual effort."""
        return np.array([fit.held_out_error() for fit, _ in self._fits.values()])

    def reversed_joints(self) -> Mask:
        """Where friction drives the motion and inertia is negative.

        If all the joints that show a sign show that one, those that show none are taken to have it too.
        """
        q, v, a = self._examples.thinned(20).motion
        (friction, inertia), at_rest = np.zeros((2, q.shape[1])), self._terms(q, 0 * v, 0 * a)
        for joint, (fit, used) in self._fits.items():
            axis = np.eye(q.shape[1])[joint] + 0 * v
            speed, acceleration = axis * self._usual[1], axis * self._usual[2]
            moving = (self._terms(q, speed, 0 * a) - self._terms(q, -speed, 0 * a)) / 2
            accelerating = self._terms(q, 0 * v, acceleration) - at_rest
            friction[joint], inertia[joint] = (
                fit.significance(terms[:, joint, used].mean(axis=0)) for terms in (moving, accelerating)
            )
        disputed = (np.minimum(friction, inertia) < -2) & (np.maximum(friction, inertia) > 2)
        signs = np.sign(friction + inertia) * ((np.hypot(friction, inertia) > CLEARLY_SIGNED) & ~disputed)
        # A joint that another one swings along gives power back, which looks like negative friction.
        directions = self._examples.velocity / (np.linalg.norm(self._examples.velocity, axis=0) + 1e-300)
        swung = (np.abs(directions.T @ directions)[:, signs > 0] > IN_STEP).any(axis=1)
        signs[(signs < 0) & swung & (inertia > -2)] = 0
        return np.full(len(signs), True) if signs.max() <= 0 and np.sum(signs < 0) > 1 else signs < 0

    def delay(self) -> float:
        """The seconds by which the efforts are stamped too early, or 0 if no shift helps much."""
        clock, efforts = self._whole.clock(), (self._whole.torque / self._usual[0]).T

        def cost(delay: float) -> float:
            at = clock[self._rows] - delay
            errors = [fit.error_of(np.interp(at, clock, efforts[j])) for j, (fit, _) in self._fits.items()]
            return float(np.mean(np.log(errors)))

        step = LONGEST_DELAY / 8
        nearest = min(step * np.arange(-8, 9), key=cost)
        best = minimize_scalar(cost, bounds=(nearest - step, nearest + step), options={"xatol": 2e-4})
        helps = best.fun < cost(0) + np.log(DELAY_GAIN) and LEAST_DELAY < abs(best.x) < LONGEST_DELAY
        return round(float(best.x), 3) if helps else 0.0

    def shows_weight(self) -> bool | None:
        """Whether the effort includes gravity. None where the data cannot tell, as with vertical axes."""
        ratios, shares, errors = np.empty((3, len(self._strong)))
        torque = self._examples.torque[:, self._strong]
        for i, joint in enumerate(self._strong):
            fit, used = self._fits[joint]
            weight = self._columns[:, joint, used] @ (fit.posterior.mean * self._weight[used])
            errors[i] = self._fit(joint, self._weight)[0].held_out_error()
            ratios[i], shares[i] = fit.held_out_error() / errors[i], weight.std()
        if np.any((ratios < CLEAR_GAIN) & (shares > WEIGHT_SHARE)):
            return True
        # In a small motion, weight is nearly constant.
        absent = ((ratios > NO_GAIN) | (shares < WEIGHT_SHARE / 5)) & (
            np.abs(torque.mean(axis=0)) < torque.std(axis=0)
        )
        return False if absent.all() and errors.min() < GOOD_FIT and self._has_crossed_axes() else None

    def _has_crossed_axes(self) -> bool:
        """Then they cannot all be vertical."""
        moving = self._revolute & (np.ptp(self._examples.position, axis=0) > 0.5)
        return moving.sum() > MOST_LEVEL_JOINTS or any(
            self._fit(joint, self._weight)[0].held_out_error()
            < CLEAR_GAIN * self._fit(joint, self._weight | self._crossed)[0].held_out_error()
            for joint in self._strong
        )

    def _terms(self, q: Matrix, v: Matrix, a: Matrix) -> Matrix:
        links = self._series.regressor(q, v, a) * self._spread
        drives = self._drives.regressor(v, a, 0 * v) * self._drive_spread
        return np.concatenate((links, drives), axis=2) / self._usual[0][:, None]

    def _fit(self, joint: int, without: Mask | None = None) -> tuple[JointFit, Mask]:
        """The fit, and which columns it has."""
        used = np.asarray(self._columns[:, joint].any(axis=0))
        used = used if without is None else used & ~without
        effort = self._examples.torque[:, joint] / self._usual[0][joint]
        return JointFit(self._columns[:, joint, used], effort, self._facts), used
