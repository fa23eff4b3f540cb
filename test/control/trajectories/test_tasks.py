"""Tasks: their geometry against the arm's forward kinematics, and each refusal."""

import re

import numpy as np
import pinocchio as pin
import pytest
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation
from urdf_support import chain

from robodyn_control import load_robot
from robodyn_control.errors import TrajectoryError
from robodyn_control.trajectories import make_trajectory, plan_task

ARM6, SCARA = load_robot("arm6"), load_robot("scara")
BENT = "start: [0, 0.2, 0.3, 0, 0.9, 0]\n"


@pytest.fixture
def plan(tmp_path):
    def planned(text, robot=ARM6, start=None, **given):
        (tmp_path / "job.yaml").write_text(text)
        return plan_task(robot, {"trajectory.task": tmp_path / "job.yaml", **given}, start)

    return planned


def placements(task, count=60):
    """Of the flange."""
    body = task.robot.dynamics()
    found = []
    for q in task.sample(np.linspace(0, task.duration, count)).position:
        pin.framesForwardKinematics(body.model, body.data, q)
        found.append(body.data.oMf[body.tip_frame].homogeneous)
    return np.array(found)[:, :3, 3], np.array(found)[:, :3, :3]


def test_a_line_is_straight_takes_its_time_and_keeps_the_orientation(plan):
    task = plan(BENT + "steps: [{line: [0.5, 0.3, 0.4], time: 2}]")
    tips, rotations = placements(task)
    along = (tips[-1] - tips[0]) / np.linalg.norm(tips[-1] - tips[0])
    assert task.duration == 2 and np.abs(np.cross(tips - tips[0], along)).max() < 1e-6
    np.testing.assert_allclose(tips[-1], [0.5, 0.3, 0.4], atol=1e-7)
    assert np.ptp(rotations, axis=0).max() < 1e-5


def test_an_arm_with_too_few_joints_keeps_only_the_position(plan):
    height = SCARA.dynamics().tip_position(SCARA.home)[2]
    tips, rotations = placements(plan(f"start: [0, 1.2]\nsteps: [line: [0.3, 0.35, {height}]]", SCARA))
    np.testing.assert_allclose(tips[-1], [0.3, 0.35, height], atol=1e-7)
    assert np.ptp(rotations, axis=0).max() > 0.1


def test_a_circle_keeps_its_radius_and_turns_by_the_right_hand(plan):
    text = "frame: start\nsteps: [{circle: [0, 0.1, 0], normal: [2, 0, 0], turns: 0.75}]"
    tips, _ = placements(plan(BENT + text))
    spokes = tips - tips[0] - [0, 0.1, 0]
    np.testing.assert_allclose(np.linalg.norm(spokes, axis=1), 0.1, atol=1e-6)
    np.testing.assert_allclose(spokes[-1], [0, 0, 0.1], atol=1e-6)


@pytest.mark.parametrize("name", ["contour", "pick_and_place"])
@pytest.mark.parametrize("robot", [ARM6, SCARA], ids=["arm6", "scara"])
def test_a_bundled_task_is_smooth_closed_and_within_its_share_of_the_limits(robot, name):
    task = plan_task(robot, {"trajectory.task": name})
    times = np.arange(0, task.edges[2], 0.001)
    q, v, a = task.sample(times)
    np.testing.assert_allclose(np.gradient(q, times, axis=0), v, atol=1e-3)
    np.testing.assert_allclose(np.gradient(v, times, axis=0), a, atol=0.2)
    assert (np.abs(v) < 0.51 * robot.velocity_limit).all()
    assert (np.abs(a) < 0.51 * robot.acceleration_limit).all()
    assert np.ptp(task.sample(task.edges).position, axis=0).max() < 1e-5


