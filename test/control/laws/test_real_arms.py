"""``composite`` on arms with stiction, cogging, elasticity and delay."""

from types import SimpleNamespace

import numpy as np
import pytest
from loop_support import Loop
from mjcf_support import write_scene

from robodyn_control import Controller, Setpoint, load_robot
from robodyn_control.laws.composite.rest import DeadBand
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation, simulate

WANDER = {"trajectory.kind": "wander", "rate": 500}


def error_mm(robot, law, seconds, parameters):
    run = simulate(Scenario(robot, law, seconds, WANDER | parameters))
    assert not run.faults
    return run.error_mm_at(seconds, 1.5)


def test_it_finds_the_frequency_of_cogging_and_saves_it():
    cogging = {"plant.ripple": [2.0, 0.0], "plant.ripple_periods": 47, "trajectory.speed": 0.15}
    simulation = Simulation(Scenario("scara", "composite", 8, WANDER | cogging))
    run = simulation.run()
    assert run.learnt["cogging"] == pytest.approx([47, 0], abs=0.5)
    resumed = Controller(run.robot, "composite")
    resumed.restore(simulation.mode.state())
    angles = np.linspace(0.1, 0.3, 20)
    found = [resumed.law.estimator.cogging.torque(np.array([q, 0]))[0] for q in angles]
    assert np.ptp(found) == pytest.approx(4.0, rel=0.2)


def test_coarse_encoders_are_recognised_and_it_still_beats_pid():
    loop = Loop("composite", plant={"plant.encoder_counts": 4096}, path={"trajectory.kind": "wander"})
    pid = Loop("pid", plant={"plant.encoder_counts": 4096}, path={"trajectory.kind": "wander"})
    loop.run(3.0)
    pid.run(3.0)
    assert loop.fault is None and not loop.controller.events
    assert loop.error(1.0) < min(pid.error(1.0) / 2, 2 * np.pi / 4096 * 2)


def test_gear_stiffness_removes_the_twist_that_the_encoders_cannot_see():
    stiffness = (150 * load_robot("arm6").effort_limit).tolist()
    blind = error_mm("arm6", "composite", 4, {"plant.stiffness": stiffness})
    told = error_mm("arm6", "composite", 4, {"plant.stiffness": stiffness, "gear_stiffness": stiffness})
    assert told < blind / 10


def test_the_samples_keep_the_users_path_when_the_motors_lead_it():
    loop = Loop("pid", "arm6", {"gear_stiffness": 3e4}, path={"trajectory.kind": "none"})
    loop.run(0.2)
    assert np.abs(loop.controller.status().reference.position - loop.robot.home).max() > 5e-4
    np.testing.assert_allclose(loop.controller.history.snapshot(1).reference[0], loop.robot.home, atol=1e-4)


def test_with_every_vice_at_once_it_beats_pid():
    real = {"plant.preset": "realistic"}
    assert error_mm("arm6", "composite", 4, real) < error_mm("arm6", "pid", 4, real) / 2


def test_a_loaded_arm_does_not_ring_after_reversals_in_another_simulator():
    pytest.importorskip("mujoco")
    run = simulate(Scenario("scara", "composite", 7, {"trajectory.kind": "wander", "plant.engine": "mujoco"}))
    damped_mm = 0.0698  # Of a law that damps with the estimated inertia.
    assert run.error_mm_at(7, 4) < 1.2 * damped_mm


def test_it_does_not_hunt_at_rest(tmp_path):
    (task := tmp_path / "move.yaml").write_text("steps:\n- move: [0.5, 0.9]\n- move: [0.2, 0.4]\n- wait: 5")
    run = simulate(
        Scenario("scara", "composite", parameters={"trajectory.task": task, "plant.stiction": 1.5})
    )
    resting = run.tip_time > run.tip_time[-1] - 3
    assert np.linalg.norm(np.diff(run.tips(run.position)[resting], axis=0), axis=1).sum() < 1e-4
    assert run.tip_error[resting].max() < 3e-4


