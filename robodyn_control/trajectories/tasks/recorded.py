"""A path from a CSV file or a bag, as a segment."""

import math
from pathlib import Path

import numpy as np
import scipy
from scipy.interpolate import CubicHermiteSpline

from robodyn_control.errors import TrajectoryError
from robodyn_control.robot import Robot
from robodyn_control.trajectories.spline import SPARSE, smooth_velocities
from robodyn_control.trajectories.tasks.segment import Segment

MAX_SECONDS = 3600.0
_CUTOFF = 10.0
"""In Hz: above an arm's motion, and below the encoder steps that a recording holds."""
_KNOT_SECONDS, _OVERSAMPLING = 0.01, 10
_SHORTEST_RAMP = 0.02


def read_path(path: Path, layout: Path | None, robot: Robot) -> Segment:
    """The joint positions of a log, low-passed, at their own pace. Ends that are in motion get a ramp.

    Raises:
        LogError: If the file cannot be read, or lacks a joint.
        TrajectoryError: If it holds too little or too much.
    """
    from robodyn_control.learning.logs.layout import Layout, load_layout
    from robodyn_control.learning.logs.reading import read_logs

    class Waypoints(Layout):
        """A path that was typed may have seconds between its rows."""

        slowest_step = 10.0

    log, *others = read_logs([path], Waypoints(**vars(load_layout(layout))), robot.joint_names, None)
    whole = np.isfinite(log.time) & np.isfinite(log.position).all(axis=1)
    times, first = np.unique(log.time[whole], return_index=True)
    if others:
        raise TrajectoryError(f"{path} holds {len(others) + 1} recordings, and a path must be one")
    if len(times) < 2 or times[-1] - times[0] > MAX_SECONDS:
        raise TrajectoryError(f"{path} must have two whole rows or more, and last at most {MAX_SECONDS:g} s")
    if (np.diff(first) < 0).any():
        raise TrajectoryError(f"the time in {path} goes back at {times[(np.diff(first) < 0).argmax()]:g} s")
    times, q = times - times[0], log.position[whole][first]
    q = np.where(robot.continuous, np.unwrap(q, axis=0), q) if np.diff(times).max() <= SPARSE else q
    ends = [(q[b] - q[a]) / (h := times[b] - times[a]) * (h <= SPARSE) for a, b in ((0, 1), (-2, -1))]
    seconds, knots = float(times[-1]), math.ceil(times[-1] / _KNOT_SECONDS)
    even = np.linspace(0, seconds, knots * _OVERSAMPLING + 1)
    dense = CubicHermiteSpline(times, q, smooth_velocities(times, q, *ends))(even)
    low_pass = scipy.signal.butter(4, min(_CUTOFF, 0.25 / even[1]), fs=1 / even[1], output="sos")
    smooth = scipy.signal.sosfiltfilt(low_pass, dense, axis=0, padlen=min(len(even) - 1, 1000))
    curve = Segment.through(smooth[::_OVERSAMPLING]).curve
    speeds = np.abs(curve([0.0, 1.0], 1)) / seconds
    ramp = min(max(np.pi * float((speeds / robot.acceleration_limit).max()), _SHORTEST_RAMP), seconds)
    return Segment(curve, seconds + ramp, ramp / (seconds + ramp))