def test_as_a_kind_it_first_moves_from_where_the_arm_is(plan, tmp_path):
    plan("start: [0.5, 1]\nrepeat: 2\nsteps: [payload: 2, {push: [1, 0, 0], time: 0.2}, wait: 1]", SCARA)
    given = {"trajectory.kind": "task", "trajectory.task": tmp_path / "job.yaml"}
    task = make_trajectory(SCARA, given, [0.1, 0.2])
    begin = task.duration - 2
    np.testing.assert_allclose(task.sample(np.array([0, begin, 99])).position, [[0.1, 0.2], *[[0.5, 1]] * 2])
    times, changes = zip(*task.plant_changes(), strict=True)
    np.testing.assert_allclose(np.array(times) - begin, [0, 0, 0.2, 1, 1, 1.2], atol=1e-12)
    assert changes[:3] == ({"plant.payload_mass": 2}, {"plant.push": [1, 0, 0]}, {"plant.push": [0, 0, 0]})


def test_an_endless_joint_does_the_task_on_its_present_turn(plan):
    task = plan("steps: [move: [1]]", load_robot(chain("continuous")), [4 * np.pi + 0.1])
    assert task.sample(np.array([99.0])).position[0, 0] == pytest.approx(4 * np.pi + 1)


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_recorded_path_is_followed_at_its_own_pace_without_its_noise(plan, tmp_path, separator):
    times = np.arange(0, 2.001, 0.004)
    true = np.outer(1 - np.cos(np.pi * times), [0.2, -0.3])
    rows = np.c_[100 + times, true.round(4)[:, ::-1]]
    rows[100, 0] = rows[200, 1] = np.nan
    header = separator.join(["time", "joint2/position", "joint1/position"])
    np.savetxt(tmp_path / "shown.csv", rows, delimiter=separator, header=header, comments="")
    task = plan("start: [0, 0]\nsteps: [path: shown.csv]", SCARA)
    assert task.duration == pytest.approx(2, abs=0.1)
    q, _, a = task.sample(times + task.duration - 2.01)
    assert np.abs(q - true).max() < 5e-4 and np.abs(a).max() < 1.3 * 0.3 * np.pi**2


def test_a_few_typed_rows_are_passed_at_their_times(plan, tmp_path):
    (tmp_path / "few.csv").write_text("time,joint1/position,joint2/position\n0,0,0\n1,0.3,0.1\n3,0.2,0.5")
    task = plan("start: [0, 0]\nsteps: [path: few.csv]", SCARA)
    np.testing.assert_allclose(task.sample(np.array([1.01, 9])).position, [[0.3, 0.1], [0.2, 0.5]], atol=1e-3)


@pytest.mark.parametrize(
    ("table", "more"),
    [
        ("time,joint1,joint2\n0,0,0\n1,0.3,0.1\n3,0.2,0.5", ""),
        ("My path\nJoint2;Joint1;t\n0;0;0\n0,1;0,3;1\n0,5;0,2;3", ""),
        ("0,0,0\n1,0.3,0.1\n3,0.2,0.5", ""),
        ("time,q1,q2\n0,0,0\n1000,0.3,0.1\n3000,0.2,0.5", ", layout: {time_unit: ms}"),
        ("time,joint1 [deg],joint2 [deg]\n0,0,0\n1,17.189,5.730\n3,11.459,28.648", ""),
    ],
)
def test_a_paths_columns_need_not_be_called_positions(plan, tmp_path, table, more):
    (tmp_path / "few.csv").write_text(table)
    task = plan(f"start: [0, 0]\nsteps: [{{path: few.csv{more}}}]", SCARA)
    np.testing.assert_allclose(task.sample(np.array([1.01, 9])).position, [[0.3, 0.1], [0.2, 0.5]], atol=1e-3)


def test_a_path_of_the_tip_is_reached_by_a_line_and_followed_on_time(plan, tmp_path):
    times = np.linspace(0, 2, 41)
    angle = np.pi * (1 - np.cos(np.pi * times / 2)) / 2
    points = [0.55, 0, 0.4] + 0.05 * np.c_[np.cos(angle), np.sin(angle), angle]
    rows = np.c_[times, 1000 * points]
    np.savetxt(tmp_path / "cam.csv", rows, delimiter=",", header="t,X (mm),Y (mm),Z (mm)", comments="")
    task = plan(BENT + "steps: [path: cam.csv]")
    assert np.abs(task.tip(times + task.duration - 2.01) - points).max() < 1e-4
    assert np.ptp(placements(task)[1], axis=0).max() < 1e-5


