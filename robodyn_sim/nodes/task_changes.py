"""A running task's payloads and pushes, for a node that holds a plant."""

from collections import deque
from typing import Any

from rclpy.node import Node
from std_msgs.msg import String

from robodyn_control.nodes.common.messages import LATCHED
from robodyn_control.nodes.common.task_messages import TASK_TOPIC, read_schedule
from robodyn_sim.plant import Plant


class TaskChanges:
    """Listens to the trajectory node. Call ``apply`` before each step of the plant."""

    def __init__(self, node: Node) -> None:
        self._pending: deque[tuple[float, dict[str, Any]]] = deque()
        self._pushes = False
        node.create_subscription(String, TASK_TOPIC, self._on_schedule, LATCHED)

    def apply(self, plant: Plant, time: float) -> None:
        """Make the changes that are due at ``time``, on the states' clock."""
        pending = self._pending
        while pending and pending[0][0] < time + plant.period / 2:
            plant.set_parameters(pending.popleft()[1])

    def _on_schedule(self, message: String) -> None:
        """A task that is cut short leaves its payload on the arm, but stops pushing."""
        changes = read_schedule(message).changes
        self._pending = deque([(0.0, {"plant.push": [0.0, 0.0, 0.0]})] * self._pushes + changes)
        self._pushes = any("plant.push" in change for _, change in changes)
