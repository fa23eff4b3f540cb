import numpy as np
from numpy.testing import assert_allclose

from robodyn_control import load_robot
from robodyn_control.nodes.common.handover import CommandGate, stopping_points


def driving():
    gate = CommandGate(0.05)
    gate.record_status(active=False)
    gate.record_status(active=True)
    assert not gate.update(0.0) and gate.waiting, "no command has come yet"
    gate.record_command(0.0)
    assert gate.update(0.0)
    return gate


def test_a_pause_closes_the_gate_until_the_next_activation():
    gate = driving()
    assert gate.update(0.049)
    assert not gate.update(0.06) and "60 ms" in gate.reason
    gate.record_command(1.0)
    gate.record_status(active=True)
    assert not gate.update(1.0) and gate.stale
    gate.record_status(active=False)
    gate.record_status(active=True)
    assert gate.update(1.0) and not gate.stale


def test_deactivation_hands_over_while_commands_still_come():
    gate = driving()
    gate.record_status(active=False)
    assert not gate.update(0.001) and "deactivated" in gate.reason
    gate.record_status(active=True)
    assert gate.update(0.002)


def test_a_controller_that_was_active_before_the_watchdog_is_shut_out():
    gate = CommandGate(0.05)
    gate.record_status(active=True)
    gate.record_command(0.0)
    assert not gate.update(0.0) and gate.stale


def test_the_stop_starts_at_the_measured_state_and_ends_carrying_the_weight():
    robot = load_robot("arm6")
    velocity = np.array([1, -1, 0.5, np.nan, 0, 0])
    stop = stopping_points(robot, robot.home, velocity, gravity=True)
    assert_allclose([stop.position[0], stop.velocity[0]], [robot.home, np.nan_to_num(velocity)])
    assert not stop.velocity[-1].any()
    assert_allclose(stop.effort[-1], robot.dynamics().gravity(stop.position[-1]), atol=1e-9)
    assert not stopping_points(robot, robot.home, velocity, gravity=False).effort[-1].any()
