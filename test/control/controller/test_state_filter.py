"""Bad states, injected between the plant and the controller."""

import numpy as np
import pytest
from loop_support import Loop, once, still
from urdf_support import chain

from robodyn_control import Controller, Observation, Setpoint, load_robot
from robodyn_sim.plant.defaults import random_parameters

ONE_BAD_SAMPLE = {
    "nan": lambda t, q: (t, q * np.nan),
    "empty": lambda t, q: (t, []),
    "huge": lambda t, q: (t, q + 1e300),
    "spike": lambda t, q: (t, q + np.array([0.5, 0])),
    "small spike": lambda t, q: (t, q + np.array([0, 0.004])),
    "all zeros": lambda t, q: (t, 0 * q),
    "nan stamp": lambda t, q: (np.nan, q),
    "repeated stamp": lambda t, q: (t - 0.001, q),
    "late stamp": lambda t, q: (t - 0.2, q),
    "future stamp": lambda t, q: (t + 30, q),
}


def moving(law="mba", **arguments):
    loop = Loop(law, **arguments)
    loop.run(0.55)
    return loop


@pytest.mark.parametrize("change", ONE_BAD_SAMPLE.values(), ids=ONE_BAD_SAMPLE)
def test_one_bad_sample_gives_no_spike_teaches_nothing_and_stops_nothing(change):
    loop = moving()
    before, learnt = loop.torque, loop.controller.law.p.copy()
    np.testing.assert_array_equal(loop.run(0.001, once(change))[0], before)
    np.testing.assert_array_equal(loop.controller.law.p, learnt)
    assert np.abs(loop.run(0.05) - before).max() < 15
    assert loop.fault is None and loop.controller.status().skipped == 1


def test_a_second_publisher_of_zeros_changes_nothing():
    loop, clean = moving(), moving()

    def doubled(time, position):
        if round(1000 * time) % 100 == 0:
            loop.controller.step(time, [0, 0], still([0, 0]))
        return time, position

    loop.run(0.3, doubled)
    clean.run(0.3)
    np.testing.assert_allclose(loop.torques, clean.torques, atol=1e-6)


def test_a_short_gap_is_ridden_out():
    loop = moving("composite")
    loop.run(0.02, lambda *state: None)
    loop.run(1.5)
    assert loop.fault is None and loop.error() < 5e-3


@pytest.mark.parametrize("sense", [lambda t, q: (t, q * np.nan), lambda t, q: None], ids=["nan", "silence"])
def test_a_lasting_loss_stops_the_motion_until_reset(sense):
    loop = moving()
    loop.run(0.3, sense)
    loop.run(1.0)
    assert loop.fault == "state_timeout" and loop.stopped
    loop.controller.reset()
    assert loop.controller.observe(loop.plant.time, loop.plant.measure()) is Observation.RESTARTED
    assert loop.fault is None


def test_a_blind_controller_gives_only_gravity_support():
    loop = moving("pd", robot="arm6")
    weight = loop.robot.dynamics().gravity(loop.plant.position)
    load = loop.run(0.3, lambda t, q: (t, []))[-1] - weight
    # Nothing on the vertical axis, and no more than the payload's weight on the others.
    assert abs(load[0]) < 1e-9 and np.abs(load).max() < 8 * 9.81 * 1.0


def test_a_blind_controller_does_not_keep_an_integral_that_would_spin_the_arm():
    loop = Loop("pid")
    loop.run(2.1)
    assert abs(loop.torque[0]) > 20
    assert not loop.run(0.3, lambda t, q: (t, []))[-1].any()


def test_an_encoder_that_jumps_for_good_is_held_where_it_now_reads():
    loop = moving()
    start = loop.plant.position
    loop.run(1.0, lambda t, q: (t, q + np.array([0, 1.0])))
    assert loop.fault == "position_jump" and loop.stopped
    assert np.abs(loop.plant.position - start).max() < 0.3


def test_a_frozen_encoder_stops_the_motion():
    loop = moving()
    frozen = loop.plant.measure()[0]
    loop.run(0.2, lambda t, q: (t, [frozen, q[1]]))
    assert loop.fault == "frozen_encoder"
    assert np.abs(loop.run(0.5, lambda t, q: (t, [frozen, q[1]]))[-100:, 0]).max() < 5


def test_a_joint_whose_friction_is_learnt_may_stick_for_longer():
    plant, path = (
        random_parameters(load_robot("scara"), 132),
        {"trajectory.kind": "wander", "trajectory.seed": 132},
    )
    assert plant["plant.coulomb"][1] * plant["plant.stiction"][1] > 0.19 * load_robot("scara").effort_limit[1]
    loop = Loop("composite", plant=plant, path=path)
    loop.run(2.0)
    assert loop.fault is None
    frozen = loop.plant.measure()[1]
    loop.run(0.4, lambda t, q: (t, [q[0], frozen]))
    assert loop.fault == "frozen_encoder"


def test_an_encoder_is_not_frozen_while_the_reference_rests():
    controller = Controller(load_robot("scara"), "pid")
    for step in range(1500):
        controller.step(step / 1000, [0.05, 0.0], still([0, 0]))
    assert controller.fault is None


@pytest.mark.parametrize(
    "stamp", [lambda t: 0.0, lambda t: round(t * 1000) // 10 / 100], ids=["zero", "coarse"]
)
def test_repeated_stamps_are_counted_at_the_rate(stamp):
    loop, clean = Loop("mba"), Loop("mba")
    loop.run(1.0, lambda t, q: (stamp(t), q))
    clean.run(1.0)
    assert loop.controller.time == pytest.approx(1.0, abs=0.003)
    assert loop.fault is None and loop.error() < 1.1 * clean.error()
    assert "repeat their stamp" in loop.controller.events[0]


def test_a_clock_set_back_keeps_what_was_learnt_and_follows_on():
    loop = Loop("composite")
    loop.run(2.3, lambda t, q: (t + 30, q))
    loop.run(0.3, lambda t, q: (t - 2.3, q))
    assert loop.fault is None and loop.error(0.3) < 3e-3
    assert loop.controller.time == pytest.approx(0.299)


@pytest.mark.parametrize("report", [lambda v: v, lambda v: 0 * v, lambda v: v * np.nan, lambda v: []])
def test_any_reported_velocity_will_do(report):
    loop = Loop("composite")
    loop.run(2.0, lambda t, q: (t, q, report(loop.plant.velocity)))
    assert loop.fault is None and loop.error() < 2e-3


def test_a_wrapping_joint_makes_its_full_turn():
    robot = load_robot(chain("continuous"))
    wrapped, plain = Controller(robot, "pid"), Controller(robot, "pid")
    for step in range(2500):
        angle = 0.003 * step
        reference = Setpoint([angle + 0.001], [3.0], [0.0])
        torque = wrapped.step(step / 1000, [(angle + np.pi) % (2 * np.pi) - np.pi], reference)
        assert torque == pytest.approx(plain.step(step / 1000, [angle], reference))
    assert wrapped.position[0] == pytest.approx(7.497) and wrapped.fault is None


def test_a_reference_that_is_not_finite_stops_the_arm():
    loop = moving()
    assert np.isfinite(loop.controller.step(0.55, loop.plant.measure(), still([np.nan, 0]))).all()
    loop.run(1.0)
    assert loop.fault == "bad_reference" and loop.stopped
