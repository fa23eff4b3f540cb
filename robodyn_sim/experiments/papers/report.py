"""The files of ``robodyn reproduce``: the numbers, a PNG for each figure, and the page that shows both."""

import json
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from robodyn_control.files import atomic_write
from robodyn_control.parameters import flatten
from robodyn_sim.experiments.papers.records import MissingRecord, Paper, Records
from robodyn_sim.experiments.papers.reproduction import PAPERS, Reproduction
from robodyn_sim.pictures.document import table, write_document
from robodyn_sim.pictures.plot import page

PAGE = "report.html"


def write_report(reproduction: Reproduction, folder: Path) -> None:
    """The numbers go first, so that no trouble with a figure can lose them."""
    summary = reproduction.summary()
    with atomic_write(folder / "results.json") as file:
        file.write(f"{json.dumps(summary, indent=2, allow_nan=False)}\n".encode())
    parts = [part for paper in PAPERS for part in _section(paper, summary, reproduction.records, folder)]
    template = Template(Path(__file__).with_name(PAGE).read_text(encoding="utf-8"))
    body = template.substitute(
        seed=summary["seed"], length=f"{summary['length']:g}", sections="\n".join(parts)
    )
    write_document(folder / PAGE, "Two papers on learning robot dynamics, reproduced in simulation", body)


def _section(paper: Paper, summary: Mapping[str, Any], records: Records, folder: Path) -> Iterator[str]:
    yield f"<h2>{escape(paper.title)}</h2><p>{escape(paper.setup)}</p>"
    keys = "verdict", "statement", "test", "measured", "conditions"
    yield table(
        "Verdicts", ({key: summary["claims"][each.name][key] for key in keys} for each in paper.claims)
    )
    for chart in paper.charts:
        path = folder / f"{chart.name}.png"
        try:
            with page(path, f"{chart.title} (simulation)", (9, chart.height)) as figure:
                chart.draw(figure, records)
            yield f'<figure><img src="{path.name}" alt="{escape(chart.title)}">'
            yield f"<figcaption>{escape(chart.caption)}</figcaption></figure>"
        except MissingRecord as cause:
            path.unlink(missing_ok=True)  # An earlier report's would pass for this one's.
            yield f"<p>{escape(f'{chart.title}: not drawn, for lack of {cause}')}</p>"
    runs = []
    for name in (experiment.name for experiment in paper.experiments):
        cost = {"Step (µs)": records[name].step_us} if name in records and records[name].step_us else {}
        runs.append({"run": name} | flatten(summary["experiments"][name]) | cost)
    yield table("Every run", runs)
    assumed = summary["assumed"][paper.name].items()
    yield table("Values that the paper omits", ({"what": what, "assumed": text} for what, text in assumed))