def test_rows_with_no_times_are_each_visited_in_the_steps_time(plan, tmp_path):
    corners = np.array([[0, 0, 0], [0, 0.1, 0], [-0.1, 0.1, 0], [-0.1, 0.1, 0], [-0.1, 0, 0]])
    np.savetxt(tmp_path / "square.csv", corners, delimiter=",", header="x,y,z", comments="")
    task = plan(BENT + "frame: start\nsteps: [{path: square.csv, time: 4}]")
    tips = placements(task, 400)[0]
    assert task.duration == 4
    assert np.linalg.norm(tips - tips[0] - corners[:, None], axis=2).min(axis=1).max() < 1e-4


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("time,joint1,joint2\n0,0,0\n1,0.3,\n3,0.2,0.5", "row 2 of its numbers has no value for joint2"),
        ("time,a,b\n0,0,0\n1,0.3,0.1", "needs the columns joint1, joint2, or x, y and z"),
        ("time,joint1,joint2\n0,0,60\n1,20,70\n2,40,50", "degrees.*under the step's 'layout'"),
        ("Zeit,joint1,joint2\n0,0,0\n1,0.3,0.1", "found no time column"),
        ("time,x,y,z,Rx [deg]\n0,0.4,0,0,1\n1,0.4,0.1,0,2", "turns the tool by Rx"),
        ("x,y,z,roll,pitch,yaw\n0.4,0,0,0,0,0\n0.4,0.1,0,0,0,0.1", "too few joints"),
        ("x,y,z,roll,pitch,yaw\n0.4,0,0,0,0,0\n0.4,0.1,0,0,0,15", "look like degrees"),
        ("x,y,z,pitch\n0.4,0,0,0\n0.4,0.1,0,0.1", "turns the tool by pitch"),
        ("x,y,z\n400,0,0\n400,100,0", "longer than the limit of 30 m"),
    ],
)
def test_a_path_that_cannot_be_meant_is_refused(plan, tmp_path, table, cause):
    (tmp_path / "few.csv").write_text(table)
    with pytest.raises(TrajectoryError, match=cause):
        plan("steps: [path: few.csv]", SCARA)


def test_what_a_log_holds_beside_the_path_is_named(plan, tmp_path, caplog):
    header = "time,joint1/position,joint2/position,finger/position,joint1/effort"
    (tmp_path / "log.csv").write_text(f"{header}\n0,0,0,0,1\n1,0.3,0.1,0,1")
    plan("repeat: 2\nsteps: [{path: log.csv, layout: {delay: 0.1}}]", SCARA)
    assert caplog.messages == ["log.csv: the path does not use delay, finger/position, joint1/effort"]


def square(keys, side=0.1):
    corners = ([0, side, 0], [-side, side, 0], [-side, 0, 0], [0, 0, 0])
    return BENT + "frame: start\nsteps:\n" + "".join(f"- {{line: {corner}, {keys}}}\n" for corner in corners)


def tool_motion(task, period=0.001):
    tips = placements(task, round(task.duration / period) + 1)[0]
    return tips[1:] - tips[0], np.linalg.norm(np.diff(tips, axis=0), axis=1) / period


@pytest.mark.parametrize(
    ("keys", "speed"), [("speed: 0.1, blend: 0.005", 0.1), ("time: 2, blend: 0.005", 0.05)]
)
def test_blended_steps_keep_their_speed_and_leave_the_path_only_near_the_corners(plan, keys, speed):
    task = plan(square(keys))
    tips, speeds = tool_motion(task)
    assert np.abs(speeds[np.linalg.norm(tips, axis=1) > 0.02] / speed - 1).max() < 0.002
    off_edges = np.minimum(np.abs(tips[:, :2]), np.abs(tips[:, :2] - [-0.1, 0.1]))
    assert off_edges[off_edges.max(axis=1) > 0.005].min(axis=1).max() < 1e-6
    assert 0.001 < off_edges.min(axis=1).max() < 0.002 and np.abs(tips[-1]).max() < 1e-6
    assert 0.39 / speed < task.duration < 0.4 / speed + 0.3


