"""Why the paper's inputs drift: torque ripple of wn_plus on a slow path, with them and with the reference."""

from one_hour import MINUTE, minute
from results import record

from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

MINUTES = (1, 2)


def main() -> None:
    rows = []
    for name, measured in (("Measured", True), ("The reference", False)):
        parameters = {"trajectory.frequency": [0.05, 0.07], "networks.measured_inputs": measured}
        run = simulate(Scenario("scara", "wn_plus", MINUTES[-1] * MINUTE, parameters))
        rows.append((name, *(f"{minute(run, end * MINUTE)[1]:.2f}" for end in MINUTES)))
    record("drift", ("Inputs", *(f"Minute {end}" for end in MINUTES)), rows)


if __name__ == "__main__":
    main()
