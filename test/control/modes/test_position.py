"""Position mode, driven through ``make_mode`` alone, on a servo whose equation is known."""

import json
from functools import partial

import numpy as np
import pytest
from logs_support import pendulum_gravity
from servo_support import HOME, LAG, PERIOD, STIFFNESS, URDF, Arm, line, loop, rms, trained

from robodyn_control import load_robot, make_mode
from robodyn_control.errors import RobodynError, StateError, TrajectoryError
from robodyn_control.learning import repeats

MASSLESS = URDF.replace('mass value="2"', 'mass value="0"').replace('mass value="1"', 'mass value="0"')


@pytest.fixture(scope="module")
def state():
    return trained()


@pytest.fixture(scope="module")
def uncorrected():
    return Arm(parameters={"law": "none"}).run(*loop())


def hardest(commands):
    """The largest acceleration. A step of 5 mrad would give 12."""
    return np.abs(np.diff(commands, 2, axis=0)).max() / PERIOD**2


def test_a_new_goal_has_neither_lag_nor_sag(state, uncorrected):
    arm = Arm(state)
    assert arm.run(*loop()) < uncorrected / 40
    assert arm.learnt["lag"] == pytest.approx([LAG, LAG], abs=0.01)
    assert arm.learnt["correcting"]
    for size in (0.2, 0.25, 0.35):
        arm.run(*loop(size))
    assert arm.learnt["error"] < arm.learnt["uncorrected_error"] / 20
    json.dumps(arm.learnt)


def test_it_needs_neither_masses_nor_a_reported_command(uncorrected):
    arm = Arm(robot=MASSLESS)
    arm.reports = False
    arm.work(12)
    assert arm.run(*loop()) < uncorrected / 20


def test_one_call_excites_the_arm_and_brings_it_back(uncorrected):
    arm = Arm()
    _, positions = arm.wait(arm.mode.excite(12.0) + 0.5 - arm.time)
    assert 0.1 < np.abs(positions - HOME).max() < 0.5
    assert positions[-1] == pytest.approx(HOME, abs=0.01)
    assert arm.run(*loop()) < uncorrected / 10


@pytest.mark.parametrize("law", ["none", "servo"])
def test_the_path_is_sent_as_it_is_under_none_and_before_any_learning(state, law):
    arm, (times, positions) = Arm(state if law == "none" else None, parameters={"law": law}), loop()
    start = arm.time + 0.5
    arm.run(times, positions)
    [points] = arm.sent
    assert np.interp(start + times, points.time, points.position[:, 0]) == pytest.approx(positions[:, 0])


def test_a_command_starts_at_the_held_one_and_ends_in_exact_zeros_within_moveits_time(state):
    arm = Arm(state)
    arm.run(*loop())
    held, now, measured = arm.command, arm.time, arm.servo.position
    assert held - HOME == pytest.approx(pendulum_gravity(HOME[None], 1.5)[0] / STIFFNESS, abs=0.004)
    arm.mode.follow(0.0, *line(measured, HOME + 0.3, 1.0))
    arm.wait(0.1)
    points = arm.sent[-1]
    assert (points.time[0], points.effort) == (now, None)
    assert points.position[0] == pytest.approx(held, abs=1e-9)
    assert not np.any([points.velocity[-1], points.acceleration[-1]])
    assert points.time[-1] - now < 1.1 * 1.0 + 0.5
    slopes = np.gradient(points.position, points.time, axis=0)
    assert rms(points.velocity - slopes) < 0.02 * rms(slopes)


def test_the_command_rests_until_a_goal_that_follows_a_quick_reversal(state):
    arm = Arm(state, parameters={"position.learn": False})
    times = np.linspace(0, 0.8, 41)
    arm.mode.follow(0.0, times, HOME + 0.1 * np.outer(np.sin(np.pi * times / 0.8) ** 4, [1, -1]))
    arm.wait(arm.mode.trajectory_end + 0.2 - arm.time)
    arm.mode.follow(arm.time + 1.0, *line(HOME, HOME + 0.2))
    arm.wait(0.7)
    assert np.ptp(arm.commands[-30:], axis=0).max() < 5e-4


