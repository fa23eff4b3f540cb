"""``audit``, the twin and a servo's export, and the faults of real logs, on a known servo."""

import json
import re
import shlex
from contextlib import redirect_stdout
from io import StringIO
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs_support import pendulum_gravity, pendulum_torque, wander, write_csv
from scipy.signal import lfilter
from servo_support import URDF, rms

from robodyn_cli.main import main
from robodyn_control import load_robot
from robodyn_control.errors import ParameterError
from robodyn_control.learning.servo.servo_file import load_servo_file
from robodyn_sim.plant import Plant

PERIOD, LAG, DEAD_BAND, STIFFNESS = 0.02, 0.1, 0.01, np.array([400.0, 150.0])
JOINTS = ("shoulder", "elbow")
RELEASED = Path(__file__).with_name("data") / "servo_v1.npz"
"""By release 0.1.0, from the first joint of ``linear(waves(6))``."""


def waves(seconds=10, phase=0.0):
    time = PERIOD * np.arange(round(seconds / PERIOD))[:, None]
    swing = 0.5 * np.sin([1.3, 1.7] * time + phase) + 0.15 * np.sin([3.1, 4.3] * time)
    return 0.8 + swing * (1 - np.exp(-np.square(time)))


def late(command, seconds):
    time = PERIOD * np.arange(len(command))
    return np.column_stack([np.interp(time - seconds, time, column) for column in command.T])


def linear(command, lag=LAG):
    """A delay, and a low-pass whose lag is three periods."""
    return command[0] + lfilter([0.25], [1, -0.75], late(command - command[0], lag - 3 * PERIOD), axis=0)


def sticking(command, speed=np.inf):
    """The same with a dead band, the pendulum's sag and a speed cap. It has rested for a second."""
    command = np.vstack([command[[0] * 50], command])
    result = [command[0]]
    for target in late(command, LAG - 3 * PERIOD) - pendulum_gravity(late(command, LAG), 1.5) / STIFFNESS:
        pull = target - result[-1]
        step = 0.25 * (pull - pull.clip(-DEAD_BAND, DEAD_BAND))
        result.append(result[-1] + step.clip(-PERIOD * speed, PERIOD * speed))
    return np.array(result[51:])


def write(path, command, position, joints=JOINTS):
    names = ["time", *(f"{joint}/{signal}" for signal in ("command", "position") for joint in joints)]
    noise = np.random.default_rng(0).normal(0, 2e-5, position.shape) * (position is not command)
    table = np.column_stack([PERIOD * np.arange(len(command)), command, position + noise])
    pd.DataFrame(table, columns=names).to_csv(path, index=False)


def column(path, signal):
    return pd.read_csv(path).filter(like=f"/{signal}").to_numpy()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    (folder / "arm.urdf").write_text(URDF)
    write(folder / "a.csv", waves(16), sticking(waves(16)))
    robot = ["--robot", str(folder / "arm.urdf")]
    with redirect_stdout(StringIO()) as printed:
        assert main(["audit", str(folder / "a.csv"), *robot, "-o", str(folder / "a"), "--json"]) == 0
    (folder / "a.json").write_text(printed.getvalue())
    (folder / "a/servo.npz").rename(folder / "a.npz")
    return folder


@pytest.fixture
def audit(robodyn):
    def audit(command, position, options=""):
        write("log.csv", command, position)
        result = robodyn(f"audit log.csv --json {options}")
        return result, [(finding["kind"], finding["joint"]) for finding in result["findings"]]

    return audit


def test_an_audit_measures_the_servo_and_promises_what_its_correction_delivers(robodyn):
    command, position = waves(16), sticking(waves(16))
    result = json.loads(Path("a.json").read_text())
    assert (result["verdict"], result["findings"], result["efforts"]) == ("helps", [], None)
    assert result["error"] == pytest.approx(rms(command - position), rel=0.01)
    sags = np.sqrt(np.square(pendulum_gravity(command, 1.5) / STIFFNESS).mean(axis=0))
    for joint, sag in zip(result["joints"].values(), sags, strict=True):
        assert [joint["dead_band"], joint["sag"], joint["offset"]] == pytest.approx([DEAD_BAND, sag, 0], 0.2)
    assert result["off_path"] < result["tip"]["error"]
    write("path.csv", path := waves(8, 1.0), path)
    robodyn("correct a.npz path.csv -o commands.csv")
    delivered = rms((sticking(column("commands.csv", "command")) - column("commands.csv", "position"))[50:])
    assert delivered / 2 < result["expected_error"] < min(2 * delivered, result["shifted_error"] / 5)


