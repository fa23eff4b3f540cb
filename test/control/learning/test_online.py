from functools import partial

import numpy as np
import pinocchio as pin
import pytest
from mlp_support import NAMES, motion, random_mlp, true_torque

from robodyn_control import load_robot
from robodyn_control.errors import LogError, ModelError
from robodyn_control.learning.online import Trainer
from robodyn_control.models import Standard, model_from_bytes, model_to_bytes

RATE = 250
SCARA = load_robot("scara")
QUICK = {"rate": RATE, "delay": 0.0, "trainer.steps": 40}
PROBE = motion(np.linspace(0, 10, 333))


def feed(trainer, start, end, path=motion, torque=true_torque, delay=0.0):
    """Give the commands that make ``path``, and return the models that the trainer offers."""
    offered = []
    for time in np.arange(start * RATE, end * RATE).reshape(-1, RATE // 2) / RATE:
        trainer.add(time, path(time)[0], torque(*path(time + delay + 0.5 / RATE)))
        offered.append(trainer.train())
    return [model for model in offered if model]


def error(model, torque=true_torque):
    expected = torque(*PROBE)
    return np.mean((model.predict(*PROBE) - expected) ** 2 / expected.var(axis=0))


def linear(q, v, a):
    return [2.0, 0.5] * a + [1.0, 0.25] * v


def standard(coefficients, names=NAMES):
    return Standard(names, np.array(coefficients, float), np.zeros((2, 4, 4)))


@pytest.fixture(scope="module")
def learnt():
    return feed(Trainer(SCARA, None, QUICK), 0, 14)[-1]


def test_a_network_is_learnt_from_nothing_in_one_pass(learnt):
    assert learnt.kind == "mlp" and error(learnt) < 0.01
    assert (learnt.includes_gravity, learnt.includes_friction) == (False, True)


def test_the_same_samples_give_the_same_models():
    first, second = (feed(Trainer(SCARA, None, QUICK), 0, 3) for _ in range(2))
    assert first and [*map(model_to_bytes, first)] == [*map(model_to_bytes, second)]


def test_a_network_follows_growing_friction(learnt):
    def worn(q, v, a):
        return true_torque(q, v, a, coulomb=(12.0, 5.0))

    assert error(feed(Trainer(SCARA, learnt, QUICK), 0, 12, torque=worn)[-1], worn) < error(learnt, worn) / 10


def test_learning_elsewhere_does_not_erase_what_the_first_model_knew(learnt):
    def elsewhere(time):
        q, v, a = motion(time, (0.3, 0.2))
        return q + 2.0, v, a

    assert error(feed(Trainer(SCARA, learnt, QUICK), 0, 12, elsewhere)[-1]) < 0.02


def test_what_a_model_knew_of_another_load_is_dropped(learnt):
    sizes = []
    for load in (1, 2):
        trainer = Trainer(SCARA, learnt, QUICK | {"trainer.steps": 1})
        feed(trainer, 0, 2, torque=lambda *state, load=load: load * true_torque(*state))
        sizes.append(trainer.status().examples)
    assert sizes[0] - sizes[1] > 150


def test_nothing_is_offered_unless_it_beats_the_running_model():
    exact = standard([[2, 1, 0, 0], [0.5, 0.25, 0, 0]])
    rng = np.random.default_rng(0)

    def noisy(q, v, a):
        return linear(q, v, a) + rng.normal(size=q.shape)

    trainer = Trainer(SCARA, exact, QUICK | {"trainer.improvement": 0.2})
    assert not feed(trainer, 0, 10, torque=noisy)
    assert trainer.status().rounds > 15 and trainer.model is exact


def test_an_hour_at_rest_changes_nothing(learnt):
    def offered_after(rest):
        trainer, rng = Trainer(SCARA, learnt, QUICK), np.random.default_rng(0)
        for time in np.arange((3600 - rest) * RATE, 3600 * RATE).reshape(-1, 10 * RATE) / RATE:
            flicker = 3.3e-4 * np.sign(np.sin(np.outer(time, [20, 50])))
            trainer.add(time, flicker, 5 * rng.normal(size=flicker.shape))
            assert trainer.train() is None
        assert trainer.status().rounds == 0
        return [error(model) for model in feed(trainer, 3601, 3604, torque=lambda *x: 1.1 * true_torque(*x))]

    assert offered_after(3600) == pytest.approx(offered_after(10)) != []


def test_the_buffer_is_bounded():
    trainer = Trainer(SCARA, None, QUICK | {"trainer.buffer": 300, "trainer.steps": 1})
    feed(trainer, 0, 8)
    assert trainer.status().examples == 300


@pytest.mark.parametrize(("declared", "aligned"), [(0.02, True), (0.0, False)])
def test_torque_is_aligned_by_the_delay(declared, aligned):
    trainer = Trainer(SCARA, standard(np.zeros((2, 4))), QUICK | {"delay": declared})
    model = feed(trainer, 0, 6, torque=linear, delay=0.02)[-1]
    assert np.allclose(model.coefficients[:, 1], [1.0, 0.25], atol=0.02) == aligned


def test_a_model_keeps_its_own_joint_order():
    model = feed(Trainer(SCARA, standard(np.zeros((2, 4)), NAMES[::-1]), QUICK), 0, 4, torque=linear)[-1]
    assert model.joint_names == NAMES[::-1]
    np.testing.assert_allclose(model.coefficients[:, 0], [0.5, 2.0], atol=0.02)


def test_a_model_keeps_the_gravity_and_friction_that_the_arm_adds_itself():
    start = standard([[0, 1, 3, 7], [0, 2, 1, -4]])
    trainer = Trainer(SCARA, start, QUICK | {"gravity_compensated": True, "friction_compensated": True})
    model = feed(trainer, 0, 6, torque=lambda q, v, a: [2.0, 0.5] * a)[-1]
    np.testing.assert_allclose(model.coefficients, [[2, 1, 3, 7], [0.5, 2, 1, -4]], atol=0.02)
    assert model.includes_gravity and model.includes_friction


@pytest.mark.parametrize("compensated", [False, True])
def test_from_nothing_the_descriptions_gravity_is_left_out(compensated):
    robot = load_robot("arm6")
    body = robot.dynamics()

    def path(time):
        return motion(time, [0.5] * 6)

    def torque(q, v, a):
        return 0.1 * a + (0 if compensated else np.array([body.gravity(row) for row in q]))

    model = feed(Trainer(robot, None, QUICK | {"gravity_compensated": compensated}), 0, 5, path, torque)[-1]
    q, v, a = path(np.linspace(0, 2, 50))
    assert not model.includes_gravity and np.abs([body.gravity(row) for row in q]).max() > 1
    np.testing.assert_allclose(model.predict(q, v, a), 0.1 * a, atol=0.2)


def test_a_rigid_model_starts_from_the_description_and_learns_friction():
    body = SCARA.dynamics()

    def torque(q, v, a):
        return np.array([body.torque(*row) for row in zip(q, v, a, strict=True)]) * 1.2 + [4.0, 1.0] * v

    model = feed(Trainer(SCARA, None, QUICK | {"trainer.kind": "rigid"}), 0, 8, torque=torque)[-1]
    assert model.kind == "rigid" and error(model, torque) < 0.002


@pytest.mark.parametrize(("force", "mass"), [([30, 10, 0], 0), ([0, 0, 0], 3)])
def test_a_push_that_nobody_has_marked_is_not_learnt_and_a_payload_is(force, mass):
    bare, loaded = (SCARA.changed(payload=pin.Inertia.FromSphere(kg, 0.05)).dynamics() for kg in (0, mass))

    def torque(q, v, a, body=bare, force=(0, 0, 0)):
        pushes = [force @ body.tip_jacobian(row) for row in q]
        return list(map(body.torque, q, v, a)) + SCARA.rotor_inertia * a + [4.0, 1.0] * v - pushes

    trainer = Trainer(SCARA, None, QUICK | {"trainer.kind": "rigid", "trainer.memory": 1})
    feed(trainer, 0, 4, torque=torque)
    feed(trainer, 4, 10, torque=partial(torque, body=loaded, force=force))
    assert error(trainer.model, partial(torque, body=loaded)) < 0.002


def test_bad_samples_and_a_clock_set_back_teach_nothing_wrong():
    trainer = Trainer(SCARA, standard(np.zeros((2, 4))), QUICK)
    for start in (100, 0, 50):
        time = start + np.arange(RATE) / RATE
        q, torque = motion(time)[0], linear(*motion(time + 0.5 / RATE))
        q[30], q[60], torque[90], torque[120], time[150] = np.nan, 3.0, 1e200, np.inf, np.nan
        trainer.add(time, q, torque)
        trainer.train()
    trainer.add([], [], [])
    assert error(feed(trainer, 51, 53, torque=linear)[-1], linear) < 1e-3


def test_single_samples_do_as_well_as_batches():
    trainer = Trainer(SCARA, standard(np.zeros((2, 4))), QUICK)
    time = np.arange(3 * RATE) / RATE
    for sample in zip(time, motion(time)[0], linear(*motion(time + 0.5 / RATE)), strict=True):
        trainer.add(*sample)
        trainer.train()
    assert error(trainer.model, linear) < 1e-3


def test_a_rollback_keeps_the_buffer_and_another_model_starts_afresh():
    trainer = Trainer(SCARA, None, QUICK)
    earlier = model_from_bytes(model_to_bytes(feed(trainer, 0, 4)[0]))
    examples = trainer.status().examples
    trainer.set_model(earlier)
    assert trainer.model is earlier and trainer.status().examples == examples > 100
    trainer.set_model(random_mlp())
    assert trainer.status().examples == 1


def test_a_disabled_trainer_offers_nothing_until_it_is_enabled():
    trainer = Trainer(SCARA, None, QUICK | {"trainer.enabled": False})
    assert not feed(trainer, 0, 3)
    trainer.set_parameters({"trainer.enabled": True})
    assert feed(trainer, 3, 6)


def test_other_joints_are_refused():
    with pytest.raises(ModelError, match="joints a, b, not joint1, joint2"):
        Trainer(SCARA, random_mlp(["a", "b"]))
    with pytest.raises(LogError, match="need 2 columns"):
        Trainer(SCARA).add(0.0, [0, 0, 0], [0, 0, 0])
