"""Feed-forward mode: the reference, with a model's torque at each point, for a stock controller to follow."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from robodyn_control import tuning
from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.controller.contact_model import ContactModel
from robodyn_control.controller.law_store import LawStore, law_parameters
from robodyn_control.controller.status import Status
from robodyn_control.controller.tracker import Tracker
from robodyn_control.errors import ModelError, StateError
from robodyn_control.laws import DEFAULT_LAW, LAWS, Law
from robodyn_control.laws.composite_feedforward import SPACING, CompositeFeedforward
from robodyn_control.learning.corrections.repeated_effort import RepeatedEffort
from robodyn_control.models import Model
from robodyn_control.models.stored import Stored
from robodyn_control.modes.adaptation import LOAD_SLEW, Adaptation
from robodyn_control.modes.base import LawMode, Mode, Points, State
from robodyn_control.modes.planned_twist import MARGIN, PlannedTwist
from robodyn_control.modes.streaming import PAST, StreamingMode
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.safety import contact, output
from robodyn_control.safety.contact import CONTACT, ContactMonitor
from robodyn_control.safety.fallback import Support
from robodyn_control.safety.monitors import (
    WINDOW,
    DivergenceMonitor,
    Fault,
    OscillationMonitor,
    Signals,
    StallMonitor,
)
from robodyn_control.safety.yielding import clear_of
from robodyn_control.signals import interpolate
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.trajectories.joining import brake, rejoin
from robodyn_control.trajectories.spline import Spline
from robodyn_control.tuning import Tuning, merged

HORIZON = 2.0
"""Seconds that a window of points covers, and so how long the arm moves on if this process is lost."""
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
_DISAGREEMENT = 0.03
"""Radians between the stock controller's reference and ours that timing alone cannot explain."""
_CATCHING_UP = 2.0
"""Seconds of motion after which the law's estimator judges contact about as finely as its stand-in."""
_SATURATED = 0.99
"""Of the effort limit. A reading of a clamped torque is never exact."""


def _laws() -> dict[str, type[Law]]:
    """Those that give an effort ahead of time, and ``pid``, which leaves the stock controller alone."""
    laws: dict[str, type[Law]] = {**LAWS, CompositeFeedforward.name: CompositeFeedforward}
    return {name: law for name, law in laws.items() if law.takes_model or law.feeds_forward or name == "pid"}


