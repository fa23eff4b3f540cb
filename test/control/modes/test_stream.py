"""Stream mode, on a servo whose equation is known."""

from functools import cache

import numpy as np
import pandas as pd
import psutil
import pytest
from logs_support import wander
from servo_support import HOME, IDEAL, LAG, PERIOD, URDF, Servo, ease, rms, trained

from robodyn_cli.main import main
from robodyn_control import State, load_robot, make_mode
from robodyn_control.errors import TrajectoryError
from robodyn_control.trajectories.waypoints import read_waypoints

pytestmark = pytest.mark.xdist_group("position")
BARE = {"law": "none", "position.learn": False}
STICKY = {"friction": 0.02}


class Loop:
    def __init__(self, state=None, parameters=None, **servo):
        self.mode = make_mode("stream", load_robot(URDF), {"rate": 1 / PERIOD, **(parameters or {})})
        self.mode.connect(background=False)
        self.mode.restore(state or {})
        self.servo, self.time, self.commands = Servo(HOME), 10.0, []
        vars(self.servo).update(servo)
        for _ in range(30):
            self.servo.step(HOME)
        self.mode.target(HOME)
        self.cycle()

    def cycle(self, period=PERIOD):
        self.time += period
        measured = self.servo.position
        self.commands.append(self.mode.update(State(self.time, measured)))
        self.servo.step(self.commands[-1])
        return measured

    def play(self, targets):
        positions = []
        for target in targets:
            self.mode.target(target)
            positions.append(self.cycle())
        return np.array(positions)


@cache
def hand(seed, seconds=8):
    """Smooth motion from rest at home."""
    _, motion, *_ = wander(2, seconds, seed)
    return HOME + 0.4 * (motion - motion[0]) * np.minimum(PERIOD * np.arange(len(motion)), 1)[:, None] ** 2


@cache
def learnt():
    loop = Loop(**STICKY)
    return loop.play(hand(0, 16)), loop


def ready(parameters=None, **servo):
    return Loop(learnt()[1].mode.state(), {"position.learn": False, **(parameters or {})}, **STICKY | servo)


def test_it_passes_the_stream_until_it_has_learnt_and_then_halves_the_error():
    positions, loop = learnt()
    targets, bare = hand(0, 16), Loop(parameters=BARE, **STICKY).play(hand(0, 16))
    assert np.array_equal(loop.commands[1:150], targets[:149])
    assert rms((positions - targets)[:500]) < 1.05 * rms((bare - targets)[:500])
    assert rms((positions - targets)[-250:]) < rms((bare - targets)[-250:]) / 2
    assert rms(np.diff(loop.commands[-250:], 2, axis=0)) < 5 * rms(np.diff(targets[-250:], 2, axis=0)) + 2e-3


def test_it_starts_from_the_state_of_position_mode():
    targets = hand(1)
    assert (
        rms(Loop(trained()).play(targets) - targets) < rms(Loop(parameters=BARE).play(targets) - targets) / 2
    )


def test_chunks_that_disagree_give_a_quarter_of_the_error():
    loop, targets, random, positions = ready(), hand(1), np.random.default_rng(0), []
    for k in range(len(targets) - 75):
        if k % 16 == 0:
            loop.mode.follow(
                loop.time + PERIOD, PERIOD * np.arange(75), targets[k : k + 75] + random.normal(0, 0.002, 2)
            )
        positions.append(loop.cycle())
    bare = Loop(parameters=BARE, **STICKY).play(targets)
    assert rms(positions - targets[:-75]) < rms(bare - targets) / 4


@pytest.mark.parametrize("how", ["repeated", "stopped", "trembling"])
def test_a_resting_target_gives_a_resting_command_and_an_arm_near_it(how):
    loop, targets = ready(), hand(1)[:200]
    loop.play(targets)
    tremble = (how == "trembling") * 7e-4 * (-1) ** np.arange(150)[:, None]
    position = [loop.cycle() for _ in range(150)] if how == "stopped" else loop.play(targets[-1] + tremble)
    assert np.ptp(loop.commands[-50:], axis=0).max() <= 4 * np.ptp(tremble)
    assert np.ptp(position[-50:], axis=0).max() < 1e-3
    assert position[-1] == pytest.approx(targets[-1], abs=STICKY["friction"])


def test_a_blocked_joint_is_pushed_no_harder_than_by_the_bare_stream():
    loop, targets = ready(), hand(1)
    loop.play(targets[:100])
    loop.servo.blocked = True
    loop.play(targets[100:])
    assert np.array_equal(loop.commands[-100:], targets[-100:])
    assert any("taken back" in event for event in loop.mode.events)


