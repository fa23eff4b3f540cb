"""The box of states that the wavelets cover, and their grid in it."""

from typing import TypeAlias

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.tuning import given_or

Index: TypeAlias = tuple[int, ...]
"""A node's scale j, then its translation k."""

COARSE, FINE = -1, 1
SCALES = tuple(range(COARSE, FINE + 1))
_FADE = 0.15
"""The share of the domain's width over which m falls from 1 to 0, so that the torque has no step."""


def _per_joint(name: str, unit: str, description: str, minimum: float) -> Parameter:
    return Parameter(f"wavelet.{name}", 0.0, unit, description, minimum, 1e3, per_joint=True, live=False)


PARAMETERS = (
    _per_joint("lower", "rad", "The domain's least position; with upper also 0, the joint's limit.", -1e3),
    _per_joint("upper", "rad", "The domain's greatest position.", -1e3),
    _per_joint("speed", "rad/s", "The domain's greatest speed; 0 is the velocity limit.", 0),
    _per_joint("position_unit", "rad", "Between nodes of scale 0; 0 derives it from the range.", 0),
    _per_joint("velocity_unit", "rad/s", "Between nodes of scale 0; 0 derives it from the speed.", 0),
)


class Domain:
    """I_d, in the network's coordinates x = (q, qd) / ``unit``."""

    def __init__(self, robot: Robot, parameters: Parameters) -> None:
        lower, upper = parameters["wavelet.lower"], parameters["wavelet.upper"]
        given = (lower != 0) | (upper != 0)
        if (given & (lower >= upper)).any():
            raise ParameterError("wavelet.lower must be below wavelet.upper on every joint that sets either")
        least, most = np.where(robot.continuous, robot.workspace(), (robot.lower, robot.upper))
        lower, upper = np.where(given, lower, least), np.where(given, upper, most)
        width = np.maximum(upper - lower, 1e-3)
        speed = given_or(parameters["wavelet.speed"], robot.velocity_limit)
        self.unit = np.concatenate(
            (
                given_or(parameters["wavelet.position_unit"], np.minimum(width, 2 * np.pi) / 8),
                given_or(parameters["wavelet.velocity_unit"], speed / 4),
            )
        ).clip(1e-4)
        self._centre = np.r_[(lower + upper) / 2, 0 * speed] / self.unit
        # An arm that rests on the edge is inside.
        self._reach = np.r_[width / 2, speed] / self.unit * 1.001
        self._dilation = 2.0 ** np.array(SCALES)[:, None]
        first = np.ceil(self._dilation * (self._centre - self._reach))
        last = np.floor(self._dilation * (self._centre + self._reach))
        # Where the domain lies between two nodes, the nearer one serves.
        self._first, self._last = np.where(
            first <= last, (first, last), np.rint(self._dilation * self._centre)
        )
        self._names = [
            f"the {what} of {name}" for what in ("position", "speed") for name in robot.joint_names
        ]

    def modulation(self, x: Vector) -> float:
        """m(x): 1 within I_d, falling to 0 at the edge of I_ex."""
        beyond = max((np.abs(x - self._centre) / self._reach).tolist()) - 1
        return 1.0 if beyond <= 0 else max(0.0, 1 - beyond / (2 * _FADE))

    def furthest(self, x: Vector) -> str:
        """In words, the coordinate that is furthest out."""
        return self._names[(np.abs(x - self._centre) / self._reach).argmax()]

    def nearest(self, x: Vector) -> list[Index]:
        """The potential node nearest to ``x`` at each scale, the coarsest first."""
        k = np.minimum(np.maximum(np.rint(self._dilation * x), self._first), self._last).astype(int)
        return [(j, *row) for j, row in zip(SCALES, k.tolist(), strict=True)]
