"""The vocabulary of a reproduction: experiments give records, and claims are judged on the records."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from robodyn_control import load_robot
from robodyn_control.arrays import Arrays, Vector
from robodyn_control.errors import ParameterError
from robodyn_sim.experiments.runs import MAX_SEED, seeded
from robodyn_sim.parallel import Failure
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import SCORED_SECONDS

LENGTHS = (0.01, 10.0)
TIME, TIP_ERROR = "Time (s)", "End-effector error (mm)"


@dataclass(frozen=True)
class Settings:
    """``length`` multiplies every duration and every number of examples."""

    seed: int = 0
    length: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.seed <= MAX_SEED:
            raise ParameterError(f"--seed must be between 0 and {MAX_SEED}, not {self.seed}")
        if not LENGTHS[0] <= self.length <= LENGTHS[1]:
            raise ParameterError(
                f"--length must be between {LENGTHS[0]:g} and {LENGTHS[1]:g}, not {self.length:g}"
            )

    def parameters(self, robot: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
        return seeded(load_robot(robot), parameters, self.seed)

    def scenario(self, robot: str, law: str, seconds: float, parameters: Mapping[str, Any]) -> Scenario:
        """``seconds`` is the duration at full length."""
        return Scenario(robot, law, seconds * self.length, self.parameters(robot, parameters))


@dataclass(frozen=True)
class Record:
    """``numbers`` go into the JSON, and ``series`` into figures."""

    numbers: dict[str, Any]
    series: Arrays
    step_us: float = 0.0
    """The median cost of the law's step near the end of the run, which depends on the computer."""

    def mean_error(self) -> tuple[Vector, Vector]:
        """Times, and the tip's mean error over the 5 s up to each; in a short run, over half of it."""
        time, sums = self.series["tip_time"], np.cumsum(np.r_[0.0, self.series["tip_error"]])
        count = max(1, min(int(np.searchsorted(time, SCORED_SECONDS)), len(time) // 2))
        return time[count - 1 :], (sums[count:] - sums[:-count]) / count


@dataclass(frozen=True)
class Experiment:
    """``measure`` must pickle. ``seconds`` is how long it simulates, at full length."""

    name: str
    measure: Callable[[Settings], Record]
    seconds: float


class MissingRecord(LookupError):
    """What a claim or a figure needs was not measured."""


@dataclass(frozen=True)
class Records:
    """Every experiment's outcome, by name."""

    outcomes: Mapping[str, Record | Failure]

    def __getitem__(self, name: str) -> Record:
        if isinstance(outcome := self.outcomes[name], Failure):
            raise MissingRecord(f"{name}: {outcome.message}")
        return outcome

    def __contains__(self, name: str) -> bool:
        return isinstance(self.outcomes[name], Record)


class Judgement(Enum):
    HOLDS = "holds"
    CONDITIONAL = "holds only under conditions"
    FAILS = "does not hold"
    UNKNOWN = "not measured"


@dataclass(frozen=True)
class Assessment:
    verdict: Judgement
    measured: str
    conditions: str = ""


def assessment(holds: bool, measured: str, conditions: str = "", elsewhere: bool = False) -> Assessment:
    """``holds`` is for the main experiment, and ``elsewhere`` for one of its variations."""
    otherwise = Judgement.CONDITIONAL if elsewhere else Judgement.FAILS
    return Assessment(Judgement.HOLDS if holds else otherwise, measured, conditions)


@dataclass(frozen=True)
class Claim:
    """What a paper says, and the test that it is put to. Most claims give no number, so the test is ours."""

    name: str
    statement: str
    test: str
    judge: Callable[[Records], Assessment]

    def judged(self, records: Records) -> Assessment:
        try:
            return self.judge(records)
        except MissingRecord as cause:
            return Assessment(Judgement.UNKNOWN, str(cause))


@dataclass(frozen=True)
class Chart:
    """``name`` is the PNG file's. ``draw`` may raise ``MissingRecord``."""

    name: str
    title: str
    draw: Callable[[Figure, Records], None]
    caption: str = ""
    height: float = 3.6


@dataclass(frozen=True)
class Paper:
    """``assumed`` gives, by topic, what the paper leaves open and what was chosen instead."""

    name: str
    title: str
    setup: str
    experiments: tuple[Experiment, ...]
    claims: tuple[Claim, ...]
    charts: tuple[Chart, ...]
    assumed: Callable[[Settings], dict[str, str]]


def listed(values: Iterable[float], style: str = "g") -> str:
    return ", ".join(format(value, style) for value in values)
