"""The estimator that contact is judged by, for whichever law runs."""

from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Vector
from robodyn_control.controller.law_store import LawStore
from robodyn_control.errors import ModelError
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.laws.composite.rigid import estimate_from_model
from robodyn_control.laws.registry import describe
from robodyn_control.models import Mlp, Model
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning


class ContactModel:
    """A threshold needs a model's uncertainty, which only a Kalman filter gives.

    So a law that has one is judged by it. For a law that runs any other model, a filter runs here. It starts
    from that model if it is ``rigid``, and otherwise from the description. Where that has no inertias, the
    model stands in for the links.

    Args:
        tuning: The arm and its parameters.
        laws: The running one is asked for its model.

    Attributes:
        shared: Whether a law's own estimator sees every state, and so can be used. ``share`` changes it.
        unusable: Why the torque cannot be judged now; empty if it can. The mode sets it.
    """

    def __init__(self, tuning: Tuning, laws: LawStore) -> None:
        self._tuning, self._laws, self.shared = tuning, laws, True
        self._own: KalmanEstimator | None = None
        self._chosen: KalmanEstimator | None = None
        self._missing = self.unusable = ""

    @property
    def estimator(self) -> KalmanEstimator | None:
        """None while contact cannot be judged."""
        return None if self.unusable else self._chosen

    @property
    def missing(self) -> str:
        """Why there is no ``estimator``; empty if there is one."""
        return self._missing or self.unusable

    def prepare(self) -> KalmanEstimator:
        """Build the filter that runs here, which takes longer than a cycle."""
        self._own = self._own or KalmanEstimator(self._tuning.robot, self._tuning)
        return self._own

    def choose(self) -> None:
        """Follow a change of the law. A filter that runs here already keeps what it has learnt."""
        laws, source = self._laws, self._of_law()
        self._missing = ""
        if source and self.shared:
            self._chosen = source
        elif not (source or laws.law.takes_model or laws.model(None)):
            self._chosen, self._missing = None, f"the law {laws.name} has no model to judge contact by"
        elif self._chosen is not self.prepare():
            self._chosen = self._own if self._start(self.prepare()) else None
            if self._chosen is None:
                self._missing = f"the description has no inertias, and {laws.name} has no model of the links"

    def share(self, shared: bool) -> None:
        if shared != self.shared:
            self.shared = shared
            self.choose()

    def begin(self) -> None:
        """Drop what the filter here has learnt, and start again from the law."""
        self._chosen, self.unusable = None, ""
        self.choose()

    def observe(self, tracking: Tracking, learn: bool) -> None:
        """Take a cycle, unless the law does that."""
        if self._own and self.estimator is self._own:
            try:
                self._own.observe(tracking.time, tracking.q, tracking.applied, learn)
            except Exception as cause:  # It runs the user's model, and must not end the control loop.
                self.unusable = f"the filter that judges contact failed: {describe(cause)}"

    def keep(self) -> None:
        """A contact has begun. The law's estimate is from just before, so no roll-back need go further."""
        if self._of_law():
            self._laws.commit(self._laws.name)

    def _of_law(self) -> KalmanEstimator | None:
        estimator = getattr(self._laws.law, "estimator", None)
        return estimator if isinstance(estimator, KalmanEstimator) else None

    def _start(self, own: KalmanEstimator) -> bool:
        # The window may hold torques that were misread.
        own.window.clear()
        own.innovation = own.links = None
        if source := self._of_law():
            own.restore(source.state())
            return True
        robot, model = self._tuning.robot, self._laws.model(None)
        if model:
            with suppress(ModelError):
                own.start_from(estimate_from_model(robot, own.regressor, model, "the model"))
                return True
        if not robot.massless_links:
            own.start_from(own.regressor.described)
            return True
        compensated = self._tuning.parameters["gravity_compensated"]
        # A network is wrong away from its training data, by more than a contact.
        if model is None or isinstance(model, Mlp) or not (model.includes_gravity or compensated):
            return False
        own.start_from(np.zeros(own.regressor.size))
        own.links = partial(_without_friction, model, model.columns(robot.joint_names), compensated)
        return True


def _without_friction(
    model: Model, columns: NDArray[np.intp], weightless: bool, q: Vector, v: Vector, a: Vector
) -> Vector:
    """The part of the model's torque that is even in velocity, in the robot's order."""
    q, v, a = q[columns], v[columns], a[columns]
    torque = (model.torque(q, v, a) + model.torque(q, -v, a)) / 2
    return (torque - model.torque(q, 0 * v, 0 * a) if weightless else torque)[np.argsort(columns)]
