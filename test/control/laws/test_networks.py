"""What nn, wn and wn_plus share, through the controller."""

import re
from functools import cache

import numpy as np
import pytest
from loop_support import Loop

from robodyn_control import Controller, Setpoint, load_robot
from robodyn_control.errors import StateError
from robodyn_control.tracking import Tracking
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation, simulate

LAWS = ("nn", "wn", "wn_plus")
LATE = {
    "rate": 500,
    "delay": 0.008,
    "plant.delay_cycles": 2,
    "plant.jitter_cycles": 2,
    "plant.longest_delay": 13,
}
CASES = {
    "late": ("scara", 6.0, LATE),
    "outside": ("scara", 4.0, {"plant.start": [-1.2, -0.9], "plant.payload_mass": 1.5}),
    "arm6": ("arm6", 3.0, {}),
}


@cache
def error(case, law):
    robot, seconds, parameters = CASES[case]
    run = simulate(Scenario(robot, law, seconds, parameters))
    assert run.fault is None
    return run.error_mm_at(seconds, 2.0)


@cache
def trained(law):
    simulation = Simulation(Scenario("scara", law, 10.0))
    return simulation.run(), simulation.mode


def tracking(q, qd, qdd, rate):
    """No error but ``rate``, under a slope of 10."""
    zero = np.zeros(len(q))
    return Tracking(
        0.0, Setpoint(q, qd, qdd), q, qd + rate, zero, rate, qd, qdd - 10 * rate, zero, zero, zero
    )


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("law", ["nn", "wn_plus"])
def test_a_fifth_of_pds_error(law, case):
    assert error(case, law) < error(case, "pd") / 5


@pytest.mark.parametrize(("robot", "path"), [("scara", {}), ("arm6", {"trajectory.kind": "wander"})])
def test_least_squares_leave_half_of_the_papers_error(robot, path):
    fitted, papers = (
        simulate(Scenario(robot, "wn_plus", 12.0, path | {"wn_plus.least_squares": on, "rate": 500}))
        for on in (True, False)
    )
    assert fitted.fault is None and fitted.error_mm < papers.error_mm / 2


@pytest.mark.parametrize("law", ["nn", "wn_plus"])
def test_a_restart_begins_below_the_first_runs_error(law, tmp_path):
    first, controller = trained(law)
    controller.save_state(tmp_path / "state.npz")
    again = simulate(Scenario("scara", law, 3.0, {"state_file": str(tmp_path / "state.npz")}))
    assert again.error_mm < 0.7 * first.error_mm_at(3.0)


def test_an_hour_of_rest_does_not_keep_wn_plus_from_learning_a_new_load():
    errors, state = [], trained("wn_plus")[1].state()["wn_plus"]
    for rested in (0, 3600):
        simulation = Simulation(Scenario("scara", "wn_plus", 8.0, {"plant.payload_mass": 6.0}))
        simulation.mode.restore({"wn_plus": state | {"age": state["age"] + rested}})
        errors.append(simulation.run().error_mm_at(8.0, 3.0))
    assert errors[1] < 1.3 * errors[0]


@pytest.mark.parametrize("law", ["nn", "wn_plus"])
def test_a_state_that_lacks_or_garbles_any_array_is_refused_and_changes_nothing(law):
    state = trained(law)[1].state()[law]
    fresh = Controller(load_robot("scara"), law).law
    before = fresh.state()
    for name, array in state.items():
        others = {key: value for key, value in state.items() if key != name}
        for bad in ({}, {name: array[1:]}, {name: array.astype(str)}, {name: array * np.nan}):
            with pytest.raises(StateError):
                fresh.restore(others | bad)
    np.testing.assert_equal(fresh.state(), before)
    fresh.restore(state)
    np.testing.assert_equal(fresh.state(), state)


@pytest.mark.parametrize("law", LAWS)
def test_a_steady_error_raises_the_torque_at_the_adaptation_gain_whatever_was_learnt(law):
    controller = Controller(load_robot("scara"), law, parameters={"nn.adaptation_gain": 34})
    if law != "wn":
        controller.restore(trained(law)[1].state())
    steady = tracking(
        np.array([0.4, 1.0]), np.array([1.0, -2.0]), np.array([3.0, 5.0]), np.array([1e-3, -2e-3])
    )
    start = controller.law.torque(steady)
    for _ in range(300):
        controller.law.adapt(steady, 0.001)
        end = controller.law.torque(steady)
    np.testing.assert_allclose(end - start, -0.3 * 34 * np.array([70, 8]) * steady.s, rtol=0.01)


def noise_gain(law, measured):
    """How much velocity noise reaches the torque after the law has learnt from that noise, beside before."""
    papers = {"networks.measured_inputs": measured, "wn_plus.least_squares": not measured}
    law = Controller(load_robot("scara"), law, parameters=papers).law
    motion = np.array([0.5, 0.5]), np.array([0.1, 0.1]), np.zeros(2)

    def gain():
        return law.torque(tracking(*motion, np.full(2, 1e-4))) - law.torque(tracking(*motion, np.zeros(2)))

    before = gain()
    for noise in np.diff(np.random.default_rng(0).normal(0, 0.05, (2000, 2)), axis=0):
        law.torque(noisy := tracking(*motion, noise))
        law.adapt(noisy, 0.001)
    return gain() / before


@pytest.mark.parametrize("law", LAWS)
def test_noise_cannot_raise_its_own_gain(law):
    np.testing.assert_allclose(noise_gain(law, measured=False), 1, rtol=1e-6)


def test_with_the_papers_inputs_it_does():
    assert noise_gain("wn_plus", measured=True).min() > 1.02


@pytest.mark.parametrize("law", LAWS)
def test_an_arm_with_no_inertias_starts_as_plain_feedback_and_learns(law):
    bare = load_robot(re.sub(r"<inertial>.*?</inertial>", "", load_robot("scara").urdf, flags=re.S))
    errors = {}
    for name in (law, "pd"):
        loop = Loop(name)
        loop.mode = loop.controller = Controller(bare, name, parameters={"damping": [70, 8]})
        assert not loop.run(1.5)[0].any()
        errors[name] = loop.error()
    assert errors[law] < errors["pd"] / 2


def test_an_endless_joint_does_not_fill_the_network():
    urdf = load_robot("axis").urdf.replace('"revolute"', '"continuous"')
    law = Controller(load_robot(urdf), "wn_plus").law
    for angle in np.arange(0, 100, 0.2):
        law.torque(turning := tracking(np.array([angle]), np.ones(1), np.zeros(1), np.zeros(1)))
        law.adapt(turning, 0.2)
    assert 1 < law.status()["nodes"] <= 4
    assert not law.events
