"""Run one law on a simulated arm, without ROS."""

import argparse
import mimetypes
import sys
from pathlib import Path

import numpy as np

from robodyn_cli import options
from robodyn_control.errors import ParameterError
from robodyn_control.modes.history import Samples, write_log
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation, result_line
from robodyn_sim.tables import figure_table
from robodyn_sim.trace import Trace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_robot(parser)
    options.add_law(parser)
    options.add_duration(parser)
    options.add_task(parser)
    options.add_set(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="RUN.csv", help="write the run as a log")
    options.add_plot(parser)
    parser.add_argument("--animate", type=Path, metavar="FILE.gif", help="draw the moving arm")


def run(arguments: argparse.Namespace) -> int:
    _check_outputs(arguments)
    settings = options.settings(arguments)
    simulation = Simulation(Scenario(arguments.robot, arguments.law, arguments.duration, settings))
    law = simulation.mode.law_name
    with options.progress_bar(simulation.duration, law) as bar:
        result = simulation.run(bar.update)
    for time, message in result.events:
        print(f"{time:.1f} s: {message}", file=sys.stderr)
    print(result_line(law, result.error_mm, simulation.duration, result.faults, len(result.repeats)))
    if not result.faults:
        plant = simulation.plant.parameters
        if plant["plant.stiffness"].any() and plant["plant.encoder_side"] == "motor":
            seen = result.encoder_error_mm
            print(f"The encoders show {seen:.3g} mm: they cannot see the gears' twist or play.")
        if result.repeats:
            print(figure_table(result.repeats))
    if simulation.mode.parameters["state_file"]:
        simulation.mode.save_state()
    if arguments.output:
        samples = Samples(result.time, result.measured, result.torque, result.reference)
        error = 1e3 * np.interp(result.time, result.tip_time, result.tip_error)
        write_log(arguments.output, result.robot.joint_names, samples, {"tip_error_mm": error})
        print(f"wrote {arguments.output}")
    if arguments.plot or arguments.animate:
        from robodyn_sim.pictures import save_animation, save_plot

        robot, trace = result.robot, Trace.of(result, law)
        title = options.picture_title(robot.name, settings)
        if arguments.plot:
            save_plot(robot, [trace], arguments.plot, title)
            print(f"wrote {arguments.plot}")
        if arguments.animate:
            save_animation(robot, trace, arguments.animate, title, result.tip_link)
            print(f"wrote {arguments.animate}")
    return 0


def _check_outputs(arguments: argparse.Namespace) -> None:
    if log := arguments.output:
        ending, kind = log.suffix.lower(), mimetypes.guess_type(log.name)[0] or ""
        if ending == ".gif" or kind.startswith("video/"):
            raise ParameterError(f"-o writes a CSV log; for a film, use --animate {log.with_suffix('.gif')}")
        if ending in options.PLOT_ENDINGS or kind.startswith("image/"):
            plot = log if ending in options.PLOT_ENDINGS else log.with_suffix(".png")
            raise ParameterError(f"-o writes a CSV log; for a picture, use --plot {plot}")
        options.require_writable(log)
    options.require_picture("--plot", arguments.plot)
    options.require_picture("--animate", arguments.animate, (".gif",))
