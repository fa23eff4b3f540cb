"""The MLP paper, and its claims."""

from robodyn_control.learning import mlp_training
from robodyn_sim.experiments.papers.feedforward import measure
from robodyn_sim.experiments.papers.feedforward.charts import draw
from robodyn_sim.experiments.papers.records import Claim, Comparison, Paper, Settings, describe, listed

# The paper judges by eye. These stand for its words: two bounds on the NMSE, and a ratio of errors.
CLOSE, FAIR, CLEARLY = 0.05, 0.2, 2 / 3

CLAIMS = {
    "mlp_size": Claim(
        "The network has 12606 parameters on six axes.", [Comparison("six_axes.parameters", "=", 12606)]
    ),
    "mlp_similar_to_standard": Claim(
        "On one axis with constant inertia, 2000 examples give a prediction like the standard model's.",
        [Comparison(f"constant_inertia.nmse.{model}", "≤", CLOSE) for model in ("mlp", "standard")],
    ),
    "standard_is_finer": Claim(
        "There the standard model is the more detailed of the two.",
        [Comparison("constant_inertia.nmse.standard", "<", "constant_inertia.nmse.mlp")],
    ),
    "mlp_predicts_asymmetric_load": Claim(
        "The network predicts the torque of an asymmetric vertical load.",
        [Comparison("asymmetric_load.nmse.mlp", "≤", CLOSE)],
        beside=[Comparison("asymmetric_load.nmse.standard", "≤", CLOSE)],
    ),
    "mlp_cuts_lag": Claim(
        "Feeding that torque forward clearly lowers the lag error.",
        [Comparison("asymmetric_load.lag_mrad.mlp", "≤", "asymmetric_load.lag_mrad.pid", CLEARLY)],
    ),
    "mlp_cuts_lag_accelerating": Claim(
        "It does so particularly while the axis accelerates.",
        [Comparison("asymmetric_load.cut_mrad.otherwise", "<", "asymmetric_load.cut_mrad.accelerating")],
        [[Comparison("constant_inertia.cut_mrad.otherwise", "<", "constant_inertia.cut_mrad.accelerating")]],
    ),
    "mlp_predicts_six_axes": Claim(
        "On six axes with 8 kg, 10000 examples give a fairly good prediction of a random movement.",
        [Comparison("six_axes.mean_nmse", "≤", FAIR)],
        beside=[Comparison("six_axes.validation_nmse", "≤", FAIR)],
    ),
    "mlp_cuts_lag_on_each_axis": Claim(
        "The prediction is good enough to lower the positioning error of each axis.",
        [Comparison("six_axes.lag_mrad.mlp", "<", "six_axes.lag_mrad.pid")],
    ),
    **{
        f"mlp_adapts_to_{change}": Claim(
            f"Online training adapts to {what}.",
            [Comparison(f"{change}_online", "≤", f"{change}_frozen", CLEARLY)],
        )
        for change, what in (("friction", "growing friction"), ("load", "a shifted load"))
    },
}


def _assumed(settings: Settings) -> dict[str, str]:
    assumed = {
        "Movements": f"Random moves from rest to rest. The test is another {measure.TEST_SECONDS:g} s, less"
        f" its first {measure.SETTLING:g} s. Positions and torques pass a {measure.CUTOFF:g} Hz zero-phase"
        " filter before central differences.",
        "Decay and stopping": f"The learning rate halves after {mlp_training.PATIENCE} epochs without a"
        " better validation loss, and three halvings in vain end the training.",
        "Standard model": "Each joint's inertia, viscous and Coulomb friction and offset, by least squares.",
        "Online adaptation": "The paper claims it, and shows no experiment. Here the six axes start from the"
        f" network of the unloaded arm. Friction doubles between {measure.CHANGE_STARTS} and"
        f" {measure.CHANGE_ENDS} s, or the load moves to ({listed(measure.SHIFTED_OFFSET)}) m from the tip at"
        f" {measure.CHANGE_STARTS} s. The error is that of the last cycle, at {measure.ONLINE_SECONDS} s.",
    }
    for name, machine in measure.MACHINES.items():
        assumed[name] = f"The robot {machine.robot}. The examples are spread over {machine.seconds:g} s."
        found = describe(settings.scenario(machine.robot, "pid", 1.0, machine.parameters), "pid.")
        assumed |= {f"{name}: {what}": text for what, text in found.items()}
    return assumed


PAPER = Paper(
    "feedforward",
    "Approximating dynamic models of industrial robots with neural networks",
    "A multilayer perceptron (MLP) with two layers of 100 ReLU units learns each motor's torque from"
    " position, velocity and acceleration, and its prediction is fed forward beside a PID. The lag error is"
    " a joint's rms distance from its set position, and a cut is how far the MLP lowers it, above the median"
    " acceleration and below. NMSE is the mean squared error of a prediction over the variance of the"
    " measured torque, on an unseen movement: 0 is perfect, and 1 is no better than a constant. The"
    " validation set is the paper's, a random 10% of the training movement.",
    measure.EXPERIMENTS,
    CLAIMS,
    draw,
    _assumed,
)
