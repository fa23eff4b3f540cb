"""The paper of Alonge et al.: its experiments, more that test two claims further, and its figures."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from robodyn_control.arrays import Vector
from robodyn_control.laws.nn.network import PRETRAINED
from robodyn_control.laws.wavelet.domain import SCALES
from robodyn_control.laws.wavelet.wn_plus import WaveletPlus
from robodyn_sim.experiments.papers.records import (
    CLEARLY,
    TIME,
    TIP_ERROR,
    Chart,
    Claim,
    Comparison,
    Paper,
    Record,
    Records,
    Settings,
    describe,
    tip_series,
)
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
    series = tip_series(run) | {"status_time": np.array([status.time for status in run.statuses])}
    if "nodes_by_scale" in run.learnt:
        for key in ("nodes_by_scale", "modulation"):
            series[key] = np.array([status.learnt[key] for status in run.statuses])
        numbers["coarse_nodes"] = run.learnt["nodes_by_scale"][0]
        times = series["status_time"][series["modulation"] < 1]
        outside = np.interp(times, run.tip_time, series["tip_error"])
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

_TABLE_4 = {"wn_plus": 14, "wn_plus_tight": 42}
"""Its nodes. It omits the thresholds that set them, so a count matches unless it clearly differs."""
_FEWER_NODES = Comparison("wn_plus_thresholds.nodes", "<", "wn_thresholds.nodes")

CLAIMS = {
    "mba_is_best": Claim(
        "MBA is the best law, given an accurate enough model.",
        [Comparison("mba", "<", other) for other in ("mba_minus", "nn", "wn_plus")],
        beside=[Comparison("mba_frictionless", "<", "wn_plus"), Comparison("mba", "<", IMPROVED)],
    ),
    "mba_minus_is_worse": Claim(
        "MBA deteriorates when its model lacks the load (MBA-).",
        [Comparison("mba", "≤", "mba_minus", 1 / 2)],
        beside=[Comparison("mba_frictionless", "≤", "mba_minus_frictionless", 1 / 2)],
    ),
    "nn_learns_load": Claim(
        "NN, trained without the load, learns it online.", [Comparison("nn", "≤", "nn_frozen", 1 / 2)]
    ),
    "nn_starts_lower": Claim(
        "NN starts with less error than WN+, as it is pre-trained.",
        [Comparison("nn.error_mm_first", "<", "wn_plus.error_mm_first")],
        beside=[Comparison("nn.error_mm_first", "<", f"{IMPROVED}.error_mm_first")],
    ),
    "wn_plus_learns": Claim(
        "WN+ learns the dynamics with no pre-training.",
        [Comparison("wn_plus", "≤", "pd", 1 / 10)],
        beside=[Comparison("wn_plus", "<", "pid"), Comparison(IMPROVED, "<", "pid")],
    ),
    "wn_plus_overtakes_nn": Claim(
        "WN+ overtakes NN in a short time.",
        [Comparison("wn_plus", "<", "nn")],
        [[Comparison(ours, "<", theirs)] for ours, theirs in MATCHES.values()],
        [
            Comparison(IMPROVED, "<", "nn"),
            *(Comparison("wn_plus", "<", nn) for nn in ("nn_dense", "nn_frozen")),
        ],
    ),
    "wn_plus_beats_mba_minus": Claim(
        "WN+ is more accurate than MBA-, which in the paper has no friction terms.",
        [Comparison("wn_plus", "<", other) for other in ("mba_minus", "mba_minus_frictionless")],
        [[Comparison("wn_plus", "<", "mba_minus_frictionless")]],
        [Comparison(IMPROVED, "<", "mba_minus")],
    ),
    "tighter_threshold": Claim(
        "A tighter Error Threshold gives more nodes and better tracking.",
        [
            Comparison("wn_plus.nodes", "<", "wn_plus_tight.nodes"),
            Comparison("wn_plus_tight", "≤", "wn_plus", 0.8),
        ],
    ),
    "nine_coarse_nodes": Claim(
        "Both thresholds end with 9 nodes at the coarsest scale.",
        [Comparison(f"{run}.coarse_nodes", "=", 9) for run in _TABLE_4],
    ),
    "total_nodes": Claim(
        "They end with 14 and 42 nodes in all.",
        [
            Comparison(f"{run}.nodes", relation, nodes, factor)
            for run, nodes in _TABLE_4.items()
            for relation, factor in (("≥", CLEARLY), ("≤", 1 / CLEARLY))
        ],
    ),
    "wn_plus_smaller_than_wn": Claim(
        "WN+ ends with a simpler network than WN.",
        [_FEWER_NODES],
        [
            [_FEWER_NODES],
            *([Comparison(f"{run}.nodes", "<", "wn.nodes"), Comparison(run, "≤", "wn")] for run in _TABLE_4),
        ],
        [Comparison("wn_plus_thresholds", "≤", "wn_thresholds")],
    ),
    "wn_plus_needs_less_tuning": Claim(
        "WN+ depends less than WN on the choice of insertion threshold.",
        [Comparison("wn_plus_thresholds.spread", "<", "wn_thresholds.spread")],
    ),
    "wn_plus_smaller_than_nn": Claim(
        "WN+ is more economical than NN: 14 neurons against 100.",
        [Comparison("wn_plus.weights", "<", "nn.weights")],
        beside=[Comparison("wn_plus.nodes", "<", "nn.weights")],
    ),
    "sliding_term": Claim(
        "Outside the network's domain, the sliding term keeps the arm on its path.",
        [Comparison("outside_sliding.error_mm_outside", "<", "outside_plain.error_mm_outside")],
        beside=[Comparison("outside_sliding.error_mm_outside", "<", "outside_equivalent.error_mm_outside")],
    ),
}


def _assumed(settings: Settings) -> dict[str, str]:
    groups = "velocity_filter", "pid.", "mba.", "networks.", "nn.", "wavelet.", "wn"
    return {
        "Misprints": "As printed, the reference velocity, the weight update (15) and the sliding term (13)"
        " have the wrong sign, and (19) lowers the thresholds that it should restore. All are corrected.",
        "Networks": "NN, WN and WN+ take the reference as their input where the paper takes the measured"
        " motion, with which they drift, and add damping in place of what that loses. Their updates are"
        " normalised to one loop gain, the adaptation gain. The wavelet networks also have a constant node,"
        " which is not counted, and their sliding term has a learnt equivalent control.",
        "Thresholds": "The Error Threshold applies to the joint error, in rad, as in Table 4; the text"
        " applies it to s. The insertion threshold was chosen to come near that table's counts.",
    } | describe(VARIANTS["wn_plus"].scenario(settings), *groups)


def _draw(records: Records, chart: Chart) -> None:
    labels = {"error": "Position error (mrad)", "torque": "Torque (Nm)"}
    for number, (signal, joint) in enumerate(product(labels, (1, 2)), 3):
        title = f"Figure {number}: WN+, {signal} of joint {joint}"
        with chart(f"figure_0{number}_joint{joint}_{signal}", title) as figure:
            series = records["wn_plus"].series
            _whole_and_end(figure, series["time"], series[signal][:, joint - 1], labels[signal])
    with chart("figure_07_tip_error", "Figure 7: WN+, end-effector error") as figure:
        series = records["wn_plus"].series
        _whole_and_end(figure, series["tip_time"], series["tip_error"], TIP_ERROR)

    caption = "Scale -1 is the coarsest. The paper's Table 4 ends with 9, 5 and 0 nodes, and 9, 28 and 5."
    with chart("figure_08_wn_plus_nodes", "Figure 8: WN+, nodes by scale", caption) as figure:
        _nodes(figure, records, "wn_plus", "wn_plus_tight")

    caption = "Solid lines are the paper's four laws, with friction terms in both MBAs."
    with chart("figure_09_comparison", "Figure 9: filtered end-effector errors", caption, 4.8) as figure:
        axes = figure.add_subplot(xlabel=TIME, ylabel=f"{TIP_ERROR}, 5 s mean", yscale="log")
        added = IMPROVED, "mba_frictionless", "mba_minus_frictionless", "pd", "pid"
        for name in ("wn_plus", "nn", "mba", "mba_minus", *added):
            axes.plot(*records[name].mean_error(), "--" if name in added else "-", label=VARIANTS[name].label)

    with chart("figure_10_wn_nodes", "Figure 10: WN, nodes by scale") as figure:
        _nodes(figure, records, "wn")

    caption = "The wavelets act where m(x) is 1, and the sliding term where it is 0."
    with chart("outside_domain", "WN+ from a start outside its domain", caption, 5.5) as figure:
        top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=(3, 2, 1))
        for name, variant in DOMAIN.items():
            series = records[name].series
            top.plot(series["tip_time"], series["tip_error"], lw=1, label=variant.label)
            middle.plot(series["time"], series["torque"][:, 0], lw=0.5, alpha=0.7)
        bottom.plot(series["status_time"], series["modulation"], color="k", lw=1)
        top.set(ylabel=TIP_ERROR)
        middle.set(ylabel="Joint 1 torque (Nm)")
        bottom.set(xlabel=TIME, ylabel="m(x)")

    caption = "Each row changes both alike, or helps only WN+."
    with chart("wn_plus_against_nn", "WN+ against NN", caption) as figure:
        axes = figure.add_subplot(xlabel=f"{TIP_ERROR} at the end", xscale="log")
        pairs = {"As in the paper": ("wn_plus", "nn"), **MATCHES, "WN+ by least squares": (IMPROVED, "nn")}
        for runs, marker, label in zip(zip(*pairs.values(), strict=True), "os", ("WN+", "NN"), strict=True):
            axes.plot([records.number(name) for name in runs], list(pairs), marker, label=label)
        axes.invert_yaxis()

    caption = "They differ only in which nodes they keep."
    with chart("wn_plus_against_wn", "WN+ against WN", caption) as figure:
        nodes, errors = figure.subplots(1, 2)
        for axes, key, label in ((nodes, "nodes", "Nodes"), (errors, "error_mm", TIP_ERROR)):
            for law in ("wn_plus", "wn"):
                found = records.number(f"{law}_thresholds.{key}")
                axes.plot(THRESHOLDS, found, "o-", label=VARIANTS[law].label)
            axes.set(xlabel="Insertion threshold (rad)", ylabel=label, xscale="log", ylim=(0, None))


def _whole_and_end(figure: Figure, times: Vector, values: Vector, label: str) -> None:
    end = times >= times[-1] - SCORED_SECONDS
    parts = {"The whole run": slice(None), f"The last {SCORED_SECONDS:g} s": end}
    for axes, (title, rows) in zip(figure.subplots(1, 2), parts.items(), strict=True):
        axes.plot(times[rows], values[rows], lw=0.6)
        axes.set(xlabel=TIME, ylabel=label, title=title)


def _nodes(figure: Figure, records: Records, *names: str) -> None:
    for axes, name in zip(figure.subplots(1, len(names), sharey=True, squeeze=False)[0], names, strict=True):
        time, nodes = records[name].series["status_time"], records[name].series["nodes_by_scale"]
        axes.step(time, nodes.sum(axis=1), where="post", color="k", lw=2.4, label="All")
        axes.step(time, nodes, where="post", label=[f"Scale {scale}" for scale in SCALES])
        axes.set(xlabel=TIME, ylabel="Nodes", title=VARIANTS[name].label)


PAPER = Paper(
    "adaptive",
    "Alonge et al.: Adaptive Robot Control - An Experimental Comparison",
    "A two-link SCARA with an asymmetric load follows q = (π/4)(1 - cos ωt), with ω = π and 1.4π rad/s."
    " Every law adds its torque to one PD, with K_P = (700, 80) Nm/rad and K_D = (70, 8) Nm s/rad. MBA is"
    " model-based adaptive control, and MBA- the same without the load in its model. NN is a pre-trained"
    " sigmoid network. WN is a wavelet network that grows by global thresholds, and WN+ the paper's, which"
    f" covers the path and has local ones. WN+ is judged with the paper's update; {IMPROVED} is robodyn's, by"
    " least squares, and does not count. An error in mm is the end-effector's true distance from its path,"
    f" averaged over the last {SCORED_SECONDS:g} s of {SECONDS:g}. A spread is the factor by which the nodes"
    " and the error vary with the threshold.",
    EXPERIMENTS,
    CLAIMS,
    _draw,
    _assumed,
)
