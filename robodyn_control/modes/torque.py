"""Torque mode: robodyn closes the loop, with a torque for each state."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.controller import Controller, Observation, declarations
from robodyn_control.controller.status import Status
from robodyn_control.controller.supervisor import Supervisor
from robodyn_control.models import Model
from robodyn_control.modes.base import LawMode, State
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint

LONGEST_BRAKING = 2.0
"""Seconds after which a release stops waiting for the reference to come to rest."""
SETTLING = 0.3
"""Seconds more, for the arm to catch up with its reference."""


class TorqueMode(LawMode):
    """A ``Controller`` with a trajectory, and a defined last command."""

    name = "torque"

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        super().__init__(robot, parameters)
        self.laws = self.controller.laws
        self._body = robot.dynamics(gravity=not self.parameters["gravity_compensated"])
        self._braking_cycles = 0
        self._torque: Vector = np.zeros(robot.joints)

    @classmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        return declarations()

    def update(self, state: State, reference: Setpoint | None = None) -> Vector | None:
        """As ``Mode.update``. A caller that computes each ``reference`` itself needs no ``follow``."""
        if not self.active:
            return None
        if self.releasing:
            self._braking_cycles -= 1
            if self._braking_cycles < 0:
                return self._let_go()
        controller = self.controller
        if controller.observe(state.time, state.position, state.velocity) is Observation.RESTARTED:
            self._start_at(controller.position)
        if not self.started:
            return None
        self._torque = controller.act(reference or self.buffer.sample(controller.time))
        return self._torque

    def prepare(self) -> None:
        self.controller.prepare()

    def status(self) -> Status:
        return self.controller.status()

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        self.controller.set_parameters(changes)

    def reset(self) -> None:
        self.controller.reset()
        self.started = False
        self._drop_trajectory()

    def release(self) -> None:
        """Brake, go over to gravity support alone, and then become inactive."""
        if not self.releasing:
            super().release()
            braking = min(max(self.buffer.end - self.time, 0.0), LONGEST_BRAKING)
            self._braking_cycles = math.ceil((braking + SETTLING) * self.parameters["rate"])

    def abandon(self) -> Vector:
        super().abandon()
        return self._weight()

    def _supervise(self, parameters: Mapping[str, Any]) -> Supervisor:
        self.controller = Controller(self.robot, parameters=parameters)
        return self.controller.supervisor

    def _take_model(self, model: Model, law: str | None) -> None:
        self.controller.update_model(model, law)

    def _let_go(self) -> Vector:
        rest, rate = self._weight(), self.parameters["limits.torque_rate"]
        step = np.where(rate > 0, rate / self.parameters["rate"], np.inf)
        self._torque = np.clip(rest, self._torque - step, self._torque + step)
        self.active = self.releasing = not np.array_equal(self._torque, rest)
        return self._torque

    def _weight(self) -> Vector:
        """The last command, which a driver may hold for ever. What a law adds at rest, such as an integral
        that friction wound up, would then turn a joint; the description's gravity cannot.
        """
        limit = self.controller.tuning.effort_limit
        return np.clip(self._body.gravity(self.controller.position), -limit, limit)
