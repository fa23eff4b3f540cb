"""Position mode's hooks, on the one cycle."""

from typing import Any, NamedTuple

from robodyn_control.arrays import Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.modes.messages import State
from robodyn_control.modes.points import PointsMode
from robodyn_control.safety import verdict
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.trajectories.waypoints import read_waypoints


class PathSignals(NamedTuple):
    time: float
    position: Vector
    velocity: Vector
    reference: Setpoint
    error: Vector


Signals = PathSignals


class _Supervision:
    def __init__(self, mode: "StreamingMode") -> None:
        self._mode, self._supervisor, self.filter = mode, mode.supervisor, mode.observer

    @property
    def learnable(self) -> bool:
        return self._mode._learnable

    def __getattr__(self, name: str) -> Any:
        return getattr(self._supervisor, name)


class StreamingMode(PointsMode):
    supervisor: Any

    def _begin(self) -> None:
        super()._begin()
        self.supervisor = _Supervision(self)

    def _signals(self, state: State) -> PathSignals:
        raise NotImplementedError

    def _record(self, state: State) -> None: ...

    def _observe(self, state: State) -> None: ...

    def _reference(self, state: State, given: Setpoint | None) -> Setpoint:
        return self._signals(state).reference

    def _sent_for(self, time: float) -> Vector:
        return self._unknown

    def _command(self, state: State, tracking: Tracking) -> Any:
        self._record(state)
        self._observe(state)
        return super()._command(state, tracking)

    def _stop_for(self, fault: verdict.Fault) -> None:
        self._brake()
        if fault.blocked:
            robot = self.robot
            target = (self.buffer.sample(self.time).position + self.observer.last.error).clip(
                robot.lower, robot.upper
            )
            try:
                self._add(0.0, read_waypoints(robot, robot.joint_names, [0.0], [target]))
            except TrajectoryError as refusal:
                self.events.append(f"braking only: {refusal}")
