"""A model of any mechanism that needs no URDF: the Euler-Lagrange equation of a series.

The potential V(q) and each entry of the inertia matrix M(q) are sums of terms

    f(q) = cos or sin(sum of k_i q_i over the revolute joints) * (product of x_i^k_i over the prismatic ones)

with whole numbers k, and x_i a slide's position in its range. For rigid links the sums are finite. Then

    torque = M qdd + dM/dt qd - 1/2 d(qd' M qd)/dq + dV/dq

is linear in the terms' coefficients, and conserves energy whatever they are. With u_i = i q_i for a
revolute joint and log x_i for a prismatic one, a term is the real part of exp(k . u) or of -i exp(k . u).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Arrays, Mask, Matrix, Vector
from robodyn_control.models.stored import Stored
from robodyn_control.models.structured import Links, Structured

MAX_TERMS = 3000
MAX_POWER = 4
POTENTIAL = -1
"""In place of both indices of an entry of M."""

Integers = NDArray[np.int64]


class Series(Links):
    """Each row of ``terms`` is the entry (i, j) of M with i <= j, then 1 for a sine, then k."""

    def __init__(self, terms: Integers, prismatic: Mask, centre: Vector, half_range: Vector) -> None:
        self.terms, self.prismatic, self.centre, self.half_range = terms, prismatic, centre, half_range
        self.size = len(terms)
        self._first, self._second, sine = terms[:, :3].T
        self._phase = np.where(sine, -1j, 1)
        waves, wave_of = np.unique(terms[:, 3:], axis=0, return_inverse=True)
        self._waves, self._wave_of = waves.astype(complex), wave_of.ravel()
        self._slides = bool(prismatic.any())

    def with_terms(self, terms: Integers) -> "Series":
        return Series(terms, self.prismatic, self.centre, self.half_range)

    def _exponentials(self, position: Matrix) -> tuple[Any, Any]:
        """exp(k . u) for each distinct k, and du/dq."""
        if not self._slides:
            return np.exp((1j * position).dot(self._waves.T)), 1j
        x = (position - self.centre) / self.half_range + 1e-30j
        u = np.where(self.prismatic, np.log(x), 1j * position)
        return np.exp(u.dot(self._waves.T)), np.where(self.prismatic, 1 / (x * self.half_range), 1j)

    def _entries(self) -> Mask:
        """(terms, joints, joints): where in M each term stands."""
        joint = np.arange(len(self.prismatic))
        upper = (self._first[:, None] == joint)[:, :, None] & (self._second[:, None] == joint)[:, None, :]
        return upper | upper.transpose(0, 2, 1)

    def bind(self, coefficients: Vector) -> Callable[[Vector, Vector, Vector], Vector]:
        joints, waves = len(self.prismatic), self._waves
        weights = (self._wave_of == np.arange(len(waves))[:, None]) * coefficients * self._phase
        potential = weights @ (self._first == POTENTIAL)
        rows = np.ascontiguousarray(np.tensordot(weights, self._entries(), 1).reshape(-1, joints).T)

        def torque(q: Vector, v: Vector, a: Vector) -> Vector:
            z, slope = self._exponentials(q)
            momentum = v.dot(rows).reshape(-1, joints)
            change = z.dot(a.dot(rows).reshape(-1, joints)) + (z * waves.dot(slope * v)).dot(momentum)
            return (change + slope * (z * (potential - momentum.dot(0.5 * v))).dot(waves)).real

        return torque

    def regressor(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        # A row for each term, since picking rows is much quicker than picking columns.
        z, slope = self._exponentials(position)
        slope, v, a = np.broadcast_to(slope, position.shape).T, velocity.T.copy(), acceleration.T.copy()
        i, j, wave = self._first, self._second, self._wave_of
        z = np.ascontiguousarray(z.T)
        part = wave + len(z) * self.terms[:, 2]

        def parts(values: Any) -> Matrix:
            """The cosine of each wave, and then the sine."""
            return np.vstack((values.real, values.imag))

        values, rates = parts(z), parts(z * (self._waves @ (slope * v)))
        energy = np.where(i == j, -0.5, -1.0)[:, None] * v[i] * v[j]
        energy[i == POTENTIAL] = 1.0
        columns = np.zeros((len(v), self.size, len(position)))
        for joint, column in enumerate(columns):
            varies = np.flatnonzero(self.terms[:, 3 + joint])
            column[varies] = (
                parts(z * slope[joint])[part[varies]] * energy[varies] * self.terms[varies, 3 + joint, None]
            )
            inside = np.flatnonzero((i == joint) | (j == joint))
            other = (i + j - joint)[inside]
            column[inside] += values[part[inside]] * a[other] + rates[part[inside]] * v[other]
        return columns.transpose(2, 0, 1)

    def limits(self, coefficients: Vector, rotors: Matrix, poses: Matrix) -> tuple[Matrix, Matrix]:
        """No motion has a negative kinetic energy in the training poses."""
        terms, entries = (self._exponentials(poses)[0][:, self._wave_of] * self._phase).real, self._entries()
        inertia = np.tensordot(terms * coefficients, entries, 1) + rotors
        scale = 1 / np.sqrt(np.abs(np.diagonal(inertia, axis1=1, axis2=2)).sum(axis=0) + 1e-12)
        softest = np.linalg.eigh(inertia * scale * scale[:, None])[1][:, :, 0] * scale
        return terms * np.tensordot(softest[:, :, None] * softest[:, None, :], entries.T, 2), softest

    def arrays(self) -> Arrays:
        slides = {"prismatic": self.prismatic, "centre": self.centre, "half_range": self.half_range}
        return slides | {"terms": self.terms.astype(np.int8)}

    @classmethod
    def restore(cls, joints: int, stored: Stored) -> "Series":
        terms, prismatic = stored.integers("terms", None, 3 + joints), stored.flags("prismatic", joints)
        first, second, powers = terms[:, 0], terms[:, 1], terms[:, 3:]
        entries = (
            (first <= second)
            & (second < joints)
            & ((first >= 0) | ((first == POTENTIAL) & (second == POTENTIAL)))
        )
        if not 0 < len(terms) <= MAX_TERMS or not (entries & np.isin(terms[:, 2], (0, 1))).all():
            raise stored.refusal(f"it must have 1 to {MAX_TERMS} terms, each of the potential or the inertia")
        if np.any((powers > MAX_POWER) | (powers < np.where(prismatic, 0, -MAX_POWER))):
            raise stored.refusal(f"a term's power is past {MAX_POWER}, or negative for a prismatic joint")
        half_range = stored.numbers("half_range", joints, positive=True)
        return cls(terms, prismatic, stored.numbers("centre", joints), half_range)


class Lagrangian(Structured):
    """The series, and the drives."""

    kind = "lagrangian"
    links_type = Series
