"""LeRobot's own commands and its own SO-101, with a simulated servo behind the motor bus."""

import json
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("lerobot_robot_robodyn")
pytest.importorskip("rustypot")

from lerobot.motors import MotorCalibration
from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig
from lerobot.teleoperators import TeleoperatorConfig

from robodyn_control.errors import ParameterError

JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
KEYS = [f"{joint}.pos" for joint in JOINTS]
LAG = 0.12


class Bench:
    """An operator, and servos with a lag, on a clock that sleeping only advances."""

    def __init__(self):
        self.now, self.end, self.rows, self.learn = 100.0, np.inf, [], bool
        self.position = self.goal = self.wanted = np.zeros(6)

    def sleep(self, seconds):
        self.now += seconds
        self.position = self.goal + (self.position - self.goal) * np.exp(-seconds / LAG)

    def hand(self):
        if self.now > self.end:
            raise KeyboardInterrupt
        t = self.now - 100
        self.wanted = 25 * np.sin(np.linspace(1.1, 2.3, 6) * t) * np.sin(0.6 * t)
        return dict(zip(KEYS, self.wanted.tolist(), strict=True))

    def read(self, *_, **__):
        return dict(zip(JOINTS, self.position.tolist(), strict=True))

    def write(self, _, goals):
        self.goal = np.array([goals[joint] for joint in JOINTS])
        self.rows.append([self.wanted, self.goal, self.position])
        self.sleep(1 / 30)
        self.learn()


@TeleoperatorConfig.register_subclass("hand")
@dataclass
class HandConfig(TeleoperatorConfig):
    pass


@pytest.fixture
def bench(monkeypatch):
    bench = Bench()
    plug_in = import_module("lerobot_robot_robodyn")
    monkeypatch.setattr(plug_in, "time", type("Clock", (), {"monotonic": lambda: bench.now}))

    def connect(robot, calibrate=True):
        robot.bus.sync_read, robot.bus.sync_write, robot.on = bench.read, bench.write, True
        bench.robot = robot
        robot.bus.calibration = {joint: MotorCalibration(1, 0, 0, 1024, 3072) for joint in JOINTS}

    monkeypatch.setattr(SO101Follower, "connect", connect)
    monkeypatch.setattr(SO101Follower, "disconnect", lambda robot: setattr(robot, "on", False))
    monkeypatch.setattr(SO101Follower, "is_connected", property(lambda robot: vars(robot).get("on", False)))
    return bench


@pytest.fixture
def command(bench, tmp_path, monkeypatch):
    from lerobot.teleoperators import Teleoperator

    # The arm waits for learning, so that the result does not depend on this computer's load.
    bench.learn = lambda: bench.robot.robodyn.mode.learn()

    def nothing(*_, **__):
        return None

    members = dict.fromkeys(Teleoperator.__abstractmethods__, nothing) | {
        "action_features": dict.fromkeys(KEYS, float)
    }
    hand = type("Hand", (Teleoperator,), members | {"name": "hand", "get_action": lambda _: bench.hand()})

    def run(name, *words):
        script = import_module(f"lerobot.scripts.lerobot_{name}")
        monkeypatch.setattr(
            script, "make_teleoperator_from_config", lambda config, **_: hand(config), raising=False
        )
        robot = ["type=robodyn_so101_follower", "port=none", "id=arm", f"calibration_dir={tmp_path}"]
        operator = ["--teleop.type=hand", f"--teleop.calibration_dir={tmp_path}"] * (name != "replay")
        monkeypatch.setattr(sys, "argv", [name, *(f"--robot.{word}" for word in robot), *operator, *words])
        bench.rows = []
        script.main()
        return np.swapaxes(bench.rows, 0, 1)

    return run


def rms(values):
    return np.sqrt(np.mean(values[:, :5] ** 2))


def test_teleoperate_record_and_replay(command, bench, tmp_path):
    bench.end = bench.now + 20
    wanted, sent, position = command("teleoperate", "--fps=1000")
    first, last = rms((position - wanted)[:120]), rms((position - wanted)[-150:])
    print(f"{first:.2f} degrees in the first 4 s, and {last:.2f} in the last 5")
    assert last < first / 2 and np.array_equal(sent[:, 5], wanted[:, 5])
    assert (tmp_path / "arm.robodyn.npz").exists()
    assert np.array_equal(sent[-1], wanted[-1]) and not np.array_equal(sent[-2], wanted[-2])  # No lead stays.

    bench.end = np.inf
    data = ["--dataset.repo_id=local/test", f"--dataset.root={tmp_path / 'data'}", "--play_sounds=false"]
    options = ["single_task=wave", "num_episodes=1", "episode_time_s=10", "push_to_hub=false", "video=false"]
    wanted, sent, _ = command("record", *data, *(f"--dataset.{option}" for option in options))
    recorded = np.stack(pd.read_parquet(next(Path(tmp_path).glob("data/data/*/*.parquet"))).action)
    assert recorded == pytest.approx(wanted[: len(recorded)], abs=1e-4) and rms(sent - wanted) > 0.2
    assert json.loads((tmp_path / "data/meta/info.json").read_text())["robot_type"] == SO101Follower.name

    _, sent, position = command("replay", *data, "--dataset.episode=0", "--robot.max_relative_target=3.0")
    assert len(sent) == len(recorded) + 1 and np.abs(sent - position).max() == pytest.approx(3.0)


@pytest.mark.parametrize(("degrees", "radians"), [(True, np.radians(50)), (False, np.pi / 4)])
def test_units_come_from_the_calibration(bench, tmp_path, degrees, radians):
    correct = import_module("lerobot_robot_robodyn").correct
    config = SO101FollowerConfig(port="none", calibration_dir=tmp_path, use_degrees=degrees)
    with correct(SO101Follower(config)) as robot:
        bench.position, action = np.full(6, 50.0), dict.fromkeys(KEYS, 50.0)
        robot.get_observation()
        assert robot.send_action(action) == action
        assert robot.robodyn.mode.status().position == pytest.approx([radians] * 5, rel=1e-3)
        with pytest.raises(ParameterError, match="once"):
            correct(robot)
