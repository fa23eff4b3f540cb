"""Every name that release 0.1.0 documents or exports still imports, with its members and argument names.

``data/released_api.json`` was written by running this file on that release. It only ever grows.
"""

import dataclasses
import inspect
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name

import pytest

FILE = Path(__file__).parent / "data" / "released_api.json"
EXPORTING = (
    "robodyn_control",
    "robodyn_control.controller",
    "robodyn_control.laws",
    "robodyn_control.laws.composite",
    "robodyn_control.laws.nn",
    "robodyn_control.laws.wavelet",
    "robodyn_control.models",
    "robodyn_control.robot",
    "robodyn_control.trajectories",
    "robodyn_sim.scenario",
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


def arguments(thing):
    """Their names, with ``=`` after one that may be left out."""
    if not (inspect.isfunction(thing) or inspect.ismethod(thing)):
        return []
    found = inspect.signature(thing).parameters.values()
    return [p.name + "=" * (p.default is not p.empty or p.kind.name.startswith("VAR")) for p in found]


def describe(thing):
    """Each public member with its arguments. A table of parameters or of classes gives its names."""
    if isinstance(thing, Sequence | Mapping) and not isinstance(thing, str):
        return {getattr(entry, "name", entry): [] for entry in thing}
    if not inspect.isclass(thing):
        return {"()": arguments(thing)}
    names = {name for name in dir(thing) if name[0] != "_"} - {*dir(tuple), *dir(Exception)}
    names |= {field.name for field in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else set()
    return {name: arguments(getattr(thing, name, None)) for name in ["__init__", *sorted(names)]}


@pytest.mark.parametrize(
    ("name", "released"), json.loads(FILE.read_text()).items(), ids=lambda v: str(v)[:60]
)
def test_a_released_name_takes_the_same_calls(name, released):
    present = describe(resolve_name(name))
    assert not released.keys() - present.keys()
    for member, before in released.items():
        kept, added = present[member][: len(before)], present[member][len(before) :]
        assert [
            new if old.endswith("=") else new.rstrip("=") for old, new in zip(before, kept, strict=True)
        ] == before, member
        assert all(argument.endswith("=") for argument in added), member


def test_a_controller_keeps_its_attributes():
    from robodyn_control import Controller, load_robot

    controller = Controller(load_robot("axis"), "pd")
    assert controller.law.name == "pd" and controller.fault is None and not controller.events
    assert controller.tuning.period == 1 / controller.parameters["rate"]
    assert controller.history.drain().position.shape == (0, controller.robot.joints)


if __name__ == "__main__":
    exported = [f"{module}:{name}" for module in EXPORTING for name in resolve_name(module).__all__]
    lines = (f'"{name}": {json.dumps(describe(resolve_name(name)))}' for name in (*exported, *DOCUMENTED))
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
