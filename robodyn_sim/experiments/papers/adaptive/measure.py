"""The experiments of Alonge et al., and the variations that test two of their claims further."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robodyn_control.laws.nn.network import PRETRAINED
from robodyn_control.laws.wavelet.wn_plus import WaveletPlus
from robodyn_sim.experiments.papers.records import Record, Settings
from robodyn_sim.experiments.runs import run_watched
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import SCORED_SECONDS, Simulation

SECONDS = 120.0
FROM_PAPER = {
    "damping": (70.0, 8.0),
    "slope": 10.0,
    "plant.encoder_counts": 19200,
    "trajectory.kind": "cosine",
    "trajectory.amplitude": math.pi / 4,
    "trajectory.frequency": (0.5, 0.7),
    "wn_plus.error_threshold": 1e-2,
    "wn_plus.insertion_threshold": 0.175,
    "wn_plus.least_squares": False,
}
"""What the paper states, and an insertion threshold for about its nodes. These hold whatever the defaults."""
IMPROVED = "wn_plus_least_squares"
"""The run of ``wn_plus`` as robodyn ships it."""
GAINS = (10.0, 50.0)
"""Adaptation gains on both sides of the defaults of nn and the wavelets."""
THRESHOLDS = (0.02, 0.05, 0.12, 0.3)
"""Insertion thresholds, in rad, from over a hundred nodes down to the coarse ones alone."""
_SIZES = "nodes", "nodes_by_scale", "layers", "weights"


class Variant(NamedTuple):
    """One run on the SCARA. A ``detailed`` one keeps every cycle, for the figures."""

    label: str
    law: str
    parameters: Mapping[str, Any] = {}
    detailed: bool = False
    seconds: float = SECONDS

    def scenario(self, settings: Settings) -> Scenario:
        return settings.scenario("scara", self.law, self.seconds, {**FROM_PAPER, **self.parameters})


_MEASURED, _FRICTIONLESS = {"networks.measured_inputs": True}, {"mba.friction": False}
_GREEDY: dict[str, Any] = {"wn_plus.error_threshold": 5e-4, "wn_plus.insertion_threshold": 0.005}
_FRICTION = {"wavelet.friction": True, "wavelet.constant_share": 8.0}
_OUTSIDE = {"plant.start": -1.2, "wavelet.lower": -0.3, "wavelet.upper": 1.87}
"""A start and a domain from which the reference spends part of each period outside."""
_EQUIVALENT = _OUTSIDE | {"wavelet.sliding_gain": 0.0}
DOMAIN = {
    name: Variant(label, "wn_plus", parameters, detailed=True, seconds=20.0)
    for name, label, parameters in (
        ("outside_plain", "No sliding term", _EQUIVALENT | {"wavelet.constant_share": 0.0}),
        ("outside_equivalent", "Its equivalent control alone", _EQUIVALENT),
        ("outside_sliding", "With the sliding term", _OUTSIDE),
    )
}
VARIANTS = {
    "pd": Variant("PD", "pd"),
    "pid": Variant("PID", "pid"),
    "mba": Variant("MBA", "mba"),
    "mba_minus": Variant("MBA-", "mba_minus"),
    "nn": Variant("NN", "nn"),
    "wn": Variant("WN", "wn"),
    "wn_plus": Variant("WN+", "wn_plus", detailed=True),
    "wn_plus_tight": Variant("WN+, half the Error Threshold", "wn_plus", {"wn_plus.error_threshold": 5e-3}),
    IMPROVED: Variant(
        "WN+ by least squares", "wn_plus", {each.name: each.default for each in WaveletPlus.parameters}
    ),
    "mba_frictionless": Variant("MBA, no friction terms", "mba", _FRICTIONLESS),
    "mba_minus_frictionless": Variant("MBA-, no friction terms", "mba_minus", _FRICTIONLESS),
    "nn_dense": Variant("NN, fully connected", "nn", {"nn.network": str(PRETRAINED / "scara_dense.npz")}),
    "nn_frozen": Variant("NN, frozen weights", "nn", {"nn.learning_rate": 0.0}),
    "nn_measured": Variant("NN, measured inputs", "nn", _MEASURED),
    "wn_plus_measured": Variant("WN+, measured inputs", "wn_plus", _MEASURED),
    "wn_plus_greedy": Variant("WN+, thresholds of 0.5 and 5 mrad", "wn_plus", _GREEDY),
    "wn_plus_friction": Variant("WN+, a friction term and a faster constant node", "wn_plus", _FRICTION),
    "wn_plus_both": Variant("WN+, those and the low thresholds", "wn_plus", _GREEDY | _FRICTION),
    **{f"nn_gain_{g:g}": Variant(f"NN, gain {g:g}", "nn", {"nn.adaptation_gain": g}) for g in GAINS},
    **{
        f"wn_plus_gain_{g:g}": Variant(f"WN+, gain {g:g}", "wn_plus", {"wavelet.adaptation_gain": g})
        for g in GAINS
    },
    **DOMAIN,
}
MATCHES = {
    **{f"Both with a gain of {g:g} /s": (f"wn_plus_gain_{g:g}", f"nn_gain_{g:g}") for g in GAINS},
    "Both fed the measured motion": ("wn_plus_measured", "nn_measured"),
    "WN+ with very low thresholds": ("wn_plus_greedy", "nn"),
    "WN+ with a friction term": ("wn_plus_friction", "nn"),
    "WN+ with both of these": ("wn_plus_both", "nn"),
}
"""Further pairs of runs, in which NN is never worse off than WN+."""


def track(variant: Variant, settings: Settings, share: float = 1.0) -> Record:
    """Beside the errors, the numbers hold the size of any network, as its law reports that."""
    run = run_watched(Simulation(variant.scenario(settings)), share)
    first = run.error_mm_at(SCORED_SECONDS * min(1.0, settings.length))
    numbers = {"label": variant.label, "law": variant.law, "error_mm": run.error_mm, "error_mm_first": first}
    numbers |= {key: run.learnt[key] for key in _SIZES if key in run.learnt}
    series = {"tip_time": run.tip_time, "tip_error": 1e3 * run.tip_error}
    series["status_time"] = np.array([status.time for status in run.statuses])
    if "nodes_by_scale" in run.learnt:
        for key in ("nodes_by_scale", "modulation"):
            series[key] = np.array([status.learnt[key] for status in run.statuses])
        numbers["coarse_nodes"] = run.learnt["nodes_by_scale"][0]
        outside = np.interp(
            series["status_time"][series["modulation"] < 1], run.tip_time, series["tip_error"]
        )
        numbers["error_mm_outside"] = float(outside.mean()) if outside.size else None
    if variant.detailed:
        series |= {"time": run.time, "error": 1e3 * (run.position - run.reference), "torque": run.torque}
    return Record(numbers, series, 1e6 * float(np.median(run.spent[-len(run.spent) // 10 :])))


def vary_threshold(law: str, settings: Settings) -> Record:
    """Its ``spread`` is the factor by which the nodes vary, and that of the error."""
    variants = (Variant(law, law, {f"{law}.insertion_threshold": theta}) for theta in THRESHOLDS)
    runs = [track(variant, settings, 1 / len(THRESHOLDS)).numbers for variant in variants]
    found = {key: [run[key] for run in runs] for key in ("nodes", "error_mm")}
    return Record(found | {"spread": [max(each) / min(each) for each in found.values()]}, {})


EXPERIMENTS = {name: (partial(track, variant), variant.seconds) for name, variant in VARIANTS.items()} | {
    f"{law}_thresholds": (partial(vary_threshold, law), SECONDS * len(THRESHOLDS))
    for law in ("wn", "wn_plus")
}
