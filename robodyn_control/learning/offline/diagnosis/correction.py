"""A change to how a log is read or an arm is described, and the settings that make it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.logs.layout import POSITION_UNITS


@dataclass(frozen=True)
class Correction:
    """True angles = ``angles`` q + ``zeros``, and true efforts(t) = ``efforts`` effort(t - ``delay``)."""

    angles: Matrix
    zeros: Vector
    efforts: Matrix
    delay: float = 0.0
    flips_gravity: bool = False
    """The log includes gravity if it was said not to, and the other way round."""
    down: Vector | None = None
    """Gravity's direction in the base's frame, if not the description's."""
    masses: float = 1.0
    """A factor on every link's mass and inertia. It is fitted as the inverse factor on every effort."""
    motors: tuple[Vector, ...] = ()
    """Further drives that turn with two joints. Training finds these itself, so no setting follows."""

    @classmethod
    def of(cls, joints: int, **changes: Any) -> "Correction":
        """The correction that makes only these changes."""
        return replace(cls(np.eye(joints), np.zeros(joints), np.eye(joints)), **changes)

    def then(self, other: "Correction") -> "Correction":
        return Correction(
            other.angles @ self.angles,
            other.angles @ self.zeros + other.zeros,
            other.efforts @ self.efforts,
            self.delay + other.delay,
            self.flips_gravity != other.flips_gravity,
            self.down if other.down is None else other.down,
            self.masses * other.masses,
            self.motors + other.motors,
        )

    def layout_settings(self, dataset: Dataset) -> dict[str, Any]:
        """The new value of each setting to change in the layout that ``dataset`` was read with."""
        layout, joints = dataset.layout, len(self.zeros)
        settings: dict[str, Any] = {}
        gears = layout.transmission(joints)
        gears = np.eye(joints) if gears is None else gears
        # With R the gears and P the position coupling, R P must become R P inverse(angles).
        whole = gears @ layout.angle_coupling(joints)
        on_efforts = np.linalg.solve(gears.T, self.efforts @ gears.T)
        if not _is_diagonal(on_efforts):
            gears = gears @ self.efforts.T
            settings |= {"coupling": gears} | ({"gear_ratio": ()} if layout.gear_ratio else {})
        elif not np.allclose(on_efforts, np.eye(joints)):
            settings["effort_scale"] = layout.each("effort_scale", joints, 1.0) * np.diagonal(on_efforts)

        units = dataset.position_units or ["rad"] * joints
        on_angles = gears @ layout.angle_coupling(joints) @ self.angles @ np.linalg.inv(whole)
        to_si = layout.scaling(units)[0]
        offset = to_si * layout.each("position_offset", joints, 0.0)
        if not _is_diagonal(on_angles):
            coupling = np.linalg.solve(gears, whole @ np.linalg.inv(self.angles))
            if not np.allclose(coupling, layout.angle_coupling(joints)):
                settings["position_coupling"] = coupling
        elif not np.allclose(factors := np.diagonal(on_angles), 1):
            named = [
                _unit(size, slides) for size, slides in zip(to_si * factors, dataset.prismatic, strict=True)
            ]
            if all(named) and not offset.any():
                settings["position_unit"], to_si = named, to_si * factors
            else:
                settings["position_scale"] = layout.each("position_scale", joints, 1.0) * factors
        if not np.allclose(moved := self.angles @ offset + self.zeros, offset):
            settings["position_offset"] = moved / to_si
        if self.delay:
            settings["delay"] = float(np.clip(layout.delay + self.delay, -1, 1))
        if self.flips_gravity:
            settings["gravity_compensated"] = dataset.gravity
        return {name: _plain(value) for name, value in settings.items()}

    def robot_settings(self, mass_scale: float) -> dict[str, Any]:
        """The keys to set in the robot's YAML, which now has this ``mass_scale``."""
        settings: dict[str, Any] = {}
        if self.down is not None:
            x, y, z = self.down.round(6) + 0.0
            roll = np.arctan2(-y + 0.0, -z + 0.0) if y or z else 0.0
            settings["base_rpy"] = np.round([roll, np.arcsin(np.clip(x, -1, 1)), 0.0], 4)
        if self.masses != 1:
            settings["mass_scale"] = mass_scale * self.masses
        return {name: _plain(value) for name, value in settings.items()}


def _is_diagonal(matrix: Matrix) -> bool:
    return np.allclose(matrix, np.diag(np.diagonal(matrix)), atol=1e-9 * np.abs(matrix).max())


def _unit(size: float, slides: bool) -> str:
    units = ("m", "mm") if slides else ("rad", "deg", "rev")
    return next((unit for unit in units if np.isclose(POSITION_UNITS[unit], size)), "")


def _plain(value: Any) -> Any:
    """As it is printed, so that what is scored is what the user will paste."""
    if isinstance(value, np.ndarray):
        return [_plain(float(entry)) for entry in value.ravel()]
    return float(f"{round(value, 12):.5g}") + 0.0 if isinstance(value, float) else value
