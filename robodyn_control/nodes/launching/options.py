"""The arguments of ``hardware.launch.py``, and the files that hold them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robodyn_control.errors import ParameterError
from robodyn_control.files import read_yaml
from robodyn_control.modes import MODES, mode_laws
from robodyn_control.nodes.common.settings import DRIVER_PARAMETERS
from robodyn_control.nodes.launching.configuration import TOPIC_PLUGINS
from robodyn_control.parameters import Parameter, Parameters, flatten, select, suggest

OPTIONS = (
    Parameter("arm", "", "", "The settings for one maker's driver: the name of a file in config/arms."),
    Parameter(
        "robot", "", "", "A bundled robot or a file. Default: scara, or with attach robot_description."
    ),
    Parameter("joints", "", "", "The controlled joints. Default: the driver's, or the description's arm."),
    Parameter(
        "mode",
        "auto",
        "",
        "What robodyn sends. auto is feedforward, or position with an action or its law. It is never torque.",
        choices=("auto", "feedforward", "torque", "position", "stream"),
    ),
    *DRIVER_PARAMETERS,
    Parameter("interfaces", "effort", "", "In feed-forward mode: effort, or position,effort."),
    Parameter("plugin", TOPIC_PLUGINS[0], "", "The hardware plugin, or urdf to keep the description's own."),
    Parameter("plugin_parameters", "", "", "For the plugin, as in 'port=/dev/ttyUSB0 baud=115200'."),
    Parameter("simulate", True, "", "Put robodyn's plant behind a topic-based plugin."),
    Parameter("attach", False, "", "Use a driver that is running. Naming its action or topic implies it."),
    Parameter(
        "stock_gains",
        "robodyn",
        "",
        "The stock controller's gains: derived from the robot, or those of the driver's own on effort.",
        choices=("robodyn", "driver"),
    ),
    Parameter("joint_states", "joint_states", "", "The topic of the states, at the full rate."),
    Parameter("limits", "low", "", "Low, for first motions, or the robot's own.", choices=("low", "full")),
    Parameter("realtime", True, "", "Give the processes in the loop real-time priority, where permitted."),
    Parameter("namespace", "", "", "Of all nodes and topics."),
    Parameter("rviz", False, "", "Start RViz."),
    Parameter("rqt", False, "", "Start rqt."),
)


def read_options(given: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(Parameters(OPTIONS, 0, select(OPTIONS, given)))
    options["attach"] |= bool(options["action"] or options["trajectory_topic"] or options["command_topic"])
    return options


def gather(arguments: Mapping[str, Any], arms: Path) -> dict[str, Any]:
    """``arguments``, over their ``params_file``, over the file in the folder ``arms`` that ``arm`` names."""
    given = dict(arguments)
    if "params_file" in given:
        given = _over(read_parameter_file(given.pop("params_file")), given)
    if name := str(given.get("arm") or "").strip():
        files = {file.stem: file for file in sorted(arms.glob("*.yaml"))}
        if (key := name.lower().removesuffix(".yaml").replace("-", "_")) not in files:
            raise ParameterError(f"there is no arm file '{name}'; {suggest(key, files)}")
        given = _over(read_parameter_file(files[key]), given)
    return given


def _over(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """Where a file pairs a mode with a law, overriding one drops the other if the two no longer fit."""
    values = {**lower, **upper}
    if {"mode", "law"} <= lower.keys() and len(changed := {"mode", "law"} & upper.keys()) == 1:
        mode, law = (str(values[name]).strip().lower() for name in ("mode", "law"))
        if mode not in MODES or law not in mode_laws(mode):
            del values["law" if "mode" in changed else "mode"]
    return values


def read_parameter_file(path: str | Path) -> dict[str, Any]:
    """A ROS parameter file, or plain ``name: value`` lines. A name has one value for the whole graph."""
    values: dict[str, Any] = {}

    def collect(section: Mapping[Any, Any], depth: int) -> None:
        for key, value in section.items():
            if isinstance(value, Mapping) and depth < 8 and (key == "ros__parameters" or _names_nodes(value)):
                collect(value, depth + 1)
                continue
            for name, entry in flatten({key: value}).items():
                if values.setdefault(name, entry) != entry:
                    raise ParameterError(f"{path} gives {name} two values; all nodes must agree on it")

    collect(read_yaml(path, ParameterError), 0)
    values.pop("use_sim_time", None)
    return values


def _names_nodes(section: Mapping[Any, Any]) -> bool:
    inner = [value for value in section.values() if isinstance(value, Mapping)]
    return "ros__parameters" in section or any("ros__parameters" in value for value in inner)
