"""The state filter: position and velocity from states that may hold spikes, stale values and bad stamps."""

import math
from collections.abc import Callable
from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.arrays import Mask, Vector
from robodyn_control.controller.clock import CONFIRMATIONS, StampClock, Tick
from robodyn_control.errors import ParameterError
from robodyn_control.parameters import Parameters
from robodyn_control.robot import Robot
from robodyn_control.safety.monitors import Fault
from robodyn_control.tracking import Setpoint

_LARGEST = 1e9
"""No position, velocity or acceleration in SI units comes near this."""
_LATEST = 1e12
"""Seconds. A stamp in nanoseconds is past this."""
TURN = 2 * np.pi

# A sample is an outlier when it is further from the prediction than the sum of these three explains.
_ALLOWANCE = 1e-3
"""Radians: about one count of a coarse encoder."""
_SPREADS = 6.0
"""Mean innovations. Gaussian noise passes this about once in a million samples."""
_ACCELERATION = 50.0
"""rad/s^2, more than an arm's drives give."""

_SPREAD_MEMORY = 0.02
"""The mean innovation is that of about fifty samples."""
_STALE_SECONDS = 0.05
"""A position that repeats for longer than a driver stalls is a joint that has stopped."""
_LARGEST_SLIP = 0.05
"""Radians, beyond twice the velocity limit's worth, that a confirmed position may lie from the last."""
_VELOCITY_MEMORY, _BIAS_MEMORY = 0.1, 0.012
"""Seconds over which a reported velocity is compared with the positions, and corrected by them."""
_VELOCITY_TOLERANCE = 0.02
"""rad/s, and a tenth of the speed, by which the two may differ."""


class Reading(Enum):
    GOOD = "good"
    UNCONFIRMED = "unconfirmed"
    JUMPED = "jumped"


class MotionFilter:
    """Keeps ``position``, unwrapped, and ``velocity``, filtered with the time constant ``smoothing``."""

    def __init__(self, robot: Robot, report: Callable[[str], None]) -> None:
        self._robot = robot
        self._report = report
        self._turns = robot.continuous * TURN if robot.continuous.any() else None
        self.smoothing = 0.0
        self.spread = np.zeros(robot.joints)
        self.restart(robot.home, None)

    def restart(self, position: Vector, velocity: Vector | None) -> None:
        n = self._robot.joints
        self.position = position
        usable = velocity is not None and bool(np.all(np.abs(velocity) <= 2 * self._robot.velocity_limit))
        self.velocity = velocity if usable and velocity is not None else np.zeros(n)
        self.travel: Vector = np.zeros(n)
        """How far the arm moved since the previous good sample, by its velocity sensor if that is sound."""
        self.sensed, self.knows_velocity = False, usable
        self.settled = self._moved = False
        """The filter has started from a first difference."""
        self._outliers, self._outlier = 0, position
        self._reported, self._sensor_agrees = self.velocity, True
        self._mismatch, self._bias = np.zeros((2, n))

    def nearest(self, angle: Vector) -> Vector:
        """``angle``, with each continuous joint shifted by whole turns to lie within half a turn of zero."""
        return angle if self._turns is None else angle - self._turns * np.rint(angle / TURN)

    def update(self, position: Vector, velocity: Vector | None, dt: float) -> Reading:
        moved = self.nearest(position - self.position)
        innovation = np.abs(moved - dt * self.velocity)
        gate = _SPREADS * self.spread + (_ALLOWANCE + _ACCELERATION * dt * (dt + self.smoothing))
        if not self._moved:
            gate += 2 * dt * self._robot.velocity_limit
        if np.count_nonzero(innovation > gate):
            reading = self._confirm(moved, innovation > gate, dt)
            if reading is not Reading.GOOD:
                return reading
            innovation = np.minimum(innovation, gate)
        self._outliers = 0
        self.spread += _SPREAD_MEMORY * (innovation - self.spread)
        self.position = position if self._turns is None else self.position + moved
        self.travel, self.sensed = moved, False
        if velocity is not None and self._sensor_agrees:
            self.travel, self.sensed = self._sensed(moved, velocity, gate, dt), True
        memory = self.smoothing * self._moved
        self.velocity = (memory * self.velocity + self.travel) / (dt + memory)
        self.settled, self._moved, self.knows_velocity = self._moved, True, True
        return Reading.GOOD

    def _confirm(self, moved: Vector, outlying: Mask, dt: float) -> Reading:
        """Accept an outlier only when the next samples agree with it."""
        if not moved[outlying].any():
            return Reading.UNCONFIRMED if dt < _STALE_SECONDS else Reading.GOOD
        possible = _LARGEST_SLIP + 2 * dt * self._robot.velocity_limit
        self._outliers = self._outliers + 1 if np.all(np.abs(moved - self._outlier) <= possible) else 1
        self._outlier = moved
        if self._outliers < CONFIRMATIONS:
            return Reading.UNCONFIRMED
        return Reading.GOOD if np.all(np.abs(moved) <= possible) else Reading.JUMPED

    def _sensed(self, moved: Vector, velocity: Vector, gate: Vector, dt: float) -> Vector:
        """The travel that a reported velocity gives, for as long as the positions agree with it."""
        travel = 0.5 * dt * (velocity + self._reported)
        if np.count_nonzero(np.abs(travel - dt * self.velocity) <= gate) < len(gate):
            self._reported = self.velocity
            return moved
        self._reported = velocity
        self._mismatch += travel - moved - min(1.0, dt / _VELOCITY_MEMORY) * self._mismatch
        tolerance = gate + _VELOCITY_MEMORY * (_VELOCITY_TOLERANCE + 0.1 * np.abs(velocity))
        if np.count_nonzero(np.abs(self._mismatch) > tolerance):
            self._sensor_agrees = False
            self._report("the reported velocities disagree with the positions, so they are estimated instead")
        # Drives filter what they report. The positions, which have no lag, correct its slow part.
        self._bias += (moved - travel - dt * self._bias) / (dt + _BIAS_MEMORY)
        return travel + dt * self._bias


