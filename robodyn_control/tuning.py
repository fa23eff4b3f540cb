"""Feedback gains and limits, derived from the robot, ``rate`` and ``delay`` unless they are given."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import RobotError
from robodyn_control.parameters import Parameter, Parameters, select
from robodyn_control.robot import Robot

RATE = Parameter("rate", 1000.0, "Hz", "How often states arrive.", 10, 20000, live=False)
DELAY = Parameter(
    "delay", 0.001, "s", "From a state to its torque taking effect; one period unless given.", 0, 0.1
)
GRAVITY_COMPENSATED = Parameter(
    "gravity_compensated", False, "", "The arm adds its gravity torque itself.", live=False
)
FRICTION_COMPENSATED = Parameter(
    "friction_compensated", False, "", "The arm adds its friction torque itself.", live=False
)
VELOCITY_FILTER = Parameter(
    "velocity_filter", 0.004, "s", "Time constant of the filter on the error's rate.", 0, 0.1
)
TIP = Parameter("tip", "", "", "The link where the error is measured; empty is the robot's own.", live=False)
VELOCITY_LIMIT = Parameter(
    "limits.velocity",
    0.0,
    "rad/s",
    "Stop above this; 0 is the description's plus a margin.",
    0,
    1e4,
    per_joint=True,
)
GEAR_STIFFNESS = Parameter(
    "gear_stiffness", 0.0, "Nm/rad", "From each encoder to its link; 0 is rigid.", 0, 1e10, per_joint=True
)
ARM_PARAMETERS = (RATE, DELAY, GRAVITY_COMPENSATED, FRICTION_COMPENSATED)
"""Facts about the arm, which the controller, the trainer and the plant share."""

PARAMETERS = (
    *ARM_PARAMETERS,
    Parameter("bandwidth", 0.0, "rad/s", "Scales every derived gain; 0 derives it from the delay.", 0, 500),
    Parameter("damping", 0.0, "Nm s/rad", "K_D; 0 is bandwidth times inertia.", 0, 1e6, per_joint=True),
    Parameter("slope", 0.0, "1/s", "Lambda, so that K_P = Lambda K_D; 0 is bandwidth / 4.", 0, 200),
    Parameter(
        "inertia", 0.0, "kg m^2", "Typical inertia; 0 takes the description's.", 0, 1e6, per_joint=True
    ),
    VELOCITY_FILTER,
    GEAR_STIFFNESS,
    Parameter("limits.effort", 0.0, "Nm", "Torque clamp; 0 takes the description's.", 0, 1e7, per_joint=True),
)

NOMINAL_BANDWIDTH = 40.0
"""Rad/s: what 1 kHz with one sample of delay allows, and below the first mode of common gears."""
INTEGRAL_GAIN = 26.0
"""1/s at that bandwidth: about the highest that stays stable on the SCARA when it is doubled."""
_PHASE_LAG = 0.22
"""Radians that the loop's latency may cost at the derived bandwidth."""
_FASTEST_MODE = 4.0
"""Coupling makes some modes faster than any joint alone; they are kept within this many bandwidths."""
_SLOWEST_MODE = 0.28
"""In bandwidths. The integral of ``pid`` makes a mode below 0.18 unstable, and a payload slows each."""
LARGEST_TWIST = 0.05
"""Radians: ten times what a gear twists under its full torque, so only a wrong stiffness reaches it."""


def merged(*tables: Iterable[Parameter]) -> tuple[Parameter, ...]:
    """Each name once, as the first table that has it declares it."""
    found: dict[str, Parameter] = {}
    for table in tables:
        for each in table:
            found.setdefault(each.name, each)
    return tuple(found.values())


class LiveParameters(Sequence[Parameter]):
    """Declarations that are collected at each use, since a law may be registered at any time."""

    def __init__(self, collect: Callable[[], tuple[Parameter, ...]]) -> None:
        self._collect = collect

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._collect())

    def __getitem__(self, index: Any) -> Any:
        return self._collect()[index]

    def __len__(self) -> int:
        return len(self._collect())

    def __add__(self, other: Iterable[Parameter]) -> tuple[Parameter, ...]:
        return (*self, *other)

    def __radd__(self, other: Iterable[Parameter]) -> tuple[Parameter, ...]:
        return (*other, *self)


def layered(declarations: Sequence[Parameter], robot: Robot, *layers: Mapping[str, Any]) -> Parameters:
    """The defaults, under the robot's own parameters, under ``layers``; ``delay`` defaults to one period."""
    declarations = tuple(declarations)
    layers = (select(declarations, robot.parameters), *layers)
    period = 1 / Parameters(declarations, robot.joints, *layers).get("rate", RATE.default)
    return Parameters(declarations, robot.joints, select(declarations, {"delay": period}), *layers)


