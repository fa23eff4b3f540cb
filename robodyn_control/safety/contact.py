"""Contact, from the torque that the learnt model does not explain. This is no safety function."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.estimation.change import Cause
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.estimation.innovation import Innovation
from robodyn_control.estimation.kalman import NIS_LIMIT
from robodyn_control.parameters import Parameter
from robodyn_control.robot.dynamics import RigidBody
from robodyn_control.safety.verdict import OK, Fault, Signals, TorqueMonitor, Verdict
from robodyn_control.scales import AT_REST, REVERSAL, TRANSIENT, UNNOTICED

CONTACT = "contact"
"""The fault's kind."""
_OUTCOMES = {"stop": "braking, giving way and holding until reset", "float": "floating until reset"}
_REACTION = Parameter(
    "contact.reaction",
    "report",
    "",
    "To a contact: report it, stop, or in torque mode float.",
    choices=("report", *_OUTCOMES),
)
PARAMETERS = (
    _REACTION,
    Parameter(
        "contact.payload", 0.0, "kg", "Announces a load: to take or leave this much is no contact.", 0, 1e4
    ),
    Parameter("contact.threshold", 1.0, "", "Scales the torque that counts as a contact.", 1, 100),
)
NO_FLOATING = replace(_REACTION, choices=("report", "stop"))
"""A stock controller's own feedback cannot float."""

_THRESHOLD = 30.0
"""Of the innovation's squared Mahalanobis distance. Cogging and elastic gears alone reach half of this."""
_RELEASE = 1 / 3
"""A contact ends once it has been below this share of the threshold for longer than a reversal."""
_FRICTION_DRIFT = 0.05
"""Of a joint's friction, as a standard deviation. Warming up may add three before the estimate follows."""
_PAYLOAD_SIGMAS = 3.0
"""An announced load is this many standard deviations, which leaves room for one that is off centre."""
_ADVANCE, _RETREAT = 0.25, 0.05
"""Of Lambda e. A pushed arm returns faster than the first, or is driven back faster than the second."""
_SEEN_WITHIN = 0.2
"""Seconds. A load that friction hides at rest shows this soon in the next move."""


