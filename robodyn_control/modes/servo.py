"""What the outputs share that send positions: the servo law, its judge, its limits and its files."""

import copy
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import import_module
from threading import Thread, current_thread
from time import monotonic
from typing import Any

from robodyn_control.arrays import Arrays, Mask, Vector
from robodyn_control.laws.servo.judge import Judge
from robodyn_control.laws.servo.law import BLOCK_TIMES, ServoLaw, Stretch
from robodyn_control.laws.servo.structure import ArmStructure
from robodyn_control.learning.servo.inverse_fit import BLOCK
from robodyn_control.models.servo.inverse import CONTEXT
from robodyn_control.models.servo.limits import clamp_message, default_distance, stated_limits
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.modes.learning_process import LearningProcess
from robodyn_control.modes.messages import State, Status
from robodyn_control.modes.points import PointsMode
from robodyn_control.modes.stretches import Job
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.safety.verdict import Signals, joint_list
from robodyn_control.signals import STEP
from robodyn_control.tracking import Tracking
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
_WAITING_JOBS = 60
"""If learning falls further behind than this, the oldest recordings are dropped."""


class ServoMode(PointsMode):
    """Learns what the maker's servo does to a command, and corrects commands while that model holds.

    It learns in the background, so that an arm never waits. A simulation does wait, and so is repeatable.
    """

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        furthest = {"position.max_correction": default_distance(robot.prismatic).tolist()}
        super().__init__(replace(robot, parameters=furthest | robot.parameters), parameters)
        self.robot = robot
        self._background: bool | None = None
        self._stamps = self._refuted = False
        self._law, self._judge = ServoLaw(robot, self.parameters["tip"]), Judge(robot.joints)
        self._learn_block: Callable[[ServoLaw, Stretch], None] = ServoLaw.learn_block
        self._process: LearningProcess | None = None
        """A mode that is in the loop learns there, and not in the thread itself."""
        self._other_laws: dict[str, Arrays] = {}
        self._jobs: deque[Job] = deque(maxlen=_WAITING_JOBS)
        self._thread, self._real_time, self._wall = Thread(), False, (monotonic(), 0.0)
        self._block, self._restarted, self._rollbacks = 0.0, 0.0, 0
        self._clamped: list[str] = []

    @classmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        return (*super().declarations(), *PARAMETERS)

    def connect(self, stamps: bool = False, background: bool | None = None) -> None:
        """Say what the mode drives.

        Args:
            stamps: The driver runs points at their times.
            background: The arm cannot wait for learning. By default that is taken to be so unless the
                states come at more than twice the pace of the wall's clock.
        """
        self._stamps, self._background = stamps, background

    def prepare(self) -> None:
        import_module("scipy.signal")

    def learn(self) -> None:
        """Return once all that has been recorded is learnt."""
        if self._thread.is_alive():
            self._thread.join()
        self._drain(current_thread())

    def status(self) -> Status:
        """``learnt`` has ``lag``, ``error`` and ``uncorrected_error`` once there has been motion."""
        learnt = self._law.report() | {"correcting": self._model is not None, "clamped": self._clamped}
        return replace(
            super().status(), saturated=bool(self._clamped), rollbacks=self._rollbacks, learnt=learnt
        )

    def state(self) -> dict[str, Arrays]:
        return copy.deepcopy(self._other_laws) | {"servo": self._law.state()}

    def restore(self, state: Mapping[str, Arrays]) -> None:
        law = ServoLaw(self.robot, self.parameters["tip"])
        if "servo" in state:
            law.restore(state["servo"])
        with self.lock:
            law.structure, self._law, self._judge = self._law.structure, law, Judge(self.robot.joints)
            self._other_laws = {name: dict(each) for name, each in state.items() if name != "servo"}

    @property
    def _model(self) -> ServoModel | None:
        """The model, while it may correct."""
        return self._law.model if self.parameters["law"] == "servo" and self._judge.holds else None

    def _begin(self) -> None:
        super()._begin()
        if (path := self.parameters["position.model"]) and not self._law.learner.seconds:
            self._law.start_from(path, self.robot.joint_names)

    def _configure(self) -> None:
        super()._configure()
        given = self.parameters
        if given["gear_stiffness"].any():
            self.robot.require_inertias("gear_stiffness")
        self._law = copy.copy(self._law)  # A learning process gets a law again only if it is another.
        self._law.structure = ArmStructure(self.robot, given["gear_stiffness"])
        self._limits = stated_limits(
            self.robot,
            given["position.max_correction"],
            given["limits.velocity"],
            given["limits.position_margin"],
        )

    def _restart_recording(self, time: float) -> None:
        self._block = self._restarted = time
        self._wall = monotonic(), time

    def _watch(self, state: State, command: Vector) -> None:
        """Judge a state, with the driver's command at its time.

        A driver at speed 0 may be led by hand, and its command is then not known.
        """
        if state.speed_scaling:
            self._judge.update(self._law, state.time, command, self._beside(command, state))

    def _beside(self, command: Vector, state: State) -> Vector:
        """The measured position, with each continuous joint in the same turn as ``command``."""
        return command + self.observer.nearest(state.position - command)

    def _log(self, state: State, tracking: Tracking) -> None:
        sent = self._sent_for(state.time)
        position = self._beside(sent, state)
        learnable = self._learnable and self.parameters["position.learn"] and self._on_time(state)
        self.history.append(state.time, position, tracking.applied, tracking.reference, sent, learnable)

    def _on_time(self, state: State) -> bool:
        return state.speed_scaling >= FULL_SPEED

    def _learn(self, state: State, signals: Signals) -> None:
        if due := state.time >= self._block + BLOCK_TIMES[-1]:
            self._queue(self._learn_block, self._block + BLOCK_TIMES)
            self._block += BLOCK * STEP
            self._real_time = monotonic() - self._wall[0] > (state.time - self._wall[1]) / 2
            self.history.needed_since = self._needed_since() - CONTEXT
        self._catch_up()
        if due:
            self._wall = monotonic(), state.time

    def _queue(self, learn: Callable[[ServoLaw, Stretch], None], times: Vector) -> None:
        """Copying the samples costs the loop little. All other work on them can be left to the background."""
        self._jobs.append(Job(learn, self.history.since(max(times[0], self._restarted)), times))

    def _catch_up(self) -> None:
        if not self._jobs:
            return
        if not (self._real_time if self._background is None else self._background):
            self.learn()
        elif not self._thread.is_alive():
            self._thread = Thread(target=self._drain, args=[current_thread(), self._process], name="learning")
            self._thread.start()

    def _drain(self, loop: Thread, process: LearningProcess | None = None) -> None:
        """A program whose ``loop`` has ended waits for one piece of learning at most."""
        while self._jobs and loop.is_alive():
            job, law = self._jobs.popleft(), self._law
            learnt = process.run(job, law) if process else copy.copy(job.run(law))
            self.events.extend(learnt.messages)
            # Without the lock, which a caller of ``learn`` may hold. A restored law must not be replaced.
            if self._law is law:
                self._law = learnt

    def _needed_since(self) -> float:
        """The time of the oldest state that is still to be learnt from."""
        return self._block

    def _report(self, clamped: Mapping[str, Mask]) -> None:
        """Say what holds back the command that is being sent: a limit, or the judge."""
        names, judge = [name for name, joints in clamped.items() if joints.any()], self._judge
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
