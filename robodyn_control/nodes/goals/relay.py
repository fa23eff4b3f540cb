"""The goal executor in position mode, where a driver gets each corrected goal whole and has a say in it."""

import math
import time
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Any

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.modes import Points, State
from robodyn_control.modes.position import PositionMode
from robodyn_control.nodes.goals.driver import WIDE, Driver, Port, thinned
from robodyn_control.nodes.goals.executor import Executor
from robodyn_control.signals import STEP
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.goal import Goal, Outcome, Progress
from robodyn_control.trajectories.joining import rejoin
from robodyn_control.trajectories.spline import Spline
from robodyn_control.trajectories.waypoints import Refusal

_GUARD = 0.05
"""Rad. The driver's path tolerance is this much wider than ours, so that it acts only if this node dies."""
_STILL, _SETTLED = 2e-3, 0.3
"""An arm is at rest once it has stayed within this many rad, a hobby servo's count, for this many seconds."""
_DELIVERY_MEMORY = 0.8
"""The share of a slow delivery that the next goal still allows for."""
_PATIENCE = 3.0
"""A goal that is late again gets this many times as long to be written, so that few tries are needed."""
_LONGEST_SLIP = 10.0
"""Seconds by which a driver is looked for behind its command."""


class Phase(Enum):
    HOLDING = auto()
    SENT = auto()
    """The driver has not accepted the last goal yet."""
    RUNNING = auto()
    STOPPING = auto()
    """The driver was cancelled or jogged, and what it will hold is not known until the arm rests."""


