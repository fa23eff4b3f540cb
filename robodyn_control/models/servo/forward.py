"""The forward model of a position servo: the motion that a command gives.

For each joint, with the command u, the position y, and every term in rad of servo error:

    r(t) = u(t - delay), through a first-order filter, and no faster than speed
    pull = clip(r - y, +-saturation) + damping (feedforward r' - y')
    inertia y'' = pull + integral * (the integral of pull) - sag(pose) - friction

Friction is ``friction + load_share |sag|``, and holds a joint that rests. The pose is that of the commands,
a lag ago, so the joints are independent of each other.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from robodyn_control import signals
from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.models.servo.loads import PAYLOAD_COLUMNS, Loads
from robodyn_control.models.stored import Stored
from robodyn_control.robot.uncertainty import MASS_ERROR
from robodyn_control.scales import COUNT, ENDLESS, SIGMAS
from robodyn_control.signals import STEP

_POSE_REACH = 0.8
"""Rad. What is linear in the pose goes on beyond its data by their width, as far as a sine is straight."""
STRIDE = 4
"""Samples over which an arm hardly changes its pose, or a servo its error. Friction's steps in a command
move nothing in that time."""
_SLOW = 0.1
"""Rad/s at which the error is halfway from that at rest to the usual one."""
_LAG_ERROR = 0.25
"""The share of its lag by which the fastest joint may be off. The joints' inertias couple, which the model
leaves out, and a lead that is too long by this much overshoots by under a thousandth of a one-second move."""
SETTLING = 0.15
"""Seconds in which a servo's transients die away."""


class ServoDynamics(NamedTuple):
    """The symbols of the equations. Each has one value for each joint, or any shape that ends so."""

    delay: Vector
    """In s."""
    filter: Vector
    """In s."""
    speed: Vector
    """In rad/s. It is ``ENDLESS`` if the servo has shown no limit, and so is ``saturation``."""
    saturation: Vector
    """The error, in rad, at which the drive gives all that it has."""
    damping: Vector
    """In s."""
    feedforward: Vector
    """The share of the command's velocity that is fed forward."""
    inertia: Vector
    """In s^2."""
    integral: Vector
    """In 1/s; zero where there is no integrator."""
    friction: Vector
    """In rad: half the dead band."""
    load_share: Vector

    @property
    def lag(self) -> Vector:
        """Seconds by which a joint is behind a command of constant speed."""
        return self.delay + self.filter + self.damping * (1 - self.feedforward)

    @property
    def top_speed(self) -> Vector:
        """In rad/s, by the command's limit or the drive's; infinite where there is neither."""
        driven = np.maximum(self.saturation - self.friction, 0) / np.maximum(self.damping, 1e-9)
        limited = (self.speed < ENDLESS) | (self.saturation < ENDLESS)
        return np.where(limited, np.minimum(self.speed, driven), np.inf)

    def hanging(self, sag: Vector | float) -> Vector:
        """How far a resting joint stays below its command under this ``sag``. An integrator leaves none."""
        return sag * (self.integral == 0)

    def band(self, sag: Vector) -> Vector:
        """The friction under this ``sag``."""
        return self.friction + self.load_share * np.abs(sag)

    def gain(self, frequency: float) -> Vector:
        """The motion's amplitude over the command's, at ``frequency`` in rad/s, but for friction."""
        s = 1j * frequency
        loop = 1 + self.integral / s
        servo = (1 + self.feedforward * self.damping * s) / (
            self.inertia * s**2 / loop + 1 + self.damping * s
        )
        return np.abs(servo / (1 + self.filter * s))


LEAST = np.array(ServoDynamics(*np.array([0.0, 0.0, 1e-3, 1e-4, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0])))
MOST = np.array(ServoDynamics(*np.array([2.0, 2.0, ENDLESS, ENDLESS, 2.0, 1.2, 0.1, 100.0, 0.5, 0.8])))
"""The bounds of each parameter, well beyond any servo's."""


