"""The controller node alone, driven over DDS by a robot that it did not write."""

import math
import signal
from array import array

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="no ROS 2")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import WrenchStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import qos_profile_sensor_data
from ros_support import Driver
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control import load_robot
from robodyn_control.models import Rigid
from robodyn_control.models.file import model_to_bytes
from robodyn_control.nodes.common.messages import LATCHED, seconds, to_duration
from robodyn_msgs.msg import ModelUpdate
from robodyn_msgs.srv import StateFile
from robodyn_sim.plant import Plant

SCARA = load_robot("scara")
POSE = np.array([1.0, 0.5])
STIFFNESS = np.array([700.0, 80.0])
"""The paper's K_D times its Lambda."""


@pytest.fixture(scope="module")
def node(shared_ros):
    """Whole numbers stand for floats, and the driver publishes best effort."""
    parameters = {"robot": "scara", "law": "pd", "rate": 1000, "damping": [70, 8], "use_sim_time": True}
    process = shared_ros.start("controller", parameters)
    driver = Driver(shared_ros, SCARA.joint_names, qos_profile_sensor_data)
    driver.process = process
    driver.trajectories = shared_ros.publisher(JointTrajectory, "controller/joint_trajectory")
    driver.connect(POSE)
    return driver


@pytest.fixture
def driver(node):
    assert node.ros.set_parameter("controller", "law", "pd").successful
    node.reset()
    return node


def move(driver, target, duration):
    point = JointTrajectoryPoint(positions=list(target), time_from_start=to_duration(duration))
    message = JointTrajectory(joint_names=driver.names, points=[point])

    def accepted():
        driver.trajectories.publish(message)
        return seconds(driver.status().trajectory_end) > 0

    driver.ros.wait_for(accepted, "the trajectory to be accepted")


def transition(ros, label):
    return ros.call(ChangeState, "controller/change_state", transition=Transition(label=label)).success


def creep(step):
    return POSE + 1e-4 * min(step, 10) * np.array([1, -2])


@pytest.mark.parametrize(("origin", "velocity"), [(0.0, []), (12.0, [math.nan] * 3), (2.1e9, [0.0] * 3)])
def test_states_in_any_order_and_on_any_clock_give_the_pd_torque(driver, origin, velocity):
    for k in range(250):
        a, b = creep(k)
        names, values = (
            (["joint2", "x", "joint1"], [b, 7, a]) if k < 40 else (["x", "joint1", "joint2"], [7, a, b])
        )
        torque = driver.step(origin + k / 1000, values, names=names, velocity=velocity, effort=[math.nan] * 3)
        assert seconds(driver.command.header.stamp) == pytest.approx(origin + k / 1000, abs=1e-6, rel=0)
    assert driver.command.name == ["joint1", "joint2"]
    assert torque == pytest.approx(-STIFFNESS * (creep(80) - POSE), rel=1e-3)


def test_foreign_and_empty_states_cause_no_step_and_split_ones_cause_one(driver):
    for k in range(80):
        a, b = creep(k)
        driver.send(k / 1000, [0.02], names=["finger"])
        driver.send(k / 1000, [])
        driver.send(k / 1000, [b], names=["joint2"])
        torque = driver.step(k / 1000, [a], names=["joint1"])
        assert seconds(driver.command.header.stamp) == pytest.approx(k / 1000)
    assert driver.receive(0.1) is None
    assert torque == pytest.approx(-STIFFNESS * (creep(80) - POSE), rel=1e-3)


def test_a_second_publisher_of_zeros_causes_no_spike_and_a_warning(driver):
    stray = driver.ros.publisher(JointState, "joint_states")
    driver.ros.wait_for(lambda: "2 publishers on /joint_states" in driver.process.output, "the warning")
    for k in range(300):
        if k % 100 == 50:
            assert not driver.step(k / 1000, [0, 0], publisher=stray).any()
        assert not driver.step(k / 1000, POSE).any()
    driver.ros.node.destroy_publisher(stray)
    assert not driver.status().fault


