"""The check before the first motion, on drivers as their makers configure them."""

import re
from dataclasses import replace

import pytest

from robodyn_control import load_robot
from robodyn_control.errors import ParameterError, RobotError
from robodyn_control.nodes.launching.configuration import with_hardware
from robodyn_control.nodes.launching.graph import HardwareGraph, driven_robot
from robodyn_control.nodes.launching.survey import LoadedController, Survey

ROBOT = load_robot("arm6")
NAMES = ROBOT.joint_names
ACTION = "follow_joint_trajectory"


def interfaces(*kinds):
    return [f"{name}/{kind}" for name in NAMES for kind in kinds]


def driver(plugin, commands, holder="arm_controller", claims="position", rate=500.0, **parameters):
    return Survey(
        update_rate=rate,
        description=with_hardware(ROBOT, plugin, commands, {}),
        command_interfaces=interfaces(*commands),
        state_interfaces=interfaces("position", "velocity", "effort"),
        controllers=[
            LoadedController("gripper", True, ["finger/position"]),
            LoadedController("joint_trajectory_controller", False),
            LoadedController(holder, True, interfaces(claims), {"joints": NAMES, **parameters}),
        ],
        actions=[f"{name}/{ACTION}" for name in ("gripper", "joint_trajectory_controller", holder)],
        states_rate=rate,
        efforts=dict.fromkeys(NAMES, True),
    )


ALL = ["position", "velocity", "effort"]
SCALED = "scaled_joint_trajectory_controller"
UR = driver(
    "ur_robot_driver/URPositionHardwareInterface",
    ALL,
    SCALED,
    rate=125.0,
    **{f"constraints.{n}.{kind}": size for n in NAMES for kind, size in (("trajectory", 0.2), ("goal", 0.1))},
)
GAINS = {f"gains.{name}.{gain}": size for name in NAMES for gain, size in (("p", 600.0), ("d", 30.0))}
FRANKA = replace(
    driver("franka_hardware/FrankaHardwareInterface", ALL, claims="effort", **GAINS), states_rate=30.0
)
FANUC = driver("fanuc_robot_driver/FanucHardwareInterface", ["position"])
KINOVA = driver("kortex_driver/KortexMultiInterfaceHardware", ALL)
YASKAWA = Survey(actions=[ACTION], states_rate=50.2, efforts=dict.fromkeys(NAMES, True))


def attach(survey, **given):
    return HardwareGraph(ROBOT, "arm6", {"attach": True, **given}, survey)


def without_effort_limits(survey, value):
    return replace(survey, description=re.sub(r'effort="[^"]*"', f'effort="{value}"', survey.description))


@pytest.mark.parametrize(
    ("survey", "modes"),
    [
        (UR, ["position", "feedforward", "torque"]),
        (FRANKA, ["position", "feedforward"]),
        (FANUC, ["position"]),
        (KINOVA, ["position"]),
        (YASKAWA, ["position"]),
    ],
)
def test_the_check_says_which_modes_an_arm_can_have(survey, modes):
    notes = attach(survey, mode="position").notes
    assert [note.split()[0] for note in notes if note.endswith("mode: yes")] == modes


@pytest.mark.parametrize(
    ("survey", "given", "words"),
    [
        (
            FANUC,
            {},
            "cannot have feedforward mode(.|\n)*position mode: yes(.|\n)*no effort command interface",
        ),
        (KINOVA, {"mode": "torque"}, "does not act on an effort"),
        (YASKAWA, {}, "needs a controller_manager"),
        (FRANKA, {"mode": "torque"}, "joint_states comes at 30 Hz"),
        (UR, {"interfaces": "position,effort"}, "one command interface at a time"),
        (UR, {"holding_controller": "joint_trajectory_controller"}, f"{SCALED} has the arm"),
        (replace(UR, controllers=UR.controllers[:2]), {"holding_controller": SCALED}, "is not loaded"),
        (UR, {"action": "joint_trajectory_controller"}, f"not active, and {SCALED} has the arm"),
        (UR, {"action": "arm_controller"}, f"nothing serves arm_controller/{ACTION}; there are"),
        (UR, {"action": "gripper"}, "takes goals for finger"),
        (replace(without_effort_limits(UR, 0), enforces_limits=True), {}, "no effort limit"),
    ],
)
def test_what_an_arm_cannot_have_is_refused_with_the_reason(survey, given, words):
    with pytest.raises(ParameterError, match=words):
        attach(survey, **given)


def test_position_mode_takes_the_drivers_action_rate_and_tolerances():
    graph = attach(UR, mode="position", **{"goal.tolerance": 0.02})
    assert graph.action == f"{SCALED}/{ACTION}" and graph.parameters["rate"] == 125
    assert (graph.parameters["goal.path_tolerance"][0], graph.parameters["goal.tolerance"][0]) == (0.2, 0.02)
    graph = attach(YASKAWA, mode="position")
    assert (graph.action, graph.parameters["rate"]) == (ACTION, 50)


def test_the_effort_modes_find_the_holder_and_may_keep_its_gains():
    assert attach(UR, mode="torque").parameters["holding_controller"] == SCALED

    def gains(survey):
        settings = attach(survey, stock_gains="driver").controllers()
        return settings["/**/robodyn_trajectory_controller"]["ros__parameters"]["gains"][NAMES[0]]

    assert gains(FRANKA) == {"p": 600.0, "d": 30.0}
    assert gains(UR)["i"] > 0


@pytest.mark.parametrize("enforced", [True, False])
def test_a_limit_that_the_controller_manager_enforces_becomes_robodyns(enforced):
    graph = attach(replace(without_effort_limits(UR, 3), enforces_limits=enforced), effort_scale=2)
    assert (max(graph.parameters["limits.effort"]) == 6) == enforced


