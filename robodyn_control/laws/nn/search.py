"""A genetic search for the perceptron's layers, neurons and connectivity."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from robodyn_control.errors import ParameterError
from robodyn_control.laws.nn.network import MAX_HIDDEN_LAYERS
from robodyn_control.laws.nn.training import Structure

_LEAST_NEURONS, _LEAST_CONNECTIVITY = 2, 0.2
"""Less is not worth a training run: pruning leaves every neuron a way in and a way out in any case."""
_ELITE, _TOURNAMENT = 2, 3
"""Candidates kept unchanged, and drawn for each parent. Both are small, so that 16 candidates stay varied."""
_MUTATION = 0.3
"""The chance that a gene changes. A structure has three to five genes, so about one does."""


@dataclass(frozen=True)
class GeneticSearch:
    population: int = 16
    generations: int = 10
    max_layers: int = 2
    max_neurons: int = 24
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least, most in (
            ("population", _ELITE + 1, 1000),
            ("generations", 1, 1000),
            ("max_layers", 1, MAX_HIDDEN_LAYERS),
            ("max_neurons", _LEAST_NEURONS, 64),
            ("seed", 0, 2**31 - 1),
        ):
            if not least <= (value := getattr(self, name)) <= most:
                raise ParameterError(
                    f"{name.replace('_', '-')} must be between {least} and {most}, not {value}"
                )

    @property
    def candidates(self) -> int:
        """How many structures are scored in all."""
        return self.population + (self.generations - 1) * (self.population - _ELITE)

    def run(self, score: Callable[[list[Structure]], Sequence[float]]) -> list[Structure]:
        """The best structure after each generation. ``score`` gives costs, infinite for a failure."""
        random = np.random.default_rng(self.seed)
        ranked: list[tuple[float, Structure]] = []
        best = []
        for _ in range(self.generations):
            elite = ranked[:_ELITE]
            children = [
                self._child(ranked, random) if ranked else self._random(random)
                for _ in range(self.population - len(elite))
            ]
            costs = [cost if math.isfinite(cost) else math.inf for cost in score(children)]
            ranked = sorted(elite + list(zip(costs, children, strict=True)), key=lambda entry: entry[0])
            best.append(ranked[0][1])
        return best

    def _random(self, random: np.random.Generator) -> Structure:
        layers = random.integers(1, self.max_layers + 1)
        neurons = random.integers(_LEAST_NEURONS, self.max_neurons + 1, layers)
        return self._within_limits(neurons.tolist(), random.uniform(0.3, 1, layers + 1).tolist(), random)

    def _child(self, ranked: list[tuple[float, Structure]], random: np.random.Generator) -> Structure:
        """Two winners of tournaments, crossed gene by gene, then mutated."""
        parents = [ranked[random.integers(len(ranked), size=_TOURNAMENT).min()][1] for _ in range(2)]
        layers = len(parents[0].neurons)
        if random.random() < _MUTATION / 3:
            layers = int(random.integers(1, self.max_layers + 1))
        neurons, connectivity = [], []
        for layer in range(layers):
            sizes, shares = parents[random.integers(2)].neurons, parents[random.integers(2)].connectivity[:-1]
            neurons.append(sizes[min(layer, len(sizes) - 1)])
            connectivity.append(shares[min(layer, len(shares) - 1)])
        connectivity.append(parents[random.integers(2)].connectivity[-1])

        def mutated(genes: Sequence[float], spread: float) -> list[float]:
            return [gene + (random.random() < _MUTATION) * random.normal(0, spread) for gene in genes]

        return self._within_limits(mutated(neurons, 3.0), mutated(connectivity, 0.15), random)

    def _within_limits(
        self, neurons: Sequence[float], connectivity: Sequence[float], random: np.random.Generator
    ) -> Structure:
        return Structure(
            tuple(min(max(round(size), _LEAST_NEURONS), self.max_neurons) for size in neurons),
            tuple(round(min(max(share, _LEAST_CONNECTIVITY), 1.0), 2) for share in connectivity),
            int(random.integers(2**31)),
        )
