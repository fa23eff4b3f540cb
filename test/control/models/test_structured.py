"""The structured models against textbook equations and SymPy."""

import copy

import numpy as np
import pytest
import sympy
from logs_support import (
    COULOMB,
    PENDULUM,
    VISCOUS,
    examples_of,
    nmse,
    pendulum_gravity,
    pendulum_inertia,
    pendulum_torque,
    wander,
)

from robodyn_control import load_robot
from robodyn_control.errors import ModelError
from robodyn_control.estimation.least_squares import Normal
from robodyn_control.files import pack_arrays
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.mlp_training import fit_mlp
from robodyn_control.learning.offline.lagrangian import lagrangian_stages, with_couplings
from robodyn_control.learning.offline.regression import fit_rigid
from robodyn_control.learning.offline.report import learnt
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models import Lagrangian, Residual, Rigid, model_from_bytes, model_to_bytes
from robodyn_control.models.drives import Drives
from robodyn_control.robot.regressor import GearedRegressor

NAMES = ["shoulder", "elbow"]
NEW_MOTION = examples_of(pendulum_torque, seed=1, noise=0)


def fit(kind, examples, prismatic=(False, False), urdf=PENDULUM):
    robot = load_robot(urdf)
    dataset = Dataset(
        robot.joint_names, ["Nm"] * robot.joints, np.array(prismatic), examples, 5.0, {"log": 0}
    )
    dataset = with_couplings(dataset)
    return fit_rigid(dataset, robot) if kind == "rigid" else list(lagrangian_stages(dataset))[-1]


@pytest.fixture(scope="module", params=["rigid", "lagrangian"])
def model(request):
    return fit(request.param, examples_of(pendulum_torque))


def test_the_series_is_the_euler_lagrange_equation_of_its_terms():
    terms = np.array([[-1, -1, 1, 1, -1, 1], [0, 0, 0, 0, 2, 2], [0, 2, 1, 1, 1, 0], [2, 2, 0, 0, 0, 1]])
    drives, slides = (
        Drives.at_speed(np.ones(3)),
        (np.array([False, False, True]), np.full(3, 0.25), np.full(3, 0.5)),
    )
    coefficients = np.r_[2.0, 3.0, -1.0, 4.0, np.zeros(drives.size)]
    series = Lagrangian(list("abc"), drives, coefficients, 1 + coefficients**2, np.ones(3), terms, *slides)
    q, v, a = (sympy.Matrix(sympy.symbols(f"{name}:3")) for name in "qva")
    x = 2 * q[2] - 0.5
    kinetic = (
        3 * sympy.cos(2 * q[1]) * x**2 * v[0] ** 2 / 2
        - sympy.sin(q[0] + q[1]) * v[0] * v[2]
        + 2 * x * v[2] ** 2
    )
    lagrangian = sympy.Matrix([kinetic - 2 * sympy.sin(q[0] - q[1]) * x])
    momentum = lagrangian.jacobian(v)
    torque = sympy.lambdify(
        [q, v, a], momentum.jacobian(q) * v + momentum.jacobian(v) * a - lagrangian.jacobian(q).T
    )
    motion = np.random.default_rng(0).normal(size=(3, 20, 3))
    motion[0, 0, 2] = 0.25
    expected = np.array([torque(*row).ravel() for row in zip(*motion, strict=True)])
    np.testing.assert_allclose(series.predict(*motion), expected, atol=1e-9)
    np.testing.assert_allclose(list(map(series.torque, *motion)), expected, atol=1e-9)


def test_it_predicts_new_motion_and_finds_the_physics(model):
    assert nmse(model, NEW_MOTION) < 3e-4
    q = NEW_MOTION.position[::50]
    np.testing.assert_allclose(model.gravity(q), pendulum_gravity(q), atol=0.1)
    np.testing.assert_allclose(model.inertia(q), pendulum_inertia(q), atol=0.03)
    joints = learnt(model)["joints"].values()
    np.testing.assert_allclose([joint["coulomb"] for joint in joints], COULOMB, rtol=0.15)
    np.testing.assert_allclose([joint["viscous"] for joint in joints], VISCOUS, rtol=0.15)


