"""The file of a servo model: an ``.npz`` with no pickle, and the header that every model file has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_control.arrays import Arrays, Vector
from robodyn_control.errors import ModelError
from robodyn_control.files import atomic_write, pack_arrays, read_arrays
from robodyn_control.learning.servo.forward_fit import fit_forward
from robodyn_control.learning.servo.inverse_fit import windows_of
from robodyn_control.learning.servo.learner import stored_blocks
from robodyn_control.models.servo.columns import Columns
from robodyn_control.models.servo.forward import ForwardServo, SagBasis
from robodyn_control.models.servo.inverse import LONGEST_DELAY, InverseServo, Regression
from robodyn_control.models.servo.limits import CommandLimits, default_distance
from robodyn_control.models.servo.loads import Loads
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.models.stored import Stored, header, nest
from robodyn_control.signals import LEAST_SMOOTHING, MOST_SMOOTHING

KIND = "servo"
_FITS = ("full", "plain")
_UNLIMITED = 1e20
"""Stands for infinity, which no stored array may hold."""


@dataclass(frozen=True)
class ServoFile:
    """A trained model, and what ``correct`` and position mode need beside it."""

    joint_names: list[str]
    model: ServoModel
    limits: CommandLimits
    """Those that the robot stated; infinite if there was none."""
    motion: Arrays
    """A ``ServoLearner``'s state, from which position mode goes on learning."""
    scores: dict[str, Any]
    offset: Vector
    """Of the zero of the log's commands from that of its positions. The model is without it."""

    @property
    def period(self) -> float:
        """Seconds between the log's samples."""
        return float(np.median(self.motion["period"]))

    def order(self, joint_names: Sequence[str], source: object) -> list[int]:
        """Where each of a robot's joints stands in the file. Raises ``ModelError`` if they are others."""
        if sorted(self.joint_names) != sorted(joint_names):
            raise ModelError(f"{source} is for {', '.join(self.joint_names)}, not {', '.join(joint_names)}")
        return [self.joint_names.index(name) for name in joint_names]

    def save(self, path: str | Path) -> None:
        """Replace ``path`` atomically."""
        forward, inverse, need = self.model
        arrays = {name: value for name, value in vars(inverse).items() if name not in ("columns", *_FITS)}
        arrays |= nest("forward", forward.state()) | {"need": need, "offset": self.offset}
        for name in _FITS:
            arrays |= nest(name, getattr(inverse, name)._asdict())
        arrays["limits"] = np.clip(self.limits, -_UNLIMITED, _UNLIMITED)
        loads = inverse.columns.loads
        parts = nest("motion", self.motion) | nest("loads", loads.arrays if loads else {})
        with atomic_write(path) as file:
            file.write(pack_arrays(header(KIND, self.joint_names, self.scores) | arrays | parts))


def is_servo_file(path: str | Path) -> bool:
    """Whether a model file is of this kind. Raises ``ModelError`` if it cannot be read."""
    return str(read_arrays(path, ModelError).get("kind")) == KIND


def load_servo_file(path: str | Path) -> ServoFile:
    """What ``ServoFile.save`` wrote. Raises ``ModelError`` if the file is malformed, or of another kind."""
    stored = Stored(read_arrays(path, ModelError), str(path))
    kind, names, scores = stored.header()
    if kind != KIND:
        raise ModelError(f"{path} is a {kind:.40} model, which gives torques: train one with --model servo")
    n = len(names)
    columns = Columns(n, Loads.read(stored.section("loads"), n) if "loads/axes" in stored else None)
    full, plain = (
        Regression(
            stored.numbers(f"{name}/weights", n, columns.count),
            stored.numbers(f"{name}/leverage", n, columns.count, columns.count),
            stored.numbers(f"{name}/error", n, positive=True),
        )
        for name in _FITS
    )
    inverse = InverseServo(
        columns,
        stored.flags("used", n),
        full,
        plain,
        stored.numbers("delay", n).clip(0, LONGEST_DELAY),
        stored.numbers("lag", n).clip(0, LONGEST_DELAY),
        stored.numbers("size", n, positive=True),
        float(stored.numbers("smoothing").clip(LEAST_SMOOTHING, MOST_SMOOTHING)),
        stored.numbers("pose_range", 2, n),
        stored.numbers("origin", n),
    )
    limits = stored.numbers("limits", len(CommandLimits._fields), n)
    if (limits[0] > limits[1]).any() or (limits[2:] <= 0).any():
        raise stored.refusal("its limits leave no room")
    limits = np.where(np.abs(limits) < _UNLIMITED, limits, np.copysign(np.inf, limits))
    motion = stored.section("motion")
    blocks = stored_blocks(motion, n)
    if "need" in stored:
        forward = ForwardServo.read(stored.section("forward"), n, columns.loads)
        need, offset = stored.numbers("need", n), stored.numbers("offset", n)
    else:
        # A file from release 0.1 has only the inverse, and the motion.
        forward = fit_forward(
            windows_of(blocks), SagBasis(columns.loads, inverse.pose_range, inverse.lag.mean())
        )
        need, offset = (
            np.max([block.need(inverse.lag, inverse.smoothing) for block in blocks], 0),
            np.zeros(n),
        )
        slides = columns.loads.slides if columns.loads else np.zeros(n, bool)
        limits[-1] = default_distance(slides)
    return ServoFile(
        names, ServoModel(forward, inverse, need), CommandLimits(*limits), motion.arrays, scores, offset
    )
