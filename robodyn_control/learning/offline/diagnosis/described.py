"""How well a description explains a log, once a correction has been made to them.

The fit lets everything vary that a right description still leaves open: the links a little, and a payload,
friction and rotors freely. Its cost is the negative log evidence, so that corrections can be compared.
"""

from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.estimation.least_squares import Normal, Posterior
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.diagnosis.correction import Correction, Excerpt
from robodyn_control.learning.offline.payload import Payload
from robodyn_control.learning.offline.regression import (
    CLEAR_GAIN,
    LEAST_ERROR,
    USUAL_ERROR,
    sizes,
    speed_weights,
)
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models.drives import BEND_SHARE, Drives
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import LINK_PARAMETERS
from robodyn_control.robot.uncertainty import at_tip, links_uncertainty, moving_mass, payload_uncertainty

MOST_FACTS = 40
"""Independent examples that a log is worth: what a model lacks does not average out in a longer one."""
LEAST_GAIN = -MOST_FACTS * np.log(CLEAR_GAIN)
"""Nats that a cause must save: as much as a clear gain on one joint."""
TIE = 4.0
"""Nats: odds of fifty to one. Costs that are closer decide nothing."""
FRICTION_WIDTHS = (0.01, 0.08, BEND_SHARE)
"""Of dry friction's steps, as shares of a joint's usual speed. In rad/s they would favour one unit."""


@dataclass(frozen=True)
class LinkFit:
    """The best fit under one correction.

    Attributes:
        cost: The negative log evidence, in nats.
        error: Each informative joint's, as a share of its usual effort.
        change: The coefficients: a payload's ten, then the links', then the drives'.
        posterior: Of those.
        residual: Of the examples and of the prior, in standard deviations.
        assumed: Each joint's error and the payload's mass, as a first round found them.
    """

    cost: float
    error: Vector
    change: Vector
    posterior: Posterior
    residual: Vector
    assumed: tuple[Vector, float]


