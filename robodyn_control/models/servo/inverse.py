"""The inverse of a position servo: the command that gives a wanted motion."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.models.servo.columns import Columns
from robodyn_control.models.servo.forward import near_data

LONGEST_DELAY = 0.5
"""Seconds. Users report servos that lag by up to 0.2."""
CONTEXT = 0.8
"""Seconds of the past that a command depends on: the longest delay, and the memory columns."""
_FADE = 2
"""A fit that is expected to be off by half as much as its rival gets 94% of the say."""
_SETTLED = 0.1
"""Of its peak. An integrator leaves less than this of its answer to a step of friction."""
_CHUNK = 2000
"""Samples whose columns are in memory at once."""


class Regression(NamedTuple):
    """One fit for each joint."""

    weights: Matrix
    """theta, as (joints, columns)."""
    leverage: Matrix
    """(joints, columns, columns). f' leverage f is about one on the data, and grows away from them."""
    error: Vector
    """The rms error of the predicted command, on held-out motion."""

    def predict(self, f: Matrix) -> Matrix:
        """theta . f and its variance, as (2, N, joints), from the columns as (joints, N, columns)."""
        kept = np.flatnonzero(self.weights.any(axis=0))
        f = f[..., kept]
        novelty = np.einsum("jnc,jnc->nj", f @ self.leverage[:, kept[:, None], kept], f)
        return np.array([(f @ self.weights[:, kept, None])[..., 0].T, self.error**2 * (1 + novelty) / 2])


@dataclass(frozen=True, eq=False)
class InverseServo:
    """u(t - d) - y(t) = theta . f(y)(t) for each joint, with the command u and the position y.

    Away from its data a fit's variance grows. The command then fades from the ``full`` fit to the ``plain``
    one, which has few columns, and from that to the path shifted by ``lag``.
    """

    columns: Columns
    used: Mask
    """The joints on which the model beat the time shift on held-out motion. The others get only that."""
    full: Regression
    plain: Regression
    delay: Vector
    """d, in s."""
    lag: Vector
    """The time shift, in s, that best explains the position by the command, sag and friction aside."""
    size: Vector
    """The rms of what the command differs from the position by, beyond that shift."""
    smoothing: float
    """Of the data, in s."""
    pose_range: Matrix
    """(2, joints): the least and greatest position in the data."""
    origin: Vector
    """Where the pose columns are zero."""

    @property
    def lead(self) -> float:
        """Seconds by which the command starts to move before the path does."""
        return float(np.maximum(self.delay * self.used, self.lag).max() + 3 * self.smoothing)

    @property
    def friction(self) -> Vector:
        """The steady error, in rad, with which each joint's servo overcomes its friction at rest."""
        return np.abs(self._answer_to_friction[-1])

    @property
    def windup(self) -> Vector:
        """For a servo with an integrator: the integral of u - y, in rad s, that builds up a joint's friction.

        It is zero for any other.
        """
        answer = self._answer_to_friction
        return (self.friction < _SETTLED * answer.max(axis=0)) * np.maximum(
            answer.sum(axis=0) * signals.STEP, 0
        )

    @cached_property
    def _answer_to_friction(self) -> Matrix:
        """Of the command, to a step of friction in the middle of the data's poses."""
        rows = signals.steps(2 * CONTEXT)
        path = np.tile(self.pose_range.mean(axis=0), (rows, 1))
        step = (np.arange(rows) > rows // 4)[:, None] + 0 * path
        return self.command(path, step) - self.command(path, 0 * step)

    def resting(self, pose: Vector, offset: Vector) -> tuple[Vector, Vector]:
        """For an arm that rests at ``pose`` with its command ``offset`` away: the friction that explains
        that best, from -1 to 1, and what is left of the offset.
        """
        path = np.tile(pose, (5, 1))
        forwards, backwards = (self.command(path, 0 * path + sign)[2] - pose for sign in (1, -1))
        middle, half = (forwards + backwards) / 2, (forwards - backwards) / 2
        friction = np.clip((offset - middle) * half / (half**2 + 1e-18), -1, 1)
        return friction, offset - middle - friction * half

    def shifted(self, path: Matrix) -> Matrix:
        """``path`` with the lag taken out, and nothing else."""
        return signals.advance(path, self.lag)

    def command(
        self, path: Matrix, direction: Matrix, smoothing: float = 0.0, error: Matrix | None = None
    ) -> Matrix:
        """The command that makes the arm follow a path.

        Args:
            path: (N, joints), on the grid of ``signals``. It is taken to rest before and after.
            direction: (N, joints): the sign of each joint's latest motion.
            smoothing: Seconds, for a path that is noisier than the data were.
            error: If given, the command is for ``path + error``, with the friction of ``path``.

        Returns:
            (N, joints), at the same times.
        """
        smoothing = max(smoothing, self.smoothing)
        smooth = signals.smooth_unbiased(path, smoothing)
        speed = signals.derivative(smooth)
        if error is not None:
            path = path + error
            smooth = signals.smooth_unbiased(path, smoothing)
        full, plain = np.empty((2, 2, *path.shape))
        margin = signals.steps(2 * CONTEXT)
        for first in range(0, len(path), _CHUNK):
            start = max(first - margin, 0)
            rows, kept = slice(start, first + _CHUNK + margin), slice(first - start, first - start + _CHUNK)
            pose = signals.smooth(near_data(smooth[rows], self.pose_range), 4 * smoothing) - self.origin
            f = self.columns(smooth[rows], direction[rows], pose, smoothing, speed[rows])
            f = f[kept].transpose(1, 0, 2)
            full[:, first : first + _CHUNK] = self.full.predict(f)
            plain[:, first : first + _CHUNK] = self.plain.predict(f)
        command = shifted = self.shifted(path)
        rival = self.size**2
        for offset, variance in (plain, full):
            share = signals.smooth(1 / (1 + (variance / rival) ** _FADE), 8 * smoothing)
            change = signals.advance(path + offset, self.delay) - command
            command, rival = (
                command + signals.advance(share, self.delay) * change,
                np.minimum(rival, variance),
            )
        return np.where(self.used, command, shifted)
