"""From a ``rigid`` model to the inertias and friction of a description.

Torque reveals only some combinations of the links' parameters. Of all the possible bodies that give the
model's torque on its own motion, this takes those nearest to the description, with extra mass at the tip.
"""

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import ModelError
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.learning.offline.regression import LEAST_ERROR, USUAL_ERROR
from robodyn_control.models.base import Model
from robodyn_control.models.coverage import ANCHORS
from robodyn_control.models.residual import base_of
from robodyn_control.models.rigid import Rigid
from robodyn_control.robot import Robot
from robodyn_control.robot.export import Identified
from robodyn_control.robot.inertia import (
    LINK_PARAMETERS,
    nearest_possible,
    scaled,
    solid,
    tightest_constraints,
)
from robodyn_control.robot.loading import listing
from robodyn_control.robot.masses import ball
from robodyn_control.robot.uncertainty import (
    at_tip,
    links_uncertainty,
    moving_mass,
    payload_uncertainty,
    random_motion,
)

KEPT_SHARE = 0.02
"""A moving link keeps this share of its described body, or a small ball, or simulators would refuse it."""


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
    rigid = base_of(model)
    if not isinstance(rigid, Rigid):
        raise ModelError(
            f"only a rigid model has links to write, and this model is {rigid.kind}: train with"
            " --model rigid --robot ROBOT"
        )
    if model.joint_names != robot.joint_names:
        raise ModelError(
            f"the model is for {', '.join(model.joint_names)}, not {', '.join(robot.joint_names)}"
        )
    motion = np.hsplit(rigid.anchors, 3) if len(rigid.anchors) else random_motion(robot, ANCHORS)
    torque, load = rigid.loads(*motion)
    inertias = _inertias(robot, motion, torque, rigid.includes_gravity)
    viscous, coulomb = rigid.plain_friction(motion[1], load) if rigid.includes_friction else (None, None)
    notes += _left_out(rigid) + ["the residual's network is left out"] * (model is not rigid)
    return Identified(inertias, np.maximum(np.diagonal(rigid.rotors), 0), viscous, coulomb)


def _inertias(robot: Robot, motion: list[Matrix], torque: Matrix, gravity: bool) -> dict[str, pin.Inertia]:
    """All that one joint moves is fitted as one body. Its heaviest link takes the change, if it can."""
    body = robot.dynamics()
    if not gravity:
        torque = torque + [body.gravity(q) for q in motion[0]]
    mass, described = moving_mass(robot, torque), body.parameters
    least = ball(robot.model, KEPT_SHARE**2 * mass).toDynamicParameters()
    floor = KEPT_SHARE * described + np.outer(described[::LINK_PARAMETERS] <= 0, least).ravel()
    # Each parameter varies alone, so that one which no torque depends on does not move with another.
    root = np.diag(np.linalg.norm(links_uncertainty(robot, mass), axis=1))
    root = np.hstack((root, at_tip(robot) * payload_uncertainty(robot, mass)))
    usual = np.sqrt(np.mean(torque**2, axis=0))
    usual = np.maximum(usual, LEAST_ERROR * usual.max() + 1e-12)
    regressor, torque = body.regressors(*motion) / usual[:, None], torque / usual

    def limits(change: Vector) -> tuple[Matrix, Vector]:
        planes = tightest_constraints(described + root @ change - floor)
        return planes @ root, planes @ (floor - described)

    normal = Normal.of(regressor @ root, torque - regressor @ described) * LEAST_ERROR**-2
    change = normal.solve(np.ones(root.shape[1])).within(limits, rounds=200)
    fitted = floor + nearest_possible(described + root @ change - floor)
    if np.sqrt(np.mean((regressor @ fitted - torque) ** 2)) > 2 * USUAL_ERROR:
        raise ModelError(
            f"no masses give {robot.name} the model's torque: is it the robot that it was learnt with?"
        )
    inertias = dict(robot.inertias)
    for joint, whole in enumerate(fitted.reshape(-1, LINK_PARAMETERS), 1):
        frames = (f for f in body.model.frames if f.type == pin.FrameType.BODY and f.parentJoint == joint)
        heaviest, *others = sorted(frames, key=lambda frame: -inertias[frame.name].mass)
        rest = sum(frame.placement.act(inertias[frame.name]).toDynamicParameters() for frame in others)
        for factor in np.geomspace(1, KEPT_SHARE, 20):
            own = whole - factor * rest
            if own[0] > 0 and np.allclose(nearest_possible(own), own, atol=1e-6 * whole[0]):
                break
        inertias[heaviest.name] = solid(heaviest.placement.actInv(pin.Inertia.FromDynamicParameters(own)))
        inertias |= {frame.name: scaled(inertias[frame.name], factor) for frame in others}
    return inertias


def _left_out(model: Rigid) -> list[str]:
    own, names = model.drive, np.array(model.joint_names)
    notes = [f"neither format has torque offsets, which are left out: {listing(own.offset.round(6) + 0.0)}"]
    if model.includes_friction:
        notes.append(
            "neither format has Stribeck friction, or friction that grows with the load"
            f" ({listing(own.load_share.round(3) + 0.0)} of it): Coulomb and viscous friction stand in"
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
