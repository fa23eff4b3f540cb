"""The twist of elastic gears, by which the motors must lead their links."""

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.tracking import Setpoint
from robodyn_control.tuning import Tuning

_FREQUENCY = 1.5
"""Of the filter, in bandwidths. Its error at 1 Hz is then 1%, and it does not excite a gear's first mode."""


class Twist:
    """Moves the reference by load / ``gear_stiffness``, through a second-order filter that does not lag.

    Attributes:
        angle: By how much it was last moved.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self.restart()

    def restart(self) -> None:
        self.angle = self._trend = self._rate = np.zeros(self._tuning.robot.joints)

    def shift(self, reference: Setpoint, load: Vector, dt: float) -> Setpoint:
        """``reference`` for the motors, when the gears pass ``load`` to the links."""
        tuning = self._tuning
        dt = min(dt, 2 * tuning.period)
        frequency = _FREQUENCY * min(tuning.bandwidth, 0.1 / tuning.period)
        behind = tuning.twist(load) - self.angle
        self._trend = self._trend + dt * frequency**2 * behind
        self._rate = self._trend + 2 * frequency * behind
        self.angle = self.angle + dt * self._rate
        return Setpoint(
            reference.position + self.angle, reference.velocity + self._rate, reference.acceleration
        )
