"""Make the networks that the laws nn and mlp start from, on the simulated, unloaded arm.

With no options this replaces the networks that robodyn ships for its bundled robots. With -o it writes
DIR/nn/ROBOT.npz and DIR/mlp/ROBOT.npz for any robot; use them as nn.network and mlp.model.
"""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

from robodyn_cli import options
from robodyn_control import load_robot
from robodyn_control.errors import ParameterError
from robodyn_control.laws import feedforward
from robodyn_control.laws.nn import network
from robodyn_control.laws.nn.search import GeneticSearch
from robodyn_control.models import save_model
from robodyn_control.robot import BUNDLED
from robodyn_sim.parallel import Workers
from robodyn_sim.pretrain.mlp import pretrain_mlp
from robodyn_sim.pretrain.nn import pretrain_nn

_SHIPPED = {"nn": network.PRETRAINED, "mlp": feedforward.PRETRAINED}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--robot", help=f"{options.ROBOT_HELP} (default: every bundled one)")
    parser.add_argument("--law", choices=tuple(_SHIPPED), type=str.lower, help="default: both")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="default: over the shipped networks")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the runs and the first weights")
    options.add_workers(parser)


def run(arguments: argparse.Namespace) -> None:
    search = GeneticSearch(seed=arguments.seed)
    robots = {source: load_robot(source) for source in ([arguments.robot] if arguments.robot else BUNDLED)}
    if not arguments.output and not all(source.strip().lower() in BUNDLED for source in robots):
        raise ParameterError(f"{arguments.robot} is not a bundled robot: give -o DIR")
    jobs = []
    for source, robot in robots.items():
        for law in [arguments.law] if arguments.law else _SHIPPED:
            folder = arguments.output / law if arguments.output else _SHIPPED[law]
            path = folder / (re.sub(r"[^\w-]", "_", robot.name) + ".npz")
            options.require_writable(path)
            jobs.append((source, law, path))
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        for source, law, path in jobs:
            with options.progress_bar(100, f"{law} on {robots[source].name}", "%") as bar:
                progress = _in_percent(bar.update)
                if law == "mlp":
                    save_model(pretrain_mlp(source, arguments.seed, progress=progress), path)
                    bar.write(f"Wrote {path}")
                    continue
                for suffix, trained in pretrain_nn(source, search, workers, progress).items():
                    trained.save(target := path.with_stem(path.stem + suffix), robots[source])
                    bar.write(f"Wrote {target} ({trained.describe()})")


def _in_percent(update: Callable[[float], object]) -> Callable[[float], object]:
    return lambda share: update(100 * share)
