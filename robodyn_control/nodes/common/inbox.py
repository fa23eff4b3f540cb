"""A loop's messages, read beneath the executor and as CDR bytes. Only this file uses rclpy's bindings.

The executor builds a wait set of all of a node's entities, a task and a coroutine for every message, and
then a Python message. Each of the two costs more than most control laws do.
"""

import gc
import struct
import sys
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation as bindings
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.arrays import Vector
from robodyn_control.modes import State
from robodyn_control.nodes.common.messages import ALL_STATES

SWITCH_INTERVAL = 5e-5
"""Seconds that another thread keeps the interpreter from the loop. Python's default is five periods."""
MAX_AGE = 0.02
"""Seconds by which the stamps of one state's parts may differ."""

# Four bytes name the encoding, and alignment counts from their end. A header starts with its stamp.
_ENCODING = serialize_message(JointState())[:2]
_STAMP, _COUNT = struct.Struct("=iI"), struct.Struct("=I")
_BODY = 4
_AFTER_STAMP = _BODY + _STAMP.size


class _HiddenFromExecutor(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class Inbox:
    """One thread takes the messages, while the executor serves the rest of the node in another.

    ``raw`` ones come as their CDR bytes.
    """

    def __init__(self, node: Node, kind: type, topic: str, qos: QoSProfile, raw: bool = False) -> None:
        subscription = node.create_subscription(
            kind, topic, lambda message: None, qos, callback_group=_HiddenFromExecutor()
        )
        self.topic: str = subscription.topic_name
        self._kind, self._raw = kind, raw
        self._handle = subscription.handle
        self._wait_set = bindings.WaitSet(2, 0, 0, 0, 0, 0, node.context.handle)

    def take(self, timeout: float = 0.0, other: "Inbox | None" = None) -> tuple[Any, int] | None:
        """The oldest message and when it arrived, as by ``time.time_ns``.

        None after ``timeout`` seconds, or as soon as the ``other`` has a message.
        """
        if timeout > 0:
            self._wait_set.clear_entities()
            self._wait_set.add_subscription(self._handle)
            if other:
                self._wait_set.add_subscription(other._handle)
            self._wait_set.wait(int(timeout * 1e9))
        taken = self._handle.take_message(self._kind, self._raw)
        return taken and (taken[0], taken[1]["received_timestamp"])

    def drain(self) -> list[tuple[Any, int]]:
        """What ``take`` gives for all the messages that wait."""
        return list(islice(iter(self.take, None), ALL_STATES.depth))


class StateReader:
    """Makes whole states, in the robot's order, of the bytes of one ``kind`` of message.

    That is ``JointState``, ``JointTrajectoryControllerState``, whose effort is the controller's command, or
    the simulated controller's ``JointTrajectory``, whose two points are the measurement and the reference.
    Joints may come in any order, among others, or split over several messages. No position is used twice.

    Attributes:
        stamp: Of the last message, as it was sent.
    """

    def __init__(self, joint_names: Sequence[str], kind: Any = JointState) -> None:
        self._joint_names, self._kind, self.stamp = list(joint_names), kind, bytes(_STAMP.size)
        self._names: list[str] = []
        self._known = b""
        """The bytes from the stamp to the names' end. They are decoded only when they change."""
        self._stamps = np.full(len(joint_names), np.nan)
        self._parts = np.full((3, len(joint_names)), np.nan)
        self._in_step = True

    def read(self, data: bytes) -> State | None:
        """The state that this message completes, if any. One that is cut short completes none."""
        try:
            if not data.startswith(_ENCODING):  # Another byte order, or another version of CDR.
                data = serialize_message(deserialize_message(data, self._kind))
            if not (self._known and data.startswith(self._known, _AFTER_STAMP)):
                self._read_names(data)
            fields = self._fields(data, _AFTER_STAMP + len(self._known))
        except (struct.error, ValueError, RuntimeError):
            return None
        self.stamp = data[_BODY:_AFTER_STAMP]
        seconds, nanoseconds = _STAMP.unpack(self.stamp)
        time = seconds + nanoseconds * 1e-9
        if fields[0] is None or not self._joints:
            return None
        if self._names != self._joint_names:
            fields[:4] = [None if values is None else values[self._places] for values in fields[:4]]
        return State(time, *fields) if len(self._joints) == len(self._stamps) else self._merge(time, fields)

    def missing(self) -> list[str]:
        """The joints that the parts so far lack; all, once the states have stopped."""
        lacking = [
            name for name, stamp in zip(self._joint_names, self._stamps, strict=True) if np.isnan(stamp)
        ]
        return lacking or list(self._joint_names)

    def _read_names(self, data: bytes) -> None:
        """Find the joints that the message lists exactly once, and their places there."""
        names, at = _read_texts(data, _read_text(data, _AFTER_STAMP)[1])
        self._names, self._known = names, data[_AFTER_STAMP:at]
        self._joints = [joint for joint, name in enumerate(self._joint_names) if names.count(name) == 1]
        self._places = [names.index(self._joint_names[joint]) for joint in self._joints]

    def _merge(self, time: float, fields: list[Any]) -> State | None:
        """Add a part. The state has a velocity and an effort only if every part does."""
        self._stamps[self._joints] = time
        for row, values in zip(self._parts, fields, strict=False):
            row[self._joints] = np.nan if values is None else values
        self._stamps[np.abs(self._stamps - time) > MAX_AGE] = np.nan
        if np.isnan(self._stamps).any():
            return None
        was_in_step, self._in_step = self._in_step, bool(np.all(self._stamps == time))
        if was_in_step and not self._in_step:
            # Parts that share their stamps have lost one. Merging now would pair them wrongly for ever.
            self._stamps[self._stamps != time] = np.nan
            return None
        self._stamps[:] = np.nan
        q, v, u = self._parts.copy()
        return State(time, q, None if np.isnan(v).any() else v, None if np.isnan(u).any() else u)

    def _fields(self, data: bytes, at: int) -> list[Any]:
        """The fields of a ``State`` after its time."""
        if self._kind is JointState:
            return self._arrays(data, at, (1, 1, 1))[0]
        facts: list[Any] = []
        widths = 1, 1, 1, 1  # Positions, velocities, accelerations and efforts.
        if self._kind is JointTrajectory:
            ((q, v, _, effort), (reference, *_)), _ = self._points(data, at + _COUNT.size, 2, widths)
        else:
            ((reference, *_), (q, v, *_), _, (commanded, *_, effort)), at = self._points(data, at, 4, widths)
            scaling = 0.0
            if hasattr(self._kind, "speed_scaling_factor"):
                # It follows the joints of several degrees of freedom: transforms and two twists.
                _, at = self._points(data, _read_texts(data, at)[1], 4, (7, 6, 6))
                (scaling,) = struct.unpack_from("=d", data, at + (_BODY - at) % 8)
            # A controller that does not report its scaling leaves it at 0. A true 0 shows in the reference.
            facts = [scaling or 1.0, commanded is None]
        return [None if reference is None else q, v, effort, reference, *facts]

    def _points(self, data: bytes, at: int, count: int, widths: Sequence[int]) -> tuple[Any, int]:
        """The ``_arrays`` of each of several trajectory points, and their end."""
        points = []
        for _ in range(count):
            arrays, at = self._arrays(data, at, widths)
            points.append(arrays)
            at += _STAMP.size  # Its time_from_start.
        return points, at

    def _arrays(self, data: bytes, at: int, widths: Sequence[int]) -> tuple[list[Any], int]:
        """Sequences whose entries have ``widths`` doubles, and their end. None unless one for each name."""
        arrays, size = [], len(self._names)
        for width in widths:
            count = width * _COUNT.unpack_from(data, at)[0]
            at += _COUNT.size
            if count:  # An empty one has no padding.
                at += (_BODY - at) % 8
            arrays.append(np.frombuffer(data, float, count, at) if 0 < count == size else None)
            at += 8 * count
        return arrays, at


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


def prepare_loop() -> None:
    """Keep the interpreter from stalling a loop. Call it once everything is built."""
    sys.setswitchinterval(SWITCH_INTERVAL)
    # A full collection walks every object that the imports made, for tens of milliseconds.
    gc.collect()
    gc.freeze()


def _read_text(data: bytes, at: int) -> tuple[str, int]:
    """A string, and where the next count begins. Its length includes a final zero."""
    (length,) = _COUNT.unpack_from(data, at)
    end = at + 4 + length
    return data[at + 4 : end - 1].decode(errors="replace"), end + -end % 4


def _read_texts(data: bytes, at: int) -> tuple[list[str], int]:
    (count,), at, texts = _COUNT.unpack_from(data, at), at + _COUNT.size, []
    for _ in range(count):
        text, at = _read_text(data, at)
        texts.append(text)
    return texts, at
