"""The network that the ``mlp`` law starts from on a bundled robot."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_control import load_robot
from robodyn_control.errors import RobodynError
from robodyn_control.learning import online
from robodyn_control.learning.mlp_training import fit_mlp
from robodyn_control.learning.online.trainer import SPACING
from robodyn_control.learning.preprocess import Examples, make_examples
from robodyn_control.models import Mlp
from robodyn_control.models.base import torque_units
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation

SECONDS = 300.0
CUTOFF: Any = next(each.default for each in online.PARAMETERS if each.name == "trainer.cutoff")
"""Hz. The online trainer's default, so that both learn from the same kind of example."""


def unloaded_examples(
    scenario: Scenario, spacing: float, progress: Callable[[float], object] | None = None
) -> Examples:
    """A run with no payload, less the description's gravity torque, which the controller supplies."""
    unloaded = {"plant.payload_mass": 0.0, "plant.payload_inertia": 0.0, **scenario.parameters}
    simulation = Simulation(replace(scenario, parameters=unloaded))
    run, tuning = simulation.run(progress), simulation.mode.tuning
    if run.fault:
        raise RobodynError(f"{scenario.law} could not follow a training path: {run.fault.message}")
    examples = make_examples(run.time, run.measured, run.torque, CUTOFF, delay=tuning.lead, spacing=spacing)
    body = run.robot.dynamics(gravity=not tuning.parameters["gravity_compensated"])
    return replace(examples, torque=examples.torque - [body.gravity(q) for q in examples.position])


def pretrain_mlp(
    robot: str | Path,
    seed: int = 0,
    seconds: float = SECONDS,
    progress: Callable[[float], object] | None = None,
) -> Mlp:
    """The paper's offline training, on random moves of the unloaded arm under PID.

    ``progress`` is told of the share of the work done since its last call.
    """
    report = progress or (lambda share: None)
    described = load_robot(robot)
    path = {
        "trajectory.kind": "random",
        "trajectory.duration": seconds,
        "trajectory.seed": seed,
        "trajectory.speed": 0.8,
        "trajectory.amplitude": np.where(described.prismatic, 0.3, 1.8),
    }
    scenario = Scenario(robot, "pid", seconds, path)
    examples = unloaded_examples(scenario, SPACING, lambda step: report(step / seconds / 2))
    rows = (*examples.motion, examples.torque)
    model = fit_mlp(described.joint_names, rows, seed=seed, continuous=described.continuous)
    report(1 / 2)
    model.includes_gravity = False
    model.units = torque_units(described.prismatic)
    return model
