"""What the commands that read logs share: the options that describe one, and the tables that they print."""

import argparse
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_control import Robot, load_robot
from robodyn_control.errors import ParameterError
from robodyn_control.learning.logs.layout import SETTINGS, Layout, load_layout

_OF_EFFORTS = ("effort", "delay", "cutoff", "gravity", "friction")


class _ShortUsage(argparse.HelpFormatter):
    """The many options that describe a log stand in their groups, and not in the first lines too."""

    def add_usage(self, usage: str | None, actions: Any, groups: Any, prefix: str | None = None) -> None:
        super().add_usage(
            usage, [each for each in actions if not each.dest.startswith("log_")], groups, prefix
        )


def add_logs(parser: argparse.ArgumentParser) -> None:
    about = "a bag, LeRobot data set, CSV or MATLAB file, or a folder"
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help=about)
    parser.add_argument("--json", action="store_true", help="print the scores as JSON, and nothing else")
    add_layout(parser)


def add_layout(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = _ShortUsage
    group = parser.add_argument_group(
        "what a log does not say", "Separate values by commas; before a negative one, write --option=-1,2."
    )
    group.add_argument(
        "--layout", type=Path, metavar="FILE.yaml", help="these settings, with _ for -, in a file"
    )
    efforts = parser.add_argument_group("only for a log of efforts")
    for name, setting in SETTINGS.items():
        is_flag = setting.default is False
        style: dict[str, Any] = {"action": argparse.BooleanOptionalAction} if is_flag else {"metavar": "X"}
        (efforts if name.startswith(_OF_EFFORTS) else group).add_argument(
            f"--{name.replace('_', '-')}",
            dest=f"log_{name}",
            default=None,
            help=setting.metadata["help"],
            **style,
        )


def layout(arguments: argparse.Namespace, defaults: Mapping[str, Any] | None = None) -> Layout:
    return load_layout(
        arguments.layout, defaults, **{name: getattr(arguments, f"log_{name}") for name in SETTINGS}
    )


def layout_and_robot(arguments: argparse.Namespace) -> tuple[Layout, Robot | None]:
    """With ``--robot``, its YAML says what the arm adds itself, and its limits what a percent is."""
    given = layout(arguments)
    if not arguments.robot:
        return given, None
    robot = load_robot(arguments.robot, given.joints or None)
    if given.joints and list(given.joints) != robot.joint_names:
        raise ParameterError(f"list the joints in the order of the chain: {', '.join(robot.joint_names)}")
    added = {name: value for name, value in robot.parameters.items() if name.endswith("_compensated")}
    return layout(arguments, added | {"position_range": np.transpose(robot.workspace())}), robot


def tell(label: str, lines: Iterable[str]) -> None:
    for line in lines:
        print(f"{label}: {line}", file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print()
    for row in table:
        print("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    print()


def number(value: float) -> str:
    """Three digits, with no exponent for large values."""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_errors(scores: dict[str, Any]) -> None:
    rows = [
        (
            name,
            "none" if joint["nmse"] is None else number(joint["nmse"]),
            f"{number(joint['rmse'])} {joint['unit']}",
            f"hardly excited: {scores['hardly_excited'][name]}" if name in scores["hardly_excited"] else "",
        )
        for name, joint in scores["joints"].items()
    ]
    print_table(("joint", "nMSE", "RMS error", ""), rows)
