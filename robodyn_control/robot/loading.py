"""``load_robot``: a bundled name, a robot YAML, a URDF, a xacro file or an MJCF."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import ParameterError, RobotError
from robodyn_control.files import read_yaml
from robodyn_control.parameters import Parameter, flatten, suggest
from robodyn_control.robot.chains import Tree
from robodyn_control.robot.description import Robot
from robodyn_control.robot.dynamics import TCP
from robodyn_control.robot.inertia import is_possible, solid
from robodyn_control.robot.masses import inspect_masses, oversized_inertias
from robodyn_control.robot.mjcf import read_mjcf
from robodyn_control.robot.urdf import Joint, Urdf, read_urdf

BUNDLED_FOLDER = Path(__file__).parent / "bundled"
BUNDLED = ("scara", "arm6", "axis")
FORMAT_VERSION = 1

ROTOR_PER_EFFORT = 0.004
"""Reflected rotor inertia for each Nm of effort limit, in s^2: at the low end of geared arms."""
MOST_OVERSIZED = 15.0
"""A limit of more than this many times the estimate for a missing one is taken for a placeholder."""
MJCF_HEADROOM = 3.0
"""Times the estimate for a missing limit. To MuJoCo such a joint is unlimited, so no load may stall it."""
ENDLESS = 1e6
"""Rad or m. Exporters write a range such as 1e16 or infinity for a joint that has none."""
ASSUMED_VELOCITY = 2.0
"""Rad/s, where no limit is given: what most arms reach. A prismatic joint gets a quarter, in m/s."""
RISE_TIME = 0.5
"""Seconds from rest to the velocity limit, where no acceleration limit is given."""

_NUMBERS = {
    declaration.name: declaration
    for declaration in (
        Parameter("effort_limit", 0.0, "Nm", "Replaces the URDF's.", 0, 1e7, per_joint=True),
        Parameter("velocity_limit", 0.0, "rad/s", "Replaces the URDF's.", 0, 1e4, per_joint=True),
        Parameter("acceleration_limit", 0.0, "rad/s^2", "For paths and braking.", 0, 1e6, per_joint=True),
        Parameter("rotor_inertia", 0.0, "kg m^2", "As the joint feels it.", 0, 1e6, per_joint=True),
        Parameter("home", 0.0, "rad", "Where a simulation starts.", -1e3, 1e3, per_joint=True),
        Parameter("base_rpy", (0.0, 0.0, 0.0), "rad", "How the base is mounted.", -7, 7),
        Parameter("tcp", (), "m or rad", "The tool's centre, in the tip's frame.", -7, 7),
        Parameter("mass_scale", 1.0, "", "Multiplies every mass and inertia.", 1e-9, 1e9),
        Parameter("inertia_scale", 1.0, "", "Turns the URDF's inertias into kg m^2.", 1e-12, 1e12),
    )
}
_TEXTS = {
    "urdf": (str, "a path"),
    "xacro_arguments": (dict, "'name: value' lines"),
    "packages": (dict, "'name: folder' lines"),
    "joints": (list, "a list of names"),
    "tip": (str, "a link's name"),
    "parameters": (dict, "'name: value' lines"),
}
_KEYS = ("format_version", *_TEXTS, *_NUMBERS)


def load_robot(robot: str | Path, joints: Sequence[str] | None = None) -> Robot:
    """Load a robot's description. What is missing in it is assumed, and listed in ``notes``.

    Args:
        robot: A bundled name, the path of a robot YAML, URDF, xacro or MJCF file, or the text of a URDF.
        joints: The controlled joints. By default they are the YAML's, or else the arm without its gripper.

    Returns:
        The robot.

    Raises:
        RobotError: The file cannot be read, or is not a usable description.
    """
    source = str(robot)
    if source.lstrip().startswith("<"):
        return _describe(source, "the robot description", {}, joints)
    settings, path = robot_settings(source), description_path(source)
    arguments = {
        str(name): str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in settings.get("xacro_arguments", {}).items()
    }
    packages = {str(name): Path(folder) for name, folder in settings.get("packages", {}).items()}
    text, bundled = read_urdf(path, arguments, packages), settings["urdf"] in BUNDLED
    arm = read_mjcf(path, joints or settings.get("joints")) if text.startswith("<mujoco") else None
    base = arm.settings if arm else _read_settings(path.with_suffix(".yaml")) if bundled else {}
    parameters = flatten(base.get("parameters", {})) | flatten(settings.get("parameters", {}))
    settings = base | settings | {"parameters": parameters}
    if not arm:
        return replace(_describe(text, source, settings, joints), bundled=bundled)
    described = _describe(arm.urdf, source, settings, joints, MJCF_HEADROOM)
    if not np.any(settings.get("base_rpy", 0)):
        described.model.gravity.linear = arm.gravity
    return replace(described, notes=arm.notes + described.notes, mjcf=arm.source)


def robot_settings(source: str) -> dict[str, Any]:
    """What a robot's YAML says, or would say. ``urdf`` is a bundled name, or a path from here."""
    path = Path(source).expanduser()
    if source.strip().lower() in BUNDLED:
        return {"urdf": source.strip().lower()}
    if not path.is_file():
        raise RobotError(
            f"no robot '{source}': give a YAML, URDF, xacro or MJCF file, or one of {', '.join(BUNDLED)}"
        )
    if path.suffix.lower() not in (".yaml", ".yml"):
        return {"urdf": str(path)}
    settings = _read_settings(path)
    if settings["urdf"].strip().lower() in BUNDLED:
        settings["urdf"] = settings["urdf"].strip().lower()
    else:
        settings["urdf"] = str(path.parent / Path(settings["urdf"]).expanduser())
    for name, folder in settings.get("packages", {}).items():
        settings["packages"][name] = str((path.parent / Path(str(folder)).expanduser()).resolve())
    return settings


