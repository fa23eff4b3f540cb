"""Stream mode: one position in each cycle, corrected for the servo's lag, sag and dead band."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.arrays import Vector
from robodyn_control.laws.servo.law import ServoLaw
from robodyn_control.laws.servo.streams import Chunk, StreamCorrector, Terms
from robodyn_control.learning.servo.servo_file import load_servo_file
from robodyn_control.models.servo.forward import within
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.modes.learning_process import LearningProcess
from robodyn_control.modes.messages import State
from robodyn_control.modes.observer import Observation
from robodyn_control.modes.servo import ServoMode
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.safety.verdict import Fault
from robodyn_control.scales import ENDLESS, GRADUAL, ROUNDING
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.waypoints import Refusal, Rows, Waypoints

_IMITATE = Parameter(
    "position.imitate", "", "", "A servo file: in stream mode, move as that arm would have.", live=False
)
_SLEW = 2.0
"""Rad/s, at most, by which the correction changes: a lead of 0.1 s, while a hand accelerates its hardest."""
_PERIOD_GAIN = 0.1
"""The usual period follows that of about ten cycles."""
_LATE = 2.5
"""Periods. After a longer cycle, the stream's own step is large enough."""
_UNASKED = {"velocity_limit": "limits.velocity", "tracking_error_limit": "limits.tracking_error"}
"""A stream may jump, so these faults stop it only if the user has set their limit."""


