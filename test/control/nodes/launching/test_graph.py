import re
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest

from robodyn_control import load_robot
from robodyn_control.errors import ParameterError
from robodyn_control.nodes.launching.graph import HardwareGraph
from robodyn_control.nodes.launching.options import gather, read_parameter_file
from robodyn_control.trajectories import make_trajectory
from robodyn_sim.drives import rehearsal_node

ARMS = Path(__file__).parents[4] / "config" / "arms"


def nodes(robot="scara", **given):
    graph = HardwareGraph(load_robot(robot), robot, gather(given, ARMS))
    graph.urdf()
    specs = [*graph.nodes(), *([rehearsal_node(graph)] if graph.simulated else [])]
    return {spec.executable: spec.plain_parameters() for spec in specs}


def test_by_default_nothing_moves_and_python_is_outside_the_loop():
    started = nodes()
    assert started.keys() == {"feedforward", "trajectory", "trainer", "drives"}
    assert started["trajectory"]["trajectory.kind"] == "none"
    assert started["feedforward"]["autostart"] is False


def test_torque_mode_comes_with_a_watchdog_that_does_the_autostart():
    started = nodes(law="MBA", mode="torque", autostart="true", plugin="vendor/Arm")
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


@pytest.mark.parametrize("given", [{}, {"law": "composite"}, {"interfaces": "Effort, Position"}])
def test_the_default_is_feedforward_mode_with_composite(given):
    assert nodes("arm6", **given)["feedforward"]["law"] == "composite"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"mode": "feedforward", "law": "mba"}, "needs mode:=torque"),
        ({"law": "wn_plus"}, "needs mode:=torque"),
        ({"arm": "franka", "law": "mba"}, "needs mode:=torque"),
        ({"mode": "torque", "interfaces": "position,effort"}, "effort interface alone"),
        ({"interfaces": "velocity"}, "effort or position,effort"),
        ({"mode": "force"}, "feedforward, torque"),
        ({"limits.efort": 3}, "did you mean limits.effort"),
        ({"arm": "kinowa"}, "did you mean kinova"),
        ({"plant.srvo": "soft"}, "did you mean plant.servo"),
        ({"mode": "position", "attach": True}, "no driver answers"),
        ({"action": "/trajectory"}, "robodyn's own action"),
        ({"action": "arm_controller", "law": "mlp"}, "position mode runs servo, none"),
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
def test_the_effort_settings_attach_and_count_gravity_once(file):
    started = nodes("arm6", params_file=ARMS / file, law="mba", mode="torque")
    assert "drives" not in started
    assert all(started[node]["gravity_compensated"] for node in ("controller", "watchdog", "trainer"))


@pytest.mark.parametrize("file", sorted(ARMS.glob("*.yaml")), ids=lambda file: file.stem)
def test_each_arm_file_is_marked_and_starts_its_mode(file):
    assert "NOT TRIED ON THE ARM" in file.read_text()
    started = nodes("arm6", arm=file.stem.upper(), **({"action": "a"} if file.stem in ("ur", "xarm") else {}))
    if file.stem in ("franka", "universal_robots"):
        assert started["feedforward"]["law"] == "composite"
    else:
        assert started.keys() == {"controller", "trajectory"} and started["controller"]["law"] == "servo"


@pytest.mark.parametrize(
    ("given", "mode", "law"),
    [
        ({"law": "pid"}, "feedforward", "pid"),
        ({"mode": "torque"}, "torque", "composite"),
        ({"mode": "position", "action": "fr3_arm_controller"}, "position", None),
    ],
)
def test_an_argument_overrides_an_arm_files_mode_or_law(given, mode, law):
    graph = HardwareGraph(load_robot("arm6"), "arm6", gather({"arm": "franka", **given}, ARMS))
    assert (graph.mode, graph.parameters.get("law")) == (mode, law)


def test_position_mode_is_one_command_and_leaves_the_users_speed_alone():
    started = nodes(mode="position", action="/left/arm_controller")
    controller = started["controller"]
    assert started.keys() == {"controller", "trajectory"} and controller["autostart"] is True
    assert controller["action"] == "/left/arm_controller/follow_joint_trajectory"
    assert "limits.velocity" not in controller and started["trajectory"]["trajectory.kind"] == "none"


def test_plant_values_reach_a_rehearsal_and_are_ignored_on_an_arm():
    assert nodes(mode="position", **{"plant.servo": "Soft"})["drives"]["plant.servo"] == "soft"
    assert "drives" not in nodes(attach=True, **{"plant.servo": "soft"})


def test_the_graph_for_a_real_arm_does_not_import_the_simulator():
    code = "import sys, robodyn_control.nodes.launching.graph; sys.exit('robodyn_sim' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_robot_files_limits_reach_the_controller_manager(tmp_path):
    (tmp_path / "arm.urdf").write_text(re.sub(r'effort="[^"]*"', 'effort="0"', load_robot("scara").urdf))
    (tmp_path / "arm.yaml").write_text("urdf: arm.urdf\neffort_limit: [300, 80]\nvelocity_limit: [9, 7]")
    graph = HardwareGraph(load_robot(tmp_path / "arm.yaml"), "", {"effort_scale": 2})
    limits = [limit.attrib for limit in ET.fromstring(graph.urdf()).findall("joint/limit")]
    assert [(float(each["effort"]), float(each["velocity"])) for each in limits] == [(150, 9), (40, 7)]
