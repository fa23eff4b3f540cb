"""Alonge et al.'s wavelet network."""

import numpy as np

from robodyn_control.laws.wavelet.domain import COARSE, Index
from robodyn_control.laws.wavelet.law import PARAMETERS, REMOVAL_SHARE, WaveletLaw
from robodyn_control.parameters import Parameter

_ALPHA = 0.9
"""Each step with too large an error multiplies a cell's thresholds by this: they halve in about 0.7 s."""
_RECOVERY = 0.05
"""The share of one reduction that any other step undoes. The arm is mostly in other cells, so it is small."""
_MAX_REDUCTIONS = 13.0
"""alpha^13 is a quarter. With no floor, an error that nodes cannot remove would fill the network."""


class WaveletPlus(WaveletLaw):
    """Every visited cell gets a coarse node, with thresholds that fall while the error there is too large.

    Lower ``wn_plus.error_threshold`` for more nodes and less error.
    """

    name = "wn_plus"
    parameters = (
        *PARAMETERS,
        Parameter("wn_plus.error_threshold", 1e-2, "rad", "A larger joint error inserts nodes.", 1e-6, 10),
        Parameter(
            "wn_plus.insertion_threshold", 0.175, "rad", "theta_s, where the error is small.", 1e-6, 100
        ),
    )

    def manage(self, nearest: list[Index], error: float) -> None:
        network, given, cell = self.network, self.tuning.parameters, nearest[0]
        if not (row := network.find(cell)):
            self._cover(cell)
            return
        # theta_k = theta_s alpha^reductions, and every node carries the count of its cell.
        poor = error > given["wn_plus.error_threshold"]
        lowered = (network.cell == cell[1:]).all(axis=1) & poor
        network.reductions[:] = np.clip(
            network.reductions + np.where(lowered, 1, -_RECOVERY), 0, _MAX_REDUCTIONS
        )
        nominal = given["wn_plus.insertion_threshold"]
        theta = nominal * _ALPHA**network.reductions
        sizes = self.sizes()
        self.prune((sizes < REMOVAL_SHARE * theta) & (network.index[:, 0] > COARSE))
        # A cell is wide. Its lowered threshold counts only where the error is, so that nodes go there.
        self.grow(nearest, sizes > (theta[row] if poor else nominal), network.reductions[row])

    def _cover(self, cell: Index) -> None:
        """At the cap, the smallest node makes room for a later step."""
        network = self.network
        if len(network) < network.capacity:
            network.insert(cell, cell)
        else:
            sizes = self.sizes()
            self.prune(sizes == sizes[1:].min())
