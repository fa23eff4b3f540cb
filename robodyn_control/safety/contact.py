"""Contact, from the torque that the learnt model does not explain. This is no safety function."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.estimation.change import NIS_LIMIT, Cause
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.estimation.innovation import Innovation
from robodyn_control.parameters import Parameter
from robodyn_control.safety.monitors import Fault, Monitor, Signals
from robodyn_control.tuning import Tuning

if TYPE_CHECKING:
    from robodyn_control.controller.contact_model import ContactModel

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
STREAMING_PARAMETERS = (replace(_REACTION, choices=("report", "stop")), *PARAMETERS[1:])
"""A stock controller's own feedback cannot float."""

_THRESHOLD = 30.0
"""Of the innovation's squared Mahalanobis distance. Cogging and elastic gears alone reach half of this."""
_RELEASE, _RELEASE_SECONDS = 1 / 3, 0.1
"""A contact ends below this share of the threshold, for longer than a joint takes to reverse."""
_FRICTION_DRIFT = 0.05
"""Of a joint's friction, as a standard deviation. Warming up may add three before the estimate follows."""
_PAYLOAD_SIGMAS = 3.0
"""An announced load is this many standard deviations, which leaves room for one that is off centre."""
_ADVANCE, _RETREAT = 0.25, 0.05
"""Of Lambda e. A pushed arm returns faster than the first, or is driven back faster than the second."""
_SEEN_WITHIN = 0.2
"""Seconds. A load that friction hides at rest shows this soon in the next move."""
_PATIENCE = 1.0
"""Seconds before a warning that contact cannot be seen: longer than the first look at an effort reading."""
_BLOCKED_SECONDS = 0.06
"""Longer than a pushed arm takes to turn round."""
_BLOCKED_ERROR = 2e-4
"""Radians. Less may be the encoder's counts, or a joint that sticks."""


