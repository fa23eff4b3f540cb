"""The vocabulary of a reproduction: experiments give records, and claims compare the records' numbers."""

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from robodyn_control import load_robot
from robodyn_control.arrays import Arrays, Vector
from robodyn_control.parameters import Parameter
from robodyn_sim.experiments.runs import seeded
from robodyn_sim.parallel import Failure
from robodyn_sim.plant.parameters import SEED
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import SCORED_SECONDS, Run, Simulation

HOLDS, CONDITIONAL, FAILS, UNKNOWN = "holds", "holds only under conditions", "does not hold", "not measured"
TIME, TIP_ERROR = "Time (s)", "End-effector error (mm)"
CLEARLY = 2 / 3
"""Where a paper gives no number, one figure is clearly less than another at this share of it."""
_RELATIONS = {"<": operator.lt, "≤": operator.le, "=": operator.eq, "≥": operator.ge}


@dataclass(frozen=True)
class Settings:
    """``length`` multiplies every duration and every number of examples."""

    seed: int = 0
    length: float = 1.0

    def __post_init__(self) -> None:
        replace(SEED, name="--seed").check(self.seed, 0)
        Parameter("--length", 1.0, "", "", 0.01, 10).check(self.length, 0)

    def scenario(self, robot: str, law: str, seconds: float, parameters: Mapping[str, Any]) -> Scenario:
        """``seconds`` is the duration at full length."""
        return Scenario(robot, law, seconds * self.length, seeded(load_robot(robot), parameters, self.seed))


class Record(NamedTuple):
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


def tip_series(run: Run) -> Arrays:
    """What ``Record.mean_error`` needs."""
    return {"tip_time": run.tip_time, "tip_error": 1e3 * run.tip_error}


class MissingRecord(LookupError):
    """What a claim or a figure needs was not measured."""


class Records(dict[str, Record | Failure]):
    """Every experiment's outcome, by name. Asking for one that failed raises ``MissingRecord``."""

    def __getitem__(self, name: str) -> Record:
        if isinstance(outcome := super().__getitem__(name), Failure):
            raise MissingRecord(f"{name}: {outcome.message}")
        return outcome

    def number(self, term: str) -> Any:
        """``run.key`` is one of a run's numbers, and a bare ``run`` its ``error_mm``."""
        name, *keys = term.split(".")
        found: Any = self[name].numbers
        for key in keys or ["error_mm"]:
            found = found[key]
        if found is None:
            raise MissingRecord(f"{term}: the run was too short")
        return found


class Comparison(NamedTuple):
    """left < factor * right, say. A side is a term of ``Records.number`` or a value, and may be a list."""

    left: str
    relation: str
    right: Any
    factor: float = 1.0

    def outcomes(self, records: Records) -> Any:
        """One truth value for each entry."""
        left, right = self._sides(records)
        return _RELATIONS[self.relation](np.ravel(left), self.factor * np.ravel(right))

    def text(self, records: Records | None = None) -> str:
        """With ``records``, the measured values take the terms' places."""
        left, right = self._sides(records) if records else (self.left, self.right)
        relation = self.relation if not records or self.outcomes(records).all() else f"not {self.relation}"
        return f"{listed(left)} {relation} {f'{self.factor:.2g} x ' * (self.factor != 1)}{listed(right)}"

    def _sides(self, records: Records) -> list[Any]:
        return [records.number(side) if isinstance(side, str) else side for side in (self.left, self.right)]


class Claim(NamedTuple):
    """What a paper says, and the test that it is put to. Most claims give no number, so the test is ours."""

    statement: str
    test: Sequence[Comparison]
    """The claim holds if all of these do."""
    otherwise: Sequence[Sequence[Comparison]] = ()
    """Failing that, it holds under conditions if all of one such group do, for any entry."""
    beside: Sequence[Comparison] = ()
    """These are shown, and do not count."""

    def judged(self, records: Records) -> dict[str, str]:
        entry = {"statement": self.statement, "test": _joined(self.test)}
        try:
            holds = all(each.outcomes(records).all() for each in self.test)
            elsewhere = any(
                np.all([each.outcomes(records) for each in g], axis=0).any() for g in self.otherwise
            )
            measured = _joined(self.test, records)
            groups = [("Failing that,", group) for group in self.otherwise]
            groups += [("Not counted:", [each]) for each in self.beside]
            conditions = " ".join(f"{role} {_joined(g)}: {_joined(g, records)}." for role, g in groups)
        except MissingRecord as cause:
            return entry | {"verdict": UNKNOWN, "measured": str(cause), "conditions": ""}
        verdict = HOLDS if holds else CONDITIONAL if elsewhere else FAILS
        return entry | {"verdict": verdict, "measured": measured, "conditions": conditions}


def _joined(comparisons: Sequence[Comparison], records: Records | None = None) -> str:
    return " and ".join(each.text(records) for each in comparisons)


Chart = Callable[..., AbstractContextManager[Figure]]
"""Takes a file's name, a title, a caption and a height. Its block may raise ``MissingRecord``."""


class Paper(NamedTuple):
    name: str
    title: str
    setup: str
    experiments: Mapping[str, tuple[Callable[[Settings], Record], float]]
    """Each is a function that pickles, and the seconds that it simulates at full length."""
    claims: Mapping[str, Claim]
    draw: Callable[[Records, Chart], None]
    assumed: Callable[[Settings], dict[str, str]]
    """By topic, what the paper leaves open and what was chosen instead."""


def listed(values: Any) -> str:
    """Numbers to three digits. Text, a truth value and a whole number stay as they are."""
    return ", ".join(f"{v:.3g}" if isinstance(v, float) else str(v) for v in np.ravel(values).tolist())


def describe(scenario: Scenario, *prefixes: str) -> dict[str, str]:
    """The arm's values and the parameters with those ``prefixes``, files aside, as they run."""
    simulation, described = Simulation(scenario), {}
    arm = "rate", "delay", "plant.payload", "plant.viscous", "plant.coulomb", "plant.encoder_counts"
    for parameters in (simulation.plant.parameters, simulation.mode.parameters):
        for name, declared in parameters.declarations.items():
            if name.startswith(arm + prefixes) and not isinstance(value := parameters[name], str):
                described[name] = f"{listed(value)} {declared.unit}".strip() + f". {declared.description}"
    gains = simulation.mode.tuning
    return described | {"feedback": f"K_D = {listed(gains.damping)} Nm s/rad, and K_P = {gains.slope:g} K_D."}
