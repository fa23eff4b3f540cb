"""A task as a trajectory. All of it is planned and checked before its first sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import RobodynError, TrajectoryError
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.scales import ROUNDING
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.generators import Trajectory, warn_once
from robodyn_control.trajectories.tasks.file import MAX_STEPS, Step, read_task, task_path
from robodyn_control.trajectories.tasks.kinematics import Kinematics
from robodyn_control.trajectories.tasks.segment import Pace, Segment, require_within
from robodyn_control.trajectories.tasks.strokes import Poses, Stroke, blended
from robodyn_control.trajectories.waypoints import MAX_DURATION
from robodyn_control.tuning import TIP, VELOCITY_LIMIT, given_or

OVERRIDE = Parameter("trajectory.override", 1.0, "", "Multiplies the speed of a task's motions.", 0.01, 100)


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
        OVERRIDE,
        TIP,
        VELOCITY_LIMIT,
    )

    def __init__(self, robot: Robot, parameters: Parameters, start: Vector | None) -> None:
        self._file = task_path(parameters["trajectory.task"])
        settings, self._steps = read_task(self._file, robot)
        stop = given_or(parameters["limits.velocity"], np.full(robot.joints, np.inf))
        self._pace = Pace(parameters["trajectory.speed"], parameters["trajectory.override"], stop)
        self._keeps_orientation = settings["keep_orientation"]
        self._arm = arm = Kinematics(robot, parameters["tip"], self._keeps_orientation)
        self.tolerance: float = settings["tolerance"]
        """In m: the band about the path, and about a stop in which the tip has settled."""
        self.sets_payload = any(step.kind == "payload" for step in self._steps)
        """Whether it says what the plant carries, which is then nothing until its first ``payload``."""
        fitted = settings["frame"] == "arm"
        first = settings["start"] if len(settings["start"]) else arm.roomy_pose() if fitted else robot.home
        self._first, start = first, first if start is None else start
        super().__init__(robot, parameters, start)
        self._facing = None if settings["frame"] == "base" else arm.pose(first)[1]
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
            raise TrajectoryError(f"{self._file.name}, start: {cause}") from cause
        self._passes = [approach, *self._plan(first, settings["repeat"])]
        self.edges: Vector = np.cumsum([each.duration for each in self._passes])
        """When each repeat begins, and when the last ends."""
        self._motions = [
            (begin + at, segment)
            for begin, each in zip([0.0, *self.edges], self._passes, strict=False)
            for at, segment in each.motions
        ]
        self._begins = np.array([at for at, _ in self._motions])
        self.duration = float(self.edges[-1])
        if not self.edges[0] < self.duration <= MAX_DURATION:
            raise TrajectoryError(
                f"{self._file.name} takes {self.duration - self.edges[0]:g} s, and a task must take more"
                f" than 0 and at most {MAX_DURATION:g} s"
            )

    @property
    def top_override(self) -> float:
        """The ``trajectory.override`` above which it is refused, or gets no faster."""
        segments = [segment for repeat in self._passes[1:] for _, segment in repeat.motions]
        stated = [segment.headroom for segment in segments if segment.stated]
        return min(stated) if stated else max((segment.headroom for segment in segments), default=1.0)

    def sample(self, times: Vector) -> Setpoint:
        values = np.zeros((3, len(times), self.robot.joints))
        values[0] = self._passes[0].start
        for rows, segment, own in self._under_way(times):
            values[:, rows] = segment.sample(own)
        return Setpoint(values[0] + self._turns, values[1], values[2])

    def tip(self, times: Vector) -> Matrix:
        """Where the tip should be.

        Args:
            times: (N,), from the beginning.

        Returns:
            (N, 3), in m and the base's frame.
        """
        return np.array([self._arm.tip(position) for position in self.sample(times).position])

    def written(self, times: Vector) -> Matrix:
        """As ``tip``, but along a path's file as it is, with none of the smoothing that the arm gets.

        Args:
            times: (N,), from the beginning.

        Returns:
            (N, 3), in m and the base's frame.
        """
        points = self.tip(times)
        for rows, segment, own in self._under_way(times):
            if segment.written:
                points[rows] = segment.written(segment.progress(own)[0])
        return points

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

    def cruises(self, repeat: int) -> list[tuple[float, float]]:
        """Where a repeat's tool is to keep its speed.

        Args:
            repeat: Its index, from 0.

        Returns:
            The times between the ramps of each motion that has a ``speed``; with none, of every motion.
        """
        begin, motions = float(self.edges[repeat]), self._passes[repeat + 1].motions
        return [
            (begin + at + each.ramp * each.duration, begin + at + (1 - each.ramp) * each.duration)
            for at, each in [motion for motion in motions if motion[1].speed] or motions
        ]

    def _under_way(self, times: Vector) -> Iterator[tuple[Any, Segment, Vector]]:
        """Each segment that was the last to begin at some of ``times``, with their rows and its own times."""
        begun = np.searchsorted(self._begins, times, "right")
        order = np.argsort(begun, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(begun[order])) + 1):
            if len(rows) and (count := begun[rows[0]]):
                at, segment = self._motions[count - 1]
                yield rows, segment, times[rows] - at

    def _chains(self) -> Iterator[list[Step]]:
        """The steps, with those together that blends join."""
        chain: list[Step] = []
        for step, following in pairwise([*self._steps, None]):
            assert step
            chain.append(step)
            if step.values.get("blend"):
                if following and "blend" in following.values:
                    continue
                warn_once(
                    f"{self._file.name}, step {step.number}: the tool stops, as there is no line or"
                    " circle to blend into"
                )
            yield chain
            chain = []

    def _plan(self, first: Vector, count: int) -> list[Repeat]:
        """A repeat begins where the last one ended. Once one ends as it began, the rest are the same."""
        repeats: list[Repeat] = []
        start = posture = first
        while len(repeats) < count:
            if len(repeats) * len(self._steps) > 3 * MAX_STEPS:
                raise TrajectoryError(f"{self._file.name} never returns to one pose: end it with a move")
            repeat = Repeat(start, posture)
            for chain in self._chains():
                try:
                    self._add(repeat, chain)
                except RobodynError as cause:
                    again = f" of repeat {len(repeats) + 1}" if repeats else ""
                    step = f"step {chain[0].number} ({chain[0].kind})"
                    step = f"steps {chain[0].number} to {chain[-1].number}" if chain[1:] else step
                    raise TrajectoryError(f"{self._file.name}, {step}{again}: {cause}") from cause
            closed = np.abs([repeat.end - start, repeat.posture - posture]).max() < ROUNDING
            repeats += [repeat] * (count - len(repeats) if closed else 1)
            start, posture = repeat.end, repeat.posture
        return repeats

    def _add(self, repeat: Repeat, chain: list[Step]) -> None:
        step = chain[0]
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
        elif chain[1:] or step.values["speed"]:
            self._add_steady(repeat, chain)
        else:
            self._add_stroke(repeat, self._stroke(step, *self._arm.pose(repeat.end)), seconds)

    def _add_steady(self, repeat: Repeat, chain: list[Step]) -> None:
        """A step with no speed keeps that of the one before. If none has any, the limits give one for all."""
        strokes, pose = [], self._arm.pose(repeat.end)
        for step in chain:
            strokes.append(self._stroke(step, *pose))
            (point,), (rotation,) = strokes[-1].poses(np.ones(1))
            pose = point, rotation
        given = [
            stroke.length / step.values["time"] if step.values["time"] else step.values["speed"]
            for step, stroke in zip(chain, strokes, strict=True)
        ]
        speeds, radii = [next(filter(None, given), 1.0)], [step.values["blend"] for step in chain[:-1]]
        for own in given[1:]:
            speeds.append(own or speeds[-1])
        poses, times = blended(strokes, radii, speeds, self._arm.reach)
        segment = Segment.through(self._arm.follow(poses, repeat.end, repeat.posture), times)
        repeat.add(replace(segment, speed=max(given)).steady(self.robot, times[-1] * any(given), self._pace))

    def _add_path(self, repeat: Repeat, name: str, layout: str | dict[str, Any], seconds: float) -> None:
        # Only a task with a path pays for importing the readers of tables and bags.
        from robodyn_control.learning.logs.layout import load_layout
        from robodyn_control.trajectories.tasks.recorded import read_path

        folder, robot = self._file.parent, self.robot
        how = load_layout(None, layout) if isinstance(layout, dict) else load_layout(folder / layout)
        path = read_path(folder / Path(name).expanduser(), how, robot)
        if path.of_tip:
            points, (here, held) = self._placed(path.points), self._arm.pose(repeat.end)
            rotations = np.broadcast_to(held, (len(points), 3, 3))
            if path.rotations is not None and self._keeps_orientation:
                rotations = self._turned(path.rotations)
            elif path.rotations is not None:
                warn_once(f"{name}: its orientation is not used, as keep_orientation is false")
            self._add_stroke(repeat, Stroke.line(here, points[0], held, rotations[0]))
            positions = self._arm.follow(Poses(points, rotations), repeat.end, repeat.posture)
        else:
            positions = path.points
            self._move_to(repeat, positions[0])
            repeat.posture = positions[-1]

        def written(shares: Vector) -> Matrix:
            rows = path.written(shares)
            return self._placed(rows) if path.of_tip else np.array([self._arm.tip(q) for q in rows])

        segment = replace(Segment.through(positions), written=written)
        if path.seconds and not seconds:
            repeat.add(segment.steady(robot, path.seconds, self._pace))
        else:
            segment = segment.ramped(robot, path.seconds, self._pace.share) if path.seconds else segment
            repeat.add(segment.timed(robot, seconds, self._pace))

    def _add_stroke(self, repeat: Repeat, stroke: Stroke, seconds: float = 0.0) -> None:
        if max(stroke.length, *np.abs(stroke.turn)) < ROUNDING:
            repeat.duration += seconds
        else:
            poses = stroke.poses(stroke.knots(self._arm.reach))
            positions = self._arm.follow(poses, repeat.end, repeat.posture)
            repeat.add(Segment.through(positions).timed(self.robot, seconds, self._pace))

    def _move_to(self, repeat: Repeat, position: Vector, seconds: float = 0.0) -> None:
        if np.abs(position - repeat.end).max() < ROUNDING:
            repeat.duration += seconds
        else:
            repeat.add(
                Segment.through(np.array([repeat.end, position])).timed(self.robot, seconds, self._pace)
            )
        repeat.posture = position

    def _stroke(self, step: Step, here: Vector, held: Matrix) -> Stroke:
        point, rpy = self._placed(step.values[step.kind]), step.values["rpy"]
        if step.kind == "line":
            return Stroke.line(
                here, point, held, held if rpy is None else self._turned(pin.rpy.rpyToMatrix(rpy))
            )
        return Stroke.arc(
            here, point, self._axes @ step.values["normal"], 2 * np.pi * step.values["turns"], held
        )

    def _placed(self, points: Matrix) -> Matrix:
        """From the task's frame to the base's."""
        return self._origin + points @ self._units.T

    def _turned(self, rotations: Matrix) -> Matrix:
        """Likewise. A frame that counts from the first pose turns that about the frame's own axes."""
        if not self._arm.oriented:
            raise TrajectoryError(
                f"the tool cannot be turned: {self.robot.name} has too few joints to move and turn it apart."
                " With keep_orientation: false, a path's file gives only the position"
                if self._keeps_orientation
                else "rpy needs keep_orientation: true"
            )
        return rotations if self._facing is None else self._axes @ rotations @ self._axes.T @ self._facing
