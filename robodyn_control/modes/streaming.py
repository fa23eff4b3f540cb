"""What the modes share that send points ahead of time, for another controller to follow."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.controller import supervisor
from robodyn_control.controller.state_filter import Observation, optional_vector
from robodyn_control.controller.status import Status
from robodyn_control.controller.supervisor import Supervisor
from robodyn_control.errors import TrajectoryError
from robodyn_control.modes.base import Mode, Points, State
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.safety.monitors import Fault, LimitMonitor, Signals
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.buffer import TrajectoryBuffer
from robodyn_control.trajectories.waypoints import read_waypoints
from robodyn_control.tuning import layered, top_speed

PAST = 0.1
"""Seconds of the path behind the present that stay in the buffer, since points may start in the past."""
_LEAD = 0.1
"""Seconds. Long enough for points to reach the stock controller before their time, if the node keeps up."""
_LONGEST_LEAD, _LEAD_MEMORY = 0.4, 10.0
"""Seconds. The lead grows by the node's worst recent lateness, but stays within MoveIt's margin of 0.5 s."""
_STATE_TIMEOUT = 2.0
"""Seconds. The loop is closed elsewhere, so a gap does no harm until the points run out."""
_SPEED_MARGIN = 1.2
"""Of the velocity limit: a spline and the servo's overshoot each add a few percent."""
_BLOCKED = ("tracking_error_limit", "frozen_encoder")
"""After these faults the reference moves to the arm, so that a blocked joint stops pushing."""


