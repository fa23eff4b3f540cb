"""Which examples show a push from outside. Under a law with no model, the controller cannot say."""

from typing import Any

import numpy as np

from robodyn_control.arrays import Mask
from robodyn_control.estimation.change import Cause, Change
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.learning.preprocess import Examples
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.tuning import PARAMETERS, TIP, Tuning, layered

FITTED = 1.0
"""Seconds that the filter must have fitted first. An arm unlike its description seems pushed for ever."""


class PushTest:
    """Runs the filter that the controller judges contact by, on examples that are ``spacing`` apart."""

    def __init__(self, robot: Robot, gravity_compensated: bool, spacing: float) -> None:
        facts = {"rate": 1 / spacing, "gravity_compensated": gravity_compensated}
        given: Any = {
            **layered((*PARAMETERS, TIP), robot, facts),
            "contact.payload": 0,
            "contact.threshold": 1,
        }
        self._estimator = KalmanEstimator(robot, Tuning(robot, given))
        self._spacing, self._fitted = spacing, 0.0
        self._push: Change | None = None

    def pushed(self, examples: Examples) -> Mask:
        """From when a force at the tip explains the torque best, until the filter accepts a cause."""
        estimator, pushed = self._estimator, np.zeros(len(examples), bool)
        for row, time in enumerate(examples.time):
            q, v, a, torque = (signal[row] for signal in (*examples.motion, examples.torque))
            zero = 0 * q
            estimator.observe(Tracking(time, Setpoint(q, v, a), q, v, zero, zero, v, a, zero, torque, zero))
            if (change := estimator.change) is None:
                self._fitted += self._spacing * (estimator.innovation is not None)
            elif self._fitted > FITTED and (change.cause is Cause.PUSH or change is self._push):
                self._push, pushed[row] = change, True
        return pushed
