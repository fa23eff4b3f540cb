"""How well a model predicts, and how far the motion lies from what it was trained on."""

from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import LogError
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models import Mlp, Model, coverage
from robodyn_control.models.mlp import LEAST_INPUT_SCALE
from robodyn_control.models.residual import base_of
from robodyn_control.models.structured import Structured

FAR = 1.5
"""Motion is far when its distance is this many times that of the motion held out in training."""


def variance(torque: Matrix) -> Vector:
    """NaN for a joint whose torque does not vary, as a passive one: it has no nMSE."""
    values = torque.var(axis=0)
    return np.where(values > 1e-12 * np.mean(torque**2, axis=0).max(), values, np.nan)


def summarise(joint_names: list[str], units: list[str], error: Matrix, torque: Matrix) -> dict[str, Any]:
    """nMSE is the mean square error over the torque's variance; 1 is no better than a constant."""
    squares = np.mean(error**2, axis=0)
    nmse = squares / variance(torque)
    joints = {
        name: {
            "nmse": None if np.isnan(share) else float(share),
            "rmse": float(np.sqrt(square)),
            "unit": unit,
        }
        for name, unit, share, square in zip(joint_names, units, nmse, squares, strict=True)
    }
    return {"nmse": float(np.nanmean(nmse)), "joints": joints}


def distance(model: Model, examples: Examples) -> Vector | None:
    """From some of the examples to the nearest training motion, in standard deviations."""
    model, motion = base_of(model), examples.thinned(5000).motion
    if isinstance(model, Mlp):
        return model.distance(*motion)
    if not isinstance(model, Structured) or not len(anchors := model.anchors):
        return None
    scale = np.maximum(anchors.std(axis=0), np.repeat(LEAST_INPUT_SCALE, model.joints))
    return coverage.distance(np.hstack(motion) / scale, anchors / scale)


def evaluate(model: Model, dataset: Dataset) -> tuple[dict[str, Any], Matrix]:
    """Score a model on logged motion.

    Args:
        model: Of any kind.
        dataset: The examples, with the joints in the model's order.

    Returns:
        The scores as JSON types, and the predicted torque for each example, as (N, joints).

    Raises:
        ModelError: The model is for other joints.
        LogError: The joints are in another order, or their torque is in another unit.
    """
    model.columns(dataset.joint_names)
    if dataset.joint_names != model.joint_names:
        raise LogError(f"list the joints in the model's order: {', '.join(model.joint_names)}")
    for name, own, given in zip(model.joint_names, model.units, dataset.units, strict=True):
        if own != given and {own, given} != {"N", "Nm"}:
            raise LogError(
                f"the model gives {name} in {own}, and the log has {given}: use the layout that it was"
                " trained with, or --effort-scale"
            )
    examples = dataset.examples
    predicted = model.predict(*examples.motion)
    scores = summarise(model.joint_names, model.units, predicted - examples.torque, examples.torque)
    hardly = dataset.hardly_excited()
    warnings = dataset.warnings + [
        f"{name} {reason}, so its nMSE says little: go by its RMS error" for name, reason in hardly.items()
    ]
    scores |= {
        "kind": model.kind,
        "seconds": examples.duration,
        "cutoff": dataset.cutoff,
        "hardly_excited": hardly,
    }
    usual = stored_number(model, "distance")
    if (distances := distance(model, examples)) is not None:
        scores |= {"distance": float(np.median(distances)), "held_out_distance": usual}
        if usual and scores["distance"] > FAR * usual:
            warnings.append(
                "this motion lies far from the training data: add some like it to the training logs"
            )
        elif usual and scores["distance"] < usual / 2:
            warnings.append("this motion lies close to the training data, so new motion will score worse")
    if model.includes_gravity and not dataset.gravity:
        warnings.append("the model includes gravity, and the log does not")
    return scores | {"warnings": warnings}, predicted


def stored_number(model: Model, name: str) -> float | None:
    """One of the positive numbers that training put in the model's scores."""
    value = model.scores.get(name)
    return float(value) if isinstance(value, int | float) and 0 < value < 1e6 else None
