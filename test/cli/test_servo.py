"""``train --model servo``, ``evaluate`` and ``correct``, on logs of a servo whose equation is known."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs_support import wander
from scipy.io import savemat
from servo_support import HOME, LAG, PERIOD, URDF, Arm, Servo, loop, rms

from robodyn_cli.main import main
from robodyn_control.learning.servo.servo_file import load_servo_file

JOINTS = ("shoulder", "elbow")
COUNT = 2 * np.pi / 4096


def columns(signal):
    return [f"{joint}/{signal}" for joint in JOINTS]


def write(path, time, **signals):
    names = ["time", *(name for signal in signals for name in columns(signal))]
    pd.DataFrame(np.column_stack([time, *signals.values()]), columns=names).to_csv(path, index=False)


def respond(commands):
    servo, positions = Servo(commands[0]), []
    for command in [commands[0]] * 25 + list(commands):
        positions.append(servo.position)
        servo.step(command)
    return np.array(positions[25:])


@cache
def log(seed, seconds=20):
    time, commands, *_ = wander(2, seconds, seed)
    return time, HOME + 0.5 * commands, respond(HOME + 0.5 * commands)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servo")
    (folder / "arm.urdf").write_text(URDF)
    time, command, position = log(0)
    write(folder / "a.csv", time, command=command, position=position)
    for name, robot in (("bare.npz", []), ("arm.npz", ["--robot", str(folder / "arm.urdf")])):
        assert (
            main(["train", str(folder / "a.csv"), "--model", "servo", *robot, "-o", str(folder / name)]) == 0
        )
    time, position = loop()
    write(folder / "loop.csv", time, position=position)
    write(folder / "short.csv", time, command=position, position=respond(position))
    write(folder / "back.csv", np.r_[time[:50], time[:51]], position=position)
    (folder / "other.csv").write_text((folder / "loop.csv").read_text().replace("elbow", "wrist"))
    np.savez(folder / "newer.npz", **dict(np.load(folder / "bare.npz")) | {"format_version": 9})
    return folder


def replayed(time, position):
    """The error of the servo under the commands of out.csv, at the path's own rows."""
    table = pd.read_csv("out.csv")
    assert np.diff(table["time"]) == pytest.approx(PERIOD, abs=1e-6)
    rows = np.searchsorted(table["time"], time - 1e-6)
    return rms(respond(table[columns("command")].to_numpy())[rows] - position)


def test_the_lag_is_found_and_the_score_holds_on_other_motion(robodyn):
    trained = load_servo_file("arm.npz").scores
    assert [joint["lag"] for joint in trained["joints"].values()] == pytest.approx([LAG, LAG], abs=0.01)
    time, command, position = log(1, 10)
    write("b.csv", time, command=command, position=position)
    scores = robodyn("evaluate arm.npz b.csv --json --plot commands.png")
    assert scores["uncorrected"] == pytest.approx(rms(command - position), rel=0.03)
    assert scores["rmse"] < scores["shifted"] / 10
    assert Path("commands.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("count", "gain"), [(1e-9, 20), (COUNT, 15)], ids=["planned", "recorded"])
def test_the_servo_follows_a_corrected_path_on_that_paths_clock(robodyn, count, gain):
    time, position = loop()
    write("path.csv", time + 7, position=np.rint(position / count) * count)
    robodyn("correct arm.npz path.csv -o out.csv")
    table = pd.read_csv("out.csv")
    assert table["time"].iloc[0] < 7 - LAG
    assert replayed(time + 7, position) < rms(respond(position) - position) / gain
    hardest = [np.abs(np.diff(each, 2, axis=0)).max() for each in (table[columns("command")], position)]
    assert hardest[0] < 5 * hardest[1]


def test_a_hobby_servos_log_with_a_coarse_encoder_and_a_jerky_command(robodyn):
    for name, seed in (("c.csv", 2), ("d.csv", 3)):
        time, command, _ = log(seed)
        command = command + np.random.default_rng(seed).normal(0, COUNT, command.shape)
        write(name, time, command=command, position=np.rint(respond(command) / COUNT) * COUNT)
    robodyn("train c.csv --model servo -o hobby.npz")
    assert robodyn("evaluate hobby.npz d.csv --json")["ratio"] < 0.4


def test_a_matlab_file_in_degrees_gives_the_same_model(robodyn):
    time, command, position = log(0)
    savemat("a.mat", {"t": time, "goal": np.degrees(command), "q": np.degrees(position)})
    layout = "--time t --command goal --position q --position-unit deg"
    scores = robodyn(f"train a.mat --model servo {layout} -o mat.npz --json")
    assert scores["rmse"] == pytest.approx(load_servo_file("bare.npz").scores["rmse"], 1e-3)


def test_position_mode_starts_from_a_file_whose_joints_are_in_another_order(robodyn):
    robodyn("train a.csv --model servo --joints elbow,shoulder -o swapped.npz")
    assert Arm(parameters={"position.model": "swapped.npz"}).run(*loop()) < Arm().run(*loop()) / 20


def test_only_a_robot_or_an_option_limits_the_command(robodyn):
    Path("tight.urdf").write_text(URDF.replace('upper="2"', 'upper="0.81"'))
    peaks = []
    for option, warning in (
        ("", ""),
        ("--robot tight.urdf", "position"),
        ("--max-correction 0.005", "distance"),
    ):
        printed = robodyn(f"correct bare.npz loop.csv -o out.csv {option}")
        assert f"{warning} limit" in printed if warning else "limit" not in printed
        peaks.append(pd.read_csv("out.csv")["shoulder/command"].max())
    assert peaks[0] > 0.82
    assert peaks[1:] == pytest.approx([0.81, 0.805], abs=1e-3)


def test_a_servo_that_is_already_perfect_gets_no_correction(robodyn):
    time, command, _ = log(0, 8)
    write(
        "good.csv",
        time,
        command=command,
        position=command + np.random.default_rng(0).normal(0, 1e-5, command.shape),
    )
    assert "no correction" in robodyn("train good.csv --model servo -o good.npz")
    robodyn("correct good.npz loop.csv -o out.csv")
    table = pd.read_csv("out.csv")
    assert table[columns("command")].to_numpy() == pytest.approx(
        table[columns("position")].to_numpy(), abs=1e-4
    )


def test_far_from_its_data_the_correction_does_no_harm(robodyn):
    time, position = loop(0.7)
    write("far.csv", time, position=position - 2.5)
    robodyn("correct bare.npz far.csv -o out.csv")
    assert replayed(time, position - 2.5) < rms(respond(position - 2.5) - (position - 2.5))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train loop.csv --model servo -o x.npz", "command"),
        ("train short.csv --model servo -o x.npz", "3 s"),
        ("correct bare.npz back.csv -o x.csv", "time goes back"),
        ("correct bare.npz loop.csv -o loop.csv", "path itself"),
        ("correct bare.npz other.csv -o x.csv", "elbow"),
        ("correct a.csv loop.csv -o x.csv", "a.csv"),
        ("correct newer.npz loop.csv -o x.csv", "version 9"),
    ],
)
def test_bad_input_is_refused_with_its_cause(robodyn, command, cause):
    assert cause in robodyn(command, 1)
    assert not Path("x.csv").exists()
