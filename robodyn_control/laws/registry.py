"""The laws by name: the bundled ones, those of installed packages, and those given to ``register_law``."""

import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from typing import Any, TypeVar

from robodyn_control.errors import LawError, RobodynError, one_line
from robodyn_control.laws.base import Law
from robodyn_control.parameters import Parameter

Given = TypeVar("Given", bound=type)

ENTRY_POINTS = "robodyn.laws"
POSITION_LAWS = ("none", "servo")
"""Position mode's choices for the parameter ``law``. They give no torque, so they are not registered."""
RESERVED_GROUPS = (
    *("contact", "display", "driver", "excite", "feedforward", "goal", "limits", "plant", "position"),
    *("servo", "stock", "stream", "trainer", "trajectory", "watchdog"),
)
"""All components share one set of parameter names, and these groups belong to those that are not laws."""


class Registry(Mapping[str, type[Law]]):
    """Classes by name. Installed packages' laws are imported when it is first read.

    Attributes:
        registered: The classes given to ``register_law``. Another process does not find these by itself.
    """

    def __init__(self) -> None:
        self.registered: dict[str, type] = {}
        self._laws: dict[str, type[Law]] = {}
        self._waiting: list[Any] | None = None

    def bundle(self, laws: Iterable[type[Law]]) -> None:
        """Add robodyn's own laws. They come first, so nothing can take their names."""
        self._laws |= {law.name: law for law in laws}

    def add(self, given: type) -> type[Law]:
        """Add a class, or raise ``LawError`` and change nothing."""
        law = self.validate(given)
        self._laws[law.name] = law
        return law

    def remove(self, name: str) -> None:
        """Forget a law, if there is one of that name."""
        self.registered.pop(name, None)
        self._laws.pop(name, None)

    def validate(self, given: type) -> type[Law]:
        """The class as a ``Law``, if ``add`` would take it. Otherwise ``LawError`` says why not."""
        law = _as_law(given)
        # A notebook's cell that runs again defines its class anew, and that replaces the earlier one.
        others = [
            other for other in self._laws.values() if (other.name, _path(other)) != (law.name, _path(law))
        ]
        owners = dict.fromkeys(POSITION_LAWS, "position mode") | {o.name.lower(): _path(o) for o in others}
        if owner := owners.get(law.name.lower()):
            raise LawError(f"the name '{law.name}' of {_path(law)} is taken by {owner}")
        if self._laws.get(law.name) is not law:
            _check_parameters(law, others)
        return law

    def discover(self) -> None:
        """Import the laws of installed packages. One that fails is reported, and left out."""
        # A plug-in imports robodyn_control, so neither can be asked for its names while it is half imported.
        if self._waiting == [] or _importing("robodyn_control"):
            return
        if self._waiting is None:
            self._waiting = _entry_points()
        while entry := next((each for each in self._waiting if not _importing(each.value)), None):
            self._waiting.remove(entry)
            try:
                with redirect_stdout(sys.stderr):  # With --json, stdout holds only the JSON.
                    self.add(entry.load())
            except (Exception, SystemExit) as cause:
                report(f"the plug-in law {entry.name} ({entry.value}) is left out: {describe(cause)}")

    def __getitem__(self, name: str) -> type[Law]:
        self.discover()
        return self._laws[name]

    def __iter__(self) -> Iterator[str]:
        self.discover()
        return iter(tuple(self._laws))

    def __len__(self) -> int:
        self.discover()
        return len(self._laws)


LAWS = Registry()


def register_law(law: Given) -> Given:
    """Make a law available by its name, in this process and in the workers of a comparison.

    The ``robodyn`` command and the nodes are other programs. They find a law through its package's entry
    point in the group ``robodyn.laws``.

    Args:
        law: A subclass of ``Law``. It needs only ``name``, ``torque`` and ``adapt``.

    Returns:
        The same class, so that this also serves as a decorator.

    Raises:
        LawError: The class lacks one of the three, or its name or one of its parameters is taken or invalid.
    """
    LAWS.discover()
    LAWS.registered[LAWS.add(law).name] = law
    return law


