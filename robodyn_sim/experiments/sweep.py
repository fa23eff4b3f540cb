"""Laws side by side, over a grid of parameters and seeds."""

import math
import os
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_control import load_robot
from robodyn_control.errors import ParameterError, RobodynError
from robodyn_control.laws.registry import report
from robodyn_control.parameters import Parameters
from robodyn_control.robot import BUNDLED
from robodyn_sim.experiments.runs import MAX_SEED, Diverged, run_watched, seeded
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.scenario import Scenario, all_parameters
from robodyn_sim.simulation import Simulation
from robodyn_sim.task_figures import HEADINGS
from robodyn_sim.trace import Trace

__all__ = ["Sweep", "compare"]

MAX_RUNS = 10_000
"""About a day on two cores. More is most likely a mistyped grid."""

Summary = dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    """Every law, at every combination of the ``swept`` values, with every seed.

    Attributes:
        robot: A bundled robot's name, or a file.
        laws: Their names.
        duration: Simulated seconds of each run.
        parameters: Values for all runs, by dotted name.
        swept: The values to try, by dotted name.
        seeds: Each but 0 draws another payload and friction.
    """

    robot: str | Path
    laws: Sequence[str]
    duration: float = 60.0
    parameters: Mapping[str, Any] = field(default_factory=dict)
    swept: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    seeds: Sequence[int] = (0,)

    @property
    def runs(self) -> int:
        """The number of runs: laws times seeds times the points of the grid."""
        return math.prod(map(len, (self.laws, self.seeds, *self.swept.values())))


def compare(
    sweep: Sweep,
    workers: Workers,
    progress: Callable[[float], object] | None = None,
    on_trace: Callable[[Trace], object] | None = None,
) -> Summary:
    """Run a sweep. A law that raises an exception or returns a wrong shape is named on stderr.

    Args:
        sweep: What to run.
        workers: Where to run it.
        progress: Is told how many more runs are done, in fractions.
        on_trace: Is given what pictures need of each run that has the first seed and a result.

    Returns:
        ``{"laws": {law: summary}}``, in JSON types. One run's summary has ``error_mm``, and ``nodes`` for a
        wavelet law. If it gave no result, ``error_mm`` is None, and ``failed`` says why, or ``diverged``
        does, with the kind of ``fault``. Several runs add ``sweep`` or ``seeds`` to their mean.
        A task adds the other ``TaskFigures`` of its last repeat, and under ``repeats`` those of each.

    Raises:
        ParameterError: The sweep is not valid.
        RobodynError: Every run failed.
    """
    _check_size(sweep)
    robot = load_robot(sweep.robot)
    declared = Parameters(all_parameters(), robot.joints, robot.parameters, sweep.parameters)

    def typed(name: str, value: Any) -> Any:
        return np.asarray(Parameters(all_parameters(), robot.joints, {name: value})[name]).tolist()

    laws = [typed("law", law) for law in sweep.laws]
    axes = {name: [typed(name, value) for value in values] for name, values in sweep.swept.items()}
    for what, values in {"the laws": laws, "the seeds": sweep.seeds, **axes}.items():
        if len(set(map(str, values))) < len(values):
            raise ParameterError(f"{what}: a value is given twice")
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    given = {name: value for name, value in declared.items() if name in sweep.parameters}
    source = sweep.robot if sweep.robot in BUNDLED else _absolute(sweep.robot)
    tasks = [
        (
            Scenario(source, law, sweep.duration, _located(given | point)),
            seed,
            ", ".join([law, *(f"{name}={value}" for name, value in point.items())])
            if on_trace and seed == sweep.seeds[0]
            else "",
        )
        for law, point, seed in product(laws, points, sweep.seeds)
    ]
    results = workers.map(score, tasks, progress)
    if all(isinstance(result, Failure) for result in results):
        raise RobodynError(next(result.message for result in results if isinstance(result, Failure)))
    for result in results:
        if on_trace and not isinstance(result, Failure) and "trace" in result:
            on_trace(result.pop("trace"))
    broken = {
        scenario.law: result["diverged"]
        for (scenario, *_), result in zip(tasks, results, strict=True)
        if not isinstance(result, Failure) and result.get("fault") == "law_error"
    }
    for why in broken.values():
        report(why)
    ordered = iter({"error_mm": None, "failed": r.message} if isinstance(r, Failure) else r for r in results)
    return {
        "laws": {
            law: _law_summary(sweep, points, [[next(ordered) for _ in sweep.seeds] for _ in points])
            for law in laws
        }
    }


