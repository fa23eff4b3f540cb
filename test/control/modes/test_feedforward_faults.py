"""The rows of the fault table, in feed-forward mode's closed loop."""

import numpy as np
import pytest
from stock_support import StockLoop
from urdf_support import chain

from robodyn_control import State, load_robot, make_mode
from robodyn_control.errors import ModelError, TrajectoryError
from robodyn_control.models import Standard
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation


def moving(law="pid", parameters=None, plant=None):
    loop = StockLoop(law, "scara", parameters, plant).swing(8)
    loop.run(0.6)
    return loop


def inertia_model(robot, inertia):
    q, v, a = np.random.default_rng(0).normal(size=(3, 200, robot.joints))
    return Standard.fit(robot.joint_names, q, v, a, inertia * a)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state._replace(position=np.full(2, np.nan)),
        lambda state: state._replace(position=state.position + 1.0),
        lambda state: state._replace(time=state.time + 100),
        lambda state: state._replace(velocity=np.full(2, np.nan), effort=np.full(2, np.inf)),
    ],
    ids=["not finite", "spike", "stamp", "velocity and effort"],
)
def test_one_bad_state_changes_nothing(damage):
    clean, loop = moving(), moving()
    loop.run(0.004, damage)
    clean.run(0.004)
    assert loop.run(0.5) == pytest.approx(clean.run(0.5)) and loop.fault is None


def test_a_frozen_node_is_not_felt_and_a_lost_one_leaves_the_arm_at_rest():
    clean, loop = moving(), moving()
    assert loop.run(1.5, lambda state: None) == pytest.approx(clean.run(1.5))
    assert loop.run(0.3) == pytest.approx(clean.run(0.3)) and loop.fault is None
    loop.run(2.8, lambda state: None)
    held = loop.plant.position.copy()
    loop.run(0.5)
    assert loop.fault == "state_timeout" and loop.plant.position == pytest.approx(held, abs=2e-3)


@pytest.mark.parametrize(
    ("parameters", "kind"),
    [
        ({"limits.velocity": 0.5}, "velocity_limit"),
        ({"limits.tracking_error": 0.002}, "tracking_error_limit"),
        ({"limits.position_margin": -1.0}, "position_limit"),
    ],
)
def test_a_passed_limit_brakes_holds_and_latches(parameters, kind):
    loop = StockLoop("pid", parameters=parameters).swing(8, amplitude=1.5)
    loop.run(2.5)
    assert loop.fault == kind and loop.stopped and 0 < loop.mode.fault.time < 1.5
    with pytest.raises(TrajectoryError, match="until it is reset"):
        loop.swing(1)


def test_a_position_that_jumps_for_good_stops_the_arm():
    loop = moving()
    loop.run(0.05, lambda state: state._replace(position=state.position + 0.5))
    assert loop.fault == "position_jump" and not loop.points.velocity[-1].any()


def test_a_blocked_joint_stops_pushing():
    loop = moving()
    loop.plant.set_parameters({"plant.coulomb": [8.45, 1e4]})
    loop.run(2.0)
    assert loop.fault == "frozen_encoder" and np.abs(loop.errors[-1]).max() < 0.005


def test_a_law_that_fails_falls_back_and_the_motion_goes_on():
    loop = moving("composite")
    loop.mode.laws.law.torque = lambda tracking: 1.0
    loop.run(1.0)
    assert loop.fault == "law_error" and "shape" in loop.mode.fault.message
    assert loop.run(1.0) < 0.02 and not loop.stopped
    with pytest.raises(ModelError, match="fault"):
        loop.mode.update_model(inertia_model(loop.robot, 1.0), "feedforward")
    loop.mode.set_parameters({"law": "pid"})
    assert loop.fault is None


def test_a_model_that_makes_tracking_worse_is_taken_back():
    loop = moving("feedforward")
    before = loop.run(2.0)
    loop.mode.update_model(inertia_model(loop.robot, -20.0))
    loop.run(3.0)
    assert loop.mode.model() is None and loop.mode.status().rollbacks == 1
    assert loop.run(2.0) < 1.5 * before


def test_an_effort_that_the_feedback_must_fight_is_dropped():
    loop = StockLoop("feedforward")
    loop.mode.laws.law.torque = lambda tracking: 0.6 * loop.robot.effort_limit
    loop.mode.set_parameters({"delay": 0.004})
    loop.run(4.0)
    assert loop.fault == "growing_error" and np.abs(loop.points.effort[-1]).max() < 2


def test_an_oscillating_stock_loop_is_named():
    loop = moving("feedforward", plant={"plant.delay_cycles": 6})
    loop.run(3.0)
    assert loop.told("oscillates")


def test_samples_of_a_held_arm_are_marked():
    loop = StockLoop("pid").swing(4)
    loop.run(4.3)
    assert loop.mode.history.drain().learnable[-200:].all()
    loop.plant.set_parameters({"plant.coulomb": 1e4})
    loop.mode.follow(0.0, [0.1], [loop.plant.position + 0.008])
    loop.run(4.0)
    assert loop.mode.status().held and not loop.mode.history.drain().learnable[-25:].any()


def test_a_continuous_joint_has_no_error_of_a_whole_turn(tmp_path):
    (tmp_path / "arm.urdf").write_text(chain("continuous"))
    mode = make_mode("feedforward", load_robot(tmp_path / "arm.urdf"), {"law": "pid", "rate": 100})
    for cycle in range(150):
        time = 0.01 * cycle
        reference = mode.buffer.sample(time).position if cycle else np.array([3.0])
        mode.update(State(time, (reference + np.pi) % (2 * np.pi) - np.pi, reference=reference))
        if not cycle:
            mode.follow(0.0, [1.0], [[3.4]])
    assert mode.fault is None and mode.status().error == pytest.approx([0], abs=1e-6)
    assert mode.status().reference.position == pytest.approx([3.4])


def test_the_simulation_trains_the_law_that_the_graph_would_and_gives_no_model_in_a_fault(tmp_path):
    given = {"rate": 250, "mlp.model": "none", "state_file": str(tmp_path / "s.npz")}
    simulation = Simulation(Scenario("scara", "pid", 3.0, given))
    simulation.run()
    mode = simulation.mode
    assert mode.trained_law() == "mlp" and (learnt := mode.model("mlp")) is not None
    mode.law.torque = lambda tracking: 1 / 0
    simulation.step(0.1)
    with pytest.raises(ModelError, match="fault"):
        mode.update_model(inertia_model(mode.robot, 1.0), "mlp")
    assert mode.model("mlp") is learnt


def test_stamps_that_are_always_zero_count_one_period_each():
    loop = StockLoop("pid")
    loop.run(0.3, lambda state: state._replace(time=0.0))
    assert loop.fault is None and loop.mode.time == pytest.approx(0.3, abs=0.03) and loop.told("stamp")


def test_a_trajectory_that_is_not_finite_is_refused_and_the_motion_goes_on():
    loop = moving()
    with pytest.raises(TrajectoryError):
        loop.mode.follow(0.0, [1.0], [[np.nan, 0.0]])
    loop.run(0.2)
    assert loop.fault is None and not loop.stopped
