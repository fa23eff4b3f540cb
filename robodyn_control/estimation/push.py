"""The force on the tip that would explain a prediction error."""

import numpy as np
from scipy.linalg import block_diag

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.innovation import Innovation
from robodyn_control.estimation.kalman import NIS_LIMIT, KalmanFilter, Measurement
from robodyn_control.robot.regressor import GearedRegressor

_WANDERING, _STEADY = 0.3, 0.03
"""How far a push drifts in one second, as a share of the strongest. Only against a steady one does a
payload's inertia count as evidence."""
NEW = 0.35
"""Seconds in which the error from a new payload decays. A push that fits becomes steady meanwhile."""


class PushFilter(KalmanFilter):
    """An extended Kalman filter for F in

        y = W p - J' F + mu sgn(qd) (|load - J' F| - |load|)

    since a push also changes each gear's load, and with that its friction. F is the state's last three
    entries. The rest is a copy of p, so that an error in it is not taken for a force.

    Args:
        before: The estimate from before the push.
        regressor: Gives the order of p.
        strongest: The standard deviation of a new push, in N.

    Attributes:
        torque: On each joint: J' F, and what no force at the tip explains.
    """

    def __init__(self, before: KalmanFilter, regressor: GearedRegressor, strongest: float) -> None:
        super().__init__(np.r_[before.p, 0, 0, 0], block_diag(before.P, strongest**2 * np.eye(3)))
        self._regressor, self._strongest, self._fitted = regressor, strongest, 0.0
        self.torque: Vector = np.zeros(len(regressor.load))

    @property
    def force(self) -> Vector:
        """(3,), in N and the base's axes."""
        return self.p[-3:]

    def update(self, innovation: Innovation, jacobian: Matrix, dt: float) -> None:
        """Learn from one window, in which the tip had this Jacobian."""
        p, pushed = self.p[:-3], self.force.dot(jacobian)
        (W, y, R, dead_zone), load = innovation.measured_for(p, self._regressor, pushed)
        slope = p[self._regressor.load_friction] * innovation.gears.direction * np.sign(load)
        drift = _STEADY + (_WANDERING - _STEADY) * np.exp(-self._fitted / NEW)
        self.P[-3:, -3:] += (drift * self._strongest) ** 2 * dt * np.eye(3)
        W = np.hstack((W, -(1 + slope)[:, None] * jacobian.T))
        self.predict(Measurement(W, y - slope * pushed, R, dead_zone))
        self._fitted = (self._fitted + dt) * (self.nis < NIS_LIMIT / 2)
        self.torque = pushed - self.error
        self.correct()
