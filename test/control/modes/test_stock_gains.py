"""The gains that the stock controller is given."""

import numpy as np
import pytest
from urdf_support import chain

from robodyn_control import load_robot
from robodyn_control.nodes.launching.configuration import pid_gains
from robodyn_control.tuning import layered
from robodyn_sim.plant import PARAMETERS, default_parameters
from robodyn_sim.plant.engine import loaded_body


def growth(gains, inertia):
    """The largest real part of the frictionless loop's poles."""
    joints = len(inertia)
    loop = np.eye(3 * joints, k=joints)
    loop[-joints:] = -np.hstack([np.linalg.inv(inertia) * gains[name] for name in "ipd"])
    return np.linalg.eigvals(loop).real.max()


def test_they_are_stable_on_an_arm_whose_joints_are_tightly_coupled(tmp_path):
    (tmp_path / "arm.urdf").write_text(chain(*["revolute"] * 6))
    (tmp_path / "arm.yaml").write_text("urdf: arm.urdf\nrotor_inertia: 0\n")
    robot = load_robot(tmp_path / "arm.yaml")
    gains = pid_gains(robot, {"rate": 500.0})
    for position in robot.random_positions(20, seed=5):
        assert growth(gains, robot.dynamics().inertia(position)) < 0


@pytest.mark.parametrize("name", ["scara", "arm6"])
def test_they_are_stable_under_a_heavy_payload_that_the_description_lacks(name):
    robot = load_robot(name)
    load = {"plant.payload_mass": 1.5 * default_parameters(robot)["plant.payload_mass"]}
    given = layered(PARAMETERS, robot, default_parameters(robot), load)
    body = loaded_body(robot, given, robot.home)
    inertias = [body.inertia(q) + np.diag(given["plant.rotor_inertia"]) for q in robot.random_positions(40)]
    assert max(growth(pid_gains(robot, {"rate": 500.0}), inertia) for inertia in inertias) < 0
