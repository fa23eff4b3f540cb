"""What the outputs share that send positions: the servo law, its judge, its limits and its files."""

import copy
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from threading import Thread
from time import monotonic
from typing import Any

from robodyn_control.arrays import Arrays, Mask, Vector
from robodyn_control.laws.servo.law import BLOCK_TIMES, ServoLaw
from robodyn_control.laws.servo.structure import ArmStructure
from robodyn_control.learning.servo.inverse_fit import BLOCK
from robodyn_control.learning.servo.recorder import Recorder, StateRows
from robodyn_control.models.servo.inverse import CONTEXT
from robodyn_control.models.servo.limits import clamp_message, default_distance, stated_limits
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.modes.messages import State, Status
from robodyn_control.modes.points import PointsMode
from robodyn_control.modes.state_file import read_states
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.safety.verdict import Signals, joint_list
from robodyn_control.signals import STEP
from robodyn_control.tuning import GEAR_STIFFNESS

PARAMETERS = (
    Parameter("law", "servo", "", "servo corrects commands; none only learns.", choices=("servo", "none")),
    Parameter(
        "position.max_correction",
        0.25,
        "rad",
        "How far the command may be from the path, once the lag is taken out; for a slide, 0.02 m.",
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

FULL_SPEED = 0.98
"""A higher share of full speed changes no correction by more than the model's own error."""
_PACE, _PACE_BLOCKS = 0.02, 4
"""A clock that stays within these seconds of the wall's for so many blocks is of an arm that cannot wait."""
_WAITING_JOBS = 60
"""If learning falls further behind than this, the oldest recordings are dropped."""


class ServoMode(PointsMode):
    """Learns what the maker's servo does to a command, and corrects commands while that model holds.

    In a simulation ``update`` learns as it goes. In real time a thread does, so that the loop never waits.
    """

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        furthest = {"position.max_correction": default_distance(robot.prismatic).tolist()}
        super().__init__(replace(robot, parameters=furthest | robot.parameters), parameters)
        self.robot = robot
        self._background = self._stamps = self._refuted = self._real_time = False
        self._law, self._recorder = self._new_law(), Recorder()
        self._other_laws: dict[str, Arrays] = {}
        self._jobs: deque[Callable[[], None]] = deque(maxlen=_WAITING_JOBS)
        self._thread, self._paces = Thread(), deque[float](maxlen=_PACE_BLOCKS)
        self._block, self._rollbacks = 0.0, 0
        self._clamped: list[str] = []

    @classmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        return (*super().declarations(), *PARAMETERS)

    def connect(self, stamps: bool = False, background: bool = False) -> None:
        """Say whether the driver runs points at their times, and whether another thread calls ``learn``."""
        self._stamps, self._background = stamps, background

    def prepare(self) -> None:
        import_module("scipy.signal")

    def learn(self) -> bool:
        """Do one waiting piece of learning, without ``lock``. Returns whether there was one."""
        if not self._jobs:
            return False
        self._jobs.popleft()()
        return True

    def status(self) -> Status:
        """``learnt`` has ``lag``, ``error`` and ``uncorrected_error`` once there has been motion."""
        learnt = self._law.report() | {"correcting": self._model is not None, "clamped": self._clamped}
        return replace(
            super().status(), saturated=bool(self._clamped), rollbacks=self._rollbacks, learnt=learnt
        )

    def state(self) -> dict[str, Arrays]:
        return copy.deepcopy(self._other_laws) | {"servo": self._law.state()}

    def restore(self, state: Mapping[str, Arrays]) -> None:
        law = self._new_law()
        if "servo" in state:
            law.restore(state["servo"])
        with self.lock:
            law.structure, self._law = self._law.structure, law
            self._other_laws = {name: dict(each) for name, each in state.items() if name != "servo"}

    def load_state(self, path: str | Path | None = None) -> None:
        """The model is fitted again from the file's motion, which the loop must not wait for."""
        self.restore(read_states(self.state_path(path), self.robot.joint_names))

    @property
    def _model(self) -> ServoModel | None:
        """The model, while it may correct."""
        return self._law.model if self.parameters["law"] == "servo" and self._law.judge.holds else None

    def _new_law(self) -> ServoLaw:
        return ServoLaw(self.robot, self.parameters["tip"], self.events.append)

    def _begin(self) -> None:
        super()._begin()
        if (path := self.parameters["position.model"]) and not self._law.learner.seconds:
            self._law.start_from(path, self.robot.joint_names)

    def _configure(self) -> None:
        super()._configure()
        given = self.parameters
        if given["gear_stiffness"].any():
            self.robot.require_inertias("gear_stiffness")
        self._law.structure = ArmStructure(self.robot, given["gear_stiffness"])
        self._limits = stated_limits(
            self.robot,
            given["position.max_correction"],
            given["limits.velocity"],
            given["limits.position_margin"],
        )

    def _restart_recording(self, time: float) -> None:
        self._recorder, self._block = Recorder(), time
        self._paces.append(monotonic() - time)

    def _watch(self, state: State, command: Vector, path: Vector, slip: float = 0.0) -> None:
        """Judge and record a state, with the driver's command at its time and the user's path.

        A driver at speed 0 may be led by hand, and its command is then not known.
        """
        position = command + self.observer.nearest(state.position - command)
        if state.speed_scaling:
            self._law.watch(state.time, command, position)
        learnable = (
            self._learnable and self.parameters["position.learn"] and state.speed_scaling >= FULL_SPEED
        )
        self._recorder.append(state.time, slip, learnable, command, position, path)

    def _learn(self, state: State, signals: Signals) -> None:
        if state.time >= self._block + BLOCK_TIMES[-1]:
            if recording := self._recorder.cut(self._block + BLOCK_TIMES[0], state.time):
                self._learn_block(recording, self._block)
            self._block += BLOCK * STEP
            self._paces.append(monotonic() - state.time)
            self._real_time |= (
                len(self._paces) == _PACE_BLOCKS and max(self._paces) - min(self._paces) < _PACE
            )
            self._recorder.forget(self._needed_since() - CONTEXT)
        self._catch_up()

    def _learn_block(self, recording: StateRows, start: float) -> None:
        self._jobs.append(partial(self._law.learn_block, recording, start))

    def _catch_up(self) -> None:
        """Learn at once in a simulation, and in a thread where the states keep pace with the wall's clock."""
        if self._background or not self._jobs or self._thread.is_alive():
            return
        if self._real_time:
            self._thread = Thread(target=self._drain, name="learning", daemon=True)
            self._thread.start()
        else:
            self._drain()

    def _drain(self) -> None:
        while self.learn():
            pass

    def _needed_since(self) -> float:
        """The time of the oldest state that is still to be learnt from."""
        return self._block

    def _report(self, clamped: Mapping[str, Mask]) -> None:
        """Say what holds back the command that is being sent: a limit, or the judge."""
        names, judge = [name for name, joints in clamped.items() if joints.any()], self._law.judge
        if names and names != self._clamped:
            self.events.append(clamp_message(self.robot.joint_names, clamped))
        refuted = self.parameters["law"] == "servo" and bool(self._law.model) and not judge.holds
        if refuted and not self._refuted and judge.refuted.any():
            self._rollbacks += 1
            self.events.append(
                f"{joint_list(self.robot, judge.refuted)}: the position is not what the servo model predicts,"
                " so the correction is taken back until it is. The arm may be in contact, its payload or"
                " servos may have changed, or the motion may be new to the model"
            )
        self._clamped, self._refuted = names, refuted
