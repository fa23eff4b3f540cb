"""Fits a servo's forward model by replaying windows of motion, with Levenberg-Marquardt and a Cauchy loss.

All joints, finite differences and windows run as one array of (rows, joints, variants, windows). The joints
are independent, so a second start, or a second choice of windows, is only more joints.
"""

from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.learning.trial import MARGIN
from robodyn_control.models.servo.forward import (
    LEAST,
    MOST,
    SETTLING,
    STRIDE,
    ForwardServo,
    SagBasis,
    ServoDynamics,
    rollout,
)
from robodyn_control.scales import ENDLESS, ROUNDING, SIGMAS, SLIDING
from robodyn_control.signals import STEP, advance, steps

_SPREAD = ServoDynamics(*np.array([0.1, 0.05, 3.0, 0.5, 0.1, 0.3, 0.003, 20.0, 0.03, 0.2]))
"""How much servos differ in each parameter: the prior's standard deviations, and the units of a step."""
_OFFSET_SPREAD = 1.0
"""Rad. The same for a sag's constant, which may be a wrong zero. Its weights differ as friction does."""
_CORRELATION = steps(2 * SETTLING) // STRIDE
"""Compared samples over which a replay's errors are alike, so that they count as one against the prior."""
_DAMPINGS = np.array([1e-7, 1e-4, 0.02, 2.0])
"""Levenberg's factors, all tried at once: from a Gauss-Newton step to a short one down the gradient."""
_CONVERGED = 0.003
"""A joint's search ends with a step that gains less than this share of its cost."""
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

    def some(self, chosen: Mask) -> "Windows":
        return Windows(self.command[:, chosen], self.position[:, chosen], self.scored[:, chosen], self.start)

    def compared(self, values: NDArray[Any]) -> NDArray[Any]:
        """Every ``STRIDE``-th row, at which a replay is compared, as (rows, joints, 1, windows)."""
        return values[self.start :: STRIDE].swapaxes(1, 2)[:, :, None]


