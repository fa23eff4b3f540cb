"""Turn a path into the position command that makes the arm follow it, with a servo model.

The output has time, <joint>/position and <joint>/command, in SI units and on the path's clock. It has more
rows before and after the path, since the command starts earlier and settles later.
"""

import argparse
from pathlib import Path

import numpy as np

from robodyn_cli import log_options, options, servo
from robodyn_control import load_robot
from robodyn_control.errors import ParameterError
from robodyn_control.laws.servo import offline
from robodyn_control.laws.servo.structure import ArmStructure
from robodyn_control.learning.servo.servo_file import load_servo_file
from robodyn_control.learning.servo.training import limits_of
from robodyn_control.models.servo.limits import CommandLimits, clamp_message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="FILE.npz", help="from train --model servo")
    parser.add_argument("path", type=Path, metavar="PATH.csv", help="time and <joint>/position, or any log")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.csv", help="the commands")
    about = "keep the command within its limits (default: those of the robot in training, if any)"
    parser.add_argument("--robot", help=about)
    about = "how far the command may be from the path, less the lag (default: 0.25; on a slide, 0.02)"
    parser.add_argument("--max-correction", type=float, metavar="RAD", help=about)
    about = "add the offset between two zeros that train has named"
    parser.add_argument("--with-offset", action="store_true", help=about)
    log_options.add_layout(parser)


def run(arguments: argparse.Namespace) -> None:
    options.require_writable(arguments.output, [".csv"], path=arguments.path)
    if arguments.max_correction is not None and not arguments.max_correction > 0:
        raise ParameterError("--max-correction must be positive")
    file = load_servo_file(arguments.model)
    names, limits, structure = file.joint_names, file.limits, ArmStructure()
    if arguments.robot:
        robot = load_robot(arguments.robot, names)
        order = [robot.joint_names.index(name) for name in names]
        limits = CommandLimits(*np.array(limits_of(robot, robot.prismatic))[:, order])
        structure = ArmStructure(robot) if robot.joint_names == names else structure
    if arguments.max_correction:
        limits = limits._replace(distance=np.full(len(names), arguments.max_correction))
    notes: list[str] = []
    time, position = offline.read_path(arguments.path, servo.file_layout(arguments, file), names, notes)
    log_options.tell("note", notes)
    offline.require_within(limits, names, time, position)
    result = offline.correct(file.model, limits, time, position, structure)
    command = result.command + arguments.with_offset * file.offset
    table = np.column_stack([result.time, result.position, command])
    servo.write_motion(arguments.output, names, ("position", "command"), table)
    print(
        f"Wrote {arguments.output}. The command starts {time[0] - result.time[0]:.2f} s before the path,"
        f" and ends {result.time[-1] - time[-1]:.2f} s after it.",
        flush=True,
    )
    log_options.tell("warning", filter(None, [clamp_message(names, result.clamped)]))
