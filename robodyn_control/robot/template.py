"""A robot YAML for the user to edit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import yaml

from robodyn_control.robot.description import Robot
from robodyn_control.robot.loading import FORMAT_VERSION

_REMARKS = {
    "joints": "The controlled joints, in the order of the chain. Every list below follows it.",
    "tip": "The link where the error is measured, and where a load is expected.",
    "tcp": "m: the tool's centre in the tip's frame, and optionally its roll, pitch and yaw in rad.",
    "base_rpy": "rad: how the base is mounted, if not upright.",
    "effort_limit": "Nm, or N for a slide.",
    "velocity_limit": "rad/s.",
    "acceleration_limit": "rad/s^2, for generated paths and for braking.",
    "rotor_inertia": "kg m^2: the motor's times the gear ratio squared. Too low is safer than too high.",
    "home": "rad: where a simulation starts.",
    "parameters": "Any that 'robodyn parameters' lists.",
}


def robot_yaml(robot: Robot, settings: Mapping[str, Any], hints: Mapping[str, Any]) -> str:
    """All that loading found or assumed, under ``settings``. ``hints`` are commented-out parameters."""
    values = {
        "format_version": FORMAT_VERSION,
        "urdf": None,
        "joints": robot.joint_names,
        "tip": robot.tip,
        "tcp": [0.0, 0.0, 0.0],
        "base_rpy": [0.0, 0.0, 0.0],
        "effort_limit": robot.effort_limit,
        "velocity_limit": robot.velocity_limit,
        "acceleration_limit": robot.acceleration_limit,
        "rotor_inertia": robot.rotor_inertia,
        "home": robot.home,
    }
    values |= {key: value for key, value in settings.items() if key != "parameters"}
    parameters = settings.get("parameters", {})
    text = "".join(_entry(key, value, _REMARKS.get(key)) for key, value in values.items())
    text += f"# {_REMARKS['parameters']}\nparameters:\n"
    text += "".join(f"  {_entry(name, value)}" for name, value in parameters.items())
    return text + "".join(
        f"  # {_entry(name, value)}" for name, value in hints.items() if name not in parameters
    )


def _entry(key: str, value: Any, remark: str | None = None) -> str:
    if isinstance(value, np.ndarray):
        value = [float(f"{number:.6g}") for number in value]
    line = yaml.safe_dump({key: value}, default_flow_style=True, width=np.inf, allow_unicode=True)
    return (f"# {remark}\n" if remark else "") + line.strip()[1:-1] + "\n"
