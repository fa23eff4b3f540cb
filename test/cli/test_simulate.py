import re

import numpy as np
import pytest

from robodyn_cli.main import main


def test_the_log_has_the_promised_columns_and_the_papers_reference(tmp_path, capsys):
    assert main(["simulate", "--law", "pd", "--duration", "1", "-o", str(tmp_path / "run.csv")]) == 0
    assert capsys.readouterr().out.startswith("pd: ")
    log = np.genfromtxt(tmp_path / "run.csv", delimiter=",", names=True, deletechars="")
    assert {"time", "joint1/position", "joint2/effort"} <= set(log.dtype.names) and len(log) == 1000
    np.testing.assert_allclose(
        log["joint2/reference"], np.pi / 4 * (1 - np.cos(1.4 * np.pi * log["time"])), atol=1e-8
    )


def test_the_result_line_names_a_fault_and_its_time_and_no_error(capsys):
    assert main(["simulate", "--law", "mba", "--duration", "2", "--set", "limits.velocity=1"]) == 0
    line = capsys.readouterr().out
    assert re.match(r"mba: the fault velocity_limit at [01]\.\d s: ", line) and " mm" not in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--robot", "gone.urdf"], "no robot 'gone.urdf'"),
        (["--law", "lqr"], "one of pd, pid"),
        (["--duration", "nan"], "duration must be"),
        (["--duration", "1e9"], "duration must be"),
        (["--set", "slope"], "NAME=VALUE"),
        (["--set", "plant.payload=1"], "plant.payload_mass"),
        (["--set", "trajectory.amplitude=3"], "position limit of joint1"),
        (["-o", "."], "is a folder"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause, capsys):
    assert main(["simulate", *arguments]) == 1
    message = capsys.readouterr().err
    assert cause in message and message.count("\n") == 1


def test_parameters_are_listed_with_default_unit_and_range(capsys):
    assert main(["parameters", "rate"]) == 0
    assert capsys.readouterr().out.startswith("rate = 1000.0 Hz\n    How often states arrive. (10 to 20000")
