"""The joint or controller states in ROS 1 and ROS 2 bags, as columns ``<topic>/<joint>/<field>``."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import LogError, one_line
from robodyn_control.learning.logs.names import natural
from robodyn_control.learning.logs.source import MAX_COLUMNS, Source, listing

JOINT_STATE = "sensor_msgs/msg/JointState"
CONTROLLER_STATE = "control_msgs/msg/JointTrajectoryControllerState"
STORAGE_SUFFIXES = (".mcap", ".db3")
_CONTROLLER_STATE_START = """std_msgs/Header header
string[] joint_names
trajectory_msgs/JointTrajectoryPoint reference
trajectory_msgs/JointTrajectoryPoint feedback"""
"""Every version of that message starts so, whatever it calls the two points. The rest differs."""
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


def _decoder(kind: str, ros1: bool) -> Callable[[bytes], tuple[Any, ...]]:
    """From a message to its stamp, its joints' names and its two signals. The bag need not define it."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    decode = types.deserialize_ros1 if ros1 else types.deserialize_cdr

    def joint_state(content: bytes) -> tuple[Any, ...]:
        state: Any = decode(content, kind)
        return state.header.stamp, state.name, state.position, state.effort

    if kind == JOINT_STATE:
        return joint_state
    types.register(get_types_from_msg(_CONTROLLER_STATE_START, kind))
    start: Any = types.get_msgdef(kind)

    def controller_state(content: bytes) -> tuple[Any, ...]:
        # The store's own functions refuse a message that goes on past its definition.
        cdr = start.deserialize_cdr_le if content[1] else start.deserialize_cdr_be
        state, _ = (start.deserialize_ros1 if ros1 else cdr)(content[0 if ros1 else 4 :], 0, start.cls, types)
        return state.header.stamp, state.joint_names, state.feedback.positions, state.reference.positions

    return controller_state


class BagSource(Source):
    """Joints are matched by name in every message, so their order may change and others may share a topic.

    With ``commands``, a trajectory controller's states are read in place of JointState, if there are any.
    """

    def __init__(self, path: Path, topic: str, notes: list[str], commands: bool = False) -> None:
        self.path = path
        self._commands = commands
        self._fields: dict[str, tuple[str, str]] = {}
        self._topics: set[str] = set()
        self._rows: dict[tuple[str, tuple[str, ...]], array[float]] = defaultdict(lambda: array("d"))
        self._notes = notes
        bare = path.is_dir() and not (path / "metadata.yaml").exists()
        for part in _storage_files(path) if bare else [path]:
            with TemporaryDirectory() as folder:
                self._collect(self._closed(part, Path(folder)), topic)
        if not self._rows:
            if notes:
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
        self.columns = list(self._places)
        self._clocks: dict[tuple[int, ...], Vector] = {}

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
        self._notes.append("the recording was cut short; read up to its last whole chunk")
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
                allowed = [c for c in reader.connections if topic.strip("/") in ("", c.topic.strip("/"))]
                controlled = self._commands and any(c.msgtype == CONTROLLER_STATE for c in allowed)
                kind = CONTROLLER_STATE if controlled else JOINT_STATE
                wanted = [connection for connection in allowed if connection.msgtype == kind]
                self._fields |= {c.topic: ("position", "command" if controlled else "effort") for c in wanted}
                self.check_length(max((connection.msgcount for connection in wanted), default=0))
                decode = _decoder(kind, ros1)
                for connection, arrival, content in reader.messages(wanted) if wanted else ():
                    self._add(connection.topic, arrival, *decode(content))
        except LogError:
            raise
        except Exception as cause:  # Each storage library raises its own kinds for a damaged file.
            remedy = "rosbag reindex" if ros1 else "ros2 bag reindex, or give its .mcap or .db3 file"
            raise LogError(f"cannot read the bag {self.path} ({one_line(cause)}); try {remedy}") from cause

    def _add(self, topic: str, arrival: int, stamp: Any, names: list[str], *signals: Vector) -> None:
        if not names:
            return
        rows = self._rows[topic, tuple(names)]
        if len(self._rows) > MAX_COLUMNS:
            raise LogError(f"{self.path} has more than {MAX_COLUMNS} different lists of joint names")
        rows.append(stamp.sec + 1e-9 * stamp.nanosec)
        rows.append(1e-9 * arrival)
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
                self._notes.append("the messages are not stamped, so their times of arrival are used")
                stamps = self._gather(column, 1).copy()
            stamps[1:][stamps[1:] == 0] = np.nan
            self._clocks[tables] = stamps
        return self._clocks[tables]
