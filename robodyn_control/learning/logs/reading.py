"""From files to logs in SI units at the joints."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import product
from pathlib import Path

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import LogError
from robodyn_control.files import MAX_YAML_BYTES, read_bytes
from robodyn_control.learning.logs.bags import BagSource, is_bag
from robodyn_control.learning.logs.clocks import read_series, resampled, time_window
from robodyn_control.learning.logs.layout import LENGTH_UNITS, Layout
from robodyn_control.learning.logs.lerobot import episodes, is_lerobot
from robodyn_control.learning.logs.matlab import read_matlab
from robodyn_control.learning.logs.names import Column, are_names, chain_order, is_accessory, key, natural
from robodyn_control.learning.logs.selection import find_signal, holds_commands
from robodyn_control.learning.logs.source import MOST_RADIANS, Source, listing
from robodyn_control.learning.logs.text import NoTableError, TextSource
from robodyn_control.learning.logs.wraps import signed, suspected_wrap
from robodyn_control.learning.preprocess import unwrap

_TABLE_SUFFIXES = (".csv", ".tsv", ".mat", ".parquet")
_DEEPEST = 3
"""Levels of subfolders that are searched, so that a home folder is not."""


class NoSignalError(LogError):
    """A file lacks the positions, efforts or commands that were asked for."""


@dataclass(frozen=True)
class Log:
    """One recording as it was sampled. Rows with a missing value hold NaN."""

    name: str
    joint_names: list[str]
    time: Vector
    position: Matrix
    torque: Matrix
    """It has no columns unless the effort was asked for."""
    units: list[str]
    """Of each joint's torque."""
    prismatic: Mask
    """Where the position's unit is a length."""
    notes: list[str]
    command: Matrix = field(default_factory=lambda: np.empty((0, 0)))
    """The commanded position, if it was asked for."""
    position_units: list[str] = field(default_factory=list)
    """As recorded."""
    wraps: dict[str, list[float]] = field(default_factory=dict)
    """The values of ``position_wrap`` and ``effort_wrap`` that the recorded numbers call for, if others."""


@dataclass(frozen=True)
class _Part:
    """A file's columns for one signal."""

    signal: str
    source: Source
    columns: list[Column]


def read_logs(
    paths: Sequence[str | Path],
    layout: Layout | None = None,
    joints: Sequence[str] | None = None,
    signal: str | None = "effort",
) -> Iterator[Log]:
    """Read files, bags and folders. A file with only positions is paired with the next with only ``signal``.

    Args:
        paths: CSV and MATLAB files, bags, LeRobot data sets, and folders of them.
        layout: What the files do not say about themselves.
        joints: The names that a robot or a model expects, in its order.
        signal: What to read beside the positions: ``effort``, ``command``, or None for nothing.

    Yields:
        One log at a time, in SI units at the joints. Each episode of a data set is one.

    Raises:
        LogError: A file cannot be read, lacks a signal or a joint, or is ambiguous.
    """
    layout = layout or Layout()
    try:
        for files in _groups(paths):
            for parts in _paired(files, layout, signal):
                log = _assemble(parts, layout, joints)
                joints = log.joint_names
                parts.clear()
                yield log
                del log
    except OSError as cause:
        raise LogError(f"cannot read {cause.filename}: {cause.strerror}") from cause


def _paired(files: list[Path], layout: Layout, signal: str | None) -> Iterator[list[_Part]]:
    """Each recording's positions, and its other signal. Beside split ones, files with neither do no harm."""
    waiting: dict[str, list[_Part]] = {name: [] for name in ("position", signal) if name}
    unused, split = list[LogError](), False
    for source in (source for path in files for source in _open(path, layout, signal, unused)):
        found = {name: find_signal(source, name, layout) for name in waiting}
        if signal == "command" and holds_commands(source, layout):
            found["position"] = []
        if not any(found.values()):
            unused.append(_missing(source, list(waiting), list(waiting)))
        for name, columns in found.items():
            waiting[name] += [_Part(name, source, columns)] if columns else []
        del source
        if all(waiting.values()):
            # A file that has both signals is never paired with another.
            parts = [parts.pop(-all(found.values())) for parts in waiting.values()]
            split |= parts[0].source is not parts[-1].source
            yield parts
    if unused and not split:
        raise unused[0]
    for part in (part for parts in waiting.values() for part in parts):
        raise _missing(part.source, [name for name in waiting if name != part.signal], list(waiting))


