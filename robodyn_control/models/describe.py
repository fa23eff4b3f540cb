"""From a ``rigid`` model to the inertias and friction of a description.

Torque reveals only some combinations of the links' parameters. Of all the possible bodies that give the
model's torque on its own motion, this takes those nearest to the description, with extra mass at the tip.
"""

import numpy as np
import pinocchio as pin
from scipy.linalg import block_diag

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import ModelError
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.models.base import Model
from robodyn_control.models.residual import Residual
from robodyn_control.models.rigid import Rigid
from robodyn_control.robot import Robot
from robodyn_control.robot.export import Identified
from robodyn_control.robot.inertia import (
    LINK_PARAMETERS,
    nearest_possible,
    scaled,
    solid,
    tightest_constraint,
)
from robodyn_control.robot.loading import listing
from robodyn_control.robot.masses import arm_size
from robodyn_control.robot.uncertainty import links_uncertainty, moving_mass, payload_uncertainty

STATES = 300
"""Random ones, for a model that keeps no motion of its own."""
TOLERANCE = 0.01
"""As a share of a joint's usual torque: less than any model's own error."""
OTHER_ARM = 0.25
"""A description that stays further than this share from the model's torque has other kinematics."""
KEPT_SHARE, LEAST_SHARE = 0.02, 1e-4
"""A moving link keeps this share of its described body, and a small ball with this share of the arm's mass.
Simulators refuse one with no mass."""


def describe(model: Model, robot: Robot, notes: list[str]) -> Identified:
    """Express a model in the links and joints of a description.

    Args:
        model: Of the kind ``rigid``, or a ``residual`` on one.
        robot: The description, with the model's joints.
        notes: Gets what the model has, and a description has no place for.

    Returns:
        Possible bodies for all the links, and each joint's rotor and friction.

    Raises:
        ModelError: The model is of another kind, is not fit to deploy, or is of another arm.
    """
    model.require_deployable()
    rigid = model.base if isinstance(model, Residual) else model
    if not isinstance(rigid, Rigid):
        raise ModelError(
            f"only a rigid model has links to write, and this model is {rigid.kind}: train with"
            " --model rigid --robot ROBOT"
        )
    if model.joint_names != robot.joint_names:
        raise ModelError(
            f"the model is for {', '.join(model.joint_names)}, not {', '.join(robot.joint_names)}"
        )
    motion = _motion(rigid, robot)
    inertias = _inertias(rigid, robot, motion)
    friction = rigid.plain_friction(motion[1], rigid.gear_load(*motion))
    viscous, coulomb = friction if rigid.includes_friction else (None, None)
    notes += _left_out(rigid) + ["the residual's network is left out"] * (model is not rigid)
    return Identified(inertias, np.maximum(np.diagonal(rigid.drive_torque.inertia), 0), viscous, coulomb)


def _motion(model: Rigid, robot: Robot) -> list[Matrix]:
    if len(model.estimate.anchors):
        return np.hsplit(model.estimate.anchors, 3)
    velocity, acceleration = np.random.default_rng(0).uniform(-0.5, 0.5, (2, STATES, robot.joints))
    return [
        robot.random_positions(STATES),
        velocity * robot.velocity_limit,
        acceleration * robot.acceleration_limit,
    ]


