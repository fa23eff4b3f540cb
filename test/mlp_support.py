"""A two-joint system with known dynamics, and small networks, for the tests of models and their users."""

import numpy as np

from robodyn_control.learning.mlp_training import random_layers
from robodyn_control.models import Mlp
from robodyn_control.models.coverage import Coverage
from robodyn_control.models.mlp import Scaling

NAMES = ["joint1", "joint2"]


def true_torque(q, v, a, coulomb=(6.0, 2.0)):
    return (2.0 + np.cos(q[..., ::-1])) * a + 1.5 * v + np.multiply(coulomb, np.tanh(v / 0.02))


def motion(time, frequency=(0.4, 0.7)):
    w = 2 * np.pi * np.array(frequency)
    angle = np.outer(time, w)
    return 0.6 * np.sin(angle), 0.6 * w * np.cos(angle), -0.6 * w**2 * np.sin(angle)


def random_mlp(names=NAMES, units=100, seed=0, continuous=None):
    """Untrained, with every bias and scale in use, and trusted about the origin."""
    rng, joints = np.random.default_rng(seed), len(names)
    layers = [layer + 0.05 * rng.normal(size=layer.shape) for layer in random_layers(joints, rng, units)]
    continuous = np.zeros(joints, bool) if continuous is None else np.array(continuous)
    scaling = Scaling(
        0.1 * rng.normal(size=3 * joints),
        rng.uniform(0.8, 1.25, 3 * joints),
        rng.normal(size=joints),
        rng.uniform(1, 3, joints),
        continuous,
    )
    return Mlp(names, layers, scaling, Coverage(np.zeros((1, 3 * joints)), 1.0))
