"""What caused a sudden prediction error: a new payload, a push, a changed arm, or nothing that lasts."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.kalman import KalmanFilter, Measurement
from robodyn_control.estimation.prior import Prior

SURPRISE = 6.0
"""The mean squared prediction error, in variances, that starts a test. Noise alone stays below 4."""


class Cause(IntEnum):
    """The explanations that are compared. ARM is any other change, such as new friction."""

    NONE = 0
    PAYLOAD = 1
    PUSH = 2
    ARM = 3


_HANDICAP = np.array([0.0, 1.0, 2.0, 4.0])
"""Added to each cause's cost, so that the likelier of two that predict equally well leads."""
_LEAD_NEEDED = (0.2, 1.0, np.inf, 4.0)
"""Seconds. Motion tells a payload's inertia from a push in one, and friction needs a few reversals.

At rest a downward push looks like a payload, so only time in motion counts for those two.
"""
_MEMORY = 0.04
"""Seconds over which costs are averaged: half a window."""
_WORST = 100.0
"""The largest cost of one measurement, so that the first jolt is soon forgotten."""
_SETTLING = 0.02
"""Seconds. A load takes time to come on, and the window to pass, so its covariance is reset gradually."""
_NEW = 0.35
"""Seconds: as long as the error from a new payload takes to decay."""
_PUSH_DRIFT = 0.3
"""How far a push wanders in one second, as a share of the weight of the heaviest payload."""


class Change:
    """One Kalman filter for each cause, all run on the same measurements until one has led for long enough.

    A push is a force at the tip that may wander. A payload is a rigid body near the tip, and is the only
    cause that is used before it is accepted. So a push leaves nothing learnt.

    Args:
        before: The estimate from before the change. It learns nothing here.
        prior: Gives the covariance resets, and keeps each estimate physically possible.

    Attributes:
        costs: Of each cause, over the last few measurements. The least leads.
        cause: The one that leads.
    """

    def __init__(self, before: KalmanFilter, prior: Prior) -> None:
        self._before, self._prior = before, prior
        self._strongest = 9.81 * prior.heaviest
        self._push = KalmanFilter(np.zeros(3), self._strongest**2 * np.eye(3))
        self._resets = {Cause.PAYLOAD: prior.load, Cause.ARM: prior.description + prior.load}
        self._filters = {cause: self._reset(cause) for cause in self._resets}
        self._ages = dict.fromkeys(self._resets, 0.0)
        self.costs = np.zeros(len(Cause))
        self.costs[0] = min(before.cost, _WORST)
        self.cause, self._lead = Cause.NONE, 0.0

    @property
    def p(self) -> Vector:
        """The parameters to use meanwhile."""
        return (self._filters[self.cause] if self.cause is Cause.PAYLOAD else self._before).p

    @property
    def force(self) -> Vector:
        """(3,), in N and the base's axes: the push that would explain the prediction error."""
        return self._push.p

    @property
    def new_payload(self) -> bool:
        """Whether a payload leads whose covariance was reset a moment ago."""
        return self.cause is Cause.PAYLOAD and self._ages[Cause.PAYLOAD] < _NEW

    @property
    def accepted(self) -> KalmanFilter | None:
        """The filter to go on with, once the test is over."""
        return self._filters.get(self.cause, self._before) if self._lead > _LEAD_NEEDED[self.cause] else None

    def update(self, measurement: Measurement, jacobian: Matrix, dt: float, moving: bool) -> Iterator[None]:
        """Give every filter a measurement, which ``before`` has predicted. Yields between the parts."""
        W, y, R, dead_zone = measurement
        before, push, costs = self._before, self._push, np.zeros(len(Cause))
        uncertainty = (W.dot(before.P) * W).sum(axis=1)
        push.P.flat[::4] += (_PUSH_DRIFT * self._strongest) ** 2 * dt
        push.predict(Measurement(-jacobian.T, y - W.dot(before.p), R + uncertainty, dead_zone))
        push.correct()
        costs[Cause.NONE] = before.cost
        costs[Cause.PUSH] = push.cost + np.log1p(uncertainty / R).dot(push.error != 0)
        for cause in self._resets:
            yield
            kalman = self._filters[cause]
            self._ages[cause] += dt
            if (share := np.exp(-self._ages[cause] / _SETTLING)) > 1e-6:
                kalman.P += share * dt / _SETTLING * self._prior.load
            kalman.predict(measurement)
            costs[cause] = kalman.cost
            if kalman.surprise > SURPRISE:
                # This cause is ruled out so far, but it may still begin now.
                self._filters[cause], self._ages[cause] = self._reset(cause), 0.0
                self._lead *= cause is not self.cause
                continue
            kalman.correct()
            yield
            self._prior.project(kalman.p, kalman.P)
        self.costs += min(1.0, dt / _MEMORY) * (np.minimum(costs, _WORST) - self.costs)
        leader = Cause(int((self.costs + _HANDICAP).argmin()))
        self._lead = self._lead * (leader is self.cause) + dt * (moving or leader is Cause.NONE)
        self.cause = leader

    def _reset(self, cause: Cause) -> KalmanFilter:
        return KalmanFilter(self._before.p, self._before.P + self._resets[cause])
