"""A Kalman filter for parameters that a torque is linear in."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.linalg.lapack import dposv

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.window import Average
from robodyn_control.scales import UNKNOWN_LATENCY

NIS_LIMIT = 6.0
"""The mean squared prediction error, in variances, that shows a change. Noise alone stays below 4."""
_LEAST_NOISE, _FIRST_NOISE = 0.002, 0.01
"""Of the effort limit: what no model of a real arm gets below, and what a rough one leaves."""
FORGETTING = 1e-4
"""1/s: the rate at which a covariance returns to the prior's, unless the user sets another."""
NOISE_MEMORY = 1.0
"""Seconds: a dozen windows."""

_identity = cache(np.eye)


class Measurement(NamedTuple):
    """y = W p + v + d, where v has the variances R, and |d| is at most ``dead_zone``."""

    W: Matrix
    y: Vector
    R: Vector
    dead_zone: Vector | float = 0.0
    """What friction may have held while a joint stuck."""


class KalmanFilter:
    """The mean ``p`` and its covariance ``P``, both copied.

    Attributes:
        error: The last prediction error, beyond the dead zone.
        variance: Its predicted variance.
        nis: The normalised innovation squared: its mean square, in units of that.
    """

    def __init__(self, p: Vector, P: Matrix) -> None:
        self.p, self.P = p.copy(), P.copy()
        self.nis = 0.0

    @property
    def cost(self) -> float:
        """Minus twice the last error's log-likelihood, less that of a perfect and certain prediction."""
        return self._distance + float(np.log(self._factor.diagonal() ** 2 / self._R).sum())

    def predict(self, measurement: Measurement) -> None:
        """Find the prediction error and how likely it is, and learn nothing yet."""
        W, y, self._R, dead_zone = measurement
        error = y - W.dot(self.p)
        self.error = error = error - np.minimum(np.maximum(error, -dead_zone), dead_zone)
        # A joint within its dead zone tells nothing, however long it stays there.
        W = W * (error != 0)[:, None]
        self._WP = W.dot(self.P)
        S = self._WP.dot(W.T)
        self.variance = S.ravel()[:: len(y) + 1]
        self.variance += self._R
        self._factor, self._inverse, failed = dposv(S, _identity(len(y)))
        if failed:
            raise FloatingPointError("its covariance is not positive definite")
        self._distance = error.dot(self._inverse).dot(error)
        self.nis = self._distance / len(y)

    def nis_along(self, column: Vector) -> float:
        """The chi-square, with one degree of freedom, of the part of the error that is a multiple of it."""
        column = column * (self.error != 0)
        weighted = self._inverse.dot(column)
        return float(weighted.dot(self.error) ** 2 / (weighted.dot(column) + 1e-300))

    def correct(self) -> None:
        """Learn from the measurement that ``predict`` was given."""
        gain = self._inverse.dot(self._WP)
        self.p += self.error.dot(gain)
        self.P = dgemm(-1.0, self._WP.T, gain.T, 1.0, self.P.T, trans_b=True, overwrite_c=True).T


class Noise:
    """R for a window's mean torque, from the ``running`` variance of each joint's prediction error."""

    def __init__(self, effort: Vector) -> None:
        self._least, self.running = (_LEAST_NOISE * effort) ** 2, (_FIRST_NOISE * effort) ** 2

    def of(self, mean: Average) -> Vector:
        return self._least + self.running + (UNKNOWN_LATENCY * mean.torque_rate) ** 2

    def learn(self, kalman: KalmanFilter, R: Vector, dt: Vector | float, joints: slice = slice(None)) -> None:
        """Take the share of the filter's last error that its own uncertainty does not explain."""
        unexplained = R * np.minimum(kalman.error**2 / kalman.variance, 4)
        self.running[joints] += dt / NOISE_MEMORY * (unexplained - self.running[joints])
