"""Position mode on a simulated arm, one goal at a time: what its benchmarks, tests and the demo share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.optimize import minimize, minimize_scalar

from robodyn_control import Robot, State, make_mode
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.modes.messages import Points
from robodyn_control.modes.position import PositionMode
from robodyn_control.parameters import select
from robodyn_control.signals import interpolate, rise, rms
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.buffer import TrajectoryBuffer
from robodyn_control.trajectories.spline import Spline
from robodyn_sim.plant import PARAMETERS as PLANT_PARAMETERS
from robodyn_sim.plant import Plant
from robodyn_sim.plant.servos import KINDS

NOTICE, SETTLING = 0.5, 0.4
"""Seconds before a goal's start that it is sent, and after its end that the rig runs on."""
_SPACING = 0.02
"""Seconds between a goal's points."""


class JointPath(NamedTuple):
    """The arguments of ``Mode.follow`` after the start."""

    times: Vector
    positions: Matrix
    velocities: Matrix
    accelerations: Matrix


class GoalRun(NamedTuple):
    """One goal as it ran. ``time`` counts from its start, and goes on while the arm settles."""

    duration: float
    time: Vector
    wanted: Matrix
    """(N, 3): where the tip should be, in m."""
    reached: Matrix
    """Where it truly was."""
    commanded: Matrix
    points: Points

    def error(self, shift: float = 0.0) -> float:
        """The tip's rms error over the goal, in m, if the arm had moved ``shift`` seconds earlier."""
        during = (self.time >= 0) & (self.time <= self.duration)
        return rms(interpolate(self.time[during] + shift, self.time, self.reached) - self.wanted[during])

    def shifted_error(self) -> float:
        """The same after the best time shift."""
        return float(minimize_scalar(self.error, bounds=(0, SETTLING), options={"xatol": 1e-6}).fun)


class ServoRig:
    """An arm with stiction, load friction, wrong masses and a payload, behind a driver and the mode.

    Args:
        robot: The arm as it is described.
        servo: A kind of ``plant.servo``. States come at its rate.
        parameters: Further values for the plant and the mode.
        seed: Of the masses.
    """

    def __init__(
        self, robot: Robot, servo: str, parameters: Mapping[str, Any] | None = None, seed: int = 0
    ) -> None:
        self.robot, self.home = robot, working_pose(robot)
        given = {
            "rate": KINDS[servo].rate,
            "plant.servo": servo,
            "plant.start": self.home,
            "plant.stiction": 1.5,
            "plant.load_friction": 0.1,
            "plant.inertia_scale": np.random.default_rng(seed).uniform(0.85, 1.15, robot.joints),
            **(parameters or {}),
        }
        self.plant = Plant(robot, select(PLANT_PARAMETERS, given))
        mode = make_mode("position", robot, select(PositionMode.declarations(), given))
        assert isinstance(mode, PositionMode)
        self.mode = mode
        self.speed = 1.0
        """The driver's speed scaling."""
        self.reports_reference = True
        self.noise = 0.0
        """The standard deviation, in rad, of white noise on the positions that the mode gets."""
        self._random = np.random.default_rng(seed)
        self.sent: list[Points] = []
        """What the mode has sent since the latest goal was given."""
        self._driver, self._slip = TrajectoryBuffer(robot), 0.0
        self._driver.hold(self.home)
        self._tip = robot.dynamics().tip_position
        self.wait(SETTLING)

    def wait(self, seconds: float) -> Matrix:
        """Run on. Returns (2, cycles, joints): the reference, and the true position."""
        plant, rows = self.plant, []
        for _ in range(round(seconds / plant.period)):
            now, reference = plant.time, self._driver.sample(plant.time - self._slip).position
            measured = plant.measure()
            if self.noise:
                measured = measured + self._random.normal(0, self.noise, len(measured))
            state = State(now, measured, reference=reference if self.reports_reference else None)
            if (points := self.mode.update(state)) is not None:
                assert isinstance(points, Points)
                self.sent.append(points)
                before = self._driver.spline.delayed(self._slip).since(now)
                self._driver.follow(before.then(Spline.through(points.time, Setpoint(*points[1:4]))))
                self._slip = 0.0
            rows.append((reference, plant.position))
            plant.command_position(reference)
            plant.step()
            self._slip += (1 - self.speed) * plant.period
        return np.array(rows).transpose(1, 0, 2)

    def run(self, path: JointPath) -> GoalRun:
        """Send one goal with ``NOTICE``, and wait until the arm has settled."""
        self.sent, duration = [], float(path.times[-1])
        self.mode.follow(self.plant.time + NOTICE, *path)
        reference, position = self.wait((NOTICE + duration + SETTLING) / self.speed)
        time = self.plant.period * np.arange(len(position)) - NOTICE
        wanted = Spline.through(path.times, Setpoint(*path[1:])).sample(time).position
        wanted, reached, commanded = (
            np.array([self._tip(q) for q in each]) for each in (wanted, position, reference)
        )
        return GoalRun(duration, time, wanted, reached, commanded, self.sent[-1])

    def work(self, seconds: float, seed: int = 0, reach: float = 0.5) -> None:
        """Ordinary goals, each as soon as the last has ended: to random poses within ``reach``, and home."""
        random, robot, end = np.random.default_rng(seed), self.robot, self.plant.time + seconds
        pose, last = self.home, False
        while not last:
            last = self.plant.time > end - 3.0
            target = (self.home + random.uniform(-reach, reach, robot.joints)).clip(*_room(robot))
            target = self.home if last else target
            least = 2.5 * np.abs((target - pose) / robot.velocity_limit).max()
            self.sent = []
            self.mode.follow(0.0, *move(pose, target, max(random.uniform(0.8, 1.8), least)))
            self.wait(self.mode.trajectory_end + 0.2 - self.plant.time)
            pose = target
        self.wait(max(end - self.plant.time, SETTLING))


