import numpy as np
import pytest
from urdf_support import chain

from robodyn_control import load_robot
from robodyn_control.errors import RobotError
from robodyn_sim.plant import Plant

FRICTIONLESS = {"plant.viscous": 0, "plant.coulomb": 0}


def drive(plant, torque, cycles):
    for _ in range(cycles):
        plant.command(torque(plant.time) if callable(torque) else torque)
        plant.step()


def test_the_loaded_scara_follows_its_lagrangian():
    sp = pytest.importorskip("sympy")
    from scipy.integrate import solve_ivp

    q, v = sp.symbols("q1:3"), sp.symbols("v1:3")

    def energy(mass, inertia, first, second, offset=0):
        """Of a body ``first`` along link 1, then ``second`` along the line ``offset`` from link 2."""
        x = first * sp.cos(q[0]) + second * sp.cos(q[0] + q[1] + offset)
        y = first * sp.sin(q[0]) + second * sp.sin(q[0] + q[1] + offset)
        speed = sp.Matrix([x, y]).jacobian(q) * sp.Matrix(v)
        return (mass * speed.dot(speed) + inertia * (v[0] + (v[1] if second else 0)) ** 2) / 2

    T = energy(9.78, 0.334 + 0.267, 0.136, 0) + energy(14, 0.04, 0.359, 0)
    T += energy(4.45, 0.063 + 0.0075, 0.359, 0.102) + energy(3, 0.015, 0.359, 0.26, -0.5)
    momentum = sp.Matrix([T]).jacobian(v).T
    inertia = sp.lambdify((q, v), momentum.jacobian(v))
    bias = sp.lambdify((q, v), momentum.jacobian(q) * sp.Matrix(v) - sp.Matrix([T]).jacobian(q).T)
    torque, viscous = np.array([12.0, -1.0]), np.array([5.3, 1.1])

    def slope(_, x):
        force = torque - viscous * x[2:] - bias(x[:2], x[2:]).ravel()
        return np.r_[x[2:], np.linalg.solve(inertia(x[:2], x[2:]), force)]

    plant = Plant(load_robot("scara"), {"plant.coulomb": 0})
    drive(plant, torque, 1001)
    expected = solve_ivp(slope, (0, 1), np.zeros(4), rtol=1e-10, atol=1e-12).y[:2, -1]
    assert np.abs(expected).min() > 0.5
    np.testing.assert_allclose(plant.position, expected, atol=2e-5)


def test_arm6_moves_as_in_mujoco():
    pytest.importorskip("mujoco")
    robot, given = load_robot("arm6"), {"plant.coulomb": 0}
    ours, theirs = Plant(robot, given), Plant(robot, given | {"plant.engine": "mujoco"})
    for plant in (ours, theirs):
        drive(plant, np.array([30.0, -60, -50, 4, -3, 2]), 500)
    assert np.abs(ours.position - robot.home).min() > 0.04
    np.testing.assert_allclose(ours.position, theirs.position, atol=3e-3)


def test_a_falling_arm_keeps_its_energy():
    import pinocchio as pin

    robot = load_robot("arm6")
    plant = Plant(robot, FRICTIONLESS | {"plant.payload_mass": 0, "plant.start": [0, 1, 0.3, 1, 1, 0]})
    body, rotor = robot.dynamics(), plant.parameters["plant.rotor_inertia"]
    kinetic, total = [], []
    for _ in range(30):
        q, v = plant.position, plant.velocity
        kinetic.append(v @ (body.inertia(q) + np.diag(rotor)) @ v / 2)
        total.append(kinetic[-1] + pin.computePotentialEnergy(body.model, body.data, q))
        drive(plant, np.zeros(6), 100)
    assert np.ptp(total) < 1e-3 * max(kinetic)


def test_friction_sticks_exactly_and_then_slides_as_newton_says():
    plant = Plant(load_robot("axis"), {"plant.payload_mass": 0, "plant.viscous": 0})
    drive(plant, [0.79], 200)
    assert plant.position[0] == 0
    drive(plant, [1.8], 501)
    assert plant.velocity[0] == pytest.approx(0.5 * (1.8 - 0.8) / (0.156 + 0.05))
    drive(plant, [0.0], 1000)
    assert plant.velocity[0] == 0


def test_torque_is_late_and_limited_and_the_encoder_counts():
    plant = Plant(load_robot("scara"), {"plant.delay_cycles": 3})
    drive(plant, [1e3, -1e3], 3)
    assert not plant.torque.any()
    drive(plant, [1e3, -1e3], 50)
    assert plant.torque.tolist() == [250, -40]
    counts = plant.measure() * 19200 / (2 * np.pi)
    np.testing.assert_allclose(counts, np.round(plant.position * 19200 / (2 * np.pi)))


def test_the_newest_of_the_late_torques_is_applied():
    late = {"plant.delay_cycles": 2, "plant.jitter_cycles": 2, "plant.longest_delay": 13}
    plant, sent = Plant(load_robot("axis"), late), []
    for cycle in range(2000):
        drive(plant, [cycle / 1e3], 1)
        sent.append(round(plant.torque[0] * 1e3))
    ages = (np.arange(2000) - sent)[20:]
    assert (np.diff(sent) >= 0).all()
    assert ages.min() == 2 and 3 < ages.mean() < 4.5


def test_brakes_hold_before_the_first_torque_and_after_the_last():
    plant = Plant(load_robot("arm6"), {"plant.start": [0, 1.5, -1.5, 0, 0, 0]})
    for _ in range(100):
        plant.step()
    assert plant.position[1] == pytest.approx(1.5, abs=1e-6)
    drive(plant, [100.0, 0, 0, 0, 0, 0], 50)
    for _ in range(400):
        plant.step()
    assert plant.braked and not plant.velocity.any()


def test_a_payload_can_be_added_while_it_runs():
    plant = Plant(load_robot("axis"), FRICTIONLESS | {"plant.payload_mass": 0, "plant.payload_inertia": 0})
    drive(plant, [0.0], 10)
    plant.set_parameters({"plant.payload_mass": 2})
    drive(plant, [0.0], 10)
    assert plant.velocity[0] == pytest.approx(0.01 * 2 * 9.81 * 0.25 / (0.206 + 2 * 0.25**2), rel=1e-3)


def test_an_elastic_joint_twists_by_its_load_over_its_stiffness():
    plant = Plant(load_robot("axis"), {"plant.stiffness": 500, "plant.encoder_counts": 0})
    drive(plant, [-4.905], 500)
    assert (plant.position - plant.measure())[0] == pytest.approx(2 * 9.81 * 0.25 / 500, rel=1e-2)


def test_an_arm_without_inertias_is_refused():
    with pytest.raises(RobotError, match="none for l1, l2"):
        Plant(load_robot(chain("revolute", "revolute", mass=None)))


def test_a_servo_holds_its_last_target_until_a_torque_comes():
    plant = Plant(load_robot("axis"))
    plant.command_position([0.2])
    for _ in range(800):
        plant.step()
    assert plant.position == pytest.approx([0.2], abs=2e-3) and not plant.braked
    drive(plant, [0.0], 300)
    assert plant.position[0] > 0.5
