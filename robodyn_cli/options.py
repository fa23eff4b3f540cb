"""Options that several commands share, and their progress bar."""

import argparse
import sys
from pathlib import Path
from typing import Any

from tqdm import tqdm

from robodyn_control.errors import ParameterError, RobodynError
from robodyn_control.laws import DEFAULT_LAW, LAWS
from robodyn_control.modes import MODE, MODES
from robodyn_control.robot import BUNDLED

ROBOT_HELP = f"{', '.join(BUNDLED)}, or a robot YAML, URDF or xacro file"


def add_robot(parser: argparse.ArgumentParser, default: str | None = "scara") -> None:
    parser.add_argument(
        "--robot", default=default, help=ROBOT_HELP + (f" (default: {default})" if default else "")
    )


def add_law(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--law", help=f"{', '.join(LAWS)} (default: the robot's own, or {DEFAULT_LAW})")
    add_mode(parser)


def add_mode(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mode", help=f"what the arm takes: {', '.join(MODES)} (default: {MODE.default})")


def add_duration(parser: argparse.ArgumentParser, default: float | None = 60.0) -> None:
    about = "seconds to run" + (f" (default: {default:g})" if default else "")
    parser.add_argument("--duration", type=float, default=default, metavar="S", help=about)


def add_set(parser: argparse.ArgumentParser) -> None:
    about = "set a parameter, such as bandwidth=30 or damping=70,8; 'robodyn parameters' lists them"
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help=about)


def settings(arguments: argparse.Namespace) -> dict[str, str]:
    """What ``--set`` and ``--mode`` gave, as text: each parameter's declaration converts its own."""
    values = {"mode": arguments.mode} if getattr(arguments, "mode", None) else {}
    for entry in arguments.set:
        name, equals, value = entry.partition("=")
        if not equals:
            raise ParameterError(f"--set needs NAME=VALUE, not '{entry}'")
        values[name.strip().removesuffix(":")] = value.strip()
    return values


def require_writable(path: Path) -> None:
    """Refuse an output path before the work, not after it."""
    if path.is_dir():
        raise RobodynError(f"cannot write {path}: it is a folder")
    path.parent.mkdir(parents=True, exist_ok=True)


def progress_bar(total: float | None, description: str, unit: str = "s") -> "tqdm[Any]":
    """A bar on stderr that shows only if the work takes a while. Call ``update``, within ``with``."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} {unit} [{elapsed}<{remaining}]"
    return tqdm(
        total=total and total * (1 + 1e-9),
        desc=description,
        unit=unit,
        bar_format=layout if total else None,
        delay=1.0,
        leave=False,
        mininterval=0.1 if sys.stderr.isatty() else 10.0,
    )


def add_workers(parser: argparse.ArgumentParser) -> None:
    """The arguments of ``robodyn_sim.parallel.Workers``."""
    parser.add_argument("--jobs", type=int, metavar="N", help="local processes (default: one for each core)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this existing Dask cluster instead")
