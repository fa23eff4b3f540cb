"""Run laws side by side on a simulated arm, over parameters and seeds if asked."""

import argparse
import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robodyn_cli import options
from robodyn_control import Robot, load_robot
from robodyn_control.errors import ParameterError, RobodynError
from robodyn_control.laws import LAWS
from robodyn_control.modes import MODE, require_law
from robodyn_sim.experiments.sweep import Sweep, affects, compare
from robodyn_sim.parallel import Workers
from robodyn_sim.plant.twin import twin_defaults
from robodyn_sim.simulation import SCORED_SECONDS
from robodyn_sim.tables import Rows, comparison_table, rows_of, time_saved
from robodyn_sim.trace import Trace

USUAL_LAWS = {
    "torque": "pid,mba,nn,wn_plus,mlp,composite",
    "feedforward": "pid,mlp,composite",
    "position": "none,servo",
    "stream": "none,servo",
}
_MOST_WRITTEN = 1000
"""Runs whose traces are kept, which all lie in memory at once."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_robot(parser)
    usual = "; ".join(f"{laws} in {mode} mode" for mode, laws in USUAL_LAWS.items())
    about = f"any of {', '.join(LAWS)}, or the position mode's (default: {usual})"
    parser.add_argument("--laws", nargs="+", metavar="A,B", help=about)
    options.add_mode(parser)
    options.add_duration(parser)
    options.add_task(parser)
    options.add_set(parser)
    about = "try each value, such as bandwidth=20,30,40 or 'damping=[70,8],[50,6]'; several make a grid"
    parser.add_argument("--sweep", action="append", default=[], metavar="NAME=A,B", help=about)
    about = "how many seeds, or a list of them; each but seed 0 draws another payload and friction"
    parser.add_argument("--seeds", default="1", metavar="N|A,B", help=about)
    about = "find each law's shortest cycle of the task whose last repeat stays this close to the path"
    parser.add_argument("--fastest", type=float, metavar="METRES", help=about)
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="write each run's trace as a CSV")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    options.add_plot(parser)
    options.add_workers(parser)


def run(arguments: argparse.Namespace) -> int:
    robot, settings = load_robot(arguments.robot), options.settings(arguments)
    settings |= twin_defaults(robot, settings)
    mode = MODE.check(settings.get("mode", MODE.default), 0)
    laws = _split(",".join(arguments.laws or [USUAL_LAWS[mode]]))
    for law in laws:
        require_law(mode, law)
    swept, seeds = _swept(arguments.sweep), _seeds(arguments.seeds)
    if arguments.fastest == 0:
        raise ParameterError("--fastest needs a distance from the path of more than 0 m")
    extras = arguments.fastest or 0.0, not arguments.json, bool(arguments.output)
    sweep = Sweep(arguments.robot, laws, arguments.duration, settings, swept, seeds, *extras)
    options.require_picture("--plot", arguments.plot)
    if arguments.plot:
        from robodyn_sim.pictures.page import COLOURS

        if len(laws) * math.prod(map(len, list(swept.values())[1:])) > len(COLOURS):
            raise ParameterError(f"--plot draws at most {len(COLOURS)} lines: name fewer laws or values")
    if arguments.output:
        if sweep.runs > _MOST_WRITTEN:
            raise ParameterError(f"-o writes at most {_MOST_WRITTEN} runs, and there are {sweep.runs}")
        arguments.output.mkdir(parents=True, exist_ok=True)
    traces: list[Trace] = []
    traced = arguments.output or (arguments.plot and not swept)
    with (
        Workers(arguments.jobs, arguments.scheduler) as workers,
        options.progress_bar(sweep.runs, "compare", "runs") as bar,
    ):
        result = compare(sweep, workers, bar.update, traces.append if traced else None)
    rows = rows_of(result["laws"])
    has_task = any("cycle_s" in row for _, row in rows) or "trajectory.task" in settings | swept
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        last = f"{min(SCORED_SECONDS, sweep.duration):g} s of {sweep.duration:g} s"
        print(f"Tip error over the last {'repeat of the task' if has_task else last}")
        print(comparison_table(rows))
    out = sys.stderr if arguments.json else sys.stdout
    if arguments.output:
        for number, trace in enumerate(traces, 1):
            name = re.sub(r"[^\w.=]+", "_", trace.label)[:100]
            trace.write(arguments.output / f"{number:0{len(str(len(traces)))}}_{name}.csv", robot.joint_names)
        print(f"wrote {len(traces)} traces into {arguments.output}", file=out)
    if arguments.plot:
        figure = "cycle_s" if sweep.fastest else "path_mm" if has_task else "error_mm"
        _draw(arguments.plot, robot, options.picture_title(robot.name, settings), mode, rows, figure, traces)
        lost = not swept and any(row["error_mm"] is None for _, row in rows)
        print(f"wrote {arguments.plot}" + ", without the runs that have no result" * lost, file=out)
    if sweep.fastest and not arguments.json:
        print(f"\n{time_saved(rows, sweep.fastest)}")
    return int(any(row.get("failed") or row.get("failed_runs") for _, row in rows))


def _draw(
    path: Path, robot: Robot, title: str, mode: str, rows: Rows, figure: str, traces: list[Trace]
) -> None:
    """A sweep's figure against its first parameter, or else the first seed's runs over each other."""
    from robodyn_sim.pictures.plot import save_plot, save_sweep

    names, firsts = list(rows[0][1].get("parameters", ())), [t for t in traces if ", seed " not in t.label]
    if all(row["error_mm"] is None for _, row in rows) or not (names or firsts):
        raise RobodynError("no run has a result to draw; 'robodyn simulate --plot' draws one with a fault")
    if not names:
        return save_plot(robot, firsts, path, title)
    lines: dict[str, dict[str, Any]] = defaultdict(dict)
    for (law, first, *others), row in rows:
        words = [f"{n}={value}" for n, value in zip(names[1:], others, strict=True) if affects(n, law, mode)]
        lines[", ".join([law, *words])][first] = row
    return save_sweep({label: [*own.values()] for label, own in lines.items()}, names[0], figure, path, title)


def _split(text: str) -> list[str]:
    """Values between commas or spaces. Brackets, or semicolons between values, keep a list together."""
    values = text.split(";") if ";" in text else re.findall(r"\[[^][]*\]|\([^()]*\)|[^,\s]+", text)
    return [value.strip() for value in values if value.strip()]


def _swept(entries: list[str]) -> dict[str, list[str]]:
    swept: dict[str, list[str]] = {}
    for entry in entries:
        name, _, text = entry.partition("=")
        name = name.strip().removesuffix(":")
        if not (name and _split(text)):
            raise ParameterError(f"--sweep needs NAME=VALUE,VALUE, not '{entry}'")
        swept.setdefault(name, []).extend(_split(text))
    return swept


def _seeds(text: str) -> Sequence[int]:
    if not re.fullmatch(r"\s*\d{1,10}([,\s]+\d{1,10})*[,\s]*", text):
        raise ParameterError(f"--seeds needs a count such as 5, or a list such as 3,4, not '{text}'")
    numbers = [int(number) for number in _split(text)]
    return numbers if len(numbers) > 1 or "," in text else range(numbers[0])
