"""LeRobot data sets of version 2 and 3: parquet files, with the joints' names in ``meta/info.json``."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.errors import LogError, one_line
from robodyn_control.files import MAX_YAML_BYTES, read_bytes
from robodyn_control.learning.logs.layout import Layout
from robodyn_control.learning.logs.names import is_accessory, key
from robodyn_control.learning.logs.source import MOST_RADIANS, Source, check_length, listing

_FEATURES = {
    "position": ("observation.state", "state"),
    "command": ("action", "actions"),
    "effort": ("observation.effort",),
}
_ENDINGS = {"pos": "", "vel": "velocity", "torque": "effort", "effort": "effort"}
"""What an entry such as ``elbow.vel`` holds, if not its feature's own signal."""


def episodes(path: Path, layout: Layout, signal: str | None) -> Iterator[Source]:
    """Each episode of a data set's folder, or of one of its files. Only the columns in use are read."""
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError as cause:
        raise LogError(f"reading {path} needs: pip install pyarrow") from cause
    info, frames, notes, told, units = _info(path), {}, list[str](), set[str](), dict[str, str]()
    for file in sorted(path.glob("data/**/*.parquet")) if path.is_dir() else [path]:
        try:
            frames[file] = parquet.read_metadata(file).num_rows
        except (pyarrow.ArrowException, OSError):
            notes.append(f"skipped {file.name}, which is not a whole parquet file")
    if not frames:
        raise LogError(f"{path} has no whole parquet file: download the data set's data folder")
    check_length(path, present := sum(frames.values()))
    if path.is_dir() and isinstance(total := info.get("total_frames"), int) and present < total:
        notes.append(f"{present} of the data set's {total} frames are downloaded")
    for file in frames:
        try:
            known = parquet.read_schema(file).names
            features = _features(file, known, layout, signal)
            table = parquet.read_table(
                file, columns=list({*features, "timestamp", "episode_index"} & {*known})
            )
            series = _series(table, features, info, notes)
        except LogError:
            raise
        except (pyarrow.ArrowException, OSError, ValueError) as cause:
            raise LogError(f"cannot read {file}: {one_line(cause)}") from cause
        units = units or _units(file, series, layout, notes)
        index = series.pop("episode_index", np.zeros(len(table), int))
        for rows in np.split(np.arange(len(index)), np.flatnonzero(np.diff(index)) + 1) if len(index) else ():
            own = {name + units.get(name, ""): values[rows] for name, values in series.items()}
            yield Source(file, own, f"episode {index[rows[0]]}", [note for note in notes if note not in told])
            told.update(notes)


def is_lerobot(path: Path) -> bool:
    if path.is_dir():
        return (path / "meta/info.json").exists() or any(path.glob("data/*/*.parquet"))
    return path.suffix.lower() == ".parquet"


def _info(path: Path) -> dict[str, Any]:
    """Empty if ``meta`` was not downloaded. The joints then have only numbers."""
    for folder in (path, *list(path.absolute().parents)[:3]):
        if (file := folder / "meta/info.json").is_file():
            try:
                return dict(json.loads(read_bytes(file, MAX_YAML_BYTES, LogError)))
            except (ValueError, TypeError, RecursionError) as cause:
                raise LogError(f"cannot read {file}: {one_line(cause)}") from cause
    return {}


def _features(file: Path, known: Sequence[str], layout: Layout, signal: str | None) -> dict[str, str]:
    """Those to read, each with its signal. A layout may name others than the usual ones."""
    features: dict[str, str] = {}
    for wanted in filter(None, ("position", signal)):
        named = [
            name for selector in getattr(layout, wanted) if (name := selector.partition("/")[0]) in known
        ]
        found = named or [name for name in _FEATURES[wanted] if name in known][:1]
        if not found and wanted != "effort":
            raise LogError(
                f"{file} has no {_FEATURES[wanted][0]}; it has {listing(known, 30)}. Give --{wanted}"
            )
        features |= dict.fromkeys(found, wanted)
    return features


def _series(
    table: Any, features: dict[str, str], info: dict[str, Any], notes: list[str]
) -> dict[str, Vector]:
    """Each entry of a feature is named ``<feature>/<joint>/<signal>``."""
    series = {name: table[name].to_numpy() for name in table.column_names if name not in features}
    if "timestamp" not in series and isinstance(rate := info.get("fps"), int | float) and rate > 0:
        series["timestamp"] = np.arange(len(table)) / rate
    joints: list[str] = []
    for feature, signal in features.items():
        cells = table[feature].combine_chunks()
        values = np.asarray(cells.flatten() if hasattr(cells.type, "value_type") else cells, float)
        entries = list(_entries(info, feature, signal, len(values) // max(len(table), 1)))
        own = [joint for joint, _ in entries]
        if signal != "position" and len(own) == len(joints) and not {*map(key, own)} & {*map(key, joints)}:
            notes.append(f"{feature} names its entries otherwise, and is taken to have the joints in order")
            entries = [(joint, signal) for joint in joints]
        joints += own * (signal == "position")
        names = [f"{feature}/{joint}/{what}" for joint, what in entries]
        series |= dict(zip(names, values.reshape(len(table), len(names)).T, strict=True))
    return series


def _entries(info: dict[str, Any], feature: str, signal: str, count: int) -> Iterator[tuple[str, str]]:
    """Each one's joint and signal. The names may be nested in lists and mappings."""

    def flat(names: Any) -> list[str]:
        inner = list(names.values()) if isinstance(names, dict) else names
        return [name for each in inner for name in flat(each)] if isinstance(inner, list) else [str(inner)]

    described = info
    for part in ("features", feature, "names"):
        described = described.get(part, {}) if isinstance(described, dict) else {}
    names = flat(described or [])
    for name in names if len(set(names)) == len(names) == count else map(str, range(1, count + 1)):
        stem, _, ending = name.replace("/", "|").rpartition(".")
        yield (
            (stem, _ENDINGS[ending] or signal)
            if stem and ending in _ENDINGS
            else (name.replace("/", "|"), signal)
        )


def _units(file: Path, series: dict[str, Vector], layout: Layout, notes: list[str]) -> dict[str, str]:
    """What to append to each position's name. A data set states no units, so its sizes must tell."""
    if layout.position_unit or layout.position_scale:
        return {}
    peaks = {
        name: np.nanmax(np.abs(v), initial=0) for name, v in series.items() if name.endswith("/position")
    }
    # After an arm's five joints or more, the last entry is by custom the gripper, whatever its name.
    own = list(peaks)[: max(len(peaks) - 1, 5)]
    if (arm := max((peaks[name] for name in own if not is_accessory(name)), default=0)) <= MOST_RADIANS:
        large = [name for name, peak in peaks.items() if peak > MOST_RADIANS]
        notes += [f"{name} is taken to be in percent, and the arm in radians" for name in large]
        return dict.fromkeys(peaks, "") | dict.fromkeys(large, " [percent]")
    if arm > 720:
        raise LogError(f"{file}: positions reach {arm:.0f}; give --position-scale in rad for each count")
    # The two units differ by a factor near 1, which matters only for a robot's kinematics and limits.
    if arm <= 100 and layout.position_range:
        raise LogError(
            f"{file}: the positions may be degrees or -100 to 100 of each range; give --position-unit deg or"
            " --position-unit percent. LeRobot records degrees by default from version 0.4.4"
        )
    notes.append("the data set states no units, and is taken to be in degrees")
    return dict.fromkeys(peaks, " [deg]")
