"""Write the generated part of docs/reference.md: commands, parameters, messages and the Python API."""

import argparse
import enum
import importlib
import inspect
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from robodyn_cli.main import COMMANDS
from robodyn_control.nodes.launching.options import OPTIONS
from robodyn_control.parameters import Parameter
from robodyn_sim.scenario import launch_parameters

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "reference.md"
MARK = "<!-- `make docs` generates all that follows from the source. -->\n"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (" | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in rows)
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *(f"| {x} |" for x in lines)])


def prose(text: str) -> str:
    """A docstring's or a help's text as Markdown, in which <joint> would be a tag."""
    return re.sub(r"`[^`]*`|<", lambda m: "&lt;" if m[0] == "<" else m[0], text.replace("``", "`"))


def commands() -> Iterator[str]:
    yield "## Commands"
    first_in: dict[tuple[str, str], str] = {}
    for name in COMMANDS:
        module = importlib.import_module(f"robodyn_cli.{name}")
        module.add_arguments(parser := argparse.ArgumentParser(add_help=False))
        yield f"### `robodyn {name}`"
        yield prose(inspect.getdoc(module) or "")
        rows, shared = [], defaultdict(list)
        for action in (action for action in parser._actions if action.help != argparse.SUPPRESS):
            row = f"`{usage(action)}`", prose((action.help or "") % vars(action))
            if (first := first_in.setdefault(row, name)) == name:
                rows.append(row)
            else:
                shared[first].append(f"`{max(action.option_strings, key=len, default=usage(action))}`")
        rows += [(", ".join(names), f"as for [`{n}`](#robodyn-{n})") for n, names in shared.items()]
        yield table(("Argument", "Meaning"), rows)


def usage(action: argparse.Action) -> str:
    value = action.metavar or "|".join(map(str, action.choices or ())) or action.dest.upper()
    value = {0: "", "?": f"[{value}]", "+": f"{value}...", "*": f"[{value}...]"}.get(action.nargs, value)
    return f"{', '.join(action.option_strings)} {value}".strip()


def parameters() -> Iterator[str]:
    yield "## Parameters"
    yield (
        "A robot's YAML and the launch files may give other defaults. *Per joint* takes one number for all"
        " joints, or one for each. *Start-up* cannot change while running."
    )
    header = ("Name", "Default", "Values", "Meaning")
    ordered = sorted(launch_parameters(), key=lambda parameter: parameter.name.rpartition(".")[0])
    for group, members in itertools.groupby(ordered, lambda parameter: parameter.name.rpartition(".")[0]):
        yield f"### `{group}.*`" if group else "### General"
        yield table(header, map(parameter_row, members))
    yield "### Arguments of `hardware.launch.py`"
    yield table(header, map(parameter_row, OPTIONS))


def parameter_row(parameter: Parameter) -> tuple[str, ...]:
    default = parameter.default
    if isinstance(default, tuple):
        text = ", ".join(f"{number:g}" for number in default)
    else:
        text = f"{default:g}" if isinstance(default, float) else str(default)
    values = [
        ", ".join(f"`{choice}`" for choice in parameter.choices),
        f"{bound(parameter.minimum)} to {bound(parameter.maximum)}"
        if math.isfinite(parameter.maximum)
        else "",
        "per joint" if parameter.per_joint else "",
        "" if parameter.live else "start-up",
    ]
    text = text.lower() if isinstance(default, bool) else text
    shown = f"{text} {parameter.unit}" if text else "empty" + f" ({parameter.unit})" * bool(parameter.unit)
    return f"`{parameter.name}`", shown, "; ".join(filter(None, values)), prose(parameter.description)


def bound(number: float) -> str:
    """Short, and never rounded: a limit of 2147483647 is not 2.14748e+09."""
    return f"{number:g}" if float(f"{number:g}") == number else str(number)


def messages() -> Iterator[str]:
    yield "## Messages"
    for path in sorted(ROOT.glob("robodyn_msgs/*/*.*")):
        if path.suffix in (".msg", ".srv", ".action"):
            yield f"### `robodyn_msgs/{path.parent.name}/{path.stem}`"
            yield f"```text\n{path.read_text(encoding='utf-8').strip()}\n```"


def public() -> dict[str, dict[str, Any]]:
    """The classes and functions in each ``__all__``, under the shortest import that gives it."""
    modules = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for package in ("robodyn_control", "robodyn_sim")
        for path in (ROOT / package).rglob("*.py")
        if re.search(r"^__all__", path.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    found: dict[str, dict[str, Any]] = {}
    seen = set()
    for name in sorted(modules, key=lambda name: (name.count("."), name)):
        module = importlib.import_module(name)
        for export in sorted(module.__all__):
            thing = getattr(module, export)
            if (inspect.isclass(thing) or inspect.isfunction(thing)) and thing not in seen:
                seen.add(thing)
                found.setdefault(name, {})[export] = thing
    return dict(sorted(found.items()))


def methods(kind: type) -> dict[str, Any]:
    """The public methods that a class adds to those of its bases."""
    return {
        name: getattr(kind, name)
        for name in vars(kind)
        if not name.startswith("_")
        and inspect.isroutine(getattr(kind, name))
        and not inspect.ismethoddescriptor(getattr(kind, name))
        and not any(hasattr(base, name) for base in kind.__bases__)
    }


def arguments(function: Any) -> list[str]:
    """Those that a caller gives. Nobody calls an enumeration or a protocol, and an error takes a text."""
    if inspect.isclass(function) and (
        issubclass(function, BaseException | enum.Enum) or getattr(function, "_is_protocol", False)
    ):
        return []
    return [name for name in inspect.signature(function).parameters if name != "self"]


def api() -> Iterator[str]:
    yield "## Python API"
    yield "`help(NAME)` gives the arguments, results and errors of each. Errors are `RobodynError`s."
    for module, exports in public().items():
        rows = []
        for name, thing in exports.items():
            members = methods(thing) if inspect.isclass(thing) else {}
            for label, each in ({name: thing} | {f"{name}.{m}": f for m, f in members.items()}).items():
                summary = inspect.cleandoc(each.__doc__ or "").partition("\n\n")[0]
                rows.append((f"`{label}({', '.join(arguments(each))})`", prose(summary)))
        yield f"### `{module}`"
        yield table(("Name", "Summary"), rows)


def page() -> str:
    """The whole page, as it should be."""
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return "\n\n".join([written + MARK.rstrip(), *commands(), *parameters(), *messages(), *api()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
