"""Preview an excitation path before the arm moves. Collisions are not checked.

Nothing moves. The trajectory node follows the same path when it has the same parameters and start pose.
"""

import argparse
import re
from pathlib import Path

import numpy as np

from robodyn_cli import options
from robodyn_control import load_robot, trajectories
from robodyn_control.errors import ParameterError
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.trajectories.excitation import Excitation
from robodyn_sim.preview import Preview

_SHORTHANDS = ("kind", "duration", "lower", "upper", "speed", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_robot(parser)
    parser.add_argument("--kind", help="fourier (the default) or random")
    parser.add_argument("--duration", metavar="S", help="seconds (default: 60)")
    parser.add_argument("--start", metavar="Q1,Q2,...", help="the present pose (default: the robot's home)")
    parser.add_argument("--lower", metavar="Q1,Q2,...", help="the box's least joint positions")
    parser.add_argument("--upper", metavar="Q1,Q2,...", help="the box's greatest joint positions")
    parser.add_argument("--speed", metavar="SHARE", help="of the velocity and acceleration limits (0.5)")
    parser.add_argument("--seed", metavar="N", help="picks another path")
    options.add_set(parser)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("excitation.png"), metavar="FILE.png", help="the picture"
    )
    # argparse would take "-1,-0.5" for an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")


def run(arguments: argparse.Namespace) -> None:
    options.require_picture("-o", arguments.output)
    robot = load_robot(arguments.robot)
    given = {f"trajectory.{name}": getattr(arguments, name) for name in _SHORTHANDS}
    given = (
        {"trajectory.kind": "fourier"} | options.settings(arguments) | {n: v for n, v in given.items() if v}
    )
    checked = Parameters(trajectories.PARAMETERS, robot.joints, given)
    if checked["trajectory.kind"] not in ("fourier", "random"):
        raise ParameterError(f"--kind must be fourier or random, not {checked['trajectory.kind']}")
    pose = Parameter("--start", 0.0, "rad", "", -1e3, 1e3, per_joint=True)
    start = pose.check(arguments.start or robot.home, robot.joints)
    path = trajectories.make_trajectory(robot, given, start)
    assert isinstance(path, Excitation)
    preview = Preview(path)
    preview.draw(arguments.output)
    print(preview.summary())
    print(f"wrote {arguments.output}. To follow this path, give the trajectory node:")
    for name in given:
        print(f"  {name}: {np.asarray(checked[name]).tolist()}")