class ServoMotion:
    """The state of the equations, stepped by the implicit Euler method, with friction as a soft threshold.

    Args:
        dynamics: Of the servos.
        command: r at the start.
        position: y at the start.
        velocity: Of both.
        sag: At the start. An integrator already holds it.
    """

    def __init__(
        self, dynamics: ServoDynamics, command: Vector, position: Vector, velocity: Vector, sag: Vector
    ) -> None:
        self._dynamics, self._period = dynamics, 0.0
        self._limited, self._integrates = np.isfinite(dynamics.top_speed).any(), dynamics.integral.any()
        self.position, self.velocity = position, velocity
        self._reference: Vector = command - dynamics.filter * velocity
        self._held: Vector = (dynamics.integral > 0) * (sag + dynamics.band(sag) * np.sign(velocity))

    def step(self, delayed: Vector, sag: Vector, h: float) -> Vector:
        """The position ``h`` seconds later, when u(t - delay) has become ``delayed``."""
        if h != self._period:
            self._discretise(h)
        p, v = self._dynamics, self.velocity
        change: Vector = self._smoothing * (delayed - self._reference)
        change = within(change, self._stride) if self._limited else change
        self._reference = self._reference + change
        error = self._reference - self.position
        error = within(error - h * v, p.saturation) + h * v if self._limited else error
        drive = error + self._fed * change
        impulse = self._momentum * v + self._loop * drive + self._held - sag
        self.velocity = (impulse - within(impulse, p.band(sag))) * self._mobility
        self.position = self.position + h * self.velocity
        if self._integrates:
            self._held = self._held + self._integration * (drive - self._drag * self.velocity)
        return self.position

    def _discretise(self, h: float) -> None:
        p, self._period = self._dynamics, h
        self._smoothing, self._stride = h / (p.filter + h), h * p.speed
        self._fed, self._drag, self._integration = (
            p.feedforward * p.damping / h,
            p.damping + h,
            h * p.integral,
        )
        # A backward difference takes half a step of the damping off the inertia.
        self._momentum, self._loop = p.inertia / h + p.damping / 2, 1 + self._integration
        self._mobility = 1 / (self._momentum + self._loop * self._drag)


@dataclass(frozen=True, eq=False)
class SagBasis:
    """The columns that a joint's sag is linear in: a constant, and the weights or else every position."""

    loads: Loads | None
    pose_range: Matrix
    """(2, joints): the least and greatest position in the data."""
    lag: float
    """Seconds by which the arm's pose is behind that of its commands."""
    inertial: bool = False
    """Whether the loads include the links' inertia, which couples the joints. Else ``inertia`` has it all."""

    @property
    def times(self) -> Vector:
        """From now, of the three commands that give the pose, its velocity and its acceleration."""
        span = max(self.lag, STRIDE * STEP)
        return -span * np.arange(3) if self.inertial else np.full(3, -self.lag)

    def along(self, command: Matrix, weights: Matrix | None = None) -> Matrix:
        """The columns, on a last axis, for commands on the grid with time first; or their weighted sum."""
        rows, joints = np.arange(len(command)), command.shape[-1]
        knots = np.union1d(rows[::STRIDE], rows[-1])
        poses = {time: signals.advance(command, time)[knots].reshape(-1, joints) for time in {*self.times}}
        columns = self.of(*(poses[time] for time in self.times)).reshape(*command[knots].shape, -1)
        values = columns if weights is None else np.einsum("...c,...c", columns, weights)
        return make_interp_spline(knots, values, 1)(rows)

    def of(self, newer: Matrix, pose: Matrix, earlier: Matrix) -> Matrix:
        """(N, joints, columns) from the (N, joints) commands at ``times``."""
        one, span = np.ones((*pose.shape, 1)), max(self.lag, STRIDE * STEP)
        away = near_data(pose, self.pose_range) - (self.pose_range[0] + self.pose_range[1]) / 2
        if not self.loads:
            return np.concatenate([one, one * away[:, None]], axis=-1)
        torques = self.loads.torques(
            pose, (newer - earlier) / (2 * span), (newer - 2 * pose + earlier) / span**2
        )
        # The links' weight, their whole torque, and a payload's mass and first moments.
        chosen = [0, *[1] * self.inertial, *range(-PAYLOAD_COLUMNS, -1)]
        return np.concatenate([one, away[..., None], torques[..., chosen]], axis=-1)

    def __call__(self, pose: Matrix) -> Matrix:
        """(N, joints, columns) at rest in (N, joints) poses."""
        return self.of(pose, pose, pose)


