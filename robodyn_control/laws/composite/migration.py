"""Brings a state of ``composite`` that an earlier release saved up to today's form."""

import numpy as np

from robodyn_control.arrays import Arrays
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.estimation.kalman import KalmanFilter, Measurement
from robodyn_control.robot.inertia import LINK_PARAMETERS, WEIGHT_PARAMETERS


def migrated(state: Arrays, estimator: KalmanEstimator) -> Arrays:
    """Release 0.1 learnt no gear's friction and no cogging, so those start from the prior.

    On an arm that holds its own weight, it also took the weight of each link before the last as described.
    Its estimate then becomes the nearest for which that is so. A state that is malformed is left as it is.
    """
    regressor, n = estimator.regressor, estimator.regressor.weight.stop
    p, P = regressor.described.copy(), estimator.P0.copy()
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
        kalman.predict(Measurement(W, W.dot(regressor.described), 1e-2 * variance, 0 * variance))
        kalman.correct()
        p = kalman.p
    cogging = 0 * estimator.cogging.state()
    return state | {
        "parameters": p[:n],
        "gear_parameters": p[n:],
        "gear_covariance": P[n:],
        "cogging": cogging,
    }
