"""The demo: six laws take turns on one moving arm."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_control import Robot
from robodyn_control.errors import RobodynError
from robodyn_sim.pictures.animation import animate
from robodyn_sim.pictures.page import page
from robodyn_sim.pictures.panels import draw_error
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Run, simulate
from robodyn_sim.trace import Trace

ROBOT = "scara"
LAWS = ("pid", "mba", "nn", "wn_plus", "mlp", "composite")
RATE = 500.0


def take_turns_over_ros(turn: float, progress: Callable[[float], object]) -> Run:
    """Four processes over DDS. The plant runs in lockstep, so that a busy machine changes nothing."""
    from robodyn_sim.nodes.running_graph import running_graph

    # Neither another host, nor a real arm's driver on this one, may hear the demo's torques.
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    namespace = f"robodyn_demo_{os.getpid()}"
    parameters = {"law": LAWS[0], "rate": RATE, "plant.lockstep": True}
    with running_graph(ROBOT, parameters, namespace, (len(LAWS) + 10) * turn + 60, "warn") as graph:
        for number, law in enumerate(LAWS):
            if number:
                graph.set_law(law)
            graph.wait_until((number + 1) * turn, progress)
        status = graph.last_status()
        if graph.lost or status is None or status.fault:
            raise RobodynError(f"the demo failed: {status.fault_message if status else 'a node ended'}")
    return graph.recording.run()


def take_turns_without_ros(turn: float, progress: Callable[[float], object]) -> Run:
    events = tuple((number * turn, {"law": law}) for number, law in enumerate(LAWS) if number)
    return simulate(Scenario(ROBOT, LAWS[0], len(LAWS) * turn, {"rate": RATE}, events), progress)


def split_turns(run: Run, turn: float) -> list[Trace]:
    traces = []
    for number, law in enumerate(LAWS):
        rows = slice(*np.searchsorted(run.time, [number * turn, (number + 1) * turn]))
        arrays: Any = {name: each[rows] for name, each in vars(run).items() if isinstance(each, np.ndarray)}
        traces.append(Trace.of(Run(run.robot, period=run.period, **arrays), law))
    return traces


def save_turns(robot: Robot, turns: list[Trace], plot: Path, animation: Path) -> None:
    title = "Six laws take turns on a SCARA with unknown payload and friction"
    with page(plot, title, (9, 4)) as figure:
        draw_error(figure.add_subplot(), turns)
    animate(robot, turns, animation, title)
