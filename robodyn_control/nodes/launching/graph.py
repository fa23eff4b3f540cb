"""The graph of ``hardware.launch.py``. All is checked before any process starts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from robodyn_control.errors import ParameterError, RobotError
from robodyn_control.laws import DEFAULT_LAW
from robodyn_control.learning.logs.names import is_accessory
from robodyn_control.modes import SERVO_MODES, mode_laws, require_law
from robodyn_control.nodes.common import settings
from robodyn_control.nodes.common.settings import ACTION, TRAJECTORY_CONTROLLER, split_names
from robodyn_control.nodes.goals import paths
from robodyn_control.nodes.launching import configuration
from robodyn_control.nodes.launching.configuration import TOPIC_PLUGINS
from robodyn_control.nodes.launching.options import OPTIONS, read_options
from robodyn_control.nodes.launching.processes import NodeSpec
from robodyn_control.nodes.launching.survey import COMPENSATED, FULL_RATE, Survey, plugin_of
from robodyn_control.parameters import Parameter, Parameters, flatten, select
from robodyn_control.robot import Robot, load_robot
from robodyn_control.tuning import merged

RATE = 500.0
"""Hz, where no driver states one: a common rate of drivers, and one that Python can keep."""
_DELAY_CYCLES = {"torque": 3, "feedforward": 1, "position": 1, "stream": 1}
"""Through two topics and the next cycle of the controller_manager, or within one cycle."""
_HANDOVER = 0.08
"""Seconds: a batch of states, planning and an action call, with as much again to spare."""
_SIMULATION = ("plant.", "stock.")


def graph_parameters() -> tuple[Parameter, ...]:
    """What any node of the graph declares."""
    others = settings.TRAINER_NODE_PARAMETERS, paths.PARAMETERS, settings.WATCHDOG_PARAMETERS
    return merged(settings.any_controller_parameters(), *others)


def driven_robot(given: Mapping[str, Any], survey: Survey | None, file: str) -> tuple[Robot, str]:
    """The robot that the options name, and its name or file. ``file`` holds the driver's description."""
    options = read_options(given)
    source = options["robot"] or ("robot_description" if options["attach"] else "scara")
    joints = split_names(options["joints"])
    if source == "robot_description":
        if not (survey and survey.description):
            raise RobotError("no URDF came on robot_description: start the driver first, or give robot:=")
        driver = survey.server(survey.choose_action(options["action"], [])) or survey.holder([])
        found = driver.joints if driver and driver.parameters else []
        if options["mode"] == "stream" or options["command_topic"]:
            found = [name for name in found if not is_accessory(name)]
        source, joints = file, joints or found
    return load_robot(source, joints or None), source