def test_the_report_stands_alone_and_users_text_stays_text_there_and_in_the_next_command(robodyn):
    write(name := "it's <b> $(log).csv", waves(6), linear(waves(6)), ("<script>$x^", "elbow"))
    write("later.csv", waves(6), linear(waves(6), 0.2), ("<script>$x^", "elbow"))
    result = robodyn(f"audit {shlex.quote(name)} --after later.csv --position-unit rad -o 'my out' --json")
    lags = [each["joints"]["elbow"]["lag"] for each in (result, result["after"])]
    assert lags == pytest.approx([LAG, 0.2], abs=0.005)
    page = Path("my out/report.html").read_text()
    assert "<script>" not in page and "<b>" not in page and "&lt;script&gt;" in page
    assert page.count("src=") == page.count('src="data:image/png') == 1
    assert "Wrote my out/replay.png" in robodyn(result["next"].removeprefix("robodyn "))


def test_a_pure_delay_is_found_between_the_samples_and_leaves_little_to_gain(audit):
    result, found = audit(waves(6), late(waves(6), 0.0065))
    assert (result["verdict"], found) == ("little_to_gain", [])
    assert [joint["lag"] for joint in result["joints"].values()] == pytest.approx([0.0065] * 2, abs=1e-4)
    assert result["shifted_error"] == pytest.approx(2e-5, rel=0.2)


def test_a_log_that_begins_in_motion_is_judged_as_one_that_begins_at_rest(audit):
    result, found = audit(waves(8)[120:], late(waves(8), 0.06)[120:])
    assert (result["verdict"], found) == ("little_to_gain", [])
    assert max(result["shifted_error"], result["expected_error"], result["off_path"]) < 1e-4


def test_a_stiff_servos_integrator_is_found_and_leaves_no_dead_band(robodyn):
    """A PI loop with an error of friction * exp(-t / 0.1 s) after each reversal."""
    path = late(command := waves(10), 0.04)
    step = np.diff(np.sign(np.gradient(path, axis=0)), axis=0, prepend=0)
    write("log.csv", command, path - 5e-4 * lfilter([1], [1, -np.exp(-PERIOD / 0.1)], step, axis=0))
    joints = robodyn("audit log.csv -o stiff --json")["joints"].values()
    assert [joint["dead_band"] for joint in joints] == pytest.approx([0, 0], abs=2e-5)
    assert load_servo_file("stiff/servo.npz").model.forward.dynamics.integral.all()


@pytest.mark.parametrize("wrong", [np.negative, np.gradient], ids=["reversed", "steps"])
def test_a_command_that_is_no_position_of_its_joint_is_named(audit, wrong):
    command = np.column_stack([wrong(waves(6)[:, 0]), waves(6)[:, 1]])
    result, found = audit(command, linear(waves(6)))
    assert (result["verdict"], found) == ("fix_first", [("not_followed", "shoulder")])


def test_positions_that_lead_their_commands_are_named_unless_it_is_one_joints(audit):
    result, found = audit(linear(waves(6)), waves(6))
    assert (result["verdict"], found) == ("fix_first", [("not_followed", "")])
    assert not audit(
        np.c_[linear(waves(6))[:, 0], waves(6)[:, 1]], np.c_[waves(6)[:, 0], linear(waves(6))[:, 1]]
    )[1]


def test_a_follower_that_starts_far_from_its_leader_and_a_slow_binary_gripper_are_no_faults(robodyn):
    Path("leader").mkdir()
    for k in range(3):
        command = waves(5, k)
        command[:, 1] = command[:, 1] > 0.8
        # The first episode's arm rests half a radian away, until its first command arrives.
        past = np.vstack([command[[0] * 50] + 0.5 * (k == 0), command])
        position = np.column_stack([linear(past)[50:, 0], sticking(late(past, 0.5), 2.0)[50:, 1]])
        write(f"leader/{k}.csv", command, position, ("wrist", "gripper"))
    result = robodyn("audit leader -o leader/out --json")
    assert (result["verdict"], result["findings"]) == ("helps", [])
    assert result["arm"]["expected_error"] == result["joints"]["wrist"]["expected_error"] < 1e-3
    first = robodyn("evaluate leader/out/servo.npz leader/0.csv --json")["joints"]["wrist"]
    assert first["rmse"] < first["shifted"] / 2


