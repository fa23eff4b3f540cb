"""What real arms add to the rigid-body model, against closed forms for one axis."""

import json
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from urdf_support import chain, joint, link

from robodyn_control import load_robot
from robodyn_control.errors import ParameterError
from robodyn_sim.plant import Plant, default_parameters, random_parameters

AXIS = load_robot("axis")
LINK, ROTOR = 0.156, 0.05
BARE = {"plant.payload_mass": 0, "plant.viscous": 0, "plant.coulomb": 0, "plant.encoder_counts": 0}
WEIGHT = 2 * 9.81 * 0.25
"""Of the default load, at the start."""
MUJOCO = pytest.param(
    {"plant.engine": "mujoco"}, marks=pytest.mark.skipif(not find_spec("mujoco"), reason="needs MuJoCo")
)
engines = pytest.mark.parametrize(
    "engine", [{}, {"plant.stiffness": 5000, "plant.gear_damping": 1e-4}, MUJOCO]
)


def drive(plant, torque, cycles, watch=lambda plant: plant.position[0]):
    seen = []
    for _ in range(cycles):
        plant.command(np.ravel(torque))
        plant.step()
        seen.append(watch(plant))
    return np.array(seen)


@engines
def test_stiction_holds_what_would_slide_and_then_falls_to_coulomb(engine):
    plant = Plant(AXIS, BARE | engine | {"plant.coulomb": 1, "plant.stiction": 1.5})
    assert abs(drive(plant, 1.2, 300)[-1]) < 0.003
    drive(plant, 2.0, 100)
    speeds = drive(plant, 1.2, 501, lambda plant: plant.velocity[0])
    assert np.polyfit(np.arange(501) / 1e3, speeds, 1)[0] == pytest.approx(0.2 / (LINK + ROTOR), rel=0.03)


@engines
def test_load_friction_takes_its_share_of_what_the_gear_passes_on(engine):
    plant = Plant(AXIS, BARE | engine | {"plant.load_friction": 0.25})
    speeds = drive(plant, 2.0, 500, lambda plant: plant.velocity[0])
    assert np.polyfit(np.arange(500) / 1e3, speeds, 1)[0] == pytest.approx(
        2 / (1.25 * LINK + ROTOR), rel=0.02
    )


@engines
def test_the_brakes_hold_and_a_push_moves_the_arm(engine):
    assert np.ptp(drive(Plant(AXIS, engine), np.nan, 300)) < 1e-5
    plant = Plant(AXIS, BARE | engine | {"plant.push": [0, 0, -4]})
    assert drive(plant, 0.0, 201)[-1] == pytest.approx(4 * 0.25 / (LINK + ROTOR) * 0.2**2 / 2, rel=0.03)


@engines
def test_a_payload_and_a_scale_change_while_it_runs(engine):
    plant = Plant(AXIS, BARE | engine | {"plant.payload_inertia": 0.1})
    drive(plant, 0.0, 5)
    plant.set_parameters({"plant.payload_mass": 2, "plant.inertia_scale": 2})
    falling = WEIGHT / (2 * LINK + ROTOR + 0.1 + 2 * 0.25**2)
    assert drive(plant, 0.0, 100)[-1] == pytest.approx(falling * 0.1**2 / 2, rel=0.03)


def test_cogging_has_the_wells_that_its_period_gives():
    cogs = {"plant.ripple": 1, "plant.ripple_periods": 200, "plant.viscous": 10, "plant.start": 0.005}
    assert drive(Plant(AXIS, BARE | cogs), 0.0, 600)[-1] == pytest.approx(np.pi / 200, rel=1e-3)


def test_the_current_lags_and_a_wrong_constant_does_not_show_in_the_reading():
    plant = Plant(AXIS, BARE | {"plant.current_lag": 0.02, "plant.torque_scale": 0.9})
    read = drive(plant, 2.0, 201, lambda plant: plant.measure_torque()[0])
    middles = (np.arange(200) + 0.5) / 1e3
    np.testing.assert_allclose(read[1:], 2 * (1 - np.exp(-middles / 0.02)), atol=1e-3)
    assert plant.velocity[0] == pytest.approx(0.9 * 2 * (0.2 - 0.02) / (LINK + ROTOR), rel=1e-4)


@pytest.mark.parametrize("engine", [{}, MUJOCO])
def test_a_rotor_crosses_the_play_alone(engine):
    plant = Plant(AXIS, BARE | engine | {"plant.stiffness": 500, "plant.backlash": 0.02})
    rotor, link = drive(plant, 0.1, 300, lambda plant: (plant.measure()[0], plant.position[0])).T
    assert np.abs(link[rotor < 0.01]).max() < 1e-8
    assert (rotor - link).max() == pytest.approx(0.01, abs=0.003) and link[-1] > 0.005


@pytest.mark.parametrize(("side", "seen"), [("motor", 0), ("link", WEIGHT / 500 + 0.005)])
def test_only_an_encoder_on_the_link_sees_twist_and_play(side, seen):
    plant = Plant(AXIS, {"plant.stiffness": 500, "plant.backlash": 0.01, "plant.encoder_side": side})
    drive(plant, np.nan, 200)
    assert plant.measure()[0] == pytest.approx(seen, abs=1e-4)


