"""What moves a ``Plant``: rigid joints on Pinocchio's dynamics, and elastic gears before any links."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pinocchio as pin

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError, RobotError
from robodyn_control.robot import RigidBody

_SWEEPS = 200
"""A cap only: starting from the last step's friction, a few sweeps are usual."""


class Engine(ABC):
    """The true motion of rotors and links. ``advance`` replaces its arrays, and never writes into them.

    Args:
        robot: The arm as it is described.
        given: The plant's parameters.
        step: The seconds that one ``advance`` takes.
    """

    longest_step: ClassVar[float] = 0.0005
    """In s. The plant divides its period into steps of at most this."""

    def __init__(self, robot: Robot, given: Mapping[str, Any], step: float) -> None:
        self.robot, self.step = robot, step
        self.position: Vector = given["plant.start"].copy()
        """Of the rotors."""
        self.velocity: Vector = np.zeros(robot.joints)
        self.links: Engine = self
        """What moves the links. It is another engine if the gears are elastic."""
        self.has_servo = False
        """Whether the description has position actuators, which ``command_servo`` can use."""
        self.servo_torque: Vector = self.velocity
        """What they gave in the last step in which they had a target."""

    @abstractmethod
    def configure(self, given: Mapping[str, Any]) -> None:
        """Take the payload, inertias and viscous friction, at the start and after every change.

        Raises:
            ParameterError: If the engine lacks something that ``given`` asks for.
        """

    @abstractmethod
    def advance(self, torque: Vector, friction: Vector, external: Vector | float, braked: bool) -> None:
        """Move on by one step.

        Args:
            torque: On the rotors.
            friction: The bound of the dry friction on the rotors.
            external: The torque of the surroundings on the links.
            braked: Whether ``friction`` includes the brakes, which must not creep.
        """

    def command_servo(self, position: Vector | None) -> None:  # noqa: B027
        """Give the position actuators a target, or with None switch them off."""

    def touching(self) -> set[str]:
        """A sentence for each contact that acts on the arm's joints, or setting that cannot."""
        return set()

    def gear_load(self) -> Vector:
        """The torque that each gear passed to its link in the last step; zero if the engine has none."""
        return 0 * self.velocity


def loaded_body(robot: Robot, given: Mapping[str, Any], position: Vector) -> RigidBody:
    """The links as they truly are: scaled, and with the payload.

    Raises:
        RobotError: If at ``position`` some motion would have no inertia.
    """
    body = robot.dynamics()
    for joint, scale in enumerate(given["plant.inertia_scale"][body.leaders], 1):
        link = body.model.inertias[joint]
        body.model.inertias[joint] = pin.Inertia(scale * link.mass, link.lever, scale * link.inertia)
    if mass := given["plant.payload_mass"]:
        tip = body.model.frames[body.tip_frame]
        load = pin.Inertia(mass, given["plant.payload_offset"], given["plant.payload_inertia"] * np.eye(3))
        body.model.inertias[tip.parentJoint] += tip.placement.act(load)
    if np.linalg.eigvalsh(body.inertia(position) + np.diag(given["plant.rotor_inertia"]))[0] <= 0:
        raise RobotError(f"{robot.name} cannot be simulated: its inertia matrix is not positive definite")
    return body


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

    def configure(self, given: Mapping[str, Any]) -> None:
        self._body = loaded_body(self.robot, given, self.position)
        self._body.set_rotors(given["plant.rotor_inertia"])

    def advance(self, torque: Vector, friction: Vector, external: Vector | float, braked: bool) -> None:
        acceleration = self._body.acceleration(self.position, self.velocity, torque + external)
        self.velocity = self.velocity + self.step * acceleration
        self.position = self.position + self.step * self.velocity


class ElasticGears(Engine):
    """Each rotor drives its link through a damped spring, with play. Friction is on the rotor.

    Args:
        robot: The arm as it is described.
        given: The plant's parameters.
        step: The seconds that one ``advance`` takes.
        links: What moves the links. It must update their velocity first, and then their position by it.
    """

    def __init__(self, robot: Robot, given: Mapping[str, Any], step: float, links: type[Engine]) -> None:
        super().__init__(robot, given, step)
        self._stiffness: Vector = given["plant.stiffness"]
        if not self._stiffness.all():
            raise ParameterError("elastic joints need plant.stiffness on every joint")
        self._spring = loaded_body(robot, given, self.position).gravity(self.position)
        twist = self._spring / self._stiffness + np.sign(self._spring) * given["plant.backlash"] / 2
        self.links = links(robot, {**given, "plant.start": self.position - twist}, step)
        self._none: Vector = np.zeros(robot.joints)

    def configure(self, given: Mapping[str, Any]) -> None:
        if not given["plant.rotor_inertia"].all():
            raise ParameterError("elastic joints need plant.rotor_inertia on every joint")
        h, self._viscous, self._damping_time = self.step, given["plant.viscous"], given["plant.gear_damping"]
        self._play = given["plant.backlash"] / 2 if given["plant.backlash"].any() else None
        # The implicit share of the spring, which keeps a light link on a stiff gear stable.
        implicit = self._stiffness * h * (h / 2 + self._damping_time)
        self.links.configure({**given, "plant.rotor_inertia": implicit, "plant.viscous": self._none})
        self._rotor = given["plant.rotor_inertia"] + h / 2 * self._viscous + implicit

    def advance(self, torque: Vector, friction: Vector, external: Vector | float, braked: bool) -> None:
        h, links = self.step, self.links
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

    def gear_load(self) -> Vector:
        return self._spring
