"""Monitors: each watches the motion for one kind of trouble, and says whether learning may go on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from robodyn_control.arrays import Mask, Vector
from robodyn_control.parameters import Parameters
from robodyn_control.robot import Robot
from robodyn_control.safety.history import History
from robodyn_control.tracking import Setpoint
from robodyn_control.tuning import Tuning, given_or

WINDOW = 0.25
"""Seconds over which slow effects are judged: three periods of the slowest oscillation of a loop."""

# Torques are shares of each drive's effort limit.
_BREAKAWAY, _LOAD_FRICTION = 0.3, 0.4
"""More than friction can hold from one direction to the other, and the share of a gear's load that adds."""
_REVERSAL = 3.5
"""Times a learnt friction, if that gives more: both directions, each with a stiction not yet learnt."""
_OSCILLATION = 0.15
"""Rms. Encoder noise and reversals of friction stay below half of this."""
_BY_FEEDBACK = 0.4
"""Of an oscillation's rms. A law's own feedback terms at most double that of K_D."""
_DIVERGENCE = 0.2
"""What feedback may exceed twice the net torque by, so that noise at rest trips nothing."""
_SETTLED = 0.1
"""Below this much feedback, a law's state is good enough to return to."""

_STILL = 2e-3
"""Radians: more than one count of a 12-bit encoder."""
_FROZEN_TRAVEL, _FROZEN_SECONDS = 0.01, 0.08
"""Further and longer than a joint sticks at a reversal."""
_PUSHED_SECONDS = 0.5
"""Longer than a joint sticks when a push has turned its load round."""
_HELD_SECONDS, _SATURATED_SECONDS = 0.1, 0.2
"""Longer than the peak of an acceleration lasts."""
_RETURN = 5.0
"""Time constants of the error that an arm gets to return to its path, once it is no longer held."""
_FEEDBACK_FILTER = 0.5
"""Seconds. It averages over the transient of a payload step."""
_RETURN_MARGIN = 0.05
"""Radians that a joint may drift outwards when it starts beyond its range."""


@dataclass(frozen=True)
class Fault:
    """What went wrong. One that ``stops`` brakes and holds; any other leaves plain feedback following."""

    kind: str
    message: str
    stops: bool
    time: float = field(default=0.0, compare=False)
    """When it latched, on the states' clock."""
    outcome: str = field(default="", compare=False)
    """What the arm does, if not what ``stops`` says."""

    def __str__(self) -> str:
        return f"{self.kind} at {self.time:.1f} s: {self.message}"


class Signals(NamedTuple):
    """What a monitor is told."""

    time: float
    position: Vector
    velocity: Vector
    reference: Setpoint
    error: Vector
    torque: Vector | None = None
    """Beyond the description's gravity torque. None where the torque is not known."""
    feedback: Vector | None = None
    """The part of it that the error causes."""
    saturated: bool = False


class Monitor(ABC):
    """Signals in; a fault or none, and whether to learn. The supervisor checks each one every 10 ms."""

    learnable = True
    """Whether the present motion shows the arm's own dynamics."""
    settled = True
    """Whether nothing hints at trouble, so that what the law has learnt by now is worth a checkpoint."""

    @abstractmethod
    def check(self, signals: Signals) -> Fault | None:
        """Judge the present cycle.

        Args:
            signals: The state, its reference and the torque.

        Returns:
            A fault for as long as its cause lasts, and otherwise None.
        """

    def restart(self, time: float, position: Vector) -> None:  # noqa: B027
        """Forget the past, after a gap, a reset or a start.

        Args:
            time: Now, on the states' clock.
            position: Where the arm is.
        """

    def configure(self) -> None:  # noqa: B027
        """Read the parameters again."""


def joint_list(robot: Robot, joints: Mask) -> str:
    return ", ".join(name for name, hit in zip(robot.joint_names, joints, strict=True) if hit)


