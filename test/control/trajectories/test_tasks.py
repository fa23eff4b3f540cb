"""Tasks: their geometry against the arm's forward kinematics, and each refusal."""

import numpy as np
import pinocchio as pin
import pytest
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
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
