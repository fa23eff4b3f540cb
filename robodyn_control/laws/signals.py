"""The motion that the network laws take as their input."""

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

MEASURED = Parameter(
    "networks.measured_inputs",
    False,
    "",
    "Feed nn, wn and wn_plus the measured motion, as the paper does. The wavelets then drift.",
)
REVERSAL_SPEED = 0.003
"""rad/s. The smooth sign turns over within this speed: nearly a step, as dry friction is, but continuous."""


def direction(velocity: Matrix) -> Matrix:
    """A smooth sgn(velocity)."""
    return np.tanh(velocity / REVERSAL_SPEED)


class NetworkInputs:
    """The reference at the moment when the torque will act, or the paper's (q, qd_r, qdd_r).

    The paper's qdd_r = qdd_d - Lambda de/dt shares the noise n of de/dt with s. The update -s qdd_r then
    has the mean Lambda E[n^2], which is always positive: the learnt inertia grows without end, and with it
    the gain on n. The reference has no noise, and what is learnt from it cannot change the loop's gain.
    """

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        self.measured: bool = tuning.parameters[MEASURED.name]
        self._lead = tuning.lead
        self._correction = 0 * tuning.inertia if self.measured else tuning.slope * tuning.inertia
        self._damping = tuning.damping
        self._robot = robot
        self._folds = bool(robot.continuous.any())

    def motion(self, tracking: Tracking) -> tuple[Vector, Vector, Vector]:
        if self.measured:
            q, v, a = tracking.q, tracking.qd_r, tracking.qdd_r
        else:
            q, v, a = tracking.reference
            v, a = v + self._lead * a, a + self._lead * tracking.jerk
        return fold(self._robot, q) if self._folds else q, v, a

    def feedback(self, tracking: Tracking) -> Vector:
        """-K_D s, and the part of B qdd_r that the reference lacks, with the typical inertia for B."""
        return self._correction * (tracking.reference.velocity - tracking.qd) - self._damping * tracking.s


def fold(robot: Robot, position: Matrix) -> Matrix:
    """Positions with each continuous joint brought smoothly within 2 rad of its home."""
    return np.where(robot.continuous, robot.home + 2 * np.sin((position - robot.home) / 2), position)