class Tuning:
    """What every law shares. ``refresh`` follows a change of ``parameters``."""

    def __init__(self, robot: Robot, parameters: Parameters) -> None:
        self.robot = robot
        self.parameters = parameters
        self.period: float = 1 / parameters["rate"]
        self._links = _link_inertias(robot)
        self._described_inertia: Vector = np.zeros(robot.joints)
        if len(self._links):
            self._described_inertia = typical_inertia(self._links + np.diag(robot.rotor_inertia + 1e-9))
        self._slowest = b"", np.inf
        self.restore_gains()
        self.refresh()

    def restore_gains(self) -> None:
        """Undo every back-off."""
        self.backoff = np.ones(self.robot.joints)
        """The share of K_D that each joint keeps."""
        self.scale = self.slowdown = self.coupling_share = 1.0
        """The shares that are kept of the bandwidth, of the pace within it, and of ``coupling``."""

    def twist(self, load: Vector) -> Vector:
        """How far each motor must lead its link, when the gear passes ``load`` to it."""
        return np.minimum(np.maximum(self._compliance * load, -LARGEST_TWIST), LARGEST_TWIST)

    def refresh(self) -> None:
        given = self.parameters
        self.delay: float = given["delay"]
        self.lead = self.delay + self.period / 2
        """From a state to the middle of the period in which its torque acts."""
        self.latency: float = self.lead + given["velocity_filter"]
        full = given["bandwidth"] or min(NOMINAL_BANDWIDTH, _PHASE_LAG / self.latency)
        self.bandwidth: float = self.scale * full
        self.inertia = given_or(given["inertia"], self._described_inertia)
        self.damping = self.scale * self.backoff * given_or(given["damping"], full * self.inertia)
        described = self.robot.effort_limit
        wanted = given_or(given["limits.effort"], described)
        self.effort_limit = np.minimum(wanted, given_or(described, wanted))
        """The clamp: never above the description's limit."""
        self.effort_scale = given_or(self.robot.rated_effort, wanted)
        """What each drive is built for, however low the clamp is set."""
        self._require_complete()
        stiffness = given.get("gear_stiffness", np.zeros(self.robot.joints))
        self._compliance, self.elastic = (stiffness > 0) / given_or(stiffness, described + 1), stiffness.any()

        slowest, bandwidth = self._slowest_mode(), self.bandwidth * self.slowdown
        lacking = max(0.0, _SLOWEST_MODE * bandwidth - slowest) * (not given["damping"].any())
        self.coupling: float = 2 * self.coupling_share * lacking
        """c in the further feedback -c B(q) s, which lifts modes that K_D alone leaves too slow."""
        self.uncoupled_share: float = 1 - lacking / (_SLOWEST_MODE * bandwidth)
        """The share of K_I that those modes bear in a controller that has no such feedback."""
        if self.backoff.min() < 1:
            bandwidth = min(bandwidth, (slowest + self.coupling) / _SLOWEST_MODE)
        self.pace = bandwidth / NOMINAL_BANDWIDTH
        """1 at 1 kHz with one sample of delay. Laws scale their adaptation with it."""
        self.slope: float = (given["slope"] or full / 4) * bandwidth / full

    def _slowest_mode(self) -> float:
        """The least K_D / B over all poses and directions, in rad/s. A back-off suggests lighter rotors."""
        if not len(self._links):
            return self.bandwidth * self.backoff.min()
        if self._slowest[0] != (key := self.damping.tobytes()):
            root, rotors = self.damping**-0.5, np.diag(self.backoff * self.robot.rotor_inertia)
            self._slowest = key, 1 / np.linalg.eigvalsh((self._links + rotors) * root * root[:, None]).max()
        return self._slowest[1]

    def _require_complete(self) -> None:
        missing = []
        if not self.damping.all():
            missing.append("no inertias to derive gains from (set 'damping' or 'inertia')")
        if not self.effort_limit.all():
            missing.append("no effort limits (set 'limits.effort')")
        if missing:
            raise RobotError(
                f"{self.robot.name} has {' and '.join(missing)}; 'robodyn check ROBOT --log LOG' finds them"
                " from a log"
            )


def top_speed(robot: Robot) -> Vector:
    """How fast the user's motion may be: the velocity limit, or twice the assumed one of an MJCF.

    That format has no velocity limit. The assumed one paces generated motion, and most arms can exceed it.
    """
    return robot.velocity_limit * np.where(robot.velocity_stated, 1, 2 if robot.mjcf else 1)


def given_or(given: Vector, derived: Vector) -> Vector:
    """A per-joint parameter, with ``derived`` wherever it is zero."""
    return np.where(given != 0, given, derived)


def _link_inertias(robot: Robot) -> Matrix:
    """The links' inertia matrix in random poses; none for a description without masses."""
    if robot.massless_links:
        return np.empty((0, robot.joints, robot.joints))
    robot.require_inertias("deriving gains")
    body = robot.dynamics()
    return np.array([body.inertia(q).copy() for q in robot.random_positions(64)])


def typical_inertia(matrices: Matrix) -> Vector:
    """Each joint's mean over inertia matrices, lowered where a coupled mode would be too fast."""
    inertia = np.abs(matrices.mean(axis=0).diagonal())
    for _ in range(200):
        scale = inertia**-0.5
        values, vectors = np.linalg.eigh(matrices * scale * scale[:, None])
        worst = values[:, 0].argmin()
        if values[worst, 0] * _FASTEST_MODE >= 1 or values[worst, 0] <= 0:
            break
        inertia *= 1 - 0.2 * vectors[worst, :, 0] ** 2
    return inertia
