import pytest
from urdf_support import chain, limb

from robodyn_cli.main import main
from robodyn_control import Controller, load_robot


def test_check_lists_gaps_and_gains_and_writes_a_file_that_gives_the_same_robot(tmp_path, capsys):
    (urdf := tmp_path / "arm.urdf").write_text(chain("continuous", "revolute", effort=0))
    output = tmp_path / "robots" / "arm.yaml"
    assert main(["check", str(urdf), "--duration", "1", "-o", str(output), "--set", "bandwidth=30"]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("continuous", "effort limit is missing", "K_D", "composite"))
    written = Controller(load_robot(output), "pd").tuning.damping
    derived = Controller(load_robot(urdf), "pd", parameters={"bandwidth": 30}).tuning.damping
    assert written == pytest.approx(derived, rel=1e-5)
    assert main(["check", str(urdf), "-o", str(output)]) == 1
    assert "may hold your edits" in capsys.readouterr().err


def test_a_log_gives_gains_to_an_arm_without_inertias(tmp_path, capsys):
    (true := tmp_path / "true.urdf").write_text(chain("revolute", effort=5))
    (bare := tmp_path / "bare.urdf").write_text(chain("revolute", mass=None, effort=0))
    log, output = str(tmp_path / "run.csv"), str(tmp_path / "arm.yaml")
    assert main(["check", str(bare)]) == 1
    assert "--log" in capsys.readouterr().err
    settings = ["--set", "trajectory.kind=wander", "--set", "plant.payload_mass=0"]
    assert (
        main(["simulate", "--robot", str(true), "--law", "pid", "--duration", "12", "-o", log, *settings])
        == 0
    )
    assert main(["check", str(bare), "--log", log, "-o", output]) == 0
    # The link's 0.01 + 2 * 0.1^2, and the simulated rotor's 1.5 * 0.004 * 5.
    assert Controller(load_robot(output), "wn_plus").tuning.inertia[0] == pytest.approx(0.06, rel=0.1)


def test_two_arms_are_refused_with_a_line_that_picks_one(tmp_path, capsys):
    (urdf := tmp_path / "two.urdf").write_text(chain(extra=limb("left", "l0", 4) + limb("right", "l0", 4)))
    assert main(["check", str(urdf)]) == 1
    choice = capsys.readouterr().out.splitlines()[-1].split()
    assert main(["check", str(urdf), *choice, "--duration", "0.2", "-o", str(tmp_path / "arm.yaml")]) == 0
    assert load_robot(tmp_path / "arm.yaml").joint_names == ["right_1", "right_2", "right_3", "right_4"]


def test_inertias_in_kg_mm2_are_refused_before_a_simulation_blames_the_encoder(tmp_path, capsys):
    (urdf := tmp_path / "arm.urdf").write_text(chain("revolute", "revolute").replace('"0.01"', '"4000"'))
    assert main(["check", str(urdf)]) == 1
    printed = capsys.readouterr()
    assert "inertia_scale: 1.0e-06" in printed.out and "l1, l2" in printed.err


def test_motors_that_cannot_hold_every_pose_are_tried_where_they_can(tmp_path, capsys):
    (urdf := tmp_path / "weak.urdf").write_text(chain("revolute", "revolute", effort=1.5))
    assert main(["check", str(urdf), "--duration", "1"]) == 0
    printed = capsys.readouterr().out
    assert "j2 needs up to 1.96" in printed and "cannot hold the arm and that load" in printed
    assert "--set plant.start=" in printed
