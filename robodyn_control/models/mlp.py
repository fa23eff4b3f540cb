"""The multilayer perceptron: position, velocity and acceleration in, two ReLU layers, torque out."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.arrays import Arrays, Mask, Matrix, Vector
from robodyn_control.models.base import Model
from robodyn_control.models.coverage import MAX_ANCHORS, Coverage, distance
from robodyn_control.models.stored import Stored

MAX_UNITS = 1000
LEAST_INPUT_SCALE = (0.02, 0.05, 0.2)
"""For position, velocity and acceleration, so that a joint at rest does not have its noise magnified."""


@dataclass(frozen=True)
class Scaling:
    """Standard scaling. A continuous joint's angle is taken within half a turn of its mean."""

    input_mean: Vector
    input_scale: Vector
    output_mean: Vector
    output_scale: Vector
    continuous: Mask

    @classmethod
    def of(cls, motion: Matrix, torque: Matrix, continuous: Mask) -> "Scaling":
        """``motion`` has position, velocity and acceleration side by side."""
        angles = np.flatnonzero(continuous)
        mean = motion.mean(axis=0)
        mean[angles] = np.angle(np.exp(1j * motion[:, angles]).mean(axis=0))
        spread = np.sqrt(np.mean(_centre(motion, mean, angles) ** 2, axis=0))
        scale = np.maximum(spread, np.repeat(LEAST_INPUT_SCALE, len(continuous)))
        variation = torque.std(axis=0)
        least = 1e-3 * variation.max() + 1e-9
        return cls(mean, scale, torque.mean(axis=0), np.maximum(variation, least), continuous)

    def inputs(self, motion: Matrix) -> Matrix:
        return _centre(motion, self.input_mean, np.flatnonzero(self.continuous)) / self.input_scale

    def outputs(self, torque: Matrix) -> Matrix:
        return (torque - self.output_mean) / self.output_scale

    def convert(self, layers: Sequence[Matrix], other: "Scaling | None" = None) -> list[Matrix]:
        """Layers that give the same torque under an ``other`` scaling; by default on plain SI signals."""
        first, second, third = (layer.astype(np.float64) for layer in layers)
        x0, dx, y0, dy = astuple(other)[:4] if other else (0.0, 1.0, 0.0, 1.0)
        first[:, -1] += first[:, :-1] @ ((x0 - self.input_mean) / self.input_scale)
        first[:, :-1] *= dx / self.input_scale
        third *= (self.output_scale / dy)[:, None]
        third[:, -1] += (self.output_mean - y0) / dy
        return [first, second, third]


def _centre(motion: Matrix, mean: Vector, angles: Any) -> Matrix:
    centred = motion - mean
    centred[..., angles] -= 2 * np.pi * np.rint(centred[..., angles] / (2 * np.pi))
    return centred


