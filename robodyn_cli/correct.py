"""Turn a path into the position command that makes the arm follow it, with a servo model.

The output has time, <joint>/position and <joint>/command, in SI units and on the path's clock. It has more
rows before and after the path, since the command starts earlier and settles later.
"""

import argparse
from pathlib import Path

from robodyn_cli import log_options, options
from robodyn_control.errors import ParameterError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="FILE.npz", help="from train --model servo")
    parser.add_argument("path", type=Path, metavar="PATH.csv", help="time and <joint>/position, or any log")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.csv", help="the commands")
    parser.add_argument(
        "--robot", help="keep the command within its limits (default: those of the robot in training, if any)"
    )
    parser.add_argument(
        "--max-correction",
        type=float,
        metavar="RAD",
        help="how far the command may be from the path, once the lag is taken out (default: no limit)",
    )
    log_options.add_layout(parser)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from robodyn_control import load_robot
    from robodyn_control.files import write_table
    from robodyn_control.learning.servo import offline
    from robodyn_control.models.servo.file import load_servo_file
    from robodyn_control.models.servo.limits import CommandLimits, clamp_message

    log_options.require_suffix(arguments.output, (".csv",), "the output")
    if arguments.output.expanduser().resolve() == arguments.path.expanduser().resolve():
        raise ParameterError(f"{arguments.output} is the path itself: give another file with -o")
    if arguments.max_correction is not None and not arguments.max_correction > 0:
        raise ParameterError("--max-correction must be positive")
    options.require_writable(arguments.output)
    file = load_servo_file(arguments.model)
    names, limits = file.joint_names, file.limits
    if arguments.robot:
        robot = load_robot(arguments.robot, names)
        order = [robot.joint_names.index(name) for name in names]
        limits = CommandLimits(*np.array(offline.limits_of(robot, len(names)))[:, order])
    limits = limits._replace(distance=np.full(len(names), arguments.max_correction or np.inf))
    notes: list[str] = []
    time, position = offline.read_path(arguments.path, log_options.layout(arguments), names, notes)
    log_options.tell("note", notes)
    result = offline.correct(file.model, limits, time, position)
    header = ["time", *(f"{name}/{signal}" for signal in ("position", "command") for name in names)]
    write_table(arguments.output, header, np.column_stack(result[:3]), digits=9)
    print(
        f"Wrote {arguments.output}. The command starts {time[0] - result.time[0]:.2f} s before the path,"
        f" and ends {result.time[-1] - time[-1]:.2f} s after it.",
        flush=True,
    )
    log_options.tell("warning", filter(None, [clamp_message(names, result.clamped)]))
