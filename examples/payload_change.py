"""Add 2 kg to a moving SCARA, and see how soon each law has recovered."""

from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

events = ((2.0, {"plant.payload_mass": 2.0}),)
for law in ("pid", "composite"):
    run = simulate(Scenario("scara", law, 4.0, {"plant.payload_mass": 0.0}, events))
    print(f"{law}: {run.error_mm_at(4.0, 1.0):.3f} mm from 1 to 2 s after the change")
