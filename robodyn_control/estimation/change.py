"""What caused a sudden prediction error: a new payload, a push, a changed arm, or nothing that lasts."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.innovation import Innovation
from robodyn_control.estimation.kalman import NIS_LIMIT, KalmanFilter
from robodyn_control.estimation.prior import Prior
from robodyn_control.estimation.push import NEW, PushFilter
from robodyn_control.robot.inertia import GRAVITY
from robodyn_control.robot.regressor import GearedRegressor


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
_WORST = 100.0
"""The largest cost of one measurement, so that the first jolt is soon forgotten."""
_FRICTION = 0.15
"""Of its first standard deviation, which a reset gives back to Coulomb friction. A load that is carried one
way only passes for friction, and each reversal would then pass for a new load. More hides true ones."""


class Change:
    """One Kalman filter for each cause, all run on the same measurements until one has led for long enough.

    A push is a force at the tip that may wander. A payload is a rigid body near the tip, and is the only
    cause that is used before it is accepted. So a push leaves nothing learnt.

    Args:
        before: The estimate from before the change. It learns nothing here.
        prior: Gives the covariance resets, and keeps each estimate physically possible.
        regressor: Gives the order of the parameters.
        window: The seconds that a measurement covers.

    Attributes:
        costs: Of each cause, over the last half of a window. The least leads.
        cause: The one that leads.
        age: Seconds since the change began, or since a further one did.
        push: The force that would explain the prediction error.
    """

    def __init__(self, before: KalmanFilter, prior: Prior, regressor: GearedRegressor, window: float) -> None:
        self._before, self._prior, self._regressor, self._window = before, prior, regressor, window
        self.push = PushFilter(before, regressor, GRAVITY * prior.heaviest)
        self._resets = {Cause.PAYLOAD: prior.load, Cause.ARM: prior.description + prior.load}
        self._filters = {cause: self._reset(cause) for cause in self._resets}
        self._ages = dict.fromkeys(self._resets, 0.0)
        self.costs = np.zeros(len(Cause))
        self.costs[0] = min(before.cost, _WORST)
        self.cause, self._lead = Cause.NONE, 0.0
        self.age = self._fitted = 0.0
        self._refuted = False

    @property
    def p(self) -> Vector:
        """The parameters to use meanwhile: at most a new payload's, since a push can pass for friction."""
        if self.cause is not Cause.PAYLOAD:
            return self._before.p
        return np.where(self._prior.kilogram != 0, self._filters[self.cause].p, self._before.p)

    @property
    def new_payload(self) -> bool:
        """Whether a payload leads whose covariance was reset a moment ago."""
        return self.cause is Cause.PAYLOAD and self._ages[Cause.PAYLOAD] < NEW

    @property
    def accepted(self) -> KalmanFilter | None:
        """The filter to go on with, once the test is over.

        After a push has ended, a payload may lead only since its covariance was reset. That is no reason to
        give up an estimate which still fits.
        """
        if self._lead <= _LEAD_NEEDED[self.cause]:
            return None
        if self.cause is Cause.PAYLOAD and not self._refuted:
            return self._before
        return self._filters.get(self.cause, self._before)

    def update(self, innovation: Innovation, jacobian: Matrix, dt: float, moving: bool) -> Iterator[None]:
        """Give every filter a window, which ``before`` has judged. Yields between the parts.

        Args:
            innovation: The window.
            jacobian: The tip's.
            dt: Seconds since the last window.
            moving: Whether this time counts towards accepting a payload or a changed arm.
        """
        costs, self.age = np.zeros(len(Cause)), self.age + dt
        self.push.update(innovation, jacobian, dt)
        costs[Cause.NONE], costs[Cause.PUSH] = self._before.cost, self.push.cost
        settling = self._window / 4  # A load enters the window gradually, and so must its covariance.
        for cause in self._resets:
            yield
            kalman = self._filters[cause]
            self._ages[cause] += dt
            if (share := np.exp(-self._ages[cause] / settling)) > 1e-6:
                kalman.P += share * dt / settling * self._prior.load
            kalman.predict(innovation.measured_for(kalman.p, self._regressor)[0])
            costs[cause] = kalman.cost
            if kalman.nis > NIS_LIMIT:
                # This cause is ruled out so far, but it may still begin now.
                self._filters[cause], self._ages[cause] = self._reset(cause), 0.0
                self._lead *= cause is not self.cause
                continue
            yield
            kalman.correct()
            self._prior.keep_rigid(kalman.p, kalman.P)
            self._prior.keep_positive(kalman.p, kalman.P)
        leading = {**self._filters, Cause.NONE: self._before, Cause.PUSH: self.push}[self.cause]
        fits = leading.nis < NIS_LIMIT and self._ages.get(self.cause, dt) > 0
        self.age *= fits or self._fitted < NEW
        self._fitted = (self._fitted + dt) * fits
        self.costs += min(1.0, 2 * dt / self._window) * (np.minimum(costs, _WORST) - self.costs)
        # A cause that has refuted the old estimate does not give way to it where the motion cannot tell.
        handicap = _HANDICAP.copy()
        handicap[Cause.NONE] += self._refuted * (self.cause is Cause.PAYLOAD) * _HANDICAP[Cause.ARM]
        leader = Cause(int((self.costs + handicap).argmin()))
        self._lead = self._lead * (leader is self.cause) + dt * (moving or leader is Cause.NONE)
        self.cause = leader
        # A light load shows for only one window.
        self._refuted = self._lead > self._window and (self._refuted or self._before.nis > NIS_LIMIT / 2)

    def _reset(self, cause: Cause) -> KalmanFilter:
        P = self._before.P + self._resets[cause]
        i = np.arange(len(P))[self._regressor.coulomb]
        P[i, i] = np.maximum(P[i, i], _FRICTION**2 * self._prior.description[i, i])
        return KalmanFilter(self._before.p, P)
