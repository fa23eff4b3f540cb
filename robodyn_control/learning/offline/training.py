"""``train``: diagnose the logs, fit each kind of model, and keep the best."""

from collections.abc import Callable
from dataclasses import replace

from robodyn_control.errors import LogError, ParameterError
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.cross_validation import HOPELESS, CrossValidation
from robodyn_control.learning.offline.diagnosis import Diagnosis, Explanation, diagnose
from robodyn_control.learning.offline.folds import Fold, Split, block_split, random_split
from robodyn_control.learning.offline.payload import Payload, estimate_payload
from robodyn_control.learning.offline.report import report_of, warnings_of
from robodyn_control.models import Model, Residual
from robodyn_control.robot import Robot

KINDS = ("auto", "rigid", "lagrangian", "mlp", "residual")
SHORTEST = 1.0
"""Seconds of motion. Less cannot be split into blocks to hold out."""
POOL = 60_000
"""The most examples that are fitted: ten minutes at the default cutoff. A longer log is thinned evenly."""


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
        step: Told the kind before each fit.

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
    diagnosis, split = diagnose(dataset, robot), _split(dataset, validation, seed)
    # What the URDF lacks belongs at the tip. From the bare URDF, the fit would spread it over the links.
    payload = _payload(dataset, robot, diagnosis)
    loaded = robot.changed(payload=payload.body) if robot and payload and dataset.gravity else robot
    # In a log that was misread, a coupled drive would only be found to make up for that.
    couplings = dataset.couplings or ([] if diagnosis.explanations else None)
    comparison = CrossValidation(dataset, loaded, split, seed, step, couplings)
    candidates = [comparison.rigid] if robot and kind in ("auto", "rigid", "residual") else []
    candidates += [comparison.lagrangian] if kind in ("auto", "lagrangian", "residual") else []
    best = candidates[0] if candidates else comparison.network(None, None)
    if candidates and comparison.beats(candidates[-1], best):
        best = candidates[-1]
    if kind == "residual":
        best = comparison.network(best, None)
    elif kind == "auto":
        candidates += [comparison.network(best, best), comparison.network(None, best)]
        for challenger in candidates[-2:]:
            best = challenger if comparison.beats(challenger, best) else best

    model: Model = (
        best.models[0] if isinstance(validation, Dataset) else best.refit(dataset.examples.thinned(POOL))
    )
    for part in (model, model.base, model.network) if isinstance(model, Residual) else (model,):
        part.units, part.includes_gravity, part.includes_friction = (
            dataset.units,
            dataset.gravity,
            dataset.friction,
        )
    report = report_of(model, comparison, split, best, candidates, validation == "random")
    remedied = [_remedied_score(found, comparison, validation) for found in diagnosis.explanations]
    if remedied:
        # A wrong scale or flag costs no score, so a remedy for what does harm need only be no worse.
        own = comparison.nmse((comparison.rigid if robot else comparison.lagrangian).errors)
        helpful = [
            (found, nmse)
            for found, nmse in zip(diagnosis.explanations, remedied, strict=True)
            if nmse is None or nmse < own * (HOPELESS if found.harmful else 1)
        ]
        diagnosis = replace(diagnosis, explanations=[found for found, _ in helpful])
        remedied = [nmse for _, nmse in helpful]
    model.scores = report | warnings_of(report, dataset, robot, diagnosis, remedied)
    model.scores["payload"] = payload and {
        "mass": payload.mass,
        "mass_deviation": payload.mass_deviation,
        "center": payload.center.tolist(),
    }
    return model


def _payload(dataset: Dataset, robot: Robot | None, diagnosis: Diagnosis) -> Payload | None:
    """A load that the description clearly lacks, if the log can be taken at its word."""
    suspect = diagnosis.explanations or diagnosis.unexplained or set(dataset.units) - {"Nm", "N"}
    if robot is None or robot.massless_links or suspect:
        return None
    payload = estimate_payload(dataset, robot)
    return payload if payload.found else None


def _split(dataset: Dataset, validation: str | Dataset, seed: int) -> Split:
    examples = dataset.examples.thinned(POOL)
    if isinstance(validation, Dataset):
        return Split(", ".join(validation.logs), [Fold(examples, validation.examples)])
    if validation == "random":
        return random_split(examples, seed)
    return block_split(examples, [start / len(dataset.examples) for start in dataset.logs.values()])


def _remedied_score(
    explanation: Explanation, comparison: CrossValidation, validation: str | Dataset
) -> float | None:
    """A structured model's held-out nMSE with the remedy, from the logs read as the user then would."""
    dataset, robot = comparison.dataset, comparison.robot
    if not dataset.paths:
        return None
    try:
        if explanation.layout:
            dataset = dataset.read_again(**explanation.layout)
            if isinstance(validation, Dataset):
                validation = validation.read_again(**explanation.layout)
        robot = robot and robot.changed(**explanation.robot)
        split = _split(dataset, validation, comparison.seed)
        again = CrossValidation(
            dataset, robot, split, comparison.seed, comparison.step, dataset.couplings or None
        )
        return again.nmse((again.rigid if robot else again.lagrangian).errors)
    except LogError:
        return None
