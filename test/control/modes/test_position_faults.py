"""Position mode does no worse than the arm alone, whatever happens to the arm."""

from pathlib import Path

import numpy as np
import pytest
from servo_support import HOME, IDEAL, PERIOD, URDF, Arm, line, loop, rms, trained

from robodyn_control import load_robot, make_mode
from robodyn_control.errors import TrajectoryError
from robodyn_control.files import read_arrays
from robodyn_control.learning.servo.learner import ServoLearner, stored_blocks
from robodyn_control.models.servo.columns import Columns
from robodyn_control.models.servo.forward import ForwardServo
from robodyn_control.models.servo.loads import Loads
from robodyn_control.models.stored import Stored

pytestmark = pytest.mark.xdist_group("position")
BARE = {"law": "none", "position.learn": False}
THERE = HOME + np.array([0.6, 0.3])
SLOW = IDEAL | {"time_constant": 0.14}


def off_line(positions, start, end):
    along = (end - start) / np.linalg.norm(end - start)
    return np.abs((positions - start) @ [-along[1], along[0]]).max()


@pytest.mark.parametrize("learnt", [True, False], ids=["learnt", "cold"])
def test_a_goal_past_a_stop_never_winds_up(learnt):
    arm, beyond = Arm(trained(**IDEAL) if learnt else None, stop=THERE - [0.02, -1], **IDEAL), []
    for _ in range(6):
        arm.go(HOME, THERE)
        beyond.append(arm.command[0] - THERE[0])
        arm.go(THERE, HOME)
    assert max(beyond) < 2e-3
    arm.servo.stop = np.inf
    assert arm.go(HOME, THERE)[-1] == pytest.approx(THERE, abs=2e-3)


def test_a_stop_does_not_pass_for_a_new_servo_with_more_friction():
    """Recorded through ros2_control: a somewhat uncertain model, and then only goals 20 mrad past a wall."""
    stored = Stored(read_arrays(Path(__file__).parent / "data" / "stop_as_friction.npz"), "the recording")
    learner = ServoLearner(Columns(6, Loads.of(load_robot("arm6"))), print)
    learner.restore(stored.section("before"))
    for _ in range(7):
        for block in stored_blocks(stored.section("stop"), 6):
            learner.add(block)
    assert learner.model.forward.dynamics.friction[0] < 0.005
    assert learner.model.forward.tolerance()[0] < 0.02


def test_a_goal_past_a_stop_loses_its_correction_although_the_model_sees_no_stop(monkeypatch):
    goal, beyond = HOME + np.array([0.2, 0]), []
    arm = Arm(trained(**IDEAL), stop=goal - [0.02, -1], **IDEAL)
    monkeypatch.setattr(ForwardServo, "tolerance", lambda *_: np.full(2, 0.1))
    for _ in range(8):
        arm.go(HOME, goal, 0.8)
        beyond.append(arm.command[0] - goal[0])
        arm.go(goal, HOME, 0.8)
    assert max(beyond) < 0.02 and max(np.abs(beyond[-3:])) < 1e-3


def test_a_fixture_that_holds_the_arm_all_along_is_not_pushed_harder():
    arm, up = Arm(trained(), stop=HOME - [0.05, -1]), HOME + np.array([0, 0.3])
    arm.go(HOME, HOME)
    first = arm.command[0]
    for _ in range(4):
        arm.go(HOME, up)
        arm.go(up, HOME)
    assert arm.command[0] < first + 2e-3


@pytest.mark.parametrize(
    ("before", "change"),
    [(IDEAL, {"top_speed": 0.6}), (SLOW, {"time_constant": 0.02, "delay": 0.02})],
    ids=["speed cap", "less lag"],
)
def test_a_changed_servo_does_not_pass_its_goal_and_is_learnt_again(before, change):
    arm = Arm(trained(**before), **before)
    arm.go(HOME, THERE, 1.0)
    arm.go(THERE, HOME, 1.0)
    vars(arm.servo).update(change)
    for start, end, sign in [(HOME, THERE, 1), (THERE, HOME, -1)] * 4:
        positions = np.vstack([arm.go(start, end, 1.0), arm.wait(0.3)[1]])
        assert (sign * (positions - end)).max() < 5e-3
        assert positions[-1] == pytest.approx(end, abs=2e-3)
    assert not any("payload has" in event or "payload or the" in event for event in arm.mode.events)
    assert any("shoulder" in event and "taken back" in event for event in arm.mode.events)
    if "delay" in change:
        assert arm.learnt["lag"] == pytest.approx([0.04, 0.04], abs=0.01)


