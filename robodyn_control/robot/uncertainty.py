"""How far a published description is from the true arm, and what payload the arm may carry."""

import numpy as np
from scipy.linalg import block_diag

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.robot.description import Robot
from robodyn_control.robot.inertia import GRAVITY, LENGTH_POWERS, LINK_PARAMETERS
from robodyn_control.robot.masses import arm_size

MASS_ERROR = 0.15
"""How far a published link's mass is off, and again all of them together, as a standard deviation."""
CENTRE_ERROR = 0.08
"""Likewise its centre of mass, as a share of the link's length."""
PAYLOAD_SHARE = 0.3
"""A payload's standard deviation, as a share of the moving mass. Arms carry 0.1 to 0.5 of it."""
PAYLOAD_REACH = 0.15
"""How far its centre lies from the tip, as a share of the arm's size."""


def moving_mass(robot: Robot, torque: Matrix) -> float:
    """The description's, in kg. If it has no masses, as much as the joints seem to hold with ``torque``."""
    if not robot.massless_links:
        return float(robot.dynamics().parameters[::LINK_PARAMETERS].sum())
    lever = np.where(robot.prismatic, 1, 0.3 * arm_size(robot.model))
    return float(np.max(np.abs(torque).max(axis=0) / GRAVITY / lever))


def links_uncertainty(robot: Robot, mass: float) -> Matrix:
    """R, with R R' the covariance of the links' parameters about the description's. ``mass`` is the arm's."""
    body = robot.dynamics()
    links = body.parameters.reshape(-1, LINK_PARAMETERS)
    steps = np.linalg.norm(np.diff(body.skeleton(robot.home), axis=0), axis=1)[1:]
    length = np.maximum(steps, 0.15 * arm_size(robot.model))[:, None]
    known = links[:, :1] * length**LENGTH_POWERS * CENTRE_ERROR * (LENGTH_POWERS > 0)
    unknown = mass * (1 if robot.massless_links else 0.02) * (length / 2) ** LENGTH_POWERS
    spread = np.where(links[:, :1] > 0, known + 1e-4 * unknown, unknown).ravel()
    scales = MASS_ERROR * np.vstack((body.parameters, block_diag(*links)))
    return np.linalg.cholesky(scales.T @ scales + np.diag(spread**2))


def payload_uncertainty(robot: Robot, mass: float) -> Vector:
    """The standard deviations of a payload's ten parameters in the tip's frame. ``mass`` is the arm's."""
    return PAYLOAD_SHARE * mass * (PAYLOAD_REACH * arm_size(robot.model)) ** LENGTH_POWERS


def at_tip(robot: Robot) -> Matrix:
    """The matrix from a body's ten parameters in the tip's frame to those of all the links."""
    tip, to_link = robot.dynamics().tip_columns()
    return np.eye(LINK_PARAMETERS * robot.model.nv)[:, tip] @ to_link


def random_motion(robot: Robot, count: int) -> list[Matrix]:
    """Positions, velocities and accelerations that stand for any motion: at up to half the limits."""
    velocity, acceleration = np.random.default_rng(1).uniform(-0.5, 0.5, (2, count, robot.joints))
    return [
        robot.random_positions(count),
        velocity * robot.velocity_limit,
        acceleration * robot.acceleration_limit,
    ]
