"""The monitors alone, on torques that are known."""

import numpy as np
import pytest

from robodyn_control import Controller, Setpoint, load_robot
from robodyn_control.safety.history import History
from robodyn_control.safety.monitors import OscillationMonitor, Signals

TIMES = np.arange(0, 0.6, 0.001)


@pytest.mark.parametrize(
    ("share", "oscillates"),
    [
        (0.3 * np.sin(2 * np.pi * 10 * TIMES), True),
        (3 * TIMES - 0.9 + 0.3 * np.sin(2 * np.pi * 30 * TIMES), True),
        (3 * TIMES - 0.9 + 0.14 * np.sign(np.sin(2 * np.pi * 100 * TIMES)), False),
    ],
    ids=["a swing", "a swing on a rise", "a rough rise"],
)
def test_only_the_swing_about_a_rise_counts_as_oscillation(share, oscillates):
    tuning, history, rest = Controller(load_robot("scara"), "pd").tuning, History(2, 1000), np.zeros(2)
    monitor, faults = OscillationMonitor(tuning, history), []
    for time, torque in zip(TIMES, np.outer(share, tuning.effort_scale), strict=True):
        history.append(time, rest, torque, rest, True)
        faults.append(monitor.check(Signals(time, rest, rest, Setpoint(rest, rest, rest), rest, torque)))
    assert any(faults) == oscillates
