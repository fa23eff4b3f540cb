"""A task as a trajectory. All of it is planned and checked before its first sample."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import RobodynError, TrajectoryError
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.base import Trajectory
from robodyn_control.trajectories.tasks.file import MAX_STEPS, Step, read_task
from robodyn_control.trajectories.tasks.kinematics import Kinematics
from robodyn_control.trajectories.tasks.segment import Pace, Segment, require_within
from robodyn_control.trajectories.waypoints import MAX_DURATION
from robodyn_control.tuning import TIP, VELOCITY_LIMIT

_SAME_POSE = 1e-6
"""Radians or metres: above what the inverse kinematics leave, and below any encoder's count."""
_KNOT_SPACING, _KNOT_ANGLE, _FEWEST_KNOTS = 0.005, 0.05, 16
"""In reaches and rad. Between such knots the tip strays from its line or circle by well under a micron."""


@dataclass
class Repeat:
    """One pass through the steps. Times count from its beginning, and what is ``at`` them is in order."""

    start: Vector
    posture: Vector
    """Where spare joints would like to be: the end of the last joint move."""
    duration: float = 0.0
    motions: list[tuple[float, Segment]] = field(default_factory=list)
    payloads: list[tuple[float, float]] = field(default_factory=list)
    pushes: list[tuple[float, list[float], float]] = field(default_factory=list)
    """Each with its force, and how long it lasts unless another comes first."""

    @property
    def end(self) -> Vector:
        """The last position so far."""
        return self.motions[-1][1].end if self.motions else self.start

    def add(self, segment: Segment) -> None:
        """Go on with ``segment``."""
        self.motions.append((self.duration, segment))
        self.duration += segment.duration


