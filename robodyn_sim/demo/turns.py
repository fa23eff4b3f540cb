"""The demo: six laws take turns on one moving arm."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robodyn_control import Robot
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import RobodynError
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import SCORED_SECONDS, simulate

ROBOT = "scara"
LAWS = ("pid", "mba", "nn", "wn_plus", "mlp", "composite")
RATE = 500.0


@dataclass(frozen=True)
class Turns:
    """The true motion, about every 8 ms. Law number k of ``LAWS`` runs from k to k + 1 times ``turn``."""

    robot: Robot
    turn: float
    time: Vector
    position: Matrix
    reference: Matrix
    error_mm: Vector

    def rows(self, law: str, seconds: float) -> np.ndarray:
        """The last ``seconds`` of a law's turn."""
        end = (LAWS.index(law) + 1) * self.turn
        return np.flatnonzero((self.time > end - min(seconds, self.turn)) & (self.time <= end))

    def score(self, law: str) -> float:
        return float(self.error_mm[self.rows(law, SCORED_SECONDS)].mean())


def take_turns_over_ros(turn: float, progress: Callable[[float], object]) -> Turns:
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
    columns = map(np.array, zip(*graph.recording.moments, strict=True))
    return Turns(graph.robot, turn, *columns)


def take_turns_without_ros(turn: float, progress: Callable[[float], object]) -> Turns:
    events = tuple((number * turn, {"law": law}) for number, law in enumerate(LAWS) if number)
    run = simulate(Scenario(ROBOT, LAWS[0], len(LAWS) * turn, {"rate": RATE}, events), progress)
    rows = np.searchsorted(run.time, run.tip_time)
    return Turns(run.robot, turn, run.tip_time, run.position[rows], run.reference[rows], 1e3 * run.tip_error)
