"""Position mode between an action client and a driver: goals in, corrected goals out, and the verdict."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any, Protocol

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.errors import RobodynError, TrajectoryError
from robodyn_control.hardware.driver_goal import DriverGoal, driver_goal, thinned
from robodyn_control.modes import Points, State
from robodyn_control.modes.position import PositionMode
from robodyn_control.parameters import Parameter
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories import dispatcher, goal
from robodyn_control.trajectories.goal import Goal, Outcome, Progress, Request
from robodyn_control.trajectories.joining import brake
from robodyn_control.trajectories.waypoints import Code, Refusal, Waypoints, read_waypoints

PARAMETERS = (
    Parameter("driver.max_points", 0, "", "The most points in a goal for the driver; 0 is any.", 0, 10**6),
    Parameter("driver.min_spacing", 0.0, "s", "The least time between the driver's points.", 0, 1),
    Parameter(
        "driver.stamps",
        True,
        "",
        "The driver runs a stamped goal at its times. If false, it is stopped before it gets a newer goal.",
        live=False,
    ),
    Parameter("excite.duration", 20.0, "s", "Of the motion that ~/excite starts.", 2, 600),
    Parameter(
        "excite.amplitude",
        0.0,
        "rad",
        "How far ~/excite moves each joint; 0 is 0.4 rad, or 0.08 m.",
        0,
        10,
        per_joint=True,
    ),
    *(each for each in dispatcher.PARAMETERS if each.name == "stream.timeout"),
    *goal.PARAMETERS,
)

_GUARD = 0.05
"""Rad. The driver's path tolerance is this much wider than ours, so that it acts only if this node dies."""
_STILL, _SETTLED = 2e-3, 0.3
"""An arm is at rest once it has stayed within this many rad, a hobby servo's count, for this many seconds."""


class Driver(Protocol):
    """The far side. What it answers to goal ``number`` goes to ``Relay.accepted`` and ``Relay.ended``."""

    answers: bool
    """It is an action server, and not a topic."""
    reports_reference: bool
    """Its states hold the command, as those of every joint_trajectory_controller do."""

    def obstacle(self) -> str:
        """Why a goal would not arrive now; empty if it would."""

    def send(self, number: int, goal: DriverGoal) -> None:
        """Send, and wait for nothing."""

    def cancel(self) -> None:
        """Cancel every goal that was sent, also one that is not yet accepted."""


@dataclass
class _Running:
    request: Request
    goal: Goal
    finish: Callable[[Outcome], None]
    epoch: int | None = None
    """The mode's; None while the goal waits for the driver to stop."""
    end: float = 0.0
    """Of the mode's path as it was planned. The mode delays the path to follow a driver that is slowed."""
    sent: bool = False


