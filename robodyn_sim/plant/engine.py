"""What a simulator must do to move a ``Plant``. All else is the plant's, and the same for every engine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pinocchio as pin

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_control.errors import RobotError
from robodyn_control.robot import RigidBody


class Engine(ABC):
    """The true motion of rotors and links. ``advance`` replaces its arrays, and never writes into them.

    Args:
        robot: The arm as it is described.
        given: The plant's parameters.
        step: The seconds that one ``advance`` takes.
    """

    longest_step: ClassVar[float]
    """In s. The plant divides its period into steps of at most this."""

    def __init__(self, robot: Robot, given: Mapping[str, Any], step: float) -> None:
        self.robot, self.step = robot, step
        self.position: Vector = given["plant.start"].copy()
        """Of the rotors."""
        self.velocity: Vector = np.zeros(robot.joints)
        self.has_servo = False
        """Whether the description has position actuators, which ``command_servo`` can use."""
        self.servo_torque: Vector = self.velocity
        """What they gave in the last step in which they had a target."""

    @property
    def link_position(self) -> Vector:
        """The rotors', unless the gears are elastic."""
        return self.position

    @property
    def link_velocity(self) -> Vector:
        """The rotors', unless the gears are elastic."""
        return self.velocity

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

    @abstractmethod
    def gear_load(self) -> Vector:
        """The torque that each gear passed to its link in the last step."""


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
