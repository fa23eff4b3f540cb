"""The columns f(y) of a servo's inverse, u(t - d) - y(t) = theta . f(y)(t), for each joint."""

from typing import NamedTuple

import numpy as np
import scipy

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.models.servo.loads import PAYLOAD_COLUMNS, Loads
from robodyn_control.signals import STEP, derivative, smooth

CONSTANT, VELOCITY, ACCELERATION, JERK, FRICTION, BREAKAWAY = range(6)
_BRISK_ACCELERATION, _BRISK_JERK = 5.0, 50.0
"""Rad/s^2 and rad/s^3 of a motion at 1 rad/s. They give these columns a size of one."""
_STRIBECK_SPEEDS = (0.02, 0.05)
"""Rad/s, over which friction falls from its value at rest. Geared joints have 0.01 to 0.1."""
MEMORIES = (0.04, 0.12, 0.4)
"""Seconds. An integrator, or a damper on the error, answers a change of load about this fast."""


class Groups(NamedTuple):
    """Masks over the columns."""

    lag: Vector
    """A constant, and three derivatives."""
    friction: Vector
    load: Vector
    memory: Vector
    """High-passed copies of the acceleration, the friction and the loads."""
    pose: Vector
    """Every joint's position, for springs, cables and a weight that no description gives."""
    payload: Vector
    """Those of all the above whose weights change with the payload."""


class Columns:
    """Computes the columns of an arm with ``joints`` joints, whose ``loads`` may be unknown."""

    def __init__(self, joints: int, loads: Loads | None) -> None:
        self.joints, self.loads = joints, loads
        # Each column's group, and whether a payload changes its weight.
        names = [("lag", not loads), ("lag", False), ("lag", not loads), ("lag", False)]
        names += [("friction", True), *[("friction", False)] * len(_STRIBECK_SPEEDS)]
        minor: list[int] = []
        if loads:
            names += [("friction", True)] * 5 + [("load", False)] * 2
            minor = [*range(len(names) - 6, len(names) - 3), *range(len(names), len(names) + joints)]
            names += [("load", False)] * joints + [("load", True)] * PAYLOAD_COLUMNS
        self._static = len(names)
        # Each link's own error in mass is small, and so is the difference between the loads that friction
        # may depend on. One memory serves for those.
        self._filtered = [
            [k for k in (ACCELERATION, *range(FRICTION, len(names))) if k not in minor or i == 1]
            for i in range(len(MEMORIES))
        ]
        names += [("memory", names[k][1]) for columns in self._filtered for k in columns]
        names += [("pose", not loads)] * joints
        self.count = len(names)
        masks = {group: np.array([name == group for name, _ in names], float) for group in Groups._fields}
        self.groups = Groups(**masks | {"payload": np.array([changes for _, changes in names], float)})

    def __call__(
        self, position: Matrix, direction: Matrix, pose: Matrix, smoothing: float, speed: Matrix | None = None
    ) -> Matrix:
        """(N, joints, count) along a smooth path.

        Args:
            position: (N, joints), on the grid.
            direction: The sign of each joint's latest motion.
            pose: The position as the pose columns take it.
            smoothing: Seconds over which friction's steps are spread.
            speed: The speed that friction depends on, if not the path's own.
        """
        velocity = derivative(position)
        acceleration = derivative(velocity)
        f = np.empty((*position.shape, self.count))
        f[..., CONSTANT], f[..., VELOCITY] = 1.0, velocity
        f[..., ACCELERATION] = acceleration / _BRISK_ACCELERATION
        f[..., JERK] = derivative(acceleration) / _BRISK_JERK
        speed = velocity if speed is None else speed
        friction = [np.ones_like(velocity), *(np.exp(-np.square(speed / each)) for each in _STRIBECK_SPEEDS)]
        if self.loads:
            torques = self.loads.torques(position, velocity, acceleration)
            weight, links, payload = torques[..., 0], torques[..., 1], torques[..., -PAYLOAD_COLUMNS]
            # Gears lose a share of their load, whose sign depends on a payload that is not known. Some
            # bearings feel only its weight.
            friction += [np.abs(each) for each in (links + payload, links, weight, weight + payload)]
            friction.append(friction[1] * friction[-1])
            f[..., FRICTION + len(friction) : self._static] = torques
        f[..., FRICTION : FRICTION + len(friction)] = smooth(
            np.stack(friction, axis=-1) * direction[..., None], smoothing
        )
        change, first = (
            np.diff(f[..., : self._static], axis=0, prepend=f[:1, :, : self._static]),
            self._static,
        )
        for seconds, columns in zip(MEMORIES, self._filtered, strict=True):
            x = STEP / (2 * seconds)
            f[..., first : first + len(columns)] = scipy.signal.lfilter(
                [1.0], [1 + x, x - 1], change[..., columns], axis=0
            )
            first += len(columns)
        f[..., -self.joints :] = pose[:, None, :]
        return f
