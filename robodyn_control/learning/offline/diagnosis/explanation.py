"""From the causes that fit a log to words, and to settings that the user can paste."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from robodyn_control.arrays import Mask
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.diagnosis.causes import LEAST_GAIN, delay_words, gravity_words, saying
from robodyn_control.learning.offline.diagnosis.correction import Correction
from robodyn_control.learning.offline.diagnosis.physics import JointPhysics
from robodyn_control.learning.offline.diagnosis.search import LEFT_OVER, Account, Search
from robodyn_control.robot import Robot

HARMLESS = ("base_rpy", "delay")
"""These leave the log's angles and efforts true, so a model that scores well gives the right torque."""
POOR_FIT = 0.3
"""A joint's error over its usual effort. Real arms have 0.05 to 0.2, so a worse fit is looked into."""
ROUGH = 0.1
"""A scale whose logarithm is less certain than this is said to be rough."""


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
    """

    explanations: list[Explanation] = field(default_factory=list)
    unexplained: bool = False
    remark: str = ""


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
    return _against(robot, dataset, informative) if robot else _by_physics(dataset, informative)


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
    return Diagnosis(
        explanations or [Explanation(list(wraps), [], words, wraps)], rest.unexplained, rest.remark
    )


def _against(robot: Robot, dataset: Dataset, informative: Mask) -> Diagnosis:
    search = Search(robot, dataset, informative)
    accounts = search.accounts()
    best, given = accounts[0], search.as_given
    gain = given.cost - best.cost
    named = any(finding.cause.kind for finding in best.findings)
    strong = dataset.examples.torque.std(axis=0)[informative].argmax()
    if named or best.fit.noise[strong] > POOR_FIT or np.median(best.fit.noise) > POOR_FIT:
        left = search.mismatch(best, JointPhysics(dataset, informative).errors())
        # Several causes together can imitate much, so they must leave no joint poorly fitted.
        contrived = sum(bool(f.cause.kind) for f in best.findings) > 1 and best.fit.noise.max() > POOR_FIT
        if contrived or left > LEFT_OVER * gain + LEAST_GAIN / 2:
            # The description is no guide, but physics still is.
            return replace(_by_physics(dataset, informative), unexplained=True)
    if not named:
        return Diagnosis()
    explanations, remark = [], _rough_scales(best, robot)
    # Of causes that fit equally, a fault in the efforts is the commoner one.
    for account in sorted(accounts, key=lambda account: account.findings[-1].cause.kind != "effort_scale"):
        found = [_explanation(account, robot, dataset)]
        if masses := _as_masses(account, robot):
            found.append(_explanation(masses, robot, dataset))
            favoured, remark = _by_effort_limits(account, masses, robot, dataset)
            found.sort(key=lambda explanation: favoured not in explanation.kinds)
        explanations += found
    return Diagnosis(list({e.remedy: e for e in explanations if e.remedy}.values()), remark=remark)


def _as_masses(account: Account, robot: Robot) -> Account | None:
    """Efforts that are all too small fit exactly as masses that are all too large do."""
    for finding in account.findings:
        cause = finding.cause
        if cause.kind == "effort_scale" and len(cause.joints) == robot.joints and len(finding.values) == 1:
            factor = float(cause.correction(finding.values).efforts[0, 0])
            if factor > 0 and not robot.massless_links:
                words = f"the URDF's masses are {factor:.3g} times the true ones"
                masses = replace(finding, cause=replace(cause, kind="mass_scale", words=saying(words)))
                whole = replace(
                    account.correction, efforts=account.correction.efforts / factor, masses=1 / factor
                )
                return Account(
                    tuple(masses if f is finding else f for f in account.findings), whole, account.fit
                )
    return None


def _explanation(account: Account, robot: Robot, dataset: Dataset) -> Explanation:
    findings = [finding for finding in account.findings if finding.cause.kind]
    joints = {
        joint
        for f in findings
        if len(f.cause.joints) < max(robot.joints, 2) or "coupling" in f.cause.kind
        for joint in f.cause.joints
    }
    return Explanation(
        [finding.cause.kind for finding in findings],
        [robot.joint_names[joint] for joint in sorted(joints)],
        "; and ".join(finding.cause.words(finding.values) for finding in findings),
        account.correction.layout_settings(dataset),
        account.correction.robot_settings(robot.mass_scale),
    )


def _by_effort_limits(efforts: Account, masses: Account, robot: Robot, dataset: Dataset) -> tuple[str, str]:
    """Which of the two the motors' limits point to, and why. Both are empty if they point to neither."""
    limit = np.where(robot.effort_stated, robot.effort_limit, np.inf)
    peaks = [np.abs(dataset.examples.torque @ a.correction.efforts.T).max(axis=0) for a in (efforts, masses)]
    for kind, words, (rival, own) in (
        ("mass_scale", "the masses", peaks),
        ("effort_scale", "the effort's scale", peaks[::-1]),
    ):
        if (rival / limit).max() > 1 > (own / limit).max():
            joint = (rival / limit).argmax()
            return kind, (
                f"The effort limits point to {words}: otherwise {robot.joint_names[joint]} would have given"
                f" {rival[joint]:.3g}, and its limit is {limit[joint]:.3g}"
            )
    return "", ""


def _rough_scales(account: Account, robot: Robot) -> str:
    rough = [
        robot.joint_names[joint]
        for finding in account.findings
        if finding.cause.scatter
        for joint in np.flatnonzero(finding.deviation > ROUGH + finding.deviation.min())
    ]
    return f"The links load {', '.join(rough)} too little to give more than a rough scale" if rough else ""


def _by_physics(dataset: Dataset, informative: Mask) -> Diagnosis:
    physics, names = JointPhysics(dataset, informative), np.array(dataset.joint_names)
    count, findings = len(names), []
    if delay := physics.delay():
        findings.append(("delay", delay_words([delay]), Correction.of(count, delay=delay)))
    if physics.shows_weight() is (not dataset.gravity):
        flipped = Correction.of(count, flips_gravity=True)
        findings.append(("gravity_compensated", gravity_words(dataset.gravity), flipped))
    backwards = physics.reversed_joints()
    choices = [findings] if findings else []
    if backwards.any():
        who, mirror = (
            "every joint" if backwards.all() else ", ".join(names[backwards]),
            np.diag(1.0 - 2 * backwards),
        )
        words = f"friction or inertia helps {who} along, so its effort has the opposite sign"
        choices = [
            [*findings, ("effort_scale", words, Correction.of(count, efforts=mirror))],
            [
                *findings,
                ("position_sign", "its position has the opposite sign", Correction.of(count, angles=mirror)),
            ],
        ]
    explanations = []
    for choice in choices:
        kinds, sentences, corrections = zip(*choice, strict=True)
        settings = {
            k: v for correction in corrections for k, v in correction.layout_settings(dataset).items()
        }
        joints = [] if backwards.all() else names[backwards].tolist()
        explanations.append(Explanation(list(kinds), joints, "; and ".join(sentences), settings))
    return Diagnosis(explanations, remark="A URDF would tell which" * (len(explanations) > 1))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"
