"""From files to logs in SI units at the joints."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import compress
from pathlib import Path

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import LogError
from robodyn_control.files import MAX_YAML_BYTES, read_bytes
from robodyn_control.learning.logs.bags import is_bag, read_bag
from robodyn_control.learning.logs.clocks import read_series, resampled, time_window
from robodyn_control.learning.logs.layout import LENGTH_UNITS, Layout
from robodyn_control.learning.logs.lerobot import episodes, is_lerobot
from robodyn_control.learning.logs.matlab import read_matlab
from robodyn_control.learning.logs.names import Column, are_names, chain_order, is_accessory, key, natural
from robodyn_control.learning.logs.selection import distinct, find_signal, holds_commands
from robodyn_control.learning.logs.source import MOST_RADIANS, Source, listing
from robodyn_control.learning.logs.text import NoTableError, TextSource
from robodyn_control.learning.logs.wraps import signed, suspected_wrap
from robodyn_control.learning.preprocess import unwrap

_TABLE_SUFFIXES = (".csv", ".tsv", ".mat", ".parquet")
_DEEPEST = 3
"""Levels of subfolders that are searched, so that a home folder is not."""
_Series = list[tuple[Vector, Vector]]
"""Each joint's stamps and values."""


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
        raise type(unused[0])(". ".join(map(str, unused[:3])))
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
        yield read_bag(path, layout.topic, commands=signal == "command")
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
    selected, others = getattr(layout, other.signal), {key(column.joint): column for column in other.columns}
    labels = [column.joint.replace("|", "/") for column in position.columns]
    pairs = {
        x: (c, others[key(x)]) for x, c in zip(labels, position.columns, strict=True) if key(x) in others
    }
    numbered = not are_names(labels) and layout.position and selected and len(pairs) < len(labels)
    if pairs and distinct(position.columns) and distinct(other.columns) and not numbered:
        forms = {column.name.replace(column.joint, "") for column, _ in pairs.values()}
        alike = [c.joint for c in position.columns if c.name.replace(c.joint, "") in forms]
        lacking = {
            joint: not is_accessory(joint) for joint in alike if not named and key(joint) not in others
        }
        notes += _left_out(lacking, list(pairs), position.source.path, other.signal)
        unplaced = [c.joint for c in other.columns if not named and key(c.joint) not in map(key, labels)]
        notes += _left_out(dict.fromkeys(unplaced, False), [], position.source.path, "position")
        return (
            pairs if len(layout.position) > 1 else {label: pairs[label] for label in chain_order(list(pairs))}
        )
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
        if file != path:
            listed = read_bytes(file, MAX_YAML_BYTES, LogError).decode("utf-8-sig", "replace").split()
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
    plain = {name: re.sub("joint|[^a-z0-9]", "", name.lower()) for name in (*missing, *spare)}
    spelt = {plain[name]: name for name in spare}
    nearest = {
        name: spelt[near] for name in missing for near in get_close_matches(plain[name], spelt, 1, 0.7)
    }
    if len({*nearest.values()}) == len(missing):
        return nearest
    return dict(zip(missing, sorted(spare, key=is_accessory), strict=False))


