"""``load_robot``: a bundled name, a robot YAML, a URDF, a xacro file or an MJCF."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import ParameterError, RobotError
from robodyn_control.parameters import suggest
from robodyn_control.robot.chains import arm_among, chains, leading_to, without_grippers
from robodyn_control.robot.description import Mjcf, Robot
from robodyn_control.robot.dynamics import TCP
from robodyn_control.robot.inertia import body_of, is_possible, solid
from robodyn_control.robot.masses import inspect_masses, oversized_inertias
from robodyn_control.robot.mechanism import Joint, Mechanism
from robodyn_control.robot.robot_file import BUNDLED, NUMBERS, description_path, robot_settings
from robodyn_control.robot.urdf import parse_urdf, read_urdf, urdf_text
from robodyn_control.scales import ENDLESS

ROTOR_PER_EFFORT = 0.004
"""Reflected rotor inertia for each Nm of effort limit, in s^2: at the low end of geared arms."""
MOST_OVERSIZED = 15.0
"""A limit of more than this many times the estimate for a missing one is taken for a placeholder."""
MJCF_HEADROOM = 3.0
"""Times the estimate for a missing limit. To MuJoCo such a joint is unlimited, so no load may stall it."""
ASSUMED_VELOCITY = 2.0
"""Rad/s, where no limit is given: what most arms reach. A prismatic joint gets a quarter, in m/s."""
RISE_TIME = 0.5
"""Seconds from rest to the velocity limit, where no acceleration limit is given."""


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
    source, text, settings = "the robot description", str(robot), dict[str, Any]()
    if not text.lstrip().startswith("<"):
        source, settings = text, robot_settings(text)
        path = description_path(settings)
        arguments = {
            str(name): str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in settings.get("xacro_arguments", {}).items()
        }
        packages = {str(name): Path(folder) for name, folder in settings.get("packages", {}).items()}
        text = read_urdf(path, arguments, packages)
    try:
        if settings and text.startswith("<mujoco"):
            return _from_mjcf(path, settings, joints)
        if bundled := settings.get("urdf") in BUNDLED:
            settings = _extended(robot_settings(str(path.with_suffix(".yaml"))), settings)
        return replace(_describe(parse_urdf(text), text, settings, joints, []), bundled=bundled)
    except (RobotError, ParameterError) as cause:
        raise RobotError(f"{source}: {cause}") from cause


def _from_mjcf(path: Path, settings: dict[str, Any], joints: Sequence[str] | None) -> Robot:
    if not find_spec("mujoco"):
        raise RobotError("reading an MJCF file needs MuJoCo: pip install mujoco")
    from robodyn_control.robot.mjcf import read_mjcf

    arm, own, file = read_mjcf(path, joints or settings.get("joints"), notes := list[str]())
    robot = _describe(arm, urdf_text(arm), _extended(own, settings), joints, notes, file)
    if not np.any(settings.get("base_rpy", 0)):
        robot.model.gravity.linear = file.gravity
    return robot


def _extended(base: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    return base | settings | {"parameters": base["parameters"] | settings.get("parameters", {})}


def _describe(
    whole: Mechanism,
    urdf: str,
    settings: Mapping[str, Any],
    wanted: Sequence[str] | None,
    notes: list[str],
    mjcf: Mjcf | None = None,
) -> Robot:
    inertias = _inertias(whole, settings.get("inertia_scale", 1.0), notes)
    tip, listed = settings.get("tip", ""), settings.get("joints") if wanted is None else wanted
    controlled, choices = _arm(whole, tip, notes) if listed is None else (list(map(str, listed)), [])
    arm = whole.reduced(controlled, {})
    model = arm.model(inertias, tip)
    moving = [arm.joints[name] for name in list(model.names)[1:]]
    joints = [joint for joint in moving if not joint.mimic]
    names = [joint.name for joint in joints]
    if wanted is None and listed is not None and controlled != names:
        raise RobotError(f"list the joints in the order of the chain: {', '.join(names)}")
    if arm.locked:
        notes.append(f"locked at {'home' if mjcf else 'zero'}, with their mass kept: {', '.join(arm.locked)}")
    if arm.followers:
        notes.append(f"moved by the joints that they mimic: {', '.join(arm.followers)}")

    def given(key: str) -> Any:
        return NUMBERS[key].check(settings.get(key, NUMBERS[key].default), len(names))

    lower, upper, middle = _ranges(joints, notes)
    prismatic = np.array([joint.type == "prismatic" for joint in joints])
    effort = _limit(given("effort_limit"), [joint.effort for joint in joints])
    stated = _limit(given("velocity_limit"), [joint.velocity for joint in joints])
    velocity = _limit(stated, ASSUMED_VELOCITY / np.where(prismatic, 4, 1))
    if not stated.all():
        notes.append(f"a velocity limit is missing; assumed {listing(velocity)}")
    home = given("home") if "home" in settings else middle
    if np.any((home < lower) | (home > upper)):
        raise RobotError(f"home {listing(home)} is outside the position limits")
    robot = Robot(
        name=arm.name,
        joint_names=names,
        lower=lower,
        upper=upper,
        velocity_limit=velocity,
        acceleration_limit=_limit(given("acceleration_limit"), velocity / RISE_TIME),
        effort_limit=effort,
        rated_effort=effort,
        rotor_inertia=given("rotor_inertia"),
        continuous=np.array([joint.type == "continuous" for joint in joints]),
        prismatic=prismatic,
        home=home,
        tip=tip or _furthest_link(arm, model),
        urdf=urdf,
        mjcf=mjcf,
        mechanism=arm,
        model=model,
        parameters=settings.get("parameters", {}),
        massless_links=inspect_masses(model, inertias, moving, notes),
        inertias=inertias,
        oversized_links=oversized_inertias(model, inertias, notes),
        chains=choices,
        notes=notes,
        effort_stated=effort > 0,
        velocity_stated=stated > 0,
        acceleration_stated=given("acceleration_limit") > 0,
    ).changed(given("base_rpy"), given("mass_scale"))
    flange = robot.dynamics().tip_frame
    if "tcp" in settings:
        _add_tool(robot.model, flange, given("tcp"))
    effort, rated = _efforts(robot, notes)
    if "rotor_inertia" not in settings:
        notes.append("no rotor_inertia is given; assumed a geared arm (give 0 for direct drives)")
        robot = replace(robot, rotor_inertia=ROTOR_PER_EFFORT * rated)
    return replace(robot, effort_limit=effort, rated_effort=rated)


def _inertias(tree: Mechanism, scale: Any, notes: list[str]) -> dict[str, pin.Inertia]:
    """Each link's own, in kg m^2 and possible. ``scale`` is one factor, or one for each of some links."""
    inertias = dict(tree.inertias)
    for name, factor in (scale if isinstance(scale, dict) else dict.fromkeys(inertias, scale)).items():
        if (link := inertias.get(name := str(name))) is None:
            raise RobotError(f"inertia_scale names no link '{name}'; {suggest(name, inertias)}")
        factor = NUMBERS["inertia_scale"].check(factor, 1)
        inertias[name] = body_of(link.mass, link.lever, factor * link.inertia)
    if impossible := {name: solid(link) for name, link in inertias.items() if not is_possible(link)}:
        notes.append(f"no real body has the inertia given for {', '.join(impossible)}; took the nearest")
    return inertias | impossible


