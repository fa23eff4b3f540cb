"""Whether the effort that an arm reports is its torque, and so may be learnt from."""

import numpy as np

from robodyn_control.arrays import Mask, Vector
from robodyn_control.modes.feedforward.blocks import OWN, ROWS, LoopBlock
from robodyn_control.modes.feedforward.loop_fit import GAIN, WEIGHT, LoopEstimate, LoopFit, P
from robodyn_control.safety.verdict import joint_list
from robodyn_control.scales import AT_REST, JOB, SIGMAS
from robodyn_control.signals import STEP
from robodyn_control.tuning import Tuning

Finding = tuple[str, Mask | None]
"""What is wrong, and on which joints."""

_MISSING = "is missing from the states"
_TOO_LARGE = "is too large to be the torque in Nm: if it is a current, set effort_scale"
_TOO_SMALL = "is too small to be the torque in Nm: if it is in amperes, set effort_scale"
_NO_GRAVITY = "lacks gravity: if the arm adds that itself, set gravity_compensated"

_LEAST_MOTION = 1.25
"""Seconds: five blocks, or a few times as many rows as the fit has coefficients."""
_MOST_MOTION = 3.0
"""Seconds after which a reading of the right sign is used although its scale is still open."""
_LOWEST, _HIGHEST = 0.65, 1.5
"""Readings of one Nm. A model learnt from one that is further off removes less than half of the error."""
_LATEST = 0.025
"""Seconds beyond ``delay``. A later reading turns friction over too late to help."""
_IMPOSSIBLE = 2.0
"""Of a drive's rated effort."""
_FLAT, _BELOW_LIMIT = 0.08, 0.85
"""A reading that stays exactly at its peak for this many seconds of motion, and is below this share of the
effort limit, is clamped. Nearer the limit, the torque itself is."""