class DescribedFit:
    """Fits a robot to some examples of ``dataset``. Only the ``informative`` joints' efforts count."""

    def __init__(self, robot: Robot, dataset: Dataset, informative: Mask) -> None:
        self.robot, self.dataset, self.informative = robot, dataset, informative
        self.excerpt = Excerpt(dataset.examples, 3 * MOST_FACTS)
        self.facts, examples = min(self.excerpt.facts, MOST_FACTS), self.excerpt.examples
        self._weights = speed_weights(examples)
        self._body, self._gravity = robot.dynamics(), np.linalg.norm(robot.model.gravity.linear)
        self.down = robot.model.gravity.linear / (self._gravity or 1.0)
        mass, described = moving_mass(robot, examples.torque), self._body.parameters
        self._payload = payload_uncertainty(robot, mass)
        self._basis = np.c_[described, at_tip(robot) * self._payload, links_uncertainty(robot, mass)]
        self._lightest = -described[self._body.tip_columns()[0].start] / self._payload[0]

    def __call__(self, correction: Correction, like: LinkFit | None = None) -> LinkFit:
        """The best fit under ``correction``. With ``like``, its residual can be compared with that fit's."""
        examples, used = self.excerpt.corrected(correction), self.informative
        usual, (links, load) = sizes(examples), self.links(examples, correction)
        # A description in the wrong unit must not make the gear loss as large as the effort.
        load = load * np.minimum(1, np.abs(examples.torque).max(axis=0) / (np.abs(load).max(axis=0) + 1e-12))
        motors = [row @ np.linalg.inv(correction.angles) for row in self.dataset.couplings or ()]
        rows = np.array([*np.eye(len(used)), *motors])
        drives = Drives(rows, np.outer(FRICTION_WIDTHS, np.sqrt(rows**2 @ usual.speed**2)))
        spread = 2 * drives.spread(usual)
        # An offset that is larger than a model's usual error would hide a wrong zero.
        drives.split(spread).offset[:] = USUAL_ERROR * usual.torque
        spread, weight = np.r_[np.ones(links.shape[2] - 1), spread], (self._weights / usual.torque)[:, used]
        own = drives.regressor(examples.velocity, examples.acceleration, load)
        columns = np.concatenate((links[..., 1:], own), axis=2)[:, used] * weight[..., None]
        target = (examples.torque - links[..., 0])[:, used] * weight
        limits = np.pad(drives.limits[0], ((2, 0), (len(spread) - drives.size, 0)))
        limits[0, 0], bounds = 1, np.r_[self._lightest, 0, drives.limits[1]]
        if links.shape[2] > self._basis.shape[1]:
            # A known load has no negative mass, or with an unknown one it could imitate the arm's weight.
            limits[:2, self._basis.shape[1] - 1] = 1

        found = like.assumed if like else (np.full(used.sum(), USUAL_ERROR), 1.0)
        for _ in range(1 if like else 2):
            # A body's moments are bounded by its mass, so a light payload cannot mimic a wrong zero.
            noise, spread[1:LINK_PARAMETERS] = assumed = found
            scale = np.sqrt(self.facts / len(examples)) / noise
            posterior = Normal.of(columns * scale[:, None], target * scale).solve(spread)
            change = posterior.within(lambda _: (limits, bounds))
            misfit = columns @ change - target
            error = np.sqrt(np.mean(misfit**2, axis=0) + LEAST_ERROR**2)
            found = error, abs(change[0]) + float(np.linalg.norm(posterior.root(np.eye(1, len(spread)))))

        # The scale of the efforts cancels, so that shrinking them gains nothing.
        scales = np.linalg.slogdet(correction.efforts[used][:, used])[1]
        cost = self.facts * (np.log(error * usual.torque[used]).sum() - scales)
        cost += 0.5 * np.sum((change / spread) ** 2) + posterior.volume
        # A joint beyond its position limits settles a tie, and is too little to name a cause.
        cost += (TIE + 1) * outside_limits(self.robot, examples.position).sum()
        residual = np.r_[(misfit * scale).ravel(), change / spread]
        return LinkFit(float(cost), error, change, posterior, residual, assumed)

    def links(self, examples: Examples, correction: Correction) -> tuple[Matrix, Matrix]:
        """The described torque beside the columns of a payload and of the links; and the gears' load."""

        def columns(gravity: Vector) -> Matrix:
            self._body.model.gravity = pin.Motion(gravity, np.zeros(3))
            return self._body.regressors(*examples.motion) @ self._basis

        weighty = columns(self._gravity * (self.down + correction.tilt))
        if self.dataset.gravity != correction.flips_gravity:
            return weighty, weighty[..., 0]
        # The arm holds its own weight, and that of a load which it knows of: the last ten columns.
        weightless, payload = columns(np.zeros(3)), slice(1, 1 + LINK_PARAMETERS)
        terms = np.dstack((weightless, weightless[..., payload]))
        terms[..., payload] = weighty[..., payload]
        return terms, weighty[..., 0]

    def payload(self, fit: LinkFit) -> Payload:
        """The load that ``fit`` has beyond the description."""
        root = fit.posterior.root(np.eye(LINK_PARAMETERS, len(fit.change)))
        return Payload.of(fit.change[:LINK_PARAMETERS], root, self._payload)

    def strain(self, fit: LinkFit) -> float:
        """The nats that it costs to move the links from their description."""
        return float(np.sum(fit.change[LINK_PARAMETERS : self._basis.shape[1] - 1] ** 2) / 2)


def outside_limits(robot: Robot, position: Matrix) -> Mask:
    """The joints that are often well beyond their limits. Published limits are softer than the real stops."""
    margin = np.where(robot.prismatic, 0.05, 0.3)
    return np.mean((position < robot.lower - margin) | (position > robot.upper + margin), axis=0) > 0.05
