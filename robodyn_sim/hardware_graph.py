"""The graph on ros2_control, for ``hardware.launch.py``. All is checked before any process starts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from robodyn_control import Robot
from robodyn_control.errors import ParameterError
from robodyn_control.files import read_yaml
from robodyn_control.hardware import configuration
from robodyn_control.hardware.configuration import TOPIC_PLUGINS
from robodyn_control.hardware.settings import FEEDFORWARD_LAWS, MANAGER_PARAMETERS, WATCHDOG_PARAMETERS
from robodyn_control.modes import require_law
from robodyn_control.nodes.common.processes import NodeSpec
from robodyn_control.nodes.common.settings import controller_parameters, split_names
from robodyn_control.parameters import Parameter, Parameters, flatten, select
from robodyn_sim import drives
from robodyn_sim.scenario import ALL_PARAMETERS, NODE_PARAMETERS

OPTIONS = (
    Parameter(
        "robot", "", "", "A bundled robot or a file. Default: scara, or with attach robot_description."
    ),
    Parameter("joints", "", "", "The controlled joints. Default: the description's arm."),
    Parameter(
        "mode",
        "auto",
        "",
        "Who closes the loop. auto is feedforward, unless the law needs torque.",
        choices=("auto", "feedforward", "torque"),
    ),
    Parameter("interfaces", "effort", "", "The command interfaces: effort, or position,effort."),
    Parameter("plugin", TOPIC_PLUGINS[0], "", "The hardware plugin, or urdf to keep the description's own."),
    Parameter("plugin_parameters", "", "", "For the plugin, as in 'port=/dev/ttyUSB0 baud=115200'."),
    Parameter("simulate", True, "", "Put robodyn's plant behind a topic-based plugin."),
    Parameter("attach", False, "", "Use the controller_manager that a driver has started."),
    Parameter("joint_states", "joint_states", "", "The topic of the states, at the full rate."),
    Parameter("limits", "low", "", "Low, for first motions, or the robot's own.", choices=("low", "full")),
    Parameter("realtime", True, "", "Give the processes in the loop real-time priority, where permitted."),
    Parameter("namespace", "", "", "Of all nodes and topics."),
    Parameter("rviz", False, "", "Start RViz."),
    Parameter("rqt", False, "", "Start rqt."),
)
PARAMETERS = tuple({each.name: each for each in (*ALL_PARAMETERS, *WATCHDOG_PARAMETERS)}.values())

RATE = 500.0
_DELAY_CYCLES = {"torque": 3, "feedforward": 1}
"""Through two topics and the next cycle of the controller_manager, or within one cycle."""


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


def read_options(given: Mapping[str, Any]) -> Parameters:
    return Parameters(OPTIONS, 0, select(OPTIONS, given))


class HardwareGraph:
    """``given`` holds options and parameters. Nodes load ``robot`` by the name or file ``source``."""

    def __init__(self, robot: Robot, source: str, given: Mapping[str, Any]) -> None:
        self._robot, self._source = robot, source
        self._options = options = read_options(given)
        chosen = Parameters((*PARAMETERS, *OPTIONS), robot.joints, robot.parameters, given)
        self.mode: str = options["mode"]
        if self.mode == "auto":
            needs_torque = "law" in {*given, *robot.parameters} and chosen["law"] not in FEEDFORWARD_LAWS
            self.mode = "torque" if needs_torque else "feedforward"
        self.interfaces = sorted(split_names(options["interfaces"].lower().replace("+", ",")), reverse=True)
        self.simulated = options["simulate"] and not options["attach"] and options["plugin"] in TOPIC_PLUGINS

        rate = chosen["rate"] if "rate" in {*given, *robot.parameters} else RATE
        defaults = {"rate": rate, "delay": _DELAY_CYCLES[self.mode] / rate}
        defaults |= {"stream.horizon": 0.9, "stream.lead": 0.2, "use_velocity": False}
        defaults |= {"law": "mlp"} if self.mode == "feedforward" else {}
        low = (
            configuration.low_limits(robot, chosen["gravity_compensated"])
            if options["limits"] == "low"
            else {}
        )
        # A robot's YAML describes its full-speed path, and may set limits of its own.
        own = {name: value for name, value in robot.parameters.items() if not name.startswith("trajectory.")}
        layers = (
            defaults | low | own | {"trajectory.kind": "none", "autostart": False} | select(PARAMETERS, given)
        )
        values = Parameters(PARAMETERS, robot.joints, layers)
        self.parameters = {name: values[name] for name in layers}
        self._check()

    def urdf(self) -> str:
        if self._options["plugin"].lower() == "urdf":
            return self._robot.urdf
        pairs = [word.partition("=") for word in self._options["plugin_parameters"].split()]
        for word, _, _ in (pair for pair in pairs if not (pair[0] and pair[1])):
            raise ParameterError(f"plugin_parameters must be NAME=VALUE words, not '{word}'")
        options = {name: value for name, _, value in pairs}
        return configuration.with_hardware(self._robot, self._options["plugin"], self.interfaces, options)

    def controllers(self) -> dict[str, Any]:
        return configuration.controller_parameters(self._robot, self.parameters, self.interfaces)

    def nodes(self) -> list[NodeSpec]:
        specs = [self._node("trajectory", NODE_PARAMETERS["trajectory"])]
        specs += [self._node("trainer", NODE_PARAMETERS["trainer"])]
        if self.mode == "feedforward":
            specs += [
                self._node(
                    "feedforward",
                    (*controller_parameters(self.mode), *MANAGER_PARAMETERS),
                    {"mode": self.mode},
                )
            ]
        else:
            # The controller must not start before the watchdog can pass its torque on.
            output = {
                "mode": self.mode,
                "autostart": False,
                "command_joints": ",".join(self._robot.joint_names),
            }
            specs += [self._node("controller", controller_parameters(self.mode), output)]
            specs += [
                self._node(
                    "watchdog", WATCHDOG_PARAMETERS, {"watchdog.activate": self.parameters["autostart"]}
                )
            ]
        return specs + ([self._node("drives", drives.PARAMETERS)] if self.simulated else [])

    def _node(
        self, executable: str, declarations: Sequence[Parameter], fixed: Mapping[str, Any] | None = None
    ) -> NodeSpec:
        robot = {"robot": self._source, "joints": self._options["joints"]}
        return NodeSpec(executable, {**robot, **select(declarations, self.parameters), **(fixed or {})})

    def _check(self) -> None:
        if self.interfaces not in (["effort"], ["position", "effort"]):
            raise ParameterError(
                f"interfaces must be effort or position,effort, not '{self._options['interfaces']}'"
            )
        if self.mode == "torque" and self.interfaces != ["effort"]:
            raise ParameterError("torque mode takes the effort interface alone; use mode:=feedforward")
        if "law" in self.parameters:
            require_law(self.mode, self.parameters["law"], "mode:=")
        if self._options["plugin"].lower() == "urdf" and "<ros2_control" not in self._robot.urdf:
            raise ParameterError(
                f"plugin:=urdf needs a <ros2_control> element, and {self._robot.name} has none"
            )
        if self.simulated:
            self._robot.require_inertias("a rehearsal")
