"""Whether a new model made tracking worse."""

from collections import deque

_SECONDS_COMPARED = 10
"""Long enough to hold the hardest part of a task."""
_TRIAL_SECONDS = 3.0
"""The blend, and a move after it."""
_WORSE = 3.0
"""A faster move than any before can double the feedback by itself."""
_NEGLIGIBLE = 0.005
"""Of the effort limit: encoder noise alone causes this much."""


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
