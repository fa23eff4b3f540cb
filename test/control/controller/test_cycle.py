from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from loop_support import Loop, still

from robodyn_control import Controller, RobodynError, Setpoint, load_robot
from robodyn_control.controller import declarations
from robodyn_control.errors import StateError
from robodyn_control.files import read_arrays
from robodyn_control.laws import LAWS
from robodyn_control.models import Rigid, save_model

SCARA = load_robot("scara")
STATE_V1 = Path(__file__).parent / "data" / "axis_state_v1.npz"


def test_a_swap_has_no_torque_step_and_going_back_resumes():
    loop = Loop("mba")
    loop.run(2.25)
    learnt = loop.controller.law.p.copy()
    for law in LAWS.keys() - {"mba"}:
        before = loop.torque
        loop.controller.set_law(law)
        np.testing.assert_allclose(loop.run(0.05)[0], before, atol=1e-9)
    loop.controller.set_law("mba")
    np.testing.assert_array_equal(loop.controller.law.p, learnt)
    assert loop.fault is None


def test_gains_change_live_with_no_torque_step():
    loop = Loop("pd")
    loop.run(0.5)
    before = loop.torque
    loop.controller.set_parameters({"damping": [140, 16]})
    np.testing.assert_allclose(loop.run(2.0)[0], before, atol=1e-9)
    status = loop.controller.status()
    assert np.abs(status.feedforward).max() < 1e-9 and loop.error(1.0) < 0.08


@pytest.mark.parametrize("law", ["mba", "composite"])
def test_a_restart_begins_at_the_converged_error(law, tmp_path):
    stored = {"state_file": str(tmp_path / "state.npz")}
    first = Loop(law, parameters=stored)
    first.run(1.0)
    untaught = first.error(1.0)
    first.run(4.0)
    first.controller.save_state()
    second = Loop(law, parameters=stored)
    second.run(1.0)
    assert second.error(1.0) < untaught / 5


