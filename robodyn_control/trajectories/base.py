"""The interface of a generated trajectory, and the parameters that all kinds share."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint

CLEARANCE = 0.05
"""The share of a joint's range that a generated path keeps clear at each limit, for tracking error."""
LONGEST_RECORDING = 3600.0
"""Seconds of a file that are played."""

PARAMETERS = (
    Parameter(
        "trajectory.amplitude",
        0.0,
        "rad",
        "Half of each joint's swing; 0 derives it.",
        -10,
        10,
        per_joint=True,
    ),
    Parameter(
        "trajectory.speed", 0.5, "", "The share of the velocity and acceleration limits to use.", 0.001, 1
    ),
    Parameter("trajectory.seed", 0, "", "Picks one path of a random kind.", 0, 2**31 - 1),
)


class Trajectory(ABC):
    """A path that begins at rest, at time zero. One that is endless has an infinite duration.

    Args:
        robot: The arm, whose limits the path keeps.
        parameters: The ``trajectory.*`` values.
        start: The pose at time zero.
    """

    kind: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    duration: float = math.inf

    def __init__(self, robot: Robot, parameters: Parameters, start: Vector) -> None:
        self.robot = robot
        self.start = start

    @abstractmethod
    def sample(self, times: Vector) -> Setpoint:
        """Evaluate the path. Past ``duration`` it rests.

        Args:
            times: N of them, in s. None is negative.

        Returns:
            Position, velocity and acceleration, each as (N, joints).
        """


class Hold(Trajectory):
    """Stays at the start. The trajectory node then only follows goals."""

    kind = "none"
    duration = 0.0

    def sample(self, times: Vector) -> Setpoint:
        still = np.zeros((len(times), self.robot.joints))
        return Setpoint(self.start + still, still, still)
