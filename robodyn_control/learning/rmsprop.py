"""Back-propagation and RMSprop for the MLP, in float32 buffers that are allocated once."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from robodyn_control.arrays import Matrix, Vector

UNITS = 100
BATCH = 200
"""The paper's, as is the number of units in each hidden layer."""
SMOOTHING = 0.9
EPSILON = 1e-8
"""RMSprop's usual values: the decay of the mean squared gradient, and the guard against a zero."""


def random_layers(joints: int, rng: np.random.Generator, units: int = UNITS) -> list[Matrix]:
    """Glorot's uniform weights and zero biases, as [W b] for each layer."""
    layers = []
    for inputs, outputs in pairwise((3 * joints, units, units, joints)):
        bound = np.sqrt(6 / (inputs + outputs))
        layers.append(np.c_[rng.uniform(-bound, bound, (outputs, inputs)), np.zeros(outputs)])
    return layers


def table(inputs: Matrix, outputs: Matrix) -> Matrix:
    """Standardised examples as the rows that ``RmsProp.step`` takes: inputs, a one, outputs."""
    return np.hstack((inputs, np.ones((len(inputs), 1)), outputs), dtype=np.float32)


class RmsProp:
    """Lowers the mean squared error of its own copy of ``layers``.

    m <- 0.9 m + 0.1 g^2,  w <- w - rate (g / sqrt(m) + decay w)
    """

    def __init__(
        self,
        layers: Sequence[Matrix],
        trainable: Sequence[Matrix] | None = None,
        decaying: Sequence[Matrix] | None = None,
    ) -> None:
        """Both masks have the shapes of ``layers``, and are 0 where a weight must not change, or decay."""
        self.weights = flat(layers)
        self._decaying = np.ones_like(self.weights) if decaying is None else flat(decaying)
        self._trainable = None if trainable is None else flat(trainable)
        self.gradient, self._squares, self._change = np.zeros((3, len(self.weights)), np.float32)
        self.layers = _views(self.weights, layers)
        self._gradients = _views(self.gradient, layers)
        # One column for each example. The last row of a hidden layer stays 1, and carries the next bias.
        self._hidden = [np.ones((len(layer) + 1, BATCH), np.float32) for layer in layers[:2]]
        self._errors = [np.empty((len(layer), BATCH), np.float32) for layer in layers]
        self._zeros = [np.zeros_like(error) for error in self._errors[:2]]

    def differentiate(self, rows: Matrix) -> None:
        """Set ``gradient`` to that of the mean squared error on one batch of a ``table``."""
        w1, w2, w3 = self.layers
        g1, g2, g3 = self._gradients
        h1, h2 = self._hidden
        e1, e2, e3 = self._errors
        zero1, zero2 = self._zeros
        x, y = rows[:, : w1.shape[1]], rows[:, w1.shape[1] :]
        np.maximum(np.matmul(w1, x.T, out=e1), zero1, out=h1[:-1])
        np.maximum(np.matmul(w2, h1, out=e2), zero2, out=h2[:-1])
        np.matmul(w3, h2, out=e3)
        e3 -= y.T
        e3 *= 2 / e3.size
        np.matmul(e3, h2.T, out=g3)
        np.matmul(w3[:, :-1].T, e3, out=e2)
        e2 *= h2[:-1] > 0
        np.matmul(e2, h1.T, out=g2)
        np.matmul(w2[:, :-1].T, e2, out=e1)
        e1 *= h1[:-1] > 0
        np.matmul(e1, x, out=g1)

    def step(self, rows: Matrix, rate: float, decay: float = 0.0) -> None:
        self.differentiate(rows)
        squares, change = self._squares, self._change
        np.square(self.gradient, out=change)
        change += EPSILON**2  # Also keeps a dead unit's mean square from becoming a slow subnormal.
        change *= 1 - SMOOTHING
        squares *= SMOOTHING
        squares += change
        np.divide(self.gradient, np.sqrt(squares, out=change), out=change)
        if decay:
            change += decay * self._decaying * self.weights
        if self._trainable is not None:
            change *= self._trainable
        change *= rate
        self.weights -= change


def flat(layers: Sequence[Matrix]) -> Vector:
    return np.concatenate([layer.ravel() for layer in layers], dtype=np.float32)


def _views(vector: Vector, like: Sequence[Matrix]) -> list[Matrix]:
    parts = np.split(vector, np.cumsum([layer.size for layer in like])[:-1])
    return [part.reshape(layer.shape) for part, layer in zip(parts, like, strict=True)]
