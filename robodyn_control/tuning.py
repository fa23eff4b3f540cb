"""Feedback gains and limits, derived from the robot, ``rate`` and ``delay`` unless they are given."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter, mul
from typing import Any, NamedTuple

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import RobotError
from robodyn_control.parameters import Parameter, Parameters, select
from robodyn_control.robot import Robot
from robodyn_control.scales import FAR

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
    Parameter("backoff", True, "", "Lower the gains where the loop rings, or is later than stated."),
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
LONGEST_STEP = 5
"""Periods. A longer step is a gap, and nothing is learnt across it."""


def merged(*tables: Iterable[Parameter]) -> tuple[Parameter, ...]:
    """Each name once, as the first table that has it declares it."""
    found: dict[str, Parameter] = {}
    for table in tables:
        for each in table:
            found.setdefault(each.name, each)
    return tuple(found.values())


def layered(declarations: Sequence[Parameter], robot: Robot, *layers: Mapping[str, Any]) -> Parameters:
    """The defaults, under the robot's own parameters, under ``layers``; ``delay`` defaults to one period."""
    declarations = tuple(declarations)
    layers = (select(declarations, robot.parameters), *layers)
    period = 1 / Parameters(declarations, robot.joints, *layers).get("rate", RATE.default)
    return Parameters(declarations, robot.joints, select(declarations, {"delay": period}), *layers)


class Backoff(NamedTuple):
    """The shares of the derived gains that the real loop can bear."""

    damping: Vector
    """Of each joint's K_D, for a joint that is lighter than described."""
    bandwidth: float = 1.0
    """Of every gain, for a loop that is later than ``delay`` says."""
    pace: float = 1.0
    """Of the rate of adaptation and of Lambda, for an integral that rings."""


@dataclass(frozen=True)
class Gains:
    """The feedback gains. ``Tuning`` derives them, and replaces the whole value to change one."""

    bandwidth: float
    """In rad/s."""
    damping: Vector
    """K_D."""
    slope: float
    """Lambda, so that K_P = Lambda K_D."""
    pace: float
    """1 at 1 kHz with one sample of delay. Laws scale their adaptation with it."""
    coupling: float
    """c in the further feedback -c B(q) s, which lifts modes that K_D alone leaves too slow."""
    uncoupled_share: float
    """The share of K_I that those modes bear in a controller that has no such feedback."""
    loaded_share: float
    """The share of ``INTEGRAL_GAIN`` that the slowest mode bears when a payload doubles its inertia."""
    lightness: Vector
    """The share of its described inertia that each joint is taken to have."""


def _gain(name: str) -> Any:
    return property(attrgetter(f"gains.{name}"))


