"""The law ``nn``."""

from typing import Any

import numpy as np

from robodyn_control.arrays import Arrays, Vector
from robodyn_control.errors import ModelError, StateError
from robodyn_control.files import read_arrays
from robodyn_control.laws.base import Law
from robodyn_control.laws.nn.network import PRETRAINED, SigmoidNetwork
from robodyn_control.laws.signals import MEASURED, NetworkInputs
from robodyn_control.models.stored import Stored
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

_UPDATE_PERIOD = 0.007
"""Seconds between two updates of the weights. Their time constant, 1 / rho, is about 25 times that, so
updating in every cycle would only cost time."""


class NeuralNetwork(Law):
    """u = f(q, qd, sgn qd, qdd) + z - K_D s, with dz/dt = -gamma K_D s - rho z.

    The integral z is the torque that f lacks. Back-propagation moves f towards it at the rate rho, and z
    falls by exactly what f gains. So the loop is that of ``pid`` with k_i = gamma, whatever the weights.
    Lower ``nn.adaptation_gain`` if the arm overshoots.
    """

    name = "nn"
    parameters = (
        MEASURED,
        Parameter(
            "nn.adaptation_gain", 38.0, "1/s", "gamma at the nominal bandwidth, which scales it.", 0, 500
        ),
        Parameter("nn.learning_rate", 0.15, "", "rho over gamma; 0 freezes the weights.", 0, 1),
        Parameter(
            "nn.hidden_share", 5.0, "", "How fast hidden layers learn, beside the output layer.", 0, 100
        ),
        Parameter(
            "nn.network", "", "", "The file to start from; empty is a bundled robot's own, 'none' none."
        ),
    )

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        super().__init__(robot, tuning)
        self._source: str | None = None
        self.reset()

    def configure(self) -> None:
        given = self.tuning.parameters
        if (source := given["nn.network"].strip()) != self._source:
            self.network = self._start(source)
            self._source = source
        self.signals = NetworkInputs(self.robot, self.tuning)
        gamma = given["nn.adaptation_gain"] * self.tuning.pace
        self.gain, self.rho = gamma * self.tuning.damping, gamma * given["nn.learning_rate"]
        self.hidden_share = given["nn.hidden_share"]

    def reset(self) -> None:
        self.z = np.zeros(self.robot.joints)
        self._elapsed = 0.0

    def torque(self, tracking: Tracking) -> Vector:
        return self.network.torque(*self.signals.motion(tracking)) + self.z + self.signals.feedback(tracking)

    def adapt(self, tracking: Tracking, dt: float) -> None:
        self.z -= dt * self.gain * tracking.s
        self._elapsed += dt
        if self._elapsed >= _UPDATE_PERIOD:
            transfer = min(self.rho * self._elapsed, 1.0) * self.z
            self.network.perceptron.correct(transfer / self.network.output_scale, self.hidden_share)
            self.z -= transfer
            self._elapsed = 0.0

    def status(self) -> dict[str, Any]:
        perceptron = self.network.perceptron
        return {"layers": list(perceptron.sizes), "weights": int(perceptron.parameter_count)}

    def state(self) -> Arrays:
        return self.network.to_arrays() | {"integral": self.z.copy()}

    def restore(self, state: Arrays) -> None:
        stored = Stored(state, "the state of nn")
        try:
            self.network, self.z = (
                SigmoidNetwork.from_arrays(stored, self.robot.joints),
                stored.numbers("integral", self.robot.joints),
            )
        except ModelError as cause:
            raise StateError(str(cause)) from cause

    def _start(self, source: str) -> SigmoidNetwork:
        if source.lower() not in ("", "none"):
            return SigmoidNetwork.load(source, self.robot)
        # A shipped network includes friction, which must not count twice, and fits only the whole arm.
        if not source and self.robot.bundled and not self.tuning.parameters["friction_compensated"]:
            shipped = PRETRAINED / f"{self.robot.name}.npz"
            if shipped.exists() and read_arrays(shipped)["joint_names"].tolist() == self.robot.joint_names:
                return SigmoidNetwork.load(shipped, self.robot)
        return SigmoidNetwork.untrained(self.robot, self.tuning.effort_scale)
