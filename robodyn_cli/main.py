"""Make a robot arm track closely when its dynamics are unknown or changing."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

COMMANDS = (
    "audit",
    "demo",
    "up",
    "check",
    "simulate",
    "compare",
    "reproduce",
    "excite",
    "train",
    "evaluate",
    "replay",
    "correct",
    "export",
    "payload",
    "search",
    "pretrain",
    "parameters",
)

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    # The matrices are small: BLAS threads only cost time, and would make results depend on the core count.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return _run(argv)
    except KeyboardInterrupt:
        return _INTERRUPTED


def _run(argv: Sequence[str] | None) -> int:
    from robodyn_control.errors import RobodynError, one_line

    parser = argparse.ArgumentParser(prog="robodyn", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"robodyn_cli.{name}")
        about = module.__doc__ or ""
        command = commands.add_parser(name, help=about.partition("\n")[0], description=about)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments) or 0)
    except (RobodynError, OSError) as error:
        print(f"robodyn {arguments.command}: {one_line(error)}", file=sys.stderr)
        return 1
