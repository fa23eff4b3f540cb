"""MuJoCo as the engine: its own dynamics, friction and contacts, and an MJCF's own actuators."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_control.errors import RobodynError, RobotError, one_line
from robodyn_control.robot import mjcf
from robodyn_control.robot.export import Identified
from robodyn_control.robot.export_mjcf import HARDEST, bare_mjcf
from robodyn_sim.plant.engine import Engine

_PAYLOAD = "robodyn_payload"
"""A body that is fixed to the tip, in a frame at the tip."""
_HELD = 1e6
"""The armature and damping, in SI units, of a gripper's joints: its weight moves it by microns a minute."""


class MujocoEngine(Engine):
    """Rigid joints. Dry friction is MuJoCo's ``frictionloss``, whose bound is set anew in every step."""

    def __init__(self, robot: Robot, given: Mapping[str, Any], step: float) -> None:
        super().__init__(robot, given, step)
        self.model = model = _compile(robot)
        model.opt.timestep, model.opt.gravity = step, robot.model.gravity.linear
        self.data = data = mujoco.MjData(model)
        _prepare_scene(model, data, robot)
        joints = [model.joint(name).id for name in robot.joint_names]
        self._coordinates, self._dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self._described = model.body_mass.copy(), model.body_inertia.copy()
        self._softness = model.dof_solimp[self._dofs], model.dof_solref[self._dofs]
        self._braked = False
        data.qpos[self._coordinates] = self.position
        driven = mjcf.actuated_joints(model)
        self._actuators = own = [actuator for actuator, joint in driven.items() if joint in joints]
        self._gains, self._biases = model.actuator_gainprm[own], model.actuator_biasprm[own]
        self._servos = [actuator for actuator in own if _takes_positions(model, actuator)]
        self._columns = [joints.index(driven[actuator]) for actuator in self._servos]
        self.has_servo = len(set(self._columns)) == len(joints)
        self._switch_actuators(False)
        self._joint_of = np.full(model.nbody, -1)
        """For each body, the last of the arm's joints that moves it."""
        self._joint_of[model.jnt_bodyid[joints]] = range(len(joints))
        for name, (leader, multiplier, offset) in robot.followers.items():
            data.joint(name).qpos = multiplier * data.joint(leader).qpos + offset
            self._joint_of[model.joint(name).bodyid] = robot.joint_names.index(leader)
        for body in np.flatnonzero(self._joint_of < 0):
            self._joint_of[body] = self._joint_of[model.body_parentid[body]]
        self._torque = self.velocity

    def configure(self, given: Mapping[str, Any]) -> None:
        model, scale = self.model, np.append(given["plant.inertia_scale"], 1.0)[self._joint_of]
        model.body_mass, model.body_inertia = scale * self._described[0], scale[:, None] * self._described[1]
        payload, mass = model.body(_PAYLOAD), given["plant.payload_mass"]
        payload.pos, payload.mass = given["plant.payload_offset"], mass
        payload.inertia = given["plant.payload_inertia"] if mass else 0.0
        self._rotor, self._viscous = given["plant.rotor_inertia"], given["plant.viscous"]
        model.dof_armature[self._dofs], model.dof_damping[self._dofs] = self._rotor, self._viscous
        mujoco.mj_setConst(model, mujoco.MjData(model))
        # The solver's tolerance scales with this mean, which a held gripper would inflate.
        model.stat.meaninertia = model.dof_M0[self._dofs].mean()

    def advance(self, torque: Vector, friction: Vector, external: Vector | float, braked: bool) -> None:
        model, data, dofs = self.model, self.data, self._dofs
        if braked != self._braked:
            self._braked = braked
            model.dof_solimp[dofs], model.dof_solref[dofs] = self._softness
            if braked:  # MuJoCo's friction is soft, so a held joint would creep.
                model.dof_solimp[dofs, :2], model.dof_solref[dofs, 0] = HARDEST[:2], 2 * self.step
        model.dof_frictionloss[dofs] = friction
        data.qfrc_applied[dofs] = torque + external
        before = data.time
        mujoco.mj_step(model, data)
        if data.time < before:
            raise RobodynError(f"MuJoCo's simulation of {self.robot.name} became unstable at {before:.3f} s")
        if self._actuated:
            self.servo_torque = data.qfrc_actuator[dofs]
            torque = torque + self.servo_torque
        self.position, self.velocity, self._torque = data.qpos[self._coordinates], data.qvel[dofs], torque

    def command_servo(self, position: Vector | None) -> None:
        starts = not self._actuated
        if self._actuated != (position is not None):
            self._switch_actuators(starts)
        if position is not None:
            _hold(self.model, self.data, self._servos, position[self._columns], starts)

    def touching(self) -> set[str]:
        model, contacts, names = self.model, self.data.contact, set()
        for pair in contacts.geom[contacts.dist < 0]:
            geoms = sorted(map(model.geom, pair), key=lambda geom: -self._joint_of[geom.bodyid[0]])
            # Two fingers that touch each other put no torque on the arm.
            if len({self._joint_of[geom.bodyid[0]] for geom in geoms}) > 1:
                first, second = (model.body(g.bodyid[0]).name if g.bodyid[0] else g.name for g in geoms)
                names.add(f"in the scene, {first} touches {second or 'the world'}")
        return names

    def gear_load(self) -> Vector:
        data, friction = self.data, np.zeros(self.model.nv)
        rows = data.efc_type == mujoco.mjtConstraint.mjCNSTR_FRICTION_DOF
        friction[data.efc_id[rows]] = data.efc_force[rows]
        rotor = self._viscous * self.velocity + self._rotor * data.qacc[self._dofs]
        return self._torque + friction[self._dofs] - rotor

    def _switch_actuators(self, on: bool) -> None:
        """The arm's own give no force unless they are its servo."""
        self._actuated = on
        self.model.actuator_gainprm[self._actuators] = on * self._gains
        self.model.actuator_biasprm[self._actuators] = on * self._biases


