"""The rules of the source: imports point one way, a class name has one meaning, the API is explained."""

import ast
import importlib
import inspect
import re
import sys
import textwrap
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from pkgutil import resolve_name

import pytest

from robodyn_control import Mode, State, load_robot, make_mode
from robodyn_control.modes import MODES, mode_class

ROOT = Path(__file__).parents[1]
_CONTROL = (
    *("arrays", "errors", "scales", "files", "parameters", "tracking", "signals", "robot", "tuning"),
    *("estimation", "models", "learning", "trajectories", "laws", "safety", "modes", "controller", "nodes"),
)
LAYERS = (*(f"robodyn_control.{name}" for name in _CONTROL), "robodyn_control", "robodyn_sim", "robodyn_cli")
"""Each imports only those before it. The bare ``robodyn_control`` is its ``__init__``."""
INTERFACES = (
    "robodyn_control:Law",
    "robodyn_control:Mode",
    "robodyn_control.learning.online:Learner",
    "robodyn_control.safety.verdict:Monitor",
    "robodyn_sim.plant:Plant",
)
DOCUMENTED = (
    "robodyn_control.learning.dataset:load_dataset",
    "robodyn_control.learning.logs.layout:load_layout",
    "robodyn_control.learning.logs.reading:read_logs",
    "robodyn_control.learning.offline:train",
    "robodyn_control.learning.online:Trainer",
    "robodyn_control.learning.scores:evaluate",
    "robodyn_control.trajectories.buffer:TrajectoryBuffer",
    "robodyn_sim.experiments.sweep:Sweep",
    "robodyn_sim.experiments.sweep:compare",
    "robodyn_sim.parallel:Failure",
    "robodyn_sim.parallel:Workers",
    "robodyn_sim.plant:Plant",
    "robodyn_sim.simulation:Run",
    "robodyn_sim.simulation:Simulation",
    "robodyn_sim.simulation:simulate",
)


@cache
def modules():
    """The syntax tree of each module of the source, by its dotted name."""
    paths = (path for name in ("cli", "control", "sim") for path in ROOT.glob(f"robodyn_{name}/**/*.py"))
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
            path.read_text(encoding="utf-8")
        )
        for path in paths
    }


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def module_of(name):
    """The module that an imported name is, or is in."""
    return name if name in modules() else name.rpartition(".")[0]


def layer(module):
    if module.startswith("robodyn_control."):
        return LAYERS.index(".".join(module.split(".")[:2]))
    return LAYERS.index(module.partition(".")[0])


@cache
def needs():
    return {
        name: {module_of(each) for each in imports(tree)} & modules().keys() - {name}
        for name, tree in modules().items()
    }


def test_a_layer_imports_only_those_beneath_it():
    assert [(name, other) for name in needs() for other in needs()[name] if layer(other) > layer(name)] == []


def test_no_modules_import_each_other_in_a_circle():
    # A package's __init__ gathers its modules, which is no circle.
    graph = {
        name: {other for other in found if not other.startswith(f"{name}.")}
        for name, found in needs().items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(modules())


def test_only_nodes_import_ros():
    found = {
        name for name, tree in modules().items() if any(re.match(r"rclpy\b", each) for each in imports(tree))
    }
    assert found and all(".nodes" in name for name in found)


def attributes(tree):
    return (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))


def test_nothing_outside_a_mode_writes_its_attributes():
    written = [
        f"{name}: {ast.unparse(node)}"
        for name, tree in modules().items()
        for node in attributes(tree)
        if isinstance(node.ctx, ast.Store) and re.search(r"(\b|_)mode$", ast.unparse(node.value))
    ]
    assert written == []


def test_no_test_reads_a_private_member():
    own = re.compile(r"(self|cls|os)\.\w+|.*\.(_replace|_asdict|_fields|_make|__\w+__)", re.DOTALL)
    read = [
        f"{path.name}: {ast.unparse(node)}"
        for path in (ROOT / "test").rglob("*.py")
        for node in attributes(ast.parse(path.read_text(encoding="utf-8")))
        if node.attr.startswith("_") and not own.fullmatch(ast.unparse(node))
    ]
    assert read == []


