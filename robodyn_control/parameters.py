"""Parameters: one dotted name for Python, YAML, ``--set`` and ``ros2 param``, declared once."""

import difflib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from robodyn_control.errors import ParameterError, RobodynError

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Parameter:
    """The declaration of a setting, for Python, YAML, ``--set`` and ``ros2 param`` alike.

    Attributes:
        name: Dotted, such as ``pid.integral_gain``.
        default: Its type is the parameter's type. A tuple is a list of numbers.
        unit: Empty if it has none.
        description: One sentence, for the help.
        minimum, maximum: The range of a number.
        choices: The values that a text may have, in any letter case. Empty allows any text, and
            ``FILE.npz`` any path with that ending.
        per_joint: It takes one number for all joints, or one for each, and is read as an array.
        live: It may change while the arm runs.
    """

    name: str
    default: bool | int | float | str | tuple[float, ...]
    unit: str
    description: str
    minimum: float = -math.inf
    maximum: float = math.inf
    choices: tuple[str, ...] = ()
    per_joint: bool = False
    live: bool = True

    def check(self, value: Any, joints: int) -> Any:
        """Convert a value to this parameter's type.

        Args:
            value: It may be text, as typed.
            joints: How many the robot has.

        Returns:
            The value as a component reads it.

        Raises:
            ParameterError: It has the wrong type, length or range.
        """
        if self.per_joint:
            numbers = self._numbers(value)
            if len(numbers) not in (1, joints):
                raise self._refusal(f"one number, or {joints} (one for each joint)", value)
            return np.broadcast_to(numbers, joints).copy()
        if isinstance(self.default, tuple):
            numbers = self._numbers(value)
            if self.default and len(numbers) != len(self.default):
                raise self._refusal(f"{len(self.default)} numbers", value)
            return numbers
        if isinstance(self.default, bool):
            if str(value).strip().lower() not in _TRUTH:
                raise self._refusal("true or false", value)
            return _TRUTH[str(value).strip().lower()]
        if isinstance(self.default, str):
            return self._text(value)
        number = self._number(value)
        if isinstance(self.default, int):
            if not number.is_integer():
                raise self._refusal("a whole number", value)
            return int(number)
        return number

    def _text(self, value: Any) -> str:
        text = "" if value is None else str(value)
        if not self.choices:
            return text
        for choice in self.choices:
            if choice.lower() == text.strip().lower():
                return choice
            if choice.startswith("FILE.") and text.lower().endswith(choice[4:]):
                return text
        raise self._refusal(f"one of {', '.join(self.choices)}", value)

    def _number(self, value: Any) -> float:
        try:
            number = math.nan if isinstance(value, bool | np.ndarray) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise self._refusal("a finite number", value)
        if not self.minimum <= number <= self.maximum:
            raise self._refusal(f"between {self.minimum:g} and {self.maximum:g} {self.unit}".strip(), value)
        return number

    def _numbers(self, value: Any) -> np.ndarray[Any, Any]:
        if isinstance(value, str):
            value = value.strip().strip("[]()").replace(",", " ").split()
        elif isinstance(value, np.ndarray):
            value = value.tolist()
        if isinstance(value, Mapping):
            raise self._refusal("a list of numbers", value)
        return np.array([self._number(v) for v in (value if isinstance(value, Iterable) else [value])])

    def _refusal(self, expected: str, value: Any) -> ParameterError:
        given = "a nested list or mapping" if _is_nested(value) else f"{value!r:.80}"
        return ParameterError(f"{self.name} must be {expected}, not {given}")


class Parameters(Mapping[str, Any]):
    """Checked values: the defaults, overridden by each of ``layers`` in turn."""

    def __init__(self, declarations: Iterable[Parameter], joints: int, *layers: Mapping[str, Any]) -> None:
        self.declarations = {declaration.name: declaration for declaration in declarations}
        self._joints = joints
        self._values = {name: d.check(d.default, joints) for name, d in self.declarations.items()}
        for layer in layers:
            self._values |= self._convert(layer)
        self.changing: frozenset[str] = frozenset()
        """During ``try_out``, the names that are being set, even to the value that they had."""

    def check(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """``changes`` in their declared types, if all of them are allowed while running."""
        checked = self._convert(changes)
        for name, value in checked.items():
            if not self.declarations[name].live and not np.array_equal(value, self[name]):
                raise ParameterError(f"{name} can only be set at start-up")
        return checked

    def update(self, changes: Mapping[str, Any]) -> None:
        """Apply all of ``changes``, or refuse and apply none."""
        self._values |= self.check(changes)

    def try_out(self, changes: Mapping[str, Any], configure: Callable[[], None]) -> dict[str, Any]:
        """``update``, then ``configure``; if that refuses, go back. Returns the values from before."""
        before = {name: self[name] for name in self.check(changes)}
        self.update(changes)
        self.changing = frozenset(before)
        try:
            configure()
        except RobodynError:
            self.changing = frozenset()
            self.update(before)
            configure()
            raise
        finally:
            self.changing = frozenset()
        return before

    def _convert(self, values: Mapping[str, Any]) -> dict[str, Any]:
        values = flatten(values)
        for name in values.keys() - self.declarations.keys():
            raise ParameterError(f"unknown parameter '{name}'; {suggest(name, self.declarations)}")
        return {name: self.declarations[name].check(value, self._joints) for name, value in values.items()}

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def select(declarations: Iterable[Parameter], values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of ``values`` that one component declares."""
    names = {declaration.name for declaration in declarations}
    return {name: value for name, value in values.items() if name in names}


def flatten(values: Mapping[Any, Any]) -> dict[str, Any]:
    """Dotted names from groups, as YAML nests them: ``{"mba": {"gain": 1}}`` is ``mba.gain``."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{inner}": entry for inner, entry in value.items()}
        else:
            flat[str(name)] = value
    return flat


def suggest(name: str, valid: Iterable[str]) -> str:
    """The valid names nearest to a misspelt one, or all of them."""
    valid = list(valid)
    near = difflib.get_close_matches(name.lower(), valid, n=3)
    return f"did you mean {' or '.join(near)}?" if near else f"the choices are {', '.join(valid)}"


def _is_nested(value: Any) -> bool:
    return isinstance(value, Mapping) or (
        isinstance(value, list) and any(isinstance(entry, list | Mapping) for entry in value)
    )
