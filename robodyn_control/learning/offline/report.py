"""What training says of a model: its scores, what is wrong with its log, and the verdict."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Vector
from robodyn_control.learning import scores
from robodyn_control.learning.dataset import NOISE_MARGIN, Dataset
from robodyn_control.learning.offline.cross_validation import Candidate, CrossValidation
from robodyn_control.learning.offline.diagnosis import Diagnosis, Explanation
from robodyn_control.learning.offline.diagnosis.described import outside_limits
from robodyn_control.learning.offline.regression import CLEAR_GAIN, ROWS
from robodyn_control.models import Mlp, Model, Rigid
from robodyn_control.models.coverage import ANCHORS
from robodyn_control.models.residual import base_of
from robodyn_control.models.structured import Structured
from robodyn_control.robot import Robot

LIMIT_SHARE = 0.03
"""An error under this share of the effort limit is less than a geared joint's own dry friction."""


def report_of(
    model: Model, comparison: CrossValidation, best: Candidate, candidates: list[Candidate], random: bool
) -> dict[str, Any]:
    """The held-out scores of the ``best`` candidate, and what ``model`` has learnt, as JSON types."""
    dataset, held_out, torque = comparison.dataset, comparison.held_out, comparison.torque
    error, names = np.vstack(best.errors), list(dataset.logs)

    def by_part(part: NDArray[np.intp]) -> dict[int, float]:
        """The nMSE of each part over its own variance: what ``evaluate`` would give on its like."""
        rows = {index: part == index for index in np.unique(part).tolist()}
        shares = {i: np.mean(error[r] ** 2, axis=0) / scores.variance(torque[r]) for i, r in rows.items()}
        return {i: float(np.nanmean(share)) for i, share in shares.items() if not np.isnan(share).all()}

    log = dataset.log_of(np.concatenate([examples.stretch for examples in held_out]))
    distances = [found for found in map(scores.distance, best.models, held_out) if found is not None]
    report: dict[str, Any] = scores.summarise(dataset.joint_names, dataset.units, error, torque) | {
        "validation": comparison.method,
        "folds": list(by_part(np.repeat(range(len(held_out)), list(map(len, held_out)))).values()),
        "by_log": {names[i]: nmse for i, nmse in by_part(log).items() if len(held_out) > 1},
        "candidates": {
            c.models[0].kind: {"nmse": comparison.nmse(*c.errors), "complete": len(c.errors) == len(held_out)}
            for c in candidates
        },
        "distance": float(np.median(np.concatenate(distances))),
        "seconds": dataset.examples.duration,
        "cutoff": dataset.cutoff,
        "logs": names,
        "hardly_excited": dataset.hardly_excited(),
        "learnt": learnt(model),
    }
    if isinstance(base := base_of(model), Rigid):
        report["identifiability"] = _identifiability(base, dataset)
    return report | {"doubts": _caveats(report, comparison.repeated, model, random)}


def warnings_of(
    report: dict[str, Any],
    dataset: Dataset,
    robot: Robot | None,
    diagnosis: Diagnosis,
    remedies: list[tuple[Explanation, float | None]],
) -> dict[str, Any]:
    """The rest of the report: what is wrong, and the verdict. Each of ``remedies`` has its nMSE."""
    warnings, choices, entries = list(dataset.warnings), [], []
    for explanation, nmse in remedies:
        outcome = "" if nmse is None else f" (held-out nMSE would be {nmse:.2g})"
        choices.append(f"{explanation.words}: {explanation.remedy}{outcome}")
        entries.append(asdict(explanation) | {"options": explanation.options, "nmse": nmse})
    if choices:
        lead = f"{len(choices)} causes fit equally. Either " if len(choices) > 1 else ""
        warnings.append(lead + ". Or ".join(choices) + (f". {diagnosis.remark}" if diagnosis.remark else ""))
    if diagnosis.unexplained:
        warnings.append(
            f"the log and the URDF disagree{' in more than that' * bool(choices)}, and no sign, unit, zero,"
            " coupling, tilt, payload or time offset explains it. Is it this arm's URDF, and are the columns"
            " in its order?"
        )
    if robot and not choices and (outside := outside_limits(robot, dataset.examples.position)).any():
        warnings.append(
            f"outside the URDF's position limits: {', '.join(np.array(robot.joint_names)[outside])}"
        )
    if report["learnt"] and report["learnt"]["least_inertia"] <= 0 and not choices:
        warnings.append(
            "the inertia matrix is not positive definite in every training pose: record faster motion"
        )
    if other := sorted(set(dataset.units) - {"Nm", "N"}):
        warnings.append(
            f"the effort's unit is '{other[0]}', so no law will run this model: give --effort-scale"
        )

    harmful = any(explanation.harmful for explanation, _ in remedies)
    poor = _poorly_predicted(np.array([joint["rmse"] for joint in report["joints"].values()]), dataset, robot)
    if harmful:
        warnings.append(
            "Do not deploy this model until that is settled: it could give the arm a wrong torque"
        )
    elif poor:
        advice = "" if choices or diagnosis.unexplained else ". Record longer and livelier motion"
        warnings.append(
            f"Do not deploy this model: it explains less than half of the held-out effort of"
            f" {', '.join(poor)}{advice}"
        )
    load = diagnosis.payload
    return {
        "payload": load
        and {"mass": load.mass, "mass_deviation": load.mass_deviation, "center": load.center.tolist()},
        "diagnosis": {"explanations": entries, "unexplained": diagnosis.unexplained},
        "deploy": not (harmful or poor),
        "warnings": warnings,
    }


