"""Recognises a goal that comes again, and keeps the best correction for it, in bounded memory.

Nothing here knows what a correction is: a position for one mode, an effort for another.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.learning.corrections.signals import STEP, interpolate, rms, steps
from robodyn_control.models.stored import Stored, nest

BEFORE, AFTER = 0.8, 0.4
"""Seconds around a goal that its arrays cover too."""
SHORTEST, LONGEST = 0.2, 120.0
"""Seconds: the goals that are kept."""
MAX_GOALS, MAX_SAMPLES = 48, 30_000
"""Beyond either, the goal that was run longest ago is dropped, and first those that never came again."""
GAIN = 0.6
"""The share of a run's error that is learnt. It converges while the inverse is off by less than threefold."""

_LEAST_GAIN, _GAIN_DECAY = 0.15, 0.75
"""The gain falls after each run that is no better, which averages noise over more runs."""
_NEAR_PATH, _NEAR_DURATION = 0.15, 0.12
"""Shares of a path's own spread and duration. Further apart, reversals no longer coincide."""
_WORSE = 1.4
"""A run with this many times the best error is no longer put down to noise."""
_STRIKES = 3
"""So many worse runs in a row show that the arm has changed, and not that it was disturbed."""
_SIGNATURE = np.linspace(0, 1, 33)


def window(duration: float) -> Vector:
    """The times, from a goal's start, of the rows of all its arrays."""
    return STEP * np.arange(-steps(BEFORE), steps(duration + AFTER) + 1)


def stretch(values: Matrix, duration: float, times: Vector, new_duration: float) -> Matrix:
    """A goal's array at ``times`` from the start of a like goal that lasts ``new_duration``. Ends hold."""
    own = window(duration)
    at = times + (duration - new_duration) * np.clip(times / new_duration, 0, 1)
    return CubicSpline(own, values)(np.clip(at, own[0], own[-1]))


@dataclass(frozen=True, eq=False)
class KnownGoal:
    """What is known of one goal. Arrays are (rows of ``window(duration)``, joints)."""

    duration: float
    path: Matrix
    correction: Matrix
    """For the next run."""
    best: Matrix
    """The correction of the best run so far."""
    best_error: float
    gain: float = GAIN
    learnt: float = 0.0
    """The share of a constant error that ``correction`` holds by now."""
    runs: int = 0
    strikes: int = 0
    """Runs in a row that were clearly worse than the best."""
    extras: Arrays = field(default_factory=dict)
    """Whatever else its user keeps with the goal."""

    @classmethod
    def first(cls, duration: float, path: Matrix, expected_error: float) -> "KnownGoal":
        """A new goal. A first run well above ``expected_error`` counts as disturbed."""
        return cls(duration, path, np.zeros_like(path), np.zeros_like(path), expected_error)

    def moved_to(self, duration: float, path: Matrix) -> "KnownGoal":
        """The same corrections, for a path that is near."""
        correction, best = (
            stretch(each, self.duration, window(duration), duration) for each in (self.correction, self.best)
        )
        return replace(self, duration=duration, path=path, correction=correction, best=best)

    def after(self, error: float, applied: Matrix, proposed: Matrix) -> "KnownGoal":
        """What a run leaves.

        Args:
            error: The run's, in any measure.
            applied: The correction that it had.
            proposed: The next one, by the learning rule with ``gain``. After a run that is clearly worse than
                the best it is ignored, and the best comes back.
        """
        runs, slower = self.runs + 1, max(self.gain * _GAIN_DECAY, _LEAST_GAIN)
        if error > _WORSE * self.best_error and self.strikes + 1 < _STRIKES:
            return replace(self, correction=self.best, runs=runs, strikes=self.strikes + 1)
        learnt = self.learnt + self.gain * (1 - self.learnt)
        result = replace(self, correction=proposed, learnt=learnt, runs=runs, strikes=0)
        if error > _WORSE * self.best_error:
            return replace(result, best=applied, best_error=error, gain=GAIN)
        if error < self.best_error:
            return replace(result, best=applied, best_error=error, gain=slower if self.strikes else self.gain)
        # One lucky run must not stay the measure for ever.
        return replace(result, best_error=0.8 * self.best_error + 0.2 * error, gain=slower)


class RepeatStore:
    """The known goals. One thread may ``find`` while another calls ``keep``."""

    def __init__(self) -> None:
        self._known: list[tuple[KnownGoal, Matrix]] = []

    def __len__(self) -> int:
        return len(self._known)

    def find(self, duration: float, path: Matrix) -> KnownGoal | None:
        """The nearest goal to a ``path`` on ``window(duration)``, if any is near."""
        signature = _signature(duration, path)
        nearest, least = None, _NEAR_PATH * rms(signature - signature.mean(axis=0))
        for repeat, known in self._known:
            alike = abs(repeat.duration - duration) <= _NEAR_DURATION * duration
            if alike and (distance := rms(known - signature)) < least:
                nearest, least = repeat, distance
        return nearest

    def keep(self, repeat: KnownGoal, instead_of: KnownGoal | None = None) -> None:
        """Store a goal as the latest, and drop others to make room."""
        known = [each for each in self._known if each[0] is not instead_of]
        known.append((repeat, _signature(repeat.duration, repeat.path)))
        while len(known) > MAX_GOALS or sum(len(each.path) for each, _ in known) > MAX_SAMPLES:
            older = range(max(1, 3 * len(known) // 4))
            del known[next((i for i in older if known[i][0].runs < 2), 0)]
        self._known = known

    def state(self) -> Arrays:
        arrays: Arrays = {}
        for index, (repeat, _) in enumerate(self._known):
            own = {name: getattr(repeat, name) for name in _TABLES}
            own["numbers"] = np.array([getattr(repeat, name) for name in _NUMBERS], float)
            arrays |= nest(str(index), own | nest("extras", repeat.extras))
        return arrays

    def restore(self, stored: Stored, joints: int) -> None:
        """Fill a new store from a ``state``. Raises ``ModelError`` if that is malformed."""
        index = 0
        while f"{index}/numbers" in stored:
            part = stored.section(str(index))
            given: dict[str, Any] = dict(zip(_NUMBERS, part.numbers("numbers", len(_NUMBERS)), strict=True))
            if not SHORTEST <= given["duration"] <= LONGEST:
                raise stored.refusal(f"a repeated goal lasts {given['duration']:g} s")
            given |= {name: int(given[name]) for name in ("runs", "strikes")}
            given |= {name: part.numbers(name, len(window(given["duration"])), joints) for name in _TABLES}
            self.keep(KnownGoal(**given, extras=part.section("extras").arrays))
            index += 1


_TABLES = ("path", "correction", "best")
_NUMBERS = tuple(each.name for each in fields(KnownGoal) if each.name not in (*_TABLES, "extras"))


def _signature(duration: float, path: Matrix) -> Matrix:
    return interpolate(duration * _SIGNATURE, window(duration), path)
