"""The plant as a hardware plugin meets it: drives with brakes, a velocity estimate and a position loop."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control import Robot, tuning
from robodyn_control.arrays import Vector
from robodyn_control.parameters import select
from robodyn_sim import plant
from robodyn_sim.plant import Plant, default_parameters

PARAMETERS = plant.PARAMETERS
VELOCITY_FILTER = 0.002
"""Time constant, in seconds, of the velocity that the drives derive from their encoders."""
NEAR_ZERO = 0.05
"""In rad: more than an arm that is held at zero sags, and less than a jump that would matter."""


class SimulatedDrives:
    """Each ``step`` acts on the latest command. Given positions, the drives add PD feedback to the effort."""

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        # `delay` describes the whole chain, of which the drives are one cycle.
        cycles = (default_parameters(robot, parameters) | dict(parameters)).get("plant.delay_cycles") or 1
        self.plant = Plant(robot, {**parameters, "plant.delay_cycles": cycles})
        rate = select([tuning.RATE], self.plant.parameters)
        self._gains = tuning.Tuning(robot, tuning.layered(tuning.PARAMETERS, robot, rate))
        self.position = self.plant.measure()
        self.velocity: Vector = np.zeros(robot.joints)
        self._error_rate: Vector = self.velocity
        self._error: Vector | None = None
        self._command: tuple[Vector, Vector | None] | None = None
        self._enabled = False

    def command(self, effort: Vector | None, position: Vector | None = None) -> None:
        """Take an effort, a position target, or both.

        Before any controller runs, plugins send NaN or zeros, and the brakes stay closed through both. A
        first target of all zeros counts as real only near the arm: no controller begins with a jump.
        """
        if position is not None:
            effort = np.zeros_like(position) if effort is None else np.nan_to_num(effort)
        if effort is None or not np.isfinite(effort).all():
            return
        if position is not None:
            if not np.isfinite(position).all():
                return
            self._enabled |= bool(position.any() or np.abs(self.position).max() < NEAR_ZERO)
        self._enabled |= bool(effort.any())
        if self._enabled:
            self._command = effort, position

    def step(self) -> None:
        period = self.plant.period
        if self._command:
            torque, target = self._command
            self._command = None
            if target is not None:
                error = self.position - target
                change = error - (error if self._error is None else self._error)
                self._error, self._error_rate = error, _filtered(self._error_rate, change, period)
                torque = torque - self._gains.damping * (self._error_rate + self._gains.slope * error)
            self.plant.command(torque)
        self.plant.step()
        before, self.position = self.position, self.plant.measure()
        self.velocity = _filtered(self.velocity, self.position - before, period)


def _filtered(rate: Vector, change: Vector, period: float) -> Vector:
    return rate + (change - period * rate) / (period + VELOCITY_FILTER)
