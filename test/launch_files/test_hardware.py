"""hardware.launch.py with the real ros2 launch, controller_manager and stock controllers."""

import signal
import time

import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")

from action_msgs.msg import GoalStatus
from hardware_support import ROS2_CONTROL, Launch, lacking, program
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool

from robodyn_control import load_robot
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import LATCHED
from robodyn_control.nodes.common.settings import EFFORT_CONTROLLER, TRAJECTORY_CONTROLLER
from robodyn_control.nodes.launching.configuration import TOPIC_PLUGINS, stock_gains, with_hardware
from robodyn_msgs.msg import TrainerStatus

pytestmark = pytest.mark.skipif(bool(lacking(*ROS2_CONTROL)), reason=lacking(*ROS2_CONTROL))

# A busy test machine must not pass for a fault.
PATIENT = {"watchdog.timeout": 1.0, "limits.state_timeout": 5.0}
MOVING = {"limits": "full", "trajectory.kind": "cosine"}


def reach(launch, robot, offset):
    from goal_support import Client

    client = Client(launch.ros, robot.joint_names, launch.prefix)
    status, _, message = client.result(client.send([2.0], [robot.home + offset]))
    assert status == GoalStatus.STATUS_SUCCEEDED, message
    assert list(client.feedback[-1].actual.positions) == pytest.approx(list(robot.home + offset), abs=0.05)


def handed_to(launch, controller):
    launch.ros.wait_for(lambda: launch.active_controllers() == {controller}, f"{controller} alone")


def resting_pose(ros, topic="joint_states"):
    """Where the arm is, once it has moved less than 5 mrad in a second."""
    states = Inbox(ros.node, JointState, topic, 1)

    def pose():
        state = states.take(10)[0]
        return np.take(state.position, np.argsort(state.name))

    def still():
        before = pose()
        time.sleep(1)
        after = pose()
        return np.abs(np.subtract(after, before)).max() < 5e-3 and list(after)

    return np.array(ros.wait_for(still, "the arm to rest"))


def resume(launch):
    launch.resume()
    launch.wait_for(
        lambda: launch.status.active and max(map(abs, launch.status.velocity or [0])) > 0.1, "motion"
    )


@pytest.mark.parametrize(("name", "plugin"), [("scara", TOPIC_PLUGINS[0]), ("arm6", TOPIC_PLUGINS[1])])
def test_torque_mode_waits_for_activation_and_then_follows_a_goal(ros, name, plugin):
    if reason := lacking(plugin.partition("/")[0]):
        pytest.skip(reason)
    robot = load_robot(name)
    launch = Launch(ros, robot=name, mode="torque", law="mba", plugin=plugin, namespace="left", **PATIENT)
    launch.wait_until_held()
    assert launch.active_controllers() == {TRAJECTORY_CONTROLLER} and not launch.status.active
    assert resting_pose(ros, "/left/joint_states") == pytest.approx(robot.home, abs=0.02)
    assert launch.transition("activate")
    handed_to(launch, EFFORT_CONTROLLER)
    launch.wait_until_running()
    reach(launch, robot, 0.25)
    (sender,) = ros.node.get_publishers_info_by_topic(f"/left/{EFFORT_CONTROLLER}/commands")
    assert sender.node_name == "controller", "no relay stands between"
    assert launch.transition("deactivate")
    handed_to(launch, TRAJECTORY_CONTROLLER)
    assert resting_pose(ros, "/left/joint_states") == pytest.approx(robot.home + 0.25, abs=0.1)
    launch.end()
    assert "Traceback" not in launch.process.output


def test_the_watchdog_hands_over_when_the_controller_freezes_or_dies(ros):
    path = {
        "trajectory.kind": "cosine",
        "trajectory.speed": 0.02,
        "limits.velocity": 5,
        "limits.tracking_error": 1,
    }
    launch = Launch(
        ros, robot="arm6", law="pid", mode="torque", autostart=True, **path, **{"watchdog.timeout": 0.3}
    )
    launch.wait_until_running()
    handed_to(launch, EFFORT_CONTROLLER)
    launch.run_for(1)

    controller = launch.node("controller")
    controller.send_signal(signal.SIGSTOP)
    handed_to(launch, TRAJECTORY_CONTROLLER)
    held = resting_pose(ros)
    controller.send_signal(signal.SIGCONT)
    launch.wait_for(lambda: not launch.status.active, "the thawed controller to be deactivated")
    assert launch.active_controllers() == {TRAJECTORY_CONTROLLER}
    assert resting_pose(ros) == pytest.approx(held, abs=0.01)

    for lost in ("controller", "watchdog"):
        resume(launch)
        launch.node(lost).kill()
        handed_to(launch, TRAJECTORY_CONTROLLER)
        resting_pose(ros)
    resume(launch)


@pytest.mark.parametrize(("name", "interfaces"), [("scara", "effort"), ("arm6", "position,effort")])
def test_feedforward_mode_learns_and_outlives_its_node(ros, name, interfaces):
    launch = Launch(ros, robot=name, interfaces=interfaces, law="pid", autostart=True, **MOVING)
    training = ros.listen(TrainerStatus, "trainer/status")
    launch.wait_until_running()
    launch.run_for(10)
    alone = launch.tip_error(last=5)
    assert launch.active_controllers() == {TRAJECTORY_CONTROLLER} and not any(
        launch.status.feedforward_torque
    )
    assert ros.set_parameter("controller", "law", "mlp").successful
    launch.wait_for(lambda: training and training[-1].models_published > 2, "new models")
    launch.wait_for(lambda: launch.tip_error(last=5) < alone / 2, "the error to halve", patience=120)
    assert not launch.status.fault

    launch.node("feedforward").kill()
    resting_pose(ros)
    assert launch.active_controllers() == {TRAJECTORY_CONTROLLER}


