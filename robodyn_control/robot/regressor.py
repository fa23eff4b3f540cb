"""The regressor of any arm: links, friction and rotors, linear in their parameters."""

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import LINK_PARAMETERS, WEIGHT_PARAMETERS

_LEAST_ACCELERATION = 10.0
"""Rad/s^2. Corrections put this much into qdd_r, however slowly the arm is allowed to move."""
STRIBECK_SPEEDS = np.array([0.02, 0.08])
"""Rad/s. Weighted sums of the two curves fit friction that falls off anywhere from 0.01 to 0.1 rad/s."""


class Regressor:
    """Y with torque = Y p, where p holds ten numbers for each link, then each joint's viscous friction,
    Coulomb friction, rotor inertia, constant offset, and the torque that holds it while it rests.

    An arm that supports itself does so for the load that it knows of. Its link columns then leave gravity
    out, and four more columns carry the weight of a load on the last link that it does not know of.
    """

    def __init__(self, robot: Robot, gravity_compensated: bool, further: int = 0) -> None:
        n = robot.joints
        end = LINK_PARAMETERS * robot.model.nv
        self.links = slice(0, end)
        self.last_link = slice(end - LINK_PARAMETERS, end)
        self.viscous = slice(end, end + n)
        self.coulomb = slice(end + n, end + 2 * n)
        self.rotor = slice(end + 2 * n, end + 3 * n)
        self.offset = slice(end + 3 * n, end + 4 * n)
        self.holding = slice(end + 4 * n, end + 5 * n)
        self.weight = slice(end + 5 * n, end + 5 * n + WEIGHT_PARAMETERS * gravity_compensated)
        self._robot = robot
        self._weighty = robot.dynamics()
        self._weightless = robot.dynamics(gravity=False)
        self._body = self._weightless if gravity_compensated else self._weighty
        self._compensated = gravity_compensated
        self._rest = np.zeros(n)
        self.size = self.weight.stop + further
        self._Y = np.zeros((n, self.size))
        self._Y[:, self.offset] = np.eye(n)
        flat, stride = self._Y.reshape(-1), self.size + 1
        self._diagonals = [
            flat[block.start :: stride][:n]
            for block in (self.viscous, self.coulomb, self.rotor, self.holding)
        ]

        self.described = np.zeros(self.size)
        """p of the unloaded, frictionless arm."""
        self.described[self.links] = self._body.parameters
        self.described[self.rotor] = robot.rotor_inertia

    def ordinary(self, q: Vector, qd: Vector, qdd: Vector, direction: Vector) -> Matrix:
        """Y(q, qd, qdd). ``direction`` is the sign of the sliding. The next call overwrites the result."""
        self._Y[:, self.links] = self._body.regressor(q, qd, qdd)
        return self._complete(q, qd, direction, qdd)

    def slotine_li(self, q: Vector, qd: Vector, qd_r: Vector, qdd_r: Vector, direction: Vector) -> Matrix:
        """Y with Y p = B qdd_r + C(q, qd) qd_r + E.

        C(q, a) b is symmetric and bilinear, so it is the difference of two ordinary velocity terms, those
        at (a + b) / 2 and (a - b) / 2. Y(q, qd_r, qdd_r) would not keep dB/dt - 2C skew-symmetric.
        """
        half = 0.5 * (qd - qd_r)
        whole = self._body.regressor(q, qd_r + half, qdd_r)
        np.subtract(whole, self._weightless.regressor(q, half, self._rest), out=self._Y[:, self.links])
        return self._complete(q, qd_r, direction, qdd_r)

    def samples(self, count: int = 128) -> Matrix:
        """(count, joints, parameters): Y at random states of ordinary motion, at half the limits."""
        robot, random = self._robot, np.random.default_rng(0)
        least = np.where(robot.prismatic, _LEAST_ACCELERATION / 4, _LEAST_ACCELERATION)
        velocities = random.uniform(-0.5, 0.5, (count, robot.joints)) * robot.velocity_limit
        accelerations = random.uniform(-0.5, 0.5, (count, robot.joints)) * np.maximum(
            robot.acceleration_limit, least
        )
        states = zip(robot.random_positions(count, seed=1), velocities, accelerations, strict=True)
        return np.array([self.ordinary(q, qd, qdd, np.sign(qd)).copy() for q, qd, qdd in states])

    def _complete(self, q: Vector, qd: Vector, direction: Vector, qdd: Vector) -> Matrix:
        viscous, coulomb, rotor, holding = self._diagonals
        viscous[:], coulomb[:], rotor[:], holding[:] = qd, direction, qdd, direction == 0
        if self._compensated:
            self._still = still = self._weighty.regressor(q, self._rest, self._rest)
            self._Y[:, self.weight] = still[:, self.last_link][:, :WEIGHT_PARAMETERS]
        return self._Y


class GearedRegressor(Regressor):
    """With friction as gears have it, in further columns. A joint's dry friction is

        (coulomb + load_friction |load|) sgn(qd) + sum_k stribeck_k (sgn(qd) - tanh(qd / STRIBECK_SPEEDS_k))

    where the load is the torque that the gear passes to the links. The torque is Y p - ``held``: an arm that
    supports itself holds the described weight of the links before the last, and p may differ from that.
    """

    def __init__(self, robot: Robot, gravity_compensated: bool) -> None:
        n, curves = robot.joints, len(STRIBECK_SPEEDS)
        super().__init__(robot, gravity_compensated, (1 + curves) * n + 1)
        start = self.weight.stop
        self.load_friction = slice(start, start + n)
        self.stribeck = slice(start + n, start + (1 + curves) * n)
        self.latency = self.stribeck.stop
        """The seconds by which a torque acts later than it is said to. The estimator fills its column."""
        self._own = np.tile(np.arange(n), 1 + curves), np.arange(start, self.stribeck.stop)
        self._holding = self._diagonals[-1]
        self._before_last = slice(0, self.last_link.start)
        self.load = self.held = np.zeros(n)
        """At the state of the last call to ``geared``."""

    def geared(self, q: Vector, qd: Vector, qdd: Vector, steps: Matrix, p: Vector) -> Matrix:
        """Y, with the load that ``p`` predicts. ``steps`` is sgn(qd), above each tanh(qd / speed)."""
        Y, direction = self.ordinary(q, qd, qdd, steps[0]), steps[0]
        self._holding[:] = 0
        self.load = Y[:, self.links].dot(p[self.links])
        if self._compensated:
            self.load += self._still.dot(p[self.links])
            weights = self._still[:, self._before_last]
            Y[:, self._before_last] += weights
            self.held = weights.dot(self.described[self._before_last])
        columns = direction - steps
        columns[0] = direction * np.abs(self.load)
        Y[self._own] = columns.ravel()
        return Y

    def breakaway(self, p: Vector) -> Vector:
        """The most that friction can hold under ``load``."""
        stiction = p[self.stribeck].reshape(-1, len(self.load)).sum(axis=0)
        return np.abs(p[self.coulomb] + p[self.load_friction] * np.abs(self.load)) + np.maximum(stiction, 0)
