"""Fits a servo's inverse to blocks of recorded motion, by ridge regression that cross-validation tunes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.learning.servo.forward_fit import Windows
from robodyn_control.learning.trial import worse
from robodyn_control.models.servo.columns import (
    ACCELERATION,
    BREAKAWAY,
    CONSTANT,
    JERK,
    MEMORIES,
    VELOCITY,
    Columns,
)
from robodyn_control.models.servo.inverse import CONTEXT, LONGEST_DELAY, InverseServo, Regression
from robodyn_control.scales import ROUNDING
from robodyn_control.signals import STEP, steps

BEFORE, AFTER = steps(CONTEXT), steps(0.25)
"""Samples that a block needs on each side of its own, for the delays and the filters."""
DELAYS = np.arange(steps(LONGEST_DELAY) + 1)
BLOCK = steps(1.0)
"""Samples. Shorter blocks would be too alike to be held out from each other."""
LEAST_BLOCKS = 3
"""With fewer, nothing can be held out."""
OUTLIER = 6.0
"""A block with this many times the usual mean square error gets a quarter of the weight."""

FOLDS = 4
"""Parts of the motion, which are held out in turn. A fit to three of them is nearly that to all."""
_RIDGES = (1e-2, 1e-4, 1e-6, 1e-8)
"""For each sample, on columns of size one: from a hobby servo's noise to an industrial one's."""
_SIMPLER = 0.95
"""A freer model must lower the held-out mean square to this share."""
_LEAST_MOTION = 1e-3
"""The integral of a joint's squared speed, in rad^2/s: a move of 2 degrees in 1 s. At rest, sag and friction
cannot be told apart."""
_RESTING_WEIGHT = 0.02
"""Of a joint that rests while others move. It shows the sag, but only to within its friction."""
_PLAIN_RIDGE = 1e-3
"""Of the fit that serves away from the data, and of the sag and friction that the lag is found beside."""
_CAPPED = 0.9
"""Of a joint's top speed, which friction and the load move by a few percent."""
_DELAY_MARGIN = 2
"""Samples by which d may exceed the lag. A longer one needs a negative damping, which only fits by chance."""


Moments = NDArray[np.object_]
"""A ``Normal`` for each joint, of the columns f and the targets u(t - d) - y(t) for all ``DELAYS`` at once.
They add, and a vector weights them."""


def samples(moments: Moments) -> Vector:
    """Each joint's, with their weights."""
    return np.array([normal.count for normal in moments])


def misfit(model: InverseServo, moments: Moments) -> Vector:
    """Each joint's sum of squared errors."""
    fits = zip(moments, model.delay, model.full.weights, strict=True)
    return np.array([_at(normal, steps(delay)).misfit(theta) for normal, delay, theta in fits])


def novelty(model: InverseServo, moments: Moments) -> Vector:
    """Each joint's sum of the leverages. It is about ``samples`` on motion that the model knows."""
    return np.array([np.vdot(own, each.gram) for own, each in zip(model.full.leverage, moments, strict=True)])


def without(normal: Normal, columns: Vector) -> Normal:
    """What ``normal`` says whatever the weights of some ``columns`` are: their Schur complement."""
    posterior = _at(normal, 0).solve(1e3 * columns)
    f, z = posterior.root(normal.gram), posterior.root(normal.moment.T)
    return normal - Normal(f.T @ f, f.T @ z, np.square(z).sum(axis=0))


def _at(normal: Normal, delay: int) -> Normal:
    return Normal(normal.gram, normal.moment[:, delay], np.take(normal.square, delay), normal.count)


