"""One motion from rest to rest: a curve in joint space, and how fast it is run."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline, PPoly

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.robot import Robot
from robodyn_control.scales import COUNT
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.generators import SPACING
from robodyn_control.tuning import top_speed

_PROBES, _TORQUE_PROBES = 200, 2000
"""The least number of instants at which limits are checked, and the most at which the torque is."""
_BELOW_STOP = 0.8
"""Of ``limits.velocity``, for a derived time. The arm must not reach it even as it catches up."""


class Pace(NamedTuple):
    """``trajectory.speed``, ``trajectory.override``, and ``limits.velocity``, which may be infinite."""

    share: float
    override: float
    stop: Vector


@dataclass(frozen=True)
class Segment:
    """q(t) = curve(s(t)), where s goes from 0 to 1 at a steady rate between two cosine ramps."""

    curve: PPoly
    duration: float = 1.0
    ramp: float = 1 / 3
    """The share of the time for each ramp. A third keeps both the top speed and the acceleration low."""
    speed: float = 0.0
    """The highest tool speed that the task states for it, in m/s."""
    written: Callable[[Vector], Matrix] | None = None
    """The tip's points at s as the user gave them, where ``curve`` is smoother than that."""
    stated: bool = False
    """Whether the task gives its time or its speed."""
    headroom: float = 1.0
    """The override at which it meets a limit."""

    @classmethod
    def through(cls, positions: Matrix, times: Vector | None = None) -> "Segment":
        """Along a cubic spline through ``positions``, by default evenly spaced; two give a straight line."""
        shares = np.linspace(0, 1, len(positions)) if times is None else times / times[-1]
        return cls(CubicSpline(shares, positions))

    @property
    def end(self) -> Vector:
        """The last position."""
        return self.curve(1.0)

    def progress(self, times: Vector) -> tuple[Vector, Vector, Vector]:
        """s and its two derivatives. Before and after its time the segment rests."""
        x = np.clip(times / self.duration, 0, 1)
        near, rate = np.minimum(x, 1 - x), 1 / (1 - self.ramp)
        angle = np.pi * np.minimum(near / self.ramp, 1)
        covered = rate * (near - self.ramp * (angle + np.sin(angle)) / (2 * np.pi))
        return (
            np.where(x < 0.5, covered, 1 - covered),
            rate / self.duration * (1 - np.cos(angle)) / 2,
            np.sign(0.5 - x) * rate * np.pi / (2 * self.ramp * self.duration**2) * np.sin(angle),
        )

    def sample(self, times: Vector) -> Setpoint:
        """(N, joints) arrays."""
        s, sd, sdd = self.progress(times)
        tangent, sd, sdd = self.curve(s, 1), sd[:, None], sdd[:, None]
        return Setpoint(self.curve(s), tangent * sd, self.curve(s, 2) * sd**2 + tangent * sdd)

    def timed(self, robot: Robot, seconds: float, pace: Pace) -> "Segment":
        """From rest to rest in ``seconds``, or if that is 0 at the ``pace``.

        Raises:
            TrajectoryError: If it passes a position limit, or ``seconds`` is too short. An acceleration
                limit that robodyn only assumed refuses nothing.
        """
        duration, headroom = self._allowed(robot, self._in_one_second(), seconds, pace)
        duration = duration if duration == seconds else _on_grid(duration)
        return replace(self, duration=duration, stated=bool(seconds), headroom=headroom)

    def steady(self, robot: Robot, seconds: float, pace: Pace) -> "Segment":
        """As ``timed``, but ``seconds`` is the curve's at its steady rate, and the ramps add to that."""
        s = self._probes()
        motion = Setpoint(self.curve(s), self.curve(s, 1), self.curve(s, 2))
        steady, headroom = self._allowed(robot, motion, seconds, pace)
        share = pace.share
        while True:  # A ramp adds to the curve's own acceleration and torque, so may have to be softer.
            ramped = self.ramped(robot, steady, share)
            if _needs(robot, ramped._in_one_second(), pace).max() <= ramped.duration:
                return replace(ramped, stated=bool(seconds), headroom=headroom)
            share /= 2

    def ramped(self, robot: Robot, seconds: float, share: float) -> "Segment":
        """At the rate of one curve in ``seconds``, with ramps at a ``share`` of the acceleration limits."""
        speeds = np.abs(self.curve([0.0, 1.0], 1)) / seconds
        ramp = max(np.pi * float((speeds / robot.acceleration_limit).max()), SPACING) / (2 * share)
        duration = _on_grid(seconds + ramp if ramp < seconds else 2 * math.sqrt(seconds * ramp))
        return replace(self, duration=duration, ramp=min(1 - seconds / duration, 0.5))

    def _probes(self) -> Vector:
        """Shares that are close enough to find the peaks, also those of a tight blend."""
        count = min(2 / np.diff(self.curve.x).min(), _PROBES * len(self.curve.x))
        return np.linspace(0, 1, max(_PROBES, math.ceil(count)))

    def _in_one_second(self) -> Setpoint:
        return replace(self, duration=1.0).sample(self._probes())

    def _allowed(self, robot: Robot, motion: Setpoint, seconds: float, pace: Pace) -> tuple[float, float]:
        """The seconds that ``motion``, which takes one, gets under the override; and its headroom."""
        require_within(robot, motion.position)
        needs = _needs(robot, motion, pace)
        if not seconds:
            velocity, acceleration = (np.abs(values).max(axis=0) for values in motion[1:])
            shares = np.array([[pace.share], [1.0]])
            cruising = velocity / np.minimum(shares * robot.velocity_limit, _BELOW_STOP * pace.stop)
            bending = np.maximum(np.sqrt(acceleration / robot.acceleration_limit), needs[2]) / shares**0.5
            usual, least = np.maximum(cruising, bending).max(axis=1).tolist()
            return max(usual / pace.override, least), usual / least
        if needs.max() <= seconds / pace.override:
            return seconds / pace.override, seconds / max(needs.max(), SPACING)
        limit, joint = np.unravel_index(needs.argmax(), needs.shape)
        name = ("velocity", "acceleration", "effort")[limit]
        stated = (robot.velocity_stated | (pace.stop < np.inf), True, robot.effort_stated)[limit]
        asked = f"a time of {seconds / pace.override:g} s is too short"
        possible = f"needs {math.ceil(100 * needs.max()) / 100:g} s"
        if self.speed:
            asked = f"a speed of {self.speed * pace.override:g} m/s is too high"
            possible = f"allows {0.995 * self.speed * seconds / needs.max():.3g} m/s"  # Never rounded up.
        if not np.broadcast_to(stated, robot.joints)[joint]:
            possible += f". That limit is only assumed: give {name}_limit in a robot YAML"
        raise TrajectoryError(f"{asked}: the {name} limit of {robot.joint_names[joint]} {possible}")


