"""Cogging: a torque that repeats with a joint's position, at frequencies that nobody has stated."""

from collections.abc import Iterator

import numpy as np
from scipy.fft import rfft

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.estimation.window import Average

HARMONICS = 2
"""For each joint: the motor's and the gear's."""
_BINS = 8192
"""Of a turn. They show up to 4096 cycles in it, in steps of one."""
_LOWEST = 6
"""Cycles in a turn. The rigid model's own terms reach four."""
_PEAK = 9.0
"""A candidate's power over its neighbours' mean. Noise passes this now and then, and fails the trial."""
_SEARCH, _FADING = 0.1, 0.97
"""Seconds from one joint's search to the next, and what each keeps of the residuals: half a minute's."""
_AMPLITUDE, _DETUNING = 0.02, 0.5
"""A candidate's standard deviations: of the effort limit, and in cycles a turn."""
_DRIFT = 2e-4
"""Of the effort limit in a second. It also keeps the filter open while its frequency settles."""
_EVIDENCE, _TRIAL = 0.1, 4.0
"""A harmonic is used while it has lately removed this many seconds' worth of the residual's variance. It gets
these seconds of motion to show that, and its evidence fades over as many."""


class Cogging:
    """torque = sum_h Re(c_h exp(i f_h (q - origin_h))) for each joint.

    The rigid model's residuals are binned by position, and a peak of their spectrum becomes a candidate. An
    extended Kalman filter refines its c and f. It is used only while it predicts new residuals.

    Args:
        effort: Each joint's effort limit.
    """

    def __init__(self, effort: Vector) -> None:
        self._effort, self._joints = effort, np.arange(len(effort))
        shape = (HARMONICS, len(effort))
        self._x, self._P = np.zeros((*shape, 3)), np.zeros((*shape, 3, 3))
        """The real and imaginary parts of c, and f, which is 0 in a free place."""
        self._drift = (_DRIFT * effort[:, None, None]) ** 2 * np.diag([1, 1, 0])
        self._origin, self._evidence, self._age = np.zeros((3, *shape))
        self._binned = np.zeros((len(effort), _BINS), np.float32)
        self._centre, self._weight = np.zeros((2, len(effort)))
        self._since, self._joint = 0.0, 0
        frequencies = np.arange(_LOWEST, _BINS // 2)
        self._bands = frequencies // 2, np.minimum(2 * frequencies + 100, _BINS // 2)
        self._share = _PEAK / (self._bands[1] - self._bands[0])
        self._refresh()

    @property
    def frequencies(self) -> Matrix:
        """(harmonics, joints), in cycles a turn; 0 where none is in use."""
        return self._x[..., 2] * self._used

    def torque(self, position: Vector, travel: Vector | None = None) -> Vector | float:
        """What the motors must add at ``position``, in points that are ``travel`` apart if that is given."""
        if not self._any_used:
            return 0.0
        amplitude = self._amplitude
        if travel is not None:  # A harmonic fades out before it has only two points a cycle, and aliases.
            amplitude = amplitude * np.clip(np.pi - np.abs(self._frequency * travel), 0, 1)
        return (amplitude * np.cos(self._frequency * position + self._phase)).sum(axis=0)

    def mean(self, window: Average, ahead: float) -> Vector | float:
        """The torque's mean over ``window``, for a torque that acts ``ahead`` seconds after its state."""
        if not self._any_tried:
            return 0.0
        self._offset = window.q + ahead * window.qd - self._origin
        angles = self._frequency[..., None] * ((window.positions - window.q).T + self._offset[..., None])
        # Single precision is several times faster, and good to a milliradian of phase.
        self._cos, self._sin = (
            wave(angles.astype(np.float32)).dot(window.weights) for wave in (np.cos, np.sin)
        )
        self._terms = self._x[..., 0] * self._cos - self._x[..., 1] * self._sin
        return (self._terms * self._used).sum(axis=0)

    def learn(
        self, window: Average, residual: Vector, variance: Vector, sliding: Mask, dt: float
    ) -> Iterator[None]:
        """Take what is left of the torque after the rigid model and ``mean``, which comes first.

        Yields between the costly parts.
        """
        # Weighted by distance, or the places where the joint turns round would be all that counts.
        weight = sliding * np.abs(window.qd) * dt / variance
        bins = np.rint(window.q * (_BINS / 2 / np.pi)).astype(int) % _BINS
        self._binned[self._joints, bins] += weight * residual
        self._weight += weight
        self._centre += weight / (self._weight + 1e-300) * (window.q - self._centre)
        self._since += dt
        if not self._any_tried:
            return
        yield
        x, P, active = self._x, self._P, sliding & (self._frequency > 0)
        error = residual - self._terms * ~self._used
        gained = np.minimum(np.maximum(self._terms * (2 * error + self._terms) / variance, -10), 10)
        elapsed = active * dt
        self._evidence += elapsed * (gained - self._evidence / _TRIAL)
        self._age += elapsed
        detuning = -self._offset * (x[..., 0] * self._sin + x[..., 1] * self._cos)
        H = (np.array((self._cos, -self._sin, detuning)) * active).transpose(1, 2, 0)[..., None, :]
        yield
        HP = H @ P
        # Windows overlap, so about four of them hold the information of one.
        gain = HP.swapaxes(2, 3) / (HP @ H.swapaxes(2, 3) + 4 * variance[:, None, None])
        x += gain[..., 0] * error[..., None]
        P += elapsed[..., None, None] * self._drift - gain * HP
        if np.count_nonzero(failed := (self._age > _TRIAL) & (self._evidence < _EVIDENCE / 2)):
            x[failed] = self._evidence[failed] = self._age[failed] = 0
        self._refresh()

    def search(self) -> Iterator[None]:
        """Now and then, look for a candidate on one joint. Yields before each costly part."""
        if self._since < _SEARCH:
            return
        self._since, self._joint = 0.0, (self._joint + 1) % len(self._joints)
        j = self._joint
        self._binned[j] *= _FADING
        self._weight[j] *= _FADING
        h = (self._evidence[:, j] + 1e-3 * (self._frequency[:, j] > 0)).argmin()
        if self._evidence[h, j] > _EVIDENCE / 4 or not self._weight[j]:
            return
        yield
        spectrum = rfft(self._binned[j])
        yield
        power = np.square(np.abs(spectrum), dtype=float)
        (lower, upper), total, power = self._bands, power.cumsum(), power[_LOWEST:-1]
        clear = power * (power > self._share * (total.take(upper) - total.take(lower)))
        # A peak at the lower end is only the flank of slower errors, and one beside a known one is its lobe.
        if clear.any() and (frequency := _LOWEST + clear.argmax()) > _LOWEST + 1:
            if np.abs(self._frequency[:, j] - frequency).min() > _LOWEST / 2:
                self._start(h, j, np.array([0, 0, frequency, self._centre[j]]), 1.0)
                self._refresh()
            self._binned[j] /= 2

    def state(self) -> Matrix:
        """(harmonics, joints, 4): c's two parts, f and the origin of each harmonic in use."""
        return np.dstack((self._x, self._origin)) * self._used[..., None]

    def restore(self, state: Matrix) -> None:
        for h, j in np.ndindex(state.shape[:2]):
            self._start(h, j, state[h, j], 0.1)
        self._evidence[:] = 10 * _EVIDENCE * (state[..., 2] > 0)
        self._refresh()

    def _start(self, h: int | np.intp, j: int, values: Vector, spread: float) -> None:
        self._x[h, j], self._origin[h, j] = values[:3], values[3]
        self._P[h, j] = np.diag(np.square([_AMPLITUDE * self._effort[j]] * 2 + [_DETUNING])) * spread**2
        self._evidence[h, j] = self._age[h, j] = 0

    def _refresh(self) -> None:
        real, imaginary, self._frequency = self._x.transpose(2, 0, 1).copy()
        self._used = (self._evidence > _EVIDENCE) & (self._frequency > 0)
        self._any_used, self._any_tried = np.count_nonzero(self._used), np.count_nonzero(self._frequency)
        if self._any_used:
            self._amplitude = np.hypot(real, imaginary) * self._used
            self._phase = np.arctan2(imaginary, real) - self._frequency * self._origin
