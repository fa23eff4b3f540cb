"""The path that the motors must follow, so that links behind elastic gears follow the user's."""

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.robot import Robot
from robodyn_control.signals import derivative, smooth_unbiased
from robodyn_control.tuning import LARGEST_TWIST

_SMOOTHING = 0.04
"""Seconds. It keeps 90% of a twist at 3 Hz, and none that could ring a gear's first mode, from 12 Hz up."""


def motor_path(robot: Robot, stiffness: Vector, path: Matrix) -> Matrix:
    """``path`` plus the twist that the described links cause along it. No encoder shows that twist.

    Args:
        robot: The arm. A payload counts only if the description has it.
        stiffness: Of each gear, in Nm/rad; zero is rigid.
        path: (N, joints), on the grid of ``signals``.
    """
    if not stiffness.any():
        return path
    velocity, torque = derivative(path), robot.dynamics().torque
    load = np.array([torque(*row) for row in zip(path, velocity, derivative(velocity), strict=True)])
    twist = load / np.where(stiffness > 0, stiffness, np.inf)
    return path + smooth_unbiased(twist.clip(-LARGEST_TWIST, LARGEST_TWIST), _SMOOTHING)
