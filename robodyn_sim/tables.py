"""The figures of runs as text: of each repeat of a task, and of the laws in a comparison."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from robodyn_sim.task_figures import TaskFigures

HEADINGS = {
    "path_mm": "off path, mm",
    "error_mm": "error, mm",
    "peak_mm": "peak, mm",
    "overshoot_mm": "overshoot, mm",
    "settling_s": "settling, s",
    "speed_pct": "speed error, %",
    "cycle_s": "cycle, s",
    "override": "override",
    "torque_nm": "torque, Nm",
    "chatter_nm": "chatter, Nm",
    "step_us": "step, us",
    "nodes": "nodes",
}
"""Each number that the summary of a run may hold, in the order of the columns."""
_MOST_REPEATS = 12
"""Of more, a table shows so many, evenly spread from the first to the last."""

Rows = list[tuple[list[str], dict[str, Any]]]
"""The law and the swept values as text, and their summary."""


def aligned(lines: Sequence[Sequence[str]]) -> str:
    """A table, without the columns that have only a heading."""
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))


def figure_table(repeats: Sequence[TaskFigures]) -> str:
    """A row for each repeat."""
    lines = [[str(k + 1), *_cells(asdict(repeats[k]))] for k in _shown(len(repeats))]
    return aligned([["repeat", *HEADINGS.values()], *lines])


def rows_of(laws: Mapping[str, Any]) -> Rows:
    """Each point of each law in the result of ``compare``."""
    return [
        ([law, *(json.dumps(value).strip('"') for value in row.get("parameters", {}).values())], row)
        for law, summary in laws.items()
        for row in summary.get("sweep", [summary])
    ]


def comparison_table(rows: Rows) -> str:
    """Their figures; and for a task with repeats, the path's error in each, as the seeds' mean."""
    names, errors = ["law", *rows[0][1].get("parameters", ())], {}
    lines = [[*labels, *_cells(row), _remarks(row)] for labels, row in rows]
    text = aligned([[*names, *HEADINGS.values(), ""], *lines])
    for labels, row in rows:
        if runs := [run["repeats"] for run in row.get("seeds", [row]) if "repeats" in run]:
            errors[tuple(labels)] = np.mean([[each["path_mm"] for each in run] for run in runs], axis=0)
    if len(shown := _shown(max(map(len, errors.values()), default=0))) < 2:
        return text
    lines = [[*key, *(f"{own[k]:.3g}" if k < len(own) else "" for k in shown)] for key, own in errors.items()]
    learning = aligned([[*names, *(str(k + 1) for k in shown)], *lines])
    return f"{text}\n\nOff the path in each repeat, mm\n{learning}"


def time_saved(rows: Rows, tolerance: float) -> str:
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


def _shown(repeats: int) -> list[int]:
    return np.linspace(0, repeats - 1, min(repeats, _MOST_REPEATS)).round().astype(int).tolist()


def _cells(row: Mapping[str, Any]) -> list[str]:
    """With any spread over the seeds. A settling time that the next motion cut short is a lower bound."""
    cells = []
    for name in HEADINGS:
        text = "" if name not in row else "-" if row[name] is None else f"{row[name]:.3g}"
        if row.get(f"{name}_std") and name not in ("torque_nm", "chatter_nm", "step_us"):
            span = f" ({row[f'{name}_min']:.3g} to {row[f'{name}_max']:.3g})"
            text += f" +- {row[f'{name}_std']:.2g}" + span * (name in ("error_mm", "nodes"))
        cells.append(">" * (name == "settling_s" and not row.get("settled", True)) + text)
    return cells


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
