"""Position mode: learns what the maker's servo does to a command, and sends the one that gives the path."""

import copy
import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from robodyn_control.arrays import Arrays, Mask, Matrix, Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.laws.servo.gears import motor_path
from robodyn_control.laws.servo.law import BLOCK_TIMES, ServoLaw
from robodyn_control.laws.servo.planner import BLEND, Leg, Planner
from robodyn_control.learning import repeats
from robodyn_control.learning.servo.learner import BLOCK
from robodyn_control.learning.servo.recorder import Recorder
from robodyn_control.models.servo.inverse import CONTEXT, ServoModel
from robodyn_control.models.servo.limits import CommandLimits, clamp_message, stated_limits
from robodyn_control.modes.driver_clock import DriverClock
from robodyn_control.modes.messages import Points, State, Status
from robodyn_control.modes.streaming import Signals, StreamingMode
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.signals import STEP
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories import make_trajectory
from robodyn_control.trajectories.buffer import TrajectoryBuffer
from robodyn_control.trajectories.goal import Progress
from robodyn_control.trajectories.joining import ends_in_motion
from robodyn_control.trajectories.spline import Spline
from robodyn_control.trajectories.waypoints import SAME_TIME, Refusal, Waypoints
from robodyn_control.tuning import GEAR_STIFFNESS

PARAMETERS = (
    Parameter("law", "servo", "", "servo corrects goals; none only learns.", choices=("servo", "none")),
    Parameter(
        "position.max_correction",
        0.25,
        "rad",
        "How far the command may be from the path, once the lag is taken out.",
        0,
        10,
        per_joint=True,
    ),
    Parameter("position.learn", True, "", "Keep learning; false freezes the correction."),
    Parameter("position.revise", True, "", "Replace the rest of a running goal when the model changes."),
    Parameter("position.handover", 0.04, "s", "How long points may take to reach the driver.", 0, 1),
    Parameter("position.model", "", "", "From train --model servo: what learning starts from.", live=False),
    GEAR_STIFFNESS,
)

LONGEST_GOAL = 3600.0
"""Seconds. A goal is corrected whole, which takes about 2 MB for each minute and joint."""
_AT_THE_ARM = 0.01
"""Rad. MoveIt's own tolerance between a plan's first point and the measured pose."""
_MOVED = 1e-3
"""Rad. A held reference that is further than this from the last command was set by someone else."""
_FULL_SPEED = 0.98
"""A higher share of full speed changes no correction by more than the model's own error."""
_REVISION = 3.0
"""Seconds. A running goal is revised after this long, then twice as long, and so on."""
_WAITING_JOBS = 60
"""If learning falls further behind than this, the oldest recordings are dropped."""


