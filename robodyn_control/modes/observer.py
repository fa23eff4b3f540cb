"""From states that may hold spikes, stale values, coarse counts and bad stamps, to the tracking error."""

import math
from collections.abc import Callable
from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import ParameterError
from robodyn_control.parameters import Parameters
from robodyn_control.robot import Robot
from robodyn_control.safety.verdict import Fault
from robodyn_control.scales import COUNT, FAR, NO_MEASUREMENT, ROUNDING, SLIDING, STALL
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.tuning import Tuning

CONFIRMATIONS = 3
"""Samples in a row that must agree before a jump, or the size of a count, is accepted."""

# A sample is an outlier when it is further from the prediction than a count and these two explain.
_SPREADS = 6.0
"""Mean innovations. Gaussian noise passes this about once in a million samples."""
_ACCELERATION = 50.0
"""rad/s^2, more than an arm's drives give."""

_SPREAD_MEMORY = 0.02
"""The mean innovation is that of about fifty samples."""
_VELOCITY_MEMORY, _BIAS_MEMORY = 0.1, 0.012
"""Seconds over which a reported velocity is compared with the positions, and corrected by them."""

_COARSEST = 2 * np.pi / 1000
"""Radians: a count of a 10-bit encoder."""
_NOISE = 0.02
"""Of the effort limit, rms: what a joint's friction takes up."""


class Tick(Enum):
    NEXT = "next"
    STRAY = "stray"
    SET_BACK = "set back"
    GAP = "gap"


class StampClock:
    """``read`` judges a stamp, and ``proposed`` is then its time.

    While a stamp repeats, each state counts as one period, or as its share of the time between stamps.
    """

    def __init__(self, period: float, report: Callable[[str], None]) -> None:
        self._period = self._share = period
        self._report = report
        self.proposed = 0.0
        self._coarse = self._warned = False
        self._stamp = self._stray = math.nan
        self._repeats = self._strays = 0

    def restart(self, stamp: float) -> None:
        self.proposed = self._stamp = stamp
        self._repeats = self._strays = 0
        self._share = self._period

    def read(self, stamp: float, timeout: float) -> Tick:
        step = stamp - self._stamp
        if step == 0:
            return self._repeated()
        if step > 0 and abs(stamp - self.proposed) <= timeout:
            if self._repeats:
                self._share = min(self._period, step / (self._repeats + 1))
            self._coarse &= self._repeats > 0
            self._stamp, self._repeats, self._strays = stamp, 0, 0
            self.proposed = stamp if stamp > self.proposed else self.proposed + self._share / 2
            return Tick.NEXT
        follows = stamp >= self._stray and (stamp > self.proposed) == (self._stray > self.proposed)
        self._strays = self._strays + 1 if follows else 1
        self._stray = stamp
        if self._strays < CONFIRMATIONS:
            return Tick.STRAY
        return Tick.GAP if stamp > self.proposed else Tick.SET_BACK

    def _repeated(self) -> Tick:
        self._repeats += 1
        if self._repeats >= CONFIRMATIONS:
            self._coarse = True
            if not self._warned:
                self._warned = True
                self._report("states repeat their stamp, so time is counted at one period for each state")
        if not self._coarse:
            return Tick.STRAY
        self.proposed = max(self._stamp + self._repeats * self._share, self.proposed + self._share / 2)
        return Tick.NEXT


class Reading(Enum):
    GOOD = "good"
    UNCONFIRMED = "unconfirmed"
    JUMPED = "jumped"


class MotionFilter:
    """Keeps ``position``, unwrapped, and ``velocity``, filtered with the time constant ``smoothing``."""

    def __init__(self, robot: Robot, report: Callable[[str], None]) -> None:
        self._robot = robot
        self._report = report
        self._turns = robot.continuous * math.tau if robot.continuous.any() else None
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
        return angle if self._turns is None else angle - self._turns * np.rint(angle / math.tau)

    def update(self, position: Vector, velocity: Vector | None, dt: float) -> Reading:
        moved = self.nearest(position - self.position)
        innovation = np.abs(moved - dt * self.velocity)
        gate = _SPREADS * self.spread + (COUNT + _ACCELERATION * dt * (dt + self.smoothing))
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
            return Reading.UNCONFIRMED if dt < STALL else Reading.GOOD
        possible = FAR + 2 * dt * self._robot.velocity_limit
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
        tolerance = gate + _VELOCITY_MEMORY * (SLIDING + 0.1 * np.abs(velocity))
        if np.count_nonzero(np.abs(self._mismatch) > tolerance):
            self._sensor_agrees = False
            self._report("the reported velocities disagree with the positions, so they are estimated instead")
        # Drives filter what they report. The positions, which have no lag, correct its slow part.
        self._bias += (moved - travel - dt * self._bias) / (dt + _BIAS_MEMORY)
        return travel + dt * self._bias


