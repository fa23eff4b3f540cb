"""Laws side by side, over a grid of parameters and seeds."""

import math
import os
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_control import load_robot
from robodyn_control.errors import ParameterError, RobodynError, TrajectoryError
from robodyn_control.laws.registry import LAWS, report
from robodyn_control.modes import chosen_mode
from robodyn_control.parameters import Parameters
from robodyn_control.robot import BUNDLED
from robodyn_control.trajectories.tasks.task import OVERRIDE
from robodyn_sim.experiments.fastest import SLOWEST, USUAL_RUNS, fastest
from robodyn_sim.experiments.runs import Diverged, run_watched, seeded
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.plant.parameters import SEED
from robodyn_sim.scenario import Scenario, all_parameters, planned_task
from robodyn_sim.simulation import Simulation
from robodyn_sim.tables import HEADINGS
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
        fastest: If not 0, each run is the fastest of the task that stays this many metres from its path.
        timed: Whether to give ``step_us``, the median cost of a step, which differs from run to run.
        every_trace: Whether runs of every seed have a trace.
    """

    robot: str | Path
    laws: Sequence[str]
    duration: float = 60.0
    parameters: Mapping[str, Any] = field(default_factory=dict)
    swept: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    seeds: Sequence[int] = (0,)
    fastest: float = 0.0
    timed: bool = False
    every_trace: bool = False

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
        ``{"laws": {law: summary}}``, in JSON types. One run's summary has ``error_mm``, and other
        figures. If it gave no result, ``error_mm`` is None, and ``failed`` says why, or ``diverged``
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
    mode, keys, jobs = chosen_mode(robot, given), [], {}
    for law, point, seed in product(laws, points, sweep.seeds):
        own = {name: value for name, value in point.items() if affects(name, law, mode)}
        first = seed == sweep.seeds[0]
        words = [law, *(f"{name}={value}" for name, value in own.items()), *[f"seed {seed}"] * (not first)]
        keys.append(label := ", ".join(words))
        scenario = Scenario(source, law, sweep.duration, _located(given | own))
        jobs[label] = scenario, seed, label if on_trace and (first or sweep.every_trace) else ""
    costs = [len(keys) / len(jobs)] * len(jobs)
    results = workers.map(partial(score, sweep.fastest, sweep.timed), jobs.values(), progress, costs)
    if all(isinstance(result, Failure) for result in results):
        raise RobodynError(next(result.message for result in results if isinstance(result, Failure)))
    done: dict[str, Summary] = {
        label: {"error_mm": None, "failed": result.message} if isinstance(result, Failure) else result
        for label, result in zip(jobs, results, strict=True)
    }
    for result in done.values():
        if on_trace and "trace" in result:
            on_trace(result.pop("trace"))
    broken = {
        jobs[label][0].law: run["diverged"] for label, run in done.items() if run.get("fault") == "law_error"
    }
    for why in broken.values():
        report(why)
    ordered = map(done.__getitem__, keys)
    return {
        "laws": {
            law: _law_summary(sweep, points, [[next(ordered) for _ in sweep.seeds] for _ in points])
            for law in laws
        }
    }


def score(tolerance: float, timed: bool, job: tuple[Scenario, int, str]) -> Summary:
    """A scenario under a seed, or with a ``tolerance`` its fastest run. A label asks for its ``trace``."""
    scenario, seed, label = job
    robot = scenario.loaded_robot()
    given = seeded(robot, scenario.parameters, seed)

    def summary(parameters: Mapping[str, Any], share: float) -> Summary:
        try:
            # A plug-in law may print, and stdout may be for the JSON alone.
            with redirect_stdout(sys.stderr):
                run = run_watched(Simulation(replace(scenario, parameters=parameters)), share)
        except Diverged as cause:
            return {"error_mm": None, "diverged": str(cause), "fault": cause.kind}
        repeats = [asdict(figures) for figures in run.repeats]
        found: Summary = repeats[-1] | {"repeats": repeats} if repeats else {"error_mm": run.error_mm}
        found["torque_nm"], found["chatter_nm"] = (float(np.sqrt(np.mean(x**2))) for x in run.torque_rms())
        if lowered := [status.backed_off for status in run.statuses if status.backed_off]:
            found["backed_off"] = {name: np.asarray(value).tolist() for name, value in lowered[-1].items()}
        if timed:
            found["step_us"] = 1e6 * float(np.median(run.spent))
        if "nodes" in run.learnt:
            found["nodes"] = int(np.sum(run.learnt["nodes"]))
        if label:
            trace = Trace.of(run, label)
            found["trace"] = replace(trace, tolerance=tolerance or trace.tolerance)
        return found

    if not tolerance:
        return summary(given, 1.0)
    try:
        task = planned_task(robot, given)
    except TrajectoryError:  # Its own speeds may be what the limits refuse.
        task = planned_task(robot, given | {OVERRIDE.name: SLOWEST})
    if not task:
        raise ParameterError("--fastest needs a --task")
    top = min(task.top_override, OVERRIDE.maximum)
    return fastest(
        lambda factor: summary(given | {OVERRIDE.name: factor}, 1 / USUAL_RUNS), top, 1e3 * tolerance
    )


def affects(name: str, law: str, mode: str) -> bool:
    """False for a parameter of other laws alone. A plug-in or a stock controller may read any."""
    if mode != "torque" or law not in LAWS or not LAWS[law].__module__.startswith("robodyn_control."):
        return True
    owners = [each for each, kind in LAWS.items() if any(name == own.name for own in kind.parameters)]
    return not owners or law in owners


def _check_size(sweep: Sweep) -> None:
    if not 1 <= sweep.runs <= MAX_RUNS:
        raise ParameterError(f"a comparison needs 1 to {MAX_RUNS} runs, and this one has {sweep.runs}")
    if not all(0 <= seed <= SEED.maximum for seed in sweep.seeds):
        raise ParameterError(f"a seed must be between 0 and {SEED.maximum}")
    if "law" in {*sweep.parameters, *sweep.swept}:
        raise ParameterError("name the laws with --laws, not as the parameter 'law'")
    if not 0 <= sweep.fastest <= 1:
        raise ParameterError(
            f"--fastest needs a distance from the path in m, such as 0.0005, not {sweep.fastest:g}"
        )
    if sweep.fastest and OVERRIDE.name in {*sweep.parameters, *sweep.swept}:
        raise ParameterError(f"--fastest finds {OVERRIDE.name} itself")
    for name in sweep.swept.keys() & sweep.parameters.keys():
        raise ParameterError(f"{name} is both set and swept")


def _absolute(source: Any) -> Any:
    """A file's whole path, since a cluster's workers run in other folders. Anything else is left alone."""
    path = os.path.expanduser(source)
    return os.path.abspath(path) if os.path.isfile(path) else source


def _located(parameters: Mapping[str, Any]) -> dict[str, Any]:
    named = [name for name in parameters if name.endswith((".model", "_file", ".task"))]
    named += [name for name, value in parameters.items() if str(value).lower().endswith(".npz")]
    return {**parameters, **{name: _absolute(parameters[name]) for name in named}}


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
    for name in HEADINGS:
        values = [run[name] for run in runs if run.get(name) is not None]
        if values or name == "error_mm":
            summary[name] = statistics.fmean(values) if values else None
            summary[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else None
            summary[f"{name}_min"] = min(values, default=None)
            summary[f"{name}_max"] = max(values, default=None)
    if settled := [run["settled"] for run in runs if "settled" in run]:
        summary["settled"] = all(settled)
    if lowered := [run["backed_off"] for run in runs if "backed_off" in run]:
        summary["backed_off"] = lowered[0]
    lost = {f"{how}_runs": sum(how in run for run in runs) for how in ("diverged", "failed")}
    return summary | {"runs": len(runs)} | lost
