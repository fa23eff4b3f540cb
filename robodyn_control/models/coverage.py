"""How far a sample lies from a network's training data, at a fixed cost."""

import math

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.models.base import chunks

ANCHORS = 256
"""Points that stand for the training data. Each control cycle measures its distance to all of them."""
MAX_ANCHORS = 4096
"""In a file, and among which ``ANCHORS`` are picked."""
LEAST_REACH = 0.5
"""Standard deviations. Validation data that retrace the training path would otherwise give no reach."""


class Coverage:
    """Anchors that stand for the training inputs, in standardised units.

    A distance is the root mean square difference to the nearest anchor, in standard deviations. A network
    is trusted fully up to ``reach``, and not at all from twice as far.
    """

    def __init__(self, anchors: Matrix, reach: float) -> None:
        self.anchors = anchors
        self.reach = reach
        self._twice = -2.0 * anchors
        self._squares = np.sum(anchors**2, axis=1)

    @classmethod
    def of(cls, training: Matrix, validation: Matrix, margin: float = 1.0) -> "Coverage":
        """The reach goes as far out as the network was validated, times ``margin``."""
        anchors = _spread(training[:: 1 + len(training) // MAX_ANCHORS])
        distances = cls(anchors, 0.0).distance(validation)
        return cls(anchors, max(LEAST_REACH, margin * float(np.quantile(distances, 0.95))))

    def distance(self, inputs: Matrix) -> Vector:
        nearest = [(part @ self._twice.T + self._squares).min(axis=1) for (part,) in chunks(inputs)]
        return np.sqrt(
            np.maximum(np.hstack([[], *nearest]) + np.sum(inputs**2, axis=1), 0.0) / inputs.shape[1]
        )

    def share(self, sample: Vector) -> float:
        """Between 0 and 1, and smooth in the distance."""
        squares = self._twice.dot(sample)
        squares += self._squares
        distance = math.sqrt(max(squares[squares.argmin()] + sample.dot(sample), 0.0) / len(sample))
        if distance <= self.reach:
            return 1.0
        rest = 2.0 - distance / self.reach
        return rest * rest * (3.0 - 2.0 * rest) if rest > 0.0 else 0.0


def _spread(inputs: Matrix) -> Matrix:
    """Each next anchor is the input furthest from those before, so rare motion is covered too."""
    columns = np.ascontiguousarray(inputs.T, dtype=np.float32)
    halves = np.sum(columns**2, axis=0) / 2
    gaps = np.full(len(inputs), np.inf, np.float32)
    rows = [len(inputs) - 1]
    for _ in range(min(ANCHORS, len(inputs)) - 1):
        np.minimum(gaps, halves + halves[rows[-1]] - columns[:, rows[-1]] @ columns, out=gaps)
        rows.append(int(gaps.argmax()))
    return inputs[rows].astype(np.float64)
