"""The PID baseline."""

import numpy as np

from robodyn_control.arrays import Arrays, Vector
from robodyn_control.laws.base import Law
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import INTEGRAL_GAIN, Tuning


class ProportionalIntegralDerivative(Law):
    """u = -K_D s + z, with dz/dt = -k_i K_D s.

    Raise ``pid.integral_gain`` to remove errors sooner; lower it if the arm overshoots or hunts.
    """

    name = "pid"
    parameters = (
        Parameter(
            "pid.integral_gain",
            INTEGRAL_GAIN,
            "1/s",
            "k_i at the nominal bandwidth, which scales it; less on an arm that a payload would make ring.",
            0,
            500,
        ),
    )

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        super().__init__(robot, tuning)
        self.integral = np.zeros(robot.joints)

    @classmethod
    def for_stock_controller(cls) -> type[Law] | None:
        """The stock controller is this very law, so it runs there and sends no effort."""
        return cls if cls is ProportionalIntegralDerivative else super().for_stock_controller()

    def configure(self) -> None:
        tuning = self.tuning
        self._full_gain = tuning.parameters["pid.integral_gain"] * tuning.pace * tuning.damping
        self.integral_gain = self._full_gain * (tuning.gains.loaded_share if tuning.closes_loop else 1.0)

    def torque(self, tracking: Tracking) -> Vector:
        return self.integral - self.tuning.damping * tracking.s

    def adapt(self, tracking: Tracking, dt: float) -> None:
        self.integral -= dt * self.integral_gain * tracking.s

    def reset(self) -> None:
        self.integral = np.zeros(self.robot.joints)

    def state(self) -> Arrays:
        return {"integral": self.integral.copy()}

    def restore(self, state: Arrays) -> None:
        self.require(state, {"integral": self.integral.shape})
        self.integral = state["integral"].astype(float)
