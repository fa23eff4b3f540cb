"""Tells goals, which position mode can correct, from streams, which give it too little notice."""

import math

from robodyn_control.trajectories.joining import ends_in_motion
from robodyn_control.trajectories.waypoints import Refusal, Waypoints

_COUNT, _GAP = 3, 0.5
"""So many trajectories, each replacing the last within this many seconds, are a stream. A planner that
changes its mind does so once, and takes longer."""


class PreviewCheck:
    """Without preview, each new piece of a stream would start the lead-in again, or be braked too early."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._arrived, self._arrivals = -math.inf, 0

    def require(self, preview: float, now: float, start: float, waypoints: Waypoints, moving: bool) -> None:
        """Raise a ``Refusal`` for a trajectory that is part of a stream, until that stream pauses.

        Args:
            preview: The seconds that a piece must reach ahead.
            now: The present time.
            start: The trajectory's stamp, or 0.
            waypoints: Its points.
            moving: Whether it replaces a motion.
        """
        replaces = now - self._arrived < _GAP and (moving or self._arrivals >= _COUNT)
        self._arrived, self._arrivals = now, self._arrivals + 1 if replaces else 1
        reach = (start or now) + waypoints.times[-1] - now
        if start and len(waypoints.times) > 1 and reach >= preview:
            self._arrivals = 0
            return
        if ends_in_motion(waypoints) and 0 <= reach < preview:
            cause = f"the trajectory ends in motion, only {reach:.2f} s from now"
        elif self._arrivals >= _COUNT:
            cause = "the trajectories come as a stream, each before the last has ended"
        else:
            return
        raise Refusal(
            f"{cause}: position mode needs whole goals, or stamped pieces with {preview:.2f} s of preview."
            " For teleoperation, MoveIt Servo or a policy, use stream mode (mode:=stream)"
        )
