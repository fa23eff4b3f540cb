"""Endless paths made of sinusoids."""

import numpy as np

from robodyn_control.arrays import Mask, Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.base import CLEARANCE, Trajectory
from robodyn_control.trajectories.spline import Spline
from robodyn_control.tuning import given_or


def _usual_amplitude(robot: Robot) -> Vector:
    return np.where(robot.prismatic, 0.15, 0.6)


def _fastest(robot: Robot, amplitude: Vector, speed: float) -> Vector:
    """The angular frequency at which a sinusoid reaches that share of a limit."""
    amplitude = np.maximum(np.abs(amplitude), 1e-9)
    by_velocity, by_acceleration = robot.velocity_limit / amplitude, robot.acceleration_limit / amplitude
    return np.minimum(speed * by_velocity, np.sqrt(speed * by_acceleration))


def _require(robot: Robot, within: Mask, what: str) -> None:
    if not within.all():
        names = ", ".join(np.array(robot.joint_names)[~within])
        raise TrajectoryError(f"the path passes the {what} limit of {names}: lower trajectory.amplitude")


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
        _require(robot, (swing <= np.maximum(up, 0)) & (-swing <= np.maximum(down, 0)), "position")
        _require(robot, np.abs(self._amplitude) * self._omega <= robot.velocity_limit, "velocity")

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
        _require(robot, amplitude <= half, "position")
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
