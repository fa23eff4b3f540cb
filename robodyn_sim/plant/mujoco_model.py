"""The MuJoCo model of a robot: its MJCF with the scene around it, or else its URDF."""

import xml.etree.ElementTree as ET
from typing import Any

import mujoco
import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_control.errors import RobotError, one_line
from robodyn_control.robot.export_mjcf import RIGID_TIE
from robodyn_control.robot.mjcf import compile_mjcf, damper_flag, floats, home_key, home_pose
from robodyn_control.robot.mjcf_urdf import actuated_joints, link_names
from robodyn_control.robot.urdf import inertial_element

PAYLOAD = "robodyn_payload"
"""A body that is fixed to the tip, in a frame at the tip."""
_HELD = 1e6
"""The armature and damping, in SI units, of a gripper's joints: its weight moves it by microns a minute."""


def build_model(robot: Robot, step: float) -> tuple[Any, Any]:
    """An ``MjModel`` with the body ``PAYLOAD``, and its ``MjData`` at the home keyframe.

    Raises:
        RobotError: If MuJoCo refuses the description.
    """
    try:
        if robot.mjcf:
            spec, described, _ = compile_mjcf(robot.mjcf.path)
            tip = _tip_body(spec, described, robot.tip)
            # MuJoCo lets a body overlap its parent, unless that is fixed to the world. A base whose hull
            # reaches into the first link, as the published Gen3's does, would jam the first joint.
            first = described.body(described.joint(robot.joint_names[0]).bodyid[0])
            if base := first.parentid[0]:
                spec.add_exclude(bodyname1=described.body(base).name, bodyname2=first.name)
        else:
            spec = mujoco.MjSpec.from_string(_bare_urdf(robot))
            for name, (leader, multiplier, offset) in robot.followers.items():
                tie = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=name, name2=leader)
                tie.data[:5] = offset, multiplier, 0, 0, 0
            tip = spec.body(robot.tip)
        # It weighs nothing yet: the compiler derives an actuator's ``dampratio`` from the masses.
        tip.add_body(name=PAYLOAD, mass=1e-9, ipos=[0, 0, 0], inertia=[1e-12] * 3, explicitinertial=True)
        model = spec.compile()
    except ValueError as cause:
        raise RobotError(f"MuJoCo cannot load {robot.name}: {one_line(cause)}") from cause
    model.opt.timestep, model.opt.gravity = step, robot.model.gravity.linear
    data = mujoco.MjData(model)
    joints = [model.joint(name).id for name in (*robot.joint_names, *robot.followers)]
    if robot.mjcf:
        _prepare_scene(model, data, joints)
    # The plant's rotors and friction are the whole of each joint's, and a linkage does not give.
    dofs, own = (
        model.jnt_dofadr[joints],
        [a for a, joint in actuated_joints(model).items() if joint in joints],
    )
    model.dof_armature[dofs] = model.dof_damping[dofs] = model.dof_frictionloss[dofs] = 0
    if hasattr(model, "actuator_armature"):
        model.actuator_armature[own] = model.actuator_damping[own] = 0
    ties = (
        (model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & np.isin(model.eq_obj1id, joints) & bool(robot.followers)
    )
    model.eq_solimp[ties, :3], model.eq_solref[ties] = RIGID_TIE, (4 * step, 1.0)
    return model, data


class Actuators:
    """The arm's own actuators. They give no force until ``command`` makes them its position servo.

    Args:
        model: The ``MjModel``.
        data: Its ``MjData``.
        joints: The arm's, by id.
    """

    def __init__(self, model: Any, data: Any, joints: list[int]) -> None:
        self._model, self._data = model, data
        driven = actuated_joints(model)
        self._own = own = [actuator for actuator, joint in driven.items() if joint in joints]
        self._gains, self._biases = model.actuator_gainprm[own], model.actuator_biasprm[own]
        self._servos = servos = [actuator for actuator in own if _takes_positions(model, actuator)]
        self._columns = [joints.index(driven[actuator]) for actuator in servos]
        self.complete = len(set(self._columns)) == len(joints)
        """Whether every joint has one that takes a position."""
        self.active = True
        self.command(None)

    def command(self, position: Vector | None) -> None:
        """Follow ``position``, or with None give no force."""
        model, data, starts = self._model, self._data, not self.active
        if self.active != (position is not None):
            self.active = position is not None
            model.actuator_gainprm[self._own] = self.active * self._gains
            model.actuator_biasprm[self._own] = self.active * self._biases
        if position is not None:
            lengths = model.actuator_gear[self._servos, 0] * position[self._columns]
            _hold(model, data, self._servos, lengths, starts)


def _takes_positions(model: Any, actuator: int) -> bool:
    """As ``<position>`` does: force = gain ctrl + b0 + b1 length + b2 velocity, with b1 < 0."""
    kinds = mujoco.mjtDyn
    return bool(
        model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED
        and model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_AFFINE
        and kinds(model.actuator_dyntype[actuator])
        in (kinds.mjDYN_NONE, kinds.mjDYN_FILTER, kinds.mjDYN_FILTEREXACT)
        and model.actuator_gainprm[actuator, 0]
        and model.actuator_biasprm[actuator, 1] < 0
    )


def _hold(model: Any, data: Any, actuators: list[int], lengths: Vector, at_once: bool) -> None:
    """Set the controls at which position actuators rest at ``lengths``; ``at_once`` also their filters."""
    bias = model.actuator_biasprm[actuators]
    controls = -(bias[:, 0] + bias[:, 1] * lengths) / model.actuator_gainprm[actuators, 0]
    # Before MuJoCo 4, every actuator has one control.
    data.ctrl[model.actuator_ctrladr[actuators] if hasattr(model, "actuator_ctrladr") else actuators] = (
        controls
    )
    if at_once:
        states = model.actuator_actadr[actuators]
        data.act[states[states >= 0]] = controls[states >= 0]


def _prepare_scene(model: Any, data: Any, joints: list[int]) -> None:
    """Everything is as the keyframe has it, and nothing but the plant moves the arm."""
    if (key := home_key(model)) is not None:
        mujoco.mj_resetDataKeyframe(model, data, key)
    data.qpos, data.qvel, data.time = home_pose(model), 0.0, 0.0
    servos = [a for a in actuated_joints(model) if _takes_positions(model, a)]
    positions = data.qpos[model.jnt_qposadr[model.actuator_trnid[servos, 0]]]
    _hold(model, data, servos, model.actuator_gear[servos, 0] * positions, True)

    in_arm = np.isin(model.body_rootid, model.body_rootid[model.jnt_bodyid[joints]])
    held = in_arm[model.dof_bodyid] & ~np.isin(model.dof_jntid, joints)
    model.dof_armature[held] = model.dof_damping[held] = _HELD
    # A held joint would hold whichever of the arm's joints it is coupled to.
    coupled = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & np.isin(
        [model.eq_obj1id, model.eq_obj2id], model.dof_jntid[held]
    ).any(axis=0)
    data.eq_active[coupled] = False
    _enable_plant(model)
    # The plant adds the weight of an arm that carries itself, as it does under every engine.
    if floats(model, joints):
        model.body_gravcomp[in_arm] = 0
    # A scene for teleoperation drags the hand after a mocap body.
    for weld in np.flatnonzero(model.eq_type == mujoco.mjtEq.mjEQ_WELD):
        ends = np.array([model.eq_obj1id[weld], model.eq_obj2id[weld]])
        bodies = model.site_bodyid[ends] if model.eq_objtype[weld] == mujoco.mjtObj.mjOBJ_SITE else ends
        if in_arm[bodies].any() and (model.body_mocapid[bodies] >= 0).any():
            data.eq_active[weld] = False
    # An actuator's damping is stiff against a light wrist, and only the implicit rules are stable with it.
    if model.opt.integrator != mujoco.mjtIntegrator.mjINT_IMPLICIT:
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST


def _enable_plant(model: Any) -> None:
    """The brakes, friction and servo must act, whatever the file's flags say. Its other flags stand."""
    bit = {name: int(value) for name, value in mujoco.mjtDisableBit.__members__.items()}
    if model.opt.disableflags & bit["mjDSBL_CONSTRAINT"]:
        model.opt.disableflags |= bit["mjDSBL_EQUALITY"] | bit["mjDSBL_LIMIT"] | bit["mjDSBL_CONTACT"]
    needed = bit["mjDSBL_CONSTRAINT"] | bit["mjDSBL_FRICTIONLOSS"] | bit["mjDSBL_ACTUATION"] | damper_flag()
    model.opt.disableflags &= ~needed


def _tip_body(spec: Any, model: Any, tip: str) -> Any:
    """The body of that name, or a new one at the site."""
    for site, name in link_names(model)[1].items():
        if name == tip:
            holder = spec.body(model.body(model.site_bodyid[site]).name)
            return holder.add_body(pos=model.site_pos[site], quat=model.site_quat[site])
    if spec.body(tip) is None:
        raise ValueError(f"its tip must be a body or a site, and '{tip}' is neither")
    return spec.body(tip)


def _bare_urdf(robot: Robot) -> str:
    """The published URDF without its meshes and limits, and with the gripper welded."""
    root = ET.fromstring(robot.urdf)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    for element in list(root):
        if element.tag not in ("link", "joint"):
            root.remove(element)
        for child in list(element):
            if child.tag in ("visual", "collision", "mimic", "dynamics", "limit", "inertial"):
                element.remove(child)
        # Loading may have scaled the inertias, or assumed one.
        if element.tag == "link" and (link := robot.inertias[element.attrib["name"]]).mass:
            element.append(inertial_element(link))
        if element.tag == "joint" and element.get("name") not in (*robot.joint_names, *robot.followers):
            element.set("type", "fixed")
    # MuJoCo refuses a moving link of no mass, which a URDF may have between two joints.
    least = {"boundmass": "1e-9", "boundinertia": "1e-12"}
    ET.SubElement(ET.SubElement(root, "mujoco"), "compiler", least, fusestatic="false", balanceinertia="true")
    return ET.tostring(root, encoding="unicode")
