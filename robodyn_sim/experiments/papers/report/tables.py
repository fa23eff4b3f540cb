"""The tables of each paper's section."""

from collections.abc import Iterator
from typing import Any

from robodyn_control.laws.wavelet.domain import SCALES
from robodyn_sim.experiments.papers.adaptive.claims import PAPER_NN, PAPER_NODES
from robodyn_sim.experiments.papers.adaptive.measure import MAIN, TIGHT, VARIATIONS
from robodyn_sim.experiments.papers.feedforward.measure import MACHINES
from robodyn_sim.experiments.papers.records import Records, listed
from robodyn_sim.experiments.papers.report.markup import Markup, table, tag
from robodyn_sim.experiments.papers.reproduction import Reproduction


def adaptive(reproduction: Reproduction) -> Iterator[Markup]:
    records = reproduction.records
    yield tag("h3", "Table 4: final nodes of WN+")
    rows = []
    for (name, nodes), threshold in zip(PAPER_NODES.items(), (0.01, TIGHT), strict=True):
        run = _numbers(records, name)
        rows.append([threshold, "The paper", *nodes, sum(nodes), ""])
        rows.append(
            [
                threshold,
                "Here",
                *run.get("nodes_by_scale", [""] * len(SCALES)),
                *_cells(run, "nodes", "error_mm"),
            ]
        )
    yield table(["Error Threshold (rad)", "", *(f"Scale {j}" for j in SCALES), "Total", "Error (mm)"], rows)

    yield tag("h3", "The structure of NN")
    networks = {
        "The paper": PAPER_NN,
        "From robodyn's genetic search": _numbers(records, "nn"),
        "Fully connected": _numbers(records, "nn_dense"),
    }
    rows = [
        [
            label,
            "-".join(map(str, run.get("layers", ()))),
            listed(run.get("connectivity", ()), ".0%"),
            *_cells(run, "weights", "error_mm_first", "error_mm"),
        ]
        for label, run in networks.items()
    ]
    yield table(
        ["Network", "Layers", "Connectivity into each", "Weights", "First 5 s (mm)", "Error (mm)"], rows
    )

    yield tag("h3", "Cost of a step")
    yield tag(
        "p",
        "The median time of one whole controller step, at each law's final size, on the machine that wrote"
        " this page. PD's is nearly all filtering and safety checks, which every law shares. Times vary"
        " from run to run, so they are not in the JSON and decide no verdict.",
    )
    costs = {name: records[name].step_us for name in MAIN if name in records}
    rows = [
        [MAIN[name].label, f"{cost:.0f}", f"{cost / min(costs.values()):.2f}"] for name, cost in costs.items()
    ]
    yield table(["Law", "Step (µs)", "Over the cheapest"], rows)

    yield tag("h3", "Every run")
    keys = ("seconds", "error_mm_first", "error_mm", "nodes", "weights")
    rows = [
        [trial.label, *_cells(_numbers(records, name), *keys)] for name, trial in (MAIN | VARIATIONS).items()
    ]
    yield table(["Run", "Duration (s)", "First 5 s (mm)", "Error (mm)", "Nodes", "Weights"], rows)


def feedforward(reproduction: Reproduction) -> Iterator[Markup]:
    yield tag("h3", "Prediction and lag error on an unseen movement")
    rows = []
    for name in MACHINES:
        if run := _numbers(reproduction.records, name):
            columns = (
                run["nmse"]["mlp"],
                run["nmse"]["standard"],
                *(run["lag_mrad"][law] for law in ("pid", "mlp", "standard")),
            )
            for joint, values in enumerate(zip(*columns, strict=True), 1):
                rows.append(
                    [
                        name.replace("_", " ").capitalize(),
                        run["examples"],
                        joint,
                        *(f"{v:.3g}" for v in values),
                    ]
                )
    header = ["Experiment", "Examples", "Joint", "NMSE, MLP", "NMSE, standard"]
    yield table([*header, *(f"Lag, {how} (mrad rms)" for how in ("PID alone", "MLP", "standard"))], rows)


def _numbers(records: Records, name: str) -> dict[str, Any]:
    return records[name].numbers if name in records else {}


def _cells(run: dict[str, Any], *keys: str) -> list[object]:
    values = [run.get(key, "" if run else "no result") for key in keys]
    return [f"{value:.3g}" if isinstance(value, float) else value for value in values]
