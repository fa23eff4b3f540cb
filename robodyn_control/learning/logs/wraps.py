"""Signed integers that were recorded as unsigned, so that -1 reads 65535."""

import numpy as np

from robodyn_control.arrays import Vector

BITS = (8, 10, 11, 12, 15, 16, 24, 32)
"""The widths that drives and encoders use."""
FEWEST_VALUES = 10
"""A signal with fewer distinct values may be a switch, which really does jump."""
LEAST_SMOOTHING = 3.0
"""Reading the values as signed must shorten the path that they trace by this factor."""


def signed(values: Vector, wrap: float) -> Vector:
    """The values, with those in the upper half of ``wrap`` made negative. A wrap of 0 changes nothing."""
    return np.where(values >= wrap / 2, values - wrap, values) if wrap else values


def suspected_wrap(values: Vector) -> float:
    """The span at which these recorded values seem to wrap, or 0. They may have been scaled since."""
    values = values[:: 1 + len(values) // 200_000]
    values = values[np.isfinite(values)]
    if not len(values) or values.min() < 0 or len(distinct := np.unique(values)) < FEWEST_VALUES:
        return 0.0
    count = 1.0 if np.all(distinct == distinct.round()) else float(f"{np.diff(distinct).min():.4g}")
    wrap = next((count * 2**bits for bits in BITS if count * 2**bits > distinct[-1]), 0.0)
    if not wrap or distinct[-1] < 0.875 * wrap:
        return 0.0
    # A joint that only ever holds its weight one way never crosses zero: only the size gives it away.
    if count == 1 and wrap in (2**16, 2**32) and distinct[0] > 0.875 * wrap:
        return wrap
    before, after = (np.abs(np.diff(series)).sum() for series in (values, signed(values, wrap)))
    return wrap if before > LEAST_SMOOTHING * after else 0.0
