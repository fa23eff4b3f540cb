"""The control law that ``mba`` and ``composite`` share. They differ in how they adapt it."""

from typing import Any, ClassVar

import numpy as np

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.laws.base import Law
from robodyn_control.laws.migration import with_mimic_links
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.robot.regressor import Regressor
from robodyn_control.scales import AT_REST, SIGMAS
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

_PULL = 2.0
"""Times Lambda: the speed, for each unit of error, that decides the direction of friction near a reversal."""


class ModelBased(Law):
    """u = Y(q, qd, qd_r, qdd_r) p - K_D s, with Y taken at the moment when the torque acts."""

    supports_arm = True
    parameters: ClassVar[tuple[Parameter, ...]] = (
        Parameter("reversal_speed", 0.002, "rad/s", "Where mba and composite turn friction over.", 1e-4, 1),
    )

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        super().__init__(robot, tuning)
        robot.require_inertias(f"the law {self.name}", "add them to the URDF, or use a model-free law")
        self.regressor = Regressor(robot, tuning.parameters["gravity_compensated"])
        self.p: Vector = self.regressor.described.copy()

    def configure(self) -> None:
        self.reversal_speed = self.tuning.parameters["reversal_speed"]
        self._pull = _PULL * self.tuning.slope

    def torque(self, tracking: Tracking) -> Vector:
        t, lead = tracking, self.tuning.lead
        _, qd_d, qdd_d = t.reference
        gained = lead * qdd_d
        q, qd, qd_r, qdd_r = t.q + lead * qd_d, t.qd + gained, t.qd_r + gained, t.qdd_r + lead * t.jerk
        # Near a reversal the error decides which way to push. At rest that would only make the joint hunt.
        wanted = qd_d + gained - self._pull * t.error
        self.direction = np.tanh(wanted / self.reversal_speed) * (np.abs(qd_d) > AT_REST)
        Y = self.regressor.slotine_li(q, qd, qd_r, qdd_r, self.direction)
        return Y.dot(self.p) - self.tuning.damping * t.s

    def learning_regressor(self, tracking: Tracking) -> Matrix:
        """The Y that p adapts along: in it, a joint within the dead zone counts as on its reference.

        qdd_r shares the encoder's noise with s. Their product has a mean, which would make every inertia
        that the motion does not excite grow for ever. For the same reason, friction adapts along the
        reference's direction: one that the error has turned would make it grow in any oscillation.
        """
        _, qd_d, qdd_d = tracking.reference
        direction = np.tanh((qd_d + self.tuning.lead * qdd_d) / self.reversal_speed) * (self.direction != 0)
        off = np.abs(tracking.error) > SIGMAS * tracking.noise
        if not np.count_nonzero(off):
            return self.regressor.ordinary(tracking.q, qd_d, qdd_d, direction)
        qd, qd_r = np.where(off, tracking.qd, qd_d), np.where(off, tracking.qd_r, qd_d)
        return self.regressor.slotine_li(
            tracking.q, qd, qd_r, np.where(off, tracking.qdd_r, qdd_d), direction
        )

    def state(self) -> Arrays:
        return {"parameters": self.p.copy()}

    def restore(self, state: Arrays) -> None:
        state = with_mimic_links(state, self.robot, self.regressor)
        self.require(state, {"parameters": self.p.shape})
        self.p = state["parameters"].astype(float)

    def status(self) -> dict[str, Any]:
        return {
            "viscous": self.p[self.regressor.viscous].copy(),
            "coulomb": self.p[self.regressor.coulomb].copy(),
        }
