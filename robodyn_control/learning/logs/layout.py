"""What a log does not say about itself. Each setting is both a YAML key and a command-line option."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import LogError, ParameterError
from robodyn_control.files import FORMAT_VERSION, read_yaml, require_version
from robodyn_control.parameters import Parameter, suggest

TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
POSITION_UNITS = {
    "rad": 1.0,
    "deg": np.pi / 180,
    "rev": 2 * np.pi,
    "percent": np.pi / 180,
    "m": 1.0,
    "mm": 1e-3,
}
"""A percent of a joint's range counts as a degree where no ``position_range`` is known."""
LENGTH_UNITS = ("m", "mm")


def _setting(default: Any, text: str, **limits: Any) -> Any:
    """A tuple takes several values: numbers if ``kind`` is given, or else text."""
    return field(default=default, metadata={"help": text, **limits})


@dataclass(frozen=True)
class Layout:
    """With R the coupling matrix, or the gear ratios on its diagonal, and P the position coupling:

    position = inverse(R P) (position_scale * recorded) + position_offset
    torque = R' (effort_scale * recorded)
    """

    slowest_step: ClassVar[float] = 0.5
    """In s. A clock that advances by this much a sample is taken to be in another unit."""

    joints: tuple[str, ...] = _setting((), "the joints from base to tip: picks them, or names the columns")
    time: str = _setting("", "the time column")
    time_unit: str = _setting("", "s, ms, us or ns", choices=tuple(TIME_UNITS))
    rate: float = _setting(0.0, "samples a second, where there is no time column", minimum=1, maximum=1e6)
    position: tuple[str, ...] = _setting((), "the position columns: names, patterns such as q*, or 2-7")
    position_file: str = _setting("", "a pattern for the files that hold only positions")
    position_unit: tuple[str, ...] = _setting(
        (), "rad, deg, rev, percent, m or mm", choices=tuple(POSITION_UNITS)
    )
    position_scale: tuple[float, ...] = _setting((), "position units for each recorded count", kind=0.0)
    position_offset: tuple[float, ...] = _setting((), "added at the joints, in position_unit", kind=0.0)
    effort: tuple[str, ...] = _setting((), "the torque, force or current columns")
    effort_file: str = _setting("", "a pattern for the files that hold only efforts")
    effort_scale: tuple[float, ...] = _setting((), "Nm or N for each recorded unit, such as Nm/A", kind=0.0)
    effort_unit: tuple[str, ...] = _setting((), "the unit after scaling, such as Nm, N or A")
    gear_ratio: tuple[float, ...] = _setting((), "motor turns a joint turn, for a motor-side log", kind=0.0)
    coupling: tuple[float, ...] = _setting((), "R in motor angles = R joint angles, row by row", kind=0.0)
    topic: str = _setting("", "the topic of a bag's states, or of its commands")
    start: float = _setting(0.0, "skip this many seconds of each log", minimum=0)
    end: float = _setting(0.0, "stop this many seconds after each log's first sample", minimum=0)
    delay: float = _setting(0.0, "seconds from an effort's stamp to its effect", minimum=-1, maximum=1)
    cutoff: float = _setting(0.0, "the low-pass filter in Hz; 5 unless given", minimum=0.1, maximum=500)
    gravity_compensated: bool = _setting(False, "the logged effort leaves out gravity, as commands may")
    friction_compensated: bool = _setting(False, "the logged effort leaves out friction")
    position_coupling: tuple[float, ...] = _setting(
        (), "P in recorded angles = P joint angles, row by row; the efforts stay as they are", kind=0.0
    )
    position_wrap: tuple[float, ...] = _setting((), "4096, if -1 was recorded as 4095; 0 for none", kind=0.0)
    effort_wrap: tuple[float, ...] = _setting((), "65536, if -1 was recorded as 65535; 0 for none", kind=0.0)
    command: tuple[str, ...] = _setting((), "the commanded position columns, for a servo model")
    command_file: str = _setting("", "a pattern for the files whose positions are commands")
    rename: tuple[str, ...] = _setting((), "the robot's name for a joint of the log, as LOGGED=NAME")
    position_range: tuple[float, ...] = _setting(
        (), "each joint's rad at -100 and at 100 percent; the robot's limits unless given", kind=0.0
    )

    def scaling(self, units: Sequence[str]) -> tuple[Vector, Vector]:
        """The size in SI of each joint's unit of position, and where its zero lies."""
        for unit in set(units) - POSITION_UNITS.keys():
            raise LogError(f"{unit} is no unit of position; give --position-unit")
        size, ranged = np.array([POSITION_UNITS[unit] for unit in units]), np.array(units) == "percent"
        if not (ranged.any() and self.position_range):
            return size, 0 * size
        if len(self.position_range) != 2 * len(units):
            raise LogError(f"position_range needs two values for each of {len(units)} joints")
        lower, upper = np.reshape(self.position_range, (-1, 2)).T
        return np.where(ranged, (upper - lower) / 200, size), ranged * (lower + upper) / 2

    def each(self, name: str, joints: int, default: Any) -> Any:
        """A setting as an array with one entry for each joint."""
        values = getattr(self, name) or default
        if np.size(values) not in (1, joints):
            raise LogError(f"{name} has {len(values)} values: give one, or one for each of {joints} joints")
        return np.broadcast_to(values, joints)

    def transmission(self, joints: int) -> Matrix | None:
        """R, for a motor-side log."""
        if not self.coupling:
            ratios: Vector = self.each("gear_ratio", joints, 1.0)
            return np.diag(ratios) if self.gear_ratio else None
        return self._matrix("coupling", joints)

    def angle_coupling(self, joints: int) -> Matrix:
        """P, which is the identity unless it is given."""
        return self._matrix("position_coupling", joints) if self.position_coupling else np.eye(joints)

    def _matrix(self, name: str, joints: int) -> Matrix:
        values = getattr(self, name)
        if len(values) != joints**2:
            raise LogError(f"{name} must be {joints} rows of {joints} numbers, a row for each recorded angle")
        matrix = np.reshape(values, (joints, joints))
        if np.linalg.matrix_rank(matrix) < joints:
            raise LogError(f"{name} is singular, so joint angles cannot be found from the recorded ones")
        return matrix


