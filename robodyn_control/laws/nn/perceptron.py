"""A multilayer perceptron in which any connection may be absent."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dposv

from robodyn_control.arrays import Mask, Matrix, Vector


class Perceptron:
    """Hidden layers of bipolar sigmoids (tanh), then a linear layer.

    Each of ``weights`` has a row for each neuron, and a column for each input and last for the bias.
    A weight whose entry in ``masks`` is false is zero, and stays zero.
    """

    def __init__(self, weights: Sequence[Matrix], masks: Sequence[Mask]) -> None:
        self.masks = [mask.astype(float) for mask in masks]
        self.weights = [layer * mask for layer, mask in zip(weights, self.masks, strict=True)]
        self._signals = [np.ones(layer.shape[1]) for layer in weights]
        self._values = [signal[:-1] for signal in self._signals]

    @property
    def sizes(self) -> list[int]:
        """Inputs, the neurons of each hidden layer, and outputs."""
        return [len(self._values[0]), *(len(layer) for layer in self.weights)]

    @property
    def connectivity(self) -> list[float]:
        """The share of the possible connections into each layer that exist. Biases do not count."""
        return [float(mask[:, :-1].mean()) for mask in self.masks]

    @property
    def parameter_count(self) -> int:
        return int(sum(mask.sum() for mask in self.masks))

    def forward(self, x: Vector) -> Vector:
        """The output for one input, which ``correct`` then refers to."""
        self._values[0][:] = x
        for layer, signal, value in zip(self.weights, self._signals, self._values[1:], strict=False):
            np.tanh(layer.dot(signal), out=value)
        return self.weights[-1].dot(self._signals[-1])

    def correct(self, change: Vector, hidden_share: float) -> None:
        """Move the last output by ``change``, to first order, with the least change of the weights.

        That is back-propagation of (J J')^-1 change. Hidden weights move ``hidden_share`` times as fast.
        """
        weights, masks, signals = self.weights, self.masks, self._signals
        squares = [signal * signal for signal in signals]
        kernel = np.diag(masks[-1].dot(squares[-1]))
        slopes, back = [], weights[-1]
        for layer in reversed(range(len(weights) - 1)):
            slope = (back * (1 - squares[layer + 1]))[:, :-1]
            kernel += (slope * (hidden_share * masks[layer].dot(squares[layer]))).dot(slope.T)
            slopes.append((layer, slope))
            if layer:
                back = slope.dot(weights[layer])
        delta = dposv(kernel, change)[1]
        weights[-1] += delta[:, None] * signals[-1] * masks[-1]
        delta *= hidden_share
        for layer, slope in slopes:
            weights[layer] += delta.dot(slope)[:, None] * signals[layer] * masks[layer]

    def layers(self, x: Matrix) -> list[Matrix]:
        """For rows of inputs: what enters each layer, with a column of ones, and last the outputs."""
        signals: list[Matrix] = []
        for layer in self.weights:
            signals.append(np.c_[np.tanh(x) if signals else x, np.ones(len(x))])
            x = signals[-1] @ layer.T
        return [*signals, x]
