"""The trajectory node, beside a real controller and a plant in lockstep."""

import signal
from importlib.util import find_spec

import numpy as np
import pytest

pytest.importorskip("rclpy")

from robodyn_control import load_robot
from robodyn_control.nodes.common.messages import seconds
from robodyn_msgs.msg import ControllerStatus

ROBOT = {"robot": "scara", "rate": 250.0}


def test_a_killed_node_ends_in_a_smooth_stop_and_a_new_one_starts_from_there(ros):
    statuses = ros.listen(ControllerStatus, "controller/status", 1000)
    controller = ros.start("controller", ROBOT | {"law": "pd"})
    ros.start("plant", ROBOT | {"plant.lockstep": True, "plant.await_trajectory": True})
    path = {"robot": "scara", "trajectory.amplitude": 0.4}
    node = ros.start("trajectory", path)

    def now():
        return seconds(statuses[-1].header.stamp) if statuses else 0.0

    ros.wait_for(lambda: now() > 0.6)
    node.send_signal(signal.SIGKILL)
    ros.wait_for(lambda: now() > seconds(statuses[-1].trajectory_end) + 0.6, "the pieces to run out")
    seen = [status for status in statuses if status.position]
    stamps = np.array([seconds(status.header.stamp) for status in seen])
    velocity = np.array([status.reference_velocity for status in seen])
    allowed = np.diff(stamps)[:, None] * load_robot("scara").acceleration_limit
    assert np.abs(velocity).max() > 1 and (np.abs(np.diff(velocity, axis=0)) <= allowed + 1e-6).all()
    assert not velocity[-1].any() and np.abs(seen[-1].velocity).max() < 0.05 and not seen[-1].fault
    assert controller.output.count("control_msgs is not installed") == (0 if find_spec("control_msgs") else 1)

    node = ros.start("trajectory", path)
    ros.wait_for(lambda: max(statuses[-1].reference_velocity) > 0.5, "the path to start again")
    assert not statuses[-1].fault
    node.send_signal(signal.SIGINT)
    assert node.wait() == 0 and "Traceback" not in node.output
