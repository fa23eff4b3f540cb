"""How well a description explains a log, once a correction has been made to them.

The fit lets everything vary that a right description still leaves open: the links a little, and a payload,
friction and rotors freely. Its cost is the negative log evidence, so that corrections can be compared.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pinocchio as pin
import scipy
from scipy.linalg import cholesky, solve_triangular

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.diagnosis.correction import Correction
from robodyn_control.learning.offline.diagnosis.joint_fit import LEAST_ERROR, JointFit
from robodyn_control.learning.offline.evidence import count_facts, sizes
from robodyn_control.learning.offline.structured import LEAST_WEIGHT, SPEED_BANDS
from robodyn_control.learning.preprocess import Examples
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import GRAVITY, LINK_PARAMETERS, WEIGHT_PARAMETERS
from robodyn_control.robot.uncertainty import links_uncertainty, moving_mass, payload_uncertainty

MOST_FACTS = 40.0
"""Independent examples that a log is worth: what a model lacks does not average out in a longer one."""
OFFSET_SHARE = 0.1
"""A torque sensor's offset, as a share of the joint's usual effort."""
LOAD_FRICTION = 0.1
"""A gear's loss, as a share of its load."""
LONGEST_DELAY = 0.4
"""Seconds. Examples this near to the end of a stretch are left out, so that efforts can be shifted."""
OUTSIDE_COST = 5.0
"""For each joint beyond its position limits: enough to settle a tie, and too little to name a cause."""
LEAST_CHANGE = 0.06
"""Rad of a zero or a tilt; or 12 ms of delay, or 2% of a scale. A smaller correction is never named."""
FRICTION_WIDTHS = (0.01, 0.08)
"""Of dry friction's steps, as shares of a joint's usual speed. In rad/s they would favour one unit."""
FREE = -100.0
"""A lower bound, in standard deviations, that is never reached."""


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
        explained: For (joints, N, k) further columns, in standard deviations, how much of each one's
            square sum the fit's own columns can take over.
    """

    cost: float
    noise: Vector
    bulk: float
    residual: Vector
    strain: float
    links: Vector
    explained: Callable[[Matrix], Vector]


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
        # The payload's mass comes last, as the coefficients with a bound follow those without.
        self._basis = np.hstack((self._base_parameters(links_uncertainty(robot, mass)), payload[:, ::-1]))
        self._cached: tuple[bytes, Matrix] = (b"", np.empty(0))

    def __call__(self, correction: Correction, like: LinkFit | None = None) -> LinkFit:
        """The best fit under ``correction``. Its noise and bulk are estimated, or ``like`` another's."""
        examples, used = self.corrected(correction), self.informative
        usual, links = sizes(examples), self._links(examples, correction)
        described, own = links[..., 0], self._drive_terms(examples, correction, links[..., 0], usual)
        motors = [_motor_terms(examples, usual, row) for row in (*self.dataset.couplings, *correction.motors)]
        target = (examples.torque - described).T[:, :, None]
        blocks = [block.transpose(1, 0, 2) for block in (links[..., 1:], *motors, own)]
        columns = (np.concatenate([*blocks, target], axis=2) * (self._weights / usual[0]).T[..., None])[used]
        share, each = self.facts / len(examples), own.shape[2]
        grams = share * columns.transpose(0, 2, 1) @ columns

        # All joints share the first coefficients, and each has its own drive's after them.
        shared, free = columns.shape[2] - each - 1, links.shape[2] - 2
        places = [np.r_[:shared, shared + each * j : shared + each * (j + 1)] for j in range(used.sum())]
        lowest = np.zeros(shared + each * used.sum())
        lowest[free], lowest[shared::each] = self._lightest, FREE
        moments, scale = slice(free + 1 - LINK_PARAMETERS, free), np.ones(len(lowest))
        noise, bulk = (like.noise, like.bulk) if like else (np.full(used.sum(), 0.1), 1.0)
        for rounds_left in reversed(range(1 if like else 3)):
            scale[moments] = bulk
            change, factor = _solve(grams / noise[:, None, None] ** 2, shared, scale, lowest[free:])
            coefficients = np.array([np.r_[(scale * change)[place], -1] for place in places])
            error = (columns @ coefficients[:, :, None])[:, :, 0]
            found = np.sqrt(np.mean(error**2, axis=1) + LEAST_ERROR**2)
            if rounds_left:
                # A body's moments are bounded by its mass, so a light payload cannot mimic a wrong zero.
                noise, bulk = found, abs(change[free]) + 1 / factor[free, free]

        # The scale of the efforts cancels, so that shrinking them gains nothing.
        scales = np.linalg.slogdet(correction.efforts[used][:, used])[1]
        cost = self.facts * (np.log(found * usual[0][used]).sum() - scales)
        cost += 0.5 * change @ change + np.log(np.diagonal(factor)).sum()
        cost += OUTSIDE_COST * outside_limits(self.robot, examples.position).sum()
        strain = change[: self._basis.shape[1] - LINK_PARAMETERS]
        in_basis = (scale * change)[np.r_[: len(strain), free + 1 - LINK_PARAMETERS : free + 1]]

        def explained(further: Matrix) -> Vector:
            overlap = np.zeros((len(scale), further.shape[2]))
            for place, terms, more, deviation in zip(places, columns, further, noise, strict=True):
                overlap[place] += np.sqrt(share) / deviation * terms[:, :-1].T @ more
            return np.sum(solve_triangular(factor, scale[:, None] * overlap, lower=True) ** 2, axis=0)

        return LinkFit(
            float(cost),
            found,
            bulk,
            np.r_[(np.sqrt(share) * error / noise[:, None]).ravel(), change],
            float(0.5 * strain @ strain),
            self._mean + self._basis @ in_basis,
            explained,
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
        return self._links(self.corrected(correction), correction)[..., 0]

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
        columns = (self._slopes(correction, fit)[:, used] * weight[..., None]).transpose(1, 0, 2)
        score = np.einsum("jnk,jn->k", columns, fit.residual[: columns[..., 0].size].reshape(used.sum(), -1))
        precision = np.sum(columns**2, axis=(0, 1)) - fit.explained(columns) + 1.0
        return float(np.max(0.5 * score**2 / precision * (np.abs(score) / precision > LEAST_CHANGE)))

    def free_fits(self, correction: Correction, fit: LinkFit) -> list[JointFit]:
        """Each informative joint alone, free of the description's masses and, to first order, of its angles.

        No explanation can do much better than these, so they show whether there is anything to explain.
        """
        examples = self.corrected(correction)
        (_, v, a), usual = examples.motion, sizes(examples)
        links, slopes = self._links(examples, correction), self._slopes(correction, fit)
        drives = self._drive_terms(examples, correction, links[..., 0], usual)
        others = np.hstack((a / usual[2], v / usual[1], np.tanh(20 * v / usual[1])))
        fits = []
        for joint in np.flatnonzero(self.informative):
            effort, size = examples.torque[:, joint], usual[0][joint]
            own = np.hstack((5 * links[:, joint], slopes[:, joint], drives[:, joint], 0.3 * size * others))
            weights = self._weights[:, joint]
            fits.append(
                JointFit(own[:, own.any(axis=0)] * weights[:, None], effort * weights, self.facts, size)
            )
        return fits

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

    def _links(self, examples: Examples, correction: Correction) -> Matrix:
        """The described torque, and then the columns of the links and the payload, over their priors."""
        gravity = self._gravity_of(correction)
        key = correction.angles.tobytes() + correction.zeros.tobytes() + gravity.tobytes()
        if key != self._cached[0]:
            regressor = self._stacked(*examples.motion, gravity)
            columns = regressor.reshape(-1, len(self._mean)) @ np.column_stack((self._mean, self._basis))
            columns = columns.reshape(*regressor.shape[:2], -1)
            if not gravity.any():
                # The arm may or may not know of its payload, so the weight is apart from the inertia.
                rest = 0 * examples.velocity
                weight = self._stacked(examples.position, rest, rest, self._gravity)
                weight = weight @ self._basis[:, -WEIGHT_PARAMETERS:]
                links, payload = np.split(columns, [-LINK_PARAMETERS], axis=2)
                columns = np.concatenate((links, weight, payload), axis=2)
            self._cached = key, columns
        return self._cached[1]

    def _stacked(self, position: Matrix, velocity: Matrix, acceleration: Matrix, gravity: Vector) -> Matrix:
        self._body.model.gravity = pin.Motion(gravity, np.zeros(3))
        return self._body.regressors(position, velocity, acceleration)

    def _drive_terms(
        self, examples: Examples, correction: Correction, load: Matrix, usual: tuple[Vector, ...]
    ) -> Matrix:
        """Each joint's offset, gear loss, rotor and friction, over their priors: (N, joints, terms)."""
        if not self._gravity_of(correction).any():
            self._body.model.gravity = pin.Motion(self._gravity, np.zeros(3))
            load = load + np.array([self._body.gravity(q) for q in examples.position])
        else:
            # A description in the wrong unit must not make the gear loss as large as the effort.
            load = load * np.minimum(
                1, np.abs(examples.torque).max(axis=0) / (np.abs(load).max(axis=0) + 1e-12)
            )
        shapes = _drive_shapes(examples.velocity, examples.acceleration, usual[1], usual[2])
        loss = LOAD_FRICTION * np.abs(load) * shapes[2]
        return np.stack([OFFSET_SHARE * usual[0] + 0 * load, loss, *(usual[0] * x for x in shapes)], axis=2)


def outside_limits(robot: Robot, position: Matrix) -> Mask:
    """The joints that are often well beyond their limits. Published limits are softer than the real stops."""
    margin = np.where(robot.prismatic, 0.05, 0.3)
    return np.mean((position < robot.lower - margin) | (position > robot.upper + margin), axis=0) > 0.05


def _drive_shapes(velocity: Matrix, acceleration: Matrix, speed: Vector, pace: Vector) -> list[Matrix]:
    """Inertia, and friction that opposes the motion for any coefficients that are not negative."""
    sharp, soft = (np.tanh(velocity / speed / width) for width in FRICTION_WIDTHS)
    bent = np.tanh(2 * velocity / speed)
    return [acceleration / pace, velocity / speed, sharp, soft, 0.5 * bent, 0.3 * (sharp - soft)]


def _motor_terms(examples: Examples, usual: tuple[Vector, ...], row: Vector) -> Matrix:
    """Those of a motor that turns at ``row`` times the joints' velocities: (N, joints, terms)."""
    size = np.min(usual[0][row != 0] / np.abs(row[row != 0]))
    speed, pace = (np.sqrt(row**2 @ signal**2) for signal in usual[1:])
    shapes = np.column_stack(_drive_shapes(examples.velocity @ row, examples.acceleration @ row, speed, pace))
    return size * row[:, None] * shapes[:, None, :]


def _solve(grams: Matrix, shared: int, scale: Vector, lowest: Vector) -> tuple[Vector, Matrix]:
    """The most probable coefficients, in units of ``scale``, and the Cholesky factor of their precision.

    Each joint's Gram matrix is of the ``shared`` columns, its own, and its target. The last coefficients
    are no less than ``lowest``.
    """
    size, (joints, each) = len(scale), grams[:, shared:-1].shape[:2]
    precision, own = np.zeros((size, size)), np.arange(shared, size).reshape(joints, each)
    precision[:shared, :shared] = grams[:, :shared, :shared].sum(axis=0)
    precision[shared:, :shared] = grams[:, shared:-1, :shared].reshape(-1, shared)
    precision[own[:, :, None], own[:, None, :]] = grams[:, shared:-1, shared:-1]
    precision *= scale * scale[:, None]
    precision[np.diag_indices(size)] += 1.0 + 1e-11 * np.diagonal(precision)
    factor = cholesky(precision, lower=True, overwrite_a=True, check_finite=False)
    moment = scale * np.r_[grams[:, :shared, -1].sum(axis=0), grams[:, shared:-1, -1].ravel()]
    whitened = solve_triangular(factor, moment, lower=True, check_finite=False)
    # With the free coefficients eliminated, the rest is a non-negative least-squares problem.
    block, target = factor[-len(lowest) :, -len(lowest) :].T, whitened[-len(lowest) :]
    lengths = np.linalg.norm(block, axis=0)
    above = scipy.optimize.nnls(block / lengths, target - block @ lowest, maxiter=50 * len(lowest))[0]
    target[:] = block @ (lowest + above / lengths)
    return solve_triangular(factor, whitened, lower=True, trans="T", check_finite=False), factor
