"""Run laws side by side on a simulated arm, over parameters and seeds if asked."""

import argparse
import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_cli import options
from robodyn_control import Robot, load_robot
from robodyn_control.errors import ParameterError, RobodynError
from robodyn_control.laws import LAWS
from robodyn_control.modes import MODE, require_law

USUAL_LAWS = {
    "torque": "pid,mba,nn,wn_plus,mlp,composite",
    "feedforward": "pid,mlp,composite",
    "position": "none,servo",
    "stream": "none,servo",
}
MOST_DRAWN = 10
"""Runs in one plot: more colours cannot be told apart."""
_MOST_WRITTEN, _MOST_REPEATS = 1000, 10

Rows = list[tuple[list[str], dict[str, Any]]]
"""The law and the swept values as text, and their summary."""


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
    from robodyn_sim.experiments.sweep import Sweep, compare
    from robodyn_sim.parallel import Workers
    from robodyn_sim.plant.twin import twin_defaults
    from robodyn_sim.simulation import SCORED_SECONDS
    from robodyn_sim.trace import Trace

    settings = options.settings(arguments)
    settings |= twin_defaults(load_robot(arguments.robot), settings)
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
    if arguments.plot and len(laws) * math.prod(map(len, list(swept.values())[1:])) > MOST_DRAWN:
        raise ParameterError(f"--plot draws at most {MOST_DRAWN} lines: name fewer laws or swept values")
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
    rows = list(_rows(result["laws"]))
    has_task = any("cycle_s" in row for _, row in rows) or "trajectory.task" in settings | swept
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        last = f"{min(SCORED_SECONDS, sweep.duration):g} s of {sweep.duration:g} s"
        print(f"Tip error over the last {'repeat of the task' if has_task else last}\n{_table(rows)}")
        if learning := _learning(rows):
            print(f"\nOff the path in each repeat, mm\n{learning}")
    robot, out = load_robot(arguments.robot), sys.stderr if arguments.json else sys.stdout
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
        print(f"\n{_saving(rows, sweep.fastest)}")
    return int(any(row.get("failed") or row.get("failed_runs") for _, row in rows))


def _draw(
    path: Path, robot: Robot, title: str, mode: str, rows: Rows, figure: str, traces: list[Any]
) -> None:
    """A sweep's figure against its first parameter, or else the first seed's runs over each other."""
    from robodyn_sim.experiments.sweep import affects
    from robodyn_sim.pictures.plot import save_plot, save_sweep

    names, firsts = list(rows[0][1].get("parameters", ())), [t for t in traces if ", seed " not in t.label]
    if all(row["error_mm"] is None for _, row in rows) or not (names or firsts):
        raise RobodynError("no run has a result to draw; 'robodyn simulate --plot' draws one with a fault")
    if not names:
        return save_plot(robot, firsts, path, title)
    lines: dict[str, dict[str, Any]] = defaultdict(dict)
    for (law, first, *others), row in rows:
        words = [
            f"{name}={value}"
            for name, value in zip(names[1:], others, strict=True)
            if affects(name, law, mode)
        ]
        lines[", ".join([law, *words])][first] = row
    return save_sweep({label: [*own.values()] for label, own in lines.items()}, names[0], figure, path, title)


def _saving(rows: Rows, tolerance: float) -> str:
    """The shortest cycle, against that of the first row."""
    within = f"Within {1e3 * tolerance:g} mm of the path"
    cycles = {", ".join(labels): row["cycle_s"] for labels, row in rows if row.get("cycle_s")}
    if not cycles:
        return f"{within}, no law does the task at any speed, so no time is saved."
    first = ", ".join(rows[0][0])
    best = min(cycles.keys() - {first} or cycles, key=lambda label: (cycles[label], label))
    line = f"{within}, {best} takes {cycles[best]:.3g} s a cycle"
    if best == first or first not in cycles:
        return line + f", and {first} cannot do it at any speed" * (best != first) + "."
    saved = cycles[first] - cycles[best]
    verb = "saves" if saved >= 0 else "loses"
    share = abs(saved) / cycles[first]
    return f"{line}, against {first}'s {cycles[first]:.3g} s: it {verb} {abs(saved):.3g} s, or {share:.0%}."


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


def _table(rows: Rows) -> str:
    from robodyn_sim.experiments.sweep import FIGURES

    lines = [["law", *rows[0][1].get("parameters", ()), *FIGURES.values(), ""]]
    lines += [[*labels, *(_spread(row, name) for name in FIGURES), _remarks(row)] for labels, row in rows]
    return _aligned(lines)


def _learning(rows: Rows) -> str:
    """The path's error in each repeat, as the seeds' mean; of many repeats, some that are evenly spread."""
    errors = {}
    for labels, row in rows:
        if runs := [run["repeats"] for run in row.get("seeds", [row]) if "repeats" in run]:
            errors[tuple(labels)] = np.mean([[each["path_mm"] for each in run] for run in runs], axis=0)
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
    if not row.get(f"{name}_std") or name in ("torque_nm", "chatter_nm", "step_us"):
        return figure_text(row, name)
    span = f" ({row[f'{name}_min']:.3g} to {row[f'{name}_max']:.3g})" * (name in ("error_mm", "nodes"))
    return f"{figure_text(row, name)} +- {row[f'{name}_std']:.2g}{span}"


def _remarks(row: dict[str, Any]) -> str:
    """Whether gains were lowered; and why the first run without a result has none, with how many lack one."""
    remarks = []
    if gains := row.get("backed_off"):
        became = (f"{name}={','.join(f'{x:.3g}' for x in np.ravel(value))}" for name, value in gains.items())
        remarks.append(f"backed off to {' '.join(became)}")
    if lost := [run for run in row.get("seeds", [row]) if run["error_mm"] is None]:
        why = lost[0].get("diverged") or lost[0].get("unmet") or f"failed: {lost[0]['failed']}"
        count = f"{len(lost)} of {row['runs']} left out; seed {lost[0]['seed']} " if "seeds" in row else ""
        remarks.append(count + why)
    return "; ".join(remarks)
