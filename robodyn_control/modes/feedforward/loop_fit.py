"""Identifies the stock controller's gains, and how the torque reading relates to what was commanded.

The stock controller adds a PID to the effort f that it is sent. So each joint's reading is

    r(t + lag) = gain f - (p e + i integral(e) + d de/dt) + weight G(q)

whatever the arm carries or touches. G is the description's gravity torque. Both sides are band-passed,
which removes the integral's unknown start, and the rest is recursive least squares.
"""

from typing import NamedTuple

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.modes.feedforward.blocks import OWN, ROWS, LoopBlock, leaky_sum
from robodyn_control.scales import AT_REST, JOB, SIGMAS
from robodyn_control.signals import STEP, derivative, smooth
from robodyn_control.tuning import Tuning

GAIN, WEIGHT, P, D, INTEGRAL, INERTIA = range(6)
"""The first coefficients. The last is of d2e/dt2, and stands for the lag of the velocity's filter. Further
ones absorb what a servo adds or a sensor misses."""
SMOOTHING = 0.015
"""Seconds. It passes a PID's bandwidth, and leaves a fifth of the noise of a reading at 500 Hz."""
_LAGS = np.array([0, 1, 2, 3, 5, 8, 12, 16])
"""In steps."""
_LEAST_CHANGE = 2e-4
"""Of the effort limit in one step: about what noise gives. A quieter block gets no more weight."""
_CHANGED = 6.0
"""Standard deviations that show new gains. Chance gives four now and then, in an hour of blocks."""
_CORRELATED = 5.0
"""Rows that the low-pass makes alike, so that they count as one."""


class LoopEstimate(NamedTuple):
    """The coefficients, as (joints, coefficients), with their covariances."""

    lag: float
    values: Matrix
    covariance: Matrix

    def sum_of(self, *terms: int) -> tuple[Vector, Vector]:
        """The sum of these coefficients for each joint, and its standard deviation."""
        variance = self.covariance[:, terms][:, :, terms].sum(axis=(1, 2))
        return self.values[:, terms].sum(axis=1), np.sqrt(np.maximum(variance, 1e-24))

    def improved_by(self, later: "LoopEstimate") -> "LoopEstimate":
        """With the ``later`` coefficients of each joint whose p they give more closely, or contradict."""
        (p, spread), (later_p, later_spread) = self.sum_of(P), later.sum_of(P)
        taken = (later_spread < spread) | (np.abs(later_p - p) > _CHANGED * later_spread)
        values = np.where(taken[:, None], later.values, self.values)
        return LoopEstimate(
            later.lag, values, np.where(taken[:, None, None], later.covariance, self.covariance)
        )

    def feedback(self, block: LoopBlock) -> Matrix:
        """The stock controller's own torque in ``block``, but for what its integral has long held."""
        values, rate = self.values.T, derivative(block.error)
        linear = values[P] * block.error + values[INTEGRAL] * block.integral + values[D] * rate
        return -linear - values[INERTIA] * derivative(rate)


class LoopFit:
    """Give it each block in which the arm moves.

    Args:
        tuning: Its gains and limits only scale the priors.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._limit, self._body = tuning.effort_scale, tuning.robot.dynamics()
        self._adds_friction: bool = tuning.parameters["friction_compensated"]
        stiffness, one = tuning.damping * tuning.slope, np.ones_like(self._limit)
        wide = [one, one, stiffness, tuning.damping, stiffness * tuning.bandwidth, tuning.inertia, one]
        # A sensor behind the gear misses the rotor and the friction, and a servo may damp the whole velocity.
        # The check allows four standard deviations, which then cover the whole rotor.
        rotor = (tuning.robot.rotor_inertia + 0.1 * tuning.inertia) / 4
        self._spread = np.transpose([*(100 * np.array(wide)), rotor, 0.05 * self._limit, tuning.damping])
        size, joints = self._spread.shape[1] + len(_LAGS), len(one)
        self._products = np.zeros((joints, size, size))
        self._level = np.zeros((joints, size))
        self._count = 0.0

    def add(self, block: LoopBlock) -> LoopEstimate:
        """Learn from a block, and return the fit so far."""
        (position, velocity, acceleration), error = block.reference, block.error
        gravity = np.array([self._body.gravity(q) for q in position + error])
        rate = derivative(error)
        if self._adds_friction:
            # The arm cancels the friction of its true motion, which sticks and slips about the reference.
            velocity = velocity + rate
        direction = np.sign(velocity) * (np.abs(velocity) > AT_REST)
        terms = block.sent, gravity, -error, -rate, -STEP * (error.cumsum(axis=0) - error / 2)
        others = -derivative(rate), derivative(block.sent) * STEP, acceleration, direction, velocity
        changes = np.diff(smooth(np.stack([*terms, *others, block.reading], axis=-1), SMOOTHING), axis=0)
        readings = np.stack([changes[lag:, :, -1][OWN] for lag in _LAGS], axis=-1)
        size = np.sqrt(np.square(readings).mean(axis=(0, 2))) + _LEAST_CHANGE * self._limit
        table = np.concatenate([changes[OWN, :, :-1] * self._spread, readings], axis=-1)
        table = leaky_sum(table, self._level)
        self._level, table = table[-1], table / size[:, None]
        keep = 1 - ROWS * STEP / JOB
        self._products = keep * self._products + np.einsum("rja,rjb->jab", table, table)
        self._count = keep * self._count + ROWS
        return self._solve()

    def _solve(self) -> LoopEstimate:
        n = self._spread.shape[1]
        normals = [Normal(each[:n, :n], each[:n, n:]) for each in self._products]
        wide = np.full(n, 30.0)  # The lag is found with next to no prior.
        explained = [Normal(each.gram, 0 * wide).solve(wide).root(each.moment.T) ** 2 for each in normals]
        unexplained = self._products.diagonal(axis1=1, axis2=2)[:, n:] - np.sum(explained, axis=1)
        variance = np.maximum(unexplained / max(self._count - _CORRELATED * n, self._count / 4), 1e-4)
        costs = np.log(variance).sum(axis=0) * self._count / _CORRELATED
        best = int(np.argmax(costs < costs.min() + SIGMAS**2))
        fits = [
            (Normal(each.gram, each.moment[:, best]) * (1 / _CORRELATED / noise)).solve(np.ones(n))
            for each, noise in zip(normals, variance[:, best], strict=True)
        ]
        roots = np.array([fit.root(np.diag(spread)) for fit, spread in zip(fits, self._spread, strict=True)])
        values = np.array([fit.mean for fit in fits]) * self._spread
        return LoopEstimate(STEP * _LAGS[best], values, roots.swapaxes(1, 2) @ roots)
