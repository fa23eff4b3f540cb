"""Torque mode's output: robodyn closes the loop, with a torque for each state."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.modes.law_mode import WINDOW, LawMode
from robodyn_control.modes.messages import State, Status
from robodyn_control.modes.observer import Observation
from robodyn_control.parameters import flatten
from robodyn_control.robot import Robot
from robodyn_control.safety.oscillation import fitted
from robodyn_control.safety.reactions import Floating, brake_arm
from robodyn_control.safety.verdict import Fault, Signals
from robodyn_control.scales import TRANSIENT
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.trajectories.spline import Spline
from robodyn_control.tuning import INTEGRAL_GAIN, LONGEST_STEP, Backoff, Tuning, gear_twist

LONGEST_BRAKING = 2.0
"""Seconds after which a release stops waiting for the reference to come to rest."""
_COUNTED = 35
"""States in which the encoders' resolution is looked for: all of them at first, and then once in a window."""
_LOAD_MEMORY = 1.7
"""Seconds. Over longer than most moves, motion's share of the torque beyond gravity cancels."""
_SLEWING_STEPS = 10
"""A command that lags by more steps of the rate limit than this is held back by more than noise."""
_TWIST_FILTER = 1.5
"""In bandwidths. Its error at 1 Hz is then 1%, and it does not excite a gear's first mode."""


