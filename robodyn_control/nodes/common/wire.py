"""The messages of every cycle as CDR bytes. Building Python messages would cost more than most laws do."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.arrays import Vector
from robodyn_control.modes import State

# Four bytes name the encoding, and alignment counts from their end. A header starts with its stamp.
_ENCODING = serialize_message(JointState())[:2]
_STAMP, _COUNT = struct.Struct("=iI"), struct.Struct("=I")
_BODY = 4
_AFTER_STAMP = _BODY + _STAMP.size
_NOTHING = np.zeros(0)
_CUT_SHORT = (struct.error, ValueError, RuntimeError)


class _Reader:
    """Of a message that begins with a header and joint names. Those are decoded only when they change."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._names: tuple[str, ...] = ()
        self._known = b""
        self.stamp = bytes(_STAMP.size)
        """Of the last message, as it was sent."""

    def _open(self, data: bytes) -> tuple[bytes, int]:
        """The bytes in this computer's encoding, and where the names end."""
        if not data.startswith(_ENCODING):  # Another byte order, or another version of CDR.
            data = serialize_message(deserialize_message(data, self._kind))
        if not (self._known and data.startswith(self._known, _AFTER_STAMP)):
            self._names, at = _read_texts(data, _read_text(data, _AFTER_STAMP)[1])
            self._known = data[_AFTER_STAMP:at]
        return data, _AFTER_STAMP + len(self._known)

    def _time(self, data: bytes) -> float:
        self.stamp = data[_BODY:_AFTER_STAMP]
        seconds, nanoseconds = _STAMP.unpack(self.stamp)
        return seconds + nanoseconds * 1e-9


class StateReader(_Reader):
    """Reads a ``JointState``."""

    def __init__(self) -> None:
        super().__init__(JointState)

    def read(self, data: bytes) -> tuple[float, tuple[str, ...], Vector, Vector, Vector] | None:
        """Time, names, position, velocity and effort; None if the bytes are cut short."""
        try:
            data, at = self._open(data)
            (position, velocity, effort), _ = _read_arrays(data, at, (1, 1, 1))
        except _CUT_SHORT:
            return None
        return self._time(data), self._names, position, velocity, effort


class StockReader(_Reader):
    """Reads a ``JointTrajectoryControllerState``, or the simulator's ``JointTrajectory`` of two points."""

    def read(self, data: bytes) -> tuple[tuple[str, ...], State] | None:
        """The names, and a state in their order; None if the bytes are cut short.

        An array that is not reported is empty. The effort is the real controller's command, or the simulated
        one's measurement.
        """
        try:
            data, at = self._open(data)
            if self._kind is JointTrajectory:
                ((q, v, _, effort), reference), _ = _read_points(data, at + _COUNT.size, 2)
                return self._names, State(self._time(data), q, v, effort, reference[0])
            (reference, (q, v, _, _), _, output), at = _read_points(data, at, 4)
            scaling = 0.0
            if hasattr(self._kind, "speed_scaling_factor"):
                # It follows the joints of several degrees of freedom: transforms and two twists.
                _, at = _read_points(data, _read_texts(data, at)[1], 4, (7, 6, 6))
                (scaling,) = struct.unpack_from("=d", data, at + (_BODY - at) % 8)
        except _CUT_SHORT:
            return None
        # A controller that does not report its scaling leaves it at 0. A true 0 shows in the reference.
        facts = scaling or 1.0, not len(output[0])
        return self._names, State(self._time(data), q, v, output[3], reference[0], *facts)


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


def _read_texts(data: bytes, at: int) -> tuple[tuple[str, ...], int]:
    (count,), at, texts = _COUNT.unpack_from(data, at), at + _COUNT.size, []
    for _ in range(count):
        text, at = _read_text(data, at)
        texts.append(text)
    return tuple(texts), at


def _read_arrays(data: bytes, at: int, widths: Sequence[int]) -> tuple[list[Vector], int]:
    """Sequences whose entries have ``widths`` doubles, and where they end. An empty one has no padding."""
    arrays = []
    for width in widths:
        count = width * _COUNT.unpack_from(data, at)[0]
        at += _COUNT.size
        if count:
            at += (_BODY - at) % 8
        arrays.append(np.frombuffer(data, float, count, at) if count else _NOTHING)
        at += 8 * count
    return arrays, at


def _read_points(
    data: bytes, at: int, count: int, widths: Sequence[int] = (1, 1, 1, 1)
) -> tuple[list[list[Vector]], int]:
    """Trajectory points: by default their positions, velocities, accelerations and efforts."""
    points = []
    for _ in range(count):
        arrays, at = _read_arrays(data, at, widths)
        points.append(arrays)
        at += _STAMP.size  # Its time_from_start.
    return points, at