def _poorly_predicted(error: Vector, dataset: Dataset, robot: Robot | None) -> list[str]:
    """The joints on which a model with this RMS ``error`` would not help.

    Where the description states no effort limit, the largest effort of any joint in the same unit stands in.
    """
    torque, units = dataset.examples.torque, np.array(dataset.units)
    peaks = np.abs(torque).max(axis=0)
    limit = np.array([peaks[units == unit].max() for unit in units])
    if robot:
        # A strong motor excuses a weak joint's error, but not the errors of an arm that is driven gently.
        limit = np.where(robot.effort_stated, np.minimum(robot.rated_effort, 3 * limit), limit)
    poor = (error > CLEAR_GAIN * torque.std(axis=0)) & (error > NOISE_MARGIN * dataset.effort_noise())
    poor &= error > LIMIT_SHARE * limit
    if not dataset.informative_joints().any():
        poor[:] = True
    return [name for name, is_poor in zip(dataset.joint_names, poor, strict=True) if is_poor]


def learnt(model: Model) -> dict[str, Any]:
    """By joint, over the training motion. Empty for a model with no physical structure."""
    model = base_of(model)
    if not isinstance(model, Structured) or not len(model.anchors):
        return {}
    q, v, _ = np.hsplit(model.anchors, 3)
    gravity, inertia = model.gravity(q), model.inertia(q)
    diagonal = np.diagonal(inertia, axis1=1, axis2=2)
    viscous, coulomb = model.plain_friction(v, 0 * v)
    joints = {
        name: {
            "coulomb": float(coulomb[i]),
            "viscous": float(viscous[i]),
            "load_share": float(model.drive.load_share[i]),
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


def _identifiability(model: Rigid, dataset: Dataset) -> dict[str, Any]:
    """How many combinations of link parameters any motion could reveal, and how many this motion does.

    One is revealed if the description's uncertainty in it would show above the fit's error.
    """
    spread, examples = model.spread[: len(model.links)], dataset.examples.thinned(ROWS)
    anywhere = np.random.default_rng(0).normal(size=(3, ANCHORS, model.joints))
    scale = spread / model.noise[:, None]
    possible, seen = (
        np.linalg.svd((model.link_regressor(*motion) * scale).reshape(-1, len(spread)), compute_uv=False)
        for motion in (anywhere, examples.motion)
    )
    base = max(int(np.sum(possible > 1e-7 * possible[0])), 1)
    seen = seen[:base] * np.sqrt(max(dataset.examples.duration, 1.0) / len(examples))
    condition = seen[0] / max(seen[-1], 1e-12 * seen[0], 1e-300)
    return {"base_parameters": base, "revealed": int(np.sum(seen > 1)), "condition": float(condition)}


def _caveats(report: dict[str, Any], repeated: float, model: Model, random: bool) -> list[str]:
    """Why the held-out score may be more than a factor of three from the score on new motion."""
    caveats, parts = [], [*report["folds"], *report["by_log"].values()]
    if random:
        caveats.append("a random split scores motion that was trained on, and reads far too low")
    if repeated > 0.5:
        caveats.append(f"{repeated:.0%} of the motion retraces earlier motion")
    elif report["seconds"] < 10 + 5 * model.joints:
        caveats.append(f"there is only {report['seconds']:.0f} s of motion")
    if parts and not report["nmse"] / 3 < min(parts) <= max(parts) < 2.5 * report["nmse"]:
        caveats.append(f"the held-out parts score from {min(parts):.2g} to {max(parts):.2g}")
    if report["hardly_excited"]:
        caveats.append("some joints are hardly excited")
    if isinstance(model, Mlp):
        caveats.append("an MLP's error grows with the distance from its training motion")
    return caveats