class StreamingMode(Mode):
    """Filters and supervises the states, keeps the user's path in ``buffer``, and brakes on a fault.

    A subclass turns that path into points in ``_points``, and ends its constructor with ``_begin``.
    """

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        super().__init__(robot, parameters)
        self.changed = math.inf
        """Since when the path differs from the points sent. ``_points`` sets it back to infinity."""
        self._lateness = self._backlog = 0.0
        self._body = robot.dynamics(tip=self.parameters["tip"])
        self._unknown: Vector = np.full(robot.joints, np.nan)
        self._effort = self._unknown
        self._previous: tuple[float, Vector] | None = None

    @classmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        """The supervisor's parameters. A subclass adds ``law`` and its own."""
        return tuple(
            replace(each, default=_STATE_TIMEOUT) if each.name == "limits.state_timeout" else each
            for each in supervisor.PARAMETERS
        )

    @property
    def lead(self) -> float:  # type: ignore[override]
        """The stock controller has gone on during the backlog, so a change to that part would be a step."""
        return self._backlog + min(_LEAD + self._lateness, _LONGEST_LEAD)

    def update(self, state: State) -> Points | None:
        observation = self.supervisor.observe(state.time, state.position, state.velocity)
        if observation is Observation.SKIPPED:
            return None
        effort, reference = (optional_vector(each, self.robot.joints) for each in state[3:5])
        state = State(
            self.time, self.supervisor.filter.position, state.velocity, effort, reference, *state[5:]
        )
        self._effort = self._unknown if effort is None else effort
        if observation is Observation.RESTARTED:
            self._restart(state)
        self._keep_time(state)
        if self.supervisor.due():
            self.supervisor.check(self._signals(state))
        self._record(state)
        self._observe(state)
        if state.superseded:
            return None
        points = self._points(state)
        if self.releasing:
            self.abandon()
        return points

    def status(self) -> Status:
        signals, tip = self._signals(State(self.time, self.supervisor.filter.position)), self._body
        return Status(
            time=self.time,
            law=self.law_name,
            fault=self.fault,
            position=signals.position,
            velocity=signals.velocity,
            reference=signals.reference,
            error=signals.error,
            tip_error=math.dist(*map(tip.tip_position, (signals.position, signals.reference.position))),
            torque=self._effort,
            feedback=self._unknown,
            feedforward=self._unknown,
            saturated=signals.saturated,
            held=False,
            skipped=self.supervisor.filter.skipped,
            rollbacks=0,
            learnt={},
            external_torque=self._unknown,
        )

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        if "law" in self.parameters.try_out(changes, self._configure):
            self.supervisor.end_fall_back()

    def reset(self) -> None:
        if self.started:
            self._brake()
        self.supervisor.reset()
        self._drop_trajectory()

    def sample_facts(self) -> dict[str, Any]:
        """A state's effort is the whole torque, and has already acted."""
        measured = {"delay": 0.0, "gravity_compensated": False, "friction_compensated": False}
        return {"rate": self.parameters["rate"]} | measured

    @abstractmethod
    def _points(self, state: State) -> Points | None:
        """The points that are due, if any. ``state`` holds the filtered time and the unwrapped position."""

    def _keep_time(self, state: State) -> None:
        """Allow for a node that is late. Half of the usual lead covers the wait for a batch of states."""
        dt, self._backlog = self.supervisor.filter.dt, state.backlog
        self._lateness = max(state.backlog + dt - _LEAD / 2, self._lateness * math.exp(-dt / _LEAD_MEMORY))

    def _observe(self, state: State) -> None:
        """Learn from a usable state, if ``supervisor.learnable``."""

    def _supervise(self, parameters: Mapping[str, Any]) -> Supervisor:
        robot = self.robot
        built = Supervisor(robot, layered(self.declarations(), robot, parameters), self._react)
        limits = _SPEED_MARGIN * top_speed(robot), np.ones(robot.joints)
        built.monitors.append(LimitMonitor(robot, built.parameters, lambda: limits))
        return built

    def _begin(self) -> None:
        self._configure()
        self.load_initial_state()

    def _configure(self) -> None:
        """Read ``parameters`` again, or raise a ``RobodynError``."""
        self.supervisor.configure()

    def _restart(self, state: State) -> None:
        """Hold what the stock controller holds: starting from the measured pose would let the arm sag."""
        jumped = self.fault and self.fault.kind == "position_jump"
        self._start_at(state.position if state.reference is None or jumped else state.reference)
        self.changed, self._previous = -math.inf, None

    def _expected(self, time: float) -> Setpoint:
        """Where the encoders should be."""
        return self.buffer.sample(time)

    def _signals(self, state: State) -> Signals:
        estimate, reference = self.supervisor.filter, self._expected(state.time)
        error = estimate.nearest(state.position - reference.position)
        return Signals(state.time, state.position, estimate.velocity, reference, error)

    def _record(self, state: State) -> None:
        """Pair each position with the effort that followed it, which the next state reports."""
        if self._previous:
            time, position = self._previous
            learnable = self._learnable() and state.effort is not None
            self.history.append(time, position, self._effort, self._expected(time).position, learnable)
        self._previous = state.time, state.position

    def _learnable(self) -> bool:
        return self.supervisor.learnable

    def _react(self, fault: Fault, first: bool) -> None:
        if fault.stops and self.started:
            self._brake()
            if fault.kind in _BLOCKED:
                self._give_way()

    def _give_way(self, pose: Vector | None = None) -> None:
        """Move the reference to ``pose``, or else to the arm."""
        robot, estimate = self.robot, self.supervisor.filter
        pose, target = estimate.position if pose is None else pose, self.buffer.sample(self.time).position
        away = estimate.nearest(pose - self._expected(self.time).position)
        target = (target + away).clip(robot.lower, robot.upper)
        try:
            self._add(0.0, read_waypoints(robot, robot.joint_names, [0.0], [target]))
        except TrajectoryError as refusal:
            self.events.append(f"braking only: {refusal}")

    def _replace(self, draft: TrajectoryBuffer, since: float) -> None:
        draft.follow(self.buffer.spline.since(self.time - PAST).then(draft.spline))
        self.buffer, self.changed = draft, min(self.changed, since)