class Quantisation:
    """Finds each encoder's ``resolution``, and smooths the error as far as its counts would shake the torque.

    The smoothed error stays within half a count of the reading, so a real disturbance gets through at once.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._tuning, joints = tuning, tuning.robot.joints
        self.resolution, self.offset, self._half, self._memory = np.zeros((4, joints))
        self._least, self._seen = np.full(joints, _COARSEST), np.zeros(joints)
        self.smoothing = False

    def measure(self, positions: Matrix) -> None:
        """Second differences of readings are whole counts. Noise or exact angles give ever smaller ones."""
        steps = np.abs(positions[2:] - 2 * positions[1:-1] + positions[:-2])
        steps[~(steps > 2 * ROUNDING)] = np.inf
        least = np.minimum(self._least, steps.min(axis=0, initial=np.inf))
        self._seen = self._seen * (least > 0.99 * self._least) + (steps < 1.01 * least).sum(axis=0)
        self._least, self.resolution = least, least * (self._seen >= CONFIRMATIONS)
        self._half, tuning = self.resolution / 2, self._tuning
        rate = self.resolution / np.sqrt(12) / (tuning.latency - tuning.lead + tuning.period)
        excess = np.square(tuning.damping * rate / (_NOISE * tuning.effort_scale))
        # This filter divides the variance by the excess, but adds at most half to the loop's latency.
        steps = np.clip((excess - 1) / 2, 0, 0.5 * tuning.latency / tuning.period)
        self._memory = steps / (1 + steps)
        self.smoothing = bool(self._memory.any() or self.offset.any())

    def correct(self, error: Vector, before: Vector) -> Vector:
        """Set ``offset``, which is to be added to the reading and its ``error``. Returns its change."""
        last, wanted = self.offset, self._memory * (before - error)
        self.offset = np.minimum(np.maximum(wanted, -self._half), self._half)
        return self.offset - last


class Observation(Enum):
    """What became of a state."""

    FRESH = "fresh"
    SKIPPED = "skipped"
    """Not usable. The last torque is repeated, and nothing is learnt."""
    RESTARTED = "restarted"
    """The first state, or the first after a reset, a long gap or a clock set back."""


class Observer(MotionFilter):
    """The filter behind a clock: ``observe`` takes a state, and ``track`` sets it beside its reference.

    Attributes:
        last: The newest ``Tracking``.
        lost: No state has been usable for too long.
    """

    def __init__(self, robot: Robot, parameters: Parameters, report: Callable[[str], None]) -> None:
        super().__init__(robot, report)
        self._parameters, self._period = parameters, 1 / parameters["rate"]
        self._clock = StampClock(self._period, report)
        self._shape = (robot.joints,)
        self.time = self.dt = 0.0
        self.skipped = self._skipped_in_a_row = 0
        self.started = self.lost = False
        self._zero: Vector = np.zeros(robot.joints)
        self._body, self._weighs = robot.dynamics(), False
        self._slope, self._latency = 0.0, self._period
        self.quantisation: Quantisation | None = None
        self.last = self.standing()
        self._rate: Vector = self._zero

    def configure(self, tuning: Tuning | None) -> None:
        if tuning:
            self._slope, self._latency = tuning.slope, tuning.latency
            self._weighs = not self._parameters["gravity_compensated"]
            if tuning.closes_loop:
                self.quantisation = self.quantisation or Quantisation(tuning)
        self.smoothing = self._parameters["velocity_filter"]
        self._timeout = max(self._parameters["limits.state_timeout"], 3 * self._period)

    def forget(self) -> None:
        self.started = self.lost = False

    def observe(
        self, stamp: float, position: ArrayLike, velocity: ArrayLike | None
    ) -> tuple[Observation, Fault | None]:
        q = np.array(position, float)
        if not q.size or not abs(stamp) < NO_MEASUREMENT or not _sane(self._shaped(q, "position")):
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

    def gravity(self, position: Vector) -> Vector:
        """The description's gravity torque, unless the arm adds that itself or gets no torque."""
        return self._body.gravity(position) if self._weighs else self._zero

    def standing(self) -> Tracking:
        """The arm at rest on its reference, where it is now."""
        return self.on_path(Setpoint(self.position, self._zero, self._zero))

    def on_path(self, reference: Setpoint) -> Tracking:
        """An arm that follows ``reference`` with no error."""
        (q, v, a), zero, weight = reference, self._zero, self.gravity(reference.position)
        return Tracking(self.time, reference, q, v, zero, zero, v, a, weight, weight, zero)

    def track(self, reference: Setpoint, applied: Vector) -> Tracking:
        """The last usable state beside ``reference``. The torque ``applied`` led to it."""
        q_d, qd_d, qdd_d = reference
        q, dt, last, rate, travel = self.position, self.dt, self.last, self._rate, self.travel
        error, jerk, counts = self.nearest(q - q_d), self._zero, self.quantisation
        if counts and counts.smoothing:
            within = counts.correct(error, last.error)
            q, error, travel = q + counts.offset, error + counts.offset, travel + within * (not self.sensed)
        # A filtered velocity lags whenever the arm accelerates. The error's filtered rate does not.
        if self.settled:
            planned = (0.5 * dt) * (qd_d + last.reference.velocity)
            rate = (self.smoothing * rate + travel - planned) / (dt + self.smoothing)
        elif self.knows_velocity:
            rate = self.velocity - qd_d
        if dt:
            jerk = (self._latency * last.jerk + qdd_d - last.reference.acceleration) / (dt + self._latency)
        correction, self._rate = self._slope * error, rate
        s, qd_r, qdd_r = rate + correction, qd_d - correction, qdd_d - self._slope * rate
        qd, resolution = (qd_d + rate, counts.resolution) if counts else (self.velocity, 0.0)
        motion = self.time, reference, q, qd, error, s, qd_r, qdd_r
        self.last = Tracking(*motion, self.gravity(q), applied, jerk, self.spread, resolution)
        return self.last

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
        self.last, self._rate = self.standing(), self._zero
        return Observation.RESTARTED, fault


def optional_vector(values: ArrayLike | None, joints: int) -> Vector | None:
    """A copy of ``values``, or None unless they are one finite number for each joint."""
    if values is None:
        return None
    vector = np.array(values, float)
    return vector if vector.shape == (joints,) and _sane(vector) else None


def _sane(values: Vector) -> bool:
    return math.hypot(*values.tolist()) < NO_MEASUREMENT
