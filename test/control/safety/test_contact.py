"""Contact in closed loop. The plant knows the true force, and the mode does not."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import robodyn_control
from robodyn_control import Controller, Setpoint, State, load_robot, make_mode
from robodyn_control.errors import ParameterError
from robodyn_control.models import Model, Rigid
from robodyn_control.safety.monitors import StallMonitor
from robodyn_control.safety.verdict import Signals, Verdict
from robodyn_sim.plant import Plant
from robodyn_sim.rig import Rig
from robodyn_sim.stock_controller import StockController

ARM = load_robot("arm6")
BODY = ARM.dynamics()
RATE, PAYLOAD = 250.0, 8.0
SIDEWAYS, NOTHING = np.array([60.0, 120.0, 0.0]), np.zeros(3)
MODES = ["torque", "feedforward"]


class Cell(Rig):
    def __init__(self, mode="torque", parameters=None, plant=None):
        arm = Plant(ARM, {"rate": RATE, "plant.stiction": 1.5, "plant.load_friction": 0.1} | (plant or {}))
        stock = None if mode == "torque" else StockController(ARM, {"rate": RATE}, 1 / RATE, ARM.home)
        super().__init__(make_mode(mode, ARM, {"rate": RATE} | (parameters or {})), arm, stock)
        self.run(0.02)

    def sway(self, seconds):
        """Out and back, at a different pace on each joint."""
        times = np.arange(0.02, seconds + 0.01, 0.02)[:, None]
        envelope = np.sin(np.minimum(np.minimum(times, seconds - times), 1) * np.pi / 2) ** 2
        start = self.mode.status().reference.position
        self.mode.follow(0, times.ravel(), start + 0.25 * envelope * np.sin(times * np.linspace(1.7, 2.7, 6)))

    def run(self, seconds, push=None):
        """The status of every tenth of a second, and that at the end."""
        if push is not None:
            self.plant.set_parameters({"plant.push": push})
        statuses, cycles = [], round(seconds * RATE)
        for count in np.diff([0, *range((cycles - 1) % 25 + 1, cycles + 1, 25)]):
            self.step(count / RATE)
            statuses.append(self.mode.status())
        return statuses

    @property
    def tip(self):
        return BODY.tip_position(self.plant.position)

    def wall(self, normal):
        """Send the tip 20 mm into a wall that is 40 mm away."""
        goal, tip = self.mode.status().reference.position.copy(), self.tip
        for _ in range(5):
            goal += np.linalg.pinv(BODY.tip_jacobian(goal)) @ (tip - 0.06 * normal - BODY.tip_position(goal))
        self.plant.set_parameters({"plant.wall_point": tip - 0.04 * normal, "plant.wall_normal": normal})
        self.mode.follow(0, [1.0], [goal])


def trained(mode="torque", parameters=None, seconds=4.0):
    cell = Cell(mode, parameters)
    cell.sway(seconds)
    assert not any(status.contact for status in cell.run(4.0))
    return cell


def test_the_jacobian_is_the_derivative_of_the_tip():
    q = ARM.home + 0.3
    slopes = [(BODY.tip_position(q + step) - BODY.tip_position(q - step)) / 2e-6 for step in 1e-6 * np.eye(6)]
    assert BODY.tip_jacobian(q) == pytest.approx(np.transpose(slopes), abs=1e-6)


@pytest.mark.parametrize(("mode", "force"), [("torque", [0, 0, -70.0]), ("feedforward", SIDEWAYS)])
def test_a_push_is_measured_and_leaves_nothing_learnt(mode, force):
    cell = trained(mode, seconds=9.0)
    cell.mode.history.drain()
    statuses = cell.run(1.5, force)
    assert all(status.contact and not status.fault for status in statuses[1:])
    assert np.linalg.norm(statuses[4].external_force - force) < 0.15 * np.linalg.norm(force)
    torque = BODY.tip_jacobian(cell.plant.position).T @ force
    assert statuses[-1].external_torque == pytest.approx(torque, abs=0.15 * np.abs(torque).max())
    assert not cell.mode.history.drain().learnable[round(0.15 * RATE) :].any()
    after = cell.run(2.5, NOTHING)[-1]
    assert not after.contact and after.learnt["payload"] == pytest.approx(PAYLOAD, rel=0.1)
    assert cell.mode.history.snapshot(1).learnable.all()


def test_the_threshold_starts_coarse_and_gets_finer():
    def felt(cell, size):
        return any(status.contact for status in cell.run(0.4, [0, size, 0]))

    assert felt(Cell(), 400) and not felt(Cell(), 50)
    assert felt(trained(seconds=6.0), 50)


def test_a_bare_controller_stops_and_resumes_after_a_reset():
    controller = Controller(ARM, "composite", RATE, {"contact.reaction": "stop"})
    plant, rest = Plant(ARM, {"rate": RATE}), Setpoint(ARM.home, np.zeros(6), np.zeros(6))

    def run(seconds, push):
        plant.set_parameters({"plant.push": push})
        for _ in range(round(seconds * RATE)):
            plant.command(controller.step(plant.time, plant.measure(), rest))
            plant.step()
        return controller.status()

    assert run(1.0, NOTHING).fault is None
    assert run(0.2, 2 * SIDEWAYS).contact
    status = run(1.0, NOTHING)
    assert not status.contact and status.fault.kind == "contact" and status.fault.stops
    controller.reset()
    assert run(1.5, NOTHING).fault is None and plant.position == pytest.approx(ARM.home, abs=0.01)


@pytest.mark.parametrize("mode", MODES)
def test_stop_gives_way_at_a_wall(mode):
    cell = trained(mode, {"contact.reaction": "stop"})
    cell.run(0.2)
    cell.wall(np.array([0, 0, 1.0]))
    status = cell.run(2.5)[-1]
    assert status.fault.kind == "contact" and status.reference.velocity == pytest.approx(0)
    assert not cell.plant.external_force.any()
    assert 0 < (cell.tip - cell.plant.parameters["plant.wall_point"])[2] < 0.04


def test_report_does_not_wind_up_at_a_wall():
    cell = trained()
    cell.wall(np.array([0, 0, 1.0]))
    assert cell.run(1.5)[-1].contact
    early = np.linalg.norm(cell.plant.external_force)
    assert cell.run(2.0)[-1].fault is None
    assert 0 < np.linalg.norm(cell.plant.external_force) < 1.1 * early


def test_a_floating_arm_follows_a_hand_slowly_and_stays_where_it_is_left():
    cell = trained(parameters={"contact.reaction": "float"})
    assert cell.run(0.6, SIDEWAYS)[-1].fault.kind == "contact"
    before = cell.tip
    cell.run(0.5)
    velocity = (cell.tip - before) / 0.5
    assert velocity @ SIDEWAYS / np.linalg.norm(SIDEWAYS) > 0.1 and np.linalg.norm(velocity) < 0.3
    cell.run(0.8, NOTHING)
    left = cell.tip
    assert cell.run(1.0)[-1].fault.kind == "contact" and cell.tip == pytest.approx(left, abs=1e-3)


@pytest.mark.parametrize(("announced", "fault"), [(0.0, "contact"), (6.0, None)])
def test_only_an_announced_payload_does_not_stop_the_arm(announced, fault):
    cell = trained(parameters={"contact.reaction": "stop"}, seconds=7.0)
    cell.mode.set_parameters({"contact.payload": announced})
    cell.plant.set_parameters({"plant.payload_mass": PAYLOAD + 6})
    cell.run(0.3)
    cell.mode.set_parameters({"contact.payload": 0.0})
    status = cell.run(0.1 if fault else 2.0)[-1]
    assert (status.fault and status.fault.kind) == fault
    assert fault or status.learnt["payload"] == pytest.approx(PAYLOAD + 6, rel=0.1)


def test_a_law_that_runs_a_network_sees_a_push_too():
    cell = trained(parameters={"law": "mlp"}, seconds=6.0)
    status = cell.run(0.6, SIDEWAYS)[-1]
    assert status.contact and status.external_force == pytest.approx(SIDEWAYS, abs=20)


class Described(Model):
    """The links' torque, from a model that has no rigid parameters to start a filter from."""

    def __init__(self):
        super().__init__(ARM.joint_names)
        self.kind = "described"

    def _predict(self, q, v, a):
        return np.array([BODY.torque(*point) for point in zip(q, v, a, strict=True)])

    _arrays, _restore = dict, None


