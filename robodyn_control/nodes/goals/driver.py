"""Position mode's driver: it gets each corrected command whole, in the form that it accepts."""

import math
import time
from collections.abc import Callable, Mapping
from enum import Enum, auto
from threading import RLock
from typing import Any, Protocol

import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline

from robodyn_control.arrays import Vector
from robodyn_control.modes import Points, State
from robodyn_control.modes.messages import spline_of
from robodyn_control.modes.position import PositionMode
from robodyn_control.scales import FAR, JOB, ON_PATH, UNNOTICED
from robodyn_control.signals import STEP
from robodyn_control.trajectories.goal import Goal, Outcome
from robodyn_control.trajectories.joining import rejoin
from robodyn_control.trajectories.spline import Spline
from robodyn_control.trajectories.waypoints import Code

WIDE = 100.0
"""A tolerance that never applies, in rad, rad/s or s. The action's own "none", -1, is not known to all."""
_SETTLED = 0.3
"""Seconds. An arm that has stayed within ``ON_PATH`` for this long is at rest."""
_DELIVERY_MEMORY = 0.8
"""The share of a slow delivery that the next goal still allows for."""


class Port(Protocol):
    """The way to a driver: an action or a topic."""

    driver: "Driver"
    answers: bool
    """Whether it tells the ``driver`` when a goal is ``accepted``, and when it has ``ended``."""

    def obstacle(self) -> str:
        """Why a goal would not arrive now; empty if it would."""

    def send(self, number: int, names: list[str], stamp: float, points: Points, tolerance: Vector) -> None:
        """Write the message, ask ``Driver.clearance``, and send. Wait for no answer.

        The points' times count from ``stamp``, and a stamp of 0 is the goal's arrival. ``tolerance`` is that
        of the position along the path. Every other is ``WIDE``.
        """

    def cancel(self) -> None:
        """Cancel every goal that was sent, also one that is not yet accepted."""


class Phase(Enum):
    HOLDING = auto()
    SENT = auto()
    """The driver has not accepted the last goal yet."""
    RUNNING = auto()
    STOPPING = auto()
    """The driver was cancelled or jogged, and what it will hold is not known until the arm rests."""


