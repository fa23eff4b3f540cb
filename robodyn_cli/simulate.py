"""Run one law on a simulated arm, without ROS."""

import argparse
import sys
from pathlib import Path

from robodyn_cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_robot(parser)
    options.add_law(parser)
    options.add_duration(parser)
    options.add_set(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="RUN.csv", help="write the run as a log")


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from robodyn_control.history import Samples, write_log
    from robodyn_sim.scenario import Scenario
    from robodyn_sim.simulation import Simulation, result_line

    if arguments.output:
        options.require_writable(arguments.output)
    simulation = Simulation(
        Scenario(arguments.robot, arguments.law, arguments.duration, options.settings(arguments))
    )
    law = simulation.controller.law_name
    with options.progress_bar(arguments.duration, law) as bar:
        result = simulation.run(bar.update)
    for time, message in result.events:
        print(f"{time:.1f} s: {message}", file=sys.stderr)
    print(result_line(law, result.error_mm, arguments.duration, result.faults))
    if simulation.controller.parameters["state_file"]:
        simulation.controller.save_state()
    if arguments.output:
        samples = Samples(result.time, result.measured, result.torque, result.reference)
        error = 1e3 * np.interp(result.time, result.tip_time, result.tip_error)
        write_log(arguments.output, result.robot.joint_names, samples, {"tip_error_mm": error})
        print(f"wrote {arguments.output}")
    return 0
