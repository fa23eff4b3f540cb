"""What the outputs share that send points ahead of time, for another controller to follow."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from robodyn_control.arrays import Vector
from robodyn_control.modes.cycle import Mode
from robodyn_control.modes.messages import Points, State
from robodyn_control.modes.observer import Observation
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.scales import JOB
from robodyn_control.tracking import Tracking
from robodyn_control.trajectories.buffer import TrajectoryBuffer

PAST = 0.2
"""Seconds of the path behind the present that stay in the buffer, since points may start in the past."""
_LEAD = 0.1
"""Seconds. Long enough for points to reach the stock controller before their time, if the node keeps up."""
HORIZON = 2.0
"""Seconds that a window of points covers, and so how long the arm moves on if this process is lost. The loop
is closed elsewhere, so a shorter gap in the states does no harm."""


class PointsMode(Mode):
    """A subclass turns the path in ``buffer`` into points, in ``_points``."""

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        super().__init__(robot, parameters)
        self.changed = math.inf
        """Since when the path differs from the points sent. ``_points`` sets it back to infinity."""
        self._lateness = self._backlog = 0.0
        self._previous: tuple[State, Tracking, Vector] | None = None

    @classmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        return tuple(
            replace(each, default=HORIZON) if each.name == "limits.state_timeout" else each
            for each in super().declarations()
        )

    @property
    def lead(self) -> float:  # type: ignore[override]
        """The stock controller has gone on during the backlog, and the node may be late again."""
        return self._backlog + min(_LEAD + self._lateness, HORIZON / 2)

    def reset(self) -> None:
        if self.started:
            self._brake()
        super().reset()

    def sample_facts(self) -> dict[str, Any]:
        """A state's effort is the whole torque, and has already acted."""
        measured = {"delay": 0.0, "gravity_compensated": False, "friction_compensated": False}
        return {"rate": self.parameters["rate"]} | measured

    @abstractmethod
    def _points(self, state: State) -> Points | Vector | None:
        """The points that are due, if any; for a stream, this cycle's one position."""

    @abstractmethod
    def _sent_for(self, time: float) -> Vector:
        """What the points hold for that time, for the log."""

    def _receive(self, state: State) -> Observation:
        observation = super()._receive(state)
        if self._state:
            self._keep_time(self._state)
        return observation

    def _keep_time(self, state: State) -> None:
        """Allow for a node that is late. Half of the usual lead covers the wait for a batch of states."""
        dt, self._backlog = self.observer.dt, state.backlog
        self._lateness = max(state.backlog + dt - _LEAD / 2, self._lateness * math.exp(-dt / JOB))

    def _command(self, state: State, tracking: Tracking) -> Points | Vector | None:
        if state.superseded:
            return None
        points = self._points(state)
        if self.releasing:
            self.abandon()
        return points

    def _log(self, state: State, tracking: Tracking) -> None:
        """Each position is paired with the effort that followed it, which the next state reports."""
        if self._previous:
            before, then, sent = self._previous
            effort = self._unknown if state.effort is None else state.effort
            learnable = self._clean and state.effort is not None
            self.history.append(before.time, before.position, effort, then.reference, sent, learnable)
        self._previous = state, tracking, self._sent_for(state.time)

    def _restart(self, state: State) -> None:
        """Hold what the stock controller holds: starting from the measured pose would let the arm sag."""
        jumped = self._fault and self._fault.kind == "position_jump"
        self._start_at(state.position if state.reference is None or jumped else state.reference)
        self.changed, self._previous = -math.inf, None

    def _replace(self, draft: TrajectoryBuffer, since: float) -> None:
        draft.follow(self.buffer.spline.since(self.time - PAST).then(draft.spline))
        self.buffer, self.changed = draft, min(self.changed, since)
