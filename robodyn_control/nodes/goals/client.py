"""A driver's FollowJointTrajectory server, as the relay sees it. Importing this needs ``control_msgs``."""

import time
from functools import partial

from action_msgs.msg import GoalStatus
from control_msgs.action import FollowJointTrajectory
from control_msgs.msg import JointTolerance
from rclpy.action import ActionClient
from rclpy.action.client import ClientGoalHandle
from rclpy.node import Node
from rclpy.task import Future

from robodyn_control.arrays import Vector
from robodyn_control.modes import Points
from robodyn_control.nodes.common.messages import to_duration, write_trajectory
from robodyn_control.nodes.goals.driver import WIDE
from robodyn_control.nodes.goals.relay import Relay
from robodyn_control.trajectories.goal import Outcome
from robodyn_control.trajectories.waypoints import Code

_AWAITED = 20
"""Results of replaced goals that may still come."""


class ActionPort:
    """rclpy's action client is not safe across threads, so all is handed to the executor's."""

    relay: Relay

    def __init__(self, node: Node, action: str) -> None:
        self._node, self._action = node, action
        self._client = ActionClient(node, FollowJointTrajectory, action)
        self._sent = self._cancelled = 0
        """Numbers of goals: the last of each kind."""
        self._running: tuple[int, ClientGoalHandle, Future] | None = None
        self._replaced: list[Future] = []

    def obstacle(self) -> str:
        return "" if self._client.server_is_ready() else f"nothing serves {self._action}"

    def send(self, number: int, names: list[str], stamp: float, points: Points, tolerance: Vector) -> None:
        bounds = zip(names, tolerance.tolist(), strict=True)
        message = FollowJointTrajectory.Goal(
            trajectory=write_trajectory(names, stamp, points),
            path_tolerance=[JointTolerance(name=name, position=bound) for name, bound in bounds],
            goal_tolerance=[JointTolerance(name=name, position=WIDE, velocity=WIDE) for name in names],
            goal_time_tolerance=to_duration(WIDE),
        )
        self._sent = number
        self._node.executor.create_task(self._send, number, message)

    def cancel(self) -> None:
        self._cancelled = self._sent
        self._node.executor.create_task(self._cancel)

    def _send(self, number: int, message: FollowJointTrajectory.Goal) -> None:
        if (wait := self.relay.clearance(number)) is not None:
            time.sleep(wait)
            self._client.send_goal_async(message).add_done_callback(partial(self._on_answer, number))

    def _cancel(self) -> None:
        if self._running and self._running[0] <= self._cancelled:
            self._running[1].cancel_goal_async()
            self._forget()

    def _on_answer(self, number: int, answer: Future) -> None:
        if not (handle := answer.result()).accepted:
            reason = f"{self._action} rejected the goal: its log says why"
            self.relay.ended(number, Outcome(Code.INVALID_GOAL, reason))
        elif not self._running or number > self._running[0]:
            self._forget()
            result = handle.get_result_async()
            result.add_done_callback(partial(self._on_result, number))
            self._running = number, handle, result
            self.relay.accepted(number)
            self._cancel()

    def _on_result(self, number: int, answer: Future) -> None:
        if not (self._running and self._running[0] == number):
            return
        self._running, response = None, answer.result()
        failure = None
        if response.status != GoalStatus.STATUS_SUCCEEDED:
            verb = "was cancelled at" if response.status == GoalStatus.STATUS_CANCELED else "was aborted by"
            reason = f"the goal {verb} the driver: {response.result.error_string or 'no reason given'}"
            failure = Outcome(response.result.error_code, reason)
        self.relay.ended(number, failure)

    def _forget(self) -> None:
        """Some drivers never send a replaced goal's result. rclpy warns of one that comes unawaited."""
        if self._running:
            self._replaced.append(self._running[2])
            self._running = None
        while len(self._replaced) > _AWAITED:
            self._replaced.pop(0).cancel()