class TorqueMode(LawMode):
    """The law's torque; after a fault, that of ``pid``, with the last good estimate of the load."""

    name, closes_loop = "torque", True

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        super().__init__(robot, parameters)
        self._zero = zero = np.zeros(robot.joints)
        self._limiter, self._twist = Limiter(self.tuning), Twist(self.tuning)
        self._sent: deque[Vector] = deque([zero])
        """The commands that have yet to act, behind the one that has."""
        self._load: Vector = zero
        """What holds the arm up, beyond the description's gravity."""
        self._integral: Vector = zero
        """That of a fall-back."""
        self._floating: Floating | None = None
        self._commanded, self._braking_cycles, self._uncounted = False, 0, _COUNTED
        self._begin()
        self._limiter.start_from(self.observer.gravity(robot.home))

    def status(self) -> Status:
        status, torque = super().status(), self._limiter.torque
        feedback = -self.tuning.damping * self.observer.last.s
        saturated = self._limiter.saturated
        return replace(
            status,
            torque=torque,
            feedback=feedback,
            feedforward=torque - feedback,
            saturated=saturated,
            backed_off=self.tuning.backed_off(),
        )

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        super().set_parameters(changes)
        if flatten(changes).keys() & {"damping", "bandwidth", "inertia", "delay", "backoff"}:
            self.tuning.identified = self.tuning.backoff = Backoff(np.ones(self.robot.joints))
            self._configure()

    def reset(self) -> None:
        """Clear any fault, and start afresh at the next state, with what was learnt but nothing wound up."""
        if not self.supervisor.verdict.settled:
            self.laws.roll_back()
        super().reset()
        self.laws.reset()
        self.observer.forget()
        self.started, self._floating = False, None

    def release(self) -> None:
        """Brake, go over to gravity support alone, and then become inactive."""
        if not self.releasing:
            super().release()
            braking = min(max(self.buffer.end - self.time, 0.0), LONGEST_BRAKING)
            self._braking_cycles = math.ceil((braking + TRANSIENT) * self.parameters["rate"])

    def abandon(self) -> Vector:
        super().abandon()
        return self._weight()

    def _receive(self, state: State) -> Observation:
        return super()._receive(state) if self.active else Observation.SKIPPED

    def _reference(self, state: State, given: Setpoint | None) -> Setpoint:
        if given is not None and not self._stopped and (given := self.observer.checked(given)) is None:
            self._latch(Fault("bad_reference", "the reference is not finite", True))
        if self._floating:
            return self._floating.follow(state.position, self.observer.dt)
        if self._stopped:
            return self.buffer.sample(state.time)
        reference = given or self.buffer.sample(state.time)
        if not self.tuning.elastic:
            return reference
        load = None if self._fault else self.laws.link_torque()
        return self._twist.shift(
            reference, self._body.torque(*reference) if load is None else load, self.observer.dt
        )

    def _applied(self, state: State) -> Vector:
        return self._sent[0]

    def _sense(self, state: State, tracking: Tracking) -> Signals:
        self._feedback, limiter = self._opposing * tracking.s, self._limiter
        surplus = limiter.torque - tracking.gravity
        verdict = self.supervisor.verdict
        return Signals(
            tracking, verdict, self._fault, surplus, self._feedback, limiter.saturated, *self._judge()
        )

    def _command(self, state: State, tracking: Tracking) -> Vector | None:
        if self._fault or (torque := self.laws.torque(tracking)) is None:
            self._check_law()
            if self._fault and self._fault.push:
                self._estimate_load()
            torque = tracking.gravity + self._load + self._integral + self._opposing * tracking.s
        elif not self.laws.law.supports_arm:
            torque = torque + tracking.gravity
        if coupling := self.tuning.gains.coupling:
            torque = torque - coupling * self._body.inertia(tracking.q).dot(tracking.s)
        command = self._send(torque, self.observer.dt or self.tuning.period)
        self._sent.append(self._limiter.torque)
        return command

    def _repeat(self) -> Vector | None:
        blind = self.observer.last.gravity + self._load
        return self._send(blind if self.observer.lost else self._limiter.torque, self.tuning.period)

    def _send(self, torque: Vector, dt: float) -> Vector | None:
        if not self.active:
            return None
        self._commanded |= self.started
        self._braking_cycles = self._braking_cycles - 1 if self.releasing else 0
        if not (self.releasing and self._braking_cycles < 0):
            return self._limiter.send(torque, dt).copy()
        self._limiter.cancel_blend()
        torque = self._limiter.send(weight := self._weight(), dt)
        self.active = self.releasing = not np.allclose(torque, weight)
        return torque.copy()

    def _weight(self) -> Vector:
        """The last command, which a driver may hold for ever. What a law adds at rest, such as an integral
        that friction wound up, would then turn a joint; the description's gravity cannot.
        """
        limit = self.tuning.effort_limit
        return np.clip(self.observer.gravity(self.observer.position), -limit, limit)

    def _log(self, state: State, tracking: Tracking) -> None:
        torque, reference = self._limiter.torque, tracking.reference
        if self.tuning.elastic and not self._stopped:
            reference = reference._replace(position=reference.position - self._twist.angle)
        self.history.append(state.time, state.position, torque, reference, torque, self._clean)

    def _learn(self, state: State, signals: Signals) -> None:
        tracking, dt, limiter = signals.tracking, self.observer.dt, self._limiter
        self._uncounted -= 1
        tracking.busy = not self._uncounted or state.time >= self._window_end
        if 0 < dt < LONGEST_STEP * self.tuning.period:
            free = self.supervisor.verdict.adapt and not (limiter.saturated or limiter.slewing)
            free = free and self._braking_cycles >= 0
            self.laws.adapt(tracking, dt, free and not self._fault)
            self._feed_spare(tracking, free and not self._fault)
            if free and self._fault and not self._fault.stops:
                gain = INTEGRAL_GAIN * self.tuning.pace * self.tuning.gains.loaded_share
                self._integral = self._integral + dt * gain * self._feedback
        if tracking.busy and (counts := self.observer.quantisation):
            counts.measure(self.history.snapshot(_COUNTED).position)
            self._uncounted = -1 if counts.resolution.all() else _COUNTED - 2
        super()._learn(state, signals)

    def _review(self, window: list[Signals]) -> None:
        found = self._learnable and self.parameters["backoff"] and self.laws.identify(self.observer.position)
        if found and (lower := fitted(self.tuning, *found)):
            self.tuning.identified, message = lower
            self.events.append(message)
            self._configure()
        if not (self.law.supports_arm or self._fault or self.supervisor.verdict.held):
            surplus = np.mean([each.torque for each in window], axis=0)  # type: ignore[arg-type]
            self._set_load(self._load + WINDOW / _LOAD_MEMORY * (surplus - self._load))
        super()._review(window)

    def _checkpoint(self) -> None:
        super()._checkpoint()
        self._estimate_load()

    def _estimate_load(self) -> None:
        """Ask a model what it would add to the description's gravity, to hold the arm where it is."""
        rest, estimator = self.observer.standing(), self._judge()[0]
        if self._fault and self._fault.push and estimator:
            self._set_load(estimator.weight(rest.q) - rest.gravity)
        elif self.law.supports_arm and (torque := self.laws.torque(rest)) is not None:
            self._set_load(torque - rest.gravity)

    def _set_load(self, load: Vector) -> None:
        half = self.tuning.effort_limit / 2
        # A wrong load on a joint that gravity cannot turn would spin it while no states come.
        self._load = self.tuning.bearing * np.clip(load, -half, half)

    def _blend(self, step: Vector | None = None) -> None:
        # Blending from the last command would hold one sample of noise, and new models come often.
        if step is None:
            self._limiter.blend()
        else:
            self._limiter.absorb(step)

    def _configure(self) -> None:
        super()._configure()
        self._limiter.configure()
        self._opposing = -self.tuning.damping
        cycles = round(self.tuning.delay / self.tuning.period) + 1
        self._sent = deque([self._sent[0]] * cycles + list(self._sent), maxlen=cycles)
        if not self.tuning.elastic:
            self._twist.restart()

    def _restart(self, state: State) -> None:
        self._twist.restart()
        self._forget_windows()
        self._limiter.cancel_blend()
        if not self._commanded:
            self._limiter.start_from(self.observer.last.gravity)
        self._start_at(state.position)
        if self._stopped:
            self._floating = None
            self.buffer.follow(self._braking()[1].delayed(state.time))

    def _fall_back(self, fault: Fault, first: bool) -> None:
        super()._fall_back(fault, first)
        if first:
            self._estimate_load()
        self._limiter.cancel_blend()
        self._integral = self._zero

    def _stop_for(self, fault: Fault) -> None:
        super()._stop_for(fault)
        if fault.push and self.parameters["contact.reaction"] == "float":
            self._floating = Floating(self.tuning, self.observer.position, self.observer.velocity)

    def _braking(self) -> tuple[float, Spline]:
        return self.time, brake_arm(self.robot, self.observer.position, self.observer.velocity)


