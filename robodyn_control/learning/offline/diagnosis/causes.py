"""The faults that people really meet, each as a family of corrections with a few parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations, product

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.learning.offline.diagnosis.correction import Correction
from robodyn_control.learning.offline.diagnosis.described import LONGEST_DELAY, DescribedFit
from robodyn_control.learning.offline.evidence import sizes

LEAST_GAIN = 15.0
"""Nats that a cause must save: as much as cutting one joint's error by a third."""
COMMON_SCALE_GAIN = 4.0
"""A scale on every effort cuts no error. It only brings the masses back to their description."""
LEAST_COMMON_FACTOR = 1.6
"""So it must be further from 1 than the masses of a whole published arm are off."""
LEAST_FACTOR = 1.3
"""A scale nearer to 1 than this is within what published masses and torque constants are off by."""
LEAST_ANGLE = 0.06
"""Rad. Likewise for a zero or a tilt, which a misplaced centre of mass can mimic."""
LEAST_DELAY = 0.018
"""Seconds. The drives' own delay, and friction's lag at a reversal, add up to nearly this much."""
ANGLE_UNITS = {np.pi / 180: "degrees", 2 * np.pi: "turns", 180 / np.pi: "radians", 0.5 / np.pi: "radians"}
LENGTH_UNITS = {1e-3: "mm", 1e3: "m"}


@dataclass(frozen=True)
class Hypothesis:
    kind: str
    joints: tuple[int, ...]
    correction: Callable[[Vector], Correction]
    words: Callable[[Vector], str]
    """What is wrong, for the parameters that were found."""
    starts: Sequence[Sequence[float]] = ((),)
    """Parameters to search from."""
    round_values: Sequence[Sequence[float]] = ()
    """Parameters that are preferred where they fit as well, such as a quarter turn."""
    matters: Callable[[Vector], bool] = lambda values: True
    """False for parameters too near to no change at all."""
    scatter: float = 0.0
    """If not 0, the prior standard deviation of the parameters about their mean."""
    least_gain: float = LEAST_GAIN
    mostly_round: bool = False
    """Whether the true value is nearly always among ``starts``, so that it shows with no refinement."""


def causes(fit: DescribedFit, base: Correction) -> list[Hypothesis]:
    """All that could be wrong with a log, after the correction ``base``."""
    return [*_of_efforts(fit, base), *_of_angles(fit, base), *_of_couplings(fit), *_of_the_arm(fit, base)]


def _groups(joints: Sequence[int], names: Sequence[str]) -> list[tuple[tuple[int, ...], str]]:
    """Each joint alone, and then all of them."""
    alone: list[tuple[tuple[int, ...], str]] = [((joint,), names[joint]) for joint in joints]
    return [*alone, (tuple(joints), "every joint")] if len(joints) > 1 else alone


def _diagonal(count: int, joints: Sequence[int], factors: Vector | float) -> Matrix:
    matrix = np.eye(count)
    matrix[joints, joints] = factors
    return matrix


def _is_far(logarithms: Vector) -> bool:
    return bool(np.abs(logarithms).max() > np.log(LEAST_FACTOR))


def _is_very_far(logarithms: Vector) -> bool:
    return bool(np.abs(logarithms).max() > np.log(LEAST_COMMON_FACTOR))


def _scale_guesses(fit: DescribedFit, base: Correction) -> tuple[Vector, Vector]:
    """For each joint's effort, the sign that friction calls for and the logarithm that the links call for."""
    examples, described = fit.corrected(base), fit.described_torque(base)
    speed, signs, logarithms, clear = sizes(examples)[1], [], [], []
    for joint, torque in enumerate(examples.torque.T):
        v, a = examples.velocity[:, joint] / speed[joint], examples.acceleration[:, joint]
        columns = np.column_stack((described[:, joint], np.tanh(20 * v), v, a))
        links, dry, viscous, _ = np.linalg.lstsq(columns, torque, rcond=None)[0]
        clear.append(abs(links) * np.linalg.norm(columns[:, 0]) / (np.linalg.norm(torque) + 1e-12))
        signs.append(np.sign((links if clear[-1] > 0.7 else dry + viscous) or 1))
        logarithms.append(-np.log(abs(links) + 1e-9))
    usual = np.average(logarithms, weights=np.minimum(clear, 1) ** 4 + 1e-12)
    return np.array(signs), np.clip(np.where(np.array(clear) > 0.3, logarithms, usual), -12, 12)


