"""The one rule for whether something that was learnt may run: it must do no worse than its rival."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.arrays import Mask

MARGIN = 1.1
"""An error must be this many times its rival's to count as worse. Two runs of one goal differ by less."""
PATIENCE = 2
"""Comparisons in a row that overturn a verdict. One alone may have been disturbed."""
RETRIAL = 30.0
"""Seconds of motion before a learner that has lost is first tried again. A trial takes a tenth of that."""


def worse(candidate: ArrayLike, rival: ArrayLike, noise: ArrayLike = 0.0) -> Mask:
    """Where an error is clearly larger than its rival's, by more than ``noise`` can explain."""
    return np.greater(candidate, MARGIN * np.asarray(rival) + noise)


@dataclass(frozen=True)
class Trial:
    """The verdict on a candidate so far. It passes until it has lost ``PATIENCE`` times in a row."""

    passing: bool = True
    streak: int = 0
    """The latest comparisons that went against the verdict."""

    def after(self, candidate: ArrayLike, rival: ArrayLike, noise: ArrayLike = 0.0) -> "Trial":
        """The verdict after one more comparison, which the candidate loses if any of its errors is worse.

        Args:
            candidate: Its errors, by one measure or several.
            rival: Those of what would run in its place.
            noise: Differences that mean nothing.
        """
        won = not worse(candidate, rival, noise).any()
        streak = 0 if won == self.passing else self.streak + 1
        return Trial(won) if streak >= PATIENCE else Trial(self.passing, streak)


@dataclass
class Probation:
    """How long something that has failed stays off. That doubles while it fails again soon after its return.

    Attributes:
        first: The seconds after a first failure.
        longest: The most that they become.
        since: Seconds since the last failure. The owner counts them.
        length: Those that it must serve now.
    """

    first: float = RETRIAL
    longest: float = math.inf
    since: float = 0.0
    length: float = 0.0

    @property
    def over(self) -> bool:
        return self.since >= self.length

    def fail(self) -> None:
        if self.over:
            soon = self.since < 2 * self.length + 4 * self.first
            self.length = min(max(2 * self.length * soon, self.first), self.longest)
        self.since = 0.0