class StreamMode(ServoMode):
    """For teleoperation, MoveIt Servo and learnt policies. ``update`` returns one position for each joint.

    The stream passes unchanged until there is a model that holds and helps.
    """

    name = "stream"

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        super().__init__(robot, parameters)
        self._period: float = 1 / self.parameters["rate"]
        self._wanted: Vector | Chunk | None = None
        self._new, self._process = False, LearningProcess()
        self._bare = self._sent = robot.home
        self._zero: Vector = np.zeros(robot.joints)
        self._addition: Vector = self._zero
        self._share, self._rested = 0.0, math.inf
        self._measured: list[Vector] = []
        self._echoed, self._now, self._blind = self._zero, -math.inf, 0.0
        self._corrector = StreamCorrector(robot.home)
        self._terms: tuple[ServoModel, Terms] | None = None
        self._imitated: tuple[Terms, list[int]] | None = None
        if path := self.parameters["position.imitate"]:
            file = load_servo_file(Path(path).expanduser())
            self._imitated = Terms.of(file.model), file.order(robot.joint_names, path)
        self._learn_block = ServoLaw.learn_block if path else ServoLaw.learn_stream
        self._begin()
        self.prepare()

    @classmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        return (*super().declarations(), _IMITATE)

    @property
    def lead(self) -> float:  # type: ignore[override]
        return 0.0

    @property
    def aim(self) -> Vector:
        """Where the stream wants the arm now: the newest target, or the last cycle's point of a chunk."""
        return self._wanted if isinstance(self._wanted, np.ndarray) else self._bare

    def target(self, position: ArrayLike) -> None:
        """Give the newest wanted position, with no preview. One that is not finite is skipped, and reported.

        Args:
            position: (joints,), in the robot's order.

        Raises:
            TrajectoryError: It has another shape, or a fault has stopped the arm.
        """
        if (position := np.array(position, float)).shape != (self.robot.joints,):
            raise Refusal(f"a target needs {self.robot.joints} positions, and has the shape {position.shape}")
        self._take(position, position)

    def follow(
        self,
        start: float,
        times: ArrayLike,
        positions: Rows,
        velocities: Rows = None,
        accelerations: Rows = None,
    ) -> None:
        """Give a chunk, which replaces any earlier one and any target. It may end in motion.

        Args:
            start: On the states' clock; 0 is the time of the last state.
            times: (N,) rising seconds from ``start``. With none, the arm holds.
            positions: (N, joints), joined by lines, and approached from the present target. A chunk
                that is not finite is skipped, and reported.
            velocities: Not needed, since a policy's chunks have none.
            accelerations: Likewise.

        Raises:
            TrajectoryError: The chunk is malformed, or a fault has stopped the arm.
        """
        if not np.size(times):
            self.stop()
            return
        times, table = np.array(times, float), np.array(positions, float)
        if table.shape != (*times.shape, self.robot.joints) or times.ndim != 1:
            raise Refusal(
                f"a chunk of {times.size} times needs as many rows of {self.robot.joints} positions"
            )
        if not (np.diff(times) > 0).all() or not abs(start + times[0] + times[-1]) < math.inf:
            raise Refusal("a chunk's start must be finite, and its times must rise")
        if not self.started:
            self._early = partial(self.follow, start, times, table)
            return
        times = (start or self.time) + times
        if times[0] > self.time + _LATE * self._period:
            times, table = np.r_[self.time, times], np.vstack([self.aim, table])
        self._take(Chunk(times, table) if len(times) > 1 else table[0], table)

    def add(self, start: float, waypoints: Waypoints) -> None:
        """Joints that the waypoints do not name keep their target."""
        if self.started:
            self.follow(start, waypoints.times, np.where(waypoints.named, waypoints.positions, self.aim))
        else:
            self._early = partial(self.add, start, waypoints)

    def stop(self) -> None:
        """Drop the target or chunk, also one that waits for the first state, and hold."""
        with self.lock:
            self._wanted = None
            super().stop()

    def between_states(self) -> Vector:
        """The newest target with the last correction: what to send if the next state is too long to await."""
        if not isinstance(self._wanted, np.ndarray):
            return self._sent.copy()
        return self._within_limits(self._wanted + self._addition, self._wanted, self._period)

    def _take(self, wanted: Vector | Chunk, values: Vector) -> None:
        with self.lock:
            self._accepts()
            if (np.abs(values) <= ENDLESS).all():
                self._wanted, self._new, self._early = wanted, True, None
            elif (skipped := "skipped a target that is not finite") not in self.events:
                self.events.append(skipped)

    def _brake(self) -> None:
        self._wanted = None

    def _stop_for(self, fault: Fault) -> None:
        """The last command holds. A blocked arm stops pushing."""
        self._wanted, self._rested = None, math.inf
        if fault.blocked:
            self._bare = self._sent = self.observer.position
            self._addition, self._share = self._zero, 0.0

    def _latch(self, fault: Fault) -> None:
        # A loop pauses between episodes, and the arm may be moved meanwhile. The bare stream would go on.
        if fault.kind not in ("state_timeout", "position_jump") and (
            fault.kind not in _UNASKED or self.parameters[_UNASKED[fault.kind]].any()
        ):
            super()._latch(fault)

    def _restart(self, state: State) -> None:
        self._restart_recording(state.time)
        if not self.started:
            self._bare = self._sent = state.position if state.reference is None else state.reference
            self._corrector = StreamCorrector(self._bare)
        if isinstance(self._wanted, Chunk) and not self._new:
            self._wanted = None
        self._corrector.restart()
        self._start_at(self._bare)

    def _reference(self, state: State, given: Setpoint | None) -> Setpoint:
        return Setpoint(self._bare_at(state.time), self._zero, self._zero)

    def _bare_at(self, time: float) -> Vector:
        return self._wanted.at(time) if isinstance(self._wanted, Chunk) else self.aim

    def _sent_for(self, time: float) -> Vector:
        return self._sent

    def _receive(self, state: State) -> Observation:
        if state.time > self._now:
            self._now = min(state.time, self._now + _LATE * self._period)
        return super()._receive(state)

    def _repeat(self) -> Vector:
        """With no usable state the stream goes on. If that lasts, its correction fades to the sag alone."""
        bare = self._bare_at(self._now)
        addition, self._blind = self._addition, self._blind + self._period
        if self._blind > GRADUAL and self._terms and self._wanted is not None:
            sag = self._share * within(self._terms[1].loads(bare)[0], self._limits.distance)
            addition = addition + self._period / GRADUAL * (sag - addition)
        return self._send(bare + addition, bare, self._period)

    def _send(self, command: Vector, bare: Vector, h: float) -> Vector:
        self._sent = self._within_limits(command, bare, h)
        self._bare, self._addition = bare, self._sent - bare
        return self._sent.copy()

    def _points(self, state: State) -> Vector:
        bare, h = self.observer.last.reference.position, self.observer.dt or self._period
        late, measured = h > _LATE * self._period, self._beside(bare, state)
        # A loop seldom runs at exactly its ``rate``, and one late cycle must not change what is usual.
        self._period *= min(max(h / self._period, 0.5), 2.0) ** _PERIOD_GAIN
        h = min(h, _LATE * self._period)
        addition = self._addition_for(state.time, h, bare, measured)
        addition = self._paced(addition, bare, min(h, self._period), late or self._corrector.jumped)
        command = self._send(bare + self._unless_echoed(addition, bare, measured, h), bare, h)
        self._now, self._blind, self._new = state.time, 0.0, False
        self._watch(state, self._sent)
        return command

    def _unless_echoed(self, addition: Vector, bare: Vector, measured: Vector, h: float) -> Vector:
        """A source that returns a measured position wants that joint to stand, and must feed no error back.

        One joint alone may meet its target by chance, so it counts only if that lasts.
        """
        self._measured = [measured, *self._measured[:2]]
        equal = np.abs(bare - self._measured).min(axis=0) < ROUNDING
        self._echoed = (self._echoed + h) * equal
        if not (self._share and self._terms and (echo := equal.all() | (self._echoed > GRADUAL)).any()):
            return addition
        model, terms = self._terms
        sag, friction = terms.loads(bare)
        held = sag + within(self._sent - bare - sag, friction + model.forward.tolerance())
        return np.where(echo, within(held, self._limits.distance), addition)

    def _within_limits(self, command: Vector, bare: Vector, h: float) -> Vector:
        """Of velocity and position. The bare stream may pass them, and the correction then adds nothing."""
        limits, step = self._limits, command - self._sent
        fastest = np.maximum(limits.velocity * h, np.abs(bare - self._bare))
        command = command + (within(step, fastest + 1e-12) - step)
        return np.minimum(np.maximum(command, np.minimum(limits.lower, bare)), np.maximum(limits.upper, bare))

    def _paced(self, addition: Vector, bare: Vector, h: float, abrupt: bool) -> Vector:
        """``addition``, changing slowly; not at all while the target rests; and adding to no abrupt step."""
        step, wanted = bare - self._bare, self._wanted
        previewing = isinstance(wanted, Chunk) and self.time < wanted.times[-1]
        fading = self._share < 1 if self._correcting else self._share and self.parameters["law"] == "none"
        self._rested = (
            0.0 if previewing or step.any() or (fading and wanted is not None) else self._rested + h
        )
        # A lead may shrink as fast as the stream moves, or the end of a fast chunk would be overshot.
        most = _SLEW * h * (self._rested < 2 * GRADUAL)
        change = np.minimum(
            np.maximum(addition - self._addition, np.minimum(-most, -step)), np.maximum(most, -step)
        )
        return self._addition + (within(step + change, np.abs(step)) - step if abrupt else change)

    @property
    def _correcting(self) -> bool:
        return self._model is not None and self._law.trial.passing

    def _addition_for(self, time: float, h: float, bare: Vector, measured: Vector) -> Vector:
        """What the model would add to the bare stream, within its bounds and as far as it is faded in."""
        self._share = min(max(self._share + (h if self._correcting else -h) / GRADUAL, 0.0), 1.0)
        if (model := self._law.model) and (not self._terms or self._terms[0] is not model):
            terms = Terms.of(model)
            self._terms = model, terms.less(*self._imitated) if self._imitated else terms
        if not self._terms:
            return self._zero
        terms, ahead, chunk = self._terms[1], bare, self._wanted if isinstance(self._wanted, Chunk) else None
        if chunk and not terms.imitates:
            ahead, correction = self._corrector.preview(terms, time, h, chunk, measured)
        else:
            correction = self._corrector.follow(terms, time, h, bare, self._new or bool(chunk), measured)
        self._report({"distance": self._share * np.abs(correction) > self._limits.distance})
        return self._share * (ahead - bare + within(correction, self._limits.distance))
