"""robodyn's stream mode for any LeRobot robot: put ``robodyn_`` before its ``--robot.type``.

In a loop of your own, call ``correct(robot)`` before ``robot.connect()``.
"""

import logging
import math
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, fields
from importlib import import_module
from pkgutil import iter_modules
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
from lerobot import robots
from lerobot.motors import MotorNormMode
from lerobot.robots import Robot, RobotConfig, make_robot_from_config
from lerobot.utils.import_utils import register_third_party_plugins

from robodyn_control import State, load_robot, make_mode
from robodyn_control.errors import ParameterError
from robodyn_control.learning.logs.names import is_accessory

_UNITS = {"rad": 1.0, "deg": math.pi / 180}
_SPANS = {MotorNormMode.RANGE_M100_100: 200, MotorNormMode.RANGE_0_100: 100}
_SILENCE = 0.25
"""Seconds with no action after which they have ended: four periods of the slowest loop."""
_log = logging.getLogger("robodyn")


def correct(robot: Robot, parameters: dict[str, Any] | None = None, unit: str = "") -> Robot:
    """Make ``robot`` correct its actions from its next ``connect`` on, and return it.

    It stays an instance of its own class, with its name, cameras and calibration.

    Args:
        robot: Not yet connected.
        parameters: Stream mode's, such as ``position.imitate``. ``rate`` is 30 Hz, which serves 15 to 60.
        unit: ``rad`` or ``deg``, for a robot with no motor bus that tells it.
    """
    if robot.is_connected or isinstance(robot, _Corrected):
        raise ParameterError("call correct(robot) once, before robot.connect()")
    robot.__class__ = type(type(robot).__name__, (_Corrected, type(robot)), {})
    robot.robodyn_options = parameters or {}, unit
    return robot


class _Corrected(Robot):
    """Stands before the robot's own class, whose ``send_action`` and its limits have the last word."""

    robodyn: "_Stream | None" = None
    _last: dict[str, Any] | None = None
    _acted = math.inf

    def connect(self, *arguments: Any, **named: Any) -> None:
        super().connect(*arguments, **named)
        self.robodyn = _Stream(self, *self.robodyn_options)

    def get_observation(self) -> dict[str, Any]:
        now, observation = time.monotonic(), super().get_observation()
        if self.robodyn:
            self.robodyn.observe(now, observation)
            if now - self._acted > _SILENCE:
                self._settle()
        return observation

    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        """Returns the action without the correction, so that no recording holds it. A clipped one as sent."""
        if not self.robodyn:
            return super().send_action(action)
        command = self.robodyn.command(action)
        sent = super().send_action(action | command)
        self._last, self._acted = action if command else None, time.monotonic()
        whole = {key for key in command if math.isclose(sent.get(key, math.nan), command[key], abs_tol=1e-4)}
        self.robodyn.obeyed = len(whole) == len(self.robodyn.keys)
        return sent | {key: action[key] for key in whole}

    def disconnect(self) -> None:
        stream = self.robodyn
        with ExitStack() as afterwards:
            if stream:
                afterwards.callback(stream.close)
            afterwards.callback(super().disconnect)
            afterwards.callback(setattr, self, "robodyn", None)
            self._settle()

    def _settle(self) -> None:
        """Actions that end in motion would leave their lead in the motors, so the last is sent as it came."""
        action, self._last = self._last, None
        if action and self.robodyn:
            self.robodyn.obeyed = False
            super().send_action(action)


