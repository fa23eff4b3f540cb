"""Hidden units that online training adds for Coulomb friction.

Friction changes its sign within a hundredth of a joint's range of speed, and gradient descent takes minutes
to grow so steep a step. So for each joint, one fixed unit in each hidden layer makes that step:

    h1 = relu(1 - qd / SLIDING_SPEED),  h2 = HEIGHT relu(2 - h1) = HEIGHT clip(1 + qd / SLIDING_SPEED, 0, 2)

Only its weight on that joint's torque is learnt. The network stays an ordinary ReLU network.
"""

from collections.abc import Sequence

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.models.drives import SLIDING_SPEED
from robodyn_control.models.mlp import Scaling, flat

HEIGHT = 4.0
"""Scales h2, so that its weight is learnt at about the pace of all the others together."""


def widened(layers: Sequence[Matrix]) -> list[Matrix]:
    """The same network, whose first units in each hidden layer are free, or are friction units already."""
    first, second, third = layers
    n = len(third)
    if np.array_equal(second[:n, :-1], -HEIGHT * np.eye(n, len(first))):
        return [first, second, third]
    return [np.pad(first, ((n, 0), (0, 0))), np.pad(second, (n, 0)), np.pad(third, ((0, 0), (n, 0)))]


def masks(layers: Sequence[Matrix]) -> tuple[Vector, Vector]:
    """Which weights may change, and which decay. Decay would hold a friction at two thirds of its value."""
    first, second, third = free = [np.ones_like(layer) for layer in layers]
    n = len(third)
    first[:n] = second[:n] = second[:, :n] = third[:, :n] = 0
    decaying, third[:, :n] = flat(free), np.eye(n)
    return flat(free), decaying


def install(layers: Sequence[Matrix], scaling: Scaling) -> None:
    """Write the fixed weights, for inputs with this scaling."""
    unit = np.arange(len(layers[2]))
    velocity = len(unit) + unit
    layers[0][unit, velocity] = -scaling.input_scale[velocity] / SLIDING_SPEED
    layers[0][unit, -1] = 1 - scaling.input_mean[velocity] / SLIDING_SPEED
    layers[1][unit, unit], layers[1][unit, -1] = -HEIGHT, 2 * HEIGHT