@pytest.mark.parametrize("name", MODES)
def test_every_mode_runs_the_one_cycle(name):
    assert mode_class(name).update is Mode.update


def test_a_state_passes_through_a_dozen_files_in_torque_mode():
    robot, files = load_robot("arm6"), set()
    mode = make_mode("torque", robot, {"law": "pid"})
    for cycle in range(200):  # Every monitor has its turns. The review of a quarter of a second comes later.
        sys.setprofile((lambda frame, *_: files.add(frame.f_code.co_filename)) if cycle else None)
        try:
            mode.update(State(cycle / 1000, robot.home))
        finally:
            sys.setprofile(None)
    assert 5 < len({file for file in files if "robodyn_control" in file}) <= 12


def test_a_class_name_belongs_to_one_class():
    homes = defaultdict(list)
    for name, tree in modules().items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(name)
    assert {name: places for name, places in homes.items() if len(places) > 1} == {}


def public():
    """What an ``__all__`` exports or the manual imports, and the five interfaces."""
    exporting = [
        importlib.import_module(name)
        for name, tree in modules().items()
        if any(isinstance(node, ast.Name) and node.id == "__all__" for node in ast.walk(tree))
    ]
    things = [getattr(module, name) for module in exporting for name in module.__all__]
    things += map(resolve_name, (*INTERFACES, *DOCUMENTED))
    return {thing for thing in things if inspect.isclass(thing) or inspect.isfunction(thing)}


def omissions(function, text):
    """What ``text``, the docstring of ``function``, leaves out. With no arguments, a line will do."""
    if not text:
        return ["a docstring"]
    if function is None:
        return []
    signature = inspect.signature(function)
    body = ast.parse(textwrap.dedent(inspect.getsource(function)))
    listed = re.findall(r"^    \**(\w+):", text.partition("Args:")[2], re.MULTILINE)
    arguments = [name for name in signature.parameters if name not in ("self", "cls")]
    missing = [f"Args: {name}" for name in arguments if name not in listed]
    if (
        arguments
        and signature.return_annotation not in (None, "None")
        and not re.search("Returns:|Yields:", text)
    ):
        missing.append("Returns")
    raises = any(isinstance(node, ast.Raise) for node in ast.walk(body))
    return missing + ["Raises"] * (raises and "Raises:" not in text)


def documented(thing):
    """Each function of ``thing`` with its name and its docstring. An override may leave that to its base."""
    if inspect.isfunction(thing):
        yield thing.__qualname__, thing, thing.__doc__ and inspect.getdoc(thing)
        return
    constructor = vars(thing).get("__init__")
    written = inspect.isfunction(constructor) and constructor.__code__.co_filename.endswith(".py")
    inherited = written and any(
        list(inspect.signature(base.__init__).parameters) == list(inspect.signature(constructor).parameters)
        for base in thing.__mro__[1:]
    )
    yield thing.__qualname__, constructor if written and not inherited else None, inspect.getdoc(thing)
    for name, member in vars(thing).items():
        if name.startswith("_") or any(hasattr(base, name) for base in thing.__mro__[1:]):
            continue
        if isinstance(member, property):
            yield f"{thing.__qualname__}.{name}", None, member.__doc__
        elif inspect.isfunction(function := inspect.unwrap(getattr(member, "__func__", member))):
            yield f"{thing.__qualname__}.{name}", function, inspect.getdoc(function)


def test_public_names_explain_their_arguments_results_and_errors():
    found = {
        f"{thing.__module__}:{name}": omissions(function, text)
        for thing in public()
        for name, function, text in documented(thing)
    }
    assert len(found) > 100
    lines = [f"{name} lacks {', '.join(missing)}" for name, missing in sorted(found.items()) if missing]
    assert not lines, "\n".join(lines)
