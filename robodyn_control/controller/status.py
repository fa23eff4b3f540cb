"""What the controller reports."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.safety.monitors import Fault
from robodyn_control.tracking import Setpoint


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