@pytest.mark.parametrize("mishap", ["nan", "jump", "late", "pause", "bad state"])
def test_no_mishap_makes_a_larger_step_than_the_bare_stream(mishap):
    loop, targets = ready(), hand(1)
    loop.play(targets[:150])
    usual = np.abs(np.diff(loop.commands[-50:], axis=0)).max()
    rest = targets[150 + 15 * (mishap == "late") : 230] + 0.4 * (mishap == "jump")
    first = len(loop.commands) - 1
    if mishap == "nan":
        loop.play(np.full((2, 2), np.nan))
        assert "not finite" in loop.mode.events[-1]
    elif mishap == "bad state":
        loop.commands.append(loop.mode.update(State(loop.time + PERIOD / 2, np.full(2, np.nan))))
    loop.time += {"late": 0.3, "pause": 30.0}.get(mishap, 0.0)
    loop.play(rest)
    own = np.abs(np.diff([targets[149], *rest], axis=0)).max()
    assert np.abs(np.diff(loop.commands[first:], axis=0)).max() <= max(own, 2 * usual) + 1e-9
    assert loop.mode.fault is None


@pytest.mark.parametrize("servo", [STICKY, IDEAL], ids=["sticking", "ideal"])
def test_a_source_that_builds_on_the_measured_pose_neither_drifts_nor_runs_away(servo):
    loop = ready() if servo is STICKY else Loop(trained(**IDEAL), **IDEAL)
    loop.play(hand(1)[:100])
    for speed, seconds in ((0.0, 2), (0.3, 1), (0.0, 1), (0.0, 4)):
        start = loop.servo.position
        for _ in range(round(seconds / PERIOD)):
            loop.play([loop.servo.position + speed * PERIOD])
        travel = loop.servo.position - start
        assert not speed or ((travel > 0) & (travel < 1.2 * speed)).all()
    assert np.abs(travel).max() < 1e-3


def test_imitation_moves_the_arm_as_the_recorded_one(tmp_path):
    other, targets = {"tip": 0.3, "time_constant": 0.11, "friction": 0.005}, hand(2, 16)
    table = np.column_stack(
        [PERIOD * np.arange(len(targets)), targets, Loop(None, BARE, **other).play(targets)]
    )
    names = [f"{joint}/{signal}" for signal in ("command", "position") for joint in ("shoulder", "elbow")]
    pd.DataFrame(table, columns=["time", *names]).to_csv(tmp_path / "log.csv", index=False)
    file = str(tmp_path / "other.npz")
    assert not main(
        ["train", str(tmp_path / "log.csv"), "--model", "servo", "--joints", "elbow,shoulder", "-o", file]
    )
    recorded, bare = (Loop(None, BARE, **each).play(hand(1)) for each in (other, STICKY))
    assert rms(ready({"position.imitate": file}).play(hand(1)) - recorded) < rms(bare - recorded) / 3


@pytest.mark.parametrize(("pace", "processes"), [(0.8, 1), (0.1, 0)])
def test_a_process_learns_unless_the_loop_is_a_simulation_and_its_loss_loses_nothing(
    monkeypatch, pace, processes
):
    """The stamps may count cycles, and so run faster or slower than the wall's clock."""
    before, clock = set(psutil.Process().children()), []
    monkeypatch.setattr("robodyn_control.modes.servo.monotonic", lambda: pace * PERIOD * len(clock))
    loop = Loop()
    clock = loop.commands
    loop.mode.connect()
    loop.play(hand(0)[:275])
    loop.mode.learn()
    assert loop.mode.status().learnt["lag"] == pytest.approx([LAG, LAG], abs=0.02)
    children = set(psutil.Process().children()) - before
    assert len(children) == processes
    for child in children:
        child.kill()
    loop.play(hand(0)[275:325])
    loop.mode.learn()
    assert Loop(loop.mode.state()).mode.status().learnt["motion"] == 6
    assert sum("process is lost" in event for event in loop.mode.events) == processes


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda mode: mode.target([0.1]), "2 positions"),
        (lambda mode: mode.follow(0, [0, 1], [HOME]), "2 times"),
        (lambda mode: mode.follow(0, [1, 0], [HOME, HOME]), "must rise"),
    ],
)
def test_a_malformed_target_is_refused(call, cause):
    with pytest.raises(TrajectoryError, match=cause):
        call(Loop().mode)


