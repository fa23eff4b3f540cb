"""Oscillation: the one detector, and the back-off that tells a loop's own ringing from a forced vibration.

In a closed loop the two look alike, since the torque answers the motion in both. Only a change of gain tells
them apart: a loop rings steadily at one gain at most, and a forced swing stays at any gain.
"""

import math
from collections import deque
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.safety.verdict import OK, Fault, Signals, TorqueMonitor, Verdict, joint_list
from robodyn_control.scales import TRANSIENT
from robodyn_control.tuning import NOMINAL_BANDWIDTH, Backoff, Tuning

OSCILLATION = "oscillation"
"""The fault's kind."""
_UNSETTLED = Verdict(clean=False, settled=False)

# Swings are from peak to peak, as shares of the effort limit.
_SWING, _WIDE, _VIOLENT = 0.08, 0.24, 0.42
"""Of the feedback, which cogging stays below; of the feedback, which a reversal stays below; and of the whole
torque, which noise and friction stay below."""
_COUNTS = 3.0
"""Of the encoder, from peak to peak. Its steps alone give a regular swing of up to two."""
_LONGEST = 0.15
"""Seconds in a half period. A person shakes an arm more slowly than this."""
_GROWING, _SUSTAINED = 3, 6
"""Half periods that show ringing if each is larger than the last, or if they merely do not decay."""
_SCATTER = 1.15
"""The ratio by which noise may set two swings, or two frequencies, apart."""
_BY_FEEDBACK = 0.4
"""Of a swing of the torque. A law's own feedback terms at most double that of K_D."""

_STEPS = 7
"""For one joint. These halvings cover having no rotor at all."""
_GENTLE = 0.7
"""A step where halving is not needed. The error grows with the inverse square or cube of it."""
_QUIET, _RETRY = 2.0, 60.0
"""Seconds without ringing after which the gains return: after a vibration, and after the loop's own ringing,
whose cause may have been a pose or a tool. Each further try waits ten times as long."""
_PHASE_LAG = 0.5
"""Radians that a measured latency may cost at the bandwidth. An assumed one gets twice this margin."""
_FASTEST, _AIM = 1.8, 1.2
"""A mode's crossover times the latency: where it nears ringing, and what it is lowered to."""


class Ringing(NamedTuple):
    joints: Mask
    """Those whose feedback drives it."""
    frequency: float
    """In rad/s."""
    swing: float
    """Of s, scaled to the feedback that it gave before any of the present steps."""
    steady: bool = False
    """Regular, not growing, and with no clamp to hold it."""
    growing: bool = False
    saturated: bool = False
    by_law: bool = False
    """Most of the swing is the law's own, and no feedback."""

    def is_like(self, other: "Ringing | None") -> bool:
        return other is not None and 1 / _SCATTER < self.frequency / other.frequency < _SCATTER


class Peaks:
    """The turning points of one signal on each joint, as (time, value, *notes).

    Args:
        hysteresis: For each joint, how far the signal must come back for a turn to count.
    """

    def __init__(self, hysteresis: Vector) -> None:
        self.hysteresis: list[float] = hysteresis.tolist()
        self._direction, self._height = [1.0] * len(hysteresis), [-math.inf] * len(hysteresis)
        self.turns: list[deque[tuple[float, ...]]] = [deque(maxlen=_SUSTAINED + 1) for _ in hysteresis]

    def add(self, time: float, values: Vector, *notes: Vector) -> list[int]:
        """Take one sample. Returns the joints that have turned."""
        turned, direction, highest = [], self._direction, self._height
        for j, value in enumerate(values.tolist()):
            if (height := direction[j] * value) > highest[j]:
                highest[j] = height
            elif highest[j] - height > self.hysteresis[j]:
                self.turns[j].append((time, direction[j] * highest[j], *(note[j] for note in notes)))
                direction[j], highest[j] = -direction[j], -height
                turned.append(j)
        return turned

    def swings(self, since: float) -> Vector:
        """Each joint's last one; 0 if that ended before ``since``."""
        return np.abs([t[-1][1] - t[-2][1] if len(t) > 1 and t[-1][0] > since else 0.0 for t in self.turns])


