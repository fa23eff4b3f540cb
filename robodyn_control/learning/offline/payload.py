"""The load at the tip that a log shows beyond a model of the arm.

It is a Bayesian linear fit of the load's ten parameters, together with all else that may differ: what the
model's own logs left open, friction and offsets that have drifted, and each joint's torque scale.
"""

from dataclasses import dataclass, replace

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import LogError, ModelError
from robodyn_control.estimation.least_squares import ROUNDS, Normal
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.lagrangian import with_couplings
from robodyn_control.learning.offline.regression import (
    LEAST_ERROR,
    LEAST_FACTS,
    LEAST_NOISE,
    ROWS,
    USUAL_ERROR,
    count_facts,
    fit_rigid,
    sizes,
    speed_weights,
    strong_joints,
)
from robodyn_control.learning.scores import stored_number
from robodyn_control.models import Model
from robodyn_control.models.coverage import ANCHORS
from robodyn_control.models.residual import base_of
from robodyn_control.models.structured import Structured
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import LINK_PARAMETERS, solid
from robodyn_control.robot.uncertainty import at_tip, moving_mass, payload_uncertainty

SLOW_WEIGHT = 0.03
"""Of an example at low speed: far less than in training, as friction there is of no interest."""
FRICTION_DRIFT = 0.3
"""How far friction changes with warmth and load, as a share of what is unknown before any log."""
SCALE_ERROR = 0.03
"""Of each joint's torque scale. It keeps one quiet joint, with a scale of its own, from deciding alone."""
SCALE_DRIFT = 0.005
"""Of that scale between two logs: a magnet loses this in 5 K."""
CLEAR_SHARE = 0.1
"""A mass is told if its deviation is under this share of it, or, where none shows, of half a usual load."""


@dataclass(frozen=True)
class Payload:
    """A load, in the tip's frame.

    Attributes:
        mass: In kg. It is negative if the arm carries less than before.
        mass_deviation: Its standard deviation.
        center: The centre of mass, in m.
        center_deviation: Its standard deviations.
        inertia: (3, 3), about the centre. Few motions reveal it, so it is only rough.
        mass_told: Whether the motion tells the mass.
        center_told: Whether it tells each coordinate of the centre.
        unexplained: The largest share of a strong joint's effort that the fit leaves.
    """

    mass: float
    mass_deviation: float
    center: Vector
    center_deviation: Vector
    inertia: Matrix
    mass_told: bool
    center_told: list[bool]
    unexplained: float

    @classmethod
    def of(cls, shares: Vector, root: Matrix, spread: Vector, unexplained: float = 0.0) -> "Payload":
        """From its ten parameters, and R with R'R their covariance, in units of the prior's ``spread``."""
        parameters, root, reach = shares * spread, root[:, :4] * spread[:4], spread[1:4] / spread[0]
        mass, deviation = float(parameters[0]), float(np.linalg.norm(root[:, 0]))
        absent = abs(mass) < 3 * deviation
        told = bool(deviation < CLEAR_SHARE * (spread[0] / 2 if absent else abs(mass)))
        if absent:
            return cls(mass, deviation, np.zeros(3), reach, np.zeros((3, 3)), told, [False] * 3, unexplained)
        body = solid(pin.Inertia.FromDynamicParameters(np.sign(mass) * parameters))
        center, inertia = body.lever.copy(), body.inertia.copy()
        scatter = np.linalg.norm(root @ np.vstack((-center, np.eye(3))) / mass, axis=0)
        return cls(
            mass, deviation, center, scatter, inertia, told, (scatter < reach / 2).tolist(), unexplained
        )

    @property
    def found(self) -> bool:
        """Whether the mass is three standard deviations above zero."""
        return self.mass > 3 * self.mass_deviation

    @property
    def body(self) -> pin.Inertia:
        """For Pinocchio."""
        return pin.Inertia(max(self.mass, 0.0), self.center, self.inertia)


