"""A path from a CSV file or a bag: of the joints or of the tip, with its own times or with none."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import LogError, TrajectoryError
from robodyn_control.learning.logs.bags import is_bag
from robodyn_control.learning.logs.layout import Layout
from robodyn_control.learning.logs.names import Column, are_names, key, parse
from robodyn_control.learning.logs.reading import read_logs
from robodyn_control.learning.logs.selection import find_signal, find_time
from robodyn_control.learning.logs.source import listing
from robodyn_control.learning.logs.text import TextSource
from robodyn_control.robot import Robot
from robodyn_control.scales import LONGEST_PATH
from robodyn_control.signals import STEP
from robodyn_control.trajectories.generators import warn_once
from robodyn_control.trajectories.spline import SPARSE, smooth_velocities

MAX_TIP_SECONDS = 600.0
"""Each knot of the tip's path takes a solution of the inverse kinematics."""
_CUTOFF = 10.0
"""In Hz: above an arm's motion, and below the encoder steps that a recording holds."""
_OVERSAMPLING = 10
"""Samples that are filtered for each knot. Fewer would alias a recording at 1 kHz."""
_UNTIMED_SPEED = 0.05
"""In m/s or rad/s. Rows with no times are smoothed as if run at this, which rounds a corner by 0.5 mm."""
_AXES = ("x", "y", "z")
_ORIENTATIONS = (("roll", "pitch", "yaw"), ("qx", "qy", "qz", "qw"))
_TURNING = re.compile(r"[abcwprijk]|[rq] ?[xyzw\d]|.*(roll|pitch|yaw|orient|quat|rot).*")
"""Columns that turn the tool, by whatever convention."""
_TURN_LEVER = 0.2
"""In m. With no times, a radian of the tool takes as long as half of this way."""
_LOG_ONLY = ("effort", "command", "delay", "gravity", "friction")
"""How the layout's keys begin that only training has a use for."""


@dataclass(frozen=True)
class RecordedPath:
    """Smooth ``points``, evenly spaced over ``seconds``, which is 0 if the file has no times."""

    points: Matrix
    rotations: Matrix | None
    """The tool's at each point, if the file has them."""
    seconds: float
    of_tip: bool
    written: Callable[[Vector], Matrix]
    """The points before they were smoothed, at shares of the path."""


class _PathLayout(Layout):
    """A path that was typed may have seconds between its rows."""

    slowest_step = 10.0


def read_path(path: Path, layout: Layout, robot: Robot) -> RecordedPath:
    """The positions in a log or a table, low-passed.

    Raises:
        LogError: If the file cannot be read, or lacks a joint.
        TrajectoryError: If it holds too little or too much.
    """
    unused = [name for name, value in vars(layout).items() if value and name.startswith(_LOG_ONLY)]
    layout, timed = _PathLayout(**vars(layout)), True
    axes: tuple[str, ...] = ()
    is_table = path.is_file() and not is_bag(path) and path.suffix.lower() != ".mat"
    try:
        if table := TextSource(path) if is_table else None:
            layout, axes = _with_columns(table, layout, robot)
            # Any further column may be a time under a name that is not known, so the reader must ask.
            timed = bool(layout.rate) or len(find_signal(table, "position", layout)) < len(table.columns)
            layout = layout if timed else replace(layout, rate=1.0)
        log, *more = read_logs([path], layout, axes or robot.joint_names, None)
    except LogError as cause:
        hint = ". In a task, such options go under the step's 'layout', as in {position_unit: deg}"
        raise LogError(f"{cause}{hint * (' --' in str(cause))}") from cause
    except OSError as cause:
        raise LogError(f"cannot read {path}: {cause.strerror}") from cause
    if more:
        raise TrajectoryError(f"{path} holds {len(more) + 1} recordings, and a path must be one")
    of_tip = bool(axes)
    if table:
        unused += _unused_columns(table, layout, log.joint_names)
    if unused:
        warn_once(f"{path.name}: the path does not use {listing(unused)}")
    whole = np.isfinite(log.time) & np.isfinite(log.position).all(axis=1)
    times, points = log.time[whole], log.position[whole]
    if turns := len(axes) > len(_AXES):
        points = np.c_[points[:, :3], _TURN_LEVER * _quaternions(points[:, 3:], path)]
    if not timed:
        times = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1).cumsum() / _UNTIMED_SPEED
    times, first = np.unique(times, return_index=True)
    if table and (len(times) < 2 or np.median(np.diff(times)) > SPARSE):
        _require_whole_rows(table, layout)
    if len(times) < 2:
        raise TrajectoryError(f"{path} must have two whole rows or more")
    if times[-1] - times[0] > (most := MAX_TIP_SECONDS if of_tip else LONGEST_PATH):
        length = f"{most:g} s" if timed else f"{most * _UNTIMED_SPEED:g} {'m' if of_tip else 'rad'}"
        raise TrajectoryError(f"{path} is longer than the limit of {length}; are its values in m and rad?")
    if (np.diff(first) < 0).any():
        raise TrajectoryError(f"the time in {path} goes back at {times[(np.diff(first) < 0).argmax()]:g} s")
    times, points = times - times[0], points[first]
    if not of_tip and np.diff(times).max() <= SPARSE:
        points = np.where(robot.continuous, np.unwrap(points, axis=0), points)
    ends = [
        (points[b] - points[a]) / (h := times[b] - times[a]) * (h <= SPARSE) for a, b in ((0, 1), (-2, -1))
    ]
    written = CubicHermiteSpline(times, points, smooth_velocities(times, points, *ends))
    smooth, width = _smoothed(written, layout.cutoff or _CUTOFF), 3 if of_tip else robot.joints
    return RecordedPath(
        smooth[:, :width],
        Rotation.from_quat(smooth[:, 3:]).as_matrix() if turns else None,
        float(times[-1]) * timed,
        of_tip,
        lambda shares: written(shares * times[-1])[:, :width],
    )


