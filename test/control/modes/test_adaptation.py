"""``composite`` behind a stock PID: the check of the reading, learning, taking back, and repeats."""

from types import SimpleNamespace

import numpy as np
import pytest
from stock_support import StockLoop
from urdf_support import chain

from robodyn_control import Controller, Setpoint, load_robot, make_mode
from robodyn_control.errors import StateError
from robodyn_control.estimation.cogging import Cogging
from robodyn_control.models import Rigid, save_model
from robodyn_control.nodes.launching.configuration import pid_gains
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

NO_REPEATS = {"feedforward.learn_repeats": False}


def settled(law, robot="scara", parameters=None, plant=None, seconds=6):
    loop = StockLoop(law, robot, parameters, plant).swing(60)
    loop.run(seconds)
    return loop


@pytest.fixture(scope="module")
def stock_error():
    return settled("pid", seconds=2).run(2)


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    """Its second joint bears weight."""
    file = tmp_path_factory.mktemp("arm") / "arm.urdf"
    file.write_text(chain("revolute", "revolute", mass=4.0, effort=20))
    return file


def test_it_learns_an_unknown_payload_and_then_a_new_one(stock_error):
    loop, stock = settled("composite", parameters=NO_REPEATS), settled("pid")
    assert loop.run(2) < stock_error / 10
    assert loop.mode.status().learnt["reading"].startswith("agrees")
    before = loop.mode.status().learnt["payload"]
    stock.run(2)
    for each in (loop, stock):
        each.plant.set_parameters({"plant.payload_mass": 6.0})
        each.run(3)
    assert np.abs(loop.errors[-750:]).max() < np.abs(stock.errors[-750:]).max()
    assert loop.run(2) < stock.run(2) / 6 and loop.mode.status().learnt["payload"] > before


@pytest.mark.parametrize(
    ("sensor", "words"),
    [
        ({"plant.reading_gain": 0.1}, "amperes"),
        ({"plant.reading_gain": 1000.0}, "too large"),
        ({"plant.reading_gain": -1.0}, "reversed"),
        ({"plant.reading_delay": 0.08}, "ms late"),
        ({"plant.reading_limit": 5.0}, "clamped"),
        ({"plant.reading_gravity": False}, "lacks gravity"),
        ({"plant.reading_gain": 0.0, "plant.reading_noise": 0.0}, "missing"),
    ],
)
def test_a_wrong_reading_is_named_and_only_the_description_is_sent(arm, sensor, words):
    loop = settled("composite", arm, plant=sensor, seconds=5.4)
    assert loop.fault is None and loop.told(words) and words in loop.mode.status().learnt["reading"]
    described = Rigid.from_robot(loop.robot).predict(*loop.points[1:4])
    assert loop.points.effort[:60] == pytest.approx(described[:60], abs=0.01 * np.abs(described).max())


def test_one_reversed_joint_is_named():
    loop = settled("composite", plant={"plant.reading_gain": [1, -1]}, seconds=3)
    assert loop.mode.status().learnt["reading"] == "of joint2 is reversed in sign"


@pytest.mark.parametrize("with_gravity", [True, False])
def test_gravity_counts_once_on_an_arm_that_adds_it(arm, with_gravity):
    given, sensor = {"gravity_compensated": True}, {"plant.reading_gravity": with_gravity}
    loop, stock = settled("composite", arm, given | NO_REPEATS, sensor), settled("pid", arm, given, sensor, 2)
    assert loop.run(2) < stock.run(2) / 10


def test_an_estimate_that_tracks_worse_is_taken_back():
    loop = StockLoop("composite", "scara", NO_REPEATS).swing(32, amplitude=0.2)
    loop.mode.law.torque = lambda tracking, usual=loop.mode.law.torque: 2.5 * usual(tracking)
    described, worst = loop.run(2), 0.0
    while loop.plant.time < 27 and not loop.told("taken back"):
        worst = max(worst, loop.run(2))
    assert loop.told("taken back") and worst > 1.1 * described
    loop.run(0.5)
    learnt = loop.mode.status().learnt
    assert learnt["payload"] == 0 and not learnt["coulomb"].any()