def _assemble(parts: list[_Part], layout: Layout, expected: Sequence[str] | None) -> Log:
    """``parts`` are the positions, and then the other signal if there is one."""
    first, last, notes = parts[0].source, parts[-1].source, list[str]()
    path, named = first.path, bool(layout.joints or expected)
    pairs = _pair(parts[0], parts[-1], layout, named, notes)
    chosen = _choose(list(pairs), layout, expected, path)
    columns = {part.signal: [pairs[label][k] for label in chosen.values()] for k, part in enumerate(parts)}
    series: dict[str, _Series] = {}
    for source in dict.fromkeys((first, last)):
        own = [column for part in parts if part.source is source for column in columns[part.signal]]
        found = iter(read_series(source, own, layout))
        series |= {part.signal: [next(found) for _ in chosen] for part in parts if part.source is source}
    names = list(chosen)
    if "effort" in series and not named:
        names = list(compress(names, used := _with_effort(names, series, notes, path)))
        columns = {signal: list(compress(group, used)) for signal, group in columns.items()}
        series = {signal: list(compress(group, used)) for signal, group in series.items()}
    for signal, own_series in series.items():
        for name in (n for n, (_, x) in zip(names, own_series, strict=True) if not np.isfinite(x).any()):
            raise LogError(f"{path}: the {signal} of {name} is empty or NaN throughout")

    count, stated = len(names), [column.unit for column in columns["position"]]
    position_units = layout.each("position_unit", count, [unit or "rad" for unit in stated]).tolist()
    if "percent" in layout.position_unit and not layout.position_range:
        notes.append("a percent is taken for a degree; --robot or --position-range gives the true ranges")
    # ROS messages are in radians by definition, and so are angles that wrap within a turn.
    unclear = not (layout.position_unit or any(stated) or first.stamps)
    unclear &= any(np.any(np.abs(values) > MOST_RADIANS) for _, values in series["position"])
    time, wraps = series["position"][0][0], _unstated_wraps(series, layout)
    window, read = time_window(time, layout, path), {}
    for signal, group in columns.items():
        # A command that names no unit has the position's.
        units = layout.each(
            "position_unit", count, [c.unit or position_units[j] for j, c in enumerate(group)]
        )
        read[signal] = _at_joints(signal, series.pop(signal), list(units), time, window, layout, path)
    time, prismatic = time[window].copy(), np.isin(position_units, LENGTH_UNITS)
    if unclear and "position_wrap" not in wraps:
        _refuse_degrees(time, read["position"], names, path)

    units = ["N" if length else "Nm" for length in prismatic]
    for j, column in enumerate(() if layout.effort_scale else columns.get("effort", ())):
        units[j] = column.unit or ("A" if column.signal == "current" else units[j])
    units = layout.each("effort_unit", count, units).tolist() if "effort" in read else units
    name = first.name if first is last else f"{path.absolute().parent.name}/{first.name} + {last.name}"
    notes[:0] = dict.fromkeys([*first.notes, *last.notes])
    torque, command = (read.get(signal, np.empty((len(time), 0))) for signal in ("effort", "command"))
    return Log(
        name, names, time, read["position"], torque, units, prismatic, notes, command, position_units, wraps
    )


def _unstated_wraps(series: dict[str, _Series], layout: Layout) -> dict[str, list[float]]:
    wraps: dict[str, list[float]] = {}
    for signal in (signal for signal in series if signal != "command"):
        stated = layout.each(name := f"{signal}_wrap", len(series[signal]), 0.0).tolist()
        found = [
            float(wrap or suspected_wrap(x)) for wrap, (_, x) in zip(stated, series[signal], strict=True)
        ]
        wraps |= {name: found} if found != stated else {}
    return wraps


def _at_joints(
    signal: str,
    series: _Series,
    units: list[str],
    time: Vector,
    window: slice | Mask,
    layout: Layout,
    path: Path,
) -> Matrix:
    """One signal by the equations of ``Layout``. ``series`` is emptied on the way, to save memory."""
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


def _with_effort(names: list[str], series: dict[str, _Series], notes: list[str], path: Path) -> list[bool]:
    """A joint that reports no effort, such as a finger, is left out. A passive joint that swings stays."""
    positions, efforts = ([x[np.isfinite(x)] for _, x in series[signal]] for signal in ("position", "effort"))
    if not any(effort.any() for effort in efforts):
        what = "zero" if any(map(len, efforts)) else "empty or NaN"
        raise LogError(
            f"{path}: the effort is {what} throughout, so there is nothing to learn; record torques"
        )
    used, idle = [], dict[str, bool]()
    for name, position, effort in zip(names, positions, efforts, strict=True):
        matters = bool(len(position) and np.ptp(position) > 0.1) and not is_accessory(name)
        used.append(bool(effort.any() or (matters and len(effort))))
        idle |= {} if used[-1] else {name: matters}
    notes += _left_out(idle, list(compress(names, used)), path, "effort")
    return used


def _left_out(matter: dict[str, bool], others: list[str], path: Path, signal: str) -> list[str]:
    """The note for joints that lack a ``signal``. Raises ``LogError`` if any of them matters."""
    if any(matter.values()):
        raise LogError(
            f"{path} has positions but no {signal} for {listing(list(matter))}; to learn the others alone,"
            f" give --joints {listing(others, 20).replace(', ', ',')}"
        )
    return [f"left out, as they report no {signal}: {listing(list(matter))}"] * bool(matter)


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
