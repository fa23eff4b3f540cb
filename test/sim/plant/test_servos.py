"""The position servos, against what their settings imply for one axis."""

import numpy as np
import pytest

from robodyn_control import load_robot
from robodyn_control.errors import ParameterError
from robodyn_sim.plant import Plant

AXIS = load_robot("axis")
SMOOTH = {"plant.viscous": 0, "plant.coulomb": 0}
WEIGHT = 2 * 9.81 * 0.25


def follow(given, targets, robot=AXIS):
    plant = Plant(robot, given)
    for target in targets:
        plant.command_position(np.ravel(target))
        plant.step()
    return plant


@pytest.mark.parametrize(("feedforward", "loop"), [(0, 1 / 25), (1, 0)])
def test_the_industrial_servo_lags_by_its_delay_half_its_filter_and_its_loop(feedforward, loop):
    plant = follow({"plant.servo_feedforward": feedforward}, 0.5 * np.arange(1000) / 1e3)
    assert 1 - plant.position[0] / 0.5 == pytest.approx(0.012 + 0.04 / 2 + loop, abs=0.005)


@pytest.mark.parametrize(("kind", "gain"), [("industrial", np.inf), ("compliant", 8), ("soft", 5)])
def test_a_payload_sags_by_its_weight_over_the_stiffness(kind, gain):
    plant = follow(SMOOTH | {"plant.servo": kind}, np.zeros(1500))
    count = 2 * np.pi / plant.parameters["plant.encoder_counts"]
    assert plant.position[0] == pytest.approx(WEIGHT / (gain * AXIS.effort_limit[0]), abs=count + 1e-4)


def test_only_the_soft_servo_leaves_the_links_weight_unsupported():
    robot, bare = load_robot("arm6"), {"plant.payload_mass": 0, "plant.coulomb": 0}
    compliant, soft = (
        np.abs(follow(bare | {"plant.servo": kind}, [robot.home] * 500, robot).position - robot.home).max()
        for kind in ("compliant", "soft")
    )
    assert compliant < 1e-4 and soft > 0.01


def test_a_servo_holds_its_last_target_and_a_torque_takes_over():
    plant = follow({}, [0.1])
    for _ in range(800):
        plant.step()
    assert not plant.braked and plant.position[0] == pytest.approx(0.1, abs=1e-3)
    for _ in range(2):
        plant.command([1.0])
        plant.step()
    assert plant.torque[0] == 1


def test_actuators_need_a_file_that_has_them():
    with pytest.raises(ParameterError, match="position actuator"):
        Plant(AXIS, {"plant.servo": "actuators"})
