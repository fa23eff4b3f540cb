"""A ``Mechanism`` from a URDF as it is published, and a URDF from any mechanism."""

import xml.etree.ElementTree as ET
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Vector
from robodyn_control.errors import RobotError, one_line
from robodyn_control.files import read_bytes
from robodyn_control.parameters import suggest
from robodyn_control.robot.inertia import body_of
from robodyn_control.robot.mechanism import MOVABLE, Joint, Mechanism, Mimic
from robodyn_control.robot.packages import find_package

MAX_URDF_BYTES = 16 << 20
DIGITS = 9
"""Of a number that is written: few enough to read, and enough for a thin body to stay possible."""

_TYPES = (*MOVABLE, "fixed", "floating", "planar")
_LIMITS = ("lower", "upper", "effort", "velocity")
_INERTIA = ("ixx", "ixy", "ixz", "iyy", "iyz", "izz")


def is_xacro(path: Path, root: ET.Element) -> bool:
    return path.suffix.lower() == ".xacro" or any("xacro}" in element.tag for element in root.iter())


def read_urdf(path: Path, arguments: Mapping[str, str], packages: Mapping[str, Path]) -> str:
    """The text of a URDF file, or the expansion of a xacro file. ``packages`` answers ``$(find ...)``."""
    root = _parse(read_bytes(path, MAX_URDF_BYTES, RobotError), str(path))
    if not is_xacro(path, root):
        return ET.tostring(root, encoding="unicode")
    from unittest.mock import patch

    import xacro
    from xacro import substitution_args

    find = cache(lambda name: str(find_package(name, path, packages)))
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


def parse_urdf(text: str) -> Mechanism:
    """Shapes and meshes play no part in the dynamics, and are ignored."""
    root = _parse(text, "it")
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "robot":
        raise RobotError(f"it is not a URDF: its root element is <{root.tag}>, not <robot>")
    joints = [_joint(element) for element in root.findall("joint")]
    links = [(element.get("name", ""), _inertia(element)) for element in root.findall("link")]
    if not links:
        raise RobotError(
            "it has no links. If it is, or was made from, a xacro file that only defines a macro, give the"
            " file that calls the macro"
        )
    if "world" not in dict(links) and any(joint.parent == "world" for joint in joints):
        links.append(("world", pin.Inertia.Zero()))
    return Mechanism(root.get("name") or "robot", links, joints)


def urdf_text(mechanism: Mechanism) -> str:
    """With no shapes, and with its locked joints fixed."""
    root = xml("robot", name=mechanism.name)
    root.extend(xml("link", inertial(body), name=name) for name, body in mechanism.inertias.items())
    for name, joint in mechanism.joints.items():
        origin = xml("origin", xyz=joint.origin.translation, rpy=pin.rpy.matrixToRpy(joint.origin.rotation))
        parts = [xml("parent", link=joint.parent), xml("child", link=joint.child), origin]
        if joint.movable:
            parts += [xml("axis", xyz=joint.axis), xml("limit", **{k: getattr(joint, k) for k in _LIMITS})]
        if rule := mechanism.followers.get(name):
            parts.append(xml("mimic", joint=rule.leader, multiplier=rule.multiplier, offset=rule.offset))
        root.append(xml("joint", *parts, name=name, type=joint.type if joint.movable else "fixed"))
    return ET.tostring(root, encoding="unicode")


def inertial(body: pin.Inertia) -> ET.Element:
    """A link's ``<inertial>``."""
    inertia = xml("inertia", **dict(zip(_INERTIA, body.inertia[np.triu_indices(3)], strict=True)))
    return xml("inertial", xml("origin", xyz=body.lever, rpy="0 0 0"), xml("mass", value=body.mass), inertia)


def xml(tag: str, /, *children: ET.Element, **attributes: Any) -> ET.Element:
    """A new element. Its attributes may be numbers."""
    element = ET.Element(tag, {name: attribute_text(value) for name, value in attributes.items()})
    element.extend(children)
    return element


def attribute_text(value: Any) -> str:
    """Text as it is, and numbers as XML has them, without rounding dust."""
    if isinstance(value, str):
        return value
    return " ".join(repr(float(f"{number:.{DIGITS}g}") + 0.0) for number in np.ravel(value).round(15))


def _parse(content: str | bytes, source: str) -> ET.Element:
    try:
        return ET.fromstring(content.lstrip())
    except (ET.ParseError, LookupError, ValueError) as cause:
        raise RobotError(f"{source} is not valid XML: {one_line(cause)}") from cause


def _joint(element: ET.Element) -> Joint:
    name, kind = element.get("name", ""), element.get("type", "").strip().lower()
    if kind not in _TYPES:
        raise RobotError(f"joint {name} has type '{kind}'; {suggest(kind, _TYPES)}")
    parent, child = _text(element, "parent", "link"), _text(element, "child", "link")
    if kind not in MOVABLE:
        return Joint(name, kind, parent, child, _origin(element, "origin"))
    axis, mimic = _numbers(element, "axis", xyz="1 0 0"), None
    if leader := _text(element, "mimic", "joint"):
        mimic = Mimic(leader, *_numbers(element, "mimic", multiplier="1", offset="0"))
    lower, upper, effort, velocity = _numbers(element, "limit", **dict.fromkeys(_LIMITS, "0"))
    origin, axis = _origin(element, "origin"), axis / (np.linalg.norm(axis) or 1.0)
    return Joint(name, kind, parent, child, origin, axis, lower, upper, effort, velocity, mimic)


def _inertia(link: ET.Element) -> pin.Inertia:
    origin, (mass,) = _origin(link, "inertial/origin"), _numbers(link, "inertial/mass", value="0")
    xx, xy, xz, yy, yz, zz = _numbers(link, "inertial/inertia", **dict.fromkeys(_INERTIA, "0"))
    inertia = origin.rotation @ [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]] @ origin.rotation.T
    return body_of(mass, origin.translation, inertia)


def _origin(owner: ET.Element, path: str) -> pin.SE3:
    numbers = _numbers(owner, path, xyz="0 0 0", rpy="0 0 0")
    return pin.SE3(pin.rpy.rpyToMatrix(numbers[3:]), numbers[:3])


def _text(owner: ET.Element, path: str, attribute: str, default: str = "") -> str:
    found = owner.find(path)
    return default if found is None else found.get(attribute, default)


def _numbers(owner: ET.Element, path: str, **defaults: str) -> Vector:
    """Those in some attributes of one element in a link or a joint. Only a limit may be infinite."""
    found: list[float] = []
    for attribute, default in defaults.items():
        text, count = _text(owner, path, attribute, default), len(default.split())
        what = f"<{path.rpartition('/')[2]} {attribute}> of {owner.get('name', '')}"
        try:
            numbers = [float(word) for word in text.split()]
        except ValueError:
            numbers = []
        if len(numbers) != count or np.isnan(numbers).any():
            expected = "a number" if count == 1 else f"{count} numbers separated by spaces"
            raise RobotError(f"{what} must be {expected}, not '{text:.60}'")
        if path != "limit" and np.isinf(numbers).any():
            raise RobotError(f"{what} is not finite")
        found += numbers
    return np.array(found)