def test_one_sample_a_file_and_a_copy_all_give_the_same_torque(model):
    motion = NEW_MOTION[:600].motion
    expected = model.predict(*motion)
    np.testing.assert_allclose([model.torque(*row) for row in zip(*motion, strict=True)], expected, atol=1e-9)
    for other in (model_from_bytes(model_to_bytes(model)), copy.deepcopy(model)):
        np.testing.assert_array_equal(other.predict(*motion), expected)


def test_recursive_updates_follow_a_changed_load(model):
    def loaded(q, v, a):
        return pendulum_torque(q, v, a, tip=2.5)

    stream, later = examples_of(loaded, 20, seed=2), examples_of(loaded, seed=3, noise=0)
    current = model_from_bytes(model_to_bytes(model))
    for start in range(0, len(stream), 50):
        batch = stream[start : start + 50]
        current = current.updated(*batch.motion, batch.torque, keep=0.7)
    assert nmse(current, later) < 1e-3 < 0.1 < nmse(model, later)


def test_a_long_rest_and_a_long_twitch_wind_nothing_up(model):
    q, still = np.full((20, 2), 0.3), np.zeros((20, 2))
    stuck = pendulum_torque(q, still, still) + COULOMB
    np.testing.assert_array_equal(model.updated(q, still, still, stuck, 0.1).coefficients, model.coefficients)
    rng, current = np.random.default_rng(0), model
    for _ in range(60):
        v = rng.choice([-0.2, 0.2], (20, 1)) * [0, 1]
        current = current.updated(
            q, v, still, pendulum_torque(q, v, still) + rng.normal(0, 0.1, (20, 2)), 0.5
        )
    assert nmse(current, NEW_MOTION) < 3e-3


def test_a_model_from_the_description_alone_learns_online():
    current = Rigid.from_robot(load_robot(PENDULUM))
    stream = examples_of(lambda *motion: pendulum_torque(*motion, tip=2.0), 15)
    for start in range(0, len(stream), 50):
        current = current.updated(*stream[start : start + 50].motion, stream.torque[start : start + 50], 0.9)
    q = NEW_MOTION.position
    np.testing.assert_allclose(current.gravity(q), pendulum_gravity(q, tip=2.0), atol=0.4)


@pytest.mark.parametrize("name", ["arm6", "scara", "axis"])
def test_the_stored_chain_gives_the_urdfs_torque(name):
    robot = load_robot(name)
    model, body = model_from_bytes(model_to_bytes(Rigid.from_robot(robot))), robot.dynamics()
    for q, v, a in np.random.default_rng(0).normal(size=(5, 3, robot.joints)):
        np.testing.assert_allclose(
            model.torque(q, v, a), body.torque(q, v, a) + robot.rotor_inertia * a, atol=1e-6
        )


@pytest.mark.parametrize("kind", ["rigid", "lagrangian"])
def test_a_telescopic_arm(kind):
    def torque(q, v, a):
        r, turn = 2 + q[:, 1], v[:, 0]
        swing = 3 * r * (r * a[:, 0] + 2 * turn * v[:, 1] + 9.81 * np.sin(q[:, 0]))
        return np.column_stack((swing, 3 * (a[:, 1] - r * turn**2 - 9.81 * np.cos(q[:, 0]))))

    urdf = PENDULUM.replace('"elbow" type="continuous"', '"elbow" type="prismatic"')
    urdf = '<axis xyz="0 0 -1"/>'.join(urdf.rsplit('<axis xyz="0 1 0"/>', 1))
    examples = examples_of(torque)
    model = fit(kind, examples, (False, True), urdf)
    assert nmse(model, examples_of(torque, seed=1, noise=0)) < 3e-4


@pytest.mark.parametrize("kind", ["rigid", "lagrangian"])
def test_a_motor_that_turns_with_two_joints_is_found(kind):
    def torque(q, v, a):
        return pendulum_torque(q, v, a) + 2 * np.tanh((v[:, :1] - v[:, 1:]) / 0.03) * [1, -1]

    model = fit(kind, examples_of(torque))
    assert learnt(model)["coupled"] == [NAMES]
    assert nmse(model, examples_of(torque, seed=1, noise=0)) < 1e-3


