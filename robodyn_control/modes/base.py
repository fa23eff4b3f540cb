"""The interface of a mode: states and trajectories in, commands out."""

import copy
import random
from abc import abstractmethod
from collections.abc import Mapping
from threading import Lock
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.controller.law_store import LawStore
from robodyn_control.controller.state_file import Persistent
from robodyn_control.controller.status import Status
from robodyn_control.controller.supervisor import Supervisor
from robodyn_control.errors import ModelError, TrajectoryError
from robodyn_control.models import Model
from robodyn_control.parameters import Parameter, select
from robodyn_control.robot import Robot
from robodyn_control.safety.monitors import Fault
from robodyn_control.trajectories.buffer import TrajectoryBuffer
from robodyn_control.trajectories.waypoints import Rows, Waypoints, read_waypoints
from robodyn_control.tuning import ARM_PARAMETERS

MANY_POINTS, PLANNING_TIME = 200, 5e-5
"""A longer trajectory that is to start at once starts this many seconds later for each point, which is
what planning it takes."""


class State(NamedTuple):
    """One measurement of the arm. Each array has one entry for each joint, in the robot's order."""

    time: float
    """When it was measured, in s."""
    position: Vector
    """In rad, or m for a prismatic joint."""
    velocity: Vector | None = None
    """Measured. It is estimated where none is usable."""
    effort: Vector | None = None
    """The whole torque that each joint got since the previous state."""
    reference: Vector | None = None
    """The position that the stock controller commands at ``time``."""
    speed_scaling: float = 1.0
    """The share of full speed at which the driver runs its trajectory."""
    effort_is_command: bool = False
    """``effort`` is the stock controller's command, and so lacks whatever the arm adds itself."""
    backlog: float = 0.0
    """Seconds by which the present is past ``time``, where the caller has fallen behind."""
    superseded: bool = False
    """Newer states wait, so no points are made from this one."""


class Points(NamedTuple):
    """A trajectory for the stock controller. It replaces those sent before, from its first time on."""

    time: Vector
    """(N,), on the states' clock. The other arrays are (N, joints)."""
    position: Matrix
    """In rad, or m for a prismatic joint."""
    velocity: Matrix
    """Zero in the last row."""
    acceleration: Matrix
    """With it, the stock controller interpolates by quintics."""
    effort: Matrix | None = None
    """To be added to the stock controller's feedback. None in position mode."""


class Mode(Persistent):
    """Turns states and trajectories into what one kind of arm takes. ``make_mode`` builds one.

    A mode runs on the states' clock alone, so the same calls always give the same commands. A program with
    two threads holds ``lock`` around every call but ``follow``, ``add`` and ``stop``, which take it.

    Args:
        robot: The arm.
        parameters: Values by dotted name, from ``declarations``.
    """

    name: ClassVar[str]
    lead: float = 0.0
    """Seconds from a change of the trajectory to the first moment that it can affect."""

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        self.robot = robot
        self.supervisor = supervisor = self._supervise(parameters)
        self.parameters, self.events = supervisor.parameters, supervisor.events
        self.history = supervisor.history
        self.buffer = TrajectoryBuffer(robot)
        """The user's path."""
        self.lock = Lock()
        self.active = True
        self.releasing = False
        """``release`` was called, and the last command is still to come."""
        self.started = False
        """A usable state has come, so there is a reference for a trajectory to join."""
        self.epoch = random.randrange(1 << 30)
        """Changes whenever the trajectory is dropped. The random start tells two runs apart."""
        self.trajectory_end = 0.0
        self._early: tuple[float, Waypoints] | None = None

    @classmethod
    @abstractmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        """The mode's parameters. The choices of ``law`` are its laws."""

    @property
    def time(self) -> float:
        """The time of the last usable state."""
        return self.supervisor.filter.time

    @property
    def law_name(self) -> str:
        """The name of the running law."""
        return self.parameters["law"]

    @property
    def fault(self) -> Fault | None:
        """The latched fault, or None."""
        return self.supervisor.fault

    @abstractmethod
    def update(self, state: State) -> Vector | Points | None:
        """Take the next state. Call this for every state, at ``rate``.

        Args:
            state: Only ``time`` and ``position`` are needed. One that is not usable is skipped.

        Returns:
            In torque mode the torque, in Nm, or None until the first usable state. In the other modes,
            ``Points`` for the stock controller, or None while those sent before still hold.

        Raises:
            ParameterError: An array does not have one entry for each joint.
        """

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
                self._early = start, waypoints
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

    @abstractmethod
    def status(self) -> Status:
        """The last cycle, any fault, and what the law has learnt."""

    @abstractmethod
    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        """Apply all of ``changes`` with no step in the command.

        Args:
            changes: Values by dotted name.

        Raises:
            RobodynError: One of them cannot be used. None is then applied.
        """

    @abstractmethod
    def reset(self) -> None:
        """Clear any fault, drop the trajectory, and hold. What was learnt is kept."""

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

    def prepare(self) -> None:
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
    def _supervise(self, parameters: Mapping[str, Any]) -> Supervisor:
        """Build the supervisor, which holds the checked parameters."""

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
                self._add(*early)
            except TrajectoryError as error:
                self.events.append(f"refused a trajectory: {error}")

    def _drop_trajectory(self) -> None:
        self.epoch += 1
        self.trajectory_end, self._early = 0.0, None


class LawMode(Mode):
    """A mode that runs the torque laws, whose learnt state and models are kept in ``laws``."""

    laws: LawStore

    def state(self) -> dict[str, Arrays]:
        return self.laws.states()

    def restore(self, state: Mapping[str, Arrays]) -> None:
        self.laws.restore(state)

    def prepare(self) -> None:
        self.laws.prepare()

    def trained_law(self) -> str:
        return self.laws.trained_law()

    def model(self, law: str | None = None) -> Model | None:
        return self.laws.model(law)

    def update_model(self, model: Model, law: str | None = None) -> None:
        # It was learnt from the seconds that led to the fault, and could not be judged now.
        if self.fault:
            raise ModelError("the controller has a fault")
        self._take_model(model, law)

    @abstractmethod
    def _take_model(self, model: Model, law: str | None) -> None: ...
