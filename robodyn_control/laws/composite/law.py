"""Composite adaptive control."""

from typing import Any

import numpy as np

from robodyn_control.arrays import Arrays, Mask, Matrix, Vector
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.estimation.kalman import FORGETTING
from robodyn_control.laws.base import Law
from robodyn_control.laws.composite.rest import DeadBand
from robodyn_control.laws.composite.rigid import estimate_from_model
from robodyn_control.laws.feedforward import FRICTION_SHARE
from robodyn_control.laws.migration import migrated
from robodyn_control.laws.model_based import ModelBased
from robodyn_control.laws.model_file import ModelFile
from robodyn_control.laws.wavelet import WaveletPlus
from robodyn_control.models import Model, Rigid
from robodyn_control.models.stored import nest
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.robot.regressor import STRIBECK_SPEEDS, GearedRegressor
from robodyn_control.signals import STEP
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import INTEGRAL_GAIN, Tuning, gear_twist

_LOADED = 2.0
"""Times B: the inertia under a rated payload. With B alone, a loaded arm rings after each reversal."""
_RETURN, _SLOW = 5.0, 0.03
"""r in bandwidths, below this share of each velocity limit. Loads are picked up there. Above it obstacles are
hit, and r is one bandwidth."""
_PULL = 0.1
"""Of the effort limit: the most that then pulls the arm back, since a push can pass for a payload."""
_SLOWEST = 0.014
"""Rad/s. Below this the Stribeck curve is taken as flat. Its fitted peak is an extrapolation, and with no
feedback of ours it would throw a joint past its path. Half or twice this is clearly worse."""


