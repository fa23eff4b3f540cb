"""The arrays of a model file, checked as they are read; the header of every kind; and old files."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Arrays, Mask
from robodyn_control.errors import ModelError
from robodyn_control.files import FORMAT_VERSION, require_version

MAX_JOINTS = 100
MAX_MAGNITUDE = 1e30


class Stored:
    """Named arrays from outside. In a ``shape``, None stands for any length."""

    def __init__(self, arrays: Arrays, what: str) -> None:
        self.arrays = arrays
        self.what = what

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def numbers(self, name: str, *shape: int | None, positive: bool = False) -> NDArray[np.float64]:
        values = self._array(name, "fiu", "numbers", shape).astype(np.float64)
        if not (np.abs(values) <= MAX_MAGNITUDE).all():
            raise self.refusal(f"'{name}' holds values that are not finite, or past {MAX_MAGNITUDE:g}")
        if positive and not (values >= 1 / MAX_MAGNITUDE).all():
            raise self.refusal(f"'{name}' must be positive")
        return values

    def integers(self, name: str, *shape: int | None) -> NDArray[np.int64]:
        return self._array(name, "iu", "whole numbers", shape).astype(np.int64)

    def flags(self, name: str, *shape: int | None) -> Mask:
        return self._array(name, "b", "true or false", shape).copy()

    def text(self, name: str) -> str:
        return str(self._array(name, "U", "text", ()))

    def texts(self, name: str, count: int | None = None) -> list[str]:
        return self._array(name, "U", "text", (count,)).tolist()

    def header(self) -> tuple[str, list[str], dict[str, Any]]:
        """The kind, the joints' names and the scores, as ``header`` wrote them."""
        require_version(self.integers("format_version"), self.what, ModelError)
        names, text = self.texts("joint_names"), self.text("scores")
        if not 0 < len(names) <= MAX_JOINTS or len(set(names)) != len(names):
            raise self.refusal(f"it must name 1 to {MAX_JOINTS} joints, each once")
        try:
            return self.text("kind"), names, {**json.loads(text)}
        except (ValueError, TypeError, RecursionError) as cause:
            raise self.refusal("'scores' must be a JSON object") from cause

    def migrated(self, joints: int) -> "Stored":
        """With what earlier releases did not write, set so that the model predicts exactly as it did."""
        return Stored({"gearing": np.eye(joints), "motor_side_load": np.array(True)} | self.arrays, self.what)

    def section(self, prefix: str) -> "Stored":
        """The arrays named ``prefix/...``, as ``nest`` wrote them."""
        start = f"{prefix}/"
        arrays = {name[len(start) :]: array for name, array in self.arrays.items() if name.startswith(start)}
        return Stored(arrays, self.what)

    def refusal(self, cause: str) -> ModelError:
        return ModelError(f"{self.what} is not a usable model: {cause}")

    def _array(self, name: str, kinds: str, content: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
        if name not in self.arrays:
            raise self.refusal(f"'{name}' is missing")
        array = np.asarray(self.arrays[name])
        if array.dtype.kind not in kinds:
            raise self.refusal(f"'{name}' must hold {content}")
        if array.ndim != len(shape) or any(
            n not in (None, m) for n, m in zip(shape, array.shape, strict=True)
        ):
            expected = str(shape).replace("None", "any")
            raise self.refusal(f"'{name}' has the shape {array.shape}, not {expected}")
        return array


def header(kind: str, joint_names: Sequence[str], scores: Mapping[str, Any]) -> Arrays:
    """What every model file starts with."""
    text = json.dumps(scores, default=lambda value: value.tolist())
    entries = {"format_version": FORMAT_VERSION, "kind": kind, "joint_names": joint_names, "scores": text}
    return {name: np.array(value) for name, value in entries.items()}


def nest(prefix: str, arrays: Arrays) -> Arrays:
    """One part's arrays under names of their own."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}
