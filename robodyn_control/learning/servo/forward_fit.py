"""Fits a servo's forward model by replaying windows of motion, with Levenberg-Marquardt and a robust loss.

All joints, windows and finite differences run as one array of (rows, variants, windows, joints).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.models.servo.forward import (
    LEAST,
    MOST,
    SETTLING,
    UNLIMITED,
    ForwardServo,
    SagBasis,
    ServoDynamics,
    rollout,
)
from robodyn_control.signals import STEP, steps

_SPREAD = ServoDynamics(*np.array([0.1, 0.05, 3.0, 0.5, 0.1, 0.3, 0.003, 20.0, 0.03, 0.2]))
"""How much servos differ in each parameter: the prior's standard deviations, and the units of a step."""
_SAG_SPREAD, _OFFSET_SPREAD = 0.03, 1.0
"""Rad. The same for the weight of a sag's column, and for its constant, which may be a wrong zero."""
_CORRELATION = steps(0.3)
"""Samples over which a replay's errors are alike, so that they count as one against the prior."""
_DAMPINGS = np.array([1e-4, 3e-3, 0.1, 3.0])
"""Levenberg's factors, all tried at once: from a Gauss-Newton step to a short one down the gradient."""
_OUTLIER = 4.0
"""The scale of the Cauchy loss, in rms errors."""
_MOVING = 0.02
"""Rad/s. A joint that is pressed into a fixture creeps more slowly."""
_NEEDED = 1.1
"""An integrator or a limit stays in the model only if the mean square error grows this much without it."""
_CONVERGED = 0.01
"""The search ends with a step that gains no joint this share of its mean square error."""
FINEST = 1e-6
"""Rad. No error counts as smaller, so that ratios of errors stay finite."""
_DYNAMICS = len(ServoDynamics._fields)
_SPEED, _SATURATION, _INTEGRAL = map(ServoDynamics._fields.index, ("speed", "saturation", "integral"))


class Windows(NamedTuple):
    """Stretches of motion of one length on the grid, as (rows, windows, joints)."""

    command: Matrix
    position: Matrix
    scored: Mask
    """(rows, windows): the samples that count."""
    start: int
    """The row at which a replay starts from the measured state. The delay reaches back into those before."""

    def some(self, chosen: Mask | slice) -> "Windows":
        return Windows(self.command[:, chosen], self.position[:, chosen], self.scored[:, chosen], self.start)


