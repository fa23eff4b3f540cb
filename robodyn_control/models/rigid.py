"""The rigid-body model: ten inertial parameters for each link of a known chain, and the drives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.models.base import torque_units
from robodyn_control.models.drives import Drives, Sizes
from robodyn_control.models.stored import Stored
from robodyn_control.models.structured import Structured
from robodyn_control.robot import Robot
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
from robodyn_control.robot.regressor import STRIBECK_SPEEDS, GearedRegressor


@dataclass(eq=False)
class Rigid(Structured):
    """torque = Y(q, qd, qdd) p + drives, with Pinocchio's regressor Y and the links' parameters p.

    Attributes:
        chain: The kinematics in plain arrays, so that a model file needs no URDF beside it. Joint i hangs on
            joint ``parents[i]`` (0 is the base) at the 4 x 4 ``placements[i]``. These include any mimic
            joints, and stand at ``gearing`` times the controlled joints' positions. On an arm that holds its
            own weight, ``gravity`` is zero. ``supported`` then has the links' parameters as the arm knows
            them and ``supported_gravity`` their gravity, and four more columns weigh an unknown load.
    """

    kind = "rigid"
    chain: Arrays

    def __post_init__(self) -> None:
        super().__post_init__()
        chain, model = self.chain, pin.Model()
        for i, slides in enumerate(chain["prismatic"]):
            joint = pin.JointModelPrismaticUnaligned if slides else pin.JointModelRevoluteUnaligned
            placement = pin.SE3(chain["placements"][i])
            model.addJoint(int(chain["parents"][i]), joint(*chain["axes"][i]), placement, str(i))
        self._body, self._support = (rigid_body(model.copy(), "universe", chain["gearing"]) for _ in range(2))
        self._body.model.gravity.linear = chain["gravity"]
        self._support.model.gravity.linear = chain.get("supported_gravity", np.zeros(3))
        self.inertial, self.weight = np.split(self.links, [LINK_PARAMETERS * model.nv])

    @classmethod
    def from_robot(
        cls, robot: Robot, gravity: bool = True, usual: Sizes | None = None, couplings: Sequence[Vector] = ()
    ) -> "Rigid":
        """The description's own dynamics with no friction, and the uncertainty that learning starts from.

        Args:
            robot: The description.
            gravity: False for an arm that holds its own weight.
            usual: The size of each joint's signals. By default, a part of its limits.
            couplings: For each motor that turns with several joints, its speed for theirs.

        Returns:
            A model that has seen no example.
        """
        limit = np.where(robot.effort_limit > 0, robot.effort_limit, robot.effort_limit.max() or 100.0)
        usual = usual or Sizes(limit / 5, robot.velocity_limit / 4, robot.acceleration_limit / 4)
        chain, drives = _chain(robot, gravity), Drives.at_speed(usual.speed, couplings)
        links = nearest_possible(robot.dynamics().parameters).reshape(-1, LINK_PARAMETERS)
        steps = np.linalg.norm(chain["placements"][1:, :3, 3], axis=1)
        length = np.maximum(np.r_[steps, 0.0], 0.2 * max(steps.sum(), LEAST_SIZE))
        # Any link may carry what the URDF leaves out: as much as the joints up to it seem to hold.
        held = usual.torque[robot.dynamics().leaders] / GRAVITY / np.where(chain["prismatic"], 1, length)
        mass = np.maximum(0.5 * links[:, 0], np.maximum(held, 0.1 * held.max()))
        spread = mass[:, None] * (length[:, None] / 2) ** LENGTH_POWERS + 0.5 * np.abs(links)
        weight, own = spread[-1, : 0 if gravity else WEIGHT_PARAMETERS], np.zeros(drives.size)
        drives.split(own).rotor[: robot.joints] = robot.rotor_inertia
        return cls(
            robot.joint_names,
            drives,
            coefficients=np.r_[links.ravel(), 0 * weight, own],
            spread=np.r_[spread.ravel(), weight, drives.spread(usual) + own],
            noise=0.05 * usual.torque,
            chain=chain,
            units=torque_units(robot.prismatic),
            includes_gravity=gravity,
        )

    @classmethod
    def from_estimate(cls, robot: Robot, regressor: GearedRegressor, p: Vector) -> "Rigid":
        """The model that an adaptive law's estimate describes.

        Args:
            robot: Gives the kinematics, and the weight that the arm holds itself.
            regressor: Says what each entry of ``p`` is.
            p: The estimate.

        Returns:
            The model. That of an arm which holds its own weight has no gravity.
        """
        r, stribeck = regressor, p[regressor.stribeck].reshape(len(STRIBECK_SPEEDS), -1)
        steps = np.r_[p[r.coulomb] + stribeck.sum(axis=0), -stribeck.ravel(), np.zeros(robot.joints)]
        linear = p[np.r_[r.links, r.weight, r.offset, r.load_friction, r.rotor, r.viscous]]
        return replace(cls.from_robot(robot, not len(p[r.weight])), coefficients=np.r_[linear, steps])

    def joint_estimate(self, regressor: GearedRegressor) -> Vector:
        """For the joints, the inverse of ``from_estimate``.

        Args:
            regressor: Says what each entry of the estimate is.

        Returns:
            An estimate with the described links. Friction with other terms, as a trained model has, is fitted
            over each joint's usual speeds. A motor of several joints counts for each as if the others stood.
        """
        fitted, r, p = [], regressor, regressor.described.copy()
        for axis, (sliding, *_, widest) in zip(np.eye(self.joints), self.drives.widths.T, strict=False):
            speed = np.r_[np.geomspace(sliding, 0.1, 10), np.linspace(0.1, 0.1 + 4 * widest, 30)]
            sign, *steps = np.tanh(speed / np.r_[sliding, STRIBECK_SPEEDS][:, None])
            friction = self.friction(velocity := np.outer(speed, axis), 0 * velocity) @ axis
            fitted.append(np.linalg.lstsq(np.c_[speed, sign, (sign - steps).T], friction, rcond=None)[0])
        p[np.r_[r.viscous, r.coulomb, r.stribeck]] = np.transpose(fitted).ravel()
        p[r.rotor], p[r.offset], p[r.load_friction] = self.rotors.diagonal(), *self.drive[:2]
        return p

    def _weights(self, q: Matrix) -> Matrix:
        """The regressor at rest, under the gravity that the arm holds itself against."""
        return (self._support.regressor if q.ndim == 1 else self._support.regressors)(q, 0 * q, 0 * q)

    def _with_weight(self, Y: Matrix, q: Matrix) -> Matrix:
        if not len(self.weight):
            return Y
        return np.concatenate((Y, self._weights(q)[..., -LINK_PARAMETERS:][..., :WEIGHT_PARAMETERS]), axis=-1)

    def link_regressor(self, q: Matrix, v: Matrix, a: Matrix) -> Matrix:
        return self._with_weight(self._body.regressors(q, v, a), q)

    def _link_torque(self, q: Vector, v: Vector, a: Vector) -> Vector:
        return self._with_weight(self._body.regressor(q, v, a), q).dot(self.links)

    def _supported(self, q: Matrix) -> Matrix | float:
        return self._weights(q).dot(self.chain["supported"]) if len(self.weight) else 0.0

    def _link_limits(self, links: Vector, rotors: Matrix) -> tuple[Matrix, Matrix]:
        """Each link must be a possible body, which makes the inertia positive in every pose."""
        rows = tightest_constraints(links[: len(self.inertial)])
        return np.pad(rows, ((0, 0), (0, len(self.weight)))), np.zeros((len(rows), self.joints))

    def _arrays(self) -> Arrays:
        return super()._arrays() | self.chain

    @classmethod
    def _restore(cls, joint_names: list[str], stored: Stored) -> "Rigid":
        gearing = stored.numbers("gearing", None, joints := len(joint_names))
        if not joints <= (links := len(gearing)) <= MAX_LINKS:
            raise stored.refusal(f"it must have {joints} to {MAX_LINKS} links")
        chain: dict[str, Any] = {
            "gearing": gearing,
            "parents": stored.integers("parents", links),
            "placements": stored.numbers("placements", links, 4, 4),
            "axes": stored.numbers("axes", links, 3),
            "prismatic": stored.flags("prismatic", links),
            "gravity": stored.numbers("gravity", 3),
        }
        if np.any((chain["parents"] < 0) | (chain["parents"] > np.arange(links))):
            raise stored.refusal("each joint's parent must come before it")
        if not np.allclose(np.linalg.norm(chain["axes"], axis=1), 1):
            raise stored.refusal("each joint's axis must have length 1")
        if supported := "supported" in stored:
            chain["supported"] = stored.numbers("supported", LINK_PARAMETERS * links)
            chain["supported_gravity"] = stored.numbers("supported_gravity", 3)
        size = LINK_PARAMETERS * links + WEIGHT_PARAMETERS * supported
        return cls(joint_names, **cls._shared(stored, joints, size), chain=chain)


def _chain(robot: Robot, gravity: bool) -> Arrays:
    body = robot.dynamics(gravity)
    pose = body.gearing @ robot.home
    jacobians = (pin.computeJointJacobian(body.model, body.data, pose, i + 1) for i in range(len(pose)))
    twists = np.array([jacobian.reshape(6, -1)[:, i] for i, jacobian in enumerate(jacobians)])
    supported = {"supported": body.parameters, "supported_gravity": robot.model.gravity.linear.copy()}
    return ({} if gravity else supported) | {
        "gearing": body.gearing,
        "parents": np.array(list(body.model.parents)[1:]),
        "placements": np.array([placement.homogeneous for placement in body.model.jointPlacements][1:]),
        "axes": twists[:, :3] + twists[:, 3:],
        "prismatic": np.linalg.norm(twists[:, 3:], axis=1) < 0.5,
        "gravity": body.model.gravity.linear.copy(),
    }
