import numpy as np
import pytest
from mlp_support import NAMES, random_mlp

from robodyn_control import Controller, Setpoint, load_robot
from robodyn_control.errors import ModelError, StateError
from robodyn_control.models import Model, Standard, save_model
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

SCARA, AXIS = load_robot("scara"), load_robot("axis")


class Pendulum(Model):
    """Gravity, inertia, friction and a term that is even in velocity, each of its own size."""

    def _predict(self, position, velocity, acceleration):
        return 8 * np.sin(position) + 4 * acceleration + 2 * np.sign(velocity) + velocity**2

    def _arrays(self):
        return {}

    _restore = None


def added(robot, model, reference, **parameters):
    """What the law commands beyond ``pid``, on an arm that is exactly on its reference."""
    reference, torques = Setpoint(*np.array(reference, float)), []
    for law in ("feedforward", "pid"):
        controller = Controller(robot, law, 20000, {"delay": 0.0} | parameters)
        if law == "feedforward":
            controller.law.set_model(model)
        torques.append(controller.step(0.0, reference.position, reference, reference.velocity))
    return torques[0] - torques[1]


def standard(names=NAMES):
    return Standard(names, np.array([[2.0, 0, 0, 0], [0.5, 0, 0, 0]]), np.zeros((2, 4, 4)))


@pytest.mark.parametrize("includes_friction", [False, True])
@pytest.mark.parametrize("includes_gravity", [False, True])
@pytest.mark.parametrize("friction_compensated", [False, True])
@pytest.mark.parametrize("gravity_compensated", [False, True])
def test_gravity_and_friction_each_count_once(
    gravity_compensated, friction_compensated, includes_gravity, includes_friction
):
    model = Pendulum(AXIS.joint_names)
    model.kind = "pendulum"
    model.includes_gravity, model.includes_friction = includes_gravity, includes_friction
    expected = 8 * np.sin(1.0) + 4 + 2 + 1
    if includes_gravity:
        expected -= 8 * np.sin(1.0) if gravity_compensated else AXIS.dynamics().gravity(np.ones(1))[0]
    if includes_friction and friction_compensated:
        expected -= 2
    facts = {"gravity_compensated": gravity_compensated, "friction_compensated": friction_compensated}
    assert added(AXIS, model, [[1], [1], [1]], **facts) == pytest.approx([expected], abs=1e-3)


def test_a_model_supplies_the_friction_that_the_arm_leaves():
    model = Pendulum(AXIS.joint_names)
    model.kind, model.includes_gravity, model.includes_friction = "pendulum", False, True
    facts = {"friction_compensated": True, "feedforward.friction_share": 0.75}
    assert added(AXIS, model, [[1], [1], [1]], **facts) == pytest.approx([8 * np.sin(1) + 5.5], abs=1e-3)


def test_joints_are_matched_by_name():
    reference = [[0, 0], [0, 0], [1, 3]]
    assert added(SCARA, standard(), reference) == pytest.approx([2, 1.5])
    assert added(SCARA, standard(NAMES[::-1]), reference) == pytest.approx([0.5, 6])


def test_the_limiter_clamps_the_models_torque():
    reference = [[0, 0], [0, 0], [1000, -1000]]
    assert added(SCARA, standard(), reference) == pytest.approx([200, -32])
    assert added(SCARA, standard(), reference, **{"feedforward.torque_limit": 5}) == pytest.approx([5, -5])


@pytest.mark.parametrize("compensated", [False, True])
def test_far_from_its_data_a_network_leaves_plain_pid_and_the_descriptions_gravity(compensated):
    model, facts = random_mlp(AXIS.joint_names), {"gravity_compensated": compensated}
    assert added(AXIS, model, [[1], [5], [9]], **facts) == pytest.approx([0])
    assert abs(added(AXIS, model, [[0.1], [0.5], [0.5]], **facts)) > 0.01


