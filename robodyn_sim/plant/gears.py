"""Elastic gears with play, between the rotors and the links of any engine."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError
from robodyn_sim.plant.engine import Engine, loaded_body


class ElasticGears(Engine):
    """Each rotor drives its link through a damped spring, with play. Friction is on the rotor.

    Args:
        robot: The arm as it is described.
        given: The plant's parameters.
        step: The seconds that one ``advance`` takes.
        links: What moves the links. It must update their velocity first, and then their position by it.
    """

    longest_step = 0.0005

    def __init__(self, robot: Robot, given: Mapping[str, Any], step: float, links: type[Engine]) -> None:
        super().__init__(robot, given, step)
        self._stiffness: Vector = given["plant.stiffness"]
        if not self._stiffness.all():
            raise ParameterError("elastic joints need plant.stiffness on every joint")
        self._spring = loaded_body(robot, given, self.position).gravity(self.position)
        twist = self._spring / self._stiffness + np.sign(self._spring) * given["plant.backlash"] / 2
        self._links = links(robot, {**given, "plant.start": self.position - twist}, step)
        self._none: Vector = np.zeros(robot.joints)

    @property
    def link_position(self) -> Vector:
        return self._links.position

    @property
    def link_velocity(self) -> Vector:
        return self._links.velocity

    def configure(self, given: Mapping[str, Any]) -> None:
        if not given["plant.rotor_inertia"].all():
            raise ParameterError("elastic joints need plant.rotor_inertia on every joint")
        h, self._viscous, self._damping_time = self.step, given["plant.viscous"], given["plant.gear_damping"]
        self._play = given["plant.backlash"] / 2 if given["plant.backlash"].any() else None
        # The implicit share of the spring, which keeps a light link on a stiff gear stable.
        implicit = self._stiffness * h * (h / 2 + self._damping_time)
        self._links.configure({**given, "plant.rotor_inertia": implicit, "plant.viscous": self._none})
        self._rotor = given["plant.rotor_inertia"] + h / 2 * self._viscous + implicit

    def advance(self, torque: Vector, friction: Vector, external: Vector | float, braked: bool) -> None:
        h, links = self.step, self._links
        twist = self.position - links.position
        strain = twist + self._damping_time * (self.velocity - links.velocity)
        if self._play is not None:
            # Teeth push only while they touch, and never pull.
            side = np.sign(twist)
            pressed = side * np.maximum(side * strain - self._play, 0) * (side * twist > self._play)
            strain = np.where(self._play > 0, pressed, strain)
        self._spring = spring = self._stiffness * strain
        links.advance(spring, self._none, external, False)
        free = self.velocity + h * (torque - spring - self._viscous * self.velocity) / self._rotor
        self.velocity = np.sign(free) * np.maximum(np.abs(free) - h * friction / self._rotor, 0)
        self.position = self.position + h * self.velocity

    def touching(self) -> set[str]:
        return self._links.touching()

    def gear_load(self) -> Vector:
        return self._spring
