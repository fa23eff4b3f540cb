"""What one step of each law costs. Unlike every other result, this differs from run to run."""

import time
from collections.abc import Mapping

import numpy as np

from robodyn_control import Setpoint
from robodyn_control.arrays import Arrays
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation

_TURN = 100
"""Steps that a law makes before the next has its turn, so that all meet the same load on the machine."""


def step_costs(runs: Mapping[str, tuple[Scenario, dict[str, Arrays]]], steps: int) -> dict[str, float]:
    """The median microseconds of ``Controller.step`` in closed loop, from a learnt state."""
    simulations = {name: Simulation(scenario) for name, (scenario, _) in runs.items()}
    for name, (_, state) in runs.items():
        simulations[name].controller.restore(state)
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(max(1, steps // _TURN)):
        for name, simulation in simulations.items():
            seconds[name] += _timed_turn(simulation)
    return {name: 1e6 * float(np.median(values)) for name, values in seconds.items()}


def _timed_turn(simulation: Simulation) -> list[float]:
    plant, seconds = simulation.plant, []
    for row in zip(*simulation.trajectory.sample(plant.time + plant.period * np.arange(_TURN)), strict=True):
        now, position, reference = plant.time, plant.measure(), Setpoint(*row)
        before = time.perf_counter()
        torque = simulation.controller.step(now, position, reference)
        seconds.append(time.perf_counter() - before)
        plant.command(torque)
        plant.step()
    return seconds
