"""Compare two laws over several payloads, with one process for each core."""

from robodyn_sim.experiments.sweep import Sweep, compare
from robodyn_sim.parallel import Workers

if __name__ == "__main__":  # Worker processes import this file.
    sweep = Sweep("scara", ["pd", "pid"], 1.0, swept={"plant.payload_mass": [1, 5]})
    with Workers() as workers:  # Or Workers(scheduler="tcp://127.0.0.1:8786").
        results = compare(sweep, workers)
    for law, result in results["laws"].items():
        for point in result["sweep"]:
            print(f"{law}, {point['parameters']['plant.payload_mass']} kg: {point['error_mm']:.2f} mm")
