"""``robodyn train`` and ``robodyn evaluate`` on logs of a double pendulum."""

import json
from pathlib import Path

import numpy as np
import pytest
from logs_support import (
    PENDULUM,
    examples_of,
    nmse,
    pendulum_torque,
    wander,
    write_csv,
    write_pendulum,
)

from robodyn_cli.main import main
from robodyn_control.learning.logs.layout import load_layout
from robodyn_control.learning.offline import cross_validation
from robodyn_control.models import load_model


@pytest.fixture
def robodyn(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cross_validation, "NETWORK_STEPS", 300)
    Path("arm.urdf").write_text(PENDULUM)

    def robodyn(command, status=0):
        assert main(command.split()) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in command else printed.out + printed.err

    return robodyn


def test_auto_needs_no_urdf_and_its_score_holds_on_new_motion(robodyn):
    write_pendulum("a.csv", 40)
    write_pendulum("b.csv", seed=1)
    promised = robodyn("train a.csv -o arm.npz --json")
    assert promised["kind"] == "lagrangian"
    assert set(promised["candidates"]) == {"lagrangian", "residual", "mlp"}
    found = robodyn("evaluate arm.npz b.csv --json --plot torque.png")
    assert 1 / 3 < found["nmse"] / promised["nmse"] < 3
    assert found["nmse"] == pytest.approx(np.mean([joint["nmse"] for joint in found["joints"].values()]))
    assert nmse(load_model("arm.npz"), examples_of(pendulum_torque, seed=2, noise=0)) < 2e-3
    assert Path("torque.png").read_bytes().startswith(b"\x89PNG")
    assert "close to the training data" in robodyn("evaluate arm.npz a.csv")


def test_auto_takes_the_network_when_the_structure_lacks_something(robodyn, monkeypatch):
    monkeypatch.setattr(cross_validation, "NETWORK_STEPS", 800)
    time, q, v, a = wander(2, 60)
    write_csv("a.csv", time, q, pendulum_torque(q, v, a) + np.abs(v[:, ::-1]) * [3, 1])
    assert robodyn("train a.csv -o arm.npz --json")["kind"] == "residual"


def test_rigid_prints_what_it_learnt_and_needs_no_urdf_afterwards(robodyn):
    write_pendulum("a.csv")
    printed = robodyn("train a.csv --model rigid --robot arm.urdf -o arm.npz")
    # A planar double pendulum under gravity has three base parameters a link.
    assert all(
        words in printed for words in ("dry friction", "gravity torque", "6 of 6", "positive definite")
    )
    assert "Do not deploy" not in printed
    Path("arm.urdf").unlink()
    assert robodyn("evaluate arm.npz a.csv --json")["nmse"] < 2e-3


def test_evaluate_reports_a_known_error(robodyn):
    time, q, v, a = wander(2, 30)
    torque = pendulum_torque(q, v, a)
    robodyn(f"train {write_csv('a.csv', time, q, torque)} --model lagrangian -o arm.npz")
    joints = robodyn(f"evaluate arm.npz {write_csv('b.csv', time, q, torque + np.array([2, 0]))} --json")[
        "joints"
    ]
    assert joints["shoulder"]["rmse"] == pytest.approx(2, rel=0.01)
    assert joints["shoulder"]["nmse"] == pytest.approx(4 / torque[:, 0].var(), rel=0.05)
    write_csv("c.csv", time, q, torque, ("pan", "tilt"))
    assert "lacks the joints shoulder, elbow" in robodyn("evaluate arm.npz c.csv", 1)


def test_a_random_split_flatters_the_mlp_and_says_so(robodyn):
    write_pendulum("a.csv", 12)
    random, blocks = (
        robodyn(f"train a.csv --model mlp -o m.npz --json --validation {v}") for v in ("random", "blocks")
    )
    assert random["nmse"] < blocks["nmse"] / 3
    assert "random split" in random["doubts"][0]


def test_a_repeated_path_does_not_leak_into_the_score(robodyn):
    time = np.arange(0, 40, 0.02)
    phase = time[:, None] * [1.5, 3.0]
    q, v, a = np.sin(phase), [1.5, 3] * np.cos(phase), -np.array([2.25, 9]) * np.sin(phase)
    write_csv("a.csv", time, q, pendulum_torque(q, v, a))
    random, blocks = (
        robodyn(f"train a.csv --model mlp -o m.npz --json --validation {v}") for v in ("random", "blocks")
    )
    assert blocks["nmse"] > 10 * random["nmse"]
    assert "retraces" in blocks["doubts"][0]


def test_a_held_out_log_gives_the_score_that_evaluate_gives(robodyn):
    write_pendulum("a.csv", 10)
    write_pendulum("b.csv", 10, seed=1)
    promised = robodyn("train a.csv --validate-on b.csv --model lagrangian -o arm.npz --json")["nmse"]
    assert robodyn("evaluate arm.npz b.csv --json")["nmse"] == pytest.approx(promised)