class ContactMonitor(TorqueMonitor):
    """There is a contact while the innovation r has r' S^-1 r above a threshold, or while a resting arm's
    torque has changed by more than its friction explains.

    S is the covariance that the estimator predicts for r, so the threshold in Nm falls as it learns. A new
    payload is a contact until the estimator has accepted it, unless it was announced.

    The law is paused, for anti-windup, only while the arm is blocked: off its path along r, and neither
    giving way nor returning. Against a mere push, an integral holds the path.
    """

    _warning = ""

    def configure(self) -> None:
        self._reaction: str = self.parameters["contact.reaction"]

    def restart(self, time: float, position: Vector) -> None:
        self._armed = self._free = time
        self._felt = self._rested = -math.inf
        self._force, self._came_at_rest = 0.0, False

    def check(self, signals: Signals) -> Verdict:
        estimator, tracking = signals.estimator, signals.tracking
        now, reaction = tracking.time, self._reaction
        if signals.blind and reaction in _OUTCOMES:
            return self._warn(now, f"{signals.blind}, so a contact will not {reaction} the arm")
        self._warning = ""
        if estimator is None or (innovation := estimator.innovation) is None:
            self.restart(now, tracking.q)
            return OK
        change, detected = estimator.change, now - self._felt < REVERSAL
        if change is None:
            if np.abs(tracking.reference.velocity).max() < AT_REST:
                self._rested = now
            self._came_at_rest = now - self._rested < _SEEN_WITHIN
        force = math.hypot(*change.push.force) if change and change.cause is Cause.PUSH else 0.0
        unexplained = self._significant(estimator, innovation, _RELEASE if detected else 1.0)
        if unexplained or estimator.pushed_at_rest is not None:
            self._felt, self._force = now, force
        elif detected and force > self._force / 2 > 0:
            self._felt = now  # Friction hides a push while the joints that carry it turn round.
        elif not detected:
            self._free = now
            return OK
        if not (change and self._blocked(estimator, innovation, tracking.error)):
            self._free = now
        # The trainer may learn under a load that came at rest and fits a payload. Its acceptance takes a
        # second of motion, which in a pick-and-place is most of the motion.
        carried = change and change.cause is Cause.PAYLOAD and not change.new_payload and self._came_at_rest
        clean = bool(carried) or (change is None and self._felt < now)
        fault = self._fault(estimator, innovation, _OUTCOMES[reaction]) if reaction in _OUTCOMES else None
        adapt = now - self._free < REVERSAL
        return Verdict(fault, adapt=adapt, clean=clean, settled=False, contact=True)

    @cached_property
    def _body(self) -> RigidBody:
        return self.robot.dynamics()

    def _fault(self, estimator: KalmanEstimator, innovation: Innovation, outcome: str) -> Fault:
        message = (
            f"something pushes on the arm, as {math.hypot(*estimator.external()[0]):.0f} N at the tip would"
        )
        torque = innovation.torque if estimator.pushed_at_rest is None else estimator.pushed_at_rest
        return Fault(CONTACT, message, True, outcome=outcome, push=(innovation.position, torque))

    def _warn(self, now: float, warning: str) -> Verdict:
        """Say once that the reaction which was asked for cannot happen, unless the start is the cause."""
        if warning == self._warning or now - self._armed <= 2 * TRANSIENT:
            return OK
        self._warning = warning
        return Verdict(message=warning)

    def _significant(self, estimator: KalmanEstimator, innovation: Innovation, share: float) -> bool:
        r = innovation.torque
        threshold = share * _threshold(self.parameters["contact.threshold"], len(r))
        # S is at least the estimator's own, so most windows need no matrix.
        if innovation.nis * len(r) < threshold:
            return False
        S = _covariance(estimator, innovation)
        counts = (
            self._body.inertia(innovation.position) + np.diag(self.robot.rotor_inertia)
        ) * innovation.roughness
        return bool(r.dot(np.linalg.solve(S + counts.dot(counts.T), r)) > threshold)

    def _blocked(self, estimator: KalmanEstimator, innovation: Innovation, error: Vector) -> bool:
        # A joint that sticks under a new load needs its integral to get back. A table looks like less load.
        if (change := estimator.change) and change.cause is Cause.PAYLOAD and change.push.force[2] < 0:
            return False
        along = innovation.torque / (np.linalg.norm(innovation.torque) or 1.0)
        displaced, speed = along.dot(error), along.dot(innovation.velocity) / self.tuning.slope
        return bool(displaced > UNNOTICED and -_ADVANCE * displaced < speed < _RETREAT * displaced)


def least_seen(estimator: KalmanEstimator, scale: float) -> Vector:
    """About the least torque on each joint alone that counts as a contact now. Infinite at the start."""
    if (innovation := estimator.innovation) is None:
        return np.full(len(estimator.noise.running), np.inf)
    spread = np.linalg.inv(_covariance(estimator, innovation)).diagonal() ** -0.5
    in_motion = innovation.measurement.dead_zone + _threshold(scale, len(spread)) ** 0.5 * spread
    return np.minimum(in_motion, estimator.rest.band)


def _threshold(scale: float, joints: int) -> float:
    """It is never below the estimator's own, so a contact always finds learning suspended."""
    return scale**2 * max(_THRESHOLD, NIS_LIMIT * joints)


def _covariance(estimator: KalmanEstimator, innovation: Innovation) -> Matrix:
    S = innovation.covariance() + np.diag((_FRICTION_DRIFT * innovation.gears.friction) ** 2)
    if estimator.announced:
        W, load, mass = innovation.measurement.W, estimator.prior.load, estimator.regressor.last_link.start
        S += (estimator.announced / _PAYLOAD_SIGMAS) ** 2 / load[mass, mass] * W.dot(load).dot(W.T)
    return S
