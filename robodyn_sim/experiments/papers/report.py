"""``robodyn reproduce``: it runs both papers, and writes the numbers, the figures and a page with both."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from html import escape
from operator import methodcaller
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from robodyn_control.files import FORMAT_VERSION, atomic_write
from robodyn_control.parameters import flatten
from robodyn_sim.experiments.papers.adaptive import PAPER as ADAPTIVE
from robodyn_sim.experiments.papers.feedforward import PAPER as FEEDFORWARD
from robodyn_sim.experiments.papers.records import MissingRecord, Records, Settings
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.pictures.page import page, table, write_document

PAGE = "report.html"
PAPERS = (ADAPTIVE, FEEDFORWARD)
EXPERIMENTS = {name: experiment for paper in PAPERS for name, experiment in paper.experiments.items()}
SECONDS = sum(seconds for _, seconds in EXPERIMENTS.values())
_TITLE = "Two papers on learning robot dynamics, reproduced in simulation"
_PREFACE = """<p><strong>Everything here is simulation.</strong> Both papers used real machines, so a verdict
cannot refute their measurements. Made by <code>robodyn reproduce --seed {seed} --length {length:g}</code>, so
every duration and number of examples was multiplied by {length:g}.</p><p>Each verdict is computed by the test
beside its claim; where a paper gives no number, that test is robodyn's. It compares numbers of the runs in
<a href="results.json">results.json</a>. A run's bare name stands for its <code>error_mm</code>.</p>"""


def reproduce(
    settings: Settings, workers: Workers, progress: Callable[[float], object] | None = None
) -> Records:
    """``progress`` is told of the simulated seconds since its last call: ``length * SECONDS`` in all."""
    measures, seconds = zip(*EXPERIMENTS.values(), strict=True)
    costs = [settings.length * each for each in seconds]
    outcomes = workers.map(methodcaller("__call__", settings), measures, progress, costs)
    return Records(zip(EXPERIMENTS, outcomes, strict=True))


def write_report(settings: Settings, records: Records, folder: Path) -> dict[str, Any]:
    """Returns what ``results.json`` holds: all that does not depend on the computer's speed."""
    summary: dict[str, Any] = {"format_version": FORMAT_VERSION, "simulated": True, **vars(settings)}
    summary["claims"] = {
        name: {"paper": paper.name} | claim.judged(records)
        for paper in PAPERS
        for name, claim in paper.claims.items()
    }
    summary["experiments"] = {
        name: {"failure": outcome.message} if isinstance(outcome, Failure) else outcome.numbers
        for name, outcome in records.items()
    }
    summary["assumed"] = {paper.name: paper.assumed(settings) for paper in PAPERS}
    # The numbers go first, so that no trouble with a figure can lose them.
    with atomic_write(folder / "results.json") as file:
        file.write(f"{json.dumps(summary, indent=2, allow_nan=False)}\n".encode())

    parts = [f"<h1>{_TITLE}</h1>", _PREFACE.format_map(summary)]
    for paper in PAPERS:
        parts.append(f"<h2>{escape(paper.title)}</h2><p>{escape(paper.setup)}</p>")
        parts.append(table("Verdicts", (claim.judged(records) for claim in paper.claims.values())))
        paper.draw(records, partial(_chart, folder, parts))
        runs = []
        for name in paper.experiments:
            cost = getattr(records.get(name), "step_us", 0.0)
            runs.append({"run": name} | flatten(summary["experiments"][name]) | {"Step (µs)": cost or ""})
        assumed = ({"what": what, "assumed": text} for what, text in summary["assumed"][paper.name].items())
        parts += [table("Every run", runs), table("Values that the paper omits", assumed)]
    write_document(folder / PAGE, _TITLE, "\n".join(parts))
    return summary


@contextmanager
def _chart(
    folder: Path, parts: list[str], name: str, title: str, caption: str = "", height: float = 3.6
) -> Iterator[Figure]:
    path = folder / f"{name}.png"
    try:
        with page(path, f"{title} (simulation)", (9, height)) as figure:
            yield figure
        parts.append(f'<figure><img src="{path.name}" alt="{escape(title)}">{escape(caption)}</figure>')
    except MissingRecord as cause:
        path.unlink(missing_ok=True)  # An earlier report's would pass for this one's.
        parts.append(f"<p>{escape(f'{title}: not drawn, for lack of {cause}')}</p>")
