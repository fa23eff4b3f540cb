"""Identified inertias, rotors and friction as an MJCF: in the robot's own, or in one made from its URDF."""

import os
import xml.etree.ElementTree as ET
from pathlib import Path
from typing import Any
from xml.dom import minidom

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix
from robodyn_control.errors import one_line
from robodyn_control.robot.description import Robot
from robodyn_control.robot.export import DIGITS, Identified, children, content_of, put, set_numbers
from robodyn_control.robot.inertia import solid
from robodyn_control.robot.masses import LINK_RADIUS, arm_size
from robodyn_control.robot.mjcf import compile_mjcf
from robodyn_control.robot.urdf import Urdf, attribute_text

RIGID_TIE = (0.9999, 0.9999, 0.001)
"""The ``solimp`` of a mimic joint: the hardest that MuJoCo allows. With its default, a linkage sags."""
_ASSET_FOLDERS = {"mesh": "meshdir", "hfield": "meshdir", "skin": "meshdir", "texture": "texturedir"}


def to_mjcf(robot: Robot, identified: Identified, folder: Path, notes: list[str]) -> bytes:
    """The arm as one MJCF file, which loads whether or not its meshes are there.

    Args:
        robot: The description. If that is an MJCF, all else in it and in its includes is kept.
        identified: What to write.
        folder: Where the file will be, for the paths to its meshes.
        notes: Gets what was left out.

    Returns:
        The content of the file.
    """
    if robot.mjcf:
        try:
            return _into_mjcf(robot, identified, robot.mjcf.path, folder, notes)
        except ValueError as cause:
            notes.append(
                f"only the arm is written, as its own file cannot take the result: {one_line(cause)}"
            )
    notes.append("the links are drawn as capsules that do not collide, so no mesh is needed")
    return _from_links(robot, identified, notes)


def _from_links(robot: Robot, identified: Identified, notes: list[str]) -> bytes:
    root, urdf = ET.Element("mujoco", model=robot.name), Urdf(robot.urdf, robot.name)
    ET.SubElement(root, "compiler", angle="radian", inertiafromgeom="false", autolimits="true")
    ET.SubElement(root, "option", gravity=_text(robot.model.gravity.linear), integrator="implicitfast")
    size = _text(round(LINK_RADIUS * arm_size(robot.model), 3))
    defaults = ET.SubElement(root, "default")
    ET.SubElement(defaults, "geom", type="capsule", size=size, contype="0", conaffinity="0")
    base, moving = urdf.base, list(robot.model.names)[1:]
    world = ET.SubElement(root, "worldbody")
    reached = [(base, world if base == "world" else ET.SubElement(world, "body", name=base))]
    for link, body in reached:
        if body is not world and identified.inertias[link].mass > 0:
            body.append(_inertial(identified.inertias[link]))
        for joint in urdf.below(link):
            origin, axis = urdf.geometry(joint)
            if body is not world and origin.translation.round(4).any():
                ET.SubElement(body, "geom", fromto=_text(np.r_[0, 0, 0, origin.translation]))
            place = {"pos": _text(origin.translation), "quat": _quaternion(origin.rotation)}
            reached.append((joint.child, child := ET.SubElement(body, "body", {"name": joint.child} | place)))
            numbers = {"axis": axis}
            if joint.name in robot.joint_names:
                i = robot.joint_names.index(joint.name)
                numbers |= _drive(identified, i)
                if np.isfinite(span := np.array([robot.lower[i], robot.upper[i]])).all():
                    numbers["range"] = span
            if joint.name in moving:
                named = {"name": joint.name, "type": "slide" if joint.type == "prismatic" else "hinge"}
                ET.SubElement(child, "joint", named | {key: _text(x) for key, x in numbers.items()})
    if welded := [name for name, joint in urdf.joints.items() if joint.movable and name not in moving]:
        notes.append(f"welded, as in the model: {', '.join(welded)}")
    for name, rule in robot.followers.items():
        tie = {"joint1": name, "joint2": rule.leader, "polycoef": _text([0, rule.multiplier, 0, 0, 0])}
        ET.SubElement(ET.SubElement(root, "equality"), "joint", tie, solimp=_text(RIGID_TIE))
    actuators = ET.SubElement(root, "actuator")
    for name, limit in zip(robot.joint_names, robot.effort_limit, strict=True):
        bounds = {"ctrlrange": _text([-limit, limit])} if limit else {}
        ET.SubElement(actuators, "motor", bounds, name=name, joint=name)
    home = dict(zip(moving, robot.dynamics().gearing @ robot.home, strict=True))
    qpos = _text([home[joint.get("name")] for joint in world.iter("joint")])
    ET.SubElement(ET.SubElement(root, "keyframe"), "key", name="home", qpos=qpos)
    ET.indent(root)
    return ET.tostring(root, encoding="utf-8") + b"\n"


