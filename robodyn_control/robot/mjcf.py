"""A robot from an MJCF file. MuJoCo compiles it, so includes, classes and units mean what they do there.

MuJoCo is an extra, so this module is imported only for such a file.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import pinocchio as pin
from mujoco import mjtDisableBit, mjtEq, mjtJoint
from numpy.typing import ArrayLike

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import RobotError, one_line
from robodyn_control.robot.chains import arm_among, without_grippers
from robodyn_control.robot.description import Mjcf
from robodyn_control.robot.inertia import body_of
from robodyn_control.robot.mechanism import Joint, Mechanism, Mimic

DAMPER_FLAG = int(getattr(mjtDisableBit, "mjDSBL_DAMPER", None) or mjtDisableBit.mjDSBL_PASSIVE)
"""It switches damping off. Older versions of MuJoCo call it passive."""
_KINDS = {int(mjtJoint.mjJNT_SLIDE): "prismatic", int(mjtJoint.mjJNT_BALL): "floating"}


def read_mjcf(
    path: Path, wanted: Sequence[str] | None, notes: list[str]
) -> tuple[Mechanism, dict[str, Any], Mjcf]:
    """Find the arm in a scene.

    Args:
        path: The MJCF file.
        wanted: The controlled joints. By default they are the actuated ones of the largest mechanism
            that is fixed to the world, without its gripper.
        notes: Gets what was assumed.

    Returns:
        The arm, with every other joint locked as in the home keyframe; what a robot YAML would say of it;
        and what else the file says.

    Raises:
        RobotError: If MuJoCo refuses the file, or the file holds no arm.
    """
    spec, model = compile_mjcf(path, notes)
    home = home_pose(model)[model.jnt_qposadr]
    if not (movable := _fixed_to_world(model)):
        raise RobotError(
            "it has no hinge or slide joint that is fixed to the world; an arm's base takes no freejoint"
        )
    scene, pose = _mechanism(model, spec.modelname, movable), {model.joint(j).name: home[j] for j in movable}
    wanted = _arm(model, scene) if wanted is None else [str(name) for name in wanted]
    moving = list(scene.reduced(wanted, pose).model(scene.inertias).names)[1:]
    names = [name for name in moving if name in wanted]
    joints, links = ([model.joint(name).id for name in group] for group in (names, moving))
    _refuse_loops(model, links)
    arm = _mechanism(model, spec.modelname, links).reduced(names, pose)
    rotor, damping, friction = _drives(model, names, arm.followers)
    lower, upper = np.where(model.jnt_limited[joints], model.jnt_range[joints].T, [[-np.inf], [np.inf]])
    tip, distance = _tip(model, links[-1])
    if not distance:
        notes.append(f"the tip, {tip}, is at the last joint; a site at the tool would be the tip instead")
    if direct := [name for name, inertia in zip(names, rotor, strict=True) if not inertia]:
        notes.append(
            f"no armature, so taken as direct drives (if geared, give rotor_inertia): {', '.join(direct)}"
        )
    settings = {"joints": names, "tip": tip, "home": home[joints].clip(lower, upper), "rotor_inertia": rotor}
    settings["parameters"] = {"gravity_compensated": True} if floats(model, links) else {}
    geared = any(np.any(getattr(model, f"actuator_{what}", 0)) for what in ("armature", "damping"))
    return arm, settings, Mjcf(path.resolve(), model.opt.gravity.copy(), damping, friction, geared)


def compile_mjcf(path: Path, notes: list[str]) -> tuple[Any, Any]:
    """The file's ``MjSpec`` without what is only for the eye, and its ``MjModel``. Or a ``RobotError``."""
    try:
        try:
            return _compile(path, meshes=True)
        except ValueError as cause:
            if "opening file" not in str(cause):
                raise
            notes.append(f"no mesh collides, since one is missing: {one_line(cause)}")
            return _compile(path, meshes=False)
    except ValueError as cause:
        raise RobotError(f"MuJoCo cannot load {path.name}: {one_line(cause)}") from cause


def home_key(model: Any) -> int | None:
    """The keyframe that is called home, or else the first."""
    names = [model.key(key).name.lower() for key in range(model.nkey)]
    return names.index("home") if "home" in names else 0 if names else None


def home_pose(model: Any) -> Vector:
    """All of ``qpos``, from ``home_key``. With no keyframe, a joint that is at a limit moves to mid-range."""
    if (key := home_key(model)) is not None:
        return model.key_qpos[key].copy()
    pose = model.qpos0.copy()
    for joint in _fixed_to_world(model):
        (lower, upper), at = model.jnt_range[joint], model.jnt_qposadr[joint]
        if model.jnt_limited[joint] and not lower < pose[at] < upper:
            pose[at] = (lower + upper) / 2
    return pose


def floats(model: Any, joints: Sequence[int]) -> bool:
    """Whether ``gravcomp`` cancels the weight of every link that ``joints`` move."""
    moved = np.isin(model.body_weldid, model.jnt_bodyid[joints]) & (model.body_mass > 0)
    return bool((model.body_gravcomp[moved] == 1).all())


