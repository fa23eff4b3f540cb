"""The monitors, and the supervisor that runs them. To add one, write its class and name it in MONITORS."""

import math
from collections import deque
from functools import cached_property, partial

import numpy as np

from robodyn_control.arrays import Mask, Vector
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.robot.dynamics import RigidBody
from robodyn_control.safety.contact import ContactMonitor
from robodyn_control.safety.oscillation import OscillationMonitor
from robodyn_control.safety.verdict import OK, Fault, Monitor, Signals, TorqueMonitor, Verdict
from robodyn_control.scales import AT_REST, FAR, JOB, ON_PATH, REVERSAL, TRANSIENT
from robodyn_control.tuning import VELOCITY_LIMIT, Tuning, given_or, top_speed

PARAMETERS = (
    VELOCITY_LIMIT,
    Parameter(
        "limits.tracking_error",
        0.0,
        "rad",
        "Stop above this; 0 is more than PD ever needs, and far less for an arm that saturates.",
        0,
        100,
        per_joint=True,
    ),
    Parameter(
        "limits.position_margin", 0.05, "rad", "Stop this far past a limit; negative stops short.", -1, 100
    ),
)

_SPEED_MARGIN = 1.2
"""Of the velocity limit: a spline and a servo's overshoot each add a few percent."""
_SATURATED_SECONDS = 0.2
"""Longer than the peak of an acceleration lasts."""
_BEYOND = 5.0
"""Times the rms error of the last job. Its peak would be that of the first moments of learning."""
_RETURN = 5.0
"""Time constants of the error that an arm gets to return to its path, once it is no longer held."""

# Torques are shares of each drive's effort limit.
_BREAKAWAY, _LOAD_FRICTION = 0.3, 0.4
"""More than friction can hold from one direction to the other, and the share of a gear's load that adds."""
_LEARNT_FRICTION = 3.5
"""Times a learnt friction, if that gives more: both directions, each with a stiction not yet learnt."""
_SETTLED = 0.1
"""Below this much feedback, a law's state is good enough to return to."""

_FROZEN_TRAVEL = 0.01
"""Radians: further than a reference goes while its joint sticks at a reversal."""


class LimitMonitor(Monitor):
    """Position, velocity and tracking error."""

    def restart(self, time: float, position: Vector) -> None:
        self._start = position
        self.configure()

    def configure(self) -> None:
        robot, given, start, tuning = self.robot, self.parameters, self._start, self.tuning
        velocity, error = _SPEED_MARGIN * top_speed(robot), 1 + 0 * start
        if tuning and tuning.closes_loop:  # PD alone answers a load by lagging, and pushes hard only here.
            yielding = tuning.effort_scale / tuning.damping
            velocity, error = top_speed(robot) + yielding / 2, np.maximum(1.0, 1.5 * yielding / tuning.slope)
        # An arm that starts outside its range may come back in.
        margin = given["limits.position_margin"]
        lower, upper = robot.lower - margin, robot.upper + margin
        lower, upper = (
            np.where(start < lower, start - FAR, lower),
            np.where(start > upper, start + FAR, upper),
        )
        velocity, error = (
            given_or(given["limits.velocity"], velocity),
            given_or(given["limits.tracking_error"], error),
        )
        self._lower, self._upper = np.array([lower, -velocity, -error]), np.array([upper, velocity, error])

    def check(self, signals: Signals) -> Verdict:
        tracking = signals.tracking
        values = np.array((tracking.q, tracking.qd, tracking.error))
        passed = (values < self._lower) | (values > self._upper)
        if not np.count_nonzero(passed):
            return OK
        row = int(passed.any(axis=1).argmax())
        kind = ("position", "velocity", "tracking_error")[row]
        message = f"{self.names(passed[row])} passed the {kind.replace('_', ' ')} limit"
        return Verdict(Fault(f"{kind}_limit", message, True, blocked=kind == "tracking_error"))


