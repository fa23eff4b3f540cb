"""A robot from an MJCF file. MuJoCo compiles it, so includes, classes and units mean what they do there."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import RobotError, one_line
from robodyn_control.robot.chains import Tree
from robodyn_control.robot.mjcf_urdf import actuated_joints, link_names, urdf_text
from robodyn_control.robot.urdf import Mimic, Urdf

_JAW = re.compile("jaw", re.IGNORECASE)


@dataclass(frozen=True)
class Mjcf:
    """What an MJCF file says beyond the links: for the simulator, and never for a law."""

    path: Path
    damping: Vector
    friction: Vector


@dataclass(frozen=True)
class MjcfArm:
    """The arm of an MJCF file, in the terms of a robot YAML."""

    urdf: str
    settings: dict[str, Any]
    gravity: Vector
    notes: list[str]
    source: Mjcf


def read_mjcf(path: Path, wanted: Sequence[str] | None) -> MjcfArm:
    """Find the arm in a scene.

    Args:
        path: The MJCF file.
        wanted: The controlled joints. By default they are the actuated ones of the largest mechanism
            that is fixed to the world, without its gripper.

    Returns:
        The arm, with every other joint fixed as in the home keyframe.

    Raises:
        RobotError: If MuJoCo is missing or refuses the file, or the file holds no arm.
    """
    spec, model, notes = compile_mjcf(path)
    home, movable = home_pose(model), _fixed_to_world(model)
    if not movable:
        raise RobotError(
            f"{path} has no hinge or slide joint that is fixed to the world; an arm's base takes no freejoint"
        )
    whole = Urdf(urdf_text(model, spec.modelname, movable, home), str(path))
    if wanted is None:
        limbs = Tree(whole)
        wanted = limbs.arm(_arm(model, [name for name in limbs.without_grippers() if not _JAW.search(name)]))
    followers = whole.followers(wanted := whole.checked([str(name) for name in wanted]))
    moving = list(whole.model(wanted).names)[1:]
    names = [name for name in moving if name not in followers]
    joints, links = ([model.joint(name).id for name in group] for group in (names, moving))
    _refuse_loops(model, links, path)
    tree = model.body_rootid[model.jnt_bodyid]
    if held := [model.joint(j).name for j in range(model.njnt) if tree[j] in tree[joints] and j not in links]:
        notes.append(f"taken as fixed, with their mass kept: {', '.join(held)}")
    rotor, damping, friction = _drives(model, names, followers)
    lower, upper = np.where(model.jnt_limited[joints], model.jnt_range[joints].T, [[-np.inf], [np.inf]])
    tip, distance = _tip(model, links[-1])
    if not distance:
        notes.append(f"the tip, {tip}, is at the last joint; a site at the tool would be the tip instead")
    settings = {
        "joints": names,
        "tip": tip,
        "home": home[model.jnt_qposadr[joints]].clip(lower, upper),
        "rotor_inertia": rotor,
        "parameters": {"gravity_compensated": True} if floats(model, links) else {},
    }
    if direct := [name for name, inertia in zip(names, rotor, strict=True) if not inertia]:
        notes.append(
            f"no armature, so taken as direct drives (if geared, give rotor_inertia): {', '.join(direct)}"
        )
    source = Mjcf(path.resolve(), damping, friction)
    urdf = urdf_text(model, spec.modelname, joints, home)
    return MjcfArm(urdf, settings, model.opt.gravity.copy(), notes, source)


def compile_mjcf(path: Path) -> tuple[Any, Any, list[str]]:
    """The file's ``MjSpec`` without what is only for the eye, its ``MjModel``, and notes for the user.

    Raises:
        RobotError: If MuJoCo is missing, or refuses the file.
    """
    if not find_spec("mujoco"):
        raise RobotError(f"{path} is an MJCF file, and reading it needs MuJoCo: pip install mujoco")
    try:
        try:
            return *_compile(path, meshes=True), []
        except ValueError as cause:
            if "opening file" not in str(cause):
                raise
            note = f"no mesh collides, since one is missing: {one_line(cause)}"
            return *_compile(path, meshes=False), [note]
    except ValueError as cause:
        raise RobotError(f"MuJoCo cannot load {path}: {one_line(cause)}") from cause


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


def _compile(path: Path, meshes: bool) -> tuple[Any, Any]:
    import mujoco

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
    _apply_flags(model)
    return spec, model


def _apply_flags(model: Any) -> None:
    """What a ``flag`` switches off becomes zero, so that it reads as it acts."""
    import mujoco

    bits, off = mujoco.mjtDisableBit, model.opt.disableflags
    model.opt.gravity *= not off & int(bits.mjDSBL_GRAVITY)
    model.dof_damping *= not off & damper_flag()
    if hasattr(model, "actuator_damping"):
        model.actuator_damping *= not off & damper_flag()
    model.dof_frictionloss *= not off & (int(bits.mjDSBL_FRICTIONLOSS) | int(bits.mjDSBL_CONSTRAINT))


def damper_flag() -> int:
    """The ``flag`` that switches damping off. Older versions of MuJoCo call it passive."""
    import mujoco

    bits = mujoco.mjtDisableBit
    return int(bits.mjDSBL_DAMPER if hasattr(bits, "mjDSBL_DAMPER") else bits.mjDSBL_PASSIVE)


def _moves(body: Any) -> bool:
    return body.name != "world" and (bool(body.joints) or _moves(body.parent))


def _fixed_to_world(model: Any) -> list[int]:
    """The hinges and slides that no free joint carries."""
    import mujoco

    tree, kinds = model.body_rootid[model.jnt_bodyid], mujoco.mjtJoint
    loose = np.isin(tree, tree[model.jnt_type == kinds.mjJNT_FREE])
    return np.flatnonzero(~loose & (model.jnt_type != kinds.mjJNT_BALL)).tolist()


def _arm(model: Any, names: Sequence[str]) -> list[str]:
    """Of ``names``, the actuated ones in the tree that has most; the first of several equal arms."""
    driven = {model.joint(joint).name for joint in actuated_joints(model).values()}
    trees: dict[int, list[str]] = {}
    for name in [name for name in names if name in driven] or names:
        trees.setdefault(model.body_rootid[model.joint(name).bodyid[0]], []).append(name)
    return max(trees.values(), key=len, default=[])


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


def _refuse_loops(model: Any, moving: Sequence[int], path: Path) -> None:
    """Fixing a joint of a closed loop would give the arm another mechanism's dynamics."""
    import mujoco

    def movers(body: int) -> set[int]:
        own = {joint for joint in moving if model.jnt_bodyid[joint] == body}
        return own | movers(model.body_parentid[body]) if body else own

    for index in np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_CONNECT) & (model.eq_active0 > 0)):
        ends = np.array([model.eq_obj1id[index], model.eq_obj2id[index]])
        ends = model.site_bodyid[ends] if model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE else ends
        if len({*model.body_rootid[ends]}) == 1 and movers(ends[0]) != movers(ends[1]):
            raise RobotError(
                f"{path}: <connect> closes a loop of the arm at {model.body(ends[0]).name}. Tie its passive"
                " joints to the driven ones with <equality><joint> instead"
            )


def _tip(model: Any, last: int) -> tuple[str, float]:
    """The body or site furthest from the last joint, of those that are fixed to it, and its distance."""
    import mujoco

    data, body = mujoco.MjData(model), model.jnt_bodyid[last]
    mujoco.mj_kinematics(model, data)
    bodies, sites = link_names(model)
    places = {name: data.xpos[b] for b, name in bodies.items() if model.body_weldid[b] == body}
    places |= {
        n: data.site_xpos[s] for s, n in sites.items() if model.body_weldid[model.site_bodyid[s]] == body
    }
    apart = {name: round(float(np.linalg.norm(at - data.xanchor[last])), 9) for name, at in places.items()}
    return max(reversed(apart.items()), key=lambda entry: entry[1])
