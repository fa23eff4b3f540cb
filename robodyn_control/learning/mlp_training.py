"""Training the MLP: back-propagation with RMSprop, and the paper's offline recipe."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import LogError
from robodyn_control.learning.preprocess import FEWEST_EXAMPLES
from robodyn_control.models.coverage import Coverage
from robodyn_control.models.mlp import Mlp, Scaling, flat, forward, views

UNITS, BATCH, RATE, EPOCHS = 100, 200, 1e-4, 120
"""The paper's: units in each hidden layer, examples in a batch, the starting rate, and the most epochs."""
SMOOTHING, EPSILON = 0.9, 1e-8
"""RMSprop's usual values: the decay of the mean squared gradient, and the guard against a zero."""
VALIDATION_SHARE = 0.1
"""Of the examples, held out for early stopping when the caller gives no validation set."""
PATIENCE = 5
"""Epochs without a better validation loss, after which the rate is halved. Three halvings in vain end it."""


def random_layers(joints: int, rng: np.random.Generator, units: int = UNITS) -> list[Matrix]:
    """Glorot's uniform weights and zero biases, as [W b] for each layer."""
    return [
        np.c_[np.sqrt(6 / (inputs + outputs)) * rng.uniform(-1, 1, (outputs, inputs)), np.zeros(outputs)]
        for inputs, outputs in pairwise((3 * joints, units, units, joints))
    ]


def table(inputs: Matrix, outputs: Matrix) -> Matrix:
    """Standardised examples as the rows that ``RmsProp.step`` takes: inputs, a one, outputs."""
    return np.hstack((inputs, np.ones((len(inputs), 1)), outputs), dtype=np.float32)


class RmsProp:
    """Lowers the mean squared error of its own copy of ``layers``, in float32 buffers.

    m <- 0.9 m + 0.1 g^2,  w <- w - rate g / sqrt(m)
    """

    def __init__(self, layers: Sequence[Matrix]) -> None:
        self.weights = flat(layers).astype(np.float32)
        self.gradient, self._squares = np.zeros((2, len(self.weights)), np.float32)
        self.layers, self._gradients = views(self.weights, layers), views(self.gradient, layers)
        # One column for each example. The last row of a hidden layer stays 1, and carries the next bias.
        self._hidden = [np.ones((len(layer) + 1, BATCH), np.float32) for layer in layers[:2]]
        self._errors = [np.empty((len(layer), BATCH), np.float32) for layer in layers]
        self._zeros = [np.zeros_like(error) for error in self._errors[:2]]

    def step(self, rows: Matrix, rate: float | Vector) -> None:
        """On one batch of a ``table``, whose ``gradient`` it leaves. Each weight may have its own rate."""
        (w1, w2, w3), (g1, g2, g3) = self.layers, self._gradients
        (h1, h2), (e1, e2, e3), (zero1, zero2) = self._hidden, self._errors, self._zeros
        x, y = rows[:, : w1.shape[1]], rows[:, w1.shape[1] :]
        np.maximum(np.matmul(w1, x.T, out=e1), zero1, out=h1[:-1])
        np.maximum(np.matmul(w2, h1, out=e2), zero2, out=h2[:-1])
        np.multiply(w3 @ h2 - y.T, 2 / e3.size, out=e3)
        np.multiply(np.matmul(w3[:, :-1].T, e3, out=e2), h2[:-1] > 0, out=e2)
        np.multiply(np.matmul(w2[:, :-1].T, e2, out=e1), h1[:-1] > 0, out=e1)
        for error, inputs, gradient in ((e1, x, g1), (e2, h1.T, g2), (e3, h2.T, g3)):
            np.matmul(error, inputs, out=gradient)
        # EPSILON also keeps a dead unit's mean square from becoming a slow subnormal.
        self._squares += (1 - SMOOTHING) * (self.gradient**2 + EPSILON**2 - self._squares)
        self.weights -= rate * self.gradient / np.sqrt(self._squares)


def fit_mlp(
    joint_names: Sequence[str],
    training: Sequence[Matrix],
    validation: Sequence[Matrix] | None = None,
    *,
    seed: int = 0,
    epochs: int = EPOCHS,
    rate: float = RATE,
    continuous: Mask | None = None,
    progress: Callable[[float], None] | None = None,
) -> Mlp:
    """The 100-100 network with the lowest validation loss, by RMSprop on batches of 200.

    ``training`` and ``validation`` are each position, velocity, acceleration and torque, of shape
    (N, joints). With no ``validation``, a random tenth is set aside as in the paper; that score flatters,
    since neighbouring samples are nearly equal. ``progress`` is told the fraction that is done.
    """
    rng = np.random.default_rng(seed)
    joints = len(joint_names)
    rows = np.hstack(training)
    if len(rows) < FEWEST_EXAMPLES:
        raise LogError(f"the MLP needs at least {FEWEST_EXAMPLES} examples, and there are {len(rows)}")
    if validation is None or not len(validation[0]):
        held_out, rows = np.split(rng.permutation(rows), [round(VALIDATION_SHARE * len(rows))])
    else:
        held_out = np.hstack(validation)
    if not (np.isfinite(rows).all() and np.isfinite(held_out).all()):
        raise LogError("the MLP's examples hold values that are not finite")

    continuous = np.zeros(joints, bool) if continuous is None else continuous
    scaling = Scaling.of(rows[:, :-joints], rows[:, -joints:], continuous)
    inputs, held_inputs = scaling.inputs(rows[:, :-joints]), scaling.inputs(held_out[:, :-joints])
    examples = table(inputs, scaling.outputs(rows[:, -joints:]))
    held_outputs = scaling.outputs(held_out[:, -joints:])

    optimiser = RmsProp(random_layers(joints, rng))
    best, best_loss, stalled, epoch = optimiser.weights.copy(), np.inf, 0, 0
    while epoch < epochs and stalled <= 3 * PATIENCE:
        # The last batch is filled up from the first.
        for batch in np.resize(rng.permutation(len(rows)), (-(-len(rows) // BATCH), BATCH)):
            optimiser.step(examples.take(batch, axis=0), rate)
        held = forward(optimiser.layers, held_inputs.astype(np.float32))
        epoch, stalled = epoch + 1, stalled + 1
        if (loss := float(np.mean((held - held_outputs) ** 2))) < best_loss:
            best, best_loss, stalled = optimiser.weights.copy(), loss, 0
        elif stalled % PATIENCE == 0:
            rate /= 2
        if progress:
            progress(epoch / epochs)
    optimiser.weights[:] = best
    scores = {"validation_loss": best_loss, "epochs": epoch, "examples": len(rows)}
    return Mlp(list(joint_names), optimiser.layers, scaling, Coverage.of(inputs, held_inputs), scores=scores)
