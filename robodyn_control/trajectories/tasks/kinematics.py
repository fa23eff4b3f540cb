"""Inverse kinematics along a path of the tip, and a pose with room about it."""

import math

import numpy as np
import pinocchio as pin
import scipy

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.robot import Robot
from robodyn_control.scales import UNNOTICED
from robodyn_control.trajectories.tasks.strokes import Poses

_SINGULAR = 0.01
"""The least singular value of the scaled Jacobian: about one degree from a wrist's singularity."""
_ROOMY = 0.15
"""That value at a pose from which the tip can go a fifth of the reach in any direction, on usual arms."""
_STRETCHED = 0.8
"""In reaches from the base. The last fifth is left for the task."""
_ITERATIONS = 300
"""Many, since the pull towards the posture converges only linearly."""
_POSTURE_GAIN = 0.5
"""Of the pull towards the posture. At 1 it overshoots where the self-motion is curved."""


class Kinematics:
    """Lengths are scaled by the arm's reach, so that the same thresholds serve every size.

    The orientation is kept if the tip can move in all its directions without turning: on six or more
    axes, and on a SCARA with a wrist.
    """

    def __init__(self, robot: Robot, tip: str, keep_orientation: bool) -> None:
        self._robot, self._body = robot, robot.dynamics(tip=tip)
        self.tip = self._body.tip_position
        poses = robot.random_positions(200)
        self.base: Vector = self._body.skeleton(robot.home)[1]
        self.reach = max(float(np.linalg.norm(self.tip(q) - self.base)) for q in poses) or 1.0
        """The furthest that the tip gets from the first joint, in m."""
        self._columns = np.where(robot.prismatic, self.reach, 1.0)
        self._rows = 6
        jacobians = np.array([self._jacobian(q) for q in poses[:20]])
        # A freedom that comes only from the rounding of a description's right angles is none.
        whole, moving, turning = (
            int(np.linalg.matrix_rank(jacobians[:, rows], UNNOTICED).max())
            for rows in (slice(6), slice(3), slice(3, 6))
        )
        self._rows, self._rank = (6, whole) if keep_orientation and whole - turning == moving else (3, moving)
        self.planar, self.oriented = moving < 3, self._rows == 6

    def pose(self, position: Vector) -> tuple[Vector, Matrix]:
        """The tool's point and orientation."""
        placement = self._body.tip_placement(position)
        return placement.translation.copy(), placement.rotation.copy()

    def follow(self, poses: Poses, start: Vector, posture: Vector) -> Matrix:
        """The joint positions that take the tool through close-set ``poses``, the first at ``start``.

        Spare joints stay as near to ``posture`` as they can, so a closed path ends where it began.

        Raises:
            TrajectoryError: If a point is out of reach, or the way there passes a singularity.
        """
        path = [start, start]
        for index, (point, rotation) in enumerate(zip(*poses, strict=True)):
            solved = self._solve(point, rotation, 2 * path[-1] - path[-2], posture) if index else start
            if solved is None or self._clearance(solved) < _SINGULAR:
                raise TrajectoryError(self._obstacle(poses.points[index:], poses.rotations[index:], path[-1]))
            path.append(solved)
        return np.array(path[2:])

    def roomy_pose(self) -> Vector:
        """Home, or else the nearest pose that is well away from singularities and position limits."""
        robot = self._robot
        lower, upper = robot.workspace()
        margin = np.minimum((upper - lower) / 4, 0.6 * self._columns)
        lower, upper = lower + margin, upper - margin

        def cost(q: Vector) -> float:
            lacking = max(0.0, 1 - self._clearance(q) / _ROOMY)
            stretched = max(0.0, math.dist(self.tip(q), self.base) / self.reach - _STRETCHED)
            return (
                30 * lacking**2 + 1000 * stretched**2 + float(np.sum(((q - robot.home) / self._columns) ** 2))
            )

        # A singular home is a saddle of the cost, so the search starts beside it.
        nudges = 0.3 * self._columns * np.random.default_rng(0).standard_normal((4, robot.joints))
        starts = np.clip([robot.home, *robot.home + nudges], lower, upper)
        found = [scipy.optimize.minimize(cost, q, bounds=np.c_[lower, upper]) for q in starts]
        return min(found, key=lambda result: round(result.fun, 3)).x.round(3)

    def axes(self, position: Vector) -> Matrix:
        """As columns: away from the base, across, and up, which for a planar arm is its plane's normal."""
        gravity = -self._robot.model.gravity.linear
        up = gravity / np.linalg.norm(gravity) if gravity.any() else np.eye(3)[2]
        if self.planar:
            normal = np.linalg.svd(self._jacobian(position)[:3])[0][:, 2]
            up = normal * (np.sign(normal @ up) or 1)
        # The second term only decides where the tip is right above the base.
        away = self.tip(position) - self.base + 1e-6 * np.roll(up, 1)
        away = away - up * (up @ away)
        away /= np.linalg.norm(away)
        return np.column_stack([away, np.cross(up, away), up])

    def _solve(self, point: Vector, rotation: Matrix, guess: Vector, posture: Vector) -> Vector | None:
        """Gauss-Newton steps, with a pull towards ``posture`` in the Jacobian's null space."""
        q = guess
        for _ in range(_ITERATIONS):
            u, values, vt = np.linalg.svd(self._jacobian(q))
            rank, error = self._rank, self._error(q, point, rotation)
            if values[rank - 1] < _SINGULAR / 2:
                return None
            spare = vt[rank:]
            change = error @ u[:, :rank] / values[:rank] @ vt[:rank]
            change += _POSTURE_GAIN * (spare @ ((posture - q) / self._columns)) @ spare
            q = q + self._columns * change
            if np.abs(change).max() < UNNOTICED**2:
                return q if np.abs(error).max() < UNNOTICED else None
        return None

    def _obstacle(self, points: Matrix, rotations: Matrix, near: Vector) -> str:
        """Why the tip got no further than the first of ``points``."""
        for rows in sorted({3, self._rows}):
            for k in np.linspace(len(points) - 1, 0, 6).astype(int):
                if (gap := self._gap(point := points[k], rotations[k], rows, near)) > UNNOTICED:
                    how = f"by {gap * self.reach:.3g} m" if rows == 3 else "in that orientation"
                    return (
                        f"the point {_listing(point)} is unreachable: it is out of reach {how}."
                        f" The tip gets as far as {_listing(self.tip(near))}"
                    )
        return f"the arm is at a singularity near {_listing(points[0])}: move to another pose first"

    def _gap(self, point: Vector, rotation: Matrix, rows: int, near: Vector) -> float:
        """How near the tip can come, searched from several poses."""
        gap = math.inf
        for q in (near, *self._robot.random_positions(3)):
            found = scipy.optimize.least_squares(
                lambda q: self._error(q, point, rotation)[:rows], q, max_nfev=60
            )
            if (gap := min(gap, math.hypot(*found.fun))) < UNNOTICED:
                break
        return gap

    def _clearance(self, position: Vector) -> float:
        return float(np.linalg.svd(self._jacobian(position), compute_uv=False)[self._rank - 1])

    def _error(self, position: Vector, point: Vector, rotation: Matrix) -> Vector:
        placement = self._body.tip_placement(position)
        apart = (point - placement.translation) / self.reach
        return np.concatenate([apart, pin.log3(rotation @ placement.rotation.T)])[: self._rows]

    def _jacobian(self, position: Vector) -> Matrix:
        scaled = self._body.spatial_jacobian(position) * self._columns
        scaled[:3] /= self.reach
        return scaled[: self._rows]


def _listing(point: Vector) -> str:
    return "[" + ", ".join(f"{value:.4g}" for value in point.round(4) + 0.0) + "]"
