"""A set of Mexican-hat nodes that can grow and shrink while it runs."""

import numpy as np
from scipy.linalg.blas import dger

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.errors import StateError
from robodyn_control.laws.wavelet.domain import SCALES, Index


class WaveletNetwork:
    """N(x) = W_0 + sum_k W_k psi_k(x), with psi = (1 - r^2 / n) exp(-r^2 / 2) and r = |2^j x - k|.

    Each row of ``weights`` is one node's W, flattened. Row 0 is the constant W_0, and the wavelets follow
    it without gaps, in arrays that are allocated once. ``reductions`` counts how often ``wn_plus`` has
    lowered a node's thresholds; state files call it ``strain``.
    """

    def __init__(self, inputs: int, outputs: int, capacity: int) -> None:
        self.capacity = capacity
        rows = capacity + 1
        self._columns = {
            "index": np.zeros((rows, inputs + 1), np.int64),
            "cell": np.zeros((rows, inputs), np.int64),
            "weights": np.zeros((rows, outputs)),
            "age": np.zeros(rows),
            "strain": np.zeros(rows),
            "leaving": np.zeros(rows, bool),
        }
        self._all_exponents = np.zeros((rows, inputs + 2))
        self._powers = np.ones(inputs + 2)
        self._slope = 2 / inputs
        self._resize(1)

    def __len__(self) -> int:
        return len(self.weights) - 1

    def activations(self, x: Vector) -> Vector:
        """1 for the constant node, then psi of each wavelet."""
        self._powers[:-2], self._powers[-2] = x, x.dot(x)
        z = self._exponents.dot(self._powers)
        return (1 + self._slope * z) * np.exp(z)

    def learn(self, activations: Vector, change: Vector) -> None:
        """W_k += activations_k change, in place."""
        dger(1.0, change, activations, a=self.weights.T, overwrite_a=True)

    def find(self, index: Index) -> int:
        """A node's row, or 0 if it is not in the network."""
        return self.rows.get(index, 0)

    def insert(self, index: Index, cell: Index, reductions: float = 0.0) -> None:
        """Add a node with zero weights, if there is room. It lies in the cell of that coarse node."""
        if len(self) < self.capacity:
            row = len(self) + 1
            for column in self._columns.values():
                column[row] = 0
            self._columns["index"][row] = index
            self._resize(row + 1)
            self.cell[row], self.reductions[row] = cell[1:], reductions
            self._exponents[row:] = _exponents(self.index[row:])

    def retire(self, row: int) -> None:
        """Stop a node learning, so that ``fade`` can take it out."""
        self.leaving[row] = True
        self._resize(len(self.weights))

    def fade(self, step: Vector) -> None:
        """Move the retired nodes' weights towards zero by ``step``, and drop those that are there."""
        for row in reversed(self.retired):
            weights = self.weights[row]
            weights -= np.minimum(np.maximum(weights, -step), step)
            if not np.count_nonzero(weights):
                for column in (*self._columns.values(), self._all_exponents):
                    column[row] = column[len(self)]
                self._resize(len(self))

    def counts(self) -> list[int]:
        """The number of nodes at each scale, the coarsest first."""
        return np.bincount(self.index[1:, 0] - SCALES[0], minlength=len(SCALES)).tolist()

    def to_arrays(self) -> Arrays:
        return {name: column[: len(self.weights)].copy() for name, column in self._columns.items()}

    def load(self, arrays: Arrays, what: str) -> None:
        """Take a copy of what ``to_arrays`` gave, or raise ``StateError`` and change nothing."""
        rows = np.size(arrays.get("age", ()))
        for name, column in self._columns.items():
            shape = (max(rows, 1), *column.shape[1:])
            given = arrays.get(name)
            if given is None or given.shape != shape or not np.can_cast(given.dtype, column.dtype):
                raise StateError(f"{what} needs '{name}' as {column.dtype} with shape {shape}")
            if not np.isfinite(given).all():
                raise StateError(f"{what} has numbers in '{name}' that are not finite")
        if rows - 1 > self.capacity:
            raise StateError(f"{what} has {rows - 1} nodes: raise wavelet.max_nodes from {self.capacity}")
        index = arrays["index"][1:]
        if not set(index[:, 0].tolist()) <= set(SCALES) or len({row.tobytes() for row in index}) < rows - 1:
            raise StateError(f"{what} has a node twice, or one whose scale is not in {SCALES}")
        for name, column in self._columns.items():
            column[:rows] = arrays[name]
        self._columns["leaving"][0] = False
        self._all_exponents[1:rows] = _exponents(index)
        self._resize(rows)

    def _resize(self, rows: int) -> None:
        self.index, self.cell, self.weights, self.age, self.reductions, self.leaving = (
            column[:rows] for column in self._columns.values()
        )
        self._exponents = self._all_exponents[:rows]
        self.rows = {tuple(index): row for row, index in enumerate(self.index.tolist()) if row}
        """Of each wavelet, by its index. Any change of the nodes replaces this."""
        self.retired: list[int] = np.flatnonzero(self.leaving).tolist()


def _exponents(index: Matrix) -> Matrix:
    """Rows whose product with (x, |x|^2, 1) is -r^2 / 2."""
    dilation, k = 2.0 ** index[:, :1], index[:, 1:].astype(float)
    return np.hstack((dilation * k, -0.5 * dilation**2, -0.5 * (k * k).sum(axis=1, keepdims=True)))
