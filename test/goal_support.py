"""A FollowJointTrajectory client."""

from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionClient
from trajectory_msgs.msg import JointTrajectoryPoint

from robodyn_control.nodes.common.messages import doubles, to_duration


class Client:
    def __init__(self, ros, names, namespace="", server="trajectory"):
        self.ros, self.names, self.feedback = ros, names, []
        action = f"{namespace}/{server}/follow_joint_trajectory"
        self._client = ActionClient(ros.node, FollowJointTrajectory, action)
        ros.wait_for(self._client.server_is_ready, action)

    def ask(self, request, *arguments):
        """The answer. rclpy loses one that comes while another thread is still making the request."""
        sent = self.ros.node.executor.create_task(request, *arguments)
        self.ros.wait_for(lambda: sent.done() and sent.result().done(), "the action server")
        return sent.result().result()

    def cancel(self, handle):
        return self.ask(handle.cancel_goal_async)

    def send(self, times, positions, velocities=None, names=None, stamp=None, **tolerances):
        """The goal's handle. ``feedback`` becomes this goal's."""
        goal = FollowJointTrajectory.Goal(**tolerances)
        goal.trajectory.joint_names = names or self.names
        goal.trajectory.header.stamp = stamp or goal.trajectory.header.stamp
        goal.trajectory.points = [
            JointTrajectoryPoint(
                positions=doubles(q), velocities=doubles(v), time_from_start=to_duration(time)
            )
            for time, q, v in zip(
                times, positions, [()] * len(times) if velocities is None else velocities, strict=True
            )
        ]
        self.feedback = feedback = []
        return self.ask(self._client.send_goal_async, goal, lambda message: feedback.append(message.feedback))

    def result(self, handle):
        answer = self.ask(handle.get_result_async)
        return answer.status, answer.result.error_code, answer.result.error_string
