"""Identified inertias, rotors and friction as an MJCF: in the robot's own, or in one made from its URDF."""

import os
import xml.etree.ElementTree as ET
from pathlib import Path
from typing import Any
from xml.dom import minidom

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import one_line
from robodyn_control.robot.description import Mjcf, Robot
from robodyn_control.robot.export import Identified, by_name, children, content_of, put, set_attributes
from robodyn_control.robot.inertia import solid
from robodyn_control.robot.masses import LINK_RADIUS, arm_size
from robodyn_control.robot.urdf import xml

HARDEST = (0.9999, 0.9999, 0.001)
"""The ``solimp`` that yields least. With MuJoCo's default a linkage sags, and dry friction creeps."""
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
            return _into_mjcf(robot, identified, robot.mjcf, folder, notes)
        except ValueError as cause:
            notes.append(
                f"only the arm is written, as its own file cannot take the result: {one_line(cause)}"
            )
    notes.append("the links are drawn as capsules that do not collide, so no mesh is needed")
    if robot.mechanism.locked:
        notes.append(f"welded, as in the model: {', '.join(robot.mechanism.locked)}")
    return bare_mjcf(robot, identified)


def bare_mjcf(robot: Robot, identified: Identified) -> bytes:
    """The links as capsules, with a motor on each controlled joint, and a keyframe at home."""
    arm, home = robot.mechanism, dict(zip(robot.joint_names, robot.home, strict=True))
    world, actuators, ties = xml("worldbody"), xml("actuator"), xml("equality")
    reached = [(arm.base, world if arm.base == "world" else ET.SubElement(world, "body", name=arm.base))]
    for link, body in reached:
        if body is not world and identified.inertias[link].mass > 0:
            body.append(_inertial(identified.inertias[link]))
        for joint in arm.below(link):
            origin, kind = joint.origin, "slide" if joint.type == "prismatic" else "hinge"
            if body is not world and origin.translation.round(4).any():
                body.append(xml("geom", fromto=np.r_[0, 0, 0, origin.translation]))
            child = xml("body", name=joint.child, pos=origin.translation, quat=_quaternion(origin.rotation))
            if joint.movable:
                child.append(xml("joint", name=joint.name, type=kind, axis=joint.axis))
            body.append(child)
            reached.append((joint.child, child))
    joints = {element.attrib["name"]: element for element in world.iter("joint")}
    for i, (name, limit) in enumerate(zip(robot.joint_names, robot.effort_limit, strict=True)):
        span = {"range": ends} if np.isfinite(ends := [robot.lower[i], robot.upper[i]]).all() else {}
        joints[name].attrib |= xml("joint", **_drive(identified, i), **span).attrib
        actuators.append(xml("motor", name=name, joint=name, ctrlrange=[-limit, limit]))
    for name, (leader, factor, offset) in robot.followers.items():
        polynomial = [offset, factor, 0, 0, 0]
        ties.append(xml("joint", joint1=name, joint2=leader, polycoef=polynomial, solimp=HARDEST))
        home[name] = factor * home[leader] + offset
    size = round(LINK_RADIUS * arm_size(robot.model), 3)
    root = xml(
        "mujoco",
        xml("compiler", angle="radian", inertiafromgeom="false", autolimits="true"),
        xml("option", gravity=robot.model.gravity.linear, integrator="implicitfast"),
        xml("default", xml("geom", type="capsule", size=size, contype="0", conaffinity="0")),
        *filter(len, (world, ties, actuators)),
        xml("keyframe", xml("key", name="home", qpos=[home[name] for name in joints])),
        model=robot.name,
    )
    ET.indent(root)
    return ET.tostring(root, encoding="utf-8") + b"\n"


def _into_mjcf(robot: Robot, identified: Identified, file: Mjcf, folder: Path, notes: list[str]) -> bytes:
    """Raises ``ValueError``, as MuJoCo does, if the file overrides an inertia or lacks a body's element."""
    import mujoco

    origins: dict[Any, Path] = {}
    document = _with_includes(file.path, file.path.parent, origins)
    root, links = document.documentElement, identified.changed_links(robot)
    bodies = by_name(elements := root.getElementsByTagName("body"))
    joints = by_name(joint for body in elements for joint in children(body, "joint"))
    if missing := sorted((links.keys() - bodies.keys()) | ({*robot.joint_names} - joints.keys())):
        raise ValueError(f"it has no element named {missing[0]}")
    for name, inertia in links.items():
        put(bodies[name], _inertial(inertia))
    for i, name in enumerate(robot.joint_names):
        set_attributes(joints[name], **_drive(identified, i))
    # What was identified is the whole, so no follower or actuator may add its own.
    none = dict.fromkeys(_drive(identified, 0), 0.0)
    for name in robot.followers.keys() & joints.keys():
        set_attributes(joints[name], **none)
    for actuator in actuators_of(root):
        if file.geared and actuator.getAttribute("joint") in robot.joint_names:
            set_attributes(actuator, **{key: 0.0 for key in none if key != "frictionloss"})

    compilers = children(root, "compiler") or [put(root, xml("compiler"))]
    given = {key: value for compiler in compilers for key, value in compiler.attributes.items()}
    folders = {
        key: file.path.parent / given.get(key, given.get("assetdir", "")) for key in _ASSET_FOLDERS.values()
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


def actuators_of(root: Any) -> list[Any]:
    """Those in an MJCF's DOM element, and not in its defaults."""
    return [each for group in children(root, "actuator") for each in group.getElementsByTagName("*")]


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
    own = {"armature": identified.rotor, "damping": identified.viscous, "frictionloss": identified.coulomb}
    return {name: values[joint] for name, values in own.items() if values is not None}


def _inertial(link: pin.Inertia) -> ET.Element:
    moments, axes = np.linalg.eigh(solid(link).inertia)
    quaternion = _quaternion(axes * np.linalg.det(axes))
    return xml("inertial", pos=link.lever, quat=quaternion, mass=link.mass, diaginertia=moments)


def _quaternion(rotation: Matrix) -> Vector:
    return np.roll(pin.Quaternion(rotation).coeffs(), 1).round(12)
