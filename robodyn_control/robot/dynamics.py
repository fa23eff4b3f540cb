"""Rigid-body dynamics of the links, through Pinocchio. Rotors and friction are not included."""

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.robot.inertia import LINK_PARAMETERS, moved


class RigidBody:
    """One private copy of a Pinocchio model, with one coordinate for each joint."""

    def __init__(self, model: pin.Model, tip: str) -> None:
        self.model = model
        self.data = model.createData()
        self.tip_frame: int = next(
            i for i, frame in reversed(list(enumerate(model.frames))) if frame.name == tip
        )

    @property
    def parameters(self) -> Vector:
        """Ten inertial parameters for each link, in the order of the regressor's columns."""
        return np.concatenate([inertia.toDynamicParameters() for inertia in list(self.model.inertias)[1:]])

    def torque(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        return pin.rnea(self.model, self.data, position, velocity, acceleration).copy()

    def gravity(self, position: Vector) -> Vector:
        return pin.computeGeneralizedGravity(self.model, self.data, position).copy()

    def inertia(self, position: Vector) -> Matrix:
        return np.array(pin.crba(self.model, self.data, position), ndmin=2)

    def regressor(self, position: Vector, velocity: Vector, acceleration: Vector) -> Matrix:
        """Y of shape (joints, 10 joints), with torque = Y @ parameters. The caller owns it."""
        columns = pin.computeJointTorqueRegressor(self.model, self.data, position, velocity, acceleration)
        return np.array(columns, ndmin=2)

    def regressors(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        """``regressor`` for (N, joints) arrays, of shape (N, joints, 10 joints)."""
        result = np.empty((*position.shape, LINK_PARAMETERS * position.shape[1]))
        for rows, q, v, a in zip(result, position, velocity, acceleration, strict=True):
            rows[:] = pin.computeJointTorqueRegressor(self.model, self.data, q, v, a)
        return result

    def tip_columns(self) -> tuple[slice, Matrix]:
        """The regressor's columns for the tip's link, and the matrix to them from a body at the tip."""
        frame = self.model.frames[self.tip_frame]
        first = LINK_PARAMETERS * max(frame.parentJoint - 1, 0)
        return slice(first, first + LINK_PARAMETERS), moved(np.eye(LINK_PARAMETERS), frame.placement).T

    def tip_position(self, position: Vector) -> Vector:
        """The tip in the base frame, in m."""
        pin.forwardKinematics(self.model, self.data, position)
        return pin.updateFramePlacement(self.model, self.data, self.tip_frame).translation.copy()

    def skeleton(self, position: Vector) -> Matrix:
        """The base, each joint's origin and the tip, as (joints + 2, 3) points to draw."""
        tip = self.tip_position(position)
        return np.array([*(placement.translation for placement in self.data.oMi), tip])