def _families(names: Sequence[str]) -> str:
    """Column names for a message, with a matrix named once."""
    return listing(list(dict.fromkeys(re.sub(r"\[\d+\]$", "", name) for name in names)), 30)


def _missing(source: Source, lacking: list[str], signals: list[str]) -> LogError:
    names = source.columns
    has = f"it has {_families(names)}" if are_names(names) else f"its {len(names)} columns have no header"
    options = " and ".join(f"--{signal}" for signal in signals)
    return NoSignalError(
        f"{source.path}: found no {' or '.join(lacking)} columns; {has}. Name them with {options}"
    )


def _groups(paths: Sequence[str | Path]) -> list[list[Path]]:
    """The files that may be paired with each other: those of one subfolder, and all the others."""
    groups: dict[Path | None, list[Path]] = {}
    for path in (Path(path).expanduser() for path in paths):
        if not path.is_dir() and not path.is_file():
            raise LogError(f"no log file or folder {path}")
        if path.is_file() or _is_log(path):
            groups.setdefault(None, []).append(path.parent if path.name == "metadata.yaml" else path)
            continue
        for depth in range(_DEEPEST):
            found = (
                entry for entry in path.glob("*/" * depth + "*") if "/." not in f"/{entry.relative_to(path)}"
            )
            if inside := sorted(filter(_is_log, found), key=lambda entry: natural(str(entry))):
                break
        else:
            raise LogError(f"the folder {path} holds no bag, LeRobot data set, CSV or MATLAB file")
        for entry in inside:
            groups.setdefault(entry.parent if depth else None, []).append(entry)
    if not groups:
        raise LogError("no log is given")
    return [list({file.resolve(): file for file in files}.values()) for files in groups.values()]


def _is_log(path: Path) -> bool:
    return (path.is_file() and path.suffix.lower() in _TABLE_SUFFIXES) or is_bag(path) or is_lerobot(path)


def _open(path: Path, layout: Layout, signal: str | None, unused: list[LogError]) -> Iterator[Source]:
    if is_lerobot(path):
        yield from episodes(path, layout, signal)
    elif is_bag(path):
        yield BagSource(path, layout.topic, commands=signal == "command")
    elif path.suffix.lower() == ".mat":
        yield read_matlab(path)
    else:
        try:
            yield TextSource(path)
        except NoTableError as refusal:
            unused.append(refusal)


def _pair(
    position: _Part, other: _Part, layout: Layout, named: bool, notes: list[str]
) -> dict[str, tuple[Column, Column]]:
    """Each joint's two columns, under its name as the log spells it."""
    selected = getattr(layout, other.signal)
    others = {key(column.joint): column for column in other.columns}
    labels = [column.joint.replace("|", "/") for column in position.columns]
    matched = [key(label) in others for label in labels]
    distinct = len(others) == len(other.columns) and len(set(map(key, labels))) == len(labels)
    numbered = not are_names(labels) and bool(layout.position and selected)
    if distinct and any(matched) and (all(matched) or not numbered):
        pairs = {
            label: (column, others[key(label)])
            for label, column in zip(labels, position.columns, strict=True)
            if key(label) in others
        }
        forms = {column.name.replace(column.joint, "") for column, _ in pairs.values()}
        lacking = [c.joint for c in position.columns if c.name.replace(c.joint, "") in forms]
        if not named and (lacking := [joint for joint in lacking if key(joint) not in others]):
            _leave_out(
                lacking,
                [not is_accessory(joint) for joint in lacking],
                list(pairs),
                notes,
                position.source.path,
                other.signal,
            )
        listed = len(layout.position) > 1
        return {label: pairs[label] for label in (pairs if listed else chain_order(list(pairs)))}
    if (layout.position or selected or layout.position_file) and len(labels) == len(other.columns):
        return {str(i): pair for i, pair in enumerate(zip(position.columns, other.columns, strict=True), 1)}
    raise LogError(
        f"{position.source.path}: cannot pair the positions ({_families([c.name for c in position.columns])})"
        f" with the {other.signal}s ({_families([c.name for c in other.columns])});"
        f" name as many of each with --position and --{other.signal}"
    )


