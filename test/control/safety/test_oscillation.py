"""A loop that rings gets lower gains, and keeps them. A vibration from outside leaves them as they were."""

import numpy as np
import pytest
from loop_support import Loop, still
from stock_support import StockLoop
from urdf_support import chain

from robodyn_control import Controller, load_robot
from robodyn_sim.plant import default_parameters

WANDER = {"trajectory.kind": "wander"}


def ripple(loop, cycles=300):
    """The largest step of the torque from one cycle to the next, as a share of the limit."""
    return (np.abs(np.diff(loop.torques[-cycles:], axis=0)) / loop.robot.effort_limit).max()


def test_composite_finds_a_delay_that_it_was_not_told():
    loop = Loop("composite", plant={"plant.delay_cycles": 9}, path=WANDER)
    loop.run(7.0)
    assert loop.fault is None and loop.error(1.0) < 2e-3
    assert 0.005 < loop.controller.status().learnt["latency"] <= 0.009


def test_a_long_delay_lowers_the_bandwidth_until_a_new_delay_is_set():
    loop = Loop("pid", plant={"plant.delay_cycles": 25}, path=WANDER)
    loop.run(6.0)
    assert loop.fault is None and (np.abs(loop.torques[-3000:]) < 0.5 * loop.robot.effort_limit).all()
    assert not any("restored" in event for event in loop.controller.events)
    assert loop.controller.status().backed_off["bandwidth"] < 40
    loop.controller.set_parameters({"bandwidth": 12.0})
    assert loop.controller.tuning.bandwidth == 12.0 and not loop.controller.status().backed_off


def test_a_direct_drive_works_with_gains_for_rotors_that_it_lacks():
    direct = {
        "plant.rotor_inertia": 0.002,
        "plant.coulomb": 0.05,
        "plant.viscous": 0.1,
        "plant.payload_mass": 0.02,
    }
    loop = Loop("composite", chain(*["revolute"] * 3, mass=0.5), {"inertia": 0.4}, direct, WANDER)
    loop.run(3.0)
    assert loop.controller.events, "the default gains should be too high for this arm"
    assert loop.fault is None and loop.error() < 1e-3 and ripple(loop) < 0.05


def test_a_light_motor_that_rings_on_its_gear_is_not_taken_for_a_vibration():
    real = default_parameters(load_robot("arm6"), {"plant.preset": "realistic"})
    light = {"plant.preset": "realistic", "plant.rotor_inertia": np.divide(real["plant.rotor_inertia"], 4)}
    loop = Loop("composite", "arm6", {"gear_stiffness": real["plant.stiffness"]}, light, WANDER)
    loop.run(6.0)
    assert loop.fault is None and loop.controller.status().backed_off
    assert not any("restored" in event for event in loop.controller.events)


def test_knocks_and_cogging_lower_no_gain():
    loop = Loop("pid", plant={"plant.ripple": [2.0, 0.5], "plant.ripple_periods": 60}, path=WANDER)
    for force in (60, -60, 60):
        loop.plant.set_parameters({"plant.push": [force, force, 0]})
        loop.run(0.03)
        loop.plant.set_parameters({"plant.push": [0, 0, 0]})
        loop.run(0.8)
    assert not loop.controller.events


def test_a_stop_ends_its_own_ringing():
    loop = Loop(
        "pid", parameters={"bandwidth": 120, "limits.velocity": 2.5}, plant={"plant.delay_cycles": 40}
    )
    loop.run(3.5)
    assert loop.fault == "velocity_limit"
    assert (np.abs(loop.torques[-500:]) < 0.5 * loop.robot.effort_limit).all()


def shaking(loop, hertz, share):
    return lambda: share * loop.robot.effort_limit * np.sin(2 * np.pi * hertz * loop.plant.time)


