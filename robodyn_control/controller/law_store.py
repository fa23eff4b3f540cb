"""The laws of one robot. Every call into a law goes through here, so that a faulty one harms nothing."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from math import isfinite
from typing import Any

import numpy as np

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.controller.rollback import ModelTrial
from robodyn_control.controller.state_file import is_finite
from robodyn_control.controller.supervisor import Supervisor
from robodyn_control.errors import ModelError, RobodynError, RobotError, StateError
from robodyn_control.laws import LAWS, Law
from robodyn_control.laws.registry import describe
from robodyn_control.models import Model
from robodyn_control.parameters import Parameter
from robodyn_control.safety.monitors import WINDOW, Fault
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

_FAILURES = (Exception, SystemExit)
"""A law that calls ``sys.exit`` must not end the controller."""
_CHECKPOINTS = 3
"""A fault takes a second or two to show, so a roll-back goes to the oldest of these."""
_WINDOWS_PER_CHECKPOINT = 4
"""One second. Copying a state in every window would cost more than a roll-back loses."""
_TRAINED_BY_DEFAULT = "mlp"
"""It learns while a law with no model runs, so that it is ready when the user changes to it."""


def law_parameters(default: str, laws: Mapping[str, type[Law]]) -> tuple[Parameter, ...]:
    """The parameter ``law``, which chooses among ``laws``, and those that they declare."""
    declared = {each.name: each for law in laws.values() for each in law.parameters}
    return Parameter("law", default, "", "The control law.", choices=tuple(laws)), *declared.values()


class _Unbuilt(Law):
    """Stands in for a law whose constructor failed."""

    feeds_forward = True
    """So that feed-forward mode also asks for its torque, and finds the fault."""

    def torque(self, tracking: Tracking) -> Vector:
        raise NotImplementedError

    def adapt(self, tracking: Tracking, dt: float) -> None:
        pass


class LawStore:
    """Keeps each law that has run, with checkpoints of its state, and takes back a model that does harm.

    A ``RobodynError`` from a law's constructor, ``configure``, ``restore`` or ``set_model`` refuses what the
    user gave, and is passed on. Any other failure of the running law is the fault ``law_error``.

    Args:
        tuning: The gains and parameters that the laws share.
        supervisor: Gets the faults and messages.
        blend: Called when the running law's torque may have changed by a step.
        classes: Each law's class, by its name.
    """

    def __init__(
        self,
        tuning: Tuning,
        supervisor: Supervisor,
        blend: Callable[[], None],
        classes: Mapping[str, type[Law]] = LAWS,
    ) -> None:
        self._classes = classes
        self._tuning, self._supervisor, self._blend = tuning, supervisor, blend
        self._shape = (tuning.robot.joints,)
        self.name: str = tuning.parameters["law"]
        self.rollbacks = self._windows = 0
        self._laws: dict[str, Law] = {}
        self._checkpoints: dict[str, deque[Arrays]] = {}
        self._broken: dict[str, BaseException] = {}
        """Why a law could not be built or configured."""
        self._foreign: dict[str, Arrays] = {}
        """Loaded states of laws that cannot take them here. Saving keeps them."""
        self._reported: set[str] = set()
        self._trial = ModelTrial(WINDOW)
        self._previous_model: Model | None = None

    def __getitem__(self, name: str) -> Law:
        if name not in self._laws:
            robot = self._tuning.robot
            law: Law = type(name, (_Unbuilt,), {"name": name})(robot, self._tuning)
            with self._preparing(name):
                built = self._classes[name](robot, self._tuning)
                built.configure()
                law = self._laws[name] = built
                self._checkpoints[name] = deque(maxlen=_CHECKPOINTS)
                self._checkpoints[name].append(self._state(name))
            return law
        return self._laws[name]

    def configure(self) -> None:
        """Follow a change of the parameters, ``law`` included."""
        for name, law in self._laws.items():
            with self._preparing(name):
                law.configure()
        self.law = self[self._tuning.parameters["law"]]
        self.name = self._tuning.parameters["law"]

    def prepare(self) -> None:
        """Build every law that this robot can have."""
        for name in self._tuning.parameters.declarations["law"].choices:
            try:
                with suppress(RobotError):
                    self[name]
            except RobodynError as cause:
                self._failed(name, cause)

    def torque(self, tracking: Tracking) -> Vector | None:
        """The running law's torque, or None if it fails."""
        try:
            return self._torque(tracking)
        except _FAILURES as cause:
            self._failed(self.name, cause)
            return None

    def adapt(self, tracking: Tracking, dt: float, learn: bool = True) -> None:
        try:
            (self.law.adapt if learn else self.law.pause)(tracking, dt)
        except _FAILURES as cause:
            self._failed(self.name, cause)

    def link_torque(self) -> Vector | None:
        try:
            torque = self.law.link_torque()
            return None if torque is None else self._checked(torque)
        except _FAILURES as cause:
            self._failed(self.name, cause)
            return None

    def identify(self, position: Vector) -> tuple[Matrix, float] | None:
        with self._guard(self.name):
            if (found := self.law.identify(position)) is not None:
                return np.array([self._checked(row) for row in found[0]]).reshape(2 * self._shape), float(
                    found[1]
                )
        return None

    def reset(self) -> None:
        with self._guard(self.name):
            self.law.reset()

    def restart(self) -> None:
        """What comes now cannot be compared with what came before."""
        self._windows = 0
        self._trial.end()

    def status(self) -> dict[str, Any]:
        with self._guard(self.name):
            report = dict(self.law.status())
            # The status message has a field of fixed type for each of these.
            shapes = {"nodes": (), "payload": (), "viscous": self._shape, "coulomb": self._shape}
            for key, shape in shapes.items():
                if key in report and np.asarray(report[key], float).shape != shape:
                    raise ValueError(f"'{key}' in its status needs the shape {shape}")
            if not 0 <= report.get("nodes", 0) < 2**32:
                raise ValueError("'nodes' in its status is not a count")
            return report
        return {}

    def review(self, s: Matrix) -> bool:
        """Judge one window by its filtered errors. Returns whether a checkpoint was taken."""
        supervisor, tuning = self._supervisor, self._tuning
        with self._guard(self.name):
            while self.law.events:
                supervisor.events.append(str(self.law.events.pop(0)))
        feedback = np.sqrt(np.square(s).mean(axis=0)) * tuning.damping / tuning.effort_scale
        if self._trial.failed(feedback.max()):
            self._reject_model()
        self._windows += 1
        if supervisor.fault or not supervisor.settled or self._windows % _WINDOWS_PER_CHECKPOINT:
            return False
        with self._guard(self.name):
            if is_finite(state := self._state(self.name)):
                self._checkpoints[self.name].append(state)
                self._foreign.pop(self.name, None)
        return True

    def commit(self, name: str) -> None:
        """Make the law's present state the only one to return to."""
        if name in self._laws:
            with self._guard(name):
                self._checkpoints[name] = deque([self._state(name)], maxlen=_CHECKPOINTS)

    def roll_back(self) -> None:
        """Return the running law to its oldest checkpoint."""
        if checkpoints := self._checkpoints.get(self.name):
            self.return_to(checkpoints[0])

    def snapshot(self) -> Arrays | None:
        """The running law's state, for ``return_to``."""
        with self._guard(self.name):
            return self._state(self.name)
        return None

    def return_to(self, state: Arrays | None) -> None:
        if state is not None:
            with self._guard(self.name):
                self.law.restore(state)
                self.commit(self.name)

    def undo(self) -> None:
        """After a fault: roll back, and take back a model that was still being judged."""
        self.roll_back()
        if self._trial.running:
            self._trial.end()
            self._reject_model()

    def states(self) -> dict[str, Arrays]:
        """Each law's state, or its checkpoint where the state is not finite or cannot be had."""
        states = {name: kept[0] for name, kept in self._checkpoints.items() if kept and is_finite(kept[0])}
        for name in self._laws:
            with self._guard(name):
                if is_finite(state := self._state(name)):
                    states[name] = state
        return states | self._foreign

    def restore(self, states: Mapping[str, Arrays]) -> None:
        """Take all of ``states``, or raise ``StateError`` and change nothing."""
        before, foreign = {}, dict(states)
        for name in states.keys() & self._tuning.parameters.declarations["law"].choices:
            try:
                law = self[name]
                if name in self._laws:
                    before[name] = self._state(name)
                    law.restore(states[name])
                    del foreign[name]
            except RobodynError as cause:
                for other, state in before.items():
                    with self._guard(other):
                        self._laws[other].restore(state)
                raise StateError(str(cause)) from cause
            except _FAILURES as cause:
                self._failed(name, cause)
        self._foreign = {name: kept for name, kept in self._foreign.items() if name not in states} | foreign
        for name in states.keys() - foreign.keys():
            self.commit(name)
        self._trial.end()
        self._blend()

    def trained_law(self) -> str:
        return self.name if self.law.takes_model else _TRAINED_BY_DEFAULT

    def model(self, name: str | None) -> Model | None:
        law = self[name] if name else self.law
        with self._guard(name or self.name):
            # A plug-in may keep something else under this name, such as a Pinocchio model.
            return model if isinstance(model := law.model, Model) else None
        return None

    def update_model(self, model: Model, name: str | None, tracking: Tracking) -> Vector | None:
        """Give a law a model. Returns the step in the torque at ``tracking``, if that law is running."""
        name = self._tuning.parameters.check({"law": name})["law"] if name else self.name
        law = self[name]
        if not law.takes_model:
            raise ModelError(f"the law {name} runs no model")
        try:
            previous = law.model
            if name != self.name or self._supervisor.fault:
                law.set_model(model)
                return None
            before = self._torque(tracking)
            law.set_model(model)
            try:
                step = self._torque(tracking) - before
            except FloatingPointError:
                law.set_model(previous)
                raise ModelError("the model's torque is not finite") from None
        except RobodynError:
            raise
        except _FAILURES as cause:
            self._failed(name, cause)
            return None
        if not self._trial.running:
            self._previous_model = previous
        self._trial.begin()
        return step

    def _reject_model(self) -> None:
        with self._guard(self.name):
            self.law.set_model(self._previous_model)
        self.commit(self.name)
        self.rollbacks += 1
        self._blend()
        self._supervisor.events.append("a model update made tracking worse, and was rolled back")

    def _torque(self, tracking: Tracking) -> Vector:
        if self.name in self._broken:
            raise self._broken[self.name].with_traceback(None)
        return self._checked(self.law.torque(tracking))

    def _checked(self, torque: Vector) -> Vector:
        torque = np.asarray(torque, float)
        if torque.shape != self._shape:
            raise ValueError(f"its torque has the shape {torque.shape}, not {self._shape}")
        if not isfinite(torque.dot(torque)):
            raise FloatingPointError("its torque is not finite")
        return torque

    def _state(self, name: str) -> Arrays:
        state = {str(key): np.asarray(value) for key, value in self._laws[name].state().items()}
        if any(array.dtype.hasobject for array in state.values()):
            raise TypeError("its state must hold only arrays of numbers or text")
        return state

    @contextmanager
    def _guard(self, name: str) -> Iterator[None]:
        try:
            yield
        except _FAILURES as cause:
            self._failed(name, cause)

    @contextmanager
    def _preparing(self, name: str) -> Iterator[None]:
        """A failure in here becomes a fault whenever the law is asked for a torque."""
        self._broken.pop(name, None)
        try:
            yield
        except RobodynError:
            raise
        except _FAILURES as cause:
            self._broken[name] = cause
            if name != self._tuning.parameters["law"]:
                self._report(name, cause)

    def _failed(self, name: str, cause: BaseException) -> None:
        if name == self.name and self._supervisor.fault is None:
            self._reported.add(name)
            self._supervisor.latch(Fault("law_error", f"{name} failed: {describe(cause)}", False))
        else:
            self._report(name, cause)

    def _report(self, name: str, cause: BaseException) -> None:
        if name not in self._reported:
            self._reported.add(name)
            self._supervisor.events.append(f"{name} failed: {describe(cause)}")
