"""``composite`` behind a stock controller."""

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.laws.composite import Composite
from robodyn_control.robot.regressor import STRIBECK_SPEEDS
from robodyn_control.tracking import Tracking

SPACING = 0.01
"""Seconds between points. The stock controller interpolates their effort linearly."""
_SLOWEST = 0.014
"""Rad/s. Below this the Stribeck curve is taken as flat. Its fitted peak is an extrapolation, and with no
feedback of ours it would throw a joint past its path. Half or twice this is clearly worse."""


class CompositeFeedforward(Composite):
    """u = Y(q_d, qd_d, qdd_d) p + cogging(q_d), where p follows the torque's prediction error alone.

    The stock controller gives the feedback, and its integral would fight one of ours. The learnt state is
    the same as in torque mode.
    """

    feeds_forward = True
    reads_whole_torque = True
    """Whether the reading holds the friction torque that the arm adds itself, so that p does too."""

    def torque(self, tracking: Tracking) -> Vector:
        # The stock controller already takes each effort one period early.
        (q, qd, qdd), lead = tracking.reference, self.tuning.lead - self.tuning.period
        q, qd = q + lead * qd, qd + lead * qdd
        # Near a reversal a point carries the mean friction of its interval, which keeps the impulse.
        direction = np.clip(qd / (self.reversal_speed + np.abs(qdd) * SPACING / 2), -1, 1)
        speed = np.maximum(np.abs(qd), _SLOWEST)
        steps = np.vstack([direction, direction * np.tanh(speed / STRIBECK_SPEEDS[:, None])])
        regressor, p = (
            self.estimator.regressor,
            self._uncancelled(self.p) if self.reads_whole_torque else self.p,
        )
        torque = regressor.geared(q, qd, qdd, steps, p).dot(p) - regressor.held
        self._load = regressor.load
        motor = q + self.tuning.twist(self._load) if self.tuning.elastic else q
        return torque + self.estimator.cogging.torque(motor, qd * SPACING)

    def adapt(self, tracking: Tracking, dt: float) -> None:
        self.estimator.observe(tracking.time, tracking.q, tracking.applied)
        self.p = self.estimator.p

    def pause(self, tracking: Tracking, dt: float) -> None:
        self.estimator.observe(tracking.time, tracking.q, tracking.applied, learn=False)
