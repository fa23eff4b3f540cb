"""A servo file as an MJCF for plain MuJoCo: a position actuator on each joint, whose ``ctrl`` is the command.

Such an actuator has a gain, a force limit, a bias and a delay, and its joint has damping, dry friction and a
rotor. That is the forward model without some terms, so the rest are fitted again to the file's own motion.
"""

from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any
from xml.dom import minidom

import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.learning.servo.forward_fit import refit_cases, refit_forward
from robodyn_control.learning.servo.inverse_fit import FOLDS, windows_of
from robodyn_control.learning.servo.learner import stored_blocks
from robodyn_control.learning.servo.servo_file import ServoFile
from robodyn_control.learning.trial import MARGIN
from robodyn_control.models.servo.forward import ForwardServo, SagBasis, ServoDynamics
from robodyn_control.models.servo.loads import PAYLOAD_COLUMNS, Loads
from robodyn_control.models.stored import Stored
from robodyn_control.robot.export import (
    Identified,
    by_name,
    children,
    content_of,
    dom_element,
    set_attributes,
)
from robodyn_control.robot.export_mjcf import HARDEST, actuators_of, to_mjcf
from robodyn_control.robot.urdf import xml
from robodyn_control.scales import ENDLESS
from robodyn_control.signals import advance

_NO_PLACE = {
    "filter": "command filter",
    "feedforward": "velocity feed-forward",
    "integral": "integrator",
    "load_share": "friction that grows with the load",
}
_SAG = ("constant", "pose", "weight", *["payload"] * (PAYLOAD_COLUMNS - 1))
"""The columns of a ``SagBasis`` with loads."""
_CONSTANT, _WEIGHT = map(_SAG.index, ("constant", "weight"))
_BEARING = 0.03
"""A joint whose weight is under this share of the greatest shows only ratios, and borrows a gain."""