def description_path(source: str) -> Path:
    """The URDF, xacro or MJCF file behind a robot's name or YAML."""
    urdf = robot_settings(source)["urdf"]
    return BUNDLED_FOLDER / f"{urdf}.urdf" if urdf in BUNDLED else Path(urdf)


def _read_settings(path: Path) -> dict[str, Any]:
    typed = {key.strip().lower(): value for key, value in read_yaml(path, RobotError).items()}
    settings = {key: value for key, value in typed.items() if value is not None}
    if settings.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise RobotError(f"{path} has a format_version other than {FORMAT_VERSION}: upgrade robodyn")
    for key in typed.keys() - set(_KEYS):
        raise RobotError(f"{path}: unknown key '{key}'; {suggest(key, _KEYS)}")
    if "urdf" not in settings:
        raise RobotError(f"{path} must name a URDF, xacro or MJCF file under 'urdf'")
    if isinstance(settings.get("joints"), str):
        settings["joints"] = settings["joints"].replace(",", " ").split()
    for key, (kind, wording) in _TEXTS.items():
        if not isinstance(settings.get(key, kind()), kind):
            raise RobotError(f"{path}: '{key}' must be {wording}")
    if not all(isinstance(name, str | int) for name in settings.get("joints", [])):
        raise RobotError(f"{path}: 'joints' must be a list of names")
    return settings