class Relay:
    """Any thread may call it, without the mode's lock. One thread calls ``forward`` and ``review``.

    A joint_trajectory_controller takes a new goal in motion, so it is stopped by a goal that brakes, and
    keeps the offset that holds the arm up. Other servers refuse or defer a second goal, or read its stamp on
    a clock of their own. They are cancelled, and the next goal starts where the arm has come to rest.
    """

    def __init__(
        self,
        mode: PositionMode,
        parameters: Mapping[str, Any],
        driver: Driver,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._mode, self._parameters, self._driver, self._clock = mode, parameters, driver, clock
        self._lock = RLock()
        self._running: _Running | None = None
        self._order = list(mode.robot.joint_names)
        self._number = 0
        self._unaccepted = self._unfinished = False
        self._idle = True
        self._time, self._advanced = math.nan, clock()
        self._adrift = False
        """The driver was stopped or jogged, and what it will hold is not yet known."""
        self._rest: tuple[float, Vector] = -math.inf, mode.robot.home
        """Since when the arm has stayed at which pose."""
        self._parked: Vector | None = None

    def connect(self) -> None:
        """Tell the mode what this driver can do, once that is known."""
        with self._mode.lock:
            self._mode.stamps = self._continues
            if self._driver.answers and not self._continues:
                self._mode.set_parameters({"position.revise": False})

    def start(self, request: Request, finish: Callable[[Outcome], None]) -> Goal:
        """Replace the running motion, and call ``finish`` once. A `Refusal` changes nothing."""
        with self._lock:
            self._require_arm()
            waits = self._must_stop_first()
            new = _Running(request, self._plan(request), finish)
            if not waits:
                self._begin(new)
            self._end(Outcome(Code.INVALID_GOAL, "replaced by a newer goal"))
            self._running = new
            if waits:
                self._cancel()
            return new.goal

    def stop(self, outcome: Outcome) -> None:
        """Brake and hold. A goal ends with ``outcome``."""
        with self._lock:
            if self._must_stop_first():
                self._cancel()
            else:
                self._mode.stop()
            self._end(outcome)

    def add(self, start: float, waypoints: Waypoints) -> None:
        """A trajectory from the topic. Raises ``TrajectoryError`` if it cannot run now."""
        with self._lock:
            self._require_turn()
            self._mode.add(start, waypoints)

    def excite(self) -> float:
        """Start the excitation, and return its seconds. Raises a ``RobodynError`` if it cannot run now."""
        duration, amplitude = self._parameters["excite.duration"], self._parameters["excite.amplitude"]
        with self._lock:
            self._require_arm()
            self._require_turn()
            self._mode.excite(duration, {"trajectory.amplitude": amplitude} if amplitude.any() else {})
        return duration

    def completed(self, state: State) -> State:
        """``state`` for the mode. While the command is unknown, the measured pose stands in for it."""
        if state.reference is not None or not np.isfinite(state.position).all():
            return state
        with self._lock:
            if np.abs(state.position - self._rest[1]).max() > _STILL or state.time < self._rest[0]:
                self._rest = state.time, state.position
            settled = state.time > self._rest[0] + _SETTLED
            if not self._mode.idle or self._unfinished:
                self._parked = None
            elif self._parked is not None and np.abs(state.position - self._parked).max() > 2 * _STILL:
                self._drift()  # Jogged from the pendant, say.
            elif settled and self._parked is None and not self._adrift:
                self._parked = state.position
            return state._replace(reference=state.position) if self._adrift else state

    def forward(self, points: Points) -> None:
        """Send what the mode has returned."""
        with self._lock:
            if self._must_stop_first():
                self._cancel()
                return
            mode, given, running = self._mode, self._parameters, self._running
            if running and running.epoch is not None:
                running.sent = True
            with mode.lock:
                path = mode.buffer.spline.sample(points.time).position
            allowed = running.goal.path_tolerance if running else given["goal.path_tolerance"]
            tolerance = (
                np.where(allowed > 0, allowed, np.inf) + np.abs(points.position - path).max(0) + _GUARD
            )
            stamp = points.time[0] + mode.parameters["position.handover"] if mode.stamped else None
            points = thinned(points, given["driver.max_points"], given["driver.min_spacing"])
            self._number += 1
            self._unaccepted = self._unfinished = self._driver.answers
            self._idle = False
            self._driver.send(
                self._number, driver_goal(points, mode.robot.joint_names, self._order, tolerance, stamp)
            )

    def accepted(self, number: int) -> None:
        with self._lock:
            self._unaccepted &= number != self._number

    def ended(self, number: int, failure: Outcome | None) -> None:
        """The driver's result. That of a goal which was replaced or cancelled here means nothing."""
        with self._lock:
            if number != self._number:
                return
            self._unaccepted = self._unfinished = False
            if failure:
                if not self._running:
                    self._mode.events.append(failure.message)
                # After a rejection, the goal before it would run on.
                self._cancel()
                self._end(failure)

    def review(self) -> Progress | None:
        """Call this after each batch of states, also an empty one. Returns the running goal's progress."""
        mode = self._mode
        with self._lock:
            if not mode.started:
                return None
            if mode.time != self._time:
                self._time, self._advanced = mode.time, self._clock()
            if self._running and (silence := self._silence()):
                self._cancel()
                self._end(Outcome(Code.INVALID_GOAL, silence))
            if self._unfinished and self._must_stop_first() and self._mode_obstacle():
                self._cancel()
            self._recover()
            with mode.lock:
                progress, self._idle = mode.progress(), self._idle or mode.idle
            if self._running:
                self._judge(self._running, progress)
            return progress if self._running and self._running.sent else None

    def _judge(self, running: _Running, progress: Progress) -> None:
        if obstacle := self._mode_obstacle():
            self._end(Outcome(Code.INVALID_GOAL, obstacle))
        elif running.epoch is None:
            return
        elif running.epoch != progress.epoch:
            # The client is told that the motion has ended, so the driver must not go on with it.
            if self._unfinished and self._mode.idle:
                self._cancel()
            self._end(Outcome(Code.INVALID_GOAL, "the driver left the goal, or the controller was reset"))
        elif running.sent:
            delay = max(self._mode.buffer.end - running.end, 0.0)
            outcome = running.goal.judge(replace(progress, time=progress.time - delay))
            awaited = self._unaccepted or self._must_stop_first()
            if outcome is None or (awaited and outcome.code is not Code.PATH_TOLERANCE_VIOLATED):
                return
            if outcome.code is not Code.SUCCESSFUL:
                self._give_way(progress)
            self._end(outcome)

    def _recover(self) -> None:
        mode = self._mode
        # Drivers stop reporting while their program is stopped. With no motion under way that is no fault.
        if mode.fault and mode.fault.kind == "state_timeout" and self._idle and not self._running:
            with mode.lock:
                mode.reset()
            mode.events.append("the states are back, and no motion was under way: no reset is needed")
        if self._adrift and mode.time > self._rest[0] + _SETTLED:
            with mode.lock:
                mode.driver_stopped()
                mode.speed_scaling, self._adrift = 1.0, False
            if waiting := self._running:
                try:
                    waiting.goal = self._plan(waiting.request)
                    self._begin(waiting)
                except Refusal as refusal:
                    self._end(Outcome(refusal.code, str(refusal)))

    def _plan(self, request: Request) -> Goal:
        mode = self._mode
        with mode.lock:
            progress, soonest = replace(mode.progress(), time=mode.time), mode.time + mode.lead
        return Goal(mode.robot, request._replace(stamp=request.stamp or soonest), progress, self._parameters)

    def _begin(self, running: _Running) -> None:
        mode, names = self._mode, list(running.request.joint_names)
        try:
            mode.add(running.goal.start, running.goal.waypoints)
        except RobodynError as error:
            raise Refusal(str(error), getattr(error, "code", Code.INVALID_GOAL)) from error
        running.epoch, running.end = mode.epoch, mode.buffer.end
        # Some drivers ignore the names, and count on the order that their client uses.
        if len(names) == mode.robot.joints:
            self._order = names

    def _give_way(self, progress: Progress) -> None:
        """Take the path to where the arm is, so that a blocked arm stops pushing."""
        robot = self._mode.robot
        motion = Setpoint(progress.position, progress.velocity, np.zeros(robot.joints))
        rest = brake(robot, motion).final_position.clip(robot.lower, robot.upper)
        self._mode.stop()
        with suppress(TrajectoryError):
            self._mode.add(0.0, read_waypoints(robot, robot.joint_names, [0.0], [rest]))

    def _cancel(self) -> None:
        self._number += 1
        self._unaccepted = self._unfinished = False
        self._idle = True
        self._driver.cancel()
        with self._mode.lock:
            self._mode.driver_stopped()
        if not self._continues:
            self._drift()
            self._rest = self._mode.time, self._rest[1]

    def _drift(self) -> None:
        # A driver at speed 0 teaches nothing.
        self._adrift, self._parked, self._mode.speed_scaling = True, None, 0.0

    def _end(self, outcome: Outcome) -> None:
        ended, self._running = self._running, None
        if ended:
            ended.finish(outcome)

    @property
    def _continues(self) -> bool:
        """Whether a goal can take over in motion with no step."""
        return self._driver.reports_reference and self._parameters["driver.stamps"]

    def _must_stop_first(self) -> bool:
        return self._adrift or (self._unfinished and not self._continues)

    def _require_turn(self) -> None:
        if self._running:
            raise Refusal("a goal is running: cancel it first")
        if self._must_stop_first():
            raise Refusal("this driver takes a trajectory only while the arm is at rest")

    def _require_arm(self) -> None:
        if obstacle := self._mode_obstacle() or self._silence() or self._driver.obstacle():
            raise Refusal(obstacle)

    def _mode_obstacle(self) -> str:
        mode, fault = self._mode, self._mode.fault
        if not mode.active or mode.releasing:
            return "the controller is not active"
        if fault and fault.stops:
            return f"the controller has stopped until it is reset: {fault.message}"
        return "" if mode.started else "the controller has had no joint state yet"

    def _silence(self) -> str:
        waited = self._clock() - self._advanced
        silent = waited > self._parameters["stream.timeout"] and self._mode.time == self._time
        return f"the driver has reported no new state for {waited:.1f} s" if silent else ""