class Limiter:
    """Blends, and clamps the torque and its rate. ``torque`` is the last command: finite, and within them."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self.torque = np.zeros(tuning.robot.joints)
        self.saturated = False
        self._offset = self.torque
        self._starting, self._share = False, 0.0
        self.configure()

    def configure(self) -> None:
        given = self._tuning.parameters
        self._upper, self._lower = self._tuning.effort_limit, -self._tuning.effort_limit
        rate = given["limits.torque_rate"]
        self._rate = np.where(rate > 0, rate, np.inf) if rate.any() else None
        self._blend_time = given["blend_time"]
        self.slewing = False
        self.start_from(self.torque)

    def start_from(self, torque: Vector) -> None:
        self.torque = np.clip(torque, self._lower, self._upper)

    def blend(self) -> None:
        """Let the next command equal the last, and fade the difference out."""
        self._starting = True

    def absorb(self, step: Vector) -> None:
        """Cancel a known step in what is wanted, and fade the cancellation out."""
        self._offset, self._share = max(self._share, 0.0) * self._offset - step, 1.0

    def cancel_blend(self) -> None:
        self._starting, self._share = False, 0.0

    def send(self, wanted: Vector, dt: float) -> Vector:
        if self._starting:
            self._offset = self.torque - np.clip(wanted, self._lower, self._upper)
            self._starting, self._share = False, 1.0
        if self._share > 0:
            wanted = wanted + self._share * self._offset
            self._share -= dt / self._blend_time
        torque = np.minimum(np.maximum(wanted, self._lower), self._upper)
        self.saturated = bool(np.count_nonzero(torque != wanted))
        if self._rate is not None:
            # Drives judge the change from one command to the next, however late that comes.
            step = self._rate * min(dt, self._tuning.period)
            change = torque - self.torque
            self.slewing = bool(np.count_nonzero(np.abs(change) > _SLEWING_STEPS * step))
            torque = self.torque + np.minimum(np.maximum(change, -step), step)
            torque = np.minimum(np.maximum(torque, self._lower), self._upper)
        self.torque = torque
        return torque


class Twist:
    """Moves the reference by load / ``gear_stiffness``, through a second-order filter that does not lag.

    Attributes:
        angle: By how much it was last moved.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self.restart()

    def restart(self) -> None:
        self.angle = self._trend = self._rate = np.zeros(self._tuning.robot.joints)

    def shift(self, reference: Setpoint, load: Vector, dt: float) -> Setpoint:
        """``reference`` for the motors, when the gears pass ``load`` to the links."""
        tuning = self._tuning
        dt = min(dt, 2 * tuning.period)
        frequency = _TWIST_FILTER * min(tuning.bandwidth, 0.1 / tuning.period)
        behind = gear_twist(load, tuning.stiffness) - self.angle
        self._trend = self._trend + dt * frequency**2 * behind
        self._rate = self._trend + 2 * frequency * behind
        self.angle = self.angle + dt * self._rate
        return Setpoint(
            reference.position + self.angle, reference.velocity + self._rate, reference.acceleration
        )
