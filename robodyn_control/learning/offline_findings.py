"""What a structured model has learnt, and where a log contradicts the robot's description."""

from typing import Any

import numpy as np

from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.diagnosis.physics import JointPhysics
from robodyn_control.learning.evidence import sizes
from robodyn_control.models import Model, Residual, Rigid
from robodyn_control.models.structured import Structured
from robodyn_control.robot import Robot

POSES = 300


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


def _gravity_setting(dataset: Dataset, shows_weight: bool | None) -> list[str]:
    if shows_weight is None or shows_weight == dataset.gravity:
        return []
    if shows_weight:
        return [
            "gravity_compensated is set, but the effort includes gravity, as measured joint torques do. Do"
            " not deploy this model, which would add weight to the arm's own: give --no-gravity-compensated"
        ]
    return [
        "the effort leaves out gravity, but the model is marked as including it. Do not deploy it: give"
        " --gravity-compensated"
    ]


def disagreements(robot: Robot | None, dataset: Dataset) -> list[str]:
    """Signs of a wrong unit, offset or gravity setting."""
    if robot is None:
        return _gravity_setting(dataset, JointPhysics(dataset).shows_weight())
    examples, warnings = dataset.examples.thinned(2000), []
    margin = np.where(robot.prismatic, 0.05, 0.3)
    outside = (examples.position < robot.lower - margin) | (examples.position > robot.upper + margin)
    if names := [name for name, out in zip(robot.joint_names, outside.T, strict=True) if out.mean() > 0.05]:
        warnings.append(
            f"outside the URDF's limits: {', '.join(names)}; check position_unit and position_offset"
        )
    if robot.massless_links:
        return warnings + disagreements(None, dataset)
    body = robot.dynamics()
    gravity = np.array([body.gravity(q) for q in examples.position])
    motion = np.array([body.torque(*row) for row in zip(*examples.motion, strict=True)]) - gravity
    size, speed = np.sqrt(np.mean(gravity**2, axis=0)), sizes(examples)[1]
    ratios, visible = {}, []
    # A wrist's own weight is small beside that of a tool, so only the joints that carry the arm can tell.
    for i in np.flatnonzero((size > 0.15 * size.max()) & (size > 0.05 * motion.std(axis=0) + 1e-6)):
        v, a = examples.velocity[:, i], examples.acceleration[:, i]
        columns = np.column_stack((gravity[:, i], motion[:, i], a, v, np.tanh(30 * v / speed[i])))
        fitted = np.linalg.lstsq(columns, examples.torque[:, i], rcond=None)[0]
        ratios[robot.joint_names[i]] = fitted[0]
        visible.append(abs(fitted[0]) * gravity[:, i].std() > 0.25 * examples.torque[:, i].std())
    if ratios and not any(visible) and all(abs(ratio) < 0.25 for ratio in ratios.values()):
        return warnings + _gravity_setting(dataset, False)
    if not dataset.gravity and (any(ratio > 0.5 for ratio in ratios.values()) or (ratios and all(visible))):
        return warnings + _gravity_setting(dataset, True)
    if dataset.gravity and (odd := {name: ratio for name, ratio in ratios.items() if not 0.5 < ratio < 2.5}):
        found = ", ".join(f"{ratio:.2g} on {name}" for name, ratio in odd.items())
        warnings.append(
            f"the effort is not the URDF's gravity torque, but that times {found}. If it is motor current,"
            " give --effort-scale in Nm/A"
        )
    return warnings
