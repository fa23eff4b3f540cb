"""The standard feed-forward model of a servo drive: each joint's own inertia and friction."""

from collections.abc import Sequence

import numpy as np

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.models.base import Model
from robodyn_control.models.stored import Stored

STICTION_SPEED = 0.02
"""The speed over which the Coulomb torque changes its sign, in rad/s or m/s."""
TERMS = 4
SPREAD = 1e3
"""Of one update, over the least that the motion can reveal: wide enough not to bias the fit."""


class Standard(Model):
    """tau_i = J_i qdd_i + Fv_i qd_i + Fc_i tanh(qd_i / 0.02) + tau0_i, fitted by least squares.

    It knows no coupling between joints, and no load that changes with position.

    Args:
        joint_names: The order of every array's columns.
        coefficients: (joints, 4): J, Fv, Fc and tau0.
        information: (joints, 4, 4): each joint's normal matrix.
    """

    kind = "standard"

    def __init__(self, joint_names: Sequence[str], coefficients: Matrix, information: Matrix) -> None:
        super().__init__(joint_names)
        self.coefficients = coefficients
        self.information = information
        self.inertia, self.viscous, self.coulomb, self.offset = coefficients.T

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
        joints = len(joint_names)
        blank = cls(joint_names, np.zeros((joints, TERMS)), np.zeros((joints, TERMS, TERMS)))
        return blank.updated(position, velocity, acceleration, torque)

    def updated(
        self, position: Matrix, velocity: Matrix, acceleration: Matrix, torque: Matrix, keep: float = 1.0
    ) -> "Standard":
        terms = np.dstack(
            (acceleration, velocity, np.tanh(velocity / STICTION_SPEED), np.ones_like(velocity))
        )
        error = torque - self._predict(position, velocity, acceleration)
        normals = [
            Normal(known, np.zeros(TERMS)) * keep + Normal.of(terms[:, joint], error[:, joint])
            for joint, known in enumerate(self.information)
        ]
        # The prior leaves a coefficient as it was where the motion says nothing about it.
        change = [n.solve(np.full(TERMS, SPREAD / np.sqrt(1 + n.gram.max()))).mean for n in normals]
        information = np.array([normal.gram for normal in normals])
        return Standard(self.joint_names, self.coefficients + change, information).described_like(self)

    def torque(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        return self._predict(position, velocity, acceleration)

    def _predict(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        friction = self.viscous * velocity + self.coulomb * np.tanh(velocity / STICTION_SPEED)
        return self.inertia * acceleration + friction + self.offset

    def _arrays(self) -> Arrays:
        return {"coefficients": self.coefficients, "information": self.information}

    @classmethod
    def _restore(cls, joint_names: list[str], stored: Stored) -> "Standard":
        joints = len(joint_names)
        coefficients = stored.numbers("coefficients", joints, TERMS)
        return cls(joint_names, coefficients, stored.numbers("information", joints, TERMS, TERMS))