@pytest.mark.parametrize("interruption", ["cancel", "newer goal", "none", "reset"])
def test_no_interruption_makes_a_step(state, interruption):
    arm = Arm(state)
    arm.mode.follow(0.0, *line(HOME, HOME + 0.5, 2.0))
    arm.wait(1.1)
    {
        "cancel": arm.mode.stop,
        "newer goal": lambda: arm.mode.follow(0.0, [1.5], [HOME]),
        "none": lambda: arm.mode.set_parameters({"law": "none"}),
        "reset": arm.mode.reset,
    }[interruption]()
    arm.wait(2.5)
    assert len(arm.sent) == 2
    assert hardest(arm.commands) < 15
    assert np.ptp(arm.commands[-10:], axis=0).max() == 0
    if interruption == "none":
        assert arm.command == pytest.approx(HOME + 0.5)
    else:
        assert (arm.servo.position < HOME + 0.4).all()


@pytest.mark.parametrize(
    ("limit", "robot", "parameters"),
    [
        ("position", URDF.replace('upper="2"', 'upper="1.01"'), {}),
        ("velocity", URDF, {"limits.velocity": 0.64}),
        ("distance", URDF, {"position.max_correction": 0.01}),
    ],
    ids=["position", "velocity", "distance"],
)
def test_the_command_keeps_each_limit_and_says_so(state, limit, robot, parameters):
    arm, (times, positions) = Arm(state, robot, parameters), line(HOME, HOME + 0.5)
    start = arm.time + 0.5
    arm.run(times, positions)
    points = arm.sent[0]
    ahead = np.interp(points.time + arm.learnt["lag"][0], start + times, positions[:, 0])
    used = {
        "position": points.position.max() / 1.01,
        "velocity": np.abs(points.velocity).max() / 0.64,
        "distance": np.abs(points.position[:, 0] - ahead).max() / 0.0105,
    }
    assert 0.9 < used[limit] <= 1
    assert limit in arm.learnt["clamped"]
    assert any(f"{limit} limit of shoulder" in event for event in arm.mode.events)


def test_only_a_stated_acceleration_limit_clamps(state, tmp_path):
    (tmp_path / "arm.urdf").write_text(URDF)
    (tmp_path / "arm.yaml").write_text("urdf: arm.urdf\nacceleration_limit: 11.5\n")
    free, limited = Arm(state), Arm(state, tmp_path / "arm.yaml")
    for arm in (free, limited):
        arm.run(*loop(duration=2.0, size=0.32))
    assert np.abs(limited.sent[0].acceleration).max() <= 11.5 < np.abs(free.sent[0].acceleration).max()
    assert (free.learnt["clamped"], limited.learnt["clamped"]) == ([], ["acceleration"])


def test_goals_that_are_only_alike_learn_what_the_model_lacks(state):
    arm, random = Arm(state), np.random.default_rng(0)
    arm.servo.cogging = 0.003
    errors = [arm.run(*loop(0.3 * random.uniform(0.99, 1.01), random.uniform(1.98, 2.02))) for _ in range(7)]
    assert errors[-1] < errors[0] / 3
    assert arm.learnt["known_goals"] == len([key for key in state["servo"] if key.endswith("/duration")]) + 1


def test_a_push_during_one_run_is_not_learnt(state):
    arm = Arm(state)
    before = [arm.run(*loop()) for _ in range(3)][-1]
    arm.servo.push = 3.0
    pushed = arm.run(*loop())
    arm.servo.push = 0.0
    assert arm.run(*loop()) < 2 * before < pushed / 5


@pytest.mark.parametrize("hindrance", ["blocked", "slowed", "stopped"])
def test_a_hindered_arm_teaches_nothing(state, uncorrected, hindrance):
    arm = Arm(state)
    before = arm.learnt["motion"], arm.learnt["known_goals"]
    arm.servo.blocked, arm.speed = hindrance == "blocked", {"slowed": 0.5, "stopped": 0.0}.get(hindrance, 1)
    arm.mode.follow(0.0, *loop())
    arm.wait(6.0)
    assert (arm.learnt["motion"], arm.learnt["known_goals"]) == before
    assert Arm(arm.mode.state()).run(*loop()) < uncorrected / 40


def test_progress_is_along_the_users_path_and_halts_with_the_driver(state):
    arm = Arm(state)
    arm.mode.follow(0.0, *line(HOME, HOME + 0.5))
    arm.wait(1.0)
    running = arm.mode.progress()
    assert running.position == pytest.approx(running.reference.position, abs=0.003)
    assert np.abs(arm.command - running.reference.position).min() > 0.05
    arm.speed = 0.0
    arm.wait(1.0)
    assert arm.mode.progress().time == pytest.approx(running.time, abs=0.05)
    assert arm.mode.status().held