@dataclass(eq=False)
class ServoBlock:
    """A stretch of motion on the grid, with ``BEFORE`` and ``AFTER`` samples around it."""

    command: Matrix
    position: Matrix
    direction: Vector
    """Of each joint's latest motion before the first sample."""
    noise: Vector
    """The positions' ``signals.noise_density``."""
    period: float
    """Seconds between the states that were recorded."""
    integrates: Vector
    """One for each joint whose servo is known to have an integrator, and zero for the others."""

    def directions(self, smoothing: float) -> Matrix:
        velocity = signals.derivative(signals.smooth(self.position, smoothing))
        return signals.last_direction(
            velocity, signals.sticking_speed(velocity, self.noise, smoothing), self.direction
        )

    @cached_property
    def lag(self) -> int:
        """The shift, in samples, that best explains all positions by their commands."""
        own = np.arange(BEFORE, len(self.position) - AFTER)
        apart = self.command[own[:, None] - DELAYS] - self.position[own, None]
        return int(apart.var(axis=0).sum(axis=1).argmin())

    def need(self, lag: Vector, smoothing: float) -> Vector:
        """The furthest that each joint is from its command of ``lag`` before, while it moves."""
        u, y = signals.smooth(self.command, smoothing), signals.smooth(self.position, smoothing)
        velocity = signals.derivative(y)
        moving = np.abs(velocity) > signals.sticking_speed(velocity, self.noise, smoothing)
        moving = minimum_filter1d(moving, 8 * steps(smoothing) + 1, axis=0)
        return (moving * np.abs(signals.advance(u, -lag) - y))[BEFORE:-AFTER].max(axis=0)

    def moments(self, columns: Columns, smoothing: float, origin: Vector, top_speed: Vector) -> Moments:
        """Both sides pass the same filter. A stuck joint is left out, unless its integrator winds up.

        So is one at its ``top_speed``, since it would move no differently under another command.
        """
        u, y = signals.smooth(self.command, smoothing), signals.smooth(self.position, smoothing)
        own, resting = np.arange(BEFORE, len(y) - AFTER), signals.resting_speed(self.noise, smoothing)
        velocity = signals.derivative(y)
        moving = np.abs(velocity) > signals.sticking_speed(velocity, self.noise, smoothing)
        sliding = minimum_filter1d(moving, 2 * steps(smoothing) + 1, axis=0)
        driven = maximum_filter1d(np.abs(signals.derivative(u)) > resting, 2 * AFTER, axis=0)
        # About half of a servo's lag is a true delay.
        pull = signals.advance(self.command, np.full(len(origin), -self.lag * STEP / 2)) - y
        friction, winding = _static_friction(
            self.directions(smoothing), pull, moving, sliding, self.integrates
        )
        capped = maximum_filter1d(np.abs(velocity) > _CAPPED * top_speed, 2 * AFTER, axis=0)
        still = _RESTING_WEIGHT * (~driven & moving.any(axis=1, keepdims=True))
        root = np.sqrt(np.where(sliding | (winding & driven), 1.0, still) * ~capped)[own].T[..., None]
        fs = root * columns(y, friction, y - origin, smoothing)[own].transpose(1, 0, 2)
        zs = root * (u[own[:, None] - DELAYS] - y[own, None]).transpose(2, 0, 1)
        sums = ((f.T @ f, f.T @ z, np.square(z).sum(axis=0)) for f, z in zip(fs, zs, strict=True))
        return np.array([Normal(ff, fz, zz, ff[CONSTANT, CONSTANT]) for ff, fz, zz in sums])


def windows_of(blocks: Sequence[ServoBlock]) -> Windows:
    """For the forward model. A replay starts early enough to have settled by a block's own samples."""
    command, position = (np.stack([getattr(b, name) for b in blocks], 1) for name in ("command", "position"))
    scored = np.zeros(command.shape[:2], bool)
    scored[BEFORE:] = True
    return Windows(command, position, scored, int(DELAYS[-1]))


class ServoFit(NamedTuple):
    model: InverseServo
    robustness: Matrix
    """(blocks, joints): the weight that each block deserves, near zero for one that does not fit."""


