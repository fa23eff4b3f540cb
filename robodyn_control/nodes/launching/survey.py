"""The check before the first motion: what a running driver offers, and which modes that allows."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from robodyn_control.errors import ParameterError
from robodyn_control.nodes.common.settings import ACTION, EFFORT_CONTROLLER, TRAJECTORY_CONTROLLER

ONE_INTERFACE = ("ur_robot_driver/", "franka_hardware/", "flexiv_hardware/")
"""Plugins that list several command interfaces, and act on only one at a time."""
NO_EFFORT = ("kortex_driver/",)
"""Plugins that list an effort interface, and never act on it."""
COMPENSATED = ("ur_robot_driver/", "franka_hardware/")
"""Plugins whose arms add the torque of gravity and friction to each command."""
_OWN_CLOCK = "ur_controllers/ScaledJointTrajectoryController"
"""Before 3.3, or on Humble 2.13, it reads a stamp on a clock that speed scaling has left behind."""
_COMMANDS = ("position", "velocity", "effort")
FULL_RATE = 0.8
"""Of the update rate. States that come more slowly than this are a republished copy."""


def plugin_of(description: str, joints: Sequence[str]) -> tuple[str, dict[str | None, str]]:
    """The hardware plugin that a URDF gives ``joints``, and its parameters; empty if there is none."""
    for system in ET.fromstring(description.lstrip() or "<robot/>").findall("ros2_control"):
        if any(joint.get("name") in joints for joint in system.findall("joint")):
            settings = {
                each.get("name"): (each.text or "").strip() for each in system.findall("hardware/param")
            }
            return system.findtext("hardware/plugin", "").strip(), settings
    return "", {}


class LoadedController(NamedTuple):
    name: str
    active: bool
    claimed: Sequence[str] = ()
    """Command interfaces, as ``joint/interface``."""
    parameters: Mapping[str, Any] = {}
    """Of a trajectory controller: its joints, constraints and gains, and how it replaces a goal."""
    kind: str = ""
    version: tuple[int, ...] = ()
    """Of its package, if that is installed on this computer."""

    @property
    def keeps_stamps(self) -> bool:
        """Whether it runs a stamped goal at its times."""
        return self.kind != _OWN_CLOCK or self.version >= (3, 3) or (2, 13) <= self.version < (3,)

    @property
    def blends(self) -> bool:
        """Whether it approaches a goal that is stamped ahead from the measured pose: after 6.9."""
        replaces = self.parameters.get("allow_trajectory_replacement", False)
        return replaces and not self.parameters.get("interpolate_from_desired_state")

    @property
    def sink(self) -> dict[str, str]:
        """The parameter that names its topic for a stream of positions; empty if it has none."""
        if "JointTrajectoryController" in self.kind:
            return {"trajectory_topic": f"{self.name}/joint_trajectory"}
        forwards = self.kind.endswith(("/ForwardCommandController", "/JointGroupPositionController"))
        takes = forwards and all(each.endswith("/position") for each in self.claimed)
        return {"command_topic": f"{self.name}/commands"} if takes else {}

    @property
    def joints(self) -> list[str]:
        """Those that it moves. A UR's I/O controller claims six things too, and none is a joint."""
        parts = (each.rpartition("/") for each in self.claimed)
        moved = dict.fromkeys(name for name, _, kind in parts if kind in _COMMANDS)
        return list(self.parameters.get("joints") or moved)

    def gains(self, joint: str) -> dict[str, float]:
        """Its gains for ``joint``; empty unless it closes that loop by an effort."""
        given, prefix = self.parameters, f"gains.{joint}."
        closes = f"{joint}/effort" in self.claimed and f"{prefix}p" in given
        return {key.removeprefix(prefix): given[key] for key in given if closes and key.startswith(prefix)}

    def goal_tolerances(self, joints: Sequence[str]) -> dict[str, Any]:
        """Its own as robodyn's ``goal.*`` parameters, which are judged against the user's path."""
        found: dict[str, Any] = {
            ours: [max(self.parameters.get(f"constraints.{name}.{theirs}", 0.0), 0.0) for name in joints]
            for ours, theirs in (("goal.path_tolerance", "trajectory"), ("goal.tolerance", "goal"))
        }
        seconds = self.parameters.get("constraints.goal_time", 0.0)
        return found | ({"goal.time_tolerance": seconds} if seconds > 0 else {})


