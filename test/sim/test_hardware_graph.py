from pathlib import Path

import numpy as np
import pytest

from robodyn_control import load_robot
from robodyn_control.errors import ParameterError
from robodyn_control.trajectories import make_trajectory
from robodyn_sim.hardware_graph import HardwareGraph, read_parameter_file

ARMS = Path(__file__).parents[2] / "config" / "arms"


def nodes(robot="scara", **given):
    graph = HardwareGraph(load_robot(robot), robot, given)
    graph.urdf()
    return {spec.executable: spec.plain_parameters() for spec in graph.nodes()}


def test_by_default_nothing_moves_and_python_is_outside_the_loop():
    started = nodes()
    assert started.keys() == {"feedforward", "trajectory", "trainer", "drives"}
    assert started["trajectory"]["trajectory.kind"] == "none"
    assert started["feedforward"]["autostart"] is False


def test_torque_mode_comes_with_a_watchdog_that_does_the_autostart():
    started = nodes(law="MBA", autostart="true", plugin="vendor/Arm")
    assert started.keys() == {"controller", "watchdog", "trajectory", "trainer"}
    assert started["controller"]["autostart"] is False and started["watchdog"]["watchdog.activate"] is True
    assert started["controller"]["command_joints"] == "joint1,joint2"


@pytest.mark.parametrize("name", ["scara", "arm6"])
def test_limits_start_low_and_the_default_path_keeps_within_them(name):
    robot, started = load_robot(name), nodes(name, mode="torque", **{"trajectory.kind": "cosine"})
    limits = started["controller"]
    assert (limits["limits.effort"] < robot.effort_limit).all()
    path = make_trajectory(robot, started["trajectory"], robot.home).sample(np.linspace(0, 10, 500))
    assert (np.abs(path.velocity) < 0.7 * np.array(limits["limits.velocity"])).all()
    assert "limits.effort" not in nodes(name, mode="torque", limits="full")["controller"]
    assert nodes(name, mode="torque", **{"limits.effort": "7"})["controller"]["limits.effort"][0] == 7


def test_a_law_alone_chooses_the_mode_that_it_always_has():
    assert "watchdog" in nodes("arm6", law="composite")
    assert nodes("arm6", law="composite", mode="feedforward")["feedforward"]["law"] == "composite"
    assert nodes("arm6", interfaces="Effort, Position")["feedforward"]["law"] == "mlp"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"mode": "feedforward", "law": "mba"}, "needs mode:=torque"),
        ({"mode": "torque", "interfaces": "position,effort"}, "effort interface alone"),
        ({"interfaces": "velocity"}, "effort or position,effort"),
        ({"mode": "force"}, "feedforward, torque"),
        ({"limits.efort": 3}, "did you mean limits.effort"),
        ({"plugin": "urdf"}, "has none"),
        ({"plugin_parameters": "port /dev/ttyUSB0"}, "NAME=VALUE"),
    ],
)
def test_mistakes_are_refused_before_anything_starts(given, words):
    with pytest.raises(ParameterError, match=words):
        nodes(**given)


@pytest.mark.parametrize(
    "text",
    [
        "/**:\n  ros__parameters:\n    use_sim_time: false\n    delay: 0.008\n    limits: {effort: 5}",
        "left:\n  controller:\n    ros__parameters: {delay: 0.008, limits.effort: 5}",
        "delay: 0.008\nlimits:\n  effort: 5",
    ],
)
def test_parameter_files_in_each_layout(tmp_path, text):
    (tmp_path / "arm.yaml").write_text(text)
    assert read_parameter_file(tmp_path / "arm.yaml") == {"delay": 0.008, "limits.effort": 5}


def test_nodes_may_not_disagree(tmp_path):
    text = "controller: {ros__parameters: {delay: 0.008}}\ntrainer: {ros__parameters: {delay: 0.002}}"
    (tmp_path / "arm.yaml").write_text(text)
    with pytest.raises(ParameterError, match="delay two values"):
        read_parameter_file(tmp_path / "arm.yaml")


@pytest.mark.parametrize("file", ["universal_robots.yaml", "franka.yaml"])
def test_the_example_settings_attach_and_count_gravity_once(file):
    started = nodes("arm6", mode="torque", **read_parameter_file(ARMS / file))
    assert "drives" not in started
    assert all(started[node]["gravity_compensated"] for node in ("controller", "watchdog", "trainer"))