def _inertias(model: Rigid, robot: Robot, motion: list[Matrix]) -> dict[str, pin.Inertia]:
    """Of the links that one joint moves, the heaviest takes the change. The others stay, if they can."""
    body, torque = robot.dynamics(), model.links_torque(*motion)
    if not model.includes_gravity:
        torque = torque + [body.gravity(q) for q in motion[0]]
    inertias = dict(robot.inertias)
    frames = [frame for frame in body.model.frames if frame.type == pin.FrameType.BODY]
    groups = [
        sorted((f for f in frames if f.parentJoint == joint), key=lambda f: -inertias[f.name].mass)
        for joint in range(1, body.model.njoints)
    ]
    placed = [[f.placement.act(inertias[f.name]).toDynamicParameters() for f in group] for group in groups]
    main, rest = np.concatenate([g[0] for g in placed]), block_diag(*(sum(g[1:], 0 * g[0]) for g in placed)).T

    mass = moving_mass(robot, torque)
    ball = pin.Inertia.FromSphere(LEAST_SHARE * mass, 0.01 * arm_size(robot.model)).toDynamicParameters()
    floor = KEPT_SHARE * main + np.tile(ball, len(groups)) * np.repeat(
        main[::LINK_PARAMETERS] <= 0, LINK_PARAMETERS
    )
    # Each parameter varies alone, so that one which no torque depends on does not move with another.
    root = np.diag(np.linalg.norm(links_uncertainty(robot, mass), axis=1))
    tip, to_link = body.tip_columns()
    root = np.hstack((root, np.eye(len(root))[:, tip] @ to_link * payload_uncertainty(robot, mass)))
    usual = np.sqrt(np.mean(torque**2, axis=0))
    usual = np.maximum(usual, 0.01 * usual.max() + 1e-12)
    regressor = (body.regressors(*motion) / (TOLERANCE * usual[:, None])).reshape(-1, len(main))
    target = (torque / (TOLERANCE * usual)).ravel() - regressor @ (main + rest.sum(axis=1))

    def fit(freedom: float) -> tuple[float, Vector, Vector]:
        """The error, the main links, and a factor on the others, whose prior deviation is ``freedom``."""
        columns, joints = regressor @ np.hstack((root, freedom * rest)), len(groups)

        def limits(change: Vector) -> tuple[Matrix, Vector]:
            links = (main - floor + root @ change[:-joints]).reshape(joints, -1)
            planes = block_diag(*map(tightest_constraint, links))
            return block_diag(planes @ root, freedom * np.eye(joints)), np.r_[
                planes @ (floor - main), np.full(joints, KEPT_SHARE - 1)
            ]

        change = Normal.of(columns, target).solve(np.ones(columns.shape[1])).within(limits, rounds=200)
        links = floor + nearest_possible(main - floor + root @ change[:-joints])
        factors = np.maximum(1 + freedom * change[-joints:], KEPT_SHARE)
        error = regressor @ (links - main + rest @ (factors - 1)) - target
        return TOLERANCE * float(np.sqrt(np.mean(error**2))), links, factors

    error, links, factors = fit(0.0)
    if error > TOLERANCE and (lighter := fit(0.5))[0] < error / 2:
        error, links, factors = lighter
    if error > OTHER_ARM:
        raise ModelError(
            f"no masses give {robot.name} the model's torque: is it the robot that it was learnt with?"
        )
    for (heaviest, *others), link, factor in zip(
        groups, links.reshape(len(groups), -1), factors, strict=True
    ):
        inertias[heaviest.name] = solid(heaviest.placement.actInv(pin.Inertia.FromDynamicParameters(link)))
        inertias |= {frame.name: scaled(inertias[frame.name], factor) for frame in others}
    return inertias


def _left_out(model: Rigid) -> list[str]:
    own, names = model.parameters(), np.array(model.joint_names)
    notes = [f"neither format has torque offsets, which are left out: {listing(own.offset.round(6) + 0.0)}"]
    if model.includes_friction:
        notes.append(
            "neither format has Stribeck friction, or friction that grows with the load"
            f" ({listing(own.load_friction.round(3) + 0.0)} of it): Coulomb and viscous friction stand in"
        )
    else:
        notes.append("the model has no friction, so the description's stays")
    for row in model.drives.rows[model.joints :]:
        notes.append(f"the motor that turns with {' and '.join(names[row != 0])} is shared out between them")
    if not model.includes_gravity:
        notes.append(
            "the arm held its own weight, so the links weigh what is described, plus any unknown load"
        )
    return notes
