"""The joint or controller states in ROS 1 and ROS 2 bags, as columns ``<topic>/<joint>/<field>``."""

import re
import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix, Vector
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
_CLOCKS = 2
"""Each stored row starts with the header's stamp and the time of arrival."""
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
            return (
                found
                if fields.endswith(_TRACKING)
                else found + [c for c in states if not is_command(c.topic)]
            )
    return states


class BagSource(Source):
    """Joints are matched by name in every message, so their order may change and others may share a topic.

    With ``commands``, what a position controller was sent is read too.
    """

    def __init__(self, path: Path, topic: str, commands: bool = False) -> None:
        super().__init__(path, {})
        self._commands = commands
        self._fields: dict[str, tuple[str, str]] = {}
        self._sent: dict[str, list[tuple[float, Any]]] = defaultdict(list)
        """By topic, the arrays or the goals, each with its time of arrival."""
        self._topics: set[str] = set()
        self._rows: dict[tuple[str, tuple[str, ...]], array[float]] = defaultdict(lambda: array("d"))
        bare = path.is_dir() and not (path / "metadata.yaml").exists()
        for part in _storage_files(path) if bare else [path]:
            with TemporaryDirectory() as folder:
                self._collect(self._closed(part, Path(folder)), topic)
        if not self._rows:
            if self.notes:
                raise LogError(
                    f"{path} was cut short before its first whole chunk of joint states: record it again"
                )
            wanted = f"on {topic}" if topic else "at all"
            raise LogError(
                f"{path} has no JointState messages with joint names {wanted};"
                f" its topics are: {listing(sorted(self._topics)) or 'none'}"
            )
        self._places: dict[str, list[tuple[Matrix, int]]] = defaultdict(list)
        for (name, joints), rows in self._rows.items():
            table = np.frombuffer(rows).reshape(-1, _CLOCKS + 2 * len(joints))
            columns = [
                f"{name}/{joint.replace('/', '|')}/{field}"
                for field in self._fields[name]
                for joint in joints
            ]
            for index, column in enumerate(columns, _CLOCKS):
                self._places[column].append((table, index))
        self._drop_unfilled()
        self._clocks: dict[tuple[int, ...], Vector] = {}
        for name, messages in self._sent.items():
            try:
                self._add_commands(name, messages)
            except (ValueError, IndexError) as cause:
                raise LogError(f"{path}: {name} does not fit the joint states: {one_line(cause)}") from cause
        self.columns = list(self._places)

    def _add_commands(self, topic: str, messages: list[tuple[float, Any]]) -> None:
        """On the clock of the states, which under a simulator is not the clock of arrival."""
        states = [column for column in self._places if column.endswith("/position")]
        clock = max(states, key=lambda column: len(self.stamps(column)))
        time, first = np.unique(self.stamps(clock), return_index=True)
        time, arrival = time[np.isfinite(time)], self._gather(clock, 1)[first[np.isfinite(time)]]
        sent = np.interp([when for when, _ in messages], np.maximum.accumulate(arrival), time)
        position = np.transpose([np.interp(arrival, self._gather(c, 1), self._gather(c)) for c in states])
        names, contents = [column.split("/")[-2] for column in states], [content for _, content in messages]
        if isinstance(contents[0], np.ndarray):
            command = held(time, sent, np.array(contents))
            if not (names := [names[joint] for joint in followers(command, position)]):
                raise ValueError("no joints follow it. Give the position controller's topic with --topic")
            self.notes.append(f"{topic} names no joints, and is followed by {listing(names, 20)}")
        else:
            plain = [name.replace("|", "/") for name in names]
            command = interpolated(time, position, plain, list(zip(sent, contents, strict=True)))
        table = np.column_stack((time, arrival, command))
        for index, name in enumerate(names, _CLOCKS):
            if np.isfinite(table[:, index]).any():
                self._places[f"{topic}/{name}/command"].append((table, index))

    def _closed(self, path: Path, folder: Path) -> Path:
        """The MCAP file of a recorder that was killed has no footer: copy its whole records and add one."""
        if path.suffix != ".mcap" or path.is_dir():
            return path
        size = path.stat().st_size
        with path.open("rb") as file:
            file.seek(max(size - len(_MCAP_MAGIC), 0))
            ending = file.read()
            file.seek(0)
            if ending == _MCAP_MAGIC or file.read(len(_MCAP_MAGIC)) != _MCAP_MAGIC:
                return path
            with (folder / path.name).open("wb") as copy:
                copy.write(_MCAP_MAGIC)
                while len(start := file.read(9)) == 9:
                    kind, length = struct.unpack("<BQ", start)
                    if kind in (0, _MCAP_FOOTER, _MCAP_DATA_END) or length > size - file.tell():
                        break
                    copy.write(start + file.read(length))
                copy.write(struct.pack("<BQQQI", _MCAP_FOOTER, 20, 0, 0, 0) + _MCAP_MAGIC)
        self.notes.append("the recording was cut short; read up to its last whole chunk")
        return folder / path.name

    def _collect(self, path: Path, topic: str) -> None:
        try:
            from rosbags import rosbag1, rosbag2
        except ImportError as cause:
            raise LogError(f"reading the bag {self.path} needs: pip install 'rosbags>=0.11'") from cause
        ros1 = path.is_file() and path.suffix not in STORAGE_SUFFIXES
        try:
            with rosbag1.Reader(path) if ros1 else rosbag2.Reader(path) as reader:
                self._topics |= {connection.topic for connection in reader.connections}
                wanted = _wanted(reader.connections, topic, self._commands)
                check_length(self.path, max((connection.msgcount for connection in wanted), default=0))
                for connection, arrival, content in reader.messages(wanted) if wanted else ():
                    self._take(
                        connection.topic, _COMMANDS.get(connection.msgtype), 1e-9 * arrival, content, ros1
                    )
        except LogError:
            raise
        except Exception as cause:  # Each storage library raises its own kinds for a damaged file.
            remedy = "rosbag reindex" if ros1 else "ros2 bag reindex, or give its .mcap or .db3 file"
            raise LogError(f"cannot read the bag {self.path} ({one_line(cause)}); try {remedy}") from cause

    def _take(self, topic: str, fields: str | None, arrival: float, content: bytes, ros1: bool) -> None:
        message = _decoder(fields or _JOINT_STATE, ros1)(content)
        if fields is None:
            self._fields[topic] = "position", "effort"
            self._add(topic, arrival, message.header.stamp, message.name, message.position, message.effort)
        elif fields.endswith(_TRACKING):
            points = message.feedback, message.reference
            if not len(message.feedback.positions):
                with suppress(ValueError, struct.error):  # Other versions end before those fields.
                    longer = _decoder(fields + _HUMBLE, ros1)(content)
                    points = longer.actual, longer.desired
            self._fields[topic] = "position", "command"
            self._add(
                topic, arrival, message.header.stamp, message.joint_names, *(p.positions for p in points)
            )
        elif fields.endswith(_GOAL) or len(message.data):
            self._sent[topic].append(
                (arrival, message.trajectory if fields.endswith(_GOAL) else message.data)
            )

    def _add(self, topic: str, arrival: float, stamp: Any, names: list[str], *signals: Vector) -> None:
        if not names:
            return
        rows = self._rows[topic, tuple(names)]
        if len(self._rows) > MAX_COLUMNS:
            raise LogError(f"{self.path} has more than {MAX_COLUMNS} different lists of joint names")
        rows.extend((seconds(stamp), arrival))
        for values in signals:
            rows.extend(values.tolist() if len(values) == len(names) else [np.nan] * len(names))

    def _drop_unfilled(self) -> None:
        """A field that is empty or zero throughout gives way to another topic that has it."""
        filled = {
            column
            for column, places in self._places.items()
            if any((np.abs(table[:, index]) > 0).any() for table, index in places)
        }
        available = {tuple(column.split("/")[-2:]) for column in filled}
        for column in self._places.keys() - filled:
            if tuple(column.split("/")[-2:]) in available:
                del self._places[column]

    def _gather(self, column: str, clock: int | None = None) -> Vector:
        """One column, or one of its clocks, in the order of arrival."""
        places = self._places[column]
        parts = [table[:, index if clock is None else clock] for table, index in places]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([table[:, 1] for table, _ in places]), kind="stable")
        return np.concatenate(parts)[order]

    def read(self, columns: Sequence[str]) -> dict[str, Vector]:
        return {column: self._gather(column) for column in columns}

    def stamps(self, column: str) -> Vector:
        """The headers' stamps; the times of arrival only if the messages were not stamped."""
        tables = tuple(id(table) for table, _ in self._places[column])
        if tables not in self._clocks:
            stamps = self._gather(column, 0).copy()
            if np.mean(stamps == stamps[0]) > 0.5 or np.mean(stamps == 0) > 0.5:
                self.notes.append("the messages are not stamped, so their times of arrival are used")
                stamps = self._gather(column, 1).copy()
            stamps[1:][stamps[1:] == 0] = np.nan
            self._clocks[tables] = stamps
        return self._clocks[tables]