def test_a_whole_turn_between_command_and_position_changes_nothing(audit):
    command, position = waves(16), sticking(waves(16))
    good = json.loads(Path("a.json").read_text())
    seam, found = audit(command, position + np.array([0, 2 * np.pi]), "--robot arm.urdf")
    assert not found
    for key in ("error", "shifted_error", "expected_error"):
        assert seam[key] == pytest.approx(good[key], rel=0.02)


def test_an_offset_is_named_and_corrected_only_on_request(robodyn, audit):
    command, position = waves() + np.array([0, 0.3]), linear(waves())
    result, found = audit(command, position, "-o offset")
    assert (result["verdict"], found) == ("fix_first", [("offset", "elbow")])
    assert result["joints"]["elbow"]["offset"] == pytest.approx(0.3, abs=0.005)
    assert result["error"] == pytest.approx(rms(command - position), rel=0.01)
    for option, added in (("", 0), ("--with-offset", 0.3)):
        robodyn(f"correct offset/servo.npz log.csv -o out.csv {option}")
        apart = column("out.csv", "command") - column("out.csv", "position")
        assert apart[-1] == pytest.approx([0, added], abs=0.01)


def test_a_long_lag_is_found_and_refused_with_the_limit(robodyn, audit):
    result, found = audit(waves(8), linear(waves(8), 0.9))
    assert (result["verdict"], found) == ("fix_first", [("long_lag", joint) for joint in JOINTS])
    assert result["joints"]["elbow"]["lag"] == pytest.approx(0.9, abs=0.01)
    assert "at most 0.5 s" in robodyn("train log.csv --model servo -o x.npz", 1)


def test_commands_that_copy_the_states_give_no_model(robodyn):
    write("log.csv", command := waves(), command)
    table = pd.read_csv("log.csv")
    table.iloc[:-1, 1:3] = table.iloc[1:, 3:].to_numpy()
    table.to_csv("log.csv", index=False)
    result = robodyn("audit log.csv -o copy --json")
    assert (result["verdict"], result["findings"][0]["kind"]) == ("fix_first", "command_is_copy")
    assert [path.name for path in Path("copy").iterdir()] == ["report.html"]
    for refused in ("train log.csv --model servo -o x.npz", "evaluate a.npz log.csv"):
        assert "no real commands" in robodyn(refused, 1)


def test_free_drive_is_left_out(audit):
    command, position = waves(12), linear(waves(12))
    command[200:400] = position[200:400]
    result, found = audit(command, position)
    assert found == [("free_drive", "")]
    assert result["expected_error"] < result["shifted_error"] / 2


def test_a_speed_cap_is_named(audit):
    result, found = audit(waves(), sticking(waves(), np.array([np.inf, 0.8])))
    assert found == [("speed_cap", "elbow")]
    assert result["joints"]["elbow"]["speed_limit"] == pytest.approx(0.8, rel=0.1)


def test_train_names_and_leaves_out_an_episode_unlike_the_others(robodyn):
    for k in range(4):
        write(f"episode{k}.csv", command := waves(5, k), linear(command, 0.25 if k == 2 else LAG))
    scores = robodyn(
        "train episode0.csv episode1.csv episode2.csv episode3.csv --model servo -o x.npz --json"
    )
    [finding] = scores["findings"]
    assert finding["kind"] == "odd_episode" and "episode2" in finding["text"]
    assert scores["joints"]["elbow"]["lag"] == pytest.approx(LAG, abs=0.005)


def test_an_arm_at_rest_has_too_little_motion_and_a_log_past_the_limit_is_refused(
    robodyn, audit, monkeypatch
):
    assert audit(np.ones((300, 2)), np.ones((300, 2)))[0]["verdict"] == "too_little_motion"
    monkeypatch.setattr("robodyn_cli.audit.LONGEST_LOG", 10.0)
    assert "the limit is 10 s" in robodyn("audit a.csv", 1)


