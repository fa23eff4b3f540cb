import re

import numpy as np
import pytest
from urdf_support import chain, joint, limb, link

from robodyn_control import Controller, load_robot
from robodyn_control.errors import RobotError

TWO = chain("revolute", "revolute")


def test_scara_has_the_papers_parameters():
    body = load_robot("scara").dynamics()
    straight, bent = body.inertia(np.zeros(2)), body.inertia(np.array([0, np.pi / 2]))
    p1, p2, p3 = bent[0, 0], bent[1, 1], straight[0, 1] - bent[0, 1]
    assert (p1, p2, p3) == pytest.approx((3.3165, 0.1168, 0.1630), abs=6e-5)


def test_continuous_joints_take_one_angle_and_give_a_revolute_arms_torque():
    kinds = ["continuous", "revolute"] * 3 + ["continuous"]
    endless, limited = load_robot(chain(*kinds)), load_robot(chain(*["revolute"] * 7))
    state = np.random.default_rng(0).uniform(-7, 7, (3, 7))
    assert endless.continuous.tolist() == [kind == "continuous" for kind in kinds]
    np.testing.assert_allclose(endless.dynamics().torque(*state), limited.dynamics().torque(*state))


@pytest.mark.parametrize("follower", ['<mimic joint="left"/>', ""])
def test_a_gripper_is_locked_and_keeps_its_mass(follower):
    gripper = link("a", 0.5) + link("b", 0.5) + joint("left", "l2", "a")
    robot = load_robot(
        chain("revolute", "revolute", extra=gripper + joint("right", "l2", "b", "continuous", extra=follower))
    )
    assert (robot.joint_names, robot.tip) == (["j1", "j2"], "l2")
    assert "left, right" in robot.notes[0]
    # 2 kg at 0.1 m and 1 kg at 0.3 m from the level second joint.
    assert robot.dynamics().gravity(np.zeros(2))[1] == pytest.approx(-9.81 * 0.5)


def test_a_massless_tool_frame_loads_silently_and_is_the_tip():
    robot = load_robot(chain("revolute", extra=link("tool0", None) + joint("mount", "l1", "tool0", "fixed")))
    assert (robot.tip, robot.massless_links) == ("tool0", [])


def test_one_massless_end_link_gets_a_small_inertia_and_two_are_named():
    flange = link("last", None) + joint("j2", "l1", "last")
    robot = load_robot(chain("revolute", extra=flange))
    assert not robot.massless_links and any("no inertia for last; assumed 0.2 kg" in n for n in robot.notes)
    assert 0 < robot.dynamics().inertia(np.zeros(2))[1, 1] < 1e-3
    robot = load_robot(chain("revolute", extra=flange + link("more", None) + joint("j3", "last", "more")))
    with pytest.raises(RobotError, match="none for last, more"):
        robot.require_inertias("a simulation")


@pytest.mark.parametrize(
    "span", ['lower="0" upper="0"', 'lower="-inf" upper="Inf"', 'lower="-1e16" upper="1e16"']
)
def test_an_empty_or_endless_range_is_no_limit(span):
    robot = load_robot(TWO.replace('lower="-2" upper="2"', span))
    assert np.isinf([*robot.lower, *robot.upper]).all() and not robot.home.any()
    assert any("no usable position limits" in note for note in robot.notes)


@pytest.mark.parametrize(("factor", "links"), [(1e6, 3), (1e9, 3), (1e4, 3), (1e6, 1)])
def test_an_inertia_in_another_unit_is_named_and_the_remedy_restores_it(tmp_path, factor, links):
    right = chain(*["revolute"] * 3)
    given = 'ixx="0.004" iyy="0.01" izz="0.01"'
    wrong = f'ixx="{0.004 * factor}" iyy="{0.01 * factor}" izz="{0.01 * factor}"'
    (tmp_path / "a.urdf").write_text(right.replace(given, wrong, links))
    robot = load_robot(tmp_path / "a.urdf")
    assert robot.oversized_links == ["l1", "l2", "l3"][:links]
    remedy = re.search("set (.*) in a robot YAML", " ".join(robot.notes))[1]
    (tmp_path / "a.yaml").write_text(f"urdf: a.urdf\n{remedy}")
    restored, expected = (load_robot(arm).dynamics().parameters for arm in (tmp_path / "a.yaml", right))
    np.testing.assert_allclose(restored, expected, atol=1e-12)


def test_a_head_wheels_and_a_hand_are_not_the_arm():
    fingers = "".join(limb(name, "arm6", 4) for name in "abcd")
    robot = load_robot(
        chain(
            "prismatic", extra=limb("head", "l1", 2) + limb("wheel", "l0", 1) + limb("arm", "l1", 6) + fingers
        )
    )
    assert robot.joint_names == ["j1", *(f"arm_{i}" for i in range(1, 7))] and not robot.chains


def test_two_arms_are_listed_and_still_load():
    robot = load_robot(chain("revolute", extra=limb("left", "l1", 5) + limb("right", "l1", 5)))
    assert robot.chains == [["j1", *(f"{side}_{i}" for i in range(1, 6))] for side in ("left", "right")]
    assert robot.joints == 11