def test_the_order_of_the_joints_does_not_matter():
    e = examples_of(pendulum_torque)
    swapped = Examples(e.time, *(x[:, ::-1] for x in (*e.motion, e.torque)), e.stretch)
    backwards = fit("lagrangian", swapped).predict(*(x[:, ::-1] for x in NEW_MOTION.motion))[:, ::-1]
    np.testing.assert_allclose(backwards, fit("lagrangian", e).predict(*NEW_MOTION.motion), atol=1e-3)


def test_what_a_short_noisy_log_of_one_joint_does_not_show_stays_near_the_urdf():
    robot, (time, *motion) = load_robot("arm6"), wander(6, 4)
    q, v, a = (x * np.eye(6)[0] for x in motion)
    body, q = robot.dynamics(), q + robot.home
    torque = np.array([body.torque(*row) for row in zip(q, v, a, strict=True)]) + robot.rotor_inertia * a
    torque += np.random.default_rng(0).normal(size=torque.shape) * robot.effort_limit / 100
    model = fit("rigid", Examples(time, q, v, a, torque, np.zeros(len(time), int)), robot.prismatic, "arm6")
    poses = robot.random_positions(100)
    gravity = np.array([body.gravity(pose) for pose in poses])
    assert np.abs(model.gravity(poses) - gravity).max() < 0.1 * np.abs(gravity).max()
    assert np.linalg.eigvalsh(model.inertia(poses)).min() > 0


@pytest.mark.parametrize("kind", ["rigid", "lagrangian"])
def test_data_that_asks_for_a_negative_inertia_does_not_get_it(kind):
    examples = examples_of(lambda q, v, a: pendulum_torque(q, v, a) - [0, 0.4] * a)
    model = fit(kind, examples)
    assert np.linalg.eigvalsh(model.inertia(model.anchors[::6, :2])).min() > -1e-4


def test_a_rigid_model_needs_only_the_kinematics():
    bare = PENDULUM.replace('value="2"', 'value="0"').replace('value="1"', 'value="0"')
    assert nmse(fit("rigid", examples_of(pendulum_torque), urdf=bare), NEW_MOTION) < 3e-4


def test_the_constrained_solution_is_the_projection_on_the_plane():
    def limits(_):
        return np.array([[1.0, 1.0]]), np.array([5.0])

    # The unconstrained optimum is (1, 2), and the metric is the identity.
    np.testing.assert_allclose(
        Normal(np.eye(2), np.array([2.0, 4.0])).solve(np.ones(2)).within(limits), [2, 3]
    )


def test_normal_equations_add_forget_and_hold_out_as_their_examples_do():
    random = np.random.default_rng(0)
    Y, y, spread = random.normal(size=(30, 4)), random.normal(size=30), np.array([0.5, 1, 2, 4])
    old, new, held = (Normal.of(Y[rows], y[rows]) for rows in np.split(np.arange(30), 3))
    normal = old * 0.25 + (new + held) - held
    weight = np.repeat([0.5, 1.0], 10)
    stacked = np.vstack((weight[:, None] * Y[:20], np.diag(1 / spread)))
    expected = np.linalg.lstsq(stacked, np.r_[weight * y[:20], np.zeros(4)], rcond=None)[0]
    posterior = normal.solve(spread)
    np.testing.assert_allclose(posterior.mean, expected)
    np.testing.assert_allclose(
        (root := posterior.root(np.eye(4))).T @ root, np.linalg.inv(stacked.T @ stacked)
    )
    assert held.misfit(expected) == pytest.approx(np.sum((Y[20:] @ expected - y[20:]) ** 2))