def actuated_joints(model: Any) -> dict[int, int]:
    """The joint of each actuator that drives one directly, by id."""
    direct = np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
    return {int(actuator): int(model.actuator_trnid[actuator, 0]) for actuator in direct}


def site_links(model: Any) -> dict[str, int]:
    """The id of each site, by the name of its link. A site may share its own name with a body."""
    bodies = {model.body(body).name for body in range(model.nbody)}
    names = (model.site(site).name for site in range(model.nsite))
    return {name + "_site" * (name in bodies): site for site, name in enumerate(names)}


def tied_bodies(model: Any, equality: Any) -> Any:
    """The two bodies that a weld or a ``<connect>`` joins, by id."""
    ends = np.array([model.eq_obj1id[equality], model.eq_obj2id[equality]])
    return model.site_bodyid[ends] if model.eq_objtype[equality] == mujoco.mjtObj.mjOBJ_SITE else ends


def _compile(path: Path, meshes: bool) -> tuple[Any, Any]:
    # MuJoCo picks its parser by the ending, and knows only .xml.
    alias = path.with_suffix(".xml")
    spec = mujoco.MjSpec.from_file(str(alias), None if alias == path else {alias.name: path.read_bytes()})
    for kind, elements in (("body", spec.bodies), ("joint", spec.joints), ("site", spec.sites)):
        for number, element in enumerate(elements):
            element.name = element.name or f"unnamed_{kind}_{number}"
    # Meshes for the eye are most of the time that a published model takes to load.
    for geom in [geom for geom in spec.geoms if geom.meshname]:
        weighs = not geom.parent.explicitinertial and geom.density and geom.mass != 0 and _moves(geom.parent)
        if not (weighs or (meshes and (geom.contype or geom.conaffinity or geom.name))):
            spec.delete(geom)
    used = {geom.meshname for geom in spec.geoms}
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    for asset in [*spec.textures, *(m for m in spec.meshes if (m.name or Path(m.file).stem) not in used)]:
        spec.delete(asset)
    spec.compiler.fusestatic = False
    model = spec.compile()
    # What a flag switches off becomes zero, so that it reads as it acts.
    bits, off = mjtDisableBit, model.opt.disableflags
    model.opt.gravity *= not off & int(bits.mjDSBL_GRAVITY)
    model.dof_damping *= not off & DAMPER_FLAG
    if hasattr(model, "actuator_damping"):
        model.actuator_damping *= not off & DAMPER_FLAG
    model.dof_frictionloss *= not off & (int(bits.mjDSBL_FRICTIONLOSS) | int(bits.mjDSBL_CONSTRAINT))
    return spec, model


def _moves(body: Any) -> bool:
    return body.name != "world" and (bool(body.joints) or _moves(body.parent))


def _fixed_to_world(model: Any) -> list[int]:
    """The hinges and slides that no free joint carries."""
    tree = model.body_rootid[model.jnt_bodyid]
    loose = np.isin(tree, tree[model.jnt_type == mjtJoint.mjJNT_FREE])
    return np.flatnonzero(~loose & (model.jnt_type != mjtJoint.mjJNT_BALL)).tolist()


def _mechanism(model: Any, name: str, joints: Sequence[int]) -> Mechanism:
    """The trees that hold ``joints``, in the world's frame, with a link for each body and each site.

    A link has one joint, at its origin. So a body that differs gets massless links before it.
    """
    links, found, rules = [("world", pin.Inertia.Zero())], list[Joint](), _mimic_joints(model)
    sites = {link: model.site(site) for link, site in site_links(model).items()}

    def add(joint: Joint, inertia: pin.Inertia | None = None) -> None:
        found.append(joint)
        links.append((joint.child, inertia or pin.Inertia.Zero()))

    trees = model.body_rootid[model.jnt_bodyid[joints]]
    for body in map(model.body, np.flatnonzero(np.isin(model.body_rootid, trees))):
        parent, origin = model.body(body.parentid[0]).name, _placement(body.pos, body.quat)
        axes = _placement(body.ipos, body.iquat).rotation
        inertia = body_of(body.mass[0], body.ipos, axes * body.inertia @ axes.T)
        own = [model.joint(joint) for joint in np.flatnonzero(model.jnt_bodyid == body.id)]
        for joint in own:
            last = joint is own[-1] and not joint.pos.any()
            child, anchor = body.name if last else f"{body.name}_{joint.name}", _placement(joint.pos)
            axis, turns = joint.axis.copy(), "revolute" if joint.limited[0] else "continuous"
            kind = _KINDS.get(joint.type[0], turns)
            (lower, upper), effort = joint.range * joint.limited, _effort_limit(model, joint.id)
            made = Joint(joint.name, kind, parent, child, origin * anchor, axis, lower, upper, effort)
            # A body is where the file puts it when its joint reads ``ref``, which need not be zero.
            zero = made.at(-joint.qpos0[0] * made.movable)
            add(replace(made, origin=zero, mimic=rules.get(joint.name)), inertia if last else None)
            parent, origin = child, anchor.inverse()
        if parent != body.name:
            add(Joint(f"{body.name}_fixed", "fixed", parent, body.name, origin), inertia)
        for link, site in sites.items():
            if site.bodyid[0] == body.id:
                add(Joint(f"{link}_fixed", "fixed", body.name, link, _placement(site.pos, site.quat)))
    return Mechanism(name, links, found)


