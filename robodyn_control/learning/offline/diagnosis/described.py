"""How well a description explains a log, once a correction has been made to them.

The fit lets everything vary that a right description still leaves open: the links a little, and a payload,
friction and rotors freely. Its cost is the negative log evidence, so that corrections can be compared.
"""

from dataclasses import dataclass

import numpy as np
import pinocchio as pin
from scipy.linalg import block_diag, cho_solve, cholesky, solve_triangular
from scipy.optimize import nnls

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.diagnosis.correction import Correction
from robodyn_control.learning.offline.diagnosis.joint_fit import LEAST_ERROR, JointFit
from robodyn_control.learning.offline.evidence import count_facts, sizes
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models.drives import Drives
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import LENGTH_POWERS, LINK_PARAMETERS

MOST_FACTS = 40.0
"""Independent examples that a log is worth: what a model lacks does not average out in a longer one."""
MASS_ERROR = 0.15
"""How far a published link's mass is off, and again all of them together, as a standard deviation."""
CENTRE_ERROR = 0.08
"""Likewise its centre of mass, as a share of the link's length."""
PAYLOAD_SHARE = 0.3
"""A payload's prior standard deviation, as a share of the moving mass. Arms carry 0.1 to 0.5 of it."""
PAYLOAD_REACH = 0.1
"""How far its centre lies from the tip, as a share of the arm's reach."""
OFFSET_SHARE = 0.1
"""A torque sensor's offset, as a share of the joint's usual effort."""
LONGEST_DELAY = 0.4
"""Seconds. Examples this near to the end of a stretch are left out, so that efforts can be shifted."""
OUTSIDE_COST = 5.0
"""For each joint beyond its position limits: enough to settle a tie, and too little to name a cause."""


@dataclass(frozen=True)
class Fit:
    cost: float
    noise: Vector
    """Each joint's error, as a share of its usual effort."""
    residual: Vector
    """Of the examples and of the prior, in standard deviations."""
    strain: float
    """Half the squared distance of the links from their description, in standard deviations."""
    links: Vector
    """The links' parameters, with the payload."""
    payload: Vector
    """Its ten parameters, in the tip's frame."""
    payload_deviation: float
    """The standard deviation of its mass."""


