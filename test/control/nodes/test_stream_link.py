"""The controller node in stream mode, over DDS, in front of a forward position controller."""

import time

import numpy as np
import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control.nodes.common.messages import to_duration, to_stamp
from robodyn_msgs.msg import ControllerStatus


def test_arrays_windows_and_points_reach_the_controller_with_the_gripper_untouched(ros):
    sent, states = (
        ros.listen(Float64MultiArray, "arm/commands"),
        ros.node.create_publisher(JointState, "joint_states", 10),
    )
    state = JointState(name=["joint1", "joint2"], position=[-0.2, 0.4])

    def publish():
        state.header.stamp = to_stamp(time.time())
        states.publish(state)

    ros.node.create_timer(0.05, publish)
    given = {"command_topic": "arm/commands", "command_joints": "joint2,finger,joint1", "rate": 20.0}
    node = ros.start("controller", {"robot": "scara", "mode": "stream", **given})
    statuses = ros.listen(ControllerStatus, "controller/status")
    ros.wait_for(lambda: statuses and statuses[-1].active and statuses[-1].position, "an active node")
    arrays = ros.publisher(Float64MultiArray, "controller/commands")
    trajectories = ros.publisher(JointTrajectory, "controller/joint_trajectory")
    assert not sent

    def arrives(*command):
        ros.wait_for(lambda: sent and list(sent[-1].data) == pytest.approx(command), f"{command}")

    def trajectory(name, stamp, points):
        points = [JointTrajectoryPoint(positions=[q], time_from_start=to_duration(t)) for t, q in points]
        message = JointTrajectory(joint_names=[name], points=points)
        message.header.stamp = to_stamp(stamp)
        trajectories.publish(message)

    ros.wait_for(lambda: arrays.publish(Float64MultiArray(data=[0.41, 77.0, -0.21])) or sent, "a command")
    arrives(0.41, 77.0, -0.21)
    arrays.publish(Float64MultiArray(data=[0.5, 0.5]))
    ros.wait_for(lambda: "refused a target" in node.output, "a refusal")
    trajectory("joint1", time.time() - 0.2, [(0.0, -0.21), (0.2, -0.22), (0.3, -0.23)])
    arrives(0.41, 77.0, -0.23)
    trajectory("finger", 0.0, [(0.0, 5.0)])
    arrives(0.41, 5.0, -0.23)

    sent.clear()
    trajectory("joint2", 0.0, [(3.0, 0.9)])
    arrives(0.9, 5.0, -0.23)
    assert np.diff([0.41, *(each.data[0] for each in sent)]).max() < 0.25