def move(start: Vector, end: Vector, duration: float) -> JointPath:
    """From rest to rest, along a straight line of the joints."""
    times, still = np.linspace(0, duration, round(duration / _SPACING) + 1), np.zeros((2, len(start)))
    return JointPath(
        times, *Spline.through([0, duration], Setpoint(np.array([start, end]), still, still)).sample(times)
    )


def circle(
    robot: Robot, start: Vector, radius: float = 0.1, duration: float = 2.5, tilt: float = 0.8
) -> JointPath:
    """The tip once around a circle, from rest to rest. It is ``tilt`` rad from level, if the arm can."""
    jacobian, tip = robot.dynamics().tip_jacobian, robot.dynamics().tip_position
    origin, (axes, strength, _) = tip(start), np.linalg.svd(jacobian(start))
    inward = -np.array([*origin[:2], 0.0]) / max(np.linalg.norm(origin[:2]), 1e-9)
    across = np.cos(tilt) * np.cross([0, 0, 1], inward) + np.sin(tilt) * np.array([0, 0, 1])
    if np.count_nonzero(strength > 1e-6) < 3:
        inward, across = axes.T[:2]
    times = np.linspace(0, duration, round(duration / _SPACING) + 1)
    poses = [start]
    for angle in 2 * np.pi * rise(times[1:] / duration):
        q, target = poses[-1], origin + radius * ((1 - np.cos(angle)) * inward + np.sin(angle) * across)
        # The pose nearest to the start, so that a redundant arm ends where it began.
        for _ in range(12):
            q = start + np.linalg.pinv(jacobian(q), 1e-6) @ (target - tip(q) + jacobian(q) @ (q - start))
        poses.append(q)
    poses[-1] = start
    spline = make_interp_spline(times, poses, 5, bc_type=([(1, 0 * start), (2, 0 * start)],) * 2)
    return JointPath(times, np.array(poses), spline(times, 1), spline(times, 2))


def working_pose(robot: Robot) -> Vector:
    """A pose near home that is clear of the limits, and in which the tip moves freely in all directions."""
    jacobian, (lower, upper) = robot.dynamics().tip_jacobian, _room(robot)

    def cost(q: Vector) -> float:
        weakest = np.linalg.svd(jacobian(q), compute_uv=False)[: min(robot.joints, 3)]
        return float(0.1 * np.square(q - robot.home).sum() - np.log(weakest + 1e-3).sum())

    margin = np.minimum(0.5, (upper - lower) / 3)
    return minimize(cost, robot.home + 0.3, bounds=np.column_stack([lower + margin, upper - margin])).x.round(
        2
    )


def _room(robot: Robot) -> tuple[Vector, Vector]:
    lower, upper = robot.workspace()
    return lower + 0.05 * (upper - lower), upper - 0.05 * (upper - lower)
