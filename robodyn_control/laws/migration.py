"""Brings the states of model-based laws that release 0.1 saved up to today's form."""

import numpy as np

from robodyn_control.arrays import Arrays, Vector
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.estimation.kalman import KalmanFilter, Measurement
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import LINK_PARAMETERS, WEIGHT_PARAMETERS
from robodyn_control.robot.regressor import Regressor


def unlocked(links: Vector, robot: Robot) -> Vector:
    """Mimic joints were locked, so the links behind them had no parameters of their own.

    Those start from their description, and each other link keeps what it had learnt beyond its own.
    """
    model = robot.model
    if not robot.followers or len(links) != LINK_PARAMETERS * robot.joints:
        return links
    locked = [inertia.copy() for inertia in model.inertias]
    for joint in sorted(map(model.getJointId, robot.followers), reverse=True):
        locked[model.parents[joint]] += model.jointPlacements[joint].act(locked[joint])
    moving = np.array([inertia.toDynamicParameters() for inertia in model.inertias])
    for joint, learnt in zip(
        map(model.getJointId, robot.joint_names), np.split(links, robot.joints), strict=True
    ):
        moving[joint] += learnt - locked[joint].toDynamicParameters()
    return moving[1:].ravel()


def with_mimic_links(state: Arrays, robot: Robot, regressor: Regressor) -> Arrays:
    """A state whose ``parameters`` are ``unlocked``, if they need to be."""
    old, end = state.get("parameters", np.empty(0)), LINK_PARAMETERS * robot.joints
    size = end + regressor.weight.stop - regressor.links.stop
    if not robot.followers or old.shape != (size,) or old.dtype.kind != "f":
        return state
    return state | {"parameters": np.r_[unlocked(old[:end], robot), old[end:]]}


def migrated(state: Arrays, robot: Robot, estimator: KalmanEstimator) -> Arrays:
    """A state of ``composite``. A malformed one is left as it is.

    What was learnt with mimic joints locked is as uncertain as a description. The oldest states have no
    gear's friction and no cogging, so those start from the prior. On an arm that holds its own weight, they
    also took the weight of each link before the last as described. The estimate then becomes the nearest for
    which that is so.
    """
    regressor, n = estimator.regressor, estimator.regressor.weight.stop
    p, P = regressor.described.copy(), estimator.P0.copy()
    if (moving := with_mimic_links(state, robot, regressor)) is not state:
        state = moving | {"covariance": P[:n, :n].copy(), "gear_covariance": P[n:]}
    shapes = [
        state[name].shape
        for name in ("parameters", "covariance")
        if name in state and state[name].dtype.kind == "f"
    ]
    if "gear_parameters" in state or shapes != [(n,), (n, n)]:
        return state
    p[:n], P[:n, :n] = state["parameters"], state["covariance"]
    columns = np.arange(regressor.last_link.start)
    W = np.eye(len(p))[columns[columns % LINK_PARAMETERS < WEIGHT_PARAMETERS]]
    if len(W) and len(p[regressor.weight]):
        kalman, variance = KalmanFilter(p, P), W.dot(estimator.P0.diagonal())
        kalman.predict(Measurement(W, W.dot(regressor.described), 1e-2 * variance))
        kalman.correct()
        p = kalman.p
    cogging = 0 * estimator.cogging.state()
    return state | {
        "parameters": p[:n],
        "gear_parameters": p[n:],
        "gear_covariance": P[n:],
        "cogging": cogging,
    }
