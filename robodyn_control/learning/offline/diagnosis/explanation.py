"""From the causes that fit a log to words, and to settings that the user can paste."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from robodyn_control.arrays import Mask
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.diagnosis import causes
from robodyn_control.learning.offline.diagnosis.correction import Correction, as_printed
from robodyn_control.learning.offline.diagnosis.described import LEAST_GAIN, DescribedFit
from robodyn_control.learning.offline.diagnosis.physics import JointPhysics
from robodyn_control.learning.offline.diagnosis.search import Account, Finding, Search, combined
from robodyn_control.learning.offline.lagrangian import with_couplings
from robodyn_control.learning.offline.payload import Payload
from robodyn_control.learning.offline.regression import CLEAR_GAIN, USUAL_ERROR
from robodyn_control.robot import Robot
from robodyn_control.robot.uncertainty import MASS_ERROR

HARMLESS = ("base_rpy", "delay")
"""These leave the log's angles and efforts true, so a model that scores well gives the right torque."""
LEFT_OVER = 0.12
"""Causes are named only if the mismatch that they leave is at most this share of what they remove. Those
that happen to suit the log of another arm leave twice as much."""


@dataclass(frozen=True)
class Explanation:
    """What is wrong, and the remedy.

    Attributes:
        kinds: Each cause, mostly by the name of the setting that cures it.
        joints: The joints that the causes concern, unless they concern the whole arm.
        words: The causes, as a sentence.
        layout: The settings to give for the log. Each replaces its present value.
        robot: The keys to set in the robot's YAML.
    """

    kinds: list[str]
    joints: list[str]
    words: str
    layout: dict[str, Any] = field(default_factory=dict)
    robot: dict[str, Any] = field(default_factory=dict)

    @property
    def harmful(self) -> bool:
        """Whether a model of the log as it was read gives the arm a wrong torque, however well it scores."""
        return not set(self.kinds) <= set(HARMLESS)

    @property
    def options(self) -> list[str]:
        """``layout`` as command-line options."""
        options = []
        for name, value in self.layout.items():
            option = name.replace("_", "-")
            if isinstance(value, bool):
                options.append(f"--{option}" if value else f"--no-{option}")
                continue
            texts = [_text(entry) for entry in np.ravel(value).tolist()]
            options.append(f"--{option}={','.join(texts[:1] if len(set(texts)) == 1 else texts)}")
        return options

    @property
    def remedy(self) -> str:
        """``layout`` and ``robot`` in words."""
        steps = [f"give {' '.join(self.options)}"] if self.layout else []
        for key, value in self.robot.items():
            text = f"[{', '.join(map(_text, value))}]" if isinstance(value, list) else _text(value)
            steps.append(f"set {key}: {text} in a robot YAML")
        return " and ".join(steps)


@dataclass(frozen=True)
class Diagnosis:
    """What a log shows about itself and about the description.

    Attributes:
        explanations: The simplest one that removes a mismatch, and any others that fit as well.
        unexplained: Whether there is a mismatch that no cause removes.
        remark: What favours one of several explanations, or limits them.
        payload: A load at the tip that the description clearly lacks, if nothing is wrong.
    """

    explanations: list[Explanation] = field(default_factory=list)
    unexplained: bool = False
    remark: str = ""
    payload: Payload | None = None


def diagnose(dataset: Dataset, robot: Robot | None = None) -> Diagnosis:
    """Find out whether a log was read wrongly or an arm described wrongly. Nothing is changed.

    Args:
        dataset: The logs.
        robot: The description, with the dataset's joints. Without one, only signs, gravity, a time offset
            and an integer wrap can be told.

    Returns:
        The diagnosis. It has no explanations if nothing is wrong, or if no cause fits.
    """
    if dataset.wraps and dataset.paths:
        return _after_unwrapping(dataset, robot)
    informative = dataset.informative_joints()
    if not informative.any():
        return Diagnosis()
    if robot is None:
        return _by_physics(dataset, informative)
    return _against(DescribedFit(robot, with_couplings(dataset), informative))


def _after_unwrapping(dataset: Dataset, robot: Robot | None) -> Diagnosis:
    """A wrap shows in the recorded numbers themselves, and hides every other cause until it is undone."""
    wraps, sentences = dict(dataset.wraps), []
    for name, spans in dataset.wraps.items():
        sentences.append(
            f"the {name.removesuffix('_wrap')} is a signed number that was recorded as unsigned, so it wraps"
            f" at {_text(max(spans))}"
        )
        if name == "effort_wrap" and len(set(spans) - {0}) == 1 and np.log2(max(spans)) in (16, 32):
            wraps[name] = [max(spans)]  # It also suits the joints that did not go below zero in this log.
    words = "; and ".join(sentences)
    rest = diagnose(replace(dataset.read_again(**wraps), wraps={}), robot)
    explanations = [
        Explanation([*wraps, *e.kinds], e.joints, f"{words}; and {e.words}", wraps | e.layout, e.robot)
        for e in rest.explanations
    ]
    explanations = explanations or [Explanation(list(wraps), [], words, wraps)]
    return Diagnosis(explanations, rest.unexplained, rest.remark)


