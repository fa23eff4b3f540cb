import math

import numpy as np
import pytest

from robodyn_control import Controller, Setpoint, load_robot
from robodyn_control.nodes.common.timing import Timing, find_lag
from robodyn_control.trajectories import make_trajectory
from robodyn_sim.plant import Plant


def timed(stamps, latencies=None, rate=1000.0):
    timing = Timing(rate)
    for stamp, latency in zip(stamps, [1e-4] * len(stamps) if latencies is None else latencies, strict=True):
        timing.record(stamp, latency, np.zeros(2), None)
    timing.summarise()
    return timing


def test_missing_states_and_late_answers_count_but_jitter_does_not():
    stamps = np.arange(1000) / 1000
    assert timed(stamps + np.random.default_rng(0).uniform(0, 6e-4, 1000)).missed == 0
    assert timed(np.delete(stamps, [10, 500, 501, 502])).missed == 4
    assert timed(stamps, np.where(np.arange(1000) < 7, 2e-3, 1e-4)).missed == 7


def test_latency_percentiles():
    assert timed(np.arange(1000) / 1000, np.arange(1000) * 1e-6).latency == pytest.approx(
        (5e-4, 9.9e-4, 9.99e-4)
    )


def test_a_wrong_rate_is_named():
    assert "500 Hz" in timed(np.arange(300) / 500).mismatch(0.001)
    assert not timed(np.arange(300) / 1000).mismatch(0.001)


@pytest.mark.parametrize(("cycles", "noise"), [(1, 0.0), (5, 0.0), (5, 1.0)])
def test_the_delay_is_measured_from_the_reported_effort(cycles, noise):
    robot, timing, random = load_robot("scara"), Timing(1000.0), np.random.default_rng(0)
    plant, controller = Plant(robot, {"plant.delay_cycles": cycles}), Controller(robot, "pd")
    times = np.arange(700) / 1000
    for time, *reference in zip(times, *make_trajectory(robot, {}, robot.home).sample(times), strict=True):
        torque = controller.step(time, plant.measure(), Setpoint(*reference))
        timing.record(time, 1e-4, torque, plant.torque + random.normal(0, noise * np.array([1, 0.1])))
        plant.command(torque)
        plant.step()
    timing.summarise()
    assert timing.delay == pytest.approx(cycles / 1000)
    assert ("5 ms" in timing.mismatch(0.001)) == (cycles == 5)


@pytest.mark.parametrize("effort", [0.0, math.nan, np.random.default_rng(1).normal(size=(500, 2))])
def test_an_effort_that_is_not_the_command_gives_no_delay(effort):
    commands = np.random.default_rng(0).normal(size=(500, 2))
    assert find_lag(commands, np.broadcast_to(effort, commands.shape), 100) is None