def _quaternions(columns: Matrix, path: Path) -> Matrix:
    """From roll, pitch and yaw, or from quaternions. Each has the sign that is nearer to the one before."""
    if columns.shape[1] == 3 and np.abs(columns).max(initial=0) > 7:
        raise TrajectoryError(
            f"the angles in {path} look like degrees: write that in the header, as in 'yaw [deg]'"
        )
    found = Rotation.from_euler("xyz", columns).as_quat() if columns.shape[1] == 3 else columns
    if (np.abs(np.linalg.norm(found, axis=1) - 1) > 0.01).any():
        raise TrajectoryError(f"the quaternions in {path} must have a length of 1")
    flipped = np.append(False, np.sum(found[1:] * found[:-1], axis=1) < 0).cumsum() % 2
    return np.where(flipped[:, None], -found, found)


def _with_columns(table: TextSource, layout: Layout, robot: Robot) -> tuple[Layout, tuple[str, ...]]:
    """The layout with columns that are named only by joint or axis; and those axes, if they are the tip's."""
    if layout.position:
        return layout, ()
    plain = {key(column.joint): column for column in map(parse, table.columns) if not column.signal}
    if all(key(name) in plain for name in robot.joint_names):
        return replace(layout, position=tuple(plain[key(name)].name for name in robot.joint_names)), ()
    found = find_signal(table, "position", layout)
    if len(found) <= len(_AXES):
        plain |= {key(column.joint): column for column in found}
        if all(axis in plain for axis in _AXES):
            return _of_tip(layout, plain)
    if found:
        return layout, ()
    numbered = [name for name in table.columns if parse(name).signal != "time"]
    headless = not are_names(table.columns)
    if headless and len(numbered) == robot.joints + 1:
        return replace(layout, time=numbered[0], position=tuple(numbered[1:])), ()
    if headless and len(numbered) == robot.joints:
        return replace(layout, position=tuple(numbered)), ()
    has = f"{len(table.columns)} columns with no header" if headless else listing(table.columns)
    raise TrajectoryError(
        f"{table.path} needs the columns {listing(robot.joint_names)}, or x, y and z for the tip;"
        f" it has {has}"
    )


def _of_tip(layout: Layout, columns: Mapping[str, Column]) -> tuple[Layout, tuple[str, ...]]:
    """A layout's one value, or its three, are for x, y and z. The orientation then has its header's unit."""
    angles = next((names for names in _ORIENTATIONS if all(name in columns for name in names)), ())
    if turning := [
        each.name for name, each in columns.items() if _TURNING.fullmatch(name) and name not in angles
    ]:
        known = "roll, pitch and yaw, or qx, qy, qz and qw"
        raise TrajectoryError(f"its file turns the tool by {listing(turning)}: give only {known}")

    def padded(given: tuple[Any, ...], usual: Callable[[str], Any]) -> tuple[Any, ...]:
        own = given * 3 if len(given) == 1 else given or tuple(map(usual, _AXES))
        return (*own, *map(usual, angles)) if len(own) == 3 else own

    return replace(
        layout,
        position=tuple(columns[name].name for name in (*_AXES, *angles)),
        position_unit=padded(
            layout.position_unit, lambda n: columns[n].unit or ("m" if n in _AXES else "rad")
        ),
        position_scale=padded(layout.position_scale, lambda _: 1.0),
        position_offset=padded(layout.position_offset, lambda _: 0.0),
    ), (*_AXES, *angles)


def _followed(table: TextSource, layout: Layout) -> list[str]:
    """The columns of the positions, and then that of the time."""
    positions = find_signal(table, "position", layout)
    times = [] if layout.rate else find_time(table, layout, positions[0])[:1]
    return [column.name for column in (*positions, *times)]


def _unused_columns(table: TextSource, layout: Layout, joints: list[str]) -> list[str]:
    """Those that are neither the time nor a position of these joints."""
    followed, positions = set(_followed(table, layout)), find_signal(table, "position", layout)
    if len(positions) > len(joints):
        own = {key(spelling) for name in joints for spelling in (name, name.rpartition("/")[2])}
        followed -= {column.name for column in positions if key(column.joint) not in own}
    return [name for name in table.columns if name not in followed]


def _require_whole_rows(table: TextSource, layout: Layout) -> None:
    """A recording may drop a sample, but each of a few rows is a place that the arm must visit."""
    names = _followed(table, layout)
    filled = np.isfinite(np.column_stack(list(table.read(names).values())))
    for row, column in np.argwhere(~filled & filled.any(axis=1, keepdims=True)):
        raise TrajectoryError(f"{table.path}: row {row + 1} of its numbers has no value for {names[column]}")


def _smoothed(path: CubicHermiteSpline, cutoff: float) -> Matrix:
    even = np.linspace(0, path.x[-1], math.ceil(path.x[-1] / STEP) * _OVERSAMPLING + 1)
    dense = path(even)
    low_pass = scipy.signal.butter(4, min(cutoff, 0.25 / even[1]), fs=1 / even[1], output="sos")
    return scipy.signal.sosfiltfilt(low_pass, dense, axis=0, padlen=min(len(even) - 1, 1000))[::_OVERSAMPLING]