def score(task: tuple[Scenario, int, str]) -> Summary:
    """One run of a scenario under a seed. With a label, the summary also holds its ``trace``."""
    scenario, seed, label = task
    parameters = seeded(load_robot(scenario.robot), scenario.parameters, seed)
    try:
        with redirect_stdout(sys.stderr):  # A plug-in law may print, and stdout may be for the JSON alone.
            run = run_watched(Simulation(replace(scenario, parameters=parameters)))
    except Diverged as cause:
        return {"error_mm": None, "diverged": str(cause), "fault": cause.kind}
    nodes = {"nodes": int(np.sum(run.learnt["nodes"]))} if "nodes" in run.learnt else {}
    repeats = [asdict(figures) for figures in run.repeats]
    figures = repeats[-1] | {"repeats": repeats} if repeats else {"error_mm": run.error_mm}
    return figures | nodes | ({"trace": Trace.of(run, label)} if label else {})


def _check_size(sweep: Sweep) -> None:
    if not 1 <= sweep.runs <= MAX_RUNS:
        raise ParameterError(f"a comparison needs 1 to {MAX_RUNS} runs, and this one has {sweep.runs}")
    if not all(0 <= seed <= MAX_SEED for seed in sweep.seeds):
        raise ParameterError(f"a seed must be between 0 and {MAX_SEED}")
    if "law" in {*sweep.parameters, *sweep.swept}:
        raise ParameterError("name the laws with --laws, not as the parameter 'law'")
    for name in sweep.swept.keys() & sweep.parameters.keys():
        raise ParameterError(f"{name} is both set and swept")


def _absolute(source: Any) -> Any:
    """A file's whole path, since a cluster's workers run in other folders. Anything else is left alone."""
    path = os.path.expanduser(source)
    return os.path.abspath(path) if os.path.isfile(path) else source


def _located(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _absolute(value) if name.endswith((".model", "_file", ".task")) else value
        for name, value in parameters.items()
    }


def _law_summary(sweep: Sweep, points: list[dict[str, Any]], runs: list[list[Summary]]) -> Summary:
    """``runs`` holds each point's runs, in the order of the seeds."""

    def over_seeds(own: list[Summary]) -> Summary:
        if len(own) == 1:
            return own[0]
        return _mean(own) | {"seeds": [{"seed": s} | run for s, run in zip(sweep.seeds, own, strict=True)]}

    if not sweep.swept:
        return over_seeds(runs[0])
    rows = [{"parameters": point} | over_seeds(own) for point, own in zip(points, runs, strict=True)]
    return _mean([run for own in runs for run in own]) | {"sweep": rows}


def _mean(runs: list[Summary]) -> Summary:
    """The mean and the spread of the runs that gave a result, and how many did not."""
    summary: Summary = {}
    for name in (*HEADINGS, "nodes"):
        values = [run[name] for run in runs if run.get(name) is not None]
        if values or name == "error_mm":
            summary[name] = statistics.fmean(values) if values else None
            summary[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else None
            summary[f"{name}_min"] = min(values, default=None)
            summary[f"{name}_max"] = max(values, default=None)
    if settled := [run["settled"] for run in runs if "settled" in run]:
        summary["settled"] = all(settled)
    lost = {f"{how}_runs": sum(how in run for run in runs) for how in ("diverged", "failed")}
    return summary | {"runs": len(runs)} | lost
