"""The one cycle, from a state to a command. Each mode adds only its output."""

import copy
import math
import random
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.arrays import Arrays, Vector
from robodyn_control.errors import ModelError, ParameterError, StateError, TrajectoryError
from robodyn_control.models import Model
from robodyn_control.modes.history import History
from robodyn_control.modes.messages import Points, State, Status
from robodyn_control.modes.observer import Observation, Observer, optional_vector
from robodyn_control.modes.state_file import StateWriter, read_states
from robodyn_control.parameters import Parameter, select
from robodyn_control.robot import Robot
from robodyn_control.safety import monitors, reactions
from robodyn_control.safety.monitors import Supervisor
from robodyn_control.safety.verdict import Fault, Signals, Verdict
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.trajectories.buffer import TrajectoryBuffer
from robodyn_control.trajectories.joining import brake
from robodyn_control.trajectories.spline import Spline
from robodyn_control.trajectories.waypoints import Rows, Waypoints, read_waypoints
from robodyn_control.tuning import ARM_PARAMETERS, RATE, TIP, VELOCITY_FILTER, Tuning, layered

PARAMETERS = (
    RATE,
    VELOCITY_FILTER,
    TIP,
    Parameter("state_file", "", "", "Learnt state is loaded from here at the start, and saved here."),
    Parameter(
        "autosave", 30.0, "s", "How often state_file is saved meanwhile; 0 is only on request.", 0, 1e6
    ),
    *monitors.PARAMETERS,
    Parameter("limits.state_timeout", 0.25, "s", "Stop after this long with no usable state.", 0.001, 60),
)

MANY_POINTS, PLANNING_TIME = 200, 5e-5
"""A longer trajectory that is to start at once starts this many seconds later for each point, which is
what planning it takes."""


