"""What motors and gears add to the torque of the links: rotor inertia, friction and an offset."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.robot.regressor import STRIBECK_SPEEDS

SLIDING_SPEED = 0.005
"""Rad/s. A model takes tanh(qd / this) for sgn(qd): a sharper step would flip with noise at rest."""
BEND_SHARE, LEAST_BEND = 0.5, 0.2
"""A gear's viscous friction bends over at about this share of its usual speed, and above this many rad/s."""
MOST_LOAD_FRICTION = 0.5
"""As a share of the load. A gear that loses more is self-locking."""


@dataclass(frozen=True)
class DriveCoefficients:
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
        self.rows = rows
        self.widths = widths
        self.motor_side_load = motor_side_load
        self.count, self.joints = rows.shape
        self.size = 2 * self.joints + (2 + len(widths)) * self.count
        self.sharpness = (rows / widths[:, :, None]).reshape(-1, self.joints).T

    @classmethod
    def at_speed(cls, rows: Matrix, speed: Vector) -> "Drives":
        """For joints that usually turn at ``speed``."""
        bend = np.maximum(BEND_SHARE * np.sqrt(rows**2 @ speed**2), LEAST_BEND)
        return cls(rows, np.vstack((np.outer([SLIDING_SPEED, *STRIBECK_SPEEDS], np.ones(len(rows))), bend)))

    def split(self, coefficients: Vector) -> DriveCoefficients:
        """Along the first axis."""
        offset, share = np.split(coefficients[: 2 * self.joints], 2)
        rest = coefficients[2 * self.joints :].reshape(-1, self.count, *coefficients.shape[1:])
        return DriveCoefficients(offset, share, rest[0], rest[1], rest[2:])

    def regressor(self, velocity: Matrix, acceleration: Matrix, load: Matrix) -> Matrix:
        """Of shape (N, joints, size)."""
        steps = np.tanh(velocity @ self.sharpness)
        own = np.hstack((np.ones_like(load), np.abs(load) * steps[:, : self.joints]))
        shared = np.hstack((acceleration @ self.rows.T, velocity @ self.rows.T, steps))
        reach = np.hstack([np.eye(self.joints)] * 2 + [self.rows.T] * (2 + len(self.widths)))
        return np.hstack((own, shared))[:, None, :] * reach

    def spread(self, torque: Vector, speed: Vector, acceleration: Vector) -> Vector:
        """A prior's standard deviations, from the usual size of each joint's signals."""
        used = self.rows != 0
        size = np.where(used, torque / np.where(used, np.abs(self.rows), 1), np.inf).min(axis=1)
        rotor, viscous = (size / np.sqrt(self.rows**2 @ signal**2) for signal in (acceleration, speed))
        steps = np.outer([0.5] + [0.15] * (len(self.widths) - 1), size).ravel()
        return np.concatenate((0.3 * torque, np.full(self.joints, 0.05), 0.5 * rotor, 0.5 * viscous, steps))

    @cached_property
    def rotor_columns(self) -> Matrix:
        """The matrix that picks the rotor inertias out of the coefficients."""
        return self.split(np.eye(self.size)).rotor

    @cached_property
    def limits(self) -> tuple[Matrix, Vector]:
        """C and d of C coefficients >= d: no rotor is negative, and friction never drives."""
        unit = self.split(np.eye(self.size))
        speeds = np.geomspace(0.3 * self.widths[0], 9 * self.widths[-1], 7)
        friction = [
            unit.viscous * speed[:, None] + np.sum(unit.coulomb * np.tanh(speed / self.widths)[..., None], 0)
            for speed in speeds
        ]
        rows = np.vstack([-unit.load_share, unit.load_share, unit.rotor, unit.viscous, *friction])
        return rows, np.where(np.arange(len(rows)) < self.joints, -MOST_LOAD_FRICTION, 0.0)


class DriveTorque:
    """The equations of ``Drives`` with their coefficients folded in. They take one sample or (N, joints)."""

    def __init__(self, drives: Drives, coefficients: Vector) -> None:
        self.values = values = drives.split(coefficients)
        rows = drives.rows
        self.inertia = rows.T * values.rotor @ rows
        self._viscous = rows.T * values.viscous @ rows
        self._coulomb = (values.coulomb[:, :, None] * rows).reshape(-1, drives.joints)
        self._sharpness = drives.sharpness

    def load(self, links: Matrix, acceleration: Matrix) -> Matrix:
        """The links' torque, with the rotors' and the offset."""
        return links + self.values.offset + acceleration.dot(self.inertia)

    def friction(self, load: Matrix, velocity: Matrix) -> Matrix:
        """The friction of gears that carry ``load``."""
        steps = np.tanh(velocity.dot(self._sharpness))
        loss = self.values.load_share * np.abs(load) * steps[..., : len(self.inertia)]
        return velocity.dot(self._viscous) + steps.dot(self._coulomb) + loss
