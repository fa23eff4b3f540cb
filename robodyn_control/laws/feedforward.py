"""PID plus an inverse-dynamics model's torque at the reference."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from robodyn_control.arrays import Arrays, Vector
from robodyn_control.errors import ModelError, StateError
from robodyn_control.laws.model_file import ModelFile
from robodyn_control.laws.pid import ProportionalIntegralDerivative
from robodyn_control.models import Model
from robodyn_control.models.stored import Stored, nest
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning, given_or

PRETRAINED = Path(__file__).parents[1] / "models" / "pretrained"
DEFAULT_LIMIT = 0.8
"""Of the effort limit. The rest is left to feedback, however wrong the model is."""

FRICTION_SHARE = Parameter(
    "feedforward.friction_share",
    1.0,
    "",
    "With friction_compensated, how much of its friction the arm cancels. A model supplies the rest.",
    0,
    1,
    live=False,
)
_SHARED = (
    *ProportionalIntegralDerivative.parameters,
    FRICTION_SHARE,
    Parameter(
        "feedforward.torque_limit",
        0.0,
        "Nm",
        "The most that a model may add, in both mlp and feedforward; 0 is 80% of the effort limit.",
        0,
        1e7,
        per_joint=True,
    ),
    Parameter("feedforward.integral_share", 0.4, "", "Of PID's K_I, kept while a model runs.", 0, 1),
)


class Feedforward(ProportionalIntegralDerivative):
    """u = PID + limit(f(q_d, qd_d, qdd_d) - what is supplied elsewhere), for any model f.

    Gravity and friction each count once. Where the arm adds them itself, the model's are taken out: its
    gravity is f(q, 0, 0), and its friction is the part that is odd in velocity. Otherwise the model's
    gravity replaces the description's. With no model, or far from an MLP's training data, this is ``pid``.
    """

    name = "feedforward"
    takes_model = True
    parameters: ClassVar[tuple[Parameter, ...]] = (  # type: ignore[assignment]
        *_SHARED,
        Parameter("feedforward.model", "", "", "The model file; plain PID without one."),
    )

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        super().__init__(robot, tuning)
        self.model: Model | None = None
        self.share = 0.0
        self._file = ModelFile(f"{self.name}.model", self._shipped())
        self._saved: Arrays = {}
        self._rest = np.zeros(robot.joints)

    def torque(self, tracking: Tracking) -> Vector:
        feedback = super().torque(tracking)
        if self.model is None:
            return feedback
        # The reference at the moment when this torque acts.
        q, v, a = tracking.reference
        lead = self.tuning.lead
        q, v, a = q + lead * v, v + lead * a, a + lead * tracking.jerk
        if self._columns is None:
            torque, self.share = self._demand(self.model, q, v, a)
        else:
            torque, self.share = self._demand(
                self.model, q[self._columns], v[self._columns], a[self._columns]
            )
            torque = torque[self._rows]
        if self.model.includes_gravity:
            torque = torque - self.share * tracking.gravity
        return feedback + np.minimum(np.maximum(torque, -self.limit), self.limit)

    def adapt(self, tracking: Tracking, dt: float) -> None:
        """PID's integral of s = de/dt + Lambda e, with less of the term in e, which is its K_I.

        A model that cancels friction takes away the damping that a strong integral leans on. With less
        K_I, a slow mode also bears the full k_i.
        """
        gain = self.integral_gain + self.share * (self._full_gain - self.integral_gain)
        self.integral -= dt * gain * (tracking.s - self.share * self._relief * tracking.error)

    def _demand(self, model: Model, q: Vector, v: Vector, a: Vector) -> tuple[Vector, float]:
        """The model's torque less what the arm adds itself, faded as far as any of its terms is."""
        if not (self._drops_friction or self._drops_gravity):
            return model.trusted(q, v, a)
        half = self.tuning.parameters[FRICTION_SHARE.name] / 2
        terms = [(1 - half, v, a), (half, -v, a)] if self._drops_friction else [(1.0, v, a)]
        if self._drops_gravity:
            terms.append((-1.0, self._rest, self._rest))
        total, least = self._rest, 1.0
        for weight, velocity, acceleration in terms:
            torque, share = model.trusted(q, velocity, acceleration)
            if not share:
                return self._rest, 0.0
            total, least = total + weight / share * torque, min(least, share)
        return least * total, least

    def configure(self) -> None:
        self._file.follow(self.tuning.parameters, self.set_model)
        super().configure()
        self._relief = self.tuning.slope * (1 - self.tuning.parameters["feedforward.integral_share"])
        given = self.tuning.parameters["feedforward.torque_limit"]
        self.limit = given_or(given, DEFAULT_LIMIT * self.tuning.effort_limit)

    def _shipped(self) -> Path | None:
        return None

    def set_model(self, model: Model | None, what: str = "the model") -> None:
        """Run ``model``, whose joints may be in any order, or raise ``ModelError`` and change nothing."""
        if model is not None:
            columns = model.columns(self.robot.joint_names, what)
            model.require_deployable(what)
            self._columns = None if model.joint_names == self.robot.joint_names else columns
            self._rows = np.argsort(columns)
            self._drops_gravity = model.includes_gravity and self.tuning.parameters["gravity_compensated"]
            self._drops_friction = model.includes_friction and self.tuning.parameters["friction_compensated"]
        self._saved = {} if model is None else nest("model", model.to_arrays())
        self.model, self.share = model, self.share if model else 0.0

    def state(self) -> Arrays:
        # A model never changes, so its arrays need no copy.
        return super().state() | self._saved | self._file.state()

    def restore(self, state: Arrays) -> None:
        """A given file wins over the model in ``state``, unless that was learnt from the same content."""
        self.require(state, {"integral": self.integral.shape})
        running = self._saved and all(state.get(name) is array for name, array in self._saved.items())
        if not (self._file.supersedes(state) or running):
            stored = Stored(state, f"the saved model of {self.name}").section("model")
            try:
                self.set_model(Model.from_arrays(stored) if stored.arrays else None, stored.what)
            except ModelError as cause:
                raise StateError(str(cause)) from cause
            self.events += self._file.resume(state)
        super().restore(state)

    def status(self) -> dict[str, float]:
        return {"model_share": self.share}


class MlpFeedforward(Feedforward):
    """``feedforward`` with the 100-100 ReLU network, which the trainer keeps improving.

    A bundled robot starts from a network trained on its unloaded arm, and any other from plain PID.
    """

    name = "mlp"
    parameters = (
        *_SHARED,
        Parameter(
            "mlp.model", "", "", "The file to start from; empty is a bundled robot's own, 'none' none."
        ),
    )

    def _shipped(self) -> Path | None:
        path = PRETRAINED / f"{self.robot.name}.npz"
        return path if self.robot.bundled and path.exists() else None