def test_without_a_blend_the_tool_stops_at_each_corner_and_with_no_speed_a_blend_finds_one(plan):
    tips, speeds = tool_motion(plan(square("speed: 0.1")))
    assert speeds.max() == pytest.approx(0.1, rel=0.002)
    assert speeds[np.linalg.norm(tips - [0, 0.1, 0], axis=1).argmin()] < 1e-3
    tips, speeds = tool_motion(plan(square("blend: 1")))
    assert np.ptp(speeds[np.linalg.norm(tips, axis=1) > 0.09]) < 0.002 * speeds.max()


def test_a_blend_joins_circles_speeds_and_orientations_smoothly(plan):
    steps = """
    - {line: [0, 0.1, 0], speed: 0.1, blend: 0.01, rpy: [0.2, 0, 0]}
    - {circle: [0, 0.15, 0], turns: 0.5, speed: 0.05, blend: 0.01}
    - {line: [-0.05, 0.25, 0], rpy: [0, 0, 0.3]}
    """
    task = plan(BENT + "frame: start\nsteps:" + steps)
    times = np.arange(0, task.duration, 0.0005)
    assert np.abs(np.diff(task.sample(times).acceleration, axis=0)).max() < 0.5
    tips, speeds = tool_motion(task)
    for first, last, speed in ((0.03, 0.085, 0.1), (0.115, 0.235, 0.05)):
        assert speeds[(first < tips[:, 1]) & (tips[:, 1] < last)] == pytest.approx(speed, rel=0.005)
    first, *_, last = placements(task)[1]
    np.testing.assert_allclose(Rotation.from_matrix(last @ first.T).as_rotvec(), [0, 0, 0.3], atol=1e-6)


@pytest.mark.parametrize("limits", ["", "acceleration_limit: 3", "velocity_limit: 0.5"])
def test_a_speed_that_is_too_high_is_refused_with_the_one_that_is_possible(plan, tmp_path, limits):
    (tmp_path / "arm.yaml").write_text(f"urdf: arm6\n{limits}")
    robot = load_robot(tmp_path / "arm.yaml")
    with pytest.raises(TrajectoryError, match="steps 1 to 4: a speed of 3 m/s is too high") as refusal:
        plan(square("speed: 3, blend: 0.005"), robot)
    possible = float(re.search(r"allows ([\d.]+) m/s", str(refusal.value))[1])
    task = plan(square(f"speed: {possible}, blend: 0.005"), robot)
    _, v, a = task.sample(np.arange(0, task.duration, 0.0005))
    assert (np.abs(v) <= robot.velocity_limit).all() and task.top_override == pytest.approx(1, abs=0.02)
    assert (np.abs(a) * robot.acceleration_stated <= 1.01 * robot.acceleration_limit).all()
    with pytest.raises(TrajectoryError, match="too high"):
        plan(square(f"speed: {1.03 * possible}, blend: 0.005"), robot)


def test_the_override_speeds_up_every_motion_as_far_as_the_limits_allow(plan):
    text = "steps: [{move: [0.5, 0], time: 4}, wait: 1, move: [0, 0.5]]"
    usual, slow, fast = (plan(text, SCARA, **{"trajectory.override": factor}) for factor in (1, 0.5, 3))
    assert slow.duration - 1 == pytest.approx(2 * (usual.duration - 1), abs=0.05)
    flat_out = plan(text, SCARA, **{"trajectory.speed": 1})
    assert fast.duration == pytest.approx(flat_out.duration - 4 + 4 / 3, abs=0.02)


