"""The torques that make a servo sag: of each link, of all their weight, and of a payload."""

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Arrays, Mask, Matrix
from robodyn_control.models.stored import Stored
from robodyn_control.robot import Robot
from robodyn_control.robot.dynamics import rigid_body

PAYLOAD_COLUMNS = 5
"""A payload's mass, its three first moments, and its inertia about any axis."""
_PAYLOAD_SHARE, _PAYLOAD_REACH = 0.1, 0.05
"""A typical payload's share of the links' mass, and its size in m. They only scale columns."""
_LINK_ERROR = 0.2
"""By what share a link's mass is typically off."""


class Loads:
    """A kinematic chain, and the inertial parameters of each load. It needs no description once built."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        model = pin.Model()
        model.gravity.linear = arrays["gravity"]
        for parent, placement, axis in zip(*(arrays[k] for k in ("parents", "frames", "axes")), strict=True):
            slides = axis[:3].any()
            kind = pin.JointModelPrismaticUnaligned if slides else pin.JointModelRevoluteUnaligned
            joint = kind(*(axis[:3] if slides else axis[3:]).tolist())
            index = model.addJoint(int(parent), joint, pin.SE3(placement), f"joint{model.njoints}")
            link = arrays["loads"][10 * index - 10 : 10 * index, 0]
            if link[0] > 0:
                model.appendBodyToJoint(index, pin.Inertia.FromDynamicParameters(link), pin.SE3.Identity())
        self._body = rigid_body(model, "universe", arrays["gearing"])
        self.count: int = arrays["loads"].shape[1] + 1

    def __reduce__(self) -> tuple[type, tuple[Arrays]]:
        return Loads, (self.arrays,)

    @property
    def slides(self) -> Mask:
        """The joints that are prismatic."""
        return np.abs(self.arrays["axes"][self.arrays["gearing"].argmax(axis=0), :3]).max(axis=1) > 0

    @classmethod
    def of(cls, robot: Robot) -> "Loads | None":
        """The loads of a described arm. One without masses gets a kilogram at the far end of each link.

        None if the description has no lengths either, and so says nothing about loads.
        """
        body, n = robot.dynamics(), robot.joints
        model, tip = body.model, body.model.frames[body.tip_frame]
        links = body.parameters.reshape(-1, 10)
        if robot.massless_links:
            ends = [*(frame.translation for frame in list(model.jointPlacements)[2:]), np.zeros(3)]
            if not np.any([*ends, tip.placement.translation]):
                return None
            links = np.array([_point(1.0, end) for end in ends])
        m = len(links)
        loads = np.zeros((m, 10, 1 + n + PAYLOAD_COLUMNS))
        loads[:, :, 0] = links
        loads[range(m), :, np.add(body.leaders, 1)] = links * (1.0 if robot.massless_links else _LINK_ERROR)
        mass, center = _PAYLOAD_SHARE * links[:, 0].sum(), tip.placement.translation
        moments = [
            (_point(mass, center + offset) - _point(mass, center - offset)) / 2
            for offset in _PAYLOAD_REACH * np.eye(3)
        ]
        ball = mass * _PAYLOAD_REACH**2 * np.array([0, 0, 0, 0, 1, 0, 1, 0, 0, 1])
        loads[tip.parentJoint - 1, :, -PAYLOAD_COLUMNS:] = np.transpose(
            [_point(mass, center), *moments, ball]
        )
        pin.computeJointJacobians(model, body.data, body.gearing @ robot.home)
        axes = [
            pin.getJointJacobian(model, body.data, j + 1, pin.LOCAL).reshape(6, m)[:, j] for j in range(m)
        ]
        arrays = {
            "gravity": np.array(model.gravity.linear),
            "parents": np.array(list(model.parents)[1:]),
            "frames": np.array([frame.homogeneous for frame in list(model.jointPlacements)[1:]]),
            "axes": np.array(axes),
            "loads": loads.reshape(10 * m, -1),
            "gearing": body.gearing,
            "scale": np.ones(n),
        }
        # In brisk motion each joint's total has a size of one, so that one ridge suits all joints.
        random = np.random.default_rng(0)
        motion = robot.random_positions(100), *random.normal(0, [[[1]], [[3]]], (2, 100, n))
        size = np.sqrt(np.square(cls(arrays).torques(*motion)[:, :, 1:]).sum(axis=2).mean(axis=0))
        return cls(arrays | {"scale": np.maximum(size, 1e-9 + 1e-6 * size.max())})

    @classmethod
    def read(cls, stored: Stored, n: int) -> "Loads":
        """From the ``arrays`` of an arm with ``n`` joints. Raises ``ModelError``."""
        gearing = stored.numbers("gearing", None, n) if "gearing" in stored else np.eye(n)
        m = len(gearing)
        arrays = {
            "gearing": gearing,
            "gravity": stored.numbers("gravity", 3),
            "parents": stored.integers("parents", m),
            "frames": stored.numbers("frames", m, 4, 4),
            "axes": stored.numbers("axes", m, 6),
            "loads": stored.numbers("loads", 10 * m, 1 + n + PAYLOAD_COLUMNS),
            "scale": stored.numbers("scale", n, positive=True),
        }
        parents = arrays["parents"]
        if ((parents < 0) | (parents > np.arange(m))).any() or not arrays["axes"].any(axis=1).all():
            raise stored.refusal("its joints form no chain")
        return cls(arrays)

    def torques(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        """(N, joints, count), without unit: the links' weight, their whole torque, each link, the payload."""
        body, loads = self._body, self.arrays["loads"]
        result = np.empty((*position.shape, self.count))
        motion = (np.ascontiguousarray(each) for each in (position, velocity, acceleration))
        for row, q, qd, qdd in zip(result, *motion, strict=True):
            row[:, 0] = body.gravity(q)
            row[:, 1:] = body.regressor(q, qd, qdd) @ loads
        return result / self.arrays["scale"][:, None]


def _point(mass: float, at: Matrix) -> Matrix:
    return pin.Inertia(mass, np.array(at), np.zeros((3, 3))).toDynamicParameters()
