"""The robot YAML: its keys, how it is read, and a template for the user to edit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from robodyn_control.errors import RobotError
from robodyn_control.files import FORMAT_VERSION, read_yaml, require_version
from robodyn_control.parameters import Parameter, flatten, suggest
from robodyn_control.robot.description import Robot

BUNDLED_FOLDER = Path(__file__).parent / "bundled"
BUNDLED = ("scara", "arm6", "axis")

_ROTOR = "The motor's inertia times the gear ratio squared. Too low is safer than too high."
_TCP = "The tool's centre in the tip's frame, and optionally its roll, pitch and yaw."
NUMBERS = {
    declaration.name: declaration
    for declaration in (
        Parameter("tcp", (), "m or rad", _TCP, -7, 7),
        Parameter("base_rpy", (0.0, 0.0, 0.0), "rad", "How the base is mounted, if not upright.", -7, 7),
        Parameter("effort_limit", 0.0, "Nm", "The most that a drive gives.", 0, 1e7, per_joint=True),
        Parameter("velocity_limit", 0.0, "rad/s", "Each joint's top speed.", 0, 1e4, per_joint=True),
        Parameter("acceleration_limit", 0.0, "rad/s^2", "For paths and braking.", 0, 1e6, per_joint=True),
        Parameter("rotor_inertia", 0.0, "kg m^2", _ROTOR, 0, 1e6, per_joint=True),
        Parameter("home", 0.0, "rad", "Where a simulation starts.", -1e3, 1e3, per_joint=True),
        Parameter("mass_scale", 1.0, "", "Multiplies every mass and inertia.", 1e-9, 1e9),
        Parameter("inertia_scale", 1.0, "", "Turns the URDF's inertias into kg m^2.", 1e-12, 1e12),
    )
}
_TEXTS = {
    "urdf": (str, "a path"),
    "xacro_arguments": (dict, "'name: value' lines"),
    "packages": (dict, "'name: folder' lines"),
    "joints": (list, "a list of names"),
    "tip": (str, "a link's name"),
    "parameters": (dict, "'name: value' lines"),
}
_KEYS = ("format_version", *_TEXTS, *NUMBERS)
_REMARKS = {
    "joints": "# The controlled joints, in the order of the chain. Every list below follows it.\n",
    "tip": "# The link where the error is measured, and where a load is expected.\n",
    **{key: f"# {own.description}{f' In {own.unit}.' * bool(own.unit)}\n" for key, own in NUMBERS.items()},
}


def robot_settings(source: str) -> dict[str, Any]:
    """What a robot's YAML says, or would say. ``urdf`` is a bundled name, or a path from here."""
    path = Path(source).expanduser()
    if source.strip().lower() in BUNDLED:
        return {"urdf": source.strip().lower()}
    if not path.is_file():
        raise RobotError(
            f"no robot '{source}': give a YAML, URDF, xacro or MJCF file, or one of {', '.join(BUNDLED)}"
        )
    if path.suffix.lower() not in (".yaml", ".yml"):
        return {"urdf": str(path)}
    typed = {key.strip().lower(): value for key, value in read_yaml(path, RobotError).items()}
    settings = {key: value for key, value in typed.items() if value is not None}
    require_version(settings.get("format_version", FORMAT_VERSION), path, RobotError)
    for key in typed.keys() - set(_KEYS):
        raise RobotError(f"{path}: unknown key '{key}'; {suggest(key, _KEYS)}")
    if "urdf" not in settings:
        raise RobotError(f"{path} must name a URDF, xacro or MJCF file under 'urdf'")
    if isinstance(settings.get("joints"), str):
        settings["joints"] = settings["joints"].replace(",", " ").split()
    for key, (kind, wording) in _TEXTS.items():
        if not isinstance(settings.get(key, kind()), kind):
            raise RobotError(f"{path}: '{key}' must be {wording}")
    if not all(isinstance(name, str | int) for name in settings.get("joints", [])):
        raise RobotError(f"{path}: 'joints' must be a list of names")
    named = settings["urdf"].strip().lower()
    settings["urdf"] = named if named in BUNDLED else str(path.parent / Path(settings["urdf"]).expanduser())
    for name, folder in settings.get("packages", {}).items():
        settings["packages"][name] = str((path.parent / Path(str(folder)).expanduser()).resolve())
    return settings | {"parameters": flatten(settings.get("parameters", {}))}


def description_path(settings: Mapping[str, Any]) -> Path:
    """The URDF, xacro or MJCF file that ``robot_settings`` name."""
    urdf = settings["urdf"]
    return BUNDLED_FOLDER / f"{urdf}.urdf" if urdf in BUNDLED else Path(urdf)


def robot_yaml(robot: Robot, settings: Mapping[str, Any], hints: Mapping[str, Any]) -> str:
    """All that loading found or assumed, under ``settings``. ``hints`` are commented-out parameters."""
    values: dict[str, Any] = {"format_version": FORMAT_VERSION, "urdf": None, "joints": robot.joint_names}
    values |= {"tip": robot.tip, "tcp": np.zeros(3), "base_rpy": np.zeros(3)}
    values |= {key: getattr(robot, key) for key, each in NUMBERS.items() if each.per_joint} | dict(settings)
    parameters = values.pop("parameters", {})
    lines = [_REMARKS.get(key, "") + _entry(key, value) for key, value in values.items()]
    lines += ["# Any that 'robodyn parameters' lists.", "parameters:"]
    lines += [f"  {_entry(name, value)}" for name, value in parameters.items()]
    lines += [f"  # {_entry(name, value)}" for name, value in hints.items() if name not in parameters]
    return "\n".join(lines) + "\n"


def _entry(key: str, value: Any) -> str:
    if isinstance(value, np.ndarray):
        value = [float(f"{number:.6g}") for number in value]
    braced = yaml.safe_dump({key: value}, default_flow_style=True, width=np.inf, allow_unicode=True)
    return braced.strip()[1:-1]
