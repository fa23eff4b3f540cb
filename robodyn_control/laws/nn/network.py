"""The perceptron of one robot, with its inputs, its scales and its file.

The file is an ``.npz`` with ``format`` (the text "robodyn sigmoid network"), ``format_version``,
``joint_names``, and the arrays of ``SigmoidNetwork.to_arrays``.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robodyn_control.arrays import Arrays, Mask, Matrix, Vector
from robodyn_control.errors import ModelError
from robodyn_control.files import FORMAT_VERSION, atomic_write, pack_arrays, read_arrays, require_version
from robodyn_control.laws.nn.perceptron import Perceptron
from robodyn_control.laws.signals import direction
from robodyn_control.models.stored import Stored
from robodyn_control.robot import Robot

FORMAT = "robodyn sigmoid network"
PRETRAINED = Path(__file__).parent / "pretrained"
MAX_HIDDEN_LAYERS, MAX_NEURONS = 4, 512
"""Far more than a search tries. They bound the time that a file can add to a control cycle."""
_SCALES = ("input_mean", "input_scale", "output_scale")
# An untrained network's input scales, as shares of the range and the limits, and its first weights. Usual
# motion then gives inputs of about 1, and keeps each tanh off its flat ends, where it would not learn.
_POSITION_SCALE, _VELOCITY_SCALE, _ACCELERATION_SCALE = 0.125, 0.6, 0.15
_OWN_WEIGHTS, _SHARED_WEIGHT = (0.7, 0.35, 0.7), 0.5


@dataclass(frozen=True)
class SigmoidNetwork:
    """torque = output_scale f((x - input_mean) / input_scale), with x = (q, qd, sgn qd, qdd).

    The torque leaves out the description's gravity. The first position is no input where that joint is
    vertical, since nothing depends on it; the SCARA so has the paper's seven.
    """

    perceptron: Perceptron
    input_mean: Vector
    input_scale: Vector
    output_scale: Vector

    @classmethod
    def untrained(cls, robot: Robot, effort_scale: Vector) -> "SigmoidNetwork":
        """A network whose output is zero.

        Each joint has three neurons of its own, which start on its velocity, direction and acceleration:
        most of its torque depends on those alone. Further neurons, for the coupling, feed every output.
        """
        n, shared = robot.joints, 3 * robot.joints // 2 + 1
        lower, upper = robot.workspace()
        own = np.tile(np.eye(n, dtype=bool), 3)
        into = np.ones((3 * n + shared, 4 * n + 1), bool)
        into[: 3 * n, n:-1] = own.T @ own
        into[3 * n :, 2 * n : 3 * n] = False
        hidden = np.vstack(
            (
                np.repeat(_OWN_WEIGHTS, n)[:, None] * np.eye(3 * n, 4 * n + 1, n),
                np.random.default_rng(0).normal(0, _SHARED_WEIGHT / (4 * n) ** 0.5, (shared, 4 * n + 1)),
            )
        )
        out_of = np.hstack((own, np.ones((n, shared + 1), bool)))
        mean = np.r_[(lower + upper) / 2, np.zeros(3 * n)]
        scale = np.r_[
            _POSITION_SCALE * np.maximum(upper - lower, 1e-3),
            _VELOCITY_SCALE * robot.velocity_limit,
            np.ones(n),
            _ACCELERATION_SCALE * robot.acceleration_limit,
        ]
        used = slice(int(_first_joint_is_cyclic(robot)), None)
        perceptron = Perceptron([hidden[:, used], np.zeros(out_of.shape)], [into[:, used], out_of])
        return cls(perceptron, mean[used], scale[used], effort_scale)

    def inputs(self, q: Matrix, qd: Matrix, qdd: Matrix) -> Matrix:
        """Scaled inputs, for one sample or for rows of them."""
        x = np.concatenate((q, qd, direction(qd), qdd), axis=-1)
        return (x[..., -len(self.input_mean) :] - self.input_mean) / self.input_scale

    def torque(self, q: Vector, qd: Vector, qdd: Vector) -> Vector:
        return self.output_scale * self.perceptron.forward(self.inputs(q, qd, qdd))

    def describe(self) -> str:
        perceptron = self.perceptron
        shares = ", ".join(f"{share:.0%}" for share in perceptron.connectivity)
        sizes = "-".join(map(str, perceptron.sizes))
        return f"{sizes}, connectivity {shares}, {perceptron.parameter_count} parameters"

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {name: getattr(self, name).copy() for name in _SCALES}
        for layer, weights in enumerate(self.perceptron.weights):
            arrays[f"weights_{layer}"] = weights.copy()
            arrays[f"mask_{layer}"] = self.perceptron.masks[layer] != 0
        return arrays

    @classmethod
    def from_arrays(cls, stored: Stored, joints: int) -> "SigmoidNetwork":
        mean = stored.numbers("input_mean", None)
        if len(mean) not in (4 * joints - 1, 4 * joints):
            raise stored.refusal(f"{len(mean)} inputs do not suit {joints} joints")
        weights: list[Matrix] = []
        masks: list[Mask] = []
        width = len(mean)
        while (name := f"weights_{len(weights)}") in stored or len(weights) < 2:
            weights.append(stored.numbers(name, None, width + 1))
            masks.append(stored.flags(f"mask_{len(masks)}", *weights[-1].shape))
            width = len(weights[-1])
            if not 0 < width <= MAX_NEURONS or len(weights) > MAX_HIDDEN_LAYERS + 1:
                raise stored.refusal(f"the limit is {MAX_HIDDEN_LAYERS} layers of 1 to {MAX_NEURONS} neurons")
        if width != joints or not masks[-1][:, -1].all():
            raise stored.refusal(f"it needs {joints} outputs, each with a bias")
        scales = (
            stored.numbers("input_scale", len(mean), positive=True),
            stored.numbers("output_scale", joints, positive=True),
        )
        return cls(Perceptron(weights, masks), mean, *scales)

    def save(self, path: str | Path, robot: Robot) -> None:
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "joint_names": robot.joint_names}
        with atomic_write(path) as file:
            file.write(pack_arrays(header | self.to_arrays()))

    @classmethod
    def load(cls, path: str | Path, robot: Robot) -> "SigmoidNetwork":
        stored = Stored(read_arrays(path, ModelError), str(path))
        if "format" not in stored or stored.text("format") != FORMAT:
            raise ModelError(f"{path} is not a network for the law nn; 'robodyn search' writes one")
        require_version(stored.integers("format_version"), path, ModelError)
        if (names := stored.texts("joint_names")) != robot.joint_names:
            raise ModelError(
                f"{path} is for the joints {', '.join(names):.200}, not {', '.join(robot.joint_names)}"
            )
        return cls.from_arrays(stored, robot.joints)


def _first_joint_is_cyclic(robot: Robot) -> bool:
    """Whether moving the first joint leaves the direction of gravity in its link unchanged."""
    model = robot.model
    data = model.createData()
    up = model.jointPlacements[1].rotation[2]
    return bool(np.linalg.norm(np.cross(np.ravel(data.joints[1].S)[3:], up)) < 1e-6)
