"""All that is known of an arm's position servos."""

from typing import NamedTuple

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.models.servo.forward import ForwardServo
from robodyn_control.models.servo.inverse import InverseServo
from robodyn_control.models.servo.limits import share_within

_BEYOND_NEED = 3.0
"""A correction may be this many times the largest that was needed: new motion of twice the size, a quarter
faster, needs that."""


class ServoModel(NamedTuple):
    """The inverse gives commands, and the forward model judges what comes of them."""

    forward: ForwardServo
    inverse: InverseServo
    need: Vector
    """The furthest that each joint was from its command while it moved, once the lag is taken out."""

    @property
    def largest_correction(self) -> Vector:
        """How far, in rad, a command may be from the shifted path on what the arm has shown."""
        return _BEYOND_NEED * self.need

    def command(self, path: Matrix, direction: Matrix, smoothing: float = 0.0) -> Matrix:
        """The inverse's command, but no further from the shifted path than the arm has needed."""
        shifted = self.inverse.shifted(path)
        correction = self.inverse.command(path, direction, smoothing) - shifted
        return shifted + correction * share_within(np.abs(correction), self.largest_correction)