def _placement(position: Vector, quaternion: ArrayLike = (1.0, 0.0, 0.0, 0.0)) -> pin.SE3:
    return pin.XYZQUATToSE3(np.r_[position, np.roll(quaternion, -1)])


def _mimic_joints(model: Any) -> dict[str, Mimic]:
    """The joints with no actuator that linear equalities tie to another, each with the joint that is free."""
    driven, rules = _driven(model), dict[str, Mimic]()
    for index in np.flatnonzero((model.eq_type == mjtEq.mjEQ_JOINT) & (model.eq_active0 > 0)):
        ends = [model.eq_obj1id[index], model.eq_obj2id[index]]
        offset, factor, *curved = model.eq_data[index, :5]
        if ends[1] < 0 or not factor or any(curved):
            continue
        own, leader = (model.joint(end).name for end in ends)
        offset += model.qpos0[model.jnt_qposadr[ends]] @ [1, -factor]
        if own in driven or own in rules:
            own, leader, factor, offset = leader, own, 1 / factor, -offset / factor
        rule = Mimic(leader, factor, offset).through(rules.get(leader, Mimic(leader)))
        if own not in (rule.leader, *driven):
            rules = {name: each.through(rule) if each.leader == own else each for name, each in rules.items()}
            rules[own] = rule
    return rules


def _effort_limit(model: Any, joint: int) -> float:
    """What the joint's strongest actuator can give in both directions; zero if nothing limits it."""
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


def _driven(model: Any) -> set[str]:
    return {model.joint(joint).name for joint in actuated_joints(model).values()}


def _arm(model: Any, scene: Mechanism) -> list[str]:
    """The actuated joints of the tree that has most, without its gripper; of equal arms, the first."""
    limbs, driven = [name for name in without_grippers(scene) if "jaw" not in name.lower()], _driven(model)
    trees: dict[int, list[str]] = {}
    for name in [name for name in limbs if name in driven] or limbs:
        trees.setdefault(model.body_rootid[model.joint(name).bodyid[0]], []).append(name)
    return arm_among(scene, max(trees.values(), key=len, default=[]))


def _drives(model: Any, names: Sequence[str], followers: dict[str, Mimic]) -> Matrix:
    """The armature, damping and friction that each joint feels, with its actuators' and its followers'."""
    own = np.array([model.dof_armature, model.dof_damping, model.dof_frictionloss])[:, model.jnt_dofadr]
    if hasattr(model, "actuator_armature"):  # From MuJoCo 3.7.
        for actuator, joint in actuated_joints(model).items():
            at_motor = np.array([model.actuator_armature[actuator], model.actuator_damping[actuator]])
            own[:2, joint] += at_motor * model.actuator_gear[actuator, 0] ** 2
    for name, (leader, ratio, _) in followers.items():
        own[:, model.joint(leader).id] += own[:, model.joint(name).id] * [ratio**2, ratio**2, abs(ratio)]
    return own[:, [model.joint(name).id for name in names]]


def _refuse_loops(model: Any, moving: Sequence[int]) -> None:
    """Locking a joint of a closed loop would give the arm another mechanism's dynamics."""

    def movers(body: int) -> set[int]:
        own = {joint for joint in moving if model.jnt_bodyid[joint] == body}
        return own | movers(model.body_parentid[body]) if body else own

    for index in np.flatnonzero((model.eq_type == mjtEq.mjEQ_CONNECT) & (model.eq_active0 > 0)):
        first, second = tied_bodies(model, index)
        if model.body_rootid[first] == model.body_rootid[second] and movers(first) != movers(second):
            raise RobotError(
                f"<connect> closes a loop of the arm at {model.body(first).name}. Tie its passive joints to"
                " the driven ones with <equality><joint> instead"
            )


def _tip(model: Any, last: int) -> tuple[str, float]:
    """The body or site furthest from the last joint, of those that are fixed to it, and its distance."""
    data, fixed = mujoco.MjData(model), model.body_weldid == model.jnt_bodyid[last]
    mujoco.mj_kinematics(model, data)
    places = {model.body(body).name: data.xpos[body] for body in np.flatnonzero(fixed)}
    places |= {n: data.site_xpos[s] for n, s in site_links(model).items() if fixed[model.site_bodyid[s]]}
    apart = {name: round(float(np.linalg.norm(at - data.xanchor[last])), 9) for name, at in places.items()}
    return max(reversed(apart.items()), key=lambda entry: entry[1])
