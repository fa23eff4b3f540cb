"""The control and update laws that ``wn`` and ``wn_plus`` share."""

from abc import abstractmethod
from typing import Any

import numpy as np

from robodyn_control.arrays import Arrays, Mask, Vector
from robodyn_control.errors import StateError
from robodyn_control.laws.base import Law
from robodyn_control.laws.signals import MEASURED, NetworkInputs, direction
from robodyn_control.laws.wavelet import domain
from robodyn_control.laws.wavelet.domain import Domain, Index
from robodyn_control.laws.wavelet.network import WaveletNetwork
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.scales import JOB
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning

PARAMETERS = (
    MEASURED,
    Parameter(
        "wavelet.adaptation_gain", 34.0, "1/s", "gamma at the nominal bandwidth, which scales it.", 0, 500
    ),
    Parameter(
        "wavelet.max_nodes", 200, "", "The cap on nodes, and so on a step's cost.", 1, 5000, live=False
    ),
    Parameter("wavelet.friction", True, "", "Add sgn(qd) to the paper's v, as least squares always do."),
    Parameter("wavelet.sliding_gain", 0.1, "", "K_s over the effort limit; 0 turns the switching off.", 0, 1),
    Parameter(
        "wavelet.constant_share", 8.0, "", "How fast the constant node learns, beside a wavelet.", 0, 1e3
    ),
    *domain.PARAMETERS,
)

PERIOD = 0.11
"""Seconds between two steps of node management. It divides no round period, so no phase is favoured."""
REMOVAL_SHARE = 0.01
"""mu over theta: the removal threshold lies far below the insertion threshold, so nodes do not cycle."""
_FADE_RATE = 0.01
"""eta, in rad/s of node size. A removed node ramps to zero slowly enough for the others to take over."""
_MIN_NORM = 0.1
"""The floor of the update's normalisation. Far from every node the weights would otherwise grow huge."""
_BOUNDARY_GAIN = 0.5
"""Within its boundary layer the sliding term adds this share of K_D, which the delay still allows."""
_ACCELERATION_UNIT, _VELOCITY_UNIT = 0.15, 0.3
"""Of v, as shares of the limits. Usual motion then gives entries of about 1, like the sign and offset."""
# Adaptation gains, relative to that of the joint's own velocity or acceleration. An offset that the sign's
# weight absorbed would become a torque step at the next reversal, so the offset's own weight is fastest.
_OTHER_JOINT, _SIGN, _OFFSET = 0.05, 0.5, 3.0


