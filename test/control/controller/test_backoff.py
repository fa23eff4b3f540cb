"""Arms that differ from their description in ways that make the default gains ring."""

import numpy as np
from loop_support import Loop
from urdf_support import chain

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
    loop.run(4.0)
    assert loop.fault is None and (np.abs(loop.torques[-1000:]) < 0.5 * loop.robot.effort_limit).all()
    assert any("lowered the bandwidth" in event for event in loop.controller.events)
    loop.controller.set_parameters({"bandwidth": 12.0})
    assert loop.controller.tuning.bandwidth == 12.0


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
