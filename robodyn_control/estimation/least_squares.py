"""Least squares with a Gaussian prior, under inequalities."""

from collections.abc import Callable

import numpy as np
import scipy  # It loads scipy.optimize at first use, which spares each node half a second at start-up.
from scipy.linalg import cho_solve, cholesky, solve_triangular

from robodyn_control.arrays import Matrix, Vector

Limits = Callable[[Vector], tuple[Matrix, Vector]]
"""For some coefficients, C and d of the inequalities C coefficients >= d that are tightest there."""

TOLERANCE = 1e-4
"""How far an inequality may be broken, in standard deviations of the posterior."""


def posterior_factor(gram: Matrix, spread: Vector) -> Matrix:
    """The lower Cholesky factor of the precision, for coefficients in units of their prior's ``spread``."""
    precision = gram * spread * spread[:, None]
    # The second term keeps rounding from undoing the prior where the data is exact.
    precision[np.diag_indices_from(precision)] += 1.0 + 1e-11 * np.diagonal(precision)
    return cholesky(precision, lower=True, overwrite_a=True, check_finite=False)


def solve(
    gram: Matrix, moment: Vector, mean: Vector, spread: Vector, limits: Limits, rounds: int = 60
) -> Vector:
    """The most probable coefficients p within ``limits``, given gram = Y'Y and moment = Y'(torque - Y mean).

    The limits are curved, so each round adds the planes that are broken. The least step that meets a set
    of planes is the solution of a non-negative least-squares problem (Lawson and Hanson's reduction).
    """
    factor = posterior_factor(gram, spread)
    best = coefficients = mean + spread * cho_solve((factor, True), spread * moment, check_finite=False)
    planes, gaps = np.empty((len(mean), 0)), np.empty(0)
    for _ in range(rounds):
        rows, bounds = limits(coefficients)
        broken = rows @ coefficients < bounds
        rows, bounds = rows[broken], bounds[broken]
        normals = solve_triangular(factor, (rows * spread).T, lower=True, check_finite=False)
        lengths = np.linalg.norm(normals, axis=0) + 1e-300
        if not np.any(bounds - rows @ coefficients > TOLERANCE * lengths):
            break
        planes = np.hstack((planes, normals / lengths))
        gaps = np.r_[gaps, (bounds - rows @ best) / lengths]
        scale = np.abs(gaps).max()
        system, target = np.vstack((planes, gaps / scale)), np.eye(1, len(mean) + 1, len(mean))[0]
        try:
            weights = scipy.optimize.nnls(system, target, maxiter=50 * len(gaps))[0]
        except RuntimeError:
            break
        residual = system @ weights - target
        if residual[-1] > -1e-10:
            break
        step = -scale * residual[:-1] / residual[-1]
        coefficients = best + spread * solve_triangular(
            factor, step, lower=True, trans="T", check_finite=False
        )
        kept = (weights > 0) | (np.arange(len(gaps)) >= len(gaps) - 100)
        planes, gaps = planes[:, kept], gaps[kept]
    return coefficients