class SaturationMonitor(TorqueMonitor):
    """A lasting saturation pauses learning, and stops an arm that strays far beyond its usual error."""

    def restart(self, time: float, position: Vector) -> None:
        self._errors: deque[Vector] = deque(maxlen=round(JOB / self.period))
        self._began, self._last, self._returned = time, -math.inf, -math.inf
        self._bound: Vector | None = None

    def check(self, signals: Signals) -> Verdict:
        now, error = signals.tracking.time, signals.tracking.error
        # A drive that saturates may leave its limit for a moment, as the feedback swings.
        if now - self._last > _SATURATED_SECONDS / 2:
            self._began, self._at_onset, self._bound = now, error, None
            if now > self._returned:
                self._errors.append(error)
        if signals.saturated:
            self._last = now
        if not (signals.saturated and now - self._began > _SATURATED_SECONDS / 2):
            return OK if now > self._returned else Verdict(adapt=False)
        if held := now - self._began > _SATURATED_SECONDS:
            self._returned = now + _RETURN / self.tuning.slope
        if self._bound is None:  # The last errors before a saturation are already part of it.
            earlier = [0 * error, *list(self._errors)[: -round(TRANSIENT / self.period)]]
            achieved = np.sqrt(np.square(earlier).mean(axis=0))
            self._bound = np.maximum(_BEYOND * achieved, np.abs(self._at_onset) + FAR)
        error = np.abs(error)
        strays = error > self._bound
        strays &= self.parameters["limits.tracking_error"] == 0
        message = (
            f"the torque saturates, and {self.names(strays)} strayed {error[strays].max(initial=0):.2f} rad"
        )
        fault = Fault("tracking_error_limit", f"{message} from its path", True, blocked=True)
        return Verdict(fault if strays.any() else None, adapt=now > self._returned, settled=False, held=held)


class StallMonitor(TorqueMonitor):
    """A joint is held when it stays off its reference although the torque has changed a great deal.

    A frozen encoder looks like a contact too, but only after it has frozen. So a joint that still moved
    during a contact gets longer to move again.
    """

    def restart(self, time: float, position: Vector) -> None:
        self._touched: Mask = np.zeros(len(position), bool)
        self._begin(time, position, None)

    def _begin(self, time: float, position: Vector, torque: Vector | None) -> None:
        self._returned = time
        self._free: Signals | None = None
        self._last = self._rest_position = self._frozen_reference = position
        self._rest_time, self._frozen_time = np.full((2, len(position)), time)
        self._push: Vector = np.zeros(len(position))
        self._held: Mask = np.zeros(len(position), bool)
        self._rest_torque = 0 * position if torque is None else torque / self.tuning.effort_scale

    @cached_property
    def _body(self) -> RigidBody:
        return self.robot.dynamics()

    def check(self, signals: Signals) -> Verdict:
        now, q, error = signals.tracking.time, signals.tracking.q, signals.tracking.error
        on_path = np.abs(error) < ON_PATH
        if signals.torque is None or (np.count_nonzero(on_path) == len(q) and now >= self._returned):
            self._free = signals
            return OK
        if self._free:  # Every joint was free until then.
            self._touched = np.full(len(q), self._free.verdict.contact)
            self._begin(self._free.tracking.time, self._free.tracking.q, self._free.torque)
        share = signals.torque / self.tuning.effort_scale
        changed, self._last = (q != self._last) | on_path, q
        self._frozen_time[changed] = now
        self._frozen_reference = np.where(changed, q - error, self._frozen_reference)
        self._touched = (self._touched | changed) & signals.verdict.contact
        free = (np.abs(q - self._rest_position) > ON_PATH) | on_path
        self._rest_time[free] = now
        self._rest_position = np.where(free, q, self._rest_position)
        self._rest_torque[free] = share[free]
        # A torque that only lets go, as after a shake, pushes against nothing. A joint that was held stays so
        # until it moves, although the roll-back takes its torque away.
        push = np.minimum(np.abs(share - self._rest_torque), 2 * np.abs(share))
        self._push = np.maximum(push, self._push * self._held) * ~free
        self._held = (self._push > _BREAKAWAY) & (now - self._rest_time > REVERSAL)
        if self._push.max() < _SETTLED and now >= self._returned:
            return OK
        if held := bool(self._held.any()):
            self._returned = now + _RETURN / self.tuning.slope  # The rush back would spoil what was learnt.
        fault = self._frozen(signals) if self._push.max() > _BREAKAWAY else None
        return Verdict(fault, adapt=now >= self._returned, settled=self._push.max() < _SETTLED, held=held)

    def _frozen(self, signals: Signals) -> Fault | None:
        tracking, scale = signals.tracking, self.tuning.effort_scale
        breakaway = _BREAKAWAY + _LOAD_FRICTION * np.abs(
            self._rest_torque + self._body.gravity(tracking.q) / scale
        )
        if signals.estimator and signals.estimator.innovation:
            learnt = signals.estimator.innovation.gears.friction
            breakaway = np.maximum(breakaway, _LEARNT_FRICTION * learnt / scale)
        frozen = (self._push > breakaway) & (np.abs(tracking.reference.velocity) > AT_REST)
        frozen &= tracking.time - self._frozen_time > np.where(self._touched, TRANSIENT, REVERSAL)
        frozen &= np.abs(tracking.q - tracking.error - self._frozen_reference) > _FROZEN_TRAVEL
        message = (
            f"{self.names(frozen)} does not move with its reference: a frozen encoder or a blocked joint"
        )
        return Fault("frozen_encoder", message, True, blocked=True) if frozen.any() else None


