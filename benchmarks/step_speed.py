"""The cost of a step, by law, by joints and by wavelet nodes: python benchmarks/step_speed.py"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from results import record

from robodyn_control import load_robot
from robodyn_control.laws import LAWS
from robodyn_control.models import Rigid
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation


def step_times(simulation, seconds):
    """Microseconds for each step in closed loop, so that the law learns, and grows, as it would."""
    spent = simulation.step(seconds, simulation.trajectory).spent
    if fault := simulation.mode.fault:
        raise SystemExit(f"{simulation.mode.law_name} did not run to the end: {fault.message}")
    return 1e6 * spent


def simulation(robot, law, **parameters):
    made = Simulation(Scenario(robot, law, parameters=parameters))
    if law == "feedforward":
        made.mode.update_model(Rigid.from_robot(made.robot))
    return made


def chain(joints):
    """A hanging chain of short links whose axes alternate."""
    parts = ['<link name="l0"/>']
    for k in range(1, joints + 1):
        parts.append(
            f'<link name="l{k}"><inertial><origin xyz="0 0 -0.03"/><mass value="0.5"/>'
            '<inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial></link>'
            f'<joint name="j{k}" type="revolute"><parent link="l{k - 1}"/><child link="l{k}"/>'
            f'<origin xyz="0 0 -0.06"/><axis xyz="{k % 2} {1 - k % 2} 0"/>'
            '<limit lower="-2" upper="2" velocity="2" effort="200"/></joint>'
        )
    return f'<robot name="chain">{"".join(parts)}</robot>'


def by_law():
    rows = []
    for law in LAWS:
        median, worst = np.percentile(step_times(simulation("arm6", law), 10), [50, 99])
        rows.append((f"`{law}`", round(median), round(worst)))
    record("step-speed", ("Law", "Median, us", "99th percentile, us"), rows)


def by_joints(folder):
    laws, rows = ("pid", "mba", "composite", "nn", "wn_plus"), []
    for joints in (2, 6, 12, 20):
        path = folder / f"chain{joints}.urdf"
        path.write_text(chain(joints))
        assert load_robot(path).joints == joints
        gentle = {"trajectory.amplitude": 0.1, "plant.coulomb": 0, "plant.viscous": 0.1}
        medians = [np.median(step_times(simulation(path, law, **gentle), 1)) for law in laws]
        rows.append((joints, *map(round, medians)))
    record("step-joints", ("Joints", *(f"`{law}`" for law in laws)), rows)


def by_nodes():
    """The median step of wn_plus, with its network filled to a cap."""
    rows = []
    for robot, fewest in (("scara", 40), ("arm6", 200)):
        medians = []
        for nodes in (fewest, 10 * fewest):
            made = simulation(robot, "wn_plus", **{"wavelet.max_nodes": nodes})
            network = made.mode.law.network
            for place in itertools.islice(
                itertools.product(range(-2, 3), repeat=2 * made.robot.joints), nodes
            ):
                network.insert((1, *place), (-1, *place))
            medians.append(np.median(step_times(made, 1)))
            assert len(network) == nodes
        rows.append((f"`{robot}`", f"{fewest} to {10 * fewest}", f"{medians[1] / medians[0]:.1f}"))
    record("step-nodes", ("Robot", "Nodes", "Times as long"), rows)


if __name__ == "__main__":
    by_law()
    with tempfile.TemporaryDirectory() as name:
        by_joints(Path(name))
    by_nodes()
