"""The torque cycle, and the parts of it that every mode shares."""

from robodyn_control.controller.cycle import PARAMETERS, Controller, declarations
from robodyn_control.controller.state_filter import Observation

__all__ = ["PARAMETERS", "Controller", "Observation", "declarations"]
