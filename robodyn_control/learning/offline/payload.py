"""The load at the tip that a log shows beyond a model of the arm, or beyond its description.

It is a Bayesian linear fit of the load's ten parameters, together with all else that may differ: what the
model's own logs left open, friction and offsets that have drifted, and each joint's torque scale.
"""

from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import LogError, ModelError
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.evidence import FIRST_NOISE, LEAST_NOISE, count_facts, facts_in, sizes
from robodyn_control.learning.offline.structured import fit_rigid, speed_weights
from robodyn_control.learning.preprocess import Examples
from robodyn_control.learning.scores import stored_number
from robodyn_control.models import Model, Residual, Rigid
from robodyn_control.models.drives import Drives
from robodyn_control.models.structured import Structured
from robodyn_control.robot import Robot
from robodyn_control.robot.inertia import LINK_PARAMETERS, solid
from robodyn_control.robot.uncertainty import links_uncertainty, moving_mass, payload_uncertainty

ROWS = 1500
"""Examples in the fit: many for each independent one."""
ROUNDS = 4
"""The gears' loss, the scales and the weights each follow the payload of the round before."""
LEAST_WEIGHT = 0.03
"""Of an example at low speed: far less than in training, as friction there is of no interest."""
FRICTION_DRIFT = 0.3
"""How far friction changes with warmth and load, as a share of what is unknown before any log."""
OFFSET_DRIFT = 0.02
"""Likewise a torque's zero, as a share of the joint's usual torque."""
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

    @property
    def found(self) -> bool:
        """Whether the mass is three standard deviations above zero."""
        return self.mass > 3 * self.mass_deviation

    @property
    def body(self) -> pin.Inertia:
        """For Pinocchio."""
        return pin.Inertia(max(self.mass, 0.0), self.center, self.inertia)


def estimate_payload(dataset: Dataset, robot: Robot, model: Model | None = None) -> Payload:
    """Weigh the load in some logs.

    Args:
        dataset: Motion with the load. It need not be the motion that ``model`` was trained on.
        robot: Gives the kinematics and the tip.
        model: The arm without the load. By default it is the description, which is far less certain.

    Returns:
        The load. If the logs lack gravity, it is the part that the arm does not hold by itself.

    Raises:
        ModelError: The model is an MLP, is not in Nm, or is for other joints.
        LogError: The logs are not in Nm, or differ from the model in whether they include gravity.
    """
    examples = dataset.examples.thinned(ROWS)
    (q, v, a), usual, rest = examples.motion, sizes(examples), 0 * examples.velocity
    base, drives = _structure(model, dataset, robot, usual)
    mass = moving_mass(robot, examples.torque)
    spread, body = payload_uncertainty(robot, mass), robot.dynamics()
    tip, to_link = body.tip_columns()
    load = body.regressors(q, v, a)[..., tip] @ to_link * spread
    # A load whose weight the arm holds itself shows only in the inertia.
    held = (
        load[..., :0]
        if dataset.gravity
        else load - body.regressors(q, rest, rest)[..., tip] @ to_link * spread
    )
    drift = drives.spread(*usual) * (FRICTION_DRIFT if model else 2.0)
    drives.split(drift).offset[:] = usual[0] * OFFSET_DRIFT * (1 if model else 5)
    if model:
        drives.split(drift).rotor[:] = 0  # On a level arm, a rotor that could change would hide the load.
    links, gear_load = base.links_torque(q, v, a), base.gear_load(q, v, a)
    known, earlier = _left_open(
        base, robot, examples, mass, stored_number(model, "seconds") if model else None, model is None
    )
    # All but the friction, which is added in each round for the load of that round.
    unloaded = (model or base).predict(q, v, a) - base.drive_torque.friction(gear_load, v)

    used, each = dataset.informative_joints(), np.eye(robot.joints)
    used = used if used.any() else ~used
    share, scale = count_facts(dataset.examples) / len(examples), np.ones(LINK_PARAMETERS)
    noise, weights, carried = FIRST_NOISE * usual[0], np.ones_like(q), rest
    for _ in range(ROUNDS):
        scales = np.dstack((SCALE_ERROR * carried[..., None] * each, SCALE_DRIFT * links[..., None] * each))
        friction = drives.regressor(v, a, gear_load + carried) * drift
        columns = np.concatenate((load * scale, held, friction, scales, known), axis=2)
        target = examples.torque - unloaded - base.drive_torque.friction(gear_load + carried, v)
        weight = np.sqrt(share) * weights * used / noise
        normal = Normal.of(columns * weight[..., None], target * weight)
        before = np.pad(earlier, ((0, 0), (0, 0), (columns.shape[2] - known.shape[2], 0)))
        normal += Normal.of(before * (used / noise)[:, None], np.zeros(before.shape[:2]))
        posterior = normal.solve(np.ones(columns.shape[2]))
        change, root = posterior.mean, posterior.root(np.eye(LINK_PARAMETERS, columns.shape[2])) * scale
        error = target - columns @ change
        weights = speed_weights(examples, error, LEAST_WEIGHT)
        noise = np.maximum(np.sqrt(np.mean((weights * error) ** 2, axis=0)), LEAST_NOISE * usual[0])
        found = scale * change[:LINK_PARAMETERS]
        covariance = root.T @ root
        # A body's moments are bounded by its mass.
        carried, scale[1:] = load @ found, abs(found[0]) + np.sqrt(covariance[0, 0])
    strong = used & (usual[0] >= 0.3 * usual[0][used].max())
    unexplained = float(np.max(np.sqrt(np.mean(error**2, axis=0))[strong] / usual[0][strong]))
    return _payload(found * spread, covariance * spread * spread[:, None], spread, unexplained)


