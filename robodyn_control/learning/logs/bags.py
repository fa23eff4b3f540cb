"""The joint or controller states in ROS 1 and ROS 2 bags, as columns ``<topic>/<joint>/<field>``."""

import re
import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.errors import LogError, one_line
from robodyn_control.learning.logs.commands import followers, held, interpolated, seconds
from robodyn_control.learning.logs.names import is_command, natural
from robodyn_control.learning.logs.source import MAX_COLUMNS, Source, check_length, listing

JOINT_STATE = "sensor_msgs/msg/JointState"
STORAGE_SUFFIXES = (".mcap", ".db3")
_POINT = "trajectory_msgs/JointTrajectoryPoint"
_TRACKING = f"std_msgs/Header header\nstring[] joint_names\n{_POINT} reference\n{_POINT} feedback"
_HUMBLE = f"\n{_POINT} error\n{_POINT} output\n{_POINT} desired\n{_POINT} actual"
"""Follows that in Humble, whose older controllers fill only the last two."""
_GOAL = "trajectory_msgs/JointTrajectory trajectory"
_ROS1_GOAL = f"std_msgs/Header header\nactionlib_msgs/GoalID goal_id\n{_GOAL}"
_COMMANDS = {
    "control_msgs/msg/JointTrajectoryControllerState": _TRACKING,
    "control_msgs/action/FollowJointTrajectory_FeedbackMessage": f"uint8[16] goal_id\n{_TRACKING}",
    "std_msgs/msg/Float64MultiArray": "std_msgs/MultiArrayLayout layout\nfloat64[] data",
    "trajectory_msgs/msg/JointTrajectory": _GOAL,
    "control_msgs/msg/FollowJointTrajectoryActionGoal": _ROS1_GOAL,
}
"""The types that hold commands, the most exact first. Every version of each starts with these fields."""
_JOINT_STATE = (
    "std_msgs/Header header\nstring[] name\nfloat64[] position\nfloat64[] velocity\nfloat64[] effort"
)
_POSITION_COMMANDS = re.compile(r"(?!.*(velocity|effort|torque)).*/commands?")
_MCAP_MAGIC = b"\x89MCAP0\r\n"
_MCAP_FOOTER, _MCAP_DATA_END = 0x02, 0x0F


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").exists() or bool(_storage_files(path))
    return path.suffix in (*STORAGE_SUFFIXES, ".bag", ".active")


def _storage_files(folder: Path) -> list[Path]:
    files = [path for path in folder.iterdir() if path.suffix in STORAGE_SUFFIXES]
    return sorted(files, key=lambda path: natural(path.name))


