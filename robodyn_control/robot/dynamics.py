"""Rigid-body dynamics of the links, through Pinocchio. Rotors and friction are not included."""

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.robot.inertia import LINK_PARAMETERS, moved

TCP = "/tcp"
"""After the tip's name, that of the tool's centre. Kinematics are of this frame, and loads in the tip's."""


class RigidBody:
    """One private copy of a Pinocchio model, with one coordinate for each joint.

    Call its methods and not Pinocchio's functions: a ``Linkage`` has more links than coordinates.

    Args:
        model: Used as it is, and not copied.
        tip: The name of the tip's frame.
    """

    def __init__(self, model: pin.Model, tip: str) -> None:
        self.model = model
        self.data = model.createData()
        self.gearing: Matrix = np.eye(model.nv)
        """(links, joints): the position of each link's own joint, for the controlled joints'."""
        self.tip_frame: int = model.getFrameId(tip)
        self._tool = model.getFrameId(tip + TCP) if model.existFrame(tip + TCP) else self.tip_frame

    @property
    def leaders(self) -> list[int]:
        """For each link, the controlled joint that turns its own."""
        return np.abs(self.gearing).argmax(axis=1).tolist()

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

    def set_rotors(self, inertia: Vector) -> None:
        """Add rotors to the dynamics of this copy, as a simulator needs.

        Args:
            inertia: (joints,), in kg m^2. It replaces what was set before.
        """
        self.model.armature = inertia

    def acceleration(self, position: Vector, velocity: Vector, torque: Vector) -> Vector:
        """Forward dynamics: the inverse of ``torque``.

        Args:
            position: (joints,), in rad (m for a prismatic joint).
            velocity: The same, in rad/s.
            torque: The same, in Nm.

        Returns:
            (joints,), in rad/s^2. The next call may overwrite it.
        """
        return pin.aba(self.model, self.data, position, velocity, torque)

    def mobility(self, position: Vector) -> Matrix:
        """The inverse of M(q).

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (joints, joints).
        """
        return np.array(pin.computeMinverse(self.model, self.data, position), ndmin=2)

    def regressor(self, position: Vector, velocity: Vector, acceleration: Vector) -> Matrix:
        """Y(q, qd, qdd), with torque = Y @ parameters.

        Args:
            position: (joints,), in rad (m for a prismatic joint).
            velocity: The same, in rad/s.
            acceleration: The same, in rad/s^2.

        Returns:
            (joints, 10 links). The caller owns it.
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
            (N, joints, 10 links).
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

    def tip_placement(self, position: Vector) -> pin.SE3:
        """The tip's pose.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            It, in the base's frame.
        """
        pin.forwardKinematics(self.model, self.data, position)
        return pin.updateFramePlacement(self.model, self.data, self._tool)

    def tip_position(self, position: Vector) -> Vector:
        """Forward kinematics of the tip.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (3,), in m and the base's frame.
        """
        return self.tip_placement(position).translation.copy()

    def tip_axes(self, position: Vector) -> Matrix:
        """The orientation of the tip's link, whatever the tool's.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (3, 3): its x, y and z axes as columns, in the base's.
        """
        self.tip_placement(position)
        return pin.updateFramePlacement(self.model, self.data, self.tip_frame).rotation.copy()

    def tip_jacobian(self, position: Vector) -> Matrix:
        """J(q), which gives the tip's velocity from the joints'.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (3, joints), in the base's axes.
        """
        return self.spatial_jacobian(position)[:3]

    def spatial_jacobian(self, position: Vector) -> Matrix:
        """``tip_jacobian``, above three rows for the tip's angular velocity.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (6, joints), in the base's axes.
        """
        axes = pin.LOCAL_WORLD_ALIGNED
        return pin.computeFrameJacobian(self.model, self.data, position, self._tool, axes).reshape(6, -1)

    def skeleton(self, position: Vector) -> Matrix:
        """The arm as a line to draw.

        Args:
            position: (joints,), in rad (m for a prismatic joint).

        Returns:
            (links + 2, 3): the base, each joint's origin and the tip.
        """
        tip = self.tip_position(position)
        return np.array([*(placement.translation for placement in self.data.oMi), tip])


class Linkage(RigidBody):
    """An arm with mimic joints. The model's joints stand at G q, so by virtual work the torque is G' theirs.

    Args:
        model: With a joint for each moving link.
        tip: The name of the tip's frame.
        gearing: G.
    """

    def __init__(self, model: pin.Model, tip: str, gearing: Matrix) -> None:
        super().__init__(model, tip)
        self.gearing = gearing

    def torque(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        G = self.gearing
        return G.T @ super().torque(G @ position, G @ velocity, G @ acceleration)

    def gravity(self, position: Vector) -> Vector:
        return self.gearing.T @ super().gravity(self.gearing @ position)

    def inertia(self, position: Vector) -> Matrix:
        return self.gearing.T @ super().inertia(self.gearing @ position) @ self.gearing

    def set_rotors(self, inertia: Vector) -> None:
        # Any share among a joint and its followers will do, since they move as one.
        squares = self.gearing**2
        super().set_rotors((squares > 0) @ (inertia / squares.sum(axis=0)))

    def acceleration(self, position: Vector, velocity: Vector, torque: Vector) -> Vector:
        return self.mobility(position) @ (torque - self.torque(position, velocity, 0 * velocity))

    def mobility(self, position: Vector) -> Matrix:
        return np.linalg.inv(self.inertia(position))

    def regressor(self, position: Vector, velocity: Vector, acceleration: Vector) -> Matrix:
        G = self.gearing
        return G.T @ super().regressor(G @ position, G @ velocity, G @ acceleration)

    def regressors(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        G = self.gearing
        return G.T @ super().regressors(position @ G.T, velocity @ G.T, acceleration @ G.T)

    def tip_placement(self, position: Vector) -> pin.SE3:
        return super().tip_placement(self.gearing @ position)

    def spatial_jacobian(self, position: Vector) -> Matrix:
        return super().spatial_jacobian(self.gearing @ position) @ self.gearing


def rigid_body(model: pin.Model, tip: str, gearing: Matrix | None) -> RigidBody:
    """A ``Linkage`` where ``gearing`` has more links than joints."""
    if gearing is None or len(gearing) == gearing.shape[1]:
        return RigidBody(model, tip)
    return Linkage(model, tip, gearing)