def _choose(labels: list[str], layout: Layout, expected: Sequence[str] | None, path: Path) -> dict[str, str]:
    """The joints to use, each with its label in the log."""
    names, wanted = _renamed(labels, layout, path), list(layout.joints or expected or [])
    if not wanted:
        return names if are_names(names) else {f"joint{i}": label for i, label in enumerate(labels, 1)}
    if len(set(wanted)) < len(wanted):
        raise LogError(f"joints names a joint more than once: {listing(wanted)}")
    known = {key(name): label for name, label in names.items()}
    # In a column's name, a joint's namespace cannot be told from a topic.
    known = {key(n): known[own] for n in wanted if (own := key(n.rpartition("/")[2])) in known} | known
    missing = [name for name in wanted if key(name) not in known]
    if not missing and len({known[key(name)] for name in wanted}) == len(wanted):
        return {name: known[key(name)] for name in wanted}
    by_order = layout.joints or not are_names(names)
    if by_order and len(labels) == len(missing) == len(wanted):
        return dict(zip(wanted, labels, strict=True))
    has = f"it has {listing(list(names), 30)}" if are_names(names) else f"it has {len(labels)} unnamed joints"
    spare = [name for name in names if key(name) not in map(key, wanted)]
    pairs = [*layout.rename, *(f"{logged}={name}" for name, logged in _likely(missing, spare).items())]
    hint = f"; if these are the same joints, give --rename {shlex.quote(','.join(pairs))}"
    hint *= 0 < len(missing) <= len(spare)
    raise LogError(f"{path} lacks the joints {listing(missing or wanted)}: {has}{hint}")


def _renamed(labels: list[str], layout: Layout, path: Path) -> dict[str, str]:
    """Each label under its joint's name: from ``rename``, or for numbers, from a list beside the file."""
    names = labels
    for file in () if are_names(labels) else path.parent.glob("joint*.txt"):
        listed = (
            read_bytes(file, MAX_YAML_BYTES, LogError).decode("utf-8-sig", "replace").split()
            if file != path
            else []
        )
        names = listed if len(listed) == len(labels) else names
    new = {key(logged): name.strip() for logged, name in (entry.split("=") for entry in layout.rename)}
    for logged in (logged for logged, name in new.items() if not {logged, key(name)} & {*map(key, names)}):
        raise LogError(f"{path} has no joint '{logged}' to rename; it has {listing(names, 30)}")
    renamed = {new.get(key(name), name): label for name, label in zip(names, labels, strict=True)}
    if len(renamed) < len(labels):
        raise LogError(f"{path}: two joints would have the same name")
    return renamed


def _likely(missing: list[str], spare: list[str]) -> dict[str, str]:
    """For each missing joint, the one with a clearly similar name; or else those of the arm, in order."""

    def likeness(name: str, other: str) -> float:
        first, second = (re.sub("joint|[^a-z0-9]", "", text.lower()) for text in (name, other))
        return SequenceMatcher(None, first, second).ratio()

    nearest = {name: max(spare, key=lambda other: likeness(name, other), default="") for name in missing}
    if len({*nearest.values()}) == len(missing) and all(likeness(*pair) > 0.7 for pair in nearest.items()):
        return nearest
    return dict(zip(missing, sorted(spare, key=is_accessory), strict=False))


