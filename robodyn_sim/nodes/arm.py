"""What the nodes share that hold a plant: its live parameters, and a task's payloads and pushes."""

import json
from collections import deque
from collections.abc import Sequence
from threading import Lock
from typing import Any

import numpy as np
from std_msgs.msg import String

from robodyn_control.arrays import Vector
from robodyn_control.nodes.common.joints import match
from robodyn_control.nodes.common.messages import LATCHED, TASK_TOPIC
from robodyn_control.nodes.common.node import RobotNode
from robodyn_control.parameters import select
from robodyn_sim.plant import PARAMETERS, Plant


class ArmNode(RobotNode):
    """Hold ``lock``, and call ``follow_task``, around each step of ``plant``.

    Attributes:
        scheduled: Whether the trajectory node has told of a path.
    """

    plant: Plant

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.lock = Lock()
        self._pending: deque[tuple[float, dict[str, Any]]] = deque()
        self._pushes = self.scheduled = False
        self.create_subscription(String, TASK_TOPIC, self._on_schedule, LATCHED)

    def change(self, changes: dict[str, Any]) -> None:
        with self.lock:
            self.plant.set_parameters(select(PARAMETERS, changes))

    def ordered(self, names: Sequence[str], values: Sequence[float]) -> Vector | None:
        """A message's values in the robot's order; None unless there is one for each joint."""
        joints, places = match(tuple(self.robot.joint_names), tuple(names))
        return (
            np.asarray(values)[places]
            if len(joints) == self.robot.joints and len(values) == len(names)
            else None
        )

    def follow_task(self, time: float) -> None:
        """Make the changes that are due at ``time``, on the states' clock."""
        pending = self._pending
        while pending and pending[0][0] < time + self.plant.period / 2:
            self.plant.set_parameters(pending.popleft()[1])

    def _on_schedule(self, message: String) -> None:
        """A task that is cut short leaves its payload on the arm, but stops pushing."""
        changes = json.loads(message.data)["changes"]
        self._pending = deque([(0.0, {"plant.push": [0.0, 0.0, 0.0]})] * self._pushes + changes)
        self._pushes, self.scheduled = any("plant.push" in change for _, change in changes), True