class Composite(ModelBased):
    """A model from the torque's prediction error, and an integral of the tracking error for the rest:

        u = Y(q, qd_d, qdd_d) p + z - K_D s - 2 B(q) Lambda de/dt
        dz/dt = -k K_D s - Y dp/dt

    p is a Kalman filter's estimate, and B the described inertia. No estimate multiplies the error,
    and z cancels each change of p. So whatever the filter concludes, a push meets a loop like ``pid``'s.
    Only in the moment after a possible payload has explained a sudden error does z give way to it. It then
    observes the torque that is still unexplained, and a spring f, which u loses, pulls the arm back:

        dz/dt = r (y - W p - z),  df/dt = r (sat(r Lambda B e) - f)

    Friction meanwhile has the direction of that return, which may be against the reference's.

    Raise ``composite.forgetting`` if the arm itself changes quickly; lower it for steadier estimates.

    Args:
        robot: The arm, with inertias.
        tuning: The gains and parameters.

    Raises:
        RobotError: The description has no inertias.
    """

    name = "composite"
    estimator: KalmanEstimator
    regressor: GearedRegressor
    parameters = (
        *ModelBased.parameters,
        FRICTION_SHARE,
        Parameter(
            "composite.tracking_gain",
            INTEGRAL_GAIN,
            "1/s",
            "k at the nominal bandwidth, which scales it.",
            0,
            200,
        ),
        Parameter(
            "composite.forgetting", FORGETTING, "1/s", "Forgetting rate of the covariance in motion.", 0, 10
        ),
        Parameter("composite.wavelets", False, "", "Let wn_plus learn what the rigid model lacks."),
        *WaveletPlus.parameters,
        Parameter("composite.model", "", "", "A rigid model to start from, in place of the description."),
    )

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        super().__init__(robot, tuning)
        self.estimator = estimator = KalmanEstimator(robot, tuning)
        self.regressor = GearedRegressor(robot, tuning.parameters["gravity_compensated"])
        self.p = estimator.p
        self.wavelets = WaveletPlus(robot, tuning, alone=False)
        self.wavelets.events = self.events
        self._dead_band = DeadBand(robot, tuning)
        self._body = robot.dynamics()
        self._file = ModelFile("composite.model")
        self.reset()

    @classmethod
    def for_stock_controller(cls) -> type[Law] | None:
        return CompositeFeedforward if cls is Composite else super().for_stock_controller()

    @property
    def model(self) -> Model:  # type: ignore[override]
        """The estimate as a ``rigid`` model. Building one takes longer than a cycle."""
        return Rigid.from_estimate(self.robot, self.estimator.regressor, self.p)

    def set_model(self, model: Model | None, what: str = "the model") -> None:
        if model is not None:
            p = estimate_from_model(self.robot, self.estimator.regressor, model, what)
            self.estimator.start_from(self._uncancelled(p) if model.includes_friction else p)
            self.p = self.estimator.p

    def _uncancelled(self, p: Vector) -> Vector:
        """``p`` without the friction that the arm cancels itself."""
        given, regressor = self.tuning.parameters, self.estimator.regressor
        if not given["friction_compensated"]:
            return p
        p = p.copy()
        for block in (regressor.viscous, regressor.coulomb, regressor.load_friction, regressor.stribeck):
            p[block] *= 1 - given[FRICTION_SHARE.name]
        return p

    def configure(self) -> None:
        super().configure()
        self._file.follow(self.tuning.parameters, self.set_model)
        tuning, given = self.tuning, self.tuning.parameters
        self._sharpness = 1 / np.r_[self.reversal_speed, STRIBECK_SPEEDS][:, None]
        self.tracking_gain = given["composite.tracking_gain"] * tuning.pace * tuning.damping
        self._shares, self._rotors = tuning.gains.lightness[:, None], np.diag(self.robot.rotor_inertia)
        self.with_wavelets = given["composite.wavelets"]
        self.wavelets.configure()
        if self.with_wavelets:
            # The two share the integral action that the loop can bear.
            self.tracking_gain = self.tracking_gain / 4
            self.wavelets.gain = 4 * self.tracking_gain
        self.estimator.configure(given["composite.forgetting"])

    def reset(self) -> None:
        self.wavelets.reset()
        self.integral = np.zeros(self.robot.joints)
        self._cancelled = np.zeros(self.robot.joints)
        """The sum of the steps that changes of p would have made."""
        self._spring, self._rate = np.zeros(self.robot.joints), 0.0
        """f, and r, which is 0 while no payload is new."""
        self._load: Vector | None = None
        self._dead_band.reset()

    def torque(self, tracking: Tracking) -> Vector:
        t, estimator, regressor = tracking, self.estimator, self.regressor
        _, qd_d, qdd_d = t.reference
        lead = self.tuning.lead + estimator.latency
        q, qd, qdd = t.q + lead * qd_d, qd_d + lead * qdd_d, qdd_d + lead * t.jerk
        rate = t.qd - qd_d
        way = qd - self.tuning.slope * t.error if estimator.learning_payload else qd
        self.direction = self._dead_band.direction(t, way, self.reversal_speed, self._pull)
        # The Stribeck curve is taken at the measured speed, so that a stuck joint gets its breakaway torque.
        steps = self.direction * np.tanh(self._sharpness * np.abs(qd + rate))
        steps[0] = self.direction
        self._Y = regressor.geared(q, qd, qdd, steps, self.p)
        self._load = regressor.load
        self._planned = self._Y.dot(self.p) - regressor.held + estimator.cogging.torque(q)
        self._B = self._shares * (self._body.inertia(t.q) + self._rotors)
        feedback = self.tuning.damping * t.s + self._B.dot(_LOADED * self.tuning.slope * rate)
        torque = self._planned + self.integral - self._spring - feedback
        return torque + self.wavelets.compensation(tracking) if self.with_wavelets else torque

    def adapt(self, tracking: Tracking, dt: float) -> None:
        estimator = self.estimator
        # The wavelets would learn a push, so z does their share of the work while a change is tested.
        gain = self.wavelets.gain if self.with_wavelets and estimator.change else self.tracking_gain
        free = self._dead_band.update(tracking)
        self.integral -= dt * free * gain * tracking.s
        planned = self._planned + self._cancelled
        estimator.observe(tracking, planned=planned)
        if estimator.p is not self.p:
            step = self._Y.dot(estimator.p - self.p)
            self.integral, self._cancelled = self.integral - step, self._cancelled - step
            self.p = estimator.p
        self._give_way(tracking, free, dt)
        if self.with_wavelets and not estimator.change:
            self.wavelets.adapt(tracking, dt)

    def _give_way(self, tracking: Tracking, free: Mask | bool, dt: float) -> None:
        """To a new payload. The spring lets go once that is no longer new, or was a push after all."""
        estimator, tuning = self.estimator, self.tuning
        if not (estimator.learning_payload and estimator.innovation):
            self._spring, self._rate = self._spring * (1 - dt * tuning.bandwidth), 0.0
            return
        if not self._rate:
            slow = np.abs(tracking.reference.velocity) < _SLOW * self.robot.velocity_limit
            self._rate = tuning.bandwidth * (_RETURN if slow.all() else 1)
        (W, y, *_), most = estimator.innovation.measurement, _PULL * tuning.effort_scale
        pull = np.clip(self._rate * tuning.slope * self._B.dot(tracking.error) * free, -most, most)
        share = -np.expm1(-dt * self._rate)
        self.integral = self.integral + share * (y - W.dot(self.p) - self.integral)
        self._spring = self._spring + share * (pull - self._spring)

    def pause(self, tracking: Tracking, dt: float) -> None:
        """Anti-windup: z may shrink, so that it lets go when the push does."""
        z = self.integral
        self.integral = np.clip(z - dt * self.tracking_gain * tracking.s, np.minimum(z, 0), np.maximum(z, 0))
        self._spring = self._spring * (1 - dt * self.tuning.bandwidth)
        self.estimator.observe(tracking, learn=False)

    def link_torque(self) -> Vector | None:
        return self._load

    def identify(self, position: Vector) -> tuple[Matrix, float]:
        return self.estimator.inertia(position), self.estimator.latency

    def state(self) -> Arrays:
        return self.estimator.state() | self._file.state() | nest("wavelets", self.wavelets.state())

    def restore(self, state: Arrays) -> None:
        if self._file.supersedes(state):
            return
        state = migrated(state, self.robot, self.estimator)
        self.require(state, {name: array.shape for name, array in self.estimator.state().items()})
        self.wavelets.restore({k.removeprefix("wavelets/"): v for k, v in state.items() if "/" in k})
        self.estimator.restore(state)
        self.p, self.integral = self.estimator.p, np.zeros(self.robot.joints)

    def status(self) -> dict[str, Any]:
        status = super().status() | {
            "payload": self.estimator.payload,
            "latency": self.tuning.delay + self.estimator.latency,
            "cogging": self.estimator.cogging.frequencies.max(axis=0),
        }
        return status | self.wavelets.status() if self.with_wavelets else status


