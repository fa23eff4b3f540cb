"""A linear fit of one joint's effort alone, so that the other joints' signs and units do not matter."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from robodyn_control.arrays import Matrix, Vector

BLOCKS = 5
"""Of time, each held out in turn."""
LEAST_ERROR = 0.01
"""As a share of a joint's usual effort. No arm is modelled better, so a gain below this shows nothing."""


class JointFit:
    """Ridge regression, with the noise estimated from the fit.

    Args:
        columns: (N, k), each multiplied by the prior standard deviation of its coefficient.
        effort: (N,).
        facts: How many independent examples the N are worth.
        size: The joint's usual effort.
    """

    def __init__(self, columns: Matrix, effort: Vector, facts: float, size: float) -> None:
        self._columns, self._effort, self.size = columns, effort, size
        self._least = LEAST_ERROR * size
        self._gram, self._moment = columns.T @ columns, effort @ columns
        self.error = 10 * self._least
        """The root mean square error on the examples that were fitted."""
        for _ in range(2):
            self._ridge = self.error**2 * len(effort) / facts * np.eye(len(self._gram))
            self._ridge += 1e-10 * np.diag(np.diagonal(self._gram))
            self._factor = cho_factor(self._gram + self._ridge, check_finite=False)
            self.coefficients = cho_solve(self._factor, self._moment, check_finite=False)
            self.error = self._size(effort - columns @ self.coefficients)

    def held_out_error(self) -> float:
        """The root mean square error on blocks of time that the fit did not see."""
        errors = []
        for rows in np.array_split(np.arange(len(self._effort)), BLOCKS):
            columns, effort = self._columns[rows], self._effort[rows]
            leverage = columns @ cho_solve(self._factor, columns.T, check_finite=False)
            errors.append(np.linalg.solve(np.eye(len(rows)) - leverage, effort - columns @ self.coefficients))
        return self._size(np.concatenate(errors))

    def error_of(self, effort: Vector) -> float:
        """The root mean square error that the same fit would have on another series of efforts."""
        return self._size(
            effort - self._columns @ cho_solve(self._factor, effort @ self._columns, check_finite=False)
        )

    def significance(self, weights: Vector) -> float:
        """``weights @ coefficients`` in its own standard deviations."""
        variance = self._ridge.diagonal().min() * weights @ cho_solve(self._factor, weights)
        return float(weights @ self.coefficients / np.sqrt(variance + 1e-300))

    def _size(self, error: Vector) -> float:
        return float(np.sqrt(np.mean(error**2) + self._least**2))