def test_the_efforts_of_a_log_without_commands_judge_the_description(robodyn):
    time, *motion = wander(2, 15)
    write_csv("run.csv", time, 0.8 * motion[0], 2 * pendulum_torque(*(0.8 * each for each in motion)))
    result = robodyn("audit run.csv --robot arm.urdf --json")
    assert [finding["kind"] for finding in result["findings"]] == ["no_commands"]
    # On two links, twice the masses and a payload give the same torques.
    assert re.search(r"mass_scale: (2\.0|1\.9|2 )|kg that the description lacks", result["efforts"]["text"])


def test_correct_takes_a_logs_commands_as_the_path_and_refuses_one_past_a_limit(robodyn):
    robodyn("correct a.npz a.csv --position '*/command' --joints shoulder,elbow -o out.csv")
    rows = pd.read_csv("out.csv")["time"].between(-1e-6, 15.99)
    assert column("out.csv", "position")[rows] == pytest.approx(waves(16))
    write("far.csv", far := waves(4) + 1, far)
    assert "would leave its range of -2 to 2" in robodyn("correct a.npz far.csv -o far_out.csv", 1)
    assert not Path("far_out.csv").exists()


def test_a_released_servo_file_still_replays_and_corrects(robodyn):
    command = waves(6, 0.5)[:, :1]
    write("one.csv", command, linear(command), JOINTS[:1])
    robodyn(f"replay {RELEASED} one.csv -o out.csv")
    uncorrected = rms(linear(command) - command)
    assert rms(column("out.csv", "position") - linear(command)) < uncorrected / 30
    robodyn(f"correct {RELEASED} one.csv -o out.csv")
    assert rms(linear(column("out.csv", "command")) - column("out.csv", "position")) < uncorrected / 15


@pytest.mark.parametrize("cycles", [1, 5])
def test_the_twin_moves_as_the_arm_at_its_own_rate_or_another_with_no_masses_and_other_names(folder, cycles):
    urdf = URDF.replace("shoulder", "first").replace("inertial>", "nothing>")
    given = {"plant.servo": str(folder / "a.npz"), **({"rate": cycles / PERIOD} if cycles > 1 else {})}
    with pytest.raises(ParameterError, match=r"plant\.servo_joints=shoulder,elbow"):
        Plant(robot := load_robot(urdf), given)
    command, motion = waves(5, 2.0), []
    plant = Plant(robot, given | {"plant.servo_joints": "shoulder,elbow", "plant.start": command[0]})
    assert robot.massless_links and plant.period == pytest.approx(PERIOD / cycles)
    for now, then in pairwise(command):
        motion.append(plant.measure())
        for share in np.arange(cycles) / cycles:
            plant.command_position(now + share * (then - now))
            plant.step()
    assert rms((motion - sticking(command)[:-1])[25:]) < 0.002


def test_robodyn_is_tried_on_the_twin_which_says_what_it_cannot_feel(robodyn):
    twin = "simulate --robot arm.urdf --set plant.servo=a.npz --duration 6 --set position.model=a.npz"
    bare, ours = robodyn(f"{twin} --law none --set plant.payload_mass=1"), robodyn(twin)
    assert float(ours.split()[1]) < float(bare.split()[1]) / 5
    assert "plant.payload_mass has no effect" in bare and "no effect" not in ours


def test_the_exported_servo_moves_as_the_arm_in_plain_mujoco(robodyn):
    mujoco = pytest.importorskip("mujoco")
    assert "frictionloss" in robodyn("export a.npz --robot arm.urdf -o first.xml")
    assert "passes" not in robodyn("export a.npz --robot first.xml -o second.xml")
    Path("tight.urdf").write_text(URDF.replace('upper="2"', 'upper="1"'))
    assert "passes the described range of shoulder, elbow" in robodyn("export a.npz --robot tight.urdf")
    command = waves(8, 2.0)
    for path in ("first.xml", "second.xml"):
        model = mujoco.MjModel.from_xml_path(path)
        data, motion = mujoco.MjData(model), []
        data.qpos = sticking(command)[0]
        for target in command:
            motion.append(data.qpos.copy())
            data.ctrl = target
            mujoco.mj_step(model, data, round(PERIOD / model.opt.timestep))
        assert rms(motion - sticking(command)) < rms(late(command, LAG) - sticking(command)) / 4


def test_check_gives_an_arm_that_takes_positions_no_torque_gains(robodyn):
    printed = robodyn("check arm.urdf --mode position")
    assert "robodyn audit" in printed and not re.search("K_D|effort|rotor", printed)
