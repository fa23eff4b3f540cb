"""The claims that set WN+ against NN and WN. They depend on tuning, so each is judged on many runs."""

from collections.abc import Iterable
from typing import Any

from robodyn_sim.experiments.papers.adaptive.measure import GAINS, MAIN, THRESHOLDS, VARIANTS, VARIATIONS
from robodyn_sim.experiments.papers.records import Assessment, Records, assessment, listed

MATCHES = {
    "As shipped": ("wn_plus", "nn"),
    **{f"Both with a gain of {g:g} /s": (f"wn_plus_gain_{g:g}", f"nn_gain_{g:g}") for g in GAINS},
    "Both fed the measured motion": ("wn_plus_measured", "nn_measured"),
    "WN+ with very low thresholds": ("wn_plus_greedy", "nn"),
    "WN+ with a friction term and a faster constant node": ("wn_plus_friction", "nn"),
    "WN+ with both of these": ("wn_plus_both", "nn"),
}
"""Pairs of runs in which NN is never worse off than WN+."""
_SIZED = (*MAIN, *(name for name in VARIATIONS if "_threshold_" in name))
"""Runs whose wavelet laws differ in nothing but their thresholds."""


def _finished(
    records: Records, law: str, names: Iterable[str] = MAIN | VARIATIONS
) -> dict[str, dict[str, Any]]:
    return {name: records[name].numbers for name in names if VARIANTS[name].law == law and name in records}


def overtakes_nn(records: Records) -> Assessment:
    wavelets, networks = (
        {name: run["error_mm"] for name, run in _finished(records, law).items()} for law in ("wn_plus", "nn")
    )
    wavelet, nn = records["wn_plus"].numbers["error_mm"], records["nn"].numbers["error_mm"]
    played = {
        label: (wavelets[ours], networks[theirs])
        for label, (ours, theirs) in MATCHES.items()
        if ours in wavelets and theirs in networks
    }
    won = [f"{label} ({a:.3g} against {b:.3g} mm)" for label, (a, b) in played.items() if a < b]
    conditions = [f"WN+ wins {len(won)} of {len(played)} fair matches{': ' if won else ''}{'; '.join(won)}."]
    if len(played) < len(MATCHES):
        conditions.append(f"{len(MATCHES) - len(played)} more lack a result.")
    conditions.append(
        f"The best of {len(wavelets)} runs of WN+ gives {min(wavelets.values()):.3g} mm, and the best of"
        f" {len(networks)} runs of NN {min(networks.values()):.3g} mm."
    )
    if weaker := [
        VARIANTS[name].label for name, error in networks.items() if error > wavelet and name != "nn"
    ]:
        conditions.append(f"WN+ as shipped beats these, which is no fair match: {'; '.join(weaker)}.")
    return assessment(wavelet < nn, f"WN+ {wavelet:.3g} mm; NN {nn:.3g} mm", " ".join(conditions), bool(won))


def by_threshold(records: Records, law: str, key: str) -> list[float]:
    return [records[f"{law}_threshold_{theta:g}"].numbers[key] for theta in THRESHOLDS]


def _beaten(ours: list[tuple[int, float]], theirs: list[tuple[int, float]]) -> list[str]:
    """In words, each of our (nodes, error) that is smaller than one of theirs and as accurate."""
    cases = []
    for nodes, error in ours:
        if larger := [other for other in theirs if nodes < other[0] and error <= other[1]]:
            cases.append("{} at {:.3g} mm against {} at {:.3g} mm".format(nodes, error, *max(larger)))
    return cases


def smaller_than_wn(records: Records) -> Assessment:
    plus, plain = by_threshold(records, "wn_plus", "nodes"), by_threshold(records, "wn", "nodes")
    smaller = [theta for theta, ours, theirs in zip(THRESHOLDS, plus, plain, strict=True) if ours < theirs]
    measured = (
        f"At thresholds of {listed(THRESHOLDS)} rad, WN+ has {listed(plus)} nodes and WN {listed(plain)}"
    )
    conditions = [
        f"WN+ is smaller at {listed(smaller)} rad." if smaller else "WN+ is smaller at none of them."
    ]
    ours, theirs = (
        sorted({(run["nodes"], run["error_mm"]) for run in _finished(records, law, _SIZED).values()})
        for law in ("wn_plus", "wn")
    )
    plus_smaller, plain_smaller = _beaten(ours, theirs), _beaten(theirs, ours)
    for law, other, cases in (("WN+", "WN", plus_smaller), ("WN", "WN+", plain_smaller)):
        example = f", such as a network of {cases[0]}" if cases else ""
        conditions.append(
            f"Runs of {law} with fewer nodes and no more error than a {other}: {len(cases)}{example}."
        )
    shipped = [records[law].numbers for law in ("wn_plus", "wn")]
    sizes = [f"{run['nodes']} nodes at {run['error_mm']:.3g} mm" for run in shipped]
    conditions.append("With their own default thresholds, WN+ has {} and WN {}.".format(*sizes))
    holds = len(smaller) > len(THRESHOLDS) / 2
    return assessment(holds, measured, " ".join(conditions), bool(smaller or plus_smaller))


def threshold_matters_less(records: Records) -> Assessment:
    def span(law: str, key: str) -> float:
        values = by_threshold(records, law, key)
        return max(values) / min(values)

    nodes, errors = ([span(law, key) for law in ("wn_plus", "wn")] for key in ("nodes", "error_mm"))
    measured = "Nodes vary {:.1f}-fold in WN+ and {:.1f}-fold in WN; the error {:.1f}-fold and {:.1f}-fold"
    return assessment(nodes[0] < nodes[1] and errors[0] < errors[1], measured.format(*nodes, *errors))
