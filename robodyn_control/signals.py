"""Signals on the grid that all corrections share. Time runs along the first axis."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.spatial import KDTree

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.scales import AT_REST, CREEP, REST_SHARE

STEP = 0.01
"""Seconds between samples. A position servo passes little above 10 Hz."""
LEAST_SMOOTHING, MOST_SMOOTHING = 0.012, 0.08
"""Seconds: the standard deviation of the Gaussian filter. Less would turn friction into a kick."""
_ACCELERATION_NOISE = 0.2
"""Rad/s^2, roughly, that noise may leave after the filter. It gives 40 ms for 12 bits at 50 Hz."""
_ONSET = 0.003
"""The share of a joint's top speed at which a slow, clean path counts as moving."""
_CANDIDATES = 8
"""Nearest corners that are tried, since a path may pass one place several times."""
_TWICED_NOISE = 1.6
"""The noise in a velocity after ``smooth_unbiased``, over that after ``smooth``."""


def steps(seconds: float) -> int:
    return round(seconds / STEP)


def smooth(values: Matrix, seconds: float) -> Matrix:
    """A zero-phase Gaussian low-pass."""
    return gaussian_filter1d(values, seconds / STEP, axis=0, mode="nearest", truncate=5.0)


def smooth_unbiased(values: Matrix, seconds: float) -> Matrix:
    """Tukey's twicing of ``smooth``. It leaves a cubic as it is, so it does not cut a path's corners."""
    once = smooth(values, seconds)
    return once + smooth(values - once, seconds)


def derivative(values: Matrix) -> Matrix:
    return np.gradient(values, STEP, axis=0)


def interpolate(at: Vector, time: Vector, values: Matrix) -> Matrix:
    """Linear interpolation of each column, which holds the ends."""
    return np.column_stack([np.interp(at, time, column) for column in values.T])


def resample(at: Vector, time: Vector, values: Matrix) -> Matrix:
    """A recording at times one ``STEP`` apart. A faster one is averaged first, so that no noise aliases."""
    period = float(np.median(np.diff(time)))
    if period > 1.2 * STEP:
        return CubicSpline(time, values)(np.clip(at, time[0], time[-1]))
    # The stamps are averaged too, since they may be uneven.
    width = round(STEP / period) // 2 * 2 + 1
    table = uniform_filter1d(np.column_stack([time - time[0], values]), width, axis=0, mode="nearest")
    return interpolate(at - time[0], table[:, 0], table[:, 1:])


def advance(values: Matrix, seconds: Vector | float) -> Matrix:
    """That many seconds earlier: result(t) = values(t + seconds). Cubic between samples.

    ``seconds`` broadcasts against a row, so each column may have its own.
    """
    whole = np.floor(np.divide(seconds, STEP) + 1e-9).astype(int)
    x = seconds / STEP - whole
    rows = np.arange(-1, len(values) + 2).reshape(-1, *[1] * (values.ndim - 1)) + whole
    near = np.take_along_axis(values, rows.clip(0, len(values) - 1), axis=0)
    step = np.diff(near, axis=0)
    bend, arc = np.diff(step, axis=0), x * (1 - x) / 6
    return near[1:-2] + x * step[1:-1] - arc * (2 - x) * bend[:-1] - arc * (1 + x) * bend[1:]


def noise_density(values: Matrix, period: float) -> Vector:
    """Each column's white noise, in rad sqrt(s), from the fourth differences of samples ``period`` apart.

    Samples at rest are left out, since a coarse encoder looks perfect there.
    """
    fourth = np.abs(np.diff(values, 4, axis=0))
    # The upper quartile ignores a path's own corners, and still sees an encoder that seldom counts.
    size = [np.quantile(column[column > 0], 0.75) if column.any() else 0.0 for column in fourth.T]
    return np.array(size) / (1.15 * np.sqrt(70)) * np.sqrt(period)


def recorded_noise(values: Matrix, period: float) -> Vector:
    """``noise_density`` of a recording. A fast one is thinned, since its errors are alike in neighbours."""
    stride = max(1, round(STEP / period / 2))
    return noise_density(values[::stride], stride * period)


def smoothing_for(noise: Vector, period: float = 0.0) -> float:
    """The filter, in s, that leaves a usable acceleration of a signal with this ``noise_density``."""
    needed = max((float(np.median(noise)) / _ACCELERATION_NOISE) ** 0.4, 0.8 * period)
    return float(np.clip(needed, LEAST_SMOOTHING, MOST_SMOOTHING))


