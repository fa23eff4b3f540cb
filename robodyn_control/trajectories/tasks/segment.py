"""One motion from rest to rest: a curve in joint space, and how fast it is run."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline, PPoly

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.joining import POSITION_SLACK
from robodyn_control.tuning import given_or, top_speed

_GRID = 0.02
"""Derived times are whole multiples of this, in s, so that every repeat meets the cycles alike."""
_PROBES, _TORQUE_PROBES = 200, 2000
"""The least number of instants at which limits are checked, and the most at which the torque is."""
_BELOW_STOP = 0.8
"""Of ``limits.velocity``, for a derived time. The arm must not reach it even as it catches up."""


@dataclass(frozen=True)
class Pace:
    """``trajectory.speed``, and ``limits.velocity``, which is zero where it is not set."""

    share: float
    stop: Vector


@dataclass(frozen=True)
class Segment:
    """q(t) = curve(s(t)), where s goes from 0 to 1 at a steady rate between two cosine ramps."""

    curve: PPoly
    duration: float = 1.0
    ramp: float = 1 / 3
    """The share of the time for each ramp. A third keeps both the top speed and the acceleration low."""

    @classmethod
    def through(cls, positions: Matrix) -> "Segment":
        """Along a cubic spline through evenly spaced ``positions``; two give a straight line."""
        return cls(CubicSpline(np.linspace(0, 1, len(positions)), positions))

    @classmethod
    def recorded(cls, positions: Matrix, seconds: float, robot: Robot) -> "Segment":
        """Through ``positions`` at their own pace, over ``seconds``. Ends that are in motion get a ramp."""
        curve = cls.through(positions).curve
        speeds = np.abs(curve([0.0, 1.0], 1)) / seconds
        ramp = min(max(np.pi * float((speeds / robot.acceleration_limit).max()), _GRID), seconds)
        return cls(curve, seconds + ramp, ramp / (seconds + ramp))

    @property
    def end(self) -> Vector:
        """The last position."""
        return self.curve(1.0)

    def sample(self, times: Vector) -> Setpoint:
        """(N, joints) arrays. Before and after its time the segment rests."""
        x = np.clip(times / self.duration, 0, 1)
        near, rate = np.minimum(x, 1 - x), 1 / (1 - self.ramp)
        angle = np.pi * np.minimum(near / self.ramp, 1)
        covered = rate * (near - self.ramp * (angle + np.sin(angle)) / (2 * np.pi))
        s = np.where(x < 0.5, covered, 1 - covered)
        sd = (rate / self.duration * (1 - np.cos(angle)) / 2)[:, None]
        sdd = (np.sign(0.5 - x) * rate * np.pi / (2 * self.ramp * self.duration**2) * np.sin(angle))[:, None]
        tangent = self.curve(s, 1)
        return Setpoint(self.curve(s), tangent * sd, self.curve(s, 2) * sd**2 + tangent * sdd)

    def timed(self, robot: Robot, seconds: float, pace: Pace) -> "Segment":
        """This curve in ``seconds``, or if that is 0 at the ``pace``.

        Raises:
            TrajectoryError: If it passes a position limit, or ``seconds`` is too short. An acceleration
                limit that robodyn only assumed refuses nothing.
        """
        q, v, a = replace(self, duration=1.0).sample(np.linspace(0, 1, max(_PROBES, 2 * len(self.curve.x))))
        require_within(robot, q)
        # The seconds that each joint needs for each limit.
        peak, stop = np.abs(v).max(axis=0), given_or(pace.stop, np.full(robot.joints, np.inf))
        velocity = peak / np.minimum(top_speed(robot), stop)
        acceleration = np.sqrt(np.abs(a).max(axis=0) / robot.acceleration_limit)
        effort = _time_for_torque(robot, Setpoint(q, v, a))
        if not seconds:
            cruising = peak / np.minimum(pace.share * robot.velocity_limit, _BELOW_STOP * stop)
            least = max(cruising.max(), max(acceleration.max(), effort.max()) / math.sqrt(pace.share))
            return replace(self, duration=_GRID * max(1, math.ceil(least / _GRID)))
        needs = np.array([velocity, acceleration * robot.acceleration_stated, effort])
        if needs.max() > seconds:
            limit, joint = np.unravel_index(needs.argmax(), needs.shape)
            name = ("velocity", "acceleration", "effort")[limit]
            stated = (robot.velocity_stated | (pace.stop > 0), True, robot.effort_stated)[limit]
            raise TrajectoryError(
                f"a time of {seconds:g} s is too short: the {name} limit of {robot.joint_names[joint]}"
                f" needs {math.ceil(100 * needs.max()) / 100:g} s"
                + f". That limit is only assumed: give {name}_limit in a robot YAML"
                * (not np.broadcast_to(stated, len(peak))[joint])
            )
        return replace(self, duration=seconds)


def require_within(robot: Robot, positions: Matrix) -> None:
    """Refuse (N, joints) positions that pass a limit."""
    beyond = np.maximum(robot.lower - positions, positions - robot.upper)
    if beyond.max() > POSITION_SLACK:
        row, joint = np.unravel_index(beyond.argmax(), beyond.shape)
        raise TrajectoryError(
            f"it is out of reach: {robot.joint_names[joint]} would go to {positions[row, joint]:.3g}, past"
            f" its position limits of {robot.lower[joint]:.3g} to {robot.upper[joint]:.3g}"
            + ". Positions are in rad and m"
            * bool(beyond.max() > 2 * np.pi)
        )


def _time_for_torque(robot: Robot, in_one_second: Setpoint) -> Vector:
    """All of the described torque but gravity's falls with the square of the time."""
    if robot.massless_links or not robot.effort_limit.all():
        return np.zeros(robot.joints)
    body, weightless = robot.dynamics(), robot.dynamics(gravity=False)
    q, v, a = (values[:: 1 + len(values) // _TORQUE_PROBES] for values in in_one_second)
    weight = np.array([body.gravity(position) for position in q])
    for joint in np.flatnonzero((np.abs(weight) >= robot.effort_limit).any(axis=0)):
        raise TrajectoryError(f"the effort limit of {robot.joint_names[joint]} cannot hold the arm up there")
    moving = np.array([weightless.torque(*state) for state in zip(q, v, a, strict=True)])
    moving += robot.rotor_inertia * a
    return np.sqrt((np.abs(moving) / (robot.effort_limit - np.sign(moving) * weight)).max(axis=0))