@pytest.mark.parametrize("servo", [IDEAL, {"tip": 0.0}, {"stiffness": np.array([440.0, 165.0])}])
def test_the_file_of_another_arm_moves_no_joint_that_should_rest(servo):
    arm = Arm(trained(), **servo)
    start, here = arm.servo.position, arm.servo.position if "stiffness" in servo and servo != IDEAL else HOME
    assert np.abs(arm.go(here, here + np.array([1e-3, 0]))[:, 1] - start[1]).max() < 3e-3


def test_a_joint_that_sticks_before_it_slides_keeps_its_correction():
    arm = Arm(trained(friction=0.04), friction=0.04, stiction=1.5)
    arm.go(HOME, HOME + 0.1)
    arm.go(HOME + 0.1, HOME)
    assert arm.run(*loop(0.1, 4.0)) < arm.servo.friction / 4 and not arm.mode.events


def test_a_cancel_brakes_within_the_lag():
    arm = Arm(trained(**IDEAL), **IDEAL)
    times = np.linspace(0, 2, 101)
    ramp = np.minimum(times, 0.5) ** 2 + np.maximum(times - 0.5, 0)
    arm.mode.follow(0.0, [*times[:60], 2.4], HOME + np.outer([*ramp[:60], 1.5], [1, 0]))
    arm.wait(1.2)
    at = arm.servo.position[0]
    arm.mode.stop()
    # At 1 rad/s, the command is already 0.1 rad ahead.
    assert 0.04 < arm.wait(1.5)[1][:, 0].max() - at < 0.12


@pytest.mark.parametrize("preview", [0.03, 0.1, 0.25, 0.35, 0.6])
@pytest.mark.parametrize("single", [False, True], ids=["windows", "points"])
def test_a_stream_is_followed_or_refused_and_never_runs_away(single, preview):
    arm, refusals, rows = Arm(trained(**IDEAL), parameters={"position.learn": False}, **IDEAL), [], []

    def swing(time):
        phase = 2.5 * np.maximum(time - begin, 0)[:, None] * [1, 1]
        return HOME + 0.25 * (1 - np.cos(phase)), 0.625 * np.sin(phase)

    begin, times = arm.time + 0.3, np.arange(0, 0.1 + preview, PERIOD / 2)
    for _ in range(60):
        now = arm.time
        window = now - 0.1, times, *swing(now - 0.1 + times)
        try:
            arm.mode.follow(*((0.0, [preview], swing(np.array([now]))[0]) if single else window))
        except TrajectoryError as refusal:
            refusals.append(str(refusal))
        rows.append(arm.wait(2 * PERIOD))
    time, positions = map(np.concatenate, zip(*rows, strict=True))
    assert (positions > HOME - 0.02).all() and (positions < HOME + 0.52).all()
    if single or preview < 0.2:
        assert len(refusals) > 50
    assert all("preview" in each for each in refusals)
    assert refusals or rms(positions - swing(time)[0]) < 0.1 * rms(0.1 * swing(time)[1])


def test_a_goal_that_waits_for_a_late_node_still_runs_whole():
    arm = Arm(trained(**IDEAL), **IDEAL)
    arm.mode.follow(0.0, *loop())
    arm.time += 0.7
    _, positions = arm.wait(2.6)
    assert np.abs(np.linalg.norm(positions - HOME + [0, 0.3], axis=1) - 0.3).max() < 2e-3
    assert np.ptp(positions, axis=0) == pytest.approx([0.6, 0.6], abs=0.005)


def test_a_quick_move_that_repeats_converges_or_stops_and_says_so():
    arm, there, errors = Arm(trained(), top_speed=0.9), HOME + np.array([0.08, 0.05]), []
    for _ in range(22):
        errors.append(off_line(arm.go(HOME, there, 0.2), HOME, there))
        arm.go(there, HOME, 0.2)
    assert np.mean(errors[-5:]) < 1.2 * np.mean(errors[8:13]) + 2e-4
    assert arm.learnt["repeat"] in ("converged", "stopped")
    assert any("a repeated goal" in event for event in arm.mode.events)