def resting_speed(noise: Vector, smoothing: float, slowest: float = AT_REST) -> Vector:
    """The speed that noise alone does not reach: four standard deviations after ``smooth``."""
    return np.maximum(4 * 0.375 * noise / smoothing**1.5, slowest)


def sticking_speed(velocity: Matrix, noise: Vector, smoothing: float) -> Vector:
    """Below this a joint may stick. It then still yields, with any friction between its two limits."""
    creep = np.minimum(CREEP, REST_SHARE * np.abs(velocity).max(axis=0))
    return np.maximum(resting_speed(noise, smoothing), creep)


def pauses(moving: Mask) -> list[list[int]]:
    """The first index of each run in which ``moving`` is false, and the one after its last."""
    return np.flatnonzero(np.diff(moving, prepend=True, append=True)).reshape(-1, 2).tolist()


def last_direction(velocity: Matrix, resting: Vector, before: Vector) -> Matrix:
    """The sign of each joint's latest motion, held through rests. ``before`` holds until it first moves.

    A sample in which the sign changes holds its mean, so that the result does not depend on the grid.
    """
    signs = np.vstack([before, np.sign(velocity) * (np.abs(velocity) > resting)])
    latest = np.maximum.accumulate(np.arange(len(signs))[:, None] * (signs != 0), axis=0)
    held = np.take_along_axis(signs, latest, axis=0)[1:]
    change = np.diff(held, axis=0)
    since = (np.abs(velocity[1:]) - resting) / np.maximum(np.abs(np.diff(velocity, axis=0)), 1e-12)
    early = np.clip(since, 0, 1) - 0.5
    held[:-1] += change * np.maximum(early, 0)
    held[1:] += change * np.minimum(early, 0)
    return held


def path_direction(path: Matrix, before: Vector, noise: Vector, smoothing: float) -> Matrix:
    """``last_direction`` along a path with this ``noise_density``."""
    velocity = derivative(smooth_unbiased(path, smoothing))
    # A slow move takes long to pass AT_REST. By then an integrator has broken the joint away by itself, and
    # a correction for friction would kick it.
    peak = np.abs(velocity).max(axis=0)
    slowest = np.where(peak > AT_REST, np.minimum(_ONSET * peak, AT_REST), AT_REST)
    return last_direction(
        velocity, np.maximum(_TWICED_NOISE * resting_speed(noise, smoothing, 0), slowest), before
    )


def rms(values: Matrix) -> float:
    """The root mean square of the rows' lengths."""
    return float(np.sqrt(np.square(values).sum(axis=1).mean()))


def rise(share: Vector) -> Vector:
    """From 0 to 1 as ``share`` does, with no velocity or acceleration at either end."""
    x = np.clip(share, 0, 1)
    return x**3 * (10 - 15 * x + 6 * x**2)


def distance_from_path(points: Matrix, path: Matrix) -> Vector:
    """From each of ``points`` to the nearest place on the polyline through ``path``, whatever its time."""
    return np.linalg.norm(offsets_from_path(points, path), axis=1)


def offsets_from_path(points: Matrix, path: Matrix) -> Matrix:
    """The vectors of ``distance_from_path``, from the path to the points."""
    # Where the path rests or crawls, its corners would crowd out those of any other pass. Of each short
    # stretch only the slowest is kept, since that is where the path turns.
    lengths = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1))
    stretches = lengths.cumsum() // (lengths.mean() or 1)
    order = np.lexsort((lengths, stretches))
    corners = path[[*order[np.unique(stretches[order], return_index=True)[1]], -1]]
    nearest = KDTree(corners).query(points, range(1, min(_CANDIDATES, len(corners)) + 1))[1]
    starts = np.hstack([nearest - 1, nearest]).clip(0, len(corners) - 2)
    side, apart = corners[starts + 1] - corners[starts], points[:, None] - corners[starts]
    along = (np.sum(side * apart, axis=2) / np.maximum(np.sum(side**2, axis=2), 1e-30)).clip(0, 1)
    offsets = apart - along[..., None] * side
    return offsets[np.arange(len(points)), np.linalg.norm(offsets, axis=2).argmin(axis=1)]


def path_errors(motion: Matrix, path: Matrix) -> Vector:
    """What a user minds, whatever the lag: the distance from the path, overshoot, and the final error.

    Overshoot is how far a coordinate passes the range of the path, at the end from which it arrives.
    """
    arriving = last_direction(np.diff(path, axis=0), 0 * path[0], 0 * path[0])[-1]
    beyond = (arriving * motion).max(axis=0) - (arriving * path).max(axis=0)
    final = np.linalg.norm(motion[-1] - path[-1])
    return np.array([distance_from_path(motion, path).max(), max(beyond.max(), 0.0), final])