def test_only_the_residual_network_fades_away_from_its_data(model):
    e = examples_of(pendulum_torque, 10)
    network = fit_mlp(NAMES, (*e.motion, 1 + 0.01 * e.position), epochs=30, rate=1e-3)
    residual = model_from_bytes(model_to_bytes(Residual(NAMES, model, network)))
    near, far = [x[100] for x in e.motion], np.full((3, 2), 30.0)
    np.testing.assert_allclose(residual.trusted(*near)[0], model.torque(*near) + 1, atol=0.05)
    np.testing.assert_array_equal(residual.trusted(*far)[0], model.torque(*far))
    np.testing.assert_allclose(residual.predict(*e.motion), model.predict(*e.motion) + 1, atol=0.05)
    assert nmse(residual.updated(*e.motion, e.torque, 0.01), e) < nmse(residual, e) / 5


def test_a_damaged_file_is_refused(model):
    damage = {"coefficients": np.zeros(3), "noise": np.zeros(2), "drive_rows": np.eye(2)[:1]}
    damage |= {"parents": np.array([0, 7])} if model.kind == "rigid" else {"terms": np.full((9, 5), 7)}
    for name, value in damage.items():
        with pytest.raises(ModelError, match="not a usable model"):
            model_from_bytes(pack_arrays(model.to_arrays() | {name: value}))


@pytest.mark.parametrize("gravity", [True, False])
def test_a_model_from_an_estimate_has_stribeck_and_load_friction_and_gives_them_back(gravity):
    robot, share, stribeck = load_robot(PENDULUM), np.array([0.1, 0.2]), np.array([0.3, 0.1, 0.2, 0.05])
    # One more kg at the lower link's centre, which an arm that holds its own weight does not know of.
    heavier = load_robot(PENDULUM.replace('value="1"', 'value="2"')).dynamics().parameters
    weight = np.array([] if gravity else [1, 0, 0, -0.4])
    r, rotor = GearedRegressor(robot, not gravity), np.array([0.2, 0.1])
    p = r.described.copy()
    p[r.viscous], p[r.coulomb], p[r.rotor], p[r.offset] = VISCOUS, COULOMB, rotor, 1
    p[r.load_friction], p[r.stribeck] = share, stribeck
    of_joints = p.copy()
    p[r.links], p[r.weight] = heavier, weight
    model = model_from_bytes(model_to_bytes(Rigid.from_estimate(robot, r, p)))

    q, a = NEW_MOTION.position[:40], NEW_MOTION.acceleration[:40]
    v = np.geomspace(0.03, 2, 40)[:, None] * [1, -1]
    load = pendulum_torque(q, v, a, tip=2.0) - COULOMB * np.tanh(v / 0.03) - VISCOUS * v
    friction = (COULOMB + share * np.abs(load)) * np.sign(v) + VISCOUS * v
    friction += stribeck[:2] * (np.sign(v) - np.tanh(v / 0.02)) + stribeck[2:] * (
        np.sign(v) - np.tanh(v / 0.08)
    )
    expected = load + friction + rotor * a + 1 - (not gravity) * pendulum_gravity(q)
    np.testing.assert_allclose(model.predict(q, v, a), expected, atol=1e-3)
    np.testing.assert_allclose(copy.deepcopy(model).torque(q[0], v[0], a[0]), expected[0], atol=1e-3)
    np.testing.assert_allclose(model.joint_estimate(r), of_joints, atol=1e-9)
    np.testing.assert_allclose(model.links, np.r_[heavier, weight], atol=1e-9)


def test_training_finds_stribeck_and_load_friction():
    def torque(q, v, a):
        load = pendulum_torque(q, v, a) - COULOMB * np.tanh(v / 0.03) - VISCOUS * v
        return load + (1 + 0.1 * np.abs(load) + 0.6 * np.exp(-((v / 0.06) ** 2))) * np.sign(v)

    time, q, v, a = wander(2, 40)
    slow = q, v / 8, a / 64
    model = fit("rigid", Examples(8 * time, *slow, torque(*slow), np.zeros(len(time), int)))
    np.testing.assert_allclose(model.drive.load_share, 0.1, atol=0.01)
    hanging, speeds = np.zeros((3, 2)), np.array([[0.02], [0.06], [0.3]]) * [1, 1]
    np.testing.assert_allclose(
        model.predict(hanging, speeds, hanging), torque(hanging, speeds, hanging), atol=0.08
    )
