"""When the controller node may drive the arm, and when a holding controller must take over."""

import math

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.modes import Points
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.joining import brake


class CommandGate:
    """Passes the node's commands from an activation until a deactivation, or a pause of ``timeout``.

    Commands that resume do not open it again: they answer a reference that has run on meanwhile. Only a new
    activation does, so it stays closed to a controller that was active before the watchdog started.
    """

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.open = False
        self.reason = ""
        """Why it last closed."""
        self._active = self._seen_inactive = False
        self._command = -math.inf

    @property
    def stale(self) -> bool:
        """The controller reports that it is active, but its commands will not reach the arm."""
        return self._active and not self._seen_inactive

    @property
    def waiting(self) -> bool:
        """The controller is active, and none of its commands has come yet."""
        return self._active and self._seen_inactive and not self.open

    def record_status(self, active: bool) -> None:
        self._active = active
        self._seen_inactive |= not active

    def record_command(self, now: float) -> None:
        self._command = now

    def update(self, now: float) -> bool:
        silent = now - self._command > self.timeout
        if self.open and not self._active:
            self.close("the controller was deactivated")
        elif self.open and silent:
            self.close(f"no torque command for {1000 * (now - self._command):.0f} ms")
        elif self._active and not silent and not self.stale:
            self.open = True
        return self.open

    def close(self, reason: str) -> None:
        self.open, self.reason, self._seen_inactive = False, reason, not self._active


def stopping_points(robot: Robot, position: Vector, velocity: Vector, gravity: bool) -> Points:
    """A stop from a measured state, with the torque that the description says it takes."""
    speed = np.nan_to_num(velocity).clip(-robot.velocity_limit, robot.velocity_limit)
    stop = brake(robot, Setpoint(position, speed, np.zeros(robot.joints)))
    points = stop.sample(stop.breaks)
    body = robot.dynamics(gravity)
    torques = np.array([body.torque(*point) for point in zip(*points, strict=True)])
    return Points(stop.breaks, *points, torques.clip(-robot.effort_limit, robot.effort_limit))
