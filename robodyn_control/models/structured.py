"""What ``rigid`` and ``lagrangian`` share: links and drives whose torque is linear in their coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy

from robodyn_control.arrays import Arrays, Mask, Matrix, Vector
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.models.base import Model, chunks
from robodyn_control.models.coverage import MAX_ANCHORS
from robodyn_control.models.drives import Drives
from robodyn_control.models.stored import Stored

EVIDENCE_PER_ROW = 0.05
"""Neighbouring examples have nearly the same error, so each counts as this much of an independent one."""
LASTING_SHARE = 0.01
"""Recursive updates start as if just taught by the anchors, and never forget this share of them."""

AnyStructured = TypeVar("AnyStructured", bound="Structured")


class Links(ABC):
    """The torque that moves the links, as Y(q, qd, qdd) @ coefficients."""

    size: int
    prismatic: Mask

    @abstractmethod
    def regressor(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        """Y, of shape (N, joints, size)."""

    @abstractmethod
    def bind(self, coefficients: Vector) -> Callable[[Vector, Vector, Vector], Vector]:
        """The torque as a fast function of one sample."""

    @abstractmethod
    def limits(self, coefficients: Vector, rotors: Matrix, poses: Matrix) -> tuple[Matrix, Matrix]:
        """What keeps the inertia positive: each row a of A and v of V have a . coefficients + v' R v >= 0.

        R is ``rotors``, the drives' inertia matrix.
        """

    def supported(self, position: Matrix) -> Matrix | float:
        """The gravity torque that the arm adds itself: not part of the model's, but a load on the gears."""
        return 0.0

    @abstractmethod
    def arrays(self) -> Arrays: ...

    @classmethod
    @abstractmethod
    def restore(cls, joints: int, stored: Stored) -> "Links": ...


@dataclass(frozen=True)
class Estimate:
    """The coefficients, the links' first, and what a recursive update must know of how they were found."""

    coefficients: Vector
    spread: Vector
    """How far each may move from its value, as a standard deviation."""
    noise: Vector
    """Each joint's error, as a standard deviation."""
    anchors: Matrix
    """Some of the training motion: position, velocity and acceleration side by side."""


