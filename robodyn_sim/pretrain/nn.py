"""The networks that the ``nn`` law starts from: offline training on PD runs of the unloaded arm."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from robodyn_control import load_robot
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import RobodynError
from robodyn_control.laws.nn import training
from robodyn_control.laws.nn.network import SigmoidNetwork
from robodyn_control.laws.nn.search import GeneticSearch
from robodyn_control.laws.nn.training import Structure
from robodyn_control.learning.preprocess import Examples, join_examples
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.pretrain.mlp import unloaded_examples
from robodyn_sim.scenario import Scenario

PAPER = Structure((14,), (0.57, 0.91))
DENSE = Structure((14,), (1.0, 1.0))
SECONDS = 15.0
SPEEDS = (0.9, 0.3, 0.9, 0.6, 0.9, 0.7)
"""Of each run, as a share of the limits. The last is held out."""
_EXAMPLES = 1500
"""Some fifteen for each weight. Each step of Levenberg-Marquardt costs in proportion."""
_SLIDING = 0.02
"""The share of its velocity limit below which a joint may stick, so that its torque says little."""
_SIZE_PENALTY = 0.5
"""In the search, twice the parameters must bring the error down by 2 to this power."""

Progress = Callable[[float], object] | None


@dataclass(frozen=True)
class TrainingSet:
    """Rows of scaled inputs and outputs. ``blank`` is the untrained network with those scales."""

    blank: SigmoidNetwork
    training: tuple[Matrix, Matrix]
    held_out: tuple[Matrix, Matrix]

    def fit(self, structure: Structure | None = None) -> SigmoidNetwork:
        """A trained network of that structure, or of the one that ``nn`` starts with on any robot."""
        if structure is None:
            perceptron = training.train(self.blank.perceptron, *self.training, steps=30)
        else:
            perceptron = training.build(structure, *self.training)
        return replace(self.blank, perceptron=perceptron)

    def errors(self, network: SigmoidNetwork) -> Vector:
        """Each joint's root mean square error on the held-out run, in Nm or N."""
        return training.errors(network.perceptron, *self.held_out) * network.output_scale

    def cost(self, structure: Structure) -> float:
        network = self.fit(structure)
        error = np.sqrt(np.square(self.errors(network) / network.output_scale).mean())
        return math.log(error) + _SIZE_PENALTY * math.log(network.perceptron.parameter_count)


def collect(robot: str | Path, workers: Workers, seed: int = 0, progress: Progress = None) -> TrainingSet:
    """Run PD once for each of ``SPEEDS``; ``progress`` is told of each run."""
    described = load_robot(robot)
    described.require_inertias("offline training in simulation")
    runs = []
    for run in workers.map(partial(_record, robot, seed), range(len(SPEEDS)), progress):
        if isinstance(run, Failure):
            raise RobodynError(run.message)
        runs.append(run)
    examples, held_out = join_examples(runs[:-1]).thinned(_EXAMPLES), runs[-1]
    if min(len(examples), 5 * len(held_out)) < 100:
        raise RobodynError(f"under PD the joints of {described.name} seldom all move: raise 'bandwidth'")
    blank = SigmoidNetwork.untrained(described, examples.torque.std(axis=0).clip(1e-6))
    x = blank.inputs(*examples.motion)
    blank = replace(
        blank,
        input_mean=blank.input_mean + blank.input_scale * x.mean(axis=0),
        input_scale=blank.input_scale * x.std(axis=0).clip(1e-3),
    )
    rows = [(blank.inputs(*part.motion), part.torque / blank.output_scale) for part in (examples, held_out)]
    return TrainingSet(blank, *rows)


def evolve(
    data: TrainingSet, search: GeneticSearch, workers: Workers, progress: Progress = None
) -> SigmoidNetwork:
    """The best network that the search finds; ``progress`` is told of each candidate."""

    def score(structures: list[Structure]) -> list[float]:
        costs = workers.map(data.cost, structures, progress)
        failures = [cost.message for cost in costs if isinstance(cost, Failure)]
        if len(failures) == len(costs):
            raise RobodynError(f"no network of a generation could be trained: {failures[0]}")
        return [math.inf if isinstance(cost, Failure) else cost for cost in costs]

    return data.fit(search.run(score)[-1])


def pretrain_nn(
    robot: str | Path, search: GeneticSearch, workers: Workers, progress: Callable[[float], object]
) -> dict[str, SigmoidNetwork]:
    """The networks to ship, by the suffix of their file's name. ``progress`` is told shares of the work.

    As in the paper, the SCARA's comes from the search; the dense one is there to compare it with.
    """
    if str(robot).strip().lower() != "scara":
        return {"": collect(robot, workers, search.seed, lambda runs: progress(runs / len(SPEEDS))).fit()}
    total = len(SPEEDS) + search.candidates
    data = collect(robot, workers, search.seed, lambda runs: progress(runs / total))
    found = evolve(data, search, workers, lambda candidates: progress(candidates / total))
    return {"": found, "_dense": data.fit(DENSE)}


def _record(source: str | Path, seed: int, number: int) -> Examples:
    """Wide swings under PD, about poses on both sides of the middle of the range, while all joints slide."""
    robot = load_robot(source)
    lower, upper = robot.workspace()
    side = (np.arange(robot.joints) + number) % 3 - 1
    path = {
        "plant.start": (lower + upper) / 2 + side * (upper - lower) / 7,
        "trajectory.kind": "wander",
        "trajectory.amplitude": np.minimum(0.29 * (upper - lower), 1.6),
        "trajectory.speed": SPEEDS[number],
        "trajectory.seed": (1000 + len(SPEEDS) * seed + number) % 2**31,
    }
    examples = unloaded_examples(Scenario(source, "pd", SECONDS, path), spacing=0.02)
    return examples[np.flatnonzero((np.abs(examples.velocity) > _SLIDING * robot.velocity_limit).all(axis=1))]
