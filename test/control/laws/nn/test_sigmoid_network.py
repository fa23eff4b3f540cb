import math

import numpy as np
import pytest
from loop_support import Loop

from robodyn_control import Controller, load_robot
from robodyn_control.errors import ModelError
from robodyn_control.files import read_arrays
from robodyn_control.laws.nn import training
from robodyn_control.laws.nn.network import PRETRAINED
from robodyn_control.laws.nn.perceptron import Perceptron
from robodyn_control.laws.nn.search import GeneticSearch


def sparse(random):
    shapes = [(5, 4), (4, 6), (2, 5)]
    masks = [np.c_[random.random((rows, columns - 1)) < 0.7, np.ones(rows, bool)] for rows, columns in shapes]
    return Perceptron([random.normal(size=shape) for shape in shapes], masks)


def flat(perceptron):
    return np.concatenate([w[m != 0] for w, m in zip(perceptron.weights, perceptron.masks, strict=True)])


def differences(perceptron, x):
    columns = []
    for weights, mask in zip(perceptron.weights, perceptron.masks, strict=True):
        for entry in zip(*np.nonzero(mask), strict=True):
            before = perceptron.forward(x)
            weights[entry] += 1e-7
            columns.append((perceptron.forward(x) - before) / 1e-7)
            weights[entry] -= 1e-7
    return np.array(columns).T


@pytest.mark.parametrize("seed", range(3))
def test_the_jacobian_matches_finite_differences_and_a_correction_is_the_least_one(seed):
    random = np.random.default_rng(seed)
    perceptron, x, change = sparse(random), random.normal(size=3), random.normal(size=2)
    slopes, before = differences(perceptron, x), flat(perceptron)
    np.testing.assert_allclose(training.jacobian(perceptron, x[None]), slopes, atol=1e-5)
    perceptron.forward(x)
    perceptron.correct(change, 1.0)
    np.testing.assert_allclose(flat(perceptron) - before, np.linalg.pinv(slopes) @ change, atol=1e-5)


def test_training_fits_a_product_at_the_connectivity_asked_for():
    x = np.random.default_rng(0).uniform(-1, 1, (400, 4))
    y = np.c_[x[:, 0] * x[:, 1], np.sin(2 * x[:, 2])]
    perceptron = training.build(training.Structure((10,), (0.5, 0.8)), x[:300], y[:300])
    assert perceptron.connectivity == [0.5, 0.8]
    assert perceptron.parameter_count == 20 + 16 + 12
    assert training.errors(perceptron, x[300:], y[300:]).max() < 0.02


def test_the_search_finds_the_least_of_a_known_cost_and_outlives_failures():
    scored = []

    def cost(structure):
        scored.append(structure)
        if len(structure.neurons) > 1:
            return math.nan
        return abs(structure.neurons[0] - 14) / 20 + abs(structure.connectivity[0] - 0.57)

    search = GeneticSearch(population=30, generations=30)
    best = search.run(lambda structures: [cost(each) for each in structures])
    assert len(scored) == search.candidates
    assert best[-1].neurons == (14,)
    assert best[-1].connectivity[0] == pytest.approx(0.57, abs=0.02)
    assert best == search.run(lambda structures: [cost(each) for each in structures])


def test_absent_connections_stay_absent_online_while_the_others_learn():
    loop = Loop("nn")
    before = loop.controller.law.state()
    loop.run(0.5)
    after = loop.controller.law.state()
    assert not before["mask_0"].all()
    for layer in "01":
        mask = before[f"mask_{layer}"]
        assert not after[f"weights_{layer}"][~mask].any()
        assert (after[f"weights_{layer}"] != before[f"weights_{layer}"])[mask].all()


@pytest.mark.parametrize("file", ["scara.npz", "scara_dense.npz"])
def test_the_scaras_networks_know_the_papers_unloaded_arm(file):
    parameters = {"nn.network": str(PRETRAINED / file)}
    network = Controller(load_robot("scara"), "nn", parameters=parameters).law.network
    assert network.perceptron.sizes[0] == 7
    q, qd, qdd = np.array([0.3, 1.0]), np.array([1.5, -2.0]), np.array([6.0, -8.0])
    p1, p2, g, h = 3.3165, 0.1168, 0.163 * np.cos(q[1]), 0.163 * np.sin(q[1])
    rigid = np.array([[p1 + 2 * g, p2 + g], [p2 + g, p2]]) @ qdd
    rigid += h * np.array([-qd[1] * (2 * qd[0] + qd[1]), qd[0] ** 2])
    friction = np.array([5.3, 1.1]) * qd + np.array([8.45, 2.35]) * np.sign(qd)
    np.testing.assert_allclose(network.torque(q, qd, qdd), rigid + friction, rtol=0.07)


@pytest.mark.parametrize(
    ("robot", "parameters", "knows"),
    [
        ("arm6", {}, True),
        ("axis", {}, True),
        ("scara", {"nn.network": "None"}, False),
        ("scara", {"friction_compensated": True}, False),
    ],
)
def test_what_a_robot_starts_from(robot, parameters, knows):
    robot = load_robot(robot)
    network = Controller(robot, "nn", parameters=parameters).law.network
    torque = network.torque(robot.home, np.full(robot.joints, 0.5), np.zeros(robot.joints))
    assert (torque > 0).all() if knows else not torque.any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": "robodyn state"}, "not a network for the law nn"),
        ({"format_version": 2}, "format version 2"),
        ({"joint_names": ["a", "b"]}, "is for the joints a, b"),
        ({"output_scale": np.zeros(2)}, "must be positive"),
        ({"mask_1": np.zeros((2, 15), bool)}, "each with a bias"),
    ],
)
def test_a_bad_file_is_refused_and_the_running_network_stays(change, cause, tmp_path):
    np.savez(tmp_path / "bad.npz", **read_arrays(PRETRAINED / "scara_dense.npz") | change)
    controller = Controller(load_robot("scara"), "nn")
    running = controller.law.network
    with pytest.raises(ModelError, match=cause):
        controller.set_parameters({"nn.network": str(tmp_path / "bad.npz")})
    assert controller.law.network is running
