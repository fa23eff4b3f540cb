"""Whether a law drifts: error and torque ripple in the last minute of an hour, beside the second minute's.

Ripple is the root mean square of the torque less its 21 ms moving mean. With --still the arm stands
still between those two minutes.
"""

import argparse

import numpy as np
from results import record
from scipy.ndimage import uniform_filter1d

from robodyn_cli import options
from robodyn_control import Setpoint
from robodyn_control.trajectories import Trajectory
from robodyn_sim.experiments.runs import run_watched
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Run, Simulation

MINUTE = 60.0


class Paused:
    """A path that is at rest on every minute, held from the end of the second until the last one."""

    def __init__(self, path: Trajectory, resume: float) -> None:
        self._path, self._resume = path, resume

    def sample(self, times: np.ndarray) -> Setpoint:
        moving = (times < 2 * MINUTE) | (times >= self._resume)
        q, qd, qdd = self._path.sample(times * moving)
        return Setpoint(q, qd, qdd * moving[:, None])


def minute(run: Run, end: float) -> np.ndarray:
    """The error in mm, then each joint's ripple."""
    torque = run.torque[(run.time > end - MINUTE) & (run.time <= end)]
    ripple = torque - uniform_filter1d(torque, round(0.021 / run.time[1]), axis=0)
    return np.r_[run.error_mm_at(end, MINUTE), np.sqrt(np.square(ripple).mean(axis=0))]


def early_and_late(task: tuple[Scenario, bool]) -> tuple[np.ndarray, np.ndarray]:
    scenario, still = task
    simulation = Simulation(scenario)
    if still:
        simulation.trajectory = Paused(simulation.trajectory, scenario.duration - MINUTE)
    run = run_watched(simulation)
    return minute(run, 2 * MINUTE), minute(run, scenario.duration)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--laws", default="pid,mba,mba_minus,composite,nn,wn,wn_plus,mlp")
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--still", action="store_true")
    options.add_robot(parser)
    options.add_workers(parser)
    arguments = parser.parse_args()
    laws = arguments.laws.split(",")
    tasks = [(Scenario(arguments.robot, law, arguments.minutes * MINUTE), arguments.still) for law in laws]
    with (
        Workers(arguments.jobs, arguments.scheduler) as workers,
        options.progress_bar(len(laws), "laws", "") as bar,
    ):
        results = workers.map(early_and_late, tasks, bar.update)
    rows = []
    for law, result in zip(laws, results, strict=True):
        if isinstance(result, Failure):
            rows.append((f"`{law}`", result.message, "", "", ""))
        else:
            early, late = result
            ratio = late / early
            rows.append((f"`{law}`", early[0], late[0], f"{ratio[0]:.2f}", f"{ratio[1:].max():.2f}"))
    header = ("Law", "Second minute, mm", "Last minute, mm", "Ratio of errors", "Ratio of ripple")
    as_published = (arguments.robot, arguments.minutes, arguments.still) == ("scara", 60, False)
    record("one-hour", header, rows, write=as_published)


if __name__ == "__main__":
    main()
