"""A change to how a log is read or an arm is described, and the settings that make it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.logs.layout import POSITION_UNITS
from robodyn_control.learning.offline.regression import count_facts
from robodyn_control.learning.preprocess import Examples

LEAST_FACTOR = 1.3
"""A scale nearer to 1 than this is within what published masses and torque constants are off by."""
LEAST_ANGLE = 0.06
"""Rad. Likewise for a zero or a tilt, which a misplaced centre of mass can mimic."""
LEAST_DELAY = 0.018
"""Seconds. The drives' own delay, and friction's lag at a reversal, add up to nearly this much."""
LONGEST_DELAY = 0.4
"""Seconds. Examples this near to the end of a stretch are left out, so that efforts can be shifted."""


@dataclass(frozen=True)
class Correction:
    """True angles = ``angles`` q + ``zeros``, and true efforts(t) = ``efforts`` effort(t - ``delay``)."""

    angles: Matrix
    zeros: Vector
    efforts: Matrix
    tilt: Vector
    """Gravity's true direction in the base's frame, less the described one."""
    delay: float = 0.0
    flips_gravity: bool = False
    """The log includes gravity if it was said not to, and the other way round."""

    @classmethod
    def of(cls, joints: int, **changes: Any) -> "Correction":
        """The correction that makes only these changes."""
        return replace(cls(np.eye(joints), np.zeros(joints), np.eye(joints), np.zeros(3)), **changes)

    @property
    def matters(self) -> bool:
        """Whether it is larger than what any real log and description disagree by."""
        scales = np.diagonal(self.efforts)
        swings = np.abs(self.angles - np.eye(len(scales))) / 2  # What half a radian of motion is off by.
        angle = max(swings.max(), 2 * np.abs(np.sin(self.zeros / 2)).max(), np.linalg.norm(self.tilt))
        scaled = not 1 / LEAST_FACTOR <= scales.min() <= scales.max() <= LEAST_FACTOR
        return bool(scaled or angle > LEAST_ANGLE or abs(self.delay) > LEAST_DELAY or self.flips_gravity)

    def then(self, other: "Correction") -> "Correction":
        return Correction(
            other.angles @ self.angles,
            other.angles @ self.zeros + other.zeros,
            other.efforts @ self.efforts,
            self.tilt + other.tilt,
            self.delay + other.delay,
            self.flips_gravity != other.flips_gravity,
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
            named = list(map(_unit, to_si * factors, dataset.prismatic))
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
        return {name: as_printed(value) for name, value in settings.items()}

    def robot_settings(self, described: Vector) -> dict[str, Any]:
        """The keys to set in the YAML of a robot whose gravity has the direction ``described``."""
        x, y, z = (described + self.tilt).round(6) + 0.0
        roll = np.arctan2(-y + 0.0, -z + 0.0) if y or z else 0.0
        rpy = np.round([roll, np.arcsin(np.clip(x, -1, 1)), 0.0], 4)
        return {"base_rpy": as_printed(rpy)} if self.tilt.any() else {}


class Excerpt:
    """Up to ``rows`` examples, spread evenly over a log, that can be read with any correction."""

    def __init__(self, whole: Examples, rows: int) -> None:
        # This time never runs back, and leaps by a minute from one stretch to the next.
        time = np.cumsum(np.r_[0.0, np.where(np.diff(whole.stretch) == 0, np.diff(whole.time), 60.0)])
        first, last = (np.searchsorted(whole.stretch, whole.stretch, side) for side in ("left", "right"))
        inner = np.flatnonzero(np.minimum(time - time[first], time[last - 1] - time) >= LONGEST_DELAY)
        inner = inner if len(inner) > 0.3 * len(whole) else np.arange(len(whole))
        self.examples = replace(whole, time=time)[inner[:: math.ceil(len(inner) / rows)]]
        self.facts = min(count_facts(whole), len(self.examples))
        self._torque = make_interp_spline(time, whole.torque, k=1)

    def torque(self, delay: float) -> Matrix:
        """The efforts that were recorded ``delay`` before each example."""
        return self._torque(np.clip(self.examples.time - delay, 0, self._torque.t[-1]))

    def corrected(self, correction: Correction) -> Examples:
        q, v, a = (signal @ correction.angles.T for signal in self.examples.motion)
        torque = self.torque(correction.delay) @ correction.efforts.T
        return Examples(self.examples.time, q + correction.zeros, v, a, torque, self.examples.stretch)


def _is_diagonal(matrix: Matrix) -> bool:
    return np.allclose(matrix, np.diag(np.diagonal(matrix)), atol=1e-9 * np.abs(matrix).max())


def _unit(size: float, slides: bool) -> str:
    units = ("m", "mm") if slides else ("rad", "deg", "rev")
    return next((unit for unit in units if np.isclose(POSITION_UNITS[unit], size)), "")


def as_printed(value: Any) -> Any:
    """As it is printed, so that what is scored is what the user will paste."""
    if isinstance(value, np.ndarray):
        return [as_printed(float(entry)) for entry in value.ravel()]
    return float(f"{round(value, 12):.5g}") + 0.0 if isinstance(value, float) else value
