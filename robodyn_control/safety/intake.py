"""Decides whether a state can be used, from its stamp and its values together."""

import math
from collections.abc import Callable
from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError
from robodyn_control.parameters import Parameters
from robodyn_control.robot import Robot
from robodyn_control.safety.clock import StampClock, Tick
from robodyn_control.safety.estimator import Estimator, Reading
from robodyn_control.safety.monitors import Fault
from robodyn_control.tracking import Setpoint

_LARGEST = 1e9
"""No position, velocity or acceleration in SI units comes near this."""
_LATEST = 1e12


class Observation(Enum):
    FRESH = "fresh"
    SKIPPED = "skipped"
    """Not usable. The last torque is repeated, and nothing is learnt."""
    RESTARTED = "restarted"
    """The first state, or the first after a reset, a long gap or a clock set back."""


class Intake(Estimator):
    """The estimator behind a clock. ``lost`` is true while no state has been usable for too long."""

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