def test_currents_are_noticed_and_can_be_scaled(robodyn):
    write_pendulum("a.csv", 15, scale=1 / np.array([13, 10]))
    command = "train a.csv --model rigid --robot arm.urdf -o arm.npz"
    scales = robodyn(f"{command} --json")["diagnosis"]["explanations"][0]["layout"]["effort_scale"]
    assert scales == pytest.approx([13, 10], rel=0.1)
    assert "--effort-scale" not in robodyn(f"{command} --effort-scale 13,10")
    robodyn("train a.csv --model lagrangian --effort-unit A -o arm.npz")
    assert load_model("arm.npz").units == ["A", "A"]
    assert "gives shoulder in A" in robodyn("evaluate arm.npz a.csv", 1)


@pytest.mark.parametrize("kind", ["rigid", "lagrangian"])
def test_an_arm_that_adds_gravity_itself(robodyn, kind):
    time, q, v, a = wander(2, 15)
    write_csv("a.csv", time, q, pendulum_torque(q, v, a) - pendulum_torque(q, 0 * v, 0 * a))
    robodyn(f"train a.csv --model {kind} --robot arm.urdf --gravity-compensated -o arm.npz")
    model = load_model("arm.npz")
    assert not model.includes_gravity
    assert np.abs(model.predict(q, 0 * v, 0 * a)).max() < 0.05


def test_a_level_arm_needs_no_gravity_flag(robodyn):
    time, q, v, a = wander(2, 15)
    write_csv("a.csv", time, q, pendulum_torque(q, v, a) - pendulum_torque(q, 0 * v, 0 * a))
    assert "gravity-compensated" not in robodyn("train a.csv --model mlp -o arm.npz")


def test_a_joint_that_stands_still_is_named(robodyn):
    time, *motion = wander(2, 15)
    q, v, a = (x * [0, 1] for x in motion)
    write_csv("a.csv", time, q, pendulum_torque(q, v, a))
    scores = robodyn("train a.csv --model rigid --robot arm.urdf -o arm.npz --json")
    assert list(scores["hardly_excited"]) == ["shoulder"]
    assert scores["identifiability"]["revealed"] < scores["identifiability"]["base_parameters"]
    assert "cannot tell" in robodyn("train a.csv --model lagrangian -o arm.npz")


def test_a_passive_joint_has_no_nmse_but_shapes_the_model(robodyn):
    time, q, v, a = wander(2, 15)
    write_csv("a.csv", time, q, pendulum_torque(q, v, a) * [1, 0])
    scores = robodyn("train a.csv --model lagrangian -o arm.npz --json")
    assert scores["joints"]["elbow"]["nmse"] is None
    assert scores["nmse"] == scores["joints"]["shoulder"]["nmse"]


@pytest.mark.parametrize(
    ("position", "torque", "seconds", "options", "cause"),
    [
        (0, 1, 10, "", "no joint moves"),
        (1, 0, 10, "--robot arm.urdf", "effort is constant"),
        (1, np.nan, 10, "--robot arm.urdf", "empty or NaN"),
        (1, 1, 0.5, "", "too short"),
        (1, 1, 10, "--model rigid", "give --robot"),
        (1, 1, 10, "--model forest", "one of auto"),
        (1, 1, 10, "--robot arm6", "lacks the joints"),
        (1, 1, 10, "--effort-scale 1,2,3", "one for each of 2"),
        (1, 1, 10, "missing.csv", "no log file"),
        (1, 1, 10, "-o a.csv", "ends in .npz"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_the_output_alone(
    robodyn, position, torque, seconds, options, cause
):
    time, q, v, _ = wander(2, seconds)
    write_csv("a.csv", time, position * q + 1e-5 * v, torque * v + 4)
    Path("arm.npz").write_text("precious")
    printed = robodyn(f"train -o arm.npz a.csv {options}", 1)
    assert cause in printed
    assert printed.count("\n") == 1
    assert Path("arm.npz").read_text() == "precious"


def test_the_example_layouts_load():
    layouts = {
        path.stem: load_layout(path) for path in (Path(__file__).parents[2] / "examples/layouts").iterdir()
    }
    assert layouts["staubli_tx40"].transmission(6)[5].tolist() == [0, 0, 0, 0, 32, 32]


def test_a_garbled_effort_and_a_wrapped_fast_angle_do_no_harm(robodyn):
    time, q, v, a = wander(2, 20, rate=200)
    q[:, 1], v[:, 1] = q[:, 1] + 11 * time, v[:, 1] + 11
    torque = pendulum_torque(q, v, a)
    torque[1000, 0] = 65535
    write_csv("a.csv", time, (q + np.pi) % (2 * np.pi) - np.pi, torque)
    scores = robodyn("train a.csv --model rigid --robot arm.urdf --cutoff 20 -o arm.npz --json")
    assert scores["nmse"] < 1e-3


def test_a_quiet_log_among_lively_ones_casts_doubt_on_the_score(robodyn):
    write_pendulum("a.csv", 60)
    time, *motion = wander(2, 6, seed=1)
    q, v, a = (0.15 * x for x in motion)
    write_csv("b.csv", time, q, pendulum_torque(q, v, a) + np.random.default_rng(0).normal(0, 0.1, q.shape))
    scores = robodyn("train a.csv b.csv --model lagrangian -o arm.npz --json")
    assert scores["by_log"]["b.csv"] > 3 * scores["nmse"]
    assert "held-out parts score from" in scores["doubts"][0]