class Structured(Model):
    links_type: ClassVar[type[Links]]

    def __init__(self, joint_names: Sequence[str], links: Links, drives: Drives, estimate: Estimate) -> None:
        super().__init__(joint_names)
        self.links, self.drives, self.estimate = links, drives, estimate
        self._of_links, own = np.split(estimate.coefficients, [links.size])
        self.drive = drives.split(own)
        self.rotors = drives.rows.T * self.drive.rotor @ drives.rows
        """The drives' inertia matrix."""
        self._from_terms, self._links_torque = (drives.reach * own).T, links.bind(self._of_links)
        self._memory: tuple[Vector, Normal, Normal] | None = None
        """Of recursive updates: the first coefficients, and for the change, what lasts and what fades."""

    def __getstate__(self) -> dict[str, Any]:
        """A copy gets work buffers of its own."""
        return {name: value for name, value in vars(self).items() if name != "_links_torque"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._links_torque = self.links.bind(self._of_links)

    def torque(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        links = self._links_torque(position, velocity, acceleration)
        load = self._on_gears(links, position, acceleration)
        return links + self.drives.terms(velocity, acceleration, load).dot(self._from_terms)

    def _on_gears(self, links: Matrix, position: Matrix, acceleration: Matrix) -> Matrix:
        if self.drives.motor_side_load:
            return links + self.drive.offset + acceleration.dot(self.rotors)
        return links + self.links.supported(position)

    def regressor(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        """Y of shape (N, joints, coefficients). The load on the gears is taken from the present estimate."""
        links = self.links.regressor(position, velocity, acceleration)
        load = self._on_gears(links @ self._of_links, position, acceleration)
        return np.concatenate((links, self.drives.regressor(velocity, acceleration, load)), axis=2)

    def _predict(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        return self.regressor(position, velocity, acceleration) @ self.estimate.coefficients

    def loads(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> tuple[Matrix, Matrix]:
        """The links' own torque, and that which the gears' friction grows with, for (N, joints) arrays."""
        parts = chunks(position, velocity, acceleration)
        links = np.vstack([self.links.regressor(*part) @ self._of_links for part in parts])
        return links, self._on_gears(links, position, acceleration)

    def friction(self, velocity: Matrix, load: Matrix) -> Matrix:
        """That of gears which carry ``load``, for (N, joints) arrays."""
        return self.drives.terms(velocity, 0 * velocity, load) @ self._from_terms - self.drive.offset

    def gravity(self, position: Matrix) -> Matrix:
        """The torque at rest, for (N, joints) positions. It includes each joint's constant offset."""
        return self.predict(position, 0 * position, 0 * position)

    def inertia(self, position: Matrix) -> Matrix:
        """The inertia matrices with the rotors, of shape (N, joints, joints)."""
        columns = [self.predict(position, 0 * position, 0 * position + unit) for unit in np.eye(self.joints)]
        return np.stack(columns, axis=2) - self.gravity(position)[:, :, None]

    def plain_friction(self, velocity: Matrix, load: Matrix) -> Matrix:
        """Each joint's viscous and Coulomb friction that come nearest to the model's in this motion.

        Examples count by their speed, since a log's filter rounds off the friction at a reversal.
        """
        weight = np.sqrt(np.abs(velocity))
        terms = np.array([velocity, np.sign(velocity)]) * weight
        joints = zip(terms.T, (self.friction(velocity, load) * weight).T, strict=True)
        return np.transpose([scipy.optimize.nnls(columns, torque)[0] for columns, torque in joints])

    def limits(self, coefficients: Vector) -> tuple[Matrix, Vector]:
        """The inequalities of a physical model, for ``Posterior.within``."""
        size, rows, (own, bounds) = self.links.size, self.drives.rows, self.drives.limits
        rotor, poses = (
            self.drives.split(np.eye(self.drives.size)).rotor,
            self.estimate.anchors[:, : self.joints],
        )
        links, motions = self.links.limits(
            coefficients[:size], rows.T * (rotor @ coefficients[size:]) @ rows, poses
        )
        planes = np.block([[links, (motions @ rows.T) ** 2 @ rotor], [np.zeros((len(own), size)), own]])
        return planes, np.r_[np.zeros(len(links)), bounds]

    def updated(
        self, position: Matrix, velocity: Matrix, acceleration: Matrix, torque: Matrix, keep: float = 1.0
    ) -> "Structured":
        """Recursive least squares. What is forgotten falls back on the first estimate, so nothing winds up.

        At rest, static friction takes any value: such examples are skipped, and cause no forgetting.
        """
        used = np.any(np.abs(velocity) > self.drives.widths[0, : self.joints], axis=1)
        used &= np.isfinite(position + velocity + acceleration + torque).all(axis=1)
        start, lasting, recent = self._memory or self._first_memory()
        coefficients = self.estimate.coefficients
        if used.any():
            motion = position[used], velocity[used], acceleration[used]
            recent = recent * keep ** used.mean() + self._normal(*motion, torque[used], start)
            coefficients = (recent + lasting).solve(self.estimate.spread).within(self.limits, start, 15)
        model = self.with_estimate(coefficients=coefficients)
        model._memory = start, lasting, recent
        return model

    def with_estimate(self: AnyStructured, **changes: Any) -> AnyStructured:
        """A copy with some fields of its ``Estimate`` changed."""
        estimate = replace(self.estimate, **changes)
        return type(self)(self.joint_names, self.links, self.drives, estimate).described_like(self)

    def _first_memory(self) -> tuple[Vector, Normal, Normal]:
        start, (q, v, a) = self.estimate.coefficients, np.hsplit(self.estimate.anchors, 3)
        known = self._normal(q, v, a, 0 * q, 0 * start)
        return start, known * LASTING_SHARE, known

    def _normal(self, q: Matrix, v: Matrix, a: Matrix, torque: Matrix, start: Vector) -> Normal:
        normal, noise = Normal(np.zeros((len(start), len(start))), 0 * start), self.estimate.noise
        for *motion, measured in chunks(q, v, a, torque):
            columns = self.regressor(*motion)
            normal += Normal.of(columns / noise[:, None], (measured - columns @ start) / noise)
        return normal * EVIDENCE_PER_ROW

    def _arrays(self) -> Arrays:
        drives = {"drive_rows": self.drives.rows, "drive_widths": self.drives.widths}
        side = {"motor_side_load": np.array(self.drives.motor_side_load)}
        return self.links.arrays() | vars(self.estimate) | drives | side

    @classmethod
    def _restore(cls, joint_names: list[str], stored: Stored) -> "Structured":
        joints = len(joint_names)
        links = cls.links_type.restore(joints, stored)
        rows = stored.numbers("drive_rows", None, joints)
        widths = stored.numbers("drive_widths", None, len(rows), positive=True)
        anchors = stored.numbers("anchors", None, 3 * joints)
        if not (joints <= len(rows) <= 3 * joints and 0 < len(widths) <= 10 and len(anchors) <= MAX_ANCHORS):
            raise stored.refusal("it has too many or too few drives, friction steps or anchors")
        drives = Drives(rows, widths, bool(stored.flags("motor_side_load")))
        estimate = Estimate(
            stored.numbers("coefficients", links.size + drives.size),
            stored.numbers("spread", links.size + drives.size, positive=True),
            stored.numbers("noise", joints, positive=True),
            anchors,
        )
        return cls(joint_names, links, drives, estimate)