@pytest.mark.parametrize(
    ("law", "hertz", "share", "seconds"),
    [
        ("composite", 10, 0.5, 2),
        ("pid", 5, 0.25, 2),
        ("pid", 25, 0.5, 1),
        ("mba", 10, 0.7, 2),
        ("pid", 12, 0.6, 0.45),
    ],
)
def test_after_a_vibration_from_outside_the_arm_is_as_stiff_as_before(law, hertz, share, seconds):
    loop = Loop(law, path={"trajectory.kind": "none"})

    def travel():
        loop.run(0.3, push=lambda: 0.1 * loop.robot.effort_limit)
        return np.ptp(loop.errors[-300:], axis=0).max()

    before = travel()
    loop.run(1.0)
    loop.run(seconds, push=shaking(loop, hertz, share))
    loop.run(3.0)
    assert any("ringing" in event for event in loop.controller.events), "it should be strong enough to show"
    assert travel() < 1.5 * before and loop.fault is None and not loop.controller.status().backed_off
    assert not any("latency" in event or "delay" in event for event in loop.controller.events)


def test_a_lasting_vibration_is_met_with_the_full_gains_and_named_once():
    loop = Loop("pid", path={"trajectory.kind": "none"})
    loop.run(2.0, push=shaking(loop, 10, 0.5))
    told = list(loop.controller.events)
    loop.run(4.0, push=shaking(loop, 10, 0.5))
    assert "shakes the arm at 10 Hz" in told[-1] and list(loop.controller.events) == told
    assert not loop.controller.status().backed_off


def test_behind_a_stock_controller_the_effort_returns_once_a_vibration_ends():
    loop = StockLoop("composite").swing(12)
    loop.run(3.0)
    before = loop.run(2.0)
    for _ in range(250):
        loop.plant.set_parameters(
            {"plant.push": 150 * np.sin(2 * np.pi * 6 * loop.plant.time) * np.array([1, 1, 0])}
        )
        loop.run(0.004)
    assert loop.fault == "oscillation"
    loop.plant.set_parameters({"plant.push": np.zeros(3)})
    loop.run(4.0)
    assert loop.fault is None and loop.run(2.0) < 1.5 * before


def test_with_the_back_off_turned_off_no_gain_changes():
    loop = Loop("pid", parameters={"backoff": False}, plant={"plant.delay_cycles": 25}, path=WANDER)
    loop.run(3.0)
    assert loop.fault and not loop.controller.status().backed_off


@pytest.mark.parametrize(
    ("share", "oscillates"),
    [
        (lambda t: 0.3 * np.sin(2 * np.pi * 10 * t), True),
        (lambda t: 0.3 * np.random.default_rng(round(1e3 * t)).normal(), True),
        (lambda t: 1.5 * t - 0.6 + 0.3 * np.sin(2 * np.pi * 30 * t), True),
        (lambda t: 1.5 * t - 0.6 + 0.14 * np.sign(np.sin(2 * np.pi * 100 * t)), False),
    ],
    ids=["a swing", "noise", "a swing on a rise", "a rough rise"],
)
def test_only_a_wide_swing_of_a_laws_own_torque_is_a_fault(share, oscillates):
    controller, rest = Controller(load_robot("scara"), "pd"), still([0, 0])
    controller.law.torque = lambda tracking: share(tracking.time) * controller.robot.effort_limit
    for time in np.arange(0, 0.8, 0.001):
        controller.step(time, rest.position, rest)
    assert (controller.fault and controller.fault.kind) == ("oscillation" if oscillates else None)


def test_a_vibration_that_swells_and_fades_leaves_the_gains_as_they_were():
    loop = Loop("pid", parameters={"rate": 500}, plant={"rate": 500}, path={"trajectory.kind": "none"})
    loop.run(1.0)
    loop.run(5.0, push=lambda: shaking(loop, 10, 0.3)() + shaking(loop, 11.3, 0.3)())
    assert loop.controller.events and loop.error(5.0) < 0.1
    loop.run(3.0)
    assert loop.fault is None and not loop.controller.status().backed_off
