"""From a URDF as it is published to a Pinocchio model of the arm alone."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pinocchio as pin
from numpy.typing import ArrayLike

from robodyn_control.arrays import Vector
from robodyn_control.errors import RobotError, one_line
from robodyn_control.files import read_bytes
from robodyn_control.parameters import suggest
from robodyn_control.robot.inertia import body_of
from robodyn_control.robot.packages import find_package

MAX_URDF_BYTES = 16 << 20
MAX_LINKS = 500
MAX_JOINTS = 64

_MOVABLE = ("revolute", "continuous", "prismatic")
_TYPES = (*_MOVABLE, "fixed", "floating", "planar")
_FIRST = "!!"
"""Sorts before any name."""
_INERTIA = ("ixx", "ixy", "ixz", "iyy", "iyz", "izz")


class Mimic(NamedTuple):
    """A joint that stands at ``multiplier`` times the position of ``leader``, plus ``offset``."""

    leader: str
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Joint:
    """A ``<joint>``. A limit that is not given is zero."""

    name: str
    type: str
    parent: str
    child: str
    leader: str
    """The joint that this one mimics."""
    lower: float
    upper: float
    velocity: float
    effort: float
    element: ET.Element

    @property
    def movable(self) -> bool:
        return self.type in _MOVABLE


def is_xacro(path: Path, root: ET.Element) -> bool:
    return path.suffix.lower() == ".xacro" or any("xacro}" in element.tag for element in root.iter())


def read_urdf(path: Path, arguments: Mapping[str, str], packages: Mapping[str, Path] | None = None) -> str:
    """The text of a URDF file, or the expansion of a xacro file. ``packages`` answers ``$(find ...)``."""
    content = read_bytes(path, MAX_URDF_BYTES, RobotError)
    root = _parse(content, str(path))
    if not is_xacro(path, root):
        return ET.tostring(root, encoding="unicode")
    from unittest.mock import patch

    import xacro
    from xacro import substitution_args

    find = cache(lambda name: str(find_package(name, path, packages or {})))
    try:
        # xacro has no hook for packages: it asks ROS, from $(find ...) and from $(eval ...).
        with (
            patch.object(substitution_args, "_eval_find", find),
            patch.dict(substitution_args._eval_dict, find=find),
        ):
            return xacro.process_file(str(path), mappings=dict(arguments)).toxml()
    except Exception as cause:  # A xacro file evaluates expressions, so it can raise anything.
        reason = one_line(cause).replace(f"{RobotError}: ", "")
        raise RobotError(f"cannot expand {path}: {reason}") from cause


def inertial_element(inertia: pin.Inertia, digits: int = 17) -> ET.Element:
    """A link's ``<inertial>``."""
    inertial = ET.Element("inertial")
    ET.SubElement(inertial, "origin", xyz=attribute_text(inertia.lever, digits), rpy="0 0 0")
    ET.SubElement(inertial, "mass", value=attribute_text(inertia.mass, digits))
    entries = (attribute_text(entry, digits) for entry in inertia.inertia[np.triu_indices(3)])
    ET.SubElement(inertial, "inertia", dict(zip(_INERTIA, entries, strict=True)))
    return inertial


def add_joint(root: ET.Element, name: str, kind: str, parent: str, child: str, origin: pin.SE3) -> ET.Element:
    """A new ``<joint>`` in a URDF's root."""
    joint = ET.SubElement(root, "joint", name=name, type=kind)
    ET.SubElement(joint, "parent", link=parent)
    ET.SubElement(joint, "child", link=child)
    rpy = attribute_text(pin.rpy.matrixToRpy(origin.rotation))
    ET.SubElement(joint, "origin", xyz=attribute_text(origin.translation), rpy=rpy)
    return joint


def displacement(travel: Vector, slides: bool) -> pin.SE3:
    """What a joint does, for its axis times its position."""
    return pin.SE3(np.eye(3), travel) if slides else pin.SE3(pin.exp3(travel), np.zeros(3))


def attribute_text(numbers: ArrayLike, digits: int = 17) -> str:
    """Numbers as XML has them. With 17 digits they stay exact, and with fewer, rounding dust goes."""
    numbers = numbers if digits == 17 else np.round(np.asarray(numbers, float), 15)
    return " ".join(repr(float(f"{number:.{digits}g}") + 0.0) for number in np.ravel(numbers))


def _parse(content: str | bytes, source: str) -> ET.Element:
    try:
        return ET.fromstring(content.lstrip())
    except (ET.ParseError, LookupError, ValueError) as cause:
        raise RobotError(f"{source} is not valid XML: {one_line(cause)}") from cause