class Task(Trajectory):
    """The file ``trajectory.task``. A joint move first brings the arm from ``start`` to the task's start.

    Args:
        robot: The arm.
        parameters: Checked values for ``trajectories.PARAMETERS``.
        start: Where the arm is; None if it is at the task's start.

    Raises:
        TrajectoryError: With the step and the cause, if the file is wrong or the arm cannot do it.
    """

    kind = "task"
    parameters = (
        Parameter("trajectory.task", "", "", "A task's YAML file, contour or pick_and_place."),
        TIP,
        VELOCITY_LIMIT,
    )

    def __init__(self, robot: Robot, parameters: Parameters, start: Vector | None) -> None:
        self._file = file = read_task(parameters["trajectory.task"], robot)
        self._pace, settings = (
            Pace(parameters["trajectory.speed"], parameters["limits.velocity"]),
            file.settings,
        )
        self._arm = arm = Kinematics(robot, parameters["tip"], settings["keep_orientation"])
        self.tolerance: float = settings["tolerance"]
        """In m: the band about a stop in which the tip has settled."""
        self.sets_payload = any(step.kind == "payload" for step in file.steps)
        """Whether it says what the plant carries, which is then nothing until its first ``payload``."""
        fitted = settings["frame"] == "arm"
        first = settings["start"] if len(settings["start"]) else arm.roomy_pose() if fitted else robot.home
        self._first, start = first, first if start is None else start
        super().__init__(robot, parameters, start)
        self._origin = np.zeros(3) if settings["frame"] == "base" else arm.tip(first)
        self._axes = arm.axes(first) if fitted else np.eye(3)
        self._units = self._axes * (arm.reach if fitted else 1.0)
        if fitted and arm.planar:
            self._units[:, 2] = -self._units[:, 0]
        # An endless joint does the task on the turn that it is on.
        self._turns = robot.continuous * 2 * np.pi * np.round((start - first) / (2 * np.pi))
        approach = Repeat(start - self._turns, first)
        try:
            require_within(robot, first[None])
            self._move_to(approach, first)
        except TrajectoryError as cause:
            raise TrajectoryError(f"{file.path.name}, start: {cause}") from cause
        self._passes = [approach, *self._plan(first, settings["repeat"])]
        self.edges: Vector = np.cumsum([each.duration for each in self._passes])
        """When each repeat begins, and when the last ends."""
        self.duration = float(self.edges[-1])
        if not self.edges[0] < self.duration <= MAX_DURATION:
            raise TrajectoryError(
                f"{file.path.name} takes {self.duration - self.edges[0]:g} s, and a task must take more"
                f" than 0 and at most {MAX_DURATION:g} s"
            )

    def sample(self, times: Vector) -> Setpoint:
        values = np.zeros((3, len(times), self.robot.joints))
        passes = np.searchsorted(self.edges[:-1], times, "right")
        for index in np.unique(passes):
            rows, repeat = np.flatnonzero(passes == index), self._passes[index]
            local = times[rows] - (self.edges[index] - repeat.duration)
            begun = np.searchsorted([at for at, _ in repeat.motions], local, "right")
            values[0, rows] = repeat.start
            for count in np.unique(begun[begun > 0]):
                at, segment = repeat.motions[count - 1]
                values[:, rows[begun == count]] = segment.sample(local[begun == count] - at)
        return Setpoint(values[0] + self._turns, values[1], values[2])

    def tip(self, times: Vector) -> Matrix:
        """Where the tip should be.

        Args:
            times: (N,), from the beginning.

        Returns:
            (N, 3), in m and the base's frame.
        """
        return np.array([self._arm.tip(position) for position in self.sample(times).position])

    def plant_changes(self) -> list[tuple[float, dict[str, Any]]]:
        """When the payloads and pushes come, as ``plant.*`` parameters. A real arm has no use for them."""
        changes: list[tuple[float, dict[str, Any]]] = []
        pushes = []
        for begin, repeat in zip(self.edges.tolist(), self._passes[1:], strict=False):
            changes += [(begin + at, {"plant.payload_mass": mass}) for at, mass in repeat.payloads]
            pushes += [(begin + at, force, seconds) for at, force, seconds in repeat.pushes]
        for (at, force, seconds), (following, *_) in pairwise([*pushes, (math.inf, [], 0.0)]):
            changes.append((at, {"plant.push": force}))
            if at + seconds < following:
                changes.append((at + seconds, {"plant.push": [0.0, 0.0, 0.0]}))
        return sorted(changes, key=lambda change: change[0])

    def stops(self, repeat: int) -> list[tuple[float, float, float]]:
        """The timing of a repeat's motions.

        Args:
            repeat: Its index, from 0.

        Returns:
            When each begins and ends, and until when the arm then rests in that repeat.
        """
        begin, own = float(self.edges[repeat]), self._passes[repeat + 1]
        following = [*(at for at, _ in own.motions[1:]), own.duration]
        return [
            (begin + at, begin + at + segment.duration, begin + until)
            for (at, segment), until in zip(own.motions, following, strict=False)
        ]

    def _plan(self, first: Vector, count: int) -> list[Repeat]:
        """A repeat begins where the last one ended. Once one ends as it began, the rest are the same."""
        repeats: list[Repeat] = []
        start = posture = first
        while len(repeats) < count:
            if len(repeats) * len(self._file.steps) > 3 * MAX_STEPS:
                raise TrajectoryError(f"{self._file.path.name} never returns to one pose: end it with a move")
            repeat = Repeat(start, posture)
            for step in self._file.steps:
                try:
                    self._add(repeat, step)
                except RobodynError as cause:
                    again = f" of repeat {len(repeats) + 1}" if repeats else ""
                    where = f"{self._file.path.name}, step {step.number} ({step.kind}){again}"
                    raise TrajectoryError(f"{where}: {cause}") from cause
            closed = np.abs([repeat.end - start, repeat.posture - posture]).max() < _SAME_POSE
            repeats += [repeat] * (count - len(repeats) if closed else 1)
            start, posture = repeat.end, repeat.posture
        return repeats

    def _add(self, repeat: Repeat, step: Step) -> None:
        target, seconds = step.values[step.kind], step.values.get("time", 0.0)
        if step.kind == "wait":
            repeat.duration += target
        elif step.kind == "payload":
            repeat.payloads.append((repeat.duration, target))
        elif step.kind == "push":
            repeat.pushes.append((repeat.duration, (self._axes @ target).tolist(), seconds or math.inf))
        elif step.kind == "move":
            self._move_to(repeat, target if len(target) else self._first, seconds)
        elif step.kind == "path":
            self._add_path(repeat, target, step.values["layout"], seconds)
        else:
            here, point = self._arm.tip(repeat.end), self._origin + self._units @ target
            points = self._line(here, point) if step.kind == "line" else self._circle(here, point, step)
            self._take_tip(repeat, points, seconds)

    def _add_path(self, repeat: Repeat, name: str, layout: str | dict[str, Any], seconds: float) -> None:
        # Only a task with a path pays for importing the readers of tables and bags.
        from robodyn_control.learning.logs.layout import load_layout
        from robodyn_control.trajectories.tasks.recorded import read_path

        folder, robot = self._file.path.parent, self.robot
        how = load_layout(None, layout) if isinstance(layout, dict) else load_layout(folder / layout)
        path = read_path(folder / Path(name).expanduser(), how, robot)
        if path.of_tip:
            points = self._origin + path.points @ self._units.T
            self._take_tip(repeat, self._line(self._arm.tip(repeat.end), points[0]))
            positions = self._arm.follow(points, repeat.end, repeat.posture)
        else:
            positions = path.points
            self._move_to(repeat, positions[0])
            repeat.posture = positions[-1]
        segment = Segment.through(positions)
        if path.seconds:
            segment = Segment.recorded(positions, path.seconds, robot)
            seconds = seconds or segment.duration
        repeat.add(segment.timed(robot, seconds, self._pace))

    def _take_tip(self, repeat: Repeat, points: Matrix, seconds: float = 0.0) -> None:
        if np.abs(points - points[0]).max() < _SAME_POSE:
            repeat.duration += seconds
        else:
            positions = self._arm.follow(points, repeat.end, repeat.posture)
            repeat.add(Segment.through(positions).timed(self.robot, seconds, self._pace))

    def _move_to(self, repeat: Repeat, position: Vector, seconds: float = 0.0) -> None:
        if np.abs(position - repeat.end).max() < _SAME_POSE:
            repeat.duration += seconds
        else:
            repeat.add(
                Segment.through(np.array([repeat.end, position])).timed(self.robot, seconds, self._pace)
            )
        repeat.posture = position

    def _line(self, here: Vector, point: Vector) -> Matrix:
        # A line of more than two reaches is refused anyway.
        length = min(math.dist(here, point) / self._arm.reach, 3)
        return np.linspace(here, point, _FEWEST_KNOTS + math.ceil(length / _KNOT_SPACING))

    def _circle(self, here: Vector, center: Vector, step: Step) -> Matrix:
        normal, angle = self._axes @ step.values["normal"], 2 * np.pi * step.values["turns"]
        if np.linalg.norm(np.cross(normal, here - center)) < _SAME_POSE:
            raise TrajectoryError(
                "the circle has no radius: its normal is zero, or its axis goes through the tip"
            )
        radius = min(math.dist(here, center) / self._arm.reach, 3)
        knots = _FEWEST_KNOTS + math.ceil(abs(angle) * max(radius / _KNOT_SPACING, 1 / _KNOT_ANGLE))
        turns = np.outer(np.linspace(0, angle, knots), normal / np.linalg.norm(normal))
        return center + scipy.spatial.transform.Rotation.from_rotvec(turns).apply(here - center)
