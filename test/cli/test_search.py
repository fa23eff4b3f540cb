import numpy as np
import pytest

from robodyn_cli.main import main
from robodyn_control import Controller, load_robot
from robodyn_sim.pretrain import nn as pretrain_nn


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(pretrain_nn, "SECONDS", 6.0)
    monkeypatch.setattr(pretrain_nn, "SPEEDS", (0.9, 0.5, 0.7))


def knows_the_axis(path):
    """Within 10% of its rotor's and link's inertia, and the plant's friction."""
    robot = load_robot("axis")
    network = Controller(robot, "nn", parameters={"nn.network": str(path)}).law.network
    inertia = robot.dynamics().inertia(robot.home)[0, 0] + robot.rotor_inertia[0]
    torque = network.torque(robot.home, np.array([1.5]), np.array([4.0]))
    return torque[0] == pytest.approx(4 * inertia + 0.4 * 1.5 + 0.8, rel=0.1)


def test_search_writes_a_network_for_the_law(tmp_path, capsys):
    small = ["--population", "3", "--generations", "2", "--max-neurons", "4", "--jobs", "1"]
    assert main(["search", "--robot", "axis", *small, "-o", str(tmp_path / "found.npz")]) == 0
    assert "4-14-1" in capsys.readouterr().out
    assert knows_the_axis(tmp_path / "found.npz")


def test_pretrain_writes_a_network_for_the_law(tmp_path):
    assert main(["pretrain", "--robot", "axis", "--law", "nn", "--jobs", "1", "-o", str(tmp_path)]) == 0
    assert knows_the_axis(tmp_path / "nn" / "axis.npz")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", "--population", "1"], "population must be between 3 and 1000"),
        (["search", "--max-neurons", "100000"], "max-neurons must be between"),
        (["search", "-o", "log.csv"], "ends in .npz"),
        (["pretrain", "--seed", "-1"], "seed must be between"),
        (["pretrain", "--robot", "mine.yaml"], "give -o DIR"),
    ],
)
def test_bad_requests_are_refused_before_any_work(arguments, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("urdf: scara")
    assert main(arguments) == 1
    assert cause in capsys.readouterr().err
