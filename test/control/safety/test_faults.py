"""Limits, laws that fail, and arms that are held."""

import numpy as np
import pytest
from loop_support import Loop, still
from urdf_support import chain

from robodyn_control import Controller, load_robot
from robodyn_control.errors import ModelError
from robodyn_control.models import Standard
from robodyn_control.modes import MODES
from robodyn_control.safety import monitors
from robodyn_control.safety.verdict import OK, Fault, Monitor, Verdict
from robodyn_sim.rig import Rig, assemble
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

REST = {"trajectory.kind": "none"}


def inertia_model(robot, inertia):
    q, v, a = np.random.default_rng(0).normal(size=(3, 200, robot.joints))
    return Standard.fit(robot.joint_names, q, v, a, inertia * a)


@pytest.mark.parametrize(
    ("parameters", "kind"),
    [
        ({"limits.velocity": 1.5}, "velocity_limit"),
        ({"limits.tracking_error": 0.02}, "tracking_error_limit"),
        ({"limits.position_margin": -1.0}, "position_limit"),
    ],
)
def test_a_passed_limit_brakes_holds_and_latches(parameters, kind):
    loop = Loop(
        "pd", parameters=parameters, path={"trajectory.amplitude": [0.7, 1.2], "trajectory.frequency": 0.5}
    )
    loop.run(1.6)
    loop.controller.set_law("pid")
    held = loop.plant.position
    loop.run(0.4)
    assert loop.fault == kind and loop.stopped
    np.testing.assert_allclose(loop.plant.position, held, atol=5e-3)


def test_an_arm_that_starts_out_of_range_may_come_back():
    loop = Loop("pid", plant={"plant.start": [0, 3.0]}, path={"trajectory.amplitude": [0.1, -0.5]})
    loop.run(0.7)
    assert loop.fault is None and loop.plant.position[1] < 2.1


def test_torque_is_clamped_and_nothing_latches():
    loop = Loop("mba", parameters={"limits.effort": [40, 7], "limits.tracking_error": 1.0})
    assert np.abs(loop.run(0.3)).max(axis=0).tolist() == [40, 7]
    loop.controller.set_parameters({"limits.effort": 0})
    loop.run(2.5)
    assert loop.fault is None and loop.error() < 0.02


def test_the_rush_back_from_saturation_spoils_no_learning():
    free, clamped = (
        Loop("mba"),
        Loop("mba", parameters={"limits.effort": [40, 7], "limits.tracking_error": 1.0}),
    )
    free.run(3)
    clamped.run(0.3)
    assert clamped.error() > 0.3
    clamped.controller.set_parameters({"limits.effort": 0})
    clamped.run(2.7)
    assert clamped.error(1) < free.error(2)


def test_the_torque_rate_holds_through_steps_swaps_models_and_gaps():
    loop = Loop("feedforward", "axis", {"limits.torque_rate": 1000})
    loop.run(0.2)
    loop.controller.update_model(inertia_model(loop.robot, 1.0))
    loop.run(0.1)
    loop.controller.set_law("mba")
    loop.run(0.02, lambda *state: None)
    loop.path.start += 0.3
    loop.run(0.03)
    loop.controller.reset()
    loop.run(0.3)
    assert np.abs(np.diff(loop.torques, axis=0)).max() == pytest.approx(1.0)


def raises(_):
    raise ZeroDivisionError("broken")


@pytest.mark.parametrize(
    "damage",
    [
        lambda law: setattr(law, "torque", raises),
        lambda law: setattr(law, "adapt", raises),
        lambda law: law.p.fill(np.nan),
    ],
    ids=["torque raises", "adapt raises", "not finite"],
)
def test_a_failing_law_gives_way_to_feedback_that_still_carries_the_load(damage):
    loop = Loop("composite", "axis", path=REST, plant={"plant.coulomb": 0})
    loop.run(3.5)
    damage(loop.controller.law)
    loop.run(0.7)
    assert loop.fault == "law_error" and "plain feedback" in loop.controller.events[-1]
    assert np.isfinite(loop.controller.law.p).all()
    assert loop.error(0.7) < 0.1 * 2 * 9.81 * 0.25 / 82  # A tenth of what PD alone would sag.


def test_too_much_integral_gain_is_lowered_and_the_law_carries_on():
    loop = Loop("pid", parameters={"pid.integral_gain": 120})
    loop.run(4.0)
    assert loop.fault is None and loop.error() < 0.05
    assert "ringing" in loop.controller.events[0]


def test_a_law_that_oscillates_at_any_gain_gives_way_to_feedback_as_good_as_pid():
    loop, pid = Loop("pd"), Loop("pid")
    law, limit = loop.controller.law, loop.robot.effort_limit
    law.torque = lambda t, usual=law.torque: usual(t) + 0.4 * limit * np.sin(150 * t.time)
    loop.run(4.0)
    pid.run(4.0)
    assert loop.fault == "oscillation" and loop.error(1.0) < 1.1 * pid.error(1.0)
    loop.controller.set_law("pid")
    loop.run(0.5)
    assert loop.fault is None


