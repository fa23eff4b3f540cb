import numpy as np
import pytest

from robodyn_control import load_robot
from robodyn_sim.plant import Plant

FREE = {"plant.coulomb": 0, "plant.viscous": 0, "plant.payload_mass": 0}


def run(plant, torque, seconds):
    for _ in range(round(seconds / plant.period)):
        plant.command(torque)
        plant.step()


def lever(robot):
    """How the SCARA's tip moves with each joint, by finite differences."""
    tip, q = robot.dynamics().tip_position, np.array([0.3, 1.2])
    return q, np.array([(tip(q + 1e-6 * unit) - tip(q - 1e-6 * unit)) / 2e-6 for unit in np.eye(2)])


def test_a_push_is_balanced_by_the_torque_that_virtual_work_gives():
    robot = load_robot("scara")
    q, rows = lever(robot)
    push = np.array([20.0, -30.0, 5.0])
    balanced, loose = (Plant(robot, FREE | {"plant.start": q, "plant.push": push}) for _ in range(2))
    run(balanced, -rows @ push, 0.2)
    run(loose, np.zeros(2), 0.2)
    assert np.abs(balanced.position - q).max() < 1e-6 < 0.01 < np.abs(loose.position - q).max()


def test_a_push_rises_and_falls_evenly():
    plant = Plant(load_robot("scara"), {"plant.push_rise": 0.2})
    plant.set_parameters({"plant.push": [0, 0, 40]})
    run(plant, np.zeros(2), 0.101)
    assert plant.external_force == pytest.approx([0, 0, 20])
    plant.set_parameters({"plant.push": [0, 0, 0]})
    run(plant, np.zeros(2), 0.101)
    assert plant.external_force == pytest.approx([0, 0, 10.1])


def test_the_wall_yields_by_hookes_law_and_never_pulls():
    robot = load_robot("scara")
    q, rows = lever(robot)
    tip, normal = robot.dynamics().tip_position, np.array([0.6, 0.8, 0.0])
    wall = {"plant.wall_point": tip(q), "plant.wall_normal": 5 * normal, "plant.wall_stiffness": 1e5}
    plant = Plant(robot, FREE | wall | {"plant.start": q, "plant.viscous": [60, 20]})
    run(plant, rows @ (-50 * normal), 1.0)
    assert normal @ (tip(q) - tip(plant.position)) == pytest.approx(50 / 1e5, rel=0.02)
    run(plant, rows @ (50 * normal), 0.1)
    assert not plant.external_force.any()
