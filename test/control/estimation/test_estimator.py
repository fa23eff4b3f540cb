import numpy as np
import pytest

from robodyn_control import Controller, load_robot
from robodyn_control.errors import ModelError
from robodyn_control.estimation.kalman import KalmanFilter, Measurement
from robodyn_control.laws.composite import model_from_state
from robodyn_control.models import save_model
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation, simulate

ARM = load_robot("arm6")
WANDER = {"trajectory.kind": "wander", "rate": 500}


@pytest.fixture(scope="module")
def learnt():
    simulation = Simulation(Scenario("arm6", "composite", 5, WANDER))
    return simulation.run(), simulation.mode


def test_the_filter_ends_at_the_regularised_least_squares_solution():
    random = np.random.default_rng(0)
    W, y = random.normal(size=(20, 2, 5)), random.normal(size=(20, 2))
    kalman = KalmanFilter(np.zeros(5), np.eye(5))
    for rows, values in zip(W, y, strict=True):
        kalman.predict(Measurement(rows, values, np.full(2, 0.5), np.zeros(2)))
        kalman.correct()
    W, y = W.reshape(-1, 5), y.ravel()
    np.testing.assert_allclose(kalman.p, np.linalg.solve(W.T @ W + 0.5 * np.eye(5), W.T @ y))


@pytest.mark.parametrize("seed", range(5))
def test_no_friction_and_no_rotor_is_left_negative(learnt, seed):
    estimator = learnt[1].law.estimator
    p = estimator.p + np.random.default_rng(seed).normal(0, np.sqrt(estimator.P0.diagonal()))
    blocks = [getattr(estimator.regressor, name) for name in ("viscous", "coulomb", "load_friction", "rotor")]
    assert sum((p[block] < 0).sum() for block in blocks) > 1
    estimator.prior.keep_positive(p, estimator.P0)
    assert min(p[block].min() for block in blocks) > -1e-5


def test_the_estimate_is_a_model_that_holds_the_true_payload(learnt):
    _, controller = learnt
    q, rest, body = ARM.home + 0.1, np.zeros(6), ARM.dynamics()

    # The plant carries 8 kg at (0.07, 0.02, 0.03) in the tip's frame; its weight follows from its height.
    def energy(q):
        body.tip_position(q)
        return 8 * 9.81 * body.data.oMf[body.tip_frame].act(np.array([0.07, 0.02, 0.03]))[2]

    true = body.gravity(q) + [(energy(q + d) - energy(q - d)) / 2e-6 for d in 1e-6 * np.eye(6)]
    for model in (controller.model(), model_from_state(ARM, controller.state()["composite"])):
        assert model.kind == "rigid"
        assert (np.abs(model.predict(q, rest, rest) - true) < 0.01 * ARM.effort_limit).all()


def test_composite_starts_from_a_saved_model(learnt, tmp_path):
    first, controller = learnt
    save_model(controller.model(), tmp_path / "model.npz")
    again = simulate(Scenario("arm6", "composite", 0.5, WANDER | {"composite.model": tmp_path / "model.npz"}))
    assert again.tip_error.max() < first.tip_error.max() / 5


def test_composite_refuses_a_model_of_another_kind():
    network = Controller(ARM, "mlp").model()
    with pytest.raises(ModelError, match="only from a rigid model"):
        Controller(ARM, "composite").law.set_model(network)


def test_on_an_arm_that_supports_itself_it_learns_every_links_weight():
    plant = WANDER | {"gravity_compensated": True, "plant.inertia_scale": [1, 1.2, 0.8, 1.2, 1, 1]}
    pid, composite = (
        simulate(Scenario("arm6", law, 4, plant)).error_mm_at(4, 1) for law in ("pid", "composite")
    )
    assert composite < pid / 30