def _static_friction(
    direction: Matrix, pull: Matrix, moving: Mask, sliding: Mask, integrates: Vector
) -> tuple[Matrix, Mask]:
    """While a joint sticks at a reversal, its friction changes sign as the servo's ``pull`` builds up.

    An integrator takes up most of the change before the joint moves, so only those samples show its size.

    Returns:
        The friction, from -1 to 1, and where an integrator winds up.
    """
    winding = np.zeros_like(moving)
    for j, (sign, force) in enumerate(zip(direction.T, pull.T, strict=True)):
        for start, end in signals.pauses(sliding[:, j]):
            if end == len(sign):
                continue
            before, after = np.sign(sign[[max(start - 1, 0), end]])
            integral = integrates[j] * np.cumsum(force[start:end]) * STEP / MEMORIES[0]
            built = np.maximum.accumulate(after * (force[start:end] - force[start] + integral))
            if before == -after and built[-1] > 0 and np.count_nonzero(~moving[start:end, j]) > 1:
                sign[start:end] = before + (after - before) * built / built[-1]
                winding[start:end, j] = integrates[j]
    return direction, winding


def innovation(model: InverseServo, moments: Moments) -> Vector:
    """A block's mean square error over what the model expects there, for each joint.

    A push on the arm disturbs all of it, so no joint gets less than the mean.
    """
    # A joint that hardly moved is judged as if the rest of a tenth of a second had been usual.
    expected = ((samples(moments) + novelty(model, moments)) / 2 + 10) * model.full.error**2
    ratio = misfit(model, moments) / expected
    return np.maximum(ratio, ratio.mean())


def robustness(ratio: Vector) -> Vector:
    """The Geman-McClure weight of a block with this ``innovation``."""
    return 1 / np.square(1 + ratio / OUTLIER)


def fit(
    columns: Columns,
    blocks: Sequence[Moments],
    weights: Matrix,
    smoothing: float,
    pose_range: Matrix,
    origin: Vector,
    prior: Moments | None = None,
) -> ServoFit:
    """One round of iteratively reweighted least squares.

    For each joint, cross-validation over runs of blocks picks the groups of columns and the ridge.

    Args:
        columns: Those of the ``blocks``.
        blocks: At least ``LEAST_BLOCKS``, in the order of time.
        weights: (blocks, joints).
        smoothing: The blocks' filter, in s.
        pose_range: (2, joints): their least and greatest positions.
        origin: Of their pose columns.
        prior: Evidence that is never held out.
    """
    table, sets = np.array(blocks), np.array(_column_sets(columns))
    fits = [
        _fit_joint(table[:, j], weights[:, j], sets[:, j], None if prior is None else prior[j])
        for j in range(columns.joints)
    ]
    full, plain = (Regression(*map(np.array, zip(*(each[k] for each in fits), strict=True))) for k in (0, 1))
    delay, lag, shifted, moved, ratio = map(np.array, zip(*(each[2:] for each in fits), strict=True))
    used, size = moved & worse(np.sqrt(shifted), full.error), np.sqrt(shifted) + full.error
    # A joint that has not shown its lag must keep time with the others, or the path would bend.
    lag = np.where(moved, lag, np.median(lag[moved]) if moved.any() else 0.0)
    model = InverseServo(columns, used, full, plain, delay, lag, size, smoothing, pose_range, origin)
    return ServoFit(model, robustness(np.maximum(ratio, ratio.mean(axis=0)).T))


class _Validated(NamedTuple):
    spread: Vector
    """Of the prior, for each column; zero leaves it out."""
    delay: int
    held_out: list[Vector]
    """Theta without each fold."""
    error: float


class _JointInverse(NamedTuple):
    full: tuple[Vector, Matrix, float]
    plain: tuple[Vector, Matrix, float]
    """Both as in a ``Regression``."""
    delay: float
    lag: float
    shifted: float
    """The mean square error of the time shift by ``lag``."""
    moved: bool
    ratio: Vector
    """Each block's mean square error over the usual one."""


