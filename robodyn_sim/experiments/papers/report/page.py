"""The files of ``robodyn reproduce``: the page, a PNG for each figure, and the numbers."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from robodyn_control.files import atomic_write
from robodyn_sim.experiments.papers.records import Claim, Judgement, MissingRecord, Paper, Records
from robodyn_sim.experiments.papers.report import adaptive, feedforward, tables
from robodyn_sim.experiments.papers.report.charts import Chart
from robodyn_sim.experiments.papers.report.markup import Markup, joined, table, tag
from robodyn_sim.experiments.papers.reproduction import PAPERS, Reproduction

PAGE, NUMBERS = "report.html", "results.json"
TITLE = "Two papers on learning robot dynamics, reproduced in simulation"

CHARTS = {"adaptive": adaptive.CHARTS, "feedforward": feedforward.CHARTS}
_TABLES = {"adaptive": tables.adaptive, "feedforward": tables.feedforward}


def write_report(reproduction: Reproduction, folder: Path) -> None:
    """The numbers go first, so that no trouble with a figure can lose them."""
    _write(folder / NUMBERS, (json.dumps(reproduction.summary(), indent=2, allow_nan=False) + "\n").encode())
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", TITLE),
        tag("style", Markup(Path(__file__).with_name("report.css").read_text(encoding="utf-8"))),
    )
    parts = list(_introduction(reproduction))
    for paper in PAPERS:
        parts += _section(paper, reproduction, folder)
    page = tag("html", head, tag("body", joined(parts, "\n")), lang="en")
    _write(folder / PAGE, f"<!doctype html>\n{page}\n".encode())


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def _introduction(reproduction: Reproduction) -> Iterator[Markup]:
    settings = reproduction.settings
    yield tag("h1", TITLE)
    yield tag(
        "p",
        tag("strong", "Everything here is simulation. "),
        "Both papers used real machines, and omit values that a simulation needs; each section ends with"
        " those that were assumed. A verdict says what happened on this simulated arm, and cannot refute a"
        " measurement on theirs.",
        class_="notice",
    )
    if settings.length != 1:
        text = f"Every duration and number of examples was multiplied by {settings.length:g}."
        yield tag("p", text, " The wording gives those of the full length.", class_="notice")
    yield tag(
        "p",
        "Made by ",
        tag("code", f"robodyn reproduce --seed {settings.seed} --length {settings.length:g}"),
        ". Each verdict is computed from the runs, by the test beneath its claim. Where a paper gives no"
        " number, that test is robodyn's. The numbers are in ",
        tag("a", NUMBERS, href=NUMBERS),
        ".",
    )
    rows = []
    for paper in PAPERS:
        counts = Counter(claim.judged(reproduction.records).verdict for claim in paper.claims)
        rows.append(
            [tag("a", paper.title, href=f"#{paper.name}"), *(counts[verdict] for verdict in Judgement)]
        )
    yield table(["Claims of", *map(_badge, Judgement)], rows)
    if reproduction.failures:
        yield tag("h3", "Runs without a result")
        yield table(["Run", "Cause"], reproduction.failures.items())


def _section(paper: Paper, reproduction: Reproduction, folder: Path) -> Iterator[Markup]:
    yield tag("h2", paper.title, id=paper.name)
    yield tag("p", paper.setup)
    yield tag("h3", "Verdicts")
    rows = [_claim(claim, reproduction.records) for claim in paper.claims]
    yield table(["Claim and test", "Measured", "Verdict"], rows, "claims")
    yield from _TABLES[paper.name](reproduction)
    yield tag("h3", "Figures")
    for chart in CHARTS[paper.name]:
        yield _figure(chart, reproduction.records, folder)
    yield tag("h3", "Values that the paper omits, and that were assumed")
    yield table(["What", "Assumed"], paper.assumed(reproduction.settings).items())


def _claim(claim: Claim, records: Records) -> list[Markup]:
    found = claim.judged(records)
    return [
        joined([claim.statement, tag("small", claim.test)]),
        joined([found.measured, tag("small", found.conditions)]),
        _badge(found.verdict),
    ]


def _badge(verdict: Judgement) -> Markup:
    return tag("span", verdict.value, class_=f"verdict {verdict.name.lower()}")


def _figure(chart: Chart, records: Records, folder: Path) -> Markup:
    path = folder / f"{chart.name}.png"
    try:
        _write(path, chart.png(records))
    except MissingRecord as cause:
        path.unlink(missing_ok=True)  # An earlier report's would pass for this one's.
        return tag("p", f"{chart.title}: not drawn, for lack of {cause}", class_="notice")
    return tag("figure", tag("img", src=path.name, alt=chart.title), tag("figcaption", chart.caption))
