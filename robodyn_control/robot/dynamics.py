"""Rigid-body dynamics of the links, through Pinocchio. Rotors and friction are not included."""

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.robot.inertia import LINK_PARAMETERS, moved


class RigidBody:
    """One private copy of a Pinocchio model, with one coordinate for each joint.

    Args:
        model: Used as it is, and not copied.
        tip: The name of the tip's frame.
    """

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
        """Inverse dynamics: M(q) qdd + C(q, qd) qd + g(q).

        Args:
            position: (joints,), in rad (m for a prismatic joint).
            velocity: The same, in rad/s.
            acceleration: The same, in rad/s^2.

        Returns:
            (joints,), in Nm (N for a prismatic joint).
        """
        return pin.rnea(self.model, self.data, position, velocity, acceleration).copy()

    def gravity(self, position: Vector) -> Vector:
        """g(q), the torque that holds the arm still.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (joints,), in Nm (N for a prismatic joint).
        """
        return pin.computeGeneralizedGravity(self.model, self.data, position).copy()

    def inertia(self, position: Vector) -> Matrix:
        """M(q), the joint-space inertia matrix.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (joints, joints).
        """
        return np.array(pin.crba(self.model, self.data, position), ndmin=2)

    def regressor(self, position: Vector, velocity: Vector, acceleration: Vector) -> Matrix:
        """Y(q, qd, qdd), with torque = Y @ parameters.

        Args:
            position: (joints,), in rad (m for a prismatic joint).
            velocity: The same, in rad/s.
            acceleration: The same, in rad/s^2.

        Returns:
            (joints, 10 joints). The caller owns it.
        """
        columns = pin.computeJointTorqueRegressor(self.model, self.data, position, velocity, acceleration)
        return np.array(columns, ndmin=2)

    def regressors(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        """``regressor`` for many samples.

        Args:
            position: (N, joints), in rad (m for a prismatic joint).
            velocity: The same, in rad/s.
            acceleration: The same, in rad/s^2.

        Returns:
            (N, joints, 10 joints).
        """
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
        """Forward kinematics of the tip.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (3,), in m and the base's frame.
        """
        pin.forwardKinematics(self.model, self.data, position)
        return pin.updateFramePlacement(self.model, self.data, self.tip_frame).translation.copy()

    def tip_axes(self, position: Vector) -> Matrix:
        """The tip's orientation.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (3, 3): its x, y and z axes as columns, in the base's.
        """
        pin.forwardKinematics(self.model, self.data, position)
        return pin.updateFramePlacement(self.model, self.data, self.tip_frame).rotation.copy()

    def tip_jacobian(self, position: Vector) -> Matrix:
        """J(q), which gives the tip's velocity from the joints'.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (3, joints), in the base's axes.
        """
        axes = pin.LOCAL_WORLD_ALIGNED
        spatial = pin.computeFrameJacobian(self.model, self.data, position, self.tip_frame, axes)
        return spatial.reshape(6, -1)[:3]

    def skeleton(self, position: Vector) -> Matrix:
        """The arm as a line to draw.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (joints + 2, 3): the base, each joint's origin and the tip.
        """
        tip = self.tip_position(position)
        return np.array([*(placement.translation for placement in self.data.oMi), tip])
