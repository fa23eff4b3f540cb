"""The MLP paper."""

from robodyn_control.learning import mlp_training
from robodyn_sim.experiments.papers.assumed import describe_feedback, describe_parameters, describe_plant
from robodyn_sim.experiments.papers.feedforward import charts, claims, measure
from robodyn_sim.experiments.papers.records import Paper, Settings, listed


def _assumed(settings: Settings) -> dict[str, str]:
    assumed = {}
    for name, machine in measure.MACHINES.items():
        assumed[name.replace("_", " ").capitalize()] = (
            f"The bundled robot {machine.robot}."
            f" {describe_plant(machine.robot, settings.parameters(machine.robot, machine.parameters))}"
            f" {describe_feedback(machine.robot)} The examples are spread over {machine.seconds:g} s of"
            f" random moves from rest to rest, and the test is another {measure.TEST_SECONDS:g} s, less"
            f" its first {measure.SETTLING:g} s."
        )
    assumed["Differentiation"] = (
        f"Positions and torques pass a {measure.CUTOFF:g} Hz zero-phase filter before central differences."
    )
    assumed["Decay and stopping"] = (
        f"The learning rate halves after {mlp_training.DECAY_PATIENCE} epochs without a better validation"
        f" loss, and training stops after {mlp_training.STOP_PATIENCE}."
    )
    assumed["Standard model"] = (
        "Inertia, viscous and Coulomb friction and a constant for each joint, by least squares."
    )
    assumed["Online adaptation"] = (
        "The paper claims it, and shows no experiment. Here the six axes start from the network of the"
        f" unloaded arm. Friction grows {measure.FRICTION_GROWTH:g}-fold between {measure.CHANGE_STARTS:g}"
        f" and {measure.CHANGE_ENDS:g} s, or the load moves to ({listed(measure.SHIFTED_OFFSET)}) m from the"
        f" tip at {measure.CHANGE_STARTS:g} s. Only this experiment uses the parameters below. The error is"
        f" the mean over the last cycle, at {measure.ONLINE_SECONDS:g} s."
    )
    return assumed | describe_parameters("arm6", settings.parameters("arm6", {}), "feedforward.", "trainer.")


PAPER = Paper(
    "feedforward",
    "Approximating dynamic models of industrial robots with neural networks",
    "A multilayer perceptron (MLP) with two layers of 100 ReLU units learns each motor's torque from"
    " position, velocity and acceleration, and its prediction is fed forward beside a PID. The lag error is"
    " a joint's position minus its set position. NMSE is the mean squared error of a prediction over the"
    " variance of the measured torque: 0 is perfect, and 1 is no better than a constant.",
    measure.EXPERIMENTS,
    claims.CLAIMS,
    charts.CHARTS,
    _assumed,
)
