"""Composite adaptation: learning from the tracking error and the torque's prediction error together."""

from robodyn_control.laws.composite.law import Composite
from robodyn_control.laws.composite.rigid import model_from_state

__all__ = ["Composite", "model_from_state"]