def test_a_law_that_pushes_the_wrong_way_gives_way():
    loop = Loop("pid", path=REST)
    loop.run(0.1)
    loop.controller.law.integral_gain *= -0.05
    loop.controller.law.integral += 20
    loop.run(4.0)
    assert loop.fault == "growing_error" and loop.error(0.2) < 0.05


def test_feedback_that_is_too_stiff_for_a_light_joint_backs_off():
    loop = Loop(
        "pd",
        chain("revolute", mass=0.1),
        {"damping": 64},
        plant={"plant.rotor_inertia": 0, "plant.coulomb": 0},
    )
    assert np.abs(loop.run(4.0)[-300:]).max() < 1
    assert any("halved the damping" in event for event in loop.controller.events)


@pytest.mark.parametrize("law", ["pid", "mba", "composite", "wn_plus", "nn"])
def test_being_held_winds_nothing_up(law):
    loop = Loop(law, path=REST)
    loop.run(0.2)
    loop.plant.set_parameters({"plant.coulomb": 1e3})
    loop.path.start += 0.02
    assert np.abs(loop.run(2.0)[-1]).max() < 30
    assert loop.controller.status().held
    loop.plant.set_parameters({"plant.coulomb": [8.45, 2.35]})
    loop.run(1.0)
    assert loop.fault is None and np.max(loop.errors[-1000:]) < 0.02 and not loop.controller.status().held


def test_gravity_is_supported_from_the_first_command_and_after_a_reset():
    robot, stretched = load_robot("arm6"), np.array([0, 1.5, -1.5, 0, 0, 0])
    controller = Controller(robot, "pid")
    weight = robot.dynamics().gravity
    np.testing.assert_allclose(controller.step(0.0, stretched, still(stretched)), weight(stretched))
    for step in range(1, 2000):
        controller.step(step / 1000, stretched - step / 4000, still(stretched))
    controller.reset()
    np.testing.assert_allclose(
        controller.step(2.0, stretched - 0.5, still(stretched - 0.5)), weight(stretched - 0.5)
    )


def test_a_model_that_makes_tracking_worse_is_rolled_back():
    loop = Loop("feedforward", "axis")
    good = inertia_model(loop.robot, 0.3)
    loop.controller.update_model(good)
    loop.run(4.0)
    loop.controller.update_model(inertia_model(loop.robot, -5.0))
    loop.run(3.0)
    assert loop.controller.model() is good and loop.controller.status().rollbacks == 1


def test_a_model_for_another_robot_is_refused():
    controller = Controller(load_robot("scara"), "feedforward")
    with pytest.raises(ModelError, match="joint1, joint2"):
        controller.update_model(inertia_model(load_robot("axis"), 1.0))
    assert controller.model() is None


@pytest.mark.parametrize(
    "given", [{}, {"mode": "feedforward"}, {"mode": "feedforward", "plant.reading_gain": 0.0}]
)
def test_an_arm_that_saturates_stops_before_it_strays_far(given):
    def run(limits):
        path = {"rate": 250, "trajectory.amplitude": 0.5, "trajectory.frequency": 0.5}
        return simulate(
            Scenario("scara", "composite", 4, path | given | limits, ((2.5, {"plant.viscous": [8, 150]}),))
        )

    stopped, allowed = run({}), run({"limits.tracking_error": 3.0})
    assert stopped.fault.kind == "tracking_error_limit" and "joint2 strayed" in stopped.fault.message
    error = np.abs(stopped.position - stopped.reference)[stopped.time <= stopped.fault.time].max()
    assert error < np.abs(allowed.position - allowed.reference).max() * 0.6 and allowed.fault is None


def test_a_step_of_the_reference_saturates_and_stops_nothing():
    loop = Loop("pd", parameters={"limits.effort": [20, 4]}, path=REST)
    loop.run(0.5)
    loop.path.start += 0.3
    assert (np.abs(loop.run(2.0)) == [20, 4]).any(axis=1).sum() > 200 and loop.fault is None


def test_a_new_monitor_needs_only_its_class_and_its_name_in_the_list(monkeypatch):
    class Curfew(Monitor):
        def check(self, signals):
            return Verdict(Fault("curfew", "it is late", True)) if signals.tracking.time > 0.5 else OK

    monkeypatch.setattr(monitors, "MONITORS", (*monitors.MONITORS, Curfew))
    for name in MODES:
        rig = Rig(*assemble(load_robot("scara"), {"mode": name, "rate": 250}))
        rig.step(0.1)
        rig.mode.follow(0, [3.0], [[1.0, 1.0]])
        rig.step(1.5)
        assert rig.mode.fault.kind == "curfew" and np.abs(rig.plant.velocity).max() < 0.02
