"""Detects a loop that rings, within a few periods of the ringing."""

from collections import deque
from typing import NamedTuple

import numpy as np

from robodyn_control.arrays import Mask
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

_SWING = 0.08
"""Of the effort limit, from peak to peak of the feedback. Cogging stays below it."""
_WIDE, _SLOW = 3.0, 2.0
"""Times that swing, which a few growing peaks need, and all ringing below so many bandwidths. A reversal
gives smaller ones by chance, and so does cogging at the loop's own frequency. Lower gains would not help."""
_COUNTS = 3.0
"""Of the encoder, from peak to peak. Its steps alone give a regular swing of up to two."""
_LONGEST = 0.15
"""Seconds in a half period. A person shakes an arm more slowly than this."""
_GROWING, _SUSTAINED = 3, 6
"""Half periods that show ringing if each is larger than the last, or if they merely do not decay."""
_GROWTH, _DECAY = 1.15, 0.9
"""From one half period to the next, and over all of them: beyond what noise does to a peak."""


class Ringing(NamedTuple):
    joints: Mask
    """Those whose feedback drives it."""
    frequency: float
    """In rad/s."""
    wide: bool = True
    """Otherwise the loop is only just unstable."""


class _Peak(NamedTuple):
    time: float
    s: float
    velocity: float
    acceleration: float
    """This and ``velocity`` are the reference's."""


class RingingDetector:
    """Ringing is a regular run of peaks in a joint's filtered error s that does not decay.

    A knock decays, noise is irregular, and a fast reference swings more than its error does.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self.restart()

    def restart(self) -> None:
        """Forget all peaks, and read the gains again."""
        tuning, joints = self._tuning, self._tuning.robot.joints
        self._hysteresis = _SWING * tuning.effort_scale / tuning.damping
        self._direction, self._height = np.ones(joints), np.full(joints, -np.inf)
        self._peaks: list[deque[_Peak]] = [deque(maxlen=_SUSTAINED + 1) for _ in range(joints)]

    def observe(self, tracking: Tracking) -> Ringing | None:
        height = self._direction * tracking.s
        self._height = np.maximum(self._height, height)
        turned = self._height - height > self._hysteresis
        if not np.count_nonzero(turned):
            return None
        _, velocity, acceleration = tracking.reference
        frequency, counts = 0.0, np.broadcast_to(tracking.resolution, len(height))
        for j in np.flatnonzero(turned).tolist():
            s = self._direction[j] * self._height[j]
            self._peaks[j].append(_Peak(tracking.time, s, velocity[j], acceleration[j]))
            self._direction[j], self._height[j] = -self._direction[j], -height[j]
            frequency = frequency or self._frequency(j, counts[j])
        if not frequency:
            return None
        # The ringing reaches other joints too. Those that put the most power into it are its cause.
        recent = tracking.time - 2 * np.pi / frequency
        swings = [p[-1].s - p[-2].s if len(p) > 1 and p[-1].time > recent else 0.0 for p in self._peaks]
        power = self._tuning.damping * np.square(swings)
        wide = np.abs(swings) > _WIDE * self._hysteresis
        return Ringing(power >= power.max() / 2, frequency, bool(wide.any()))

    def _frequency(self, joint: int, count: float) -> float:
        """That of one joint's peaks, or 0 if they are no ringing."""
        time, s, velocity, acceleration = np.array(self._peaks[joint]).T
        swings = np.abs(np.diff(s))
        wide = len(swings) >= _GROWING and swings[-1] > _WIDE * self._hysteresis[joint]
        if wide and (swings[-2:] > _GROWTH * swings[-_GROWING:-1]).all():
            halves = np.diff(time)[-_GROWING:]
        elif len(swings) == _SUSTAINED and swings[-2:].sum() > _DECAY * swings[:2].sum():
            halves = np.diff(time)
        else:
            return 0.0
        # A loop cannot ring faster than its own latency allows.
        if halves.max() > min(_LONGEST, 2 * halves.min()) or halves.mean() < 0.8 * self._tuning.latency:
            return 0.0
        frequency = np.pi / halves.mean()
        if frequency < _SLOW * self._tuning.bandwidth and not wide:
            return 0.0
        commanded = np.hypot(np.diff(velocity, 2)[-1], np.diff(acceleration, 2)[-1] / frequency)
        return frequency if max(commanded, _COUNTS * count * frequency) < swings[-1] else 0.0