def test_the_tools_centre_goes_where_the_task_says_in_the_orientation_that_it_says(plan, tmp_path):
    (tmp_path / "arm.yaml").write_text("urdf: arm6\ntcp: [0.15, 0.02, 0, 0, 0, 0.5]")
    task = plan(
        BENT + "steps: [{line: [0.6, 0.1, 0.3], rpy: [0.1, 1.2, 0.2]}]", load_robot(tmp_path / "arm.yaml")
    )
    flanges, rotations = placements(task)
    tools = flanges + rotations @ [0.15, 0.02, 0]
    np.testing.assert_allclose(task.tip(np.linspace(0, task.duration, 60)), tools, atol=1e-12)
    assert np.abs(np.cross(tools - tools[0], [0.6, 0.1, 0.3] - tools[0])).max() < 1e-6
    np.testing.assert_allclose(tools[-1], [0.6, 0.1, 0.3], atol=1e-6)
    tool = Rotation.from_matrix(rotations[-1]) * Rotation.from_euler("z", 0.5)
    np.testing.assert_allclose(tool.as_euler("xyz"), [0.1, 1.2, 0.2], atol=1e-5)


@pytest.mark.parametrize(
    ("header", "layout"),
    [
        ("t,x,y,z,roll,pitch,yaw", "{}"),
        ("t,x,y,z,Roll [deg],Pitch [deg],Yaw [deg]", "{position_unit: mm}"),
        ("t,x,y,z,qx,qy,qz,qw", "{}"),
        ("x,y,z,roll,pitch,yaw", "{}"),
    ],
)
def test_a_paths_orientation_is_followed(plan, tmp_path, header, layout):
    times = np.linspace(0, 2, 41)
    share = (1 - np.cos(np.pi * times / 2))[:, None] / 2
    wanted = Rotation.from_euler("xyz", share * [0.2, -0.3, 0.1])
    angles = wanted.as_euler("xyz", degrees="deg" in header)
    angles = wanted.as_quat() * np.resize([1, -1], 41)[:, None] if "qw" in header else angles
    rows = np.c_[times, share * [0, 50, 0] / (1 if "mm" in layout else 1000), angles]
    np.savetxt(
        tmp_path / "poses.csv", rows[:, int(header[0] == "x") :], delimiter=",", header=header, comments=""
    )
    tips, rotations = placements(plan(BENT + f"frame: start\nsteps: [{{path: poses.csv, layout: {layout}}}]"))
    reached = Rotation.from_matrix(rotations @ rotations[0].T).as_euler("xyz")
    np.testing.assert_allclose(reached, np.outer((tips - tips[0])[:, 1] / 0.05, [0.2, -0.3, 0.1]), atol=1e-3)
    np.testing.assert_allclose(reached[-1], [0.2, -0.3, 0.1], atol=1e-3)


def test_a_move_can_name_the_start(plan):
    task = plan("start: [0.5, 1]\nsteps: [move: [0, 0], move: start]", SCARA)
    np.testing.assert_allclose(task.sample(np.array([99.0])).position, [[0.5, 1]])


def test_the_end_of_one_push_does_not_end_the_next(plan):
    task = plan("steps: [{push: [1, 0, 0], time: 2}, wait: 1, {push: [0, 2, 0], time: 2}, wait: 3]")
    pushes = [(time, change["plant.push"]) for time, change in task.plant_changes()]
    assert pushes == [(0, [1, 0, 0]), (1, [0, 2, 0]), (3, [0, 0, 0])]


def test_a_bag_is_a_path_too(plan, tmp_path):
    store = get_typestore(Stores.ROS2_JAZZY)
    names = ("sensor_msgs/msg/JointState", "std_msgs/msg/Header", "builtin_interfaces/msg/Time")
    state, header, stamp = (store.types[name] for name in names)
    with Writer(tmp_path / "shown", version=9) as bag:
        topic = bag.add_connection("/joint_states", names[0], typestore=store)
        for k in range(100):
            position, none = np.array([0.002, -0.001]) * k, np.zeros(0)
            message = state(header(stamp(5, k * 10**7), ""), ["joint2", "joint1"], position, none, none)
            bag.write(topic, (500 + k) * 10**7, store.serialize_cdr(message, names[0]))
    task = plan("start: [0, 0]\nsteps: [{path: shown, time: 2}]", SCARA)
    assert task.duration == pytest.approx(2, abs=0.05)
    np.testing.assert_allclose(task.sample(np.array([9.0])).position[0], [-0.099, 0.198], atol=1e-3)


