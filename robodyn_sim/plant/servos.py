"""A maker's position servo, between a position command and the motors. No mode sees its settings.

Every kind samples the command at its own rate, delays it and averages it. The loop behind that differs:

- ``industrial``: a position gain around a PI velocity loop. It is stiff, and lags by about 70 ms.
- ``compliant``: a joint impedance that supports the described links, but no payload.
- ``soft``: a hobby servo. Proportional control on a coarse encoder, held commands, and no gravity support.
- ``sticking``: the same, with the dead band of a real one. Its numbers are fitted to the SO-101 of the SAGE
  logs (github.com/isaac-sim2real/sage, Apache-2.0).
"""

from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Matrix, Vector


class ServoKind(NamedTuple):
    """The settings that ``plant.servo_*`` can replace, in that parameter's unit."""

    rate: float
    delay: float
    filter: float
    gain: float
    damping: float
    counts: float


KINDS = {
    "industrial": ServoKind(rate=250, delay=0.012, filter=0.04, gain=25, damping=0.01, counts=0),
    "compliant": ServoKind(rate=500, delay=0.002, filter=0, gain=8, damping=0.07, counts=0),
    "soft": ServoKind(rate=50, delay=0.02, filter=0, gain=5, damping=0.06, counts=4096),
    "sticking": ServoKind(rate=50, delay=0.0, filter=0, gain=5, damping=0.06, counts=4096),
}
HOBBY = ("soft", "sticking")
DEAD_BAND = 0.009, 0.035
"""Rad of servo error that the sticking servo's friction holds: with no weight, and where it carries most."""

_INTEGRAL_SHARE = 0.25
"""The velocity loop's integral corner over its bandwidth: the usual choice, which damps it critically."""


class Servo:
    """u = D (k (r - q) + f dr/dt - dq/dt) + an integral of the same + any gravity support.

    r is the delayed, averaged command, and f the share of feed-forward.
    """

    def __init__(self, robot: Robot, parameters: Mapping[str, Any], step: float, position: Vector) -> None:
        name = parameters["plant.servo"] if parameters["plant.servo"] in KINDS else "industrial"
        given = {field: parameters[f"plant.servo_{field}"] for field in ServoKind._fields}
        kind = KINDS[name]._replace(**{field: value for field, value in given.items() if value >= 0})
        self._step, self._limit = step, robot.effort_limit
        self._steps = max(1, round(1 / max(kind.rate, 1) / step))
        self._count = 2 * np.pi / kind.counts if kind.counts else 0.0
        self._feedforward = parameters["plant.servo_feedforward"]
        self._interpolates = name not in HOBBY
        body = robot.dynamics()
        self._gravity = body.gravity if name == "compliant" else None

        rotors = np.diag(parameters["plant.rotor_inertia"])
        inertias = np.array([body.inertia(q) + rotors for q in robot.random_positions(50)])
        lag = max(kind.damping, step)
        self._slope: Vector | float
        if name == "industrial":
            self._damping = _stable(np.einsum("pjj->j", inertias) / len(inertias) / lag, inertias, step)
            self._slope, self._corner = kind.gain, _INTEGRAL_SHARE / lag
        else:
            stiffness = kind.gain * robot.rated_effort
            self._damping = _stable(stiffness * lag, inertias, step)
            self._slope, self._corner = stiffness / self._damping, 0.0
        # The drives were switched on before the brakes opened, so the integral starts with the links' weight.
        self._integral = body.gravity(position) * (name == "industrial")

        period = self._steps * step
        self._stride = period * (parameters["plant.servo_speed"] or np.inf)
        self._averaged = max(1, round(kind.filter / period))
        length = self._averaged + round(kind.delay / period)
        self._queue = deque([position.copy()] * length, length)
        self.target = self._setpoint = position.copy()
        """The command, which holds until the next one."""
        self._velocity: Vector = np.zeros(robot.joints)
        self._elapsed = 0

    def torque(self, position: Vector, velocity: Vector) -> Vector:
        """The motors' torque for one step of the engine."""
        phase = self._elapsed % self._steps
        if not phase:
            self._queue.append(self.target)
            setpoint = np.mean(list(self._queue)[: self._averaged], axis=0)
            setpoint = setpoint.clip(self._setpoint - self._stride, self._setpoint + self._stride)
            self._velocity = (setpoint - self._setpoint) / (self._steps * self._step)
            self._setpoint = setpoint
        self._elapsed += 1
        setpoint = self._setpoint
        if self._interpolates:
            setpoint = setpoint - self._velocity * ((self._steps - 1 - phase) * self._step)
        seen = np.rint(position / self._count) * self._count if self._count else position
        torque = self._damping * (
            self._slope * (setpoint - seen) + self._feedforward * self._velocity - velocity
        )
        if self._corner:
            integral = self._integral + self._corner * self._step * torque
            self._integral = np.minimum(np.maximum(integral, -self._limit), self._limit)
            return torque + self._integral
        return torque + self._gravity(position) if self._gravity else torque


def _stable(damping: Vector, inertias: Matrix, step: float) -> Vector:
    """``damping``, lowered where one step of it would more than stop the lightest mode of any pose."""
    mobility = np.linalg.inv(inertias)
    damping = np.minimum(damping, 1 / (step * np.einsum("pjj->pj", mobility).max(axis=0)))
    return damping / max(1.0, step * np.abs(np.linalg.eigvals(mobility * damping)).max() / 1.5)
