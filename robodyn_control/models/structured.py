"""What ``rigid`` and ``lagrangian`` share: links and drives whose torque is linear in their coefficients."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import scipy

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.models.base import Model, chunks
from robodyn_control.models.coverage import MAX_ANCHORS
from robodyn_control.models.drives import Drives
from robodyn_control.models.stored import Stored

EVIDENCE_PER_ROW = 0.05
"""Neighbouring examples have nearly the same error, so each counts as this much of an independent one."""


@dataclass(eq=False)
class Structured(Model):
    """torque = Y(q, qd, qdd) links + drives. A kind gives Y. A prior is such a model with no anchors.

    Attributes:
        drives: The form of the friction and rotor terms.
        coefficients: Those of the links, and then those of the drives.
        spread: How far each may move from its value, as a standard deviation.
        noise: Each joint's error, as a standard deviation.
        anchors: Some of the training motion: position, velocity and acceleration side by side.
        memory: Of recursive updates: the first coefficients, and what is known of the change from them.
    """

    drives: Drives
    coefficients: Vector
    spread: Vector
    noise: Vector
    _: KW_ONLY
    anchors: Matrix = field(default_factory=lambda: np.empty((0, 0)))
    memory: tuple[Vector, Normal] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.anchors = self.anchors.reshape(-1, 3 * self.joints)
        self.links, own = np.split(self.coefficients, [-self.drives.size])
        self.drive = self.drives.split(own)
        self.rotors = self.drives.rows.T * self.drive.rotor @ self.drives.rows
        """The drives' inertia matrix."""
        self._from_terms = (self.drives.reach * own).T

    @abstractmethod
    def link_regressor(self, q: Matrix, v: Matrix, a: Matrix) -> Matrix:
        """Y, of shape (N, joints, links' coefficients)."""

    @abstractmethod
    def _link_torque(self, q: Vector, v: Vector, a: Vector) -> Vector:
        """Y ``links`` at one sample, quickly."""

    @abstractmethod
    def _link_limits(self, links: Vector, rotors: Matrix) -> tuple[Matrix, Matrix]:
        """What keeps the inertia positive: each row c of C and v of V have c . links + v' rotors v >= 0."""

    def _supported(self, q: Matrix) -> Matrix | float:
        """The gravity torque that the arm adds itself: not part of the model's, but a load on the gears."""
        return 0.0

    def _on_gears(self, links: Matrix, q: Matrix, a: Matrix) -> Matrix:
        if self.drives.motor_side_load:
            return links + self.drive.offset + a.dot(self.rotors)
        return links + self._supported(q)

    def torque(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        links = self._link_torque(position, velocity, acceleration)
        load = self._on_gears(links, position, acceleration)
        return links + self.drives.terms(velocity, acceleration, load).dot(self._from_terms)

    def regressor(self, q: Matrix, v: Matrix, a: Matrix) -> Matrix:
        """Of shape (N, joints, coefficients). The load on the gears is taken from the present ones."""
        links = self.link_regressor(q, v, a)
        return np.dstack((links, self.drives.regressor(v, a, self._on_gears(links @ self.links, q, a))))

    def _predict(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        return self.regressor(position, velocity, acceleration) @ self.coefficients

    def loads(self, q: Matrix, v: Matrix, a: Matrix) -> tuple[Matrix, Matrix]:
        """The links' own torque, and that which the gears' friction grows with, for (N, joints) arrays."""
        links = np.vstack([self.link_regressor(*part) @ self.links for part in chunks(q, v, a)])
        return links, self._on_gears(links, q, a)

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
        size, rows, (own, bounds) = len(self.links), self.drives.rows, self.drives.limits
        rotor = self.drives.split(np.eye(self.drives.size)).rotor
        links, motions = self._link_limits(coefficients[:size], rows.T * (rotor @ coefficients[size:]) @ rows)
        planes = np.block([[links, (motions @ rows.T) ** 2 @ rotor], [np.zeros((len(own), size)), own]])
        return planes, np.r_[np.zeros(len(links)), bounds]

    def normals(self, motion: Any, torque: Matrix, weights: Matrix, origin: Vector) -> list[Normal]:
        """Each joint's normal equations, for the change of the coefficients from ``origin``."""
        normals = [Normal(np.zeros((len(origin), len(origin))), 0 * origin)] * self.joints
        for q, v, a, measured, weight in chunks(*motion, torque, weights):
            Y = self.regressor(q, v, a)
            Y *= weight[..., None]
            parts = map(Normal.of, Y.swapaxes(0, 1), (measured * weight - Y @ origin).T)
            normals = list(map(add, normals, parts))
        return normals

    def updated(
        self, position: Matrix, velocity: Matrix, acceleration: Matrix, torque: Matrix, keep: float = 1.0
    ) -> "Structured":
        """Recursive least squares. What is forgotten falls back on the first estimate, so nothing winds up.

        It starts as if just taught by the anchors. At rest, static friction takes any value: such examples
        are skipped, and cause no forgetting.
        """

        def taught(motion: Any, torque: Matrix, origin: Vector) -> Normal:
            weights = np.broadcast_to(1 / self.noise, torque.shape)
            return reduce(add, self.normals(motion, torque, weights, origin)) * EVIDENCE_PER_ROW

        examples, anchors = np.array([position, velocity, acceleration, torque]), np.hsplit(self.anchors, 3)
        used = np.any(np.abs(velocity) > self.drives.widths[0, : self.joints], axis=1)
        used &= np.isfinite(examples).all(axis=(0, 2))
        if not used.any():
            return replace(self)
        start, known = self.memory or (self.coefficients, taught(anchors, 0 * anchors[0], 0 * self.spread))
        known = known * keep ** used.mean() + taught(examples[:3, used], torque[used], start)
        coefficients = known.solve(self.spread).within(self.limits, start, 15)
        return replace(self, coefficients=coefficients, memory=(start, known))

    def _arrays(self) -> Arrays:
        own = {name: getattr(self, name) for name in ("coefficients", "spread", "noise", "anchors")}
        side = {"motor_side_load": np.array(self.drives.motor_side_load)}
        return own | side | {"drive_rows": self.drives.rows, "drive_widths": self.drives.widths}

    @staticmethod
    def _shared(stored: Stored, joints: int, links: int) -> dict[str, Any]:
        """This class's fields, for a kind with this many coefficients of the ``links``."""
        rows = stored.numbers("drive_rows", None, joints)
        widths = stored.numbers("drive_widths", None, len(rows), positive=True)
        anchors = stored.numbers("anchors", None, 3 * joints)
        if not (joints <= len(rows) <= 3 * joints and 0 < len(widths) <= 10 and len(anchors) <= MAX_ANCHORS):
            raise stored.refusal("it has too many or too few drives, friction steps or anchors")
        return {
            "drives": (drives := Drives(rows, widths, bool(stored.flags("motor_side_load")))),
            "coefficients": stored.numbers("coefficients", links + drives.size),
            "spread": stored.numbers("spread", links + drives.size, positive=True),
            "noise": stored.numbers("noise", joints, positive=True),
            "anchors": anchors,
        }