def _of_efforts(fit: DescribedFit, base: Correction) -> Iterator[Hypothesis]:
    names, count = fit.robot.joint_names, fit.robot.joints
    signs, guesses = _scale_guesses(fit, base)
    usual = float(np.median(guesses[fit.informative]))

    def scaled(joints: Sequence[int], sign: Vector | float, values: Vector) -> Correction:
        return Correction.of(count, efforts=_diagonal(count, joints, sign * np.exp(values)))

    def words(who: str, sign: float, values: Vector) -> str:
        if not values.any():
            return f"the effort of {who} has the opposite sign"
        return f"the effort of {who} is {sign * np.exp(-values[0]):.3g} times the torque"

    for (joints, who), sign in product(_groups(range(count), names), (1.0, -1.0)):
        if fit.informative[list(joints)].any():
            guess = guesses[joints[0]] if len(joints) == 1 else usual
            yield Hypothesis(
                "effort_scale",
                joints,
                partial(scaled, joints, sign),
                partial(words, who, sign),
                [(guess,), (0.0,)],
                [(0.0,)],
                (_is_far if len(joints) < count else _is_very_far) if sign > 0 else lambda values: True,
                least_gain=COMMON_SCALE_GAIN if len(joints) == count and sign > 0 else LEAST_GAIN,
            )
    if count > 1:
        yield Hypothesis(
            "effort_scale",
            tuple(range(count)),
            partial(scaled, range(count), signs),
            lambda values: (
                "each joint's effort has a scale of its own, as motor currents do"
                if values.any()
                else words(
                    "every joint" if all(signs < 0) else ", ".join(np.array(names)[signs < 0]), -1, values
                )
            ),
            [guesses.tolist(), [usual] * count],
            [[0.0] * count],
            lambda values: _is_far(values) or bool(np.sum(signs < 0) > 1),
            scatter=1.0,
        )
    yield Hypothesis(
        "delay",
        (),
        lambda values: Correction.of(count, delay=float(np.clip(values[0], -1, 1))),
        delay_words,
        np.linspace(-LONGEST_DELAY, LONGEST_DELAY, 9)[:, None].tolist(),
        matters=lambda values: bool(abs(values[0]) > LEAST_DELAY),
    )


def delay_words(values: Sequence[float] | Vector) -> str:
    return f"the efforts are stamped {abs(1e3 * values[0]):.0f} ms too {'early' if values[0] > 0 else 'late'}"


def _of_angles(fit: DescribedFit, base: Correction) -> Iterator[Hypothesis]:
    robot, position = fit.robot, fit.corrected(base).position
    names, count = robot.joint_names, robot.joints

    def scaled(joints: Sequence[int], values: Vector) -> Correction:
        return Correction.of(count, angles=_diagonal(count, joints, np.exp(values[0])))

    def reversed_(joints: Sequence[int], with_effort: bool, _: Vector) -> Correction:
        mirror = _diagonal(count, joints, -1.0)
        return Correction.of(count, angles=mirror, efforts=mirror if with_effort else np.eye(count))

    def unit_words(who: str, units: dict[float, str], values: Vector) -> str:
        unit = next((name for size, name in units.items() if np.isclose(np.log(size), values[0])), "")
        return f"the position of {who} is " + (
            f"in {unit}" if unit else f"{np.exp(-values[0]):.3g} times the true one"
        )

    def shifted(joint: int, values: Vector) -> Correction:
        zero = values[0]
        if not robot.prismatic[joint]:
            # Of the values a turn apart, the one that brings the motion nearest to the middle of its range.
            away = position[:, joint].mean() * np.isfinite(robot.upper[joint] - robot.lower[joint])
            zero -= 2 * np.pi * np.round((away + zero - robot.home[joint]) / (2 * np.pi))
        return Correction.of(count, zeros=zero * np.eye(count)[joint])

    for joints, who in _groups(np.flatnonzero(~robot.prismatic).tolist(), names) + [
        ((joint,), names[joint]) for joint in np.flatnonzero(robot.prismatic).tolist()
    ]:
        units = LENGTH_UNITS if robot.prismatic[joints[0]] else ANGLE_UNITS
        span = np.ptp(position[:, joints], axis=0).max()
        # No log sweeps more than a few turns, or less than a hundredth of a radian.
        likely = [(np.log(size),) for size in (*units, 0.5, 2.0, 1.0) if 0.01 < size * span < 30]
        yield Hypothesis(
            "position_scale",
            joints,
            partial(scaled, joints),
            partial(unit_words, who, units),
            likely or [(np.log(2 / (span + 1e-9)),)],
            likely,
            lambda values: bool(abs(values[0]) > 0.1),
            mostly_round=True,
        )
        yield Hypothesis(
            "position_sign",
            joints,
            partial(reversed_, joints, False),
            saying(f"the position of {who} has the opposite sign"),
        )
    for joint, name in enumerate(names):
        yield Hypothesis(
            "direction",
            (joint,),
            partial(reversed_, (joint,), True),
            saying(f"{name} turns the other way than in the URDF, in position and effort alike"),
        )
        quarters = [(0.0,)] if robot.prismatic[joint] else [(k * np.pi / 2,) for k in (0, 1, -1, 2)]
        yield Hypothesis(
            "position_offset",
            (joint,),
            partial(shifted, joint),
            saying(f"the zero of {name} is not the URDF's"),
            quarters,
            quarters,
            lambda values: bool(2 * abs(np.sin(values[0] / 2)) > LEAST_ANGLE),
        )


