"""Whether a new model, or an adapting one, made tracking worse."""

import math
from collections import deque
from enum import Enum

import numpy as np

_SECONDS_COMPARED = 10
"""Long enough to hold the hardest part of a task."""
_TRIAL_SECONDS = 3.0
"""The blend, and a move after it."""
_WORSE = 3.0
"""A faster move than any before can double the feedback by itself."""
_NEGLIGIBLE = 0.005
"""Of the effort limit: encoder noise alone causes this much."""
_WORSE_THAN_START = 1.2
"""About what the typical error of three seconds varies by, on one kind of motion."""
_FIRST_PAUSE = 60.0
"""Seconds of motion before adaptation is tried again. It doubles each time, so trials cost ever less."""


class ModelTrial:
    """Compares the feedback's effort after an update with the most that it took in the seconds before.

    Effort is the root mean square of K_D s, as a share of the effort limit, over windows of equal length.
    """

    def __init__(self, window: float) -> None:
        self._before: deque[float] = deque(maxlen=round(_SECONDS_COMPARED / window))
        self._length = round(_TRIAL_SECONDS / window)
        self._remaining = 0
        self._bar = 0.0

    @property
    def running(self) -> bool:
        return self._remaining > 0

    def begin(self) -> None:
        """An update during a trial extends it, and is held to the same bar."""
        if not self.running:
            self._bar = _WORSE * max(self._before, default=1.0) + _NEGLIGIBLE
        self._remaining = self._length

    def end(self) -> None:
        self._remaining = 0

    def failed(self, effort: float) -> bool:
        """Take one window's effort."""
        if self.running and effort > self._bar:
            self.end()
            return True
        self._remaining -= self.running
        self._before.append(effort)
        return False


class TrialVerdict(Enum):
    CONTINUE = "continue"
    SUSPEND = "suspend"
    """Go back to the first estimate, to compare."""
    RESUME = "resume"
    REJECT = "reject"


class AdaptationTrial:
    """Whether an estimate that changes all the time tracks worse than the one that it started from.

    A harder motion or a push raises the error too. So an estimate that seems worse is first suspended, and
    is rejected only if the error then falls, and rises again as soon as it is resumed.

    Args:
        window: Seconds of motion that each error stands for.
    """

    def __init__(self, window: float) -> None:
        self._window = window
        self.baseline = math.inf
        """The typical error before adaptation began."""
        self._errors: deque[float] = deque(maxlen=round(_TRIAL_SECONDS / window))
        self._suspect: float | None = None
        self._pause, self._next_pause = 0.0, _FIRST_PAUSE
        self._adapted, self._probation = False, 0.0

    @property
    def withheld(self) -> bool:
        return self._suspect is not None or self._pause > 0

    def add(self, error: float, adapted: bool) -> TrialVerdict:
        """Take one window's tracking error, and whether adaptation has begun."""
        errors = self._errors
        if (adapted := adapted and not self.withheld) and not self._adapted:
            self.baseline = _typical(errors) if errors else math.inf
            errors.clear()
        self._adapted, self._pause = adapted, self._pause - self._window
        self._probation -= self._window
        errors.append(error)
        if len(errors) < (errors.maxlen or 0):
            return TrialVerdict.CONTINUE
        typical = _typical(errors)
        if adapted and typical > _WORSE_THAN_START * self.baseline:
            errors.clear()
            if self._probation > 0:
                self._pause, self._next_pause = self._next_pause, 2 * self._next_pause
                return TrialVerdict.REJECT
            self._suspect = typical
            return TrialVerdict.SUSPEND
        if self._suspect is None:
            return TrialVerdict.CONTINUE
        # The suspect's error had only just passed the margin, so any fall counts.
        if typical < self._suspect:
            self._probation = 1.5 * _TRIAL_SECONDS
        self._suspect = None
        return TrialVerdict.RESUME


def _typical(errors: deque[float]) -> float:
    """The geometric mean: errors vary tenfold within a move, and no single block must decide."""
    return float(np.exp(np.log(np.maximum(errors, 1e-9 + np.median(errors) / 4)).mean()))
