"""Generated paths: their interface, and the kinds that need no planning."""

import logging
import math
from abc import ABC, abstractmethod
from functools import cache
from typing import ClassVar

import numpy as np
from scipy.interpolate import PchipInterpolator

from robodyn_control.arrays import Mask, Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.scales import LONGEST_PATH
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.spline import Spline, move_time
from robodyn_control.tuning import given_or

SPACING = 0.02
"""Seconds between the points in which a path is sent."""
CLEARANCE = 0.05
"""The share of a joint's range that a generated path keeps clear at each limit, for tracking error."""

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

warn_once = cache(logging.getLogger("robodyn").warning)
"""Of what a path does not use. It is planned again for each seed, and whenever its node starts afresh."""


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

    def _refuse(self, joints: Mask, cause: str) -> None:
        """Raise if there are any ``joints``. Their names fill the braces of ``cause``."""
        if joints.any():
            raise TrajectoryError(cause.format(", ".join(np.array(self.robot.joint_names)[joints])))


class Hold(Trajectory):
    """Stays at the start. The trajectory node then only follows goals."""

    kind = "none"
    duration = 0.0

    def sample(self, times: Vector) -> Setpoint:
        still = np.zeros((len(times), self.robot.joints))
        return Setpoint(self.start + still, still, still)


class Cosine(Trajectory):
    """q = start + A (1 - cos(2 pi f t)). On the SCARA the defaults give the paper's reference."""

    kind = "cosine"
    parameters = (
        Parameter(
            "trajectory.frequency", 0.0, "Hz", "Of each joint's cosine; 0 derives it.", 0, 20, per_joint=True
        ),
    )

    def __init__(self, robot: Robot, parameters: Parameters, start: Vector) -> None:
        super().__init__(robot, parameters, start)
        up, down = robot.upper - start, start - robot.lower
        usual, share = _usual_amplitude(robot), 0.5 - CLEARANCE
        room = np.where(up >= np.minimum(down, usual / share), up, -down) * share
        self._amplitude = given_or(parameters["trajectory.amplitude"], np.clip(room, -usual, usual))
        # Tenths of a hertz, and unequal, so that the joints move apart and the path repeats every 10 s.
        most = np.minimum(_fastest(robot, self._amplitude, parameters["trajectory.speed"]) / (2 * np.pi), 0.6)
        unequal = most * (1 - 0.25 * (np.arange(robot.joints) % 3))
        derived = np.where(unequal >= 0.1, np.floor(10 * unequal + 1e-9) / 10, unequal)
        self._omega = 2 * np.pi * given_or(parameters["trajectory.frequency"], derived)
        swing = 2 * self._amplitude
        self._refuse((swing > np.maximum(up, 0)) | (-swing > np.maximum(down, 0)), _too_large("position"))
        self._refuse(np.abs(self._amplitude) * self._omega > robot.velocity_limit, _too_large("velocity"))

    def sample(self, times: Vector) -> Setpoint:
        A, w = self._amplitude, self._omega
        angle = np.outer(times, w)
        return Setpoint(self.start + A * (1 - np.cos(angle)), A * w * np.sin(angle), A * w**2 * np.cos(angle))