@pytest.mark.parametrize(("other_speed", "integrates"), [(0.0, False), (0.5, True)])
def test_a_widened_dead_band_narrows_again_only_while_another_joint_moves(other_speed, integrates):
    controller = Controller(load_robot("scara"), "pd", 100)
    band = DeadBand(controller.robot, controller.tuning)
    reference = Setpoint(np.zeros(2), np.array([other_speed, 0.0]), np.zeros(2))
    for error in [0.01, -0.01] * 4 + [1e-3] * 600:
        free = band.update(SimpleNamespace(reference=reference, error=np.array([0, error]), resolution=0.0))
    assert free[1] == integrates


@pytest.mark.parametrize(("speed", "sign"), [(0.0015, -1), (0.02, 1)])
def test_the_error_turns_friction_over_only_near_a_reversal(speed, sign):
    controller = Controller(load_robot("scara"), "pd", 100)
    band, ahead = DeadBand(controller.robot, controller.tuning), SimpleNamespace(error=np.full(2, 0.1))
    assert (np.sign(band.direction(ahead, np.full(2, speed), 0.002, 20.0)) == sign).all()


@pytest.mark.parametrize("at", [5.0, 6.3])
def test_it_recovers_from_a_payload_in_motion_and_keeps_it(at):
    events = ((at, {"plant.payload_mass": 2}),)
    run = simulate(Scenario("scara", "composite", at + 2.2, {"plant.payload_mass": 0}, events))
    assert max(run.error_mm_at(end, 0.25) for end in np.arange(at + 0.6, at + 2.2, 0.05)) < 0.15


def test_it_follows_a_load_that_comes_and_goes_at_rest(tmp_path):
    home = [0, 0.2, 0.3, 0, 0.9, 0]
    steps = ["line: [0.55, -0.3, 0.4]", "payload: 4", "wait: 0.5", "{line: [0.55, 0.3, 0.5], time: 1.5}"]
    steps += ["payload: 0", "wait: 0.5", f"move: {home}"]
    (task := tmp_path / "job.yaml").write_text("\n- ".join([f"start: {home}\nrepeat: 2\nsteps:", *steps]))
    given = {"trajectory.task": task, "plant.payload_mass": 0, "rate": 500}
    run = simulate(Scenario("arm6", "composite", parameters=given))
    released = run.changes[-1][0]
    assert [s for s in run.statuses if s.time < released][-1].learnt["payload"] == pytest.approx(4, rel=0.1)


def test_a_load_that_comes_as_the_arm_moves_off_leaves_a_quarter_of_pids_error(tmp_path):
    pytest.importorskip("mujoco")
    steps = ["payload: 1.4", "{move: [0.6, -0.9, 1.5], time: 2}", "wait: 0.5"]
    steps += ["payload: 0", "{move: [0, -0.6, 1.2], time: 2}", "wait: 0.5"]
    (task := tmp_path / "job.yaml").write_text("\n- ".join(["repeat: 2\nsteps:", *steps]))
    given = {"trajectory.task": task, "plant.payload_mass": 0, "plant.engine": "mujoco"}
    arm = str(write_scene(tmp_path))
    composite, pid = (simulate(Scenario(arm, law, parameters=given)) for law in ("composite", "pid"))
    assert composite.error_mm < pid.error_mm / 4


def test_the_default_pid_settles_on_a_slow_mode_with_a_payload():
    """K_D / B is 12 rad/s, and 7.5 with the load. At 7.2, the nominal integral gain would ring for ever."""
    robot = load_robot("axis")
    inertia = robot.dynamics().inertia(robot.home).item() + robot.rotor_inertia.item()
    plant = {"plant.rotor_inertia": robot.rotor_inertia + 0.6 * inertia, "plant.payload_mass": 0}
    plant |= {"plant.coulomb": 0, "plant.viscous": 0}
    loop = Loop(
        "pid", "axis", {"damping": 12 * inertia, "backoff": False}, plant, {"trajectory.kind": "none"}
    )
    loop.run(1.0, push=lambda: 0.02 * robot.effort_limit)
    first = loop.error(1.0)
    loop.run(4.0, push=lambda: 0.02 * robot.effort_limit)
    assert loop.error(1.0) < first / 3


def test_quick_reversals_teach_it_no_stiction_that_the_arm_lacks():
    simulation = Simulation(Scenario("scara", "composite", 6))
    simulation.run()
    law = simulation.mode.law
    assert np.abs(law.p[law.regressor.stribeck]).max() < 0.02 * min(
        simulation.plant.parameters["plant.coulomb"]
    )
