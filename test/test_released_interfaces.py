"""The flags, parameters, launch arguments and message fields of release 0.1.0 still take the same values.

``data/released_interfaces.json`` holds what the functions here gave on that release. It only ever grows.
"""

import argparse
import importlib
import json
import re
from pathlib import Path

import pytest

from robodyn_control.hardware.options import OPTIONS
from robodyn_control.hardware.settings import MANAGER_PARAMETERS, WATCHDOG_PARAMETERS
from robodyn_control.nodes.common.settings import controller_parameters
from robodyn_sim.scenario import NODE_PARAMETERS

ROOT = Path(__file__).parents[1]
RELEASED = json.loads((ROOT / "test/data/released_interfaces.json").read_text())
DECLARED = {
    **NODE_PARAMETERS,
    "controller": controller_parameters("torque"),
    "feedforward": (*controller_parameters("feedforward"), *MANAGER_PARAMETERS),
    "watchdog": WATCHDOG_PARAMETERS,
    "hardware.launch.py": OPTIONS,
}


def flags(command):
    """Each flag, and each positional argument by its place: its ``nargs``, if it is required, its choices."""
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"robodyn_cli.{command}").add_arguments(parser)
    return {
        flag: [each.nargs, each.required, list(each.choices or ())]
        for each in parser._actions
        for flag in each.option_strings or [str(parser._get_positional_actions().index(each))]
    }


def values(parameter):
    return {
        "type": type(parameter.default).__name__,
        "range": [parameter.minimum, parameter.maximum],
        "choices": list(parameter.choices),
        "per_joint": parameter.per_joint,
        "live": parameter.live,
    }


def fields(path):
    return re.findall(r"^[^#\s]+(?: \w+)?", path.read_text(encoding="utf-8"), re.MULTILINE)


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_takes_the_released_flags(command):
    released, present = RELEASED["flags"][command], flags(command)
    for flag, (nargs, _, choices) in released.items():
        assert present[flag][0] in (nargs, {None: "?", "+": "*"}.get(nargs, nargs)), flag
        assert not present[flag][2] or set(choices) <= set(present[flag][2]), flag
    assert [f for f, (_, required, _) in present.items() if required and not released.get(f, [0, 0])[1]] == []


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_no_new_flag_makes_a_released_abbreviation_ambiguous(command):
    def usable(names):
        starts = [name[:end] for name in names if name.startswith("--") for end in range(3, len(name) + 1)]
        return {start for start in starts if starts.count(start) == 1 or start in names}

    assert usable(RELEASED["flags"][command]) <= usable(flags(command))


@pytest.mark.parametrize("owner", RELEASED["parameters"])
def test_a_node_takes_the_released_parameters(owner):
    present = {each.name: values(each) for each in DECLARED[owner]}
    assert not RELEASED["parameters"][owner].keys() - present.keys()
    for name, before in RELEASED["parameters"][owner].items():
        now = present[name]
        assert now["type"] == before["type"], name
        assert now["range"][0] <= before["range"][0] and now["range"][1] >= before["range"][1], name
        assert not now["choices"] or set(before["choices"] or [None]) <= set(now["choices"]), name
        assert now["per_joint"] >= before["per_joint"] and now["live"] >= before["live"], name


@pytest.mark.parametrize("name", RELEASED["messages"])
def test_a_message_has_the_released_fields(name):
    assert not set(RELEASED["messages"][name]) - set(fields(ROOT / "robodyn_msgs" / name))


def test_the_released_executables_and_launch_files_exist():
    assert [name for name in RELEASED["files"] if not (ROOT / name).exists()] == []
