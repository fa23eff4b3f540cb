import numpy as np
import pytest
from mlp_support import NAMES, random_mlp, true_torque

from robodyn_control.errors import LogError
from robodyn_control.learning.mlp_training import BATCH, RmsProp, fit_mlp, table
from robodyn_control.learning.online import friction_units
from robodyn_control.models import model_to_bytes
from robodyn_control.models.mlp import forward


def examples(count, seed):
    q, v, a = np.random.default_rng(seed).normal(size=(3, count, 2))
    return q, v, a, true_torque(q, v, a, coulomb=0.0)


def test_the_gradient_matches_finite_differences():
    rng, layers = np.random.default_rng(0), random_mlp(units=6).layers
    x, y = rng.normal(size=(BATCH, 6)), rng.normal(size=(BATCH, 2))
    optimiser = RmsProp(layers)
    optimiser.step(table(x, y), 0.0)
    layers, slopes = [layer.astype(float) for layer in layers], []
    for layer in layers:
        for index in np.ndindex(layer.shape):
            before = np.mean((forward(layers, x) - y) ** 2)
            layer[index] += 1e-7
            slopes.append((np.mean((forward(layers, x) - y) ** 2) - before) / 1e-7)
    np.testing.assert_allclose(optimiser.gradient, slopes, atol=1e-4)


def test_the_first_step_of_rmsprop_moves_each_weight_by_the_rate_over_the_root_of_a_tenth():
    rng, optimiser = np.random.default_rng(0), RmsProp(random_mlp(units=6).layers)
    before = optimiser.weights.copy()
    optimiser.step(table(rng.normal(size=(BATCH, 6)), rng.normal(size=(BATCH, 2))), 1e-3)
    expected = -1e-3 / 0.1**0.5 * np.sign(optimiser.gradient)
    np.testing.assert_allclose(optimiser.weights - before, expected, atol=1e-5)


def test_the_papers_recipe_learns_states_that_it_never_saw():
    model = fit_mlp(NAMES, examples(3000, 0))
    *motion, torque = examples(500, 1)
    assert np.mean((model.predict(*motion) - torque) ** 2 / torque.var(axis=0)) < 0.01
    assert model.scores["examples"] == 2700 and model.scores["epochs"] <= 120


def test_training_on_noise_stops_early_and_keeps_the_best_network():
    noise, held_out = np.random.default_rng(0).normal(size=(2, 4, 400, 2))
    model = fit_mlp(NAMES, noise, held_out, rate=3e-3)
    assert model.scores["epochs"] < 40
    error = (model.predict(*held_out[:3]) - held_out[3]) / noise[3].std(axis=0)
    assert np.mean(error**2) == pytest.approx(model.scores["validation_loss"], rel=1e-4)


def test_the_seed_decides_the_network():
    first, again, other = (
        model_to_bytes(fit_mlp(NAMES, examples(300, 0), seed=n, epochs=2)) for n in (1, 1, 2)
    )
    assert first == again != other


def test_a_joint_that_never_moved_does_no_harm():
    data = np.array(examples(300, 0)) * [1, 0]
    assert np.abs(fit_mlp(NAMES, data, epochs=2).predict(*data[:3] + 1e-3)[:, 1]).max() < 0.05


def test_too_few_or_non_finite_examples_are_refused():
    with pytest.raises(LogError, match="at least 20"):
        fit_mlp(NAMES, examples(5, 0))
    with pytest.raises(LogError, match="not finite"):
        fit_mlp(NAMES, np.full((4, 50, 2), np.nan))


def test_friction_units_leave_the_network_as_it_was_and_make_a_step_in_their_own_joint():
    model, x = random_mlp(), np.random.default_rng(0).normal(size=(300, 6))
    x[:20, 3] = np.linspace(-0.02, 0.02, 20) - model.scaling.input_mean[3] / model.scaling.input_scale[3]
    layers = friction_units.widened(model.layers)
    friction_units.install(layers, model.scaling)
    np.testing.assert_allclose(forward(layers, x), forward(model.layers, x), atol=1e-5)
    layers[2][1, 1] = 0.125
    speed = x[:, 3] * model.scaling.input_scale[3] + model.scaling.input_mean[3]
    step = np.c_[0 * speed, (1 + np.clip(speed / 0.005, -1, 1)) / 2]
    np.testing.assert_allclose(forward(layers, x) - forward(model.layers, x), step, atol=1e-4)
    for kept, layer in zip(friction_units.widened(layers), layers, strict=True):
        np.testing.assert_array_equal(kept, layer)