@cache
def _decoder(fields: str, ros1: bool) -> Callable[[bytes], Any]:
    """For messages that start with ``fields``. The bag need not define them."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    types, kind = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE), "robodyn/msg/Start"
    types.register(get_types_from_msg(fields, kind))
    start: Any = types.get_msgdef(kind)

    def decode(content: bytes) -> Any:
        # The store's own functions refuse a message that goes on past its definition.
        cdr = start.deserialize_cdr_le if content[1] else start.deserialize_cdr_be
        return (start.deserialize_ros1 if ros1 else cdr)(content[0 if ros1 else 4 :], 0, start.cls, types)[0]

    return decode


def _wanted(connections: Sequence[Any], topic: str, commands: bool) -> list[Any]:
    """The joint states, and for ``commands`` the most exact source of those, which may hold states too."""
    named = [c for c in connections if c.topic.strip("/") == topic.strip("/")]
    states = [c for c in connections if c.msgtype == JOINT_STATE]
    if not commands or any(c.msgtype == JOINT_STATE for c in named):
        states = [c for c in states if not topic or c in named]
    topics = {c.topic for c in connections}
    for kind, fields in _COMMANDS.items() if commands and (named or not topic) else ():
        found = [c for c in named if c.msgtype in _COMMANDS] or [
            c
            for c in connections
            # Humble publishes each state twice, and a controller of efforts takes arrays too.
            if not (c.topic.endswith("/state") and f"{c.topic[:-5]}controller_state" in topics)
            and not (c.msgtype.endswith("Array") and not _POSITION_COMMANDS.fullmatch(c.topic))
            and not (named and fields.endswith(_TRACKING))
        ]
        if found := [c for c in found if c.msgtype == kind and c.msgcount]:
            return found + [c for c in states if not (fields.endswith(_TRACKING) or is_command(c.topic))]
    return states


class _Stamped(NamedTuple):
    stamps: Vector
    arrival: Vector
    values: Vector


def read_bag(path: Path, topic: str, commands: bool) -> Source:
    """Joints are matched by name in every message, so their order may change and others may share a topic.

    With ``commands``, what a position controller was sent is read too.
    """
    notes, topics = list[str](), set[str]()
    recorded: dict[tuple[str, str, tuple[str, ...]], array[float]] = defaultdict(lambda: array("d"))
    sent = defaultdict(list)
    for part in _storage_files(path) if path.is_dir() and not (path / "metadata.yaml").exists() else [path]:
        for name, arrival, message in _messages(part, topic, commands, topics, notes):
            if hasattr(message, "trajectory") or len(getattr(message, "data", ())):
                sent[name].append((arrival, getattr(message, "trajectory", None) or message.data))
            elif joints := tuple(getattr(message, "name", ()) or getattr(message, "joint_names", ())):
                field, signals = _signals(message)
                rows = recorded[name, field, joints]
                rows.extend((seconds(message.header.stamp), arrival))
                for values in signals:
                    rows.extend(values.tolist() if len(values) == len(joints) else [np.nan] * len(joints))
            if len(recorded) > MAX_COLUMNS:
                raise LogError(f"{path} has more than {MAX_COLUMNS} different lists of joint names")
    if not recorded:
        if notes:
            raise LogError(
                f"{path} was cut short before its first whole chunk of joint states: record it again"
            )
        raise LogError(
            f"{path} has no JointState messages with joint names {f'on {topic}' if topic else 'at all'};"
            f" its topics are: {listing(sorted(topics)) or 'none'}"
        )
    series = _columns(recorded, notes)
    for name, messages in sent.items():
        try:
            series |= _commands(series, name, messages, notes)
        except (ValueError, IndexError) as cause:
            raise LogError(f"{path}: {name} does not fit the joint states: {one_line(cause)}") from cause
    source = Source(path, {name: each.values for name, each in series.items()}, notes=notes)
    source.stamps = {name: each.stamps for name, each in series.items()}
    return source


def _signals(message: Any) -> tuple[str, tuple[Vector, Vector]]:
    """What a state holds beside the positions, and the values of both."""
    if hasattr(message, "effort"):
        return "effort", (message.position, message.effort)
    points = (
        (message.actual, message.desired)
        if hasattr(message, "actual")
        else (message.feedback, message.reference)
    )
    return "command", (points[0].positions, points[1].positions)


def _columns(recorded: dict[Any, Any], notes: list[str]) -> dict[str, _Stamped]:
    """In the order of arrival. A field that is empty or zero throughout gives way to another topic's."""
    parts = defaultdict(list)
    for (topic, field, joints), rows in recorded.items():
        stamps, arrival, *values = np.frombuffer(rows).reshape(-1, 2 + 2 * len(joints)).T
        if np.mean(stamps == 0) > 0.5 or np.sum(stamps[1:] == stamps[0]) > len(stamps) / 2:
            notes.append(f"the messages of {topic} are not stamped, so their times of arrival are used")
            stamps = arrival
        stamps[1:][stamps[1:] == 0] = np.nan
        for (signal, joint), own in zip(product(("position", field), joints), values, strict=True):
            parts[topic, joint.replace("/", "|"), signal].append((stamps, arrival, own))
    filled = {name for name, own in parts.items() if any((np.abs(part[2]) > 0).any() for part in own)}
    available, series = {name[1:] for name in filled}, {}
    for name in (name for name in parts if name in filled or name[1:] not in available):
        table: Any = parts[name][0]
        if len(parts[name]) > 1:
            table = (merged := np.hstack(parts[name]))[:, merged[1].argsort(kind="stable")]
        series["/".join(name)] = _Stamped(*table)
    return series


