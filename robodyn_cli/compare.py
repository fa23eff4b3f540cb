"""Run laws side by side on a simulated arm, over parameters and seeds if asked."""

import argparse
import json
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from robodyn_cli import options
from robodyn_control.errors import ParameterError, RobodynError
from robodyn_control.laws import LAWS
from robodyn_control.modes import MODE, require_law

USUAL_LAWS = {
    "torque": "pid,mba,nn,wn_plus,mlp,composite",
    "feedforward": "pid,mlp,composite",
    "position": "none,servo",
}
MOST_DRAWN = 10
"""Runs in one plot: more colours cannot be told apart."""
_MOST_REPEATS = 10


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
    parser.add_argument("--json", action="store_true", help="print only JSON")
    options.add_plot(parser)
    options.add_workers(parser)


def run(arguments: argparse.Namespace) -> int:
    from robodyn_sim.experiments.sweep import Sweep, compare
    from robodyn_sim.parallel import Workers
    from robodyn_sim.simulation import SCORED_SECONDS
    from robodyn_sim.trace import Trace

    settings = options.settings(arguments)
    mode = MODE.check(settings.get("mode", MODE.default), 0)
    laws = _split(",".join(arguments.laws or [USUAL_LAWS[mode]]))
    for law in laws:
        require_law(mode, law)
    swept, seeds = _swept(arguments.sweep), _seeds(arguments.seeds)
    sweep = Sweep(arguments.robot, laws, arguments.duration, settings, swept, seeds)
    options.require_picture("--plot", arguments.plot)
    if arguments.plot and sweep.runs > MOST_DRAWN * len(seeds):
        raise ParameterError(f"--plot overlays at most {MOST_DRAWN} runs: name fewer laws or swept values")
    traces: list[Trace] = []
    with (
        Workers(arguments.jobs, arguments.scheduler) as workers,
        options.progress_bar(sweep.runs, "compare", "runs") as bar,
    ):
        result = compare(sweep, workers, bar.update, traces.append if arguments.plot else None)
    rows = list(_rows(result["laws"]))
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        last = f"{min(SCORED_SECONDS, sweep.duration):g} s of {sweep.duration:g} s"
        has_task = any("trajectory.task" in each for each in (settings, swept)) or "peak_mm" in rows[0][1]
        print(f"Tip error over the last {'repeat of the task' if has_task else last}")
        print(_table(rows))
        if learning := _learning(rows):
            print(f"\nError in each repeat, mm\n{learning}")
    if arguments.plot:
        _draw(arguments, settings, traces, sweep.runs // len(seeds))
    return int(any(row.get("failed") or row.get("failed_runs") for _, row in rows))


def _draw(arguments: argparse.Namespace, settings: dict[str, str], traces: list[Any], wanted: int) -> None:
    from robodyn_control import load_robot
    from robodyn_sim.pictures import save_plot

    if not traces:
        raise RobodynError("no run has a result to draw; 'robodyn simulate --plot' draws one with a fault")
    robot = load_robot(arguments.robot)
    save_plot(robot, traces, arguments.plot, options.picture_title(robot.name, settings))
    missing = ", without the runs that have no result" * (len(traces) < wanted)
    print(f"wrote {arguments.plot}{missing}", file=sys.stderr if arguments.json else sys.stdout)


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


def _rows(laws: dict[str, Any]) -> Iterator[tuple[list[str], dict[str, Any]]]:
    for law, summary in laws.items():
        for row in summary.get("sweep", [summary]):
            yield [law, *(json.dumps(value).strip('"') for value in row.get("parameters", {}).values())], row


def _table(rows: list[tuple[list[str], dict[str, Any]]]) -> str:
    from robodyn_sim.task_figures import HEADINGS

    headings = HEADINGS | {"nodes": "nodes"}
    lines = [["law", *rows[0][1].get("parameters", ()), *headings.values(), ""]]
    lines += [[*labels, *(_spread(row, name) for name in headings), _losses(row)] for labels, row in rows]
    return _aligned(lines)


def _learning(rows: list[tuple[list[str], dict[str, Any]]]) -> str:
    """The mean error of each repeat, over the seeds; of many repeats, some that are evenly spread."""
    errors = {}
    for labels, row in rows:
        if runs := [run["repeats"] for run in row.get("seeds", [row]) if "repeats" in run]:
            errors[tuple(labels)] = np.mean([[each["error_mm"] for each in run] for run in runs], axis=0)
    if (count := max(map(len, errors.values()), default=0)) < 2:
        return ""
    shown = np.linspace(0, count - 1, min(count, _MOST_REPEATS)).round().astype(int)
    lines = [["law", *rows[0][1].get("parameters", ()), *map(str, shown + 1)]]
    lines += [
        [*labels, *(f"{own[k]:.3g}" if k < len(own) else "" for k in shown)] for labels, own in errors.items()
    ]
    return _aligned(lines)


def _aligned(lines: list[list[str]]) -> str:
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))


def _spread(row: dict[str, Any], name: str) -> str:
    from robodyn_sim.task_figures import figure_text

    if row.get(name) is None:
        return "-" if name in row else ""
    if row.get(f"{name}_std") is None:
        return figure_text(row, name)
    span = f" ({row[f'{name}_min']:.3g} to {row[f'{name}_max']:.3g})" * (name in ("error_mm", "nodes"))
    return f"{figure_text(row, name)} +- {row[f'{name}_std']:.2g}{span}"


def _losses(row: dict[str, Any]) -> str:
    """Why the first run without a result has none, and how many such runs there are."""
    lost = [run for run in row.get("seeds", [row]) if run["error_mm"] is None]
    if not lost:
        return ""
    why = lost[0].get("diverged") or f"failed: {lost[0]['failed']}"
    return f"{len(lost)} of {row['runs']} left out; seed {lost[0]['seed']} {why}" if "seeds" in row else why
