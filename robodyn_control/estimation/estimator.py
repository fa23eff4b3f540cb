"""The arm's parameters from its motion and torque, through changes of payload and pushes from outside."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.errors import StateError
from robodyn_control.estimation.change import NIS_LIMIT, Change
from robodyn_control.estimation.cogging import Cogging
from robodyn_control.estimation.innovation import Gears, Innovation
from robodyn_control.estimation.kalman import KalmanFilter, Measurement
from robodyn_control.estimation.prior import Prior
from robodyn_control.estimation.rest import RestTest
from robodyn_control.estimation.window import Window
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import LINK_PARAMETERS, WEIGHT_PARAMETERS
from robodyn_control.robot.regressor import STRIBECK_SPEEDS, GearedRegressor
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

WINDOW, FORGETTING = 0.075, 1e-4
"""The defaults, in s and 1/s. The window averages out a 17-bit encoder's counts and a gear's first mode."""
_UPDATES = 9
"""In the time of one window. More would repeat the same data."""
_LEAST_NOISE, _FIRST_NOISE = 0.002, 0.01
"""Of the effort limit: what no rigid model of a real arm gets below, and what a rough one leaves."""
_NOISE_MEMORY = 1.0
"""Seconds: a dozen windows."""
_ALIASING = 2.0
"""Times the jitter over the window's length: the false acceleration of counts that beat with the window."""
_TIMING = 0.005
"""Seconds by which an unknown delay or an elastic gear may set torque and motion apart."""
_LATEST = 0.03
"""Seconds. No loop that is this late runs at a useful bandwidth."""
_CREEP = 0.004
"""Rad/s. A joint that is slower, or within its encoder's noise, may be stuck."""
_SHORT = 0.0015
"""Seconds. A shorter period has little time to spare, and enough cycles to spread an update over more."""
_CHECKPOINT = 0.25
"""Seconds. A change may have been building up for this long when it is detected."""


