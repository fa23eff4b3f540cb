"""The torque that the estimate does not explain, and how much of it chance could."""

from typing import NamedTuple

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.kalman import Measurement
from robodyn_control.robot.regressor import GearedRegressor


class Gears(NamedTuple):
    """What each joint's friction depends on, over one window."""

    direction: Vector
    """The mean sign of the sliding."""
    stuck: Vector
    """The share of the window in which it may not have slid."""
    p: Vector
    """The parameters that the next two were predicted with."""
    load: Vector
    """The torque passed to the links."""
    friction: Vector
    """The most that friction can hold under that load."""


class Innovation(NamedTuple):
    """One window, as judged by the estimate from before any change."""

    torque: Vector
    """What acted on each joint from outside, beyond what friction may have held."""
    nis: float
    """The normalised innovation squared: at least its mean square, in units of the predicted covariance."""
    position: Vector
    velocity: Vector
    roughness: Vector
    """How far an encoder's counts may falsify the acceleration. R holds only their usual share."""
    gears: Gears
    measurement: Measurement
    P: Matrix
    """The covariance of that estimate."""

    def measured_for(
        self, p: Vector, regressor: GearedRegressor, pushed: Vector | float = 0.0
    ) -> tuple[Measurement, Vector]:
        """The measurement and the gears' load, if the links are those of ``p`` and are ``pushed``."""
        (W, y, R, dead_zone), gears = self.measurement, self.gears
        W, load = W.copy(), gears.load - pushed
        for bodies in (regressor.links, regressor.weight):
            load += W[:, bodies].dot(p[bodies] - gears.p[bodies])
        np.fill_diagonal(W[:, regressor.load_friction], gears.direction * np.abs(load))
        more = gears.stuck * p[regressor.load_friction] * (np.abs(load) - np.abs(gears.load))
        return Measurement(W, y, R, np.maximum(dead_zone + more, 0)), load

    def covariance(self) -> Matrix:
        """Of ``torque`` when nothing touches the arm."""
        W, _, R, _ = self.measurement
        return W.dot(self.P).dot(W.T) + np.diag(R)

    def force(self, jacobian: Matrix, spread: float) -> Vector:
        """The likeliest F in ``torque`` = J' F, where F has the standard deviation ``spread``."""
        gain = spread**2 * jacobian
        return gain.dot(np.linalg.solve(self.covariance() + jacobian.T.dot(gain), self.torque))
