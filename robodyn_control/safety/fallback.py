"""What takes a law's place after a fault: the torque that holds the arm up, and a reference that brakes."""

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint
from robodyn_control.tuning import INTEGRAL_GAIN, Tuning, top_speed

_MEMORY = 0.15
"""The share of the load that one ``average`` replaces: a time constant of 1.7 s, longer than most moves."""
_HARDER = 2.0
"""A fault brakes at this many times the acceleration limit of planned motion."""


class Support:
    """The description's gravity, plus ``load``: the last good estimate of what the description lacks.

    A joint that gravity cannot turn has no load. A wrong one would spin it while the controller is blind.
    """

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        self._body, self._tuning = robot.dynamics(), tuning
        self._zero = np.zeros(robot.joints)
        weights = [self._body.regressor(q, self._zero, self._zero) for q in robot.random_positions(4)]
        self._bearing = np.abs(weights).max(axis=(0, 2)) > 1e-6
        self.needed = bool(self._bearing.any()) and not tuning.parameters["gravity_compensated"]
        self.load: Vector = self._zero
        self.integral: Vector = self._zero
        """That of ``pid``, for as long as a fall-back follows the reference."""

    def integrate(self, s: Vector, dt: float) -> None:
        self.integral = self.integral - dt * INTEGRAL_GAIN * self._tuning.pace * self._tuning.damping * s

    def gravity(self, position: Vector) -> Vector:
        return self._body.gravity(position) if self.needed else self._zero

    def set_load(self, load: Vector) -> None:
        half = self._tuning.effort_limit / 2
        self.load = self._bearing * np.clip(load, -half, half)

    def average(self, surplus: Vector) -> None:
        """For a law with no model: over seconds, motion's share of the torque beyond gravity cancels."""
        self.set_load(self.load + _MEMORY * (surplus - self.load))


class Braking:
    """Each joint slows down evenly from where it is, and then holds."""

    def __init__(self, robot: Robot, position: Vector, velocity: Vector) -> None:
        self._velocity = np.clip(velocity, -top_speed(robot), top_speed(robot))
        self._acceleration = -_HARDER * robot.acceleration_limit * np.sign(self._velocity)
        self._duration = np.abs(self._velocity) / (_HARDER * robot.acceleration_limit)
        self._position = position
        self._elapsed = 0.0

    def advance(self, dt: float) -> Setpoint:
        self._elapsed += dt
        t = np.minimum(self._elapsed, self._duration)
        velocity = self._velocity + t * self._acceleration
        position = self._position + 0.5 * t * (self._velocity + velocity)
        return Setpoint(position, velocity, self._acceleration * (self._elapsed < self._duration))
