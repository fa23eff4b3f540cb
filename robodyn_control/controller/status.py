"""What the controller reports."""

from dataclasses import dataclass
from typing import Any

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
