"""A simulated arm as a controller meets it: encoders, late and limited torque, and brakes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pinocchio as pin
from numpy.typing import ArrayLike

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError, RobotError
from robodyn_control.parameters import Parameter, select
from robodyn_control.tuning import ARM_PARAMETERS, layered
from robodyn_sim import surroundings
from robodyn_sim.loads import default_parameters
from robodyn_sim.mechanics import ElasticArm, RigidArm

PARAMETERS = (
    *ARM_PARAMETERS,
    Parameter("plant.payload_mass", 0.0, "kg", "The load at the tip.", 0, 1e4),
    Parameter(
        "plant.payload_offset", (0.0, 0.0, 0.0), "m", "Its centre of mass in the tip's frame.", -10, 10
    ),
    Parameter("plant.payload_inertia", 0.0, "kg m^2", "About any axis through that centre.", 0, 1e4),
    Parameter("plant.viscous", 0.0, "Nm s/rad", "Viscous friction.", 0, 1e6, per_joint=True),
    Parameter("plant.coulomb", 0.0, "Nm", "Coulomb friction, which sticks.", 0, 1e6, per_joint=True),
    Parameter("plant.ripple", 0.0, "Nm", "Cogging torque, 20 periods a turn.", 0, 1e6, per_joint=True),
    Parameter("plant.rotor_inertia", 0.0, "kg m^2", "As the joint feels it.", 0, 1e6, per_joint=True),
    Parameter("plant.inertia_scale", 1.0, "", "True over described link inertia.", 0.01, 100, per_joint=True),
    Parameter(
        "plant.stiffness", 0.0, "Nm/rad", "Of the gears; 0 is rigid.", 0, 1e9, per_joint=True, live=False
    ),
    Parameter("plant.encoder_counts", 131072, "", "For each turn, or each 2 pi m; 0 is exact.", 0, 2**40),
    Parameter("plant.delay_cycles", 0, "", "From a state to its torque; 0 follows 'delay'.", 0, 1000),
    Parameter("plant.jitter_cycles", 0.0, "", "Mean of a Poisson number of further cycles.", 0, 100),
    Parameter("plant.longest_delay", 1000, "", "Most cycles that delay and jitter add up to.", 1, 1000),
    Parameter("plant.command_timeout", 0.1, "s", "Brakes close after this long with no torque.", 0.001, 1e6),
    Parameter(
        "plant.start",
        0.0,
        "rad",
        "The first pose; by default the robot's home.",
        -1e3,
        1e3,
        per_joint=True,
        live=False,
    ),
    Parameter("plant.seed", 0, "", "Of the jitter.", 0, 2**31 - 1, live=False),
    *surroundings.PARAMETERS,
)

_LONGEST_STEP = 0.001
_LONGEST_ELASTIC_STEP = 0.0005
_COGS = 20


class Plant:
    """In each cycle: ``measure``, ``command``, ``step``. The brakes are closed until a torque arrives.

    Position limits are not mechanical stops here: the arm passes through them.
    """

    def __init__(self, robot: Robot, parameters: Mapping[str, Any] | None = None) -> None:
        robot.require_inertias("a simulation")
        self.robot = robot
        defaults = default_parameters(robot) | select(PARAMETERS, robot.parameters)
        self.parameters = given = layered(PARAMETERS, robot, defaults, parameters or {})
        self.period: float = 1 / given["rate"]
        stiffness = given["plant.stiffness"]
        if stiffness.any() and not (stiffness.all() and given["plant.rotor_inertia"].all()):
            raise ParameterError("elastic joints need plant.stiffness and plant.rotor_inertia on every joint")
        self._substeps = math.ceil(
            self.period / (_LONGEST_ELASTIC_STEP if stiffness.any() else _LONGEST_STEP) - 1e-9
        )
        start, step = given["plant.start"], self.period / self._substeps
        self._arm = ElasticArm(start, step, stiffness) if stiffness.any() else RigidArm(start, step)
        self._described = robot.dynamics()
        self._surroundings = surroundings.Surroundings(robot)
        self._random = np.random.default_rng(given["plant.seed"])
        self._travelling: list[tuple[int, Vector]] = []
        self._cycle = 0
        self._arrival = -math.inf
        self._commanded: Vector = np.zeros(robot.joints)
        self.torque: Vector = self._commanded
        """What the drives gave in the last step."""
        self._configure()

    @property
    def time(self) -> float:
        return self._cycle * self.period

    @property
    def position(self) -> Vector:
        """The links' true position."""
        return self._arm.link_position

    @property
    def velocity(self) -> Vector:
        return self._arm.velocity

    @property
    def external_force(self) -> Vector:
        """The push and the wall's force on the tip, in N and the base's axes."""
        return self._surroundings.force

    @property
    def braked(self) -> bool:
        return self.time - self._arrival > self._timeout

    def measure(self) -> Vector:
        """What the encoders read."""
        position = self._arm.position
        return np.rint(position / self._count) * self._count if self._count else position.copy()

    def command(self, torque: ArrayLike) -> None:
        """Send a torque on its way. One that is not finite is dropped, as a drive would."""
        torque = np.array(torque, float)
        if torque.shape != self.torque.shape:
            raise ParameterError(f"a torque needs the shape {self.torque.shape}, not {torque.shape}")
        if math.isfinite(sum(torque.tolist())):
            late = self._delay + (int(self._random.poisson(self._jitter)) if self._jitter else 0)
            self._travelling.append((self._cycle + min(late, self._longest), torque))

    def step(self) -> None:
        """Advance one period under the newest torque to have arrived."""
        for index in reversed(range(len(self._travelling))):
            if self._travelling[index][0] <= self._cycle:
                self._commanded, self._arrival = self._travelling[index][1], self.time
                del self._travelling[: index + 1]
                break
        arm, limit = self._arm, self.robot.effort_limit
        if self.braked:
            self.torque, friction = np.zeros_like(limit), self._coulomb + 2 * limit
        else:
            torque, friction = self._commanded, self._coulomb
            if self._adds_gravity:
                torque = torque + self._described.gravity(arm.position)
            if self._adds_friction:
                torque = torque + self._viscous * arm.velocity + friction * np.tanh(arm.velocity / 0.01)
            self.torque = np.minimum(np.maximum(torque, -limit), limit)
        for _ in range(self._substeps):
            cogging = self._ripple is not None
            arm.advance(
                self.torque + self._ripple * np.sin(_COGS * arm.position) if cogging else self.torque,
                friction,
                self._surroundings.torque(self.time, arm.link_position, arm.velocity),
            )
        self._cycle += 1

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        """Change the payload, the friction, the delay or the surroundings while the arm runs."""
        self.parameters.try_out(changes, self._configure)

    def _configure(self) -> None:
        given = self.parameters
        self._count = 2 * np.pi / given["plant.encoder_counts"] if given["plant.encoder_counts"] else 0.0
        self._delay = given["plant.delay_cycles"] or max(1, round(given["delay"] / self.period))
        self._jitter, self._longest = given["plant.jitter_cycles"], given["plant.longest_delay"]
        self._timeout = max(given["plant.command_timeout"], 2 * self.period)
        self._viscous, self._coulomb = given["plant.viscous"], given["plant.coulomb"]
        self._ripple = given["plant.ripple"] if given["plant.ripple"].any() else None
        self._adds_gravity, self._adds_friction = given["gravity_compensated"], given["friction_compensated"]
        self._surroundings.configure(given, self.time)
        body = self.robot.dynamics()
        for joint, scale in enumerate(given["plant.inertia_scale"], 1):
            link = body.model.inertias[joint]
            body.model.inertias[joint] = pin.Inertia(scale * link.mass, link.lever, scale * link.inertia)
        if mass := given["plant.payload_mass"]:
            tip = body.model.frames[body.tip_frame]
            load = pin.Inertia(
                mass, given["plant.payload_offset"], given["plant.payload_inertia"] * np.eye(3)
            )
            body.model.inertias[tip.parentJoint] += tip.placement.act(load)
        rotor = given["plant.rotor_inertia"]
        if np.linalg.eigvalsh(body.inertia(self._arm.position) + np.diag(rotor))[0] <= 0:
            raise RobotError(
                f"{self.robot.name} cannot be simulated: its inertia matrix is not positive definite"
            )
        self._arm.configure(body.model, rotor, self._viscous)
