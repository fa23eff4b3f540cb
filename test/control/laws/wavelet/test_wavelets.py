import numpy as np
import pytest
from loop_support import Loop

from robodyn_control import Controller, Setpoint, load_robot
from robodyn_control.errors import ParameterError, StateError
from robodyn_control.laws.wavelet.network import WaveletNetwork
from robodyn_control.tracking import Tracking
from robodyn_control.trajectories import make_trajectory

ZERO = np.zeros(2)
CELL = (-1, 0, 0, 0, 0)


def make(name="wn_plus", parameters=None):
    return Controller(load_robot("scara"), name, parameters=parameters).law


def at(q=(0.2, 0.2), qd=(0.6, 0.1), error=0.0, s=0.0):
    q, qd = np.array(q, float), np.array(qd, float)
    return Tracking(
        0.0, Setpoint(q, qd, ZERO), q + error, qd, ZERO + error, ZERO + s, qd, ZERO, ZERO, ZERO, ZERO
    )


def stay(law, tracking, seconds, dt=0.11):
    torques = []
    for _ in range(round(seconds / dt)):
        torques.append(law.torque(tracking))
        law.adapt(tracking, dt)
    return np.array(torques)


def follow_reference(law):
    path = make_trajectory(law.robot, {}, ZERO).sample(np.arange(0, 20, 0.11))
    for q, qd in zip(path.position, path.velocity, strict=True):
        stay(law, at(q, qd), 0.11)


def test_nodes_are_the_papers_mexican_hats_over_the_dimension():
    network, x = WaveletNetwork(4, 1, 5), np.array([0.3, -0.8, 1.1, 0.4])
    indices = [(-1, 0, 0, 1, 0), (0, 1, -1, 1, 0), (1, 3, -2, 2, 2)]
    for index in indices:
        network.insert(index, CELL)
    squares = np.array([np.sum((2.0**j * x - k) ** 2) for j, *k in indices])
    np.testing.assert_allclose(network.activations(x), [1, *((4 - squares) * np.exp(-squares / 2) / 4)])
    assert [network.find(index) for index in (*indices, CELL)] == [1, 2, 3, 0]


def test_the_papers_reference_visits_its_nine_coarse_nodes_and_stays_in_the_domain():
    follow_reference(law := make())
    assert law.status() == {"nodes": 9, "nodes_by_scale": [9, 0, 0], "weights": 10 * 14, "modulation": 1}
    assert not law.events


def test_wn_has_no_coverage_and_grows_only_from_large_nodes():
    follow_reference(law := make("wn"))
    assert len(law.network) <= 1
    stay(law, at(), 1.0)
    law.network.weights[1, 0] = 700.0
    stay(law, at(), 1.0)
    assert law.status()["nodes_by_scale"][1] == 1


@pytest.mark.parametrize(("threshold", "finer"), [(1e-2, 0), (5e-3, 1)])
def test_an_error_above_the_threshold_lowers_the_local_threshold_until_a_node_comes(threshold, finer):
    law = make(parameters={"wn_plus.error_threshold": threshold, "wn_plus.insertion_threshold": 0.1})
    stay(law, elsewhere := at(qd=(-2.2, 0.1)), 0.3)
    stay(law, at(), 0.3)
    law.network.weights[1:, 0] = 700 * 0.05
    stay(law, at(error=7e-3), 0.3)
    assert law.status()["nodes_by_scale"] == [2, 0, 0]
    stay(law, at(error=7e-3), 1.0)
    stay(law, at(elsewhere.q, elsewhere.qd, error=7e-3), 0.3)
    assert law.status()["nodes_by_scale"] == [2, finer, 0]


def test_a_small_fine_node_fades_out_and_a_coarse_one_stays():
    law = make(parameters={"wn_plus.insertion_threshold": 1.0})
    stay(law, at(), 0.3)
    law.network.insert((0, 0, 0, 1, 0), CELL)
    law.network.weights[2, 6] = 2.0
    stay(law, at(), 9.0)
    torques = stay(law, at(), 2.0, dt=0.002)[:, 0]
    assert law.status()["nodes_by_scale"] == [1, 0, 0]
    assert torques[0] > 1.0
    assert torques[-1] == 0
    assert np.abs(np.diff(torques)).max() < 0.02


def test_the_cap_holds_and_a_new_cell_displaces_an_old_node():
    follow_reference(law := make(parameters={"wavelet.max_nodes": 3}))
    assert len(law.network) <= 3
    stay(law, at(qd=(-2.2, 2.2)), 12.0)
    assert law.network.find((-1, 0, 0, -1, 1))
    assert len(law.network) == 3


def test_the_wavelets_give_way_to_a_bounded_sliding_term_outside_the_domain():
    law = make()

    def extra(q, s):
        return law.torque(at(q=(q, 0.2), s=s)) + np.array([70, 8]) * s

    np.testing.assert_allclose(extra(1.8, 5.0), 0)
    np.testing.assert_allclose(extra(2.5, 5.0), [-25, -4])
    np.testing.assert_allclose(extra(2.5, -5.0), [25, 4])
    stay(law, at(), 0.3)
    law.network.weights[1, 6] = 10.0
    torques = np.array([extra(q, 0.0)[0] for q in np.arange(1.8, 2.3, 0.005)])
    assert torques[0] > 3
    assert torques[-1] == 0
    assert np.abs(np.diff(torques)).max() < 0.15


def test_the_controller_warns_once_when_the_path_leaves_the_domain():
    loop = Loop("wn_plus", path={"trajectory.amplitude": [0.5, -0.5], "trajectory.frequency": 1.0})
    loop.run(1.8)
    assert len(loop.controller.events) == 1
    assert "the position of joint2 left the domain" in loop.controller.events[0]


def test_a_domain_between_two_nodes_still_gets_one():
    law = make(parameters={"wavelet.lower": 0.5, "wavelet.upper": 0.7})
    stay(law, at(q=(0.6, 0.6)), 0.3)
    assert law.network.find(CELL)


def test_an_empty_domain_is_refused():
    with pytest.raises(ParameterError, match=r"wavelet\.lower must be below"):
        make(parameters={"wavelet.lower": 2.0})


def test_a_state_for_another_grid_or_above_the_cap_is_refused():
    follow_reference(law := make())
    with pytest.raises(StateError, match="other joint limits or wavelet units"):
        make(parameters={"wavelet.position_unit": 0.5}).restore(law.state())
    with pytest.raises(StateError, match=r"9 nodes: raise wavelet\.max_nodes"):
        make(parameters={"wavelet.max_nodes": 8}).restore(law.state())
