"""The paper of Alonge et al."""

from robodyn_sim.experiments.papers.adaptive import charts, claims, measure
from robodyn_sim.experiments.papers.assumed import describe_parameters, describe_plant
from robodyn_sim.experiments.papers.records import Paper, Settings
from robodyn_sim.simulation import SCORED_SECONDS


def _assumed(settings: Settings) -> dict[str, str]:
    given = settings.parameters("scara", measure.FROM_PAPER)
    return {
        "Arm": describe_plant("scara", given),
        "Duration": f"{measure.SECONDS:g} s.",
        "Misprints": (
            "As printed, the reference velocity, the weight update (15) and the sliding term (13) have the"
            " wrong sign, and (19) lowers the thresholds that it should restore. All four are corrected."
        ),
        "Networks": (
            "NN, WN and WN+ take the reference as their input where the paper takes the measured motion,"
            " with which they drift, and add damping in place of what that loses. Their updates are"
            " normalised to one loop gain, the adaptation gain. The wavelet networks also have a constant"
            " node, which is not counted."
        ),
        "Very low thresholds": ", ".join(f"{name} {value:g}" for name, value in measure.GREEDY.items()),
        "Error Threshold": "It applies to the joint error, in rad, as in Table 4. The text applies it to s.",
    } | describe_parameters(
        "scara", given, "velocity_filter", "pid.", "mba.", "networks.", "nn.", "wavelet.", "wn"
    )


PAPER = Paper(
    "adaptive",
    "Alonge et al.: Adaptive Robot Control - An Experimental Comparison",
    "A two-link SCARA with an asymmetric load follows q = (π/4)(1 - cos ωt), with ω = π and 1.4π rad/s."
    " Every law adds its torque to one PD, with K_P = (700, 80) Nm/rad and K_D = (70, 8) Nm s/rad. MBA is"
    " model-based adaptive control, and MBA- the same without the load in its model. NN is a pre-trained"
    " sigmoid network. WN is a wavelet network that grows by global thresholds, and WN+ the paper's, which"
    " covers the path and has local ones. An error in mm is the end-effector's true distance from its path,"
    f" averaged over the last {SCORED_SECONDS:g} s.",
    measure.EXPERIMENTS,
    claims.CLAIMS,
    charts.CHARTS,
    _assumed,
)