class _Stream:
    """The mode, in LeRobot's names and units."""

    def __init__(self, robot: Robot, parameters: dict[str, Any], unit: str) -> None:
        joints = (key for key in robot.action_features if key.endswith((".pos", ".q")))
        self.keys = [key for key in joints if key in robot.observation_features and not is_accessory(key)]
        if not self.keys:
            raise ParameterError(f"{robot.name} takes no joint positions that it also reports")
        names = [key.rpartition(".")[0] for key in self.keys]
        self._radians = np.array([_radians(robot, name, unit) for name in names])
        own = {"rate": 30.0, "state_file": str(robot.calibration_dir / f"{robot.id}.robodyn.npz")}
        robot.calibration_dir.mkdir(parents=True, exist_ok=True)
        self.mode = make_mode("stream", load_robot(_description(names), names), own | parameters)
        self.mode.connect(background=True)
        self.obeyed = False
        """The last command reached the motors as it was, so the next state may be learnt from."""
        self._unknown = self._position = np.full(len(names), np.nan)
        self._time = 0.0
        _log.info(
            f"robodyn corrects {', '.join(names)}. A recording holds the actions without that correction"
        )

    def observe(self, now: float, observation: dict[str, Any]) -> None:
        self._time, self._position = now, self._radians * [float(observation[key]) for key in self.keys]

    def command(self, action: dict[str, Any]) -> dict[str, float]:
        """The corrected joints. Empty before the first observation, and for an action that lacks a joint."""
        if not all(key in action for key in self.keys):
            return {}
        self.mode.target(self._radians * [float(action[key]) for key in self.keys])
        position, self._position = self._position, self._unknown
        command = self.mode.update(State(self._time, position, speed_scaling=float(self.obeyed)))
        while self.mode.events:
            _log.warning(f"robodyn: {self.mode.events.popleft()}")
        return (
            {} if command is None else dict(zip(self.keys, (command / self._radians).tolist(), strict=True))
        )

    def close(self) -> None:
        self.mode.learn()
        if path := self.mode.parameters["state_file"]:
            self.mode.save_state()
            _log.info(f"robodyn saved what it learnt as {path}")


def _radians(robot: Robot, joint: str, unit: str) -> float:
    """In one of the joint's units."""
    side, _, rest = joint.partition("_")
    for arm, name in ((robot, joint), (getattr(robot, f"{side}_arm", None), rest)):
        if motor := getattr(bus := getattr(arm, "bus", None), "motors", {}).get(name):
            if motor.norm_mode not in _SPANS:
                return _UNITS["deg"]
            counts = bus.calibration[name].range_max - bus.calibration[name].range_min
            return math.tau * counts / (bus.resolution(motor.model) - 1) / _SPANS[motor.norm_mode]
    if unit.strip().lower() not in _UNITS:
        raise ParameterError(f"{robot.name} does not tell the unit of {joint}: give --robot.unit=rad or deg")
    return _UNITS[unit.strip().lower()]


def _description(names: list[str]) -> str:
    """A URDF with only the joints' names. Its limits are out of reach, since the robot keeps its own."""
    joints = (
        f'<link name="{k + 1}"/><joint name={quoteattr(name)} type="revolute"><parent link="{k}"/>'
        f'<child link="{k + 1}"/><limit lower="-100" upper="100" velocity="100" effort="1"/></joint>'
        for k, name in enumerate(names)
    )
    return f'<robot name="arm"><link name="0"/>{"".join(joints)}</robot>'


def Robodyn(config: RobotConfig) -> Robot:
    """LeRobot builds a robot by calling what has its configuration's name, less ``Config``."""
    [plain] = type(config).__bases__
    own = plain(**{each.name: getattr(config, each.name) for each in fields(plain) if each.init})
    return correct(make_robot_from_config(own), config.robodyn, config.unit)


def _register(name: str, plain: type[RobotConfig]) -> None:
    @RobotConfig.register_subclass(f"robodyn_{name}")
    @dataclass(kw_only=True)
    class RobodynConfig(plain):
        # Stream mode's parameters, such as "{position.imitate: servo.npz}"
        robodyn: dict[str, Any] = field(default_factory=dict)
        # rad or deg, for a robot with no motor bus
        unit: str = ""


# A robot has its type once it is imported, which may not have happened yet.
register_third_party_plugins()
for _module in iter_modules(robots.__path__, "lerobot.robots."):
    with suppress(ImportError):  # Its extra is not installed.
        import_module(_module.name)
for _name, _plain in list(RobotConfig.get_known_choices().items()):
    _register(_name, _plain)