@pytest.mark.parametrize("mode", ["torque", "feedforward", "position"])
def test_attaching_to_a_drivers_controller_manager(ros, tmp_path, mode):
    robot = load_robot("scara")
    vendor = {
        "type": "joint_trajectory_controller/JointTrajectoryController",
        "joints": robot.joint_names,
        "command_interfaces": ["effort"],
        "state_interfaces": ["position", "velocity"],
        "gains": stock_gains(robot, {"rate": 500}),
    }
    settings = {
        "robot_state_publisher": {
            "robot_description": with_hardware(robot, TOPIC_PLUGINS[0], ["effort"], {})
        },
        "controller_manager": {"update_rate": 500},
        "joint_state_broadcaster": {"type": "joint_state_broadcaster/JointStateBroadcaster"},
        "vendor": vendor,
    }
    file = tmp_path / "driver.yaml"
    file.write_text(yaml.safe_dump({node: {"ros__parameters": values} for node, values in settings.items()}))
    ros.avoid_shared_memory()
    ros.start("drives", {"robot": "scara", "rate": 500.0})
    for package, name in (("robot_state_publisher",) * 2, ("controller_manager", "ros2_control_node")):
        ros.run(program(package, name), "--ros-args", "--params-file", file)
    spawner = program("controller_manager", "spawner")
    states = Inbox(ros.node, JointState, "drives/states", 1)
    ros.wait_for(lambda: states.take(1), "the drives")
    assert ros.run(spawner, "joint_state_broadcaster", "vendor", "--param-file", file).wait(60) == 0

    if mode == "position":
        refused = Launch(ros, attach=True, interfaces="position,effort").process
        assert refused.wait(60) != 0 and "process started" not in refused.output
        assert "no position command interface" in refused.output and "position mode: yes" in refused.output
    launch = Launch(ros, attach=True, mode=mode, autostart=False, **PATIENT)
    launch.wait_for(lambda: "activate" in launch.process.output.partition("ready; start")[2], "the node")
    if mode == "torque":
        launch.wait_until_held()
    assert launch.status.joint_names == robot.joint_names and launch.active_controllers() == {"vendor"}
    ros.wait_for(lambda: launch.transition("activate"))
    handed_to(launch, {"torque": EFFORT_CONTROLLER, "feedforward": TRAJECTORY_CONTROLLER}.get(mode, "vendor"))
    launch.wait_until_running()
    reach(launch, robot, 0.25)
    launch.end()
    assert launch.active_controllers() == {TRAJECTORY_CONTROLLER if mode == "feedforward" else "vendor"}
    assert resting_pose(ros) == pytest.approx(robot.home + 0.25, abs=0.1)


def test_in_position_mode_a_goal_replaces_the_path_and_outlives_the_node(ros):
    from goal_support import Client

    robot = load_robot("scara")
    launch = Launch(ros, mode="position", rate=250, **{"trajectory.kind": "cosine"})
    launch.wait_until_running()
    launch.wait_for(lambda: max(map(abs, launch.status.velocity)) > 0.05, "the path")
    reach(launch, robot, 0.25)
    assert resting_pose(ros) == pytest.approx(robot.home + 0.25, abs=0.01)
    client = Client(ros, robot.joint_names)
    client.send([3.0], [robot.home - 0.2])
    launch.run_for(1)
    launch.node("controller").kill()
    assert resting_pose(ros) == pytest.approx(robot.home - 0.2, abs=0.01)
    time.sleep(10)
    assert resting_pose(ros) == pytest.approx(robot.home - 0.2, abs=0.01), "the new node starts no path"


@pytest.mark.parametrize("mode", ["feedforward", "torque"])
def test_no_controller_is_activated_until_a_urs_program_plays(ros, mode):
    program = ros.node.create_publisher(Bool, "io_and_status_controller/robot_program_running", LATCHED)
    program.publish(Bool(data=False))
    launch = Launch(ros, mode=mode, law="pid", autostart=True, **PATIENT)
    ros.wait_for(lambda: "waiting for the External Control program" in launch.process.output, "the wait")
    assert not launch.active_controllers()
    program.publish(Bool(data=True))
    handed_to(launch, EFFORT_CONTROLLER if mode == "torque" else TRAJECTORY_CONTROLLER)
    if mode == "torque":
        launch.wait_until_running()
        program.publish(Bool(data=False))
        launch.wait_for(lambda: not launch.status.active, "the torque to end with the program")
        program.publish(Bool(data=True))
        handed_to(launch, TRAJECTORY_CONTROLLER)


def test_nothing_starts_before_the_driver_has_been_checked(ros):
    launch = Launch(ros, attach=True, robot="scara")
    ros.wait_for(lambda: launch.process.output.count("waiting for the driver") > 1, "a second look")
    assert "process started" not in launch.process.output


def test_nodes_that_come_and_go_do_not_stop_the_arm(ros):
    launch = Launch(ros, mode="torque", law="pid", autostart=True, **{"watchdog.timeout": 0.25})
    launch.wait_until_running()
    for _ in range(8):
        assert ros.run("ros2", "node", "list", "--no-daemon").wait(60) == 0
    assert launch.status.active and not launch.status.fault


def test_a_misspelt_argument_starts_nothing(ros):
    launch = Launch(ros, **{"limits.efort": 5})
    assert launch.process.wait(60) != 0
    assert (
        "did you mean limits.effort" in launch.process.output
        and "process started" not in launch.process.output
    )