def estimate_payload(dataset: Dataset, robot: Robot, model: Model) -> Payload:
    """Weigh the load in some logs.

    Args:
        dataset: Motion with the load. It need not be the motion that ``model`` was trained on.
        robot: Gives the kinematics and the tip.
        model: The arm without the load.

    Returns:
        The load. If the logs lack gravity, it is the part that the arm does not hold by itself.

    Raises:
        ModelError: The model is an MLP, is not in Nm, or is for other joints.
        LogError: The logs are not in Nm, or differ from the model in whether they include gravity.
    """
    base, examples = _structure(model, dataset, robot), dataset.examples.thinned(ROWS)
    (q, v, a), usual, drives = examples.motion, sizes(examples), base.drives
    spread = payload_uncertainty(robot, moving_mass(robot, examples.torque))
    load, weightless = (robot.dynamics(g).regressors(q, v, a) @ at_tip(robot) * spread for g in (True, False))
    # A load whose weight the arm holds itself shows only in the inertia.
    held = weightless[..., : 0 if dataset.gravity else None]
    drift = FRICTION_DRIFT * drives.spread(usual)
    drives.split(drift).offset[:] = LEAST_ERROR * usual.torque
    drives.split(drift).rotor[:] = 0  # On a level arm, a rotor that could change would hide the load.
    links, gear_load = base.loads(q, v, a)
    # All but the friction, which is added in each round for the load of that round.
    unloaded = model.predict(q, v, a) - base.friction(v, gear_load)
    # What is uncertain in the unloaded arm: on this motion, and on that which the model was fitted to.
    # An adaptive law's estimate keeps no motion, and is taken to know this one.
    anchors = np.hsplit(base.anchors, 3) if len(base.anchors) else examples.thinned(ANCHORS).motion
    known, earlier = (base.regressor(*motion) * base.spread for motion in ((q, v, a), anchors))
    earlier *= np.sqrt((LEAST_FACTS + (stored_number(model, "seconds") or examples.duration)) / len(earlier))

    used, each = dataset.informative_joints(), np.eye(robot.joints)
    used = used if used.any() else ~used
    share, scale = count_facts(dataset.examples) / len(examples), np.ones(LINK_PARAMETERS)
    noise, weights, carried = USUAL_ERROR * usual.torque, speed_weights(examples), 0 * q
    for _ in range(ROUNDS):
        scales = np.dstack((SCALE_ERROR * carried[..., None] * each, SCALE_DRIFT * links[..., None] * each))
        friction = drives.regressor(v, a, gear_load + carried) * drift
        columns = np.dstack((load * scale, held, friction, scales, known))
        target = examples.torque - unloaded - base.friction(v, gear_load + carried)
        weight = np.sqrt(share) * weights * used / noise
        normal = Normal.of(columns * weight[..., None], target * weight)
        before = np.pad(earlier, ((0, 0), (0, 0), (columns.shape[2] - known.shape[2], 0)))
        normal += Normal.of(before * (used / noise)[:, None], np.zeros(before.shape[:2]))
        posterior = normal.solve(np.ones(columns.shape[2]))
        error = target - columns @ posterior.mean
        weights = speed_weights(examples, error, SLOW_WEIGHT)
        noise = np.maximum(np.sqrt(np.mean((weights * error) ** 2, axis=0)), LEAST_NOISE * usual.torque)
        found = scale * posterior.mean[:LINK_PARAMETERS]
        root = posterior.root(np.eye(LINK_PARAMETERS, columns.shape[2])) * scale
        # A body's moments are bounded by its mass.
        carried, scale[1:] = load @ found, abs(found[0]) + np.linalg.norm(root[:, 0])
    left = np.sqrt(np.mean(error**2, axis=0)) / usual.torque
    return Payload.of(found, root, spread, float(left[strong_joints(examples, used)].max()))


def unloaded_model(dataset: Dataset, robot: Robot) -> Model:
    """What ``estimate_payload`` needs of logs without the load. Unlike ``train``, it scores nothing.

    Args:
        dataset: Motion without the load.
        robot: The description.

    Returns:
        A ``rigid`` model.
    """
    return replace(fit_rigid(with_couplings(dataset), robot), scores={"seconds": dataset.examples.duration})


def _structure(model: Model, dataset: Dataset, robot: Robot) -> Structured:
    """The model's structured part, if it can weigh a load in these logs."""
    if other := sorted(set(dataset.units) - {"Nm", "N"}):
        raise LogError(f"the effort's unit is '{other[0]}', which weighs nothing: give --effort-scale")
    model.require_torque_units()
    if not model.joint_names == robot.joint_names == dataset.joint_names:
        raise ModelError(
            f"the model is for {', '.join(model.joint_names)}, not {', '.join(robot.joint_names)}"
        )
    base = base_of(model)
    if not isinstance(base, Structured):
        raise ModelError(f"a model of the kind {model.kind} cannot weigh a load: train with --model rigid")
    if model.includes_gravity != dataset.gravity:
        has, lacks = ("the model", "the logs") if model.includes_gravity else ("the logs", "the model")
        raise LogError(f"gravity is included in {has} and not in {lacks}: record both in the same way")
    return base
