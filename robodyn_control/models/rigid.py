"""The rigid-body model: ten inertial parameters for each link of a known chain, and the drives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.models.base import torque_units
from robodyn_control.models.drives import Drives
from robodyn_control.models.stored import Stored
from robodyn_control.models.structured import Estimate, Links, Structured
from robodyn_control.robot import RigidBody, Robot
from robodyn_control.robot.dynamics import rigid_body
from robodyn_control.robot.inertia import (
    GRAVITY,
    LENGTH_POWERS,
    LINK_PARAMETERS,
    WEIGHT_PARAMETERS,
    nearest_possible,
    tightest_constraints,
)
from robodyn_control.robot.masses import LEAST_SIZE
from robodyn_control.robot.mechanism import MAX_LINKS
from robodyn_control.robot.regressor import STRIBECK_SPEEDS


@dataclass(frozen=True)
class RigidParameters:
    """A rigid arm in the field's terms. With the load being the torque that a gear passes to the links:

        torque = Y(q, qd, qdd) links + rotor qdd + offset + viscous qd
                 + (coulomb + load_friction |load|) sgn(qd)
                 + sum_k stribeck_k (sgn(qd) - tanh(qd / STRIBECK_SPEEDS_k))

    Attributes:
        links: Ten inertial parameters for each link, in Pinocchio's order.
        viscous: Nm s/rad. This and the next four have an entry for each joint.
        coulomb: Nm.
        rotor: kg m^2, as the joint feels it.
        offset: Nm.
        load_friction: As a share of the load.
        stribeck: Nm, for each joint at the first speed, and then for each at the second.
        weight: On an arm that holds its own weight, Y has no gravity. This is then the mass and the first
            moment of a load on the last link that the arm does not know of. Otherwise it is empty.
    """

    links: Vector
    viscous: Vector
    coulomb: Vector
    rotor: Vector
    offset: Vector
    load_friction: Vector
    stribeck: Vector
    weight: Vector


class Chain(Links):
    """The kinematics, in plain arrays, so that a model file needs no URDF beside it.

    Joint i hangs on joint ``parents[i]`` (0 is the base, 1 the first joint) at the 4 x 4 ``placements[i]``.
    These include any mimic joints, and stand at ``gearing`` times the controlled joints' positions.
    On an arm that holds its own weight, ``gravity`` is zero. ``supported`` then has the links' parameters as
    the arm knows them and ``supported_gravity`` their gravity, and four more columns weigh an unknown load.
    """

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self.prismatic = arrays["prismatic"]
        self.inertial = slice(0, LINK_PARAMETERS * len(self.prismatic))
        """The columns of the links' inertial parameters."""
        self.size = self.inertial.stop + WEIGHT_PARAMETERS * ("supported" in arrays)
        self._model = pin.Model()
        self._model.gravity.linear = arrays["gravity"]
        for i, slides in enumerate(self.prismatic):
            joint = pin.JointModelPrismaticUnaligned if slides else pin.JointModelRevoluteUnaligned
            placement = pin.SE3(arrays["placements"][i])
            self._model.addJoint(int(arrays["parents"][i]), joint(*arrays["axes"][i]), placement, str(i))
        self._weighty = self._model.copy()
        self._weighty.gravity.linear = arrays.get("supported_gravity", np.zeros(3))
        self._support = self._body(self._weighty)

    def _body(self, model: pin.Model) -> RigidBody:
        return rigid_body(model, "universe", self._arrays["gearing"])

    def __reduce__(self) -> tuple[type["Chain"], tuple[Arrays]]:
        """A copy gets work buffers of its own."""
        return Chain, (self._arrays,)

    @classmethod
    def of(cls, robot: Robot, gravity: bool = True) -> "Chain":
        """The chain of ``robot``. With no ``gravity``, the arm holds the weight of its description."""
        body = robot.dynamics(gravity)
        supported = {"supported": body.parameters, "supported_gravity": robot.model.gravity.linear.copy()}
        pose = body.gearing @ robot.home
        jacobians = (pin.computeJointJacobian(body.model, body.data, pose, i + 1) for i in range(len(pose)))
        twists = np.array([jacobian.reshape(6, -1)[:, i] for i, jacobian in enumerate(jacobians)])
        arrays = {
            "parents": np.array(list(body.model.parents)[1:]),
            "placements": np.array([placement.homogeneous for placement in body.model.jointPlacements][1:]),
            "axes": twists[:, :3] + twists[:, 3:],
            "prismatic": np.linalg.norm(twists[:, 3:], axis=1) < 0.5,
            "gearing": body.gearing,
            "gravity": body.model.gravity.linear.copy(),
        }
        return cls(arrays if gravity else arrays | supported)

    def _weights(self, position: Matrix) -> Matrix:
        """The regressor at rest, under the gravity that the arm holds itself against."""
        regressor = self._support.regressor if position.ndim == 1 else self._support.regressors
        return regressor(position, 0 * position, 0 * position)

    def _with_weight(self, links: Matrix, position: Matrix) -> Matrix:
        if "supported" not in self._arrays:
            return links
        weight = self._weights(position)[..., -LINK_PARAMETERS:][..., :WEIGHT_PARAMETERS]
        return np.concatenate((links, weight), axis=-1)

    def regressor(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        return self._with_weight(
            self._body(self._model).regressors(position, velocity, acceleration), position
        )

    def supported(self, position: Matrix) -> Matrix | float:
        return self._weights(position).dot(self._arrays["supported"]) if "supported" in self._arrays else 0.0

    def bind(self, coefficients: Vector) -> Callable[[Vector, Vector, Vector], Vector]:
        regressor = self._body(self._model).regressor
        return lambda q, v, a: self._with_weight(regressor(q, v, a), q).dot(coefficients)

    def limits(self, coefficients: Vector, rotors: Matrix, poses: Matrix) -> tuple[Matrix, Matrix]:
        """Each link must be a possible body, which makes the inertia positive in every pose."""
        rows = tightest_constraints(coefficients[self.inertial])
        return np.pad(rows, ((0, 0), (0, self.size - self.inertial.stop))), np.zeros((len(rows), len(rotors)))

    def arrays(self) -> Arrays:
        return self._arrays

    @classmethod
    def restore(cls, joints: int, stored: Stored) -> "Chain":
        gearing = stored.numbers("gearing", None, joints)
        if not joints <= len(gearing) <= MAX_LINKS:
            raise stored.refusal(f"it must have {joints} to {MAX_LINKS} links")
        joints = len(gearing)
        parents, axes = stored.integers("parents", joints), stored.numbers("axes", joints, 3)
        if np.any((parents < 0) | (parents > np.arange(joints))):
            raise stored.refusal("each joint's parent must come before it")
        if not np.allclose(np.linalg.norm(axes, axis=1), 1):
            raise stored.refusal("each joint's axis must have length 1")
        shapes: dict[str, tuple[int, ...]] = {"placements": (joints, 4, 4), "gravity": (3,)}
        if "supported" in stored:
            shapes |= {"supported": (LINK_PARAMETERS * joints,), "supported_gravity": (3,)}
        arrays = {
            "parents": parents,
            "gearing": gearing,
            "axes": axes,
            "prismatic": stored.flags("prismatic", joints),
        }
        return cls(arrays | {name: stored.numbers(name, *shape) for name, shape in shapes.items()})


class Rigid(Structured):
    """torque = Y(q, qd, qdd) p + drives, with Pinocchio's regressor Y and the links' parameters p."""

    kind = "rigid"
    links_type = Chain

    @classmethod
    def from_robot(cls, robot: Robot, gravity: bool = True) -> "Rigid":
        """The description's own dynamics with no friction, ready for recursive updates.

        Args:
            robot: The description.
            gravity: False for an arm that holds its own weight.

        Returns:
            The model.
        """
        limit = np.where(robot.effort_limit > 0, robot.effort_limit, robot.effort_limit.max() or 100.0)
        speed, acceleration = robot.velocity_limit / 4, robot.acceleration_limit / 4
        return cls.prior(robot, gravity, Drives.at_speed(speed, smear=0), (limit / 5, speed, acceleration))

    @classmethod
    def from_parameters(cls, robot: Robot, parameters: RigidParameters, gravity: bool = True) -> "Rigid":
        """The model with these parameters, such as an adaptive law's estimate.

        Args:
            robot: Gives the kinematics, and the weight that the arm holds itself.
            parameters: ``weight`` must have four entries if ``gravity`` is false, and otherwise none.
            gravity: False for an arm that holds its own weight.

        Returns:
            The model.
        """
        model, p = cls.from_robot(robot, gravity), parameters
        stribeck = p.stribeck.reshape(len(STRIBECK_SPEEDS), -1)
        steps = np.r_[p.coulomb + stribeck.sum(axis=0), -p.stribeck, np.zeros(robot.joints)]
        drives = np.r_[p.offset, p.load_friction, p.rotor, p.viscous, steps]
        return model.with_estimate(coefficients=np.r_[p.links, p.weight, drives])

    def parameters(self) -> RigidParameters:
        """The inverse of ``from_parameters``.

        Returns:
            The parameters. Friction with other terms, as a trained model has, is fitted over each joint's
            usual speeds. A motor that turns with several joints counts for each as if the others stood.
        """
        fitted = []
        for axis, (sliding, *_, widest) in zip(np.eye(self.joints), self.drives.widths.T, strict=False):
            speed = np.r_[np.geomspace(sliding, 0.1, 10), np.linspace(0.1, 0.1 + 4 * widest, 30)]
            sign, *steps = np.tanh(speed / np.r_[sliding, STRIBECK_SPEEDS][:, None])
            friction = self.friction(velocity := np.outer(speed, axis), 0 * velocity) @ axis
            fitted.append(np.linalg.lstsq(np.c_[speed, sign, (sign - steps).T], friction, rcond=None)[0])
        (viscous, coulomb, *stribeck), size = np.transpose(fitted), self.links.size
        links, weight = np.split(self.estimate.coefficients[:size].copy(), [size - size % LINK_PARAMETERS])
        weight = weight if len(weight) or self.includes_gravity else np.zeros(WEIGHT_PARAMETERS)
        rotor, offset, share = np.array([np.diagonal(self.rotors), self.drive.offset, self.drive.load_share])
        return RigidParameters(links, viscous, coulomb, rotor, offset, share, np.ravel(stribeck), weight)

    @classmethod
    def prior(
        cls, robot: Robot, gravity: bool, drives: Drives, sizes: tuple[Vector, Vector, Vector]
    ) -> "Rigid":
        """The description as a model, with the uncertainty that a fit starts from.

        Args:
            robot: The arm's description.
            gravity: Whether the model includes the gravity torque.
            drives: The form of the friction and rotor terms.
            sizes: Each joint's usual torque, speed and acceleration.

        Returns:
            A model that has seen no example.
        """
        chain, torque = Chain.of(robot, gravity), sizes[0]
        links = nearest_possible(robot.dynamics().parameters).reshape(-1, LINK_PARAMETERS)
        steps = np.linalg.norm(chain.arrays()["placements"][1:, :3, 3], axis=1)
        reach = max(steps.sum(), LEAST_SIZE)
        length = np.maximum(np.r_[steps, 0.0], 0.2 * reach)
        # Any link may carry what the URDF leaves out: as much as the joints up to it seem to hold.
        held = torque[robot.dynamics().leaders] / np.where(chain.prismatic, GRAVITY, GRAVITY * length)
        mass = np.maximum(0.5 * links[:, 0], np.maximum(held, 0.1 * held.max()))
        spread = mass[:, None] * (length[:, None] / 2) ** LENGTH_POWERS + 0.5 * np.abs(links)
        start = np.zeros(drives.size)
        drives.split(start).rotor[: robot.joints] = robot.rotor_inertia
        weight = spread[-1, : chain.size - links.size]
        estimate = Estimate(
            np.r_[links.ravel(), 0 * weight, start],
            np.r_[spread.ravel(), weight, drives.spread(*sizes) + start],
            0.05 * torque,
            np.empty((0, 3 * robot.joints)),
        )
        model = cls(robot.joint_names, chain, drives, estimate)
        model.includes_gravity = gravity
        model.units = torque_units(robot.prismatic)
        return model
