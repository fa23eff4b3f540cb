"""The paper of Alonge et al., and its claims."""

from robodyn_sim.experiments.papers.adaptive.charts import draw
from robodyn_sim.experiments.papers.adaptive.measure import EXPERIMENTS, IMPROVED, MATCHES, SECONDS, VARIANTS
from robodyn_sim.experiments.papers.records import Claim, Comparison, Paper, Settings, describe
from robodyn_sim.simulation import SCORED_SECONDS

NEAR = 1.5
"""The factor within which a node count matches the paper's, which omits the thresholds that set it."""
_TABLE_4 = {"wn_plus": 14, "wn_plus_tight": 42}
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
            for relation, factor in (("≥", 1 / NEAR), ("≤", NEAR))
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
    draw,
    _assumed,
)
