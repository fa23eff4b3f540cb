"""What a law is told in each cycle."""

from dataclasses import dataclass
from typing import NamedTuple

from robodyn_control.arrays import Vector


class Setpoint(NamedTuple):
    """Where the arm should be. A trajectory sampled at N times gives (N, joints) arrays.

    Attributes:
        position: In rad, or m for a prismatic joint, in the robot's joint order.
        velocity: Its first derivative.
        acceleration: Its second derivative.
    """

    position: Vector
    velocity: Vector
    acceleration: Vector


@dataclass(slots=True)
class Tracking:
    """The estimated state beside its reference, in the paper's symbols."""

    time: float
    """When the state was measured, in s."""
    reference: Setpoint
    """q_d and its derivatives at that time."""
    q: Vector
    """Measured position."""
    qd: Vector
    """Estimated velocity: the reference's, plus the filtered rate of the error."""
    error: Vector
    """e = q - q_d."""
    s: Vector
    """Filtered error, de/dt + Lambda e."""
    qd_r: Vector
    """Reference velocity, qd_d - Lambda e."""
    qdd_r: Vector
    """Reference acceleration, qdd_d - Lambda de/dt."""
    gravity: Vector
    """The description's gravity torque at ``q``; zero where the arm supports itself."""
    applied: Vector
    """The limited torque that acted since the previous state, taking ``delay`` into account."""
    jerk: Vector
    """The rate of the reference's acceleration, smoothed, to look ahead by ``Tuning.lead``."""
    noise: Vector | float = 0.0
    """How far a position sample usually lies from where the previous ones pointed."""
    resolution: Vector | float = 0.0
    """One count of each encoder, once motion has shown it."""
    busy: bool = False
    """The mode has other work in this cycle, so work that can wait should."""
    applied_is_command: bool = True
    """Whether ``applied`` was commanded. A measured torque also holds what the arm adds itself."""
