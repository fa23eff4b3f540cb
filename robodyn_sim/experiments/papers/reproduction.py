"""Every experiment of both papers, and the verdict on each claim."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from robodyn_sim.experiments.papers.adaptive import PAPER as ADAPTIVE
from robodyn_sim.experiments.papers.feedforward import PAPER as FEEDFORWARD
from robodyn_sim.experiments.papers.records import Experiment, Record, Records, Settings
from robodyn_sim.parallel import Failure, Workers

FORMAT_VERSION = 1
PAPERS = (ADAPTIVE, FEEDFORWARD)
EXPERIMENTS = tuple(experiment for paper in PAPERS for experiment in paper.experiments)
SECONDS = sum(experiment.seconds for experiment in EXPERIMENTS)


@dataclass(frozen=True)
class Reproduction:
    """The same settings always give the same ``summary``."""

    settings: Settings
    records: Records

    @property
    def failures(self) -> dict[str, str]:
        outcomes = self.records.outcomes.items()
        return {name: outcome.message for name, outcome in outcomes if isinstance(outcome, Failure)}

    def summary(self) -> dict[str, Any]:
        """All that does not depend on the machine's speed, in JSON types."""
        return {
            "format_version": FORMAT_VERSION,
            "simulated": True,
            "seed": self.settings.seed,
            "length": self.settings.length,
            "claims": {
                claim.name: {
                    "paper": paper.name,
                    "statement": claim.statement,
                    "test": claim.test,
                    "verdict": (found := claim.judged(self.records)).verdict.value,
                    "measured": found.measured,
                    "conditions": found.conditions,
                }
                for paper in PAPERS
                for claim in paper.claims
            },
            "experiments": {
                name: {"failure": outcome.message} if isinstance(outcome, Failure) else outcome.numbers
                for name, outcome in self.records.outcomes.items()
            },
            "assumed": {paper.name: paper.assumed(self.settings) for paper in PAPERS},
        }


def reproduce(
    settings: Settings, workers: Workers, progress: Callable[[float], object] | None = None
) -> Reproduction:
    """``progress`` is told of the simulated seconds since its last call: ``length * SECONDS`` in all."""
    seconds = [settings.length * experiment.seconds for experiment in EXPERIMENTS]
    outcomes = workers.map(partial(_measure, settings), EXPERIMENTS, progress, seconds)
    records = Records({e.name: outcome for e, outcome in zip(EXPERIMENTS, outcomes, strict=True)})
    return Reproduction(settings, records)


def _measure(settings: Settings, experiment: Experiment) -> Record:
    return experiment.measure(settings)
