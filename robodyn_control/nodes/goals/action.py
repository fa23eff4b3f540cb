"""Both ends of FollowJointTrajectory: robodyn's server, and a driver's. This needs ``control_msgs``."""

import time
from functools import partial
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from control_msgs.action import FollowJointTrajectory
from control_msgs.msg import JointTolerance
from rclpy.action import ActionClient, ActionServer, CancelResponse
from rclpy.action.client import ClientGoalHandle
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from robodyn_control.arrays import Vector
from robodyn_control.modes import Points
from robodyn_control.nodes.common import messages
from robodyn_control.nodes.common.node import RobotNode
from robodyn_control.nodes.goals.driver import WIDE, Driver
from robodyn_control.nodes.goals.executor import Executor
from robodyn_control.trajectories.goal import Goal, Outcome, Progress
from robodyn_control.trajectories.waypoints import Code, Refusal

_CANCELLED = Outcome(Code.SUCCESSFUL, "cancelled")
_AWAITED = 20
"""Results of replaced goals that may still come."""


class GoalServer:
    """Accepts every goal, and aborts a bad one at once: a rejection could carry no code and no reason."""

    def __init__(self, node: RobotNode, goals: Executor) -> None:
        self._node, self._goals = node, goals
        self._running: ServerGoalHandle | None = None
        self._goal: Goal
        self._server = ActionServer(
            node,
            FollowJointTrajectory,
            messages.GOALS,
            self._execute,
            cancel_callback=self._cancel,
            callback_group=ReentrantCallbackGroup(),
            result_timeout=60,
        )

    def send_feedback(self, progress: Progress) -> None:
        """In the goal's own joint order. As in joint_trajectory_controller, error is desired minus actual."""
        if self._running is None or not self._running.is_active:
            return
        names = self._goal.joint_names
        columns = [self._node.robot.joint_names.index(name) for name in names]
        desired = np.array(progress.reference)[:, columns]
        actual = np.array([progress.position, progress.velocity])[:, columns]
        feedback = FollowJointTrajectory.Feedback(joint_names=names)
        feedback.header.stamp = messages.to_stamp(progress.time)
        elapsed = messages.to_duration(progress.time - self._goal.start)
        points = feedback.desired, feedback.actual, feedback.error
        for point, rows in zip(points, (desired, actual, desired[:2] - actual), strict=True):
            point.positions, point.velocities = map(messages.doubles, rows[:2])
            point.time_from_start = elapsed
        feedback.desired.accelerations = messages.doubles(desired[2])
        self._running.publish_feedback(feedback)

    async def _execute(self, handle: ServerGoalHandle) -> FollowJointTrajectory.Result:
        """A coroutine, so that the one thread goes on to hear cancels, newer goals and the controller."""
        outcome = await self._follow(handle)
        if self._running is handle:
            self._running = None
        if handle.is_cancel_requested:
            handle.canceled()
        elif outcome.code is Code.SUCCESSFUL and not outcome.message:
            handle.succeed()
        else:
            self._node.get_logger().warning(f"goal aborted: {outcome.message}")
            handle.abort()
        return FollowJointTrajectory.Result(error_code=int(outcome.code), error_string=outcome.message)

    async def _follow(self, handle: ServerGoalHandle) -> Outcome:
        if handle.is_cancel_requested:
            return _CANCELLED
        executor = self._node.executor
        finished = Future(executor=executor)
        try:
            goal = self._read(handle.request)
            # As a task, since the outcome may come from another thread while this one sleeps.
            self._goals.start(goal, partial(executor.create_task, finished.set_result))
        except Refusal as refusal:
            return Outcome(refusal.code, str(refusal))
        self._running, self._goal = handle, goal
        return await finished

    def _cancel(self, handle: ServerGoalHandle) -> CancelResponse:
        if handle is self._running:
            self._goals.stop(_CANCELLED)
        return CancelResponse.ACCEPT

    def _read(self, goal: FollowJointTrajectory.Goal) -> Goal:
        if goal.multi_dof_trajectory.points:
            raise Refusal("multi_dof_trajectory is not supported: an arm has no planar or floating joints")
        tolerances = goal.path_tolerance, goal.goal_tolerance, messages.seconds(goal.goal_time_tolerance)
        fields: tuple[Any, ...] = messages.read_trajectory(goal.trajectory) + tolerances
        return Goal(self._node.robot, self._node.values, *fields)


class ActionPort:
    """rclpy's action client is not safe across threads, so all is handed to the executor's."""

    driver: Driver
    answers = True

    def __init__(self, node: RobotNode, action: str) -> None:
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
            trajectory=messages.write_trajectory(names, stamp, points),
            path_tolerance=[JointTolerance(name=name, position=bound) for name, bound in bounds],
            goal_tolerance=[JointTolerance(name=name, position=WIDE, velocity=WIDE) for name in names],
            goal_time_tolerance=messages.to_duration(WIDE),
        )
        self._sent = number
        self._node.executor.create_task(self._send, number, message)

    def cancel(self) -> None:
        self._cancelled = self._sent
        self._node.executor.create_task(self._cancel)

    def _send(self, number: int, message: FollowJointTrajectory.Goal) -> None:
        if (wait := self.driver.clearance(number)) is not None:
            time.sleep(wait)
            self._client.send_goal_async(message).add_done_callback(partial(self._on_answer, number))

    def _cancel(self) -> None:
        if self._running and self._running[0] <= self._cancelled:
            self._running[1].cancel_goal_async()
            self._forget()

    def _on_answer(self, number: int, answer: Future) -> None:
        if not (handle := answer.result()).accepted:
            reason = f"{self._action} rejected the goal: its log says why"
            self.driver.ended(number, Outcome(Code.INVALID_GOAL, reason))
        elif not self._running or number > self._running[0]:
            self._forget()
            result = handle.get_result_async()
            result.add_done_callback(partial(self._on_result, number))
            self._running = number, handle, result
            self.driver.accepted(number)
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
        self.driver.ended(number, failure)

    def _forget(self) -> None:
        """Some drivers never send a replaced goal's result. rclpy warns of one that comes unawaited."""
        if self._running:
            self._replaced.append(self._running[2])
            self._running = None
        while len(self._replaced) > _AWAITED:
            self._replaced.pop(0).cancel()