class Detector:
    """Ringing is a regular run of peaks in a joint's filtered error s that does not decay, or a lasting run
    of violent ones in its torque. A knock decays, noise is irregular, and a fast reference swings more than
    its error does.

    Args:
        tuning: The arm and its gains.
        scale: From s to the share of the effort limit that swings are measured in.
        followed: Ringing that has just been answered, and is to be recognised although it is fainter.
    """

    def __init__(self, tuning: Tuning, scale: Vector, followed: Ringing | None) -> None:
        self._tuning, self._scale, self._followed = tuning, scale, followed
        self._regular_too = tuning.closes_loop and tuning.parameters["backoff"]
        self._errors = Peaks(_SWING / scale / (2 if followed else 1))
        self._torques = Peaks(_VIOLENT * tuning.effort_scale)
        self._violent_since, self._saturated_at = np.zeros(len(scale)), -math.inf
        self._feedback: deque[Vector | None] = deque(maxlen=round(TRANSIENT / tuning.period))

    def add(self, signals: Signals) -> Ringing | None:
        """Take one cycle."""
        tracking = signals.tracking
        now, (_, velocity, acceleration) = tracking.time, tracking.reference
        if signals.saturated:
            self._saturated_at = now
        if self._regular_too:
            for joint in self._errors.add(now, tracking.s, velocity, acceleration):
                if ringing := self._regular(now, joint, tracking.resolution + 0 * velocity):
                    return ringing
        if signals.torque is not None:
            self._feedback.append(signals.feedback)
            for joint in self._torques.add(now, signals.torque):
                if ringing := self._violent(now, joint):
                    return ringing
        return None

    def _regular(self, now: float, joint: int, counts: Vector) -> Ringing | None:
        turns, tuning = self._errors.turns[joint], self._tuning
        if len(turns) <= _GROWING or now - turns[-2][0] > _LONGEST:
            return None
        time, s, velocity, acceleration = np.array(turns).T
        swings, halves = np.abs(np.diff(s)), np.diff(time)
        size, growth = self._scale[joint] * swings[-1], swings[-2:].sum() / swings[:2].sum()
        if size > _WIDE and (swings[-2:] > _SCATTER * swings[-_GROWING:-1]).all():
            halves, growth = halves[-_GROWING:], math.inf
        elif len(swings) < _SUSTAINED or growth < 0.9:
            return None
        # A loop cannot ring faster than its own latency allows.
        if halves.max() > min(_LONGEST, 2 * halves.min()) or halves.mean() < 0.8 * tuning.latency:
            return None
        frequency = np.pi / halves.mean()
        commanded = np.hypot(np.diff(velocity, 2)[-1], np.diff(acceleration, 2)[-1] / frequency)
        if swings[-1] <= max(commanded, _COUNTS * counts[joint] * frequency):
            return None
        # The ringing reaches other joints too. Those that put the most power into it are its cause.
        sizes, saturated = self._errors.swings(now - 2 * np.pi / frequency), self._saturated_at > time[0]
        power, steady = tuning.damping * sizes**2, growth < _SCATTER and not saturated
        swing = (self._scale * sizes).max()
        ringing = Ringing(power >= power.max() / 2, frequency, swing, steady, growth > _SCATTER, saturated)
        # Cogging gives a small swing at the loop's own frequency, which lower gains would not help.
        slight = size < (_WIDE if frequency < 2 * tuning.bandwidth else _SWING)
        return ringing if not slight or (steady and ringing.is_like(self._followed)) else None

    def _violent(self, now: float, joint: int) -> Ringing | None:
        turns = self._torques.turns[joint]
        if len(turns) < 2 or now - turns[-2][0] > _LONGEST:
            self._violent_since[joint] = now
        if now - self._violent_since[joint] < TRANSIENT:
            return None
        half, whole = np.abs(np.diff(turns, axis=0)).mean(axis=0)
        feedback = [each[joint] for each in self._feedback if each is not None]
        driven = 8**0.5 * float(np.std(feedback)) if feedback else whole
        return Ringing(
            joints=self._torques.swings(now - _LONGEST) > 0,
            frequency=np.pi / half,
            swing=driven * self._scale[joint] / self._tuning.damping[joint],
            saturated=self._saturated_at > now - TRANSIENT,
            by_law=driven < _BY_FEEDBACK * whole,
        )


