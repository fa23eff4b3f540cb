"""Short runs of each bundled law, against stored torques: a refactoring must leave them unchanged.

After a change that is meant to alter a law, store new ones with ``python test/test_golden.py``.
"""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

FILE = Path(__file__).parent / "data" / "golden_runs.json"
LAWS = ("pd", "pid", "mba", "mba_minus", "nn", "wn", "wn_plus", "mlp", "feedforward", "composite")
RUNS = [f"scara {law}" for law in LAWS] + ["arm6 mlp", "arm6 composite"]
# An encoder's steps and the trainer's decisions would magnify the rounding of another BLAS.
SMOOTH = {"plant.encoder_counts": 0, "trainer.enabled": False, "rate": 500.0}


def torques(run):
    robot, law = run.split()
    return simulate(Scenario(robot, law, 1.5, SMOOTH)).torque[149::150]


@pytest.mark.parametrize("run", RUNS)
def test_a_law_gives_the_stored_torques(run):
    assert_allclose(torques(run), json.loads(FILE.read_text())[run], rtol=1e-4, atol=1e-3)


if __name__ == "__main__":
    lines = (f'"{run}": {torques(run).round(5).tolist()}' for run in RUNS)
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
