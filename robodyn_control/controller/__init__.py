"""``Controller``, the face of torque mode, and the check of a law for it."""

from robodyn_control.controller.controller import Controller, declarations
from robodyn_control.modes.observer import Observation

__all__ = ["Controller", "Observation", "declarations"]
