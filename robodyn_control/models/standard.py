"""The standard feed-forward model of a servo drive: each joint's own inertia and friction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robodyn_control.arrays import Arrays, Matrix
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.models.base import Model
from robodyn_control.models.stored import Stored

STICTION_SPEED = 0.02
"""The speed over which the Coulomb torque changes its sign, in rad/s or m/s."""
SPREAD = 1e3
"""Of one update, over the least that the motion can reveal: wide enough not to bias the fit."""


@dataclass(eq=False)
class Standard(Model):
    """tau_i = J_i qdd_i + Fv_i qd_i + Fc_i tanh(qd_i / 0.02) + tau0_i, fitted by least squares.

    It knows no coupling between joints, and no load that changes with position.

    Attributes:
        coefficients: (joints, 4): J, Fv, Fc and tau0.
        information: (joints, 4, 4): each joint's normal matrix.
    """

    kind = "standard"
    coefficients: Matrix
    information: Matrix

    @classmethod
    def fit(
        cls,
        joint_names: Sequence[str],
        position: Matrix,
        velocity: Matrix,
        acceleration: Matrix,
        torque: Matrix,
    ) -> "Standard":
        """Fit the four coefficients of each joint.

        Args:
            joint_names: The order of the arrays' columns.
            position: (N, joints), in rad (m for a prismatic joint).
            velocity: The same, in rad/s.
            acceleration: The same, in rad/s^2.
            torque: The same, as measured.

        Returns:
            The least-squares model.
        """
        blank = cls(list(joint_names), np.zeros((len(joint_names), 4)), np.zeros((len(joint_names), 4, 4)))
        return blank.updated(position, velocity, acceleration, torque)

    def updated(
        self, position: Matrix, velocity: Matrix, acceleration: Matrix, torque: Matrix, keep: float = 1.0
    ) -> "Standard":
        terms = _terms(velocity, acceleration)
        error = torque - self._predict(position, velocity, acceleration)
        normals = [
            Normal(known, 0 * known[0]) * keep + Normal.of(terms[..., joint].T, error[:, joint])
            for joint, known in enumerate(self.information)
        ]
        # The prior leaves a coefficient as it was where the motion says nothing about it.
        change = [n.solve(np.full(len(terms), SPREAD / np.sqrt(1 + n.gram.max()))).mean for n in normals]
        information = np.array([normal.gram for normal in normals])
        return replace(self, coefficients=self.coefficients + change, information=information)

    def _predict(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        return np.einsum("knj,jk->nj", _terms(velocity, acceleration), self.coefficients)

    def _arrays(self) -> Arrays:
        return {"coefficients": self.coefficients, "information": self.information}

    @classmethod
    def _restore(cls, joint_names: list[str], stored: Stored) -> "Standard":
        coefficients = stored.numbers("coefficients", joints := len(joint_names), 4)
        return cls(joint_names, coefficients, stored.numbers("information", joints, 4, 4))


def _terms(velocity: Matrix, acceleration: Matrix) -> Matrix:
    return np.array([acceleration, velocity, np.tanh(velocity / STICTION_SPEED), np.ones_like(velocity)])
