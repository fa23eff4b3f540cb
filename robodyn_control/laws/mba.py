"""Model-based adaptive control."""

import numpy as np

from robodyn_control.arrays import Mask
from robodyn_control.laws.model_based import ModelBased
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

_FASTEST = 150.0
"""1/s at the nominal bandwidth: the most integral action that adaptation may put on any mode."""
_LARGEST = 0.03
"""The update clips K_D s to this share of the effort limit, so a collision cannot corrupt the parameters."""
_FRICTION = 3.0
"""Friction learns this much faster. It has two columns for each joint, against the links' ten."""


class ModelBasedAdaptive(ModelBased):
    """Slotine-Li adaptive control: u = Y p - K_D s, with dp/dt = -Gamma Y' s.

    Gamma_a = g / mean(Y_a' K_D^-1 Y_a) over ordinary motion, so that parameters learn alike.
    Raise ``mba.adaptation_gain`` to learn faster; lower it if the torque starts to ring.
    """

    name = "mba"
    parameters = (
        *ModelBased.parameters,
        Parameter("mba.adaptation_gain", 10.0, "1/s", "g at the nominal bandwidth, which scales it.", 0, 200),
        Parameter("mba.friction", True, "", "Learn friction too; false gives the paper's regressor."),
    )

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        super().__init__(robot, tuning)
        self.mean_square = np.square(self.regressor.samples()).mean(axis=0)
        self.mean_square[:, self.regressor.holding] = np.eye(robot.joints)  # No sample is at rest.

    def configure(self) -> None:
        super().configure()
        tuning = self.tuning
        effect = (self.mean_square / tuning.damping[:, None]).sum(axis=0)
        free = self.adapted() & (effect > 1e-12 * effect.max())
        self.p[~free] = self.regressor.described[~free]
        self.Gamma = tuning.parameters["mba.adaptation_gain"] * tuning.pace * free / np.where(free, effect, 1)
        self.Gamma[self.regressor.viscous] *= _FRICTION
        self.Gamma[self.regressor.coulomb] *= _FRICTION
        self.largest = _LARGEST * tuning.effort_scale / tuning.damping
        self.fastest = _FASTEST * tuning.pace * tuning.damping
        self._scale = np.outer(self.fastest, self.fastest) ** -0.5

    def adapted(self) -> Mask:
        """Which parameters may change."""
        free = np.ones(len(self.p), bool)
        for added in (self.regressor.viscous, self.regressor.coulomb, self.regressor.holding):
            free[added] = self.tuning.parameters["mba.friction"]
        free[self.regressor.offset] = False  # With only s to learn from, it would compete with friction.
        return free

    def adapt(self, tracking: Tracking, dt: float) -> None:
        Y = self.learning_regressor(tracking)
        YGamma = Y * self.Gamma
        # Motion far faster than Gamma was scaled for would otherwise make the loop ring.
        # The norm bounds every mode, and one that joints share is faster than any joint alone.
        excess = max(1.0, float(np.linalg.norm(YGamma.dot(Y.T) * self._scale)))
        s = np.minimum(np.maximum(tracking.s, -self.largest), self.largest)
        self.p -= (dt / excess * s).dot(YGamma)
        positive = self.p[self.regressor.viscous.start : self.regressor.rotor.stop]
        np.maximum(positive, 0, out=positive)
