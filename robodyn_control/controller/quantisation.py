"""The tracking error between an encoder's counts."""

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.tuning import Tuning

_FINEST, _COARSEST = 2e-6, 2 * np.pi / 1000
"""Radians: above the rounding of a single-precision angle, and a 10-bit encoder."""
_REPEATS = 3
"""Times that the least step must be seen. One could be a jump."""
_NOISE = 0.02
"""Of the effort limit, rms: what a joint's friction takes up."""


class Quantisation:
    """Finds each encoder's ``resolution``, and smooths the error as far as its counts would shake the torque.

    The smoothed error stays within half a count of the reading, so a real disturbance gets through at once.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._tuning, joints = tuning, tuning.robot.joints
        self.resolution, self.offset, self._half, self._memory = np.zeros((4, joints))
        self._least, self._seen = np.full(joints, _COARSEST), np.zeros(joints)

    def measure(self, positions: Matrix) -> None:
        """Second differences of readings are whole counts. Noise or exact angles give ever smaller ones."""
        steps = np.abs(positions[2:] - 2 * positions[1:-1] + positions[:-2])
        steps[~(steps > _FINEST)] = np.inf
        least = np.minimum(self._least, steps.min(axis=0, initial=np.inf))
        self._seen = self._seen * (least > 0.99 * self._least) + (steps < 1.01 * least).sum(axis=0)
        self._least, self.resolution = least, least * (self._seen >= _REPEATS)
        self._half, tuning = self.resolution / 2, self._tuning
        rate = self.resolution / np.sqrt(12) / (tuning.parameters["velocity_filter"] + tuning.period)
        excess = np.square(tuning.damping * rate / (_NOISE * tuning.effort_scale))
        # This filter divides the variance by the excess, but adds at most half to the loop's latency.
        steps = np.clip((excess - 1) / 2, 0, 0.5 * tuning.latency / tuning.period)
        self._memory = steps / (1 + steps)

    def correct(self, error: Vector, before: Vector) -> Vector:
        """Set ``offset``, which is to be added to the reading and its ``error``. Returns its change."""
        if not (np.count_nonzero(self._memory) or np.count_nonzero(self.offset)):
            return self.offset
        last, wanted = self.offset, self._memory * (before - error)
        self.offset = np.minimum(np.maximum(wanted, -self._half), self._half)
        return self.offset - last
