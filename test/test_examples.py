"""Each script in examples/ runs, and prints what it should."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def numbers(tmp_path, monkeypatch, capsys):
    """Runs an example, and returns the decimal numbers that it printed."""

    def run(name):
        monkeypatch.chdir(tmp_path)
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return [float(text) for text in re.findall(r"-?\d+\.\d+", capsys.readouterr().out)]

    return run


def test_every_example_has_a_test():
    assert {f"test_{script.stem}" for script in EXAMPLES.glob("*.py")} <= set(globals())


def test_waypoints(numbers):
    assert numbers("waypoints") == pytest.approx([0.1, 0.4], abs=0.005)


def test_payload_change(numbers):
    pid, composite = numbers("payload_change")
    assert composite < pid / 5


def test_identify(numbers, tmp_path):
    assert numbers("identify")[-1] < 0.05 and (tmp_path / "axis.npz").exists()


def test_sweep():
    output = subprocess.check_output([sys.executable, EXAMPLES / "sweep.py"], text=True)
    pd_light, pd_heavy, pid_light, pid_heavy = map(float, re.findall(r"([\d.]+) mm", output))
    assert pid_light < pd_light < pd_heavy and pid_heavy < pd_heavy


def test_own_law(numbers, own_laws):
    pid, own = numbers("own_law")
    assert own < pid


def test_own_loop(numbers):
    pid, composite = numbers("own_loop")
    assert composite < pid / 10


def test_stream(numbers):
    first, last = numbers("stream")
    assert last < first / 2