def _fit_joint(blocks: Moments, weights: Vector, sets: Matrix, prior: Normal | None) -> _JointInverse:
    fold_of = np.arange(len(blocks)) * min(FOLDS, len(blocks)) // len(blocks)
    folds = [(blocks[fold_of == k] * weights[fold_of == k]).sum() for k in range(fold_of.max() + 1)]
    data = sum(folds[1:], folds[0])
    total, count = data + prior if prior else data, max(data.count, 1.0)
    trained = [total - fold for fold in folds]

    def validated(mask: Vector, ridges: Sequence[float], delays: list[int]) -> list[_Validated]:
        kept, found = np.flatnonzero(mask), []
        whole, *parts = (normal.only(kept) for normal in (total, *trained))
        for spread in (mask / np.sqrt(ridge * count) for ridge in ridges):
            delay = delays[_left(whole, spread[kept])[delays].argmin()]
            thetas = np.zeros((len(folds), len(mask)))
            thetas[:, kept] = [_at(part, delay).solve(spread[kept]).mean for part in parts]
            score = sum(_at(fold, delay).misfit(theta) for fold, theta in zip(folds, thetas, strict=True))
            found.append(_Validated(spread, delay, list(thetas), np.sqrt(score / count) + ROUNDING))
        return found

    def regression(chosen: _Validated) -> tuple[Vector, Matrix, float]:
        posterior = _at(total, best.delay).solve(chosen.spread)
        root = posterior.root(np.eye(len(chosen.spread)))
        covariance = root.T @ root
        return posterior.mean, covariance * count / max(np.vdot(covariance, data.gram), 1), chosen.error

    lag = _lag(data, sets[0] / np.sqrt(_PLAIN_RIDGE * count))
    delays = DELAYS[: int(lag / STEP) + _DELAY_MARGIN + 1].tolist()
    best, *others = (each for mask in sets for each in validated(mask, _RIDGES, delays))
    for other in others:
        best = other if other.error**2 < _SIMPLER * best.error**2 else best
    full, plain = regression(best), regression(*validated(sets[0], [_PLAIN_RIDGE], [best.delay]))

    sizes, own = samples(blocks) + 10, [_at(block, best.delay) for block in blocks]
    held_out = np.array([block.misfit(best.held_out[k]) for block, k in zip(own, fold_of, strict=True)])
    usual = _weighted_median(held_out / sizes, weights * sizes * (sizes > 10)) + ROUNDING**2
    ratio = [block.misfit(full[0]) for block in own] / sizes / np.clip(best.error**2, usual, 4 * usual)
    moved = count > steps(0.5) and data.gram[VELOCITY, VELOCITY] * STEP > _LEAST_MOTION
    shifted = max(float(CubicSpline(DELAYS * STEP, data.square)(lag)), 0.0) / count
    return _JointInverse(full, plain, best.delay * STEP, lag, shifted, moved, ratio)


def _left(normal: Normal, spread: Vector) -> Vector:
    """For each of the ``DELAYS``, the squares that a fit under this prior leaves."""
    return normal.square - np.square(_at(normal, 0).solve(spread).root(normal.moment.T)).sum(axis=0)


def _lag(normal: Normal, spread: Vector) -> float:
    """The best shift in s, once the columns that are no derivatives have explained what they can."""
    spread[[VELOCITY, ACCELERATION]] = 0
    squares = _left(normal, spread)
    middle = np.clip(squares.argmin(), 1, len(DELAYS) - 2)
    left, center, right = squares[middle - 1 : middle + 2]
    vertex = (left - right) / max(2 * (left - 2 * center + right), 1e-30)
    return float(middle + np.clip(vertex, -1, 1)) * STEP


def _column_sets(columns: Columns) -> list[Matrix]:
    """The columns that are used, as (joints, columns), from the simplest model to the freest."""
    groups, n = columns.groups, columns.joints
    own_pose = np.hstack([np.zeros((n, columns.count - n)), np.eye(n)])
    static = groups.lag + groups.friction + (groups.load + 0 * own_pose if columns.loads else own_pose)
    simplest = static.copy()
    simplest[:, [JERK, BREAKAWAY]] = 0
    # An integrator leaves no steady error, whatever the load.
    integrating = groups.lag + groups.memory + 0 * own_pose
    integrating[:, CONSTANT] = 0
    return [simplest, integrating, static + groups.memory, np.maximum(static + groups.memory, groups.pose)]


def _weighted_median(values: Vector, weights: Vector) -> float:
    below = weights[order := values.argsort()].cumsum()
    return values[order[np.searchsorted(below, below[-1] / 2)]]
