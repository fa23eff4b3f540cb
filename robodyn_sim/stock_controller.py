"""What ros2_control's joint_trajectory_controller does with points: interpolation, PID and effort."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from robodyn_control import Robot, Setpoint
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.modes import Points
from robodyn_control.nodes.launching.configuration import pid_gains
from robodyn_control.parameters import Parameter, Parameters, select
from robodyn_control.trajectories.buffer import TrajectoryBuffer
from robodyn_control.trajectories.spline import Spline
from robodyn_control.trajectories.waypoints import SAME_TIME

_gain = partial(Parameter, default=0.0, minimum=0, maximum=1e9, per_joint=True, live=False)
_OF = "of the simulated stock controller; by default what the hardware launch gives it."
PARAMETERS = (
    _gain("stock.p", unit="Nm/rad", description=f"The proportional gain {_OF}"),
    _gain("stock.i", unit="Nm/(rad s)", description=f"The integral gain {_OF}"),
    _gain("stock.d", unit="Nm s/rad", description=f"The derivative gain {_OF}"),
    _gain("stock.clamp", unit="Nm", description=f"The clamp on the integral and on the feedback {_OF}"),
)

VELOCITY_FILTER = 0.002
"""Time constant, in seconds, of the velocity that drives derive from their encoders."""


def filtered_rate(rate: Vector, change: Vector, period: float) -> Vector:
    """A drive's estimate of a rate, after one more period's ``change``."""
    return (VELOCITY_FILTER * rate + change) / (period + VELOCITY_FILTER)


def default_gains(robot: Robot, parameters: Mapping[str, Any]) -> dict[str, Vector]:
    """The values of ``PARAMETERS`` that the hardware launch would derive from ``parameters``."""
    return {f"stock.{name}": value for name, value in pid_gains(robot, parameters).items()}


class StockController:
    """In each cycle call ``reference``, and then on an effort interface ``effort``.

    u = effort(t + period) + clamp(p e + i integral(e) + d de/dt), where e is reference minus measurement.

    Args:
        robot: The arm.
        parameters: The ``stock.*`` gains, or those that they are derived from. Others are ignored.
        period: Seconds in a cycle.
        position: The pose that it holds until points come.
    """

    def __init__(self, robot: Robot, parameters: Mapping[str, Any], period: float, position: Vector) -> None:
        layers = default_gains(robot, parameters), robot.parameters, parameters
        gains = Parameters(PARAMETERS, robot.joints, *(select(PARAMETERS, layer) for layer in layers))
        self._p, self._i, self._d, self._clamp = (gains[each.name] for each in PARAMETERS)
        self._period, self._turns = period, 2 * math.pi * robot.continuous
        self._path = TrajectoryBuffer(robot)
        self._path.hold(position)
        self._time, self._position = 0.0, position
        self._setpoint = self._path.sample(0.0)
        self._integral: Vector = np.zeros(robot.joints)
        self.velocity: Vector = self._integral
        self._has_effort: bool | None = None
        self._times: list[float] = [0.0]
        self._efforts: Matrix = self._integral[None]

    def accept(self, points: Points) -> None:
        """Replace the whole trajectory. A first point that lies ahead is approached from the present one."""
        self._has_effort = points.effort is not None
        times, knots = points.time, np.array(points[1:4])
        efforts = np.zeros_like(points.position) if points.effort is None else points.effort
        if times[0] > self._time + SAME_TIME:
            knots = np.concatenate([np.array(self._setpoint)[:, None], knots], axis=1)
            times, efforts = np.append(self._time, times), np.vstack([self._added(self._time), efforts])
        self._path.follow(Spline.through(times, Setpoint(*knots)))
        self._times, self._efforts = times.tolist(), efforts

    def reference(self, time: float) -> Setpoint:
        """Advance to ``time``. Between points this is a quintic, and after the last it holds."""
        self._time, self._setpoint = time, self._path.sample(time)
        return self._setpoint

    def effort(self, position: Vector, velocity: Vector | None = None) -> Vector:
        """The command for an effort interface. With no ``velocity``, it is derived as drives do."""
        moved, self._position = self._nearest(position - self._position), position
        self.velocity = filtered_rate(self.velocity, moved, self._period) if velocity is None else velocity
        error = self._nearest(self._setpoint.position - position)
        self._integral = self._clamped(self._integral + self._period * self._i * error)
        feedback = self._p * error + self._integral + self._d * (self._setpoint.velocity - self.velocity)
        return self._added(self._time + self._period) + self._clamped(feedback)

    def command(self, plant: Any, position: Vector) -> Vector | None:
        """Give ``plant`` this cycle's effort and return it; or the reference, if the points have none."""
        if self._has_effort:
            plant.command(torque := self.effort(position))
            return torque
        if self._has_effort is not None:
            plant.command_position(self._setpoint.position)
        return None

    def _added(self, time: float) -> Vector:
        times, after = self._times, bisect_right(self._times, time)
        if not 0 < after < len(times):
            return self._efforts[max(after - 1, 0)]
        share = (time - times[after - 1]) / (times[after] - times[after - 1])
        return (1 - share) * self._efforts[after - 1] + share * self._efforts[after]

    def _nearest(self, angle: Vector) -> Vector:
        return angle - self._turns * np.rint(angle / (2 * math.pi))

    def _clamped(self, torque: Vector) -> Vector:
        return np.minimum(np.maximum(torque, -self._clamp), self._clamp)
