"""How well the loop keeps time, and how late its torque takes effect."""

import math
from collections import deque

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.scales import SIGMAS
from robodyn_control.trajectories.buffer import MAX_LEAD
from robodyn_control.tuning import DELAY

WINDOW = 2000
"""Cycles."""


class Timing:
    """``record`` runs in every cycle and only appends. ``summarise`` does the sums, in another thread.

    Outside the loop, only a missing state is a missed cycle, and a late one is not.
    """

    def __init__(self, rate: float, in_loop: bool = True) -> None:
        self._period, self.in_loop = 1 / rate, in_loop
        self._latencies: deque[float] = deque(maxlen=WINDOW)
        self._torques: deque[tuple[Vector, Vector]] = deque(maxlen=WINDOW // 4)
        self._steps: deque[float] = deque(maxlen=WINDOW // 10)
        self._step = math.nan
        self.cycles = self.missed = 0
        self.latency = (math.nan,) * 3
        """The median, the 99th percentile and the worst."""
        self.delay = math.nan
        """The last that could be measured."""
        self.restart()

    def restart(self) -> None:
        """The next state follows a pause that is nobody's fault."""
        self._time = math.inf
        self._owed = 0.0
        self._torques.clear()

    def record(
        self, time: float, latency: float, torque: Vector | None = None, effort: Vector | None = None
    ) -> None:
        self.cycles += 1
        self.missed += self.in_loop and latency > self._period
        if 0 < time - self._time < MAX_LEAD:
            self._steps.append(time - self._time)
            # A late stamp that an early one follows is jitter. Only what stays owed is a missing state.
            self._owed = max(0.9 * self._owed + (time - self._time) / self._period - 1, -1.0)
            if self._owed > 0.75:
                self.missed += round(self._owed)
                self._owed -= round(self._owed)
        self._time = time
        self._latencies.append(latency)
        if torque is not None and effort is not None:
            self._torques.append((torque, effort))

    def summarise(self) -> None:
        if latencies := sorted(self._latencies):
            count = len(latencies)
            self.latency = (latencies[count // 2], latencies[count * 99 // 100], latencies[-1])
        if len(steps := sorted(self._steps)) == self._steps.maxlen:
            self._step = steps[len(steps) // 2]
        if len(pairs := list(self._torques)) == self._torques.maxlen:
            commands, efforts = map(np.array, zip(*pairs, strict=True))
            # A state reports the effort of the period that has just ended.
            if lag := find_lag(commands, efforts, math.ceil(DELAY.maximum / self._period) + 1):
                self.delay = (lag - 1) * self._period

    def mismatch(self, delay: float) -> str:
        """A warning if ``rate`` or ``delay`` is far from what was measured; else empty."""
        if abs(math.log(self._step / self._period)) > 0.4:
            return f"states are stamped at about {1 / self._step:.0f} Hz, but rate is {1 / self._period:g} Hz"
        if not self.in_loop:
            return ""
        tolerance = max(1.5 * self._period, 0.5 * delay)
        if abs(self.delay - delay) > tolerance:
            return f"a torque acts after {1e3 * self.delay:.3g} ms, but delay is {1e3 * delay:.3g} ms"
        if math.isnan(self.delay) and self.cycles > WINDOW and self.latency[0] - delay > tolerance:
            return (
                f"answering a state takes {1e3 * self.latency[0]:.2g} ms, but delay is {1e3 * delay:.3g} ms"
            )
        return ""


def find_lag(commands: Matrix, efforts: Matrix, longest: int) -> int | None:
    """After how many cycles the reported effort repeats the command; None if no lag stands out.

    Second differences leave only the fast part of each signal, which the motion does not explain.
    """
    sent, seen = np.diff(commands, 2, axis=0), np.diff(efforts, 2, axis=0)
    with np.errstate(all="ignore"):
        sent, seen = sent / np.linalg.norm(sent, axis=0), seen / np.linalg.norm(seen, axis=0)
    pairs = [(a, b) for a, b in zip(sent.T, seen.T, strict=True) if np.isfinite(a @ b)]
    scores = sum((np.correlate(b, a, "full") / len(pairs) for a, b in pairs), np.zeros(2 * len(sent) - 1))
    scores = scores[len(sent) :][:longest]
    # By chance, the second differences of n samples of noise correlate by about sqrt(2 / n).
    if (best := scores.max()) < SIGMAS * math.sqrt(2 / len(sent)):
        return None
    # Ringing repeats itself, so that several lags fit almost as well as the true one. That is the first.
    return int(np.argmax(scores > 0.9 * best)) + 1
