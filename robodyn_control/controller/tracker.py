"""From a state and its reference to the signals that every law uses."""

from collections import deque

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.controller.quantisation import Quantisation
from robodyn_control.controller.state_filter import StateFilter
from robodyn_control.safety.fallback import Support
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.tuning import Tuning


class Tracker:
    """``last`` is the newest ``Tracking``. Append each command to ``sent``."""

    def __init__(self, estimate: StateFilter, support: Support, tuning: Tuning) -> None:
        self._filter, self._support, self._tuning = estimate, support, tuning
        self._zero: Vector = np.zeros(tuning.robot.joints)
        self.sent: deque[Vector] = deque([self._zero])
        self.quantisation = Quantisation(tuning)
        self.restart()

    def configure(self) -> None:
        cycles = round(self._tuning.delay / self._tuning.period) + 1
        self.sent = deque([self.sent[0]] * cycles + list(self.sent), maxlen=cycles)

    def restart(self) -> None:
        self.last = self.standing()
        self._rate: Vector = self._zero

    def standing(self) -> Tracking:
        """The arm at rest on its reference, where it is now."""
        q, zero = self._filter.position, self._zero
        weight = self._support.gravity(q)
        return Tracking(
            self._filter.time, Setpoint(q, zero, zero), q, zero, zero, zero, zero, zero, weight, weight, zero
        )

    def track(self, reference: Setpoint) -> Tracking:
        estimate, tuning, last = self._filter, self._tuning, self.last
        q_d, qd_d, qdd_d = reference
        q, dt, rate, jerk = estimate.position, estimate.dt, self._rate, self._zero
        error, counts = estimate.nearest(q - q_d), self.quantisation
        within = counts.correct(error, last.error)
        q, error = q + counts.offset, error + counts.offset
        # A filtered velocity lags whenever the arm accelerates. The error's filtered rate does not.
        if estimate.settled:
            planned = (0.5 * dt) * (qd_d + last.reference.velocity)
            travel = estimate.travel if estimate.sensed else estimate.travel + within
            rate = (estimate.smoothing * rate + travel - planned) / (dt + estimate.smoothing)
        elif estimate.knows_velocity:
            rate = estimate.velocity - qd_d
        if dt:
            jerk = (tuning.latency * last.jerk + qdd_d - last.reference.acceleration) / (dt + tuning.latency)
        correction = tuning.slope * error
        self._rate = rate
        self.last = Tracking(
            time=estimate.time,
            reference=reference,
            q=q,
            qd=qd_d + rate,
            error=error,
            s=rate + correction,
            qd_r=qd_d - correction,
            qdd_r=qdd_d - tuning.slope * rate,
            gravity=self._support.gravity(q),
            applied=self.sent[0],
            jerk=jerk,
            noise=estimate.spread,
            resolution=counts.resolution,
        )
        return self.last
