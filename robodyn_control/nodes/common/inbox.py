"""A subscription that is read beneath the executor. This is the only file that uses rclpy's bindings.

The executor builds a wait set of all of a node's entities, a task and a coroutine for every message, which
costs more than any control law. Here one wait set holds one subscription, and is made once.
"""

import gc
import sys
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation as bindings
from rclpy.node import Node
from rclpy.qos import QoSProfile

SWITCH_INTERVAL = 5e-5
"""Seconds that another thread keeps the interpreter from the loop. Python's default is five periods."""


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


def prepare_loop() -> None:
    """Keep the interpreter from stalling a loop. Call it once everything is built."""
    sys.setswitchinterval(SWITCH_INTERVAL)
    # A full collection walks every object that the imports made, for tens of milliseconds.
    gc.collect()
    gc.freeze()
