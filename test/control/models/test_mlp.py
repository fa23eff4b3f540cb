import copy
import pickle

import numpy as np
import pytest
from mlp_support import NAMES, random_mlp

from robodyn_control.errors import ModelError
from robodyn_control.models import Standard
from robodyn_control.models.coverage import Coverage, distance

MOTION = np.random.default_rng(1).normal(size=(3, 20, 2))


def test_six_axes_have_the_papers_12606_parameters():
    assert random_mlp(list("abcdef")).size == 12606


def test_every_way_to_predict_gives_the_textbook_network():
    model = random_mlp()
    x = (np.hstack(MOTION) - model.scaling.input_mean) / model.scaling.input_scale
    for number, layer in enumerate(model.layers):
        x = np.c_[x, np.ones(len(x))] @ layer.T
        x = x.clip(0) if number < 2 else x
    expected = x * model.scaling.output_scale + model.scaling.output_mean
    np.testing.assert_allclose(model.predict(*MOTION), expected, atol=1e-5)
    np.testing.assert_allclose(model.predict(*MOTION.tolist()), expected, atol=1e-5)
    np.testing.assert_allclose([model.predict(*MOTION[:, n]) for n in range(20)], expected, atol=1e-5)
    np.testing.assert_allclose(
        [model.predict(*MOTION[:, [n]]) for n in range(20)], expected[:, None], atol=1e-5
    )
    assert model.predict(*MOTION[:, :0]).shape == (0, 2)


@pytest.mark.parametrize("shapes", [[(3,)] * 3, [(2,), (1,), (2,)], [(4, 2), (5, 2), (4, 2)], [()] * 3])
def test_other_shapes_are_refused(shapes):
    with pytest.raises(ModelError, match=r"shape \(N, 2\) for joint1, joint2"):
        random_mlp().predict(*map(np.zeros, shapes))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_works_alone(duplicate):
    model = random_mlp()
    np.testing.assert_array_equal(duplicate(model).predict(*MOTION[:, 3]), model.predict(*MOTION[:, 3]))


def test_whole_turns_of_a_continuous_joint_change_nothing():
    model, (q, v, a) = random_mlp(continuous=[True, False]), MOTION
    turned = q + np.array([2000 * np.pi, 0])
    np.testing.assert_allclose(model.predict(turned, v, a), model.predict(q, v, a), atol=1e-4)
    np.testing.assert_allclose(model.torque(turned[0], v[0], a[0]), model.torque(q[0], v[0], a[0]), atol=1e-4)
    assert np.abs(model.predict(q + np.array([0, 2 * np.pi]), v, a) - model.predict(q, v, a)).max() > 0.1


def test_trust_fades_smoothly_with_distance_and_predict_does_not():
    model = random_mlp()
    ray = [np.full((3, 2), size) for size in np.linspace(0, 4, 400)]
    torques, shares = zip(*(model.trusted(*sample) for sample in ray), strict=True)
    assert shares[0] == 1 and shares[-1] == 0
    assert np.all(np.diff(shares) <= 0) and np.diff(shares).min() > -0.03
    bare = np.array([model.predict(*sample) for sample in ray])
    np.testing.assert_allclose(torques, np.c_[list(shares)] * bare)
    assert np.abs(bare[-1]).min() > 0


def test_coverage_keeps_rare_motion_and_reaches_as_far_as_the_validation():
    rng = np.random.default_rng(0)
    inputs = np.vstack((np.full((1, 6), 9.0), 0.1 * rng.normal(size=(3000, 6))))
    coverage = Coverage.of(inputs, inputs[1:100])
    assert coverage.share(np.full(6, 9.0)) == 1 and coverage.share(np.full(6, 4.5)) == 0
    assert distance(np.full((1, 6), 12.0), coverage.anchors) == pytest.approx(3)
    assert Coverage.of(inputs, np.full((5, 6), 12.0)).reach == pytest.approx(3)


def test_the_standard_model_finds_inertia_and_friction():
    q, v, a = np.random.default_rng(0).normal(size=(3, 2000, 2))
    torque = [2.0, 0.5] * a + [1.0, 0.2] * v + [3.0, 0.7] * np.sign(v) + [0.0, 4.0]
    model = Standard.fit(NAMES, q, v, a, torque)
    np.testing.assert_allclose(model.coefficients, [[2, 1, 3, 0], [0.5, 0.2, 0.7, 4]], atol=0.05)
    heavier = model.updated(q, v, a, torque + a, keep=1e-3)
    np.testing.assert_allclose(heavier.coefficients[:, 0], [3, 1.5], atol=0.03)
    at_rest = model.updated(q, 0 * v, 0 * a, 0 * q, keep=0.0)
    np.testing.assert_allclose(at_rest.coefficients[:, 0], model.coefficients[:, 0])
