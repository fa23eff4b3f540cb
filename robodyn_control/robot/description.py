"""What the controller may know of a robot: its description, with no payload and no friction."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import RobotError
from robodyn_control.parameters import suggest
from robodyn_control.robot.dynamics import RigidBody, rigid_body
from robodyn_control.robot.inertia import GRAVITY, scaled
from robodyn_control.robot.mechanism import Mechanism, Mimic


class Mjcf(NamedTuple):
    """What an MJCF file says beyond the links. Its friction is for the simulator, and never for a law."""

    path: Path
    gravity: Vector
    damping: Vector
    friction: Vector
    geared: bool
    """Whether any actuator has a rotor or damping of its own."""


@dataclass(frozen=True, eq=False)
class Robot:
    """The controlled joints, in the order of the chain. Every array has one entry for each."""

    name: str
    joint_names: list[str]
    lower: Vector
    """-inf for a continuous joint, as ``upper`` is +inf."""
    upper: Vector
    velocity_limit: Vector
    acceleration_limit: Vector
    effort_limit: Vector
    """Zero where the description has neither a limit nor the inertias to estimate one from."""
    rated_effort: Vector
    """The effort limit, lowered where it is far beyond any drive for such an arm. Gains scale with this."""
    rotor_inertia: Vector
    """As the robot's YAML gives it, or else a low estimate from the effort limit."""
    continuous: Mask
    prismatic: Mask
    home: Vector
    tip: str
    urdf: str = field(repr=False)
    """As published, with xacro expanded; or made from the MJCF."""
    mechanism: Mechanism = field(repr=False, kw_only=True)
    """The links as published, with every joint locked that is not the arm's."""
    model: pin.Model = field(repr=False)
    """It also has a joint for each of the ``followers``, so compute with ``dynamics()``."""
    parameters: dict[str, Any]
    """The ``parameters`` of the robot's YAML."""
    massless_links: list[str]
    notes: list[str]
    """What loading locked, assumed or found impossible."""
    bundled: bool = False
    mjcf: Mjcf | None = field(default=None, kw_only=True)
    """Set if the description is an MJCF file."""
    velocity_stated: Mask | bool = False
    """Where the URDF or the YAML gives the limit. Elsewhere it is only assumed."""
    acceleration_stated: Mask | bool = False
    effort_stated: Mask | bool = False
    mass_scale: float = 1.0
    """The factor on the URDF's masses and inertias that ``model`` already has."""
    inertias: dict[str, pin.Inertia] = field(default_factory=dict, repr=False, kw_only=True)
    """Each link's own, in its frame, as ``model`` has it."""
    oversized_links: list[str] = field(default_factory=list, kw_only=True)
    """Those whose inertia seems to be in another unit."""
    chains: list[list[str]] = field(default_factory=list, kw_only=True)
    """The arms to choose from, if there are several and no joints were picked. All are then controlled."""

    @property
    def followers(self) -> dict[str, Mimic]:
        """The mimic joints that a controlled joint moves."""
        return self.mechanism.followers

    @property
    def joints(self) -> int:
        """The number of controlled joints."""
        return len(self.joint_names)

    def dynamics(self, gravity: bool = True, tip: str = "") -> RigidBody:
        """The links' dynamics and kinematics.

        Args:
            gravity: False for an arm that adds the gravity torque itself.
            tip: The link that counts as the tip; by default the robot's own.

        Returns:
            A copy of its own, so that each thread can have one.

        Raises:
            RobotError: ``tip`` is not a link.
        """
        model = self.model.copy()
        if not gravity:
            model.gravity = pin.Motion.Zero()
        if (tip := tip or self.tip) not in self.inertias:
            raise RobotError(f"the tip '{tip}' is not a link of {self.name}; {suggest(tip, self.inertias)}")
        rules = (self.followers.get(name, Mimic(name)) for name in list(model.names)[1:])
        gearing = [rule.multiplier * (np.array(self.joint_names) == rule.leader) for rule in rules]
        return rigid_body(model, tip, np.array(gearing))

    def changed(
        self,
        base_rpy: Sequence[float] | Vector | None = None,
        mass_scale: float | None = None,
        payload: pin.Inertia | None = None,
    ) -> "Robot":
        """A copy with other dynamics, and the same limits.

        Args:
            base_rpy: How the base is mounted, in rad.
            mass_scale: The factor on the URDF's masses and inertias.
            payload: A load to add, in the tip's frame.

        Returns:
            The copy.
        """
        model, inertias = self.model.copy(), dict(self.inertias)
        if base_rpy is not None:
            model.gravity.linear = pin.rpy.rpyToMatrix(np.array(base_rpy, float)).T @ [0, 0, -GRAVITY]
        if mass_scale is not None:
            factor = mass_scale / self.mass_scale
            for index, link in enumerate(list(model.inertias)):
                model.inertias[index] = scaled(link, factor)
            inertias = {name: scaled(link, factor) for name, link in inertias.items()}
        if payload is not None:
            frame = model.frames[self.dynamics().tip_frame]
            model.appendBodyToJoint(frame.parentJoint, payload, frame.placement)
            inertias[self.tip] = inertias[self.tip] + payload
        return replace(self, model=model, inertias=inertias, mass_scale=mass_scale or self.mass_scale)

    def require_inertias(self, job: str, remedy: str = "add <inertial> elements to the URDF") -> None:
        """Refuse a description that has links with no mass, or with inertias in another unit.

        Args:
            job: What needs the inertias, for the message.
            remedy: What the user can do, for the message.

        Raises:
            RobotError: There are ``massless_links``, or ``oversized_links`` that the motors could not move.
        """
        if self.massless_links:
            links = ", ".join(self.massless_links)
            raise RobotError(f"{job} needs inertias, and {self.name} has none for {links}: {remedy}")
        if self.oversized_links:
            needs = np.diagonal(self.dynamics().inertia(self.home)) * self.acceleration_limit
            if np.any((needs > 3 * self.effort_limit) & self.effort_stated):
                cure = next(note for note in self.notes if "inertia_scale" in note)
                raise RobotError(
                    f"no motor of {self.name} could move {', '.join(self.oversized_links)}: {cure}"
                )

    def workspace(self) -> tuple[Vector, Vector]:
        """The position limits, cut to one turn about ``home``, or to a metre for an endless slide."""
        half = np.where(self.prismatic & np.isinf(self.upper - self.lower), 0.5, np.pi)
        return np.maximum(self.lower, self.home - half), np.minimum(self.upper, self.home + half)

    def random_positions(self, count: int, seed: int = 0) -> Matrix:
        """Draw poses uniformly from ``workspace``.

        Args:
            count: How many.
            seed: The same seed gives the same poses.

        Returns:
            (count, joints).
        """
        return np.random.default_rng(seed).uniform(*self.workspace(), (count, self.joints))
