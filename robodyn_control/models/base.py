"""What every inverse-dynamics model offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robodyn_control.arrays import Arrays, Mask, Matrix, Vector
from robodyn_control.errors import ModelError, one_line
from robodyn_control.models.stored import Stored, header

CHUNK = 500
"""Samples at a time, which bounds the memory that their regressors and distances take."""

_KINDS: dict[str, type["Model"]] = {}


@dataclass(eq=False)
class Model(ABC):
    """Torque from position, velocity and acceleration, in the order of ``joint_names``.

    A new kind sets ``kind``, implements the three abstract methods and is imported by this package.
    Models keep work buffers, so each thread needs its own copy.

    Attributes:
        joint_names: The order of every array's columns.
        units: Of each joint's output, by default Nm. Inputs are always SI.
        includes_gravity: False if it was learnt on an arm that adds the gravity torque itself.
        includes_friction: Likewise.
        scores: What training measured, as JSON types.
    """

    kind: ClassVar[str]
    joint_names: list[str]
    _: KW_ONLY
    units: list[str] = field(default_factory=list)
    includes_gravity: bool = True
    includes_friction: bool = True
    scores: dict[str, Any] = field(default_factory=dict)

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            _KINDS[cls.kind] = cls

    def __post_init__(self) -> None:
        self.joint_names, self.units = list(self.joint_names), self.units or ["Nm"] * self.joints

    def __getstate__(self) -> dict[str, Any]:
        """A copy is built anew from the fields, and so has work buffers of its own."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state)

    @property
    def joints(self) -> int:
        """The number of joints."""
        return len(self.joint_names)

    @abstractmethod
    def _predict(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        """``predict`` on checked (N, joints) arrays, of at most ``CHUNK`` rows."""

    @abstractmethod
    def _arrays(self) -> Arrays:
        """This kind's own content of the file."""

    @classmethod
    @abstractmethod
    def _restore(cls, joint_names: list[str], stored: Stored) -> "Model":
        """The inverse of ``_arrays``."""

    def predict(self, position: ArrayLike, velocity: ArrayLike, acceleration: ArrayLike) -> Matrix:
        """The model's torque, with no fading away from its training data.

        Args:
            position: (N, joints), or (joints,) for one sample, in rad (m for a prismatic joint).
            velocity: The same, in rad/s.
            acceleration: The same, in rad/s^2.

        Returns:
            The torque, in ``units`` and of the same shape.

        Raises:
            ModelError: The three are not arrays of numbers of that shape.
        """
        try:
            q, v, a = (np.asarray(values, dtype=float) for values in (position, velocity, acceleration))
        except (TypeError, ValueError) as cause:
            raise ModelError(f"predict needs arrays of numbers: {one_line(cause)}") from cause
        if not (q.shape == v.shape == a.shape and q.ndim in (1, 2) and q.shape[-1] == self.joints):
            raise ModelError(
                f"predict needs three arrays of shape (N, {self.joints}) for {', '.join(self.joint_names)},"
                f" not {q.shape}, {v.shape} and {a.shape}"
            )
        if q.ndim == 1:
            return self.torque(q, v, a)
        return np.vstack([q[:0], *(self._predict(*part) for part in chunks(q, v, a))])

    def torque(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        """``predict`` on one unchecked sample, for the control loop.

        Args:
            position: (joints,), in rad (m for a prismatic joint).
            velocity: The same, in rad/s.
            acceleration: The same, in rad/s^2.

        Returns:
            (joints,). The caller owns it.
        """
        return self._predict(position[None], velocity[None], acceleration[None])[0]

    def trusted(self, position: Vector, velocity: Vector, acceleration: Vector) -> tuple[Vector, float]:
        """The torque to feed forward at one sample. An MLP's fades to zero away from its training data.

        Args:
            position: (joints,), in rad (m for a prismatic joint).
            velocity: The same, in rad/s.
            acceleration: The same, in rad/s^2.

        Returns:
            The faded torque, and the share of the model that it holds, from 0 to 1.
        """
        return self.torque(position, velocity, acceleration), 1.0

    def updated(
        self, position: Matrix, velocity: Matrix, acceleration: Matrix, torque: Matrix, keep: float = 1.0
    ) -> "Model":
        """One step of recursive least squares. This model is left as it is.

        Args:
            position: (N, joints), in rad (m for a prismatic joint).
            velocity: The same, in rad/s.
            acceleration: The same, in rad/s^2.
            torque: The same, as measured.
            keep: The forgetting factor: the weight of all earlier examples, from 0 to 1.

        Returns:
            A new model that has also learnt these examples.

        Raises:
            ModelError: This kind has no recursive update.
        """
        raise ModelError(f"a {self.kind} model has no recursive update")

    def columns(self, joint_names: Sequence[str], what: str = "the model") -> NDArray[np.intp]:
        """Match this model's joints to another order.

        Args:
            joint_names: The same joints, in any order.
            what: Names the model in an error message.

        Returns:
            The index in ``joint_names`` of each of the model's joints.

        Raises:
            ModelError: They are other joints.
        """
        if sorted(joint_names) != sorted(self.joint_names):
            raise ModelError(
                f"{what} is for the joints {', '.join(self.joint_names)}, not {', '.join(joint_names)}"
            )
        return np.array([list(joint_names).index(name) for name in self.joint_names])

    def require_torque_units(self, what: str = "the model") -> None:
        """Refuse a model that predicts something else, such as motor current.

        Args:
            what: Names the model in an error message.

        Raises:
            ModelError: A joint's unit is neither Nm nor N.
        """
        if others := sorted(set(self.units) - {"Nm", "N"}):
            raise ModelError(
                f"{what} predicts {', '.join(others):.40}, not Nm: train it again with an effort scale"
            )

    def require_deployable(self, what: str = "the model") -> None:
        """Refuse a model that must not drive an arm.

        Args:
            what: Names the model in an error message.

        Raises:
            ModelError: Its unit is no torque, or training said not to deploy it.
        """
        self.require_torque_units(what)
        if self.scores.get("deploy") is False:
            reasons = ". ".join(map(str, np.ravel(self.scores.get("warnings", []))))
            raise ModelError(f"{what} could give the arm a wrong torque, as train said: {reasons:.600}")

    def to_arrays(self) -> Arrays:
        """The content of the model file, by name."""
        about = {
            name: np.array(getattr(self, name)) for name in ("units", "includes_gravity", "includes_friction")
        }
        return self._arrays() | about | header(self.kind, self.joint_names, self.scores)

    @staticmethod
    def from_arrays(stored: Stored) -> "Model":
        """The inverse of ``to_arrays``.

        Args:
            stored: The arrays, with the name of their source.

        Returns:
            The model, of whichever kind.

        Raises:
            ModelError: An array is missing or invalid, or the format or the kind is unknown.
        """
        kind, names, scores = stored.header()
        if kind not in _KINDS:
            raise stored.refusal(f"the kind {kind!r:.40} is none of {', '.join(sorted(_KINDS))}")
        model = _KINDS[kind]._restore(names, stored.migrated(len(names)))
        model.units = stored.texts("units", len(names))
        model.includes_gravity = bool(stored.flags("includes_gravity"))
        model.includes_friction = bool(stored.flags("includes_friction"))
        model.scores = scores
        with np.errstate(all="ignore"):
            if not np.isfinite(model.torque(*np.zeros((3, len(names))))).all():
                raise stored.refusal("its torque is not finite")
        return model


def torque_units(prismatic: Mask) -> list[str]:
    return ["N" if slides else "Nm" for slides in prismatic]


def chunks(*arrays: NDArray[Any]) -> Iterator[tuple[NDArray[Any], ...]]:
    """The arrays' rows, ``CHUNK`` at a time."""
    for start in range(0, len(arrays[0]), CHUNK):
        yield tuple(array[start : start + CHUNK] for array in arrays)