def test_a_state_of_format_1_opens_whole(tmp_path):
    controller = Controller(load_robot("axis"), "composite")
    controller.load_state(STATE_V1)
    assert controller.status().learnt["coulomb"][0] == pytest.approx(0.8, rel=0.1)
    controller.save_state(tmp_path / "again.npz")
    again = read_arrays(tmp_path / "again.npz")
    for name, array in read_arrays(STATE_V1).items():
        np.testing.assert_array_equal(again[name], array, err_msg=name)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "upgrade robodyn"),
        ({"format": "other"}, "not a robodyn state"),
        ({"joint_names": ["elbow"]}, "for the joints elbow"),
        ({"mba/parameters": np.full(15, np.nan)}, "not finite"),
        ({"composite/covariance": np.eye(3)}, "needs 'covariance'"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(change, cause, tmp_path):
    np.savez(tmp_path / "bad.npz", **read_arrays(STATE_V1) | change)
    controller = Controller(load_robot("axis"), "mba")
    with pytest.raises(StateError, match=cause):
        controller.load_state(tmp_path / "bad.npz")
    assert not controller.status().learnt["coulomb"].any()


def test_a_refusal_leaves_the_running_law_exactly_as_it_was(tmp_path):
    save_model(Rigid.from_robot(SCARA), tmp_path / "rigid.npz")
    refused, untouched = Loop("composite"), Loop("composite")
    for loop in (refused, untouched):
        loop.run(1.0, push=lambda: np.array([10.0, 0.0]))
    state = refused.controller.state()
    with pytest.raises(StateError):
        refused.controller.restore(state | {"mba": {"parameters": np.zeros(1)}})
    with pytest.raises(StateError):
        refused.controller.restore({"composite": state["composite"] | {"noise": np.zeros(5)}})
    np.testing.assert_array_equal(refused.run(0.1), untouched.run(0.1))
    learnt = refused.controller.state()["composite"]["parameters"]
    files = {"composite.model": tmp_path / "rigid.npz", "feedforward.model": tmp_path / "missing.npz"}
    with pytest.raises(RobodynError, match="missing"):
        refused.controller.set_parameters(files | {"law": "feedforward"})
    np.testing.assert_array_equal(refused.controller.state()["composite"]["parameters"], learnt)


def test_a_state_of_composite_outlives_a_change_of_the_velocity_limit():
    (loop := Loop("composite")).run(0.5)
    slower = Controller(replace(SCARA, velocity_limit=SCARA.velocity_limit / 2), "composite")
    slower.restore(saved := loop.controller.state())
    np.testing.assert_array_equal(slower.state()["composite"]["parameters"], saved["composite"]["parameters"])


def test_a_given_inertia_corrects_a_description_that_is_too_heavy():
    arm = load_robot("arm6")
    right = Controller(arm, "pid").tuning
    heavy = replace(arm.changed(mass_scale=30), rotor_inertia=30 * arm.rotor_inertia)
    corrected = Controller(heavy, "pid", parameters={"inertia": right.inertia}).tuning
    assert (corrected.gains.coupling, corrected.gains.loaded_share) == (0, 1)


def test_a_wrong_number_of_joints_is_refused():
    controller = Controller(SCARA, "pd")
    with pytest.raises(RobodynError, match=r"position needs the shape \(2,\)"):
        controller.step(0.0, [0, 0, 0], still([0, 0]))
    with pytest.raises(RobodynError, match="three arrays"):
        controller.step(0.0, [0, 0], still([0]))


def test_the_callers_arrays_are_not_kept():
    reused, fresh = Controller(SCARA, "pid"), Controller(SCARA, "pid")
    position, reference = np.zeros(2), Setpoint(*np.zeros((3, 2)))
    for step in range(20):
        position[:], reference.velocity[:] = 1e-4 * step, 0.01 * step
        torque = reused.step(step / 1000, position, reference)
        expected = fresh.step(step / 1000, position.copy(), Setpoint(*np.array(reference)))
        np.testing.assert_array_equal(torque, expected)
        torque[:] = np.nan


numbers = st.one_of(st.floats(-0.01, 0.01), st.floats(-4, 4), st.floats())
pairs = st.tuples(numbers, numbers)
NUMERIC = [p for p in declarations() if type(p.default) is float and p.name != "limits.effort"]


class AnyUse(RuleBasedStateMachine):
    """Whatever the inputs, swaps and parameter changes, the torque is finite and within its limits."""

    @initialize(law=st.sampled_from(sorted(LAWS)))
    def start(self, law):
        self.controller, self.time, self.limit = Controller(SCARA, law), 0.0, np.array([250.0, 40.0])

    @rule(
        jump=st.one_of(st.just(0.0), numbers),
        position=pairs,
        drift=pairs,
        velocity=st.none() | pairs,
        reference=st.tuples(pairs, pairs, pairs),
        cycles=st.sampled_from([1, 4, 120]),
    )
    def step(self, jump, position, drift, velocity, reference, cycles):
        with np.errstate(all="ignore"):
            for cycle in range(cycles):
                self.time += 0.001
                at = np.array(position) + 1e-3 * cycle * np.array(drift)
                torque = self.controller.step(self.time + jump, at, Setpoint(*reference), velocity)
                assert (np.abs(torque) <= self.limit).all()
            self.controller.status()

    @rule(law=st.sampled_from(sorted(LAWS)))
    def swap(self, law):
        self.controller.set_law(law)

    @rule(parameter=st.sampled_from(NUMERIC), data=st.data())
    def change(self, parameter, data):
        value = data.draw(st.floats(parameter.minimum, parameter.maximum) | numbers)
        with np.errstate(all="ignore"), suppress(RobodynError):
            self.controller.set_parameters({parameter.name: value})

    @rule(limit=st.floats(0.1, 300))
    def clamp(self, limit):
        self.controller.set_parameters({"limits.effort": limit})
        self.limit = np.minimum(limit, [250, 40])

    @rule()
    def reset(self):
        self.controller.reset()


TestAnyUse = AnyUse.TestCase
TestAnyUse.settings = settings(
    max_examples=40, stateful_step_count=20, derandomize=True, deadline=None, database=None
)