class OscillationMonitor(TorqueMonitor):
    """Each ringing that is detected lowers a gain by one step.

    Steps that leave the swing as it was are taken back at once, and the others once it is quiet. A swing that
    saturated, that grew until one step ended it, or that came back with the gains was the loop's own. The
    full gains are then tried again only after a long time, and never if they were never quiet.
    """

    period = 0.0
    _asked: Backoff | None = None

    def restart(self, time: float, position: Vector) -> None:
        self._time = time
        self.configure()

    def configure(self) -> None:
        tuning = self.tuning
        if tuning.backoff is not self._asked:  # The start, or the user has set a gain.
            self._asked, self._quiet, self._were_quiet = tuning.backoff, 0.0, False
            self._steps: list[tuple[Ringing, Backoff]] = []
            """Each with the back-off from before it."""
            self._vibration: Ringing | None = None
            self._restored_from: list[Ringing] = []
            self._full: Backoff | None = None
            """The gains to try again, after ``_wait`` quiet seconds."""
            self._wait = _RETRY
        if not self._steps:  # A lower gain must not hide the swing that it was meant to end.
            self._scale = tuning.damping / tuning.effort_scale
        self._detector = Detector(tuning, self._scale, self._steps[-1][0] if self._steps else None)

    def check(self, signals: Signals) -> Verdict:
        now = signals.tracking.time
        self._quiet, self._time = self._quiet + now - self._time, now
        if ringing := self._detector.add(signals):
            self._were_quiet, self._quiet = self._were_quiet or self._quiet > _QUIET / 2, 0.0
            verdict = self._answer(ringing, signals.fault)
        elif self._steps or self._vibration:
            if self._quiet < _QUIET:
                return _UNSETTLED
            verdict = self._after_quiet()
        elif self._full and self._quiet > self._wait:
            verdict = Verdict(message="it has long been quiet, so the gains are restored", backoff=self._full)
            self._full, self._wait = None, 10 * self._wait
        else:
            return OK
        self._asked = verdict.backoff or self._asked
        if not verdict.backoff:  # Otherwise the mode does this, with the new gains.
            self.configure()
        return verdict._replace(clean=False, settled=False)

    def _answer(self, ringing: Ringing, fault: Fault | None) -> Verdict:
        """One step down; or the way back, if the last one has shown a vibration."""
        tuning, steps, known = self.tuning, self._steps, self._vibration
        where = f"at {ringing.frequency / 2 / np.pi:.0f} Hz on {self.names(ringing.joints)}"
        if not (tuning.closes_loop or ringing.by_law):
            self._vibration, outcome = ringing, "sending only the description's gravity until it ends"
            message = f"the torque oscillates {where}: the stock loop rings, or something shakes the arm"
            return Verdict(Fault(OSCILLATION, message, False, outcome=outcome))
        taken = int(sum((step.joints for step, _ in steps), 0 * ringing.joints)[ringing.joints].min())
        if ringing.by_law or not self.parameters["backoff"] or (taken >= _STEPS and not fault):
            # Lower gains have not ended it, and would leave the fall-back soft.
            backoff, self._steps = steps[0][1] if steps else None, []
            return Verdict(Fault(OSCILLATION, f"the torque oscillates {where}", False), backoff=backoff)
        if known and ringing.is_like(known) and not ringing.saturated and ringing.swing < 2 * known.swing:
            return OK
        last = steps[-1][0] if steps else None
        if (
            last
            and ringing.is_like(last)
            and ringing.steady
            and last.steady
            and ringing.swing > _GENTLE * last.swing
        ):
            self._vibration = known = ringing
            while steps and not steps[-1][0].saturated and known.is_like(steps[-1][0]):
                step, backoff = steps.pop()
                self._vibration = max(self._vibration, step, key=attrgetter("swing"))
            return Verdict(
                message=f"something shakes the arm {where}, so the gains go back up", backoff=backoff
            )
        lowered_by = (tuning.damping / tuning.effort_scale / self._scale)[ringing.joints].max()
        if lowered_by * ringing.swing < _SWING:  # Further steps would only make the arm limp.
            self._vibration = ringing if ringing.steady else known
            return OK
        backoff, change = lowered(tuning, ringing, taken, fault)
        steps.append((ringing, tuning.backoff))
        return Verdict(message=f"ringing {where}; {change}", backoff=backoff)

    def _after_quiet(self) -> Verdict:
        steps, vibration, self._steps, self._vibration = self._steps, self._vibration, [], None
        ended = "" if not vibration else "vibration" if self.tuning.closes_loop else OSCILLATION
        if not steps:
            return Verdict(ended=ended)
        rest = [step for step, _ in steps if not step.is_like(vibration)]
        again = any(step.is_like(earlier) for step, _ in steps for earlier in self._restored_from)
        # A swing that outlasts a step with no clamp to hold it is seldom the loop's own.
        ended_by_one = not vibration and len(steps) == 1 and rest[0].growing
        # Where the latency costs a quarter turn, damping drives a swing, and inertia resists any other.
        driven = any(step.frequency * self.tuning.latency > np.pi / 2 for step, _ in steps)
        if again or ended_by_one or driven or any(step.saturated for step in rest):
            self._full = (self._full or steps[0][1]) if self._were_quiet else None
            return Verdict(message="the loop itself rang, so the gains stay lowered: check delay and inertia")
        self._restored_from = [step for step, _ in steps]
        return Verdict(
            message="the ringing has ended, and the gains are restored", backoff=steps[0][1], ended=ended
        )


