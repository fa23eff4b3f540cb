"""Mimic joints, against the mechanics of a parallelogram as a textbook gives them."""

from pathlib import Path

import numpy as np
import pytest
from logs_support import wander, write_csv
from urdf_support import joint, link

from robodyn_cli.main import main
from robodyn_control import Controller, load_model, load_robot
from robodyn_control.errors import RobotError
from robodyn_sim.plant import Plant
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

LEVEL = '<mimic joint="{}" multiplier="-1"/>'
# Each link has 2 kg at 0.1 m, and the next joint at 0.2 m. The links "knee" and "hand" stay level, and a rod
# on the base, whose name sorts last, turns with the boom.
PALLETISER = f"""<robot name="palletiser">{"".join(map(link, ["foot", "boom", "knee", "jib", "hand", "rod"]))}
{joint("j1", "foot", "boom")}{joint("p1", "boom", "knee", extra=LEVEL.format("j1"))}
{joint("j2", "knee", "jib")}{joint("p2", "jib", "hand", extra=LEVEL.format("j2"))}
{joint("z_rod", "foot", "rod", extra=LEVEL.format("p1"))}</robot>"""
BARE = {"plant.coulomb": 0, "plant.viscous": 0, "plant.payload_mass": 0}


def torque(q, v, a):
    """The level links only translate, so this is a double pendulum in absolute angles."""
    (q1, q2), (v1, v2), (a1, a2) = q.T, v.T, a.T
    first, second = 2 * (0.01 + 2 * 0.1**2) + 6 * 0.2**2, 0.01 + 2 * 0.1**2 + 2 * 0.2**2
    moment1, moment2 = 2 * 2 * 0.1 + 6 * 0.2, 2 * 0.1 + 2 * 0.2
    cos, sin = 0.2 * moment2 * np.cos(q1 - q2), 0.2 * moment2 * np.sin(q1 - q2)
    return np.transpose(
        [
            first * a1 + cos * a2 + sin * v2**2 - 9.81 * moment1 * np.cos(q1),
            second * a2 + cos * a1 - sin * v1**2 - 9.81 * moment2 * np.cos(q2),
        ]
    )


@pytest.fixture
def urdf(tmp_path):
    (tmp_path / "arm.urdf").write_text(PALLETISER)
    return tmp_path / "arm.urdf"


@pytest.fixture(params=["urdf", "mjcf"])
def source(request, urdf):
    """The URDF, and the MJCF that ``export`` makes of it."""
    if request.param == "urdf":
        return urdf
    pytest.importorskip("mujoco")
    from robodyn_control.models import Rigid, save_model

    save_model(Rigid.from_robot(load_robot(urdf)), urdf.with_suffix(".npz"))
    assert not main(["export", str(urdf.with_suffix(".npz")), f"--robot={urdf}", f"-o{urdf}.xml"])
    return f"{urdf}.xml"


def test_mimic_joints_move_with_their_leaders(source):
    robot = load_robot(source)
    assert (robot.joint_names, robot.tip) == (["j1", "j2"], "hand")
    body = robot.dynamics()
    for q, v, a in np.random.default_rng(0).uniform(-1.5, 1.5, (5, 3, 2)):
        true = torque(q, v, a)
        np.testing.assert_allclose(body.torque(q, v, a), true, atol=1e-4)
        np.testing.assert_allclose(body.regressor(q, v, a) @ body.parameters, true, atol=1e-4)
        np.testing.assert_allclose(body.gravity(q) + body.inertia(q) @ a, torque(q, 0 * v, a), atol=1e-4)
        np.testing.assert_allclose(body.acceleration(q, v, true), a, atol=1e-3)
        place = [0.4 + 0.2 * np.cos(q).sum(), 0, -0.2 * np.sin(q).sum()]
        np.testing.assert_allclose(body.tip_position(q), place, atol=1e-9)
        np.testing.assert_allclose(body.tip_jacobian(q)[2], -0.2 * np.cos(q), atol=1e-9)
        np.testing.assert_allclose(body.tip_axes(q), np.eye(3), atol=1e-9)


def test_a_mimic_joint_has_its_offset_and_no_circle():
    bent = load_robot(
        PALLETISER.replace('joint="j2" multiplier="-1"', 'joint="j2" multiplier="2" offset="0.3"')
    )
    assert bent.dynamics().tip_axes(np.array([0.7, 0.1]))[0, 0] == pytest.approx(np.cos(3 * 0.1 + 0.3))
    with pytest.raises(RobotError, match="circle"):
        load_robot(PALLETISER.replace('mimic joint="j1"', 'mimic joint="z_rod"'))


@pytest.mark.parametrize("engine", ["pinocchio", "mujoco"])
def test_the_simulated_linkage_accelerates_as_it_should(source, engine):
    pytest.importorskip(engine)
    start, wanted, rotor = np.array([0.8, 0.5]), np.array([3.0, -2.0]), 0.05
    given = {"plant.engine": engine, "plant.start": start, "plant.rotor_inertia": rotor, "delay": 0}
    plant = Plant(load_robot(source), BARE | given | {"plant.delay_cycles": 0})
    while plant.time < 0.2:
        plant.command(torque(plant.position, plant.velocity, wanted) + rotor * wanted)
        plant.step()
    np.testing.assert_allclose(plant.velocity, wanted * plant.time, rtol=0.03)


def test_composite_learns_a_linkages_payload(urdf):
    pid, composite = (simulate(Scenario(str(urdf), law, 3.0)) for law in ("pid", "composite"))
    assert not composite.fault and composite.error_mm < pid.error_mm / 2


@pytest.mark.parametrize(("law", "coulomb"), [("composite", [0.57, 0.3]), ("mba", [0.8, 0.81])])
def test_a_state_from_when_mimic_joints_were_locked_keeps_its_friction_and_holds_the_arm(urdf, law, coulomb):
    saved = Path(__file__).parents[1] / "controller" / "data" / "mimic_state_v1.npz"
    controller = Controller(load_robot(urdf), law, parameters={"state_file": str(saved)})
    pose, still = np.array([0.9, -0.7]), np.zeros(2)
    held = controller.step(0.0, pose, (pose, still, still))
    np.testing.assert_allclose(held, torque(pose, still, still), atol=0.4)
    np.testing.assert_allclose(controller.status().learnt["coulomb"], coulomb, atol=0.01)
    assert not controller.events


def test_a_rigid_model_of_a_linkage_holds_in_new_poses(urdf, tmp_path):
    time, *motion = wander(2, 12, 0)
    effort = 1.1 * torque(*motion) + 0.3 * np.tanh(motion[1] / 0.01)
    log = write_csv(tmp_path / "log.csv", time, motion[0], effort, ["j1", "j2"])
    assert not main(["train", str(log), f"--robot={urdf}", "--model=rigid", f"-o{tmp_path}/m.npz"])
    model, still = load_model(tmp_path / "m.npz"), np.zeros(2)
    assert model.scores["deploy"] and not model.scores["diagnosis"]["explanations"]
    pose = np.array([-1.9, 1.9])
    np.testing.assert_allclose(model.predict(pose, still, still), 1.1 * torque(pose, still, still), atol=0.1)
