"""The claims of Alonge et al."""

from robodyn_sim.experiments.papers.adaptive.comparisons import (
    overtakes_nn,
    smaller_than_wn,
    threshold_matters_less,
)
from robodyn_sim.experiments.papers.adaptive.measure import DOMAIN, SECONDS, TIGHT, VARIANTS
from robodyn_sim.experiments.papers.records import Assessment, Claim, Records, assessment, listed

PAPER_NODES = {"wn_plus": (9, 5, 0), "wn_plus_tight": (9, 28, 5)}
"""Table 4, by scale from -1 to 1."""
NEAR = 1.5
"""The factor within which a node count matches the paper's, which omits the thresholds that set it."""
_CHOSEN = "The paper omits the insertion threshold. It was chosen to come near these counts."


def _errors(records: Records, *names: str, key: str = "error_mm") -> tuple[list[float], str]:
    errors = [records[name].numbers[key] for name in names]
    return errors, "; ".join(
        f"{VARIANTS[name].label} {e:.3g} mm" for name, e in zip(names, errors, strict=True)
    )


def _mba_is_best(records: Records) -> Assessment:
    (mba, *others), measured = _errors(records, "mba", "mba_minus", "nn", "wn_plus")
    bare = records["mba_frictionless"].numbers["error_mm"]
    conditions = f"MBA learns friction here. With the paper's regressor it gives {bare:.3g} mm."
    return assessment(mba < min(others), measured, conditions)


def _load_matters(records: Records) -> Assessment:
    (mba, minus), measured = _errors(records, "mba", "mba_minus")
    (bare, bare_minus), _ = _errors(records, "mba_frictionless", "mba_minus_frictionless")
    conditions = f"With no friction terms in either, MBA gives {bare:.3g} mm and MBA- {bare_minus:.3g} mm."
    return assessment(mba <= minus / 2, measured, conditions)


def _nn_learns_load(records: Records) -> Assessment:
    (learning, frozen), _ = _errors(records, "nn", "nn_frozen")
    return assessment(
        learning <= frozen / 2,
        f"{learning:.3g} mm when its weights learn online; {frozen:.3g} mm when they are frozen",
    )


def _nn_starts_lower(records: Records) -> Assessment:
    (nn, wavelet), measured = _errors(records, "nn", "wn_plus", key="error_mm_first")
    return assessment(nn < wavelet, measured)


def _learns_from_nothing(records: Records) -> Assessment:
    (wavelet, pd, _), measured = _errors(records, "wn_plus", "pd", "pid")
    return assessment(wavelet <= pd / 10, measured)


def _beats_mba_minus(records: Records) -> Assessment:
    (wavelet, bare), measured = _errors(records, "wn_plus", "mba_minus_frictionless")
    minus = records["mba_minus"].numbers["error_mm"]
    conditions = f"The paper's MBA- has no friction terms. With them it gives {minus:.3g} mm."
    return assessment(wavelet < min(minus, bare), measured, conditions, wavelet < bare)


def _tighter_threshold(records: Records) -> Assessment:
    loose, tight = records["wn_plus"].numbers, records["wn_plus_tight"].numbers
    measured = "; ".join(f"{run['nodes']} nodes and {run['error_mm']:.3g} mm" for run in (loose, tight))
    ratio = tight["error_mm"] / loose["error_mm"]
    return assessment(
        tight["nodes"] > loose["nodes"] and ratio <= 0.8, f"{measured}: {ratio:.2f} times the error"
    )


def _coarse_nodes(records: Records) -> Assessment:
    counts = [records[name].numbers["nodes_by_scale"][0] for name in PAPER_NODES]
    return assessment(
        counts == [nodes[0] for nodes in PAPER_NODES.values()], f"{listed(counts)} coarse nodes"
    )


def _total_nodes(records: Records) -> Assessment:
    totals = [records[name].numbers["nodes"] for name in PAPER_NODES]
    ratios = [total / sum(nodes) for total, nodes in zip(totals, PAPER_NODES.values(), strict=True)]
    return assessment(all(1 / NEAR <= ratio <= NEAR for ratio in ratios), f"{listed(totals)} nodes", _CHOSEN)