class DivergenceMonitor(TorqueMonitor):
    """Feedback alone would supply the torque that the motion needs. Far more is spent against the law."""

    def restart(self, time: float, position: Vector) -> None:
        self._time, self._means = time, np.zeros((2, len(position)))

    def check(self, signals: Signals) -> Verdict:
        if signals.torque is None or signals.feedback is None:
            return OK
        now = signals.tracking.time
        blend, self._time = min(1.0, (now - self._time) / TRANSIENT), now
        # Under a clamp, the torque says nothing of what the motion needs.
        sizes = np.abs((0 * signals.feedback if signals.saturated else signals.feedback, signals.torque))
        self._means += blend * (sizes - self._means)
        feedback, total = self._means / self.tuning.effort_scale
        if max(feedback.tolist()) < _SETTLED:
            return OK
        if not (opposed := feedback > 2 * (total + _SETTLED)).any():
            return Verdict(settled=False)
        message = f"the law tracks worse than plain feedback on {self.names(opposed)}"
        return Verdict(Fault("growing_error", message, False), settled=False)


MONITORS: tuple[type[Monitor], ...] = (
    ContactMonitor,
    LimitMonitor,
    SaturationMonitor,
    StallMonitor,
    DivergenceMonitor,
    OscillationMonitor,
)


class Supervisor:
    """Checks each monitor when it is due, and merges their verdicts.

    Args:
        robot: The arm.
        parameters: The mode's.
        tuning: Its gains; None in a mode that sends no torque.

    Attributes:
        verdict: What stands, of all the monitors' last answers.
    """

    def __init__(self, robot: Robot, parameters: Parameters, tuning: Tuning | None) -> None:
        kinds = [kind for kind in MONITORS if tuning or not issubclass(kind, TorqueMonitor)]
        self.monitors = [kind(robot, parameters, tuning) for kind in kinds]
        self._period: float = 1 / parameters["rate"]
        self.restart(0.0, robot.home)

    def configure(self) -> None:
        for monitor in self.monitors:
            monitor.configure()

    def restart(self, time: float, position: Vector) -> None:
        for monitor in self.monitors:
            monitor.restart(time, position)
        self.verdict, self._answers = OK, [OK] * len(self.monitors)
        # They take turns, so that no cycle has to run them all.
        self._due = [
            time + turn / len(self.monitors) * each.period for turn, each in enumerate(self.monitors)
        ]

    def check(self, signals: Signals) -> Verdict:
        """The standing verdict, with this cycle's events and the gravest of its faults."""
        now, fresh = signals.tracking.time + self._period / 2, []
        for index, monitor in enumerate(self.monitors):
            if now >= self._due[index]:
                self._due[index] = now + monitor.period - self._period / 2
                if (answer := monitor.check(signals)) is not OK or self._answers[index] is not OK:
                    self._answers[index] = answer
                    fresh.append(answer)
        if not fresh:
            return self.verdict
        *_, adapt, clean, settled, held, contact = zip(*self._answers, strict=True)
        standing = partial(
            Verdict,
            adapt=all(adapt),
            clean=all(clean),
            settled=all(settled),
            held=any(held),
            contact=any(contact),
        )
        faults, messages, backoffs, ended, *_ = (
            list(filter(None, each)) for each in zip(*fresh, strict=True)
        )
        self.verdict, gravest = standing(), max(faults, key=lambda fault: fault.stops, default=None)
        return standing(gravest, "; ".join(messages), next(iter(backoffs), None), "".join(ended[:1]))
