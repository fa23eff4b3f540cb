"""FollowJointTrajectory through a real action client, on the simulated graph."""

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("control_msgs", reason="the action needs the ROS package control_msgs")

from action_msgs.msg import GoalStatus
from control_msgs.action import FollowJointTrajectory
from control_msgs.msg import JointTolerance
from goal_support import Client
from std_srvs.srv import Trigger

from robodyn_control.nodes.common.messages import seconds, to_duration, to_stamp
from robodyn_msgs.msg import ControllerStatus

Result = FollowJointTrajectory.Result
JOINTS = ["joint1", "joint2"]


@pytest.fixture(scope="module")
def graph(shared_ros):
    robot = {"robot": "scara", "rate": 250.0}
    statuses = shared_ros.listen(ControllerStatus, "controller/status")
    shared_ros.start("plant", robot)
    shared_ros.start("controller", robot | {"law": "pd", "limits.state_timeout": 5.0})
    return Client(shared_ros, JOINTS), statuses


@pytest.fixture
def client(graph):
    client, _ = graph
    client.ros.set_parameter("plant", "plant.coulomb", 1.0)
    client.ros.call(Trigger, "controller/reset")
    client.ros.wait_for(lambda: client.result(client.send([1], [[0, 0]]))[0] == GoalStatus.STATUS_SUCCEEDED)
    return client


def rests(graph):
    """Where the reference has come to rest, and stayed."""
    client, statuses = graph
    del statuses[:-1]
    client.ros.wait_for(
        lambda: len(statuses) > 40 and not any(any(s.reference_velocity) for s in statuses[-40:])
    )
    return np.array(statuses[-1].reference_position)


def test_a_goal_as_moveit_sends_it_succeeds_with_feedback(client):
    times = np.arange(11) / 10
    shape = (1 - np.cos(np.pi * times)) / 2
    velocities = np.outer(np.pi / 2 * np.sin(np.pi * times), [0.2, 0.4]) + 4e-7
    goal = client.send(times, np.outer(shape, [0.2, 0.4]), velocities, names=JOINTS[::-1])
    assert client.result(goal) == (GoalStatus.STATUS_SUCCEEDED, Result.SUCCESSFUL, "")
    last = client.feedback[-1]
    assert len(client.feedback) > 5 and last.joint_names == JOINTS[::-1]
    assert list(last.actual.positions) == pytest.approx([0.2, 0.4], abs=0.05)
    assert list(last.error.positions) == pytest.approx(
        np.subtract(last.desired.positions, last.actual.positions)
    )
    assert 0.5 < seconds(last.desired.time_from_start) < 1.6


def test_cancel_is_heard_while_executing(graph, client):
    goal = client.send([10], [[2, 2]])
    client.ros.wait_for(lambda: client.feedback and seconds(client.feedback[-1].desired.time_from_start) > 1)
    assert client.cancel(goal).goals_canceling
    assert client.result(goal)[0] == GoalStatus.STATUS_CANCELED
    assert rests(graph).max() < 0.1, "the pieces already sent reach further"


def test_a_newer_goal_aborts_the_older(graph, client):
    first = client.send([3], [[1, 1]])
    client.ros.wait_for(lambda: client.feedback and client.feedback[-1].desired.velocities[0] > 0.3)
    second = client.send([1], [[-0.2, 0.1]])
    assert client.result(first) == (
        GoalStatus.STATUS_ABORTED,
        Result.INVALID_GOAL,
        "replaced by a newer goal",
    )
    assert client.result(second)[0] == GoalStatus.STATUS_SUCCEEDED
    assert rests(graph) == pytest.approx([-0.2, 0.1])


def test_refusals_carry_their_codes_and_leave_the_running_goal_alone(client):
    running = client.send([3], [[0.5, 0.5]])
    for goal, code, words in (
        (client.send([1], [[0, 0]], names=["joint1", "finger"]), Result.INVALID_JOINTS, "finger"),
        (client.send([0, 0], [[0, 0], [1, 1]]), Result.INVALID_GOAL, "point 1"),
        (client.send([1], [[0, 0]], stamp=to_stamp(5)), Result.OLD_HEADER_TIMESTAMP, "use_sim_time"),
    ):
        status, actual, message = client.result(goal)
        assert (status, actual) == (GoalStatus.STATUS_ABORTED, code) and words in message
    assert client.result(running)[0] == GoalStatus.STATUS_SUCCEEDED


@pytest.mark.parametrize(
    ("tolerances", "code"),
    [
        ({"path_tolerance": [JointTolerance(name="joint1", position=0.01)]}, Result.PATH_TOLERANCE_VIOLATED),
        (
            {
                "goal_tolerance": [JointTolerance(name="joint1", position=1e-3)],
                "goal_time_tolerance": to_duration(0.5),
            },
            Result.GOAL_TOLERANCE_VIOLATED,
        ),
        ({}, Result.GOAL_TOLERANCE_VIOLATED),
    ],
)
def test_a_blocked_joint_ends_the_goal_and_the_motion(graph, client, tolerances, code):
    rests(graph)
    client.ros.set_parameter("plant", "plant.coulomb", [1000.0, 1.0])
    status, actual, message = client.result(client.send([1], [[0.07, 0]], **tolerances))
    assert (status, actual) == (GoalStatus.STATUS_ABORTED, code) and "joint1" in message
    assert rests(graph)[0] == pytest.approx(graph[1][-1].position[0], abs=2e-3)
