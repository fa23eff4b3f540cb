"""What every mode and the controller share: the state filter, the monitors, the fault and its log."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from robodyn_control.controller.state_filter import Observation, StateFilter
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.safety.history import History
from robodyn_control.safety.monitors import Fault, Monitor, Signals
from robodyn_control.tuning import RATE, TIP, VELOCITY_FILTER, VELOCITY_LIMIT

_limit = partial(Parameter, default=0.0, minimum=0, per_joint=True)
PARAMETERS = (
    RATE,
    VELOCITY_FILTER,
    TIP,
    Parameter("state_file", "", "", "Learnt state is loaded from here at the start, and saved here."),
    VELOCITY_LIMIT,
    _limit(
        "limits.tracking_error",
        unit="rad",
        description="Stop above this; 0 is more than PD ever needs.",
        maximum=100,
    ),
    Parameter(
        "limits.position_margin", 0.05, "rad", "Stop this far past a limit; negative stops short.", -1, 100
    ),
    Parameter("limits.state_timeout", 0.25, "s", "Stop after this long with no usable state.", 0.001, 60),
)

CHECK_PERIOD = 0.01
"""Seconds. In every cycle, the monitors would cost as much as a law."""


class Supervisor:
    """Filters the states, runs the ``monitors``, and latches the gravest fault.

    Args:
        robot: The arm.
        parameters: Checked values, which include ``PARAMETERS``.
        react: Called with a fault that has just latched, and whether there was none before it.
    """

    def __init__(self, robot: Robot, parameters: Parameters, react: Callable[[Fault, bool], None]) -> None:
        self.parameters, self._react = parameters, react
        self.events: deque[str] = deque(maxlen=100)
        """Messages for a person. Whoever logs them removes them."""
        self.history = History(robot.joints, parameters["rate"])
        self.filter = StateFilter(robot, parameters, self.events.append)
        self.monitors: list[Monitor] = []
        self.fault: Fault | None = None
        self._allowed, self._due = True, 0.0
        self._interval = CHECK_PERIOD - 0.5 / parameters["rate"]

    @property
    def learnable(self) -> bool:
        """There is no fault, and no monitor objects to learning."""
        return self._allowed and self.fault is None

    @property
    def settled(self) -> bool:
        return all(monitor.settled for monitor in self.monitors)

    def configure(self) -> None:
        self.filter.configure()
        for monitor in self.monitors:
            monitor.configure()

    def observe(self, time: float, position: ArrayLike, velocity: ArrayLike | None) -> Observation:
        """Give the filter a state, and latch any fault that it finds."""
        observation, fault = self.filter.observe(time, position, velocity)
        if observation is Observation.RESTARTED:
            self._restart_monitors()
            if self.filter.time <= self.history.snapshot(1).time.max(initial=-math.inf):
                self.history.clear()
        if fault:
            self.latch(fault)
        return observation

    def due(self) -> bool:
        """Whether it is time for ``check``."""
        return self.filter.time >= self._due

    def check(self, signals: Signals) -> None:
        self._due = signals.time + self._interval
        faults = [monitor.check(signals) for monitor in self.monitors]
        self._allowed = all(monitor.learnable for monitor in self.monitors)
        for fault in filter(None, faults):
            self.latch(fault)

    def latch(self, fault: Fault) -> None:
        """Make ``fault`` the present one, unless that is as grave."""
        if self.fault is not None and (self.fault.stops or not fault.stops):
            return
        first, self.fault = self.fault is None, replace(fault, time=self.filter.time)
        self._react(self.fault, first)
        outcome = "braking and holding until reset" if fault.stops else "following with plain feedback"
        self.events.append(f"{fault.message}; {fault.outcome or outcome}")

    def end_fall_back(self) -> None:
        """Clear a fault that does not stop the arm."""
        if self.fault and not self.fault.stops:
            self.fault = None

    def reset(self) -> None:
        self.fault = None
        self._restart_monitors()

    def _restart_monitors(self) -> None:
        self._allowed, self._due = True, self.filter.time
        for monitor in self.monitors:
            monitor.restart(self.filter.time, self.filter.position)