class FeedforwardMode(StreamingMode, LawMode):
    """Sends windows of points whose effort is the law's torque at zero error.

    A window starts in the past, so that the stock controller changes over in mid-curve, and ends at rest.
    The stall, oscillation and divergence monitors need ``State.effort``.
    """

    name = "feedforward"

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        super().__init__(robot, parameters)
        self.tuning = gains = Tuning(robot, self.parameters)
        self.laws = LawStore(gains, self.supervisor, self._send_again, _laws())
        self._adaptation = Adaptation(gains, self.supervisor, self.laws, self._demand)
        self._stall = StallMonitor(gains, lambda: self._contact.began(), lambda: self._contact.friction())
        monitors = self._stall, DivergenceMonitor(gains), OscillationMonitor(gains, self.history)
        self.supervisor.monitors += monitors
        self._contact = ContactMonitor(gains, ContactModel(gains, self.laws), self.events.append)
        self._contact.model.unusable = "no state has had an effort"
        self.supervisor.monitors.insert(0, self._contact)
        self._judged_with_gravity, self._law_has_learnt = True, 0.0
        self._support = Support(robot, gains)
        self._tracker = Tracker(self.supervisor.filter, self._support, gains)
        self._zero = np.zeros(robot.joints)
        self._sent: tuple[Vector, Matrix] = np.zeros(1), self._zero[None]
        """The times and efforts of the last window."""
        self._offset: Vector = self._zero
        """What they hold beyond the law's torque, since the stock integral carries as much of its load."""
        self._windows: deque[Spline] = deque(maxlen=round(HORIZON / REFRESH))
        """The paths last sent, one of which the stock controller follows."""
        self._runs_out = math.inf
        """When the newest of them leaves the path, to brake."""
        self._twist = PlannedTwist(robot.joints)
        self._due = self._agreed_by = self._window_end = -math.inf
        self._errors: list[Vector] = []
        self._fell_back = self._was_held = False
        self._begin()

    @classmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        laws = (*law_parameters(DEFAULT_LAW, _laws()), *LAWS["wn_plus"].parameters, _LEARN_REPEATS)
        # The stock controller took its gains from these when it was launched.
        gains = {each.name for each in (*tuning.PARAMETERS, *LAWS["pid"].parameters)}
        fixed = gains - {"delay", "limits.effort"}
        declared = merged(
            laws, tuning.PARAMETERS, super().declarations(), output.PARAMETERS, contact.STREAMING_PARAMETERS
        )
        return tuple(replace(each, live=False) if each.name in fixed else each for each in declared)

    def status(self) -> Status:
        added, learnt = self._sent_effort(np.array([self.time]))[0], self.laws.status()
        status = super().status()
        torque = status.torque - self._arms_share(status.position)
        return replace(
            status,
            torque=torque,
            feedforward=added,
            feedback=torque - added,
            held=self._stall.held,
            rollbacks=self.laws.rollbacks,
            learnt=learnt | {"reading": str(self._adaptation.reading)},
            **self._contact.status(),
        )

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        before = self.laws.name
        super().set_parameters(changes)
        if self.laws.name != before:
            self.laws.restart()
            self._drop_integral()
        if self.laws.name != before or f"{before}.model" in changes:
            self._adaptation.begin()
            self._adaptation.repeats.clear()

    def prepare(self) -> None:
        super().prepare()
        self._contact.model.prepare()

    def reset(self) -> None:
        super().reset()
        self._send_again()

    def sample_facts(self) -> dict[str, Any]:
        facts = Mode.sample_facts(self) if self._adaptation.reading.is_command else super().sample_facts()
        lacks = self.parameters["gravity_compensated"] and not self._adaptation.reading.includes_gravity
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
        super().restore(state)
        self._adaptation.repeats = repeats
        self._adaptation.begin()
        self._drop_integral()
        self._contact.model.begin()

    def _take_model(self, model: Model, law: str | None) -> None:
        if self.laws.update_model(model, law, self._on_path(self.buffer.sample(self.time))) is not None:
            self._due = min(self._due, self.time + REFRESH)
            self._adaptation.begin()

    def _drop_integral(self) -> None:
        """One that was saved in torque mode would be added to the stock controller's own."""
        self.laws.reset()
        self.laws.commit(self.laws.name)

    def _configure(self) -> None:
        self.tuning.refresh()
        self.laws.configure()
        self._tracker.configure()
        super()._configure()
        self._send_again()

    def _send_again(self) -> None:
        self._due = -math.inf

    def _restart(self, state: State) -> None:
        twist = self._twist.hold(state.time)
        super()._restart(
            state._replace(reference=None if state.reference is None else state.reference - twist)
        )
        self._runs_out = math.inf
        self._tracker.restart()
        self._adaptation.record.restart(state.time)
        self.laws.restart()
        self._errors, self._window_end = [], state.time + WINDOW
        self._support_at_once()

    def _support_at_once(self) -> None:
        """After a jump of the reference. Fading in from the effort of another pose would let the arm sag."""
        self._sent = np.zeros(1), self._demand(self.buffer.spline.sample([self.time])) + self._offset
        self._agreed_by = self.time + 2 * self.lead

    def _expected(self, time: float) -> Setpoint:
        reference = self.buffer.sample(time)
        return self._twist.shift(reference, time) if self.tuning.elastic else reference

    def _keep_time(self, state: State) -> None:
        """The stock controller has gone on with the last window, so that part of the path cannot change."""
        super()._keep_time(state)
        present, soonest = state.time + state.backlog, state.time + self.lead
        if present > self._runs_out:
            self._runs_out, self.changed = math.inf, math.inf
            self.buffer.follow(self._windows[-1])
            self.supervisor.latch(Fault("late", _LATE, True))
        elif self._windows and -math.inf < self.changed < (present + soonest) / 2:
            self.changed = soonest
            self.buffer.follow(rejoin(self.robot, self._windows[-1], self.buffer.spline, self.changed))

    def _check_reference(self, state: State, reference: Vector, expected: Vector) -> None:
        """Stop where the stock controller is, if it has left the path."""

        def agrees(position: Vector) -> bool:
            return bool(np.abs(self.supervisor.filter.nearest(reference - position)).max() <= _DISAGREEMENT)

        if agrees(expected):
            return
        ours = any(agrees(window.at(state.time).position) for window in self._windows)
        self.supervisor.latch(Fault("late", _LATE, True) if ours else Fault("reference", _FOREIGN, True))
        self.buffer.hold(reference - self._twist.hold(state.time))
        self.changed, self._runs_out = -math.inf, math.inf
        self._support_at_once()

    def _observe(self, state: State) -> None:
        self._adaptation.reading.is_command = state.effort_is_command
        tracking = self._tracker.track(self._expected(state.time))
        if state.reference is not None and state.time > self._agreed_by:
            self._check_reference(state, state.reference, tracking.reference.position)
        if self._adaptation.reading.problem:
            self._stall.restart(state.time, state.position)
        if self._stall.held and not self._was_held and not self.fault:
            self.events.append("the arm is held or saturated; learning pauses")
            # A torque that the model explains is the arm's own, as when a heavy load saturates a drive.
            if self._contact.detected or self._contact.model.missing:
                self.laws.roll_back()
        self._was_held = self._stall.held
        if state.effort is not None:
            tracking.applied = state.effort - self._arms_share(state.position)
            self._adaptation.adapt(tracking, self.supervisor.filter.dt)
        self._watch_contact(None if state.effort is None else tracking)
        self._adaptation.review(state.time, self._contact.pushed)
        self._errors.append(tracking.s)
        if state.time >= self._window_end:
            self.laws.review(np.array(self._errors))
            self._errors, self._window_end = [], state.time + WINDOW

    def _watch_contact(self, tracking: Tracking | None) -> None:
        """Contact is judged from the first effort on, unless the check finds the reading wrong.

        The law's estimator waits for that check, which takes motion. A second one stands in meanwhile.
        """
        reading, model = self._adaptation.reading, self._contact.model
        if not self._adaptation.running or (self._contact.detected and not model.shared):
            self._law_has_learnt = 0.0
        elif not model.shared and tracking and tracking.reference.velocity.any():
            self._law_has_learnt += self.tuning.period
        model.share(self._law_has_learnt > _CATCHING_UP)
        if reading.problem:
            model.unusable = f"the effort reading {reading}"
        elif not reading.knows_gravity:
            model.unusable = "it is not known yet whether the effort reading includes gravity"
        elif tracking and reading.possible(tracking.applied):
            if model.unusable or self._judged_with_gravity != reading.includes_gravity:
                self._judged_with_gravity = reading.includes_gravity
                model.begin()
            model.observe(tracking, self.supervisor.learnable)

    def _signals(self, state: State) -> Signals:
        signals = super()._signals(state)
        if state.effort is None or self._adaptation.reading.problem:
            return signals
        command = state.effort - self._arms_share(state.position)
        predicted = self._sent_effort(np.array([state.time]))[0] - self._offset
        return signals._replace(
            torque=command - self._support.gravity(state.position),
            feedback=command - predicted if self._adaptation.sends else None,
            saturated=bool((np.abs(command) >= _SATURATED * self.tuning.effort_limit).any()),
        )

    def _learnable(self) -> bool:
        return super()._learnable() and self._adaptation.reading.agrees and not self._contact.spoils_samples

    def _arms_share(self, position: Vector) -> Vector:
        """What ``State.effort`` holds beyond the stock controller's command."""
        added = self.parameters["gravity_compensated"] and self._adaptation.reading.includes_gravity
        return self._body.gravity(position) if added else self._zero

    def _react(self, fault: Fault, first: bool) -> None:
        # A stop is not the law's doing, and its model goes on carrying the load.
        if first:
            self._fell_back = not fault.stops
            self.laws.undo()
        super()._react(fault, first)
        if fault.kind == CONTACT and self._contact.innovation:
            rest = self.buffer.sample(max(self.buffer.end, self.time)).position
            self._give_way(clear_of(self.robot, self._contact.innovation, rest))
        self._send_again()

    def _points(self, state: State) -> Points | None:
        now, loaded = state.time, self._adaptation.load_is_new()
        if now < self._due and self.changed == math.inf and not loaded:
            return None
        first = math.floor((now - 2 * SPACING) / SPACING)
        begin, end = SPACING * first, SPACING * (first - 1) + HORIZON
        path = self.buffer.spline
        path = path.since(begin - PAST).then(brake(self.robot, path.at(end)).delayed(end))
        self._windows.append(path)
        self._runs_out = end if self.buffer.end > end else math.inf
        rows = np.arange(first, math.ceil(path.end / SPACING) + (MARGIN if self.tuning.elastic else 2))
        times = SPACING * rows
        points = path.sample(times)
        wanted, load = self._torques(points)

        # What was sent stands up to a point where the reference is still the same. The difference there
        # comes from the model alone, and fades out as far as the stock integral has not taken it.
        change = max(int(np.searchsorted(times, min(now + self.lead, self.changed))) - 1, 0)
        wanted[change:] += self._adaptation.correction(rows[change:], path)
        effort = self._sent_effort(times)
        seconds = min(self.parameters["blend_time"], LOAD_SLEW if loaded else math.inf)
        fading = np.clip(1 - (times[change:] - times[change]) / seconds, 0, 1)
        difference = effort[change] - wanted[change]
        self._offset = self._adaptation.in_integral(difference, self.lead)
        wanted = wanted + self._offset
        effort[change:] = wanted[change:] + fading[:, None] * (difference - self._offset)
        if (rate := self.parameters["limits.torque_rate"]).any():
            step = SPACING * np.where(rate > 0, rate, np.inf)
            for row in range(change + 1, len(times)):
                effort[row] = effort[row].clip(effort[row - 1] - step, effort[row - 1] + step)
        effort = effort.clip(-self.tuning.effort_limit, self.tuning.effort_limit)
        self._sent, self.changed = (times, effort), math.inf
        settled = self.buffer.end < begin + HORIZON / 2 and np.allclose(effort[-1], wanted[-1])
        self._due = now + (HORIZON / 2 if settled and not self._adaptation.running else REFRESH)
        self._adaptation.record.note(rows, points, effort)
        if self.tuning.elastic:
            points = Setpoint(*(points + self._twist.plan(rows, self.tuning.twist(load), change, fading)))
        return Points(times.copy(), *points, effort.copy())

    def _sent_effort(self, times: Vector) -> Matrix:
        return interpolate(times, *self._sent)

    def _on_path(self, reference: Setpoint) -> Tracking:
        (q, v, a), zero = reference, self._zero
        return Tracking(self.time, reference, q, v, zero, zero, v, a, self._support.gravity(q), zero, zero)

    def _demand(self, points: Setpoint) -> Matrix:
        return self._torques(points)[0]

    def _torques(self, points: Setpoint) -> tuple[Matrix, Matrix]:
        """The effort at each point, and with elastic gears the load that they pass."""
        if isinstance(law := self.laws.law, CompositeFeedforward):
            law.reads_whole_torque = not self._adaptation.reading.is_command
        effort, load = np.zeros((2, *points.position.shape))
        sends, elastic = self._adaptation.sends, self.tuning.elastic
        for row, point in enumerate(map(Setpoint, *points)):
            learnt = None
            if sends:  # Feedback alone is the stock controller's job.
                tracking = self._on_path(point)
                torque = None if self.fault and self._fell_back else self.laws.torque(tracking)
                if torque is None:
                    effort[row] = tracking.gravity
                else:
                    effort[row] = torque if law.supports_arm else torque + tracking.gravity
                    learnt = self.laws.link_torque() if elastic else None
            if elastic:
                load[row] = self._body.torque(*point) if learnt is None else learnt
        return effort.clip(-self.tuning.effort_limit, self.tuning.effort_limit), load
