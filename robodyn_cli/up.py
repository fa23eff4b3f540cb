"""Run the simulated ROS 2 graph: plant, controller, trajectory and trainer, each in its own process."""

import argparse
import math

from robodyn_cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_robot(parser)
    options.add_law(parser)
    options.add_duration(parser, default=None)
    options.add_task(parser)
    options.add_set(parser)
    parser.add_argument("--namespace", default="", help="of all nodes and topics")


def run(arguments: argparse.Namespace) -> int:
    from robodyn_control.errors import ParameterError, RobodynError
    from robodyn_sim.graph import missing_ros
    from robodyn_sim.simulation import SCORED_SECONDS, result_line
    from robodyn_sim.tables import figure_table

    duration = math.inf if arguments.duration is None else arguments.duration
    if not duration > 0:
        raise ParameterError(f"the duration must be more than 0 s, not {duration:g}")
    if reason := missing_ros():
        raise RobodynError(f"{reason}. 'robodyn simulate' needs no ROS")
    from robodyn_sim.nodes.running_graph import running_graph

    parameters = options.settings(arguments) | ({"law": arguments.law} if arguments.law else {})
    try:
        with running_graph(arguments.robot, parameters, arguments.namespace) as graph:
            repeats = []
            if graph.task:
                duration = graph.task.duration
                with options.progress_bar(duration, "running") as bar:
                    repeats = graph.finish_task(bar.update)
            elif duration < math.inf:
                with options.progress_bar(duration, "running") as bar:
                    graph.wait_until(duration, bar.update)
            while duration == math.inf:
                graph.wait_until(end := graph.recording.time + SCORED_SECONDS, lambda _: None, forever=True)
                status = graph.last_status()
                line = result_line("", graph.recording.error_mm(end), end, graph.faults(status))
                print(f"{end:.0f} s{line}", flush=True)
            error = repeats[-1].error_mm if repeats else graph.recording.error_mm(duration)
            status = graph.last_status()
    except KeyboardInterrupt:
        return 0
    if status:
        faults = graph.faults(status)
        if graph.task and not (repeats or faults):
            print(f"{status.law}: the task was cut short")
        else:
            print(result_line(status.law, error, duration, faults, len(repeats)))
        if repeats and not faults:
            print(figure_table(repeats))
        print(
            f"{status.missed_cycles} of {status.cycles} cycles missed; latency"
            f" {1e3 * status.latency_p50:.2f} ms (median), {1e3 * status.latency_p99:.2f} ms (p99)"
        )
    return int("controller" in graph.lost)