def unloaded_model(dataset: Dataset, robot: Robot) -> Model:
    """What ``estimate_payload`` needs of logs without the load. Unlike ``train``, it scores nothing.

    Args:
        dataset: Motion without the load.
        robot: The description.

    Returns:
        A ``rigid`` model.
    """
    model = fit_rigid(robot, dataset.examples, dataset.gravity, dataset.couplings or None)
    model.units, model.scores = dataset.units, {"seconds": dataset.examples.duration}
    return model


def _structure(
    model: Model | None, dataset: Dataset, robot: Robot, usual: tuple[Vector, Vector, Vector]
) -> tuple[Structured, Drives]:
    """The model's structured part, or the description's; and the drives whose friction may differ."""
    if other := sorted(set(dataset.units) - {"Nm", "N"}):
        raise LogError(f"the effort's unit is '{other[0]}', which weighs nothing: give --effort-scale")
    if model is None:
        drives = Drives.at_speed(np.array([*np.eye(robot.joints), *dataset.couplings]), usual[1])
        return Rigid.prior(robot, dataset.gravity, drives, usual), drives
    model.require_torque_units()
    if not model.joint_names == robot.joint_names == dataset.joint_names:
        raise ModelError(
            f"the model is for {', '.join(model.joint_names)}, not {', '.join(robot.joint_names)}"
        )
    base = model.base if isinstance(model, Residual) else model
    if not isinstance(base, Structured):
        raise ModelError(f"a model of the kind {model.kind} cannot weigh a load: train with --model rigid")
    if model.includes_gravity != dataset.gravity:
        has, lacks = ("the model", "the logs") if model.includes_gravity else ("the logs", "the model")
        raise LogError(f"gravity is included in {has} and not in {lacks}: record both in the same way")
    return base, base.drives


def _left_open(
    base: Structured, robot: Robot, examples: Examples, mass: float, seconds: float | None, described: bool
) -> tuple[Matrix, Matrix]:
    """Columns for what is uncertain in the unloaded arm: on this motion, and on that which it fits."""
    if described:
        root = links_uncertainty(robot, mass)
        columns = base.links.regressor(*examples.motion)[..., : len(root)] @ root
        return columns, columns[:0]
    # An adaptive law's estimate keeps no motion, and is taken to know this one.
    anchors = base.estimate.anchors if len(base.estimate.anchors) else np.hstack(examples.thinned(300).motion)
    now, before = (
        base.regressor(*motion) * base.estimate.spread for motion in (examples.motion, np.hsplit(anchors, 3))
    )
    return now, before * np.sqrt(facts_in(seconds or examples.duration) / len(anchors))


def _payload(parameters: Vector, covariance: Matrix, spread: Vector, unexplained: float) -> Payload:
    mass, deviation = float(parameters[0]), float(np.sqrt(covariance[0, 0]))
    reach = spread[1:4] / spread[0]
    absent = abs(mass) < 3 * deviation
    told = bool(deviation < CLEAR_SHARE * (spread[0] / 2 if absent else abs(mass)))
    if absent:
        return Payload(mass, deviation, np.zeros(3), reach, np.zeros((3, 3)), told, [False] * 3, unexplained)
    body = solid(pin.Inertia.FromDynamicParameters(np.sign(mass) * parameters))
    slope = np.column_stack((-body.lever, np.eye(3))) / mass
    scatter = np.sqrt(np.diagonal(slope @ covariance[:4, :4] @ slope.T))
    return Payload(
        mass,
        deviation,
        body.lever.copy(),
        scatter,
        body.inertia.copy(),
        told,
        (scatter < reach / 2).tolist(),
        unexplained,
    )
