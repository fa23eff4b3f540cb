"""A push on a resting arm, from the change of its torque. It needs no good model, and so no motion."""

from collections import deque

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.estimation.innovation import Gears
from robodyn_control.estimation.kalman import Measurement
from robodyn_control.estimation.prior import FRICTION, LOAD_FRICTION
from robodyn_control.scales import AT_REST, ON_PATH, STICTION, TRANSIENT
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning


class RestTest:
    """While the pose stays, so does the model's error. Only friction or a push then changes the residual.

    Attributes:
        band: By how much each joint's residual must change; infinite until the arm has settled.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._tuning, self._open = tuning, np.full(tuning.robot.joints, np.inf)
        self._earlier: deque[tuple[float, Measurement]] = deque(maxlen=2)
        self.clear()

    def clear(self) -> None:
        self._earlier.clear()
        self.band: Vector = self._open
        self._side: Vector | float = 0.0

    def update(
        self, tracking: Tracking, measurement: Measurement, p: Vector, gears: Gears, friction: Vector
    ) -> Vector | None:
        """The torque from outside, if there is one. ``friction`` is the most that ``p`` can hold."""
        earlier, tuning = self._earlier, self._tuning
        if max(map(abs, tracking.reference.velocity.tolist())) > AT_REST:
            self.clear()
            return None
        if earlier:
            # Friction that is not learnt yet is taken to be that of a usual gear.
            friction = np.maximum(
                friction, FRICTION * tuning.effort_scale + LOAD_FRICTION * np.abs(gears.load)
            )
            self.band = tuning.parameters["contact.threshold"] * STICTION * friction
            before, now = (each.y - each.W.dot(p) for each in (earlier[0][1], measurement))
            # A joint may swing from one end of its friction to the other, about the model's own error.
            centre = before - before.clip(-friction, friction)
            change = np.minimum(np.abs(now - before), np.abs(now - centre))
            # A joint that has begun to slip holds less, so a push lasts until it is within sliding friction.
            pushed = change > self.band / np.where(np.sign(now - before) == self._side, STICTION, 1)
            self._side = np.sign(now - before) * pushed
            if pushed.any():
                return before - now
        # An integral winds through the friction more slowly than a hand pushes.
        due = not earlier or abs(tracking.time - earlier[-1][0]) > TRANSIENT
        if due and (gears.stuck > 0.5).all() and np.abs(tracking.error).max() < ON_PATH:
            earlier.append((tracking.time, measurement))
        return None
