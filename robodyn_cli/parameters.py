"""List the parameters, with their defaults, units and ranges."""

import argparse
import math

from robodyn_control.errors import ParameterError
from robodyn_control.parameters import suggest
from robodyn_sim.scenario import launch_parameters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", nargs="?", default="", help="only names that start with this")


def run(arguments: argparse.Namespace) -> None:
    listed = [parameter for parameter in launch_parameters() if parameter.name.startswith(arguments.prefix)]
    if not listed:
        hint = suggest(arguments.prefix, (parameter.name for parameter in launch_parameters()))
        raise ParameterError(f"no parameter starts with '{arguments.prefix}'; {hint}")
    for parameter in listed:
        facts = [
            ", ".join(parameter.choices),
            f"{parameter.minimum:g} to {parameter.maximum:g}" if math.isfinite(parameter.maximum) else "",
            "for each joint" if parameter.per_joint else "",
            "" if parameter.live else "start-up only",
        ]
        print(f"{parameter.name} = {parameter.default!r} {parameter.unit}".rstrip())
        print(f"    {parameter.description}" + (f" ({'; '.join(filter(None, facts))})" if any(facts) else ""))
