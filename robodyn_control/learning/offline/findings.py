"""What a structured model has learnt, and how much of it the motion revealed."""

from typing import Any

import numpy as np

from robodyn_control.learning.dataset import Dataset
from robodyn_control.models import Model, Residual, Rigid
from robodyn_control.models.structured import Structured

POSES = 300
"""Random states that stand for all motion: several times the parameters of a long arm."""


def learnt(model: Model) -> dict[str, Any]:
    """By joint, over the training motion. Empty for a model with no physical structure."""
    model = model.base if isinstance(model, Residual) else model
    if not isinstance(model, Structured) or not len(model.estimate.anchors):
        return {}
    q, v, _ = np.hsplit(model.estimate.anchors, 3)
    gravity, inertia = model.gravity(q), model.inertia(q)
    diagonal = np.diagonal(inertia, axis1=1, axis2=2)
    # The line through the friction at half and at twice the joint's usual speed, while the others stand.
    speed = np.maximum(np.sqrt(np.mean(v**2, axis=0)), model.drives.widths[0, : model.joints])
    slow, fast = (np.diag(model.drive_torque.friction(0 * speed, np.diag(k * speed))) for k in (0.5, 2.0))
    viscous = (fast - slow) / (1.5 * speed)
    joints = {
        name: {
            "coulomb": float(fast[i] - 2 * speed[i] * viscous[i]),
            "viscous": float(viscous[i]),
            "load_share": float(model.drive_torque.values.load_share[i]),
            "gravity": [float(gravity[:, i].min()), float(gravity[:, i].max())],
            "inertia": [float(diagonal[:, i].min()), float(diagonal[:, i].max())],
        }
        for i, name in enumerate(model.joint_names)
    }
    coupled = [
        [model.joint_names[i] for i in np.flatnonzero(row)] for row in model.drives.rows[model.joints :]
    ]
    least = float(np.linalg.eigvalsh(inertia).min())
    return {"joints": joints, "coupled": coupled, "least_inertia": least}


def identifiability(model: Rigid, dataset: Dataset) -> dict[str, Any]:
    """How many combinations of link parameters any motion could reveal, and how many this motion does.

    One is revealed if the description's uncertainty in it would show above the fit's error.
    """
    spread, examples = model.estimate.spread[: model.links.size], dataset.examples.thinned(1000)
    anywhere = np.random.default_rng(0).normal(size=(3, POSES, model.joints))
    possible, seen = (
        np.linalg.svd(
            (model.links.regressor(*motion) * spread / model.estimate.noise[:, None]).reshape(
                -1, len(spread)
            ),
            compute_uv=False,
        )
        for motion in (anywhere, examples.motion)
    )
    base = max(int(np.sum(possible > 1e-7 * possible[0])), 1)
    seen = seen[:base] * np.sqrt(max(dataset.examples.duration, 1.0) / len(examples))
    condition = seen[0] / max(seen[-1], 1e-12 * seen[0], 1e-300)
    return {"base_parameters": base, "revealed": int(np.sum(seen > 1)), "condition": float(condition)}
