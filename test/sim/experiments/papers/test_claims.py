"""Verdicts follow the runs: made-up numbers that agree with the papers pass, and ones that do not, fail."""

import copy

import pytest

from robodyn_sim.experiments.papers.adaptive import IMPROVED, VARIANTS
from robodyn_sim.experiments.papers.records import CONDITIONAL, FAILS, HOLDS, UNKNOWN, Record, Records
from robodyn_sim.experiments.papers.report import PAPERS
from robodyn_sim.parallel import Failure

CLAIMS = {name: claim for paper in PAPERS for name, claim in paper.claims.items()}


def as_the_papers_say():
    errors = {"pd": 30, "pid": 5, "mba": 0.1, "wn_plus": 0.5, "nn": 1, "wn": 0.5, "mba_minus": 2}
    runs = {name: {"error_mm": errors[variant.law], "nodes": 14} for name, variant in VARIANTS.items()}
    runs["nn"] |= {"error_mm_first": 1, "weights": 100, "layers": [7, 14, 2]}
    runs["nn_frozen"]["error_mm"] = 9
    runs["wn_plus"] |= {"error_mm_first": 5, "weights": 14, "coarse_nodes": 9}
    runs[IMPROVED]["error_mm_first"] = 5
    runs["wn_plus_tight"] |= {"error_mm": 0.3, "nodes": 42, "coarse_nodes": 9}
    runs["wn_plus_thresholds"] = {"error_mm": [0.5, 0.6], "nodes": [20, 14], "spread": [1.4, 1.2]}
    runs["wn_thresholds"] = {"error_mm": [0.4, 1.6], "nodes": [100, 25], "spread": [4, 4]}
    runs["outside_sliding"]["error_mm_outside"], runs["outside_plain"]["error_mm_outside"] = 3, 30
    runs["outside_equivalent"]["error_mm_outside"] = 4
    for name, joints in (("constant_inertia", 1), ("asymmetric_load", 1), ("six_axes", 6)):
        runs[name] = {"parameters": 12606, "validation_nmse": 0.01, "mean_nmse": 0.02}
        runs[name]["nmse"] = {"mlp": [0.02] * joints, "standard": [0.01] * joints}
        runs[name]["lag_mrad"] = {"pid": [3] * joints, "mlp": [1] * joints}
        runs[name]["cut_mrad"] = {"accelerating": [3] * joints, "otherwise": [1] * joints}
    for change in ("friction", "load"):
        runs[f"{change}_online"] = {"error_mm_before": 1, "error_mm": 1}
        runs[f"{change}_frozen"] = {"error_mm_before": 1, "error_mm": 3}
    return runs


def judged(claim, changes=(), failed=()):
    runs = copy.deepcopy(as_the_papers_say())
    for name, numbers in dict(changes).items():
        runs[name] |= numbers
    outcomes = {
        name: Failure("it broke") if name in failed else Record(run, {}) for name, run in runs.items()
    }
    return CLAIMS[claim].judged(Records(outcomes))


def every(law, **numbers):
    return {name: numbers for name, variant in VARIANTS.items() if variant.law == law}


NO_HELP = {"cut_mrad": {"accelerating": [0], "otherwise": [1]}}
CONTRARY = {
    "mba_is_best": {"nn": {"error_mm": 0.09}},
    "mba_minus_is_worse": {"mba_minus": {"error_mm": 0.19}},
    "nn_learns_load": {"nn_frozen": {"error_mm": 1.9}},
    "nn_starts_lower": {"nn": {"error_mm_first": 6}},
    "wn_plus_learns": {"wn_plus": {"error_mm": 3.1}},
    "wn_plus_overtakes_nn": every("nn", error_mm=0.2),
    "wn_plus_beats_mba_minus": every("mba_minus", error_mm=0.4),
    "tighter_threshold": {"wn_plus_tight": {"error_mm": 0.41}},
    "nine_coarse_nodes": {"wn_plus_tight": {"coarse_nodes": 10}},
    "total_nodes": {"wn_plus_tight": {"nodes": 64}},
    "wn_plus_smaller_than_wn": {"wn_thresholds": {"nodes": [20, 14]}},
    "wn_plus_needs_less_tuning": {"wn_plus_thresholds": {"spread": [14, 1.2]}},
    "wn_plus_smaller_than_nn": {"wn_plus": {"weights": 140}},
    "sliding_term": {"outside_plain": {"error_mm_outside": 2}},
    "mlp_size": {"six_axes": {"parameters": 12600}},
    "mlp_similar_to_standard": {"constant_inertia": {"nmse": {"mlp": [0.06], "standard": [0.01]}}},
    "standard_is_finer": {"constant_inertia": {"nmse": {"mlp": [0.01], "standard": [0.02]}}},
    "mlp_predicts_asymmetric_load": {"asymmetric_load": {"nmse": {"mlp": [0.06], "standard": [1]}}},
    "mlp_cuts_lag": {"asymmetric_load": {"lag_mrad": {"pid": [3], "mlp": [2.1]}}},
    "mlp_cuts_lag_accelerating": {"asymmetric_load": NO_HELP, "constant_inertia": NO_HELP},
    "mlp_predicts_six_axes": {"six_axes": {"mean_nmse": 0.21}},
    "mlp_cuts_lag_on_each_axis": {"six_axes": {"lag_mrad": {"pid": [3] * 6, "mlp": [1] * 5 + [3]}}},
    "mlp_adapts_to_friction": {"friction_online": {"error_mm": 2.1}},
    "mlp_adapts_to_load": {"load_online": {"error_mm": 2.1}},
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_each_claim_can_hold_fail_or_lack_its_runs(claim):
    assert judged(claim)["verdict"] == HOLDS
    assert judged(claim, CONTRARY[claim])["verdict"] == FAILS
    lost = judged(claim, failed=as_the_papers_say())
    assert lost["verdict"] == UNKNOWN and "it broke" in lost["measured"]


def test_beating_a_weakened_nn_is_reported_and_wins_nothing():
    found = judged("wn_plus_overtakes_nn", every("nn", error_mm=0.2) | {"nn_frozen": {"error_mm": 9}})
    assert found["verdict"] == FAILS
    assert "wn_plus < nn_frozen: 0.5 < 9" in found["conditions"]


def test_the_improved_law_is_reported_and_wins_nothing():
    found = judged("wn_plus_overtakes_nn", every("nn", error_mm=0.2) | {IMPROVED: {"error_mm": 0.1}})
    assert found["verdict"] == FAILS and f"{IMPROVED} < nn: 0.1 < 0.2" in found["conditions"]


@pytest.mark.parametrize(("error", "verdict"), [(0.3, CONDITIONAL), (0.2, FAILS)])
def test_fewer_nodes_are_a_condition_only_with_no_more_error(error, verdict):
    changes = CONTRARY["wn_plus_smaller_than_wn"] | {"wn": {"nodes": 50, "error_mm": error}}
    assert judged("wn_plus_smaller_than_wn", changes)["verdict"] == verdict


def test_winning_one_fair_match_is_a_condition():
    found = judged("wn_plus_overtakes_nn", every("nn", error_mm=0.2) | {"wn_plus_greedy": {"error_mm": 0.1}})
    assert found["verdict"] == CONDITIONAL
    assert "wn_plus_greedy < nn: 0.1 < 0.2" in found["conditions"]
