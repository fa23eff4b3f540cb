"""The controller node in position mode, over DDS, in front of drivers that report no reference."""

import time
from threading import Event

import numpy as np
import pytest

pytest.importorskip("rclpy")

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control.nodes.common.messages import seconds, to_duration, to_stamp
from robodyn_msgs.msg import ControllerStatus

POSE = {"finger": 0.0, "joint2": 0.4, "joint1": -0.2}


def start(ros, **parameters):
    """The node, and best-effort states at 50 Hz on a clock of their own, as MotoROS2 sends them."""
    states, began = (
        ros.node.create_publisher(JointState, "joint_states", qos_profile_sensor_data),
        time.time(),
    )

    def publish():
        state = JointState(name=list(POSE), position=list(POSE.values()))
        state.header.stamp = to_stamp(1000 + time.time() - began)
        states.publish(state)

    ros.node.create_timer(0.02, publish)
    ros.start("controller", {"robot": "scara", "mode": "position", "rate": 50.0, **parameters})
    statuses = ros.listen(ControllerStatus, "controller/status")
    ros.wait_for(lambda: statuses and statuses[-1].active and statuses[-1].position, "an active node")


def test_a_trajectory_and_the_excitation_reach_a_drivers_topic(ros):
    sent = ros.listen(JointTrajectory, "arm/joint_trajectory")
    start(ros, trajectory_topic="arm/joint_trajectory", **{"excite.duration": 4.0, "excite.amplitude": 0.1})
    assert not sent
    assert ros.call(Trigger, "controller/excite").message == "moving for 4 s"
    (whole,) = ros.wait_for(lambda: list(sent))
    positions = np.array([point.positions for point in whole.points])
    assert whole.joint_names == ["joint1", "joint2"] and seconds(whole.header.stamp) == 0
    assert positions[0] == pytest.approx([-0.2, 0.4]) and 0.02 < np.abs(positions - positions[0]).max() < 0.11
    assert not any(point.effort for point in whole.points) and not any(whole.points[-1].velocities)
    assert not ros.call(Trigger, "controller/excite").success

    point = JointTrajectoryPoint(positions=[0.5], time_from_start=to_duration(1.0))
    topic = ros.publisher(JointTrajectory, "controller/joint_trajectory")
    topic.publish(JointTrajectory(joint_names=["joint2"], points=[point]))
    ros.wait_for(lambda: sent[-1].points[-1].positions[1] == pytest.approx(0.5), "the new trajectory")


def test_an_early_cancel_and_a_drivers_own_code_are_passed_on(ros):
    action = pytest.importorskip("control_msgs.action").FollowJointTrajectory
    from action_msgs.msg import GoalStatus
    from goal_support import Client
    from rclpy.action import ActionServer, CancelResponse, GoalResponse

    answer, cancels, handles = Event(), [], []

    def alarm(handle):
        handle.abort()
        return action.Result(error_code=-500301, error_string="alarm 4107")

    with type(ros)(ros.folder, ros.domain) as far:
        ActionServer(
            far.node,
            action,
            "follow_joint_trajectory",
            alarm,
            goal_callback=lambda _: GoalResponse.ACCEPT if answer.wait(30) else GoalResponse.REJECT,
            handle_accepted_callback=handles.append,
            cancel_callback=lambda handle: cancels.append(handle) or CancelResponse.ACCEPT,
        )
        start(ros, action="follow_joint_trajectory", **{"driver.max_points": 200})
        client = Client(ros, ["joint1", "joint2"])
        handle = client.send([5.0], [[0.0, 0.5]])
        ros.wait_for(lambda: client.feedback, "the goal to be sent")
        client.cancel(handle)
        assert client.result(handle)[0] == GoalStatus.STATUS_CANCELED and not handles
        answer.set()
        ros.wait_for(lambda: cancels, "the cancel to follow the late acceptance")
        assert len(handles[0].request.trajectory.points) <= 200

        handle = client.send([5.0], [[0.0, 0.5]])
        ros.wait_for(lambda: len(handles) == 2, "the second goal")
        handles[1].execute()
        status, code, message = client.result(handle)
        assert (status, code) == (GoalStatus.STATUS_ABORTED, -500301) and "alarm 4107" in message