class Mode(ABC):
    """Turns states and trajectories into what one kind of arm takes. ``make_mode`` builds one.

    A mode runs on the states' clock alone, so the same calls always give the same commands. A program with
    two threads holds ``lock`` around every call but ``follow``, ``add``, ``stop``, ``restore``,
    ``save_state`` and ``load_state``, which take it only for as long as they must.

    A subclass is an output: it gives ``_command``, and ends its constructor with ``_begin``.

    Args:
        robot: The arm.
        parameters: Values by dotted name, from ``declarations``.
    """

    name: ClassVar[str]
    lead: float = 0.0
    """Seconds from a change of the trajectory to the first moment that it can affect."""
    tuning: Tuning | None = None
    """The gains and effort limits of a mode that sends a torque."""

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        self.robot, self.parameters = robot, layered(self.declarations(), robot, parameters)
        self.events: deque[str] = deque(maxlen=100)
        """Messages for a person. Whoever logs them removes them."""
        self.observer = Observer(robot, self.parameters, self.events.append)
        self.history = History(robot.joints, self.parameters["rate"])
        self.buffer = TrajectoryBuffer(robot)
        """The user's path."""
        self.lock = RLock()
        self.active = True
        self.releasing = False
        """``release`` was called, and the last command is still to come."""
        self.started = False
        """A usable state has come, so there is a reference for a trajectory to join."""
        self.epoch = random.randrange(1 << 30)
        """Changes whenever the trajectory is dropped. The random start tells two runs apart."""
        self.trajectory_end = 0.0
        self._early: Callable[[], None] | None = None
        """Adds the trajectory that came before the first state."""
        self._fault: Fault | None = None
        self._state: State | None = None
        """The usable state that awaits its command."""
        self._body = robot.dynamics(tip=self.parameters["tip"])
        self._unknown: Vector = np.full(robot.joints, np.nan)
        self._writer, self._unsaved = StateWriter(robot.joint_names, self.events.append), 0.0

    @classmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        """The mode's parameters. The choices of ``law`` are its laws."""
        return PARAMETERS

    @property
    def time(self) -> float:
        """The time of the last usable state."""
        return self.observer.time

    @property
    def law_name(self) -> str:
        """The name of the running law."""
        return self.parameters["law"]

    @property
    def fault(self) -> Fault | None:
        """The latched fault, or None."""
        return self._fault

    def update(self, state: State, reference: Setpoint | None = None) -> Vector | Points | None:
        """Take the next state. Call this for every state, at ``rate``.

        Args:
            state: Only ``time`` and ``position`` are needed. One that is not usable is skipped.
            reference: In torque mode, where the arm should be, for a caller that needs no ``follow``.

        Returns:
            In torque mode the torque, in Nm, or None until the first usable state; in stream mode,
            likewise the position to command. In the other modes, ``Points`` for the stock controller, or
            None while those sent before still hold.

        Raises:
            ParameterError: An array does not have one entry for each joint, or this mode takes no reference.
        """
        if reference is not None and not (self.tuning and self.tuning.closes_loop):
            raise ParameterError(f"{self.name} mode takes no reference with a state: use follow")
        self._receive(state)
        return self._answer(reference) if self.started else None

    def _receive(self, state: State) -> Observation:
        """The first half of the cycle: filter the state."""
        observer, self._state = self.observer, None
        observation, fault = observer.observe(state.time, state.position, state.velocity)
        if fault:
            self._latch(fault)
        if observation is Observation.SKIPPED:
            return observation
        effort = optional_vector(state.effort, len(observer.position))
        reference = optional_vector(state.reference, len(observer.position))
        self._state = State(
            observer.time, observer.position, observer.velocity, effort, reference, *state[5:]
        )
        if observation is Observation.RESTARTED:
            if observer.time <= self.history.snapshot(1).time.max(initial=-math.inf):
                self.history.clear()
            self.supervisor.restart(observer.time, observer.position)
            self._restart(self._state)
        return observation

    def _answer(self, given: Setpoint | None) -> Vector | Points | None:
        """The second half: track, judge, react, command, record and learn."""
        state, self._state = self._state, None
        if state is None:
            return self._repeat()
        tracking = self.observer.track(self._reference(state, given), self._applied(state))
        signals = self._sense(state, tracking)
        if (verdict := self.supervisor.check(signals)) is not signals.verdict:
            self._react(verdict, signals.verdict)
        command = self._command(state, tracking)
        self._log(state, tracking)
        self._learn(state, signals)
        self._unsaved += self.observer.dt
        if self._unsaved > self._autosave:
            self._unsaved = 0.0
            self._writer.write_later(self.parameters["state_file"], self.state())
        return command

    def follow(
        self,
        start: float,
        times: ArrayLike,
        positions: Rows,
        velocities: Rows = None,
        accelerations: Rows = None,
    ) -> None:
        """Move along a trajectory, which replaces what was planned from its start on.

        Args:
            start: On the states' clock; 0 is as soon as possible.
            times: (N,) rising seconds from ``start``. With none, the arm brakes.
            positions: (N, joints), in the robot's order.
            velocities: The same shape; derived from the positions if not given.
            accelerations: Likewise.

        Raises:
            TrajectoryError: The points are malformed or pass a limit, or a fault has stopped the arm. The
                motion then goes on as before.
        """
        if not np.size(times):
            self.stop()
            return
        rows = positions, velocities, accelerations
        self.add(start, read_waypoints(self.robot, self.robot.joint_names, times, *rows))

    def add(self, start: float, waypoints: Waypoints) -> None:
        """``follow``, for waypoints that are already read. Planning runs outside the lock where it can.

        Args:
            start: On the states' clock; 0 is as soon as possible.
            waypoints: From ``read_waypoints``.

        Raises:
            TrajectoryError: They pass a limit, or the mode is stopped or not active.
        """
        with self.lock:
            if not self._accepts():
                self._early = partial(self._add, start, waypoints)
                return
            soonest, epoch, draft = self.time + self.lead, self.epoch, copy.copy(self.buffer)
        if not start and len(waypoints.times) > MANY_POINTS:
            start = soonest + PLANNING_TIME * len(waypoints.times)
        if ahead := start > soonest:
            draft.follow(draft.plan(start, waypoints, soonest))
        with self.lock:
            if epoch != self.epoch or not self._accepts():
                raise TrajectoryError("the controller restarted while the trajectory was being read")
            if ahead and self.time + self.lead <= start:
                self._replace(draft, start)
                self.trajectory_end = start + float(waypoints.times[-1])
            else:
                self._add(start, waypoints)

    def stop(self) -> None:
        """Drop the trajectory, and brake."""
        with self.lock:
            self._early = None
            if self.started:
                self._brake()
                self.trajectory_end = self.time

    def status(self) -> Status:
        """The last cycle, any fault, and what the law has learnt."""
        tracking, tip = self.observer.last, self._body.tip_position
        return Status(
            time=self.time,
            law=self.law_name,
            fault=self.fault,
            position=tracking.q,
            velocity=tracking.qd,
            reference=tracking.reference,
            error=tracking.error,
            tip_error=math.dist(tip(tracking.q), tip(tracking.reference.position)),
            torque=tracking.applied,
            feedback=self._unknown,
            feedforward=self._unknown,
            saturated=False,
            held=self.supervisor.verdict.held,
            skipped=self.observer.skipped,
            rollbacks=0,
            learnt={},
            external_torque=self._unknown,
            contact_threshold=self._unknown,
        )

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        """Apply all of ``changes`` with no step in the command.

        Args:
            changes: Values by dotted name.

        Raises:
            RobodynError: One of them cannot be used. None is then applied.
        """
        if "law" in self.parameters.try_out(changes, self._configure) and not self._stopped:
            self._fault = None

    def reset(self) -> None:
        """Clear any fault, drop the trajectory, and hold. What was learnt is kept."""
        self._fault = None
        self.supervisor.restart(self.time, self.observer.position)
        self._drop_trajectory()

    def activate(self) -> None:
        """Take trajectories again after ``release``."""
        self.active, self.releasing = True, False
        self.reset()

    def release(self) -> None:
        """Brake, and become inactive once ``update`` has given the last command."""
        if self.active and not self.releasing:
            self.active = self.releasing = self.started
            if self.started:
                self._brake()

    def abandon(self) -> Vector | None:
        """End a release at once, since no states come. Returns a last command, if the arm needs one."""
        self.active = self.releasing = False
        return None

    def prepare(self) -> None:  # noqa: B027
        """Do now whatever would delay a later cycle."""

    def trained_law(self) -> str:
        """The law whose model the trainer should improve now; empty if there is none."""
        return ""

    def sample_facts(self) -> dict[str, Any]:
        """The arm's parameters as they hold for the torques in ``history``, for the trainer."""
        return select(ARM_PARAMETERS, self.parameters)

    def model(self, law: str | None = None) -> Model | None:
        """A law's inverse dynamics.

        Args:
            law: Its name; by default the running one.

        Returns:
            The model, or None if the law has none.
        """
        return None

    def update_model(self, model: Model, law: str | None = None) -> None:
        """Blend in a new model for ``law``. It is taken back if tracking gets worse.

        Args:
            model: For this robot's joints, in any order.
            law: The law that gets it; by default the running one.

        Raises:
            ModelError: The law takes no model, the model does not fit the robot, or there is a fault.
        """
        raise ModelError(f"{self.name} mode takes no inverse-dynamics model")

    @abstractmethod
    def state(self) -> dict[str, Arrays]:
        """A copy of what each law has learnt, by the law's name."""

    @abstractmethod
    def restore(self, state: Mapping[str, Arrays]) -> None:
        """Take over all of a state, or raise ``StateError`` and change nothing.

        Args:
            state: What ``state`` gave.
        """

    def save_state(self, path: str | Path | None = None) -> None:
        """Write what every law has learnt.

        Args:
            path: The file; by default ``state_file``.

        Raises:
            RobodynError: There is no path, or it cannot be written. An earlier file is then untouched.
        """
        with self.lock:
            path, states = self.state_path(path), self.state()
        self._writer.write(path, states)

    def load_state(self, path: str | Path | None = None) -> None:
        """Take over what ``save_state`` wrote.

        Args:
            path: The file; by default ``state_file``.

        Raises:
            StateError: There is no path, or the file is corrupt or for another robot.
        """
        self.restore(read_states(self.state_path(path), self.robot.joint_names))

    def state_path(self, path: str | Path | None) -> str | Path:
        """The file that ``save_state`` and ``load_state`` use.

        Args:
            path: The one that was given, if any.

        Returns:
            That, or else ``state_file``.

        Raises:
            StateError: There is neither.
        """
        if not (path := path or self.parameters["state_file"]):
            raise StateError("give a path, or set state_file")
        return path

    # The output: what differs between the modes.

    def _reference(self, state: State, given: Setpoint | None) -> Setpoint:
        """Where the encoders should be."""
        return self.buffer.sample(state.time)

    def _applied(self, state: State) -> Vector:
        """The torque that acted since the previous state."""
        return self._unknown if state.effort is None else state.effort

    def _sense(self, state: State, tracking: Tracking) -> Signals:
        """What the monitors are told."""
        return Signals(tracking, self.supervisor.verdict, self._fault)

    @abstractmethod
    def _command(self, state: State, tracking: Tracking) -> Vector | Points | None:
        """What to send. ``state`` holds the filtered time, position and velocity."""

    def _repeat(self) -> Vector | None:
        """What to send for a state that is not usable."""
        return None

    @abstractmethod
    def _log(self, state: State, tracking: Tracking) -> None:
        """Append the cycle to ``history``."""

    def _learn(self, state: State, signals: Signals) -> None:  # noqa: B027
        """Learn from the cycle, if ``_learnable``."""

    @abstractmethod
    def _restart(self, state: State) -> None:
        """The arm is somewhere new, or time is. This calls ``_start_at``."""

    def _configure(self) -> None:
        """Read ``parameters`` again, or raise a ``RobodynError``."""
        self.observer.configure(self.tuning)
        self.supervisor.configure()
        self._autosave = (self.parameters["state_file"] and self.parameters["autosave"]) or math.inf

    def _begin(self) -> None:
        self.supervisor = Supervisor(self.robot, self.parameters, self.tuning)
        self._configure()
        if (path := self.parameters["state_file"]) and Path(path).expanduser().exists():
            self.load_state()

    # The reactions.

    @property
    def _learnable(self) -> bool:
        return self._fault is None and self.supervisor.verdict.adapt

    @property
    def _clean(self) -> bool:
        """Whether the samples may be trained on."""
        return self._learnable and self.supervisor.verdict.clean

    @property
    def _stopped(self) -> bool:
        return self._fault is not None and self._fault.stops

    def _react(self, verdict: Verdict, before: Verdict) -> None:
        """Carry out a verdict that differs from the one ``before``."""
        if verdict.message:
            self.events.append(verdict.message)
        if self._fault and self._fault.kind == verdict.ended:
            self._fault = None
            self.events.append(f"the {verdict.ended} has ended")
        if verdict.fault:
            self._latch(verdict.fault)

    def _latch(self, fault: Fault) -> None:
        """Make ``fault`` the present one, unless that is as grave."""
        if self._stopped or (self._fault and not fault.stops):
            return
        first, self._fault = self._fault is None, replace(fault, time=self.time)
        self._fall_back(fault, first)
        if fault.stops and self.started:
            self._stop_for(fault)
        outcome = "braking and holding until reset" if fault.stops else "following with plain feedback"
        self.events.append(f"{fault.message}; {fault.outcome or outcome}")

    def _fall_back(self, fault: Fault, first: bool) -> None:  # noqa: B027
        """Undo what may have led to a fault. ``first`` says that there was none before it."""

    def _stop_for(self, fault: Fault) -> None:
        """Brake, and give way if the arm is pushed or blocked."""
        start, braking = self._braking()
        rest, tracking = braking.final_position, self.observer.last
        if fault.push:
            shift = reactions.clearing(
                self.observer.nearest(rest - fault.push[0]), fault.push[1], self.tuning
            )
            braking = reactions.give_way(self.robot, braking, shift)
        elif fault.blocked and self.lead:
            arm = self.buffer.sample(self.time).position + tracking.error
            braking = reactions.give_way(self.robot, braking, arm - rest)
        draft = copy.copy(self.buffer)
        draft.follow(braking.delayed(start))
        self._replace(draft, start)

    def _braking(self) -> tuple[float, Spline]:
        """When a stop can begin, and its path from the time 0."""
        soonest = self.time + self.lead
        return soonest, brake(self.robot, self.buffer.spline.at(soonest))

    # The path.

    def _accepts(self) -> bool:
        """Whether there is a reference to join; raises if the arm will not move."""
        if not self.active or self.releasing:
            raise TrajectoryError("the controller is not active")
        if self.fault and self.fault.stops:
            raise TrajectoryError(f"the controller has stopped until it is reset: {self.fault.message}")
        return self.started

    def _add(self, start: float, waypoints: Waypoints) -> None:
        soonest, draft = self.time + self.lead, copy.copy(self.buffer)
        start = start or soonest
        draft.follow(draft.plan(start, waypoints, soonest))
        self._replace(draft, max(start, soonest))
        self.trajectory_end = start + float(waypoints.times[-1])

    def _brake(self) -> None:
        soonest, draft = self.time + self.lead, copy.copy(self.buffer)
        draft.stop(soonest)
        self._replace(draft, soonest)

    def _replace(self, draft: TrajectoryBuffer, since: float) -> None:
        """Take over a path that differs from the present one from the time ``since`` on."""
        self.buffer = draft

    def _start_at(self, position: Vector) -> None:
        """Hold ``position``, after a first state, a long gap or a clock that was set back."""
        if self.started:
            self._drop_trajectory()
        self.buffer.hold(position)
        early, self._early, self.started = self._early, None, True
        if early:
            try:
                early()
            except TrajectoryError as error:
                self.events.append(f"refused a trajectory: {error}")

    def _drop_trajectory(self) -> None:
        self.epoch += 1
        self.trajectory_end, self._early = 0.0, None
