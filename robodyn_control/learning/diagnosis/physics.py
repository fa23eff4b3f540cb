"""What a log shows with no URDF, from a fit of each joint with the first terms of the Lagrangian series."""

import numpy as np

from robodyn_control.arrays import Mask
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.diagnosis.joint_fit import JointFit
from robodyn_control.learning.evidence import count_facts, sizes
from robodyn_control.learning.offline_lagrangian import first_series
from robodyn_control.models.drives import Drives
from robodyn_control.models.lagrangian import POTENTIAL

ROWS = 500
CLEAR_GAIN = 0.6
"""Terms are needed if they cut a joint's held-out error to this share. Chance gives 0.9 or more."""
NO_GAIN = 0.85
WEIGHT_SHARE = 0.25
"""Of a joint's effort: what varies with the pose by more is weight, and not a cable's or a seal's drag."""
STRONG_JOINT = 0.3
"""The joints that carry the arm have at least this share of the largest effort."""
MOST_LEVEL_JOINTS = 3
"""A SCARA has three vertical axes. An arm with more revolute joints has one that carries weight."""
GOOD_FIT = 0.6
"""A joint's error over its effort's spread. Above it, weight could hide in what is not explained."""


class JointPhysics:
    """The fit of each joint, and the same fit with some kinds of term left out."""

    def __init__(self, dataset: Dataset) -> None:
        self._examples = examples = dataset.examples.thinned(ROWS)
        self._facts = min(count_facts(dataset.examples), len(examples))
        self._revolute = ~dataset.prismatic
        series, spread = first_series(examples, dataset.prismatic, gravity=True)
        usual = sizes(examples)
        drives = Drives.at_speed(np.array([*np.eye(len(usual[0])), *dataset.couplings]), usual[1])
        q, v, a = examples.motion
        self._columns = np.concatenate(
            (series.regressor(q, v, a) * spread, drives.regressor(v, a, 0 * v) * 3 * drives.spread(*usual)), 2
        )
        rest = np.zeros(drives.size, bool)
        self._weight = np.r_[series.terms[:, 0] == POTENTIAL, rest]
        # With parallel axes, no entry of the inertia matrix has twice an angle in it.
        self._crossed = np.r_[(np.abs(series.terms[:, 3:]) * self._revolute).max(axis=1) == 2, rest]
        spreads = examples.torque.std(axis=0)
        self._strong = np.flatnonzero(spreads >= STRONG_JOINT * spreads.max())

    def shows_weight(self) -> bool | None:
        """Whether the effort includes gravity. None where the data cannot tell, as with vertical axes."""
        ratios, shares, errors = [], [], []
        for joint in self._strong:
            fit, used = self._fit(joint)
            whole = fit.held_out_error()
            spread = self._examples.torque[:, joint].std()
            weight = self._columns[:, joint, used] @ (fit.coefficients * self._weight[used])
            ratios.append(whole / self._fit(joint, self._weight)[0].held_out_error())
            shares.append(weight.std() / spread)
            errors.append(whole / ratios[-1] / spread)
        if any(r < CLEAR_GAIN and share > WEIGHT_SHARE for r, share in zip(ratios, shares, strict=True)):
            return True
        absent = all(r > NO_GAIN or s < WEIGHT_SHARE / 5 for r, s in zip(ratios, shares, strict=True))
        # In a small motion, weight is nearly constant.
        torque = self._examples.torque[:, self._strong]
        absent &= bool(np.all(np.abs(torque.mean(axis=0)) < torque.std(axis=0)))
        return False if absent and min(errors) < GOOD_FIT and self._has_crossed_axes() else None

    def _has_crossed_axes(self) -> bool:
        """Then they cannot all be vertical."""
        moving = self._revolute & (np.ptp(self._examples.position, axis=0) > 0.5)
        return moving.sum() > MOST_LEVEL_JOINTS or any(
            self._fit(joint, self._weight)[0].held_out_error()
            < CLEAR_GAIN * self._fit(joint, self._weight | self._crossed)[0].held_out_error()
            for joint in self._strong
        )

    def _fit(self, joint: int, without: Mask | None = None) -> tuple[JointFit, Mask]:
        """The fit, and which columns it has."""
        used = np.asarray(self._columns[:, joint].any(axis=0))
        used = used if without is None else used & ~without
        return JointFit(self._columns[:, joint, used], self._examples.torque[:, joint], self._facts), used
