"""The time of each value: a time column in some unit, a rate, or the stamps of messages."""

from pathlib import Path

import numpy as np

from robodyn_control.arrays import Mask, Vector
from robodyn_control.errors import LogError
from robodyn_control.learning.logs.layout import TIME_UNITS, Layout
from robodyn_control.learning.logs.names import Column
from robodyn_control.learning.logs.selection import find_time
from robodyn_control.learning.logs.source import Source
from robodyn_control.learning.preprocess import unwrap
from robodyn_control.scales import NO_MEASUREMENT, STALL

FASTEST_STEP = 1e-4
"""Seconds. No driver reports an arm's joints at more than 10 kHz."""


def read_series(source: Source, columns: list[Column], layout: Layout) -> list[tuple[Vector, Vector]]:
    """The stamps and the values of each column."""
    names = [column.name for column in columns]
    if len(set(names)) < len(names):
        raise LogError(f"{source.path}: the same column is given for two signals")
    if source.stamps and not layout.rate:
        return [(source.stamps[name], values) for name, values in source.read(names).items()]
    clocks = [] if layout.rate else find_time(source, layout, columns[0])
    values = source.read(list(dict.fromkeys([*names, *(clock.name for clock in clocks)])))
    time = (
        np.arange(len(values[names[0]])) / layout.rate
        if layout.rate
        else _seconds(source, clocks, values, layout)
    )
    for name in names:
        if len(values[name]) != len(time):
            raise LogError(f"{source.path}: {name} has {len(values[name])} samples, and the time {len(time)}")
    # An export of several topics leaves a signal's cells empty in the rows of the others.
    series: list[tuple[Vector, Vector]] = []
    shared: tuple[Mask, Vector] = (np.empty(0, bool), time)
    for name in names:
        filled = np.isfinite(values[name])
        if not 0 < filled.mean() < 0.8:
            series.append((time, values.pop(name)))
            continue
        if not np.array_equal(filled, shared[0]):
            stamped = np.isfinite(time[filled]).any() or layout.rate
            shared = (filled, (time if stamped else _seconds(source, clocks[1:], values, layout))[filled])
        series.append((shared[1], values.pop(name)[filled]))
    return series


def _seconds(source: Source, clocks: list[Column], values: dict[str, Vector], layout: Layout) -> Vector:
    for clock in clocks:
        time = values[clock.name]
        stamps = time[np.isfinite(time)]
        if not len(stamps) or stamps.min() == stamps.max():
            continue
        unit = layout.time_unit or clock.unit
        steps = np.abs(np.diff(stamps))
        step = np.median(steps[steps > 0])
        if not unit:
            # Only a date since 1970 is this large, and its size tells its unit.
            size = np.median(stamps)
            unit = next((u for u in ("ms", "us", "ns") if 1e9 < size * TIME_UNITS[u] < 4e9), "")
        # So does a step that only one unit makes a rate of a log. One in ms could also be a count.
        fitting = [u for u, size in TIME_UNITS.items() if FASTEST_STEP <= step * size < layout.slowest_step]
        if not unit and fitting in (["us"], ["ns"]):
            unit = fitting[0]
            source.notes.append(f"{clock.name} is taken to be in {unit}")
        if (unit := unit or "s") not in TIME_UNITS:
            raise LogError(f"{source.path}: {unit} is no unit of time; give --time-unit")
        step *= TIME_UNITS[unit]
        if step >= layout.slowest_step:
            raise LogError(
                f"{source.path}: {clock.name} advances by {step:g} s a sample, too slow for dynamics;"
                " if it is not in seconds give --time-unit ms, us or ns, and if it counts samples, --rate"
            )
        return time * TIME_UNITS[unit]
    cause = f"{clocks[0].name} does not advance" if clocks else "found no time column"
    raise LogError(f"{source.path}: {cause}; give --time COLUMN, or --rate in samples a second")


def time_window(time: Vector, layout: Layout, path: Path) -> slice | Mask:
    if not (layout.start or layout.end):
        return slice(None)
    elapsed = time - np.nanmin(time)
    if layout.start >= np.nanmax(elapsed):
        raise LogError(f"{path} lasts {np.nanmax(elapsed):.1f} s, so nothing is left after start")
    return (elapsed >= layout.start) & (elapsed <= (layout.end or np.inf))


def resampled(
    time: Vector, stamps: Vector, values: Vector, scale: float, path: Path, angle: bool, holds: bool
) -> Vector:
    """A signal in SI units at ``time``. It is NaN where its own samples have a gap, unless it ``holds``."""
    values = np.where(np.abs(values) < NO_MEASUREMENT, values, np.nan) * scale
    known = np.isfinite(values)
    if angle:
        values[known] = unwrap(values[known])
    if stamps is time or np.array_equal(stamps, time, equal_nan=True):
        return values
    known &= np.isfinite(stamps)
    stamps, values = stamps[known], values[known]
    if len(stamps) < 2 or stamps.min() >= np.nanmax(time) or stamps.max() <= np.nanmin(time):
        raise LogError(f"{path}: the signals do not overlap in time; are they on one clock?")
    if (np.diff(stamps) < -1).any():
        raise LogError(f"{path}: the clock is set back, so separate signals cannot be aligned; split the log")
    stamps, first = np.unique(stamps, return_index=True)
    steps = np.diff(stamps)
    result = np.interp(time, stamps, values[first], left=np.nan, right=np.nan)
    before = np.clip(np.searchsorted(stamps, time) - 1, 0, len(steps) - 1)
    gaps = np.isfinite(result) & (steps[before] > max(4 * float(np.median(steps)), STALL))
    result[gaps] = values[first][before[gaps]] if holds else np.nan
    return result