class LimitMonitor(Monitor):
    """Position, velocity and tracking error. ``defaults`` gives the last two limits where none is set."""

    def __init__(
        self, robot: Robot, parameters: Parameters, defaults: Callable[[], tuple[Vector, Vector]]
    ) -> None:
        self._robot, self._parameters, self._defaults = robot, parameters, defaults
        self._start = robot.home

    def restart(self, time: float, position: Vector) -> None:
        self._start = position
        self.configure()

    def configure(self) -> None:
        robot, given, start = self._robot, self._parameters, self._start
        velocity, error = self._defaults()
        self._velocity = given_or(given["limits.velocity"], velocity)
        self._error = given_or(given["limits.tracking_error"], error)
        # An arm that starts outside its range may come back in.
        margin = given["limits.position_margin"]
        self._lower = np.where(start < robot.lower - margin, start - _RETURN_MARGIN, robot.lower - margin)
        self._upper = np.where(start > robot.upper + margin, start + _RETURN_MARGIN, robot.upper + margin)

    def check(self, signals: Signals) -> Fault | None:
        for kind, passed in (
            ("position", (signals.position < self._lower) | (signals.position > self._upper)),
            ("velocity", np.abs(signals.velocity) > self._velocity),
            ("tracking_error", np.abs(signals.error) > self._error),
        ):
            if np.count_nonzero(passed):
                message = f"{joint_list(self._robot, passed)} passed the {kind.replace('_', ' ')} limit"
                return Fault(f"{kind}_limit", message, True)
        return None


class StallMonitor(Monitor):
    """A joint is stalled when it stays off its reference although the torque has changed a great deal.

    A frozen encoder looks like a contact too, but only after it has frozen. So a joint that still moved
    after ``contact_began`` gets longer to move again. A joint whose learnt ``friction`` is high gets more
    torque to break away with.
    """

    def __init__(
        self,
        tuning: Tuning,
        contact_began: Callable[[], float] = lambda: np.inf,
        friction: Callable[[], Vector | float] = lambda: 0.0,
    ) -> None:
        self._tuning, self._contact_began, self._friction = tuning, contact_began, friction
        self._body = tuning.robot.dynamics()
        self.restart(0.0, tuning.robot.home)

    def restart(self, time: float, position: Vector) -> None:
        self._unsaturated = self._returned = time
        self._last = self._rest_position = self._frozen_reference = position
        self._rest_time, self._frozen_time = np.full((2, len(position)), time)
        self._rest_torque, self._push = np.zeros((2, len(position)))
        self.held = False
        """Something keeps the arm from following, or the torque saturates."""
        self.learnable = self.settled = True

    def check(self, signals: Signals) -> Fault | None:
        if signals.torque is None:
            return None
        fault = self._stall(signals, signals.torque / self._tuning.effort_scale)
        if self.held:
            self._returned = signals.time + _RETURN / self._tuning.slope
        # The rush back to the path would spoil what was learnt.
        self.learnable = signals.time >= self._returned
        self.settled = not self.held and self._push.max() < _SETTLED
        return fault

    def _stall(self, signals: Signals, share: Vector) -> Fault | None:
        now, q, error = signals.time, signals.position, signals.error
        if not signals.saturated:
            self._unsaturated = now
        self.held = now - self._unsaturated > _SATURATED_SECONDS
        on_path = np.abs(error) < _STILL
        changed, self._last = (q != self._last) | on_path, q
        self._frozen_time[changed] = now
        self._frozen_reference = np.where(changed, q - error, self._frozen_reference)
        free = (np.abs(q - self._rest_position) > _STILL) | on_path
        self._rest_time[free] = now
        self._rest_position = np.where(free, q, self._rest_position)
        self._rest_torque[free] = share[free]
        self._push = np.maximum(self._push, np.abs(share - self._rest_torque)) * ~free
        pushed = self._push > _BREAKAWAY
        if not np.count_nonzero(pushed):
            return None
        self.held |= bool(np.any(pushed & (now - self._rest_time > _HELD_SECONDS)))
        load = self._rest_torque + self._body.gravity(q) / self._tuning.effort_scale
        learnt = _REVERSAL * self._friction() / self._tuning.effort_scale
        pushed = self._push > np.maximum(_BREAKAWAY + _LOAD_FRICTION * np.abs(load), learnt)
        patience = np.where(self._frozen_time > self._contact_began(), _PUSHED_SECONDS, _FROZEN_SECONDS)
        frozen = pushed & (now - self._frozen_time > patience) & (signals.reference.velocity != 0)
        frozen &= np.abs(q - error - self._frozen_reference) > _FROZEN_TRAVEL
        if not frozen.any():
            return None
        names = joint_list(self._tuning.robot, frozen)
        message = f"{names} does not move with its reference: a frozen encoder or a blocked joint"
        return Fault("frozen_encoder", message, True)


