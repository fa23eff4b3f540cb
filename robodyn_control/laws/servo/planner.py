"""Turns the user's path into the command that continues the present one with no step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from robodyn_control import signals
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.laws.servo.structure import ArmStructure
from robodyn_control.learning import repeats
from robodyn_control.learning.repeats import KnownGoal
from robodyn_control.models.servo.inverse import CONTEXT
from robodyn_control.models.servo.limits import CommandLimits, either, keep_feasible, keep_near
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.robot import Robot
from robodyn_control.scales import ROUNDING
from robodyn_control.signals import STEP, rise, steps
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.spline import Spline, move_time

BLEND = 0.2
"""Seconds, at least, in which the command moves from one correction to another."""
TAIL = 0.15
"""Seconds that a corrected command goes on after the path. With the lead-in it fits MoveIt's half second."""
_BLEND_SHARE = 0.5
"""Of the velocity and acceleration limits, which a wider gap is closed with."""
_RETIMING = 1.0
"""Seconds in which a moving command takes up another lead, by running faster or slower along its path."""


class Leg(NamedTuple):
    """One goal within the path, and what its earlier runs have taught."""

    start: float
    duration: float
    repeat: KnownGoal | None
    friction: Vector | None = None
    """Each joint's at a start from rest, from -1 to 1."""
    offset: Vector | float = 0.0
    """What the arm needed at the start, beyond what a model says that has not yet held in motion."""

    @property
    def end(self) -> float:
        return self.start + self.duration


class Treatment(NamedTuple):
    """What is done to a path. With no ``model`` nothing is; ``plain`` only sends all joints earlier."""

    model: ServoModel | None = None
    plain: bool = True
    structure: ArmStructure = ArmStructure()

    @property
    def lag(self) -> float:
        return float(self.model.inverse.lag.mean()) if self.model else 0.0


class Plan(NamedTuple):
    time: Vector
    points: Setpoint
    clamped: dict[str, Mask]
    """Under a limit's name, the joints that it held back."""
    plain: bool
    """The command is the path, at most shifted in time."""


