"""The laws of one robot. Every call into a law goes through here, so that a faulty one harms nothing."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from math import isfinite
from typing import Any

import numpy as np

from robodyn_control.arrays import Arrays, Matrix, Vector, is_finite, same
from robodyn_control.errors import ModelError, RobodynError, RobotError, StateError
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.laws.base import Law
from robodyn_control.laws.registry import describe
from robodyn_control.models import Model
from robodyn_control.parameters import Parameter
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

_FAILURES = (Exception, SystemExit)
"""A law that calls ``sys.exit`` must not end the controller."""
_CHECKPOINTS = 3
"""A fault takes a second or two to show, so a roll-back goes to the oldest of these."""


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
    """Keeps each law that has run, with checkpoints of its state.

    A ``RobodynError`` from a law's constructor, ``configure``, ``restore`` or ``set_model`` refuses what the
    user gave, and is passed on. Any other failure of the running law is kept in ``failure``.

    Args:
        tuning: The gains and parameters that the laws share.
        classes: Each law's class, by its name.
        events: Gets the messages for the user.

    Attributes:
        law: The running one.
        failure: How it has failed, if it has. Whoever answers that clears it.
    """

    def __init__(self, tuning: Tuning, classes: Mapping[str, type[Law]], events: deque[str]) -> None:
        self._tuning, self._classes, self._events = tuning, classes, events
        self._shape = (tuning.robot.joints,)
        self.name: str = tuning.parameters["law"]
        self.failure = ""
        self._laws: dict[str, Law] = {}
        self._checkpoints: dict[str, deque[Arrays]] = {}
        self._broken: dict[str, BaseException] = {}
        """Why a law could not be built or configured."""
        self._foreign: dict[str, Arrays] = {}
        """Loaded states of laws that cannot take them here. Saving keeps them."""
        self.reported: set[str] = set()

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

    @property
    def estimator(self) -> KalmanEstimator | None:
        """The running law's. A plug-in may keep something else under that name."""
        return self.law.estimator if isinstance(self.law.estimator, KalmanEstimator) else None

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
                inertia = np.array([self._checked(row) for row in found[0]]).reshape(2 * self._shape)
                return inertia, float(found[1])
        return None

    def reset(self) -> None:
        with self._guard(self.name):
            self.law.reset()

    def status(self) -> dict[str, Any]:
        with self._guard(self.name):
            return checked_status(self.law)
        return {}

    def collect_events(self) -> None:
        with self._guard(self.name):
            while self.law.events:
                self._events.append(str(self.law.events.pop(0)))

    def checkpoint(self) -> None:
        """Keep the running law's state as one to return to."""
        if (state := self.snapshot()) is not None and is_finite(state):
            self._checkpoints[self.name].append(state)
            self._foreign.pop(self.name, None)

    def commit(self, name: str = "") -> None:
        """Make a law's present state the only one to return to; by default the running law's."""
        if (name := name or self.name) in self._laws:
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
                self.commit()

    def states(self) -> dict[str, Arrays]:
        """Each law's state, or its checkpoint where the state is not finite or cannot be had."""
        states = {name: kept[0] for name, kept in self._checkpoints.items() if kept and is_finite(kept[0])}
        for name in self._laws:
            with self._guard(name):
                if is_finite(state := self._state(name)):
                    states[name] = state
        return states | self._foreign

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """After a ``RobodynError`` in here, each law whose state has changed gets it back."""
        before = self.states()
        try:
            yield
        except RobodynError:
            for name, law in self._laws.items():
                with self._guard(name):
                    # One that was built in here has only its first checkpoint.
                    if not same(self._state(name), old := before.get(name, self._checkpoints[name][0])):
                        law.restore(old)
            raise

    def restore(self, states: Mapping[str, Arrays]) -> None:
        """Take all of ``states``, or raise ``StateError`` and change nothing."""
        known, foreign = states.keys() & self._tuning.parameters.declarations["law"].choices, dict(states)
        with self.atomically():
            # The running law comes last, so that another's refusal does not disturb it.
            for name in sorted(known, key=lambda name: name == self.name):
                try:
                    law = self[name]
                    if name in self._laws:
                        law.restore(states[name])
                        del foreign[name]
                except RobodynError as cause:
                    raise StateError(str(cause)) from cause
                except _FAILURES as cause:
                    self._failed(name, cause)
        self._foreign = {name: kept for name, kept in self._foreign.items() if name not in states} | foreign
        for name in states.keys() - foreign.keys():
            self.commit(name)

    def model(self, name: str | None) -> Model | None:
        law = self[name] if name else self.law
        with self._guard(name or self.name):
            # A plug-in may keep something else under this name, such as a Pinocchio model.
            return model if isinstance(model := law.model, Model) else None
        return None

    def update_model(self, model: Model, name: str | None, tracking: Tracking | None) -> Vector | None:
        """Give a law a model. Returns the step in the torque at ``tracking``, if that law is running."""
        name = self._tuning.parameters.check({"law": name})["law"] if name else self.name
        law = self[name]
        if not law.takes_model:
            raise ModelError(f"the law {name} runs no model")
        try:
            previous = law.model
            if name != self.name or tracking is None:
                law.set_model(model)
                return None
            before = self._torque(tracking)
            law.set_model(model)
            try:
                return self._torque(tracking) - before
            except FloatingPointError:
                law.set_model(previous)
                raise ModelError("the model's torque is not finite") from None
        except RobodynError:
            raise
        except _FAILURES as cause:
            self._failed(name, cause)
            return None

    def return_to_model(self, model: Model | None) -> None:
        with self._guard(self.name):
            self.law.set_model(model)
        self.commit()

    def report(self, message: str) -> None:
        """Tell the user of a failure, once for each law. The message begins with the law's name."""
        if (name := message.partition(" ")[0]) not in self.reported:
            self.reported.add(name)
            self._events.append(message)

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
                self.report(f"{name} failed: {describe(cause)}")

    def _failed(self, name: str, cause: BaseException) -> None:
        message = f"{name} failed: {describe(cause)}"
        if name == self.name:
            self.failure = self.failure or message
        else:
            self.report(message)


def checked_status(law: Law) -> dict[str, Any]:
    """The law's status, or ``ValueError`` if it does not fit the fields of the status message."""
    report, each_joint = dict(law.status()), (law.robot.joints,)
    for key, shape in {"nodes": (), "payload": (), "viscous": each_joint, "coulomb": each_joint}.items():
        if key in report and np.asarray(report[key], float).shape != shape:
            raise ValueError(f"'{key}' in its status needs the shape {shape}")
    if not 0 <= report.get("nodes", 0) < 2**32:
        raise ValueError("'nodes' in its status is not a count")
    return report