def _assemble(parts: list[_Part], layout: Layout, expected: Sequence[str] | None) -> Log:
    """``parts`` are the positions, and then the other signal if there is one."""
    path, signals, notes = parts[0].source.path, [part.signal for part in parts], list[str]()
    pairs = _pair(parts[0], parts[-1], layout, bool(layout.joints or expected), notes)
    chosen = _choose(list(pairs), layout, expected, path)
    columns = [[pairs[label][index] for label in chosen.values()] for index in range(len(parts))]
    if parts[0].source is parts[-1].source:
        series = read_series(parts[0].source, [column for group in columns for column in group], layout)
    else:
        series = [
            s for p, group in zip(parts, columns, strict=True) for s in read_series(p.source, group, layout)
        ]
    names, count = list(chosen), len(chosen)
    if "effort" in signals and not (layout.joints or expected):
        used = _with_effort(names, series, notes, path)
        names, series = [names[i] for i in used], [series[i + shift] for shift in (0, count) for i in used]
        columns, count = [[group[i] for i in used] for group in columns], len(used)
    for (signal, name), (_, values) in zip(product(signals, names), series, strict=True):
        if not np.isfinite(values).any():
            raise LogError(f"{path}: the {signal} of {name} is empty or NaN throughout")

    position_units = [
        str(u) for u in layout.each("position_unit", count, [c.unit or "rad" for c in columns[0]])
    ]
    if "percent" in layout.position_unit and not layout.position_range:
        notes.append("a percent is taken for a degree; --robot or --position-range gives the true ranges")
    prismatic = np.isin(position_units, LENGTH_UNITS)
    # ROS messages are in radians by definition, and so are angles that wrap within a turn.
    stated = layout.position_unit or any(c.unit for c in columns[0]) or isinstance(parts[0].source, BagSource)
    large = not stated and any(np.any(np.abs(values) > MOST_RADIANS) for _, values in series[:count])
    time, wraps = series[0][0], _unstated_wraps(signals, series, layout)
    window = time_window(time, layout, path)
    read = {}
    for signal, group in zip(signals, columns, strict=True):
        # A command that names no unit has the position's.
        units = layout.each(
            "position_unit", count, [c.unit or u for c, u in zip(group, position_units, strict=True)]
        )
        read[signal] = _at_joints(signal, series, list(units), time, window, layout, path)
    time = time[window].copy()
    if large and "position_wrap" not in wraps:
        _refuse_degrees(time, read["position"], names, path)

    units = ["N" if length else "Nm" for length in prismatic]
    if "effort" in signals:
        if not layout.effort_scale:
            units = [
                c.unit or ("A" if c.signal == "current" else unit)
                for c, unit in zip(columns[1], units, strict=True)
            ]
        units = [str(unit) for unit in layout.each("effort_unit", count, units)]
    name = parts[0].source.name
    if parts[0].source is not parts[-1].source:
        name = f"{path.absolute().parent.name}/{name} + {parts[-1].source.name}"
    notes[:0] = dict.fromkeys(note for part in parts for note in part.source.notes)
    torque, command = (read.get(signal, np.empty((len(time), 0))) for signal in ("effort", "command"))
    return Log(
        name, names, time, read["position"], torque, units, prismatic, notes, command, position_units, wraps
    )


def _unstated_wraps(
    signals: list[str], series: list[tuple[Vector, Vector]], layout: Layout
) -> dict[str, list[float]]:
    count, wraps = len(series) // len(signals), {}
    for index, signal in enumerate(signals):
        if signal == "command":
            continue
        stated = layout.each(f"{signal}_wrap", count, 0.0)
        own = series[index * count : (index + 1) * count]
        found = [float(wrap or suspected_wrap(values)) for wrap, (_, values) in zip(stated, own, strict=True)]
        if found != stated.tolist():
            wraps[f"{signal}_wrap"] = found
    return wraps