def test_a_single_point_ahead_is_approached_and_other_joints_stay():
    mode = make_mode("stream", load_robot(URDF), {"rate": 1 / PERIOD})
    mode.add(0.0, read_waypoints(mode.robot, ["elbow"], [2.0], [[HOME[1] + 1]]))
    commands = np.array([mode.update(State(5 + k * PERIOD, HOME)) for k in range(110)])
    assert commands[:, 0] == pytest.approx(HOME[0])
    assert commands[[0, 50, 109], 1] == pytest.approx(HOME[1] + np.array([0, 0.5, 1]))
    assert all(mode.update(State(k * PERIOD, HOME)) == pytest.approx(commands[-1]) for k in range(10))


def test_a_target_between_two_states_goes_on_with_the_last_correction():
    loop, targets = ready(), hand(1)
    loop.play(targets[:100])
    loop.mode.target(targets[100])
    correction = loop.commands[-1] - targets[99]
    assert np.abs(correction).max() > 0.01
    assert loop.mode.between_states() == pytest.approx(targets[100] + correction)


def test_a_quick_hand_that_slows_to_a_stop_is_hardly_passed():
    loop = Loop(trained(**IDEAL), {"position.learn": False}, **IDEAL)
    positions = loop.play(HOME + 0.5 * ease(np.arange(80) * PERIOD / 0.6)[:, None])
    assert (positions - HOME).max() < 0.503


@pytest.mark.parametrize("how", ["pause", "measured pose"])
def test_a_stream_that_stops_in_motion_keeps_none_of_its_lead(how):
    loop = Loop(trained(**IDEAL), {"position.learn": False}, **IDEAL)
    targets = HOME + np.outer(np.minimum(np.arange(40) / 25, 1).cumsum() * PERIOD, [1, 0])
    loop.play(targets)
    loop.time += how == "pause"
    for _ in range(60):
        loop.play([targets[-1] if how == "pause" else loop.servo.position])
    assert loop.servo.position[0] < targets[-1, 0] + (0.003 if how == "pause" else 0.03)


def ramp(speed, cycles):
    return HOME + np.outer(np.minimum(np.arange(cycles) / 20, 1).cumsum() * PERIOD * speed, [1, 0])


def test_with_no_usable_state_a_chunk_goes_on_and_no_lead_remains():
    loop, targets = ready(), ramp(1.0, 45)
    loop.mode.follow(loop.time, PERIOD * np.arange(1, 46), targets)
    for _ in range(30):
        loop.cycle()
    lost = [loop.mode.update(State(loop.time + k * PERIOD, np.full(2, np.nan))) for k in range(1, 60)]
    assert np.abs(np.diff([loop.commands[-1], *lost], axis=0)).max() < 1.1 * PERIOD
    settled = ready()
    settled.play([*targets, *[targets[-1]] * 60])
    assert lost[-1][0] == pytest.approx(settled.commands[-1][0], abs=1.5 * STICKY["friction"])


def test_the_end_of_a_fast_chunk_is_hardly_passed():
    loop, targets = ready(), ramp(3.0, 25)
    loop.mode.follow(loop.time, PERIOD * np.arange(1, 26), targets)
    positions = np.array([loop.cycle() for _ in range(100)])
    assert positions[:, 0].max() < targets[-1, 0] + 0.01


def test_a_jog_from_rest_is_not_taken_for_a_speed():
    loop = ready()
    loop.play([HOME] * 50 + [HOME + 0.02] * 30)
    assert np.abs(np.diff(loop.commands[-31:], axis=0)).max() < 0.02 + STICKY["friction"]


def test_an_echo_in_single_precision_does_not_drift_while_another_joint_is_jogged():
    loop = ready()
    loop.play([*hand(1)[:100], *[hand(1)[99]] * 50])
    loop.servo.tip, positions = 1.2, []
    for _ in range(400):
        positions.append(loop.play([(loop.servo.position + np.array([0, 1e-3])).astype("f4")])[0])
    assert abs(positions[-1][0] - positions[200][0]) < 1e-3


def test_a_loop_that_is_slower_than_its_rate_gains_as_much():
    errors = [rms(ready({"rate": rate}).play(hand(1)[:250]) - hand(1)[:250]) for rate in (250.0, 50.0)]
    assert errors[0] < 1.3 * errors[1]


@pytest.mark.parametrize("chunk", [False, True])
def test_a_stop_before_the_first_state_drops_what_was_sent(chunk):
    mode = make_mode("stream", load_robot(URDF), {"rate": 1 / PERIOD})
    mode.follow(0.0, [0.1], [HOME + 0.3]) if chunk else mode.target(HOME + 0.3)
    mode.stop()
    assert all(mode.update(State(k * PERIOD, HOME)) == pytest.approx(HOME) for k in range(10))