def _describe(
    text: str, source: str, settings: Mapping[str, Any], wanted: Sequence[str] | None, headroom: float = 1.0
) -> Robot:
    urdf, notes = Urdf(text, source, _number(settings, "inertia_scale", 1, source)), list[str]()
    if impossible := {name: solid(link) for name, link in urdf.inertias.items() if not is_possible(link)}:
        notes.append(f"no real body has the inertia given for {', '.join(impossible)}; took the nearest")
        urdf.inertias |= impossible
    tip, listed = settings.get("tip", ""), settings.get("joints") if wanted is None else wanted
    controlled, chains = _arm(Tree(urdf), tip, notes) if listed is None else (list(map(str, listed)), [])
    model, followers = urdf.model(urdf.checked(controlled), tip), urdf.followers(controlled)
    moving = [urdf.joints[name] for name in list(model.names)[1:]]
    joints = [joint for joint in moving if joint.name not in followers]
    names = [joint.name for joint in joints]
    if wanted is None and listed is not None and controlled != names:
        raise RobotError(f"{source}: list the joints in the order of the chain: {', '.join(names)}")
    given = {key: _number(settings, key, len(names), source) for key in _NUMBERS}
    if locked := [joint for joint in urdf.joints.values() if joint.type != "fixed" and joint not in moving]:
        notes.append(f"locked at zero, with their mass kept: {', '.join(joint.name for joint in locked)}")
    if followers:
        notes.append(f"moved by the joints that they mimic: {', '.join(followers)}")

    lower, upper, middle = _ranges(joints, notes)
    prismatic = np.array([joint.type == "prismatic" for joint in joints])
    effort = _limit(given["effort_limit"], [joint.effort for joint in joints])
    stated = _limit(given["velocity_limit"], [joint.velocity for joint in joints])
    velocity = _limit(stated, ASSUMED_VELOCITY / np.where(prismatic, 4, 1))
    if not stated.all():
        notes.append(f"a velocity limit is missing; assumed {listing(velocity)}")
    home = given["home"] if "home" in settings else middle
    if np.any((home < lower) | (home > upper)):
        raise RobotError(f"{source}: home {listing(home)} is outside the position limits")
    robot = Robot(
        name=urdf.name,
        joint_names=names,
        lower=lower,
        upper=upper,
        velocity_limit=velocity,
        acceleration_limit=_limit(given["acceleration_limit"], velocity / RISE_TIME),
        effort_limit=effort,
        rated_effort=effort,
        rotor_inertia=given["rotor_inertia"],
        continuous=np.array([joint.type == "continuous" for joint in joints]),
        prismatic=prismatic,
        home=home,
        tip=tip or _furthest_frame(model, {joint.child for joint in locked}),
        urdf=text,
        model=model,
        parameters=settings.get("parameters", {}),
        massless_links=inspect_masses(model, urdf.inertias, moving, notes),
        inertias=urdf.inertias,
        oversized_links=oversized_inertias(model, urdf.inertias, notes),
        chains=chains,
        followers=followers,
        notes=notes,
        effort_stated=effort > 0,
        velocity_stated=stated > 0,
        acceleration_stated=given["acceleration_limit"] > 0,
    ).changed(given["base_rpy"], given["mass_scale"])
    flange = robot.dynamics(tip=tip).tip_frame
    if "tcp" in settings:
        _add_tool(robot.model, flange, given["tcp"], source)
    effort, rated = _efforts(robot, notes, headroom)
    if "rotor_inertia" not in settings:
        notes.append("no rotor_inertia is given; assumed a geared arm (give 0 for direct drives)")
        robot = replace(robot, rotor_inertia=ROTOR_PER_EFFORT * rated)
    return replace(robot, effort_limit=effort, rated_effort=rated)


def _number(settings: Mapping[str, Any], key: str, joints: int, source: str) -> Any:
    """The checked value, or its default. ``inertia_scale`` may also have one for each of some links."""
    declaration = _NUMBERS[key]
    value = settings.get(key, declaration.default)
    try:
        if key == "inertia_scale" and isinstance(value, dict):
            return {str(link): declaration.check(factor, joints) for link, factor in value.items()}
        return declaration.check(value, joints)
    except ParameterError as cause:
        raise RobotError(f"{source}: {cause}") from cause


def _add_tool(model: pin.Model, tip: int, tcp: Vector, source: str) -> None:
    if len(tcp) not in (3, 6):
        raise RobotError(f"{source}: tcp must be x, y and z in m, and optionally roll, pitch and yaw")
    flange, rpy = model.frames[tip], tcp[3:] if len(tcp) == 6 else np.zeros(3)
    placement = flange.placement * pin.SE3(pin.rpy.rpyToMatrix(rpy), tcp[:3])
    model.addFrame(pin.Frame(flange.name + TCP, flange.parentJoint, tip, placement, pin.FrameType.OP_FRAME))


