import numpy as np
import pytest

from robodyn_control import load_robot
from robodyn_control.errors import ParameterError
from robodyn_sim.graph import simulated_graph
from robodyn_sim.recording import Recording


def test_each_node_gets_its_own_parameters_in_types_that_ros_carries():
    given = {"rate": "500", "damping": "100, 0.5", "plant.payload_mass": "1e-2", "trajectory.kind": "NONE"}
    nodes = {spec.executable: spec.plain_parameters() for spec in simulated_graph("scara", given)}
    assert nodes == {
        "plant": {
            "robot": "scara",
            "rate": 500.0,
            "plant.payload_mass": 0.01,
            "plant.await_trajectory": False,
        },
        "trainer": {"robot": "scara", "rate": 500.0},
        "trajectory": {"robot": "scara", "trajectory.kind": "none", "stream.lead": 0.2},
        "controller": {"robot": "scara", "rate": 500.0, "damping": [100.0, 0.5]},
    }
    assert all(type(gain) is float for gain in nodes["controller"]["damping"])


def test_a_misspelt_parameter_is_refused_before_any_node_starts():
    with pytest.raises(ParameterError, match=r"plant\.lockstep"):
        simulated_graph("scara", {"plant.lokstep": True})


def test_a_recording_pairs_samples_by_stamp_across_gaps():
    robot, times = load_robot("scara"), 1.8e9 + np.arange(3000) / 1000
    reach = np.linalg.norm(robot.dynamics().tip_position(np.zeros(2))[:2])
    reference = np.column_stack([np.linspace(0, 3, 3000), np.zeros(3000)])
    recording = Recording(robot, "", 1000.0, seconds=10)
    recording.add_plant(times[:1000], reference[:1000] + np.array([1e-3, 0]))
    recording.add_controller(times[500:], *[reference[500:]] * 3)
    recording.add_plant(times[1200:], reference[1200:] + np.array([1e-3, 0]))
    assert recording.time == pytest.approx(2.5, abs=0.01)
    assert recording.error_mm(2.5) == pytest.approx(reach, rel=1e-4)
