"""The bounded buffer of examples that the MLP learns from online."""

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Mask, Matrix
from robodyn_control.models.coverage import Coverage
from robodyn_control.models.mlp import Scaling

SAME = 0.25
"""Examples nearer than this, in standard deviations, show the same state."""
SAME_PASS = 2.0
"""Seconds. A younger example is from the same pass through that state."""
RECENT = 5.0
"""The age in seconds at which an example is drawn half as often as a new one."""
LEAST_WEIGHT = 0.02
"""Of an old example beside a new one. Above zero, so that motion which has not recurred is not forgotten."""


class Replay:
    """Examples, oldest first. Age counts only motion, so nothing grows old while the arm rests.

    A new example replaces older ones of the same state. So a changed load is learnt in one pass, and a
    motion that repeats for hours does not push out what was seen elsewhere.
    """

    def __init__(self, motion: Matrix, torque: Matrix, age: float) -> None:
        """``motion`` has position, velocity and acceleration side by side."""
        self.motion, self.torque, self.age = motion, torque, np.full(len(motion), age)

    def __len__(self) -> int:
        return len(self.age)

    def add(self, motion: Matrix, torque: Matrix, seconds: float, scaling: Scaling, size: int) -> None:
        self.age = self.age + seconds
        apart = Coverage(scaling.inputs(motion), 0.0).distance(scaling.inputs(self.motion))
        self.keep((self.age < SAME_PASS) | (apart > SAME))
        self.motion = np.vstack((self.motion, motion))[-size:]
        self.torque = np.vstack((self.torque, torque))[-size:]
        self.age = np.r_[self.age, np.zeros(len(motion))][-size:]

    def keep(self, rows: Mask) -> None:
        self.motion, self.torque, self.age = self.motion[rows], self.torque[rows], self.age[rows]

    def draw(self, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
        """Rows in a random order, each about as often as its age deserves."""
        weights = np.cumsum(np.maximum(1 / (1 + self.age / RECENT), LEAST_WEIGHT))
        marks = (np.arange(count) + rng.random()) / count * weights[-1]
        return rng.permutation(np.minimum(np.searchsorted(weights, marks), len(self) - 1))
