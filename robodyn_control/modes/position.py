"""Position mode: learns what the maker's servo does to a command, and sends the one that gives the path."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.laws.servo.law import ServoLaw
from robodyn_control.laws.servo.planner import BLEND, Leg, Planner, Treatment
from robodyn_control.learning import repeats
from robodyn_control.models.servo.inverse import CONTEXT
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.modes.driver_clock import DriverClock
from robodyn_control.modes.messages import Points, State, Status, spline_of
from robodyn_control.modes.preview import PreviewCheck
from robodyn_control.modes.servo import FULL_SPEED, ServoMode
from robodyn_control.modes.stretches import resting_friction
from robodyn_control.robot import Robot
from robodyn_control.safety.verdict import Signals
from robodyn_control.scales import COUNT, LONGEST_PATH
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories import make_trajectory
from robodyn_control.trajectories.buffer import TrajectoryBuffer
from robodyn_control.trajectories.goal import Progress
from robodyn_control.trajectories.joining import brake, ends_in_motion
from robodyn_control.trajectories.spline import Spline
from robodyn_control.trajectories.waypoints import SAME_TIME, Refusal, Waypoints

_AT_THE_ARM = 0.01
"""Rad. MoveIt's own tolerance between a plan's first point and the measured pose."""
_REVISION = 3.0
"""Seconds. A running goal is revised after this long, then twice as long, and so on."""


class _PathChange(NamedTuple):
    """A change of the path that waits for its points."""

    time: float
    before: TrajectoryBuffer
    repeat: Callable[[], None]


class PositionMode(ServoMode):
    """For an arm that takes position trajectories. Each change of the path gives one whole command."""

    name = "position"

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        super().__init__(robot, parameters)
        self.stamped = self._timed = False
        """Whether the last points must run at their times: they continue a motion, or have a start time."""
        self._driver, self._planner, self._preview = DriverClock(robot), Planner(robot), PreviewCheck()
        self._legs: list[Leg] = []
        self._unfinished: list[tuple[Leg, Vector]] = []
        """The goals to learn from once they have run, with each joint's friction before them."""
        self._unsent: _PathChange | None = None
        self._planned_with: ServoModel | None = None
        self._led = False
        """Whether the last command was ahead of its path by the lag."""
        self._held_since = self._corrected_since = math.inf
        self._revised = self._revise_after = 0.0
        self._scaling, self._background = 1.0, False
        self._begin()

    @property
    def lead(self) -> float:  # type: ignore[override]
        """From rest, the command needs time to take up its correction. In motion it is ahead by the lag."""
        model, latency = self._model, self._driver.latency
        if self._resting:
            return latency + (max(model.inverse.lead, BLEND) if model else 0.0)
        return latency + self._handover + (float(model.inverse.lag.max()) if model else 0.0)

    @property
    def idle(self) -> bool:
        """Whether the driver has reached the end of the last command, and no new one is due."""
        return self._driver.idle and self.changed == math.inf

    def sent(self, points: Points) -> None:
        """The driver gets ``points`` in place of the last ones, which were too late for it."""
        command = spline_of(points)
        self._driver.start(self._driver.command.spline.then(command), self.time)

    def points(self) -> Points | None:
        """The command that is due, if any, without waiting for the next state."""
        if self.changed == math.inf or not self.started:
            return None
        self._repeat_if_late()
        # A goal that is about to come again needs what its last run has shown.
        self._learn_goals(0.0)
        self._catch_up()
        model, driver = self._model, self._driver
        self.stamped = self._stamps and (self._timed or not (driver.idle or driver.halted))
        latency, self._timed = driver.expect_latency(self.stamped), False
        self._align()
        now, speed = self.time + latency, max(self._speed, 0.1) if model else 1.0
        while len(self._legs) > 1 and self._legs[1].start <= now - CONTEXT:
            del self._legs[0]
        if speed == 1:
            self._legs = [self._recalled(leg) for leg in self._legs]
        legs, present = self._legs if speed == 1 else [], driver.command.spline
        trial = legs[-1].repeat.trial if legs and legs[-1].repeat else self._law.trial
        treatment = Treatment(self._leading, not (model and trial.passing), self._law.structure)
        # Only a driver that takes stamps can change over at a later time, and a stop must not wait for less.
        stops = bool(self._legs) and not self._legs[-1].duration and self._legs[-1].start >= now
        handover = 0.0 if stops and not self._stamps else self._handover
        plan = self._planner.plan(
            self.buffer.spline, legs, treatment, self._limits, present, now, handover, speed
        )
        self._report(plan.clamped)
        self._corrected_since = math.inf if plan.plain else min(self._corrected_since, now)
        self._led = treatment.model is not None
        driver.start(present.since(self.time).then(Spline.through(plan.time, plan.points)), self.time)
        self.changed, self._planned_with, self._revised = math.inf, model, now
        return Points(plan.time - plan.time[0] + self.time, *plan.points)

    def progress(self) -> Progress:
        """The arm against the user's path, for ``Goal.judge``. Its time halts with the driver's."""
        time, estimate = self._driver.time, self.observer
        reference = self.buffer.sample(time)
        position = reference.position + estimate.nearest(estimate.position - reference.position)
        return Progress(time, reference, position, estimate.velocity)

    def driver_stopped(self) -> None:
        """The driver has refused, aborted or cancelled the command, and holds. Nothing is sent."""
        if self.started:
            self._hold(self._driver.position)
            self._drop_trajectory()

    def excite(self, duration: float = 20.0, parameters: Mapping[str, Any] | None = None) -> float:
        """Move between random poses near the present one and back, to learn the servos at once.

        Collisions are not checked.

        Args:
            duration: In s.
            parameters: ``trajectory.*`` values. By default each joint stays within 0.4 rad, or 0.08 m.

        Returns:
            The time at which the motion ends, on the states' clock.

        Raises:
            TrajectoryError: No state has come, the arm is moving or has a fault, or there is no room.
            ParameterError: A value is not valid.
        """
        with self.lock:
            if not self._accepts() or not self._resting:
                raise TrajectoryError("an excitation needs an arm that reports its state and is at rest")
            start = self.buffer.spline.final_position
        usual = {
            "trajectory.kind": "random",
            "trajectory.amplitude": np.where(self.robot.prismatic, 0.08, 0.4),
        }
        path = make_trajectory(
            self.robot, usual | {"trajectory.duration": duration, **(parameters or {})}, start
        )
        times = np.linspace(0, duration, math.ceil(duration / 0.04) + 1)
        self.follow(0.0, times, *path.sample(times))
        return self.trajectory_end

    def add(self, start: float, waypoints: Waypoints) -> None:
        with self.lock:
            if self._accepts():
                model = self._law.model
                # The command runs ahead by its lead, and its smoothing reaches half a blend further.
                preview = (
                    self.parameters["position.handover"] + BLEND / 2 + (model.inverse.lead if model else 0)
                )
                self._preview.require(preview, self.time, start, waypoints, not self._resting)
                self._add(start, waypoints)
            else:
                self._early = partial(self._add, start, waypoints)

    def status(self) -> Status:
        status = super().status()
        return replace(
            status, held=self._driver.halted, learnt=status.learnt | {"slowed": self._driver.slowed}
        )

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        before = self.parameters["law"], np.array(self._limits)
        super().set_parameters(changes)
        differs = before[0] != self.parameters["law"] or not np.array_equal(before[1], self._limits)
        if differs and not self._driver.idle and self.parameters["position.revise"]:
            self.changed = self.time

    @property
    def _leading(self) -> ServoModel | None:
        """The model whose lag the command leads by. One that is refuted in motion keeps that lead, which
        only shifts the path in time.
        """
        keeps = self._led and not self._driver.idle and self.parameters["law"] == "servo"
        return self._law.model if keeps else self._model

    @property
    def _speed(self) -> float:
        """A goal that is corrected for too low a speed only lags a little, so the lower figure counts."""
        speed = min(self._scaling, self._driver.scaling)
        return speed if speed < FULL_SPEED else 1.0

    @property
    def _resting(self) -> bool:
        return self._driver.halted or self._driver.time >= self.buffer.end

    @property
    def _handover(self) -> float:
        late = self._backlog + min(self._lateness, CONTEXT / 2)
        return 0.0 if self._driver.idle else self.parameters["position.handover"] + late

    def _restart(self, state: State) -> None:
        """After a gap the driver still runs its command, so any stop continues that."""
        self._restart_recording(state.time)
        self._unfinished = []
        if self.started and self.fault and self.fault.kind == "state_timeout":
            self._driver.update(state.time, state.reference)
            self._drop_trajectory()
            self._brake()
            return
        held = state.position if state.reference is None else state.reference
        self._hold(held)
        self._planner = Planner(self.robot)
        self._watch(state._replace(speed_scaling=1.0), held)
        self._start_at(held)

    def _reference(self, state: State, given: Setpoint | None) -> Setpoint:
        """The path at the time that the driver has reached."""
        driver, reference, self._scaling = self._driver, state.reference, state.speed_scaling
        if reference is not None:
            reference = driver.position + self.observer.nearest(reference - driver.position)
        driver.update(state.time, reference)
        if driver.astray and not driver.idle:
            self.events.append("the driver no longer follows the command that it was sent")
            self.driver_stopped()
        elif self.idle and np.abs(driver.position - driver.command.spline.final_position).max() > COUNT:
            self._hold(driver.position)
        wanted = self.buffer.sample(driver.time)
        self._watch(state, driver.position)
        self._held_since = min(self._held_since, state.time) if self._judge.holds else math.inf
        return wanted

    def _sent_for(self, time: float) -> Vector:
        return self._driver.position

    def _on_time(self, state: State) -> bool:
        return super()._on_time(state) and not self._driver.slowed

    def _learn(self, state: State, signals: Signals) -> None:
        self._learn_goals(repeats.AFTER)
        super()._learn(state, signals)

    def _learn_goals(self, wait: float) -> None:
        """Learn from each goal that ended ``wait`` ago, if the model held throughout."""
        if self._driver.slowed:
            self._unfinished = []
        while self._unfinished and self._driver.time >= self._unfinished[0][0].end + wait:
            leg, friction = self._unfinished.pop(0)
            corrected, start = self._corrected_since <= leg.start, leg.start + self._driver.slip
            if self._held_since <= start:
                learn = partial(
                    ServoLaw.learn_goal, duration=leg.duration, direction=friction, corrected=corrected
                )
                self._queue(learn, start + repeats.window(leg.duration))

    def _needed_since(self) -> float:
        return min([super()._needed_since(), *(leg.start for leg, _ in self._unfinished)])

    def _points(self, state: State) -> Points | None:
        model, driver = self._model, self._driver
        if model is not self._planned_with and self.parameters["position.revise"] and not driver.slowed:
            due = (
                self.buffer.end - driver.time > _REVISION and state.time > self._revised + self._revise_after
            )
            # A correction is taken back until the arm has settled, but an arm at rest is never moved.
            if due if model else not driver.idle or self._judge.moving:
                self.changed, self._revise_after = state.time, 2 * self._revise_after
        return self.points()

    def _add(self, start: float, waypoints: Waypoints) -> None:
        if (duration := float(waypoints.times[-1])) > LONGEST_PATH:
            raise Refusal(f"the goal lasts {duration:g} s, and the limit is {LONGEST_PATH:g} s: split it")
        self._align()
        now, draft = self.time, copy.copy(self.buffer)
        stamp = 0.0 if now <= start <= now + self.lead else start
        change = _PathChange(now, self.buffer, partial(self._add, stamp, waypoints))
        self._timed = start > now + self.lead + self.parameters["position.handover"]
        start, soonest = (
            start or now + self.lead,
            now + self._driver.latency + self._handover * (not self._resting),
        )
        if self._model and self._resting and self._starts_at_the_arm(waypoints):
            # The command moves there, and keeps the offset that holds the arm up.
            draft.hold(waypoints.positions[0])
        past = draft.spline.since(now - CONTEXT)
        draft.follow(past.then(draft.plan(start, waypoints, soonest)))
        self._take(draft, Leg(max(start, soonest), duration, None, *self._at_rest(max(start - now, 0.0))))
        self.trajectory_end, self._unsent = start + duration, change
        if (
            start >= soonest
            and repeats.SHORTEST <= duration <= repeats.LONGEST
            and not ends_in_motion(waypoints)
        ):
            self._unfinished.append((self._legs[-1], self._planner.friction(self._legs[-1])))

    def _at_rest(self, ahead: float) -> tuple[Vector | None, Vector | float]:
        """A leg's friction and offset, so that an arm that rests is not moved by the correction itself."""
        if not (model := self._model) or not self._driver.idle:
            return None, 0.0
        inverse, direction, position = (
            model.inverse,
            self._planner.direction(self.time),
            self.observer.position,
        )
        friction = resting_friction(self.history.snapshot(), inverse.windup, direction, ahead)
        if direction.all():
            return friction, 0.0
        seen, left = inverse.resting(position, self.observer.nearest(self._driver.position - position))
        unknown = (direction == 0) & (inverse.windup == 0)
        return np.where(unknown, seen, friction), unknown * left * (not self._judge.proven)

    def _repeat_if_late(self) -> None:
        """Make a change again that has waited for its points, since the driver has gone on meanwhile."""
        change, allowed = self._unsent, self.parameters["position.handover"] + 1 / self.parameters["rate"]
        if change and self.time - change.time > allowed:
            self.buffer, late = change.before, self._legs.pop()
            self._unfinished = [each for each in self._unfinished if each[0] is not late]
            try:
                change.repeat()
            except TrajectoryError as refusal:
                self.events.append(f"dropped a trajectory, since this node was late: {refusal}")
                self._drop_trajectory()
        self._unsent = None

    def _braking(self) -> tuple[float, Spline]:
        """The command of the last dead time is already on its way. The rest of its lead can be taken back."""
        self._align()
        soonest = self.time + (self._handover if self._stamps else self._driver.latency)
        if (model := self._leading) and not self._driver.idle:
            lag, delay = model.inverse.lag, model.inverse.delay
            soonest += float((np.minimum(delay, lag) if self._model else lag).max())
        return soonest, brake(self.robot, self.buffer.spline.at(soonest))

    def _brake(self) -> None:
        self._preview.clear()
        start, braking = self._braking()
        if not self._resting:
            change, draft = _PathChange(self.time, self.buffer, self._brake), copy.copy(self.buffer)
            draft.follow(braking.delayed(start))
            self._replace(draft, start)
            self._unsent = change

    def _replace(self, draft: TrajectoryBuffer, since: float) -> None:
        draft.follow(self.buffer.spline.since(self.time - CONTEXT).then(draft.spline))
        self._take(draft, Leg(since, 0.0, None))
        self._unsent = None

    def _take(self, path: TrajectoryBuffer, leg: Leg) -> None:
        """Take over a path that differs from the present one from the start of ``leg`` on."""
        self.buffer, self.changed, self._revise_after = path, self.time, _REVISION
        self._legs = [*(each for each in self._legs if each.start < leg.start), leg]
        self._unfinished = [each for each in self._unfinished if each[0].end <= leg.start + SAME_TIME]

    def _hold(self, position: Vector) -> None:
        """The driver holds ``position``, whatever it was sent. The path keeps its offset from the command."""
        driver = self._driver
        offset = self.buffer.sample(driver.time).position - driver.command.sample(driver.time).position
        self.buffer.hold(position + offset.clip(-self._limits.distance, self._limits.distance) * driver.idle)
        driver.start(Spline.constant(position), self.time)
        driver.position = position
        self.changed, self._legs, self._unfinished = math.inf, [], []
        self._planned_with = self._unsent = None

    def _align(self) -> None:
        """Move the command to the states' clock. After speed scaling, the path is as late as the driver."""
        driver = self._driver
        if driver.halted:
            self._hold(driver.position)
            self.changed = self.time
        elif driver.slowed:
            self.buffer.follow(self.buffer.spline.delayed(driver.slip))
            self._legs, self._unfinished = (
                [leg._replace(start=leg.start + driver.slip) for leg in self._legs],
                [],
            )
        if driver.slowed or not driver.idle:
            driver.start(driver.command.spline.delayed(driver.slip), self.time)

    def _starts_at_the_arm(self, waypoints: Waypoints) -> bool:
        """A planner starts from the measured pose, which differs from the path's end by the last error."""
        first, held = waypoints.positions[0], self.buffer.spline.final_position
        at_arm = np.abs(first - self.observer.position) <= _AT_THE_ARM
        near = np.abs(first - held) <= self._limits.distance
        return bool(waypoints.times[0] <= SAME_TIME and at_arm.all() and near.all())

    def _recalled(self, leg: Leg) -> Leg:
        if not repeats.SHORTEST <= leg.duration <= repeats.LONGEST or leg.repeat or leg.start < self.time:
            return leg
        path = self.buffer.spline.sample(leg.start + repeats.window(leg.duration)).position
        return leg._replace(repeat=self._law.recall(leg.duration, path, self._planner.friction(leg)))