@pytest.mark.parametrize("mode", ["position", "feedforward", "torque"])
def test_a_driver_that_reports_its_command_as_the_position_is_refused(mode):
    def lbr(open_loop):
        plugin = "lbr_ros2_control::SystemInterface"
        return replace(KINOVA, description=with_hardware(ROBOT, plugin, ALL, {"open_loop": open_loop}))

    with pytest.raises(ParameterError, match="open_loop to false"):
        attach(lbr("True"), mode=mode)
    assert attach(lbr("False"), mode=mode).mode == mode


@pytest.mark.parametrize("survey", [UR, FRANKA])
def test_an_arm_that_carries_its_own_weight_does_not_get_gravity_twice(survey):
    assert attach(survey).parameters["gravity_compensated"]
    assert not attach(survey, gravity_compensated="false").parameters["gravity_compensated"]
    assert not attach(driver("vendor/Arm", ALL)).parameters.get("gravity_compensated")


def loaded_by(graph, active=False):
    """robodyn's controller, with its parameters named as the real one lists them."""
    given = graph.controllers()["/**/robodyn_trajectory_controller"]["ros__parameters"]
    gains = {
        f"gains.{name}.{key}": value for name, own in given.pop("gains").items() for key, value in own.items()
    }
    return LoadedController("robodyn_trajectory_controller", active, [], given | gains)


def test_gains_that_a_loaded_controller_would_ignore_are_refused():
    survey = replace(UR, controllers=[*UR.controllers, loaded_by(attach(UR))])
    assert attach(survey).mode == "feedforward"
    for changed in ({"bandwidth": 5}, {"limits": "full"}):
        with pytest.raises(ParameterError, match="unload_controller robodyn_trajectory_controller"):
            attach(survey, **changed)


def test_a_controller_that_has_taken_over_with_the_drivers_gains_serves_the_next_launch():
    survey = replace(FRANKA, controllers=[loaded_by(attach(FRANKA, stock_gains="driver"), active=True)])
    assert attach(survey, stock_gains="driver", limits="full").mode == "feedforward"


@pytest.mark.parametrize(
    ("replaces", "from_command", "blends"), [(True, False, True), (True, True, False), (False, False, False)]
)
def test_a_controller_that_would_blend_from_the_measured_pose_is_known(replaces, from_command, blends):
    settings = {"allow_trajectory_replacement": replaces, "interpolate_from_desired_state": from_command}
    graph = attach(driver("vendor/Arm", ["position"], **settings), mode="position")
    assert graph.parameters["driver.blends"] == blends


def test_a_driver_with_no_description_needs_a_robot():
    with pytest.raises(RobotError, match="start the driver first"):
        driven_robot({"attach": True}, Survey(), "")


def test_the_joints_are_those_of_the_drivers_controller(tmp_path):
    survey = driver("vendor/Arm", ["position"], joints=NAMES[:5])
    (tmp_path / "arm.urdf").write_text(survey.description)
    assert driven_robot({"attach": True}, survey, str(tmp_path / "arm.urdf"))[0].joint_names == NAMES[:5]


def test_a_controller_of_inputs_and_outputs_is_not_taken_for_the_arms(tmp_path):
    things = (
        "gpio",
        "speed_scaling",
        "resend_robot_program",
        "payload",
        "zero_ftsensor",
        "hand_back_control",
    )
    first = LoadedController("io_and_status_controller", True, [f"{name}/cmd" for name in things])
    survey = driver("vendor/Arm", ["position"], joints=NAMES[:5])
    survey = replace(survey, controllers=[first, *survey.controllers])
    (tmp_path / "arm.urdf").write_text(survey.description)
    assert driven_robot({"attach": True}, survey, str(tmp_path / "arm.urdf"))[0].joint_names == NAMES[:5]


@pytest.mark.parametrize(
    ("version", "stamps"),
    [((3, 2, 1), False), ((3, 3, 0), True), ((2, 12, 0), False), ((2, 13, 0), True), ((), False)],
)
def test_a_ur_controller_with_a_clock_of_its_own_gets_no_stamps(version, stamps):
    scaled = UR.controllers[-1]._replace(
        kind="ur_controllers/ScaledJointTrajectoryController", version=version
    )
    survey = replace(UR, controllers=[scaled])
    for given in ({"mode": "position"}, {"trajectory_topic": f"{SCALED}/joint_trajectory"}):
        assert attach(survey, **given).nodes()[1].parameters.get("driver.stamps", True) == stamps
    assert attach(survey, mode="position", **{"driver.stamps": True}).parameters["driver.stamps"]


@pytest.mark.parametrize(
    ("kind", "parameter", "topic"),
    [
        ("position_controllers/JointGroupPositionController", "command_topic", "arm/commands"),
        ("joint_trajectory_controller/JointTrajectoryController", "trajectory_topic", "arm/joint_trajectory"),
    ],
)
def test_a_stream_goes_to_the_controller_that_has_the_arm(kind, parameter, topic):
    joints = ["finger", *NAMES[::-1]]
    holder = LoadedController("arm", True, [f"{name}/position" for name in joints], {}, kind)
    survey = replace(FANUC, controllers=[holder])
    _, node = attach(survey, mode="stream").nodes()
    assert node.parameters[parameter] == topic and node.parameters["command_joints"] == ",".join(joints)
    with pytest.raises(ParameterError, match="stream mode: no, joint_states comes at 30 Hz"):
        attach(replace(survey, states_rate=30.0), mode="stream")
    with pytest.raises(ParameterError, match="stream mode: no, no active"):
        attach(replace(survey, controllers=[holder._replace(kind="other/Controller")]), mode="stream")