class PositionMode(StreamingMode):
    """For an arm that takes position trajectories. Each change of the path gives one whole command.

    ``update`` learns as it goes. A caller that must not wait for that says so in ``connect``.
    """

    name = "position"

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        super().__init__(robot, parameters)
        self._background = self._stamps = False
        self._speed_scaling = 1.0
        """The driver's, if it reports one. Goals are then corrected for the speed that they will run at."""
        self.stamped = self._timed = False
        """Whether the last points must run so: they continue a motion, or their goal has a start time."""
        self._law = self._new_law()
        self._other_laws: dict[str, Arrays] = {}
        self._driver, self._planner, self._recorder = (
            DriverClock(robot),
            Planner(robot, self._motors),
            Recorder(),
        )
        self._jobs: deque[Callable[[], None]] = deque(maxlen=_WAITING_JOBS)
        self._legs: list[Leg] = []
        self._unfinished: list[tuple[Leg, Vector]] = []
        """The goals to learn from once they have run, with each joint's direction before them."""
        self._block = self._revised = self._revise_after = 0.0
        self._planned_with: ServoModel | None = None
        self._clamped: list[str] = []
        self._begin()
        if (path := self.parameters["position.model"]) and not self._law.learner.seconds:
            self._law.start_from(path, robot.joint_names)

    @classmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        return (*super().declarations(), *PARAMETERS)

    @property
    def lead(self) -> float:  # type: ignore[override]
        """From rest, the command needs time to take up its correction. In motion it is ahead by the lag."""
        model, latency = self._model, self._driver.latency
        if self._resting:
            return latency + (max(model.lead, BLEND) if model else 0.0)
        return latency + self._handover + (float(model.lag.max()) if model else 0.0)

    @property
    def idle(self) -> bool:
        """Whether the driver has reached the end of the last command, and no new one is due."""
        return self._driver.idle and self.changed == math.inf

    def prepare(self) -> None:
        import_module("scipy.signal")

    def connect(self, stamps: bool, background: bool) -> None:
        """Say whether the driver runs points at their times, and whether another thread calls ``learn``."""
        self._stamps, self._background = stamps, background

    def sent(self, points: Points) -> None:
        """The driver gets ``points`` in place of the last ones, which were too late for it."""
        command = Spline.through(points.time, Setpoint(*points[1:4]))
        self._driver.start(self._driver.command.spline.then(command), self.time)

    def learn(self) -> bool:
        """Do one waiting piece of learning, without ``lock``. Returns whether there was one."""
        if not self._jobs:
            return False
        self._jobs.popleft()()
        return True

    def points(self) -> Points | None:
        """The command that is due, if any, without waiting for the next state."""
        if self.changed == math.inf or not self.started:
            return None
        model, driver = self._model, self._driver
        self.stamped = self._stamps and (self._timed or not (driver.idle or driver.halted))
        latency, self._timed = driver.expect_latency(self.stamped), False
        self._align()
        now, speed = self.time + latency, max(self._speed, 0.1) if model else 1.0
        while len(self._legs) > 1 and self._legs[1].start <= now - CONTEXT:
            del self._legs[0]
        if speed == 1:
            self._legs = [self._recalled(leg) for leg in self._legs]
        legs, present = self._legs if speed == 1 else [], driver.command.spline
        plan = self._planner.plan(
            self.buffer.spline, legs, model, self._limits, present, now, self._handover, speed
        )
        self._report_clamps(plan.clamped)
        driver.start(present.since(self.time).then(Spline.through(plan.time, plan.points)), self.time)
        self.changed, self._planned_with, self._revised = math.inf, model, now
        return Points(plan.time - plan.time[0] + self.time, *plan.points)

    def progress(self) -> Progress:
        """The arm against the user's path, for ``Goal.judge``. Its time halts with the driver's."""
        time, estimate = self._driver.time, self.supervisor.filter
        reference = self.buffer.sample(time)
        position = reference.position + estimate.nearest(estimate.position - reference.position)
        return Progress(time, reference, position, estimate.velocity)

    def driver_stopped(self) -> None:
        """The driver has refused, aborted or cancelled the command, and holds. Nothing is sent."""
        if self.started:
            self._hold(self._driver.position)
            self._drop_trajectory()

    def excite(self, duration: float = 20.0, parameters: Mapping[str, Any] | None = None) -> float:
        """Move between random poses near the present one and back, to learn the servos at once.

        Collisions are not checked.

        Args:
            duration: In s.
            parameters: ``trajectory.*`` values. By default each joint stays within 0.4 rad, or 0.08 m.

        Returns:
            The time at which the motion ends, on the states' clock.

        Raises:
            TrajectoryError: No state has come, the arm is moving or has a fault, or there is no room.
            ParameterError: A value is not valid.
        """
        with self.lock:
            if not self._accepts() or not self._resting:
                raise TrajectoryError("an excitation needs an arm that reports its state and is at rest")
            start = self.buffer.spline.final_position
        usual = {
            "trajectory.kind": "random",
            "trajectory.amplitude": np.where(self.robot.prismatic, 0.08, 0.4),
        }
        path = make_trajectory(
            self.robot, usual | {"trajectory.duration": duration, **(parameters or {})}, start
        )
        times = np.linspace(0, duration, math.ceil(duration / 0.04) + 1)
        self.follow(0.0, times, *path.sample(times))
        return self.trajectory_end

    def add(self, start: float, waypoints: Waypoints) -> None:
        with self.lock:
            if self._accepts():
                self._add(start, waypoints)
            else:
                self._early = start, waypoints

    def status(self) -> Status:
        """``learnt`` has ``lag``, ``error`` and ``uncorrected_error`` once there has been motion."""
        state = {
            "correcting": self._model is not None,
            "clamped": self._clamped,
            "slowed": self._driver.slowed,
        }
        return replace(
            super().status(),
            saturated=bool(self._clamped),
            held=self._driver.halted,
            rollbacks=self._law.learner.rollbacks,
            learnt=self._law.report() | state,
        )

    def state(self) -> dict[str, Arrays]:
        return copy.deepcopy(self._other_laws) | {"servo": self._law.state()}

    def restore(self, state: Mapping[str, Arrays]) -> None:
        law = self._new_law()
        if "servo" in state:
            law.restore(state["servo"])
        self._law, self._other_laws = (
            law,
            {name: dict(each) for name, each in state.items() if name != "servo"},
        )

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        before = self.parameters["law"], np.array(self._limits)
        super().set_parameters(changes)
        differs = before[0] != self.parameters["law"] or not np.array_equal(before[1], self._limits)
        if differs and not self._driver.idle and self.parameters["position.revise"]:
            self.changed = self.time

    @property
    def _model(self) -> ServoModel | None:
        return self._law.model if self.parameters["law"] == "servo" else None

    @property
    def _speed(self) -> float:
        """A goal that is corrected for too low a speed only lags a little, so the lower figure counts."""
        speed = min(self._speed_scaling, self._driver.scaling)
        return speed if speed < _FULL_SPEED else 1.0

    @property
    def _resting(self) -> bool:
        return self._driver.halted or self._driver.time >= self.buffer.end

    @property
    def _handover(self) -> float:
        return 0.0 if self._driver.idle else self.parameters["position.handover"]

    def _new_law(self) -> ServoLaw:
        return ServoLaw(self.robot, self.parameters["tip"], self.events.append, self._motors)

    def _motors(self, path: Matrix) -> Matrix:
        return motor_path(self.robot, self.parameters["gear_stiffness"], path)

    def _configure(self) -> None:
        super()._configure()
        given = self.parameters
        if given["gear_stiffness"].any():
            self.robot.require_inertias("gear_stiffness")
        self._limits: CommandLimits = stated_limits(
            self.robot,
            given["position.max_correction"],
            given["limits.velocity"],
            given["limits.position_margin"],
        )

    def _restart(self, state: State) -> None:
        """After a gap the driver still runs its command, so any stop continues that."""
        self._recorder, self._unfinished, self._block = Recorder(), [], state.time
        if self.started and self.fault and self.fault.kind == "state_timeout":
            self._driver.update(state.time, state.reference)
            self._drop_trajectory()
            self._brake()
            return
        held = state.position if state.reference is None else state.reference
        self._hold(held)
        self._planner = Planner(self.robot, self._motors)
        self._start_at(held)

    def _signals(self, state: State) -> Signals:
        estimate, reference = self.supervisor.filter, self.buffer.sample(state.time - self._driver.slip)
        error = estimate.nearest(state.position - reference.position)
        return Signals(state.time, state.position, estimate.velocity, reference, error)

    def _record(self, state: State) -> None:
        driver, nearest, reference = self._driver, self.supervisor.filter.nearest, state.reference
        self._speed_scaling = state.speed_scaling
        if reference is not None:
            reference = driver.position + nearest(reference - driver.position)
        driver.update(state.time, reference)
        if driver.astray and not driver.idle:
            self.events.append("the driver no longer follows the command that it was sent")
            self.driver_stopped()
        elif self.idle and np.abs(driver.position - driver.command.spline.final_position).max() > _MOVED:
            self._hold(driver.position)
        command, path = driver.position, self.buffer.sample(driver.time).position
        learnable = (
            self.supervisor.learnable
            and self.parameters["position.learn"]
            and self._speed_scaling >= _FULL_SPEED
        )
        position = command + nearest(state.position - command)
        self._recorder.append(state.time, driver.total_slip, learnable, command, position, path)
        super()._record(state)

    def _observe(self, state: State) -> None:
        if state.time >= self._block + BLOCK_TIMES[-1]:
            if recording := self._recorder.cut(self._block + BLOCK_TIMES[0], state.time):
                self._jobs.append(partial(self._law.learn_block, recording, self._block))
            self._block += BLOCK * STEP
            self._recorder.forget(min([self._block, *(leg.start for leg, _ in self._unfinished)]) - CONTEXT)
        # A goal that is about to come again needs what its last run has shown.
        wait = repeats.AFTER if self.changed == math.inf else 0.0
        while self._unfinished and self._driver.time >= sum(self._unfinished[0][0][:2]) + wait:
            (start, duration, *_), direction = self._unfinished.pop(0)
            start += self._driver.slip
            if recording := self._recorder.cut(start - repeats.BEFORE, state.time):
                self._jobs.append(partial(self._law.learn_goal, recording, start, duration, direction))
        if self._driver.slowed:
            self._unfinished = []
        while not self._background and self.learn():
            pass

    def _points(self, state: State) -> Points | None:
        model, driver = self._model, self._driver
        if model is not self._planned_with and self.parameters["position.revise"] and not driver.slowed:
            taken_back, left = model is None, self.buffer.end - driver.time
            if (
                left > 0
                if taken_back
                else left > _REVISION and state.time > self._revised + self._revise_after
            ):
                self.changed, self._revise_after = state.time, 2 * self._revise_after
        return self.points()

    def _add(self, start: float, waypoints: Waypoints) -> None:
        if (duration := float(waypoints.times[-1])) > LONGEST_GOAL:
            raise Refusal(f"the goal lasts {duration:g} s, and the limit is {LONGEST_GOAL:g} s: split it")
        self._align()
        now, draft = self.time, copy.copy(self.buffer)
        self._timed = start > now + self.lead + self.parameters["position.handover"]
        start, soonest = (
            start or now + self.lead,
            now + self._driver.latency + self._handover * (not self._resting),
        )
        if self._model and self._resting and self._starts_at_the_arm(waypoints):
            # The command moves there, and keeps the offset that holds the arm up.
            draft.hold(waypoints.positions[0])
        past = draft.spline.since(now - CONTEXT)
        draft.follow(past.then(draft.plan(start, waypoints, soonest)))
        friction = None
        if self._model and self._driver.idle:
            direction = self._planner.direction(now)
            friction = self._recorder.resting_friction(self._model.windup, direction, max(start - now, 0.0))
        self._take(draft, Leg(max(start, soonest), duration, None, friction))
        self.trajectory_end = start + duration
        if (
            start >= soonest
            and repeats.SHORTEST <= duration <= repeats.LONGEST
            and not ends_in_motion(waypoints)
        ):
            self._unfinished.append((self._legs[-1], self._planner.friction(self._legs[-1])))

    def _brake(self) -> None:
        self._align()
        if not self._resting:
            soonest, draft = self.time + self.lead, copy.copy(self.buffer)
            draft.stop(soonest)
            draft.follow(self.buffer.spline.since(self.time - CONTEXT).then(draft.spline))
            self._take(draft, Leg(soonest, 0.0, None))

    def _take(self, path: TrajectoryBuffer, leg: Leg) -> None:
        """Take over a path that differs from the present one from the start of ``leg`` on."""
        self.buffer, self.changed, self._revise_after = path, self.time, _REVISION
        self._legs = [*(each for each in self._legs if each.start < leg.start), leg]
        self._unfinished = [each for each in self._unfinished if sum(each[0][:2]) <= leg.start + SAME_TIME]

    def _hold(self, position: Vector) -> None:
        """The driver holds ``position``, whatever it was sent. The path keeps its offset from the command."""
        driver = self._driver
        offset = self.buffer.sample(driver.time).position - driver.command.sample(driver.time).position
        self.buffer.hold(position + offset.clip(-self._limits.distance, self._limits.distance) * driver.idle)
        driver.start(Spline.constant(position), self.time)
        driver.position = position
        self.changed, self._legs, self._unfinished = math.inf, [], []

    def _align(self) -> None:
        """Move the command to the states' clock. After speed scaling, the path is as late as the driver."""
        driver = self._driver
        if driver.halted:
            self._hold(driver.position)
            self.changed = self.time
        elif driver.slowed:
            self.buffer.follow(self.buffer.spline.delayed(driver.slip))
            self._legs, self._unfinished = (
                [leg._replace(start=leg.start + driver.slip) for leg in self._legs],
                [],
            )
        if driver.slowed or not driver.idle:
            driver.start(driver.command.spline.delayed(driver.slip), self.time)

    def _starts_at_the_arm(self, waypoints: Waypoints) -> bool:
        """A planner starts from the measured pose, which differs from the path's end by the last error."""
        first, held = waypoints.positions[0], self.buffer.spline.final_position
        at_arm = np.abs(first - self.supervisor.filter.position) <= _AT_THE_ARM
        near = np.abs(first - held) <= self._limits.distance
        return bool(waypoints.times[0] <= SAME_TIME and at_arm.all() and near.all())

    def _recalled(self, leg: Leg) -> Leg:
        if not repeats.SHORTEST <= leg.duration <= repeats.LONGEST or leg.repeat or leg.start < self.time:
            return leg
        path = self.buffer.spline.sample(leg.start + repeats.window(leg.duration)).position
        return leg._replace(repeat=self._law.recall(leg.duration, path, self._planner.friction(leg)))

    def _report_clamps(self, clamped: Mapping[str, Mask]) -> None:
        names = [name for name, joints in clamped.items() if joints.any()]
        if names and names != self._clamped:
            self.events.append(clamp_message(self.robot.joint_names, clamped))
        self._clamped = names
