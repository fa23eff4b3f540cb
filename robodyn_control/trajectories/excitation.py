"""Excitation trajectories, for identification. They start and end at rest at the present pose.

They keep to the joint limits and to the user's box of joint positions. Collisions are not checked.
"""

from typing import ClassVar

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.base import CLEARANCE, Trajectory
from robodyn_control.trajectories.spline import Spline, move_time
from robodyn_control.tuning import given_or

TOLERANCE = 0.002
"""How far outside the box, in rad or m, the start may be. A measured pose is never exactly on an edge."""
SHORTEST_MOVE = 0.5
"""Seconds. The limits alone would let a tiny move be a jolt."""


class Excitation(Trajectory):
    """The box of positions, and the velocity and acceleration limits, of an excitation trajectory."""

    parameters: ClassVar[tuple[Parameter, ...]] = (
        Parameter("trajectory.duration", 60.0, "s", "Of a fourier or random path.", 1, 36_000),
        Parameter(
            "trajectory.lower", (), "rad", "The least position of each joint in such a path.", -1e3, 1e3
        ),
        Parameter("trajectory.upper", (), "rad", "The greatest position of each joint.", -1e3, 1e3),
    )

    def __init__(self, robot: Robot, parameters: Parameters, start: Vector) -> None:
        super().__init__(robot, parameters, start)
        self.duration = parameters["trajectory.duration"]
        self.random = np.random.default_rng(parameters["trajectory.seed"])
        self.velocity_limit = parameters["trajectory.speed"] * robot.velocity_limit
        self.acceleration_limit = parameters["trajectory.speed"] * robot.acceleration_limit
        self.lower, self.upper = self._box(parameters)

    def move_time(self, distance: Matrix) -> Vector:
        """The seconds that each row of ``distance`` takes, from rest to rest within the limits."""
        return np.maximum(move_time(distance, self.velocity_limit, self.acceleration_limit), SHORTEST_MOVE)

    def too_short(self, needed: float) -> TrajectoryError:
        return TrajectoryError(
            f"trajectory.duration must be at least {np.ceil(needed):.0f} s for this box and trajectory.speed"
        )

    def _box(self, parameters: Parameters) -> tuple[Vector, Vector]:
        """The user's box within the limits. A side that is not given lies one amplitude from the start."""
        robot, start = self.robot, self.start
        amplitude = given_or(np.abs(parameters["trajectory.amplitude"]), np.where(robot.prismatic, 0.2, 1.0))
        outside = np.maximum(robot.lower - start, start - robot.upper) > TOLERANCE
        self._refuse(outside, "the present pose is past the position limits")
        sides = []
        for name, sign in (("trajectory.lower", -1), ("trajectory.upper", 1)):
            given = parameters[name]
            if len(given) not in (0, 1, robot.joints):
                raise TrajectoryError(f"{name} needs one number, or {robot.joints}, not {len(given)}")
            room = sign * (given - start) if len(given) else amplitude
            self._refuse(room < -TOLERANCE, f"the present pose is outside {name}")
            sides.append(start + sign * room)
        self._refuse(sides[0] > sides[1] + 1e-12, "trajectory.lower is above trajectory.upper")
        clear = CLEARANCE * np.minimum(robot.upper - robot.lower, 2 * np.pi)
        # A joint that starts nearer to its limit than the clearance goes no nearer.
        least = np.clip(start, robot.lower, robot.lower + clear)
        most = np.clip(start, robot.upper - clear, robot.upper)
        lower, upper = np.clip(sides, least, most)
        if not (upper - lower > 1e-9).any():
            raise TrajectoryError("the box leaves no joint any room to move")
        return lower, upper

    def _refuse(self, joints: Mask, cause: str) -> None:
        if joints.any():
            raise TrajectoryError(f"{cause} for {', '.join(np.array(self.robot.joint_names)[joints])}")


class RandomMoves(Excitation):
    """Straight moves between random poses in the box, at random shares of the limits."""

    kind = "random"

    def __init__(self, robot: Robot, parameters: Parameters, start: Vector) -> None:
        super().__init__(robot, parameters, start)
        count = int(self.duration / SHORTEST_MOVE)
        poses = np.vstack((start, self.random.uniform(self.lower, self.upper, (count, robot.joints))))
        moves = self.move_time(np.diff(poses, axis=0)) * self.random.uniform(1.0, 2.0, count)
        arrivals = np.r_[0.0, np.cumsum(moves)]
        home = arrivals + self.move_time(poses - start)
        last = np.flatnonzero(home <= self.duration)[-1]
        if not last:
            raise self.too_short(3 * float(self.move_time(self.upper - self.lower)))
        times = np.r_[arrivals[: last + 1], home[last]] * self.duration / home[last]
        self._spline = Spline.rest_to_rest(times, np.vstack((poses[: last + 1], start)))

    def sample(self, times: Vector) -> Setpoint:
        return self._spline.sample(times)
