"""What the motors must do so that the links follow a path: twist their gears, and not ring the structure.

Encoders on the motors see neither, so neither can be learnt.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.models.servo.forward import ForwardServo
from robodyn_control.robot import Robot
from robodyn_control.signals import derivative, smooth, smooth_unbiased, steps
from robodyn_control.tuning import gear_twist

_FIRST_MODE = 2 * np.pi * 10
"""Rad/s. Geared arms ring at 10 to 30 Hz, and a payload takes them to the low end."""
_TWIST_SMOOTHING = 0.04
"""Seconds. It keeps 90% of a twist at 3 Hz, and none that could ring a gear's first mode, from 12 Hz up."""
_SPARE = 0.7
"""Of the bare servo's gain. Its slow tail hides some ringing from the goal, and a Gaussian has none."""
_UNFELT = 2e-5
"""Metres at the tip. A path that has no more than this near the first mode rings it by under 0.1 mm."""
_HARD = 3 * _UNFELT
"""A jolt that still has this much after the first rounding is a quick move's, and no blended corner's."""
_EXCITING = 0.3
"""Seconds around a jolt in which the servo's filter stays: the jolt's own length, and the way back."""


class ArmStructure(NamedTuple):
    """The arm beyond its encoders. With no ``robot``, every joint is taken to be a metre from the tip."""

    robot: Robot | None = None
    stiffness: Vector = np.zeros(1)
    """Of each gear, in Nm/rad; zero is rigid. A payload twists it only if the description has it."""

    def aim(self, path: Matrix, servo: ForwardServo) -> Matrix:
        """The motion to ask of the motors, for a ``path`` of (N, joints) on the grid of ``signals``.

        Where the path is smooth, that is the path. Where it has a jolt that would ring the first mode, it is
        the path through a filter that passes no more of that mode than the bare servo does.
        """
        own = servo.dynamics
        passed = float(np.median(own.gain(_FIRST_MODE)))
        if passed < 1:
            path = self._rounded(path, _SPARE * passed, _UNFELT)
            # Smooth motion cannot tell a delay from a lag, so a hard jolt is rounded as two lags would.
            least = float(np.median(1 / (1 + (_FIRST_MODE * np.minimum(own.lag / 2, own.damping)) ** 2)))
            path = self._rounded(path, least / passed, _HARD) if least < passed else path
        return path + self.twist(path)

    def _rounded(self, path: Matrix, passed: float, unfelt: float) -> Matrix:
        """Around each jolt of more than ``unfelt``, with only that share of the first mode."""
        # A Gaussian has no overshoot, and rounds corners less than a lag with the same gain there.
        width = np.sqrt(-2 * np.log(max(passed, 0.01))) / _FIRST_MODE
        rounding = fast = path - smooth(path, width)
        for _ in range(2):
            fast = fast - smooth(fast, width)
        jolt = np.linalg.norm(fast * self._levers(path[len(path) // 2]), axis=1)
        left = 1 - unfelt / np.maximum(maximum_filter1d(jolt, 2 * steps(_EXCITING) + 1), unfelt)
        return path - smooth(left, _EXCITING / 4)[:, None] * rounding

    def _levers(self, pose: Vector) -> Vector | float:
        return np.linalg.norm(self.robot.dynamics().tip_jacobian(pose), axis=0) if self.robot else 1.0

    def twist(self, path: Matrix) -> Matrix | float:
        """How far the described links twist the gears along ``path``."""
        if not self.robot or not self.stiffness.any():
            return 0.0
        velocity, torque = derivative(path), self.robot.dynamics().torque
        load = np.array([torque(*row) for row in zip(path, velocity, derivative(velocity), strict=True)])
        return smooth_unbiased(gear_twist(load, self.stiffness), _TWIST_SMOOTHING)
