import numpy as np
import pinocchio as pin
import pytest
from loop_support import Loop, still
from urdf_support import chain

from robodyn_control import Controller, load_robot
from robodyn_control.errors import RobotError
from robodyn_control.estimation.window import Window
from robodyn_control.robot.inertia import pseudo_inertia
from robodyn_control.robot.regressor import Regressor
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation, simulate


def error(robot, law, seconds, **parameters):
    run = simulate(Scenario(robot, law, seconds, parameters))
    assert run.fault is None
    return run.error_mm_at(seconds, 2)


def test_the_regressor_is_slotine_and_lis():
    robot = load_robot("arm6")
    regressor, body = Regressor(robot, False), robot.dynamics()
    q, qd, qd_r, qdd_r = np.random.default_rng(0).normal(size=(4, 6))
    C = pin.computeCoriolisMatrix(body.model, body.data, q, qd).copy()
    expected = (body.inertia(q) + np.diag(robot.rotor_inertia)) @ qdd_r + C @ qd_r + body.gravity(q)
    Y = regressor.slotine_li(q, qd, qd_r, qdd_r, np.sign(qd))
    np.testing.assert_allclose(Y @ regressor.described, expected)


def test_pd_is_the_papers():
    torque = Controller(load_robot("scara"), "pd").step(0.0, [0.01, -0.02], still([0, 0]))
    np.testing.assert_allclose(torque, [-7.0, 1.6])


def test_on_the_scara_each_law_beats_the_one_before():
    pd, pid, minus, mba, composite = (
        error("scara", law, 10) for law in ("pd", "pid", "mba_minus", "mba", "composite")
    )
    assert pd / 4 > pid > 5 * minus > 10 * mba
    assert mba < 0.1 and composite < min(mba, pid / 100)


def test_the_papers_regressor_cannot_cancel_friction():
    assert error("scara", "mba", 5, **{"mba.friction": False}) > 1.5


def test_mba_minus_leaves_the_sideways_moment_at_zero():
    loop = Loop("mba_minus")
    loop.run(1)
    _, along, sideways = loop.controller.law.p[10:13]
    assert sideways == 0 and along > 4.45 * 0.102


def test_composite_finds_arm6s_payload_and_friction_within_five_seconds():
    simulation = Simulation(Scenario("arm6", "composite", 5))
    learnt = simulation.run().learnt
    assert learnt["payload"] == pytest.approx(8, rel=0.05)
    assert learnt["coulomb"][0] == pytest.approx(9, rel=0.1)
    assert np.linalg.eigvalsh(pseudo_inertia(simulation.mode.law.p[:60])).min() > -1e-2


def test_composite_recovers_from_a_new_payload_in_half_a_second():
    run = simulate(
        Scenario("scara", "composite", 5.5, {"plant.payload_mass": 0}, ((4, {"plant.payload_mass": 3}),))
    )
    assert run.tip_error[run.tip_time > 4].max() > 1e-3
    assert run.tip_error[run.tip_time > 4.5].max() < 0.5e-3


def test_composite_does_not_chase_its_own_torque_through_a_late_elastic_drive():
    plant = {
        "trajectory.kind": "wander",
        "plant.delay_cycles": 4,
        "plant.stiffness": 100 * load_robot("arm6").effort_limit,
    }
    run = simulate(Scenario("arm6", "composite", 3.0, plant, ((2, {"plant.payload_mass": 5}),)))
    assert run.fault is None
    assert all(4 < status.learnt["payload"] < 9 for status in run.statuses if status.time > 1.5)


def test_wavelets_learn_what_the_rigid_model_lacks():
    cogging = {"plant.ripple": [2, 0.3], "trajectory.frequency": [0.1, 0.1]}
    assert error("scara", "composite", 6, **cogging, **{"composite.wavelets": True}) < error(
        "scara", "composite", 6, **cogging
    )


@pytest.mark.parametrize("law", ["mba", "composite"])
def test_late_torque_costs_little(law):
    late = {"rate": 500, "delay": 0.008, "plant.delay_cycles": 2, "plant.jitter_cycles": 2}
    assert error("scara", law, 12, **late) < 31.8 / 50


def test_an_arm_that_supports_itself_has_gravity_counted_once():
    robot = load_robot("arm6")
    compensated = Controller(robot, "composite", parameters={"gravity_compensated": True})
    assert not compensated.step(0.0, robot.home, still(robot.home)).any()
    assert error("arm6", "composite", 4, gravity_compensated=True, friction_compensated=True) < 0.2


@pytest.mark.parametrize("law", ["mba", "composite"])
def test_a_noisy_encoder_at_rest_does_not_wind_up_the_inertia(law):
    loop, random = Loop(law, "axis", path={"trajectory.kind": "none"}), np.random.default_rng(0)
    rotors = []
    for seconds in (3, 6):
        loop.run(seconds, lambda time, q: (time, q + random.normal(0, 2e-4)))
        rotors.append(loop.controller.law.p[loop.controller.law.regressor.rotor][0])
    assert loop.fault is None and rotors[1] < 1.02 * rotors[0]


@pytest.mark.parametrize("law", ["mba", "composite"])
def test_a_steady_push_leaves_no_error_at_rest(law):
    loop = Loop(law, path={"trajectory.kind": "none"})
    loop.run(2.5, push=lambda: np.array([15.0, -4.0]))
    assert loop.error(0.2) < 1e-3


@pytest.mark.parametrize("push", np.random.default_rng(0).uniform(-1, 1, (4, 2)) * [30, 7])
def test_a_push_on_a_cold_arm_passes_for_no_friction_that_would_throw_it(push):
    loop = Loop("composite", path={"trajectory.kind": "none"})
    loop.run(0.5, push=lambda: push)
    first = loop.error(0.5)
    loop.run(1.0, push=lambda: push)
    assert loop.error(1.0) <= first and loop.error(0.3) < 3e-3


def test_a_slide_and_an_endless_joint_track_with_no_tuning():
    text, wander = chain("continuous", "revolute", "prismatic"), {"trajectory.kind": "wander"}
    assert error(text, "composite", 6, **wander) < error(text, "pid", 6, **wander) / 10


def test_without_inertias_only_model_free_laws_run_and_only_with_gains():
    robot = load_robot(chain("revolute", mass=None))
    with pytest.raises(RobotError, match="set 'damping'"):
        Controller(robot, "pid")
    controller = Controller(robot, "pid", parameters={"damping": 2})
    with pytest.raises(RobotError, match="needs inertias"):
        controller.set_law("mba")
    assert controller.step(0.0, [0.1], still([0]))[0] == pytest.approx(-2)


def test_the_window_recovers_a_parabola_from_uneven_steps():
    window = Window(Controller(load_robot("axis"), "pd", parameters={"bandwidth": 50}).tuning)  # 60 steps.
    times = 1e-3 * (np.arange(100) + np.random.default_rng(0).uniform(-0.3, 0.3, 100))
    for t in times:
        window.append(t, np.array([2 * t + 1.5 * t**2]), np.array([7.0]))
    mean = window.average()
    qd, qdd, torque = mean.qd, mean.qdd, mean.torque
    assert (qd[0], qdd[0], torque[0]) == pytest.approx((2 + 3 * (times[39] + times[99]) / 2, 3, 7), rel=2e-3)