def test_a_path_that_comes_again_gets_better_and_is_saved(tmp_path, monkeypatch):
    # The ripple stands for a torque that no model has, so the estimator must not look for it.
    monkeypatch.setattr(Cogging, "search", lambda self: ())
    cogging = {"plant.ripple": [2.0, 0.4], "plant.ripple_periods": 9.0, "plant.torque_scale": 0.9}
    plain = settled("composite", parameters=NO_REPEATS, plant=cogging, seconds=6).run(2)
    loop = settled("composite", plant=cogging, seconds=12)
    assert loop.run(2) < plain / 2
    loop.mode.save_state(file := tmp_path / "state.npz")
    assert settled("composite", "scara", {"state_file": str(file)}, cogging, 4).run(2) < plain / 2

    state = loop.mode.state()
    state["feedforward.repeats"]["effort"] = np.zeros(3)
    with pytest.raises(StateError, match="effort"):
        loop.mode.restore(state)
    torque_mode = Controller(loop.robot, "composite", parameters={"state_file": str(file)})
    assert torque_mode.status().learnt["payload"] == pytest.approx(
        loop.mode.status().learnt["payload"], abs=0.1
    )


def test_it_starts_from_a_model_and_needs_no_reading_for_that(tmp_path, stock_error):
    save_model(settled("composite", parameters=NO_REPEATS).mode.model(), file := tmp_path / "arm.npz")
    loop = StockLoop("composite", parameters={"composite.model": str(file)}).swing(8)
    assert loop.run(2, lambda state: state._replace(effort=None)) < stock_error / 5
    assert loop.told("missing")


def test_a_push_moves_the_arm_no_further_than_under_the_stock_pid():
    travel = []
    for law in ("composite", "pid"):
        loop = StockLoop(law).swing(4)
        loop.run(4.5)
        for push in ([30.0, 30.0, 0.0], [0.0, 0.0, 0.0]):
            loop.plant.set_parameters({"plant.push": push})
            loop.run(1.5)
        travel.append(np.abs(loop.errors[-750:]).max())
    assert travel[0] < 1.2 * travel[1]


def test_a_load_that_the_integral_holds_is_not_moved_into_the_effort(arm):
    """Behind an integral, that would cost as much error again as the step did."""
    areas = []
    for law in ("composite", "pid"):
        loop = StockLoop(law, arm, NO_REPEATS, {"plant.coulomb": 0.0}).swing(4)
        loop.run(5)
        loop.plant.set_parameters({"plant.payload_mass": loop.plant.parameters["plant.payload_mass"] + 1})
        loop.run(2.5)
        areas.append(np.abs(loop.errors[-625:]).sum())
    assert areas[0] < 1.1 * areas[1]


def test_a_new_load_is_sent_before_a_slow_integral_has_taken_it(arm):
    """Left to the integral, a load x would cost the area x / i, as it does under ``pid``."""
    areas, slow = [], {"stock.i": pid_gains(load_robot(arm), {"rate": 250.0})["p"]}
    for law in ("composite", "pid"):
        loop = StockLoop(law, arm, NO_REPEATS, {"plant.coulomb": 0.0}, stock=slow).swing(8)
        loop.run(10)
        loop.plant.set_parameters({"plant.payload_mass": loop.plant.parameters["plant.payload_mass"] + 6})
        loop.run(3)
        areas.append(np.abs(loop.errors[-750:]).sum())
    assert areas[0] < 0.55 * areas[1]


def test_behind_a_loop_with_no_integral_the_load_is_sent(arm):
    loop = StockLoop("composite", arm, NO_REPEATS, stock={"stock.i": 0.0}).swing(8)
    described = loop.run(1)
    loop.run(4)
    assert loop.run(2) < described / 10


def test_friction_counts_once_on_an_arm_that_cancels_it():
    given = {"friction_compensated": True} | NO_REPEATS
    learnt, alone = (settled(law, parameters=given, seconds=4).run(2) for law in ("composite", "pid"))
    assert learnt < alone / 2, "counted twice, friction would leave more than the PID's error"


