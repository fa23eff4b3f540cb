"""Which inertial parameters a real body can have.

A link's ten parameters are in Pinocchio's order: m, m c_x, m c_y, m c_z, then I_xx, I_xy, I_yy, I_xz,
I_yz, I_zz about the joint's origin. They are possible exactly when the 4 x 4 pseudo-inertia, the mass
integral of [r, 1][r, 1]', has no negative eigenvalue. That matrix is linear in the parameters.
"""

import numpy as np
import pinocchio as pin
from scipy.linalg import block_diag
from scipy.linalg.lapack import dsyev

from robodyn_control.arrays import Matrix, Vector

LENGTH_POWERS = np.array([0, 1, 1, 1, 2, 2, 2, 2, 2, 2])
"""Each parameter is a mass times a length to this power."""
LINK_PARAMETERS = len(LENGTH_POWERS)
WEIGHT_PARAMETERS = 4
"""The mass and the first moment: all that a body's weight depends on."""
GRAVITY = float(np.linalg.norm(pin.Model().gravity.linear))
"""9.81 m/s^2, as in every model."""


def _pseudo_inertia(parameters: Vector) -> Matrix:
    m, x, y, z, xx, xy, yy, xz, yz, zz = parameters
    inertia = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    moment = np.array([[x, y, z]])
    return np.block([[np.trace(inertia) / 2 * np.eye(3) - inertia, moment.T], [moment, m]])


_BASIS = np.array([_pseudo_inertia(unit).ravel() for unit in np.eye(LINK_PARAMETERS)])
_INVERSE = np.linalg.pinv(_BASIS)


def pseudo_inertia(parameters: Vector) -> Matrix:
    """The (links, 4, 4) pseudo-inertias of one link's parameters or of several."""
    return (parameters.reshape(-1, LINK_PARAMETERS) @ _BASIS).reshape(-1, 4, 4)


def tightest_constraint(parameters: Vector) -> Vector:
    """The ten numbers c with c . p >= 0 for every possible body, that this link comes nearest to breaking."""
    direction = dsyev(parameters.dot(_BASIS).reshape(4, 4))[1][:, 0]
    return _BASIS.dot((direction[:, None] * direction).ravel())


def tightest_constraints(parameters: Vector) -> Matrix:
    """``tightest_constraint`` of each of several links, as rows over all their parameters."""
    return block_diag(*map(tightest_constraint, parameters.reshape(-1, LINK_PARAMETERS)))


def nearest_possible(parameters: Vector) -> Vector:
    """The parameters of one link or of several, with negative eigenvalues of each pseudo-inertia removed."""
    values, vectors = np.linalg.eigh(pseudo_inertia(parameters))
    clipped = (vectors * np.maximum(values, 0)[:, None, :]) @ vectors.transpose(0, 2, 1)
    return (clipped.reshape(-1, 16) @ _INVERSE).ravel()


def moved(parameters: Matrix, placement: pin.SE3) -> Matrix:
    """Parameters that are given in a frame at ``placement``, in the frame that holds it."""
    pseudo = placement.homogeneous @ pseudo_inertia(parameters) @ placement.homogeneous.T
    return (pseudo.reshape(-1, 16) @ _INVERSE).reshape(parameters.shape)


def body_of(mass: float, centre: Vector, inertia: Matrix) -> pin.Inertia:
    """With ``inertia`` about its centre. Unlike Pinocchio's constructor, this takes an impossible one."""
    body = pin.Inertia(mass, centre, np.eye(3))
    body.inertia = (inertia + inertia.T) / 2
    return body


def scaled(body: pin.Inertia, factor: float) -> pin.Inertia:
    """The same shape, ``factor`` times as dense."""
    return body_of(factor * body.mass, body.lever, factor * body.inertia)


def is_possible(body: pin.Inertia) -> bool:
    """Whether its principal moments meet the triangle inequality, to the six digits that files have."""
    least, middle, most = np.linalg.eigvalsh(body.inertia)
    return bool(body.mass >= 0 and least + middle >= most * (1 - 1e-6))


def solid(body: pin.Inertia) -> pin.Inertia:
    """The same mass and centre, with the nearest inertia that a body can have, rounding or not."""
    values, axes = np.linalg.eigh(np.trace(body.inertia) / 2 * np.eye(3) - body.inertia)
    second = axes * np.maximum(values, 1e-5 * np.abs(values).max() + 1e-12) @ axes.T
    return body_of(max(body.mass, 0.0), body.lever, np.trace(second) * np.eye(3) - second)
