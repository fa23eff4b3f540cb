"""A simulated arm as a controller meets it: encoders, late and limited torque, brakes, and a servo."""

import math
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError
from robodyn_control.parameters import select
from robodyn_control.tuning import layered
from robodyn_sim.plant.defaults import default_parameters
from robodyn_sim.plant.engine import ElasticGears, Engine, FreeLinks, RigidEngine
from robodyn_sim.plant.parameters import PARAMETERS
from robodyn_sim.plant.servos import KINDS, Servo
from robodyn_sim.plant.surroundings import Surroundings
from robodyn_sim.plant.torque_sensor import TorqueSensor
from robodyn_sim.plant.twin import TwinEngine, is_twin, twin_defaults

_COMPENSATED_SPEED = 0.01
"""In rad/s. A drive that compensates friction fades it in over this, or it would chatter at rest."""


class Plant:
    """In each cycle: ``measure``, then ``command`` or ``command_position``, then ``step``.

    The brakes are closed until a command arrives. A URDF's position limits are not mechanical stops here:
    the arm passes through them.

    Args:
        robot: The arm as it is described.
        parameters: Values for ``PARAMETERS``: how the true arm differs from that.

    Raises:
        ParameterError: For a bad value, or one that the engine lacks.
        RobotError: If the description has no usable inertias.
    """

    def __init__(self, robot: Robot, parameters: Mapping[str, Any] | None = None) -> None:
        self.robot, usual = robot, default_parameters(robot, parameters)
        defaults = usual | select(PARAMETERS, twin_defaults(robot, parameters or {}) | robot.parameters)
        self.parameters = given = layered(PARAMETERS, robot, defaults, parameters or {})
        self.period: float = 1 / given["rate"]
        self.engine = _engine(robot, given, self.period, usual)
        self._substeps = round(self.period / self.engine.step)
        self._encoded = self.engine.links if given["plant.encoder_side"] == "link" else self.engine
        self._described = robot.dynamics()
        self._surroundings = Surroundings(robot)
        self._sensor = TorqueSensor(robot, self.period, given["plant.seed"], self.engine.position)
        self._random = np.random.default_rng(given["plant.seed"])
        self._travelling: list[tuple[int, Vector, bool]] = []
        """Commands on their way: the cycle of arrival, the values, and whether they are positions."""
        self._servo: Servo | None = None
        self._own_servo = given["plant.servo"] not in KINDS and self.engine.has_servo
        if given["plant.servo"] == "actuators" and not self._own_servo:
            raise ParameterError(
                "plant.servo=actuators needs plant.engine=mujoco, rigid gears, and an MJCF file with a"
                " position actuator on every joint"
            )
        self._positioned = False
        """Whether the last command to arrive was a position."""
        self._cycle = 0
        self._arrival = -math.inf
        self._no_torque: Vector = np.zeros(robot.joints)
        self._commanded: Vector = self._no_torque
        self._current: Vector = self._no_torque
        self.torque: Vector = self._no_torque
        """What the drives gave in the last step, by their own account: current times nominal constant."""
        self._configure()

    @property
    def time(self) -> float:
        """Simulated seconds since the start."""
        return self._cycle * self.period

    @property
    def position(self) -> Vector:
        """The links' true position."""
        return self.engine.links.position

    @property
    def velocity(self) -> Vector:
        """The true velocity, on the encoders' side of the gears."""
        return self._encoded.velocity

    @property
    def external_force(self) -> Vector:
        """The push and the wall's force on the tip, in N and the base's axes."""
        return self._surroundings.force

    @property
    def braked(self) -> bool:
        """Whether no torque has come for ``plant.command_timeout``. A servo holds its last target."""
        return not self._positioned and self.time - self._arrival > self._timeout

    def measure(self) -> Vector:
        """What the encoders read."""
        position = self._encoded.position
        return np.rint(position / self._count) * self._count if self._count else position.copy()

    def measure_torque(self) -> Vector:
        """What the arm reports of ``torque``, with the faults that ``plant.reading_*`` give it."""
        return self._sensor.read()

    def command(self, torque: ArrayLike) -> None:
        """Send a torque on its way. One that is not finite is dropped, as a drive would.

        Args:
            torque: One for each joint.

        Raises:
            ParameterError: If it has another shape.
        """
        self._send(torque, False)

    def command_position(self, position: ArrayLike) -> None:
        """Send a target to ``plant.servo``, as late as a torque would be. The servo runs until one comes.

        Args:
            position: One for each joint. A target that is not finite is dropped.

        Raises:
            ParameterError: If it has another shape.
        """
        self._send(position, True)

    def step(self) -> None:
        """Advance one period under the newest command to have arrived."""
        self._receive()
        engine, servo, braked, time = self.engine, self._servo, self.braked, self.time
        actuated = self._positioned and not servo
        if actuated and self._adds_gravity:
            demand = self._described.gravity(engine.position)
        elif braked or self._positioned:
            demand = self._no_torque
        else:
            demand = self._clamped(self._compensated(self._commanded))
        given = []
        for _ in range(self._substeps):
            if servo:
                demand = self._clamped(servo.torque(self.measure(), engine.velocity))
            given.append(torque := self._lagged(demand))
            if self._torque_scale is not None:
                torque = self._torque_scale * torque
            if self._ripple is not None:
                torque = torque + self._ripple * np.sin(self._cogs * engine.position)
            external = self._surroundings.torque(time, engine.links.position, engine.links.velocity)
            engine.advance(torque, self._friction(braked), external, braked)
            if actuated:
                given[-1] = given[-1] + engine.servo_torque
        self.torque = given[0] if given[0] is given[-1] else sum(given[1:], given[0]) / len(given)
        self._sensor.record(self.torque, engine.position)
        self._cycle += 1

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        """Change the payload, the friction, the delay or the surroundings while the arm runs.

        Args:
            changes: New values by name.

        Raises:
            ParameterError: If one is bad, or can only be set at start-up. Then nothing changes.
        """
        self.parameters.try_out(changes, self._configure)

    def _send(self, values: ArrayLike, is_position: bool) -> None:
        values = np.array(values, float)
        if values.shape != self.torque.shape:
            what = "position" if is_position else "torque"
            raise ParameterError(f"a {what} needs the shape {self.torque.shape}, not {values.shape}")
        if math.isfinite(sum(values.tolist())):
            late = self._delay + (int(self._random.poisson(self._jitter)) if self._jitter else 0)
            self._travelling.append((self._cycle + min(late, self._longest), values, is_position))

    def _receive(self) -> None:
        for index in reversed(range(len(self._travelling))):
            arrival, values, is_position = self._travelling[index]
            if arrival <= self._cycle:
                del self._travelling[: index + 1]
                self._positioned = is_position
                if self._own_servo:
                    self.engine.command_servo(values if is_position else None)
                if not is_position:
                    self._commanded, self._arrival, self._servo = values, self.time, None
                elif not self._own_servo:
                    if not self._servo:
                        self._servo = Servo(self.robot, self.parameters, self.engine.step, self.measure())
                    self._servo.target = values
                return

    def _compensated(self, torque: Vector) -> Vector:
        """With what the arm adds by itself."""
        if self._adds_gravity:
            torque = torque + self._described.gravity(self.engine.position)
        if self._adds_friction:
            speed = self.engine.velocity
            torque = torque + self._viscous * speed + self._coulomb * np.tanh(speed / _COMPENSATED_SPEED)
        return torque

    def _friction(self, braked: bool) -> Vector:
        """The bound of the dry friction: F_c (1 + (stiction - 1) exp(-(v / v_s)^2)) + mu |gear's load|."""
        bound = self._coulomb
        if self._stiction is not None:
            bound = bound + self._stiction * np.exp(self._stribeck * np.square(self.engine.velocity))
        if self._load_share is not None:
            bound = bound + self._load_share * np.abs(self.engine.gear_load())
        return bound + 2 * self.robot.effort_limit if braked else bound

    def _clamped(self, torque: Vector) -> Vector:
        return np.minimum(np.maximum(torque, self._least_torque), self.robot.effort_limit)

    def _lagged(self, demand: Vector) -> Vector:
        """The mean of a first-order lag over one of the engine's steps."""
        if not self._lag:
            self._current = demand
            return demand
        behind = self._current - demand
        self._current = demand + self._lag_decay * behind
        return demand + self._lag / self.engine.step * (1 - self._lag_decay) * behind

    def _configure(self) -> None:
        given = self.parameters
        if given["plant.backlash"].any() and not given["plant.stiffness"].any():
            raise ParameterError("plant.backlash needs elastic gears: set plant.stiffness too")
        self._count = 2 * np.pi / given["plant.encoder_counts"] if given["plant.encoder_counts"] else 0.0
        # A twin's own delay is all that its log showed.
        usual = 0 if is_twin(given) else max(1, round(given["delay"] / self.period))
        self._delay = given["plant.delay_cycles"] or usual
        self._jitter, self._longest = given["plant.jitter_cycles"], given["plant.longest_delay"]
        self._timeout = max(given["plant.command_timeout"], 2 * self.period)
        self._least_torque = -self.robot.effort_limit
        self._viscous, self._coulomb = given["plant.viscous"], given["plant.coulomb"]
        self._adds_gravity, self._adds_friction = given["gravity_compensated"], given["friction_compensated"]
        self._lag = given["plant.current_lag"]
        self._lag_decay = math.exp(-self.engine.step / self._lag) if self._lag else 0.0
        self._torque_scale = given["plant.torque_scale"] if (given["plant.torque_scale"] != 1).any() else None
        self._ripple, self._cogs = _unless_zero(given["plant.ripple"]), given["plant.ripple_periods"]
        self._stiction = _unless_zero(self._coulomb * (given["plant.stiction"] - 1))
        self._stribeck = -(given["plant.stribeck_velocity"] ** -2)
        self._load_share = _unless_zero(given["plant.load_friction"])
        self._sensor.configure(given)
        self.engine.configure(given)
        self._surroundings.configure(given, self.time)


def _unless_zero(values: Vector) -> Vector | None:
    """An effect that is off then costs no time."""
    return values if values.any() else None


def _engine(robot: Robot, given: Mapping[str, Any], period: float, usual: Mapping[str, Any]) -> Engine:
    """An engine whose steps divide ``period``."""
    if is_twin(given):
        return TwinEngine(robot, given, period, layered(PARAMETERS, robot, usual))
    robot.require_inertias("a simulation")
    elastic = given["plant.stiffness"].any()
    kind: type[Engine] = FreeLinks if elastic else RigidEngine
    if given["plant.engine"] == "mujoco":
        if not find_spec("mujoco"):
            raise ParameterError("plant.engine=mujoco needs MuJoCo: pip install mujoco")
        from robodyn_sim.plant.mujoco_engine import MujocoEngine

        kind = MujocoEngine
    step = period / math.ceil(period / kind.longest_step - 1e-9)
    return ElasticGears(robot, given, step, kind) if elastic else kind(robot, given, step)
