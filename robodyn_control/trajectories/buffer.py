"""The reference that a controller follows: stamped pieces, sent ahead of time."""

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.joining import brake, join
from robodyn_control.trajectories.spline import FACTORIALS, TAYLOR, Spline
from robodyn_control.trajectories.waypoints import (
    MAX_POINTS,
    SAME_TIME,
    Code,
    Refusal,
    Rows,
    Waypoints,
    read_waypoints,
)

MAX_LEAD = 600.0
"""A stamp further ahead than this many seconds comes from another clock."""
MAX_QUEUED = 2 * MAX_POINTS
"""Room for the longest trajectory, and another behind it."""

_LONGEST_DELAY = 2.0
"""Seconds. A busy computer can make a trajectory this late; more comes from another clock."""
_CLOCK_HINT = "do the sender and the joint states use one clock (use_sim_time)? A stamp of 0 starts at once"


class TrajectoryBuffer:
    """A piece replaces what was planned from its start on, and the reference stays continuous.

    Every piece ends in a stop, which the next piece replaces if it comes in time. All times are on the clock
    of the joint states.

    Args:
        robot: Gives the limits, and the pose that is held at first.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.hold(robot.home)

    @property
    def end(self) -> float:
        """When the reference comes to rest; minus infinity if it only holds."""
        return self.spline.end if len(self._breaks) > 2 else -math.inf

    def hold(self, position: ArrayLike) -> None:
        """Drop every piece, and stay in one pose.

        Args:
            position: (joints,), in the robot's order.
        """
        self.follow(Spline.constant(position))

    def follow(self, spline: Spline) -> None:
        """Replace the whole reference, unchecked.

        Args:
            spline: The new reference, on the states' clock.
        """
        self.spline = spline
        self._breaks = [*spline.breaks.tolist(), math.inf]
        self._select(0)

    def stop(self, now: float) -> None:
        """Drop every piece, and brake.

        Args:
            now: When braking begins.
        """
        self.follow(brake(self._robot, self.spline.at(now)).delayed(now))

    def add(
        self,
        start_time: float,
        joint_names: Sequence[str],
        times: ArrayLike,
        positions: Rows,
        velocities: Rows,
        accelerations: Rows,
        now: float,
    ) -> None:
        """Take the fields of a ``JointTrajectory``. No points mean stop.

        Args:
            start_time: What ``times`` count from; 0 means now.
            joint_names: The order of the columns.
            times: (N,), rising, in s.
            positions: One row for each time.
            velocities: The same. Rows may be empty, as in the message, or all may be None.
            accelerations: Likewise.
            now: The present time.

        Raises:
            Refusal: It is malformed, out of date or beyond a limit. The reference is then unchanged.
        """
        if not np.size(times):
            self.stop(now)
            return
        waypoints = read_waypoints(self._robot, joint_names, times, positions, velocities, accelerations)
        self.follow(self.plan(start_time or now, waypoints, now))

    def plan(self, start: float, waypoints: Waypoints, now: float) -> Spline:
        """Work out what adding waypoints would give, and change nothing.

        Args:
            start: What their times count from.
            waypoints: Checked, and in the robot's order.
            now: The present time.

        Returns:
            The reference from ``now`` on.

        Raises:
            Refusal: They are out of date, too far ahead, too many or beyond a limit.
        """
        if not start - now <= MAX_LEAD:
            raise Refusal(
                f"the trajectory starts {start - now:.6g} s from now, more than {MAX_LEAD:g} s; {_CLOCK_HINT}"
            )
        if (late := now - start - waypoints.times[-1]) > SAME_TIME:
            reason = f"ended {late:.6g} s ago; {_CLOCK_HINT}"
            if late < _LONGEST_DELAY:
                reason = f"ends {late:.3g} s before it can reach the arm: send points that lie further ahead"
            raise Refusal(f"the trajectory {reason}", Code.OLD_HEADER_TIMESTAMP)
        joining = max(start, now)
        piece = join(self._robot, self.spline.at(joining), waypoints, start - joining)
        if (delay := joining + piece.end - start - waypoints.times[-1]) > waypoints.slack:
            raise Refusal(
                f"the first point is too far from where the arm is: the goal would end {delay:.2f} s late;"
                " give it more time"
            )
        planned = self.spline.since(now).then(piece.delayed(joining))
        if len(planned.breaks) > MAX_QUEUED:
            raise Refusal(f"more than the limit of {MAX_QUEUED} points would be waiting")
        return planned

    def sample(self, time: float) -> Setpoint:
        """The reference at one time. This runs in every control cycle.

        Args:
            time: On the states' clock.

        Returns:
            Position, velocity and acceleration, for ``Controller.step``.
        """
        if not self._from <= time < self._until:
            self._select(max(bisect_right(self._breaks, time, hi=len(self._breaks) - 1) - 1, 0))
        t = max(time - self._from, 0.0)
        t2 = t * t
        rows = np.dot((1.0, t, t2, t2 * t, t2 * t2, t2 * t2 * t), self._table)
        return Setpoint(rows[0], rows[1], rows[2])

    def _select(self, piece: int) -> None:
        self._from, self._until = self._breaks[piece], self._breaks[piece + 1]
        self._table = (TAYLOR[:, :3] @ self.spline.coefficients[piece] * FACTORIALS).swapaxes(0, 1).copy()
