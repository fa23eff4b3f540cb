"""Predict the motion that a log's commands give, with a servo model.

Only the commands and the first position are read. The output has time, <joint>/command and the predicted
<joint>/position, in SI units. Several logs or episodes follow each other, each from its own first position.
"""

import argparse
from pathlib import Path

import numpy as np

from robodyn_cli import log_options, options, servo
from robodyn_control.arrays import Matrix
from robodyn_control.learning.servo.servo_file import load_servo_file
from robodyn_control.learning.servo.tracks import read_commands
from robodyn_control.learning.servo.training import replay


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="FILE.npz", help="from train --model servo")
    parser.add_argument("log", type=Path, metavar="LOG", help="time, <joint>/command and a first position")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.csv", help="the prediction")
    log_options.add_layout(parser)


def run(arguments: argparse.Namespace) -> None:
    options.require_writable(arguments.output, [".csv"], log=arguments.log)
    file = load_servo_file(arguments.model)
    tables: list[Matrix] = []
    for start, track in read_commands(arguments.log, servo.file_layout(arguments, file), file.joint_names):
        position = replay(file.model.forward, track._replace(command=track.command - file.offset))
        start = max(start, tables[-1][-1, 0] + track.period) if tables else start
        tables.append(np.column_stack([start + track.time, track.command, position]))
    servo.write_motion(arguments.output, file.joint_names, ("command", "position"), np.vstack(tables))
    parts = f", in {len(tables)} parts" if len(tables) > 1 else ""
    print(f"Wrote {arguments.output}: {tables[-1][-1, 0] - tables[0][0, 0]:.1f} s{parts}.")