class WaveletLaw(Law):
    """u = -K_D s + m(x) N(x) v + (1 - m(x)) u_sl, with x = (q, qd) and v = (qdd, qd, sgn qd, 1).

    u_sl = W_0 v - K_s sat(s / phi), where W_0, the constant part of N, is the equivalent control.
    The weights follow dW_k/dt = -gamma K_D s (psi_k v)' / |psi v|^2. Dividing makes the loop the same as
    that of ``pid`` with k_i = gamma, whatever the number of nodes. A subclass says which nodes to keep.
    """

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        super().__init__(robot, tuning)
        n = robot.joints
        self.domain = Domain(robot, tuning.parameters)
        self.network = WaveletNetwork(2 * n, n * (3 * n + 1), tuning.parameters["wavelet.max_nodes"])
        self._v_unit = np.r_[
            _ACCELERATION_UNIT * robot.acceleration_limit,
            _VELOCITY_UNIT * robot.velocity_limit,
            np.ones(n + 1),
        ]
        own = np.eye(n)
        coupled = own + _OTHER_JOINT * (1 - own)
        self._shares = np.hstack((coupled, coupled, _SIGN * own, np.full((n, 1), _OFFSET)))
        self._one, self.m = np.ones(1), 1.0
        self.reset()

    def configure(self) -> None:
        tuning, given = self.tuning, self.tuning.parameters
        self.signals = NetworkInputs(self.robot, tuning)
        self.gain = given["wavelet.adaptation_gain"] * tuning.pace * tuning.damping
        self.sliding_gain = given["wavelet.sliding_gain"] * tuning.effort_scale
        self.friction, self._constant_share = given["wavelet.friction"], given["wavelet.constant_share"]
        self._boundary_gain = _BOUNDARY_GAIN * tuning.pace * tuning.damping
        self._stiffness = np.repeat(tuning.damping * tuning.slope, len(self._v_unit))

    def reset(self) -> None:
        self._elapsed = PERIOD
        self._peak = np.zeros(self.robot.joints)
        self._warned = False

    def torque(self, tracking: Tracking) -> Vector:
        return self.compensation(tracking) + self.signals.feedback(tracking)

    def compensation(self, tracking: Tracking) -> Vector:
        """All of the torque but the feedback."""
        q, qd, qdd = self.signals.motion(tracking)
        speed = tracking.qd if self.signals.measured else qd
        self.x, self.m, self.psi, self.v = self.inputs(q, qd, qdd, direction(qd), speed)
        torque = self.psi.dot(self.network.weights).reshape(self._shares.shape).dot(self.v)
        if self.m < 1:
            self._warn()
            sliding = np.minimum(
                np.maximum(self._boundary_gain * tracking.s, -self.sliding_gain), self.sliding_gain
            )
            torque -= (1 - self.m) * sliding
        return torque

    def inputs(
        self, q: Vector, qd: Vector, qdd: Vector, sign: Vector, speed: Vector
    ) -> tuple[Vector, float, Vector, Vector]:
        """x, m(x), each node's m psi, and v. ``speed`` is the velocity in x."""
        x = np.concatenate((q, speed)) / self.domain.unit
        m, psi = self.domain.modulation(x), self.network.activations(x)
        if m < 1:
            psi[1:] *= m
        sign = sign if self.friction else (1 - m) * sign
        return x, m, psi, np.concatenate((qdd, qd, sign, self._one)) / self._v_unit

    def adapt(self, tracking: Tracking, dt: float) -> None:
        network = self.network
        self.learn(tracking, dt)
        if network.retired:
            network.fade(dt * _FADE_RATE * self._stiffness)
        np.maximum(self._peak, np.abs(tracking.error), out=self._peak)
        self._elapsed += dt
        if self._elapsed >= PERIOD:
            network.age += self._elapsed
            if self.m > 0:
                self.manage(self.domain.nearest(self.x), float(self._peak.max()))
            self._elapsed = self._peak[:] = 0.0

    def learn(self, tracking: Tracking, dt: float) -> None:
        """The paper's update of the weights, along the gradient."""
        network, psi = self.network, self.psi
        if network.retired:
            psi[network.retired] = 0
        shared = self._shares * self.v
        norm = max(psi.dot(psi) - 1 + self._constant_share, _MIN_NORM)
        psi[0] = self._constant_share
        rate = (-dt / norm) * self.gain * tracking.s / shared.dot(self.v)
        network.learn(psi, (rate[:, None] * shared).ravel())

    @abstractmethod
    def manage(self, nearest: list[Index], error: float) -> None:
        """Insert and retire nodes, given the nearest at each scale and the peak error since the last call."""

    def sizes(self) -> Vector:
        """Each node's largest weight, as the error in rad for which PD gives that torque."""
        sizes = (np.abs(self.network.weights) / self._stiffness).max(axis=1)
        sizes[0] = 0
        return sizes

    def grow(self, nearest: list[Index], large: Mask, reductions: float = 0.0) -> None:
        """Insert the first of ``nearest`` that is missing and adjacent to a ``large`` node.

        ``reductions`` is the count of threshold reductions that the new node starts with.
        """
        index = self.network.index[large]
        for wanted in nearest if len(index) else ():
            finer = wanted[0] - index[:, :1]
            apart = np.abs(np.array(wanted[1:]) - index[:, 1:] * 2.0**finer).max(axis=1)
            adjacent = (finer[:, 0] >= 0) & (finer[:, 0] <= 1) & (apart <= 1)
            if adjacent.any() and not self.network.find(wanted):
                self.network.insert(wanted, nearest[0], reductions)
                return

    def prune(self, small: Mask) -> None:
        """Retire one of the ``small`` nodes that have had time to grow."""
        small = small & (self.network.age > JOB)  # A node starts at zero, and its path may not have returned.
        small[0] = False
        if small.any() and not self.network.retired:
            self.network.retire(int(small.argmax()))

    def state(self) -> Arrays:
        return self.network.to_arrays() | {"x_unit": self.domain.unit.copy(), "v_unit": self._v_unit.copy()}

    def restore(self, state: Arrays) -> None:
        units = {"x_unit": self.domain.unit, "v_unit": self._v_unit}
        self.require(state, {name: unit.shape for name, unit in units.items()})
        unused = np.array_equal(state.get("weights", ()), np.zeros_like(self.network.weights[:1]))
        if not (unused or all(np.allclose(state[name], unit) for name, unit in units.items())):
            raise StateError(f"the state of {self.name} was learnt with other joint limits or wavelet units")
        self.network.load(state, f"the state of {self.name}")

    def status(self) -> dict[str, Any]:
        sizes = {"nodes": len(self.network), "nodes_by_scale": self.network.counts()}
        return sizes | {"weights": self.network.weights.size, "modulation": self.m}

    def _warn(self) -> None:
        if not self._warned:
            self._warned = True
            self.events.append(
                f"{self.domain.furthest(self.x)} left the domain of {self.name}, where its wavelets fade out;"
                " wavelet.lower, wavelet.upper and wavelet.speed set it"
            )
