"""Names for array types. A ``Vector`` has one entry per joint unless its docstring says otherwise."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.floating[Any]]
Matrix: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Arrays: TypeAlias = dict[str, NDArray[Any]]


def is_finite(arrays: Arrays) -> bool:
    """Whether every number among them is."""
    return all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind in "fc")


def same(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[key], second[key]) for key in first)
