"""The network that the ``mlp`` law starts from on a bundled robot."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from robodyn_control import load_robot
from robodyn_control.errors import RobodynError
from robodyn_control.learning.mlp_training import fit_mlp
from robodyn_control.learning.preprocess import make_examples
from robodyn_control.models import Mlp
from robodyn_control.models.base import torque_units
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation

SECONDS = 300.0
CUTOFF = 15.0
"""Hz. The online trainer's default, so that both learn from the same kind of example."""
SPACING = 0.008
"""Seconds between examples: eight in a period of the cutoff. Closer ones would repeat each other."""
UNLOADED = {"plant.payload_mass": 0.0, "plant.payload_inertia": 0.0}
_SIMULATION_SHARE = 0.7
"""Of the progress bar. Training takes the rest."""


def pretrain_mlp(
    robot: str | Path,
    seed: int = 0,
    seconds: float = SECONDS,
    progress: Callable[[float], object] | None = None,
) -> Mlp:
    """The paper's offline training, on random moves of the unloaded arm under PID.

    The network learns what the description's gravity torque leaves, as the controller supplies that.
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
    simulation = Simulation(Scenario(robot, "pid", seconds, UNLOADED | path))
    run = simulation.run(lambda step: report(_SIMULATION_SHARE * step / seconds))
    if run.fault:
        raise RobodynError(f"PID could not follow the training path: {run.fault.message}")
    lead = simulation.mode.tuning.lead
    examples = make_examples(run.time, run.measured, run.torque, CUTOFF, delay=lead, spacing=SPACING)
    body = described.dynamics()
    torque = examples.torque - np.array([body.gravity(q) for q in examples.position])
    model = fit_mlp(
        described.joint_names, (*examples.motion, torque), seed=seed, continuous=described.continuous
    )
    report(1 - _SIMULATION_SHARE)
    model.includes_gravity = False
    model.units = torque_units(described.prismatic)
    return model