def report(problem: str) -> None:
    """Name a plug-in's failure in one line on stderr. A worker leaves that to the process that started it."""
    from multiprocessing import current_process

    if current_process().name == "MainProcess":
        print(f"robodyn: {problem}", file=sys.stderr)


def describe(cause: BaseException) -> str:
    """An exception from other people's code, in one line and with its type."""
    return (
        one_line(cause) if isinstance(cause, RobodynError) else f"{type(cause).__name__}: {one_line(cause)}"
    )


def _entry_points() -> list[Any]:
    from importlib.metadata import entry_points

    try:
        return sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: (entry.name, entry.value))
    except Exception as cause:  # Any installed package's malformed entry_points.txt does this.
        report(f"cannot list the plug-in laws: {describe(cause)}")
        return []


def _importing(target: str) -> bool:
    """Whether the module of ``package.module:Class``, or a package above it, has begun and not finished."""
    parts = target.partition(":")[0].strip().split(".")
    modules = (sys.modules.get(".".join(parts[: depth + 1])) for depth in range(len(parts)))
    return any(getattr(getattr(module, "__spec__", None), "_initializing", False) for module in modules)


def _path(law: type) -> str:
    return f"{law.__module__}.{law.__qualname__}"


def _as_law(given: Any) -> type[Law]:
    if not inspect.isclass(given):
        raise LawError(f"a law must be a class, not {given!r:.80}")
    law: Any = given if issubclass(given, Law) else _with_defaults(given)
    if missing := sorted(law.__abstractmethods__ | ({"name"} - set(dir(law)))):
        raise LawError(f"{_path(law)} lacks {' and '.join(missing)}")
    # Commas and spaces separate laws on a command line, and a slash ends the name in a state file.
    if not (isinstance(law.name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", law.name)):
        raise LawError(
            f"the name of {_path(law)} must be a letter, then letters, digits, _ or -, not {law.name!r:.80}"
        )
    return law


def _with_defaults(plain: Any) -> type:
    """A class that does not derive from ``Law`` gets from it all that it lacks."""

    def __init__(self: Law, robot: Any, tuning: Any) -> None:
        Law.__init__(self, robot, tuning)
        if plain.__init__ is not object.__init__:
            plain.__init__(self, robot, tuning)

    members = {"__init__": __init__, "__module__": plain.__module__, "__qualname__": plain.__qualname__}
    return type(plain.__name__, (plain, Law), members)


def _check_parameters(law: type[Law], others: list[type[Law]]) -> None:
    """Every controller declares every law's parameters, so a bad one would break them all."""
    declared = law.parameters
    if not (isinstance(declared, tuple | list) and all(isinstance(each, Parameter) for each in declared)):
        raise LawError(f"the parameters of {law.name} must be a tuple of Parameter")
    taken = {each.name: (each, other.name) for other in others for each in other.parameters}
    for each in declared:
        what = f"the parameter '{each.name}' of {law.name}"
        if not all(isinstance(text, str) for text in (each.name, each.unit, each.description, *each.choices)):
            raise LawError(f"{what} needs text as its name, unit, description and choices")
        if each.name in taken:  # A subclass shares the parameters of its base.
            first, owner = taken[each.name]
            if first != each:
                raise LawError(f"{what} is declared differently by {owner}")
            continue
        taken[each.name] = each, law.name
        if not re.fullmatch(r"[A-Za-z][\w-]*(\.\w+)+", each.name, re.ASCII):
            raise LawError(f"{what} needs a dotted name, such as {law.name}.gain")
        if (group := each.name.partition(".")[0]) in RESERVED_GROUPS:
            raise LawError(f"{what} is in the group {group}, which is robodyn's own")
        try:
            each.check(each.default, joints=1)
        except (RobodynError, TypeError) as cause:
            raise LawError(f"{what} has a bad default or range: {one_line(cause)}") from cause
