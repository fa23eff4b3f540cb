"""Alonge et al.'s wavelet network."""

from collections.abc import Iterator

import numpy as np

from robodyn_control.arrays import Arrays
from robodyn_control.estimation.window import Window
from robodyn_control.laws.signals import fold
from robodyn_control.laws.wavelet.domain import COARSE, Index
from robodyn_control.laws.wavelet.law import PARAMETERS, REMOVAL_SHARE, WaveletLaw
from robodyn_control.laws.wavelet.least_squares import LeastSquares
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.scales import JOB
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

_ERROR, _THETA, _FINER = 0.01, 0.175, 0.1
"""Radians: the paper's error threshold, and the theta_s that gives about its count of nodes. Least squares
leave a tenth of its error, and get that share of both."""
_UPDATES = 4
"""In the time of one window. Each takes a cycle for every joint, and most cycles should have none."""
_ALPHA = 0.9
"""Each step with too large an error multiplies a cell's thresholds by this: they halve in about 0.7 s."""
_RECOVERY = 0.05
"""The share of one reduction that any other step undoes. The arm is mostly in other cells, so it is small."""
_MAX_REDUCTIONS = 13.0
"""alpha^13 is a quarter. With no floor, an error that nodes cannot remove would fill the network."""


class WaveletPlus(WaveletLaw):
    """Every visited cell gets a coarse node, with thresholds that fall while the error there is too large.

    The weights follow the torque's prediction error, by least squares. Only the constant node's offset z
    follows the tracking error. It also cancels each change of the others, so that a push meets a loop like
    ``pid``'s, and follows the slope c of what the network has yet to learn:

        dz/dt = -gamma K_D s - (dN/dt) v + c' qd_d

    Lower ``wn_plus.error_threshold`` for more nodes and less error.

    Args:
        robot: The arm.
        tuning: The gains and parameters.
        alone: False beside another model. No torque shows what that leaves, so the paper's update then runs.
    """

    name = "wn_plus"
    parameters = (
        *PARAMETERS,
        Parameter(
            "wn_plus.error_threshold", 0.0, "rad", "A larger error inserts nodes; 0 derives it.", 0, 10
        ),
        Parameter("wn_plus.insertion_threshold", 0.0, "rad", "theta_s, for a small error; likewise.", 0, 100),
        Parameter("wn_plus.least_squares", True, "", "Fit the torque; false gives the paper's update."),
    )

    def __init__(self, robot: Robot, tuning: Tuning, alone: bool = True) -> None:
        super().__init__(robot, tuning)
        self._window, self._alone = Window(tuning), alone
        self._start_fit()

    def configure(self) -> None:
        super().configure()
        self._window.configure()
        given = self.tuning.parameters
        self.fits: bool = given["wn_plus.least_squares"] and self._alone
        finer = _FINER if self.fits else 1.0
        self._allowed = given["wn_plus.error_threshold"] or finer * _ERROR
        self._theta = given["wn_plus.insertion_threshold"] or finer * _THETA
        self.friction |= self.fits  # No sum of smooth wavelets fits its step.

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self._start_fit()

    def _start_fit(self) -> None:
        if self._alone:
            self._fit = LeastSquares(self.network, self._shares, self.tuning, JOB)
        self._work: Iterator[None] = iter(())
        self._cycles = 0

    def learn(self, tracking: Tracking, dt: float) -> None:
        if not self.fits:
            return super().learn(tracking, dt)
        window, self._cycles = self._window, self._cycles + 1
        self._weights = self.network.weights.reshape(-1, *self._shares.shape)
        self._weights[0, :, -1] += dt * (
            self._fit.slopes.dot(tracking.reference.velocity) - self.gain * tracking.s
        )
        window.append(tracking.time, tracking.q, tracking.applied - tracking.gravity)
        if next(self._work, True) and window.full and self._cycles * _UPDATES >= window.length:
            self._work, self._cycles = self._update(min(self._cycles, window.length) * dt), 0

    def _update(self, dt: float) -> Iterator[None]:
        """One window's update, spread over cycles. It ends if the nodes change meanwhile."""
        if not self._window.full:  # A gap has emptied it since.
            return
        mean, rows = self._window.average(), self.network.rows
        yield
        if self.network.rows is not rows:
            return
        sign = mean.shares.dot(mean.signs)
        _, _, psi, v = self.inputs(fold(self.robot, mean.q), mean.qd, mean.qdd, sign, mean.qd)
        for joint, change in self._fit.update(mean, psi, v, dt):
            change[0, -1] = -self.psi.dot(change).dot(self.v)
            self._weights[:, joint] += change
            yield
            if self.network.rows is not rows:
                return

    def manage(self, nearest: list[Index], error: float) -> None:
        network, cell = self.network, nearest[0]
        if len(self.psi) == len(network.weights):
            list(self._work)  # At a low rate, new nodes would otherwise keep the last joints from their turn.
        if not (row := network.find(cell)):
            self._cover(cell)
            return
        # theta_k = theta_s alpha^reductions, and every node carries the count of its cell.
        poor = error > self._allowed
        lowered = (network.cell == cell[1:]).all(axis=1) & poor
        network.reductions[:] = np.clip(
            network.reductions + np.where(lowered, 1, -_RECOVERY), 0, _MAX_REDUCTIONS
        )
        theta = self._theta * _ALPHA**network.reductions
        sizes = self.sizes()
        self.prune((sizes < REMOVAL_SHARE * theta) & (network.index[:, 0] > COARSE))
        # A cell is wide. Its lowered threshold counts only where the error is, so that nodes go there.
        self.grow(nearest, sizes > (theta[row] if poor else self._theta), network.reductions[row])

    def _cover(self, cell: Index) -> None:
        """At the cap, the smallest node makes room for a later step."""
        network = self.network
        if len(network) < network.capacity:
            network.insert(cell, cell)
        else:
            sizes = self.sizes()
            self.prune(sizes == sizes[1:].min())