def _against(fit: DescribedFit) -> Diagnosis:
    search, robot, dataset = Search(fit), fit.robot, fit.dataset
    best, *_ = accounts = search.accounts()
    if _leaves_a_mismatch(fit, best, search.as_given):
        # The description is no guide, but physics still is.
        return replace(_by_physics(dataset, fit.informative), unexplained=True)
    if not best.findings:
        payload = fit.payload(best.fit)
        weighs = not robot.massless_links and set(dataset.units) <= {"Nm", "N"}
        return Diagnosis(payload=payload if weighs and payload.found else None)
    explanations, remark = [], _rough_scales(search, best, robot)
    # Of causes that fit equally, a fault in the efforts is the commoner one.
    accounts.sort(key=lambda account: all(f.cause.kind != "effort_scale" for f in account.findings[-1:]))
    for findings, _ in accounts:
        found = [_explanation(findings, dataset, combined(findings, robot.joints).robot_settings(fit.down))]
        if (as_masses := _as_masses(findings, robot)) and not robot.massless_links:
            masses, factor = as_masses
            scale = {"mass_scale": as_printed(robot.mass_scale / factor)}
            found.append(_explanation(masses, dataset, found[0].robot | scale))
            favoured, remark = _by_effort_limits(combined(findings, robot.joints), factor, robot, dataset)
            found.sort(key=lambda explanation: favoured not in explanation.kinds)
        explanations += found
    return Diagnosis(list({e.remedy: e for e in explanations if e.remedy}.values()), remark=remark)


def _leaves_a_mismatch(fit: DescribedFit, best: Account, as_given: Account) -> bool:
    """Whether a fit that owes nothing to the description is still clearly better than ``best``."""
    error, strongest = best.fit.error, fit.dataset.examples.torque.std(axis=0)[fit.informative].argmax()
    poor = error > 2 * USUAL_ERROR
    if not (best.findings or poor[strongest] or poor.mean() > 0.5):
        return False
    # Several causes together can imitate much, so they must leave no joint poorly fitted.
    if len(best.findings) > 1 and poor.any():
        return True
    floor = np.maximum(JointPhysics(fit.dataset, fit.informative).errors() / CLEAR_GAIN, USUAL_ERROR)
    left = fit.facts * np.log(np.maximum(error / floor, 1)).sum()
    return bool(left > LEFT_OVER * (as_given.cost - best.cost) + LEAST_GAIN / 2)


def _as_masses(findings: Sequence[Finding], robot: Robot) -> tuple[list[Finding], float] | None:
    """Efforts that are all too small by a factor fit exactly as masses that are all too large by it do."""
    for finding in findings:
        factor = float(finding.correction.efforts[0, 0])
        common = finding.cause.kind == "effort_scale" and len(finding.cause.joints) == robot.joints
        if common and len(finding.values) == 1 and factor > 0:
            words = f"the URDF's masses are {factor:.3g} times the true ones"
            masses = Finding(causes.fixed("mass_scale", (), Correction.of(robot.joints), words))
            return [masses if each is finding else each for each in findings], factor
    return None


def _explanation(findings: Sequence[Finding], dataset: Dataset, robot: dict[str, Any]) -> Explanation:
    names, found = dataset.joint_names, [finding.cause for finding in findings]
    local = (cause for cause in found if len(cause.joints) < max(len(names), 2) or "coupling" in cause.kind)
    return Explanation(
        [cause.kind for cause in found],
        [names[joint] for joint in sorted({joint for cause in local for joint in cause.joints})],
        "; and ".join(cause.words(values) for cause, values in findings),
        combined(findings, len(names)).layout_settings(dataset),
        robot,
    )


def _by_effort_limits(scaled: Correction, factor: float, robot: Robot, dataset: Dataset) -> tuple[str, str]:
    """Whether the motors' limits point to the efforts' scale or to the masses, and why; or to neither."""
    limit = np.where(robot.effort_stated, robot.effort_limit, np.inf)
    peak = np.abs(dataset.examples.torque @ scaled.efforts.T).max(axis=0) * max(1, 1 / factor)
    joint = (peak / limit).argmax()
    if not 1 < peak[joint] / limit[joint] < max(factor, 1 / factor):
        return "", ""
    kind, words = ("mass_scale", "the masses") if factor > 1 else ("effort_scale", "the effort's scale")
    return kind, (
        f"The effort limits point to {words}: otherwise {robot.joint_names[joint]} would have given"
        f" {peak[joint]:.3g}, and its limit is {limit[joint]:.3g}"
    )


def _rough_scales(search: Search, account: Account, robot: Robot) -> str:
    for index, finding in enumerate(account.findings):
        if len(finding.scatter) > 1 and not finding.is_round:
            deviation = search.newton(account, index)[1]
            if rough := ", ".join(np.array(robot.joint_names)[deviation > deviation.min() + MASS_ERROR]):
                return f"The links load {rough} too little to give more than a rough scale"
    return ""


def _by_physics(dataset: Dataset, informative: Mask) -> Diagnosis:
    physics, count, findings = JointPhysics(dataset, informative), len(informative), []
    if delay := physics.delay():
        findings.append(Finding(causes.delay(count), np.array([delay])))
    if physics.shows_weight() is (not dataset.gravity):
        findings.append(Finding(causes.gravity_flag(count, dataset.gravity)))
    if not (backwards := physics.reversed_joints()).any():
        return Diagnosis([_explanation(findings, dataset, {})] if findings else [])
    joints, mirror = tuple(np.flatnonzero(backwards).tolist()), np.diag(1.0 - 2 * backwards)
    helps = f"friction or inertia helps {causes.who(dataset.joint_names, joints)} along, so its effort"
    signs = (
        causes.fixed(kind, joints, Correction.of(count, **{signal: mirror}), f"{what} has the opposite sign")
        for kind, signal, what in (
            ("effort_scale", "efforts", helps),
            ("position_sign", "angles", "its position"),
        )
    )
    explanations = [_explanation([*findings, Finding(sign)], dataset, {}) for sign in signs]
    return Diagnosis(explanations, remark="A URDF would tell which")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"
