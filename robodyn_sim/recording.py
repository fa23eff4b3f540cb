"""A running graph as a ``Run``, from the plant's true positions and the controller's samples."""

from collections import deque

import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.trajectories.tasks import Task
from robodyn_sim.simulation import SCORED_SECONDS, Run


class Recording:
    """Keeps the last ``seconds``. Time counts from ``origin``; by default, the controller's first sample."""

    def __init__(
        self, robot: Robot, tip: str, rate: float, seconds: float, origin: float | None = None
    ) -> None:
        self._robot, self._tip, self._period = robot, tip, 1 / rate
        self._seconds, self.origin = seconds, origin
        self._plant: deque[tuple[Vector, ...]] = deque()
        self._controller: deque[tuple[Vector, ...]] = deque()

    @property
    def time(self) -> float:
        """How far both nodes have reported."""
        if not (self._plant and self._controller):
            return 0.0
        newest = min(self._plant[-1][0][-1], self._controller[-1][0][-1])
        return max(float(newest) - (self.origin or 0.0), 0.0)

    def add_plant(self, times: Vector, position: Matrix) -> None:
        self._keep(self._plant, times, position)

    def add_controller(self, times: Vector, measured: Matrix, reference: Matrix, torque: Matrix) -> None:
        self.origin = float(times[0]) if self.origin is None else self.origin
        self._keep(self._controller, times, measured, reference, torque)

    def run(self, task: Task | None = None, begin: float = 0.0) -> Run:
        """The cycles that both nodes have reported, timed from ``begin``, when any ``task`` began."""
        (stamps, position), (time, *sampled) = (
            map(np.concatenate, zip(*list(batches), strict=True))
            for batches in (self._plant, self._controller)
        )
        rows = np.searchsorted(stamps, time - self._period / 2).clip(max=len(stamps) - 1)
        paired = np.abs(stamps[rows] - time) < self._period / 2
        time, position = time[paired] - (self.origin or 0.0) - begin, position[rows[paired]]
        measured, reference, torque = (each[paired] for each in sampled)
        if task:
            reference = task.sample(time.clip(0)).position
        cyclic = time, position, measured, reference, torque, np.full(len(time), np.nan)
        return Run(self._robot, *cyclic, self._period, tip_link=self._tip, task=task)

    def error_mm(self, end: float) -> float:
        """The mean over the five seconds up to ``end``; NaN if they hold no sample."""
        run = self.run()
        return run.error_mm_at(end) if (run.time > end - SCORED_SECONDS).any() else np.nan

    def _keep(self, batches: deque[tuple[Vector, ...]], *batch: Vector) -> None:
        batches.append(batch)
        while batches[0][0][-1] < batch[0][-1] - self._seconds:
            batches.popleft()
