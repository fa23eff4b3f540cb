"""What every experiment shares: the meaning of a seed, and of a run that diverges."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control import Robot
from robodyn_control.errors import RobodynError
from robodyn_control.parameters import Parameters, select
from robodyn_sim import plant
from robodyn_sim.parallel import advance
from robodyn_sim.plant.parameters import SEED
from robodyn_sim.scenario import all_parameters, planned_task, task_plant
from robodyn_sim.simulation import Run, Simulation

DRAWN = ("plant.payload_mass", "plant.viscous", "plant.coulomb")
DRAWN_SPREAD = 0.2
"""Enough to show whether a result depends on one arm, and little enough that the same gains suit all."""


class Diverged(RobodynError):
    """The controller took the law off the arm, so what follows would not be that law's error."""

    def __init__(self, message: str, kind: str = "") -> None:
        super().__init__(message)
        self.kind = kind


def seeded(robot: Robot, parameters: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """``parameters`` with another payload and friction, and with every ``*.seed`` moved on by ``seed``.

    Seed 0 changes nothing, and no seed changes what ``parameters`` name.
    """
    if not seed:
        return dict(parameters)
    random = np.random.default_rng(seed)
    given = task_plant(robot, planned_task(robot, parameters)) | select(plant.PARAMETERS, parameters)
    usual = plant.Plant(robot, given).parameters
    drawn = {
        name: (usual[name] * (1 + DRAWN_SPREAD * random.uniform(-1, 1, np.shape(usual[name])))).tolist()
        for name in DRAWN
    }
    declared = Parameters(all_parameters(), robot.joints, robot.parameters)
    seeds = {n: (value + seed) % (SEED.maximum + 1) for n, value in declared.items() if n.endswith(".seed")}
    return drawn | seeds | dict(parameters)


def run_watched(simulation: Simulation, share: float = 1.0) -> Run:
    """The run, or ``Diverged`` at its first fault. It counts as ``share`` of the caller's task."""

    def check(seconds: float) -> None:
        if fault := simulation.mode.fault:
            why = f"diverged at {fault.time:.1f} s with the fault {fault.kind}: {fault.message}"
            raise Diverged(why, fault.kind)
        advance(share * seconds / simulation.duration)

    return simulation.run(check)
