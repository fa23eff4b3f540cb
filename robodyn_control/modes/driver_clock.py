"""How far a driver has come along the command that it was sent, from the reference that it reports."""

import statistics
from collections import deque

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.robot import Robot
from robodyn_control.scales import CREEP, FAR, SLIDING
from robodyn_control.signals import STEP
from robodyn_control.trajectories.buffer import TrajectoryBuffer
from robodyn_control.trajectories.spline import Spline

_SPEED_FILTER = 0.05
"""Seconds."""
_HALTED = 0.05
"""Of full speed."""
_SLOWED, _LATE = 0.03, 0.5
"""Seconds of slip in motion, and in all, that neither jitter nor a driver's latency explains."""
_TIMED, _LONGEST_LATENCY = 0.1, 0.1
"""Rad/s and s. The latency is read while the command is this fast. A longer one is a fault, and not led."""
_ASTRAY = 0.2
"""Seconds. A reference that is far from the command for this long follows something else."""


class DriverClock:
    """Speed scaling stretches a trajectory's clock, and a protective stop halts it.

    With no reference to go by, the driver is taken to be on time.
    """

    def __init__(self, robot: Robot) -> None:
        self.command = TrajectoryBuffer(robot)
        self.position: Vector = robot.home
        """What the driver commands now."""
        self.latency = 0.0
        """Seconds by which the driver usually runs a command late. ``command`` includes them."""
        self.scaling = 1.0
        """The share of full speed at which the driver last moved."""
        self._stamped = False
        self._latencies: deque[float] = deque(maxlen=7)
        self._late: Vector = np.zeros(2)
        """The weighted sum of this command's slip in motion, and of the weights."""
        self.start(Spline.constant(robot.home), 0.0)

    def start(self, command: Spline, now: float) -> None:
        """The driver is given a new command, on the states' clock."""
        self.command.follow(command)
        self.slip = self._slip_in_motion = 0.0
        """Seconds that the driver is behind the states' clock."""
        self._time = self._matched = now
        self._speed = 1.0

    def expect_latency(self, stamped: bool) -> float:
        """The latency of the command that is about to be planned. A ``stamped`` one has none."""
        slip, weight = self._late
        if weight and not self.slowed and not self._stamped:
            self._latencies.append(min(max(self.latency + slip / weight, 0.0), _LONGEST_LATENCY))
            self.latency = statistics.median_low(self._latencies)
        self._late, self._stamped = np.zeros(2), stamped
        return 0.0 if stamped else self.latency

    @property
    def time(self) -> float:
        """The time of the command that the driver has reached."""
        return self._time - self.slip

    @property
    def idle(self) -> bool:
        return self.time >= self.command.end

    @property
    def slowed(self) -> bool:
        return bool(abs(self._slip_in_motion) > _SLOWED or self.slip > _LATE)

    @property
    def halted(self) -> bool:
        return self.slowed and self._speed < _HALTED and not self.idle

    @property
    def astray(self) -> bool:
        """The driver has dropped the command, or was given another one."""
        return self._time - self._matched > _ASTRAY

    def update(self, now: float, reference: Vector | None) -> None:
        dt, self._time = now - self._time, now
        self.position, velocity, _ = self.command.sample(now - self.slip)
        if reference is None:
            self._matched = now
            return
        behind, self.position = self.position - reference, reference
        square = float(velocity @ velocity)
        # One damped Gauss-Newton step for each of the grid, which averages out a cycle of jitter.
        # A command never runs backwards, nor starts before it is sent.
        late = float(velocity @ behind) / (square + CREEP**2) * min(dt / STEP, 1.0)
        slip = min(max(late, -dt, -self.slip - self.latency), dt)
        self.slip += slip
        if square > SLIDING**2:
            self._slip_in_motion += slip
        if dt > 0:
            self._speed += min(dt / _SPEED_FILTER, 1.0) * (1 - slip / dt - self._speed)
        if square > _TIMED**2 and self._speed > _HALTED:
            self._late = (self._late + np.array([self.slip, 1.0]) * square) * (not self.slowed)
            self.scaling = min(self._speed, 1.0) if self.slowed else 1.0
        if np.abs(behind - late * velocity).max() < FAR + 2 * STEP * square**0.5:
            self._matched = now