def _compile(robot: Robot) -> Any:
    """The ``MjModel`` of the robot's MJCF with its scene, or else of its links alone; with ``_PAYLOAD``."""
    try:
        if robot.mjcf:
            spec, described = mjcf.compile_mjcf(robot.mjcf.path, [])
            # MuJoCo lets a body overlap its parent, unless that is fixed to the world. A base whose hull
            # reaches into the first link, as the published Gen3's does, would jam the first joint.
            first = described.body(described.joint(robot.joint_names[0]).bodyid[0])
            if base := first.parentid[0]:
                spec.add_exclude(bodyname1=described.body(base).name, bodyname2=first.name)
            if (site := mjcf.site_links(described).get(robot.tip)) is not None:
                holder = spec.body(described.body(described.site_bodyid[site]).name)
                holder.add_body(name=robot.tip, pos=described.site_pos[site], quat=described.site_quat[site])
        else:
            links = Identified(robot.inertias, robot.rotor_inertia, None, None)
            spec = mujoco.MjSpec.from_string(bare_mjcf(robot, links).decode())
            # A URDF's limits are no stops, and it may have a moving link of no mass between two joints.
            spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_LIMIT)
            spec.compiler.boundmass, spec.compiler.boundinertia = 1e-9, 1e-12
        if (tip := next((body for body in spec.bodies if body.name == robot.tip), None)) is None:
            raise ValueError(f"its tip must be a body or a site, and '{robot.tip}' is neither")
        # It weighs nothing yet: the compiler derives an actuator's ``dampratio`` from the masses.
        tip.add_body(name=_PAYLOAD, mass=1e-9, ipos=[0, 0, 0], inertia=[1e-12] * 3, explicitinertial=True)
        return spec.compile()
    except ValueError as cause:
        raise RobotError(f"MuJoCo cannot load {robot.name}: {one_line(cause)}") from cause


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