class Relay(Executor):
    """Holds all of the driver's state. The loop's thread calls ``completed``, ``forward`` and ``review``.

    A joint_trajectory_controller takes a new goal in motion, so it is stopped by a goal that brakes, and
    keeps the offset that holds the arm up. Other servers refuse or defer a second goal, or read its stamp on
    a clock of their own. They are cancelled, and the next goal starts where the arm has come to rest.
    """

    _mode: PositionMode

    def __init__(
        self,
        mode: PositionMode,
        parameters: Mapping[str, Any],
        driver: Driver,
        port: Port,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(mode, parameters, clock)
        self._driver, self._port = driver, port
        self._phase = Phase.HOLDING
        self._number = self._begun = 0
        """Of the driver's last goal, and of the last before the running goal began."""
        self._order = list(mode.robot.joint_names)
        """Some drivers ignore the names, and count on the order that their client uses."""
        self._rest: tuple[float, Vector] = -math.inf, mode.robot.home
        """Since when the arm has stayed at which pose."""
        self._parked: Vector | None = None
        """Where a driver that reports no command has held the arm."""
        self._command: Spline
        """The last that went out, at the times at which the driver should run it."""
        self._references: tuple[tuple[float, Vector], ...] = ()
        """The driver's last two, with their times. The loop replaces this without the lock."""
        self._begins = -math.inf
        """When the driver starts the last goal, if the mode cannot know that; infinite until it goes out."""
        self._planned: Points
        self._points: Points
        """The mode's last, and what has become of them."""
        self._parting = math.inf
        """When ``_points``, which wait to go out, leave that command."""
        self._delivery = self._rewriting = 0.0
        """Seconds that a goal may take to arrive, and to be written again if it is too late."""
        self._offset = self._sent_at = 0.0
        """The states' clock less ours, and when by ours the last goal left."""
        with mode.lock:
            mode.connect(stamps=driver.continues, background=not driver.waits)
            if driver.answers and not driver.continues:
                mode.set_parameters({"position.revise": False})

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
        if not np.isfinite(state.position).all():
            return state
        self._offset = state.time + state.backlog - self._clock()
        if self._driver.continues:
            if state.reference is not None and np.isfinite(state.reference).all():
                self._references = (*self._references[-1:], (state.time, state.reference))
            return state
        with self._lock:
            if np.abs(state.position - self._rest[1]).max() > _STILL or state.time < self._rest[0]:
                self._rest = state.time, state.position
            if self._phase is not Phase.HOLDING or not self._mode.idle or state.reference is not None:
                self._parked = None
            elif self._parked is None:
                self._parked = state.position if state.time > self._rest[0] + _SETTLED else None
            elif np.abs(state.position - self._parked).max() > 2 * _STILL:
                self._phase = Phase.STOPPING  # Jogged from the pendant, say.
            if self._phase is not Phase.STOPPING:
                return state
            reference = state.position if state.reference is None else state.reference
            return state._replace(reference=reference, speed_scaling=0.0)

    def forward(self, points: Points) -> None:
        """Send what the mode has returned."""
        with self._lock:
            if self._must_stop_first():
                self._cancel()
                return
            if self._paused_at_rest():  # The arm may have been jogged meanwhile, so it stays where it is.
                with self._mode.lock:
                    self._mode.driver_stopped()
                return
            given = self._mode.parameters
            reference = self._references[-1][1] if self._references else points.position[0]
            handover, gap = (
                given["position.handover"],
                self._mode.observer.nearest(reference - points.position[0]),
            )
            held, parting = points.position[0] + gap, points.time[0] + handover
            if self._phase is Phase.HOLDING:
                self._command = Spline.constant(held).delayed(points.time[0])
                moved = np.abs(points.position - held).max(axis=1) > _STILL / 10
                parting = max(parting, points.time[moved.argmax()])
            # The mode cannot know of a late start, and after a gap in the states it may be wrong about it.
            astray = (np.abs(gap) > _STILL + np.abs(points.velocity[0]) / given["rate"]).any()
            if self._references and (astray or self._begins > points.time[0]):
                self._parting = points.time[0]
            elif self._mode.stamped:
                self._parting = min(self._parting, parting)
            self._delivery, self._planned = max(self._delivery, handover / 4), points
            self._rewriting = handover + STEP
            self._send(points)

    def clearance(self, number: int) -> float | None:
        """The seconds after which goal ``number`` is to go out; None if it must not.

        One that would reach the driver after it has left the running command would be a step. In its place
        goes one that stays with that command for longer, and then closes the gap.
        """
        with self._lock:
            if number != self._number:
                return None
            points, now = self._points, self._present()
            if now + self._delivery > self._parting:
                self._parting = now + self._delivery + self._rewriting
                self._rewriting *= _PATIENCE
                self._send(self._bridged(self._planned, now))
                return None
            blended = self._driver.blends and self._parting < math.inf and self._command.end > points.time[0]
            wait = self._parting - now if blended else 0.0
            late = now - points.time[0] if self._parting == math.inf else 0.0
            self._command = Spline.through(points.time + late, Setpoint(*points[1:4]))
            self._begins = now + self._delivery if self._parting == math.inf else -math.inf
            self._parting, self._sent_at = math.inf, self._clock() + wait
            return wait

    def accepted(self, number: int) -> None:
        with self._lock:
            if number == self._number and self._phase is Phase.SENT:
                self._phase = Phase.RUNNING
                self._delivery = max(self._clock() - self._sent_at, _DELIVERY_MEMORY * self._delivery)

    def ended(self, number: int, failure: Outcome | None) -> None:
        """The driver's result. That of a goal which was replaced or cancelled here means nothing."""
        with self._lock:
            if number != self._number:
                return
            self._phase = Phase.HOLDING
            if failure:
                if not self._goal:
                    self._mode.events.append(failure.message)
                # After a rejection, the goal before it would run on.
                self._abort(failure)

    def review(self) -> Progress | None:
        mode = self._mode
        with self._lock:
            if self._phase is Phase.STOPPING:
                if mode.time > self._rest[0] + _SETTLED:
                    self._resume()
            elif self._must_stop_first() and self._obstacle():
                self._cancel()
            elif not self._driver.answers and mode.idle:
                self._phase = Phase.HOLDING
            if self._paused_at_rest():
                with mode.lock:
                    mode.reset()
                mode.events.append("the states are back, and no motion was under way: no reset is needed")
            return super().review()

    def _send(self, points: Points) -> None:
        """With a stamp, the points before it get negative times, and the driver changes over in mid-curve.

        After 6.9 a joint_trajectory_controller would start a stamp from the past on arrival, and before 6.8
        it would approach a first point in the future from the measured pose; both are a step.
        """
        mode, given = self._mode, self._parameters
        self._points, self._number, self._begins = points, self._number + 1, math.inf
        self._phase = Phase.SENT if self._driver.answers else Phase.RUNNING
        allowed = self._goal.path_tolerance if self._goal else given["goal.path_tolerance"]
        correction = np.abs(points.position - mode.buffer.spline.sample(points.time).position).max(axis=0)
        tolerance = np.minimum(np.where(allowed > 0, allowed, np.inf) + correction + _GUARD, WIDE)
        stamp = self._parting if self._parting < math.inf else 0.0
        times, *motion, _ = thinned(points, given["driver.max_points"], given["driver.min_spacing"])
        columns = [mode.robot.joint_names.index(name) for name in self._order]
        ordered = Points(times - (stamp or times[0]), *(values[:, columns] for values in motion))
        self._port.send(self._number, self._order, stamp, ordered, tolerance[columns])

    def _bridged(self, points: Points, now: float) -> Points:
        """``points`` from ``now`` on, which keep to the running command until ``_parting``."""
        step = points.time[1] - points.time[0]
        # The driver may have started late or run slowly. Two references tell where it is, and which way.
        elapsed = self._references[-1][0] - self._command.breaks[0]
        slips = np.arange(0.0, np.clip(elapsed, 0.0, _LONGEST_SLIP) + step, step / 10)
        misses = [
            self._mode.observer.nearest(self._command.sample(time - slips).position - reference)
            for time, reference in self._references
        ]
        slip = slips[np.square(misses).sum(axis=(0, 2)).argmin()]
        planned = Spline.through(points.time, Setpoint(*points[1:4]))
        command = rejoin(self._mode.robot, self._command.delayed(slip), planned, self._parting)
        times = points.time[0] + step * np.arange(math.ceil((command.end - points.time[0]) / step) + 2)
        with self._mode.lock:
            self._mode.sent(Points(times, *command.sample(times)))
        times = times[times > now - step]
        return Points(times, *command.sample(times))

    def _present(self) -> float:
        """On the states' clock."""
        return self._mode.time if self._driver.waits else self._offset + self._clock()

    def _resume(self) -> None:
        """The arm rests, so the driver's command is known again, and a goal that has waited can begin."""
        self._phase = Phase.HOLDING
        with self._mode.lock:
            self._mode.driver_stopped()
        if self._goal:
            try:
                self._epoch = self._begin(self._goal)
            except Refusal as refusal:
                self._end(Outcome(refusal.code, str(refusal)))

    def _cancel(self) -> None:
        self._number, self._parting, self._begins = self._number + 1, math.inf, -math.inf
        self._phase = Phase.HOLDING if self._driver.continues else Phase.STOPPING
        self._rest = self._mode.time, self._rest[1]
        self._port.cancel()
        with self._mode.lock:
            self._mode.driver_stopped()

    def _paused_at_rest(self) -> bool:
        """Drivers stop reporting while their program is stopped. At rest that is no fault."""
        timed_out = bool(self._mode.fault and self._mode.fault.kind == "state_timeout")
        return timed_out and self._phase in (Phase.HOLDING, Phase.STOPPING) and not self._goal

    def _must_stop_first(self) -> bool:
        busy = self._phase is not Phase.HOLDING and self._driver.answers and not self._driver.continues
        return busy or self._phase is Phase.STOPPING

    def _begin(self, goal: Goal) -> int | None:
        mode, epoch = self._mode, None
        if self._must_stop_first():
            # A goal that the mode would refuse must not stop the running one.
            soonest = mode.time + mode.lead
            mode.buffer.plan(goal.stamp or soonest, goal.waypoints, soonest)
            self._cancel()
        else:
            epoch, self._begun = super()._begin(goal), self._number
        if len(goal.joint_names) == mode.robot.joints:
            self._order = goal.joint_names
        return epoch

    def _require_arm(self) -> None:
        super()._require_arm()
        if obstacle := self._port.obstacle():
            raise Refusal(obstacle)

    def _require_turn(self) -> None:
        super()._require_turn()
        if self._must_stop_first():
            raise Refusal("this driver takes a trajectory only while the arm is at rest")

    def _progress(self) -> Progress:
        return self._mode.progress()

    def _halt(self) -> None:
        if self._must_stop_first():
            self._cancel()
        else:
            self._mode.stop()

    def _abort(self, outcome: Outcome) -> None:
        self._cancel()
        self._end(outcome)

    def _dropped(self) -> str:
        reason = "the driver left the goal, or the controller was reset"
        if self._begins == math.inf:
            reason = "this node was too late to send the goal: give it more CPU"
        # The client is told that the motion has ended, so the driver must not go on with it.
        if self._phase is not Phase.HOLDING and self._mode.idle:
            self._cancel()
        return reason

    def _under_way(self) -> bool:
        return self._epoch is not None and self._number != self._begun

    def _awaited(self) -> bool:
        return self._phase is Phase.SENT or self._must_stop_first()
