"""The gains that the stock controller is given."""

import numpy as np
from urdf_support import chain

from robodyn_control import load_robot
from robodyn_control.hardware.configuration import pid_gains


def test_they_are_stable_on_an_arm_whose_joints_are_tightly_coupled(tmp_path):
    (tmp_path / "arm.urdf").write_text(chain(*["revolute"] * 6))
    (tmp_path / "arm.yaml").write_text("urdf: arm.urdf\nrotor_inertia: 0\n")
    robot = load_robot(tmp_path / "arm.yaml")
    gains = pid_gains(robot, {"rate": 500.0})
    for position in robot.random_positions(20, seed=5):
        inverse = np.linalg.inv(robot.dynamics().inertia(position))
        loop = np.eye(18, k=6)
        loop[12:] = -np.hstack([inverse * gains[name] for name in "ipd"])
        assert np.linalg.eigvals(loop).real.max() < 0