def _on_grid(seconds: float) -> float:
    """A whole number of points, so that every repeat meets the cycles alike."""
    return SPACING * max(1, math.ceil(seconds / SPACING - 1e-9))


def _needs(robot: Robot, in_one_second: Setpoint, pace: Pace) -> Matrix:
    """The seconds that each joint needs for its velocity, any stated acceleration, and its effort limit."""
    velocity, acceleration = (np.abs(values).max(axis=0) for values in in_one_second[1:])
    fastest = np.minimum(top_speed(robot), pace.stop)
    bending = np.sqrt(acceleration / robot.acceleration_limit) * robot.acceleration_stated
    return np.array([velocity / fastest, bending, _time_for_torque(robot, in_one_second)])


def require_within(robot: Robot, positions: Matrix) -> None:
    """Refuse (N, joints) positions that pass a limit."""
    beyond = np.maximum(robot.lower - positions, positions - robot.upper)
    if beyond.max() > COUNT:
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
    count, hardest = len(in_one_second.position), np.abs(in_one_second.acceleration).argmax(axis=0)
    q, v, a = (values[[*range(0, count, 1 + count // _TORQUE_PROBES), *hardest]] for values in in_one_second)
    weight = np.array([body.gravity(position) for position in q])
    for joint in np.flatnonzero((np.abs(weight) >= robot.effort_limit).any(axis=0)):
        raise TrajectoryError(f"the effort limit of {robot.joint_names[joint]} cannot hold the arm up there")
    moving = np.array([weightless.torque(*state) for state in zip(q, v, a, strict=True)])
    moving += robot.rotor_inertia * a
    return np.sqrt((np.abs(moving) / (robot.effort_limit - np.sign(moving) * weight)).max(axis=0))
