"""Between the Kalman filter's estimate and a ``rigid`` model, which have the same parameters."""

from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Arrays, Vector
from robodyn_control.errors import ModelError, StateError
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.laws.migration import unlocked, with_mimic_links
from robodyn_control.models import Mlp, Model, Rigid
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import WEIGHT_PARAMETERS
from robodyn_control.robot.regressor import GearedRegressor
from robodyn_control.tuning import Tuning


def estimate_from_model(robot: Robot, regressor: GearedRegressor, model: Model, what: str) -> Vector:
    """The p of a ``rigid`` model of this arm, or ``ModelError``. ``what`` names the model there."""
    if not isinstance(model, Rigid):
        raise ModelError(f"{what} is of the kind {model.kind}, and composite starts only from a rigid model")
    model.columns(robot.joint_names, what)
    model.require_deployable(what)
    if model.joint_names != robot.joint_names:
        raise ModelError(f"{what} has the robot's joints in another order; train it with this robot")
    links, p = unlocked(model.inertial, robot), model.joint_estimate(regressor)
    if len(links) != regressor.links.stop:
        raise ModelError(f"{what} has other moving links than {robot.name}; train it with this robot")
    p[regressor.links] = links
    if len(p[regressor.weight]):
        beyond = (p - regressor.described)[regressor.last_link][:WEIGHT_PARAMETERS]
        p[regressor.weight] = beyond if model.includes_gravity else model.weight if len(model.weight) else 0
    return p


def model_from_state(robot: Robot, state: Arrays) -> Rigid:
    """What ``composite`` had learnt, as a model.

    Args:
        robot: The arm that it ran on.
        state: The law's arrays, from a ``state_file``.

    Returns:
        The estimate.

    Raises:
        StateError: The state is of an arm with another number of joints.
    """
    for compensated in (False, True):
        regressor = GearedRegressor(robot, compensated)
        learnt = with_mimic_links(state, robot, regressor).get("parameters", np.empty(0))
        gear = state.get("gear_parameters", regressor.described[regressor.weight.stop :])
        if learnt.shape == (regressor.weight.stop,) and gear.shape == (regressor.size - len(learnt),):
            return Rigid.from_estimate(robot, regressor, np.r_[learnt, gear])
    raise StateError(f"the state of composite does not fit {robot.name}")


def start_from_any(estimator: KalmanEstimator, tuning: Tuning, model: Model | None) -> bool:
    """Start from ``model`` if it is rigid, and otherwise from the description. Where that has no inertias,
    the model stands in for the links. Returns whether any of the three was possible.
    """
    robot, compensated = tuning.robot, tuning.parameters["gravity_compensated"]
    estimator.forget_window()
    estimator.links = None
    if model:
        with suppress(ModelError):
            estimator.start_from(estimate_from_model(robot, estimator.regressor, model, "the model"))
            return True
    if not robot.massless_links:
        estimator.start_from(estimator.regressor.described)
        return True
    # A network is wrong away from its training data, by more than a contact.
    if model is None or isinstance(model, Mlp) or not (model.includes_gravity or compensated):
        return False
    estimator.start_from(np.zeros(estimator.regressor.size))
    estimator.links = partial(_without_friction, model, model.columns(robot.joint_names), compensated)
    return True


def _without_friction(
    model: Model, columns: NDArray[np.intp], weightless: bool, q: Vector, v: Vector, a: Vector
) -> Vector:
    """The part of the model's torque that is even in velocity, in the robot's order."""
    q, v, a = q[columns], v[columns], a[columns]
    torque = (model.torque(q, v, a) + model.torque(q, -v, a)) / 2
    return (torque - model.torque(q, 0 * v, 0 * a) if weightless else torque)[np.argsort(columns)]
