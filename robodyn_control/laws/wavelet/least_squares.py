"""The wavelets' weights from the torque's prediction error, by recursive least squares."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.kalman import FORGETTING, NIS_LIMIT, KalmanFilter, Measurement, Noise
from robodyn_control.estimation.window import Average
from robodyn_control.laws.wavelet.domain import COARSE, Index
from robodyn_control.laws.wavelet.network import WaveletNetwork
from robodyn_control.tuning import Tuning

_WEIGHTS = 200
"""The most that each joint's filter holds. Its update then costs about as much as a step of the law."""
_CONSTANT, _WAVELET = 0.1, 0.02
"""Standard deviations of a weight, as shares of the effort limit: what usual motion takes, and how much that
changes from pose to pose."""
_DRIFT, _SLOPE = 0.005, 0.05
"""Of the effort limit: how far d wanders in a second, and c in a radian, as under a usual payload."""


class LeastSquares:
    """One Kalman filter for each joint, for the weights W in

        y = N(x) v + d,  dd/dt = c' qd

    y is the torque, and x and v the measured motion, all averaged over one window. d is a disturbance that
    wanders, and that jumps with any sudden error. So a push goes into d, which no torque is computed from.
    Its slope c is that of a payload's weight, in poses that no wavelet has seen yet.

    The filters hold the constant node and the wavelets that were most active lately, and take the weights of
    all others as known. So their cost does not grow with the network.

    Args:
        network: Holds the weights. A filter's own mean is only c, and d in the place of W_0's offset.
        shares: (joints, len(v)): each weight's variance, beside that of the joint's own acceleration.
        tuning: The arm and its effort limits.
        memory: Seconds for which a wavelet's activity, and what it has learnt, count.

    Attributes:
        slopes: (joints, joints): each joint's c.
    """

    def __init__(self, network: WaveletNetwork, shares: Matrix, tuning: Tuning, memory: float) -> None:
        effort, n = tuning.effort_scale, tuning.robot.joints
        self._network, self._effort, self._memory, self._width = network, effort, memory, n + 3
        self._columns = np.array([np.r_[:n, n + j, 2 * n + j, 3 * n] for j in range(n)])
        """Of v, for each joint: every acceleration, its own velocity and sign, and the constant."""
        wavelets = max(1, _WEIGHTS // self._width - 1)
        nodes = np.r_[_CONSTANT, np.full(wavelets, _WAVELET)] ** 2
        weights = np.kron(nodes, np.take_along_axis(shares, self._columns, axis=1))
        slopes = np.outer(tuning.bearing, np.full(n, _SLOPE**2))
        self._priors = np.hstack((weights, slopes)) * effort[:, None] ** 2
        self._filters = [KalmanFilter(0 * prior, np.diag(prior)) for prior in self._priors]
        self._nodes: list[Index] = [()] * wavelets
        self._activity = np.zeros(wavelets)
        self._noise = Noise(effort)
        self.slopes, self._poses = np.zeros((n, n)), np.tile(tuning.robot.home, (n, 1))

    def update(self, mean: Average, psi: Vector, v: Vector, dt: float) -> Iterator[tuple[int, Matrix]]:
        """Learn from one window. Yields each joint that slid, and the change of its (nodes, len(v))."""
        network, n, d = self._network, len(self._effort), self._width - 1
        weights = network.weights.reshape(len(psi), n, -1)
        error = mean.torque - psi.dot(network.weights).reshape(n, -1).dot(v) + weights[0, :, -1]
        rows, R = self._hold(psi, dt), self._noise.of(mean)
        held = np.r_[True, rows[1:] > 0]
        active, rows = psi[rows] * held, rows[held, None]
        for j in np.flatnonzero(mean.slid).tolist():
            kalman, columns, joint = self._advance(j, mean.q, dt), self._columns[j], slice(j, j + 1)
            W = np.append(np.outer(active, v[columns]), np.zeros(n))
            kalman.predict(measurement := Measurement(W[None], error[joint], R[joint]))
            if kalman.nis > NIS_LIMIT:
                kalman.P[d, d] += kalman.error[0] ** 2
                kalman.predict(measurement)
            else:
                self._noise.learn(kalman, R[joint], dt, joint)
            kalman.correct()
            change = np.zeros((len(psi), len(v)))
            change[rows, columns] = kalman.p[:-n].reshape(-1, self._width)[held]
            self.slopes[j], change[0, -1] = kalman.p[-n:], 0
            kalman.p[:d] = kalman.p[d + 1 : -n] = 0
            yield j, change

    def _advance(self, j: int, pose: Vector, dt: float) -> KalmanFilter:
        """A joint's filter, after the time and the motion since its last update."""
        kalman, prior, d, c = self._filters[j], self._priors[j], self._width - 1, slice(-len(pose), None)
        P, moved, self._poses[j] = kalman.P, pose - self._poses[j], pose
        kalman.p[d] += moved.dot(kalman.p[c])
        P[d] += moved.dot(P[c])
        P[:, d] += P[:, c].dot(moved)
        variances = P.reshape(-1)[:: len(P) + 1]
        variances += FORGETTING * dt * np.maximum(prior - variances, 0)
        variances[c] += prior[c] * np.abs(moved).max()
        variances[d] += (_DRIFT * self._effort[j]) ** 2 * dt
        return kalman

    def _hold(self, psi: Vector, dt: float) -> NDArray[np.intp]:
        """The network's row for each node of the filters; 0 for the constant one, and for a free place.

        A wavelet takes the place of the one that was least active lately, if it is twice as active. Its
        variance halves with each finer scale, and falls with the seconds in which it was learnt before.
        """
        network = self._network
        rows = np.array([network.find(node) for node in self._nodes])
        rows[network.leaving[rows]] = 0
        active = np.abs(psi) * ~network.leaving
        self._activity = np.maximum(self._activity * (1 - dt / self._memory), active[rows]) * (rows > 0)
        active[rows] = active[0] = 0
        if active[row := active.argmax()] > 2 * self._activity[place := self._activity.argmin()]:
            rows[place], self._activity[place] = row, active[row]
            self._nodes[place] = node = tuple(network.index[row].tolist())
            share = 2.0 ** (COARSE - node[0]) / (1 + min(network.age[row], self._memory))
            block = slice((place + 1) * self._width, (place + 2) * self._width)
            for kalman, prior in zip(self._filters, self._priors, strict=True):
                kalman.p[block] = kalman.P[block] = kalman.P[:, block] = 0
                np.fill_diagonal(kalman.P[block, block], share * prior[block])
        return np.r_[0, rows]
