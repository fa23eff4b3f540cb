"""Runs the forward model beside the arm, and says whether it holds now."""

import math

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.laws.servo.law import ServoLaw
from robodyn_control.learning.trial import Probation
from robodyn_control.models.servo.forward import SETTLING, ForwardServo, ServoMotion
from robodyn_control.models.servo.inverse import CONTEXT
from robodyn_control.scales import CREEP, STICTION, TRANSIENT
from robodyn_control.signals import STEP, steps

_FILTER = 0.02
"""Seconds. One bad sample refutes no model."""
_LONGEST_PROBATION = 4.0
"""Seconds of motion, for a model that fails again and again, as against a fixture."""
LONGEST_GAP = 0.1
"""Seconds. In a longer gap between states, and one of over three periods, the motion is not known."""


class Judge:
    """Compares the predicted with the measured motion. The model may correct only while ``holds``.

    In motion, the residual must stay within the model's tolerance. A stop, a fixture, a speed cap and a
    changed servo all break that, and the model is then on probation until it has held for a while.

    A residual at rest is a load, which widens the tolerance of the next motion. A load that adds to the sag
    leaves the correction too small, but still of use. Any other refutes the model, and so does any load at
    all before the model has held in motion, since it may come from the file of another arm.
    """

    def __init__(self, joints: int) -> None:
        self.residual: Vector = np.zeros(joints)
        """Measured minus predicted position."""
        self.refuted = np.zeros(joints, bool)
        """The joints that were out of tolerance when the model last failed."""
        self._model: ForwardServo | None = None
        self._motion: ServoMotion | None = None
        self._times: Vector = np.full(steps(CONTEXT), np.nan)
        self._commands: Matrix = np.zeros((len(self._times), joints))
        self._position: Vector = self.residual
        self._joints = np.arange(joints)
        self._speed = self._load = 0.0
        self._rests_well = True
        self._probation = Probation(TRANSIENT, _LONGEST_PROBATION)
        self._changes = self._pardons = 0

    @property
    def holds(self) -> bool:
        return self._model is not None and self._rests_well and self._probation.over

    @property
    def proven(self) -> bool:
        """Whether the model has held in motion since it last failed."""
        return self._probation.since >= TRANSIENT

    @property
    def moving(self) -> bool:
        """Whether the arm should be moving."""
        return self._speed > CREEP

    def update(self, law: ServoLaw, time: float, command: Vector, position: Vector) -> None:
        """Take a state, and the command at its time. It costs little before ``STEP`` has passed."""
        model, learner = law.model.forward if law.model else None, law.learner
        if self._changes != learner.changes:  # A changed arm's model is not to blame for the last one.
            self._probation.since = self._probation.length = 0.0
        if self._pardons != learner.pardons:  # The model has learnt the motion that it failed on.
            self._probation.length = min(self._probation.length, self._probation.since)
        self._changes, self._pardons = learner.changes, learner.pardons
        h = time - self._times[-1]
        if 0 <= h < 0.95 * STEP:
            return
        if not 0 < h < max(LONGEST_GAP, 3 * (self._times[-1] - self._times[-2])):
            self._times[:] = time - STEP * np.arange(len(self._times), 0, -1)
            self._commands[:], self._position, self._motion, h = command, position, None, STEP
        self._times[:-1], self._commands[:-1] = self._times[1:], self._commands[1:]
        self._times[-1], self._commands[-1] = time, command
        before, self._position = self._position, position
        if model is None:
            self._model = None
            return
        times = np.empty((4, 1, len(command)))
        times[0], times[1:] = -model.dynamics.delay, model.basis.times[:, None, None]
        commands = self._delayed(time + times)
        sag = (model.basis.of(*commands[1:])[0] * model.weights).sum(axis=1)
        # A learning process returns a copy, also of a model that is unchanged.
        last, self._model = self._model, model
        if not (self._motion and last) or (model is not last and (model.error != last.error).any()):
            self._motion = self._start(model, sag, (position - before) / h)
        else:
            self._motion.step(commands[0, 0], sag, h)
        self.residual = self.residual + min(h / _FILTER, 1) * (
            position - self._motion.position - self.residual
        )
        commanded = np.abs(command - self._commands[-2]).max() / h
        self._speed = max(
            self._speed * math.exp(-h / SETTLING), np.abs(self._motion.velocity).max(), commanded
        )
        self._weigh(model, commands[0, 0], sag, h)

    def _weigh(self, model: ForwardServo, command: Vector, sag: Vector, h: float) -> None:
        # The model slips sooner than a joint that sticks, which is then behind it.
        hanging = model.dynamics.hanging(sag)
        behind = self.residual * (command - hanging - self._position) < 0
        size = np.abs(self.residual) - behind * (STICTION - 1) * model.dynamics.band(sag)
        if not self.moving:
            beyond = size > model.tolerance(0.0, sag)
            lighter = self.residual @ hanging > 0
            self._rests_well = not beyond.any() or (self.proven and not lighter)
            self._load = float(size.max()) * (beyond.any() and self._rests_well)
            self.refuted = self.refuted if self._rests_well else beyond
            return
        # A load changes with the pose and the acceleration by about its own size.
        beyond = size > model.tolerance(self._speed, sag) + 2 * self._load
        if beyond.any() or not self._rests_well:
            self.refuted = beyond if beyond.any() and self._probation.over else self.refuted
            self._probation.fail()
            self._rests_well = True
        else:
            self._probation.since += h

    def _start(self, model: ForwardServo, sag: Vector, velocity: Vector) -> ServoMotion:
        """From the measured state. A servo at rest has settled, so there its sag shows at once."""
        dynamics, position = model.dynamics, self._position
        delayed = self._delayed(self._times[-1] - dynamics.delay)
        if np.ptp(self._commands, axis=0).any():
            return ServoMotion(dynamics, delayed, position, velocity, sag)
        hanging, band = delayed - dynamics.hanging(sag), dynamics.band(sag)
        settled = position.clip(hanging - band, hanging + band)
        self.residual = position - settled
        return ServoMotion(dynamics, delayed, settled, 0 * velocity, sag)

    def _delayed(self, times: Vector) -> Vector:
        """The command at ``times``, whose last axis is that of the joints."""
        after = np.maximum(np.searchsorted(self._times, times), 1)
        earlier, later = self._commands[after - 1, self._joints], self._commands[after, self._joints]
        share = (self._times[after] - times) / (self._times[after] - self._times[after - 1])
        return later + np.minimum(share, 1) * (earlier - later)