@pytest.mark.parametrize("model", [Described(), Rigid.from_robot(ARM)], ids=["any", "rigid"])
def test_a_model_stands_in_for_a_description_with_no_inertias(model, tmp_path):
    text = (Path(robodyn_control.__file__).parent / "robot" / "bundled" / "arm6.urdf").read_text()
    (tmp_path / "bare.urdf").write_text(re.sub("<inertial>.*?</inertial>", "", text, flags=re.DOTALL))
    cell = Cell(plant={"plant.payload_mass": 0.0, "plant.payload_inertia": 0.0})
    given = {"rate": RATE, "law": "feedforward", "damping": cell.mode.tuning.damping}
    cell.mode = make_mode("torque", load_robot(tmp_path / "bare.urdf"), given)
    assert "no inertias" in cell.mode.status().contact_unavailable
    cell.mode.update_model(model)
    cell.run(0.02)
    cell.sway(5.0)
    assert not any(status.contact for status in cell.run(3.0))
    status = cell.run(0.6, SIDEWAYS)[-1]
    assert status.contact and status.external_force == pytest.approx(SIDEWAYS, abs=20)


@pytest.mark.parametrize(
    ("mode", "parameters", "plant", "why"),
    [
        ("torque", {"law": "pid"}, {}, "pid has no model"),
        ("feedforward", {}, {"plant.reading_gain": 30.0}, "the effort reading"),
    ],
)
def test_the_status_and_a_message_say_when_contact_cannot_be_seen(mode, parameters, plant, why):
    cell = Cell(mode, parameters, plant)
    cell.run(1.0)
    cell.mode.set_parameters({"contact.reaction": "stop"})
    status = cell.run(1.2, SIDEWAYS)[-1]
    assert why in status.contact_unavailable and np.isnan(status.external_force).all()
    assert not status.contact and not status.fault
    assert sum("will not stop" in event for event in cell.mode.events) == 1


