"""Each law on the bundled arms, in another simulator and with late torque; and a change of payload."""

import argparse

import numpy as np
from results import record

from robodyn_cli import options
from robodyn_control.laws import LAWS
from robodyn_sim.experiments.runs import run_watched
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation, simulate

OTHER = {
    "plant.engine": "mujoco",
    "plant.payload_mass": 2.0,
    "plant.payload_offset": [0.03, 0.08, 0.0],
    "plant.viscous": [4.0, 0.8],
    "plant.coulomb": [6.0, 1.5],
    "trajectory.amplitude": [0.7, 0.6],
    "trajectory.frequency": [0.4, 0.55],
}
LATE = {
    "rate": 500,
    "delay": 0.008,
    "plant.delay_cycles": 2,
    "plant.jitter_cycles": 2,
    "plant.longest_delay": 13,
}
CASES = {
    "`scara`": ("scara", {}),
    "`arm6`": ("arm6", {}),
    "Other SCARA": ("scara", OTHER),
    "Late torque": ("scara", LATE),
}
BACK_MM, MEAN_MM = 0.5, 0.15


def error_mm(task: tuple[str, str]) -> float:
    law, case = task
    robot, parameters = CASES[case]
    return run_watched(Simulation(Scenario(robot, law, 60.0, parameters))).error_mm


def recovery(task: tuple[str, float, float]) -> tuple[float, float, float]:
    """The peak in mm, and the seconds until the error and its 250 ms trailing mean are back for good."""
    law, mass, at = task
    run = simulate(
        Scenario("scara", law, at + 8, {"plant.payload_mass": 0}, ((at, {"plant.payload_mass": mass}),))
    )
    after, error = run.tip_time > at, 1e3 * run.tip_error
    count = round(0.25 / run.tip_time[1])
    mean = np.convolve(error, np.ones(count) / count)[: len(error)]
    raw, smooth = (
        run.tip_time[after & high].max(initial=at) - at for high in (error > BACK_MM, mean > MEAN_MM)
    )
    return error[after].max(), raw, smooth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--laws", default=",".join(law for law in LAWS if law != "feedforward"))
    options.add_workers(parser)
    arguments = parser.parse_args()
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        rows = []
        for law in arguments.laws.split(","):
            results = workers.map(error_mm, [(law, case) for case in CASES])
            rows.append((f"`{law}`", *(e.message if isinstance(e, Failure) else e for e in results)))
        record("tracking", ("Law", *CASES), rows)
        rows = []
        for law in ("composite", "mba"):
            steps = [(law, 2.0, at) for at in (10.0, 11.3, 12.6, 13.9, 15.2)]
            results = np.array(workers.map(recovery, steps))
            rows.append((f"`{law}`", *(f"{column.min():.2f} to {column.max():.2f}" for column in results.T)))
    header = ("Law", "Peak, mm", "Back under 0.5 mm, s", "Its 250 ms trailing mean is under 0.15 mm, s")
    record("payload", header, rows)
    rows = []
    for kind in ("cosine", "wander"):
        payload = simulate(Scenario("arm6", "composite", 5.0, {"trajectory.kind": kind})).learnt["payload"]
        rows.append((f"`{kind}`", f"{payload:.2f}"))
    record("payload-estimate", ("Path", "Estimate, kg"), rows)


if __name__ == "__main__":
    main()
