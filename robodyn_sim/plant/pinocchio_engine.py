"""The default engines, on Pinocchio's dynamics: rigid joints, or elastic gears. Friction truly sticks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pinocchio as pin

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError
from robodyn_sim.plant.engine import Engine, loaded_model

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
        if given["plant.backlash"].any():
            raise ParameterError("plant.backlash needs elastic gears: set plant.stiffness too")
        self._model = loaded_model(self.robot, given, self.position)
        self._data, self._viscous = self._model.createData(), given["plant.viscous"]
        self._rotor = given["plant.rotor_inertia"]
        # Half a step of viscous friction acts like inertia, which makes the rule stable for any damping.
        self._model.armature = self._rotor + self.step / 2 * self._viscous

    def advance(self, torque: Vector, friction: Vector, external: Vector | float, braked: bool) -> None:
        h, v = self.step, self.velocity
        direction = np.sign(v)
        acting = friction * direction
        middle = self.position + h / 2 * v
        drive = torque + external - self._viscous * v - acting
        after = v + h * pin.aba(self._model, self._data, middle, v + h / 2 * self._acceleration, drive)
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
        upper = np.triu(np.atleast_2d(pin.computeMinverse(self._model, self._data, position)))
        mobility = self.step * (upper + upper.T - np.diag(upper.diagonal()))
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


class ElasticEngine(Engine):
    """Each rotor drives its link through a damped spring, with play. Friction is on the rotor."""

    longest_step = 0.0005

    def __init__(self, robot: Robot, given: Mapping[str, Any], step: float) -> None:
        super().__init__(robot, given, step)
        self._stiffness: Vector = given["plant.stiffness"]
        model = loaded_model(robot, given, self.position)
        self._spring = pin.computeGeneralizedGravity(model, model.createData(), self.position).copy()
        twist = self._spring / self._stiffness + np.sign(self._spring) * given["plant.backlash"] / 2
        self._link, self._link_velocity = self.position - twist, self.velocity

    @property
    def link_position(self) -> Vector:
        return self._link

    @property
    def link_velocity(self) -> Vector:
        return self._link_velocity

    def configure(self, given: Mapping[str, Any]) -> None:
        if not (self._stiffness.all() and given["plant.rotor_inertia"].all()):
            raise ParameterError("elastic joints need plant.stiffness and plant.rotor_inertia on every joint")
        h = self.step
        self._model = loaded_model(self.robot, given, self.position)
        self._data, self._viscous = self._model.createData(), given["plant.viscous"]
        self._damping_time = given["plant.gear_damping"]
        self._play = given["plant.backlash"] / 2 if given["plant.backlash"].any() else None
        # The implicit share of the spring, which keeps a light link on a stiff gear stable.
        self._model.armature = self._stiffness * h * (h / 2 + self._damping_time)
        self._rotor = given["plant.rotor_inertia"] + h / 2 * self._viscous + self._model.armature

    def advance(self, torque: Vector, friction: Vector, external: Vector | float, braked: bool) -> None:
        h, link = self.step, self._link
        twist = self.position - link
        strain = twist + self._damping_time * (self.velocity - self._link_velocity)
        if self._play is not None:
            # Teeth push only while they touch, and never pull.
            side = np.sign(twist)
            pressed = side * np.maximum(side * strain - self._play, 0) * (side * twist > self._play)
            strain = np.where(self._play > 0, pressed, strain)
        self._spring = spring = self._stiffness * strain
        self._link_velocity = self._link_velocity + h * pin.aba(
            self._model, self._data, link, self._link_velocity, spring + external
        )
        free = self.velocity + h * (torque - spring - self._viscous * self.velocity) / self._rotor
        self.velocity = np.sign(free) * np.maximum(np.abs(free) - h * friction / self._rotor, 0)
        self.position, self._link = self.position + h * self.velocity, link + h * self._link_velocity

    def gear_load(self) -> Vector:
        return self._spring