class Wander(Trajectory):
    """Three sinusoids for each joint, at random frequencies, so that the path never repeats."""

    kind = "wander"
    _RISE = 3.0
    """Seconds in which the path fades in from rest: about one cycle, so the fade adds little speed."""

    def __init__(self, robot: Robot, parameters: Parameters, start: Vector) -> None:
        super().__init__(robot, parameters, start)
        random = np.random.default_rng(parameters["trajectory.seed"])
        half, share = (robot.upper - robot.lower) / 2, 1 - 2 * CLEARANCE
        usual = np.minimum(_usual_amplitude(robot), share * half)
        amplitude = np.abs(given_or(parameters["trajectory.amplitude"], usual))
        self._refuse(amplitude > half, _too_large("position"))
        margin = np.minimum(amplitude / share, half)
        self._shift = np.clip(start, robot.lower + margin, robot.upper - margin) - start
        self._amplitude = amplitude / 3
        shares = np.array([[0.5], [0.9], [1.3]]) + random.uniform(-0.1, 0.1, (3, robot.joints))
        speed = parameters["trajectory.speed"]
        self._omega = shares * np.minimum(_fastest(robot, amplitude, speed), 2 * np.pi * 0.6)
        self._phase = random.uniform(0, 2 * np.pi, (3, robot.joints))
        reach = (np.abs(self._shift) + amplitude) / (speed * robot.velocity_limit)
        self._fade = Spline.rest_to_rest([0, max(self._RISE, 2 * reach.max())], np.array([[0.0], [1.0]]))

    def sample(self, times: Vector) -> Setpoint:
        A, w = self._amplitude, self._omega
        angle = times[:, None, None] * w + self._phase
        q = self._shift + A * np.sin(angle).sum(axis=1)
        qd, qdd = A * (w * np.cos(angle)).sum(axis=1), -A * (w**2 * np.sin(angle)).sum(axis=1)
        f, fd, fdd = self._fade.sample(times)
        return Setpoint(self.start + f * q, f * qd + fd * q, f * qdd + 2 * fd * qd + fdd * q)


class Actions(Trajectory):
    """The commands in a data set or a log, not smoothed: each episode in turn, and then all of them again."""

    kind = "actions"
    parameters = (
        Parameter("trajectory.actions", "", "", "A LeRobot data set or a log, whose commands are played."),
        Parameter("trajectory.joints", "", "", "Its names for the robot's joints, if they are others."),
    )

    def __init__(self, robot: Robot, parameters: Parameters, start: Vector) -> None:
        super().__init__(robot, parameters, start)
        names = parameters["trajectory.joints"].replace(",", " ").split() or robot.joint_names
        if not (source := parameters["trajectory.actions"]) or len(names) != robot.joints:
            raise TrajectoryError(
                f"give a log as trajectory.actions, and {robot.joints} names or none as trajectory.joints"
            )
        times, rows = [np.zeros(1)], [start[None]]
        limits = parameters["trajectory.speed"] * np.array([robot.velocity_limit, robot.acceleration_limit])

        def join(time: Vector, positions: Vector) -> None:
            """The move to an episode takes a second more than the limits need."""
            times.append(times[-1][-1] + 1 + move_time(positions[0] - rows[-1][-1], *limits) + time)
            rows.append(positions)

        # The readers bring pandas, which no node should have to load.
        from robodyn_control.learning.logs.reading import read_logs

        for log in read_logs([source], None, names, "command"):
            whole = np.isfinite(log.time) & np.isfinite(log.command).all(axis=1)
            time, first = np.unique(log.time[whole], return_index=True)
            if len(time):
                join(time - time[0], log.command[whole][first])
            if times[-1][-1] > LONGEST_PATH:
                break
        join(np.zeros(1), start[None])
        given = np.vstack(rows)
        if (beyond := np.abs((kept := given.clip(robot.lower, robot.upper)) - given).max()) > 0:
            warn_once(f"the actions pass the limits of {robot.name} by up to {beyond:.2g}, and are clipped")
        self._path = PchipInterpolator(np.concatenate(times), kept)

    def sample(self, times: Vector) -> Setpoint:
        return Setpoint(*(self._path(times % self._path.x[-1], order) for order in range(3)))


def _usual_amplitude(robot: Robot) -> Vector:
    return np.where(robot.prismatic, 0.15, 0.6)


def _fastest(robot: Robot, amplitude: Vector, speed: float) -> Vector:
    """The angular frequency at which a sinusoid reaches that share of a limit."""
    amplitude = np.maximum(np.abs(amplitude), 1e-9)
    by_velocity, by_acceleration = robot.velocity_limit / amplitude, robot.acceleration_limit / amplitude
    return np.minimum(speed * by_velocity, np.sqrt(speed * by_acceleration))


def _too_large(limit: str) -> str:
    return f"the path passes the {limit} limit of {{}}: lower trajectory.amplitude"
