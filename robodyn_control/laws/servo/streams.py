"""What to add to a stream of positions, in each cycle, from the forward model alone.

At the low frequencies of a hand or a policy, the model's inverse for a wanted motion p is

    u(t) = p(t + lag) + bend p''(t + lag) + sag + friction sign(p')

With no preview, p(t + lag) is not known, and most of it is extrapolated.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.models.servo.forward import SETTLING, within
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.scales import COUNT, FAR

_EXTRAPOLATED = 0.75
"""Of the lag. All of it would leave more error, and triple the overshoot when the hand stops."""
_SMOOTHING = 0.3
"""The velocity filters' time constant over the lead. The command is then at most five times as rough."""
_BRAKING = 5.0
"""A hand that slows down is extrapolated with the speed that it will have so many time constants later."""
_FRICTION = 0.85
"""The share of the friction that is fed forward. With more than there is, a joint would pass its target."""
_TURN = 4e-3
"""Rad. Friction ignores a target that trembles by a count, and turns over in these few more."""
_JERKIEST = 40.0
"""Rad/s^2. A target that changes its speed faster than a hand can has jumped."""
_LOOP_GAIN = 4.0
"""The lead and the friction may add this many times the recent error. A source that builds each target on the
measured pose then has its step amplified by no more, and gets nothing when it asks for nothing."""
_BLEND = 0.12
"""Seconds in which the difference between two chunks dies away: a third of the time between a policy's."""
_SPAN = 0.06
"""Seconds to each side over which a chunk is differentiated. A policy's points are noisy."""


class Terms(NamedTuple):
    """The inverse's coefficients for each joint; zero for one that the model has not seen move."""

    modelled: Vector
    lag: Vector
    bend: Vector
    """In s^2: the second term of the series of ln(1 / G(s)), where G is the servo's transfer function."""
    loads: Callable[[Vector], Matrix]
    """Gives the sag and the friction at a pose, in rad. A servo with an integrator needs neither."""
    imitates: bool = False

    @classmethod
    def of(cls, model: ServoModel) -> "Terms":
        p, modelled, largest = model.forward.dynamics, 1.0 * (model.need > 0), model.largest_correction
        proportional = modelled * (p.integral == 0)
        bend = proportional * p.inertia - (p.filter**2 + p.damping**2 * (1 - p.feedforward**2)) / 2

        def loads(pose: Vector) -> Matrix:
            sag = model.forward.sag(pose[None])[0]
            return proportional * np.array([within(sag, largest), p.band(sag)])

        return cls(modelled, modelled * np.maximum(p.lag, 0), modelled * bend, loads)

    def less(self, other: "Terms", order: list[int]) -> "Terms":
        """The terms that make this arm move as an ``other`` one, whose joints stand in ``order``."""
        both, back = self.modelled * other.modelled[order], np.argsort(order)
        return Terms(
            both,
            both * (self.lag - other.lag[order]),
            both * (self.bend - other.bend[order]),
            lambda pose: both * (self.loads(pose) - other.loads(pose[back])[:, order]),
            imitates=True,
        )


class Chunk(NamedTuple):
    """Wanted positions at rising times, joined by lines. The first and the last hold."""

    times: Vector
    positions: Matrix

    def at(self, times: Matrix | float) -> Matrix:
        """At one time; or at a time for each joint, on the last axis."""
        times, joints = np.clip(times, self.times[0], self.times[-1]), np.arange(self.positions.shape[1])
        after = np.maximum(np.searchsorted(self.times, times), 1)
        earlier, later = self.positions[after - 1, joints], self.positions[after, joints]
        return later + (self.times[after] - times) / (self.times[after] - self.times[after - 1]) * (
            earlier - later
        )


