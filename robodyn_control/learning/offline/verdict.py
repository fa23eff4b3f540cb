"""Whether a model may be deployed, from each joint's error against its noise and its effort limit."""

import numpy as np

from robodyn_control.arrays import Mask, Vector
from robodyn_control.learning.dataset import Dataset
from robodyn_control.robot import Robot

POOR_NMSE = 0.5
"""Feed-forward from a model that leaves more than this of a joint's effort gains little or does harm."""
NOISE_MARGIN = 2.0
"""An error within this many times the noise is not the model's fault."""
LIMIT_SHARE = 0.03
"""An error under this share of the effort limit is less than a geared joint's own dry friction."""


def effort_noise(dataset: Dataset) -> Vector:
    """The standard deviation of the noise that is left in each joint's filtered effort.

    Half a period of the cutoff apart, the noise is independent but the motion's torque has hardly changed.
    So a second difference at that lag has six times the noise's variance, and little else.
    """
    examples = dataset.examples
    lag = max(1, round(0.5 / dataset.cutoff * len(examples) / max(examples.duration, 1e-3)))
    rows = np.arange(lag, len(examples) - lag)[:: 1 + len(examples) // 5000]
    rows = rows[examples.stretch[rows - lag] == examples.stretch[rows + lag]]
    if not len(rows):
        return np.zeros(len(dataset.joint_names))
    bends = examples.torque[rows - lag] - 2 * examples.torque[rows] + examples.torque[rows + lag]
    # The median leaves out the steps of dry friction. For Gaussian noise it is 0.6745 standard deviations.
    return np.median(np.abs(bends), axis=0) / 0.6745 / np.sqrt(6)


def informative_joints(dataset: Dataset) -> Mask:
    """Those whose effort is more than noise, and is reported most of the time."""
    torque = dataset.examples.thinned(5000).torque
    reported = np.mean(np.abs(torque) > 1e-3 * np.abs(torque).max(axis=0), axis=0) > 0.5
    return reported & (torque.std(axis=0) > 1.5 * effort_noise(dataset) + 1e-6 * np.abs(torque).max(axis=0))


def poorly_predicted(error: Vector, dataset: Dataset, robot: Robot | None) -> list[str]:
    """The joints on which a model with this RMS ``error`` would not help.

    Where the description states no effort limit, the largest effort of any joint in the same unit stands in.
    """
    torque, units = dataset.examples.torque, np.array(dataset.units)
    peaks = np.abs(torque).max(axis=0)
    limit = np.array([peaks[units == unit].max() for unit in units])
    if robot:
        # A strong motor excuses a weak joint's error, but not the errors of an arm that is driven gently.
        limit = np.where(robot.effort_stated, np.minimum(robot.rated_effort, 3 * limit), limit)
    poor = (error**2 > POOR_NMSE * torque.var(axis=0)) & (error > NOISE_MARGIN * effort_noise(dataset))
    poor &= error > LIMIT_SHARE * limit
    if not informative_joints(dataset).any():
        poor[:] = True
    return [name for name, is_poor in zip(dataset.joint_names, poor, strict=True) if is_poor]