def test_with_gear_stiffness_the_links_follow_the_path(arm):
    errors = []
    for stiffness in (0.0, 2000.0):
        given = {"gear_stiffness": stiffness} | NO_REPEATS
        loop = settled("composite", arm, given, {"plant.stiffness": 2000.0}, 6)
        errors.append(loop.run(2))
    assert errors[1] < errors[0] / 2 and loop.fault is None
    assert np.abs(loop.mode.status().error).max() < errors[0] / 2

    loop.mode.stop()
    loop.run(1.5)
    held = loop.plant.position.copy()
    loop.run(2.2, lambda state: None)
    loop.run(1.0)
    assert loop.fault == "state_timeout" and loop.plant.position == pytest.approx(held, abs=errors[0] / 2)
    assert not loop.points.velocity[-1].any()


def test_learnt_cogging_is_sent_unless_the_points_would_alias_it():
    efforts, speeds = [], np.array([0.1, 6.0])
    for amplitude in (0.0, 1.5):
        mode = make_mode("feedforward", load_robot("scara"), {"rate": 250})
        state = mode.state()
        state["composite"]["cogging"][0] = [amplitude, 0, 100, 0]
        mode.restore(state)
        point = Setpoint(np.full(2, 0.3), speeds, np.zeros(2))
        efforts.append(mode.law.torque(SimpleNamespace(reference=point, applied_is_command=True)))
    slow, fast = efforts[1] - efforts[0]
    assert slow == pytest.approx(1.5 * np.cos(30), abs=0.05) and not fast


def test_the_stock_controllers_own_command_is_not_doubted():
    loop = StockLoop("composite", parameters={"friction_compensated": True}).swing(6)
    commanded, command = [np.zeros(2)], loop.stock.command
    loop.stock.command = lambda *state: commanded.append(command(*state)) or commanded[-1]
    loop.run(3, lambda state: state._replace(effort=commanded[-1], effort_is_command=True))
    learnt = loop.mode.status().learnt
    assert learnt["reading"].startswith("agrees") and not loop.told("reading")
    assert (learnt["coulomb"] < 0.3 * loop.plant.parameters["plant.coulomb"]).all()


def test_mlp_does_not_lose_to_pid_with_a_payload_that_comes_and_goes(tmp_path):
    (task := tmp_path / "task.yaml").write_text(
        "start: [0, 0.5]\nrepeat: 3\nsteps: [{move: [0.6, 1.2], time: 1}, {payload: 6}, {wait: 0.4},"
        " {move: [0, 0.5], time: 1}, {payload: 0}, {wait: 0.4}]"
    )
    given = {"mode": "feedforward", "rate": 250, "mlp.model": "none", "trajectory.task": str(task)}
    given["pid.integral_gain"] = 26  # All of it, which is the PID that takes a load soonest.
    mlp, pid = (simulate(Scenario("scara", law, parameters=given)).repeats for law in ("mlp", "pid"))
    assert all(ours.error_mm < 1.1 * theirs.error_mm for ours, theirs in zip(mlp, pid, strict=True))
    assert mlp[-1].error_mm < 0.8 * pid[-1].error_mm


def test_the_torque_with_which_an_arm_cancels_its_friction_is_no_wrong_reading(tmp_path):
    goals = np.random.default_rng(0).uniform(-0.25, 0.25, (2, 6)) + np.array([0, 0.2, 0.3, 0, 0.9, 0])
    steps = ", ".join(f"{{move: {goal.tolist()}, time: 2}}, {{wait: 0.5}}" for goal in goals)
    (task := tmp_path / "task.yaml").write_text(f"steps: [{steps}]")
    arm = {"gravity_compensated": True, "friction_compensated": True, "plant.stiction": 1.5, "delay": 0.008}
    given = arm | {"mode": "feedforward", "rate": 500, "trajectory.task": task, "plant.delay_cycles": 1}
    run = simulate(Scenario("arm6", "composite", parameters=given))
    assert not run.events and run.learnt["reading"].startswith("agrees")
