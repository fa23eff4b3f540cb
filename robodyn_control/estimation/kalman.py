"""A Kalman filter for parameters that a torque is linear in."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from robodyn_control.arrays import Matrix, Vector

_identity = cache(np.eye)


class Measurement(NamedTuple):
    """y = W p + v + d, where v has the variances R, and |d| is at most ``dead_zone``."""

    W: Matrix
    y: Vector
    R: Vector
    dead_zone: Vector
    """What friction may have held while a joint stuck."""


class KalmanFilter:
    """The mean ``p`` and its covariance ``P``, both copied.

    Attributes:
        error: The last prediction error, beyond the dead zone.
        variance: Its predicted variance.
        nis: The normalised innovation squared: its mean square, in units of that.
        cost: Minus twice the logarithm of its likelihood, less that of a perfect and certain prediction.
    """

    def __init__(self, p: Vector, P: Matrix) -> None:
        self.p, self.P = p.copy(), P.copy()
        self.nis = self.cost = 0.0

    def predict(self, measurement: Measurement) -> None:
        """Find the prediction error and how likely it is, and learn nothing yet."""
        W, y, R, dead_zone = measurement
        error = y - W.dot(self.p)
        self.error = error = error - np.minimum(np.maximum(error, -dead_zone), dead_zone)
        # A joint within its dead zone tells nothing, however long it stays there.
        W = W * (error != 0)[:, None]
        self._WP = W.dot(self.P)
        S = self._WP.dot(W.T)
        S.ravel()[:: len(R) + 1] += R
        self.variance = S.diagonal().copy()
        factor, self._inverse, failed = dposv(S, _identity(len(R)))
        if failed:
            raise FloatingPointError("its covariance is not positive definite")
        distance = error.dot(self._inverse).dot(error)
        self.nis = distance / len(R)
        self.cost = distance + sum(map(math.log, (factor.diagonal() ** 2 / R).tolist()))

    def nis_along(self, column: Vector) -> float:
        """The chi-square, with one degree of freedom, of the part of the error that is a multiple of it."""
        column = column * (self.error != 0)
        weighted = self._inverse.dot(column)
        return float(weighted.dot(self.error) ** 2 / (weighted.dot(column) + 1e-300))

    def correct(self) -> None:
        """Learn from the measurement that ``predict`` was given."""
        gain = self._inverse.dot(self._WP)
        self.p += self.error.dot(gain)
        self.P -= gain.T.dot(self._WP)
