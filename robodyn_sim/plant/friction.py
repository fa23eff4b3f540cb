"""How much dry friction a joint can have. The engine finds how much of that acts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.parameters import Parameter
from robodyn_sim.plant.engine import Engine

PARAMETERS = (
    Parameter("plant.viscous", 0.0, "Nm s/rad", "Viscous friction.", 0, 1e6, per_joint=True),
    Parameter("plant.coulomb", 0.0, "Nm", "Coulomb friction, which sticks.", 0, 1e6, per_joint=True),
    Parameter("plant.stiction", 1.0, "", "Friction at rest over Coulomb friction.", 1, 10, per_joint=True),
    Parameter(
        "plant.stribeck_velocity", 0.02, "rad/s", "Where stiction falls off.", 1e-6, 100, per_joint=True
    ),
    Parameter(
        "plant.load_friction", 0.0, "", "Further friction for each Nm of gear load.", 0, 0.9, per_joint=True
    ),
)


class DryFriction:
    """Stribeck's curve and a gear's losses: F_c (1 + (stiction - 1) exp(-(v / v_s)^2)) + mu |load|."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._coulomb: Vector = given["plant.coulomb"]
        excess, share = self._coulomb * (given["plant.stiction"] - 1), given["plant.load_friction"]
        self._excess = excess if excess.any() else None
        self._share = share if share.any() else None
        self._decay = -(given["plant.stribeck_velocity"] ** -2)

    def bound(self, engine: Engine) -> Vector:
        """The friction of each joint that slides, and the most that one at rest can hold."""
        bound = self._coulomb
        if self._excess is not None:
            bound = bound + self._excess * np.exp(self._decay * np.square(engine.velocity))
        if self._share is not None:
            bound = bound + self._share * np.abs(engine.gear_load())
        return bound