def _arm(tree: Tree, tip: str, notes: list[str]) -> tuple[list[str], list[list[str]]]:
    """The joints to control where none are given, and the chains to choose from if that is not clear."""
    limbs = tree.without_grippers()
    arm = tree.arm(limbs)
    if len(arm) < len(limbs):
        arm = tree.leading_to(tip, limbs) or arm
        notes.append(f"took the chain to {arm[-1]} for the arm; 'joints' in a robot YAML picks another")
    chains = tree.chains(arm)
    if len(chains) < 2:
        return arm, []
    notes.append(f"all {len(chains)} chains of joints are controlled; 'joints' in a robot YAML picks one")
    return arm, chains


def _limit(given: Vector, other: Sequence[float] | Vector) -> Vector:
    """``given`` where it is positive, else ``other``; zero where neither is usable."""
    return np.where(given > 0, given, [value if 0 < value < 1e7 else 0.0 for value in other])


def _ranges(joints: Sequence[Joint], notes: list[str]) -> Matrix:
    """The lower position limits, the upper ones, and the middle between them."""
    free = [
        j for j in joints if j.type == "continuous" or j.lower >= j.upper or min(-j.lower, j.upper) > ENDLESS
    ]
    if empty := [joint.name for joint in free if joint.type != "continuous"]:
        notes.append(f"no usable position limits, so none are enforced: {', '.join(empty)}")
    ends = np.array(
        [(-np.inf, np.inf) if joint in free else (joint.lower, joint.upper) for joint in joints]
    ).T
    return np.array([*ends, np.where(np.isfinite(ends).all(axis=0), ends, 0).mean(axis=0).clip(*ends)])


def _furthest_frame(model: pin.Model, locked_links: set[str]) -> str:
    """The link furthest from the last joint among those fixed to it, a gripper's fingers aside."""
    frames = list(model.frames)

    def is_finger(frame: pin.Frame) -> bool:
        if frame.type == pin.FrameType.JOINT:
            return False
        return frame.name in locked_links or is_finger(frames[frame.parentFrame])

    links = [f for f in frames if f.parentJoint == model.njoints - 1 and f.type == pin.FrameType.BODY]
    fixed = [frame for frame in reversed(links) if not is_finger(frame)]
    return max(fixed, key=lambda frame: round(float(np.linalg.norm(frame.placement.translation)), 9)).name


def _efforts(robot: Robot, notes: list[str], headroom: float) -> tuple[Vector, Vector]:
    """The effort limits, estimated where they are missing, and what drives for such an arm are built for."""
    given = robot.effort_limit
    if robot.massless_links:
        if not given.all():
            notes.append("an effort limit is missing; give effort_limit in a robot YAML")
        return given, given
    body = robot.dynamics()
    needs = [
        np.abs(body.gravity(q)) + np.abs(body.inertia(q)) @ robot.acceleration_limit
        for q in robot.random_positions(200)
    ]
    need = 2 * np.max(needs, axis=0)
    # A wrist's own weight says nothing of the tool that it is built to carry.
    need = np.maximum(need, need.max() / 20)
    limit = np.where(given > 0, given, headroom * need)
    if not given.all():
        notes.append(
            f"an effort limit is missing; assumed {listing(limit)}. Give the true ones for a real arm"
        )
    rated = np.minimum(limit, MOST_OVERSIZED * need)
    if (rated < limit / 2).any():
        notes.append(f"an effort limit looks like a placeholder; gains are scaled for {listing(rated)}")
    return limit, rated


def listing(values: Vector) -> str:
    """As a robot YAML takes them."""
    return "[" + ", ".join(f"{value:.3g}" for value in values) + "]"
