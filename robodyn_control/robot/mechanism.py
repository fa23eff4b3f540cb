"""A tree of links and joints, whatever file it came from, and its Pinocchio model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Vector
from robodyn_control.errors import RobotError
from robodyn_control.parameters import suggest

MAX_LINKS = 500
MAX_JOINTS = 64
MOVABLE = ("revolute", "continuous", "prismatic")


class Mimic(NamedTuple):
    """A joint that stands at ``multiplier`` times the position of ``leader``, plus ``offset``."""

    leader: str
    multiplier: float = 1.0
    offset: float = 0.0

    def through(self, other: "Mimic") -> "Mimic":
        """The same joint's rule, if its leader follows ``other``."""
        _, factor, offset = self
        return Mimic(other.leader, factor * other.multiplier, offset + factor * other.offset)


@dataclass(frozen=True, eq=False)
class Joint:
    """As in a URDF, with a unit axis, and the further type ``locked``. A limit that is not given is zero."""

    name: str
    type: str
    parent: str
    child: str
    origin: pin.SE3
    axis: Vector = field(default_factory=lambda: np.zeros(3))
    lower: float = 0.0
    upper: float = 0.0
    effort: float = 0.0
    velocity: float = 0.0
    mimic: Mimic | None = None

    @property
    def movable(self) -> bool:
        return self.type in MOVABLE

    def at(self, position: float) -> pin.SE3:
        """The child link in its parent's frame."""
        if self.type == "prismatic":
            return self.origin * pin.SE3(np.eye(3), position * self.axis)
        return self.origin * pin.SE3(pin.exp3(position * self.axis), np.zeros(3))


class Mechanism:
    """``links`` are names, each with its own inertia in its frame. They must be one tree."""

    def __init__(self, name: str, links: Sequence[tuple[str, pin.Inertia]], joints: Sequence[Joint]) -> None:
        if max(len(links), len(joints)) > MAX_LINKS:
            raise RobotError(f"it has more than the limit of {MAX_LINKS} links")
        _once("link", [link for link, _ in links])
        _once("joint", [joint.name for joint in joints])
        _once("child link", [joint.child for joint in joints])
        self.name, self.inertias, self.joints = name, dict(links), {joint.name: joint for joint in joints}
        self._above = {joint.child: joint for joint in joints}
        for joint in joints:
            for link in {joint.parent, joint.child} - self.inertias.keys():
                raise RobotError(f"joint {joint.name} names the undeclared link '{link}'")
        reached = sorted(self.inertias.keys() - self._above.keys())[:1]
        for link in reached:
            reached += [joint.child for joint in self.below(link)]
        if apart := ", ".join(sorted(self.inertias.keys() - set(reached))[:5]):
            raise RobotError(f"it is not one tree of links; not connected to the base: {apart}")
        self.base = reached[0]
        self.independent = [joint.name for joint in joints if joint.movable and not joint.mimic]
        self.followers = {joint.name: joint.mimic for joint in joints if joint.movable and joint.mimic}
        self.locked = [joint.name for joint in joints if joint.type not in (*MOVABLE, "fixed")]

    def below(self, link: str) -> list[Joint]:
        """The joints that hang on ``link``."""
        return [joint for joint in self.joints.values() if joint.parent == link]

    def path_to(self, link: str) -> list[Joint]:
        """The joints from the base to ``link``."""
        path: list[Joint] = []
        while joint := self._above.get(link):
            path, link = [joint, *path], joint.parent
        return path

    def reduced(self, controlled: Sequence[str], pose: Mapping[str, float]) -> "Mechanism":
        """In which only ``controlled`` and their followers move. The others lock at ``pose``, or at zero."""
        for name in (name for name in controlled if name not in self.independent):
            raise RobotError(f"it has no independent joint '{name}'; {suggest(name, self.independent)}")
        _once("controlled joint", controlled)
        if not 0 < len(controlled) <= MAX_JOINTS:
            raise RobotError(
                f"it has {len(controlled)} movable joints; 1 to {MAX_JOINTS} are supported"
                + ", so list one arm's under 'joints' in a robot YAML" * bool(controlled)
            )
        joints = dict(self.joints)
        for name, joint in ((name, joint) for name, joint in self.joints.items() if joint.movable):
            rule = self._rule(name)
            if rule.leader not in controlled or not rule.multiplier:
                joints[name] = replace(joint, type="locked", origin=joint.at(pose.get(name, rule.offset)))
            elif not joint.axis.any():
                raise RobotError(f"the axis of {name} is zero")
            elif joint.mimic:
                joints[name] = replace(joint, mimic=rule)
        return Mechanism(self.name, list(self.inertias.items()), list(joints.values()))

    def model(self, inertias: Mapping[str, pin.Inertia], tip: str = "") -> pin.Model:
        """With a frame for each link, and a coordinate for each movable joint, counted from any offset.

        The rods of a linkage come before the arm's own links, so that the last link carries the tool.
        """
        ends = [tip, *(self.joints[name].child for name in self.independent)]
        trunk = {joint for link in ends for joint in self.path_to(link)}
        rods = {joint for name in self.followers for joint in self.path_to(self.joints[name].child)} - trunk
        model = pin.Model()

        def add(link: str, mover: int, placement: pin.SE3, above: int) -> None:
            model.appendBodyToJoint(mover, inertias[link], placement)
            frame = model.addBodyFrame(link, mover, placement, above)
            for joint in sorted(self.below(link), key=lambda joint: (joint not in rods, joint.name)):
                if joint.movable:
                    origin = placement * joint.at(joint.mimic.offset if joint.mimic else 0.0)
                    index = model.addJoint(mover, _joint_model(joint), origin, joint.name)
                    add(joint.child, index, pin.SE3.Identity(), frame)
                else:
                    add(joint.child, mover, placement * joint.origin, frame)

        add(self.base, 0, pin.SE3.Identity(), 0)
        return model

    def _rule(self, name: str) -> Mimic:
        """Through any followers of followers, to the joint that is free."""
        rule = Mimic(name)
        for _ in self.joints:
            if rule.leader not in self.followers:
                return rule
            rule = rule.through(self.followers[rule.leader])
        raise RobotError(f"{name} mimics joints that mimic each other in a circle")


def _joint_model(joint: Joint) -> pin.JointModel:
    """Those along x, y and z are the faster ones."""
    slides = joint.type == "prismatic"
    if joint.axis.max() == np.abs(joint.axis).sum():
        return getattr(pin, f"JointModel{'P' if slides else 'R'}{'XYZ'[joint.axis.argmax()]}")()
    return (pin.JointModelPrismaticUnaligned if slides else pin.JointModelRevoluteUnaligned)(*joint.axis)


def _once(what: str, names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise RobotError(f"the {what} '{name}' appears more than once")
