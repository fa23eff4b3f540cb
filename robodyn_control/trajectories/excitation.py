"""Excitation trajectories, for identification. They start and end at rest at the present pose.

They keep to the joint limits and to the user's box of joint positions. Collisions are not checked.
"""

from typing import ClassVar

import numpy as np
from scipy.linalg import null_space

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.robot.regressor import STRIBECK_SPEEDS
from robodyn_control.scales import ON_PATH, TRANSIENT
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.generators import CLEARANCE, Trajectory
from robodyn_control.trajectories.spline import Spline, move_time
from robodyn_control.tuning import given_or

MOST_SERIES = 6
"""Each costs a search, so a longer path repeats them."""
_POINTS_PER_HARMONIC = 48
"""Where limits are checked. A series is shrunk by what a peak between two such points can add: 0.2%."""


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
        """The seconds that each row of ``distance`` takes, from rest to rest, and never as a jolt."""
        return np.maximum(move_time(distance, self.velocity_limit, self.acceleration_limit), TRANSIENT)

    def too_short(self, needed: float) -> TrajectoryError:
        return TrajectoryError(
            f"trajectory.duration must be at least {np.ceil(needed):.0f} s for this box and trajectory.speed"
        )

    def _box(self, parameters: Parameters) -> tuple[Vector, Vector]:
        """The user's box within the limits. A side that is not given lies one amplitude from the start."""
        robot, start = self.robot, self.start
        amplitude = given_or(np.abs(parameters["trajectory.amplitude"]), np.where(robot.prismatic, 0.2, 1.0))
        # A measured pose is never exactly on an edge.
        outside = np.maximum(robot.lower - start, start - robot.upper) > ON_PATH
        self._refuse(outside, "the present pose is past the position limits for {}")
        sides = []
        for name, sign in (("trajectory.lower", -1), ("trajectory.upper", 1)):
            given = parameters[name]
            if len(given) not in (0, 1, robot.joints):
                raise TrajectoryError(f"{name} needs one number, or {robot.joints}, not {len(given)}")
            room = sign * (given - start) if len(given) else amplitude
            self._refuse(room < -ON_PATH, f"the present pose is outside {name} for {{}}")
            sides.append(start + sign * room)
        self._refuse(sides[0] > sides[1] + 1e-12, "trajectory.lower is above trajectory.upper for {}")
        clear = CLEARANCE * np.minimum(robot.upper - robot.lower, 2 * np.pi)
        # A joint that starts nearer to its limit than the clearance goes no nearer.
        least = np.clip(start, robot.lower, robot.lower + clear)
        most = np.clip(start, robot.upper - clear, robot.upper)
        lower, upper = np.clip(sides, least, most)
        if not (upper - lower > 1e-9).any():
            raise TrajectoryError("the box leaves no joint any room to move")
        return lower, upper


class RandomMoves(Excitation):
    """Straight moves between random poses in the box, at random shares of the limits."""

    kind = "random"

    def __init__(self, robot: Robot, parameters: Parameters, start: Vector) -> None:
        super().__init__(robot, parameters, start)
        count = int(self.duration / TRANSIENT)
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


class Identification:
    """The regressor of what motion within a box can identify: base parameters, rotors and friction."""

    def __init__(self, robot: Robot, lower: Vector, upper: Vector) -> None:
        self._body = robot.dynamics()
        random, moves = np.random.default_rng(0), upper - lower > 1e-9
        q = random.uniform(lower, upper, (200, robot.joints))
        v, a = random.normal(size=(2, *q.shape))
        rows = self._regressor(Setpoint(q, v * moves, a * moves))
        values, vectors = np.linalg.eigh(rows.T @ rows)
        self._basis = vectors[:, values > 1e-12 * values[-1]]

    def information(self, motion: Setpoint) -> Matrix:
        rows = self._regressor(motion) @ self._basis
        return rows.T @ rows

    def condition(self, motion: Setpoint) -> float:
        """The regressor's largest singular value over its smallest, in SI units."""
        return float(np.sqrt(np.linalg.cond(self.information(motion))))

    def _regressor(self, motion: Setpoint) -> Matrix:
        _, v, a = motion
        links = self._body.regressors(*motion)
        # The sign is smooth, so that a small change of a series changes little.
        own = [values[:, :, None] * np.eye(v.shape[1]) for values in (a, v, np.tanh(v / STRIBECK_SPEEDS[0]))]
        return np.concatenate((links, *own), axis=2).reshape(v.size, -1)


