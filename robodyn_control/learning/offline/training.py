"""``train``: diagnose the logs, fit each kind of model, and keep the best."""

from collections.abc import Callable, Iterator
from functools import reduce

from robodyn_control.errors import LogError, ParameterError
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.cross_validation import MARGIN, CrossValidation
from robodyn_control.learning.offline.diagnosis import Explanation, diagnose
from robodyn_control.learning.offline.lagrangian import with_couplings
from robodyn_control.learning.offline.report import report_of, warnings_of
from robodyn_control.models import Model
from robodyn_control.robot import Robot

KINDS = ("auto", "rigid", "lagrangian", "mlp", "residual")
SHORTEST = 1.0
"""Seconds of motion. Less cannot be split into blocks to hold out."""


def check_request(kind: str, robot: Robot | None) -> None:
    """Refuse what ``train`` would refuse, before any log is read.

    Args:
        kind: The kind of model.
        robot: The description, if there is one.

    Raises:
        ParameterError: The kind is unknown, or needs a description.
    """
    if kind not in KINDS:
        raise ParameterError(f"the model must be one of {', '.join(KINDS)}, not '{kind}'")
    if kind == "rigid" and robot is None:
        raise ParameterError("the rigid model needs the arm's kinematics: give --robot, or use lagrangian")


def train(
    dataset: Dataset,
    kind: str = "auto",
    robot: Robot | None = None,
    *,
    validation: str | Dataset = "blocks",
    seed: int = 0,
    step: Callable[[str], None] = lambda kind: None,
) -> Model:
    """Learn a model of the logs as they were read. The diagnosis reports a remedy, and never applies it.

    Args:
        dataset: The logs.
        kind: One of ``KINDS``. ``auto`` keeps the one with the least held-out error.
        robot: The description, with the dataset's joints. ``rigid`` needs it.
        validation: What to hold out: ``blocks`` of time, a ``random`` tenth, or other logs.
        seed: For the MLP and the random split.
        step: Told the kind after each fit.

    Returns:
        The model, with its held-out scores, the diagnosis and the warnings in ``scores``.

    Raises:
        ParameterError: The kind is unknown, or needs a description.
        LogError: The joints differ from the robot's, or there is too little motion.
    """
    check_request(kind, robot)
    if robot and robot.joint_names != dataset.joint_names:
        raise LogError(
            f"the robot has the joints {', '.join(robot.joint_names)}, not {', '.join(dataset.joint_names)}"
        )
    if dataset.examples.duration < SHORTEST or len(dataset.examples) < 50:
        raise LogError(f"only {dataset.examples.duration:.1f} s of motion can be used: record at least 30 s")
    coupled = with_couplings(dataset)
    payload = (diagnosis := diagnose(coupled, robot)).payload
    # What the URDF lacks belongs at the tip. From the bare URDF, the fit would spread it over the links.
    loaded = robot.changed(payload=payload.body) if robot and payload and dataset.gravity else robot
    # In a log that was misread, a coupled drive would only be found to make up for that.
    comparison = CrossValidation(
        dataset if diagnosis.explanations else coupled, loaded, validation, seed, step
    )
    candidates = [comparison.rigid] if robot and kind in ("auto", "rigid", "residual") else []
    candidates += [comparison.lagrangian] if kind in ("auto", "lagrangian", "residual") else []
    best = reduce(comparison.better, candidates) if candidates else comparison.network(None)
    if kind == "residual":
        best = comparison.network(best)
    elif kind == "auto":
        candidates += [comparison.network(best, best), comparison.network(None, best)]
        best = reduce(comparison.better, candidates[-2:], best)

    model: Model = best.models[0] if isinstance(validation, Dataset) else best.refit(comparison.whole)
    report = report_of(model, comparison, best, candidates, validation == "random")
    remedies = list(_helpful(diagnosis.explanations, comparison, validation))
    model.scores = report | warnings_of(report, dataset, robot, diagnosis, remedies)
    return model


def _helpful(
    explanations: list[Explanation], comparison: CrossValidation, validation: str | Dataset
) -> Iterator[tuple[Explanation, float | None]]:
    """Those that help, each with a structured model's held-out nMSE, from the logs as it would read them."""

    def score(of: CrossValidation) -> float:
        return of.nmse(*(of.rigid if of.robot else of.lagrangian).errors)

    for found in explanations:
        robot = comparison.robot and comparison.robot.changed(**found.robot)
        try:
            dataset = with_couplings(comparison.dataset.read_again(**found.layout))
            held_out = validation if isinstance(validation, str) else validation.read_again(**found.layout)
            nmse = score(CrossValidation(dataset, robot, held_out, comparison.seed, comparison.step))
        except LogError:
            yield found, None
        else:
            # A wrong scale or flag costs no score, so a remedy for what does harm need only be no worse.
            if nmse * (MARGIN**2 if found.harmful else 1) < score(comparison):
                yield found, nmse
