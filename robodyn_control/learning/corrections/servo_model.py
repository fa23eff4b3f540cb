"""The inverse of a position servo: the command that gives a wanted motion."""

from dataclasses import dataclass

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.learning.corrections import signals
from robodyn_control.learning.corrections.columns import Columns

LONGEST_DELAY = 0.5
"""Seconds. Users report servos that lag by up to 0.2."""
CONTEXT = 0.8
"""Seconds of the past that a command depends on: the longest delay, and the memory columns."""
_CHUNK = 2000
"""Samples whose columns are in memory at once."""


@dataclass(frozen=True, eq=False)
class ServoModel:
    """u(t - d) - y(t) = theta . f(y)(t) for each joint, with the command u and the position y.

    Where the prediction's standard deviation nears the size of the correction itself, which is far from
    the data, the command fades to the path shifted by ``lag``.
    """

    columns: Columns
    used: Mask
    """The joints on which the model beat no correction on held-out motion. The others get none."""
    weights: Matrix
    """theta, as (joints, columns)."""
    covariance: Matrix
    """Of theta, as (joints, columns, columns)."""
    delay: Vector
    """d, in s."""
    lag: Vector
    """The time shift, in s, that best explains the position by the command."""
    size: Vector
    """The rms of what the command differs from the position by, beyond that shift."""
    error: Vector
    """The rms error of the predicted command, on held-out motion."""
    smoothing: float
    """Of the data, in s."""
    pose_range: Matrix
    """(2, joints): the least and greatest position in the data. The pose columns stop there."""
    origin: Vector
    """Where the pose columns are zero."""

    @property
    def lead(self) -> float:
        """Seconds by which the command starts to move before the path does."""
        return float(np.maximum(self.delay * self.used, self.lag).max() + 3 * self.smoothing)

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
        # A joint breaks away only once friction's whole step is there, and a late step costs the most.
        direction = np.vstack([direction[1:], direction[-1]])
        if error is not None:
            path = path + error
            smooth = signals.smooth_unbiased(path, smoothing)
        offset, variance = np.empty((2, *path.shape))
        margin = signals.steps(2 * CONTEXT)
        for first in range(0, len(path), _CHUNK):
            start = max(first - margin, 0)
            rows, kept = slice(start, first + _CHUNK + margin), slice(first - start, first - start + _CHUNK)
            pose = signals.smooth(np.clip(smooth[rows], *self.pose_range), 4 * smoothing) - self.origin
            f = self.columns(smooth[rows], direction[rows], pose, smoothing, speed[rows])
            f = f[kept].transpose(1, 0, 2)
            offset[first : first + _CHUNK] = (f @ self.weights[:, :, None])[..., 0].T
            variance[first : first + _CHUNK] = np.einsum("jnc,jnc->nj", f @ self.covariance, f)
        share = signals.smooth(1 / (1 + np.square(variance / self.size**2)), 8 * smoothing)
        shifted = self.shifted(path)
        share, full = signals.advance(share, self.delay), signals.advance(path + offset, self.delay)
        return shifted + self.used * share * (full - shifted)