class KalmanEstimator:
    """Estimates p in y = W p, where W and y are the regressor and the torque, averaged over one window:

        dp/dt = P W' R^-1 (y - W p)
        dP/dt = lambda (P_0 - P) - P W' R^-1 W P

    Forgetting tends to P_0, so P is bounded without excitation. A prediction error far beyond its variance
    starts a ``Change``, and the filter waits at a checkpoint until the cause is known.

    Args:
        robot: The arm. Its description is the first estimate.
        tuning: Gives the period, the effort limits and ``gravity_compensated``.

    Attributes:
        p: The parameters to use, in the order of ``regressor``. An update replaces the array.
        noise: The running variance of each joint's prediction error.
        cogging: A torque beside W p.
        change: The test that is under way, if any.
        innovation: What the last window leaves unexplained; None until one is full.
        announced: The most kg that a new load may have. One that was announced is accepted even at rest.
        pushed_at_rest: The torque from outside that ``rest`` has found, if any. Nothing is learnt meanwhile.
        links: A torque from q, qd and qdd that is taken as known, for a description with no inertias.
    """

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        self.regressor = GearedRegressor(robot, tuning.parameters["gravity_compensated"])
        self.prior = Prior(robot, tuning, self.regressor)
        self.P0 = self.prior.description + self.prior.load
        self._filter = KalmanFilter(self.regressor.described, self.P0)
        self.least_noise = (_LEAST_NOISE * tuning.effort_scale) ** 2
        self.noise = (_FIRST_NOISE * tuning.effort_scale) ** 2
        self._tuning, self._body = tuning, robot.dynamics(tip=tuning.parameters["tip"])
        self.window = Window(robot.joints, 0)
        self.cogging = Cogging(tuning.effort_scale)
        self.p: Vector = self._filter.p.copy()
        self.innovation: Innovation | None = None
        self.rest, self.announced = RestTest(tuning), 0.0
        self.pushed_at_rest: Vector | None = None
        self.links: Callable[[Vector, Vector, Vector], Vector] | None = None
        self._time, self._roughness = -np.inf, np.zeros(robot.joints)
        self._unlearnable = 0
        """Steps until the window holds no sample that must not be learnt."""
        self.configure(WINDOW, FORGETTING)
        self._updated: float
        self._work: Iterator[None]
        self._restart()

    @property
    def P(self) -> Matrix:
        """The covariance of what has been accepted."""
        return self._filter.P

    @property
    def payload(self) -> float:
        """The mass in kg that the last link has beyond its description."""
        mass = self.regressor.last_link.start
        return float(self.p[mass] - self.regressor.described[mass])

    @property
    def learning_payload(self) -> bool:
        """Whether ``p`` is following a new payload, which then explains the whole prediction error."""
        return self.change is not None and self.change.new_payload

    @property
    def latency(self) -> float:
        """The seconds by which torque surely acts later than the caller has allowed for, lags included."""
        i = self.regressor.latency
        return min(max(self.p.item(i) - 2 * abs(self._filter.P.item(i, i)) ** 0.5, 0.0), _LATEST)

    def inertia(self, position: Vector) -> Matrix:
        """The inertia matrix at ``position``, with two standard deviations more on its diagonal."""
        regressor, (rest, *units) = self.regressor, np.eye(len(position) + 1, len(position), -1)
        still = regressor.ordinary(position, rest, rest, rest).copy()
        columns = np.array([regressor.ordinary(position, rest, unit, rest) - still for unit in units])
        own = columns.diagonal().T
        variance = np.abs((own.dot(self.P) * own).sum(axis=1))
        return columns.dot(self._filter.p) + np.diag(2 * np.sqrt(variance))

    def external(self) -> tuple[Vector, Vector]:
        """What pushes on the arm: as a force at the tip, in the base's axes, and as each joint's torque."""
        if self.change is None and self.innovation and (torque := self.pushed_at_rest) is not None:
            jacobian = self._body.tip_jacobian(self.innovation.position) / self.rest.band
            damped = jacobian.dot(jacobian.T) + np.eye(3) / (9.81 * self.prior.heaviest) ** 2
            return np.linalg.solve(damped, jacobian.dot(torque / self.rest.band)), torque.copy()
        if self.change and self.change.push.torque.any():
            return self.change.push.force.copy(), self.change.push.torque.copy()
        if (last := self.innovation) is None:
            return np.zeros(3), np.zeros(len(self.noise))
        return last.force(self._body.tip_jacobian(last.position), self.prior.heaviest), last.torque.copy()

    def weight(self, position: Vector) -> Vector:
        """The torque that holds the arm still, by what has been accepted."""
        p, rest = self._filter.p, np.zeros((1 + len(STRIBECK_SPEEDS), len(position)))
        torque = self.regressor.geared(position, rest[0], rest[0], rest, p).dot(p) - self.regressor.held
        return torque + self.links(position, rest[0], rest[0]) if self.links else torque

    def configure(self, window: float, forgetting: float) -> None:
        """Set the window, in s, and the forgetting rate lambda, in 1/s."""
        length = min(max(2 * _UPDATES, round(window / self._tuning.period)), 2000)
        if length != self.window.length:
            self.window = Window(self._tuning.robot.joints, length)
        self._interval, self._forgetting = (length // _UPDATES - 0.5) * self._tuning.period, forgetting

    def observe(
        self,
        tracking: Tracking,
        learn: bool = True,
        planned: Vector | float = 0.0,
    ) -> None:
        """Take one state, and the torque that acted since the last. An update takes several calls.

        Without ``learn``, changes are still detected and tested, but ``p`` and ``P`` stay as they are.
        The latency is found from ``planned``, the feed-forward in the torque. The feedback would bias it, as
        it answers the very errors that the filter sees. In a short cycle that is busy, the update waits.
        """
        time, self._tracking = tracking.time, tracking
        if not 0 < time - self._time < 5 * self._tuning.period:
            self.forget_window()
        self._time = time
        self._unlearnable = self._unlearnable - 1 if learn else self.window.length
        self.window.append(time, tracking.q, tracking.applied, planned)
        if tracking.busy and self._tuning.period < _SHORT:
            return
        if next(self._work, True) and self.window.full and abs(time - self._updated) > self._interval:
            self._work = self._update(min(abs(time - self._updated), 4 * self._interval))
            self._updated = time
            next(self._work)

    def forget_window(self) -> None:
        """After a gap, or torques that were misread."""
        self.window.clear()
        self.rest.clear()
        self.innovation = self.pushed_at_rest = None

    def _restart(self) -> None:
        self._updated, self._work = -np.inf, iter(())
        self.change: Change | None = None
        self._checkpoints = deque([KalmanFilter(self._filter.p, self._filter.P)], maxlen=2)
        self._age = self._moved = 0.0
        self.pushed_at_rest = None
        self.p = self._filter.p.copy()

    def _update(self, dt: float) -> Iterator[None]:
        mean, learn = self.window.average(self.window.length), self._unlearnable <= 0
        pause = [None] * (self._tuning.period < _SHORT)
        yield
        sliding = np.abs(mean.velocities) > _CREEP + 2 * mean.jitter
        curves = np.tanh(mean.velocities / STRIBECK_SPEEDS[:, None, None])
        steps = mean.shares.dot(np.concatenate((np.sign(mean.velocities)[None], curves)) * sliding)
        stuck = mean.shares.dot(~sliding)
        regressor, kalman, moving = self.regressor, self._filter, bool((stuck < 0.5).any())
        W = regressor.geared(mean.q, mean.qd, mean.qdd, steps, self.p)
        breakaway = regressor.breakaway(self.p)
        friction = breakaway + 2 * np.sqrt(np.abs(kalman.P.diagonal()[regressor.coulomb]))
        stiction = stuck * friction
        R = self.least_noise + self.noise + (_TIMING * mean.torque_rate) ** 2 + (stiction / 2) ** 2
        W, torque, load = W.copy(), mean.torque + regressor.held, regressor.load
        yield from pause
        if self.links:
            torque -= self.links(mean.q, mean.qd, mean.qdd)
        # A joint that crosses the Stribeck curve within one segment would only bias it.
        quick = np.abs(mean.qdd) * (mean.seconds / len(mean.shares)) > STRIBECK_SPEEDS[-1] / 2
        torque -= quick * W[:, regressor.stribeck].dot(self.p[regressor.stribeck])
        W[quick, regressor.stribeck] = 0
        W[:, regressor.latency] = mean.planned_rate * (stuck < 0.05)
        gears = Gears(steps[0], stuck, self.p, load, friction)
        measurement = Measurement(W, torque - self.cogging.mean(mean, self.latency), R, 1.1 * stiction)
        yield
        # The filter would learn a gradual change away, so the older checkpoint judges.
        before = self._checkpoints[0]
        before.predict(measurement)
        # A payload shows on few joints, and the mean over all would hide it until the noise had grown to fit.
        before.nis = max(before.nis, before.nis_along(W.dot(self.prior.kilogram)) / 2)
        self._roughness += dt / _NOISE_MEMORY * (_ALIASING * mean.jitter / mean.seconds - self._roughness)
        seen = -before.error, before.nis, mean.q, mean.qd, self._roughness.copy()
        self.innovation = judged = Innovation(*seen, gears, measurement, before.P)
        # An announcement that is withdrawn still holds for the load that is being tested.
        self.announced = max(self._tuning.parameters["contact.payload"], self.announced * bool(self.change))
        if self.announced:
            self.rest.clear()
        self.pushed_at_rest = self.rest.update(self._tracking, measurement, before.p, gears, breakaway)
        if self.pushed_at_rest is not None and self.change is None:
            self._filter, learn = KalmanFilter(before.p, before.P), False
            self.p, self._checkpoints = before.p.copy(), deque([before], maxlen=2)
        if before.nis < NIS_LIMIT:
            weight = learn * dt / _NOISE_MEMORY * (stuck < 0.05)
            unexplained = before.error**2 * R / before.variance
            self.noise = self.noise + weight * (np.minimum(unexplained, 4 * R) - self.noise)
        elif self.change is None:
            self._filter = before
            self.change = Change(before, self.prior, regressor)
        if self.change is None:
            if learn:
                yield from pause
                kalman.predict(measurement)
                kalman.correct()
                yield
                self._tend(dt, moving)
                self.p = kalman.p.copy()
                yield
                self.cogging.learn(mean, kalman.error, kalman.variance, stuck < 0.05, dt)
                yield from self.cogging.search()
                yield  # The next update would start in this very cycle.
            return
        yield
        telling = learn and (moving or self.announced > 0)
        yield from self.change.update(judged, self._body.tip_jacobian(mean.q), dt, telling)
        self.p = self.change.p.copy() if learn else self.p
        if (accepted := self.change.accepted) is not None:
            self._filter, self.change, self.innovation = accepted, None, None
            self._checkpoints = deque([KalmanFilter(accepted.p, accepted.P)], maxlen=2)

    def _tend(self, dt: float, moving: bool) -> None:
        """Project, and now and then forget and keep a checkpoint."""
        kalman = self._filter
        self._moved += dt * moving
        self.prior.project(kalman.p, kalman.P)
        self._age += dt
        if self._age > _CHECKPOINT:
            kalman.P += min(1.0, self._forgetting * self._moved) * (self.P0 - kalman.P)
            kalman.P, self._age, self._moved = 0.5 * (kalman.P + kalman.P.T), 0.0, 0.0
            self._checkpoints.append(KalmanFilter(kalman.p, kalman.P))

    def start_from(self, p: Vector) -> None:
        """Take ``p`` as the estimate, with the uncertainty of a description."""
        self._filter = KalmanFilter(p, self.P0)
        self._restart()

    def take_over(self, other: "KalmanEstimator") -> None:
        """Go on from what ``other`` has accepted."""
        self.links = None
        self.forget_window()
        self.restore(other.state())

    def state(self) -> Arrays:
        """A copy of what has been accepted. The gear's friction has keys of its own, which may be missing."""
        p, P, n = self._filter.p, self._filter.P, self.regressor.weight.stop
        return {
            "parameters": p[:n].copy(),
            "covariance": P[:n, :n].copy(),
            "noise": self.noise.copy(),
            "gear_parameters": p[n:].copy(),
            "gear_covariance": P[n:].copy(),
            "cogging": self.cogging.state(),
        }

    def restore(self, state: Arrays) -> None:
        """Go on from a ``state``, or raise ``StateError``."""
        p, P, n = self.regressor.described.copy(), self.P0.copy(), self.regressor.weight.stop
        shapes = {"parameters": (n,), "covariance": (n, n), "noise": self.noise.shape}
        if "gear_parameters" in state:
            shapes |= {"gear_parameters": p[n:].shape, "gear_covariance": P[n:].shape}
            shapes["cogging"] = self.cogging.state().shape
        for name, shape in shapes.items():
            if name not in state or state[name].shape != shape or state[name].dtype.kind not in "fiu":
                raise StateError(f"the state of composite needs '{name}' with shape {shape}")
        p[:n], P[:n, :n] = state["parameters"], state["covariance"]
        if "gear_parameters" in state:
            p[n:], P[n:] = state["gear_parameters"], state["gear_covariance"]
            P[:, n:] = P[n:].T
            self.cogging.restore(state["cogging"])
        elif self._tuning.parameters["gravity_compensated"]:
            p[:] = self._with_described_weights(p, P)
        self._filter, self.noise = KalmanFilter(p, P), np.abs(state["noise"]).astype(float)
        self._restart()

    def _with_described_weights(self, p: Vector, P: Matrix) -> Vector:
        """The nearest p whose links weigh what is described, as a state without the gear's keys assumes."""
        columns = np.arange(self.regressor.last_link.start)
        W = np.eye(len(p))[columns[columns % LINK_PARAMETERS < WEIGHT_PARAMETERS]]
        if not len(W):
            return p
        kalman, variance = KalmanFilter(p, P), W.dot(self.P0.diagonal())
        kalman.predict(Measurement(W, W.dot(self.regressor.described), 1e-2 * variance, 0 * variance))
        kalman.correct()
        return kalman.p