@dataclass(frozen=True)
class Survey:
    """What was read from the driver. A driver without ros2_control has only actions and states."""

    update_rate: float = 0.0
    """The controller_manager's; 0 if none answered."""
    enforces_limits: bool = False
    """The controller_manager clamps each command to the limits in ``description``."""
    description: str = ""
    """The driver's URDF."""
    command_interfaces: Sequence[str] = ()
    state_interfaces: Sequence[str] = ()
    controllers: Sequence[LoadedController] = ()
    actions: Sequence[str] = ()
    """FollowJointTrajectory servers; those in the launch's namespace by their relative names."""
    states_topic: str = "joint_states"
    states_rate: float = 0.0
    efforts: Mapping[str, bool] = field(default_factory=dict)
    """For each joint in the states, whether they hold an effort for it."""

    @property
    def heard(self) -> bool:
        """Whether there is any sign of a driver."""
        return bool(self.update_rate or self.actions or self.states_rate)

    def holder(self, joints: Sequence[str]) -> LoadedController | None:
        """The driver's active controller that has most of ``joints``; with none given, most joints."""

        def share(controller: LoadedController) -> int:
            return len([name for name in controller.joints if name in joints or not joints])

        ours = TRAJECTORY_CONTROLLER, EFFORT_CONTROLLER
        holders = [each for each in self.controllers if each.active and share(each) and each.name not in ours]
        return max(holders, key=share, default=None)

    def server(self, action: str) -> LoadedController | None:
        """The controller that serves ``action``, or that has a trajectory topic of that name."""
        name = action.removesuffix(f"/{ACTION}").removesuffix("/joint_trajectory").rpartition("/")[2]
        return next((each for each in self.controllers if each.name == name), None)

    def choose_action(self, given: str, joints: Sequence[str]) -> str:
        """The full name of the action or controller ``given``; by default the one that has the arm."""
        if given:
            named = given.rstrip("/").endswith(ACTION) or given in self.actions
            return given.rstrip("/") if named else f"{given.rstrip('/')}/{ACTION}"
        holder = self.holder(joints)
        found = [name for name in self.actions if not self.update_rate or self.server(name) is holder]
        return found[0] if len(found) == 1 and (holder or not self.update_rate) else ""

    def obstacles(self, joints: Sequence[str], interfaces: Sequence[str], action: str) -> dict[str, str]:
        """For each mode, why this arm cannot have it; empty where it can."""
        found = {
            "position": self._against_position(joints, action),
            "stream": self._against_stream(joints),
            "feedforward": self._against_effort(joints, interfaces, ("position", "velocity")),
            "torque": self._against_effort(joints, ["effort"], ("position",)),
        }
        if plugin_of(self.description, joints)[1].get("open_loop", "").lower() == "true":
            reason = "the driver reports its command as the position: set its hardware's open_loop to false"
            return dict.fromkeys(found, reason)
        for mode in ("torque", "stream") if self.states_rate < FULL_RATE * self.update_rate else ():
            found[mode] = found[mode] or (
                f"{self.states_topic} comes at {self.states_rate:.0f} Hz, and the controller_manager runs at"
                f" {self.update_rate:g} Hz: name the broadcaster's own topic as joint_states:="
            )
        return found

    def require_holder(self, name: str, joints: Sequence[str]) -> str:
        """The controller that holds the arm whenever robodyn does not. Raises if ``name`` cannot."""
        holder = self.holder(joints)
        if not name or (holder and holder.name == name):
            return holder.name if holder else ""
        loaded = [each.name for each in self.controllers]
        if holder:
            raise ParameterError(f"holding_controller is {name}, but {holder.name} has the arm: leave it out")
        if name not in loaded:
            raise ParameterError(f"holding_controller {name} is not loaded; there are {', '.join(loaded)}")
        return name

    def effort_clamps(self, joints: Sequence[str]) -> list[float]:
        """What the controller_manager lets through to each joint, in the drives' units."""
        urdf = ET.fromstring(self.description.lstrip() or "<robot/>")
        limits = {joint.get("name"): joint.find("limit") for joint in urdf.findall("joint")}
        found = [limits.get(name) if self.enforces_limits else None for name in joints]
        return [math.inf if limit is None else abs(float(limit.get("effort", 0))) for limit in found]

    def report(self, joints: Sequence[str], obstacles: Mapping[str, str]) -> list[str]:
        """Lines for a person."""
        lines = ["no controller_manager answers"]
        if self.update_rate:
            takes = [k for k in _COMMANDS if all(f"{name}/{k}" in self.command_interfaces for name in joints)]
            holder = getattr(self.holder(joints), "name", "no controller")
            lines = [
                f"the controller_manager runs at {self.update_rate:g} Hz, the joints take"
                f" {', '.join(takes) or 'no common command'}, and {holder} has them"
            ]
        effort = "with" if all(self.efforts.get(name) for name in joints) else "without"
        heard = f"comes at {self.states_rate:.0f} Hz, {effort} effort" if self.states_rate else "is silent"
        lines.append(f"{self.states_topic} {heard}")
        return lines + [f"{mode} mode: {f'no, {why}' if why else 'yes'}" for mode, why in obstacles.items()]

    def _against_position(self, joints: Sequence[str], action: str) -> str:
        others = f"there are {', '.join(self.actions)}" if self.actions else "is the driver running?"
        if not action:
            return f"no active FollowJointTrajectory server was found: name one as action:=; {others}"
        if not any(f"/{action}".endswith(f"/{name.lstrip('/')}") for name in self.actions):
            return f"nothing serves {action}; {others}"
        server = self.server(action)
        for other in self.controllers if server and not server.active else ():
            if other.active and set(other.joints) & set(joints):
                return f"the controller of {action} is not active, and {other.name} has the arm"
        if server and server.joints and set(server.joints) != set(joints):
            return f"{server.name} takes goals for {', '.join(server.joints)}: give those as joints:="
        return ""

    def _against_stream(self, joints: Sequence[str]) -> str:
        if not ((holder := self.holder(joints)) and holder.sink and set(joints) <= set(holder.joints)):
            return "no active trajectory controller or forward position controller has all of the joints"
        return ""

    def _against_effort(self, joints: Sequence[str], commands: Sequence[str], states: Sequence[str]) -> str:
        if not self.update_rate:
            return "it needs a controller_manager"
        if (plugin := plugin_of(self.description, joints)[0]).startswith(NO_EFFORT):
            return f"{plugin} does not act on an effort"
        for kinds, listed, what in (
            (commands, self.command_interfaces, "command"),
            (states, self.state_interfaces, "state"),
        ):
            for kind in kinds:
                if lacking := [name for name in joints if f"{name}/{kind}" not in listed]:
                    who = "the joints have" if len(lacking) == len(joints) else f"{lacking[0]} has"
                    return f"{who} no {kind} {what} interface"
        if len(commands) > 1 and plugin.startswith(ONE_INTERFACE):
            return f"{plugin} takes one command interface at a time: use interfaces:=effort"
        if 0 in (clamps := self.effort_clamps(joints)):
            return (
                f"the driver's URDF gives {joints[clamps.index(0)]} no effort limit, so all is clamped to 0"
            )
        return ""