class ReadingCheck:
    """Compares the reading with the torque that was sent, which at first is the description's.

    Args:
        tuning: The arm and its limits.

    Attributes:
        agrees: Enough motion has shown nothing wrong.
        problem: What is wrong, or empty.
        includes_gravity: Whether the reading has the arm's weight. It may lack it if the arm adds it.
        knows_gravity: Whether that has been looked at, or needs no look.
        fit: The last identification of the loop.
        gains: The one that showed each joint's PID best. Close tracking leaves no error to show it by.
        is_command: Set it if the reading is the stock controller's own output, which cannot be wrong.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._tuning, self._body, self._loop = tuning, tuning.robot.dynamics(), LoopFit(tuning)
        self._compensated: bool = tuning.parameters["gravity_compensated"]
        self._motion = self._found_at = 0.0
        self._clamped_until = np.zeros(tuning.robot.joints)
        self.agrees, self.problem, self.includes_gravity = False, "", True
        self.knows_gravity = not self._compensated
        self.is_command = False
        self._joints: Mask | None = None
        self.fit: LoopEstimate | None = None
        self.gains: LoopEstimate | None = None

    def __str__(self) -> str:
        """The rest of a sentence that begins with "the effort reading"."""
        if not self.problem:
            return "agrees with the torque that was sent" if self.agrees else "is not checked yet"
        where = "" if self._joints is None else f"of {joint_list(self._tuning.robot, self._joints)} "
        return where + self.problem

    @property
    def misleads(self) -> bool:
        """Whether what was learnt from it may be wrong."""
        return self.problem not in ("", _MISSING)

    def possible(self, reading: Vector) -> bool:
        return bool((np.abs(reading) < _IMPOSSIBLE * self._tuning.effort_scale).all())

    def add(self, block: LoopBlock) -> None:
        """Judge the reading again, with one more block."""
        if finding := self._implausible(block):
            self.agrees, (self.problem, self._joints) = False, finding
        if finding or not np.isfinite(block.reading).all():
            return
        if block.moves:
            self._motion += ROWS * STEP
            # A clamp counts for a while, since only some moves reach it.
            self._clamped_until[self._flat(block)] = self._motion + JOB
            self.fit = self._loop.add(block)
            # A reading that has not agreed yet may have given wrong gains.
            self.gains = self.gains.improved_by(self.fit) if self.gains and self.agrees else self.fit
        if self._compensated and (block.moves or not self.fit):
            self.includes_gravity, self.knows_gravity = self._has_gravity(block), True
        if self.is_command:
            self.agrees, self.problem = self._motion >= _LEAST_MOTION, ""
        elif block.moves and self.fit and self._motion >= _LEAST_MOTION:
            if finding := self._disagreement(self.fit):
                (self.problem, self._joints), self._found_at = finding, self._motion
            elif self._motion >= self._found_at + _LEAST_MOTION:
                self.problem, self._joints = "", None
            self.agrees = not self.problem and (self.agrees or self._confirmed(self.fit))
            if not (self.agrees or self.problem) and self._motion >= 2 * _MOST_MOTION:
                self.problem = "does not follow the torque that was sent"

    def _confirmed(self, fit: LoopEstimate) -> bool:
        """Where the description's torque hardly changes, only a learnt one can show the scale."""
        scales = (self._of_gravity(fit), fit.sum_of(GAIN))[not self.includes_gravity :]
        scale, spread = np.transpose([_pooled(each) for each in scales])
        margin = np.minimum(scale - _LOWEST, _HIGHEST - scale) / spread
        if margin.max() > 2 and margin.min() > -1:
            return True
        return self._motion >= _MOST_MOTION and bool(_above(fit.sum_of(P), 0.0).any())

    def _of_gravity(self, fit: LoopEstimate) -> tuple[Vector, Vector]:
        """The scale of a reading with gravity, which changes far more than the rest of the effort."""
        scale, spread = fit.sum_of(WEIGHT) if self._compensated else fit.sum_of(GAIN, WEIGHT)
        # A joint that the description leaves almost weightless says nothing.
        return scale, np.where(spread < 1 - _LOWEST, spread, 1e6)

    def _implausible(self, block: LoopBlock) -> Finding | None:
        raw = block.raw_reading[np.isfinite(block.raw_reading).all(axis=1)]
        if not len(raw) or (block.moves and not raw.any()):
            return _MISSING, None
        rated = self._tuning.effort_scale
        if (beyond := np.median(np.abs(raw), axis=0) > _IMPOSSIBLE * rated).any():
            return _TOO_LARGE, beyond
        return None

    def _flat(self, block: LoopBlock) -> Mask:
        size = np.abs(block.raw_reading)
        peak = size.max(axis=0)
        at_peak = (size[1:] == peak) & (size[:-1] == peak)
        moving = (np.abs(block.reference.velocity) > AT_REST).mean(axis=0) > 0.9
        long = at_peak.sum(axis=0) * self._tuning.period > _FLAT
        # A coarse reading of a steady torque is flat too, but then it never leaves its peak by much.
        leaves = np.ptp(size, axis=0) > 0.02 * self._tuning.effort_scale
        return long & moving & leaves & (peak < _BELOW_LIMIT * self._tuning.effort_limit)

    def _has_gravity(self, block: LoopBlock) -> bool:
        """By how the reading changes with the pose; until that is clear, by its level."""
        if self.is_command:
            return False
        if (
            self.fit
            and self._motion >= _LEAST_MOTION
            and (weight := _pooled(self.fit.sum_of(WEIGHT)))[1] < 0.1
        ):
            return bool(abs(weight[0]) > 0.5)
        if self.agrees:
            return self.includes_gravity
        limit = self._tuning.effort_scale
        gravity = self._body.gravity(block.reference.position[OWN].mean(axis=0)) / limit
        return bool(gravity.dot(block.reading[OWN].mean(axis=0) / limit) >= 0.5 * gravity.dot(gravity))

    def _disagreement(self, fit: LoopEstimate) -> Finding | None:
        if (clamped := self._clamped_until > self._motion).any():
            return "is clamped below the effort limit", clamped
        if fit.lag > _LATEST + self._tuning.delay:
            return f"is about {1e3 * fit.lag:.0f} ms late", None
        gain, of_gravity = fit.sum_of(GAIN), self._of_gravity(fit)
        if (backwards := _below(fit.sum_of(P), 0.0) | _below(gain, 0.0)).any():
            return "is reversed in sign", backwards
        scales = (gain, of_gravity) if self.includes_gravity else (gain,)
        if (large := np.any([_above(scale, _HIGHEST) for scale in scales], axis=0)).any():
            return _TOO_LARGE, large
        if (small := _smaller(gain, _LOWEST)).any():
            return _TOO_SMALL, small
        if not (small := _smaller(scales[-1], _LOWEST)).any():
            return None
        if _above(gain, _LOWEST).any() and abs(_pooled(of_gravity)[0]) < 1 - _LOWEST:
            return _NO_GRAVITY, None
        return (_TOO_SMALL if self._compensated else f"{_TOO_SMALL}. Or it {_NO_GRAVITY}"), small


def _above(estimate: tuple[Vector, Vector], bound: float) -> Mask:
    return estimate[0] - SIGMAS * estimate[1] > bound


def _below(estimate: tuple[Vector, Vector], bound: float) -> Mask:
    return estimate[0] + SIGMAS * estimate[1] < bound


def _smaller(estimate: tuple[Vector, Vector], bound: float) -> Mask:
    return _below((np.abs(estimate[0]), estimate[1]), bound)


def _pooled(estimate: tuple[Vector, Vector]) -> tuple[float, float]:
    """One value for all joints, and its standard deviation."""
    weights = estimate[1] ** -2
    return float(weights.dot(estimate[0]) / weights.sum()), float(weights.sum() ** -0.5)