class DivergenceMonitor(Monitor):
    """Feedback alone would supply the torque that the motion needs. Far more is spent against the law."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self.restart(0.0, tuning.robot.home)

    def restart(self, time: float, position: Vector) -> None:
        self._time, self.settled = time, True
        self._feedback, self._total = np.zeros((2, len(position)))

    def check(self, signals: Signals) -> Fault | None:
        if signals.torque is None or signals.feedback is None:
            return None
        scale, blend = self._tuning.effort_scale, min(1.0, (signals.time - self._time) / _FEEDBACK_FILTER)
        self._time = signals.time
        # Under a clamp, the torque says nothing of what the motion needs.
        feedback = np.abs(signals.feedback) / scale * (not signals.saturated)
        self._feedback += blend * (feedback - self._feedback)
        self._total += blend * (np.abs(signals.torque / scale) - self._total)
        self.settled = self._feedback.max() < _SETTLED
        opposed = self._feedback > 2 * self._total + _DIVERGENCE
        if not np.count_nonzero(opposed):
            return None
        names = joint_list(self._tuning.robot, opposed)
        return Fault("growing_error", f"the law tracks worse than plain feedback on {names}", False)


class OscillationMonitor(Monitor):
    """The torque in ``history`` swings widely in two windows in a row.

    Where feedback drives the swing, ``relieve`` is first given the joints and the frequency, in rad/s.
    As long as it lowers a gain, there is no fault.
    """

    def __init__(
        self, tuning: Tuning, history: History, relieve: Callable[[Mask, float], bool] | None = None
    ) -> None:
        self._tuning, self._history, self._relieve = tuning, history, relieve
        self.restart(0.0, tuning.robot.home)

    def restart(self, time: float, position: Vector) -> None:
        self._due, self.settled = time + WINDOW, True
        self._swinging = np.zeros(len(position), bool)
        self._feedback: list[Vector] = []
        self.joints = self._swinging
        """Those that oscillated when the last window ended."""

    def check(self, signals: Signals) -> Fault | None:
        if signals.torque is None:
            return None
        self._feedback.append(0 * signals.torque if signals.feedback is None else signals.feedback)
        if signals.time < self._due:
            return None
        self._due, feedback, self._feedback = signals.time + WINDOW, self._feedback, []
        torques = self._history.snapshot(max(4, round(WINDOW / self._tuning.period))).torque
        swing = np.nan_to_num(torques - torques.mean(axis=0)) / self._tuning.effort_scale
        size = np.sqrt(np.square(swing).mean(axis=0))
        # Only wide swings count, or noise on a slow rise would.
        wide = np.sign(swing) * (np.abs(swing) > size / 2)
        reversals = np.array([np.count_nonzero(np.diff(joint[joint != 0])) for joint in wide.T])
        # A steep rise is no oscillation either, even where coarse encoders roughen it.
        ramp = np.linspace(-1, 1, len(swing))
        rise = ramp.dot(swing) ** 2 / ramp.dot(ramp) / len(swing)
        size = np.sqrt(np.abs(size**2 - rise)) * (reversals >= 3)
        self.settled = size.max() < _OSCILLATION / 2
        before, self._swinging = self._swinging, size > _OSCILLATION
        self.joints = before & self._swinging
        if not self.joints.any():
            return None
        driven = self.joints & (np.std(feedback, axis=0) > _BY_FEEDBACK * size * self._tuning.effort_scale)
        if driven.any() and self._relieve and self._relieve(driven, np.pi * reversals[driven].max() / WINDOW):
            return None
        names = joint_list(self._tuning.robot, self.joints)
        return Fault("oscillation", f"the torque oscillates on {names}", False)
