import numpy as np
import pytest
from numpy.testing import assert_allclose

from robodyn_control import load_robot
from robodyn_sim.drives import SimulatedDrives

ARM = load_robot("arm6")


def run(drives, cycles, effort, position=None):
    for _ in range(cycles):
        drives.command(np.array(effort, float), position)
        drives.step()


@pytest.mark.parametrize("idle", [0.0, np.nan])
def test_the_brakes_stay_closed_until_a_controller_commands(idle):
    drives = SimulatedDrives(ARM, {"rate": 500})
    run(drives, 100, [idle] * 6)
    assert_allclose(drives.plant.position, ARM.home, atol=1e-9)
    run(drives, 50, [1, 0, 0, 0, 0, 0])
    assert np.abs(drives.plant.position - ARM.home).max() > 0.01


def test_the_velocity_follows_the_true_one_and_delay_is_left_to_the_chain():
    drives = SimulatedDrives(load_robot("scara"), {"rate": 500, "delay": 0.02})
    run(drives, 2, [60, 10])
    assert_allclose(drives.plant.torque, [60, 10])
    run(drives, 100, [60, 10])
    assert drives.plant.velocity[0] > 1
    assert_allclose(drives.velocity, drives.plant.velocity, atol=0.15)


def test_given_positions_the_drives_close_the_loop_and_add_the_effort():
    errors = []
    for effort in (np.full(6, np.nan), ARM.dynamics().gravity(ARM.home)):
        drives = SimulatedDrives(ARM, {"rate": 500, "plant.payload_mass": 0, "plant.coulomb": 0})
        run(drives, 500, effort, ARM.home)
        errors.append(np.abs(drives.position - ARM.home).max())
    assert 0.01 < errors[0] < 0.3 and errors[1] < 1e-3


def test_a_target_needs_no_effort_and_may_be_all_zeros():
    drives = SimulatedDrives(
        load_robot("scara"), {"rate": 500, "plant.start": [0.2, 0.2], "plant.coulomb": 0}
    )
    for target in (np.array([0.1, 0.3]), np.zeros(2)):
        for _ in range(600):
            drives.command(None, target)
            drives.step()
        assert_allclose(drives.position, target, atol=2e-3)


@pytest.mark.parametrize(("start", "braked"), [(0.01, False), (0.5, True)])
def test_a_first_target_of_zeros_is_taken_only_if_it_is_no_jump(start, braked):
    drives = SimulatedDrives(load_robot("scara"), {"rate": 500, "plant.start": start})
    run(drives, 5, [0, 0], np.zeros(2))
    assert drives.plant.braked == braked