@pytest.mark.parametrize("duration", [0.2, 0.3, 0.5])
@pytest.mark.parametrize("hertz", [12, 20])
def test_a_quick_move_does_not_ring_a_link_behind_an_elastic_gear(duration, hertz):
    from scipy.interpolate import CubicSpline
    from scipy.signal import lsim

    def overshoot(arm):
        motor = arm.go(HOME, HOME + np.array([0.08, 0]), duration)[:, 0] - HOME[0]
        time, w = np.arange(0, PERIOD * (len(motor) - 1), 1e-3), 2 * np.pi * hertz
        link = lsim(
            ([w**2], [1, 0.06 * w, w**2]), CubicSpline(PERIOD * np.arange(len(motor)), motor)(time), time
        )
        return link[1].max() - 0.08

    assert overshoot(Arm(trained(**IDEAL), **IDEAL)) < overshoot(Arm(parameters=BARE, **IDEAL)) + 2e-4


def test_a_servo_that_was_never_far_off_gets_no_large_correction():
    arm = Arm(**IDEAL)
    for start, end in [(HOME, HOME + 0.1), (HOME + 0.1, HOME)] * 3:
        arm.go(start, end, 1.5)
    times, positions = loop(0.5, 1.5)
    start, lag = arm.time + 0.5, arm.learnt["lag"][0]
    arm.run(times, positions)
    shifted = np.interp(arm.sent[-1].time + lag, start + times, positions[:, 0])
    # The slow moves needed T^2 / 2 times their acceleration of 0.26: half a milliradian.
    assert np.abs(arm.sent[-1].position[:, 0] - shifted).max() < 3e-3


def test_a_slide_has_its_own_bound():
    robot = load_robot(URDF.replace("revolute", "prismatic", 1))
    assert make_mode("position", robot).parameters["position.max_correction"] == pytest.approx([0.02, 0.25])


def test_a_state_of_release_0_1_opens_and_its_wound_up_goal_does_no_harm():
    """It was saved after 30 runs of this goal against a stop, which left its command 0.11 rad beyond."""
    arm = Arm(**IDEAL)
    arm.mode.load_state(Path(__file__).parent / "data" / "position_state_v1.npz")
    arm.wait(0.1)
    assert arm.learnt["correcting"] and arm.learnt["known_goals"]
    assert (arm.go(HOME, THERE) - THERE).max() < 5e-3
    arm.go(THERE, HOME)
    assert arm.run(*loop()) < Arm(parameters=BARE, **IDEAL).run(*loop()) / 20


@pytest.mark.parametrize("seed", range(8))
def test_generated_faults_leave_the_arm_no_worse_than_alone(seed):
    random = np.random.default_rng(seed)
    there, duration = HOME + random.uniform(0.1, 0.6, 2) * random.choice([-1, 1], 2), random.uniform(0.9, 1.6)
    faults = [
        {"stop": np.maximum(there, HOME) - random.uniform(0.01, 0.05, 2) * (there > HOME)},
        {"top_speed": random.uniform(0.9, 1.4) * np.abs(there - HOME).max() / duration},
        {"time_constant": random.choice([0.02, 0.15]), "delay": random.choice([0.02, 0.1])},
        {"tip": random.choice([0.0, 0.7, 2.5])},
    ]
    worst = []
    for arm in (Arm(trained()), Arm(parameters=BARE)):
        errors = []
        for index, (start, end) in enumerate([(HOME, there), (there, HOME)] * 3):
            if index == 2:
                vars(arm.servo).update(faults[seed % len(faults)])
                arm.wait(0.6)
            positions = arm.go(start, end, duration)
            beyond = (np.sign(end - start) * (positions - end)).max()
            errors.append([off_line(positions, start, end), beyond, np.linalg.norm(positions[-1] - end)])
        worst.append(np.max(errors[2:], axis=0))
    # A capped joint that starts without its sag has that much further to go.
    head_start = [0.02 * ("top_speed" in faults[seed % len(faults)]), 0, 0]
    assert (worst[0] <= 1.1 * worst[1] + 2e-4 + head_start).all()


def test_a_fault_stops_a_goal_that_was_waiting_for_a_late_node():
    arm = Arm(parameters={"limits.tracking_error": 0.05}, **IDEAL)
    arm.mode.follow(0.0, *line(HOME, THERE, 1.0))
    arm.time += 0.4
    arm.wait(2.0)
    assert arm.mode.fault.kind == "tracking_error_limit"
    assert arm.command[0] < HOME[0] + 0.45
