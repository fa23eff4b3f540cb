"""An MJCF file as the robot, and as the plant."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from mjcf_support import ARM, write_scene

from robodyn_cli.main import main
from robodyn_control import load_robot
from robodyn_control.errors import RobotError, TrajectoryError
from robodyn_control.models import Rigid, save_model
from robodyn_sim.plant import Plant
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

mujoco = pytest.importorskip("mujoco")
OWN = {"plant.engine": "mujoco", "plant.payload_mass": 0}
NO_ACTUATORS = re.sub("<actuator>.*</actuator>", "", ARM, flags=re.DOTALL)


def hold(plant, target, cycles=800):
    for _ in range(cycles):
        plant.command_position(target)
        plant.step()
    return plant.position - target


def test_the_arm_is_found_in_its_scene_with_what_its_classes_give_it(tmp_path):
    robot = load_robot(write_scene(tmp_path))
    assert (robot.joint_names, robot.tip) == (["pan", "lift", "elbow"], "tool")
    assert robot.effort_limit.tolist() == [80, 80, 40] and robot.rotor_inertia.tolist() == [0.2, 0.2, 0.1]
    np.testing.assert_allclose([robot.home, robot.upper], [[0, -0.6, 1.2], [np.radians(170)] * 3])


def test_its_dynamics_and_its_tip_are_mujocos(tmp_path):
    model = mujoco.MjModel.from_xml_path(str(write_scene(tmp_path)))
    data, body = mujoco.MjData(model), load_robot(tmp_path / "scene.xml").dynamics()
    mujoco.mj_resetDataKeyframe(model, data, 0)
    data.qpos[:3], data.qvel[:3] = [0.3, -0.9, 0.5], [1.0, -2.0, 0.7]
    mujoco.mj_forward(model, data)
    np.testing.assert_allclose(body.torque(data.qpos[:3], data.qvel[:3], np.zeros(3)), data.qfrc_bias[:3])
    np.testing.assert_allclose(body.tip_position(data.qpos[:3]), data.site("tool").xpos)


def test_its_position_actuators_are_the_servo(tmp_path):
    robot = load_robot(write_scene(tmp_path))
    plant = Plant(robot, OWN | {"plant.coulomb": 0})
    sag = hold(plant, robot.home)
    np.testing.assert_allclose(sag, -robot.dynamics().gravity(plant.position) / 1500, atol=2e-5)
    np.testing.assert_allclose(plant.torque, -1500 * sag, atol=0.05)


def test_a_damping_ratio_means_what_it_does_to_mujoco(tmp_path):
    scene = write_scene(tmp_path, ARM.replace('kv="90"', 'dampratio="1"'))
    plant = Plant(load_robot(scene), OWN | {"plant.payload_mass": 3})
    hold(plant, plant.position, 5)
    published = mujoco.MjModel.from_xml_path(str(scene))
    np.testing.assert_allclose(plant.engine.model.actuator_biasprm, published.actuator_biasprm, rtol=1e-6)


def test_with_no_actuators_the_default_servo_holds_it(tmp_path):
    robot = load_robot(write_scene(tmp_path, NO_ACTUATORS))
    assert robot.joint_names == ["pan", "lift", "elbow"]
    assert np.abs(hold(Plant(robot, OWN), robot.home + 0.05)).max() < 1e-3


def test_under_a_torque_its_actuators_are_off_and_its_own_friction_acts(tmp_path):
    robot = load_robot(write_scene(tmp_path))
    plant, gravity = Plant(robot, OWN), robot.dynamics().gravity
    for _ in range(3000):
        plant.command(gravity(plant.position) + np.array([1.1, 0, 0]))
        plant.step()
    assert plant.velocity[0] == pytest.approx((1.1 - 0.8) / 1.5, rel=0.03)


def test_the_floor_stops_the_arm_and_the_run_says_so(tmp_path):
    (tmp_path / "down.yaml").write_text("steps: [{line: [0.5, 0, -0.06], time: 1}, {wait: 0.3}]")
    given = OWN | {"trajectory.task": tmp_path / "down.yaml"}
    run = simulate(Scenario(write_scene(tmp_path), "pd", parameters=given))
    assert run.tips(run.position)[:, 2].min() > -0.03
    assert any(re.match("in the scene, .* touches floor", message) for _, message in run.events)


@pytest.mark.parametrize("mode", ["torque", "feedforward"])
def test_a_move_may_be_faster_than_the_assumed_limit_up_to_a_point(tmp_path, mode):
    def run(seconds):
        (tmp_path / "fast.yaml").write_text(f"steps: [{{move: [2, -0.6, 1.2], time: {seconds}}}]")
        given = {"mode": mode, "rate": 500, "trajectory.task": tmp_path / "fast.yaml"}
        return simulate(Scenario(write_scene(tmp_path), "pid", parameters=given))

    fast = run(0.9)
    assert not fast.faults and np.diff(fast.position[:, 0]).max() * 500 > 3
    with pytest.raises(TrajectoryError, match=r"too short.*only assumed"):
        run(0.5)


def test_a_base_that_overlaps_the_first_link_does_not_jam_it(tmp_path):
    base = '<body name="base"><geom type="box" size="0.1 0.1 0.1"/><body name="column"'
    arm = ARM.replace('<body name="column"', base).replace("</worldbody>", "</body></worldbody>")
    plant = Plant(load_robot(write_scene(tmp_path, arm)), OWN)
    assert abs(hold(plant, plant.position + 0.1)[0]) < 1e-3 and not plant.engine.touching()


def test_the_file_may_have_any_ending_and_its_tool_no_name(tmp_path):
    scene = write_scene(tmp_path, ARM.replace('name="tool" ', "")).rename(tmp_path / "cell.MJCF")
    np.testing.assert_allclose(load_robot(scene).dynamics().tip_position(np.zeros(3)), [0.75, 0, 0.3])


def test_a_joint_with_no_force_range_carries_a_load_as_it_does_in_mujoco(tmp_path):
    robot = load_robot(write_scene(tmp_path, NO_ACTUATORS))
    assert np.abs(hold(Plant(robot, OWN | {"plant.payload_mass": 4}), robot.home)).max() < 0.01


def test_flags_switch_off_the_files_gravity_and_friction_but_not_the_brakes(tmp_path):
    flags = '<option><flag gravity="disable" constraint="disable"/></option><default>'
    robot = load_robot(write_scene(tmp_path, ARM.replace("<default>", flags, 1)))
    plant = Plant(robot, OWN | {"plant.push": [0, 0, -20]})
    assert not robot.dynamics().gravity(robot.home).any() and not plant.parameters["plant.coulomb"].any()
    for _ in range(100):
        plant.step()
    assert np.abs(plant.position - robot.home).max() < 1e-5


def test_elastic_gears_twist_under_the_arm_in_its_scene(tmp_path):
    robot = load_robot(write_scene(tmp_path))
    plant = Plant(robot, OWN | {"plant.stiffness": 5000})
    hold(plant, robot.home, 300)
    twist = plant.measure() - plant.position
    np.testing.assert_allclose(twist, robot.dynamics().gravity(plant.position) / 5000, atol=2e-4)


def test_a_missing_mesh_is_only_a_note(tmp_path):
    arm = ARM.replace("<worldbody>", '<asset><mesh file="gone.stl"/></asset><worldbody>')
    arm = arm.replace('<site name="camera"', '<geom type="mesh" mesh="gone" mass="0"/><site name="camera"')
    assert any("gone.stl" in note for note in load_robot(write_scene(tmp_path, arm)).notes)


def test_a_broken_file_and_a_missing_mujoco_each_get_their_cause(tmp_path, monkeypatch):
    with pytest.raises(RobotError, match=r"MuJoCo cannot load .*armatur"):
        load_robot(write_scene(tmp_path, ARM.replace("armature", "armatur")))
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(RobotError, match="pip install mujoco"):
        load_robot(write_scene(tmp_path))


def export(robot, output):
    """The robot's own dynamics, with a rotor of 0.7, written back."""
    model = Rigid.from_robot(replace(load_robot(robot), rotor_inertia=np.full(3, 0.7)))
    save_model(model, output.with_suffix(".npz"))
    assert not main(["export", str(output.with_suffix(".npz")), f"--robot={robot}", f"-o{output}"])
    return output


