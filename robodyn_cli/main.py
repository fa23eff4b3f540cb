"""Make a robot arm track closely when its dynamics are unknown or changing."""

import argparse
import ast
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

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


def main(argv: Sequence[str] | None = None) -> int:
    # The matrices are small: BLAS threads only cost time, and would make results depend on the core count.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT  # As a shell reports it.


def _run(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="robodyn", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        about = ast.get_docstring(ast.parse(Path(__file__).with_name(f"{name}.py").read_bytes())) or ""
        command = commands.add_parser(name, help=about.partition("\n")[0], description=about)
        # Only the command that runs is imported, with all that it needs.
        if name in argv[:1]:
            (module := importlib.import_module(f"robodyn_cli.{name}")).add_arguments(command)
    arguments = parser.parse_args(argv)
    from robodyn_control.errors import RobodynError, one_line

    try:
        return int(module.run(arguments) or 0)
    except (RobodynError, OSError) as error:
        print(f"robodyn {arguments.command}: {one_line(error)}", file=sys.stderr)
        return 1
