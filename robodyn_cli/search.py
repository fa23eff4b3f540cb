"""Find layers, neurons and connectivity for the network of the law nn, by a genetic search.

Each candidate is trained on PD runs of the simulated, unloaded arm, and scored by its size and by its error
on another run. Use the result with --set nn.network=FILE.npz.
"""

import argparse
from pathlib import Path

from robodyn_cli import log_options, options
from robodyn_control import load_robot
from robodyn_control.laws.nn.search import GeneticSearch
from robodyn_sim.parallel import Workers
from robodyn_sim.pretrain.nn import DENSE, PAPER, SPEEDS, collect, evolve

_SETTINGS = {
    "population": "networks in each generation",
    "generations": "rounds of selection",
    "max_layers": "the most hidden layers",
    "max_neurons": "the most neurons in a layer",
    "seed": "of the training runs and of the search",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_robot(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.npz", help="write the best network")
    for name, about in _SETTINGS.items():
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=int,
            default=getattr(GeneticSearch, name),
            metavar="N",
            help=f"{about} (default: %(default)s)",
        )
    options.add_workers(parser)


def run(arguments: argparse.Namespace) -> None:
    search = GeneticSearch(**{name: getattr(arguments, name) for name in _SETTINGS})
    robot = load_robot(arguments.robot)
    if arguments.output:
        options.require_writable(arguments.output, [".npz"])
    with (
        Workers(arguments.jobs, arguments.scheduler) as workers,
        options.progress_bar(len(SPEEDS) + search.candidates, "search", "runs") as bar,
    ):
        data = collect(arguments.robot, workers, search.seed, bar.update)
        networks = {"found": evolve(data, search, workers, bar.update)}
        if arguments.output:
            networks["found"].save(arguments.output, robot)
        networks |= {"dense": data.fit(DENSE), "paper's": data.fit(PAPER)}
    rows = [
        (
            name,
            "-".join(map(str, network.perceptron.sizes)),
            ", ".join(f"{share:.0%}" for share in network.perceptron.connectivity),
            str(network.perceptron.parameter_count),
            ", ".join(map(log_options.number, data.errors(network))),
        )
        for name, network in networks.items()
    ]
    log_options.print_table(
        ("structure", "neurons", "connectivity", "parameters", "held-out RMS torque"), rows
    )
    print(f"Wrote {arguments.output}" if arguments.output else "Give -o FILE.npz to keep the network.")