def fit_forward(windows: Windows, basis: SagBasis, most_steps: int = 20) -> ForwardServo:
    """The model that replays ``windows`` best, from a guess by linear regression."""
    problem = _Problem.of(windows, basis)
    # Which side of an integrator's minimum a search ends on depends on its start, so both are searched.
    both = problem.doubled()
    guess = _guess(problem)
    theta, squares = _search(both, guess, guess, most_steps // 2)
    plain, integrating = np.split(squares, 2)
    theta, guess = (np.where(_NEEDED * integrating < plain, *np.hsplit(x, 2)[::-1]) for x in (theta, guess))
    theta, _ = _search(problem, _without_idle_limits(problem, theta), guess, most_steps // 2)
    return _model(problem, basis, _without_idle_limits(problem, theta))


def refit_forward(
    model: ForwardServo,
    windows: Windows,
    basis: SagBasis,
    most_steps: int = 2,
    load_only: bool = False,
    free: Mask | bool = True,
) -> ForwardServo:
    """``model``, improved on ``windows``. With ``load_only``, in no more than what a payload changes.

    Only the ``free`` ones change, of its dynamics and then the weights of its sag.
    """
    problem = _Problem.of(windows, basis)
    theta = np.vstack([model.dynamics, model.weights.T])
    # The constant is for the middle of the poses, which may have moved.
    middle = basis.pose_range.mean(axis=0)[None]
    theta[_DYNAMICS] += (model.sag(middle) - replace(model, basis=basis).sag(middle))[0]
    loaded = [name in ("inertia", "friction", "load_share") for name in ServoDynamics._fields]
    free = free & (np.r_[loaded, np.ones(len(theta) - _DYNAMICS, bool)] | (not load_only))
    return _model(problem, basis, _search(problem, theta, theta, most_steps, free)[0])


def replay_windows(model: ForwardServo, windows: Windows) -> tuple[Vector, Mask]:
    """For each window: how badly the model fits, and whether it holds throughout.

    The misfit is the worst joint's median square error while it moves, in units of the model's precision.
    A changed load or servo shows in all motion, and a stop only where the joint stands.
    """
    problem = _Problem.of(windows, model.basis)
    errors = problem.errors(np.vstack([model.dynamics, model.weights.T])[:, None])[:, 0]
    speed = _speed(windows.command, model.basis.lag)[windows.start :]
    sag, moving = (problem.columns * model.weights).sum(axis=-1), _moving(windows)
    squares = np.ma.array(np.square(errors / model.precision), mask=~moving)
    misfit = np.ma.median(squares, axis=0).filled(0.0) * (moving.sum(axis=0) > _CORRELATION)
    return misfit.max(axis=1), (np.abs(errors) <= model.tolerance(speed, sag)).min(axis=(0, 2))


def _moving(windows: Windows) -> Mask:
    """The scored samples, from ``start`` on, in the midst of a joint's motion."""
    moving = np.abs(signals.derivative(signals.smooth(windows.position, 2 * STEP))) > _MOVING
    return minimum_filter1d(moving & windows.scored[..., None], 9, axis=0)[windows.start :]


class _Problem(NamedTuple):
    command: Matrix
    position: Matrix
    columns: Matrix
    """(rows from ``start`` on, windows, joints, sag's columns)."""
    moving: Mask
    """The scored samples that set a joint's usual error. One that stands may be held by a stop."""
    scored: Mask
    start: int

    @classmethod
    def of(cls, windows: Windows, basis: SagBasis) -> "_Problem":
        command, position, scored, start = windows
        moving = _moving(windows)
        moving |= scored[start:, :, None] & (moving.sum(axis=(0, 1)) < _CORRELATION)
        return cls(command, position, basis.along(command)[start:], moving, scored[start:], start)

    def doubled(self) -> "_Problem":
        """With every joint twice."""
        command, position, columns = (np.concatenate([each, each], axis=2) for each in self[:3])
        moving = np.tile(self.moving, 2)
        return _Problem(command, position, columns, moving, self.scored, self.start)

    def errors(self, theta: Matrix) -> Matrix:
        """Replayed minus measured, for (parameters, variants, joints). Zero where a sample is not scored."""
        (_, count, _), start, y = self.command.shape, self.start, self.position
        dynamics = ServoDynamics(*theta[:_DYNAMICS, :, None])
        delays, which = np.unique(theta[0], axis=0, return_inverse=True)
        flat = self.command.reshape(len(y), -1)
        delayed = np.stack([signals.advance(flat, -np.tile(each, count))[start:] for each in delays], axis=1)
        delayed = delayed[:, which.ravel()].reshape(len(delayed), -1, *y.shape[1:])
        sag = np.einsum("nwjc,cvj->nvwj", self.columns, theta[_DYNAMICS:], optimize=True)
        velocity = (y[start + 2] - y[start - 2]) / (4 * STEP)
        replayed = rollout(dynamics, delayed, np.ascontiguousarray(sag), y[start], velocity)
        replayed -= y[start:, None]
        replayed *= self.scored[:, None, :, None]
        return replayed

    def squares(self, errors: Matrix) -> Matrix:
        """The mean of ``errors`` squared while each joint moves, as (variants, joints)."""
        return (
            np.square(errors * self.moving[:, None]).sum(axis=(0, 2)) / self.moving.sum(axis=(0, 1))
            + FINEST**2
        )


def _guess(problem: _Problem) -> Matrix:
    """(parameters, 2 joints): without an integrator and with, from u - y = lag y' + friction + sag."""
    start, scored = problem.start, problem.scored
    smooth = signals.smooth(problem.position, 0.03)
    velocity = signals.derivative(smooth)[start:][scored]
    pull = (problem.command - problem.position)[start:][scored]
    direction = np.tanh(velocity / (0.02 * np.abs(velocity).max(axis=0) + 1e-3))
    f = np.concatenate([np.stack([velocity, direction], axis=-1), problem.columns[scored]], axis=-1)
    f = f.transpose(1, 2, 0)
    ridge = 1e-2 * len(pull) * np.diag(np.r_[1e-4, 1e-2, 1e-6, np.ones(f.shape[1] - 3)])
    lag, friction, *sag = np.linalg.solve(f @ f.transpose(0, 2, 1) + ridge, f @ pull.T[..., None])[..., 0].T
    # A limit is found only from a start at which it acts.
    speed, saturation = (0.9 * np.abs(each).max(axis=0) for each in (velocity, pull - pull.mean(axis=0)))
    saturation = saturation + np.abs(pull.mean(axis=0))
    lag, zero = lag.clip(0, start * STEP), 0 * lag
    damping, friction = np.maximum(0.5 * lag, 0.02), np.maximum(friction, 0.01 * pull.std(axis=0))
    shared = 0.4 * lag, 0.1 * lag, 1.2 * speed, saturation, damping, 1 - 0.5 * lag / damping, damping**2 / 8
    plain = np.vstack([*shared, zero, friction, zero, sag])
    integrating = np.vstack([*shared, 0.5 / damping, friction, zero, sag])
    return _bounded(np.hstack([plain, integrating]))


def _search(
    problem: _Problem, theta: Matrix, prior: Matrix, most_steps: int, free: Mask | bool = True
) -> tuple[Matrix, Vector]:
    """The parameters after some steps, and each joint's mean square error."""
    count, joints = theta.shape
    spread = np.r_[_SPREAD, _OFFSET_SPREAD, np.full(count - _DYNAMICS - 1, _SAG_SPREAD)][:, None]
    movable = np.reshape(free, (-1, 1)) & (theta < UNLIMITED)
    movable[_INTEGRAL] &= theta[_INTEGRAL] > 0
    rows = np.flatnonzero(movable.any(axis=1))
    prior, integrates = np.where(theta < UNLIMITED, prior, theta), theta[_INTEGRAL] > 0
    errors = problem.errors(theta[:, None])
    squares, usual = problem.squares(errors)[0], _trimmed(np.square(errors[:, 0]), problem.moving)
    for _ in range(most_steps):
        # A difference must move the replay by a fair share of its error, or sticking makes it erratic.
        size = np.clip(np.sqrt(usual), 1e-4, 1e-2) * movable[rows] * spread[rows]
        variants = np.repeat(theta[:, None], 1 + len(rows), axis=1)
        variants[rows, 1 + np.arange(len(rows))] += size
        errors = problem.errors(variants)
        own = errors[:, :1].copy()
        errors -= own
        errors[:, :1] = own
        errors /= np.sqrt(1 + np.square(own) / (_OUTLIER**2 * usual))
        table = np.ascontiguousarray(errors.transpose(3, 1, 0, 2)).reshape(joints, 1 + len(rows), -1)
        scale = np.vstack([np.ones(joints), movable[rows] * spread[rows] / np.maximum(size, 1e-30)]).T
        gram = table @ table.transpose(0, 2, 1) * scale[:, None] * scale[..., None]
        gram /= (_CORRELATION * usual)[:, None, None]
        gradient = gram[:, 1:, 0] + (movable * (theta - prior) / spread)[rows].T
        # A parameter that presses against its bound stays out of the step.
        pressed = (_bounded(theta - 1e-9) == theta)[rows].T & (gradient > 0)
        curvature = gram[:, 1:, 1:] * ~(pressed[:, None] | pressed[..., None]) + np.eye(len(rows))
        damped = curvature * (1 + _DAMPINGS[:, None, None, None] * np.eye(len(rows)))
        moves = np.linalg.solve(damped, (gradient * ~pressed)[None, ..., None])[..., 0]
        variants = np.repeat(theta[:, None], 1 + len(_DAMPINGS), axis=1)
        variants[rows, 1:] -= moves.transpose(2, 0, 1) * spread[rows, None]
        variants = _bounded(variants)
        variants[_INTEGRAL] = np.maximum(variants[_INTEGRAL], theta[_INTEGRAL] / 4) * integrates
        errors = problem.errors(variants)
        loss = _OUTLIER**2 * np.log1p(np.square(errors) / (_OUTLIER**2 * usual)).sum(axis=(0, 2))
        implausibility = np.square((variants - prior[:, None]) / spread[:, None]).sum(axis=0)
        best = (loss / _CORRELATION + implausibility).argmin(axis=0)
        theta, before = variants[:, best, range(joints)], usual
        errors = np.take_along_axis(errors, best[None, None, None], axis=1)
        squares, usual = problem.squares(errors)[0], _trimmed(np.square(errors[:, 0]), problem.moving)
        if (usual > (1 - _CONVERGED) * before).all():
            break
    return theta, squares


def _bounded(theta: Matrix) -> Matrix:
    theta = theta.copy()
    theta[:_DYNAMICS] = np.clip(theta[:_DYNAMICS].T, LEAST, MOST).T
    return theta


def _without_idle_limits(problem: _Problem, theta: Matrix) -> Matrix:
    """A limit stays only if it explains much, is about the joint's fastest, and the commands outran it.

    Any other stands in for something else, and would be wrong about faster motion.
    """
    variants = np.repeat(theta[:, None], 4, axis=1)
    variants[_SPEED, [0, 1]] = variants[_SATURATION, [0, 2]] = UNLIMITED
    squares = problem.squares(problem.errors(variants))
    simplest = (squares <= _NEEDED * squares.min(axis=0)).argmax(axis=0)
    top = ServoDynamics(*variants[:_DYNAMICS, simplest, range(theta.shape[1])]).top_speed
    asked, reached = (
        np.abs(signals.derivative(signals.smooth(each, 5 * STEP)))[problem.start :][problem.scored]
        for each in (problem.command, problem.position)
    )
    fastest = np.maximum(np.quantile(reached, 0.99, axis=0), _MOVING)
    true = (top > 0.75 * fastest) & (
        (asked > _NEEDED * np.maximum(top, fastest)).sum(axis=0) > _CORRELATION / 2
    )
    return variants[:, simplest * true, range(theta.shape[1])]


def _model(problem: _Problem, basis: SagBasis, theta: Matrix) -> ForwardServo:
    errors = problem.errors(theta[:, None])[:, 0]
    # What happens seldom, such as leaving a stop, must not widen what the model takes for normal.
    usual = _trimmed(np.square(errors), problem.moving)
    counted = problem.scored[..., None] & (np.square(errors) < (2 * _OUTLIER) ** 2 * usual)
    speed = _speed(problem.command, basis.lag)[problem.start :]
    slow = counted & (speed <= np.quantile(speed[problem.scored], 0.3))
    error, resting = (
        np.sqrt(np.square(errors * each).sum(axis=(0, 1)) / np.maximum(each.sum(axis=(0, 1)), 1)) + FINEST
        for each in (counted, slow)
    )
    weights = theta[_DYNAMICS:].T.copy()
    return ForwardServo(ServoDynamics(*theta[:_DYNAMICS]), basis, weights, error, np.minimum(resting, error))


def _speed(command: Matrix, lag: float) -> Matrix:
    """The fastest joint's within the time that it takes to settle, as (rows, windows, 1)."""
    speed = np.abs(signals.derivative(command)).max(axis=2, keepdims=True)
    return maximum_filter1d(speed, 2 * steps(SETTLING + lag) + 1, axis=0)


def _trimmed(squares: Matrix, counted: Mask) -> Vector:
    """Each joint's mean of ``squares`` where they are ``counted``, without outliers."""
    for _ in range(4):
        mean = (squares * counted).sum(axis=(0, 1)) / counted.sum(axis=(0, 1)) + FINEST**2
        counted = counted & (squares < _OUTLIER**2 * mean)
    return mean
