"""The references that take over after a contact: one gives way and holds, and one floats."""

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.estimation.innovation import Innovation
from robodyn_control.robot import Robot
from robodyn_control.safety.fallback import Braking
from robodyn_control.tracking import Setpoint
from robodyn_control.tuning import Tuning

_CLEARANCE = 0.02
"""Radians, or about a centimetre at the tip: enough for plain feedback to overcome the joints' friction."""
_FIRM = 30.0
"""Rad/s. Below this bandwidth the feedback is too soft for that, and the clearance grows as K_P falls."""
_QUICKEST = 0.3
"""Seconds. A quicker retreat would be a jolt of its own."""
_QUINTIC_PEAK = 5.8
"""The peak acceleration of a minimum-jerk move of unit length and duration."""

_LIGHTER = 5.0
"""A floating arm has this many times less damping than K_D, and still stops within 0.15 s."""
_SLACK = 0.01
"""Of the effort limit: what a floating arm holds like friction, so that a model's error cannot move it."""
_TIP_SPEED, _JOINT_SPEED = 0.25, 0.25
"""In m/s, which is the usual reduced speed for teaching, and as a share of each velocity limit."""


def clear_of(robot: Robot, contact: Innovation, rest: Vector, clearance: float = _CLEARANCE) -> Vector:
    """The pose nearest to ``rest`` that lies a clearance beyond the contact, the way that it pushes."""
    along = contact.torque / (np.linalg.norm(contact.torque) or 1.0)
    apart = rest - contact.position
    apart -= robot.continuous * 2 * np.pi * np.rint(apart / (2 * np.pi))
    target = rest + along * max(clearance - along.dot(apart), 0.0)
    return target.clip(np.minimum(robot.lower, rest), np.maximum(robot.upper, rest))


class Retreat(Braking):
    """Brakes, and meanwhile moves clear of the contact."""

    def __init__(self, tuning: Tuning, position: Vector, velocity: Vector, contact: Innovation) -> None:
        robot, softness = tuning.robot, float(np.clip((_FIRM / tuning.bandwidth) ** 2, 1, 2))
        super().__init__(robot, position, velocity)
        rest = position + self._velocity * self._duration / 2
        self._shift = clear_of(robot, contact, rest, softness * _CLEARANCE) - rest
        needed = np.sqrt(_QUINTIC_PEAK * np.abs(self._shift) / robot.acceleration_limit).max()
        self._seconds = max(_QUICKEST, float(needed))

    def advance(self, dt: float) -> Setpoint:
        position, velocity, acceleration = super().advance(dt)
        x, shift, seconds = min(self._elapsed / self._seconds, 1.0), self._shift, self._seconds
        return Setpoint(
            position + shift * x**3 * (10 - 15 * x + 6 * x * x),
            velocity + shift * 30 * (x * (1 - x)) ** 2 / seconds,
            acceleration + shift * 60 * x * (1 - x) * (1 - 2 * x) / seconds**2,
        )


class Floating:
    """A reference that the arm drags along, within the speed and position limits:

        dq_d/dt = limit(c Lambda dead_zone(q - q_d))

    Feedback about it acts as a damper of K_D / c. Beyond a limit the reference stays behind, and the whole
    of K_P pulls the arm back.
    """

    def __init__(self, tuning: Tuning, position: Vector, velocity: Vector) -> None:
        robot = tuning.robot
        self._tuning, self._body = tuning, robot.dynamics(tip=tuning.parameters["tip"])
        self._range = np.minimum(robot.lower, position), np.maximum(robot.upper, position)
        self._braking = Braking(robot, position, velocity)
        self._position = position - velocity / (_LIGHTER * tuning.slope)

    def follow(self, position: Vector, dt: float) -> Setpoint:
        """The reference, ``dt`` later, for an arm that is at ``position``."""
        tuning, robot = self._tuning, self._tuning.robot
        slack = _SLACK * tuning.effort_scale / (tuning.slope * tuning.damping)
        error = position - self._position
        velocity = min(_LIGHTER * tuning.slope, 0.5 / tuning.period) * (error - error.clip(-slack, slack))
        # An arm that was faster at the contact slows down as in any stop.
        allowed = np.abs(self._braking.advance(dt).velocity)
        moving = velocity.clip(-allowed, allowed)
        velocity -= moving
        tip_speed = np.linalg.norm(self._body.tip_jacobian(position).dot(velocity))
        excess = max(
            1.0, tip_speed / _TIP_SPEED, (np.abs(velocity) / robot.velocity_limit).max() / _JOINT_SPEED
        )
        lower, upper = self._range
        # It slows down before the end of a joint's range, or the arm would overshoot that.
        room = tuning.slope * (lower - self._position), tuning.slope * (upper - self._position)
        velocity = (moving + velocity / excess).clip(*room)
        self._position = self._position + dt * velocity
        return Setpoint(self._position, velocity, np.zeros_like(velocity))