@dataclass(frozen=True, eq=False)
class ForwardServo:
    """The fitted model of an arm's servos."""

    dynamics: ServoDynamics
    basis: SagBasis
    weights: Matrix
    """(joints, columns): the sag in rad for each unit of ``basis``."""
    error: Vector
    """Each joint's rms error in replaying the data, in rad."""
    resting_error: Vector
    """The same where the arm was slowest, and the joints' inertias did not couple."""

    def sag(self, pose: Matrix) -> Matrix:
        """How far each joint hangs below its command, but for friction and an integrator, as (N, joints)."""
        return (self.basis(pose) * self.weights).sum(axis=-1)

    @property
    def precision(self) -> Vector:
        """What each joint's error stays within in ordinary motion, on the arm that it was fitted to."""
        return SIGMAS * self.error + COUNT

    def widened(self, factor: Vector | float) -> "ForwardServo":
        """With errors that are ``factor`` times as large."""
        return replace(self, error=factor * self.error, resting_error=factor * self.resting_error)

    def tolerance(self, speed: Vector | float = 0.0, sag: Vector | float = 0.0) -> Vector:
        """How far each joint may be from its predicted position while the model holds.

        Args:
            speed: Of the fastest joint, as predicted, or as it was within the last ``SETTLING``.
            sag: At the present pose.
        """
        # A command's time is also uncertain, by a sample.
        late = _LAG_ERROR * max(self.dynamics.lag.max(), 0.0) + STEP
        hanging = MASS_ERROR * np.abs(self.dynamics.hanging(sag))
        error = self.resting_error + (self.error - self.resting_error) * speed / (speed + _SLOW)
        return SIGMAS * error + COUNT + late * speed + hanging

    def state(self) -> Arrays:
        own = {
            "weights": self.weights,
            "error": self.error,
            "resting_error": self.resting_error,
            "pose_range": self.basis.pose_range,
        }
        own |= {"pose_lag": np.array(self.basis.lag), "inertial": np.array(self.basis.inertial)}
        return self.dynamics._asdict() | own

    @classmethod
    def read(cls, stored: Stored, joints: int, loads: Loads | None) -> "ForwardServo":
        """From a ``state``. Raises ``ModelError`` if that is malformed."""
        dynamics = ServoDynamics(*(stored.numbers(name, joints) for name in ServoDynamics._fields))
        if np.any(np.less(dynamics, LEAST[:, None]) | np.greater(dynamics, MOST[:, None])):
            raise stored.refusal("its forward model has values that no servo has")
        lag, inertial = float(stored.numbers("pose_lag")), bool(stored.flags("inertial"))
        basis = SagBasis(loads, stored.numbers("pose_range", 2, joints), lag, inertial)
        weights = stored.numbers("weights", *basis(basis.pose_range).shape[1:])
        errors = (stored.numbers(name, joints, positive=True) for name in ("error", "resting_error"))
        return cls(dynamics, basis, weights, *errors)

    def replay(self, command: Matrix, first: Vector) -> Matrix:
        """The motion from rest at ``first``.

        Args:
            command: (N, joints) on the grid of ``signals``; or (N, cases, joints), for several at once.
                The model's own arrays may have such an axis of cases too.
            first: The position at the first row. The command has rested until then.

        Returns:
            The positions, in the shape of ``command``.
        """
        sag = self.basis.along(command, self.weights)
        delayed = signals.advance(command, -self.dynamics.delay)
        motion = rollout(self.dynamics, iter(delayed), iter(sag), first, 0 * first)
        return np.fromiter(motion, (float, sag.shape[1:]), len(sag))


def rollout(
    dynamics: ServoDynamics,
    delayed: Iterator[Vector],
    sag: Iterator[Vector],
    position: Vector,
    velocity: Vector,
) -> Iterator[Vector]:
    """The position in each row of the grid, under ``delayed`` commands. All broadcast to the sag's shape."""
    # NumPy is twice as fast on arrays of one shape.
    zero = 0 * (first := next(sag))
    motion = ServoMotion(
        ServoDynamics(*(zero + p for p in dynamics)), next(delayed), position, velocity, first
    )
    yield zero + position
    for command, load in zip(delayed, sag, strict=True):
        yield motion.step(command, load, STEP)


def near_data(pose: Matrix, pose_range: Matrix) -> Matrix:
    """``pose``, cut to where a fit that is linear in it still means something."""
    lowest, highest = pose_range
    reach = np.minimum(highest - lowest, _POSE_REACH)
    return np.minimum(np.maximum(pose, lowest - reach), highest + reach)


def within(values: Vector, bound: Vector | float) -> Vector:
    """``values``, cut to plus and minus ``bound``. On small arrays, ``np.clip`` takes three times as long."""
    return np.minimum(np.maximum(values, -bound), bound)