class Tuning:
    """What every law shares, and only reads. The mode calls ``refresh`` after a change.

    Args:
        robot: The arm.
        parameters: Checked values, which include ``PARAMETERS``.
        closes_loop: Whether robodyn applies these gains. Otherwise a stock controller does.
    """

    bandwidth: float = _gain("bandwidth")
    damping: Vector = _gain("damping")
    slope: float = _gain("slope")
    pace: float = _gain("pace")

    def __init__(self, robot: Robot, parameters: Parameters, closes_loop: bool = True) -> None:
        self.robot, self.parameters, self.closes_loop = robot, parameters, closes_loop
        self.period: float = 1 / parameters["rate"]
        self._links = _link_inertias(robot)
        self._described_inertia: Vector = np.zeros(robot.joints)
        if len(self._links):
            self._described_inertia = typical_inertia(self._links + np.diag(robot.rotor_inertia + 1e-9))
        body, zero = robot.dynamics(), np.zeros(robot.joints)
        weights = [np.abs(body.regressor(q, zero, zero)) for q in robot.random_positions(4)]
        self.bearing = np.max(weights, axis=(0, 2)) > 1e-6
        """The joints that a weight can turn."""
        self._slowest = b"", np.inf
        self.identified = self.backoff = Backoff(np.ones(robot.joints))
        """What a law's estimate of the loop has lowered for good, and what ringing has lowered for now."""
        self.refresh()

    def refresh(self) -> None:
        """Follow the parameters and the two back-offs. Raises ``RobotError`` if a gain cannot be derived."""
        given, described = self.parameters, self.robot.effort_limit
        self.delay: float = given["delay"]
        self.lead = self.delay + self.period / 2
        """From a state to the middle of the period in which its torque acts."""
        self.latency: float = self.lead + given["velocity_filter"]
        self.inertia = given_or(given["inertia"], self._described_inertia)
        wanted = given_or(given["limits.effort"], described)
        self.effort_limit = np.minimum(wanted, given_or(described, wanted))
        """The clamp: never above the description's limit."""
        self.effort_scale = given_or(self.robot.rated_effort, wanted)
        """What each drive is built for, however low the clamp is set."""
        self.stiffness: Vector = given["gear_stiffness"]
        self.elastic = bool(self.stiffness.any())
        self._require_complete()
        self.gains = self._derive(Backoff(*map(mul, self.identified, self.backoff)))

    def backed_off(self) -> dict[str, Any]:
        """The gains by their parameters' names, if a back-off has lowered any. Otherwise it is empty."""
        if all(np.all(share == 1) for share in (*self.identified, *self.backoff)):
            return {}
        return {"bandwidth": self.bandwidth, "damping": self.damping.tolist(), "slope": self.slope}

    def _derive(self, kept: Backoff) -> Gains:
        given = self.parameters
        full = given["bandwidth"] or min(NOMINAL_BANDWIDTH, _PHASE_LAG / self.latency)
        bandwidth, lighter = kept.bandwidth * full, kept.damping < 1
        damping = kept.bandwidth * kept.damping * given_or(given["damping"], full * self.inertia)
        damping.flags.writeable = False
        slowest = self._slowest_mode(damping, kept.damping) or bandwidth * kept.damping.min()
        usable = kept.pace * bandwidth
        lacking = max(0.0, _SLOWEST_MODE * usable - slowest) * (not given["damping"].any())
        coupling, uncoupled_share = 2 * lacking, 1 - lacking / (_SLOWEST_MODE * usable)
        if lighter.any():
            if len(self._links):  # It must not give a joint back the damping that was taken from it.
                coupling = min(coupling, (damping / self._links.mean(axis=0).diagonal())[lighter].min())
            usable = min(usable, (slowest + coupling) / _SLOWEST_MODE)
        slope = (given["slope"] or full / 4) * usable / full
        pace = usable / NOMINAL_BANDWIDTH
        # A mode with K_D / B = m is stable while 1 / k > 1 / m - 1 / Lambda.
        loaded_share = 1 / max(1.0, INTEGRAL_GAIN * pace * (2 / (slowest + coupling) - 1 / slope))
        return Gains(bandwidth, damping, slope, pace, coupling, uncoupled_share, loaded_share, kept.damping)

    def _slowest_mode(self, damping: Vector, lightness: Vector) -> float:
        """The least K_D / B over all poses and directions, in rad/s; 0 with no inertias."""
        if not len(self._links):
            return 0.0
        if self._slowest[0] != (key := np.r_[damping, self.inertia].tobytes()):
            root = np.sqrt(self.inertia / self._described_inertia / damping)  # A given inertia corrects B.
            rotors = np.diag(lightness * self.robot.rotor_inertia)
            self._slowest = key, 1 / np.linalg.eigvalsh((self._links + rotors) * root * root[:, None]).max()
        return self._slowest[1]

    def _require_complete(self) -> None:
        missing = []
        if not given_or(self.parameters["damping"], self.inertia).all():
            missing.append("no inertias to derive gains from (set 'damping' or 'inertia')")
        if not self.effort_limit.all():
            missing.append("no effort limits (set 'limits.effort')")
        if missing:
            raise RobotError(
                f"{self.robot.name} has {' and '.join(missing)}; 'robodyn check ROBOT --log LOG' finds them"
                " from a log"
            )


def gear_twist(load: Matrix, stiffness: Vector) -> Matrix:
    """How far each motor must lead its link, when the gear passes ``load`` to it. Zero stiffness is rigid."""
    twist = load / np.where(stiffness > 0, stiffness, np.inf)
    return np.minimum(np.maximum(twist, -FAR), FAR)  # Only a wrong stiffness gives so much.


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
