"""A model of any mechanism that needs no URDF: the Euler-Lagrange equation of a series.

The potential V(q) and each entry of the inertia matrix M(q) are sums of terms

    f(q) = cos or sin(sum of k_i q_i over the revolute joints) * (product of x_i^k_i over the prismatic ones)

with whole numbers k, and x_i a slide's position in its range. For rigid links the sums are finite. Then

    torque = M qdd + dM/dt qd - 1/2 d(qd' M qd)/dq + dV/dq

is linear in the terms' coefficients, and conserves energy whatever they are. With u_i = i q_i for a
revolute joint and log x_i for a prismatic one, a term is the real part of exp(k . u) or of -i exp(k . u).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Arrays, Mask, Matrix, Vector
from robodyn_control.models.stored import Stored
from robodyn_control.models.structured import Structured

MAX_TERMS = 1200
"""A fit's cost grows with the cube of this."""
MAX_POWER = 2
"""Rigid links have no higher one."""
POTENTIAL = -1
"""In place of both indices of an entry of M."""

Integers = NDArray[np.int64]


@dataclass(eq=False)
class Lagrangian(Structured):
    """The series, and the drives.

    Attributes:
        terms: Each row is the entry (i, j) of M with i <= j, then 1 for a sine, then k.
        prismatic: Which joints slide.
        centre: Of each slide's range.
        half_range: Of each slide.
    """

    kind = "lagrangian"
    terms: Integers
    prismatic: Mask
    centre: Vector
    half_range: Vector

    def __post_init__(self) -> None:
        super().__post_init__()
        self._first, self._second, sine = self.terms[:, :3].T
        self._phase, self._slides = np.where(sine, -1j, 1), bool(self.prismatic.any())
        waves, wave_of = np.unique(self.terms[:, 3:], axis=0, return_inverse=True)
        self._waves, self._wave_of = waves.astype(complex), wave_of.ravel()

    def _exponentials(self, position: Matrix) -> tuple[Any, Any]:
        """exp(k . u) for each distinct k, and du/dq."""
        if not self._slides:
            return np.exp((1j * position).dot(self._waves.T)), 1j
        x = (position - self.centre) / self.half_range + 1e-30j
        u = np.where(self.prismatic, np.log(x), 1j * position)
        return np.exp(u.dot(self._waves.T)), np.where(self.prismatic, 1 / (x * self.half_range), 1j)

    def _entries(self) -> Mask:
        """(terms, joints, joints): where in M each term stands."""
        joint = np.arange(self.joints)
        upper = (self._first[:, None] == joint)[:, :, None] & (self._second[:, None] == joint)[:, None, :]
        return upper | upper.transpose(0, 2, 1)

    @cached_property
    def _by_wave(self) -> tuple[Any, Any]:
        """The complex coefficient of each distinct k in the potential, and in each entry of M."""
        weights = (self._wave_of == np.arange(len(self._waves))[:, None]) * self.links * self._phase
        inertia = np.tensordot(weights, self._entries(), 1).reshape(-1, self.joints)
        return weights @ (self._first == POTENTIAL), np.ascontiguousarray(inertia.T)

    def _link_torque(self, q: Vector, v: Vector, a: Vector) -> Vector:
        (z, slope), (potential, rows), waves = self._exponentials(q), self._by_wave, self._waves
        momentum = v.dot(rows).reshape(-1, len(q))
        change = z.dot(a.dot(rows).reshape(-1, len(q))) + (z * waves.dot(slope * v)).dot(momentum)
        return (change + slope * (z * (potential - momentum.dot(0.5 * v))).dot(waves)).real

    def link_regressor(self, q: Matrix, v: Matrix, a: Matrix) -> Matrix:
        # A row for each term, since picking rows is much quicker than picking columns.
        z, slope = self._exponentials(q)
        slope, v, a = np.broadcast_to(slope, q.shape).T, v.T.copy(), a.T.copy()
        i, j, wave = self._first, self._second, self._wave_of
        z = np.ascontiguousarray(z.T)
        part = wave + len(z) * self.terms[:, 2]

        def parts(values: Any) -> Matrix:
            """The cosine of each wave, and then the sine."""
            return np.vstack((values.real, values.imag))

        values, rates = parts(z), parts(z * (self._waves @ (slope * v)))
        energy = np.where(i == j, -0.5, -1.0)[:, None] * v[i] * v[j]
        energy[i == POTENTIAL] = 1.0
        columns = np.zeros((len(v), len(self.terms), len(q)))
        for joint, column in enumerate(columns):
            varies = np.flatnonzero(self.terms[:, 3 + joint])
            column[varies] = (
                parts(z * slope[joint])[part[varies]] * energy[varies] * self.terms[varies, 3 + joint, None]
            )
            inside = np.flatnonzero((i == joint) | (j == joint))
            other = (i + j - joint)[inside]
            column[inside] += values[part[inside]] * a[other] + rates[part[inside]] * v[other]
        return columns.transpose(2, 0, 1)

    def _link_limits(self, links: Vector, rotors: Matrix) -> tuple[Matrix, Matrix]:
        """No motion has a negative kinetic energy in the training poses."""
        z, entries = self._exponentials(self.anchors[:, : self.joints])[0], self._entries()
        terms = (z[:, self._wave_of] * self._phase).real
        inertia = np.tensordot(terms * links, entries, 1) + rotors
        scale = 1 / np.sqrt(np.abs(np.diagonal(inertia, axis1=1, axis2=2)).sum(axis=0) + 1e-12)
        softest = np.linalg.eigh(inertia * scale * scale[:, None])[1][:, :, 0] * scale
        return terms * np.tensordot(softest[:, :, None] * softest[:, None, :], entries.T, 2), softest

    def _arrays(self) -> Arrays:
        slides = {"prismatic": self.prismatic, "centre": self.centre, "half_range": self.half_range}
        return super()._arrays() | slides | {"terms": self.terms.astype(np.int8)}

    @classmethod
    def _restore(cls, joint_names: list[str], stored: Stored) -> "Lagrangian":
        joints = len(joint_names)
        terms, prismatic = stored.integers("terms", None, 3 + joints), stored.flags("prismatic", joints)
        first, second, powers = terms[:, 0], terms[:, 1], terms[:, 3:]
        entries = ((first >= 0) & (first <= second) & (second < joints)) | (terms[:, :2] == POTENTIAL).all(1)
        if not 0 < len(terms) <= MAX_TERMS or not (entries & np.isin(terms[:, 2], (0, 1))).all():
            raise stored.refusal(f"it must have 1 to {MAX_TERMS} terms, each of the potential or the inertia")
        if np.any((powers > MAX_POWER) | (powers < np.where(prismatic, 0, -MAX_POWER))):
            raise stored.refusal(f"a term's power is past {MAX_POWER}, or negative for a prismatic joint")
        series = cls._shared(stored, joints, len(terms))
        series["centre"] = stored.numbers("centre", joints)
        series["half_range"] = stored.numbers("half_range", joints, positive=True)
        return cls(joint_names, terms=terms, prismatic=prismatic, **series)