class DescribedFit:
    """Fits a robot to about ``rows`` examples. Only the ``informative`` joints' efforts count."""

    def __init__(self, robot: Robot, dataset: Dataset, informative: Mask, rows: int) -> None:
        self.robot, self.dataset, self.informative = robot, dataset, informative
        whole = dataset.examples
        self._clock, inner = whole.clock(), whole.inner_rows(LONGEST_DELAY)
        self._rows = inner[np.unique(np.linspace(0, len(inner) - 1, rows).astype(int))]
        self.examples = whole[self._rows]
        self.facts = min(count_facts(whole), MOST_FACTS, len(self._rows))
        self._body = robot.dynamics()
        self._gravity = robot.model.gravity.linear.copy()
        self._mean = self._body.parameters
        self._tip, self._to_link = self._body.tip_columns()
        self._links_prior, self._payload_prior = self._priors()
        self._cached: tuple[bytes, Matrix] = (b"", np.empty(0))

    def __call__(self, correction: Correction, noise: Vector | None = None) -> Fit:
        """The best fit under ``correction``. ``noise`` is estimated unless it is given."""
        examples = self.corrected(correction)
        usual, used = sizes(examples), self.informative
        regressor = self._regressor(examples, correction)
        mean, links_prior = correction.masses * self._mean, correction.masses * self._links_prior
        described = regressor @ mean
        drives, drive_columns, spread = self._drives(examples, correction, described)
        blocks = [regressor @ links_prior, regressor[..., self._tip] @ self._payload_prior, drive_columns]
        if correction.unknown_load:
            rest = 0 * examples.velocity
            weight = self._stacked(examples.position, rest, rest, self._gravity)[..., self._tip]
            blocks.append(weight @ self._payload_prior[:, :4])
        columns = (np.concatenate(blocks, axis=2) / usual[0][:, None]).transpose(1, 0, 2)[used]
        target = ((examples.torque - described) / usual[0]).T[used]
        share = self.facts / len(examples)
        grams = share * columns.transpose(0, 2, 1) @ columns
        moments = share * (target[:, None] @ columns)[:, 0]
        first = len(mean)
        limits, bounds = self._limits(drives, spread, columns.shape[2], correction.masses)

        rounds, noise = (3, np.full(used.sum(), 0.1)) if noise is None else (1, noise)
        for step in range(rounds):
            precision = np.tensordot(noise**-2, grams, 1)
            precision[np.diag_indices_from(precision)] += 1.0 + 1e-11 * np.diagonal(precision)
            factor = cholesky(precision, lower=True, check_finite=False)
            change = _within(factor, noise**-2 @ moments, limits, bounds)
            error = target - columns @ change
            found = np.sqrt(np.mean(error**2, axis=1) + LEAST_ERROR**2)
            noise = found if step < rounds - 1 else noise
        # The scale of the efforts cancels, so that shrinking them gains nothing.
        volume = (
            np.log(found * usual[0][used]).sum() - np.linalg.slogdet(correction.efforts[used][:, used])[1]
        )
        cost = self.facts * volume + 0.5 * change @ change + np.log(np.diagonal(factor)).sum()
        cost += OUTSIDE_COST * outside_limits(self.robot, examples.position).sum()

        load = self._payload_prior @ change[first : first + LINK_PARAMETERS]
        links = mean + links_prior @ change[:first]
        links[self._tip] += load
        mass_row = np.zeros(len(change))
        mass_row[first : first + LINK_PARAMETERS] = self._payload_prior[0]
        return Fit(
            float(cost),
            found,
            np.r_[(np.sqrt(share) * error / noise[:, None]).ravel(), change],
            float(0.5 * change[:first] @ change[:first]),
            links,
            np.linalg.solve(self._to_link, load),
            float(np.linalg.norm(solve_triangular(factor, mass_row, lower=True, check_finite=False))),
        )

    def corrected(self, correction: Correction) -> Examples:
        examples, torque = self.examples, self.examples.torque
        if correction.delay:
            times = self._clock[self._rows] - correction.delay
            torque = np.column_stack(
                [np.interp(times, self._clock, u) for u in self.dataset.examples.torque.T]
            )
        q, v, a = (signal @ correction.angles.T for signal in examples.motion)
        return Examples(
            examples.time, q + correction.zeros, v, a, torque @ correction.efforts.T, examples.stretch
        )

    def described_torque(self, correction: Correction) -> Matrix:
        return self._regressor(self.corrected(correction), correction) @ (correction.masses * self._mean)

    def free_fits(self, correction: Correction, fit: Fit) -> list[JointFit]:
        """Each informative joint alone, free of the description's masses and, to first order, of its angles.

        No explanation can do much better than these, so they show whether there is anything to explain.
        """
        examples = self.corrected(correction)
        (q, v, a), usual, step = examples.motion, sizes(examples), 1e-3
        regressor, gravity = self._regressor(examples, correction), self._gravity_of(correction)
        torque, axes = regressor @ fit.links, np.eye(len(usual[0]))
        turned = [
            (self._stacked(q + step * axis, v, a, gravity) @ fit.links - torque) / step for axis in axes
        ]
        bent = [turned[k] * q[:, [i]] for k in range(len(axes)) for i in range(len(axes)) if abs(i - k) < 2]
        weights = [self._stacked(q, 0 * v, 0 * a, 9.81 * axis) @ fit.links for axis in np.eye(3)]
        later = self.corrected(correction.then(Correction.of(len(axes), delay=0.01))).torque
        earlier = self.corrected(correction.then(Correction.of(len(axes), delay=-0.01))).torque
        shapes = np.stack([torque, *turned, *bent, *weights, 5 * (later - earlier)], axis=2)
        links = np.concatenate(
            (5 * regressor @ self._links_prior, regressor[..., self._tip] @ self._payload_prior), axis=2
        )
        drives = self._drives(examples, correction, torque)[1]
        others = np.hstack((a / usual[2], v / usual[1], np.tanh(20 * v / usual[1])))
        fits = []
        for joint in np.flatnonzero(self.informative):
            own = np.hstack(
                (links[:, joint], shapes[:, joint], drives[:, joint], 0.3 * usual[0][joint] * others)
            )
            fits.append(
                JointFit(own[:, own.any(axis=0)], examples.torque[:, joint], self.facts, usual[0][joint])
            )
        return fits

    def _priors(self) -> tuple[Matrix, Matrix]:
        """Square roots of the prior covariances of the links' parameters, and of the payload's."""
        robot, links = self.robot, self._mean.reshape(-1, LINK_PARAMETERS)
        steps = np.linalg.norm(np.diff(self._body.skeleton(robot.home), axis=0), axis=1)[1:]
        reach = max(steps.sum(), 0.3)
        length = np.maximum(steps, 0.15 * reach)
        described = links[:, 0] > 0
        # With no masses to go by, a link may weigh as much as the joints seem to hold.
        held = np.max(
            np.abs(self.examples.torque).max(axis=0) / 9.81 / np.where(robot.prismatic, 1, 0.3 * reach)
        )
        whole = held if robot.massless_links else links[:, 0].sum()
        known = links[:, :1] * length[:, None] ** LENGTH_POWERS * CENTRE_ERROR * (LENGTH_POWERS > 0)
        unknown = (whole if robot.massless_links else 0.02 * whole) * (length[:, None] / 2) ** LENGTH_POWERS
        spread = np.where(described[:, None], known + 1e-4 * unknown, unknown).ravel()
        scales = MASS_ERROR * np.vstack((self._mean, block_diag(*links)))
        covariance = scales.T @ scales + np.diag(spread**2)
        payload = PAYLOAD_SHARE * whole * (PAYLOAD_REACH * reach) ** LENGTH_POWERS
        return np.linalg.cholesky(covariance), self._to_link * payload

    def _gravity_of(self, correction: Correction) -> Vector:
        gravity = (
            self._gravity if correction.down is None else np.linalg.norm(self._gravity) * correction.down
        )
        return gravity * (self.dataset.gravity != correction.flips_gravity)

    def _regressor(self, examples: Examples, correction: Correction) -> Matrix:
        gravity = self._gravity_of(correction)
        key = correction.angles.tobytes() + correction.zeros.tobytes() + gravity.tobytes()
        if key != self._cached[0]:
            self._cached = key, self._stacked(*examples.motion, gravity)
        return self._cached[1]

    def _stacked(self, position: Matrix, velocity: Matrix, acceleration: Matrix, gravity: Vector) -> Matrix:
        self._body.model.gravity = pin.Motion(gravity, np.zeros(3))
        return self._body.regressors(position, velocity, acceleration)

    def _drives(
        self, examples: Examples, correction: Correction, load: Matrix
    ) -> tuple[Drives, Matrix, Vector]:
        """The drives, their columns times their prior's standard deviations, and those."""
        usual = sizes(examples)
        drives = Drives.at_speed(
            np.array([*np.eye(len(usual[0])), *self.dataset.couplings, *correction.motors]), usual[1]
        )
        spread = 2 * drives.spread(*usual)
        drives.split(spread).offset[:] = OFFSET_SHARE * usual[0]
        # A description in the wrong unit must not make the gear loss as large as the effort.
        load = load * np.minimum(1, np.abs(examples.torque).max(axis=0) / (np.abs(load).max(axis=0) + 1e-12))
        return drives, drives.regressor(examples.velocity, examples.acceleration, load) * spread, spread

    def _limits(self, drives: Drives, spread: Vector, size: int, masses: float) -> tuple[Matrix, Vector]:
        """C and d of C change >= d: friction opposes motion, and no rotor or tip has a negative mass."""
        own, bounds = drives.limits
        first = len(self._mean) + LINK_PARAMETERS
        limits = np.zeros((len(own) + 1, size))
        limits[:-1, first : first + drives.size] = own * spread
        limits[-1, first - LINK_PARAMETERS : first] = self._payload_prior[0]
        return limits, np.r_[bounds, -masses * self._mean[self._tip.start]]


def outside_limits(robot: Robot, position: Matrix) -> Mask:
    """The joints that are often well beyond their limits. Published limits are softer than the real stops."""
    margin = np.where(robot.prismatic, 0.05, 0.3)
    return np.mean((position < robot.lower - margin) | (position > robot.upper + margin), axis=0) > 0.05


def _within(factor: Matrix, moment: Vector, limits: Matrix, bounds: Vector) -> Vector:
    """The least-squares solution, moved onto the limits that it breaks. One round is enough to rank fits."""
    change = cho_solve((factor, True), moment, check_finite=False)
    gaps = bounds - limits @ change
    if not (broken := gaps > 0).any():
        return change
    normals = solve_triangular(factor, limits[broken].T, lower=True, check_finite=False)
    lengths = np.linalg.norm(normals, axis=0)
    normals, gaps = normals / lengths, gaps[broken] / lengths
    root = cholesky(normals.T @ normals + 1e-6 * np.eye(len(gaps)), lower=True, check_finite=False)
    weights = nnls(
        root.T, solve_triangular(root, gaps, lower=True, check_finite=False), maxiter=50 * len(gaps)
    )[0]
    return change + solve_triangular(factor, normals @ weights, lower=True, trans="T", check_finite=False)