def test_a_file_for_other_joints_or_units_is_refused_and_the_law_carries_on(tmp_path):
    currents = standard()
    currents.units = ["A", "A"]
    for name, model in {"good": standard(), "other": standard(["hip", "knee"]), "currents": currents}.items():
        save_model(model, tmp_path / f"{name}.npz")
    controller = Controller(SCARA, "feedforward", parameters={"feedforward.model": tmp_path / "good.npz"})
    running = controller.model()
    causes = {
        "other": "other.npz is for the joints hip, knee, not joint1",
        "currents": "A, not Nm",
        "no": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(ModelError, match=cause):
            controller.set_parameters({"feedforward.model": tmp_path / f"{name}.npz"})
    controller.set_parameters({"pid.integral_gain": 5})
    assert controller.model() is running


def test_learnt_state_includes_the_model(tmp_path):
    first, second = (Controller(SCARA, "mlp", parameters={"mlp.model": "none"}) for _ in range(2))
    assert first.model() is None
    first.update_model(random_mlp())
    first.save_state(tmp_path / "state.npz")
    second.load_state(tmp_path / "state.npz")
    np.testing.assert_array_equal(
        second.model().predict(*np.ones((3, 2))), first.model().predict(*np.ones((3, 2)))
    )
    with pytest.raises(StateError, match="'layer2' has the shape"):
        second.law.restore(first.law.state() | {"model/layer2": np.zeros(3)})


def test_a_newly_given_file_wins_over_saved_state_and_the_same_file_does_not(tmp_path):
    save_model(random_mlp(seed=1), tmp_path / "old.npz")
    save_model(standard(), tmp_path / "new.npz")

    def start(name):
        given = {"feedforward.model": tmp_path / f"{name}.npz", "state_file": tmp_path / "state.npz"}
        return Controller(SCARA, "feedforward", parameters=given)

    first = start("old")
    first.update_model(random_mlp())
    first.save_state()
    np.testing.assert_allclose(running(start("old")), expected(0))
    assert start("new").model().kind == "standard"


@pytest.mark.parametrize(("model", "kept"), [(None, 1.0), (standard(), 0.4)])
def test_a_trusted_model_lowers_the_integral_gain(model, kept):
    def growth(law):
        controller, still = Controller(SCARA, law), Setpoint(*np.zeros((3, 2)))
        if law == "feedforward":
            controller.law.set_model(model)
        torques = [controller.step(cycle / 1000, [1e-4, 1e-4], still) for cycle in range(100)]
        return torques[-1] - torques[50]

    assert growth("feedforward") == pytest.approx(kept * growth("pid")) and growth("pid").all()


@pytest.mark.parametrize("name", ["scara", "arm6", "axis"])
def test_a_bundled_robot_starts_from_its_network(name):
    robot = load_robot(name)
    assert Controller(robot, "mlp").model().joint_names == robot.joint_names


def test_the_shipped_network_alone_beats_pid_on_the_unloaded_arm():
    given = {"plant.payload_mass": 0, "plant.payload_inertia": 0, "trainer.enabled": False}
    pid, mlp = (simulate(Scenario("scara", law, 4, given)).error_mm for law in ("pid", "mlp"))
    assert mlp < pid / 2


def test_from_nothing_the_trainer_cuts_pids_error_on_the_loaded_arm():
    pid = simulate(Scenario("scara", "pid", 5)).error_mm
    run = simulate(Scenario("scara", "mlp", 12, {"mlp.model": "none"}))
    assert run.error_mm < pid / 3 and run.fault is None


def running(controller):
    return controller.model().predict(*np.full((3, 2), 0.1))


def expected(seed):
    return random_mlp(seed=seed).predict(*np.full((3, 2), 0.1))


def test_a_model_retrained_to_the_same_file_wins_over_saved_state(tmp_path):
    given = {"mlp.model": str(tmp_path / "model.npz"), "state_file": str(tmp_path / "state.npz")}
    save_model(random_mlp(seed=1), given["mlp.model"])
    Controller(SCARA, "mlp", parameters=given).save_state()
    save_model(random_mlp(seed=2), given["mlp.model"])
    np.testing.assert_allclose(running(Controller(SCARA, "mlp", parameters=given)), expected(2))


def test_what_was_learnt_from_a_model_outlives_the_renaming_of_its_file(tmp_path):
    save_model(random_mlp(seed=1), tmp_path / "a.npz")
    first = Controller(SCARA, "mlp", parameters={"mlp.model": str(tmp_path / "a.npz")})
    first.update_model(random_mlp(seed=2))
    second = Controller(
        SCARA, "mlp", parameters={"mlp.model": str((tmp_path / "a.npz").rename(tmp_path / "b"))}
    )
    second.restore(first.state())
    np.testing.assert_allclose(running(second), expected(2))


def test_setting_the_path_again_loads_the_file_only_if_its_content_changed(tmp_path):
    path = tmp_path / "model.npz"
    save_model(random_mlp(seed=1), path)
    controller = Controller(SCARA, "mlp", parameters={"mlp.model": str(path)})
    controller.update_model(random_mlp(seed=2))
    controller.set_parameters({"mlp.model": str(path)})
    np.testing.assert_allclose(running(controller), expected(2))
    save_model(random_mlp(seed=3), path)
    controller.set_parameters({"slope": 9})
    np.testing.assert_allclose(running(controller), expected(2))
    controller.set_parameters({"mlp.model": str(path)})
    np.testing.assert_allclose(running(controller), expected(3))
    path.write_text("no model")
    with pytest.raises(ModelError):
        controller.set_parameters({"mlp.model": str(path)})
    controller.set_parameters({"slope": 8})
    np.testing.assert_allclose(running(controller), expected(3))


def test_a_state_that_knows_only_the_path_is_kept_and_says_so(tmp_path):
    given = {"mlp.model": str(tmp_path / "model.npz")}
    save_model(random_mlp(seed=1), given["mlp.model"])
    state = Controller(SCARA, "mlp", parameters=given).state()
    state["mlp"].pop("digest")
    save_model(random_mlp(seed=2), given["mlp.model"])
    controller = Controller(SCARA, "mlp", parameters=given)
    controller.restore(state)
    np.testing.assert_allclose(running(controller), expected(1))
    assert "set mlp.model again" in controller.law.events[0]
    controller.set_parameters(given)
    np.testing.assert_allclose(running(controller), expected(2))