class Planner:
    """Remembers which way each joint last moved, since friction does. The limits of ``robot`` pace blends."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._lag = self._retimed = self._retiming = 0.0
        """The last plan's lead; and since when, and by how much, it is changing."""
        self._times: Vector = np.zeros(1)
        self._directions: Matrix = np.zeros((1, robot.joints), np.int8)

    def direction(self, time: float) -> Vector:
        """The sign of each joint's latest motion at ``time``, along the path that was planned last."""
        return 1.0 * self._directions[np.searchsorted(self._times[:-1], time)]

    def friction(self, leg: Leg) -> Vector:
        """Each joint's, from -1 to 1, at the start of a goal that is still to come."""
        return self.direction(leg.start) if leg.friction is None else leg.friction

    def plan(
        self,
        path: Spline,
        legs: Sequence[Leg],
        treatment: Treatment,
        limits: CommandLimits,
        present: Spline,
        now: float,
        handover: float,
        speed: float,
    ) -> Plan:
        """The command from ``now`` until it rests.

        Args:
            path: The user's, from ``CONTEXT`` before ``now`` on.
            legs: In the order of their starts.
            treatment: What to do to the path.
            limits: Of the command.
            present: The command that the driver has.
            now: On the clock of both splines.
            handover: Seconds for which ``present`` must still hold.
            speed: The share of full speed at which the driver runs a trajectory.
        """
        step, past = STEP * speed, steps(CONTEXT)
        kept = int(np.ceil(handover / step - 1e-6))
        arrival = max(int(np.ceil((path.end - now) / step - 1e-6)), kept)
        times = now + step * np.arange(-past, arrival + steps(CONTEXT))
        model, plain, structure = treatment
        wanted = path.sample(times)
        # At a drive's top speed no command gains anything, and a lead would carry the arm past its goal.
        plain = plain or not model or bool((np.abs(wanted.velocity) > model.forward.dynamics.top_speed).any())
        noise = signals.noise_density(wanted.position, STEP)
        smoothing = max(signals.smoothing_for(noise), model.inverse.smoothing if model else 0.0)
        aim = wanted.position if plain or not model else structure.aim(wanted.position, model.forward)
        direction = self._friction_along(times, aim, legs, noise, smoothing)

        clamped: dict[str, Mask] = {}
        if plain or not model:
            shifted = target = path.sample(times + speed * treatment.lag).position
        else:
            shifted = model.inverse.shifted(wanted.position)
            target = model.command(aim, direction, smoothing) + _repeated(legs, times)
            target, clamped = keep_near(target + (legs[-1].offset if legs else 0.0), shifted, limits, step)
            settled = rise((np.arange(len(times)) - past - arrival) / steps(TAIL))[:, None]
            target = (1 - settled) * target + settled * target[-1]
            arrival += steps(TAIL)
        behind = self._retime(times, now + handover, speed * treatment.lag, present.end > now)
        if behind.any():
            target = CubicSpline(times, target)(np.clip(times - behind, times[0], times[-1]))
            arrival += steps(max(behind[past + arrival], 0.0))
        altered = bool(model) or behind.any()

        first, held = past + kept, present.sample(times[past : past + kept + 1])
        slope = (
            signals.derivative(target[first - 1 : first + 2])[1] / speed
            if altered
            else wanted.velocity[first]
        )
        bend = np.diff(target[first - 1 : first + 2], 2, axis=0)[0] / step**2
        own = Setpoint(target[first], slope, bend if altered else wanted.acceleration[first])
        blend = self._blend(*(np.array(held)[:, -1] - own))
        rows = max(arrival, kept + int(np.ceil(blend.end / step)), kept + 3) + 1
        fade = blend.sample(step * np.arange(rows - kept))
        index = np.minimum(np.arange(first, past + rows), len(times) - 1)
        command, more = keep_feasible(
            target[index] + fade.position, held.velocity[-1], shifted[index], limits, step
        )
        clamped = either(clamped, more)
        limited = np.any(list(more.values()), axis=0)

        command = np.vstack([held.position[:-1], command])
        time = now + step * np.arange(len(command))
        if altered or limited.any():
            velocity, acceleration = _derivatives(command, held.velocity[0], limited, step)
        else:
            velocity, acceleration = (np.vstack([held[k][:-1], wanted[k][index] + fade[k]]) for k in (1, 2))
        velocity = velocity.clip(-limits.velocity, limits.velocity)
        acceleration = acceleration.clip(-limits.acceleration, limits.acceleration)
        for values, old in zip((command, velocity, acceleration), held, strict=True):
            values[: max(kept, 1)] = old[: max(kept, 1)]
        velocity[-1] = acceleration[-1] = 0.0
        return Plan(time, Setpoint(command, velocity, acceleration), clamped, plain)

    def _friction_along(
        self, times: Vector, path: Matrix, legs: Sequence[Leg], noise: Vector, smoothing: float
    ) -> Matrix:
        """Each joint's friction along ``path``, from -1 to 1. The directions are kept for the next plan."""
        past = steps(CONTEXT)
        # A path that was moved to the arm has lost its past.
        before = np.where(np.ptp(path[:past], axis=0) > ROUNDING, *map(self.direction, times[[0, past]]))
        direction = signals.path_direction(path, before, noise, smoothing)
        self._times, self._directions = times, np.sign(direction).astype(np.int8)
        # From rest, friction turns over where iterative learning takes it to: on the goal's own path.
        for leg in legs:
            if leg.friction is not None and times[0] < leg.start < times[-1]:
                own = path[np.maximum(np.arange(len(times)), np.searchsorted(times, leg.start) - 1)]
                direction = signals.path_direction(own, leg.friction, noise, smoothing)
        return direction

    def _retime(self, times: Vector, now: float, lag: float, moving: bool) -> Vector:
        """The seconds by which the command is still behind a new lead. A blend would cut curves."""
        if not moving:
            self._retiming = 0.0
        elif abs(lag - self._lag) > STEP:
            left = self._retiming * (1 - rise(np.array((now - self._retimed) / _RETIMING)))
            self._retimed, self._retiming = now, float(left) + lag - self._lag
        self._lag = lag
        return self._retiming * (1 - rise((times - self._retimed) / _RETIMING))

    def _blend(self, position: Vector, velocity: Vector, acceleration: Vector) -> Spline:
        """From a gap to none. Without its acceleration, a blend that is planned again and again runs away."""
        robot, zero = self._robot, np.zeros_like(position)
        if max(np.abs(position).max(), np.abs(velocity).max()) < ROUNDING:
            return Spline.constant(zero)
        fastest, hardest = _BLEND_SHARE * robot.velocity_limit, _BLEND_SHARE * robot.acceleration_limit
        needed = move_time(position, fastest, np.where(robot.acceleration_stated, hardest, np.inf))
        assumed = min(float(move_time(position, fastest, hardest)), 2 * BLEND)
        gap = Setpoint(np.array([position, zero]), np.array([velocity, zero]), np.array([acceleration, zero]))
        return Spline.through([0.0, max(BLEND, float(needed), assumed)], gap)


def _repeated(legs: Sequence[Leg], times: Vector) -> Matrix | float:
    """Iterative learning's part. Each goal's holds at its end, until the next goal's takes over.

    That is done before the next command's lead-in, half way through the rows that precede its goal.
    """
    total: Matrix | float = 0.0
    for start, duration, repeat, *_ in legs:
        if repeat:
            own = repeats.stretch(repeat.correction, repeat.duration, times - start, duration)
            total = total + rise((times - start + repeats.BEFORE / 2) / (BLEND / 2))[:, None] * (own - total)
        elif np.ndim(total):
            total = total * (1 - rise((times - start) / BLEND))[:, None]
    return total


def _derivatives(command: Matrix, first: Vector, limited: Mask, step: float) -> tuple[Matrix, Matrix]:
    """Those of the cubic spline; where a limit is reached, differences, which do not ring past it."""
    time = step * np.arange(len(command))
    spline = CubicSpline(time, command, bc_type=((1, first), (1, 0 * first)))
    padded = np.vstack([command[0] - step * first, command, command[-1]])
    return (
        np.where(limited, (padded[2:] - padded[:-2]) / (2 * step), spline(time, 1)),
        np.where(limited, np.diff(padded, 2, axis=0) / step**2, spline(time, 2)),
    )