@pytest.mark.parametrize("place", ["src/mine", "src/vendor/parts", "far/away/deep/down"])
def test_xacro_finds_a_package_with_no_ros(tmp_path, place):
    own, other = tmp_path / "ws/src/mine", tmp_path / "ws" / place
    name = "mine_description" if own == other else "vendor_parts"
    for folder, package in ((own, "mine_description"), (other, name)):
        (folder / "urdf").mkdir(parents=True, exist_ok=True)
        (folder / "package.xml").write_text(f"<package><name>{package}</name></package>")
    (other / "urdf/body.xacro").write_text(TWO)
    (path := own / "urdf/arm.xacro").write_text(
        '<robot name="a" xmlns:xacro="http://www.ros.org/wiki/xacro">'
        f'<xacro:include filename="$(find {name})/urdf/body.xacro"/></robot>'
    )
    if place.startswith("far"):
        with pytest.raises(RobotError, match=r"package 'vendor_parts' is neither.*packages: "):
            load_robot(path)
        (path := tmp_path / "arm.yaml").write_text(
            f"urdf: ws/src/mine/urdf/arm.xacro\npackages: {{{name}: ws/{place}}}"
        )
    assert load_robot(path).joint_names == ["j1", "j2"]


def test_an_effort_limit_of_zero_is_estimated_and_said():
    robot = load_robot(chain("revolute", "revolute", effort=0))
    assert robot.effort_limit[1] > 9.81 * 2 * 0.1
    assert any("effort limit is missing" in note for note in robot.notes)


def test_a_placeholder_effort_limit_does_not_set_the_gains():
    huge, larger = (load_robot(chain("revolute", "revolute", effort=effort)) for effort in (1e3, 1e5))
    assert huge.effort_limit.tolist() == [1e3, 1e3] and any("placeholder" in note for note in huge.notes)
    np.testing.assert_array_equal(huge.rotor_inertia, larger.rotor_inertia)


def test_an_impossible_inertia_is_noted_and_made_possible():
    robot = load_robot(TWO.replace('izz="0.01"', 'izz="-1"'))
    assert any("no real body" in note for note in robot.notes)
    assert np.linalg.eigvalsh(robot.dynamics().inertia(np.zeros(2))).min() > 0


def test_no_gains_are_derived_from_inertias_that_the_motors_could_not_move():
    with pytest.raises(RobotError, match=r"inertia_scale: 1\.0e-06"):
        Controller(load_robot(TWO.replace('"0.01"', '"4000"')), "pid")


def test_a_namespace_and_an_undeclared_world_are_accepted():
    text = TWO.replace("<robot ", '<robot xmlns="http://example.org" ')
    text = text.replace("</robot>", joint("fix", "world", "l0", "fixed") + "</robot>")
    assert load_robot(text).joint_names == ["j1", "j2"]


def test_yaml_picks_joints_tilts_the_base_and_expands_xacro(tmp_path):
    xacro = chain("revolute", "revolute", "prismatic", mass="$(arg mass)").replace(
        '<robot name="chain">',
        '<robot name="chain" xmlns:xacro="http://www.ros.org/wiki/xacro">'
        '<xacro:arg name="mass" default="1"/>',
    )
    (tmp_path / "arm.urdf.xacro").write_text(xacro)
    (tmp_path / "arm.YAML").write_text(
        "\ufeffURDF: arm.urdf.xacro\r\n\r\nxacro_arguments: {mass: 3}\r\njoints: j2\r\n"
        "base_rpy: [3.14159265, 0, 0]\r\n"
    )
    robot = load_robot(tmp_path / "arm.YAML")
    assert robot.joint_names == ["j2"]
    assert robot.dynamics().gravity(np.zeros(1))[0] == pytest.approx(9.81 * 3 * (0.1 + 0.3))


def test_yaml_extends_a_bundled_robot(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "urdf: scara\neffort_limit: [100, 2e1]\nparameters:\n  mba: {friction: no}"
    )
    robot = load_robot(tmp_path / "mine.yaml")
    assert robot.effort_limit.tolist() == [100, 20]
    assert robot.parameters["mba.friction"] is False
    assert robot.parameters["damping"] == [70, 8]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.urdf", "", "not valid XML"),
        ("a.urdf", "<sdf/>", "not a URDF"),
        ("a.urdf", "<robot/>", "no links"),
        ("a.urdf", TWO.replace('"0.2 0 0"', '"0,2 0 0"'), "3 numbers"),
        ("a.urdf", TWO.replace('"2.0"', '"inf"'), "not finite"),
        ("a.urdf", TWO.replace('"j2"', '"j1"'), "'j1' appears more than once"),
        ("a.urdf", TWO.replace('parent link="l1"', 'parent link="l9"'), "undeclared link 'l9'"),
        ("a.urdf", TWO.replace('parent link="l0"', 'parent link="l2"'), "not one tree"),
        ("a.urdf", TWO.replace("0 0 1", "0 0 0"), "axis of j1 is zero"),
        ("a.urdf", chain(*["revolute"] * 65), "1 to 64"),
        ("a.xacro", "<robot>${nothing}</robot>", "cannot expand"),
        ("a.yaml", "urdf: [", "not valid YAML"),
        ("a.yaml", "urdf:\u00a0scara\nhome: 0", "no-break spaces"),
        ("a.yaml", "urdf: gone.urdf", "cannot read .*gone.urdf"),
        ("a.yaml", "urdf: scara\nurdf: arm6", "given twice"),
        ("a.yaml", "urdf: scara\neffort_limits: 3", "did you mean effort_limit"),
        ("a.yaml", "urdf: scara\neffort_limit: [1, 2, 3]", "one for each joint"),
        ("a.yaml", "urdf: scara\njoints: [joint2, joint1]", "order of the chain"),
        ("a.yaml", "urdf: scara\ntip: tol", "did you mean tool"),
        ("a.yaml", "urdf: scara\nformat_version: 2", "upgrade"),
        ("a.yaml", "urdf: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_gets_one_line_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(RobotError, match=cause) as refusal:
        load_robot(tmp_path / name)
    assert "\n" not in str(refusal.value)


def test_an_unknown_name_lists_the_bundled_robots():
    with pytest.raises(RobotError, match="scara, arm6, axis"):
        load_robot("scarab")
