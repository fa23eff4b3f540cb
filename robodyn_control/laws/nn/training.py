"""Offline training of a perceptron: Levenberg-Marquardt, and pruning to a given connectivity."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.laws.nn.perceptron import Perceptron

_DECAY = 1e-5
"""Weight decay: the cost of a squared weight, beside the mean squared error. It tames extrapolation."""
_PRUNING_ROUNDS = 3
"""Saliency holds only for small changes, so the network is retrained between smaller cuts."""


@dataclass(frozen=True)
class Structure:
    """The neurons of each hidden layer, and the share of connections into each layer, the output's last."""

    neurons: tuple[int, ...]
    connectivity: tuple[float, ...]
    seed: int = 0
    """Of the first weights."""


def build(structure: Structure, x: Matrix, y: Matrix, steps: int = 40) -> Perceptron:
    """Train a dense network on rows of scaled inputs and outputs, then prune and retrain it in rounds."""
    random = np.random.default_rng(structure.seed)
    sizes = [x.shape[1], *structure.neurons, y.shape[1]]
    weights = [random.normal(0, 0.5 * before**-0.5, (size, before + 1)) for before, size in pairwise(sizes)]
    perceptron = train(Perceptron(weights, [np.ones(layer.shape, bool) for layer in weights]), x, y, steps)
    if min(structure.connectivity) < 1:
        for done in np.arange(1, _PRUNING_ROUNDS + 1) / _PRUNING_ROUNDS:
            shares = [1 - done * (1 - share) for share in structure.connectivity]
            perceptron = train(prune(perceptron, x, shares), x, y, steps // 3)
    return perceptron


def train(start: Perceptron, x: Matrix, y: Matrix, steps: int) -> Perceptron:
    """Levenberg-Marquardt on the weights that exist."""
    masks = [mask != 0 for mask in start.masks]
    best, damping = start, 1e-2
    cost = _cost(best, x, y)
    for _ in range(steps):
        theta = np.concatenate([layer[mask] for layer, mask in zip(best.weights, masks, strict=True)])
        slopes, residual = jacobian(best, x), (best.layers(x)[-1] - y).ravel()
        curvature, gradient = slopes.T @ slopes / y.size, residual @ slopes / y.size + _DECAY * theta
        while damping < 1e6:
            moved = theta - cho_solve(
                cho_factor(curvature + (damping + _DECAY) * np.eye(len(theta))), gradient
            )
            weights = [np.zeros(mask.shape) for mask in masks]
            parts = np.split(moved, np.cumsum([mask.sum() for mask in masks[:-1]]))
            for layer, mask, part in zip(weights, masks, parts, strict=True):
                layer[mask] = part
            trial = Perceptron(weights, masks)
            if (trial_cost := _cost(trial, x, y)) < cost:
                best, cost, damping = trial, trial_cost, damping / 4
                break
            damping = 4 * damping + 1e-6
    return best


def jacobian(perceptron: Perceptron, x: Matrix) -> Matrix:
    """The slope of each output of each row (down) in each weight that exists (across)."""
    *signals, y = perceptron.layers(x)
    back = np.broadcast_to(np.eye(y.shape[1]), (len(x), y.shape[1], y.shape[1]))
    blocks = []
    for weights, mask, signal in reversed(
        list(zip(perceptron.weights, perceptron.masks, signals, strict=True))
    ):
        neuron, source = np.nonzero(mask)
        blocks.append(back[:, :, neuron] * signal[:, None, source])
        back = ((back @ weights) * (1 - signal**2)[:, None])[:, :, :-1]
    return np.concatenate(blocks[::-1], axis=2).reshape(y.size, -1)


def prune(perceptron: Perceptron, x: Matrix, shares: Sequence[float]) -> Perceptron:
    """Keep that share of each layer's connections: those whose loss would change the outputs most."""
    effects = np.square(jacobian(perceptron, x)).sum(axis=0)
    masks, first = [], 0
    for weights, old, share in zip(perceptron.weights, perceptron.masks, shares, strict=True):
        saliency, count = np.full(old.shape, -1.0), int(old.sum())
        saliency[old != 0] = effects[first : first + count] * weights[old != 0] ** 2
        first += count
        links = saliency[:, :-1].copy()
        # Every neuron keeps its best way in, and each source its best way on.
        links[np.arange(len(links)), saliency[:, :-1].argmax(axis=1)] = np.inf
        links[saliency[:, :-1].argmax(axis=0), np.arange(links.shape[1])] = np.inf
        kept = links >= np.sort(links, axis=None)[-max(1, round(share * links.size))]
        masks.append(np.c_[kept, np.ones(len(kept), bool)] & (old != 0))
    return Perceptron(perceptron.weights, masks)


def errors(perceptron: Perceptron, x: Matrix, y: Matrix) -> Vector:
    """The root mean square error of each output."""
    return np.sqrt(np.square(perceptron.layers(x)[-1] - y).mean(axis=0))


def _cost(perceptron: Perceptron, x: Matrix, y: Matrix) -> float:
    size = sum(np.square(layer).sum() for layer in perceptron.weights)
    return float(np.square(errors(perceptron, x, y)).mean() + _DECAY * size)