def test_it_follows_a_heavier_payload(state):
    before, arm = Arm(state).run(*loop()), Arm(state)
    arm.servo.tip = 2.2
    assert arm.run(*loop(0.2)) > 5 * before
    # The drive saturates once, while the new payload is not yet known.
    arm.servo.push = np.array([40.0, 0.0])
    arm.mode.follow(0.0, *line(HOME, HOME + 0.1, 0.6))
    arm.wait(0.6)
    arm.servo.push = 0.0
    arm.work(11, seed=1)
    assert arm.run(*loop()) < 2 * before
    assert any("payload" in event for event in arm.mode.events)


def test_a_correction_that_makes_things_worse_is_taken_back(state):
    arm, plain = Arm(state), Arm(parameters={"law": "none"})
    for servo in (arm.servo, plain.servo):
        servo.step = partial(setattr, servo, "position")
    for size in (0.3, 0.2):
        arm.run(*loop(size))
    assert arm.mode.status().rollbacks == 1
    assert any("taken back" in event for event in arm.mode.events)
    assert arm.run(*loop(0.4)) <= 1.01 * plain.run(*loop(0.4))


def test_in_the_background_it_learns_all_the_same():
    arm = Arm()
    arm.mode.connect(background=True)
    arm.work(4)
    arm.mode.learn()
    arm.wait(0.1)
    assert arm.learnt["correcting"]


def test_the_motors_lead_elastic_gears_by_the_described_load(state):
    rigid, elastic = Arm(state), Arm(state, parameters={"gear_stiffness": [2000.0, 0.0]})
    for arm in (rigid, elastic):
        for _ in range(3):
            arm.run(*loop())
    twist = [pendulum_gravity(HOME[None])[0, 0] / 2000, 0]
    assert elastic.servo.position - rigid.servo.position == pytest.approx(twist, abs=5e-4)
    with pytest.raises(RobodynError, match="gear_stiffness"):
        Arm(robot=MASSLESS, parameters={"gear_stiffness": 2000.0})


def test_the_state_file_keeps_both_kinds_of_learning(state, tmp_path):
    given = {"state_file": str(tmp_path / "state.npz")}
    arm = Arm(state, parameters=given)
    arm.servo.cogging = 0.003
    errors = [arm.run(*loop()) for _ in range(5)]
    arm.mode.save_state()
    again = Arm(parameters=given)
    again.servo.cogging = 0.003
    again.run(*line(HOME, HOME + np.array([1e-3, 0])))
    assert again.learnt["known_goals"] >= arm.learnt["known_goals"]
    assert again.run(*loop()) < errors[0] / 2


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("version", 2, "version 2"),
        ("model/position", np.zeros((3, 2)), "position"),
        ("goals/0/duration", 1e9, "lasts"),
        ("goals/0/best", np.zeros(2), "best"),
    ],
)
def test_a_newer_or_damaged_state_is_refused_and_nothing_is_lost(state, name, value, message):
    arm = Arm(state)
    with pytest.raises(StateError, match=message):
        arm.mode.restore({"servo": state["servo"] | {name: np.array(value)}})
    assert arm.learnt["correcting"]


def test_another_modes_learning_survives_in_the_same_file(tmp_path):
    torque, path = make_mode("torque", load_robot("scara")), tmp_path / "state.npz"
    torque.save_state(path)
    make_mode("position", torque.robot, {"state_file": str(path)}).save_state()
    assert {name.split("/")[0] for name in np.load(path)} >= {"servo", *torque.state()}


def test_known_goals_are_bounded_and_one_that_repeats_stays():
    store, paths = repeats.RepeatStore(), []
    for number in range(2 * repeats.MAX_GOALS):
        paths.append(number + np.outer(repeats.window(1.0), [1, 1]))
        goal = repeats.KnownGoal.first(1.0, paths[-1])
        for _ in range(1 if number else 2):
            goal = goal.after(np.ones(2), goal.correction)
        store.keep(goal)
    assert len(store) == repeats.MAX_GOALS
    assert [store.find(1.0, paths[k]) is not None for k in (0, 1, -1)] == [True, False, True]


def test_an_endless_goal_is_refused():
    with pytest.raises(TrajectoryError, match="split it"):
        Arm().mode.follow(0.0, [4000.0], [HOME + 0.1])
