"""How far a sample lies from a network's training data, at a fixed cost."""

import math

import numpy as np
import scipy

from robodyn_control.arrays import Matrix, Vector

ANCHORS = 256
"""Points that stand for the training data. Each control cycle measures its distance to all of them."""
MAX_ANCHORS = 4096
"""In a file, and among which ``ANCHORS`` are picked."""
SAME_STATE = 0.2
"""Standard deviations: a ``distance`` within which two examples show the same state."""
SAME_PASS = 2.0
"""Seconds. The same state after a longer time is a return, and not just slow motion."""
LEAST_REACH = 0.5
"""Standard deviations. Validation data that retrace the training path would otherwise give no reach."""


class Coverage:
    """Anchors that stand for the training inputs, in standardised units.

    A network is trusted fully up to the ``distance`` ``reach``, and not at all from twice as far.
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
        validated = float(np.quantile(distance(validation, anchors), 0.95))
        return cls(anchors, max(LEAST_REACH, margin * validated))

    def share(self, sample: Vector) -> float:
        """Between 0 and 1, and smooth in the distance."""
        squares = self._twice.dot(sample)
        squares += self._squares
        nearest = math.sqrt(max(squares[squares.argmin()] + sample.dot(sample), 0.0) / len(sample))
        rest = min(2.0 - nearest / self.reach, 1.0)
        return rest * rest * (3.0 - 2.0 * rest) if rest > 0.0 else 0.0


def distance(inputs: Matrix, anchors: Matrix) -> Vector:
    """Each input's root mean square difference to the nearest anchor."""
    return scipy.cluster.vq.vq(inputs, anchors, check_finite=False)[1] / np.sqrt(anchors.shape[1])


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
