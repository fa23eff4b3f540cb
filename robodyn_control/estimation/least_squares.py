"""Least squares by normal equations, with a Gaussian prior and under inequalities."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # It loads scipy.optimize at first use, which spares each node half a second at start-up.
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular

from robodyn_control.arrays import Matrix, Vector

Limits = Callable[[Vector], tuple[Matrix, Vector]]
"""For some coefficients, C and d of the inequalities C coefficients >= d that are tightest there."""

ROUNDS = 3
"""Of a fit whose weights or prior follow its own result. They hardly change after the third."""
TOLERANCE = 1e-4
"""How far an inequality may be broken, in standard deviations of the posterior."""


@dataclass(frozen=True)
class Normal:
    """The normal equations of y = Y p, for errors of unit variance.

    ``a + b`` has the examples of both, ``a - b`` holds those of ``b`` out, and ``a * k`` weights them by k,
    which below 1 is forgetting.

    Attributes:
        gram: Y'Y.
        moment: Y'y.
        square: y'y.
        count: The sum of the examples' weights.
    """

    gram: Matrix
    moment: Vector
    square: float = 0.0
    count: float = 0.0

    @classmethod
    def of(cls, columns: Matrix, target: Matrix) -> "Normal":
        """Of Y, with the coefficients along its last axis, and of y."""
        Y, y = columns.reshape(target.size, columns.shape[-1]), target.ravel()
        # Most terms of an arm do not act on a given joint, and leaving them out saves most of the time.
        used, gram = np.flatnonzero(Y.any(axis=0)), np.zeros((Y.shape[1], Y.shape[1]))
        gram[np.ix_(used, used)] = (active := Y.T[used]) @ active.T
        return cls(gram, y @ Y, float(y @ y), len(y))

    def __add__(self, other: "Normal") -> "Normal":
        return Normal(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __mul__(self, weight: float) -> "Normal":
        return Normal(*(weight * value for value in vars(self).values()))

    def __sub__(self, other: "Normal") -> "Normal":
        return self + other * -1.0

    def only(self, columns: Any) -> "Normal":
        """With all coefficients but those at these indices held at zero."""
        columns = np.arange(len(self.moment))[columns]
        return Normal(self.gram[np.ix_(columns, columns)], self.moment[columns], self.square, self.count)

    def misfit(self, p: Vector) -> float:
        """The sum of the squared errors that ``p`` leaves."""
        return max(float(self.square + p @ (self.gram @ p - 2 * self.moment)), 0.0)

    def solve(self, spread: Vector) -> "Posterior":
        """Under a prior about zero, with the standard deviations ``spread``."""
        return Posterior(self, spread)


class Posterior:
    """What some examples and a prior together say of the coefficients.

    Attributes:
        mean: The most probable ones.
        volume: The logarithm of how far the examples have shrunk the prior: the Occam factor.
    """

    def __init__(self, normal: Normal, spread: Vector) -> None:
        precision = normal.gram * spread * spread[:, None]
        # The second term keeps rounding from undoing the prior where the data is exact.
        precision[np.diag_indices_from(precision)] += 1.0 + 1e-11 * np.diagonal(precision)
        self._spread, self._factor = spread, cholesky(precision, True, overwrite_a=True, check_finite=False)
        self.mean: Vector = spread * cho_solve(
            (self._factor, True), spread * normal.moment, check_finite=False
        )
        self.volume = float(np.log(np.diagonal(self._factor)).sum())

    @cached_property
    def learnt(self) -> Vector:
        """How far the examples, and not the prior, decide each coefficient: from 0 to 1."""
        inverse = lapack.dtrtri(self._factor, lower=1)[0]
        return np.maximum(1 - np.einsum("ij,ij->j", inverse, inverse), 1e-12)

    def root(self, rows: Matrix) -> Matrix:
        """R, with R'R the covariance of ``rows`` @ coefficients."""
        return solve_triangular(self._factor, (rows * self._spread).T, lower=True, check_finite=False)

    def within(self, limits: Limits, origin: Vector | float = 0.0, rounds: int = 60) -> Vector:
        """``origin`` plus the most probable coefficients, among those for which that sum meets ``limits``.

        The limits are curved, so each round adds the planes that are broken. The least step that meets a set
        of planes is the solution of a non-negative least-squares problem (Lawson and Hanson's reduction).
        """
        best = coefficients = origin + self.mean
        planes, gaps = np.empty((len(best), 0)), np.empty(0)
        for _ in range(rounds):
            rows, bounds = limits(coefficients)
            broken = rows @ coefficients < bounds
            if not broken.any():
                break
            rows, bounds = rows[broken], bounds[broken]
            lengths = np.linalg.norm(normals := self.root(rows), axis=0) + 1e-300
            if not np.any(bounds - rows @ coefficients > TOLERANCE * lengths):
                break
            planes = np.hstack((planes, normals / lengths))
            gaps = np.r_[gaps, (bounds - rows @ best) / lengths]
            scale = np.abs(gaps).max()
            system, target = np.vstack((planes, gaps / scale)), np.eye(1, len(best) + 1, len(best))[0]
            try:
                weights = scipy.optimize.nnls(system, target, maxiter=50 * len(gaps))[0]
            except RuntimeError:
                break
            residual = system @ weights - target
            if residual[-1] > -1e-10:
                break
            step = -scale * residual[:-1] / residual[-1]
            step = solve_triangular(self._factor, step, lower=True, trans="T", check_finite=False)
            coefficients = best + self._spread * step
            kept = (weights > 0) | (np.arange(len(gaps)) >= len(gaps) - 100)
            planes, gaps = planes[:, kept], gaps[kept]
        return coefficients