def servo_mjcf(
    file: ServoFile, robot: Robot, order: list[int], folder: Path, notes: list[str]
) -> tuple[bytes, dict[str, Matrix]]:
    """``order`` has the robot's joints' places in the file. The last two arguments are as in ``to_mjcf``.

    Returns:
        The content, and by name (2, joints) values: as written, and their deviations over the motion.
    """
    robot.require_inertias("a twin for MuJoCo")
    source, loads = file.model.forward, Loads.of(robot)
    assert loads, "only a description with no masses can lack them"
    windows = windows_of(stored_blocks(Stored(file.motion, "the servo file"), len(file.joint_names), order))
    # A ctrl that is held for a period is late by half of it already.
    windows = windows._replace(command=advance(windows.command, -file.period / 2))
    basis = SagBasis(loads, source.basis.pose_range[:, order], source.basis.lag)
    own = ServoDynamics(*np.array(source.dynamics)[:, order])
    lacking = [words for name, words in _NO_PLACE.items() if getattr(own, name).any()]
    if lacking := lacking + ["speed limit of the command"] * bool((own.speed < ENDLESS).any()):
        notes.append(f"MuJoCo has no place for the {', '.join(lacking)}; the rest was fitted again without")

    lowest, highest = basis.pose_range
    if beyond := list(compress(robot.joint_names, (lowest < robot.lower) | (highest > robot.upper))):
        notes.append(f"the log passes the described range of {', '.join(beyond)}: check its units and zeros")

    body, poses = robot.dynamics(), windows.position[windows.start]
    weight = np.sqrt(np.mean([body.gravity(q) ** 2 for q in poses], axis=0))
    links = np.mean([body.inertia(q).diagonal().copy() for q in poses], axis=0)
    damping = np.maximum(own.lag - own.delay - own.filter, np.maximum(own.lag / 4, 0.002))
    plain = own._replace(
        **dict.fromkeys(_NO_PLACE, 0 * damping),
        delay=np.maximum(own.lag - damping - file.period / 2, 0),
        damping=damping,
        inertia=np.minimum(own.inertia, damping**2 / 2),
        friction=own.friction * np.exp(-own.integral),
        speed=0 * damping + ENDLESS,
        saturation=np.minimum(own.saturation, own.friction + damping * own.top_speed),
    )
    model = replace(source, dynamics=plain, basis=basis, weights=0 * basis(poses)[0])
    terms = np.array([*ServoDynamics._fields, *_SAG])
    free = ~np.isin(terms, [*_NO_PLACE, "pose", "payload"])

    def gains(fit: ForwardServo) -> tuple[Vector, Mask]:
        """Those that give its sag, or no sag to speak of; and the joints that have one."""
        sag, unseen = weight * fit.weights[..., _WEIGHT] / loads.arrays["scale"], fit.error / 10
        return weight / np.maximum(sag, unseen), (sag > unseen) & (weight > _BEARING * weight.max())

    gain, sags = gains(model := refit_forward(model, windows, basis, 12, free=free))
    # The others show only ratios. They borrow a gain, which must be enough for their links' inertia.
    enough = links / np.maximum(model.dynamics.inertia, damping**2 / 20)
    gain = np.where(sags, gain, np.maximum(gain, enough).clip(min(gain[sags], default=0)))
    if borrowed := list(compress(robot.joint_names, ~sags)):
        notes.append(f"no sag shows the gain of {', '.join(borrowed)}, so only the ratios to kp are measured")
    model.weights[:, _WEIGHT] = loads.arrays["scale"] / gain
    model.dynamics.inertia[:] = np.maximum(model.dynamics.inertia, links / gain)
    settled = free & ~np.isin(terms, ["weight", "inertia"])
    model = refit_forward(model, windows, basis, 8, free=settled)
    # After a reset, a delay gives a ctrl of zero, which kicks the arm. So damping stands in for it if it can.
    prompt = model.dynamics._replace(delay=0 * damping, damping=model.dynamics.lag)
    prompt_fit = refit_forward(
        replace(model, dynamics=prompt), windows, basis, 8, free=settled & (terms != "delay")
    )
    delayed = MARGIN * model.error < prompt_fit.error
    dynamics = ServoDynamics(*np.where(delayed, model.dynamics, prompt_fit.dynamics))
    model = replace(
        model, dynamics=dynamics, weights=np.where(delayed[:, None], model.weights, prompt_fit.weights)
    )
    if delayed.any():
        notes.append("after a reset, a delay starts from a ctrl of 0: fill it with mujoco.mj_initCtrlHistory")
    quarter = np.arange(len(poses)) * FOLDS // len(poses)
    parts = refit_cases(
        model,
        windows,
        quarter != np.unique(quarter)[:, None],
        free=free & ((terms != "delay") | delayed[:, None]),
    )

    def in_si(fit: ForwardServo) -> dict[str, Matrix]:
        k, p = np.where(sags & gains(fit)[1], gains(fit)[0], gain), fit.dynamics
        return {
            "kp": k,
            "damping": k * p.damping,
            "frictionloss": k * p.friction,
            "armature": np.maximum(k * p.inertia - links, 0).round(12),
            "bias": -k * (fit.weights[..., _CONSTANT] + file.offset[order]),
            "delay": p.delay,
        }

    # By the jackknife. A quarter alone may have too few poses to tell a gain from a bias.
    spread = {name: np.sqrt(len(each) - 1) * each.std(axis=0) for name, each in in_si(parts).items()}
    values = {name: np.array([own, spread[name]]) for name, own in in_si(model).items()}
    drives = (values[name][0] for name in ("armature", "damping", "frictionloss"))
    document = minidom.parseString(to_mjcf(robot, Identified(robot.inertias, *drives), folder, notes))
    limit = np.where(model.dynamics.saturation < ENDLESS, gain * model.dynamics.saturation, 0)
    _actuate(document, robot.joint_names, gain, values["bias"][0], values["delay"][0], limit)
    return content_of(document), values


def _actuate(document: Any, names: list[str], *values: Vector) -> None:
    """Each joint's actuator takes the place of its first, so that ``ctrl`` keeps its order."""
    root = document.documentElement
    steps = [option.getAttribute("timestep") for option in children(root, "option")]
    step = float([0.002, *filter(None, steps)][-1])
    last = (children(root, "actuator") or [root.appendChild(document.createElement("actuator"))])[-1]
    joints = by_name(joint for body in root.getElementsByTagName("body") for joint in children(body, "joint"))
    for name, gain, bias, delay, limit in zip(names, *values, strict=True):
        set_attributes(joints[name], solimpfriction=HARDEST, solreffriction=[2 * step, 1])
        old = [each for each in actuators_of(root) if each.getAttribute("joint") == name]
        # All is stated, so that none of the file's defaults acts.
        own = {"name": (old and old[0].getAttribute("name")) or name, "joint": name, "gear": 1}
        own |= {"dyntype": "none", "gaintype": "fixed", "biastype": "affine", "ctrllimited": "false"}
        own |= {"gainprm": gain, "biasprm": [bias, -gain, 0]}
        own |= {"forcelimited": str(limit > 0).lower(), "forcerange": [-limit, limit]}
        if delay > step / 2:
            own |= {"delay": delay, "nsample": str(round(delay / step) + 2)}
        actuator = dom_element(xml("general", **own))
        old[0].parentNode.insertBefore(actuator, old[0]) if old else last.appendChild(actuator)
        for each in old:
            each.parentNode.removeChild(each)
