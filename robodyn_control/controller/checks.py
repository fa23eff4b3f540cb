"""The properties that the controller relies on in every law, as a test for a law's author."""

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from robodyn_control.arrays import Arrays, Vector, same
from robodyn_control.errors import LawError, RobodynError
from robodyn_control.laws.base import Law
from robodyn_control.laws.registry import LAWS, describe
from robodyn_control.laws.store import checked_status
from robodyn_control.modes.torque import TorqueMode
from robodyn_control.robot import BUNDLED, Robot, load_robot
from robodyn_control.scales import COUNT
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.tuning import Tuning, layered

_CYCLES = 120
"""Enough for each bundled law to change what it has learnt, in a fraction of a second."""


def check_law(law: type, robot: Robot | None = None, parameters: Mapping[str, Any] | None = None) -> None:
    """Put a class through the properties that every law must have. This does not register it.

    The law gets a short, made-up motion with no plant, so passing says nothing of its stability or its
    tracking: ``robodyn compare`` shows those.

    Args:
        law: The class.
        robot: The arm to try it on; by default each bundled one.
        parameters: Values by dotted name, the law's own among them.

    Raises:
        LawError: The first property that the law lacks, in one line.
        ParameterError: ``parameters`` holds an unknown name or a bad value.
    """
    LAWS.discover()
    valid = LAWS.validate(law)
    if valid.takes_model and valid.set_model is Law.set_model:
        raise LawError(f"{valid.name} sets takes_model, but has no set_model")
    for arm in [robot] if robot else map(load_robot, BUNDLED):
        check = _LawCheck(valid, arm, parameters or {})
        check.feedback_has_the_right_sign()
        learnt = check.learning_is_repeatable()
        check.status_can_be_published(learnt)
        check.state_holds_what_was_learnt(learnt)


