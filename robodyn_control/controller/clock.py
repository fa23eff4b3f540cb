"""Time from stamps that may repeat, come out of order, jump or be set back."""

import math
from collections.abc import Callable
from enum import Enum

CONFIRMATIONS = 3
"""Samples in a row that must agree before a jump is accepted."""
_RECOVERY = 100
"""Distinct stamps in a row after which a coarse clock is trusted again."""


class Tick(Enum):
    NEXT = "next"
    STRAY = "stray"
    SET_BACK = "set back"
    GAP = "gap"


class StampClock:
    """``read`` judges a stamp, and ``proposed`` is then its time.

    While a stamp repeats, each state counts as one period, or as its share of the time between stamps.
    """

    def __init__(self, period: float, report: Callable[[str], None]) -> None:
        self._period = self._share = period
        self._report = report
        self.proposed = 0.0
        self._coarse = self._warned = False
        self._stamp = self._stray = math.nan
        self._repeats = self._distinct = self._strays = 0

    def restart(self, stamp: float) -> None:
        self.proposed = self._stamp = stamp
        self._repeats = self._strays = 0
        self._share = self._period

    def read(self, stamp: float, timeout: float) -> Tick:
        step = stamp - self._stamp
        if step == 0:
            return self._repeated()
        if step > 0 and abs(stamp - self.proposed) <= timeout:
            if self._repeats:
                self._share = min(self._period, step / (self._repeats + 1))
            self._stamp, self._repeats, self._strays = stamp, 0, 0
            self._distinct += 1
            self._coarse &= self._distinct < _RECOVERY
            self.proposed = stamp if stamp > self.proposed else self.proposed + self._share / 2
            return Tick.NEXT
        follows = stamp >= self._stray and (stamp > self.proposed) == (self._stray > self.proposed)
        self._strays = self._strays + 1 if follows else 1
        self._stray = stamp
        if self._strays < CONFIRMATIONS:
            return Tick.STRAY
        return Tick.GAP if stamp > self.proposed else Tick.SET_BACK

    def _repeated(self) -> Tick:
        self._repeats += 1
        if self._repeats >= CONFIRMATIONS:
            self._coarse, self._distinct = True, 0
            if not self._warned:
                self._warned = True
                self._report("states repeat their stamp, so time is counted at one period for each state")
        if not self._coarse:
            return Tick.STRAY
        self.proposed = max(self._stamp + self._repeats * self._share, self.proposed + self._share / 2)
        return Tick.NEXT
