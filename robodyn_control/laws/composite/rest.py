"""Where an integral must stop at rest. With stiction it would wind until the joint slips past its goal."""

import numpy as np

from robodyn_control.arrays import Mask, Vector
from robodyn_control.robot import Robot
from robodyn_control.scales import AT_REST, CREEP
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

_AT_TIP, _WIDEST = 1e-4, 5e-4
"""The first band moves the tip this many metres, an arm's usual repeatability, up to these radians."""
_WIDENING, _WIDENINGS = 1.5, 6
"""With each slip through the band. Ten times the first band stops any hunting."""
_PUSHED = 3 * _WIDENING**_WIDENINGS
"""Of the first band: three times the widest, which a joint that hunts does not reach."""
_NARROWING = 2.0
"""Seconds in which slips are forgotten while other joints move, and so shake this one free. Otherwise a joint
that a task never turns would keep the band of its first transient."""
_NUDGE = 0.9
"""Of its sliding friction, with which a resting joint is pushed to its goal. All of it would overshoot."""


class DeadBand:
    """A band about each resting joint's goal. It widens whenever the joint slips right through it."""

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        points = robot.dynamics(tip=tuning.parameters["tip"]).skeleton(robot.home)[1:]
        reach = np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)[::-1])[::-1][: robot.joints]
        self._first = np.where(robot.prismatic, _AT_TIP, _AT_TIP / np.maximum(reach, _AT_TIP / _WIDEST))
        self._tuning = tuning
        self.reset()

    def reset(self) -> None:
        self._side: Vector = np.zeros(len(self._first))
        self._slips: Vector = np.zeros(len(self._first))
        self._rested = False

    def direction(self, tracking: Tracking, velocity: Vector, reversal_speed: float, pull: float) -> Vector:
        """The sign of the friction to supply: that of ``velocity``, or at rest the way back into the band.

        Near a reversal the error decides. ``pull``, in 1/s, turns it into a speed, of at most ``CREEP``:
        with too high a friction, more would drive a limit cycle.
        """
        back = np.minimum(np.maximum(pull * tracking.error, -CREEP), CREEP)
        if not self._rested:
            return np.tanh((velocity - back) / reversal_speed)
        back = np.where(self._resting, self._tuning.slope * tracking.error * self._outside, back)
        return np.tanh((velocity - back) / reversal_speed) * np.where(self._resting, _NUDGE, 1)

    def update(self, tracking: Tracking) -> Mask | bool:
        """Take one cycle. Returns the joints whose integral may go on."""
        resting = np.abs(tracking.reference.velocity) < AT_REST
        if not np.count_nonzero(resting):
            if self._rested:
                self.reset()
            return True
        band = np.maximum(self._first * _WIDENING**self._slips, tracking.resolution)
        side = np.sign(tracking.error) * (np.abs(tracking.error) > band)
        kept = 1.0 if resting.all() else 1 - self._tuning.period / _NARROWING
        self._slips = resting * np.minimum(kept * self._slips + (side * self._side < 0), _WIDENINGS)
        # No band would stop so large an error, so it is no hunting: something pushes or shakes the arm.
        self._slips *= np.abs(tracking.error) < _PUSHED * self._first
        self._side, self._rested = np.where(side, side, self._side) * resting, True
        self._resting, self._outside = resting, resting & (side != 0)
        return ~resting | self._outside
