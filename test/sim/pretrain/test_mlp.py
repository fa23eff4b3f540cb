import numpy as np
import pytest

from robodyn_control import load_robot
from robodyn_sim.plant import default_parameters
from robodyn_sim.pretrain.mlp import pretrain_mlp


def test_the_network_learns_the_unloaded_arm_without_its_gravity():
    robot, shares = load_robot("axis"), []
    model = pretrain_mlp("axis", seconds=15, progress=shares.append)
    plant = default_parameters(robot)
    q, v, a = np.array([[0.5, -0.5], [1.5, -1.5], [3.0, -3.0]])[:, :, None]
    inertia = robot.dynamics().inertia(np.zeros(1))[0] + robot.rotor_inertia
    expected = inertia * a + plant["plant.viscous"] * v + plant["plant.coulomb"] * np.sign(v)
    np.testing.assert_allclose(model.predict(q, v, a), expected, rtol=0.2)
    assert not model.includes_gravity and sum(shares) == pytest.approx(1)
