"""MATLAB files up to version 7. A field is named ``rec.torque``, and its columns ``rec.torque[1]`` and on."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from robodyn_control.arrays import Vector
from robodyn_control.errors import LogError, one_line
from robodyn_control.learning.logs.source import MAX_COLUMNS, Source, check_length

MAX_MATLAB_BYTES = 2 << 30
SHORTEST_SERIES = 20
"""A shorter array is a list of constants."""


def read_matlab(path: Path) -> Source:
    if path.stat().st_size > MAX_MATLAB_BYTES:
        raise LogError(f"{path} is past the limit of 2 GiB: save only the time, positions and efforts")
    try:
        series = dict(_flatten("", loadmat(path, simplify_cells=True)))
    except NotImplementedError as cause:
        raise LogError(f"{path} is a MATLAB 7.3 file: save it again with save(..., '-v7')") from cause
    except Exception as cause:  # SciPy raises many kinds for a damaged file.
        raise LogError(f"{path} is not a readable MATLAB file: {one_line(cause)}") from cause
    if not series:
        raise LogError(f"{path} holds no numeric series; convert tables and timeseries to plain arrays")
    check_length(path, max(map(len, series.values())))
    return Source(path, series)


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Vector]]:
    if isinstance(value, dict):
        for field, content in value.items():
            if not field.startswith("__"):
                yield from _flatten(f"{name}.{field}".lstrip("."), content)
    elif isinstance(value, list):
        for index, content in enumerate(value[:MAX_COLUMNS], 1):
            yield from _flatten(f"{name}({index})", content)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
        if value.ndim == 1 and len(value) >= SHORTEST_SERIES:
            yield name, value
        elif value.ndim == 2 and max(value.shape) >= SHORTEST_SERIES and min(value.shape) <= MAX_COLUMNS:
            for index, series in enumerate(value.T if len(value) > value.shape[1] else value, 1):
                yield f"{name}[{index}]", series