def _attribute(parent: ET.Element, tag: str, name: str, default: str = "") -> str:
    found = parent.find(tag)
    return default if found is None else found.get(name, default)


class Urdf:
    """The tree of links and joints. Shapes and meshes play no part in the dynamics, and are ignored."""

    def __init__(self, text: str, source: str, inertia_scale: Mapping[str, float] | float = 1.0) -> None:
        self._source = source
        root = _parse(text, source)
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        if root.tag != "robot":
            raise RobotError(f"{source} is not a URDF: its root element is <{root.tag}>, not <robot>")
        self.name = root.get("name") or "robot"
        links, joints = root.findall("link"), [self._joint(element) for element in root.findall("joint")]
        if max(len(links), len(joints)) > MAX_LINKS:
            raise RobotError(f"{source} has more than the limit of {MAX_LINKS} links")
        self._once("link", [link.get("name", "") for link in links])
        self._once("joint", [joint.name for joint in joints])
        self._once("child link", [joint.child for joint in joints])
        self.joints, self._above = {j.name: j for j in joints}, {j.child: j for j in joints}
        self.independent = [joint.name for joint in joints if joint.movable and not joint.leader]
        """The movable joints that mimic no other."""
        inertials = {link.get("name", ""): link.find("inertial") for link in links}
        if any(joint.parent == "world" for joint in joints):
            inertials.setdefault("world", None)
        self.base = self._base(set(inertials))
        scales = (
            inertia_scale if isinstance(inertia_scale, Mapping) else dict.fromkeys(inertials, inertia_scale)
        )
        for name in scales.keys() - inertials.keys():
            raise RobotError(f"{source}: inertia_scale names no link '{name}'; {suggest(name, inertials)}")
        self.inertias = {
            name: self._inertia(name, own, scales.get(name, 1.0)) for name, own in inertials.items()
        }
        """Each link's own, in its frame."""

    def below(self, link: str) -> list[Joint]:
        """The joints that hang on ``link``."""
        return [joint for joint in self.joints.values() if joint.parent == link]

    def checked(self, wanted: Sequence[str]) -> list[str]:
        """``wanted``, if those joints can be controlled."""
        names = self.independent
        for name in wanted:
            if name not in names:
                raise RobotError(f"{self._source} has no independent joint '{name}'; {suggest(name, names)}")
        self._once("controlled joint", wanted)
        if not 0 < len(wanted) <= MAX_JOINTS:
            raise RobotError(
                f"{self._source} has {len(wanted)} movable joints; 1 to {MAX_JOINTS} are supported"
                + ", so list one arm's under 'joints' in a robot YAML" * bool(wanted)
            )
        return list(wanted)

    def followers(self, controlled: Sequence[str]) -> dict[str, Mimic]:
        """The mimic joints that ``controlled`` move."""
        rules = {
            name: self._mimic(joint) for name, joint in self.joints.items() if joint.movable and joint.leader
        }
        return {name: rule for name, rule in rules.items() if rule.leader in controlled and rule.multiplier}

    def model(self, controlled: Sequence[str], tip: str = "") -> pin.Model:
        """With a coordinate for each of ``controlled`` and their followers, counted from its offset.

        Other joints are locked at zero and keep their mass. The rods of a linkage come before the arm's own
        links, so that the last link is the one that carries the tool.
        """
        root, followers = ET.Element("robot", name=self.name), self.followers(controlled)
        for name, inertia in self.inertias.items():
            ET.SubElement(root, "link", name=name).append(inertial_element(inertia))
        ends = [tip, *(self.joints[name].child for name in controlled)]
        trunk = {joint.name for link in ends for joint in self.path_to(link)}
        rods = {joint.name for name in followers for joint in self.path_to(self.joints[name].child)} - trunk
        for joint in self.joints.values():
            moves, (origin, axis) = joint.name in (*controlled, *followers), self.geometry(joint)
            if moves and not any(axis):
                raise RobotError(f"{self._source}: the axis of {joint.name} is zero")
            kind = joint.type.replace("continuous", "revolute") if moves else "fixed"
            # Pinocchio takes a link's joints in the order of their names.
            name = _FIRST * (joint.name in rods) + joint.name
            copy = add_joint(root, name, kind, joint.parent, joint.child, origin)
            ET.SubElement(copy, "limit", effort="1", velocity="1")
            ET.SubElement(copy, "axis", xyz=attribute_text(axis if moves else [1, 0, 0]))
        model = pin.buildModelFromXML(ET.tostring(root, encoding="unicode"))
        for index, name in enumerate(list(model.names)):
            model.names[index] = name.removeprefix(_FIRST)
        return model

    def path_to(self, link: str) -> list[Joint]:
        """The joints from the base to ``link``."""
        path: list[Joint] = []
        while joint := self._above.get(link):
            path, link = [joint, *path], joint.parent
        return path

    def geometry(self, joint: Joint) -> tuple[pin.SE3, Vector]:
        """The joint's origin in its parent link, turned by a mimic joint's offset, and its axis."""
        origin = self._origin(joint.element, joint.name)
        if not joint.movable:
            return origin, np.zeros(3)
        axis = self._read(joint.element, "axis", {"xyz": "1 0 0"}, joint.name)
        travel = self._mimic(joint).offset * axis / (np.linalg.norm(axis) or 1.0)
        return origin * displacement(travel, joint.type == "prismatic"), axis

    def _mimic(self, joint: Joint) -> Mimic:
        """Through any followers of followers, to the joint that is free."""
        rule = Mimic(joint.name)
        for _ in self.joints:
            if not (link := self.joints.get(rule.leader)) or not link.leader:
                return rule
            factor, offset = self._read(link.element, "mimic", {"multiplier": "1", "offset": "0"}, link.name)
            rule = Mimic(link.leader, rule.multiplier * factor, rule.offset + rule.multiplier * offset)
        raise RobotError(f"{self._source}: {joint.name} mimics joints that mimic each other in a circle")

    def _origin(self, element: ET.Element, owner: str) -> pin.SE3:
        numbers = self._read(element, "origin", {"xyz": "0 0 0", "rpy": "0 0 0"}, owner)
        return pin.SE3(pin.rpy.rpyToMatrix(numbers[3:]), numbers[:3])

    def _inertia(self, link: str, inertial: ET.Element | None, scale: float) -> pin.Inertia:
        if inertial is None:
            return pin.Inertia.Zero()
        origin, (mass,) = self._origin(inertial, link), self._read(inertial, "mass", {"value": "0"}, link)
        xx, xy, xz, yy, yz, zz = scale * self._read(inertial, "inertia", dict.fromkeys(_INERTIA, "0"), link)
        inertia = origin.rotation @ [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]] @ origin.rotation.T
        return body_of(mass, origin.translation, inertia)

    def _base(self, links: set[str]) -> str:
        """The root, if ``links`` are one tree."""
        for joint in self.joints.values():
            for link in {joint.parent, joint.child} - links:
                raise RobotError(f"{self._source}: joint {joint.name} names the undeclared link '{link}'")
        if not links:
            raise RobotError(
                f"{self._source} has no links. If it is, or was made from, a xacro file that only defines a"
                " macro, give the file that calls the macro"
            )
        reached = sorted(links - self._above.keys())[:1]
        for link in reached:
            reached += [joint.child for joint in self.below(link)]
        if apart := ", ".join(sorted(links - set(reached))[:5]):
            raise RobotError(f"{self._source} is not one tree of links; not connected to the base: {apart}")
        return reached[0]

    def _joint(self, element: ET.Element) -> Joint:
        attribute = partial(_attribute, element)
        name, kind = element.get("name", ""), element.get("type", "").strip().lower()
        if kind not in _TYPES:
            raise RobotError(f"{self._source}: joint {name} has type '{kind}'; {suggest(kind, _TYPES)}")
        lower, upper, velocity, effort = (
            self._numbers(attribute("limit", limit, "0"), 1, f"the {limit} limit of {name}")[0]
            for limit in ("lower", "upper", "velocity", "effort")
        )
        links = attribute("parent", "link"), attribute("child", "link")
        return Joint(name, kind, *links, attribute("mimic", "joint"), lower, upper, velocity, effort, element)

    def _read(self, parent: ET.Element, tag: str, defaults: dict[str, str], owner: str) -> Vector:
        """The numbers in some attributes of one child element."""
        numbers = list[float]()
        for name, default in defaults.items():
            text = _attribute(parent, tag, name, default)
            numbers += self._numbers(text, len(default.split()), f"<{tag} {name}> of {owner}")
            if not all(map(math.isfinite, numbers)):
                raise RobotError(f"{self._source}: <{tag} {name}> of {owner} is not finite")
        return np.array(numbers)

    def _numbers(self, text: str, count: int, what: str) -> list[float]:
        try:
            numbers = [float(word) for word in text.split()]
        except ValueError:
            numbers = []
        if len(numbers) != count or any(map(math.isnan, numbers)):
            expected = "a number" if count == 1 else f"{count} numbers separated by spaces"
            raise RobotError(f"{self._source}: {what} must be {expected}, not '{text:.60}'")
        return numbers

    def _once(self, what: str, names: Sequence[str]) -> None:
        for name in names:
            if names.count(name) > 1:
                raise RobotError(f"{self._source}: the {what} '{name}' appears more than once")