@pytest.mark.parametrize(("contact_began", "faults_at"), [(0.1, 0.7), (0.25, 0.28), (np.inf, 0.28)])
def test_only_a_joint_that_stops_during_a_contact_gets_longer_to_move_again(contact_began, faults_at):
    controller = Controller(ARM)
    monitor = StallMonitor(ARM, controller.parameters, controller.tuning)
    monitor.restart(0.0, np.zeros(6))
    for time in np.arange(0, 1, 0.01):
        reference = Setpoint(np.full(6, time), np.ones(6), np.zeros(6))
        position, torque = np.full(6, min(time, 0.2)), 0.5 * ARM.effort_limit * (time > 0.23)
        tracking = SimpleNamespace(time=time, reference=reference, q=position, error=position - time)
        if monitor.check(Signals(tracking, Verdict(contact=time > contact_began), torque=torque)).fault:
            break
    assert time == pytest.approx(faults_at, abs=0.015)


def test_only_torque_mode_floats():
    with pytest.raises(ParameterError, match=r"contact\.reaction"):
        make_mode("feedforward", ARM, {"contact.reaction": "float"})


def held_still(given, torque, seconds=6.0):
    """The statuses of an arm that a stiff servo holds, with a load that it was not told of."""
    mode, random = make_mode("feedforward", ARM, {"rate": 100} | given), np.random.default_rng(0)
    weight = BODY.gravity(ARM.home) + BODY.tip_jacobian(ARM.home).T @ [0, 0, 50.0]
    for time in np.arange(0, seconds, 0.01):
        effort = weight + (torque(time) + random.normal(0, 0.003, 6)) * ARM.effort_limit
        mode.update(State(time, ARM.home + 1e-4 * random.integers(0, 2, 6), None, effort))
        yield mode.status()


@pytest.mark.parametrize("law", ["composite", "feedforward"])
@pytest.mark.parametrize(("joint", "share"), [(0, 0.12), (1, -0.2), (4, 0.15)])
def test_a_hand_on_a_resting_arm_is_seen_with_no_motion_first(law, joint, share):
    def two_pushes(time):
        return share * np.eye(6)[joint] * np.interp(time % 3, [1, 1.4, 2, 2.1], [0, 1, 1, 0])

    statuses = list(held_still({"law": law}, two_pushes))
    for status in statuses:
        if 1.6 < status.time % 3 < 2:
            assert status.contact and np.sign(status.external_torque[joint]) == -np.sign(share)
        elif not 1 < status.time % 3 < 2.5:
            assert not status.contact
    assert statuses[-1].contact_threshold[joint] < abs(share) * ARM.effort_limit[joint]
    assert statuses[-1].learnt.get("payload", 0) == pytest.approx(
        statuses[99].learnt.get("payload", 0), abs=1
    )


def test_an_integral_that_winds_through_the_friction_at_rest_is_no_contact():
    assert not any(status.contact for status in held_still({}, lambda time: 0.06 * np.sin(time)))