class _LawCheck:
    """One law on one robot."""

    def __init__(self, kind: type[Law], robot: Robot, parameters: Mapping[str, Any]) -> None:
        self._kind, self._robot, self._body = kind, robot, robot.dynamics()
        declared = (*TorqueMode.declarations(), *kind.parameters)
        self._tuning = Tuning(robot, layered(declared, robot, parameters))
        self._shared = deepcopy(self._shared_values())
        self._probe = self._moving(_CYCLES)

    def feedback_has_the_right_sign(self) -> None:
        law, home, rest = self._build(), self._robot.home, np.zeros(self._robot.joints)
        for name, error in zip(self._robot.joint_names, COUNT * np.eye(len(home)), strict=True):
            ahead, behind = (
                self._torque(law, self._tracking(0.0, Setpoint(home - e, rest, rest), e, rest))
                for e in (error, -error)
            )
            self._require(
                (ahead - behind) @ error <= 0,
                f"it pushes {name} away from the reference; the error is measured minus reference",
            )

    def learning_is_repeatable(self) -> Law:
        """Returns a law that has learnt."""
        first, second = self._build(), self._build()
        self._require(
            np.array_equal(self._run(first, repeat=False), self._run(second, repeat=True)),
            "two instances give different torques for the same motion; seed any random numbers, and keep"
            " what is learnt in the instance",
        )
        return first

    def status_can_be_published(self, law: Law) -> None:
        with self._calling("status"):
            for value in checked_status(law).values():
                np.asarray(value, float)

    def state_holds_what_was_learnt(self, law: Law) -> None:
        state, fresh = self._state(law), self._build()
        saved = deepcopy(state)
        with self._calling("configure"):
            law.configure()
        self._require(same(self._state(law), saved), "configure changes what was learnt")
        if saved:
            with self._calling("restore"):
                fresh.restore(deepcopy(saved))
            self._require(same(self._state(fresh), saved), "restore does not bring back what state gave")
        self._run(law, repeat=False, first=_CYCLES)
        self._require(same(state, saved), "state gives its own arrays, and not copies of them")
        with self._calling("reset"):
            law.reset()
        self._torque(law, self._probe)

    def _build(self) -> Law:
        with self._calling("its constructor"):
            law = self._kind(self._robot, self._tuning)
        self._require(hasattr(law, "events"), "its constructor must call super().__init__(robot, tuning)")
        with self._calling("configure"):
            law.configure()
        return law

    def _run(self, law: Law, repeat: bool, first: int = 0) -> list[Vector]:
        """The torques of ``_CYCLES`` cycles. The controller may ``repeat`` a call, as for a model's step."""
        torques = []
        for cycle in range(first, first + _CYCLES):
            tracking, untouched = self._moving(cycle), self._moving(cycle)
            torques.append(self._torque(law, tracking))
            if repeat:
                self._require(
                    np.array_equal(self._torque(law, tracking), torques[-1]),
                    "torque gives another result when asked again; only adapt may learn",
                )
            with self._calling("adapt"):
                law.adapt(tracking, self._tuning.period)
            self._require(
                same(dataclasses.asdict(tracking), dataclasses.asdict(untouched)),
                "it writes into its Tracking, which the monitors read after it",
            )
        self._require(
            same(self._shared_values(), self._shared),
            "it writes into its Tuning or its Robot, which all laws share",
        )
        return torques

    def _torque(self, law: Law, tracking: Tracking) -> Vector:
        with self._calling("torque"):
            torque = np.array(law.torque(tracking), float)
        shape = (self._robot.joints,)
        self._require(torque.shape == shape, f"its torque has the shape {torque.shape}, not {shape}")
        self._require(np.isfinite(torque).all(), "its torque is not finite")
        return torque

    def _state(self, law: Law) -> Arrays:
        with self._calling("state"):
            state = {key: np.asarray(value) for key, value in law.state().items()}
        for key, array in state.items():
            storable = array.dtype.kind in "US" or (array.dtype.kind in "biuf" and np.isfinite(array).all())
            self._require(storable, f"'{key}' in its state must hold finite numbers or text")
        return state

    def _moving(self, cycle: int) -> Tracking:
        """Each joint swings at its own rate, with a small error. Halfway, learning pauses for a second."""
        time = cycle * self._tuning.period + (cycle >= _CYCLES // 2)
        rate = 2.0 + np.arange(self._robot.joints)
        lower, upper = self._robot.workspace()
        sine, cosine = (0.1 * (upper - lower) * wave(rate * time) for wave in (np.sin, np.cos))
        reference = Setpoint((lower + upper) / 2 + sine, rate * cosine, -(rate**2) * sine)
        return self._tracking(
            time, reference, COUNT * np.cos(rate * time), -COUNT * rate * np.sin(rate * time)
        )

    def _tracking(self, time: float, reference: Setpoint, error: Vector, error_rate: Vector) -> Tracking:
        q, slope = reference.position + error, self._tuning.slope
        return Tracking(
            time=time,
            reference=reference,
            q=q,
            qd=reference.velocity + error_rate,
            error=error,
            s=error_rate + slope * error,
            qd_r=reference.velocity - slope * error,
            qdd_r=reference.acceleration - slope * error_rate,
            gravity=self._body.gravity(q),
            applied=self._body.torque(*reference),
            jerk=np.zeros_like(q),
        )

    def _shared_values(self) -> dict[str, Any]:
        owners = {
            "robot": vars(self._robot),
            "tuning": vars(self._tuning),
            "parameters": self._tuning.parameters,
        }
        return {
            f"{owner}.{name}": value
            for owner, values in owners.items()
            for name, value in values.items()
            if isinstance(value, np.ndarray | float)
        }

    def _require(self, holds: object, problem: str) -> None:
        if not holds:
            raise LawError(f"{self._kind.name} on {self._robot.name}: {problem}")

    @contextmanager
    def _calling(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as cause:
            verb = "refuses:" if isinstance(cause, RobodynError) else "raises"
            raise LawError(
                f"{self._kind.name} on {self._robot.name}: {what} {verb} {describe(cause)}"
            ) from cause
