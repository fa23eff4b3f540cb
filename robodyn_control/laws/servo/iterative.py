"""Iterative learning of a position command, on top of the servo model.

With the model's inverse F, a run that got the command u and moved along y shows the residual
r = u - F(y). The correction follows it: w <- Q(w + gain G (r - w)), and the next command is F(path) + w.
G is one only where the joint should move and does, since a joint that sticks or is blocked would wind w up.
The gain falls with each run in a row that is no better, which averages noise over more runs.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.learning import repeats
from robodyn_control.learning.repeats import KnownGoal
from robodyn_control.models.servo.inverse import InverseServo
from robodyn_control.models.servo.limits import share_within
from robodyn_control.models.servo.model import ServoModel

_Q = 1.3
"""Q's width over the model's own filter: about 12 Hz on a fine encoder, and 4 Hz on a coarse one."""
_YIELDING = 0.3
"""Of its path's speed. A slower joint only presses into something that is twice as stiff as its servo."""


@dataclass(frozen=True)
class Execution:
    """One run of a goal. Arrays are (rows of ``repeats.window(duration)``, joints)."""

    duration: float
    path: Matrix
    command: Matrix
    position: Matrix
    noise: Vector
    direction: Vector
    """Of each joint's friction as the goal starts."""


def rebased(goal: KnownGoal, model: ServoModel, friction: Vector) -> KnownGoal:
    """The goal for a model that has gone on learning: its residual has changed as much as its command has.

    A correction that has not yet paid stays within the model's own tolerance.
    """
    before = ((1 + friction) * goal.forwards + (1 - friction) * goal.backwards) / 2
    change = model.inverse.used * (before - goal_command(model, goal.path, friction))
    radius = np.maximum(goal.radius, model.forward.tolerance())
    held = 1 - goal.learning * (1 - repeats.GAIN) ** goal.runs  # The share of a constant error, by now.
    correction, best = goal.correction + held * change, goal.best + change
    correction, best = (w * share_within(np.abs(w), radius) for w in (correction, best))
    return replace(goal, correction=correction, best=best)


def learnt(goal: KnownGoal, model: ServoModel, run: Execution) -> KnownGoal:
    """``goal`` after a run at full speed with its correction."""
    inverse, path, error, w = model.inverse, run.path, run.position - run.path, goal.correction
    step = run.command - inverse.command(path, _direction(inverse, path, run.direction), error=error) - w
    moving = _moves(path, 0 * run.noise, inverse.smoothing)
    gate = maximum_filter1d(moving, 2 * signals.steps(inverse.smoothing) + 1, axis=0).astype(float)
    gate = signals.smooth(signals.advance(gate, inverse.delay), inverse.smoothing)
    # At rest, an error within friction's reach is removed only as far as the motion beside it shows a need.
    band = 2 * inverse.friction + inverse.full.error
    within, rows = np.clip(-error, -band, band), np.arange(len(path))
    beside = [
        np.interp(rows, rows[g], s[g]) if g.any() else 0 * s
        for g, s in zip(gate.T > 0.9, step.T, strict=True)
    ]
    shown = np.clip(np.transpose(beside), np.minimum(within, 0), np.maximum(within, 0))
    step = gate * step + (1 - gate) * (shown - error - within)
    free = ~_stalled(run, inverse.friction + model.forward.tolerance() / 4, inverse.smoothing)
    step *= signals.smooth(signals.advance(1.0 * free, inverse.delay), inverse.smoothing)
    proposed = inverse.used * repeats.iterate(w, step / (1 + goal.strikes), _Q * inverse.smoothing)

    size = np.sqrt(np.square(error[repeats.window(run.duration) >= 0]).mean(axis=0))
    forwards, backwards = (goal_command(model, path, 0 * size + sign) for sign in (1, -1))
    return replace(goal.after(size, proposed), forwards=forwards, backwards=backwards)


def goal_command(model: ServoModel, path: Matrix, friction: Vector) -> Matrix:
    """The model's command for a path on ``repeats.window``, from this friction at its start."""
    return model.command(path, _direction(model.inverse, path, friction))


def _moves(position: Matrix, noise: Vector, smoothing: float) -> Mask:
    velocity = signals.derivative(signals.smooth(position, smoothing))
    return np.abs(velocity) > signals.sticking_speed(velocity, noise, smoothing)


def _stalled(run: Execution, band: Vector, smoothing: float) -> Mask:
    """Where a joint stands while its path goes further than friction explains. More command may only push."""
    stalled = np.zeros(run.path.shape, bool)
    speed, wanted = (
        np.abs(signals.derivative(signals.smooth(q, smoothing))) for q in (run.position, run.path)
    )
    for j, moves in enumerate((_moves(run.position, run.noise, smoothing) & (speed > _YIELDING * wanted)).T):
        for start, end in signals.pauses(moves):
            start = max(start - 2 * signals.steps(smoothing), 0)
            stalled[start:end, j] |= np.ptp(run.path[start:end, j]) > band[j] + np.ptp(
                run.position[start:end, j]
            )
    return stalled


def _direction(inverse: InverseServo, path: Matrix, before: Vector) -> Matrix:
    start, noise = signals.steps(repeats.BEFORE), signals.noise_density(path, signals.STEP)
    own = path[np.maximum(np.arange(len(path)), start)]
    return signals.path_direction(own, before, noise, inverse.smoothing)
