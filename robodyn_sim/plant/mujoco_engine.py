"""MuJoCo as the engine: its own parser, dynamics, friction and contacts, and an MJCF's own actuators."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_control.errors import RobodynError
from robodyn_control.robot.export_mjcf import RIGID_TIE
from robodyn_sim.plant.engine import Engine
from robodyn_sim.plant.mujoco_model import PAYLOAD, Actuators, build_model


class MujocoEngine(Engine):
    """Rigid joints. Dry friction is MuJoCo's ``frictionloss``, whose bound is set anew in every step."""

    longest_step = 0.0005

    def __init__(self, robot: Robot, given: Mapping[str, Any], step: float) -> None:
        super().__init__(robot, given, step)
        self.model, self.data = model, data = build_model(robot, step)
        joints = [model.joint(name).id for name in robot.joint_names]
        self._coordinates, self._dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self._described = model.body_mass.copy(), model.body_inertia.copy()
        self._softness = model.dof_solimp[self._dofs], model.dof_solref[self._dofs]
        self._braked = False
        data.qpos[self._coordinates] = self.position
        self._actuators = Actuators(model, data, joints)
        self.has_servo = self._actuators.complete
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
        payload, mass = model.body(PAYLOAD), given["plant.payload_mass"]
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
                model.dof_solimp[dofs, :2], model.dof_solref[dofs, 0] = RIGID_TIE[:2], 2 * self.step
        model.dof_frictionloss[dofs] = friction
        data.qfrc_applied[dofs] = torque + external
        before = data.time
        mujoco.mj_step(model, data)
        if data.time < before:
            raise RobodynError(f"MuJoCo's simulation of {self.robot.name} became unstable at {before:.3f} s")
        if self._actuators.active:
            self.servo_torque = data.qfrc_actuator[dofs]
            torque = torque + self.servo_torque
        self.position, self.velocity, self._torque = data.qpos[self._coordinates], data.qvel[dofs], torque

    def command_servo(self, position: Vector | None) -> None:
        self._actuators.command(position)

    def touching(self) -> set[str]:
        model, contacts = self.model, self.data.contact
        names = set()
        for geoms in contacts.geom[contacts.dist < 0]:
            bodies = model.geom_bodyid[geoms]
            # Two fingers that touch each other put no torque on the arm.
            if self._joint_of[bodies[0]] != self._joint_of[bodies[1]]:
                first, second = (
                    model.body(body).name if body else model.geom(geom).name or "the world"
                    for body, geom in sorted(
                        zip(bodies, geoms, strict=True), key=lambda e: -self._joint_of[e[0]]
                    )
                )
                names.add(f"in the scene, {first} touches {second}")
        return names

    def gear_load(self) -> Vector:
        data, friction = self.data, np.zeros(self.model.nv)
        rows = data.efc_type == mujoco.mjtConstraint.mjCNSTR_FRICTION_DOF
        friction[data.efc_id[rows]] = data.efc_force[rows]
        rotor = self._viscous * self.velocity + self._rotor * data.qacc[self._dofs]
        return self._torque + friction[self._dofs] - rotor