class StreamCorrector:
    """Gives each cycle's command, as the wanted motion a lag ahead and a correction beside it."""

    def __init__(self, position: Vector) -> None:
        self.jumped = False
        """Whether the last target was no continuation of the one before."""
        self._target = self._trembled = position
        self._interval = _SPAN / 2
        zero: Vector = 0 * position
        self._raw = self._velocity = self._earlier = self._turn = zero
        self._gap = self._above = self._below = zero
        self.restart()

    def restart(self) -> None:
        """The clock has jumped."""
        self._arrived = self._moved = -math.inf
        self._previewed: Chunk | None = None

    def follow(
        self, terms: Terms, time: float, h: float, target: Vector, new: bool, measured: Vector
    ) -> Vector:
        """What to add to a ``target`` that came with no preview, and is ``new`` in this cycle or not."""
        self._previewed = None
        steady = self._differentiate(time, h, target, new)
        lead, (sag, friction) = terms.lag * (1 if terms.imitates else _EXTRAPOLATED), terms.loads(target)
        # A negative lead, through a filter that is as long, is a plain lag.
        blend = h / (h + np.maximum(_SMOOTHING * lead, -lead))
        velocity = self._velocity = self._velocity + blend * (self._raw - self._velocity)
        self._earlier = self._earlier + blend * (velocity - self._earlier) if steady else velocity
        friction = friction * self._sign(target)
        if terms.imitates:
            return sag + lead * velocity + friction
        # Between zero and the present velocity, since a wrong guess that the hand speeds up would overshoot.
        coming = velocity / 2 + within(
            velocity / 2 + _BRAKING * (velocity - self._earlier), abs(velocity) / 2
        )
        return sag + self._asked_for(lead * coming + friction, target - measured, h)

    def preview(
        self, terms: Terms, time: float, h: float, chunk: Chunk, measured: Vector
    ) -> tuple[Vector, Vector]:
        """The chunk a lag ahead, and what to add to that."""
        at = time + terms.lag
        if self._previewed is not chunk:
            last = self._previewed if self._previewed and time <= self._previewed.times[-1] else chunk
            known = np.minimum(at, last.times[-1])
            # Chunks that differ by more are another plan, which the arm must not be kept from.
            self._gap = within(self._gap * (last is not chunk) + last.at(known) - chunk.at(known), FAR)
        self._previewed, self._gap, self.jumped = chunk, math.exp(-h / _BLEND) * self._gap, False
        before, ahead, after = chunk.at(at + np.array([[-_SPAN], [0], [_SPAN]])) + self._gap
        inside = (at - _SPAN >= chunk.times[0]) & (at + _SPAN <= chunk.times[-1])
        sag, friction = terms.loads(ahead)
        dynamic = inside * terms.bend * (before - 2 * ahead + after) / _SPAN**2
        dynamic += friction * self._sign((ahead + after) / 2)
        self._target, self._arrived, self._velocity = ahead, -math.inf, 0 * self._velocity
        if not inside.all():
            dynamic = self._asked_for(dynamic, ahead - measured, h)
        return ahead, sag + dynamic

    def _differentiate(self, time: float, h: float, target: Vector, new: bool) -> bool:
        """Set the target's velocity, which is zero at a jump or a gap. Returns whether there is neither."""
        waited, self.jumped = time - self._arrived, False
        overdue = waited > 1.5 * self._interval
        if new:
            raw = (target - self._target) / max(waited, h)
            self.jumped = bool(np.abs(raw - self._raw).max() > _JERKIEST * max(min(waited, _SPAN), _SPAN / 2))
            if raw.any():  # One step from rest may be a jog, and shows no speed yet.
                self.jumped, self._moved = self.jumped or time - self._moved > 2 * SETTLING, time
            self._raw = 0 * raw if self.jumped else raw
            self._interval += 0.2 * (min(waited, SETTLING) - self._interval)
            self._target, self._arrived = target, time
        elif overdue:
            self._raw = 0 * self._raw
        return not (overdue or self.jumped)

    def _sign(self, position: Vector) -> Vector:
        """Friction's, which turns over with travel. By speed, noise would make it chatter."""
        travel: Vector = position - self._trembled
        travel = travel - within(travel, COUNT)
        self._trembled, self._turn = self._trembled + travel, within(self._turn + 2 * travel / _TURN, 1.0)
        return _FRICTION * self._turn

    def _asked_for(self, addition: Vector, error: Vector, h: float) -> Vector:
        decay = math.exp(-h / SETTLING)
        self._above, self._below = (
            np.maximum(error, decay * self._above),
            np.minimum(error, decay * self._below),
        )
        return np.minimum(np.maximum(addition, _LOOP_GAIN * self._below), _LOOP_GAIN * self._above)
