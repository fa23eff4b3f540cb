"""The arm's parameters from its motion and torque, through changes of payload and pushes from outside."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator

import numpy as np

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.estimation.change import Change
from robodyn_control.estimation.cogging import Cogging
from robodyn_control.estimation.innovation import Gears, Innovation
from robodyn_control.estimation.kalman import (
    FORGETTING,
    NIS_LIMIT,
    NOISE_MEMORY,
    KalmanFilter,
    Measurement,
    Noise,
)
from robodyn_control.estimation.prior import Prior
from robodyn_control.estimation.rest import RestTest
from robodyn_control.estimation.window import Average, Window
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import GRAVITY
from robodyn_control.robot.regressor import STRIBECK_SPEEDS, GearedRegressor
from robodyn_control.scales import TRANSIENT
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

_UPDATES, _PARTS = 6, 15
"""Updates in the time of one window, since more would repeat the same data; and the parts, of about equal
cost, in which each is spread over the cycles between."""
_ALIASING = 2.0
"""Times the jitter over the window's length: the false acceleration of counts that beat with the window."""
_LATEST = 0.03
"""Seconds. No loop that is this late runs at a useful bandwidth."""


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

    p: Vector
    _filter: KalmanFilter
    _checkpoints: deque[KalmanFilter]
    _work: Iterator[None] | None
    _updated: float

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        self.regressor = GearedRegressor(robot, tuning.parameters["gravity_compensated"])
        self.prior = Prior(robot, tuning, self.regressor)
        self.P0 = self.prior.description + self.prior.load
        self.noise = Noise(tuning.effort_scale)
        self._tuning, self._body = tuning, robot.dynamics(tip=tuning.parameters["tip"])
        self.window = Window(tuning)
        self.cogging = Cogging(tuning.effort_scale)
        self.innovation: Innovation | None = None
        self.rest, self.announced = RestTest(tuning), 0.0
        self.links: Callable[[Vector, Vector, Vector], Vector] | None = None
        self._roughness = np.zeros(robot.joints)
        self._unlearnable = 0
        """Steps until the window holds no sample that must not be learnt."""
        self.configure(FORGETTING)
        self.start_from(self.regressor.described)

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
            damped = jacobian.dot(jacobian.T) + np.eye(3) / (GRAVITY * self.prior.heaviest) ** 2
            return np.linalg.solve(damped, jacobian.dot(torque / self.rest.band)), torque.copy()
        if self.change and self.change.push.torque.any():
            return self.change.push.force.copy(), self.change.push.torque.copy()
        if (last := self.innovation) is None:
            return np.zeros(3), np.zeros(len(self._roughness))
        return last.force(self._body.tip_jacobian(last.position), self.prior.heaviest), last.torque.copy()

    def weight(self, position: Vector) -> Vector:
        """The torque that holds the arm still, by what has been accepted."""
        p, rest = self._filter.p, np.zeros((1 + len(STRIBECK_SPEEDS), len(position)))
        torque = self.regressor.geared(position, rest[0], rest[0], rest, p).dot(p) - self.regressor.held
        return torque + self.links(position, rest[0], rest[0]) if self.links else torque

    def configure(self, forgetting: float) -> None:
        """Follow the bandwidth, and set the forgetting rate lambda, in 1/s."""
        self.window.configure()
        cycles = max(self.window.length // _UPDATES, math.ceil(_PARTS / 3))
        self._interval, self._parts = (cycles - 0.5) * self._tuning.period, math.ceil(_PARTS / cycles)
        self._forgetting = forgetting

    def observe(self, tracking: Tracking, learn: bool = True, planned: Vector | float = 0.0) -> None:
        """Take one state, and the torque that acted since the last. An update takes several calls.

        Without ``learn``, changes are still detected and tested, but ``p`` and ``P`` stay as they are.
        The latency is found from ``planned``, the feed-forward in the torque. The feedback would bias it, as
        it answers the very errors that the filter sees. In a cycle that is busy, the update waits.
        """
        time, self._tracking = tracking.time, tracking
        self._unlearnable = self._unlearnable - 1 if learn else self.window.length
        self.window.append(time, tracking.q, tracking.applied, planned)
        if not self.window.full:
            self._forget_judgement()
        if not self._work and self.window.full and (waited := abs(time - self._updated)) > self._interval:
            self._work, self._updated = self._update(min(waited, 4 * self._interval)), time
        for _ in range(0 if tracking.busy else self._parts):
            if self._work and next(self._work, True):
                self._work = None

    def forget_window(self) -> None:
        """After a gap, or torques that were misread."""
        self.window.clear()
        self._forget_judgement()

    def _forget_judgement(self) -> None:
        self.rest.clear()
        self.innovation = None
        self.pushed_at_rest: Vector | None = None

    def _restart(self, kalman: KalmanFilter) -> None:
        self._updated, self._work = -np.inf, None
        self.change: Change | None = None
        self.pushed_at_rest = None
        self._age = self._moved = 0.0
        self._go_on_from(kalman)

    def _update(self, dt: float) -> Iterator[None]:
        mean, learn = self.window.average(), self._unlearnable <= 0
        yield
        measurement, gears, breakaway = yield from self._measure(mean)
        yield
        judged = yield from self._judge(mean, measurement, gears, dt, learn)
        yield
        before, moving = self._checkpoints[0], bool((gears.stuck < 0.5).any())
        # An announcement that is withdrawn still holds for the load that is being tested.
        self.announced = max(self._tuning.parameters["contact.payload"], self.announced * bool(self.change))
        if self.announced:
            self.rest.clear()
        self.pushed_at_rest = self.rest.update(self._tracking, measurement, before.p, gears, breakaway)
        if self.change:
            telling = learn and (moving or self.announced > 0)
            yield from self.change.update(judged, self._body.tip_jacobian(mean.q), dt, telling)
            self.p = self.change.p.copy() if learn else self.p
            if (accepted := self.change.accepted) is not None:
                self._go_on_from(accepted)
                self.change = self.innovation = None
        elif self.pushed_at_rest is not None:
            self._go_on_from(before)
        elif learn:
            kalman = self._filter
            kalman.predict(measurement)
            yield
            kalman.correct()
            self.prior.keep_rigid(kalman.p, kalman.P)
            yield
            self.prior.keep_positive(kalman.p, kalman.P)
            self.p = kalman.p.copy()
            yield from self._tend(dt, moving)
            yield
            yield from self.cogging.learn(mean, kalman.error, kalman.variance, mean.slid, dt)
            yield from self.cogging.search()

    def _measure(self, mean: Average) -> Generator[None, None, tuple[Measurement, Gears, Vector]]:
        """The window as y = W p, what its friction depends on, and the most that this holds by ``p``."""
        slides = mean.signs != 0
        yield
        curves = np.tanh(mean.velocities / STRIBECK_SPEEDS[:, None, None]) * slides
        steps = mean.shares.dot(np.concatenate((mean.signs[None], curves)))
        stuck, regressor = mean.stuck, self.regressor
        yield
        W = regressor.geared(mean.q, mean.qd, mean.qdd, steps, self.p).copy()
        torque, load, breakaway = mean.torque + regressor.held, regressor.load, regressor.breakaway(self.p)
        yield
        friction = breakaway + 2 * np.sqrt(np.abs(self._filter.P.diagonal()[regressor.coulomb]))
        stiction = stuck * friction
        R = self.noise.of(mean) + (stiction / 2) ** 2
        if self.links:
            torque -= self.links(mean.q, mean.qd, mean.qdd)
        # A joint that crosses the Stribeck curve within one segment would only bias it.
        quick = np.abs(mean.qdd) * (mean.seconds / len(mean.shares)) > STRIBECK_SPEEDS[-1] / 2
        torque -= quick * W[:, regressor.stribeck].dot(self.p[regressor.stribeck])
        W[quick, regressor.stribeck] = 0
        W[:, regressor.latency] = mean.planned_rate * mean.slid
        yield
        measurement = Measurement(W, torque - self.cogging.mean(mean, self.latency), R, 1.1 * stiction)
        return measurement, Gears(steps[0], stuck, self.p, load, friction), breakaway

    def _judge(
        self, mean: Average, measurement: Measurement, gears: Gears, dt: float, learn: bool
    ) -> Generator[None, None, Innovation]:
        """Set ``innovation``, and begin a ``Change`` if it is too large."""
        before, (W, _, R, _) = self._checkpoints[0], measurement  # The filter would learn a slow change away.
        before.predict(measurement)
        yield
        # A payload shows on few joints, and the mean over all would hide it until the noise had grown to fit.
        before.nis = max(before.nis, before.nis_along(W.dot(self.prior.kilogram)) / 2)
        self._roughness += dt / NOISE_MEMORY * (_ALIASING * mean.jitter / mean.seconds - self._roughness)
        seen = -before.error, before.nis, mean.q, mean.qd, self._roughness.copy()
        self.innovation = Innovation(*seen, gears, measurement, before.P)
        if before.nis < NIS_LIMIT:
            self.noise.learn(before, R, learn * dt * mean.slid)
        elif self.change is None:
            self._filter, self.change = before, Change(before, self.prior, self.regressor, mean.seconds)
        return self.innovation

    def _go_on_from(self, kalman: KalmanFilter) -> None:
        """With no earlier checkpoint."""
        self._filter, self.p = kalman, kalman.p.copy()
        self._checkpoints = deque([KalmanFilter(kalman.p, kalman.P)], maxlen=2)

    def _tend(self, dt: float, moving: bool) -> Iterator[None]:
        """Now and then, forget and keep a checkpoint. The older of two is from before any transient."""
        kalman = self._filter
        self._age, self._moved = self._age + dt, self._moved + dt * moving
        if self._age > TRANSIENT / 2:
            yield
            kalman.P += min(1.0, self._forgetting * self._moved) * (self.P0 - kalman.P)
            yield
            kalman.P, self._age, self._moved = 0.5 * (kalman.P + kalman.P.T), 0.0, 0.0
            self._checkpoints.append(KalmanFilter(kalman.p, kalman.P))

    def start_from(self, p: Vector) -> None:
        """Take ``p`` as the estimate, with the uncertainty of a description."""
        self._restart(KalmanFilter(p, self.P0))

    def take_over(self, other: "KalmanEstimator") -> None:
        """Go on from what ``other`` has accepted."""
        self.links = None
        self.forget_window()
        self.restore(other.state())

    def state(self) -> Arrays:
        """A copy of what has been accepted. What a gear adds to the rigid parameters has keys of its own."""
        p, P, n = self._filter.p, self._filter.P, self.regressor.weight.stop
        return {
            "parameters": p[:n].copy(),
            "covariance": P[:n, :n].copy(),
            "noise": self.noise.running.copy(),
            "gear_parameters": p[n:].copy(),
            "gear_covariance": P[n:].copy(),
            "cogging": self.cogging.state(),
        }

    def restore(self, state: Arrays) -> None:
        """Go on from arrays with the names and shapes of ``state``."""
        p, n = np.r_[state["parameters"], state["gear_parameters"]].astype(float), len(state["parameters"])
        P = np.block([[state["covariance"], state["gear_covariance"][:, :n].T], [state["gear_covariance"]]])
        self.cogging.restore(state["cogging"])
        self.noise.running = np.abs(state["noise"]).astype(float)
        self._restart(KalmanFilter(p, P.astype(float)))
