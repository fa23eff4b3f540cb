"""The references that take over after a fault, in every mode: brake, give way, or float."""

from dataclasses import replace

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.robot import Robot
from robodyn_control.scales import GRADUAL
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.joining import brake
from robodyn_control.trajectories.spline import Spline, move_time
from robodyn_control.tuning import NOMINAL_BANDWIDTH, Tuning, top_speed

_HARDER = 2.0
"""Where robodyn closes the loop, a fault brakes at this many times the acceleration limit."""
_CLEARANCE = 0.02
"""Radians, or about a centimetre at the tip: enough for plain feedback to overcome the joints' friction."""

_LIGHTER = 5.0
"""A floating arm has this many times less damping than K_D, and still stops within 0.15 s."""
_SLACK = 0.01
"""Of the effort limit: what a floating arm holds like friction, so that a model's error cannot move it."""
_TIP_SPEED, _JOINT_SPEED = 0.25, 0.25
"""In m/s, which is the usual reduced speed for teaching, and as a share of each velocity limit."""


def brake_arm(robot: Robot, position: Vector, velocity: Vector) -> Spline:
    """Brake hard from where the arm is, which need not be on its path. It starts at the time 0."""
    harder = replace(robot, acceleration_limit=_HARDER * robot.acceleration_limit)
    return brake(harder, Setpoint(position, velocity.clip(-top_speed(robot), top_speed(robot)), 0 * velocity))


def give_way(robot: Robot, braking: Spline, shift: Vector) -> Spline:
    """``braking``, which starts at the time 0, and meanwhile a move by ``shift`` within the limits."""
    rest = braking.final_position
    shift = (rest + shift).clip(np.minimum(robot.lower, rest), np.maximum(robot.upper, rest)) - rest
    seconds = max(GRADUAL, float(move_time(shift, robot.velocity_limit, robot.acceleration_limit)))
    return braking + Spline.rest_to_rest([0, seconds], np.array([0 * shift, shift]))


def clearing(apart: Vector, push: Vector, tuning: Tuning | None) -> Vector:
    """The least shift along a contact's ``push`` that clears it, for a pose that is ``apart`` from it."""
    along = push / (np.linalg.norm(push) or 1.0)
    # Softer feedback needs more room to overcome the friction.
    softness = (NOMINAL_BANDWIDTH / tuning.bandwidth) ** 2 if tuning and tuning.closes_loop else 1.0
    clearance = _CLEARANCE * min(max(softness, 1.0), 2.0)
    return along * max(clearance - along.dot(apart), 0.0)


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
        self._braking, self._elapsed = brake_arm(robot, position, velocity), 0.0
        self._position = position - velocity / (_LIGHTER * tuning.slope)

    def follow(self, position: Vector, dt: float) -> Setpoint:
        """The reference, ``dt`` later, for an arm that is at ``position``."""
        tuning, robot = self._tuning, self._tuning.robot
        slack = _SLACK * tuning.effort_scale / (tuning.slope * tuning.damping)
        error = position - self._position
        velocity = min(_LIGHTER * tuning.slope, 0.5 / tuning.period) * (error - error.clip(-slack, slack))
        # An arm that was faster at the contact slows down as in any stop.
        self._elapsed += dt
        allowed = np.abs(self._braking.at(self._elapsed).velocity)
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