class ContactMonitor(Monitor):
    """There is a contact while the innovation r has r' S^-1 r above a threshold.

    S is the covariance that the estimator predicts for r, so the threshold in Nm falls as it learns. A new
    payload is a contact until the estimator has accepted it, unless it was announced.

    The law is paused, for anti-windup, only while the arm is blocked: off its path along r, and neither
    giving way nor returning. Against a mere push, an integral holds the path.

    Args:
        tuning: The arm and the ``contact.*`` parameters.
        model: Gives the estimator to judge by.
        tell: Takes a message for the user.

    Attributes:
        detected: Whether something outside pushes on the arm.
        pushed: When that was last so.
        innovation: The last one that was judged.
    """

    def __init__(self, tuning: Tuning, model: "ContactModel", tell: Callable[[str], None]) -> None:
        self._tuning, self.model, self._tell = tuning, model, tell
        self._body = tuning.robot.dynamics()
        self._announced, self._warning = 0.0, ""
        self.restart(0.0, tuning.robot.home)

    @property
    def spoils_samples(self) -> bool:
        """Whether the trainer must not learn. It may under a load that came at rest and fits a payload.

        Its acceptance takes a second of motion, which in a pick-and-place is most of the motion.
        """
        change = self.model.estimator.change if self.model.estimator else None
        if change is None:  # Once a payload is accepted, ``detected`` only waits for its release.
            return self._unexplained
        fits = change.cause is Cause.PAYLOAD and not change.new_payload
        return self.detected and not (fits and self._came_at_rest)

    def began(self) -> float:
        """When the present contact was first seen; infinity if there is none."""
        return self._began if self.detected else math.inf

    def friction(self) -> Vector | float:
        """The most that each joint's friction can hold, as far as that is learnt."""
        return self.innovation.gears.friction if self.innovation else 0.0

    def configure(self) -> None:
        self.model.choose()

    def restart(self, time: float, position: Vector) -> None:
        self._armed, self.pushed = time, -math.inf
        self._clear(time)

    def _clear(self, time: float) -> None:
        self.detected, self.learnable, self.settled = False, True, True
        self.innovation: Innovation | None = None
        self._began = self._felt = self._free = time
        self._rested = -math.inf
        self._force, self._came_at_rest, self._unexplained = 0.0, False, False

    def check(self, signals: Signals) -> Fault | None:
        if self.model.missing:  # A model may have come since.
            self.model.choose()
        self._warn(signals.time)
        estimator, now = self.model.estimator, signals.time
        if estimator is None or estimator.innovation is None:
            self._clear(now)
            return None
        self._announce(estimator)
        if estimator.change is None:
            self._rested = self._rested if signals.reference.velocity.any() else now
            self._came_at_rest = now - self._rested < _SEEN_WITHIN
        self.innovation = innovation = estimator.innovation
        self._unexplained = self._significant(estimator, innovation)
        if self._unexplained:
            if not self.detected:
                self.model.keep()
                self._began = now
            self.detected, self._felt, self._force = True, now, _pushing(estimator)
        elif self.detected and _pushing(estimator) > self._force / 2 > 0:
            # Friction hides a push while the joints that carry it turn round.
            self._felt = now
        self.detected = self.detected and now - self._felt < _RELEASE_SECONDS
        if self.detected:
            self.pushed = now
        if not (self.detected and self._blocked(estimator, innovation, signals.error)):
            self._free = now
        self.learnable, self.settled = now - self._free < _BLOCKED_SECONDS, not self.detected
        if not (self.detected and (outcome := _OUTCOMES.get(self._tuning.parameters["contact.reaction"]))):
            return None
        force = math.hypot(*estimator.external()[0])
        return Fault(
            CONTACT, f"something pushes on the arm, as {force:.0f} N at the tip would", True, outcome=outcome
        )

    def status(self) -> dict[str, Any]:
        """The fields of ``Status`` that tell of contact."""
        estimator, joints = self.model.estimator, self._tuning.robot.joints
        force, torque = estimator.external() if estimator else (np.full(3, np.nan), np.full(joints, np.nan))
        return {
            "contact": self.detected and estimator is not None,
            "external_force": force,
            "external_torque": torque,
            "contact_unavailable": self.model.missing,
        }

    def weight(self, position: Vector) -> Vector | None:
        """The torque that holds the arm still, by what was learnt before the contact."""
        return self.model.estimator.weight(position) if self.model.estimator else None

    def _warn(self, now: float) -> None:
        """Say once that the reaction which was asked for cannot happen."""
        reaction = self._tuning.parameters["contact.reaction"]
        if not self.model.missing or reaction not in _OUTCOMES:
            self._warning, self._armed = "", now
            return
        warning = f"{self.model.missing}, so a contact will not {reaction} the arm"
        if warning != self._warning and now - self._armed > _PATIENCE:
            self._tell(warning)
            self._warning = warning

    def _announce(self, estimator: KalmanEstimator) -> None:
        """An announcement that is withdrawn still holds for the load that is being tested."""
        self._announced = max(
            self._tuning.parameters["contact.payload"], self._announced if estimator.change else 0.0
        )
        estimator.expects_payload = self._announced > 0

    def _significant(self, estimator: KalmanEstimator, innovation: Innovation) -> bool:
        r, scale = innovation.torque, self._tuning.parameters["contact.threshold"]
        # It is never below the estimator's own, so a contact always finds learning suspended.
        threshold = scale**2 * max(_THRESHOLD, NIS_LIMIT * len(r)) * (_RELEASE if self.detected else 1.0)
        # S is at least the estimator's own, so most windows need no matrix.
        if innovation.nis * len(r) < threshold:
            return False
        S = innovation.covariance() + np.diag((_FRICTION_DRIFT * innovation.gears.friction) ** 2)
        if self._announced:
            W, load, mass = (
                innovation.measurement.W,
                estimator.prior.load,
                estimator.regressor.last_link.start,
            )
            S += (self._announced / _PAYLOAD_SIGMAS) ** 2 / load[mass, mass] * W.dot(load).dot(W.T)
        rotors = np.diag(self._tuning.robot.rotor_inertia)
        counts = (self._body.inertia(innovation.position) + rotors) * innovation.roughness
        S += counts.dot(counts.T)
        return bool(r.dot(np.linalg.solve(S, r)) > threshold)

    def _blocked(self, estimator: KalmanEstimator, innovation: Innovation, error: Vector) -> bool:
        # A joint that sticks under a new load needs its integral to get back. A table looks like less load.
        if (change := estimator.change) and change.cause is Cause.PAYLOAD and change.push.force[2] < 0:
            return False
        along = innovation.torque / (np.linalg.norm(innovation.torque) or 1.0)
        displaced, speed = along.dot(error), along.dot(innovation.velocity) / self._tuning.slope
        return bool(displaced > _BLOCKED_ERROR and -_ADVANCE * displaced < speed < _RETREAT * displaced)


def _pushing(estimator: KalmanEstimator) -> float:
    """The size of the force, while a push is the likeliest cause."""
    change = estimator.change
    return math.hypot(*change.push.force) if change and change.cause is Cause.PUSH else 0.0
