"""The default engine, on Pinocchio's dynamics. Friction truly sticks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_sim.plant.engine import Engine, loaded_body

_SWEEPS = 200
"""A cap only: starting from the last step's friction, a few sweeps are usual."""


class RigidEngine(Engine):
    """A midpoint rule, of second order while every joint slides.

    Dry friction is solved, not smoothed: over each step it is the torque within its bound that brings
    the joint nearest to rest. A joint that it can stop therefore stays exactly still.
    """

    longest_step = 0.001

    def __init__(self, robot: Robot, given: Mapping[str, Any], step: float) -> None:
        super().__init__(robot, given, step)
        self._acceleration = self._friction = self._torque = self.velocity

    def configure(self, given: Mapping[str, Any]) -> None:
        self._body, self._viscous = loaded_body(self.robot, given, self.position), given["plant.viscous"]
        self._rotor = given["plant.rotor_inertia"]
        # Half a step of viscous friction acts like inertia, which makes the rule stable for any damping.
        self._body.set_rotors(self._rotor + self.step / 2 * self._viscous)

    def advance(self, torque: Vector, friction: Vector, external: Vector | float, braked: bool) -> None:
        h, v = self.step, self.velocity
        direction = np.sign(v)
        acting = friction * direction
        middle = self.position + h / 2 * v
        drive = torque + external - self._viscous * v - acting
        after = v + h * self._body.acceleration(middle, v + h / 2 * self._acceleration, drive)
        if np.count_nonzero(after * direction > 0) < len(v):
            after, acting = self._stick(middle, after, acting, friction)
        self.position = middle + h / 2 * after
        self.velocity, self._acceleration = after, (after - v) / h
        self._friction, self._torque = acting, torque

    def gear_load(self) -> Vector:
        return (
            self._torque - self._friction - self._viscous * self.velocity - self._rotor * self._acceleration
        )

    def _stick(
        self, position: Vector, after: Vector, assumed: Vector, coulomb: Vector
    ) -> tuple[Vector, Vector]:
        """Projected Gauss-Seidel on the friction torques, from those of the previous step."""
        mobility = self.step * self._body.mobility(position)
        start = np.minimum(np.maximum(self._friction, -coulomb), coulomb)
        speeds = (after + mobility @ (assumed - start)).tolist()
        friction, rows, bounds = start.tolist(), mobility.tolist(), coulomb.tolist()
        for _ in range(_SWEEPS):
            largest = 0.0
            for i, row in enumerate(rows):
                wanted = min(max(friction[i] + speeds[i] / row[i], -bounds[i]), bounds[i])
                if change := wanted - friction[i]:
                    friction[i] = wanted
                    speeds = [speed - entry * change for speed, entry in zip(speeds, row, strict=True)]
                    largest = max(largest, abs(row[i] * change))
            if largest < 1e-9:
                break
        solved = np.array(friction)
        return np.where(np.abs(solved) < coulomb, 0.0, speeds), solved


class FreeLinks(Engine):
    """Links with no friction, by the semi-implicit Euler rule that ``ElasticGears`` needs of them."""

    longest_step = 0.0005

    def configure(self, given: Mapping[str, Any]) -> None:
        self._body = loaded_body(self.robot, given, self.position)
        self._body.set_rotors(given["plant.rotor_inertia"])

    def advance(self, torque: Vector, friction: Vector, external: Vector | float, braked: bool) -> None:
        acceleration = self._body.acceleration(self.position, self.velocity, torque + external)
        self.velocity, self._torque = self.velocity + self.step * acceleration, torque
        self.position = self.position + self.step * self.velocity

    def gear_load(self) -> Vector:
        return self._torque
