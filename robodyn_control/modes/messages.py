"""What goes into a mode, and what comes out of it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.safety.verdict import Fault
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.spline import Spline


class State(NamedTuple):
    """One measurement of the arm. Each array has one entry for each joint, in the robot's order."""

    time: float
    """When it was measured, in s."""
    position: Vector
    """In rad, or m for a prismatic joint."""
    velocity: Vector | None = None
    """Measured. It is estimated where none is usable."""
    effort: Vector | None = None
    """The whole torque that each joint got since the previous state."""
    reference: Vector | None = None
    """The position that the stock controller commands at ``time``."""
    speed_scaling: float = 1.0
    """The share of full speed at which the driver runs its trajectory."""
    effort_is_command: bool = False
    """``effort`` is the stock controller's command, and so lacks whatever the arm adds itself."""
    backlog: float = 0.0
    """Seconds by which the present is past ``time``, where the caller has fallen behind."""
    superseded: bool = False
    """Newer states wait, so no points are made from this one."""


class Points(NamedTuple):
    """A trajectory for the stock controller. It replaces those sent before, from its first time on."""

    time: Vector
    """(N,), on the states' clock. The other arrays are (N, joints)."""
    position: Matrix
    """In rad, or m for a prismatic joint."""
    velocity: Matrix
    """Zero in the last row."""
    acceleration: Matrix
    """With it, the stock controller interpolates by quintics."""
    effort: Matrix | None = None
    """To be added to the stock controller's feedback. None in position mode."""


def spline_of(points: Points, late: float = 0.0) -> Spline:
    """What a controller runs that starts ``points`` so many seconds ``late``."""
    return Spline.through(points.time + late, Setpoint(points.position, points.velocity, points.acceleration))


@dataclass(frozen=True)
class Status:
    """The last cycle. ``torque`` is ``feedback`` (-K_D s) plus ``feedforward`` (all the rest)."""

    time: float
    law: str
    fault: Fault | None
    position: Vector
    velocity: Vector
    reference: Setpoint
    error: Vector
    tip_error: float
    """Metres between the desired tip and where the encoders put it. On motors, they see no twist or play."""
    torque: Vector
    feedback: Vector
    feedforward: Vector
    saturated: bool
    held: bool
    skipped: int
    """States so far that were not usable."""
    rollbacks: int
    """Model updates so far that made tracking worse."""
    learnt: dict[str, Any]
    """The law's own report, such as ``nodes``, ``payload``, ``viscous`` or ``coulomb``."""
    contact: bool = False
    """Whether something outside pushes on the arm. This is no safety function."""
    external_force: Vector = field(default_factory=lambda: np.full(3, np.nan))
    """(3,), in N and the base's axes: that push, as if at the tip. NaN while ``contact_unavailable``."""
    external_torque: Vector = field(default_factory=lambda: np.empty(0))
    """The same for each joint."""
    contact_unavailable: str = "this mode has no model to judge contact by"
    """Why contact cannot be seen; empty if it can."""
    contact_threshold: Vector = field(default_factory=lambda: np.empty(0))
    """About the least torque on each joint that would count as a contact now."""
    backed_off: dict[str, Any] = field(default_factory=dict)
    """``bandwidth``, ``damping`` and ``slope``, while a back-off has lowered any gain. Otherwise empty."""
