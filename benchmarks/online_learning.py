"""How fast the trainer lowers the tip's error, beside PID's: python benchmarks/online_learning.py"""

from results import record
from threadpoolctl import threadpool_limits

from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

TIMES = (5, 10, 20, 30, 60)
OTHER_SCARA = {
    "plant.payload_mass": 4.5,
    "plant.payload_offset": [0.03, 0.08, 0.0],
    "plant.viscous": [7.0, 0.8],
    "plant.coulomb": [6.0, 3.0],
    "trajectory.amplitude": [0.6, 0.7],
    "trajectory.frequency": [0.43, 0.61],
}
WANDER = {"trajectory.kind": "wander"}
CASES = (
    ("scara", "", "mlp", {}),
    ("scara", "from nothing", "mlp", {"mlp.model": "none"}),
    ("scara", "another load, friction and path", "mlp", OTHER_SCARA),
    ("arm6", "", "mlp", {}),
    ("arm6", "a path that never repeats", "mlp", WANDER),
    ("arm6", "that path, learning a rigid model", "feedforward", WANDER | {"trainer.kind": "rigid"}),
)


def main():
    rows = []
    for robot, case, law, parameters in CASES:
        pid, learning = (simulate(Scenario(robot, name, TIMES[-1], parameters)) for name in ("pid", law))
        errors = [learning.error_mm_at(time) for time in TIMES] + [pid.error_mm]
        cells = [f"{error:.2f}" for error in errors]
        if learning.fault:
            cells[-2] += f" (fault: {learning.fault.message})"
        rows.append((f"`{robot}`, {case}".rstrip(", "), *cells))
    header = ("Error in mm", *(f"{time} s" for time in TIMES), f"`pid` at {TIMES[-1]} s")
    record("online-learning", header, rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