def _hold(model: Any, data: Any, actuators: list[int], positions: Vector, at_once: bool) -> None:
    """Set the controls at which position actuators rest there; ``at_once`` also their filters."""
    bias, lengths = model.actuator_biasprm[actuators], model.actuator_gear[actuators, 0] * positions
    controls = -(bias[:, 0] + bias[:, 1] * lengths) / model.actuator_gainprm[actuators, 0]
    # Before MuJoCo 4, every actuator has one control.
    places = model.actuator_ctrladr[actuators] if hasattr(model, "actuator_ctrladr") else actuators
    data.ctrl[places] = controls
    if at_once:
        states = model.actuator_actadr[actuators]
        data.act[states[states >= 0]] = controls[states >= 0]


def _prepare_scene(model: Any, data: Any, robot: Robot) -> None:
    """Everything is as the keyframe has it, and nothing but the plant moves the arm."""
    joints = [model.joint(name).id for name in (*robot.joint_names, *robot.followers)]
    if (key := mjcf.home_key(model)) is not None:
        mujoco.mj_resetDataKeyframe(model, data, key)
    data.qpos, data.qvel, data.time = mjcf.home_pose(model), 0.0, 0.0
    driven = mjcf.actuated_joints(model)
    servos = [actuator for actuator in driven if _takes_positions(model, actuator)]
    _hold(model, data, servos, data.qpos[model.jnt_qposadr[model.actuator_trnid[servos, 0]]], True)

    # The plant's rotors and friction are the whole of each joint's, and a linkage does not give.
    dofs, own = model.jnt_dofadr[joints], [actuator for actuator in driven if driven[actuator] in joints]
    model.dof_armature[dofs] = model.dof_damping[dofs] = model.dof_frictionloss[dofs] = 0
    if hasattr(model, "actuator_armature"):
        model.actuator_armature[own] = model.actuator_damping[own] = 0
    couples = model.eq_type == mujoco.mjtEq.mjEQ_JOINT
    ties = couples & np.isin(model.eq_obj1id, joints) & bool(robot.followers)
    model.eq_solimp[ties, :3], model.eq_solref[ties] = HARDEST, (4 * model.opt.timestep, 1.0)

    in_arm = np.isin(model.body_rootid, model.body_rootid[model.jnt_bodyid[joints]])
    held = in_arm[model.dof_bodyid] & ~np.isin(model.dof_jntid, joints)
    model.dof_armature[held] = model.dof_damping[held] = _HELD
    # A held joint would hold whichever of the arm's joints it is coupled to.
    data.eq_active[couples & np.isin([model.eq_obj1id, model.eq_obj2id], model.dof_jntid[held]).any(0)] = 0
    # The plant adds the weight of an arm that carries itself, as it does under every engine.
    if mjcf.floats(model, joints):
        model.body_gravcomp[in_arm] = 0
    # A scene for teleoperation drags the hand after a mocap body.
    for weld in np.flatnonzero(model.eq_type == mujoco.mjtEq.mjEQ_WELD):
        bodies = mjcf.tied_bodies(model, weld)
        if in_arm[bodies].any() and (model.body_mocapid[bodies] >= 0).any():
            data.eq_active[weld] = False

    # An actuator's damping is stiff against a light wrist, and only the implicit rules are stable with it.
    if model.opt.integrator != mujoco.mjtIntegrator.mjINT_IMPLICIT:
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    # The brakes, friction and servo must act, whatever the file's flags say. Its other flags stand.
    bit = {name: int(value) for name, value in mujoco.mjtDisableBit.__members__.items()}
    if model.opt.disableflags & bit["mjDSBL_CONSTRAINT"]:
        model.opt.disableflags |= bit["mjDSBL_EQUALITY"] | bit["mjDSBL_LIMIT"] | bit["mjDSBL_CONTACT"]
    needed = bit["mjDSBL_CONSTRAINT"] | bit["mjDSBL_FRICTIONLOSS"] | bit["mjDSBL_ACTUATION"]
    model.opt.disableflags &= ~(needed | mjcf.DAMPER_FLAG)
