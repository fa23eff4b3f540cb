"""The loop's two messages as CDR bytes. Building Python messages would cost more than most laws do."""

import struct
from collections.abc import Sequence

import numpy as np
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from robodyn_control.arrays import Vector

# Four bytes name the encoding, and alignment counts from their end. A header starts with its stamp.
_ENCODING = serialize_message(JointState())[:2]
_BODY, _AFTER_STAMP = 4, 12
_STAMP, _COUNT = struct.Struct("=iI"), struct.Struct("=I")
_NOTHING = np.zeros(0)


class StateReader:
    """Reads a ``JointState``. The names are decoded only when their bytes change."""

    def __init__(self) -> None:
        self._names: tuple[str, ...] = ()
        self._known = b""
        self.stamp = bytes(_STAMP.size)
        """Of the last state, as it was sent."""

    def read(self, data: bytes) -> tuple[float, tuple[str, ...], Vector, Vector, Vector] | None:
        """Time, names, position, velocity and effort; None if the bytes are cut short."""
        try:
            if not data.startswith(_ENCODING):  # Another byte order, or another version of CDR.
                data = serialize_message(deserialize_message(data, JointState))
            if not (self._known and data.startswith(self._known, _AFTER_STAMP)):
                self._read_names(data)
            at, fields = _AFTER_STAMP + len(self._known), []
            for _ in range(3):
                (count,) = _COUNT.unpack_from(data, at)
                at += 4
                if count:
                    at += (_BODY - at) % 8
                fields.append(np.frombuffer(data, float, count, at) if count else _NOTHING)
                at += 8 * count
        except (struct.error, ValueError, RuntimeError):
            return None
        self.stamp = data[_BODY:_AFTER_STAMP]
        seconds, nanoseconds = _STAMP.unpack(self.stamp)
        return seconds + nanoseconds * 1e-9, self._names, fields[0], fields[1], fields[2]

    def _read_names(self, data: bytes) -> None:
        _, at = _read_text(data, _AFTER_STAMP)
        (count,), at, names = _COUNT.unpack_from(data, at), at + 4, []
        for _ in range(count):
            name, at = _read_text(data, at)
            names.append(name)
        self._names, self._known = tuple(names), data[_AFTER_STAMP:at]


class CommandWriter:
    """Writes a ``JointState`` with names and efforts or, if ``order`` lists the joints, a bare array."""

    def __init__(self, joint_names: Sequence[str], order: Sequence[str] = ()) -> None:
        marks = np.pi + np.arange(len(joint_names))
        self._order = np.array([joint_names.index(name) for name in order]) if order else None
        if order:
            message = Float64MultiArray(data=marks.tolist())
        else:
            message = JointState(name=joint_names, effort=marks.tolist())
        self.kind = type(message)
        head, _, self._tail = serialize_message(message).rpartition(marks.tobytes())
        self._head, self._encoding, self._middle = head, head[:_BODY], head[_AFTER_STAMP:]

    def write(self, stamp: bytes, effort: Vector) -> bytes:
        if self._order is None:
            return b"".join((self._encoding, stamp, self._middle, effort.tobytes(), self._tail))
        return self._head + effort[self._order].tobytes() + self._tail


def _read_text(data: bytes, at: int) -> tuple[str, int]:
    """A string, and where the next count begins. Its length includes a final zero."""
    (length,) = _COUNT.unpack_from(data, at)
    end = at + 4 + length
    return data[at + 4 : end - 1].decode(errors="replace"), end + -end % 4