def _at_joints(
    signal: str,
    series: list[tuple[Vector, Vector]],
    units: list[str],
    time: Vector,
    window: slice | Mask,
    layout: Layout,
    path: Path,
) -> Matrix:
    """One signal by the equations of ``Layout``. It is taken off the front of ``series``, to save memory."""
    count, kind = len(units), "effort" if signal == "effort" else "position"
    to_si, zeros = layout.scaling(units if kind == "position" else ["rad"] * count)
    scales, wraps = to_si * layout.each(f"{kind}_scale", count, 1.0), layout.each(f"{kind}_wrap", count, 0.0)
    result = np.empty((len(time[window]), count), order="F")
    for i, (scale, wrap) in enumerate(zip(scales, wraps, strict=True)):
        stamps, values = series.pop(0)
        values = signed(values, wrap)
        if wrap and kind == "position":
            values[np.isfinite(values)] = unwrap(values[np.isfinite(values)], wrap)
        angle = kind == "position" and units[i] not in LENGTH_UNITS
        result[:, i] = resampled(time, stamps, values, scale, path, angle, signal == "command")[window]
    transmission = layout.transmission(count)
    if kind == "effort":
        return result if transmission is None else result @ transmission
    if transmission is not None:
        result = result @ np.linalg.inv(transmission).T
    if layout.position_coupling:
        result = result @ np.linalg.inv(layout.angle_coupling(count)).T
    result += zeros + to_si * layout.each("position_offset", count, 0.0)
    return result


def _with_effort(
    names: list[str], series: list[tuple[Vector, Vector]], notes: list[str], path: Path
) -> list[int]:
    """A joint that reports no effort, such as a finger, is left out. A passive joint that swings stays."""
    positions, efforts = (
        [values for _, values in half] for half in (series[: len(names)], series[len(names) :])
    )
    filled = [bool((np.abs(effort) > 0).any()) for effort in efforts]
    if not any(filled):
        what = "zero" if any(np.isfinite(effort).any() for effort in efforts) else "empty or NaN"
        raise LogError(
            f"{path}: the effort is {what} throughout, so there is nothing to learn; record torques"
        )
    moves = [np.ptp(q[np.isfinite(q)]) > 0.1 if np.isfinite(q).any() else False for q in positions]
    matters = [bool(moving) and not is_accessory(name) for name, moving in zip(names, moves, strict=True)]
    used = [i for i, effort in enumerate(efforts) if filled[i] or (matters[i] and np.isfinite(effort).any())]
    if idle := [i for i in range(len(names)) if i not in used]:
        _leave_out(
            [names[i] for i in idle], [matters[i] for i in idle], [names[i] for i in used], notes, path
        )
    return used


def _leave_out(
    joints: list[str],
    matter: list[bool],
    others: list[str],
    notes: list[str],
    path: Path,
    signal: str = "effort",
) -> None:
    if any(matter):
        raise LogError(
            f"{path} has positions but no {signal} for {listing(joints)}; to learn the others alone, give"
            f" --joints {listing(others, 20).replace(', ', ',')}"
        )
    notes.append(f"left out, as they report no {signal}: {listing(joints)}")


def _refuse_degrees(time: Vector, position: Matrix, names: list[str], path: Path) -> None:
    """Few arms turn three times at 10 rad/s, and nearly all move 20 degrees at 10 degrees a second."""
    stride = max(
        1, len(time) // 100_000, round(0.05 * len(time) / max(float(np.nanmax(time) - np.nanmin(time)), 0.05))
    )
    with np.errstate(all="ignore"):
        speed = np.abs(np.diff(position[::stride], axis=0) / np.diff(time[::stride])[:, None])
        large = (np.mean(np.abs(position[::stride]) > 20, axis=0) > 0.02) & (
            np.mean(speed > 10, axis=0) > 0.02
        )
    if large.any():
        reach = np.nanmax(np.abs(position), axis=0)
        units = np.where(large | (reach > 7), "deg", "rad")
        mixed = f"{','.join(units)} if only some are, " if "rad" in units else ""
        raise LogError(
            f"{path}: {names[large.argmax()]} reaches {reach[large.argmax()]:.0f}, which looks like degrees"
            f" or motor angles; give --position-unit deg ({mixed}or rad, if that is right), or --gear-ratio"
        )
