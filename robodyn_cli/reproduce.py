"""Run every experiment of both papers in simulation, and write a report with a verdict on each claim."""

import argparse
import sys
from pathlib import Path

from robodyn_cli import options
from robodyn_sim.experiments.papers.records import UNKNOWN, Settings
from robodyn_sim.experiments.papers.report import PAGE, SECONDS, reproduce, write_report
from robodyn_sim.parallel import Workers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "the folder for report.html, results.json and the figures"
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help=about)
    about = "another seed draws other loads, friction, movements and first weights (default: 0)"
    parser.add_argument("--seed", type=int, default=0, metavar="N", help=about)
    about = "multiplies every duration: 0.02 for a quick look, whose verdicts mean little (default: 1)"
    parser.add_argument("--length", type=float, default=1.0, metavar="FACTOR", help=about)
    options.add_workers(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, folder = Settings(arguments.seed, arguments.length), arguments.output.expanduser()
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        options.require_writable(folder / PAGE)
        with options.progress_bar(settings.length * SECONDS, "reproduce") as bar:
            records = reproduce(settings, workers, bar.update)
    summary = write_report(settings, records, folder)
    for name, numbers in summary["experiments"].items():
        if "failure" in numbers:
            print(f"{name}: {numbers['failure']}", file=sys.stderr)
    claims = summary["claims"].values()
    for claim in claims:
        print(f"{claim['verdict']:>27}  {claim['statement']}")
    print(f"wrote {folder / PAGE}")
    return int(any(claim["verdict"] == UNKNOWN for claim in claims))
