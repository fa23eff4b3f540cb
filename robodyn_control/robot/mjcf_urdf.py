"""A compiled MuJoCo model as a URDF, which the rest of robodyn and all of ROS read."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from typing import Any

import numpy as np
import pinocchio as pin
from numpy.typing import ArrayLike

from robodyn_control.arrays import Vector
from robodyn_control.robot.inertia import body_of
from robodyn_control.robot.urdf import Mimic, add_joint, attribute_text, displacement, inertial_element


def urdf_text(model: Any, name: str, joints: Sequence[int], pose: Vector) -> str:
    """The mechanisms that hold ``joints``, in the world's frame.

    Args:
        model: An ``MjModel`` whose bodies and joints all have names.
        name: The robot's.
        joints: The hinges and slides that move, with those that an equality ties to them as mimic joints.
        pose: ``qpos``, at which every other joint is fixed.

    Returns:
        A URDF with a link for each body and each named site, and no shapes.
    """
    root = ET.Element("robot", name=name)
    ET.SubElement(root, "link", name="world")
    bodies, sites = link_names(model)
    followers = {
        name: rule for name, rule in mimic_joints(model).items() if model.joint(rule.leader).id in joints
    }
    joints = [*joints, *(model.joint(name).id for name in followers)]
    trees = model.body_rootid[model.jnt_bodyid[joints]]
    for body in np.flatnonzero(np.isin(model.body_rootid, trees)).tolist():
        _add_body(root, model, body, joints, pose)
        for site in (site for site in sites if model.site_bodyid[site] == body):
            ET.SubElement(root, "link", name=sites[site])
            origin = _placement(model.site_pos[site], model.site_quat[site])
            add_joint(root, f"{sites[site]}_fixed", "fixed", bodies[body], sites[site], origin)
    for joint in root.findall("joint"):
        if rule := followers.get(joint.attrib["name"]):
            numbers = {"multiplier": attribute_text(rule.multiplier), "offset": attribute_text(rule.offset)}
            ET.SubElement(joint, "mimic", numbers, joint=rule.leader)
    return ET.tostring(root, encoding="unicode")


def link_names(model: Any) -> tuple[dict[int, str], dict[int, str]]:
    """The link of each body, and of each named site, by id. A site may share its name with a body."""
    bodies = {body: model.body(body).name for body in range(model.nbody)}
    sites = {site: name for site in range(model.nsite) if (name := model.site(site).name)}
    return bodies, {site: name + "_site" * (name in bodies.values()) for site, name in sites.items()}


def actuated_joints(model: Any) -> dict[int, int]:
    """The joint of each actuator that drives one directly, by id."""
    import mujoco

    direct = np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
    return {int(actuator): int(model.actuator_trnid[actuator, 0]) for actuator in direct}


def mimic_joints(model: Any) -> dict[str, Mimic]:
    """The joints with no actuator that linear equalities tie to another, each with the joint that is free."""
    import mujoco

    driven, rules = {*actuated_joints(model).values()}, dict[int, tuple[int, float, float]]()
    for index in np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_active0 > 0)):
        own, leader = int(model.eq_obj1id[index]), int(model.eq_obj2id[index])
        offset, factor, *curved = model.eq_data[index, :5]
        if leader < 0 or not factor or any(curved) or driven >= {own, leader}:
            continue
        offset += model.qpos0[model.jnt_qposadr[[own, leader]]] @ [1, -factor]
        if own in driven or own in rules:
            own, leader, factor, offset = leader, own, 1 / factor, -offset / factor
        leader, gain, shift = rules.get(leader, (leader, 1.0, 0.0))
        factor, offset = factor * gain, offset + factor * shift
        if leader != own:
            rules |= {j: (leader, a * factor, b + a * offset) for j, (k, a, b) in rules.items() if k == own}
            rules[own] = leader, factor, offset
    return {model.joint(j).name: Mimic(model.joint(k).name, a, b) for j, (k, a, b) in rules.items()}


def _add_body(root: ET.Element, model: Any, body: int, moving: Sequence[int], pose: Vector) -> None:
    """A URDF link has one joint, at its origin. A body that differs gets massless links before it."""
    import mujoco

    name, parent = model.body(body).name, model.body(model.body_parentid[body]).name
    origin = _placement(model.body_pos[body], model.body_quat[body])
    joints = np.flatnonzero((model.jnt_bodyid == body) & (model.jnt_type != mujoco.mjtJoint.mjJNT_BALL))
    for joint in joints.tolist():
        slides, at = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE, model.jnt_qposadr[joint]
        # A body is where the file puts it when its joint reads ``ref``, which need not be zero.
        travel = model.jnt_axis[joint] * ((0.0 if joint in moving else pose[at]) - model.qpos0[at])
        anchor = _placement(model.jnt_pos[joint])
        origin = origin * anchor * displacement(travel, slides)
        if joint in moving:
            last = joint == joints[-1] and not model.jnt_pos[joint].any()
            child = name if last else f"{name}_{model.joint(joint).name}"
            if not last:
                ET.SubElement(root, "link", name=child)
            kind = "prismatic" if slides else "revolute" if model.jnt_limited[joint] else "continuous"
            _add_motion(add_joint(root, model.joint(joint).name, kind, parent, child, origin), model, joint)
            parent, origin = child, pin.SE3.Identity()
        origin = origin * anchor.inverse()
    if parent != name:
        add_joint(root, f"{name}_fixed", "fixed", parent, name, origin)
    axes = _placement(np.zeros(3), model.body_iquat[body]).rotation
    inertia = axes * model.body_inertia[body] @ axes.T
    link = body_of(model.body_mass[body], model.body_ipos[body], inertia)
    ET.SubElement(root, "link", name=name).append(inertial_element(link))


def _add_motion(element: ET.Element, model: Any, joint: int) -> None:
    """The axis and the limits. An MJCF has no velocity limit, and a URDF's zero says that it is missing."""
    ET.SubElement(element, "axis", xyz=attribute_text(model.jnt_axis[joint]))
    lower, upper = model.jnt_range[joint] * model.jnt_limited[joint]
    limits = {"lower": lower, "upper": upper, "effort": _effort_limit(model, joint), "velocity": 0}
    ET.SubElement(element, "limit", {name: attribute_text(value) for name, value in limits.items()})


def _effort_limit(model: Any, joint: int) -> float:
    """What the joint's strongest actuator can give in both directions; zero if nothing limits it."""
    import mujoco

    strengths = []
    for actuator in (a for a, driven in actuated_joints(model).items() if driven == joint):
        force = _bound(model.actuator_forcerange[actuator], model.actuator_forcelimited[actuator])
        if model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE:
            control = _bound(model.actuator_ctrlrange[actuator], model.actuator_ctrllimited[actuator])
            force = min(force, control * abs(model.actuator_gainprm[actuator, 0]))
        strengths.append(force * abs(model.actuator_gear[actuator, 0]))
    own = _bound(model.jnt_actfrcrange[joint], model.jnt_actfrclimited[joint])
    limit = min(own, max(strengths, default=np.inf))
    return limit if np.isfinite(limit) else 0.0


def _bound(span: Vector, limited: bool) -> float:
    return float(np.abs(span).min()) if limited else np.inf


def _placement(position: Vector, quaternion: ArrayLike = (1.0, 0.0, 0.0, 0.0)) -> pin.SE3:
    return pin.XYZQUATToSE3(np.r_[position, np.roll(quaternion, -1)])
