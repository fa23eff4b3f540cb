"""Laws beside their baselines, in simulation: python benchmarks/run.py TABLE... [--arms ARM.urdf...]

``quick`` takes about a minute, and shows whether a change has kept the errors.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import disturbed
import tracking
from cases import BEST_PID, Result
from results import record

from robodyn_cli import options
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.simulation import simulate

TABLES = tracking.TABLES | disturbed.TABLES
PID_GAINS = (5, 13, 26, 36, 50)
"""The integral gains of which ``BEST_PID`` gets the best, on each case."""


def variants(law):
    """The parameters of each run that stands for a column, which is a law and any NAME=VALUE."""
    if law == BEST_PID:
        return [{"law": "pid", "pid.integral_gain": gain} for gain in PID_GAINS]
    return [dict(entry.split("=") for entry in f"law={law}".split())]


def measure(job):
    scenario, figures = job
    run = simulate(scenario)
    return Result([fault.kind for fault in run.faults], figures(run))


def results(table, cases, laws, settings, workers):
    """By case and law. Of several runs, the one with the least first figure and no fault counts."""
    keys = [(name, law, variant) for name in cases for law in laws for variant in variants(law)]
    scenarios = [
        replace(cases[name], parameters=cases[name].parameters | own | settings) for name, _, own in keys
    ]
    with options.progress_bar(len(keys), "runs", "") as bar:
        done = workers.map(measure, [(scenario, table.figures) for scenario in scenarios], bar.update)
    found = {name: {} for name in cases}
    for (name, law, _), result in zip(keys, done, strict=True):
        if isinstance(result, Failure):
            raise SystemExit(f"{law} on {name}: {result.message}")
        found[name][law] = min(found[name].get(law, result), result)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--arms", nargs="+", help="in place of the table's own; MJCF files run in MuJoCo")
    parser.add_argument("--laws", nargs="+", help="in place of the table's own")
    parser.add_argument("--cases", default="", help="only those whose name has this text")
    options.add_set(parser)
    options.add_workers(parser)
    arguments = parser.parse_args()
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        for name, table in ((name, TABLES[name]) for name in arguments.tables):
            for arm in arguments.arms or table.arms:
                cases = {key: case for key, case in table.cases(arm).items() if arguments.cases in key}
                found = results(
                    table, cases, arguments.laws or table.laws, options.settings(arguments), workers
                )
                label = Path(arm).parent.name if Path(arm).stem == "scene" else Path(arm).stem
                if rows := [{"Arm": label} | row for row in table.rows(found)]:
                    whole = not (arguments.set or arguments.laws or arguments.cases) and name != "quick"
                    record(
                        name, list(rows[0]), [row.values() for row in rows], 1 + ("Case" in rows[0]), whole
                    )


if __name__ == "__main__":
    main()
