"""The torque that an arm reports, which is seldom the torque that it got."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_sim.plant.parameters import READING_DELAY


class TorqueSensor:
    """clamp(gain (torque - described gravity) + noise), some cycles late."""

    def __init__(self, robot: Robot, period: float, seed: int, position: Vector) -> None:
        self._body, self._period = robot.dynamics(), period
        # Its own stream, so that reading the torque does not change the jitter.
        self._random = np.random.default_rng([seed, 1])
        self._past: deque[tuple[Vector, Vector]] = deque(maxlen=round(READING_DELAY.maximum / period) + 1)
        self._past.append((np.zeros(robot.joints), position))
        self._reading: Vector | None = None

    def configure(self, given: Mapping[str, Any]) -> None:
        """Take the ``plant.reading_*`` parameters."""
        self._with_gravity, self._gain = given["plant.reading_gravity"], given["plant.reading_gain"]
        noise, limit = given["plant.reading_noise"], given["plant.reading_limit"]
        self._noise = noise if noise.any() else None
        self._limit = np.where(limit > 0, limit, np.inf) if limit.any() else None
        self._delay = round(given["plant.reading_delay"] / self._period)

    def record(self, torque: Vector, position: Vector) -> None:
        """Note one cycle's torque, and where the arm then was."""
        self._past.append((torque, position))
        self._reading = None

    def read(self) -> Vector:
        """This cycle's reading, which stays the same until the next ``record``."""
        if self._reading is None:
            torque, position = self._past[-min(self._delay + 1, len(self._past))]
            reading = self._gain * (torque if self._with_gravity else torque - self._body.gravity(position))
            if self._noise is not None:
                reading += self._noise * self._random.standard_normal(len(reading))
            self._reading = reading if self._limit is None else np.clip(reading, -self._limit, self._limit)
        return self._reading.copy()
