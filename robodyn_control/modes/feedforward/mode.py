"""Feed-forward mode's output: the path with a model's torque at each point, for a stock controller."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from robodyn_control import tuning
from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.errors import ModelError, StateError
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.laws import LAWS, Law
from robodyn_control.laws.pid import ProportionalIntegralDerivative
from robodyn_control.laws.wavelet import WaveletPlus
from robodyn_control.models.stored import Stored
from robodyn_control.modes.cycle import Mode
from robodyn_control.modes.feedforward.adaptation import Adaptation
from robodyn_control.modes.feedforward.loop_fit import SMOOTHING
from robodyn_control.modes.feedforward.repeated_effort import RepeatedEffort
from robodyn_control.modes.law_mode import LawMode
from robodyn_control.modes.messages import Points, State, Status
from robodyn_control.modes.points import HORIZON, PAST, PointsMode
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.safety import contact
from robodyn_control.safety.verdict import Fault, Signals
from robodyn_control.scales import FAR, GRADUAL, SIGMAS
from robodyn_control.signals import STEP, derivative, interpolate, smooth_unbiased, steps
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.trajectories.joining import brake, rejoin
from robodyn_control.trajectories.spline import Spline
from robodyn_control.tuning import gear_twist, merged

REFRESH = HORIZON / 6
"""Seconds between windows while anything changes. This process may freeze for the rest of one, unfelt."""
_LATE = "this node was late with the stock controller's points: give it more CPU, or real-time priority"
_FOREIGN = "the stock controller left the reference: is something else commanding it?"
_REPEATS = "feedforward.repeats"
"""Where a state file holds them. No law can have this name."""
_LEARN_REPEATS = Parameter(
    "feedforward.learn_repeats",
    True,
    "",
    "In feed-forward mode, learn the effort of a path that comes again.",
)
_SATURATED = 0.99
"""Of the effort limit. A reading of a clamped torque is never exact."""
_STRAINED = 0.25
"""Of the effort limit. With no reading, a stock integral that leaves this much to PD has surely run out."""


class FeedforwardMode(PointsMode, LawMode):
    """Sends windows of points whose effort is the law's torque at zero error.

    A window starts in the past, so that the stock controller changes over in mid-curve, and ends at rest.
    The monitors that judge the torque need ``State.effort``.
    """

    name, closes_loop = "feedforward", False

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        super().__init__(robot, parameters)
        self._adaptation = Adaptation(self.tuning, self.observer, self.history, self.laws, self.events)
        self._reading = self._adaptation.reading
        self._zero = zero = np.zeros(robot.joints)
        self._times: Vector = np.zeros(1)
        """Those of the last window."""
        self._efforts_sent: Matrix = zero[None]
        self._twists_sent: Matrix = zero[None]
        self._twist = Spline.constant(zero)
        """Those twists, smoothed: by how much the motors lead the path."""
        self._offset: Vector = zero
        """What the efforts hold beyond the law's torque, since the stock integral carries as much."""
        self._paths: deque[Spline] = deque(maxlen=round(HORIZON / REFRESH))
        """The paths last sent, one of which the stock controller follows."""
        self._runs_out = math.inf
        """When the newest of them leaves the path, to brake."""
        self._due = self._agreed_by = self._pushed = -math.inf
        self._fell_back = False
        self._judged_with_gravity: bool | None = None
        """Whether the efforts that the estimator got held the arm's weight; None before the first."""
        self._begin()

    @classmethod
    def law_classes(cls) -> Mapping[str, type[Law]]:
        return {name: kind for name, law in LAWS.items() if (kind := law.for_stock_controller())}

    @classmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        # The stock controller took its gains from these when it was launched.
        gains = {each.name for each in (*tuning.PARAMETERS, *ProportionalIntegralDerivative.parameters)}
        fixed = gains - {"delay", "limits.effort"}
        declared = merged(
            [contact.NO_FLOATING], super().declarations(), WaveletPlus.parameters, [_LEARN_REPEATS]
        )
        return tuple(replace(each, live=False) if each.name in fixed else each for each in declared)

    def status(self) -> Status:
        status, added = super().status(), self._sent_for(self.time)
        learnt = status.learnt | {"reading": str(self._reading)}
        rollbacks = status.rollbacks + self._adaptation.rollbacks
        return replace(
            status, feedforward=added, feedback=status.torque - added, learnt=learnt, rollbacks=rollbacks
        )

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        before = self.laws.name
        super().set_parameters(changes)
        if self.laws.name != before or any(name.endswith(".model") for name in changes):
            self._begin_law()
            self._adaptation.repeats.clear()

    def reset(self) -> None:
        super().reset()
        self._blend()

    def sample_facts(self) -> dict[str, Any]:
        facts = Mode.sample_facts(self) if self._reading.is_command else super().sample_facts()
        lacks = self.parameters["gravity_compensated"] and not self._reading.includes_gravity
        return facts | {"gravity_compensated": lacks}

    def state(self) -> dict[str, Arrays]:
        return super().state() | {_REPEATS: self._adaptation.repeats.state()}

    def restore(self, state: Mapping[str, Arrays]) -> None:
        repeats = RepeatedEffort(self.tuning.effort_scale)
        try:
            if _REPEATS in state:
                repeats.restore(Stored(state[_REPEATS], "the saved effort of repeats"))
        except ModelError as cause:
            raise StateError(str(cause)) from cause
        with self.lock:
            super().restore(state)
            self._adaptation.repeats = repeats
            self._begin_law()

    def _begin_law(self) -> None:
        """An integral that was saved in torque mode would be added to the stock controller's own."""
        self.laws.reset()
        self.laws.commit()
        self._adaptation.begin()
        self._choose_estimator(afresh=True)

    def _blend(self, step: Vector | None = None) -> None:
        """The next window does that. A trainer's models come often, and wait for the usual one."""
        self._due = -math.inf if step is None else min(self._due, self.time + REFRESH)
        if step is not None:
            self._adaptation.begin()

    def _probe(self) -> Tracking:
        return self._on_path(self.buffer.sample(self.time))

    def _restart(self, state: State) -> None:
        twist = self._hold_twist()
        super()._restart(
            state._replace(reference=None if state.reference is None else state.reference - twist)
        )
        self._runs_out = math.inf
        self._adaptation.blocks.restart(state.time)
        self._forget_windows()
        self._support_at_once()

    def _hold_twist(self) -> Vector:
        """Keep the present twist, whatever the clock does next, and return it."""
        angle = self._twist.at(self._previous[0].time if self._previous else self.time).position
        self._twist, self._twists_sent = Spline.constant(angle), np.tile(angle, (len(self._times), 1))
        return angle

    def _support_at_once(self) -> None:
        """After a jump of the reference. Fading in from the effort of another pose would let the arm sag."""
        self._times, self._twists_sent = np.zeros(1), self._twists_sent[:1]
        self._efforts_sent = self._torques(self.buffer.spline.sample([self.time]))[0] + self._offset
        self._agreed_by = self.time + 2 * self.lead

    def _keep_time(self, state: State) -> None:
        """The stock controller has gone on with the last window, so that part of the path cannot change."""
        super()._keep_time(state)
        self._reading.is_command = state.effort_is_command
        present, soonest = state.time + state.backlog, state.time + self.lead
        if present > self._runs_out:
            self._runs_out, self.changed = math.inf, math.inf
            self.buffer.follow(self._paths[-1])
            self._latch(Fault("late", _LATE, True))
        elif self._paths and -math.inf < self.changed < (present + soonest) / 2:
            self.changed = soonest
            self.buffer.follow(rejoin(self.robot, self._paths[-1], self.buffer.spline, self.changed))

    def _check_reference(self, state: State, reference: Vector, expected: Vector) -> None:
        """Stop where the stock controller is, if it has left the path."""

        def agrees(position: Vector) -> bool:
            return bool(np.abs(self.observer.nearest(reference - position)).max() <= FAR)

        if agrees(expected):
            return
        ours = any(agrees(window.at(state.time).position) for window in self._paths)
        self._latch(Fault("late", _LATE, True) if ours else Fault("reference", _FOREIGN, True))
        self.buffer.hold(reference - self._hold_twist())
        self.changed, self._runs_out = -math.inf, math.inf
        self._support_at_once()

    def _reference(self, state: State, given: Setpoint | None) -> Setpoint:
        reference = self.buffer.sample(state.time)
        return Setpoint(*np.add(reference, self._twist.at(state.time))) if self.tuning.elastic else reference

    def _applied(self, state: State) -> Vector:
        """The effort, less the weight that the arm adds to the stock controller's command."""
        if state.effort is None:
            return self._unknown
        added = self.parameters["gravity_compensated"] and self._reading.includes_gravity
        return state.effort - self._body.gravity(state.position) if added else state.effort

    def _sense(self, state: State, tracking: Tracking) -> Signals:
        torque = feedback = None
        limit = self.tuning.effort_limit
        if state.effort is None or self._reading.problem:
            saturated = bool((np.abs(self.tuning.damping * tracking.s) > _STRAINED * limit).any())
        else:
            torque = tracking.applied - tracking.gravity
            saturated = bool((np.abs(tracking.applied) >= _SATURATED * limit).any())
            saturated = saturated and self._reading.possible(tracking.applied)
            if self._adaptation.sends:
                feedback = tracking.applied - self._sent_for(state.time) + self._offset
        return Signals(
            tracking, self.supervisor.verdict, self._fault, torque, feedback, saturated, *self._judge()
        )

    def _judge(self) -> tuple[KalmanEstimator | None, str]:
        estimator, blind = super()._judge()
        if self._reading.problem:
            blind = blind or f"the effort reading {self._reading}"
        elif not self._reading.knows_gravity:
            blind = blind or "it is not known yet whether the effort reading includes gravity"
        elif self._judged_with_gravity is None:
            blind = blind or "no state has had an effort"
        return None if blind else estimator, blind

    def _choose_estimator(self, afresh: bool = False) -> None:
        """The law's own filter must wait for the check of the reading. The spare one runs in its place, from
        the first effort on, and hands over what it has learnt.
        """
        own, spare = self.laws.estimator, self._spare_estimator()
        if own is None:
            super()._choose_estimator(afresh)
        elif (
            afresh
            or self._estimator not in (own, spare)
            or (self._estimator is own and not self._adaptation.running)
        ):
            spare.take_over(own)
            self._estimator, self._blind = spare, ""
        elif self._estimator is spare and self._adaptation.running and not self.supervisor.verdict.contact:
            self._adaptation.keep_start()
            own.take_over(spare)
            self._estimator = own

    def _fall_back(self, fault: Fault, first: bool) -> None:
        super()._fall_back(fault, first)
        if first:  # A stop is not the law's doing, and its model goes on carrying the load.
            self._fell_back = not fault.stops
        self._blend()

    @property
    def _clean(self) -> bool:
        return super()._clean and self._reading.agrees

    def _learn(self, state: State, signals: Signals) -> None:
        tracking, reading, adaptation = signals.tracking, self._reading, self._adaptation
        if state.effort is not None and reading.possible(tracking.applied):
            if reading.problem or not reading.knows_gravity:
                self._judged_with_gravity = None
            else:
                self._choose_estimator(afresh=self._judged_with_gravity != reading.includes_gravity)
                self._judged_with_gravity = reading.includes_gravity
                self._feed_spare(tracking, self._learnable)
            if adaptation.running and self.laws.estimator in (None, self._estimator):
                adaptation.keep_start()
                self.laws.adapt(tracking, self.observer.dt, self._learnable)
        if self.supervisor.verdict.contact:
            self._pushed = state.time
        if (block := adaptation.blocks.take(state.time)) and not self._fault:
            middle = Setpoint(*(each[len(each) // 2] for each in block.reference))
            adaptation.review(block, self._pushed, self._inertia(middle) if block.moves else None)
        super()._learn(state, signals)

    def _command(self, state: State, tracking: Tracking) -> Points | Vector | None:
        if state.reference is not None and state.time > self._agreed_by:
            self._check_reference(state, state.reference, tracking.reference.position)
        return super()._command(state, tracking)

    def _points(self, state: State) -> Points | None:
        now, loaded, elastic = state.time, self._adaptation.load_is_new(), self.tuning.elastic
        if now < self._due and self.changed == math.inf and not loaded:
            return None
        first, margin = math.floor(now / STEP) - 2, 2 * steps(SIGMAS * SMOOTHING) * elastic
        begin, end = STEP * first, STEP * (first - 1) + HORIZON
        path = self.buffer.spline
        path = path.since(begin - PAST).then(brake(self.robot, path.at(end)).delayed(end))
        self._paths.append(path)
        self._runs_out = end if self.buffer.end > end else math.inf
        rows = np.arange(first - margin, math.ceil(path.end / STEP) + max(margin, 2))
        times = STEP * rows
        points = path.sample(times)

        # What was sent stands up to a point where the reference is still the same. The difference there
        # comes from the model alone, and fades out as far as the stock integral has not taken it.
        change = max(int(np.searchsorted(times, min(now + self.lead, self.changed))) - 1, 0)
        wanted, load = self._torques(Setpoint(*(each[change:] for each in points)))
        seconds = min(self.parameters["blend_time"], GRADUAL if loaded else math.inf)
        fading = np.clip(1 - (times[change:, None] - times[change]) / seconds, 0, 1)
        effort, twist = (
            interpolate(times, self._times, each) for each in (self._efforts_sent, self._twists_sent)
        )
        if not self._fault:
            wanted += self._adaptation.correction(rows[change:], path)
        falls_back = self._fault and not self._fault.stops
        self._offset = (
            self._zero if falls_back else self._adaptation.in_integral(effort[change] - wanted[0], self.lead)
        )
        for sent, new in (
            (effort, wanted := wanted + self._offset),
            (twist, gear_twist(load, self.tuning.stiffness)),
        ):
            sent[change:] = new + fading * (sent[change] - new[0])
        effort = self._limited(effort, change)
        self._times, self._efforts_sent, self._twists_sent, self.changed = times, effort, twist, math.inf
        settled = self.buffer.end < begin + HORIZON / 2 and np.allclose(effort[-1], wanted[-1])
        self._due = now + (HORIZON / 2 if settled and not self._adaptation.running else REFRESH)
        if elastic:  # A step in acceleration is one in the twist, which the motors could not follow.
            angle = smooth_unbiased(twist, SMOOTHING)
            motion = np.array([angle, rate := derivative(angle), derivative(rate)])
            motion[1:, -1] = 0
            self._twist, points = Spline.through(times, Setpoint(*motion)), Setpoint(*(points + motion))
        return Points(times[margin:].copy(), *(each[margin:].copy() for each in (*points, effort)))

    def _limited(self, effort: Matrix, change: int) -> Matrix:
        if (rate := self.parameters["limits.torque_rate"]).any():
            step = STEP * np.where(rate > 0, rate, np.inf)
            for row in range(change + 1, len(effort)):
                effort[row] = effort[row].clip(effort[row - 1] - step, effort[row - 1] + step)
        return effort.clip(-self.tuning.effort_limit, self.tuning.effort_limit)

    def _sent_for(self, time: float) -> Vector:
        efforts, last = self._efforts_sent, len(self._times) - 1
        row, share = divmod(min(max((time - self._times.item(0)) / STEP, 0), last), 1)
        return efforts[int(row)] + share * (efforts[min(int(row) + 1, last)] - efforts[int(row)])

    def _on_path(self, reference: Setpoint) -> Tracking:
        tracking = self.observer.on_path(reference)
        tracking.applied_is_command = self._reading.is_command
        return tracking

    def _torques(self, points: Setpoint) -> tuple[Matrix, Matrix]:
        """The effort at each point, and with elastic gears the load that they pass."""
        effort, load = np.zeros((2, *points.position.shape))
        sends, elastic = self._adaptation.sends, self.tuning.elastic
        for row, point in enumerate(map(Setpoint, *points)):
            learnt = None
            if sends:  # Feedback alone is the stock controller's job.
                tracking = self._on_path(point)
                falls_back = self.laws.failure or (self._fault and self._fell_back)
                if falls_back or (torque := self.laws.torque(tracking)) is None:
                    effort[row] = tracking.gravity
                else:
                    effort[row] = torque if self.law.supports_arm else torque + tracking.gravity
                    learnt = self.laws.link_torque() if elastic else None
            if elastic:
                load[row] = self._body.torque(*point) if learnt is None else learnt
        return effort.clip(-self.tuning.effort_limit, self.tuning.effort_limit), load

    def _inertia(self, point: Setpoint) -> Matrix:
        """The law's own, with the payload and the friction that grows with the load."""
        q, v, a = point
        # At full speed, since near a reversal the direction of friction changes with the acceleration too.
        pushes = 0.1 * np.eye(len(q) + 1, len(q), -1)
        still, *pushed = self._torques(Setpoint(*np.broadcast_arrays(q, np.sign(v), a + pushes)))[0]
        return (np.array(pushed) - still) / 0.1