def _commands(
    series: dict[str, _Stamped], topic: str, messages: list[tuple[float, Any]], notes: list[str]
) -> dict[str, _Stamped]:
    """On the clock of the states, which under a simulator is not the clock of arrival."""
    states = {name: each for name, each in series.items() if name.endswith("/position")}
    stamps, arrival, _ = max(states.values(), key=lambda each: len(each.stamps))
    time, first = np.unique(stamps[np.isfinite(stamps)], return_index=True)
    arrival = arrival[np.isfinite(stamps)][first]
    sent = np.interp([when for when, _ in messages], np.maximum.accumulate(arrival), time)
    position = np.transpose([np.interp(arrival, each.arrival, each.values) for each in states.values()])
    names, contents = [name.split("/")[-2] for name in states], [content for _, content in messages]
    if isinstance(contents[0], np.ndarray):
        command = held(time, sent, np.array(contents))
        if not (names := [names[joint] for joint in followers(command, position)]):
            raise ValueError("no joints follow it. Give the position controller's topic with --topic")
        notes.append(f"{topic} names no joints, and is followed by {listing(names, 20)}")
    else:
        plain = [name.replace("|", "/") for name in names]
        command = interpolated(time, position, plain, list(zip(sent, contents, strict=True)))
    return {
        f"{topic}/{name}/command": _Stamped(time, arrival, values)
        for name, values in zip(names, command.T, strict=True)
        if np.isfinite(values).any()
    }


def _messages(
    path: Path, topic: str, commands: bool, topics: set[str], notes: list[str]
) -> Iterator[tuple[str, float, Any]]:
    """Each wanted message, after its topic and its time of arrival. The bag's topics go into ``topics``."""
    try:
        from rosbags import rosbag1, rosbag2
    except ImportError as cause:
        raise LogError(f"reading the bag {path} needs: pip install 'rosbags>=0.11'") from cause
    ros1 = path.is_file() and path.suffix not in STORAGE_SUFFIXES
    try:
        with (
            TemporaryDirectory() as folder,
            rosbag1.Reader(path) if ros1 else rosbag2.Reader(_closed(path, Path(folder), notes)) as reader,
        ):
            topics |= {connection.topic for connection in reader.connections}
            wanted = _wanted(reader.connections, topic, commands)
            check_length(path, max((connection.msgcount for connection in wanted), default=0))
            for connection, arrival, content in reader.messages(wanted) if wanted else ():
                fields = _COMMANDS.get(connection.msgtype, _JOINT_STATE)
                message = _decoder(fields, ros1)(content)
                if fields.endswith(_TRACKING) and not len(message.feedback.positions):
                    with suppress(ValueError, struct.error):  # Other versions end before those fields.
                        message = _decoder(fields + _HUMBLE, ros1)(content)
                yield connection.topic, 1e-9 * arrival, message
    except LogError:
        raise
    except Exception as cause:  # Each storage library raises its own kinds for a damaged file.
        remedy = "rosbag reindex" if ros1 else "ros2 bag reindex, or give its .mcap or .db3 file"
        raise LogError(f"cannot read the bag {path} ({one_line(cause)}); try {remedy}") from cause


def _closed(path: Path, folder: Path, notes: list[str]) -> Path:
    """The MCAP file of a recorder that was killed has no footer: copy its whole records and add one."""
    if path.suffix != ".mcap" or path.is_dir():
        return path
    content = np.memmap(path, mode="r").data
    start = end = len(_MCAP_MAGIC)
    if content[:start] != _MCAP_MAGIC or content[-start:] == _MCAP_MAGIC:
        return path
    record = struct.Struct("<BQ")
    while end + record.size <= len(content):
        kind, length = record.unpack_from(content, end)
        if kind in (0, _MCAP_FOOTER, _MCAP_DATA_END) or end + record.size + length > len(content):
            break
        end += record.size + length
    with (folder / path.name).open("wb") as copy:
        copy.writelines([content[:end], struct.pack("<BQQQI", _MCAP_FOOTER, 20, 0, 0, 0), _MCAP_MAGIC])
    notes.append("the recording was cut short; read up to its last whole chunk")
    return folder / path.name
