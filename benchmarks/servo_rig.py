"""Position mode on a simulated arm, one goal at a time: what its benchmarks share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.optimize import minimize, minimize_scalar

from robodyn_control import Robot, State
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.modes.messages import Points
from robodyn_control.signals import interpolate, rise, rms
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.spline import Spline
from robodyn_control.trajectories.tasks.kinematics import Kinematics
from robodyn_control.trajectories.tasks.strokes import Stroke
from robodyn_sim.plant.servos import KINDS
from robodyn_sim.rig import Rig, assemble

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
    points: Points | None

    def error(self, shift: float = 0.0) -> float:
        """The tip's rms error over the goal, in m, if the arm had moved ``shift`` seconds earlier."""
        during = (self.time >= 0) & (self.time <= self.duration)
        return rms(interpolate(self.time[during] + shift, self.time, self.reached) - self.wanted[during])

    def shifted_error(self) -> float:
        """The same after the best time shift."""
        return float(minimize_scalar(self.error, bounds=(0, SETTLING), options={"xatol": 1e-6}).fun)


class ServoRig(Rig):
    """An arm with stiction, load friction, wrong masses and a payload, in position mode.

    Args:
        robot: The arm as it is described.
        servo: A kind of ``plant.servo``. States come at its rate.
        parameters: Further values for the plant and the mode.
        seed: Of the masses.
    """

    def __init__(
        self, robot: Robot, servo: str, parameters: Mapping[str, Any] | None = None, seed: int = 0
    ) -> None:
        self.home = working_pose(robot)
        given = {
            "mode": "position",
            "rate": KINDS[servo].rate,
            "plant.servo": servo,
            "plant.start": self.home,
            "plant.stiction": 1.5,
            "plant.load_friction": 0.1,
            "plant.inertia_scale": np.random.default_rng(seed).uniform(0.85, 1.15, robot.joints),
            **(parameters or {}),
        }
        super().__init__(*assemble(robot, given))
        self.reports_reference = True
        self.noise = 0.0
        """The standard deviation, in rad, of white noise on the positions that the mode gets."""
        random = np.random.default_rng(seed)
        self.sense = lambda state: State(
            state.time,
            state.position + random.normal(0, self.noise, robot.joints),
            reference=state.reference if self.reports_reference else None,
        )
        self.step(SETTLING)

    def run(self, path: JointPath) -> GoalRun:
        """Send one goal with ``NOTICE``, and wait until the arm has settled."""
        duration, start, tip = float(path.times[-1]), self.time + NOTICE, self.robot.dynamics().tip_position
        self.mode.follow(start, *path)
        motion = self.step(NOTICE + duration + SETTLING)
        wanted = Spline.through(path.times, Setpoint(*path[1:])).sample(motion.time - start).position
        wanted, reached, commanded = (
            np.array([tip(q) for q in each]) for each in (wanted, motion.position, motion.commanded)
        )
        return GoalRun(duration, motion.time - start, wanted, reached, commanded, self.points)

    def work(self, seconds: float, seed: int = 0, reach: float = 0.5) -> None:
        """Ordinary goals, each as soon as the last has ended: to random poses within ``reach``, and home."""
        random, robot, end = np.random.default_rng(seed), self.robot, self.time + seconds
        pose, last = self.home, False
        while not last:
            last = self.time > end - 3.0
            target = (self.home + random.uniform(-reach, reach, robot.joints)).clip(*_room(robot))
            target = self.home if last else target
            least = 2.5 * np.abs((target - pose) / robot.velocity_limit).max()
            self.mode.follow(0.0, *move(pose, target, max(random.uniform(0.8, 1.8), least)))
            self.step(self.mode.trajectory_end + 0.2 - self.time)
            pose = target
        self.step(max(end - self.time, SETTLING))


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
    arm = Kinematics(robot, "", keep_orientation=False)
    (origin, rotation), (away, across, up) = arm.pose(start), arm.axes(start).T
    normal = up if arm.planar else np.cos(tilt) * up + np.sin(tilt) * across
    times = np.linspace(0, duration, round(duration / _SPACING) + 1)
    stroke = Stroke.arc(origin, origin - radius * away, normal, -2 * np.pi, rotation)
    poses = arm.follow(stroke.poses(rise(times / duration)), start, start)
    poses[-1] = start
    spline = make_interp_spline(times, poses, 5, bc_type=([(1, 0 * start), (2, 0 * start)],) * 2)
    return JointPath(times, poses, spline(times, 1), spline(times, 2))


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
