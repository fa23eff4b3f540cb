"""Iterative learning of a position command, on top of the servo model.

With the model's inverse F, a run that got the command u and moved along y shows the residual
r = u - F(y). The correction follows it: w <- Q(w + gain G (r - w)), and the next command is F(path) + w.
Q is a zero-phase low-pass, without which the command's acceleration grows from run to run. G is one only
where the joint should move, since a joint that sticks would wind w up.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from robodyn_control import signals
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.learning import repeats
from robodyn_control.learning.repeats import KnownGoal, RepeatStore
from robodyn_control.learning.servo import inverse_fit
from robodyn_control.models.servo.inverse import ServoModel

_Q = 1.3
"""Q's width over the model's own filter: about 12 Hz on a fine encoder, and 4 Hz on a coarse one."""
_EXPECTED = 3.0
"""A first run may be off by this many times the model's held-out error before it counts as disturbed."""


@dataclass(frozen=True)
class Execution:
    """One run of a goal. Arrays are (rows of ``repeats.window(duration)``, joints)."""

    duration: float
    path: Matrix
    command: Matrix
    position: Matrix
    direction: Vector
    """Of each joint's friction as the goal starts."""


class IterativeLearning:
    """The corrections of the goals that came before. ``changes`` counts the arm's, which end them all."""

    def __init__(self) -> None:
        self.store = RepeatStore()

    def recall(
        self, model: ServoModel, changes: int, duration: float, path: Matrix, friction: Vector
    ) -> KnownGoal | None:
        """The known goal that is near ``path``, with corrections for this model and friction."""
        known = self.store.find(duration, path)
        return _rebased(known, model, friction) if known and known.changes == changes else None

    def learn(self, model: ServoModel, changes: int, run: Execution) -> None:
        """Update the goal's correction from a run at full speed."""
        if inverse_fit.blocked(run.command, run.position):
            return
        path, error = run.path, run.position - run.path
        direction = _direction(model, path, run.direction)
        known = self.recall(model, changes, run.duration, path, run.direction)
        expected = np.full_like(model.lag, _EXPECTED * np.linalg.norm(model.full.error))
        repeat = (
            known.moved_to(run.duration, path) if known else KnownGoal.first(run.duration, path, expected)
        )

        w = repeat.correction
        step = run.command - model.command(path, direction, error=error) - w
        velocity = signals.derivative(path)
        moving = np.abs(velocity) > signals.sticking_speed(velocity, 0 * model.lag, model.smoothing)
        gate = maximum_filter1d(moving, 2 * signals.steps(model.smoothing) + 1, axis=0).astype(float)
        gate = signals.smooth(signals.advance(gate, model.delay), model.smoothing)
        # At rest, only what is beyond friction's reach is sag that a correction can remove.
        band = 2 * model.friction + model.full.error
        step = gate * step + (1 - gate) * (np.clip(error, -band, band) - error)
        proposed = model.used * signals.smooth_unbiased(w + repeat.gain * step, _Q * model.smoothing)

        times = repeats.window(run.duration)
        size = np.sqrt(np.square(error[times >= 0]).mean(axis=0))
        forwards, backwards = (model.command(path, _direction(model, path, 0 * size + s)) for s in (1, -1))
        repeat = replace(
            repeat.after(size, proposed), forwards=forwards, backwards=backwards, changes=changes
        )
        self.store.keep(repeat, self.store.find(run.duration, path))


def _direction(model: ServoModel, path: Matrix, before: Vector) -> Matrix:
    start, noise = signals.steps(repeats.BEFORE), signals.noise_density(path, signals.STEP)
    own = path[np.maximum(np.arange(len(path)), start)]
    return signals.path_direction(own, before, noise, model.smoothing)


def _rebased(repeat: KnownGoal, model: ServoModel, friction: Vector) -> KnownGoal:
    """The model has gone on learning, so its residual has changed by as much as its command has."""
    before = ((1 + friction) * repeat.forwards + (1 - friction) * repeat.backwards) / 2
    change = model.used * (before - model.command(repeat.path, _direction(model, repeat.path, friction)))
    return replace(repeat, correction=repeat.correction + repeat.learnt * change, best=repeat.best + change)
