"""What touches the simulated arm from outside: a force at the tip, and a stiff plane."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Vector

_WALL_DAMPING = 1.0
"""Hunt and Crossley's alpha, in s/m: the wall gives back about 90% of an impact at 0.15 m/s."""


class Surroundings:
    """The force on the tip: the push, plus k d (1 + alpha dd/dt) while the tip is d deep in the wall."""

    def __init__(self, robot: Robot) -> None:
        self._body = robot.dynamics()
        self.force: Vector = np.zeros(3)
        """In N and the base's axes, as of the last ``torque``."""
        self._before: Vector = self.force
        self._push: Vector = self.force
        self._changed, self._rise = 0.0, 0.0

    def configure(self, given: Mapping[str, Any], time: float) -> None:
        """Take the ``plant.*`` parameters at ``time``."""
        if not np.array_equal(given["plant.push"], self._push):
            self._before, self._push = self._pushing(time), given["plant.push"]
            self._changed, self._rise = time, given["plant.push_rise"]
        length = np.linalg.norm(given["plant.wall_normal"])
        self._normal = given["plant.wall_normal"] / length if length else None
        self._point, self._stiffness = given["plant.wall_point"], given["plant.wall_stiffness"]
        self._empty = not (length or self._push.any() or self._before.any())
        if self._empty:
            self.force = self._push

    def torque(self, time: float, position: Vector, velocity: Vector) -> Vector | float:
        """J' F: what the force on the tip does to each link."""
        if self._empty:
            return 0.0
        body = self._body
        jacobian = body.tip_jacobian(position)
        self.force = self._pushing(time)
        if self._normal is not None:
            depth = self._normal.dot(self._point - body.tip_position(position))
            if depth > 0:
                entering = -self._normal.dot(jacobian.dot(velocity))
                pressing = self._stiffness * depth * max(0.0, 1 + _WALL_DAMPING * entering)
                self.force = self.force + pressing * self._normal
        return self.force.dot(jacobian)

    def _pushing(self, time: float) -> Vector:
        if time >= self._changed + self._rise:
            return self._push
        return self._before + (time - self._changed) / self._rise * (self._push - self._before)
