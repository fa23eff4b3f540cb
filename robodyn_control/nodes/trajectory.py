"""The trajectory node: streams a generated path, or a FollowJointTrajectory goal, to the controller."""

from importlib.util import find_spec

import numpy as np
from action_msgs.msg import GoalStatus, GoalStatusArray
from rclpy.node import Node
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.modes import chosen_mode
from robodyn_control.nodes.common.messages import GOALS, LATCHED, seconds
from robodyn_control.nodes.common.parameters import (
    WALL_TIME,
    declare_parameters,
    given_parameters,
    read_robot,
)
from robodyn_control.nodes.common.running import run_node
from robodyn_control.nodes.common.task_messages import TASK_TOPIC, write_schedule
from robodyn_control.nodes.common.trajectory_messages import write_trajectory
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.dispatcher import PARAMETERS, Dispatcher, Piece
from robodyn_control.trajectories.goal import Outcome, Progress
from robodyn_control.trajectories.waypoints import Code
from robodyn_msgs.msg import ControllerStatus


class TrajectoryNode(Node):
    def __init__(self) -> None:
        super().__init__("trajectory", **WALL_TIME)
        self._robot = read_robot(self)
        parameters = declare_parameters(
            self, PARAMETERS, self._robot, lambda changes: self._dispatcher.change_path(changes)
        )
        tasks = self.create_publisher(String, TASK_TOPIC, LATCHED)
        self._dispatcher = Dispatcher(
            self._robot,
            parameters,
            self._send,
            self.get_logger().error,
            announce=lambda path, origin: (
                tasks.publish(write_schedule(path, origin)) if self.context.ok() else None
            ),
        )
        self._pieces = self.create_publisher(JointTrajectory, "controller/joint_trajectory", 10)
        self.create_subscription(ControllerStatus, "controller/status", self._on_status, 1)
        self.create_timer(0.25, self._dispatcher.watch)
        self._goals = None
        if chosen_mode(self._robot, given_parameters(self)) == "position":
            # A goal is corrected whole, so the controller serves the action. It still replaces the path.
            self._dispatcher.restarts = False
            self.create_subscription(GoalStatusArray, f"{GOALS}/_action/status", self._on_goals, 10)
        elif find_spec("control_msgs"):
            from robodyn_control.nodes.common.goal_server import GoalServer

            self._goals = GoalServer(self, self._dispatcher, self._robot.joint_names)
        else:
            self.get_logger().info(
                "control_msgs is not installed, so there is no follow_joint_trajectory action"
            )

    def destroy_node(self) -> None:
        self._dispatcher.stop(Outcome(Code.INVALID_GOAL, "the trajectory node was shut down"))
        super().destroy_node()

    def _send(self, piece: Piece) -> None:
        self._pieces.publish(write_trajectory(self._robot.joint_names, piece))

    def _on_goals(self, goals: GoalStatusArray) -> None:
        if any(goal.status == GoalStatus.STATUS_EXECUTING for goal in goals.status_list):
            self._dispatcher.leave_path()

    def _on_status(self, status: ControllerStatus) -> None:
        if obstacle := self._obstacle(status):
            self._dispatcher.interrupt(obstacle)
            return
        progress = Progress(
            seconds(status.header.stamp),
            Setpoint(
                *np.array(
                    [status.reference_position, status.reference_velocity, status.reference_acceleration]
                )
            ),
            np.array(status.position),
            np.array(status.velocity),
            status.epoch,
            seconds(status.trajectory_end),
        )
        self._dispatcher.whole_repeats = status.mode != "torque"
        self._dispatcher.update(progress)
        if self._goals:
            self._goals.send_feedback(progress)

    def _obstacle(self, status: ControllerStatus) -> str:
        """Why the controller cannot follow a trajectory now."""
        if status.joint_names != self._robot.joint_names:
            message = (
                f"the controller has the joints {', '.join(status.joint_names)}, and this node"
                f" {', '.join(self._robot.joint_names)}: give both the same robot"
            )
            self.get_logger().error(message, throttle_duration_sec=10.0)
            return message
        if not status.active:
            return "the controller is not active"
        if status.stopped:
            return f"the controller has stopped until it is reset: {status.fault_message}"
        if not status.position:
            return "the controller has had no joint state yet"
        return ""


def main() -> None:
    run_node(TrajectoryNode)
