"""Iterative learning: its rule, and the best correction for each goal that comes again, in bounded memory."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from robodyn_control.arrays import Arrays, Mask, Matrix, Vector
from robodyn_control.learning.trial import Trial, worse
from robodyn_control.models.stored import Stored, nest
from robodyn_control.signals import STEP, interpolate, rms, smooth_unbiased, steps

BEFORE, AFTER = 0.8, 0.4
"""Seconds around a goal that its arrays cover too."""
SHORTEST, LONGEST = 0.2, 120.0
"""Seconds: the goals that are kept."""
MAX_GOALS, MAX_SAMPLES = 48, 30_000
"""Beyond either, the goal that was run longest ago is dropped, and first those that never came again."""
GAIN = 0.6
"""The share of a run's error that is learnt. It converges while the inverse is off by less than threefold."""

_NEAR_PATH, _NEAR_DURATION = 0.15, 0.12
"""Shares of a path's own spread and duration. Further apart, reversals no longer coincide."""
_BETTER = 0.98
"""Of the best error. A smaller gain is no proof that more command has reduced it."""
_SPREAD = 0.3
"""Of a run's error: how far that of another lies above it by chance."""
_STRIKES = 4
"""Runs in a row with no gain, after which learning stops. As many far worse ones start it again."""
_GROWTH = 4.0
"""A correction that has paid may grow to this many times its size: from noise to a payload's sag in three."""
_SIGNATURE = np.linspace(0, 1, 33)


def iterate(w: Matrix, step: Matrix, smoothing: float) -> Matrix:
    """The rule of iterative learning, Q(w + gain step).

    Q is a zero-phase low-pass, without which the command grows rougher from run to run.
    """
    return smooth_unbiased(w + GAIN * step, smoothing)


def spoilt(error: ArrayLike, rival: ArrayLike) -> Mask:
    """Where a run is so much worse than a ``rival`` one that nothing is learnt from it."""
    return worse(error, rival, _SPREAD * np.asarray(rival))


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
    """What is known of one goal. Matrices are (rows of ``window(duration)``, joints).

    Each joint is judged alone, so that a wrist that sticks and slips does not undo what the others learn.
    """

    duration: float
    runs: int
    changes: int
    """How often the arm had been found changed when it last ran."""
    path: Matrix
    forwards: Matrix
    """The servo model's command for ``path``, which the corrections add to, if each joint last moved so."""
    backwards: Matrix
    correction: Matrix
    """For the next run."""
    best: Matrix
    """The correction of the best run so far."""
    best_error: Vector
    strikes: Vector
    """Runs in a row that were no better than the best; beyond ``_STRIKES``, that were far worse."""
    first_error: Vector
    radius: Vector
    """The trust region: how large a correction the arm has been seen to answer."""
    trial: Trial = field(default_factory=Trial)
    """Of the whole command, against the plain time shift."""

    @classmethod
    def first(cls, duration: float, path: Matrix) -> "KnownGoal":
        """A goal that has not run yet."""
        none, zero = np.zeros_like(path), np.zeros_like(path[0])
        return cls(duration, 0, 0, path, path, path, none, none, zero, zero, zero, zero)

    @property
    def learning(self) -> Mask:
        return self.strikes < _STRIKES

    @property
    def progress(self) -> str:
        """``learning``; ``converged`` below the first run's error; or ``stopped`` with no gain."""
        if self.trial.passing and self.learning.any():
            return "learning"
        gained = worse(np.linalg.norm(self.first_error), np.linalg.norm(self.best_error))
        return "converged" if gained and self.trial.passing else "stopped"

    def moved_to(self, duration: float, path: Matrix) -> "KnownGoal":
        """The same corrections, for a path that is near."""
        correction, best = (
            stretch(each, self.duration, window(duration), duration) for each in (self.correction, self.best)
        )
        return replace(self, duration=duration, path=path, correction=correction, best=best)

    def after(self, error: Vector, proposed: Matrix) -> "KnownGoal":
        """What a run with ``correction`` leaves. The best error never rises while a joint learns.

        Args:
            error: Each joint's rms error in that run.
            proposed: The next correction, by the learning rule. A joint that was clearly worse than at its
                best ignores it, and goes back to that best.
        """
        best, learning = self.best_error, self.learning
        better = learning & (error < _BETTER * best) | (self.runs == 0)
        strikes = np.where(learning | worse(error, best, best), self.strikes + 1, _STRIKES) * ~better
        ends, resumes = learning & (strikes >= _STRIKES), strikes >= 2 * _STRIKES
        # The best run is old, and was made with another model, so one as good that has just run stays.
        kept = better | (ends & ~worse(error, best))
        back = ~better & ~resumes & (ends | ~learning | spoilt(error, best))
        record = np.where(kept, self.correction, self.best)
        step = np.sqrt(np.square(self.correction - self.best).mean(axis=0))
        paid = better & (worse(best, error) | (best - error > step / _GROWTH))
        return replace(
            self,
            runs=self.runs + 1,
            correction=np.where(back, record, proposed),
            best=record,
            best_error=np.where(better | resumes, error, best),
            strikes=strikes * ~resumes,
            first_error=self.first_error if self.runs else error,
            radius=np.maximum(self.radius, paid * _GROWTH * np.abs(self.correction).max(axis=0)),
        )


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
            fields = vars(repeat) | {"trial": [int(repeat.trial.passing), repeat.trial.streak]}
            arrays |= nest(str(index), {name: np.array(value) for name, value in fields.items()})
        return arrays

    def restore(self, stored: Stored, joints: int) -> None:
        """Fill a new store from a ``state``. Raises ``ModelError`` if that is malformed."""
        index = 0
        while f"{index}/duration" in stored:
            part = stored.section(str(index))
            # A goal from release 0.1 has passed no trial, and so starts with no trust region.
            unproven = {"first_error": part.numbers("best_error", joints), "radius": np.zeros(joints)}
            part = Stored(unproven | {"trial": np.array([1, 0])} | part.arrays, part.what)
            if not SHORTEST <= (duration := float(part.numbers("duration"))) <= LONGEST:
                raise stored.refusal(f"a repeated goal lasts {duration:g} s")
            runs, changes = (int(part.integers(name)) for name in ("runs", "changes"))
            arrays = {name: part.numbers(name, len(window(duration)), joints) for name in _TABLES}
            arrays |= {name: part.numbers(name, joints) for name in _FOR_EACH_JOINT}
            if "gain" in part:  # Such a goal had stopped learning where that was zero.
                arrays["strikes"] = arrays["strikes"] + _STRIKES * (part.numbers("gain", joints) == 0)
            passing, streak = part.integers("trial", 2).tolist()
            self.keep(KnownGoal(duration, runs, changes, trial=Trial(bool(passing), streak), **arrays))
            index += 1


_TABLES = ("path", "forwards", "backwards", "correction", "best")
_FOR_EACH_JOINT = ("best_error", "strikes", "first_error", "radius")


def _signature(duration: float, path: Matrix) -> Matrix:
    return interpolate(duration * _SIGNATURE, window(duration), path)