def test_a_rotor_on_an_actuator_counts_once(tmp_path):
    if not hasattr(mujoco.MjModel, "actuator_armature"):
        pytest.skip("needs MuJoCo 3.7")
    geared = '<position class="arm" joint="pan" gear="100" armature="5e-5" damping="2e-4"/>'
    scene = write_scene(tmp_path, ARM.replace('<position class="arm" joint="pan"/>', geared))
    robot = load_robot(scene)
    assert (robot.rotor_inertia[0], robot.mjcf.damping[0]) == pytest.approx((0.2 + 0.5, 1.5 + 2))
    plants = [Plant(robot, {"plant.engine": name, "plant.coulomb": 0}) for name in ("pinocchio", "mujoco")]
    for plant in plants:
        for _ in range(50):
            plant.command(robot.dynamics().gravity(plant.position) + np.array([5.0, 0, 0]))
            plant.step()
    assert plants[1].velocity[0] == pytest.approx(plants[0].velocity[0], rel=0.02)
    np.testing.assert_allclose(load_robot(export(scene, tmp_path / "out.xml")).rotor_inertia, 0.7)


def test_an_export_keeps_a_mesh_that_lies_beside_an_included_file(tmp_path):
    (tmp_path / "arm").mkdir()
    (tmp_path / "arm/t.obj").write_text(
        "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4"
    )
    tool = '<body name="tool_body"><geom type="mesh" mesh="t" mass="0.7"/></body><site name="camera"'
    arm = ARM.replace('<site name="camera"', tool).replace(
        "<default>", '<asset><mesh file="t.obj"/></asset><default>', 1
    )
    (tmp_path / "arm/arm.xml").write_text(arm)
    (tmp_path / "scene.xml").write_text('<mujoco><include file="arm/arm.xml"/></mujoco>')
    written = mujoco.MjModel.from_xml_path(str(export(tmp_path / "scene.xml", tmp_path / "new/out.xml")))
    assert written.nmesh == 1 and written.body_mass.sum() == pytest.approx(7.1 + 0.7, rel=1e-3)


def test_a_closed_loop_in_the_arm_is_refused(tmp_path):
    loop = '<equality><connect body1="fore" body2="column" anchor="0.3 0 0"/></equality><actuator>'
    with pytest.raises(RobotError, match="closes a loop"):
        load_robot(write_scene(tmp_path, ARM.replace("<actuator>", loop)))
