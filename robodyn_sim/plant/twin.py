"""An identified servo as the plant. It moves as the arm did in its log, with the load that it had there."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Vector
from robodyn_control.errors import ParameterError
from robodyn_control.learning.servo.servo_file import ServoFile, load_servo_file
from robodyn_control.models.servo.forward import ServoMotion
from robodyn_control.modes import chosen_mode
from robodyn_control.signals import STEP
from robodyn_control.tuning import RATE
from robodyn_sim.plant.engine import Engine

_STREAM_RATE = 100.0
"""Hz: that of MoveIt Servo. No source of targets runs as fast as a torque loop."""
_FELT = ("servo", "servo_joints", "start", "seed", "encoder_counts", "delay_cycles", "jitter_cycles")
"""The ``plant.*`` parameters that still act. The others are of bodies and drives, which the file replaces."""


class Twin:
    """A servo file's forward model, stepped with one command in each cycle. It needs no description.

    Args:
        file: From ``load_servo_file``. Every array has its joints, in its order.
        position: Where the arm rests at first.
        period: Seconds in a cycle; by default that of the file's log.
    """

    def __init__(self, file: ServoFile, position: Vector, period: float = 0.0) -> None:
        self._model, self._offset, self.period = file.model.forward, file.offset, period or file.period
        dynamics, start = self._model.dynamics, np.array(position, float)
        self.motion = ServoMotion(dynamics, start, start, 0 * start, self._model.sag(start[None])[0])
        length = math.ceil(max(dynamics.delay.max(), self._model.basis.lag) / self.period) + 2
        self._commands = deque([start] * length, length)
        self._substeps = max(1, round(self.period / STEP))

    def step(self, command: Vector) -> Vector:
        """The position one period after ``command`` was given, with the delay that the log showed."""
        self._commands.appendleft(command - self._offset)
        commands, joints, h = np.array(self._commands), range(len(command)), self.period / self._substeps

        def ago(seconds: Vector) -> Vector:
            """By lines between the commands. A delay under one period reaches a little past the newest."""
            newer = np.maximum(seconds // self.period, 0).astype(int)
            share = seconds / self.period - newer
            return (1 - share) * commands[newer, joints] + share * commands[newer + 1, joints]

        [sag] = self._model.sag(ago(0 * command + self._model.basis.lag - self.period / 2)[None])
        for done in range(1, self._substeps + 1):
            self.motion.step(ago(self._model.dynamics.delay - done * h), sag, h)
        return self.motion.position


def is_twin(parameters: Mapping[str, Any]) -> bool:
    """Whether ``plant.servo`` names a file."""
    return str(parameters.get("plant.servo")).lower().endswith(".npz")


def twin_defaults(robot: Robot, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """What a twin, or else a stream, gives every component, unless the user or the robot's YAML does."""
    if not is_twin(given := robot.parameters | dict(parameters)):
        return {"rate": _STREAM_RATE} if chosen_mode(robot, given) == "stream" and "rate" not in given else {}
    rate = round(1 / load_servo_file(given["plant.servo"]).period)
    own = {"mode": "position", "rate": float(np.clip(rate, RATE.minimum, RATE.maximum))}
    # The stock controller derives gains for an effort interface, which a twin never uses.
    own |= {"inertia": 1.0, "limits.effort": 1.0} if robot.massless_links else {}
    return {name: value for name, value in own.items() if name not in given}


def matching_joints(file: ServoFile, robot: Robot, listed: str, option: str) -> list[int]:
    """Where each of the robot's joints stands in the file, as ``listed`` or else by its own name."""
    names = listed.replace(",", " ").split() or robot.joint_names
    if len({*names} & {*file.joint_names}) == len(names) == robot.joints:
        return [file.joint_names.index(name) for name in names]
    raise ParameterError(
        f"{robot.name} has the joints {', '.join(robot.joint_names)}, and the servo file has"
        f" {', '.join(file.joint_names)}: give its arm as --robot, and if the names differ list the file's in"
        f" the robot's order, such as {option}{','.join(file.joint_names[: robot.joints])}"
    )


class TwinEngine(Engine):
    """A ``Twin`` behind the plant. Those of its joints that the robot lacks rest amid their data.

    ``usual`` are the plant's defaults, so what differs from them was asked for.
    """

    def __init__(self, robot: Robot, given: Mapping[str, Any], step: float, usual: Mapping[str, Any]) -> None:
        super().__init__(robot, given, step)
        file = load_servo_file(given["plant.servo"])
        self._joints = matching_joints(file, robot, given["plant.servo_joints"], "--set plant.servo_joints=")
        start = file.model.forward.basis.pose_range.mean(axis=0)
        start[self._joints] = self.position
        self._twin, self._command, self.has_servo = Twin(file, start, step), start + file.offset, True
        self._usual = usual

    def configure(self, given: Mapping[str, Any]) -> None:
        self._given = given

    def touching(self) -> set[str]:
        asked = (name for name, value in self._given.items() if not np.array_equal(value, self._usual[name]))
        unfelt = (name for name in asked if name.startswith("plant.") and name[6:] not in _FELT)
        return {f"the twin moves as the arm did in its log, so {name} has no effect" for name in unfelt}

    def command_servo(self, position: Vector | None) -> None:
        if position is None:
            raise ParameterError("a servo file's twin takes only positions: use position or stream mode")
        self._command[self._joints] = position

    def advance(self, torque: Vector, friction: Vector, external: Vector | float, braked: bool) -> None:
        if not braked:
            self.position = self._twin.step(self._command)[self._joints]
            self.velocity = self._twin.motion.velocity[self._joints]