@dataclass(eq=False)
class Mlp(Model):
    """tau = W3 relu(W2 relu(W1 x + b1) + b2) + b3 on standardised signals, with x = (q, qd, qdd).

    Attributes:
        layers: Three matrices [W b], each of shape (outputs, inputs + 1).
        scaling: Standardises the inputs and the torque.
        coverage: Where the training data lie.
    """

    kind = "mlp"
    layers: list[Matrix]
    scaling: Scaling
    coverage: Coverage

    def __post_init__(self) -> None:
        """Builds the function for one sample, on buffers. A unit that is always 1 carries each bias."""
        super().__post_init__()
        self.layers, joints = [np.array(layer, dtype=np.float32) for layer in self.layers], self.joints
        first, second, third = self.scaling.convert(self.layers)
        w1, w2, w3 = _carried(first), _carried(second), np.asfortranarray(third.T, np.float32)
        x, y = np.ones(3 * joints + 1, np.float32), np.zeros(joints, np.float32)
        q, v, a = x[:joints], x[joints : 2 * joints], x[2 * joints : -1]
        sum1, h1, zero1 = np.zeros((3, len(w2)), np.float32)
        sum2, h2, zero2 = np.zeros((3, len(w3)), np.float32)
        layer1, layer2, layer3, maximum = x.dot, h1.dot, h2.dot, np.maximum
        mean, turn = self.scaling.input_mean[:joints], 2 * np.pi * self.scaling.continuous
        wraps = bool(turn.any())

        def evaluate(position: Vector, velocity: Vector, acceleration: Vector) -> None:
            q[...] = position - turn * np.rint((position - mean) / (2 * np.pi)) if wraps else position
            v[...] = velocity
            a[...] = acceleration
            maximum(layer1(w1, sum1), zero1, out=h1)
            maximum(layer2(w2, sum2), zero2, out=h2)
            layer3(w3, y)

        self._evaluate, self._motion, self._result = evaluate, x[:-1], y
        self._results = {(joints,): y, (1, joints): y[None]}

    @property
    def size(self) -> int:
        """The number of weights and biases."""
        return sum(layer.size for layer in self.layers)

    def distance(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Vector:
        """How far motion lies from the training data.

        Args:
            position: (N, joints), in rad (m for a prismatic joint).
            velocity: The same, in rad/s.
            acceleration: The same, in rad/s^2.

        Returns:
            (N,), to compare with ``coverage.reach``.
        """
        motion = np.hstack((position, velocity, acceleration))
        return distance(self.scaling.inputs(motion), self.coverage.anchors)

    def predict(self, position: ArrayLike, velocity: ArrayLike, acceleration: ArrayLike) -> Matrix:
        # One sample takes less time to compute than to check in general, so it has a path of its own.
        q: Any = position
        v: Any = velocity
        a: Any = acceleration
        try:
            shape = q.shape
            if shape == v.shape == a.shape:
                result = self._results[shape]
                self._evaluate(q, v, a)
                return result.astype(float)
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        return super().predict(position, velocity, acceleration)

    def torque(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        self._evaluate(position, velocity, acceleration)
        return self._result.astype(float)

    def trusted(self, position: Vector, velocity: Vector, acceleration: Vector) -> tuple[Vector, float]:
        torque = self.torque(position, velocity, acceleration)
        share = self.coverage.share((self._motion - self.scaling.input_mean) / self.scaling.input_scale)
        return (share * torque if share else np.zeros(self.joints)), share

    def _predict(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        inputs = self.scaling.inputs(np.hstack((position, velocity, acceleration))).astype(np.float32)
        return forward(self.layers, inputs) * self.scaling.output_scale + self.scaling.output_mean

    def _arrays(self) -> Arrays:
        layers = {f"layer{number}": layer for number, layer in enumerate(self.layers, 1)}
        anchors, reach = self.coverage.anchors.astype(np.float32), np.array(self.coverage.reach)
        return layers | vars(self.scaling) | {"anchors": anchors, "reach": reach}

    @classmethod
    def _restore(cls, joint_names: list[str], stored: Stored) -> "Mlp":
        joints, inputs = len(joint_names), 3 * len(joint_names)
        first = stored.numbers("layer1", None, inputs + 1)
        second = stored.numbers("layer2", None, len(first) + 1)
        third = stored.numbers("layer3", joints, len(second) + 1)
        anchors = stored.numbers("anchors", None, inputs)
        if max(len(first), len(second)) > MAX_UNITS or not 0 < len(anchors) <= MAX_ANCHORS:
            raise stored.refusal(f"the limits are {MAX_UNITS} units a layer, and 1 to {MAX_ANCHORS} anchors")
        scaling = Scaling(
            stored.numbers("input_mean", inputs),
            stored.numbers("input_scale", inputs, positive=True),
            stored.numbers("output_mean", joints),
            stored.numbers("output_scale", joints, positive=True),
            stored.flags("continuous", joints),
        )
        coverage = Coverage(anchors, float(stored.numbers("reach", positive=True)))
        with np.errstate(over="ignore"):  # The caller refuses a torque that is not finite.
            return cls(joint_names, [first, second, third], scaling, coverage)


def _carried(layer: Matrix) -> Matrix:
    """A hidden layer, transposed, with one more unit that passes the constant 1 on."""
    return np.ascontiguousarray(
        np.vstack((layer, np.eye(1, layer.shape[1], layer.shape[1] - 1))).T, np.float32
    )


def forward(layers: Sequence[Matrix], inputs: Matrix) -> Matrix:
    """The network on standardised rows."""
    *hidden, last = layers
    for layer in hidden:
        inputs = inputs @ layer[:, :-1].T
        inputs += layer[:, -1]
        np.maximum(inputs, 0.0, out=inputs)
    return inputs @ last[:, :-1].T + last[:, -1]


def flat(layers: Sequence[Matrix]) -> Vector:
    """All of a network's weights in one vector."""
    return np.concatenate([layer.ravel() for layer in layers])


def views(vector: Vector, like: Sequence[Matrix]) -> list[Matrix]:
    """The inverse of ``flat``. The layers share the vector's memory."""
    parts = np.split(vector, np.cumsum([layer.size for layer in like])[:-1])
    return [part.reshape(layer.shape) for part, layer in zip(parts, like, strict=True)]