@pytest.mark.parametrize("engine", [{}, MUJOCO])
@pytest.mark.parametrize("robot", [AXIS, load_robot("arm6")])
def test_the_realistic_arm_rings_at_15_hz_with_3_percent_of_damping(robot, engine):
    plant = Plant(robot, engine | {"plant.preset": "realistic", "plant.push": [3, 3, 3]})
    tip = robot.dynamics().tip_position
    heights = drive(plant, np.full(robot.joints, np.nan), 1000, lambda plant: tip(plant.position)[2])
    swing = np.diff(heights)
    spectrum = np.abs(np.fft.rfft(swing, 20000))
    assert spectrum.argmax() / 20 == pytest.approx(15, rel=0.06)
    decay = np.log(swing[400:600].std() / swing[799:].std()) / 0.4
    assert decay / (2 * np.pi * 15) == pytest.approx(0.03, rel=0.15)


def test_what_the_user_sets_wins_over_the_preset_and_a_direct_drive_has_no_gears():
    plant = Plant(AXIS, {"plant": {"preset": "Realistic", "current_lag": 0}})
    assert (plant.parameters["plant.current_lag"], plant.parameters["plant.delay_cycles"]) == (0, 3)
    assert "plant.stiffness" not in default_parameters(load_robot("scara"), {"plant.preset": "realistic"})


def test_the_reading_is_late_scaled_clamped_and_without_the_weight():
    faults = {"plant.reading_gain": -1.1, "plant.reading_delay": 0.003, "plant.reading_limit": 2}
    plant, read = Plant(AXIS, faults), []
    for torque in [1, 1.5, 3, 0, 0, 0, 0]:
        read.append(drive(plant, torque, 1, Plant.measure_torque).item())
    assert read == pytest.approx([0, 0, 0, 0, -1.1, -1.65, -2])
    arm = load_robot("arm6")
    floating = Plant(arm, {"gravity_compensated": True, "plant.reading_gravity": False})
    drive(floating, np.ones(6), 3)
    assert np.abs(floating.torque).max() > 20
    np.testing.assert_allclose(floating.measure_torque(), 1, atol=0.01)


def test_noise_is_drawn_once_a_cycle_and_leaves_the_motion_alone():
    quiet, noisy = (
        Plant(AXIS, {"plant.jitter_cycles": 2, "plant.reading_noise": noise}) for noise in (0, 0.3)
    )
    read = [[drive(plant, k % 7, 1, Plant.measure_torque) for k in range(500)] for plant in (quiet, noisy)]
    assert np.subtract(*read).std() == pytest.approx(0.3, rel=0.1)
    assert noisy.measure_torque() == noisy.measure_torque() and noisy.position == quiet.position


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"plant.backlash": 0.01}, "needs elastic gears"),
        ({"plant.stiffness": 100, "plant.rotor_inertia": 0}, "rotor_inertia on every joint"),
    ],
)
def test_half_a_gear_is_refused(given, cause):
    with pytest.raises(ParameterError, match=cause):
        Plant(AXIS, given)


def test_mujoco_takes_a_slide_and_an_endless_joint():
    pytest.importorskip("mujoco")
    robot = load_robot(chain("continuous", "prismatic", "revolute"))
    ours, theirs = (
        Plant(robot, {"plant.coulomb": 0, "plant.engine": name}) for name in ("pinocchio", "mujoco")
    )
    for plant in (ours, theirs):
        drive(plant, [1.0, -2.0, 0.5], 200)
    assert np.abs(ours.position - robot.home).min() > 0.005
    np.testing.assert_allclose(theirs.position - robot.home, ours.position - robot.home, rtol=0.02)


def test_mujoco_takes_a_massless_link_between_joints_and_has_no_stop_at_a_urdfs_limit():
    pytest.importorskip("mujoco")
    gimbal = link("cross", None) + joint("j2", "l1", "cross") + link("l3") + joint("j3", "cross", "l3")
    robot, given = load_robot(chain("revolute", extra=gimbal)), {"plant.start": [1.99, 0, 0]}
    ours, theirs = (Plant(robot, BARE | given | {"plant.engine": name}) for name in ("pinocchio", "mujoco"))
    for plant in (ours, theirs):
        drive(plant, [30.0, 0, 0], 100)
    assert ours.position[0] > 2.05
    np.testing.assert_allclose(theirs.position, ours.position, atol=2e-3)


def test_without_mujoco_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(ParameterError, match="pip install mujoco"):
        Plant(AXIS, {"plant.engine": "mujoco"})


def test_random_plants_have_every_vice_between_them_and_stand_under_their_brakes():
    robot = load_robot("arm6")
    plants = [Plant(robot, random_parameters(robot, seed)) for seed in range(12)]
    kind, realistic = Plant(robot).parameters, default_parameters(robot, {"plant.preset": "realistic"})
    for name in (
        *realistic.keys() - default_parameters(robot).keys(),
        "plant.backlash",
        "plant.encoder_side",
    ):
        assert any(not np.array_equal(plant.parameters[name], kind[name]) for plant in plants), name
    assert not all(plant.parameters["plant.stiffness"].any() for plant in plants)
    for plant in plants:
        assert np.ptp(drive(plant, np.full(6, np.nan), 50, lambda plant: plant.position), axis=0).max() < 1e-4
    assert random_parameters(robot, 3) == json.loads(json.dumps(random_parameters(robot, 3)))
