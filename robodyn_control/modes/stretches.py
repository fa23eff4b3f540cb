"""What the servo law reads from a mode's history: stretches on the grid, and a resting joint's friction."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robodyn_control import signals
from robodyn_control.arrays import Vector
from robodyn_control.laws.servo.judge import LONGEST_GAP
from robodyn_control.laws.servo.law import ServoLaw, Stretch
from robodyn_control.models.servo.inverse import CONTEXT
from robodyn_control.modes.history import Samples


class Job(NamedTuple):
    """One piece of learning: a method of the law, and the samples around the ``times`` that it needs."""

    learn: Callable[[ServoLaw, Stretch], None]
    samples: Samples
    times: Vector

    def run(self, law: ServoLaw) -> ServoLaw:
        law.messages.clear()
        if stretch := on_grid(self.samples, self.times):
            self.learn(law, stretch)
        return law


def on_grid(samples: Samples, times: Vector) -> Stretch | None:
    """None if there are too few samples to differentiate. Outside them, the first and the last hold."""
    if len(gaps := np.diff(samples.time)) < 5:
        return None
    period, table = (
        float(np.median(gaps)),
        np.hstack([np.asarray(samples.sent), samples.position, samples.reference]),
    )
    command, position, path = np.hsplit(signals.resample(times, samples.time, table), 3)
    learnable = bool(np.all(samples.learnable)) and gaps.max() < max(LONGEST_GAP, 3 * period)
    noise = signals.recorded_noise(samples.position, period)
    return Stretch(command, position, path, noise, period, times <= samples.time[-1], learnable)


def resting_friction(samples: Samples, windup: Vector, direction: Vector, ahead: float) -> Vector:
    """Each joint's friction in ``ahead`` seconds, from -1 to 1, while the command rests.

    An integrator does not leave a joint that sticks alone. It winds up on the error until the joint
    slips, so the direction of the last goal says little about what it holds.

    Args:
        samples: The latest.
        windup: An ``InverseServo``'s. Where it is zero, the result is ``direction``.
        direction: Of each joint's last goal, which holds until the states show otherwise.
        ahead: Seconds after the last sample.
    """
    times = samples.time.max(initial=0) + signals.STEP * np.arange(-signals.steps(CONTEXT), 1)
    if not windup.any() or not (stretch := on_grid(samples, times)):
        return direction
    smoothing = signals.smoothing_for(stretch.noise)
    velocity = signals.derivative(signals.smooth(stretch.position, smoothing))
    slides = np.abs(velocity) > signals.resting_speed(stretch.noise, smoothing)
    # The servo may see more than the states do. Their rounding, up to twice its rms, says nothing.
    error = stretch.command - stretch.position
    resolved = np.abs(error) > 2 * stretch.noise / np.sqrt(stretch.period)
    wound = error * resolved * signals.STEP / np.where(windup > 0, windup, np.inf)
    friction = direction
    for moves, sign, more in zip(slides, np.sign(velocity), wound, strict=True):
        friction = np.where(moves, sign, (friction + more).clip(-1, 1))
    friction = (friction + wound[-5:].mean(axis=0) * ahead / signals.STEP).clip(-1, 1)
    return np.where(windup > 0, friction, direction)
