"""``robodyn train`` on logs with one known fault each. A remedy is pasted as it is printed."""

import re
from pathlib import Path

import numpy as np
import pytest
from crane_support import JOINTS, crane, record, runner, torque_of, true_arm, write
from logs_support import wander, write_csv

from robodyn_control import load_robot
from robodyn_control.learning.dataset import load_dataset
from robodyn_control.learning.offline import training
from robodyn_control.learning.offline.diagnosis import Diagnosis, Explanation, diagnose

TRAIN = "train log.csv --model rigid --robot arm.yaml -o arm.npz"
NOISE_ONLY = 2e-3
"""The nMSE of the clean log is less: its noise, and the filter's rounding of dry friction."""


@pytest.fixture
def robodyn(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("arm.urdf").write_text(crane())
    Path("arm.yaml").write_text("urdf: arm.urdf\n")
    return runner(capsys)


def pasted(robodyn, command, warnings):
    """The scores with the first remedy."""
    options, line = re.search(
        r"give ((?:--\S+ )+)|set (\w+: .*?) in a robot YAML", " ".join(warnings)
    ).groups("")
    Path("arm.yaml").write_text(f"urdf: arm.urdf\n{line}\n")
    return robodyn(f"{command} {options} --json")


FAULTS = {
    "one reversed effort": (lambda q, u: (q, u * [1, 1, -1]), "effort_scale", ["jib"], [1, 1, -1]),
    "one scaled effort": (lambda q, u: (q, u * [1, 5, 1]), "effort_scale", ["boom"], [1, 0.2, 1]),
    "a reversed angle": (lambda q, u: (q * [1, 1, -1], u), "position_scale", ["jib"], [1, 1, -1]),
    "turns": (lambda q, u: (q / (2 * np.pi), u), "position_unit", [], None),
    "a zero": (lambda q, u: (np.add(q, [0, 0.7, 0]), u), "position_offset", ["boom"], [0, -0.7, 0]),
    "an angle to the horizon": (
        lambda q, u: (q + q[:, [1]] * [0, 0, 1], u),
        "position_coupling",
        ["boom", "jib"],
        [1, 0, 0, 0, 1, 0, 0, 1, 1],
    ),
    "late efforts": (lambda q, u: (q, np.roll(u, 5, axis=0)), "delay", [], -0.1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_misread_log_gets_its_cause_and_a_remedy_that_works(robodyn, fault):
    change, setting, joints, value = FAULTS[fault]
    time, *signals = record()
    write("log.csv", time, *change(*signals))
    scores = robodyn(f"{TRAIN} --json")
    (found,) = scores["diagnosis"]["explanations"]
    assert list(found["layout"]) == [setting] and found["joints"] == joints
    assert value is None or found["layout"][setting] == pytest.approx(value, abs=0.02)
    assert not scores["learnt"]["coupled"]
    assert setting == "delay" or not scores["deploy"]
    cured = pasted(robodyn, TRAIN, scores["warnings"])
    assert cured["nmse"] == pytest.approx(found["nmse"], rel=0.2) and cured["nmse"] < NOISE_ONLY
    assert cured["deploy"] and not cured["warnings"]


@pytest.mark.parametrize("has_gravity", [True, False])
def test_a_log_that_contradicts_the_gravity_flag_is_noticed(robodyn, has_gravity):
    wrong, right = ("--gravity-compensated", "--no-gravity-compensated")[:: 1 if has_gravity else -1]
    write("log.csv", *record(gravity=(0, 0, -9.81 * has_gravity)))
    printed = robodyn(f"{TRAIN} {wrong}")
    assert f"give {right}" in printed and "Do not deploy" in printed
    assert "gravity-compensated" not in robodyn(f"{TRAIN} {right}")

    # With no URDF it takes crossed axes to tell.
    arm, (time, q, v, a) = load_robot("arm6"), wander(6, 15)
    torque = list(map(arm.dynamics(has_gravity).torque, q, v, a)) + 3 * np.tanh(v / 0.05)
    dataset = load_dataset([write_csv("log.csv", time, q, torque, arm.joint_names)])
    (found,) = diagnose(dataset.read_again(gravity_compensated=has_gravity)).explanations
    assert found.options == [right] and found.harmful
    assert not diagnose(dataset.read_again(gravity_compensated=not has_gravity)).explanations


def test_an_arm_on_a_wall_gets_its_base_rpy(robodyn):
    write("log.csv", *record(gravity=(0, 9.81, 0)))
    assert pasted(robodyn, TRAIN, robodyn(f"{TRAIN} --json")["warnings"])["nmse"] < NOISE_ONLY
    assert load_robot("arm.yaml").model.gravity.linear == pytest.approx([0, 9.81, 0], abs=0.01)


def test_masses_that_are_too_large_tie_with_a_scale_and_the_limits_decide(robodyn):
    write("log.csv", *record())
    Path("arm.urdf").write_text(crane((30, 25, 12)))
    scores = robodyn(f"{TRAIN} --json")
    assert [e["kinds"] for e in scores["diagnosis"]["explanations"]] == [["mass_scale"], ["effort_scale"]]
    assert "limits point to the masses" in scores["warnings"][0]
    assert not pasted(robodyn, TRAIN, scores["warnings"])["warnings"]
    assert load_robot("arm.yaml").mass_scale == pytest.approx(0.1, rel=0.1)


def test_a_signed_current_that_was_read_as_unsigned(robodyn):
    time, position, torque = record()
    write("log.csv", time, position, np.round(torque / 0.01) % 65536)
    command = f"{TRAIN} --effort-scale 0.01"
    warnings = robodyn(f"{command} --json")["warnings"]
    assert "wraps at 65536" in warnings[0]
    assert pasted(robodyn, command, warnings)["nmse"] < NOISE_ONLY


def test_with_no_urdf_friction_shows_a_reversed_sign(robodyn):
    time, position, torque = record()
    write("log.csv", time, position, -torque)
    printed = robodyn("train log.csv --model lagrangian -o arm.npz")
    assert "give --effort-scale=-1 " in printed and "Do not deploy" in printed
    run = "simulate --robot arm.urdf --law feedforward --duration 0.1 --set feedforward.model=arm.npz"
    assert "give --effort-scale=-1 " in robodyn(run, 1)


def test_no_remedy_is_given_that_would_make_the_score_worse(robodyn, monkeypatch):
    write("log.csv", *record())
    late = Explanation(["delay"], [], "the efforts are late", {"delay": -0.04})
    monkeypatch.setattr(training, "diagnose", lambda *_: Diagnosis([late]))
    scores = robodyn(f"{TRAIN} --json")
    assert not scores["warnings"] and not scores["diagnosis"]["explanations"]


@pytest.mark.parametrize(("rate", "slow"), [(4, True), (10, False)])
def test_a_log_that_is_too_slow_for_its_motion_is_named(robodyn, rate, slow):
    time, *motion = wander(3, 40, rate=rate)
    write("log.csv", time, motion[0], torque_of(true_arm(), *motion))
    scores = robodyn(f"{TRAIN} --json")
    assert any("too slow for its motion" in warning for warning in scores["warnings"]) is slow
    assert scores["cutoff"] < rate / 2


def test_another_arms_log_gets_no_remedy(robodyn):
    write("log.csv", *record(urdf=crane(axes=("0 1 0", "1 0 0", "0 0 1")).replace('"0.4 0 ', '"0 0.7 ')))
    scores = robodyn(f"{TRAIN} --json")
    assert scores["diagnosis"] == {"explanations": [], "unexplained": True}
    assert "the log and the URDF disagree" in scores["warnings"][0]


def test_a_payload_is_reported_and_is_no_fault(robodyn):
    write("log.csv", *record(load=2.0))
    printed = robodyn(TRAIN)
    assert float(re.search(r"payload of ([\d.]+)", printed)[1]) == pytest.approx(2.0, rel=0.1)
    assert "give --" not in printed and "Do not deploy" not in printed


@pytest.mark.parametrize(("noise", "deploy"), [(0.1, True), (0.0, False)])
def test_a_joint_with_only_noise_is_excused_and_one_with_unexplained_effort_is_not(robodyn, noise, deploy):
    Path("arm.urdf").write_text(urdf := crane((3, 2.5, 0.001)))
    time, position, torque = record(urdf=urdf)
    torque[:, 2] = np.random.default_rng(1).normal(0, noise, len(time)) if noise else 4 * np.sin(4.3 * time)
    write("log.csv", time, position, torque)
    scores = robodyn(f"{TRAIN} --json")
    assert scores["joints"]["jib"]["nmse"] > 0.5
    assert scores["deploy"] is deploy and not scores["diagnosis"]["explanations"]


def test_a_joint_that_crawls_and_sticks_is_no_fault(tmp_path):
    time, q, v, a = wander(3, 16)
    q[:, 0], v[:, 0], a[:, 0] = (0.004 * signal[:, 0] for signal in (q, v, a))
    torque = torque_of(true_arm(), q, v, a)
    torque[:, 0] += np.sign(v[:, 0]) - np.tanh(v[:, 0] / 0.01)
    log = write(tmp_path / "log.csv", time, q, torque)
    assert not diagnose(load_dataset([log], None, JOINTS), load_robot(crane())).explanations


def test_a_joint_that_another_swings_along_is_not_called_reversed(tmp_path):
    time = np.arange(0, 12, 0.01)
    phase = 6 * time[:, None] + [0, 0.02]
    q, v = [-0.3, 1] * np.sin(phase), [-1.8, 6] * np.cos(phase)
    # The first joint only brakes, with less power than the second puts in.
    dataset = load_dataset([write_csv(tmp_path / "log.csv", time, q, [-0.2, 0.1] * v)])
    assert not diagnose(dataset).explanations


def test_libfrankas_names_give_the_measured_signals(tmp_path):
    time, position, torque = record(3)
    signals = {"q_d": 0 * position, "q": position, "dq": 0 * position, "tau_J_d": 0 * torque}
    signals |= {"tau_J": torque, "dtau_J": 0 * torque, "tau_ext_hat_filtered": 0 * torque, "theta": -position}
    for form in ("{}[{}]", "{}_{}", "{}{}"):
        header = ",".join(["time", *(form.format(name, i) for name in signals for i in range(3))])
        table = np.column_stack((time, *signals.values()))
        np.savetxt(tmp_path / "franka.csv", table, "%.6f", ",", header=header, comments="")
        read, clean = (
            load_dataset([log], None, JOINTS).examples
            for log in (tmp_path / "franka.csv", write(tmp_path / "log.csv", time, position, torque))
        )
        assert np.array_equal(read.position, clean.position) and np.array_equal(read.torque, clean.torque)