class CompositeFeedforward(Composite):
    """u = Y(q_d, qd_d, qdd_d) p + cogging(q_d), where p follows the torque's prediction error alone.

    The stock controller gives the feedback, and its integral would fight one of ours. The learnt state is
    the same as in torque mode.
    """

    feeds_forward = True

    def torque(self, tracking: Tracking) -> Vector:
        # The stock controller already takes each effort one period early.
        (q, qd, qdd), lead = tracking.reference, self.tuning.lead - self.tuning.period
        q, qd = q + lead * qd, qd + lead * qdd
        # Near a reversal a point carries the mean friction of its interval, which keeps the impulse.
        direction = np.clip(qd / (self.reversal_speed + np.abs(qdd) * STEP / 2), -1, 1)
        speed = np.maximum(np.abs(qd), _SLOWEST)
        steps = np.vstack([direction, direction * np.tanh(speed / STRIBECK_SPEEDS[:, None])])
        regressor = self.estimator.regressor
        p = self.p if tracking.applied_is_command else self._uncancelled(self.p)
        torque = regressor.geared(q, qd, qdd, steps, p).dot(p) - regressor.held
        self._load = regressor.load
        motor = q + gear_twist(self._load, self.tuning.stiffness) if self.tuning.elastic else q
        return torque + self.estimator.cogging.torque(motor, qd * STEP)

    def adapt(self, tracking: Tracking, dt: float) -> None:
        self.estimator.observe(tracking)
        self.p = self.estimator.p

    def pause(self, tracking: Tracking, dt: float) -> None:
        self.estimator.observe(tracking, learn=False)