def fit_forward(windows: Windows, basis: SagBasis, most_steps: int = 20) -> ForwardServo:
    """The model that replays ``windows`` best, from a guess by linear regression."""
    problem = _Problem.of(windows, basis)
    guess = _guess(windows, problem, basis.lag)
    joints = np.arange(len(guess) // 2)
    # Which side of an integrator's minimum a search ends on depends on its start, so both are searched.
    both = problem.of_joints(np.tile(joints, 2))
    theta = _search(both, guess, guess, most_steps // 2)
    plain, integrating = np.split(both.squares(both.errors(theta[:, None]))[:, 0], 2)
    better = joints + len(joints) * (MARGIN * integrating < plain)
    theta = _search(
        problem, _without_idle_limits(windows, problem, theta[better]), guess[better], most_steps // 2
    )
    return _model(windows, problem, basis, _without_idle_limits(windows, problem, theta))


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
    problem, theta = _Problem.of(windows, basis), _parameters(model)
    # The constant is for the middle of the poses, which may have moved.
    middle = basis.pose_range.mean(axis=0)[None]
    theta[:, _DYNAMICS] += (model.sag(middle) - replace(model, basis=basis).sag(middle))[0]
    loaded = [name in ("inertia", "friction", "load_share") for name in ServoDynamics._fields]
    free = free & (np.r_[loaded, np.ones(model.weights.shape[1], bool)] | (not load_only))
    return _model(windows, problem, basis, _search(problem, theta, theta, most_steps, free))


def refit_cases(
    model: ForwardServo, windows: Windows, cases: Mask, most_steps: int = 3, free: Mask | bool = True
) -> ForwardServo:
    """The fit to the windows that each row of ``cases`` picks, as one model with an axis of cases.

    ``model`` is only where they start: a sag that a case's own windows do not show goes to zero.
    """
    joints = np.tile(np.arange(len(model.weights)), len(cases))
    problem, theta = _Problem.of(windows, model.basis).of_joints(joints), _parameters(model)[joints]
    picked = cases.repeat(len(model.weights), axis=0)[:, None]
    problem = problem._replace(moving=problem.moving & picked, scored=problem.scored & picked)
    prior = theta * (np.arange(theta.shape[1]) <= _DYNAMICS)
    free = np.broadcast_to(free, _parameters(model).shape)[joints]
    each = _search(problem, theta, prior, most_steps, free).reshape(len(cases), len(model.weights), -1)
    return replace(model, dynamics=_dynamics(each), weights=each[..., _DYNAMICS:])


def replay_windows(model: ForwardServo, windows: Windows) -> tuple[Vector, Mask]:
    """For each window: how badly the model fits, and whether it holds throughout.

    The misfit is the worst joint's median square error while it moves, in units of the model's precision.
    A changed load or servo shows in all motion, and a stop only where the joint stands.
    """
    problem, moving = _Problem.of(windows, model.basis), _moving(windows)[:, :, 0].swapaxes(1, 2)
    errors = problem.errors(_parameters(model)[:, None])[:, :, 0].swapaxes(1, 2)
    speed = _speed(windows, model.basis.lag)[:, 0].swapaxes(1, 2)
    sag = np.einsum("njcw,jc->nwj", problem.columns[::STRIDE], model.weights)
    squares = np.ma.array(np.square(errors / model.precision), mask=~moving)
    misfit = np.ma.median(squares, axis=0).filled(0.0) * (moving.sum(axis=0) > _CORRELATION)
    return misfit.max(axis=1), (np.abs(errors) <= model.tolerance(speed, sag)).min(axis=(0, 2))


def _moving(windows: Windows) -> Mask:
    """The scored samples in the midst of a joint's motion."""
    moving = np.abs(signals.derivative(signals.smooth(windows.position, 2 * STEP))) > SLIDING
    return windows.compared(minimum_filter1d(moving & windows.scored[..., None], 9, axis=0))


def _speed(windows: Windows, lag: float) -> Matrix:
    """The fastest joint's within the time that it takes to settle."""
    speed = np.abs(signals.derivative(windows.command)).max(axis=2, keepdims=True)
    return windows.compared(maximum_filter1d(speed, 2 * steps(SETTLING + lag) + 1, axis=0))


class _Problem(NamedTuple):
    """Every array has the joints on its second axis, and the windows on its last."""

    command: Matrix
    first: Matrix
    """The position and the velocity at which the replays start."""
    columns: Matrix
    """The sag's, from that row on."""
    position: Matrix
    """At the compared samples, as are the masks."""
    moving: Mask
    """The scored samples that set a joint's usual error. One that stands may be held by a stop."""
    scored: Mask

    @classmethod
    def of(cls, windows: Windows, basis: SagBasis) -> "_Problem":
        command, y, _, start = windows
        moving = _moving(windows)
        scored = windows.compared(windows.scored[..., None]) | moving
        moving = moving | (scored & (moving.sum(axis=(0, 3), keepdims=True) < _CORRELATION))
        first = np.array([y[start], (y[start + 2] - y[start - 2]) / (4 * STEP)])
        sampled = command[..., None], first[..., None], basis.along(command)[start:]
        arrays = *(np.moveaxis(each, 1, 3) for each in sampled), windows.compared(y), moving, scored
        return cls._make(map(np.ascontiguousarray, arrays))

    def of_joints(self, joints: NDArray[np.intp]) -> "_Problem":
        return _Problem._make(each.take(joints, axis=1) for each in self)

    def errors(self, theta: Matrix) -> Matrix:
        """Replayed minus measured, for (joints, variants, parameters). Zero where a sample is not scored."""
        delays, which = np.unique(theta[..., 0], axis=1, return_inverse=True)
        shifted = [advance(self.command, -delay[:, None, None])[-len(self.columns) :] for delay in delays.T]
        delayed = (row.take(which.ravel(), axis=1) for row in np.concatenate(shifted, axis=2))
        sag = map(np.ascontiguousarray(theta[..., _DYNAMICS:]).__matmul__, self.columns)
        motion = rollout(_dynamics(theta[:, :, None]), delayed, sag, *self.first)
        errors = np.array(list(islice(motion, 0, None, STRIDE)))
        errors -= self.position
        errors *= self.scored
        return errors

    def squares(self, errors: Matrix, rounds: int = 0) -> Matrix:
        """The mean of ``errors`` squared in motion, as (joints, variants). Each round trims its outliers."""
        squares, counted = np.square(errors), self.moving
        for _ in range(rounds + 1):
            mean = _mean(squares, counted)
            counted = counted & (squares < SIGMAS**2 * mean[..., None])
        return mean

    def usual(self, errors: Matrix) -> Matrix:
        """Each joint's mean square error without what happens seldom, as (joints, 1, 1)."""
        return self.squares(errors, 3)[..., None]


def _guess(windows: Windows, problem: _Problem, shift: float) -> Matrix:
    """(2 joints, parameters): without an integrator and with, from u - y = lag y' + friction + sag.

    That holds only for a short lag, so u is first delayed by the rough ``shift``.
    """
    command, y, scored = windows.command, windows.position, problem.scored[:, 0, 0]
    motion = signals.derivative(signals.smooth(y, STRIDE * STEP)), command - y, advance(command, -shift) - y
    velocity, pull, rest = (each[windows.start :: STRIDE][scored] for each in motion)
    direction = np.tanh(velocity / (0.02 * np.abs(velocity).max(axis=0) + 1e-3))
    columns = np.moveaxis(problem.columns[::STRIDE], 3, 1)[scored]
    f = np.dstack([velocity, direction, columns]).transpose(1, 2, 0)
    ridge = 1e-2 * len(pull) * np.diag(np.r_[1e-4, 1e-2, 1e-6, np.ones(f.shape[1] - 3)])
    lag, friction, *sag = np.linalg.solve(f @ f.transpose(0, 2, 1) + ridge, f @ rest.T[..., None])[..., 0].T
    # A limit is found only from a start at which it acts.
    speed, saturation = (0.9 * np.abs(each).max(axis=0) for each in (velocity, pull - pull.mean(axis=0)))
    saturation = saturation + np.abs(pull.mean(axis=0))
    lag, zero = (lag + shift).clip(0, windows.start * STEP), 0 * lag
    damping, friction = np.maximum(0.5 * lag, 0.02), np.maximum(friction, 0.01 * pull.std(axis=0))
    starts = []
    # A servo with an integrator is a stiff one, and most of those also feed the velocity forward.
    for integral, fed in ((zero, 0.0), (0.5 / damping, 0.5)):
        delay, feedforward = (0.4 + 0.5 * fed) * lag, 1 - 0.5 * (1 - fed) * lag / damping
        own = delay, 0.1 * lag, 1.2 * speed, saturation, damping, feedforward, damping**2 / 8, integral
        starts.append(np.column_stack([*own, friction, zero, *sag]))
    return _bounded(np.vstack(starts))


def _search(
    problem: _Problem, theta: Matrix, prior: Matrix, most_steps: int, free: Mask | bool = True
) -> Matrix:
    """The (joints, parameters) after some steps. A joint that has converged costs no more."""
    movable = free & (theta < ENDLESS)
    movable[:, _INTEGRAL] &= theta[:, _INTEGRAL] > 0
    spread = (
        movable * np.r_[_SPREAD, _OFFSET_SPREAD, np.full(theta.shape[1] - _DYNAMICS - 1, _SPREAD.friction)]
    )
    theta, active = theta.copy(), np.arange(len(theta))
    usual = problem.usual(problem.errors(theta[:, None]))
    for _ in range(most_steps):
        own = theta[active], prior[active], spread[active]
        variants = _candidates(problem, *own, usual)
        errors = problem.errors(variants)
        loss = SIGMAS**2 * np.log1p(np.square(errors) / (SIGMAS**2 * usual)).sum(axis=(0, 3))
        cost = loss / _CORRELATION + np.square(_deviations(variants.swapaxes(0, 1), *own[1:])).sum(axis=2).T
        best, joints = cost.argmin(axis=1), np.arange(len(active))
        theta[active], usual = variants[joints, best], problem.usual(errors[:, joints, best, None])
        gaining = np.flatnonzero(cost.min(axis=1) < (1 - _CONVERGED) * cost[:, 0])
        if not len(gaining):
            break
        if len(gaining) < len(active):
            problem, active, usual = problem.of_joints(gaining), active[gaining], usual[gaining]
    return theta


def _candidates(problem: _Problem, theta: Matrix, prior: Matrix, spread: Matrix, usual: Matrix) -> Matrix:
    """``theta``, and where a step with each of the ``_DAMPINGS`` leads. What has no ``spread`` stays."""
    moved = np.flatnonzero(spread.any(axis=0))
    units, eye = spread[:, None] * np.eye(theta.shape[1])[moved], np.eye(len(moved))
    # A difference must move the replay by a fair share of its error, or sticking makes it erratic.
    size = np.clip(np.sqrt(usual), 1e-4, 1e-2)
    errors = problem.errors(np.hstack([theta[:, None], theta[:, None] + size * units]))
    errors[:, :, 1:] -= errors[:, :, :1].copy()
    errors /= np.sqrt(_CORRELATION * (usual + np.square(errors[:, :, :1] / SIGMAS)))
    table = np.moveaxis(errors, 0, 2).reshape(*errors.shape[1:3], -1)
    gram = table @ table.swapaxes(1, 2) / size
    gradient = gram[:, 1:, 0] + _deviations(theta, prior, spread)[:, moved]
    # A parameter that presses against its bound stays out of the step.
    pressed = (_bounded(theta - 1e-9) == theta)[:, moved] & (gradient > 0)
    curvature = gram[:, 1:, 1:] / size * ~(pressed[:, None] | pressed[..., None]) + eye
    damped = curvature[:, None] * (1 + _DAMPINGS[:, None, None] * eye)
    moves = np.linalg.solve(damped, (gradient * ~pressed)[:, None, :, None])[..., 0]
    stepped = _bounded(theta[:, None] - moves @ units)
    stepped[..., _INTEGRAL] = np.maximum(stepped[..., _INTEGRAL], theta[:, None, _INTEGRAL] / 4)
    return np.hstack([theta[:, None], stepped])


def _deviations(theta: Matrix, prior: Matrix, spread: Matrix) -> Matrix:
    return (theta - prior) / np.where(spread > 0, spread, np.inf)


def _bounded(theta: Matrix) -> Matrix:
    return np.concatenate([theta[..., :_DYNAMICS].clip(LEAST, MOST), theta[..., _DYNAMICS:]], axis=-1)


def _without_idle_limits(windows: Windows, problem: _Problem, theta: Matrix) -> Matrix:
    """A limit stays only if it explains much, is about the joint's fastest, and the commands outran it.

    Any other stands in for something else, and would be wrong about faster motion.
    """
    if (theta[:, [_SPEED, _SATURATION]] == ENDLESS).all():
        return theta
    variants, joints = np.repeat(theta[:, None], 4, axis=1), np.arange(len(theta))
    variants[:, [0, 1], _SPEED] = variants[:, [0, 2], _SATURATION] = ENDLESS
    squares = problem.squares(problem.errors(variants))
    simplest = (squares <= MARGIN * squares.min(axis=1, keepdims=True)).argmax(axis=1)
    top = _dynamics(variants[joints, simplest]).top_speed
    asked, reached = (
        np.abs(signals.derivative(signals.smooth(each, 5 * STEP)))[windows.scored] for each in windows[:2]
    )
    fastest = reached.max(axis=0, initial=SLIDING)
    outrun = STEP * (asked > MARGIN * np.maximum(top, fastest)).sum(axis=0) > SETTLING
    return variants[joints, simplest * (outrun & (MARGIN**2 * top > fastest))]


def _model(windows: Windows, problem: _Problem, basis: SagBasis, theta: Matrix) -> ForwardServo:
    errors, speed = problem.errors(theta[:, None]), _speed(windows, basis.lag)
    # What happens seldom, such as leaving a stop, must not widen what the model takes for normal.
    counted = problem.scored & (np.square(errors) < (2 * SIGMAS) ** 2 * problem.usual(errors))
    slow = counted & (speed <= np.quantile(speed[problem.scored[:, :1]], 0.3))
    error, resting = (np.sqrt(_mean(np.square(errors), each)[:, 0]) for each in (counted, slow))
    return ForwardServo(
        _dynamics(theta), basis, theta[:, _DYNAMICS:].copy(), error, np.minimum(resting, error)
    )


def _parameters(model: ForwardServo) -> Matrix:
    return np.column_stack([*model.dynamics, model.weights])


def _dynamics(theta: Matrix) -> ServoDynamics:
    return ServoDynamics(*np.moveaxis(theta[..., :_DYNAMICS], -1, 0).copy())


def _mean(squares: Matrix, counted: Mask) -> Matrix:
    return (squares * counted).sum(axis=(0, 3)) / np.maximum(counted.sum(axis=(0, 3)), 1) + ROUNDING**2
