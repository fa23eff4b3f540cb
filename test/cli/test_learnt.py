"""``robodyn export`` to URDF and MJCF, and ``robodyn payload``. Pinocchio and MuJoCo read the results."""

import re
from pathlib import Path

import numpy as np
import pinocchio as pin
import pytest
import yaml
from crane_support import COULOMB, ROTOR, VISCOUS, crane, record, runner, torque_of, true_arm, write
from logs_support import wander
from mjcf_support import write_scene

from robodyn_cli.main import main
from robodyn_control import Controller, load_robot
from robodyn_control.models import Rigid, save_model

POSES = np.random.default_rng(0).uniform(-2, 2, (20, 3))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The description, and a log and a model of the arm with and without 1.5 kg."""
    folder = tmp_path_factory.mktemp("learnt")
    (folder / "arm.urdf").write_text(crane())
    for name, log in (("bare", record(20)), ("loaded", record(10, seed=1, load=1.5))):
        log, model = write(folder / f"{name}.csv", *log), folder / f"{name}.npz"
        assert main(["train", str(log), f"--robot={folder / 'arm.urdf'}", "--model=rigid", f"-o{model}"]) == 0
    return folder


@pytest.fixture
def robodyn(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    capsys.readouterr()
    return runner(capsys)


def gravity(model):
    data = model.createData()
    return np.array([pin.computeGeneralizedGravity(model, data, q).copy() for q in POSES])


def mujoco_torque(path, *motion):
    mujoco = pytest.importorskip("mujoco")
    model = mujoco.MjModel.from_xml_path(str(path))
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_LIMIT
    data, torques = mujoco.MjData(model), []
    for data.qpos, data.qvel, data.qacc in zip(*motion, strict=True):
        mujoco.mj_inverse(model, data)
        torques.append(data.qfrc_inverse.copy())
    return np.array(torques)


def test_the_urdf_has_the_true_weight_possible_links_and_all_else_as_it_was(robodyn):
    printed = robodyn("export loaded.npz --robot arm.urdf -o out.urdf")
    model, text = pin.buildModelFromUrdf("out.urdf"), Path("out.urdf").read_text()
    np.testing.assert_allclose(gravity(model), gravity(true_arm(load=1.5)), atol=0.15)
    for link in list(model.inertias)[1:]:
        least, middle, most = np.linalg.eigvalsh(link.inertia)
        assert link.mass > 0 and 0 < most <= least + middle
    # No torque depends on the first link's mass, and the load is not spread over the others.
    assert [link.mass for link in model.inertias][1:] == pytest.approx([3.0, 2.5, 2.7], abs=0.3)
    assert model.friction == pytest.approx(COULOMB, rel=0.1)
    assert model.damping == pytest.approx(VISCOUS, rel=0.1)
    assert all(kept in text for kept in ("<!-- boom as drawn -->", "absent/jib.stl", "<material>Red<"))
    assert yaml.safe_load(re.search(r"rotor_inertia: (\[.*?\])", printed)[1])[2] == pytest.approx(
        ROTOR[2], abs=0.03
    )


def test_mujoco_gives_the_true_torque_and_the_urdfs_gravity(robodyn):
    for name in ("out.urdf", "out.xml"):
        robodyn(f"export loaded.npz --robot arm.urdf -o {name}")
    still = mujoco_torque("out.xml", POSES, 0 * POSES, 0 * POSES)
    np.testing.assert_allclose(still, gravity(pin.buildModelFromUrdf("out.urdf")), atol=1e-6)
    _, *motion = wander(3, 6, seed=5)
    true = torque_of(true_arm(load=1.5), *motion)
    assert np.all(np.mean((mujoco_torque("out.xml", *motion) - true) ** 2, axis=0) < 0.02 * true.var(axis=0))


def test_an_mjcf_keeps_its_scene(robodyn, tmp_path):
    mujoco = pytest.importorskip("mujoco")
    robot = load_robot(scene := write_scene(tmp_path))
    load = pin.Inertia(0.7, np.zeros(3), 1e-3 * np.eye(3))
    save_model(Rigid.from_robot(robot.changed(payload=load)), tmp_path / "arm.npz")
    robodyn(f"export {tmp_path / 'arm.npz'} --robot {scene} -o elsewhere/out.xml")
    before, after = (mujoco.MjModel.from_xml_path(str(path)) for path in (scene, "elsewhere/out.xml"))
    assert (after.nu, after.ngeom, after.nkey, after.nq) == (before.nu, before.ngeom, before.nkey, before.nq)
    assert after.body("fore").mass[0] - before.body("fore").mass[0] == pytest.approx(0.7, abs=0.1)


def test_what_composite_saved_can_be_exported(robodyn):
    controller = Controller(load_robot("arm.urdf"), "composite")
    controller.save_state("state.npz")
    robodyn("export state.npz --robot arm.urdf -o state.urdf")
    described = gravity(pin.buildModelFromXML(crane()))
    np.testing.assert_allclose(gravity(pin.buildModelFromUrdf("state.urdf")), described, atol=0.02)


def test_export_overwrites_no_description_and_refuses_another_arm(robodyn):
    assert "the description itself" in robodyn("export bare.npz --robot arm.urdf -o arm.urdf", 1)
    assert Path("arm.urdf").read_text() == crane()
    Path("other.urdf").write_text(crane(axes=("0 1 0", "1 0 0", "0 0 1")))
    assert "is it the robot" in robodyn("export bare.npz --robot other.urdf -o refused.urdf", 1)
    assert not Path("refused.urdf").exists()


@pytest.mark.parametrize("unloaded", ["bare.npz", "bare.csv"])
def test_ten_seconds_weigh_a_load(robodyn, unloaded):
    found = robodyn(f"payload {unloaded} loaded.csv --robot arm.urdf --json")
    assert found["mass"] == pytest.approx(1.5, rel=0.03)
    assert abs(found["mass"] - 1.5) < 3 * found["mass_deviation"]
    assert found["center"] == pytest.approx([0.05, 0.02, -0.03], abs=0.01)
    assert found["ur"]["request"]["center_of_gravity"]["z"] == pytest.approx(-0.03, abs=0.01)
    assert found["franka"]["request"]["mass"] == pytest.approx(1.5, rel=0.03)
    printed = robodyn(f"payload {unloaded} loaded.csv --robot arm.urdf")
    assert all(form in printed for form in ("'{mass: 1.", "'{payload: {m: 1.", "CONTROLLER inactive"))


def test_a_misread_log_gives_no_setting(robodyn):
    found = robodyn("payload bare.csv loaded.csv --robot arm.urdf --position-offset 0,0.7,0 --json")
    assert "the mass is wrong if" in found["warnings"][0] and found["ur"] is found["franka"] is None


def test_a_level_arm_weighs_by_inertia(robodyn):
    Path("level.urdf").write_text(level := crane(axes=["0 0 1"] * 3))
    write("level.csv", *record(20, urdf=level))
    write("level_loaded.csv", *record(10, seed=1, urdf=level, load=1.5, centre=(0.02, -0.12, 0)))
    found = robodyn("payload level.csv level_loaded.csv --robot level.urdf --json")
    assert found["mass"] == pytest.approx(1.5, rel=0.03)
    assert "cannot tell the centre along z" in found["warnings"][0]


def test_no_load_a_swap_and_a_motion_that_cannot_tell_give_no_setting(robodyn):
    write("again.csv", *record(10, seed=2))
    assert "No payload shows" in robodyn("payload bare.npz again.csv --robot arm.urdf")
    assert "Give the unloaded arm first" in robodyn("payload loaded.npz bare.csv --robot arm.urdf")
    time, q, v, a = wander(3, 10)
    motion = [signal * [0, 0, 1] for signal in (q, v, a)]
    # With one joint's torque, a heavy load nearby and a light one far out are alike.
    write("jib.csv", time, motion[0], torque_of(true_arm(load=1.5), *motion) * [0, 0, 1])
    found = robodyn("payload bare.npz jib.csv --robot arm.urdf --json")
    assert (
        not found["determined"] and found["ur"] is None and "cannot tell the mass" in str(found["warnings"])
    )
