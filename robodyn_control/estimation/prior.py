"""What is known of the parameters before any motion: their covariances, and which values are possible."""

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import LINK_PARAMETERS, tightest_constraint
from robodyn_control.robot.regressor import STRIBECK_SPEEDS, GearedRegressor
from robodyn_control.scales import ROUNDING, UNKNOWN_LATENCY
from robodyn_control.tuning import Tuning

# Standard deviations.
_LINK = 0.08
"""Of a link's own mass and size: CAD models leave out cables, grease and covers."""
_ROTOR = 0.3
"""Of a joint's typical inertia, since few descriptions give the rotors."""
FRICTION, _STICTION, _OFFSET = 0.05, 0.01, 0.005
"""Of the effort limit, as geared arms have them."""
LOAD_FRICTION = 0.05
"""Of the load: gears are 85 to 95% efficient."""
_LOAD = 0.3
"""Of the weakest joint's effort limit: about a rated payload."""
_LOAD_SIZE = 0.1
"""Of the arm's length, on each axis: a gripper with its part."""
_LOADS = 200
"""Random loads whose covariance is the prior's. It then has an error of a tenth."""


class Prior:
    """How far the true parameters may lie from the description's.

    Attributes:
        description: The covariance of a URDF's errors, and of the friction and rotors that it leaves out.
        load: That of a rigid load near the tip.
        kilogram: The parameters of one kilogram there.
        heaviest: The mass at the tip, in kg, that would take some joint's whole effort limit.
    """

    def __init__(self, robot: Robot, tuning: Tuning, regressor: GearedRegressor) -> None:
        self._regressor, self._link = regressor, 0
        self.description = np.diag(_spread(robot, tuning, regressor) ** 2)
        body, random = robot.dynamics(tip=tuning.parameters["tip"]), np.random.default_rng(0)
        tip = body.model.frames[body.tip_frame].placement
        length = max(np.linalg.norm(np.diff(body.skeleton(robot.home)[1:], axis=0), axis=1).sum(), 0.1)
        size, last, weight = _LOAD_SIZE * length, regressor.last_link, regressor.weight
        moments, samples = weight.stop - weight.start, regressor.samples()

        def kilogram(size: float) -> Vector:
            load = pin.Inertia(1.0, random.normal(0, size, 3), np.diag(random.uniform(0, size**2, 3)))
            return tip.act(load).toDynamicParameters()

        def share(load: Vector) -> float:
            torque = samples[:, :, last] @ load + samples[:, :, weight] @ load[:moments]
            return float(np.sqrt(np.square(torque / tuning.effort_scale).mean(axis=0)).max())

        loads = np.array([kilogram(size) for _ in range(_LOADS)])
        block = (_LOAD / share(loads.mean(axis=0))) ** 2 * loads.T @ loads / _LOADS
        self.load = np.zeros_like(self.description)
        self.load[last, last], self.load[weight, weight] = block, block[:moments, :moments]
        self.kilogram = np.zeros(regressor.size)
        self.kilogram[last], self.kilogram[weight] = loads.mean(axis=0), loads.mean(axis=0)[:moments]
        self.heaviest = 1 / max(share(kilogram(0.0)), share(loads.mean(axis=0)) / 10)
        self._most = regressor.described[last.start] + self.heaviest
        indices = np.arange(regressor.size)
        self._positive = np.r_[
            indices[regressor.viscous.start : regressor.rotor.stop], indices[regressor.load_friction]
        ]

    def keep_positive(self, p: Vector, P: Matrix) -> None:
        """Move ``p`` in the metric of P, so that friction and rotors are not negative, and friction is no
        less at rest than in motion. Call it after ``keep_rigid``: negative friction drives a joint, and an
        estimate may be frozen as it is for as long as a change is tested.
        """
        regressor = self._regressor
        stiction = p[regressor.stribeck].reshape(len(STRIBECK_SPEEDS), -1).sum(axis=0)
        if stiction[joint := stiction.argmin()] < 0:
            curves = slice(regressor.stribeck.start + joint, regressor.stribeck.stop, len(stiction))
            _meet(p, P, curves, np.ones(len(STRIBECK_SPEEDS)), 0.0)
        for _ in self._positive:  # Meeting one constraint may break another.
            if p[i := self._positive[p[self._positive].argmin()]] > -ROUNDING or P[i, i] <= 0:
                break
            p -= P[i] * (p[i] / P[i, i])

    def keep_rigid(self, p: Vector, P: Matrix) -> None:
        """Likewise, by one plane of each kind, so that the last link is a body whose payload is no heavier
        than the arm can carry. The other links, which change slowly, take turns.
        """
        regressor, last = self._regressor, self._regressor.last_link
        self._link = (self._link + LINK_PARAMETERS) % regressor.links.stop
        for link in (slice(self._link, self._link + LINK_PARAMETERS), last):
            _meet(p, P, link, tightest_constraint(p[link]), 0.0)
        _meet(p, P, slice(last.start, last.start + 1), -np.ones(1), -self._most)
        if regressor.weight.stop > regressor.weight.start:
            mass = slice(regressor.weight.start, regressor.weight.start + 1)
            _meet(p, P, mass, -np.sign(p[mass]), -self.heaviest)


def _meet(p: Vector, P: Matrix, block: slice, row: Vector, bound: float) -> None:
    """The least change, in the metric of P, for which row . p[block] >= bound."""
    if (shortfall := row.dot(p[block]) - bound) < 0:
        direction = row.dot(P[block])
        p -= direction * (shortfall / row.dot(direction[block]))


def _spread(robot: Robot, tuning: Tuning, regressor: GearedRegressor) -> Vector:
    links = regressor.described[regressor.links].reshape(-1, LINK_PARAMETERS)
    mass = np.maximum(links[:, :1], 1e-3 * (links[:, 0].max() or 1.0))
    size = np.sqrt(np.maximum(links[:, [4, 6, 9]].sum(axis=1, keepdims=True) / (2 * mass), 1e-6))
    spread, effort = np.zeros(regressor.size), tuning.effort_scale
    spread[regressor.links] = (
        _LINK * mass * size ** np.repeat([0, 1, 2], [1, 3, 6]) / ([1] + [2] * 9)
    ).ravel()
    spread[regressor.viscous] = 2 * FRICTION * effort / robot.velocity_limit
    spread[regressor.coulomb] = FRICTION * effort
    spread[regressor.offset] = _OFFSET * effort
    spread[regressor.rotor] = _ROTOR * tuning.inertia
    spread[regressor.load_friction] = LOAD_FRICTION
    spread[regressor.stribeck].reshape(-1, robot.joints)[:] = _STICTION * effort
    spread[regressor.latency] = UNKNOWN_LATENCY
    return spread