class HardwareGraph:
    """The nodes and the controllers' settings for one arm.

    Args:
        robot: The arm.
        source: The name or file by which the nodes load it.
        given: Options and parameters.
        survey: With ``attach``, what the running driver offers.

    Attributes:
        notes: What the check of the driver has found, for a person.
        simulation: The values that only a rehearsal uses.

    Raises:
        ParameterError: A value is not valid, or the arm cannot have the mode.
    """

    def __init__(
        self, robot: Robot, source: str, given: Mapping[str, Any], survey: Survey | None = None
    ) -> None:
        self.robot, self._source = robot, source
        self._options = options = read_options(given)
        self.simulation = {name: value for name, value in given.items() if name.startswith(_SIMULATION)}
        given = {name: value for name, value in given.items() if name not in self.simulation}
        declared = graph_parameters()
        # A robot's YAML describes its full-speed path, and may set limits of its own.
        own = select(declared, {k: v for k, v in robot.parameters.items() if not k.startswith("trajectory.")})
        chosen = Parameters((*declared, *OPTIONS), robot.joints, own, given)
        self.interfaces = sorted(split_names(options["interfaces"].lower().replace("+", ",")), reverse=True)
        self.mode = self._choose_mode(chosen["law"] if "law" in {*given, *own} else "")
        if self.mode in SERVO_MODES:
            self.interfaces = ["position"]
            if chosen["law"] not in mode_laws("position"):
                own.pop("law", None)
        self.simulated = options["simulate"] and not options["attach"] and options["plugin"] in TOPIC_PLUGINS
        self.notes: list[str] = []
        self._survey = survey if survey and survey.heard and options["attach"] else Survey()
        self._holder = self._survey.holder(robot.joint_names)
        self.action = f"{TRAJECTORY_CONTROLLER}/{ACTION}"
        if options["attach"]:
            named = self._survey.choose_action(options["action"], robot.joint_names)
            self.action = "" if options["trajectory_topic"] else named

        found = self._found(chosen["holding_controller"])
        rate = chosen["rate"] if "rate" in {*given, *own} else found.get("rate", RATE)
        compensated = (found | own | {name: chosen[name] for name in given}).get("gravity_compensated", False)
        layers = self._defaults(rate, compensated) | found | own
        layers |= {"trajectory.kind": "none", "autostart": self.mode in SERVO_MODES}
        layers |= select(declared, given) | {"mode": self.mode}
        self._values = Parameters(declared, robot.joints, layers)
        self.parameters = {name: self._values[name] for name in layers}
        self._check()
        if self._survey.heard:
            self._check_driver(found.get("rate", rate))

    def urdf(self) -> str:
        """The description for the controller_manager that the launch starts."""
        urdf = self.robot.urdf
        if self._options["plugin"].lower() != "urdf":
            pairs = [word.partition("=") for word in self._options["plugin_parameters"].split()]
            for word, _, _ in (pair for pair in pairs if not (pair[0] and pair[1])):
                raise ParameterError(f"plugin_parameters must be NAME=VALUE words, not '{word}'")
            options = {name: value for name, _, value in pairs}
            urdf = configuration.with_hardware(self.robot, self._options["plugin"], self.interfaces, options)
        return configuration.with_limits(urdf, self.robot, self._values["effort_scale"])

    def controllers(self) -> dict[str, Any]:
        """The robot's own part of the controllers' parameter file. ``controllers.yaml`` holds the rest."""
        nodes = {
            "controller_manager": {"update_rate": round(self.parameters["rate"])},
            settings.EFFORT_CONTROLLER: {"joints": list(self.robot.joint_names)},
            TRAJECTORY_CONTROLLER: self._stock_settings(),
        }
        return {f"/**/{name}": {"ros__parameters": values} for name, values in nodes.items()}

    def nodes(self) -> list[NodeSpec]:
        """All but the drives of a rehearsal."""
        declared = settings.controller_parameters(self.mode)
        trajectory = self.node("trajectory", paths.PARAMETERS)
        if self.mode == "position":
            driver = {"action": self.action, "trajectory_topic": self._options["trajectory_topic"]}
            return [trajectory, self.node("controller", declared, driver)]
        if self.mode == "stream":
            return [trajectory, self.node("controller", declared, self._sink())]
        specs = [trajectory, self.node("trainer", settings.TRAINER_NODE_PARAMETERS)]
        if self.mode == "feedforward":
            return [*specs, self.node("feedforward", (*declared, *settings.MANAGER_PARAMETERS))]
        # The controller must not start before the watchdog can pass its torque on.
        output = {"autostart": False, "command_joints": ",".join(self.robot.joint_names)}
        start = {"watchdog.activate": self.parameters["autostart"]}
        watchdog = self.node("watchdog", settings.WATCHDOG_PARAMETERS, start)
        return [*specs, self.node("controller", declared, output), watchdog]

    def node(
        self, executable: str, declarations: Sequence[Parameter], fixed: Mapping[str, Any] | None = None
    ) -> NodeSpec:
        """A node with the robot, its share of the parameters, and the values ``fixed``."""
        robot = {"robot": self._source, "joints": ",".join(self.robot.joint_names)}
        return NodeSpec(executable, {**robot, **select(declarations, self.parameters), **(fixed or {})})

    def _choose_mode(self, law: str) -> str:
        options = self._options
        mode: str = options["mode"]
        named = options["action"] or options["trajectory_topic"]
        if options["command_topic"]:
            if mode not in ("auto", "stream"):
                raise ParameterError(f"command_topic needs mode:=stream, and the mode is {mode}")
            mode = "stream"
        elif mode == "auto":
            positions = named or law in mode_laws("position") or self.interfaces == ["position"]
            mode = "position" if positions else "feedforward"
        return mode

    def _sink(self) -> dict[str, str]:
        """Where a stream goes: to the topic that was named, or else to the controller that has the arm."""
        options, holder = self._options, self._holder
        named = {name: options[name] for name in ("command_topic", "trajectory_topic") if options[name]}
        if not options["attach"]:
            return {"trajectory_topic": f"{TRAJECTORY_CONTROLLER}/joint_trajectory"}
        if not holder or self.parameters.get("command_joints"):
            return named or (holder.sink if holder else {})
        return (named or holder.sink) | {"command_joints": ",".join(holder.joints)}

    def _defaults(self, rate: float, gravity_compensated: bool) -> dict[str, Any]:
        defaults: dict[str, Any] = {"rate": rate, "delay": min(_DELAY_CYCLES[self.mode] / rate, 0.1)}
        defaults |= {"stream.horizon": 0.9, "stream.lead": 0.2, "use_velocity": False}
        if self.mode == "feedforward":
            defaults |= {"law": DEFAULT_LAW, "stream.horizon": 1.5}
        elif self.mode == "position":
            defaults |= {"stream.horizon": 1.5, "stream.lead": 0.4, "position.handover": _HANDOVER}
        elif self.mode == "stream":  # A generated path comes in chunks: the status is slower than the arm.
            defaults |= {"stream.preview": 0.9}
        if self._options["limits"] == "low":
            defaults |= configuration.slow_paths(self.robot)
            # In position mode the user's goals must run as they do without robodyn.
            if self.mode not in SERVO_MODES:
                defaults |= configuration.low_limits(self.robot, gravity_compensated)
        return defaults

    def _found(self, holder: str) -> dict[str, Any]:
        """The parameters that the driver itself settles."""
        survey, names = self._survey, self.robot.joint_names
        found: dict[str, Any] = {}
        if rate := survey.update_rate or round(survey.states_rate):
            found["rate"] = max(rate, 10)
        if self.mode not in SERVO_MODES:
            if survey.update_rate:
                found["holding_controller"] = survey.require_holder(holder, names)
            keeps_plugin = self._options["plugin"].lower() == "urdf"
            hardware = survey.description or (self.robot.urdf if keeps_plugin else "")
            plugins = self._options["plugin"], plugin_of(hardware, names)[0]
            if any(plugin.startswith(COMPENSATED) for plugin in plugins):
                found |= {"gravity_compensated": True, "friction_compensated": True}
        elif self.mode == "position" and (
            server := survey.server(self.action or self._options["trajectory_topic"])
        ):
            found |= {"driver.stamps": server.keeps_stamps, "driver.blends": server.blends}
            found |= server.goal_tolerances(names) if server.parameters else {}
            found["rate"] = server.parameters.get("update_rate") or found.get("rate", RATE)
        return found

    def _stock_settings(self) -> dict[str, Any]:
        found: dict[str, Any] = {"joints": [*self.robot.joint_names], "command_interfaces": self.interfaces}
        if "effort" in self.interfaces:
            found["gains"] = self._drivers_gains() or configuration.stock_gains(self.robot, self.parameters)
        return found

    def _drivers_gains(self) -> dict[str, dict[str, float]]:
        gains = {name: self._holder.gains(name) if self._holder else {} for name in self.robot.joint_names}
        return gains if self._options["stock_gains"] == "driver" and all(gains.values()) else {}

    def _check(self) -> None:
        options, interfaces = self._options, self._options["interfaces"]
        if self.mode not in SERVO_MODES and self.interfaces not in (["effort"], ["position", "effort"]):
            raise ParameterError(f"interfaces must be effort or position,effort, not '{interfaces}'")
        if self.mode == "torque" and self.interfaces != ["effort"]:
            raise ParameterError("torque mode takes the effort interface alone; use mode:=feedforward")
        if "law" in self.parameters:
            require_law(self.mode, self.parameters["law"], "mode:=")
        if options["plugin"].lower() == "urdf" and "<ros2_control" not in self.robot.urdf:
            raise ParameterError(
                f"plugin:=urdf needs a <ros2_control> element, and {self.robot.name} has none"
            )
        if self.mode == "position" and not (self.action or options["trajectory_topic"] or self._survey.heard):
            raise ParameterError("no driver answers: start it first, or name its server as action:=")
        if f"/{self.action}".endswith(f"/trajectory/{ACTION}"):
            raise ParameterError(f"{self.action} is robodyn's own action: name the driver's")

    def _check_driver(self, rate: float) -> None:
        survey, names, values = self._survey, self.robot.joint_names, self._values
        obstacles = survey.obstacles(
            names, self.interfaces if self.mode == "feedforward" else ["effort"], self.action
        )
        if self._options["trajectory_topic"]:
            obstacles["position"] = ""
        if not survey.update_rate and self._sink():
            obstacles["stream"] = ""
        self.notes += survey.report(names, obstacles)
        if obstacles[self.mode]:
            raise ParameterError("\n  ".join([f"this arm cannot have {self.mode} mode:", *self.notes]))
        if not FULL_RATE < values["rate"] / rate < 1 / FULL_RATE:
            self.notes.append(
                f"rate is {values['rate']:g} Hz, but the driver runs at {rate:g} Hz: leave it out"
            )
        if self.mode == "stream":
            self.notes.append(f"corrected positions go to {next(iter(self._sink().values()))}")
        elif self.mode == "position":
            self.notes.append(f"corrected goals go to {self.action or self._options['trajectory_topic']}")
            if not values["driver.stamps"]:
                self.notes.append(
                    "this controller may misread a stamp, so a cancel or a newer goal stops the arm first,"
                    " and generated paths cannot run. With ur_controllers 3.3 or newer, set driver.stamps"
                )
        else:
            self._check_effort()

    def _check_effort(self) -> None:
        survey, names, values = self._survey, self.robot.joint_names, self._values
        if self._options["stock_gains"] == "driver":
            derived = "derived gains: the driver runs none on effort"
            whose = "the driver's gains" if self._drivers_gains() else derived
            self.notes.append(f"{TRAJECTORY_CONTROLLER} gets {whose}")
        self._check_loaded()
        # Clamping first keeps learning true to what acts.
        clamps = values["effort_scale"] * survey.effort_clamps(names)
        wanted = np.where(values["limits.effort"] > 0, values["limits.effort"], self.robot.effort_limit)
        if (clamps < wanted).any():
            self.parameters["limits.effort"] = np.minimum(clamps, wanted)
            self.notes.append(
                "limits.effort is lowered to the driver's URDF, which its controller_manager enforces"
            )

    def _check_loaded(self) -> None:
        """A controller keeps the settings that it was loaded with, whatever the launch asks for."""
        if not (loaded := self._survey.server(TRAJECTORY_CONTROLLER)):
            return
        wanted = self._stock_settings()
        if loaded.active and self._options["stock_gains"] == "driver":
            del wanted["gains"]  # It has taken the arm from the controller whose gains it got.
        for name, value in flatten(flatten(wanted)).items():
            if str(loaded.parameters.get(name, value)) != str(value):  # As text, since a gain may be NaN.
                raise ParameterError(
                    f"{loaded.name} is still loaded from an earlier launch, with another {name}. Give"
                    f" the arm back to its driver, and run: ros2 control unload_controller {loaded.name}"
                )
