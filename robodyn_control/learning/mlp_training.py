"""Offline training of the MLP, by the paper's recipe."""

from collections.abc import Callable, Sequence

import numpy as np

from robodyn_control.arrays import Mask, Matrix
from robodyn_control.errors import LogError
from robodyn_control.learning.preprocess import FEWEST_EXAMPLES
from robodyn_control.learning.rmsprop import BATCH, RmsProp, random_layers, table
from robodyn_control.models.base import chunks
from robodyn_control.models.coverage import Coverage
from robodyn_control.models.mlp import Mlp, Scaling, forward

RATE = 1e-4
EPOCHS = 120
"""The paper's, as is the starting rate."""
VALIDATION_SHARE = 0.1
"""Of the examples, held out for early stopping when the caller gives no validation set."""
PATIENCE = 5
"""Epochs without a better validation loss, after which the rate is halved. Three halvings in vain end it."""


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
        held = np.vstack(
            [forward(optimiser.layers, *part) for part in chunks(held_inputs.astype(np.float32))]
        )
        epoch, stalled = epoch + 1, stalled + 1
        if (loss := float(np.mean((held - held_outputs) ** 2))) < best_loss:
            best, best_loss, stalled = optimiser.weights.copy(), loss, 0
        elif stalled % PATIENCE == 0:
            rate /= 2
        if progress:
            progress(epoch / epochs)
    optimiser.weights[:] = best
    model = Mlp(joint_names, optimiser.layers, scaling, Coverage.of(inputs, held_inputs))
    model.scores = {"validation_loss": best_loss, "epochs": epoch, "examples": len(rows)}
    return model
