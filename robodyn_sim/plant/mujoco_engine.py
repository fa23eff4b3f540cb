"""MuJoCo as the engine: its own parser, dynamics and friction, to check a result in another simulator."""

import xml.etree.ElementTree as ET
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError, RobotError, one_line
from robodyn_sim.plant.engine import Engine

_PAYLOAD = "robodyn_payload"
_BRAKE_IMPEDANCE = 0.9999
"""MuJoCo's friction is soft, so a held joint creeps. This is the hardest that it allows."""


class MujocoEngine(Engine):
    """Rigid joints. Dry friction is MuJoCo's ``frictionloss``, whose bound is set anew in every step."""

    longest_step = 0.0005

    def __init__(self, robot: Robot, given: Mapping[str, Any], step: float) -> None:
        super().__init__(robot, given, step)
        try:
            spec = mujoco.MjSpec.from_string(_bare_urdf(robot))
            spec.body(robot.tip).add_body(
                name=_PAYLOAD, mass=1, ipos=[0, 0, 0], inertia=[1, 1, 1], explicitinertial=True
            )
            self.model = model = spec.compile()
        except ValueError as cause:
            raise RobotError(f"MuJoCo cannot load {robot.name}: {one_line(cause)}") from cause
        model.opt.timestep, model.opt.gravity = step, robot.model.gravity.linear
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_LIMIT)
        joints = [model.joint(name).id for name in robot.joint_names]
        self._coordinates, self._dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self._links = [model.body_weldid == model.jnt_bodyid[joint] for joint in joints]
        self._described = model.body_mass.copy(), model.body_inertia.copy()
        self._softness = model.dof_solimp[self._dofs], model.dof_solref[self._dofs]
        self._braked = False
        self.data = mujoco.MjData(model)
        self.data.qpos[self._coordinates] = self.position
        self._torque = self.velocity

    def configure(self, given: Mapping[str, Any]) -> None:
        for name in ("plant.stiffness", "plant.backlash"):
            if given[name].any():
                raise ParameterError(
                    f"the mujoco engine has no elastic gears: set {name}=0, or plant.engine=pinocchio"
                )
        model, scale = self.model, np.ones(self.model.nbody)
        for bodies, factor in zip(self._links, given["plant.inertia_scale"], strict=True):
            scale[bodies] = factor
        model.body_mass, model.body_inertia = scale * self._described[0], scale[:, None] * self._described[1]
        payload, mass = model.body(_PAYLOAD), given["plant.payload_mass"]
        payload.pos, payload.mass = given["plant.payload_offset"], mass
        payload.inertia = given["plant.payload_inertia"] if mass else 0.0
        self._rotor, self._viscous = given["plant.rotor_inertia"], given["plant.viscous"]
        model.dof_armature[self._dofs], model.dof_damping[self._dofs] = self._rotor, self._viscous
        mujoco.mj_setConst(model, mujoco.MjData(model))

    def advance(self, torque: Vector, friction: Vector, external: Vector | float, braked: bool) -> None:
        model, data, dofs = self.model, self.data, self._dofs
        if braked != self._braked:
            self._braked = braked
            model.dof_solimp[dofs], model.dof_solref[dofs] = self._softness
            if braked:
                model.dof_solimp[dofs, :2], model.dof_solref[dofs, 0] = _BRAKE_IMPEDANCE, 2 * self.step
        model.dof_frictionloss[dofs] = friction
        data.qfrc_applied[dofs] = torque + external
        mujoco.mj_step(model, data)
        self.position, self.velocity, self._torque = data.qpos[self._coordinates], data.qvel[dofs], torque

    def gear_load(self) -> Vector:
        data, friction = self.data, np.zeros(self.model.nv)
        rows = data.efc_type == mujoco.mjtConstraint.mjCNSTR_FRICTION_DOF
        friction[data.efc_id[rows]] = data.efc_force[rows]
        rotor = self._viscous * self.velocity + self._rotor * data.qacc[self._dofs]
        return self._torque + friction[self._dofs] - rotor


def _bare_urdf(robot: Robot) -> str:
    """The published URDF without its meshes, and with the gripper welded."""
    root = ET.fromstring(robot.urdf)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    for element in list(root):
        if element.tag not in ("link", "joint"):
            root.remove(element)
        for child in list(element):
            if child.tag in ("visual", "collision", "mimic", "dynamics", "limit"):
                element.remove(child)
        if element.tag == "joint" and element.get("name") not in robot.joint_names:
            element.set("type", "fixed")
    # MuJoCo refuses a moving link of no mass, which a URDF may have between two joints.
    least = {"boundmass": "1e-9", "boundinertia": "1e-12"}
    ET.SubElement(ET.SubElement(root, "mujoco"), "compiler", least, fusestatic="false", balanceinertia="true")
    return ET.tostring(root, encoding="unicode")
