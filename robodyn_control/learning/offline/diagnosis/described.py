"""How well a description explains a log, once a correction has been made to them.

The fit lets everything vary that a right description still leaves open: the links a little, and a payload,
friction and rotors freely. Its cost is the negative log evidence, so that corrections can be compared.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.estimation.least_squares import Normal, Posterior
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.diagnosis.correction import Correction
from robodyn_control.learning.offline.evidence import FIRST_NOISE, count_facts, sizes
from robodyn_control.learning.offline.structured import LEAST_WEIGHT, SPEED_BANDS
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models.drives import BEND_SHARE, Drives
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import GRAVITY, LINK_PARAMETERS, WEIGHT_PARAMETERS
from robodyn_control.robot.uncertainty import links_uncertainty, moving_mass, payload_uncertainty

LEAST_ERROR = 0.01
"""As a share of a joint's usual effort. No arm is modelled better, so a gain below this shows nothing."""
MOST_FACTS = 40.0
"""Independent examples that a log is worth: what a model lacks does not average out in a longer one."""
OFFSET_SHARE = 0.1
"""A torque sensor's offset, as a share of the joint's usual effort."""
LONGEST_DELAY = 0.4
"""Seconds. Examples this near to the end of a stretch are left out, so that efforts can be shifted."""
OUTSIDE_COST = 5.0
"""For each joint beyond its position limits: enough to settle a tie, and too little to name a cause."""
LEAST_CHANGE = 0.06
"""Rad of a zero or a tilt; or 12 ms of delay, or 2% of a scale. A smaller correction is never named."""
FRICTION_WIDTHS = (0.01, 0.08, BEND_SHARE)
"""Of dry friction's steps, as shares of a joint's usual speed. In rad/s they would favour one unit."""


@dataclass(frozen=True)
class LinkFit:
    """The best fit under one correction.

    Attributes:
        cost: The negative log evidence, in nats.
        noise: Each informative joint's error, as a share of its usual effort.
        bulk: The payload's mass as a share of its prior's, which bounds its moments.
        residual: Of the examples and of the prior, in standard deviations.
        strain: Half the squared distance of the links from their description, in standard deviations.
        links: The links' parameters, with the payload.
        columns: Those of the examples' part of ``residual``.
        posterior: Of their coefficients.
    """

    cost: float
    noise: Vector
    bulk: float
    residual: Vector
    strain: float
    links: Vector
    columns: Matrix
    posterior: Posterior


