"""Fits a servo's inverse to blocks of recorded motion, by ridge regression that cross-validation tunes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.learning.servo.forward_fit import FINEST, Windows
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

_FOLDS = 5
"""Each fit then has four fifths of the motion, and is judged on the rest."""
_RIDGES = (1e-2, 1e-4, 1e-6, 1e-8)
"""For each sample, on columns of size one: from a hobby servo's noise to an industrial one's."""
_SIMPLER = 0.95
"""A freer model must lower the held-out mean square to this share."""
_BEATS = 0.8
"""A model is used if its held-out mean square is below this share of the time shift's."""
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


class Moments(NamedTuple):
    """Weighted sums over samples, for each joint, of the columns f and the targets z = u(t - d) - y(t)."""

    ff: Matrix
    """(joints, columns, columns)."""
    fz: Matrix
    """(joints, columns, delays)."""
    zz: Matrix
    """(joints, delays)."""

    @property
    def samples(self) -> Vector:
        return self.ff[:, CONSTANT, CONSTANT]

    def squares(self, weights: Matrix, delay: NDArray[np.integer]) -> Vector:
        """Each joint's sum of squared errors; ``delay`` is in samples."""
        joints = np.arange(len(weights))
        inner = (self.ff @ weights[..., None])[..., 0] - 2 * self.fz[joints, :, delay]
        return np.maximum(self.zz[joints, delay] + (weights * inner).sum(axis=1), 0.0)

    def errors(self, model: InverseServo) -> Vector:
        """``squares`` of a model."""
        return self.squares(model.full.weights, np.rint(model.delay / STEP).astype(int))

    def without(self, columns: Vector) -> "Moments":
        """What these say whatever the weights of some ``columns`` are: their Schur complement."""
        free = np.flatnonzero(columns)
        across, own = self.ff[:, :, free], self.fz[:, free]
        inverse = np.linalg.inv(across[:, free] + 1e-6 * np.eye(len(free)))
        return Moments(
            self.ff - across @ inverse @ across.transpose(0, 2, 1),
            self.fz - across @ inverse @ own,
            self.zz - (own * (inverse @ own)).sum(axis=1),
        )

    def scaled(self, factor: Vector) -> "Moments":
        return Moments(*((part.T * factor).T for part in self))

    def plus(self, other: "Moments") -> "Moments":
        return Moments(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    @staticmethod
    def total(parts: Iterable["Moments"]) -> "Moments":
        return reduce(Moments.plus, parts)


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
        weight = np.where(sliding, 1.0, _RESTING_WEIGHT * (~driven & moving.any(axis=1, keepdims=True)))
        # About half of a servo's lag is a true delay.
        pull = signals.advance(self.command, np.full(len(origin), -self.lag * STEP / 2)) - y
        friction, winding = _static_friction(
            self.directions(smoothing), pull, moving, sliding, self.integrates
        )
        weight[winding & driven] = 1.0
        weight[maximum_filter1d(np.abs(velocity) > _CAPPED * top_speed, 2 * AFTER, axis=0)] = 0.0
        root = np.sqrt(weight[own].T)[..., None]
        f = root * columns(y, friction, y - origin, smoothing)[own].transpose(1, 0, 2)
        z = root * (u[own[:, None] - DELAYS] - y[own, None]).transpose(2, 0, 1)
        across = f.transpose(0, 2, 1)
        return Moments(across @ f, across @ z, np.square(z).sum(axis=1))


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
    squares = moments.errors(model)
    # A joint that hardly moved is judged as if the rest of a tenth of a second had been usual.
    novelty = np.einsum("jab,jab->j", model.full.leverage, moments.ff)
    expected = ((moments.samples + novelty) / 2 + 10) * model.full.error**2
    ratio = squares / expected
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
    count, joints = len(blocks), np.arange(columns.joints)
    fold_of = np.arange(count) * min(_FOLDS, count) // count
    folds = [_sum(blocks, weights * (fold_of == k)[:, None]) for k in range(fold_of.max() + 1)]
    data = _sum(folds, np.ones((len(folds), len(joints))))
    total = data.plus(prior) if prior else data
    samples = np.maximum(data.samples, 1e-9)

    stacked = Moments(*map(np.array, zip(total, *folds, strict=True)))
    simplest, *sets = _column_sets(columns)
    lag = _lag(data, simplest / (_PLAIN_RIDGE * samples[:, None]))
    allowed = lag[:, None] / STEP + _DELAY_MARGIN >= DELAYS

    def validated(mask: Matrix, ridges: Sequence[float], allowed: Mask) -> Iterator[tuple[Any, ...]]:
        scaled = np.multiply.outer(ridges, samples)
        for ridge, (delay, thetas) in zip(
            scaled, _cross_validate(stacked, mask, scaled, allowed), strict=True
        ):
            score = sum(fold.squares(theta, delay) for fold, theta in zip(folds, thetas, strict=True))
            yield mask / ridge[:, None], delay, thetas.swapaxes(0, 1), np.sqrt(score / samples) + FINEST

    def regression(variances: Matrix, error: Vector) -> Regression:
        inverse = _inverse(total.ff, variances)
        theta = (inverse @ total.fz[joints, :, delay][..., None])[..., 0]
        freedom = np.maximum(np.einsum("jab,jab->j", inverse, data.ff), 1)
        return Regression(theta, inverse * (samples / freedom)[:, None, None], error)

    options = [each for mask in (simplest, *sets) for each in validated(mask, _RIDGES, allowed)]
    best, scores = np.zeros(len(joints), int), np.array([each[-1] for each in options]) ** 2
    for index, score in enumerate(scores):
        best[score < _SIMPLER * scores[best, joints]] = index
    variances, delay, held_out, error = (np.array(each)[best, joints] for each in zip(*options, strict=True))
    [(few, _, _, rough)] = validated(simplest, [_PLAIN_RIDGE], delay[:, None] == DELAYS)
    full, plain = regression(variances, error), regression(few, rough)

    moved = (samples > steps(0.5)) & (data.ff[:, VELOCITY, VELOCITY] * STEP > _LEAST_MOTION)
    shifted = np.array([CubicSpline(DELAYS * STEP, row)(at) for row, at in zip(data.zz, lag, strict=True)])
    used = moved & (error**2 * samples < _BEATS * shifted)
    size = np.sqrt(np.maximum(shifted, 0) / samples) + error
    # A joint that has not shown its lag must keep time with the others, or the path would bend.
    lag = np.where(moved, lag, np.median(lag[moved]) if moved.any() else 0.0)
    model = InverseServo(columns, used, full, plain, delay * STEP, lag, size, smoothing, pose_range, origin)
    sizes = np.array([block.samples for block in blocks]) + 10
    errors = (
        np.array([b.squares(held_out[:, k], delay) for b, k in zip(blocks, fold_of, strict=True)]) / sizes
    )
    fitted = np.array([block.squares(full.weights, delay) for block in blocks]) / sizes
    usual = _weighted_median(errors, weights * sizes * (sizes > 10)) + FINEST**2
    ratio = fitted / np.maximum(usual, np.minimum(error**2, 4 * usual))
    return ServoFit(model, robustness(np.maximum(ratio, ratio.mean(axis=1, keepdims=True))))


def _lag(moments: Moments, variances: Matrix) -> Vector:
    """Each joint's best shift in s, once the columns that are no derivatives have explained what they can."""
    variances = variances.copy()
    variances[:, [VELOCITY, ACCELERATION]] = 0
    spread = moments.zz - (moments.fz * (_inverse(moments.ff, variances) @ moments.fz)).sum(axis=1)
    joints, middle = np.arange(len(spread)), np.clip(spread.argmin(axis=1), 1, len(DELAYS) - 2)
    left, center, right = (spread[joints, middle + k] for k in (-1, 0, 1))
    vertex = (left - right) / np.maximum(2 * (left - 2 * center + right), 1e-30)
    return (middle + np.clip(vertex, -1, 1)) * STEP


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
    return [
        simplest,
        static,
        integrating,
        static + groups.memory,
        np.maximum(static + groups.memory, groups.pose),
    ]


def _cross_validate(
    stacked: Moments, mask: Matrix, ridges: Matrix, allowed: Mask
) -> Iterator[tuple[NDArray[np.integer], Matrix]]:
    """For each row of ``ridges``: the ``allowed`` delay that fits best, and theta without each fold.

    ``stacked`` holds the total and then each fold. Theta is (folds, joints, columns).
    """
    joints, kept = np.arange(len(mask)), np.flatnonzero(mask.any(axis=0))
    used = mask[:, kept, None]
    ff = stacked.ff.take(kept, axis=2).take(kept, axis=3) * (used * used.transpose(0, 2, 1))
    fz = stacked.fz.take(kept, axis=2) * used
    ff[1:], fz[1:] = ff[0] - ff[1:], fz[0] - fz[1:]
    for ridge in ridges:
        left = ff + ridge[:, None, None] * np.eye(len(kept))
        squares = stacked.zz[0] - (fz[0] * np.linalg.solve(left[0], fz[0])).sum(axis=1)
        delay = np.where(allowed, squares, np.inf).argmin(axis=1)
        theta = np.zeros((len(ff) - 1, *mask.shape))
        theta[..., kept] = np.linalg.solve(left[1:], fz[1:, joints, :, delay].swapaxes(0, 1)[..., None])[
            ..., 0
        ]
        yield delay, theta


def _inverse(ff: Matrix, variances: Matrix) -> Matrix:
    """(ff + diag(1 / variances))^-1, where a variance may be zero."""
    outer = np.sqrt(variances[:, :, None] * variances[:, None, :])
    return outer * np.linalg.inv(outer * ff + np.eye(ff.shape[-1]))


def _sum(blocks: Sequence[Moments], weights: Matrix) -> Moments:
    total = Moments(*(np.zeros_like(part) for part in blocks[0]))
    for block, weight in zip(blocks, weights, strict=True):
        if weight.any():
            for part, more in zip(total, block.scaled(weight), strict=True):
                part += more
    return total


def _weighted_median(values: Matrix, weights: Matrix) -> Vector:
    order = values.argsort(axis=0)
    below = np.take_along_axis(weights, order, axis=0).cumsum(axis=0)
    joints = np.arange(values.shape[1])
    return values[order[(below >= below[-1] / 2).argmax(axis=0), joints], joints]
