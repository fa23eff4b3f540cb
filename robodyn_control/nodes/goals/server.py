"""The FollowJointTrajectory action. Importing this needs ``control_msgs``."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from control_msgs.action import FollowJointTrajectory
from control_msgs.msg import JointTolerance
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectoryPoint

from robodyn_control.nodes.common.messages import (
    GOALS,
    doubles,
    read_trajectory,
    seconds,
    to_duration,
    to_stamp,
)
from robodyn_control.nodes.common.node import RobotNode
from robodyn_control.nodes.goals.executor import Executor
from robodyn_control.trajectories.goal import Goal, Outcome, Progress, Tolerance
from robodyn_control.trajectories.waypoints import Code, Refusal

_CANCELLED = Outcome(Code.SUCCESSFUL, "cancelled")


class GoalServer:
    """Accepts every goal, and aborts a bad one at once: a rejection could carry no code and no reason."""

    def __init__(self, node: RobotNode, goals: Executor) -> None:
        self._node, self._goals = node, goals
        self._running: ServerGoalHandle | None = None
        self._goal: Goal
        self._server = ActionServer(
            node,
            FollowJointTrajectory,
            GOALS,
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
        feedback.header.stamp = to_stamp(progress.time)
        feedback.desired, feedback.actual, feedback.error = (
            JointTrajectoryPoint(
                time_from_start=to_duration(progress.time - self._goal.start),
                **dict(zip(("positions", "velocities", "accelerations"), map(doubles, rows), strict=False)),
            )
            for rows in (desired, actual, desired[:2] - actual)
        )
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
        tolerances = map(_read_tolerances, (goal.path_tolerance, goal.goal_tolerance))
        fields: list[Any] = [
            *read_trajectory(goal.trajectory),
            *tolerances,
            seconds(goal.goal_time_tolerance),
        ]
        return Goal(self._node.robot, self._node.values, *fields)


def _read_tolerances(tolerances: Sequence[JointTolerance]) -> list[Tolerance]:
    return [Tolerance(tolerance.name, tolerance.position, tolerance.velocity) for tolerance in tolerances]