class DescribedFit:
    """Fits a robot to about ``rows`` examples. Only the ``informative`` joints' efforts count."""

    def __init__(self, robot: Robot, dataset: Dataset, informative: Mask, rows: int) -> None:
        self.robot, self.dataset, self.informative = robot, dataset, informative
        whole = dataset.examples
        self._clock, inner = whole.clock(), whole.inner_rows(LONGEST_DELAY)
        self._rows = inner[np.unique(np.linspace(0, len(inner) - 1, rows).astype(int))]
        self.examples = whole[self._rows]
        self.facts = min(count_facts(whole), MOST_FACTS, len(self._rows))
        # While a joint sticks, friction holds any torque, and a false cause could be found to explain it.
        sticking = np.abs(self.examples.velocity) < SPEED_BANDS[0] * sizes(self.examples)[1]
        self._weights = np.where(sticking, LEAST_WEIGHT, 1.0)
        self._body = robot.dynamics()
        self._gravity = robot.model.gravity.linear.copy()
        self._mean = self._body.parameters
        mass, (tip, to_link) = moving_mass(robot, self.examples.torque), self._body.tip_columns()
        payload = np.zeros((len(self._mean), LINK_PARAMETERS))
        payload[tip] = to_link * payload_uncertainty(robot, mass)
        self._lightest = -self._mean[tip.start] / payload[tip.start, 0]
        self._basis = np.hstack((payload, self._base_parameters(links_uncertainty(robot, mass))))
        self._cached: tuple[bytes, Matrix, Matrix, Drives] | None = None

    def __call__(self, correction: Correction, like: LinkFit | None = None) -> LinkFit:
        """The best fit under ``correction``. Its noise and bulk are estimated, or ``like`` another's."""
        examples, used = self.corrected(correction), self.informative
        usual, (links, load, drives) = sizes(examples), self._terms(examples, correction)
        # A description in the wrong unit must not make the gear loss as large as the effort.
        load = load * np.minimum(1, np.abs(examples.torque).max(axis=0) / (np.abs(load).max(axis=0) + 1e-12))
        own, spread = (
            drives.regressor(examples.velocity, examples.acceleration, load),
            2 * drives.spread(*usual),
        )
        drives.split(spread).offset[:] = OFFSET_SHARE * usual[0]
        spread, weight = np.r_[np.ones(links.shape[2] - 1), spread], (self._weights / usual[0])[:, used]
        columns = np.concatenate((links[..., 1:], own), axis=2)[:, used] * weight[..., None]
        target = (examples.torque - links[..., 0])[:, used] * weight
        normals = [Normal.of(columns[:, joint], effort) for joint, effort in enumerate(target.T)]
        rows = np.pad(drives.limits[0], ((1, 0), (len(spread) - drives.size, 0)))
        rows[0, 0], bounds = 1, np.r_[self._lightest, drives.limits[1]]

        noise, bulk = (like.noise, like.bulk) if like else (np.full(used.sum(), FIRST_NOISE), 1.0)
        for rounds_left in reversed(range(1 if like else 2)):
            spread[1:LINK_PARAMETERS], precision = bulk, self.facts / len(examples) / noise**2
            posterior = reduce(add, map(Normal.__mul__, normals, precision)).solve(spread)
            change = posterior.within(lambda _: (rows, bounds))
            error = columns @ change - target
            found = np.sqrt(np.mean(error**2, axis=0) + LEAST_ERROR**2)
            if rounds_left:
                # A body's moments are bounded by its mass, so a light payload cannot mimic a wrong zero.
                noise, bulk = found, abs(change[0]) + float(np.linalg.norm(posterior.root(rows[:1])))

        # The scale of the efforts cancels, so that shrinking them gains nothing.
        scales = np.linalg.slogdet(correction.efforts[used][:, used])[1]
        cost = self.facts * (np.log(found * usual[0][used]).sum() - scales)
        cost += 0.5 * np.sum((change / spread) ** 2) + posterior.volume
        cost += OUTSIDE_COST * outside_limits(self.robot, examples.position).sum()
        in_basis = change[: self._basis.shape[1]]
        return LinkFit(
            float(cost),
            found,
            bulk,
            np.r_[(error * np.sqrt(precision)).ravel(), change / spread],
            float(0.5 * np.sum(in_basis[LINK_PARAMETERS:] ** 2)),
            self._mean + self._basis @ in_basis,
            (columns * np.sqrt(precision)[:, None]).reshape(-1, len(spread)),
            posterior,
        )

    def corrected(self, correction: Correction) -> Examples:
        """The examples as they would be read with ``correction``."""
        examples, torque = self.examples, self.examples.torque
        if correction.delay:
            times, recorded = self._clock[self._rows] - correction.delay, self.dataset.examples.torque
            torque = np.column_stack([np.interp(times, self._clock, series) for series in recorded.T])
        q, v, a = (signal @ correction.angles.T for signal in examples.motion)
        return Examples(
            examples.time, q + correction.zeros, v, a, torque @ correction.efforts.T, examples.stretch
        )

    def described_torque(self, correction: Correction) -> Matrix:
        """The torque of the links as they are described."""
        return self._terms(self.corrected(correction), correction)[0][..., 0]

    def likeliest_down(self, correction: Correction) -> Vector:
        """Gravity's direction in the base's frame, from a linear fit with the described masses."""
        examples = self.corrected(correction)
        (q, v, a), usual = examples.motion, sizes(examples)
        moving = self._stacked(q, v, a, np.zeros(3)) @ self._mean
        weights = np.stack([self._stacked(q, 0 * v, 0 * a, axis) @ self._mean for axis in np.eye(3)], axis=2)
        rows = []
        for joint in np.flatnonzero(self.informative):
            drive = np.column_stack((moving[:, joint], a[:, joint], v[:, joint], np.sign(v[:, joint])))
            both = np.column_stack((weights[:, joint], examples.torque[:, joint])) / usual[0][joint]
            rows.append(both - drive @ np.linalg.lstsq(drive, both, rcond=None)[0])
        both = np.vstack(rows)
        down = np.linalg.lstsq(both[:, :3], both[:, 3], rcond=1e-3)[0]
        return down / np.linalg.norm(down) if down.any() else np.array([0.0, 0.0, -1.0])

    def first_order_gain(self, correction: Correction, fit: LinkFit) -> float:
        """The most that a small further correction would save, by the score test: with no search."""
        examples, used = self.corrected(correction), self.informative
        weight = np.sqrt(self.facts / len(examples)) / (fit.noise * sizes(examples)[0][used])
        weight = weight * self._weights[:, used]
        further = (self._slopes(correction, fit)[:, used] * weight[..., None]).reshape(len(fit.columns), -1)
        score, explained = fit.residual[: len(further)] @ further, fit.posterior.root(further.T @ fit.columns)
        precision = np.sum(further**2, axis=0) - np.sum(explained**2, axis=0) + 1.0
        return float(np.max(0.5 * score**2 / precision * (np.abs(score) / precision > LEAST_CHANGE)))

    def _slopes(self, correction: Correction, fit: LinkFit) -> Matrix:
        """How the torque changes with each scale, zero, coupling and tilt, and a delay: (N, joints, k)."""
        examples, gravity, step = self.corrected(correction), self._gravity_of(correction), 1e-4
        (q, v, a), axes = examples.motion, np.eye(self.robot.joints)
        torque = self._stacked(q, v, a, gravity) @ fit.links
        zeros = [(self._stacked(q + step * axis, v, a, gravity) @ fit.links - torque) / step for axis in axes]
        pairs = [(k, i) for k in range(len(axes)) for i in range(len(axes)) if abs(i - k) < 2]
        tilts = [self._stacked(q, 0 * v, 0 * a, np.cross(axis, gravity)) @ fit.links for axis in np.eye(3)]
        later, earlier = (
            self.corrected(correction.then(Correction.of(len(axes), delay=delay))).torque
            for delay in (0.01, -0.01)
        )
        couplings, delay = [zeros[k] * q[:, [i]] for k, i in pairs], 0.2 * (later - earlier) / 0.02
        return np.stack([*(0.3 * torque * axis for axis in axes), *zeros, *couplings, *tilts, delay], axis=2)

    def _base_parameters(self, root: Matrix) -> Matrix:
        """``root`` without the directions that no motion and no mounting can reveal, which only cost time."""
        random = np.random.default_rng(0)
        states = random.normal(size=(3, 3, LINK_PARAMETERS, self.robot.joints))
        pulls = zip(states, GRAVITY * np.eye(3), strict=True)
        seen = np.vstack([self._stacked(q, v, a, gravity) for (q, v, a), gravity in pulls]) @ root
        _, values, directions = np.linalg.svd(seen.reshape(-1, len(root)), full_matrices=False)
        return root @ directions[values > 1e-9 * values[0]].T

    def _gravity_of(self, correction: Correction) -> Vector:
        if self.dataset.gravity == correction.flips_gravity:
            return np.zeros(3)
        return self._gravity if correction.down is None else np.linalg.norm(self._gravity) * correction.down

    def _terms(self, examples: Examples, correction: Correction) -> tuple[Matrix, Matrix, Drives]:
        """The described torque beside the columns of payload and links; the gears' load; and the drives."""
        gravity, rest = self._gravity_of(correction), 0 * examples.velocity
        rows = np.array([*np.eye(self.robot.joints), *self.dataset.couplings, *correction.motors])
        key = b"".join(part.tobytes() for part in (correction.angles, correction.zeros, gravity, rows))
        if not self._cached or key != self._cached[0]:
            parameters = np.column_stack((self._mean, self._basis))
            columns = self._stacked(*examples.motion, gravity) @ parameters
            load = columns[..., 0]
            if not gravity.any():
                # The arm may or may not know of its payload, so the weight is apart from the inertia.
                weight = self._stacked(examples.position, rest, rest, self._gravity) @ parameters
                columns = np.concatenate((columns, weight[..., 1 : 1 + WEIGHT_PARAMETERS]), axis=2)
                load = load + weight[..., 0]
            widths = np.outer(FRICTION_WIDTHS, np.sqrt(rows**2 @ sizes(examples)[1] ** 2))
            self._cached = key, columns, load, Drives(rows, widths)
        return self._cached[1:]

    def _stacked(self, position: Matrix, velocity: Matrix, acceleration: Matrix, gravity: Vector) -> Matrix:
        self._body.model.gravity = pin.Motion(gravity, np.zeros(3))
        return self._body.regressors(position, velocity, acceleration)


def outside_limits(robot: Robot, position: Matrix) -> Mask:
    """The joints that are often well beyond their limits. Published limits are softer than the real stops."""
    margin = np.where(robot.prismatic, 0.05, 0.3)
    return np.mean((position < robot.lower - margin) | (position > robot.upper + margin), axis=0) > 0.05