def _of_couplings(fit: DescribedFit) -> Iterator[Hypothesis]:
    names, count, slides = fit.robot.joint_names, fit.robot.joints, fit.robot.prismatic

    def coupled(joint: int, other: int, with_efforts: bool, values: Vector) -> Correction:
        recorded = np.eye(count)
        recorded[joint, other] = values[0]
        return Correction.of(
            count, angles=np.linalg.inv(recorded), efforts=recorded.T if with_efforts else np.eye(count)
        )

    def words(joint: int, other: int, with_efforts: bool, values: Vector) -> str:
        share = "" if abs(values[0]) == 1 else f"{abs(values[0]):.3g} times "
        return (
            f"the angle logged for {names[joint]} is its own {'plus' if values[0] > 0 else 'minus'}"
            f" {share}that of {names[other]}{', and the efforts are those of the motors' * with_efforts}"
        )

    def shared(row: Vector, _: Vector) -> Correction:
        return Correction.of(count, motors=(row,))

    for joint, other in permutations(range(count), 2):
        if abs(joint - other) > 2 or slides[joint] or slides[other]:
            continue
        for with_efforts in (False, True) if abs(joint - other) == 1 else (False,):
            yield Hypothesis(
                "coupling" if with_efforts else "position_coupling",
                (other, joint),
                partial(coupled, joint, other, with_efforts),
                partial(words, joint, other, with_efforts),
                [(1.0,), (-1.0,)],
                [(1.0,), (-1.0,)],
                lambda values: bool(abs(values[0]) > 0.15),
                mostly_round=True,
            )
        if other == joint + 1:
            for sign in (1, -1):
                yield Hypothesis(
                    "",
                    (joint, other),
                    partial(shared, np.eye(count)[joint] + sign * np.eye(count)[other]),
                    saying(""),
                )


def _of_the_arm(fit: DescribedFit, base: Correction) -> Iterator[Hypothesis]:
    count, has_gravity = fit.robot.joints, fit.dataset.gravity != base.flips_gravity
    yield Hypothesis(
        "gravity_compensated",
        (),
        lambda _: Correction.of(count, flips_gravity=True),
        saying(gravity_words(has_gravity)),
    )
    if not has_gravity:
        return
    described = fit.robot.model.gravity.linear / np.linalg.norm(fit.robot.model.gravity.linear)

    def down(values: Vector) -> Vector:
        return values / np.linalg.norm(values)

    def tilt(values: Vector) -> float:
        return float(np.arccos(np.clip(down(values) @ described, -1, 1)))

    faces = np.vstack((np.eye(3), -np.eye(3))).tolist()
    yield Hypothesis(
        "base_rpy",
        (),
        lambda values: Correction.of(count, down=down(values)),
        lambda values: f"the base is tilted by {np.degrees(tilt(values)):.0f} degrees from its description",
        [fit.likeliest_down(base).tolist(), described.tolist(), *faces],
        faces,
        lambda values: tilt(values) > LEAST_ANGLE,
    )


def gravity_words(said_to_include: bool) -> str:
    if said_to_include:
        return "the effort leaves out gravity, but the model is marked as including it"
    return "the effort includes gravity, as measured torques do, but gravity_compensated is set"


def saying(words: str) -> Callable[[Vector], str]:
    """The words of a cause that has no values to tell."""
    return lambda values: words