class Observation(Enum):
    """What became of a state."""

    FRESH = "fresh"
    SKIPPED = "skipped"
    """Not usable. The last torque is repeated, and nothing is learnt."""
    RESTARTED = "restarted"
    """The first state, or the first after a reset, a long gap or a clock set back."""


class StateFilter(MotionFilter):
    """The filter behind a clock. ``lost`` is true while no state has been usable for too long."""

    def __init__(self, robot: Robot, parameters: Parameters, report: Callable[[str], None]) -> None:
        super().__init__(robot, report)
        self._parameters, self._period = parameters, 1 / parameters["rate"]
        self._clock = StampClock(self._period, report)
        self._shape = (robot.joints,)
        self.time = self.dt = 0.0
        self.skipped = self._skipped_in_a_row = 0
        self.started = self.lost = False

    def configure(self) -> None:
        self.smoothing = self._parameters["velocity_filter"]
        self._timeout = max(self._parameters["limits.state_timeout"], 3 * self._period)

    def forget(self) -> None:
        self.started = self.lost = False

    def observe(
        self, stamp: float, position: ArrayLike, velocity: ArrayLike | None
    ) -> tuple[Observation, Fault | None]:
        q = np.array(position, float)
        if not q.size or not abs(stamp) < _LATEST or not _sane(self._shaped(q, "position")):
            return self._skip()
        qd = optional_vector(velocity, len(q))
        if not self.started:
            return self._restart(stamp, q, qd, None)
        tick = self._clock.read(stamp, self._timeout)
        # A second publisher may have used this stamp first, for a state that was refused.
        if tick is Tick.NEXT or (tick is Tick.STRAY and stamp == self._clock.proposed > self.time):
            dt = self._clock.proposed - self.time
            if dt <= 0:
                return self._skip()
            if dt > self._timeout:
                return self._restart(stamp, q, qd, self._silence())
            reading = self.update(q, qd, dt)
            if reading is Reading.GOOD:
                self.time, self.dt, self._skipped_in_a_row, self.lost = self._clock.proposed, dt, 0, False
                return Observation.FRESH, None
            if reading is Reading.JUMPED:
                return self._restart(
                    stamp, q, qd, Fault("position_jump", "the position jumped for good", True)
                )
        elif tick is Tick.GAP:
            return self._restart(stamp, q, qd, self._silence())
        elif tick is Tick.SET_BACK:
            self._report(f"the clock was set back from {self.time:.3f} s to {stamp:.3f} s")
            return self._restart(stamp, q, qd, None)
        return self._skip()

    def checked(self, reference: Setpoint) -> Setpoint | None:
        """A private copy of ``reference``, or None if it is not finite."""
        try:
            values = np.array(reference, float)
        except ValueError:
            values = np.zeros(0)
        if values.shape != (3, *self._shape):
            shapes = ", ".join(str(np.shape(part)) for part in reference)
            raise ParameterError(f"a Setpoint needs three arrays of shape {self._shape}, not {shapes}")
        return Setpoint(values[0], values[1], values[2]) if _sane(values.ravel()) else None

    def _shaped(self, values: Vector, what: str) -> Vector:
        if values.shape != self._shape:
            raise ParameterError(f"the {what} needs the shape {self._shape}, not {values.shape}")
        return values

    def _silence(self) -> Fault:
        return Fault("state_timeout", f"no usable state for more than {self._timeout:g} s", True)

    def _skip(self) -> tuple[Observation, Fault | None]:
        self.skipped += 1
        self._skipped_in_a_row += 1
        self.lost = self.started and self._skipped_in_a_row * self._period > self._timeout
        return Observation.SKIPPED, self._silence() if self.lost else None

    def _restart(
        self, stamp: float, q: Vector, qd: Vector | None, fault: Fault | None
    ) -> tuple[Observation, Fault | None]:
        self._clock.restart(stamp)
        self.restart(q, qd)
        self.time, self.dt, self._skipped_in_a_row = stamp, 0.0, 0
        self.started, self.lost = True, False
        return Observation.RESTARTED, fault


def optional_vector(values: ArrayLike | None, joints: int) -> Vector | None:
    """A copy of ``values``, or None unless they are one finite number for each joint."""
    if values is None:
        return None
    vector = np.array(values, float)
    return vector if vector.shape == (joints,) and _sane(vector) else None


def _sane(values: Vector) -> bool:
    return math.hypot(*values.tolist()) < _LARGEST
