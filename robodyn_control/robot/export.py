"""Identified inertias and friction, written into the robot's own URDF. ``export_mjcf`` writes an MJCF.

A user's file is edited as a DOM, which keeps its comments and its namespaces' prefixes.
"""

import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.dom import minidom

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Vector
from robodyn_control.robot.description import Robot
from robodyn_control.robot.urdf import attribute_text, inertial, is_xacro, xml


@dataclass(frozen=True)
class Identified:
    """An arm in the terms that descriptions have.

    Attributes:
        inertias: Each link's own, in its frame.
        rotor: Each joint's, in kg m^2.
        viscous: Each joint's, in Nm s/rad. None if friction was not learnt.
        coulomb: Likewise, in Nm.
    """

    inertias: dict[str, pin.Inertia]
    rotor: Vector
    viscous: Vector | None
    coulomb: Vector | None

    def changed_links(self, robot: Robot) -> dict[str, pin.Inertia]:
        """Those whose inertia is not what the robot's file says."""
        published = robot.mechanism.inertias
        return {
            name: link
            for name, link in self.inertias.items()
            if not np.allclose(link.toDynamicParameters(), published[name].toDynamicParameters(), 1e-7, 1e-12)
        }


def to_urdf(robot: Robot, identified: Identified, source: Path) -> bytes:
    """The robot's URDF with other ``<inertial>`` and ``<dynamics>`` elements, and all else as it was.

    Args:
        robot: The description.
        identified: What to write.
        source: The file that it was read from. A xacro file is expanded, and an MJCF gives only its links.

    Returns:
        The content of the file.
    """
    plain = robot.mjcf is None and not is_xacro(source, ET.fromstring(source.read_bytes().lstrip()))
    document = minidom.parseString(source.read_bytes().lstrip() if plain else robot.urdf)
    links, joints = (by_name(children(document.documentElement, tag)) for tag in ("link", "joint"))
    for name, inertia in identified.changed_links(robot).items():
        put(links[name], inertial(inertia))
    for i, name in enumerate(robot.joint_names):
        if identified.viscous is not None and identified.coulomb is not None:
            dynamics = children(joints[name], "dynamics") or [put(joints[name], xml("dynamics"))]
            set_attributes(dynamics[0], damping=identified.viscous[i], friction=identified.coulomb[i])
        if robot.mjcf:  # It has no velocity limit, and programs take a URDF's zero at its word.
            limit = children(joints[name], "limit")[0]
            set_attributes(limit, velocity=robot.velocity_limit[i], effort=robot.effort_limit[i])
    return document.toprettyxml("  ", encoding="utf-8") if robot.mjcf else content_of(document)


def children(parent: Any, tag: str) -> list[Any]:
    """The elements of that name directly in a DOM element."""
    return [
        node for node in parent.childNodes if node.nodeType == node.ELEMENT_NODE and node.localName == tag
    ]


def by_name(elements: Any) -> dict[str, Any]:
    return {element.getAttribute("name"): element for element in elements}


def put(parent: Any, element: ET.Element) -> Any:
    """Put ``element`` in place of its namesake in a DOM element, or else first, indented like the others."""
    document, first = parent.ownerDocument, parent.firstChild
    indent = first.data if first and first.nodeType == first.TEXT_NODE and not first.data.strip() else ""
    if len(element) and indent:
        element.text, element[-1].tail = indent + "  ", indent
        for child in element[:-1]:
            child.tail = element.text
    node = dom_element(element)
    if old := children(parent, element.tag):
        parent.replaceChild(node, old[0])
    else:
        parent.insertBefore(document.createTextNode(indent), parent.insertBefore(node, first))
    return node


def dom_element(element: ET.Element) -> Any:
    return minidom.parseString(ET.tostring(element)).documentElement


def set_attributes(element: Any, **values: Any) -> None:
    """Of a DOM element. They may be numbers."""
    for name, value in values.items():
        element.setAttribute(name, attribute_text(value))


def content_of(document: Any) -> bytes:
    """With the comments around the root element each on their own lines."""
    parts = ['<?xml version="1.0" encoding="utf-8"?>', *(node.toxml() for node in document.childNodes), ""]
    return "\n".join(parts).encode()
