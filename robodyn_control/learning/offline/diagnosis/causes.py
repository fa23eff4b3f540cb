"""The faults that people really meet, each as a family of corrections with a few parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.linalg import null_space

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.learning.offline.diagnosis.correction import LONGEST_DELAY, Correction
from robodyn_control.learning.offline.diagnosis.described import LEAST_GAIN, TIE, DescribedFit
from robodyn_control.learning.offline.regression import sizes

ANGLE_UNITS = {np.pi / 180: "degrees", 2 * np.pi: "turns", 180 / np.pi: "radians", 0.5 / np.pi: "radians"}
LENGTH_UNITS = {1e-3: "mm", 1e3: "m"}


@dataclass(frozen=True)
class Hypothesis:
    """A fault. Its parameters are added to what is there, and a scale's is its logarithm."""

    kind: str
    joints: tuple[int, ...]
    correction: Callable[[Vector], Correction]
    words: Callable[[Vector], str]
    round_values: Sequence[Sequence[float]] = ((),)
    """Parameters that are preferred where they fit as well, such as a quarter turn."""
    guesses: Sequence[Sequence[float]] = ()
    """Further parameters to search from."""
    least_gain: float = LEAST_GAIN


class Hypotheses:
    """All that could be wrong with a log, after the correction ``base``."""

    def __init__(self, fit: DescribedFit, base: Correction) -> None:
        self._fit, self._base, self._examples = fit, base, fit.excerpt.corrected(base)
        self._robot, self._count = fit.robot, fit.robot.joints

    def __iter__(self) -> Iterator[Hypothesis]:
        count, slides, informative = self._count, self._robot.prismatic, self._fit.informative
        each, turning = [(joint,) for joint in range(count)], tuple(np.flatnonzero(~slides).tolist())
        every, (signs, guesses) = tuple(range(count)), self._scale_guesses()
        for joints in dict.fromkeys([*each, every]):
            if len(own := guesses[informative & np.isin(every, joints)]):
                yield from (self._effort_scale(joints, sign, float(np.median(own))) for sign in (1, -1))
        if count > 1:
            yield self._currents(signs, guesses)
        for joints in dict.fromkeys([*each, turning or (0,)]):
            yield from (self._position_scale(joints), self._position_sign(joints))
        for joint in every:
            yield from (self._direction(joint), self._zero(joint))
        for joint, other in permutations(turning, 2):
            if abs(joint - other) <= 2:
                yield self._coupling(joint, other, with_efforts=False)
            if abs(joint - other) == 1:
                yield self._coupling(joint, other, with_efforts=True)
        has_gravity = self._fit.dataset.gravity != self._base.flips_gravity
        yield from (delay(count), gravity_flag(count, has_gravity))
        if has_gravity and self._fit.down.any():
            faces = (*np.eye(3), *-np.eye(3), self._fit.down)
            yield from map(self._tilt, np.unique(np.round(faces, 12) + 0.0, axis=0))

    def _effort_scale(self, joints: tuple[int, ...], sign: int, guess: float) -> Hypothesis:
        def correction(x: Vector) -> Correction:
            return Correction.of(self._count, efforts=self._diagonal(joints, sign * np.exp(x)))

        def words(x: Vector) -> str:
            fault = f"is {sign * np.exp(-x[0]):.3g} times the torque" if x[0] else "has the opposite sign"
            return f"the effort of {self._who(joints)} {fault}"

        # A scale on every effort cuts no error. It only brings the masses back to their description.
        least_gain = TIE if len(joints) == self._count and sign > 0 else LEAST_GAIN
        return Hypothesis("effort_scale", joints, correction, words, [(0,)], [(guess,)], least_gain)

    def _currents(self, signs: Vector, guesses: Vector) -> Hypothesis:
        def correction(x: Vector) -> Correction:
            return Correction.of(self._count, efforts=np.diag(signs * np.exp(x)))

        def words(x: Vector) -> str:
            if x.any():
                return "each joint's effort has a scale of its own, as motor currents do"
            return f"the effort of {self._who(np.flatnonzero(signs < 0).tolist())} has the opposite sign"

        none, usual = [0.0] * self._count, float(np.median(guesses[self._fit.informative]))
        starts = [guesses.tolist(), [usual] * self._count]
        return Hypothesis("effort_scale", tuple(range(self._count)), correction, words, [none], starts)

    def _scale_guesses(self) -> tuple[Vector, Vector]:
        """For each effort, the sign that friction calls for, and the scale that the links call for."""
        examples = self._examples
        described = self._fit.links(examples, self._base)[0][..., 0]
        v = examples.velocity / sizes(examples).speed
        columns = np.stack((described, np.tanh(20 * v), v, examples.acceleration)).T
        links, dry, viscous, _ = (np.linalg.pinv(columns) @ examples.torque.T[..., None])[..., 0].T
        share = np.linalg.norm(links * described, axis=0) / (np.linalg.norm(examples.torque, axis=0) + 1e-12)
        signs, scales = np.where(share > 0.7, links, dry + viscous), -np.log(np.abs(links) + 1e-9)
        usual = np.average(scales, weights=np.minimum(share, 1) ** 4 + 1e-12)
        return np.where(signs < 0, -1.0, 1.0), np.clip(np.where(share > 0.3, scales, usual), -12, 12)

    def _position_scale(self, joints: tuple[int, ...]) -> Hypothesis:
        units = LENGTH_UNITS if self._robot.prismatic[joints[0]] else ANGLE_UNITS

        def correction(x: Vector) -> Correction:
            return Correction.of(self._count, angles=self._diagonal(joints, np.exp(x)))

        def words(x: Vector) -> str:
            named = (f"in {name}" for size, name in units.items() if np.log(size) == x[0])
            fault = next(named, f"{np.exp(-x[0]):.3g} times the true one")
            return f"the position of {self._who(joints)} is {fault}"

        # No log sweeps more than a few turns, or less than a hundredth of a radian.
        span = np.ptp(self._examples.position[:, joints], axis=0).max()
        likely = [(np.log(size),) for size in (*units, 0.5, 2.0, 1.0) if 0.01 < size * span < 30]
        guesses = [] if likely else [(np.log(2 / (span + 1e-9)),)]
        return Hypothesis("position_scale", joints, correction, words, likely, guesses)

    def _position_sign(self, joints: tuple[int, ...]) -> Hypothesis:
        correction = Correction.of(self._count, angles=self._diagonal(joints, -1))
        return fixed(
            "position_sign", joints, correction, f"the position of {self._who(joints)} has the opposite sign"
        )

    def _direction(self, joint: int) -> Hypothesis:
        mirror = self._diagonal([joint], -1)
        words = f"{self._who([joint])} turns the other way than in the URDF, in position and effort alike"
        return fixed("direction", (joint,), Correction.of(self._count, angles=mirror, efforts=mirror), words)

    def _zero(self, joint: int) -> Hypothesis:
        robot, words = self._robot, f"the zero of {self._who([joint])} is not the URDF's"
        limited, turn = (
            np.isfinite(robot.upper - robot.lower)[joint],
            2 * np.pi * (not robot.prismatic[joint]),
        )
        away = limited * self._examples.position[:, joint].mean() - robot.home[joint]

        def correction(x: Vector) -> Correction:
            # Of the values a turn apart, the one that brings the motion nearest to the middle of its range.
            zero = x[0] - turn * np.round((away + x[0]) / (2 * np.pi))
            return Correction.of(self._count, zeros=zero * np.eye(self._count)[joint])

        quarters = [(k * turn / 4,) for k in ((0, 1, -1, 2) if turn else (0,))]
        return Hypothesis("position_offset", (joint,), correction, lambda _: words, quarters)

    def _coupling(self, joint: int, other: int, with_efforts: bool) -> Hypothesis:
        def correction(x: Vector) -> Correction:
            recorded = np.eye(self._count)
            recorded[joint, other] = x[0]
            efforts = recorded.T if with_efforts else np.eye(self._count)
            return Correction.of(self._count, angles=np.linalg.inv(recorded), efforts=efforts)

        def words(x: Vector) -> str:
            share = "" if abs(x[0]) == 1 else f"{abs(x[0]):.3g} times "
            motors = ", and the efforts are those of the motors" * with_efforts
            return (
                f"the angle logged for {self._who([joint])} is its own {'plus' if x[0] > 0 else 'minus'}"
                f" {share}that of {self._who([other])}{motors}"
            )

        kind = "coupling" if with_efforts else "position_coupling"
        return Hypothesis(kind, (other, joint), correction, words, [(1,), (-1,)])

    def _tilt(self, face: Vector) -> Hypothesis:
        """Gravity points near ``face``: to a floor, a wall or a ceiling, or as described."""
        across = null_space(face[None])

        def correction(x: Vector) -> Correction:
            down = face + across @ x
            return Correction.of(self._count, tilt=down / np.linalg.norm(down) - self._fit.down)

        def words(x: Vector) -> str:
            angle = 2 * np.arcsin(min(np.linalg.norm(correction(x).tilt) / 2, 1))
            return f"the base is tilted by {np.degrees(angle):.0f} degrees from its description"

        return Hypothesis("base_rpy", (), correction, words, [(0, 0)])

    def _diagonal(self, joints: Sequence[int], factor: Vector | float) -> Matrix:
        matrix = np.eye(self._count)
        matrix[joints, joints] = factor
        return matrix

    def _who(self, joints: Sequence[int]) -> str:
        return who(self._robot.joint_names, joints)


def who(names: Sequence[str], joints: Sequence[int]) -> str:
    return "every joint" if len(joints) == len(names) > 1 else ", ".join(names[joint] for joint in joints)


def fixed(kind: str, joints: tuple[int, ...], correction: Correction, words: str) -> Hypothesis:
    """A fault with no parameters."""
    return Hypothesis(kind, joints, lambda _: correction, lambda _: words)


def delay(count: int) -> Hypothesis:
    def words(x: Vector) -> str:
        return f"the efforts are stamped {abs(1e3 * x[0]):.0f} ms too {'early' if x[0] > 0 else 'late'}"

    guesses = np.linspace(-LONGEST_DELAY, LONGEST_DELAY, 9)[:, None].tolist()
    return Hypothesis("delay", (), lambda x: Correction.of(count, delay=float(x[0])), words, [], guesses)


def gravity_flag(count: int, said_to_include: bool) -> Hypothesis:
    words = "the effort includes gravity, as measured torques do, but gravity_compensated is set"
    if said_to_include:
        words = "the effort leaves out gravity, but the model is marked as including it"
    return fixed("gravity_compensated", (), Correction.of(count, flips_gravity=True), words)
