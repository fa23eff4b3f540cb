"""The trajectory node: streams a generated path to the controller."""

from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus, GoalStatusArray
from rclpy.qos import qos_profile_action_status_default as ACTION_STATUS
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.errors import RobodynError
from robodyn_control.modes import SERVO_MODES, Points
from robodyn_control.nodes.common.messages import (
    GOALS,
    LATCHED,
    PIECES,
    TASK_TOPIC,
    seconds,
    write_points,
    write_schedule,
)
from robodyn_control.nodes.common.node import RobotNode, run_node
from robodyn_control.nodes.goals.paths import PARAMETERS, PathSender
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories import Trajectory
from robodyn_msgs.msg import ControllerStatus


class TrajectoryNode(RobotNode):
    """The path starts whenever the controller starts afresh. A goal replaces it, and then the arm holds."""

    def __init__(self) -> None:
        super().__init__("trajectory")
        self.declare(PARAMETERS)
        self._sender = PathSender(self.robot, self.values, self._send, self._announce)
        self._epoch: int | None = None
        self._goal_runs = False
        self._tasks = self.create_publisher(String, TASK_TOPIC, LATCHED)
        self._pieces = self.create_publisher(JointTrajectory, PIECES, 10)
        self.create_subscription(ControllerStatus, "controller/status", self._on_status, 1)
        self.create_subscription(GoalStatusArray, f"{GOALS}/_action/status", self._on_goals, ACTION_STATUS)

    def destroy_node(self) -> None:
        self._sender.stop()
        super().destroy_node()

    def change(self, changes: dict[str, Any]) -> None:
        if any(name.startswith("trajectory.") for name in changes):
            if self._goal_runs:
                raise RobodynError("a goal is running: cancel it before changing the path")
            self._sender.change(changes)

    def _send(self, points: Points | None) -> None:
        names = self.robot.joint_names
        self._pieces.publish(write_points(names, points) if points else JointTrajectory(joint_names=names))

    def _announce(self, path: Trajectory | None, origin: float) -> None:
        if self.context.ok():
            self._tasks.publish(write_schedule(path, origin))

    def _on_goals(self, goals: GoalStatusArray) -> None:
        self._goal_runs = any(goal.status == GoalStatus.STATUS_EXECUTING for goal in goals.status_list)

    def _on_status(self, status: ControllerStatus) -> None:
        if status.joint_names != self.robot.joint_names:
            self.get_logger().error(
                f"the controller has the joints {', '.join(status.joint_names)}, and this node"
                f" {', '.join(self.robot.joint_names)}: give both the same robot",
                throttle_duration_sec=10.0,
            )
            return
        if not (status.active and status.position) or status.stopped:
            self._sender.interrupt()
            return
        if status.epoch != self._epoch:
            # In position mode a driver's abort begins an epoch too, and so does a node that comes back.
            restarts = status.mode not in SERVO_MODES or self._epoch is None
            self._epoch = status.epoch
            self._sender.restart(restarts)
        reference = [status.reference_position, status.reference_velocity, status.reference_acceleration]
        now, known = seconds(status.header.stamp), seconds(status.trajectory_end)
        # A goal that is refused counts as executing too, for a moment.
        if self._goal_runs and not self._sender.ends_at(known):
            self._sender.leave()
        try:
            self._sender.update(now, Setpoint(*np.array(reference)), known, status.mode)
        except RobodynError as error:
            self.get_logger().error(f"holding still: {error}")


def main() -> None:
    run_node(TrajectoryNode)
