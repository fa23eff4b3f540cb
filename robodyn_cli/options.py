"""Options that several commands share, and their progress bar."""

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from tqdm import tqdm

from robodyn_control.errors import ParameterError, RobodynError
from robodyn_control.laws import DEFAULT_LAW, LAWS
from robodyn_control.modes import MODE, MODES
from robodyn_control.robot import BUNDLED
from robodyn_control.trajectories.tasks import BUNDLED_TASKS, task_path

ROBOT_HELP = f"{', '.join(BUNDLED)}, or a robot YAML, URDF, xacro or MJCF file"
PLOT_ENDINGS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def add_robot(parser: argparse.ArgumentParser, default: str | None = "scara") -> None:
    about = ROBOT_HELP + (f" (default: {default})" if default else "")
    parser.add_argument("--robot", default=default, help=about)


def add_law(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--law", help=f"{', '.join(LAWS)} (default: the robot's own, or {DEFAULT_LAW})")
    add_mode(parser)


def add_mode(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mode", help=f"what the arm takes: {', '.join(MODES)} (default: {MODE.default})")


def add_duration(parser: argparse.ArgumentParser, default: float | None = 60.0) -> None:
    about = "seconds to run" + (f" (default: {default:g})" if default else "")
    parser.add_argument("--duration", type=float, default=default, metavar="S", help=about)


def add_task(parser: argparse.ArgumentParser) -> None:
    about = f"your own motion, or {' or '.join(BUNDLED_TASKS)}; it sets how long the run lasts"
    parser.add_argument("--task", metavar="FILE.yaml", help=about)
    parser.add_argument("--actions", metavar="LOG", help="play the commands of a LeRobot data set or a log")


def add_plot(parser: argparse.ArgumentParser) -> None:
    about = f"draw the tip's path, its error and the torque ({', '.join(PLOT_ENDINGS[:3])})"
    parser.add_argument("--plot", type=Path, metavar="FILE", help=about)


def add_set(parser: argparse.ArgumentParser) -> None:
    about = "set a parameter, such as bandwidth=30 or damping=70,8; 'robodyn parameters' lists them"
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help=about)


def settings(arguments: argparse.Namespace) -> dict[str, str]:
    """What ``--set`` and the other options gave, as text, which each declaration converts."""
    values = {"mode": arguments.mode} if getattr(arguments, "mode", None) else {}
    if getattr(arguments, "task", None) is not None:
        values |= {"trajectory.kind": "task", "trajectory.task": str(task_path(arguments.task))}
    if getattr(arguments, "actions", None) is not None:
        if "trajectory.task" in values:
            raise ParameterError("give --task or --actions, not both")
        values |= {"trajectory.kind": "actions", "trajectory.actions": os.path.abspath(arguments.actions)}
    for entry in arguments.set:
        name, equals, value = entry.partition("=")
        if not equals:
            raise ParameterError(f"--set needs NAME=VALUE, not '{entry}'")
        values[name.strip().removesuffix(":")] = value.strip()
    return values


def require_writable(
    path: Path, endings: Sequence[str] = (), option: str = "the output", /, **inputs: Path
) -> None:
    """Refuse an output path before the work, and so that a slip in the arguments overwrites no input."""
    if endings and path.suffix.lower() not in endings:
        raise ParameterError(f"{option} needs a name that ends in {' or '.join(endings)}, not {path}")
    if (target := path.expanduser()).is_dir():
        raise RobodynError(f"cannot write {path}: it is a folder")
    for what, source in inputs.items():
        if target.exists() and source.expanduser().exists() and target.samefile(source.expanduser()):
            raise ParameterError(f"{path} is the {what} itself: give another file with -o")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=target.parent).close()
    except OSError as cause:
        why = "it is a file, not a folder" if isinstance(cause, FileExistsError) else cause.strerror
        raise RobodynError(f"cannot write into {path.parent}: {why}") from cause


def require_picture(option: str, path: Path | None, endings: Sequence[str] = PLOT_ENDINGS) -> None:
    """As ``require_writable``, for a picture, whose ending gives its format. None asks for no picture."""
    if path:
        require_writable(path, endings, option)


def picture_title(robot: str, parameters: Mapping[str, Any]) -> str:
    """The arm, the task and the mode."""
    task, mode = Path(parameters.get("trajectory.task", "")).stem, parameters.get("mode")
    return robot + f", {task}" * bool(task) + f", in {mode} mode" * bool(mode)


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