def _smaller_than_nn(records: Records) -> Assessment:
    wavelet, nn = records["wn_plus"].numbers, records["nn"].numbers
    measured = f"WN+ adapts {wavelet['weights']} weights and NN {nn['weights']}"
    conditions = (
        f"The paper sets WN+'s nodes (here {wavelet['nodes']}) against NN's weights."
        f" NN has {sum(nn['layers'][1:-1])} hidden neurons; the paper's is 7-14-2, 57% and 91% connected."
    )
    return assessment(wavelet["weights"] < nn["weights"], measured, conditions)


def _sliding_helps(records: Records) -> Assessment:
    (sliding, equivalent, plain), _ = _errors(records, *DOMAIN, key="error_mm_outside")
    conditions = (
        "Here the term is a learnt equivalent control plus switching, where the paper's only switches."
        f" With the switching off the error is {equivalent:.3g} mm."
    )
    return assessment(
        sliding < plain, f"{sliding:.3g} mm with the sliding term; {plain:.3g} mm without it", conditions
    )


_AT_END = f"at {SECONDS:g} s"

CLAIMS = (
    Claim(
        "mba_is_best",
        "MBA is the best law, given an accurate enough model.",
        f"Its error is the lowest of the four {_AT_END}.",
        _mba_is_best,
    ),
    Claim(
        "mba_minus_is_worse",
        "MBA deteriorates when its model lacks the load (MBA-).",
        "MBA has at most half the error of MBA-, at equal gains.",
        _load_matters,
    ),
    Claim(
        "nn_learns_load",
        "NN, trained without the load, learns it online.",
        "Learning at least halves its error.",
        _nn_learns_load,
    ),
    Claim(
        "nn_starts_lower",
        "NN starts with less error than WN+, as it is pre-trained.",
        "Its error is lower over the first 5 s.",
        _nn_starts_lower,
    ),
    Claim(
        "wn_plus_learns",
        "WN+ learns the dynamics with no pre-training.",
        "It ends with at most a tenth of the error of PD.",
        _learns_from_nothing,
    ),
    Claim(
        "wn_plus_overtakes_nn",
        "WN+ overtakes NN in a short time.",
        f"Its error is lower {_AT_END}. Failing that, it is lower when both laws are changed alike, or when"
        " only WN+ is improved.",
        overtakes_nn,
    ),
    Claim(
        "wn_plus_beats_mba_minus",
        "WN+ is more accurate than MBA-.",
        "Its error is lower, whether or not MBA- learns friction.",
        _beats_mba_minus,
    ),
    Claim(
        "tighter_threshold",
        "A tighter Error Threshold gives more nodes and better tracking.",
        f"{TIGHT:g} rad gives more nodes than 0.01 rad, and at most 0.8 times the error.",
        _tighter_threshold,
    ),
    Claim(
        "nine_coarse_nodes",
        "Both thresholds end with 9 nodes at the coarsest scale.",
        "They are counted.",
        _coarse_nodes,
    ),
    Claim(
        "total_nodes",
        "They end with 14 and 42 nodes in all.",
        f"Each count is within a factor of {NEAR:g} of the paper's.",
        _total_nodes,
    ),
    Claim(
        "wn_plus_smaller_than_wn",
        "WN+ ends with a simpler network than WN.",
        "It has fewer nodes at the same insertion threshold, for most of those tried. Failing that, some"
        " WN+ has fewer nodes than some WN, and no more error.",
        smaller_than_wn,
    ),
    Claim(
        "wn_plus_needs_less_tuning",
        "WN+ depends less than WN on the choice of insertion threshold.",
        "Over the same thresholds, both its nodes and its error vary by a smaller factor.",
        threshold_matters_less,
    ),
    Claim(
        "wn_plus_smaller_than_nn",
        "WN+ is more economical than NN: 14 neurons against 100.",
        "It adapts fewer weights.",
        _smaller_than_nn,
    ),
    Claim(
        "sliding_term",
        "Outside the network's domain, the sliding term keeps the arm on its path.",
        "It lowers the mean error while the reference is outside.",
        _sliding_helps,
    ),
)