SETTINGS = {setting.name: setting for setting in fields(Layout)}


def load_layout(
    path: str | Path | None = None, defaults: Mapping[str, Any] | None = None, **given: Any
) -> Layout:
    """Gather a layout's settings. Values may be text as typed.

    Args:
        path: A YAML file of settings.
        defaults: Settings that the file overrides.
        **given: Settings that override the file. None means not given.

    Returns:
        The checked layout.

    Raises:
        LogError: A setting is unknown, out of range, or contradicts another.
    """
    settings = _checked(defaults or {}, "")
    if path is not None:
        content = {re.sub("[- ]", "_", k.strip().lower()): v for k, v in read_yaml(path, LogError).items()}
        require_version(content.pop("format_version", FORMAT_VERSION), path, LogError)
        settings |= _checked(content, f"{path}: ")
    layout = Layout(**settings | _checked(given, ""))
    if layout.coupling and layout.gear_ratio:
        raise LogError("give gear_ratio or coupling, not both: the coupling matrix includes the ratios")
    for name in ("position_scale", "effort_scale", "gear_ratio"):
        if 0 in getattr(layout, name):
            raise LogError(f"{name} must not be zero")
    if min((*layout.position_wrap, *layout.effort_wrap), default=0) < 0:
        raise LogError("position_wrap and effort_wrap must not be negative")
    if wrong := [entry for entry in layout.rename if not re.fullmatch(r"[^=]+=[^=]+", entry)]:
        raise LogError(f"rename takes LOGGED=NAME for each joint, not '{wrong[0]:.60}'")
    if 0 < layout.end <= layout.start:
        raise LogError(f"end ({layout.end:g} s) must be after start ({layout.start:g} s)")
    return layout


def _checked(settings: Mapping[str, Any], where: str) -> dict[str, Any]:
    for name in settings.keys() - SETTINGS.keys():
        raise LogError(f"{where}unknown setting '{name}'; {suggest(name, SETTINGS)}")
    try:
        return {name: _convert(name, value) for name, value in settings.items() if value is not None}
    except ParameterError as cause:
        raise LogError(f"{where}{cause}") from cause


def _convert(name: str, value: Any) -> Any:
    default, limits = SETTINGS[name].default, dict(SETTINGS[name].metadata)
    listed = isinstance(default, tuple)
    if listed and "kind" in limits:
        limits |= {"minimum": -1e9, "maximum": 1e9}
    one = Parameter(name, limits.pop("kind", "" if listed else default), "", limits.pop("help"), **limits)
    if not listed:
        values = [value]
    elif isinstance(value, np.ndarray):
        values = value.ravel().tolist()
    elif name == "rename" and isinstance(value, dict):
        values = [f"{logged}={own}" for logged, own in value.items()]
    elif isinstance(value, list | tuple):
        rows = name.endswith(("coupling", "range")) and len(value) <= 100
        values = [entry for row in value for entry in (row if rows and isinstance(row, list) else [row])]
    elif isinstance(value, str):
        text = re.sub(r"^\[(.*)\]$", r"\1", value.strip())
        values = re.split(r"[,;\s\[\]]" if isinstance(one.default, float) else "[,;]", text)
        values = [entry.strip() for entry in values if entry.strip()]
    else:
        values = [value]
    if any(isinstance(entry, list | dict) for entry in values):
        raise ParameterError(f"{name} must be {'a flat list' if listed else 'one value'}")
    checked = tuple(one.check(entry, 1) for entry in values)
    return checked if listed else checked[0]