def test_two_takes_in_one_file_are_not_mixed(plan, tmp_path):
    rows = "0,0,0\n0.1,0.01,0\n0.2,0.02,0\n0.05,0,0.03\n0.15,0,0.04"
    (tmp_path / "twice.csv").write_text(f"time,joint1/position,joint2/position\n{rows}")
    with pytest.raises(TrajectoryError, match=r"goes back at 0\.05 s"):
        plan("steps: [path: twice.csv]", SCARA)


def test_the_controllers_own_velocity_limit_paces_a_task_and_refuses_its_times(plan):
    slow = {"limits.velocity": 0.2}
    task = plan("steps: [move: [0.5, 0]]", SCARA, **slow)
    assert 0.1 < task.sample(np.linspace(0, task.duration, 99)).velocity.max() < 0.17
    with pytest.raises(TrajectoryError, match="too short: the velocity limit of joint1"):
        plan("steps: [{move: [0.5, 0], time: 2}]", SCARA, **slow)


def test_keys_may_be_typed_in_any_case_and_numbers_as_text(plan):
    task = plan("Repeat: 2\nSteps:\n- Move: 0.1, 2e-1\n  TIME: '1'\n", SCARA)
    assert task.duration == 2 and task.sample(np.array([1.0])).position.tolist() == [[0.1, 0.2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BENT + "steps: [wait: 1, line: [3, 0, 0.5]]", r"step 2 \(line\): .*unreachable"),
        (BENT + "steps: [{line: [0.5, 0.3, 0.4], time: 0.05}]", r"step 1 \(line\): .*too short.*limit of"),
        ("start: [0, 0.2, 0.3, 0, 0, 0]\nframe: start\nsteps: [line: [0, 0.1, 0]]", "step 1 .*singularity"),
        (BENT + "steps: [move: [9, 0, 0, 0, 0, 0]]", r"step 1 \(move\): .*joint1 .*position limits"),
        (BENT + "frame: start\nsteps: [circle: [0, 0, 0.1]]", "step 1 .*no radius"),
        ("steps: [wait: 1, lnie: [0, 0, 0]]", "step 2: unknown key 'lnie'; did you mean line"),
        ("steps: [{move: [0, 0, 0, 0, 0, 0], tme: 1}]", "step 1: unknown key 'tme'; did you mean time"),
        ("repeats: 2\nsteps: [wait: 1]", "unknown key 'repeats'; did you mean repeat"),
        ("steps: [move: [0, 0]]", "step 1: move needs 6 joint positions"),
        ("steps: [line: [0, .nan, 0]]", "step 1: line must be a finite number"),
        ("steps: [{wait: 1, payload: 2}]", "step 1: wait and payload are separate steps"),
        ("steps: [wait: 1, wait: 2026-13-45]", "step 2: wait must be a finite number, not '2026-13-45'"),
        ("steps: [{line: [0, 0, 0], speed: 1, time: 1}]", "step 1: give a speed or a time"),
        ("steps: [line: [0, 0, 0], speed: 1]", "step 2: .*the speed of the step before takes no dash"),
        ("keep_orientation: false\nsteps: [{line: [0, 0, 0], rpy: [0, 0, 0]}]", "rpy needs keep_orientation"),
        (BENT + "frame: start\nsteps: [{line: [0, 0.1, 0], blend: 0.01}, line: [0, 0, 0]]", "turns back"),
        (BENT + "frame: start\nsteps: [{line: [0, 0, 0], rpy: [0, 0, 1], speed: 1}]", "must move the tool"),
        ("steps: [wait: -1]", "step 1: wait must be between"),
        ("steps: [path: gone.csv]", r"step 1 \(path\): .*gone\.csv"),
        ("steps: [path: ]", "step 1: path needs a CSV file"),
        ("steps: [payload: 1]", "must take more than 0"),
        ("frame:\nsteps: [wait: 1]", "frame must be one of"),
        ("steps: []", "list of 1 to"),
        ("repeat: 10000\nsteps: [" + "wait: 0.01, " * 11 + "]", "at most 100000 steps"),
    ],
)
def test_a_mistake_is_refused_with_its_step_and_its_cause(plan, text, cause):
    with pytest.raises(TrajectoryError, match=cause):
        plan(text)
