"""The true tip error of a running graph, from the plant's positions and the controller's reference."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.trajectories.tasks import Task
from robodyn_sim.simulation import SCORED_SECONDS, TIP_SECONDS
from robodyn_sim.task_figures import TaskFigures, task_figures

_MOST_WAITING = 20_000
"""Samples of one node that wait for those of the other."""


class Moment(NamedTuple):
    time: float
    position: Vector
    reference: Vector
    error_mm: float


class Recording:
    """Pairs the two nodes' samples by their stamps, and keeps those of the last ``seconds``.

    Time counts from ``origin``; by default, from the first sample of the controller.
    """

    def __init__(
        self, robot: Robot, tip: str, rate: float, seconds: float, origin: float | None = None
    ) -> None:
        self._tip = robot.dynamics(tip=tip).tip_position
        self._rate, self.origin = rate, origin
        self._stride = max(1, round(TIP_SECONDS * rate))
        self._positions: deque[tuple[float, Vector]] = deque(maxlen=_MOST_WAITING)
        self._references: deque[tuple[float, Vector]] = deque(maxlen=_MOST_WAITING)
        self.moments: deque[Moment] = deque(maxlen=math.ceil(seconds * rate / self._stride))

    @property
    def time(self) -> float:
        return self.moments[-1].time if self.moments else 0.0

    def add_positions(self, times: Vector, positions: Matrix) -> None:
        self._positions.extend(zip(times.tolist(), positions, strict=True))
        self._pair()

    def add_references(self, times: Vector, references: Matrix) -> None:
        if self.origin is None:
            self.origin = float(times[0])
        wanted = np.rint((times - self.origin) * self._rate) % self._stride == 0
        self._references.extend(zip(times[wanted].tolist(), references[wanted], strict=True))
        self._pair()

    def error_mm(self, end: float) -> float:
        """The mean over the five seconds up to ``end``; NaN if they hold no sample."""
        errors = [
            moment.error_mm for moment in list(self.moments) if end - SCORED_SECONDS < moment.time <= end
        ]
        return float(np.mean(errors)) if errors else math.nan

    def task_figures(self, task: Task, begin: float) -> list[TaskFigures]:
        """Those of each repeat of a task whose time zero was at ``begin``."""
        time, positions, _, _ = zip(*list(self.moments), strict=True)
        times = np.array(time) - begin
        return task_figures(task, times, np.array([self._tip(q) for q in positions]), task.tip(times.clip(0)))

    def _pair(self) -> None:
        while self._positions and self._references:
            apart = (self._positions[0][0] - self._references[0][0]) * self._rate
            if abs(apart) > 0.5:
                (self._references if apart > 0 else self._positions).popleft()
                continue
            (time, q), (_, q_d) = self._positions.popleft(), self._references.popleft()
            error = 1e3 * math.dist(self._tip(q), self._tip(q_d))
            self.moments.append(Moment(time - (self.origin or 0.0), q, q_d, error))