class Driver:
    """All of a driver's state. The loop's thread calls ``completed`` and ``forward``.

    A joint_trajectory_controller takes a new goal in motion, so it is stopped by a goal that brakes, and
    keeps the offset that holds the arm up. Other servers refuse or defer a second goal, or read its stamp on
    a clock of their own. They are cancelled, and the next goal starts where the arm has come to rest.

    Args:
        mode: Makes the commands.
        parameters: The controller node's. ``driver.*`` say what the driver can do.
        port: The way to it.
        reports_reference: Whether its states hold the command.
        clock: Wall time, in s.
    """

    def __init__(
        self,
        mode: PositionMode,
        parameters: Mapping[str, Any],
        port: Port,
        reports_reference: bool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.mode, self.port, self._parameters, self._clock = mode, port, parameters, clock
        port.driver, self.lock = self, RLock()
        self._continues = reports_reference and parameters["driver.stamps"]
        """Whether a goal can take over in motion with no step."""
        self._lockstep = not parameters["batch_states"]
        self._phase, self._number = Phase.HOLDING, 0
        self._goal: Goal | None = None
        self._unsent = False
        self._failure: Outcome | None = None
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
        self._parting = self._late_since = math.inf
        """When ``_points``, which wait to go out, leave that command; and when they first were too late."""
        self._delivery = 0.0
        """Seconds that a goal may take to arrive."""
        self._offset = self._sent_at = 0.0
        """The states' clock less ours, and when by ours the last goal left."""
        with mode.lock:
            mode.connect(stamps=self._continues, background=not self._lockstep)
            if port.answers and not self._continues:
                mode.set_parameters({"position.revise": False})

    # What the executor calls, with the lock.

    @property
    def busy(self) -> bool:
        """Whether the arm must come to rest before the driver takes another goal."""
        runs = self._phase is not Phase.HOLDING and self.port.answers and not self._continues
        return runs or self._phase is Phase.STOPPING

    @property
    def awaited(self) -> bool:
        """Whether the driver has still to accept the user's goal, or to give its own verdict on it."""
        return self._unsent or self._phase is Phase.SENT or self.busy

    def expect(self, goal: Goal | None) -> None:
        """The mode's next commands are for ``goal``."""
        self._goal, self._unsent, self._failure = goal, True, None
        if goal and len(goal.joint_names) == self.mode.robot.joints:
            self._order = goal.joint_names

    def cancel(self) -> None:
        """Stop the driver by its own means, and have the mode drop its path."""
        self._number, self._parting, self._begins = self._number + 1, math.inf, -math.inf
        self._phase = Phase.HOLDING if self._continues else Phase.STOPPING
        self._rest = self.mode.time, self._rest[1]
        self.port.cancel()
        self._hold()

    def review(self, stopped: bool) -> None:
        """After each batch of states. ``stopped`` says that the mode must not move the arm."""
        mode = self.mode
        if self._phase is Phase.STOPPING:
            if mode.time > self._rest[0] + _SETTLED:
                self._phase = Phase.HOLDING
                self._hold()
        elif self.busy and stopped:
            self.cancel()
        elif not self.port.answers and mode.idle:
            self._phase = Phase.HOLDING
        if self._paused_at_rest():
            with mode.lock:
                mode.reset()
            mode.events.append("the states are back, and no motion was under way: no reset is needed")

    def dropped(self) -> Outcome:
        """Why the mode has dropped the user's goal. The driver must then not go on with it either."""
        reason = "the driver left the goal, or the controller was reset"
        if self._begins == math.inf:
            reason = "this node was too late to send the goal: give it more CPU"
        if self._phase in (Phase.SENT, Phase.RUNNING) and self.mode.idle:
            self.cancel()
        return self._failure or Outcome(Code.INVALID_GOAL, reason)

    # What the link and the port call.

    def completed(self, state: State) -> State:
        """``state`` for the mode. While the command is unknown, the measured pose stands in for it."""
        if not np.isfinite(state.position).all():
            return state
        self._offset = state.time + state.backlog - self._clock()
        if self._continues:
            if state.reference is not None and np.isfinite(state.reference).all():
                self._references = (*self._references[-1:], (state.time, state.reference))
            return state
        with self.lock:
            if np.abs(state.position - self._rest[1]).max() > ON_PATH or state.time < self._rest[0]:
                self._rest = state.time, state.position
            if self._phase is not Phase.HOLDING or not self.mode.idle or state.reference is not None:
                self._parked = None
            elif self._parked is None:
                self._parked = state.position if state.time > self._rest[0] + _SETTLED else None
            elif np.abs(state.position - self._parked).max() > 2 * ON_PATH:
                self._phase = Phase.STOPPING  # Jogged from the pendant, say.
            if self._phase is not Phase.STOPPING:
                return state
            reference = state.position if state.reference is None else state.reference
            return state._replace(reference=reference, speed_scaling=0.0)

    def forward(self, points: Points) -> None:
        """Send what the mode has returned."""
        with self.lock:
            if self.busy:
                self.cancel()
            elif self._paused_at_rest():  # The arm may have been jogged meanwhile, so it stays where it is.
                self._hold()
            else:
                self._schedule(points)
                self._send(points)

    def clearance(self, number: int) -> float | None:
        """The seconds after which goal ``number`` is to go out; None if it must not.

        One that would reach the driver after it has left the running command would be a step. In its place
        goes one that stays with that command for longer, and then closes the gap.
        """
        with self.lock:
            if number != self._number:
                return None
            points, now = self._points, self.mode.time if self._lockstep else self._offset + self._clock()
            if now + self._delivery > self._parting:
                # Writing it again gets the handover, and as long as the tries so far have taken.
                self._late_since = min(self._late_since, now)
                writing = self.mode.parameters["position.handover"] + STEP + now - self._late_since
                self._parting = now + self._delivery + writing
                self._send(self._bridged(self._planned, now))
                return None
            stamped = self._parting < math.inf
            blended = self._parameters["driver.blends"] and stamped and self._command.end > points.time[0]
            wait = self._parting - now if blended else 0.0
            late = 0.0 if stamped else now - points.time[0]
            self._command = spline_of(points, late)
            self._begins = -math.inf if stamped else now + self._delivery
            self._parting, self._sent_at = math.inf, self._clock() + wait
            return wait

    def accepted(self, number: int) -> None:
        with self.lock:
            if number == self._number and self._phase is Phase.SENT:
                self._phase = Phase.RUNNING
                self._delivery = max(self._clock() - self._sent_at, _DELIVERY_MEMORY * self._delivery)

    def ended(self, number: int, failure: Outcome | None) -> None:
        """The driver's result. That of a goal which was replaced or cancelled here means nothing."""
        with self.lock:
            if number == self._number:
                self._phase, self._failure = Phase.HOLDING, failure
                if failure:
                    self.mode.events.append(failure.message)
                    self.cancel()  # After a rejection, the goal before it would run on.

    def _schedule(self, points: Points) -> None:
        """Find when ``points`` leave the command that the driver runs, and so must have reached it."""
        mode, start, handover = self.mode, points.time[0], self.mode.parameters["position.handover"]
        reference = self._references[-1][1] if self._references else points.position[0]
        gap = mode.observer.nearest(reference - points.position[0])
        held, parting = points.position[0] + gap, start + handover
        if self._phase is Phase.HOLDING:
            self._command = Spline.constant(held).delayed(start)
            moved = np.abs(points.position - held).max(axis=1) > UNNOTICED
            parting = max(parting, points.time[moved.argmax()])
        # The mode cannot know of a late start, and after a gap in the states it may be wrong about it.
        astray = (np.abs(gap) > ON_PATH + np.abs(points.velocity[0]) / mode.parameters["rate"]).any()
        if self._references and (astray or self._begins > start):
            self._parting = start
        elif mode.stamped:
            self._parting = min(self._parting, parting)
        self._delivery, self._planned, self._late_since = max(self._delivery, handover / 4), points, math.inf

    def _send(self, points: Points) -> None:
        """With a stamp, the points before it get negative times, and the driver changes over in mid-curve.

        After 6.9 a joint_trajectory_controller would start a stamp from the past on arrival, and before 6.8
        it would approach a first point in the future from the measured pose; both are a step.
        """
        mode, given = self.mode, self._parameters
        self._points, self._number, self._begins, self._unsent = points, self._number + 1, math.inf, False
        self._phase = Phase.SENT if self.port.answers else Phase.RUNNING
        allowed = self._goal.path_tolerance if self._goal else given["goal.path_tolerance"]
        correction = np.abs(points.position - mode.buffer.spline.sample(points.time).position).max(axis=0)
        # The driver's tolerance is far wider than ours, so that it acts only if this node dies.
        tolerance = np.minimum(np.where(allowed > 0, allowed, np.inf) + correction + FAR, WIDE)
        stamp = self._parting if self._parting < math.inf else 0.0
        times, *motion, _ = thinned(points, given["driver.max_points"], given["driver.min_spacing"])
        columns = [mode.robot.joint_names.index(name) for name in self._order]
        ordered = Points(times - (stamp or times[0]), *(values[:, columns] for values in motion))
        self.port.send(self._number, self._order, stamp, ordered, tolerance[columns])

    def _bridged(self, points: Points, now: float) -> Points:
        """``points`` from ``now`` on, which keep to the running command until ``_parting``."""
        step = points.time[1] - points.time[0]
        # The driver may have started late or run slowly. Two references tell where it is, and which way.
        elapsed = self._references[-1][0] - self._command.breaks[0]
        slips = np.arange(0.0, np.clip(elapsed, 0.0, JOB) + step, step / 10)
        misses = [
            self.mode.observer.nearest(self._command.sample(time - slips).position - reference)
            for time, reference in self._references
        ]
        slip = slips[np.square(misses).sum(axis=(0, 2)).argmin()]
        planned = spline_of(points)
        command = rejoin(self.mode.robot, self._command.delayed(slip), planned, self._parting)
        times = points.time[0] + step * np.arange(math.ceil((command.end - points.time[0]) / step) + 2)
        with self.mode.lock:
            self.mode.sent(Points(times, *command.sample(times)))
        times = times[times > now - step]
        return Points(times, *command.sample(times))

    def _hold(self) -> None:
        with self.mode.lock:
            self.mode.driver_stopped()

    def _paused_at_rest(self) -> bool:
        """Drivers stop reporting while their program is stopped. At rest that is no fault."""
        timed_out = bool(self.mode.fault and self.mode.fault.kind == "state_timeout")
        return timed_out and self._phase in (Phase.HOLDING, Phase.STOPPING) and not self._goal


def thinned(points: Points, max_points: int, min_spacing: float) -> Points:
    """Every n-th of evenly spaced ``points``, and the last. A ``max_points`` of 0 is no limit."""
    last = len(points.time) - 1
    step = float(points.time[-1] - points.time[0]) / last
    stride = math.ceil(max(min_spacing / step, last / (max(max_points, 2) - 1) if max_points else 1) - 1e-4)
    if stride <= 1:
        return points
    rows = stride * np.arange(math.ceil(last / stride) + 1)
    times, rows = step * rows, rows.clip(max=last)
    position, velocity, acceleration = (values[rows] for values in points[1:4])

    # A point that falls on a friction correction has a velocity that says little about its neighbours.
    smooth = CubicSpline(times, position, bc_type=((1, velocity[0]), (1, velocity[-1])))
    misses = [
        np.abs(curve(step * np.arange(last + 1)) - points.position).max(axis=0)
        for curve in (smooth, CubicHermiteSpline(times, position, velocity))
    ]
    better = misses[0] < misses[1]
    velocity[1:-1, better] = smooth(times[1:-1], 1)[:, better]
    acceleration[1:-1, better] = smooth(times[1:-1], 2)[:, better]
    return Points(points.time[0] + times, position, velocity, acceleration)
