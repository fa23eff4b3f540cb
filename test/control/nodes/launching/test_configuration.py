import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

from robodyn_control import load_robot
from robodyn_control.nodes.common.settings import EFFORT_CONTROLLER
from robodyn_control.nodes.launching.configuration import (
    TOPIC_PLUGINS,
    low_limits,
    stock_gains,
    with_hardware,
)

CONFIG = Path(__file__).parents[4] / "config"


@pytest.mark.parametrize("plugin", TOPIC_PLUGINS)
def test_topic_hardware_sends_efforts_in_every_cycle(plugin):
    robot = load_robot("arm6")
    vendors = load_robot(with_hardware(robot, "vendor/RealArm", ["position"], {"ip": "a<b"}))
    assert ET.fromstring(vendors.urdf).findtext(".//param[@name='ip']") == "a<b"
    (system,) = ET.fromstring(with_hardware(vendors, plugin, ["effort"], {})).findall("ros2_control")
    assert system.findtext("hardware/plugin") == plugin
    assert system.findtext(".//param[@name='trigger_joint_command_threshold']") == "-1"
    assert [joint.get("name") for joint in system.findall("joint")] == robot.joint_names


def test_torque_goes_through_the_generic_forward_controller():
    settings = yaml.safe_load((CONFIG / "ros2_control" / "controllers.yaml").read_text())
    assert settings[f"/**/{EFFORT_CONTROLLER}"]["ros__parameters"] == {
        "type": "forward_command_controller/ForwardCommandController",
        "interface_name": "effort",
    }


def test_the_stock_gains_are_the_pid_law_multiplied_out():
    given = {"damping": [70, 8], "slope": 10, "bandwidth": 40, "pid.integral_gain": 5, "effort_scale": [1, 2]}
    gains = stock_gains(load_robot("scara"), given)
    assert_allclose([gains["joint1"][name] for name in "dpi"], 70 * np.polymul([1, 10], [1, 5]))
    assert_allclose([gains["joint2"][name] for name in "dpi"], 4 * np.polymul([1, 10], [1, 5]))
    assert gains["joint2"]["i_clamp"] == 20


def test_low_limits_still_carry_the_arm():
    robot = load_robot("arm6")
    limits = low_limits(robot, gravity_compensated=False)
    weights = np.abs([robot.dynamics().gravity(q) for q in robot.random_positions(300, seed=9)])
    assert (weights < limits["limits.effort"]).all() and (limits["limits.effort"] < robot.effort_limit).all()
    assert_allclose(low_limits(robot, gravity_compensated=True)["limits.effort"], 0.3 * robot.effort_limit)


@pytest.mark.parametrize("name", ["scara", "arm6"])
def test_moveit_calls_the_trajectory_nodes_action(name):
    manager = yaml.safe_load((CONFIG / "moveit" / f"{name}_controllers.yaml").read_text())
    manager = manager["moveit_simple_controller_manager"]
    (controller,) = manager["controller_names"]
    assert f"{controller}/{manager[controller]['action_ns']}" == "trajectory/follow_joint_trajectory"
    assert manager[controller]["joints"] == load_robot(name).joint_names
