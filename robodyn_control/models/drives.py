"""The joint model: what motors and gears add to the torque of the links."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.robot.regressor import STRIBECK_SPEEDS

SLIDING_SPEED = 0.005
"""Rad/s. A model takes tanh(qd / this) for sgn(qd): a sharper step would flip with noise at rest."""
BEND_SHARE = 0.5
"""A gear's viscous friction bends over at about this share of its usual speed, past the Stribeck curve."""
MOST_LOAD_FRICTION = 0.5
"""As a share of the load. A gear that loses more is self-locking."""


class Sizes(NamedTuple):
    """The usual size of each joint's signals, which a prior is scaled by."""

    torque: Vector
    speed: Vector
    acceleration: Vector


class DriveCoefficients(NamedTuple):
    """Views into one vector of coefficients. The first two have an entry for each joint."""

    offset: Vector
    load_share: Vector
    rotor: Vector
    viscous: Vector
    coulomb: Matrix
    """(steps, drives)."""


class Drives:
    """Drive d turns at s = rows[d] . qd, and acts on the joints through the same row:

        torque = links + offset + rows' (rotor ds/dt + viscous s + sum_k coulomb_k tanh(s / widths_k))
                 + load_share |load| tanh(qd / widths_1)

    The first step is the sign of the sliding, and the next two, with negative coefficients, are the Stribeck
    curve. The last term is the loss in a gear, which grows with the load that it passes to the links.

    Args:
        rows: (drives, joints). The first are the joints themselves. Any more are motors that turn with
            several joints, as in a coupled wrist.
        widths: (steps, drives), in rad/s.
        motor_side_load: Whether the load also counts the rotors and the offset, as in the oldest files.
    """

    def __init__(self, rows: Matrix, widths: Matrix, motor_side_load: bool = False) -> None:
        self.rows, self.widths, self.motor_side_load = rows, widths, motor_side_load
        self.count, self.joints = rows.shape
        self.reach = np.hstack([np.eye(self.joints)] * 2 + [rows.T] * (2 + len(widths)))
        """(joints, size): how each coefficient's term acts on the joints."""
        self.size = self.reach.shape[1]
        self._sharpness = (rows / widths[:, :, None]).reshape(-1, self.joints).T

    @classmethod
    def at_speed(cls, speed: Vector, couplings: Sequence[Vector] = ()) -> "Drives":
        """For joints that usually turn at ``speed``, and the further rows ``couplings``."""
        rows = np.array([*np.eye(len(speed)), *couplings])
        bend = STRIBECK_SPEEDS[-1] + BEND_SHARE * np.sqrt(rows**2 @ speed**2)
        return cls(rows, np.array(np.broadcast_arrays(SLIDING_SPEED, *STRIBECK_SPEEDS, bend)))

    def split(self, coefficients: Vector) -> DriveCoefficients:
        """Along the first axis."""
        offset, share = coefficients[: self.joints], coefficients[self.joints : 2 * self.joints]
        rest = coefficients[2 * self.joints :].reshape(-1, self.count, *coefficients.shape[1:])
        return DriveCoefficients(offset, share, rest[0], rest[1], rest[2:])

    def terms(self, velocity: Matrix, acceleration: Matrix, load: Matrix) -> Matrix:
        """What each coefficient multiplies, for one sample or for (N, joints) arrays."""
        steps = np.tanh(velocity.dot(self._sharpness))
        loss = np.abs(load) * steps[..., : self.joints]
        terms = np.ones(load.shape), loss, acceleration.dot(self.rows.T), velocity.dot(self.rows.T), steps
        return np.concatenate(terms, axis=-1)

    def regressor(self, velocity: Matrix, acceleration: Matrix, load: Matrix) -> Matrix:
        """Of shape (N, joints, size)."""
        return self.terms(velocity, acceleration, load)[:, None, :] * self.reach

    def spread(self, usual: Sizes) -> Vector:
        """A prior's standard deviations."""
        used, (torque, speed, acceleration) = self.rows != 0, usual
        size = np.where(used, torque / np.where(used, np.abs(self.rows), 1), np.inf).min(axis=1)
        rotor, viscous = (size / np.sqrt(self.rows**2 @ signal**2) for signal in (acceleration, speed))
        steps = np.outer([0.5] + [0.15] * (len(self.widths) - 1), size).ravel()
        return np.concatenate((0.3 * torque, np.full(self.joints, 0.05), 0.5 * rotor, 0.5 * viscous, steps))

    @cached_property
    def limits(self) -> tuple[Matrix, Vector]:
        """C and d of C coefficients >= d: no rotor is negative, and friction never drives."""
        unit = self.split(np.eye(self.size))
        speeds = np.geomspace(0.3 * self.widths[0], 9 * self.widths[-1], 7)
        dry = np.einsum("skd,kdc->sdc", np.tanh(speeds[:, None] / self.widths), unit.coulomb)
        friction = unit.viscous * speeds[..., None] + dry
        rows = np.vstack([-unit.load_share, unit.load_share, unit.rotor, unit.viscous, *friction])
        return rows, np.where(np.arange(len(rows)) < self.joints, -MOST_LOAD_FRICTION, 0.0)