def _add_tool(model: pin.Model, tip: int, tcp: Vector) -> None:
    if len(tcp) not in (3, 6):
        raise RobotError("tcp must be x, y and z in m, and optionally roll, pitch and yaw")
    flange, rpy = model.frames[tip], tcp[3:] if len(tcp) == 6 else np.zeros(3)
    placement = flange.placement * pin.SE3(pin.rpy.rpyToMatrix(rpy), tcp[:3])
    model.addFrame(pin.Frame(flange.name + TCP, flange.parentJoint, tip, placement, pin.FrameType.OP_FRAME))


def _arm(tree: Mechanism, tip: str, notes: list[str]) -> tuple[list[str], list[list[str]]]:
    """The joints to control where none are given, and the chains to choose from if that is not clear."""
    limbs = without_grippers(tree)
    arm = arm_among(tree, limbs)
    if len(arm) < len(limbs):
        arm = leading_to(tree, tip, limbs) or arm
        notes.append(f"took the chain to {arm[-1]} for the arm; 'joints' in a robot YAML picks another")
    if len(choices := chains(tree, arm)) < 2:
        return arm, []
    notes.append(f"all {len(choices)} chains of joints are controlled; 'joints' in a robot YAML picks one")
    return arm, choices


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


def _furthest_link(arm: Mechanism, model: pin.Model) -> str:
    """From the last joint, among the links that are fixed to it, a gripper's fingers aside."""
    fixed = [arm.joints[model.names[-1]].child]
    for link in fixed:
        fixed += [joint.child for joint in arm.below(link) if joint.type == "fixed"]
    frames = [frame for frame in reversed(list(model.frames)) if frame.name in fixed]
    return max(frames, key=lambda frame: round(float(np.linalg.norm(frame.placement.translation)), 9)).name


def _efforts(robot: Robot, notes: list[str]) -> tuple[Vector, Vector]:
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
    limit = np.where(given > 0, given, need * (MJCF_HEADROOM if robot.mjcf else 1))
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
