"""All that runs on a real robot: descriptions, laws, models and the controller."""

from robodyn_control.controller import Controller, Observation
from robodyn_control.controller.checks import check_law
from robodyn_control.errors import RobodynError
from robodyn_control.laws import Law, register_law
from robodyn_control.models import load_model
from robodyn_control.modes import Mode, State, make_mode
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot, load_robot
from robodyn_control.tracking import Setpoint, Tracking

__all__ = [
    "Controller",
    "Law",
    "Mode",
    "Observation",
    "Parameter",
    "RobodynError",
    "Robot",
    "Setpoint",
    "State",
    "Tracking",
    "check_law",
    "load_model",
    "load_robot",
    "make_mode",
    "register_law",
]