@pytest.mark.parametrize("stamp", [lambda k: 0.0, lambda k: 5 + k // 10 / 100], ids=["unstamped", "coarse"])
def test_repeated_stamps_do_not_freeze_the_trajectory(driver, stamp):
    driver.step(stamp(0), POSE)
    move(driver, POSE + 0.001, 0.1)
    torques = [driver.step(stamp(k), POSE) for k in range(1, 200)]
    assert torques[-1] == pytest.approx(STIFFNESS * 0.001, rel=1e-3)
    driver.ros.wait_for(lambda: "repeat their stamp" in driver.process.output, "the warning")


def test_after_a_simulator_reset_the_new_pose_is_held(driver):
    driver.step(30.0, POSE)
    move(driver, POSE + 0.5, 2.0)
    epoch = driver.status().epoch
    stamps = [k / 1000 for k in range(100)]
    stamps.insert(50, 30.0)
    torques = [driver.step(stamp, -POSE) for stamp in stamps]
    status = driver.status()
    assert not np.any(torques)
    assert (status.epoch != epoch, status.fault, seconds(status.trajectory_end)) == (True, "", 0)
    assert status.reference_position == pytest.approx(-POSE)


def test_reactivation_holds_the_present_pose_with_nothing_wound_up(driver):
    assert driver.ros.set_parameter("controller", "law", "pid").successful
    torques = [driver.step(k / 1000, creep(k)) for k in range(300)]
    assert np.abs(torques[-1]).min() > 1
    assert not transition(driver.ros, "activate")
    refused = driver.ros.call(ChangeState, "controller/change_state", transition=Transition(id=3))
    assert not refused.success

    assert transition(driver.ros, "deactivate")
    assert list(driver.receive()) == [0, 0]
    driver.send(0.3, POSE)
    assert driver.receive(0.2) is None
    assert not driver.status().active

    assert transition(driver.ros, "activate")
    assert not np.any([driver.step(5 + k / 1000, POSE + 0.5) for k in range(20)])


def test_parameters_change_live_or_are_refused_with_the_choices(driver):
    ros = driver.ros
    assert "wn_plus" in ros.set_parameter("controller", "law", "magic").reason
    assert "between 0 and 200" in ros.set_parameter("controller", "slope", -1).reason
    assert "one for each joint" in ros.set_parameter("controller", "damping", [1.0, 2.0, 3.0]).reason
    assert "start-up" in ros.set_parameter("controller", "rate", 500.0).reason
    assert "cannot read" in ros.set_parameter("controller", "feedforward.model", "/no/such.npz").reason
    assert [ros.get_parameter("controller", name) for name in ("law", "slope")] == ["pd", 10.0]

    assert ros.set_parameter("controller", "slope", 20).successful
    assert type(ros.get_parameter("controller", "slope")) is float
    torques = [driver.step(k / 1000, creep(k)) for k in range(80)]
    assert ros.set_parameter("controller", "slope", 10).successful
    assert torques[-1] == pytest.approx(-2 * STIFFNESS * (creep(80) - POSE), rel=1e-3)
    (slope,) = ros.call(DescribeParameters, "controller/describe_parameters", names=["slope"]).descriptors
    assert slope.floating_point_range[0].to_value == 200


def test_a_fault_is_reported_and_its_last_seconds_are_saved(driver):
    diagnostics = driver.ros.listen(DiagnosticArray, "/diagnostics")
    for k in range(100):
        driver.step(k / 1000, POSE)
    for k in range(300):
        assert np.isfinite(driver.step(0.1 + k / 1000, [math.nan, 0.5])).all()
    status = driver.status()
    assert (status.fault, status.stopped) == ("state_timeout", True)
    (log,) = driver.ros.wait_for(lambda: list(driver.ros.folder.glob("*state_timeout.csv")), "the log")
    table = np.genfromtxt(log, delimiter=",", names=True, deletechars="")
    assert list(table["joint1/position"][-100:]) == [1.0] * 100
    driver.ros.wait_for(lambda: diagnostics and diagnostics[-1].status[0].level == DiagnosticStatus.ERROR)
    driver.reset()
    assert not driver.status().fault


def test_a_backlog_of_states_is_dropped_and_counted(driver):
    clocks = driver.ros.node.get_subscriptions_info_by_topic("/clock")
    assert not clocks, "use_sim_time must not make the loop's process follow /clock"
    driver.step(0.0, POSE)
    before = driver.status()
    driver.process.send_signal(signal.SIGSTOP)
    for k in range(1, 201):
        driver.send(k / 1000, POSE)
    driver.process.send_signal(signal.SIGCONT)
    while driver.receive(0.5) is not None:
        pass
    driver.step(0.201, POSE)
    after = driver.status()
    answered = after.cycles - before.cycles
    assert answered < 200
    assert after.missed_cycles - before.missed_cycles >= 200 - answered
    driver.ros.wait_for(lambda: 0 < driver.status().latency_p50 <= driver.statuses[-1].latency_max)


def test_a_bad_model_is_refused_and_a_good_one_is_offered_to_late_trainers(driver):
    ros = driver.ros
    updates = ros.publisher(ModelUpdate, "controller/model_update")
    good = array("B", model_to_bytes(Rigid.from_robot(SCARA)))
    other = array("B", model_to_bytes(Rigid.from_robot(load_robot("axis"))))
    assert ros.set_parameter("controller", "law", "feedforward").successful
    running = ros.listen(ModelUpdate, "controller/model", LATCHED)
    ros.wait_for(lambda: running)
    for content in (good[:100], other, good):
        count = len(running)
        updates.publish(ModelUpdate(law="feedforward", model=content))
        ros.wait_for(lambda count=count: len(running) > count, "the running model")
        assert running[-1].model == (good if content is good else array("B"))
    assert "refused a model" in driver.process.output
    late = ros.listen(ModelUpdate, "controller/model", LATCHED)
    assert ros.wait_for(lambda: late)[0].model == good


def test_learnt_state_survives_an_exit_and_goes_through_the_services(ros):
    file, copy = ros.folder / "state.npz", ros.folder / "copy.npz"
    process = ros.start("controller", {"robot": "scara", "law": "mba", "state_file": str(file)})
    driver, plant = Driver(ros, SCARA.joint_names), Plant(SCARA)
    driver.trajectories = ros.publisher(JointTrajectory, "controller/joint_trajectory")
    driver.connect(SCARA.home)
    driver.drive(plant, 0.01)
    move(driver, [1.0, 1.0], 1.5)
    driver.drive(plant, 0.7)
    learnt = list(driver.status().coulomb_friction)
    assert min(learnt) > 0.1
    assert ros.call(StateFile, "controller/save_state", path=str(copy)).success
    assert "cannot read" in ros.call(StateFile, "controller/load_state", path="/no/such.npz").message
    driver.drive(plant, 0.1)
    assert list(driver.status().coulomb_friction) != learnt
    assert ros.call(StateFile, "controller/load_state", path=str(copy)).success
    assert list(driver.status().coulomb_friction) == learnt

    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    assert driver.receive() == pytest.approx([0, 0], abs=1e-9)
    ros.start("controller", {"robot": "scara", "law": "mba", "state_file": str(file)})
    epoch = driver.statuses[-1].epoch
    ros.wait_for(lambda: driver.statuses[-1].epoch != epoch, "the new controller")
    driver.connect(SCARA.home)
    driver.step(0.0, SCARA.home)
    assert list(driver.status().coulomb_friction) == learnt


def test_the_set_up_for_ros2_control(ros):
    """The robot from its topic, no autostart, and scaled efforts in an array of another order."""
    arm = load_robot("arm6")
    ros.node.create_publisher(String, "robot_description", LATCHED).publish(String(data=arm.urdf))
    parameters = {
        "law": "pd",
        "autostart": False,
        "command_joints": arm.joint_names[::-1],
        "effort_scale": 10,
    }
    process = ros.start("controller", parameters)
    driver = Driver(ros, arm.joint_names, command_type=Float64MultiArray)
    stretched = np.array([0.0, 1.4, -1.0, 0.0, 0.3, 0.0])
    assert not driver.status().active
    driver.send(0.0, stretched)
    assert driver.receive(0.2) is None
    assert transition(ros, "activate")
    ros.wait_for(lambda: "no state on /joint_states" in process.output, "the topic's name")
    expected = arm.dynamics().gravity(stretched)[::-1] / 10
    assert np.abs(expected).max() > 1
    assert driver.step(2.0, stretched) == pytest.approx(expected)
    process.send_signal(signal.SIGTERM)
    assert driver.receive() == pytest.approx(expected)
    assert process.wait() == 0


def test_a_push_is_published_as_a_wrench_and_can_stop_the_arm(ros):
    ros.start("controller", {"robot": "scara", "law": "composite", "rate": 250})
    wrenches, driver = ros.listen(WrenchStamped, "controller/external_wrench"), Driver(ros, SCARA.joint_names)
    plant = Plant(SCARA, {"rate": 250, "plant.start": [0, np.pi / 2], "plant.coulomb": 0})
    driver.connect(plant.measure())
    ros.wait_for(lambda: len(driver.drive(plant, 0.3)) and wrenches, "a wrench")
    assert not driver.status().contact
    plant.set_parameters({"plant.push": [0, 200, 0]})
    driver.drive(plant, 1.0)
    status, (force, moment) = driver.status(), (wrenches[-1].wrench.force, wrenches[-1].wrench.torque)
    # The first link is 0.359 m long, and the second points along the force.
    assert status.contact and list(status.external_torque) == pytest.approx([71.8, 0], abs=5)
    assert (force.x, force.y, force.z, moment.z) == pytest.approx((0, 200, 0, 71.8), abs=15)
    assert wrenches[-1].header.frame_id == "base"
    assert ros.set_parameter("controller", "contact.reaction", "stop").successful
    driver.drive(plant, 0.1)
    assert driver.status().fault == "contact"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("robot: nowhere.urdf", "no robot 'nowhere.urdf'"), ("damping: [100, 0.5]", "write [100.0, 0.5]")],
)
def test_a_bad_start_ends_with_one_line(ros, text, cause):
    file = ros.folder / "parameters.yaml"
    file.write_text(f"controller:\n  ros__parameters:\n    {text}\n")
    process = ros.start("controller", {}, "--params-file", file)
    assert process.wait() == 1
    assert cause in process.output.strip().splitlines()[-1]
    assert "Traceback" not in process.output