class Fourier(Excitation):
    """q = c + sum_k a_k sin(k w t) + b_k cos(k w t), for one period of each of several series.

    Each series starts and ends at rest, and fills the box or a limit on every joint. A random search picks
    it to lower the condition number of the regressor of the path so far. A move leads from one to the next.
    """

    kind = "fourier"
    parameters = (
        *Excitation.parameters,
        Parameter("trajectory.period", 8.0, "s", "About the length of each Fourier series.", 0.5, 600),
        Parameter("trajectory.harmonics", 5, "", "In each Fourier series.", 2, 20),
        Parameter("trajectory.iterations", 100, "", "Of the search for each series; 0 for none.", 0, 5000),
    )

    def __init__(self, robot: Robot, parameters: Parameters, start: Vector) -> None:
        super().__init__(robot, parameters, start)
        move = float(self.move_time(np.maximum(self.upper, start) - np.minimum(self.lower, start)))
        self._count = max(1, round((self.duration - move) / (parameters["trajectory.period"] + move)))
        self._count = min(self._count, max(1, int((self.duration - move) / (move + TRANSIENT))))
        self._move, self._period = move, (self.duration - move) / self._count - move
        if self._period < TRANSIENT:
            raise self.too_short(2 * move + TRANSIENT)
        self._omega = 2 * np.pi / self._period * np.arange(1, parameters["trajectory.harmonics"] + 1)
        self._grid = self._waves(np.linspace(0, self._period, _POINTS_PER_HARMONIC * len(self._omega)))
        self._at_rest = null_space(self._grid[1:, 0, 1:])
        self._series = self._search(parameters["trajectory.iterations"])

        poses = (self._grid[0, 0] @ self._series)[np.arange(self._count) % len(self._series)]
        ends = (self._move + self._period) * np.arange(self._count + 1)
        times = np.stack((ends, ends + move), axis=1).ravel()
        self._moves = Spline.rest_to_rest(times, np.vstack((start, np.repeat(poses, 2, axis=0), start)))

    def sample(self, times: Vector) -> Setpoint:
        turn, elapsed = np.divmod(times, self._move + self._period)
        inside = (elapsed > self._move) & (turn < self._count)
        series = self._series[turn[inside].astype(int) % len(self._series)]
        motion = np.array(self._moves.sample(times))
        motion[:, inside] = np.einsum("dnk,nkj->dnj", self._waves(elapsed[inside] - self._move), series)
        return Setpoint(*motion)

    def _waves(self, times: Vector) -> Matrix:
        """The constant, the sines and the cosines, and their two derivatives: (3, N, terms)."""
        w, one = self._omega, np.ones((len(times), 1))
        sin, cos = np.sin(np.outer(times, w)), np.cos(np.outer(times, w))
        terms = (one, sin, cos), (0 * one, w * cos, -w * sin), (0 * one, -(w**2) * sin, -(w**2) * cos)
        return np.array([np.hstack(derivative) for derivative in terms])

    def _fitted(self, shape: Matrix) -> Matrix:
        """The coefficients of ``shape``, centred in the box and as large as the limits allow."""
        waves = self._at_rest @ shape
        q, v, a = self._grid[:, :, 1:] @ waves
        rooms = (self.upper - self.lower, self.velocity_limit, self.acceleration_limit)
        needs = (np.ptp(q, axis=0), np.abs(v).max(axis=0), np.abs(a).max(axis=0))
        scale = np.cos(np.pi / (_POINTS_PER_HARMONIC - 1)) * np.min(np.divide(rooms, needs), axis=0)
        centre = (self.lower + self.upper - scale * (q.min(axis=0) + q.max(axis=0))) / 2
        return np.vstack((centre, scale * waves))

    def _search(self, iterations: int) -> Matrix:
        """The coefficients of each series, as (series, terms, joints)."""
        identification = Identification(self.robot, self.lower, self.upper)
        points = _POINTS_PER_HARMONIC // 4 * max(len(self._omega), 5)
        waves = self._waves((np.arange(points) + 0.5) / points * self._period)
        shapes = self.random.normal(size=(MOST_SERIES, self._at_rest.shape[1], self.robot.joints))
        chosen = []
        known: Matrix = np.zeros(())

        def evaluate(shape: Matrix) -> tuple[float, Matrix]:
            """The condition number in the Frobenius norm, which rewards every weak direction."""
            information = known + identification.information(Setpoint(*waves @ self._fitted(shape)))
            values = np.linalg.eigvalsh(information)
            return values.sum() * np.sum(1 / np.maximum(values, 1e-14 * values[-1])), information

        for shape in shapes[: self._count]:
            cost, information = evaluate(shape)
            for iteration in range(iterations):
                trial = shape.copy()
                step = self.random.normal(size=len(shape)) * (1.2 - iteration / iterations)
                trial[:, iteration % self.robot.joints] += step * shape.std()
                if (outcome := evaluate(trial))[0] < cost:
                    shape, (cost, information) = trial, outcome
            chosen.append(self._fitted(shape))
            known = information
        return np.array(chosen)
