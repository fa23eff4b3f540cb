"""What the two modes share that run a torque law: its checkpoints, its models, and contact."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from robodyn_control import tuning
from robodyn_control.arrays import Arrays, Vector
from robodyn_control.errors import ModelError
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.laws import DEFAULT_LAW, LAWS, TRAINED_BY_DEFAULT, Law
from robodyn_control.laws.composite.rigid import start_from_any
from robodyn_control.laws.registry import describe
from robodyn_control.laws.store import LawStore, law_parameters
from robodyn_control.learning.trial import Trial
from robodyn_control.models import Model
from robodyn_control.modes.cycle import Mode
from robodyn_control.modes.messages import State, Status
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.safety import contact
from robodyn_control.safety.verdict import Fault, Monitor, Signals, Verdict
from robodyn_control.scales import JOB
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

PARAMETERS = (
    Parameter(
        "limits.torque_rate", 0.0, "Nm/s", "Clamp on the torque's change; 0 is off.", 0, 1e9, per_joint=True
    ),
    Parameter("blend_time", 0.5, "s", "How long a new law, gain or model takes to fade in.", 0.001, 10),
)

WINDOW = 0.25
"""Seconds over which slow effects are judged: three periods of the slowest oscillation of a loop."""
_WINDOWS_PER_CHECKPOINT = 4
"""One second. Copying a state in every window would cost more than a roll-back loses."""
_TRIED = 3.0
"""Seconds in which a new model is compared with the last job: its blend, and a move."""
_HARDER_MOVE = 2.5
"""By this much a faster move than any before can raise the feedback by itself."""
NEGLIGIBLE = 0.005
"""Of the effort limit: encoder noise alone causes this much feedback."""


class LawMode(Mode):
    """Keeps the laws in ``laws``, and returns the running one to a good state when something goes wrong."""

    tuning: Tuning
    closes_loop: ClassVar[bool]

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        super().__init__(robot, parameters)
        self.tuning = Tuning(robot, self.parameters, self.closes_loop)
        self.laws = LawStore(self.tuning, self.law_classes(), self.events)
        self._estimator: KalmanEstimator | None = None
        """What contact is judged by: the law's own filter, or else ``_spare``."""
        self._spare: KalmanEstimator | None = None
        self._blind = ""
        self._rollbacks = 0
        self._efforts: deque[float] = deque(maxlen=round(JOB / WINDOW))
        """The feedback of each window, as a share of the effort limit."""
        self._trial: Trial | None = None
        """That of a new model, against ``_previous_model``, until ``_trial_end``."""
        self._previous_model: Model | None = None
        self._window: list[Signals] = []
        self._window_end, self._windows = math.inf, 0

    @classmethod
    def law_classes(cls) -> Mapping[str, type[Law]]:
        """The laws that this mode can run, by name."""
        return LAWS

    @classmethod
    def declarations(cls) -> tuple[Parameter, ...]:
        law, *own = law_parameters(DEFAULT_LAW, cls.law_classes())
        return tuning.merged(
            [law], tuning.PARAMETERS, super().declarations(), PARAMETERS, contact.PARAMETERS, own
        )

    @property
    def law(self) -> Law:
        """The running law."""
        return self.laws.law

    def status(self) -> Status:
        learnt, (estimator, blind) = self.laws.status(), self._judge()
        self._check_law()
        status = replace(
            super().status(), rollbacks=self._rollbacks, learnt=learnt, contact_unavailable=blind
        )
        if estimator is None:
            return status
        force, torque = estimator.external()
        threshold = contact.least_seen(estimator, self.parameters["contact.threshold"])
        pushed = self.supervisor.verdict.contact
        return replace(
            status, contact=pushed, external_force=force, external_torque=torque, contact_threshold=threshold
        )

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        before = self.laws.name
        with self.laws.atomically():
            super().set_parameters(changes)
        if self.laws.name != before:
            self._forget_windows()
            self.laws.reset()
        self._blend()

    def state(self) -> dict[str, Arrays]:
        return self.laws.states()

    def restore(self, state: Mapping[str, Arrays]) -> None:
        with self.lock:
            self.laws.restore(state)
            self._trial = None
            self._choose_estimator(afresh=True)
            self._blend()

    def prepare(self) -> None:
        """Build every law now, so that no later change of law delays a cycle."""
        self.laws.prepare()
        self._spare_estimator()

    def trained_law(self) -> str:
        return self.laws.name if self.law.takes_model else TRAINED_BY_DEFAULT

    def model(self, law: str | None = None) -> Model | None:
        return self.laws.model(law)

    def update_model(self, model: Model, law: str | None = None) -> None:
        # It was learnt from the seconds that led to the fault, and could not be judged now.
        if self._fault:
            raise ModelError("the controller has a fault")
        self._take_model(model, law)

    @abstractmethod
    def _blend(self, step: Vector | None = None) -> None:
        """The law's torque has changed, by ``step`` if that is known. Fade the change in."""

    def _probe(self) -> Tracking:
        """Where a new model is compared with the running one."""
        return self.observer.last

    def _take_model(self, model: Model, law: str | None) -> None:
        previous = self.laws.model(None) if self.law.takes_model else None
        if (step := self.laws.update_model(model, law, None if self._fault else self._probe())) is not None:
            if not self._trial:  # An update during a trial extends it, and is held to the same bar.
                self._trial, self._previous_model = Trial(), previous
                self._bar = _HARDER_MOVE * max(self._efforts, default=1.0)
            self._trial_end = self.time + _TRIED
            self._blend(step)
        self._choose_estimator()

    def _configure(self) -> None:
        self.tuning.refresh()
        self.laws.configure()
        self._choose_estimator()
        super()._configure()

    def _forget_windows(self) -> None:
        """What comes now cannot be compared with what came before."""
        self._window, self._window_end, self._windows = [], self.time + WINDOW, 0
        self._trial = None

    def _react(self, verdict: Verdict, before: Verdict) -> None:
        if verdict.backoff:
            self.tuning.backoff = verdict.backoff
            self._configure()
        if verdict.contact and not before.contact and self.laws.estimator:
            self.laws.commit()  # Its estimate is from just before, so no roll-back goes further.
        super()._react(verdict, before)
        if self._fault:
            return
        if verdict.held and not before.held:
            self.events.append("the arm is held or saturated; learning pauses")
        # A torque that the model explains is the arm's own, as when a joint sticks or a load saturates it.
        blind = self._judge()[0] is None
        pressed, was_pressed = (each.held and (blind or each.contact) for each in (verdict, before))
        if verdict.ended or (pressed and not was_pressed):
            self.laws.roll_back()
            self._blend()

    def _fall_back(self, fault: Fault, first: bool) -> None:
        if first:
            self.laws.roll_back()
            if self._trial:
                self._reject_model()

    def _check_law(self) -> None:
        if message := self.laws.failure:
            self.laws.failure = ""
            if self._fault:
                self.laws.report(message)
            else:
                self._latch(Fault("law_error", message, False))
                self.laws.reported.add(self.laws.name)
                self.laws.failure = ""

    def _learn(self, state: State, signals: Signals) -> None:
        if not self._window or state.time >= self._window[-1].tracking.time + Monitor.period:
            self._window.append(signals)
        if state.time >= self._window_end:
            window, self._window, self._window_end = self._window, [], state.time + WINDOW
            self._review(window)
        if self.laws.failure:
            self._check_law()

    def _review(self, window: list[Signals]) -> None:
        """Judge a new model by one window, and now and then keep a checkpoint."""
        self.laws.collect_events()
        feedback = np.sqrt(np.square([each.tracking.s for each in window]).mean(axis=0)) * self.tuning.damping
        effort = float((feedback / self.tuning.effort_scale).max())
        if self._trial:
            self._trial = trial = self._trial.after(effort, self._bar, NEGLIGIBLE)
            if not trial.passing:
                self._reject_model()
            elif self.time > self._trial_end and not trial.streak:
                self._trial = None
        if not (self._trial and self._trial.streak):
            self._efforts.append(effort)
        if self._estimator is None:  # A plug-in may have got a model since.
            self._choose_estimator()
        self._windows += 1
        if not (self._fault or self._windows % _WINDOWS_PER_CHECKPOINT) and self.supervisor.verdict.settled:
            self._checkpoint()

    def _checkpoint(self) -> None:
        self.laws.checkpoint()

    def _reject_model(self) -> None:
        self._trial = None
        self.laws.return_to_model(self._previous_model)
        self._rollbacks += 1
        self._blend()
        self.events.append("a model update made tracking worse, and was rolled back")

    def _judge(self) -> tuple[KalmanEstimator | None, str]:
        """The estimator that contact is judged by; or None, and why."""
        return None if self._blind else self._estimator, self._blind

    def _spare_estimator(self) -> KalmanEstimator:
        """Building it takes longer than a cycle."""
        self._spare = self._spare or KalmanEstimator(self.robot, self.tuning)
        return self._spare

    def _choose_estimator(self, afresh: bool = False) -> None:
        """A threshold needs a model's uncertainty, which only a Kalman filter gives. So for a law that runs
        another model, one runs here. It keeps what it has learnt, unless it starts ``afresh``.
        """
        laws, name = self.laws, self.laws.name
        if laws.estimator:
            self._estimator, self._blind = laws.estimator, ""
        elif not (self.law.takes_model or laws.model(None)):
            self._estimator, self._blind = None, f"the law {name} has no model to judge contact by"
        elif afresh or self._estimator is not self._spare_estimator():
            self._estimator, self._blind = self._spare_estimator(), ""
            if not start_from_any(self._estimator, self.tuning, laws.model(None)):
                self._estimator = None
                self._blind = f"the description has no inertias, and {name} has no model of the links"

    def _feed_spare(self, tracking: Tracking, learn: bool) -> None:
        if self._spare and self._estimator is self._spare and not self._blind:
            try:
                self._spare.observe(tracking, learn)
            except Exception as cause:  # It runs the user's model, and must not end the control loop.
                self._blind = f"the filter that judges contact failed: {describe(cause)}"