def lowered(tuning: Tuning, ringing: Ringing, taken: int, fault: Fault | None) -> tuple[Backoff, str]:
    """One step after ``taken`` others, on the gain that rules the loop at the ringing's frequency."""
    (damping, bandwidth, pace), frequency = tuning.backoff, ringing.frequency
    # A stop has no integral. After the first step, the integral is suspected up to twice as high.
    slow = 0.0 if fault and fault.stops else tuning.pace * NOMINAL_BANDWIDTH
    if frequency < slow * (2 if taken else 1):
        pace *= _GENTLE
    if frequency < slow and taken < 2:
        return Backoff(damping, bandwidth, pace), "lowered the rate of adaptation"
    if frequency < (2 if fault else 4) * tuning.bandwidth:
        bandwidth *= 0.5 if ringing.swing > _WIDE else _GENTLE
        return Backoff(damping, bandwidth, pace), "lowered the bandwidth"
    return Backoff(damping / (1 + ringing.joints), bandwidth, pace), "halved the damping there"


def fitted(tuning: Tuning, inertia: Matrix, latency: float) -> tuple[Backoff, str] | None:
    """A lower ``tuning.identified``, if an estimated inertia or undeclared latency calls for one."""
    given, kept, latency = tuning.parameters, tuning.identified, tuning.latency + max(latency, 0.0)
    # A tenth less is not worth a change of gains.
    if not given["bandwidth"] and (share := _PHASE_LAG / latency / tuning.bandwidth) < 0.9:
        change = f"lowered the bandwidth to {share * tuning.bandwidth:.0f} rad/s"
        kept = kept._replace(bandwidth=share * kept.bandwidth)
        return kept, f"the loop's latency is {1e3 * latency:.0f} ms; {change}"
    root = tuning.damping**-0.5
    values, modes = np.linalg.eigh(inertia * root * root[:, None])
    lightest = np.arange(len(root)) == np.abs(modes[:, 0]).argmax()
    if not 0 < values[0] < latency / _FASTEST or given["damping"][lightest].any():
        return None
    kept = kept._replace(damping=kept.damping * np.where(lightest, max(0.5, _AIM * values[0] / latency), 1))
    return kept, f"{joint_list(tuning.robot, lightest)} is lighter than described; lowered its damping"
