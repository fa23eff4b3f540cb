"""Lowers the gains to what the real loop can bear: from what a law has identified, and when it rings."""

from collections.abc import Callable

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.controller.ringing import Ringing
from robodyn_control.safety.monitors import Fault, joint_list
from robodyn_control.tuning import NOMINAL_BANDWIDTH, Tuning

_STEPS, _QUIET = 7, 2.0
"""Halvings for one joint, which cover having no rotor at all, and the quiet seconds that renew them."""
_INTEGRAL_STEPS = 2
"""Slow ringing that outlasts these may come from a very long latency, so the bandwidth is lowered too."""
_LEAST = 1e-4
"""A share of a gain. It only keeps the gain from reaching zero, which would mean that it is not given."""
_GENTLE = 0.7
"""A step where halving is not needed. The error grows with the inverse square or cube of it."""
_BY_INTEGRAL, _BY_EITHER, _BY_LATENCY = 1.0, 2.0, 4.0
"""In bandwidths. Ringing below the first is the integral's, and below the second it may be. Up to the third,
every joint is too late. A stop has no integral."""
_PHASE_LAG = 0.5
"""Radians that a measured latency may cost at the bandwidth. An assumed one gets twice this margin."""
_FASTEST, _AIM = 1.8, 1.2
"""A mode's crossover times the latency: where it nears ringing, and what it is lowered to."""


class Backoff:
    """Changes ``tuning.backoff``, ``scale``, ``slowdown`` and ``coupling_share``.

    After a change, ``tuning`` needs a refresh. The methods that may make none return whether they did.
    """

    def __init__(self, tuning: Tuning, report: Callable[[str], None]) -> None:
        self._tuning, self._report = tuning, report
        self._steps, self._last = np.zeros(tuning.robot.joints), -np.inf
        self._before = self._shares()

    def after_ringing(self, time: float, ringing: Ringing, inertia: Matrix, fault: Fault | None) -> bool:
        """One step, unless all have been tried and the law is to blame. ``inertia`` is the links' own."""
        tuning, (joints, frequency, wide) = self._tuning, ringing
        if abs(time - self._last) > _QUIET:
            self._steps[:], self._before = 0, self._shares()
        self._last = time
        if self._steps[joints].min() >= _STEPS and not fault:
            return False
        self._steps[joints] += 1
        steps, bandwidths = self._steps[joints].min(), frequency / (tuning.pace * NOMINAL_BANDWIDTH)
        if fault and fault.stops:
            bandwidths = np.inf
        if bandwidths < (_BY_INTEGRAL if steps == 1 else _BY_EITHER):
            tuning.slowdown = max(_GENTLE * tuning.slowdown, _LEAST)
        if bandwidths < _BY_INTEGRAL and steps <= _INTEGRAL_STEPS:
            step = "lowered the rate of adaptation"
        elif frequency < (_BY_EITHER if fault else _BY_LATENCY) * tuning.bandwidth:
            tuning.scale = max((0.5 if wide else _GENTLE) * tuning.scale, _LEAST)
            step = f"lowered the bandwidth, for a latency of about {1e3 * np.pi / 2 / frequency:.0f} ms"
        else:
            if (tuning.coupling * inertia.diagonal() > tuning.damping / 2)[joints].any():
                tuning.coupling_share /= 2
            self._lower(joints, 0.5)
            step = "halved the damping there"
        names = joint_list(tuning.robot, joints)
        self._report(f"ringing at {frequency / 2 / np.pi:.0f} Hz on {names}; {step}")
        return True

    def after_identification(self, inertia: Matrix, latency: float) -> bool:
        """Fit the gains to an estimate of the inertia at the present pose, and of the undeclared latency."""
        tuning, given = self._tuning, self._tuning.parameters
        latency = tuning.latency + max(latency, 0.0)
        # A tenth less is not worth a change of gains.
        if not given["bandwidth"] and (share := _PHASE_LAG / latency / tuning.bandwidth) < 0.9:
            tuning.scale *= share
            self._report(
                f"the loop's latency is {1e3 * latency:.0f} ms; lowered the bandwidth to"
                f" {share * tuning.bandwidth:.0f} rad/s"
            )
            return True
        root = tuning.damping**-0.5
        values, modes = np.linalg.eigh(inertia * root * root[:, None])
        lightest = np.arange(len(root)) == np.abs(modes[:, 0]).argmax()
        if not 0 < values[0] < latency / _FASTEST or given["damping"][lightest].any():
            return False
        self._lower(lightest, max(0.5, _AIM * values[0] / latency))
        self._report(f"{joint_list(tuning.robot, lightest)} is lighter than described; lowered its damping")
        return True

    def undo(self) -> None:
        """Take back the last run of steps. They did not end the ringing, and would leave a fall-back soft."""
        tuning, self._last = self._tuning, -np.inf
        tuning.backoff[:], tuning.scale, tuning.slowdown, tuning.coupling_share = self._before

    def _shares(self) -> tuple[Vector, float, float, float]:
        tuning = self._tuning
        return tuning.backoff.copy(), tuning.scale, tuning.slowdown, tuning.coupling_share

    def _lower(self, joints: Mask, share: float) -> None:
        backoff: Vector = self._tuning.backoff
        backoff[joints] = np.maximum(share * backoff[joints], _LEAST)