def _into_mjcf(robot: Robot, identified: Identified, source: Path, folder: Path, notes: list[str]) -> bytes:
    """Raises ``ValueError``, as MuJoCo does, if the file overrides an inertia or lacks a body's element."""
    import mujoco

    origins: dict[Any, Path] = {}
    document = _with_includes(source, source.parent, origins)
    root, links = document.documentElement, identified.changed_links(robot)
    elements = root.getElementsByTagName("body")
    bodies = {body.getAttribute("name"): body for body in elements}
    joints = {joint.getAttribute("name"): joint for body in elements for joint in children(body, "joint")}
    if missing := sorted((links.keys() - bodies.keys()) | ({*robot.joint_names} - joints.keys())):
        raise ValueError(f"it has no element named {missing[0]}")
    for name, inertia in links.items():
        put(bodies[name], _inertial(inertia))
    for i, name in enumerate(robot.joint_names):
        set_numbers(joints[name], **_drive(identified, i))
    # What was identified is the whole, so no follower or actuator may add its own.
    none = dict.fromkeys(_drive(identified, 0), 0.0)
    for name in robot.followers.keys() & joints.keys():
        set_numbers(joints[name], **none)
    if hasattr(described := compile_mjcf(source)[1], "actuator_armature"):
        geared = described.actuator_armature.any() or described.actuator_damping.any()
        for actuator in (a for group in children(root, "actuator") for a in group.getElementsByTagName("*")):
            if geared and actuator.getAttribute("joint") in robot.joint_names:
                set_numbers(actuator, **{key: 0.0 for key in none if key != "frictionloss"})

    compilers = children(root, "compiler") or [put(root, ET.Element("compiler"))]
    given = {key: value for compiler in compilers for key, value in compiler.attributes.items()}
    folders = {
        key: source.parent / given.get(key, given.get("assetdir", "")) for key in _ASSET_FOLDERS.values()
    }
    if absent := _locate_assets(root, folders, origins):
        notes.append(f"{len(absent)} meshes or textures are missing, such as {absent[0]}, and were left out")
    for key, path in folders.items():
        compilers[-1].setAttribute(key, str(path))
    model = mujoco.MjModel.from_xml_string(document.toxml())
    masses = {name: link.mass for name, link in identified.inertias.items() if name in bodies}
    if not all(np.isclose(model.body(name).mass[0], mass, atol=1e-6) for name, mass in masses.items()):
        raise ValueError("its compiler settings override the masses")
    for key, path in folders.items():
        compilers[-1].setAttribute(key, os.path.relpath(path.resolve(), folder.resolve()))
    return content_of(document)


def _with_includes(path: Path, main: Path, origins: dict[Any, Path]) -> Any:
    """MuJoCo looks for an included file beside the main one, and then beside the one that includes it.

    ``origins`` gets the folder of the file that each element comes from.
    """
    document = minidom.parseString(path.read_bytes().lstrip())
    origins |= dict.fromkeys(document.getElementsByTagName("*"), path.parent)
    for include in document.getElementsByTagName("include"):
        name = include.getAttribute("file")
        part = _with_includes(main / name if (main / name).exists() else path.parent / name, main, origins)
        assert include.parentNode
        for node in list(part.documentElement.childNodes):
            include.parentNode.insertBefore(node, include)
        include.parentNode.removeChild(include)
    return document


def _locate_assets(root: Any, folders: dict[str, Path], origins: dict[Any, Path]) -> list[str]:
    """Point to those beside an included file. Remove the missing and their users, and return their files."""
    absent = []
    for tag, key in _ASSET_FOLDERS.items():
        for asset in root.getElementsByTagName(tag):
            if not (file := asset.getAttribute("file")) or (folders[key] / file).exists():
                continue
            if (beside := origins[asset] / file).exists():
                asset.setAttribute("file", os.path.relpath(beside.resolve(), folders[key].resolve()))
            else:
                absent.append(file)
                name = asset.getAttribute("name") or Path(file).stem
                users = [user for user in root.getElementsByTagName("*") if user.getAttribute(tag) == name]
                for element in (asset, *users):
                    if element.tagName == "material":
                        element.removeAttribute(tag)
                    else:
                        element.parentNode.removeChild(element)
    return absent


def _drive(identified: Identified, joint: int) -> dict[str, Any]:
    columns = {
        "armature": identified.rotor,
        "damping": identified.viscous,
        "frictionloss": identified.coulomb,
    }
    return {name: values[joint] for name, values in columns.items() if values is not None}


def _inertial(link: pin.Inertia) -> ET.Element:
    moments, axes = np.linalg.eigh(solid(link).inertia)
    quaternion = _quaternion(axes * np.linalg.det(axes))
    return ET.Element(
        "inertial", pos=_text(link.lever), quat=quaternion, mass=_text(link.mass), diaginertia=_text(moments)
    )


def _quaternion(rotation: Matrix) -> str:
    return _text(np.roll(pin.Quaternion(rotation).coeffs(), 1).round(12))


def _text(numbers: Any) -> str:
    return attribute_text(numbers, DIGITS)
