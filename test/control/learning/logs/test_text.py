"""One small table, saved in many ways."""

import re

import numpy as np
import pytest
from scipy.io import savemat

from robodyn_control.errors import LogError
from robodyn_control.learning.logs import source
from robodyn_control.learning.logs.layout import load_layout
from robodyn_control.learning.logs.reading import read_logs

TIME = np.arange(60) / 100
POSITION = np.column_stack((0.5 - TIME, 2 * TIME))
TORQUE = np.column_stack((1200.5 + 100 * TIME, -3 * TIME - 1))
TABLE = np.column_stack((TIME, POSITION, TORQUE))
HEADER = "time,shoulder/position,elbow/position,shoulder/effort,elbow/effort"


def text(header=HEADER, table=TABLE):
    return "".join(f"{line}\n" for line in [header, *(",".join(f"{x:.6f}" for x in row) for row in table)])


@pytest.fixture
def read(tmp_path):
    def read(content, joints=None, /, **settings):
        (tmp_path / "log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        (log,) = read_logs([tmp_path / "log.csv"], load_layout(**settings), joints)
        return log

    return read


def assert_clean(log):
    np.testing.assert_allclose(log.time - log.time[0], TIME, atol=1e-6)
    np.testing.assert_allclose(log.position, POSITION, atol=1e-6)
    np.testing.assert_allclose(log.torque, TORQUE, atol=1e-5)


SAVED = {
    "plain": text(),
    "semicolons": text().replace(",", ";"),
    "tabs": text().replace(",", "\t"),
    "spaces": text().replace(",", "   "),
    "comma and space": text().replace(",", ", "),
    "decimal commas": text().replace(",", ";").replace(".", ","),
    "decimal commas and tabs": text().replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": text().replace(",", " ").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text()),
    "windows": "\ufeff" + text().replace("\n", "\r\n"),
    "upper case": text().upper(),
    "title": 'Run 7, 12 May 2024\n"rate",100,,,\n\n' + text(),
    "preamble that names signals": "position in rad,torque in Nm,,,\nrate,100,,,\n" + text(),
    "excel's separator line": "sep=;\n" + text().replace(",", ";"),
    "empty rows": text().replace("\n", "\n\n,,,,\n"),
    "trailing separator": text().replace("\n", ",\n"),
    "comment mark": "# " + text(),
    "units row": text(HEADER + "\ns,rad,rad,Nm,Nm"),
    "repeated header and footer": text(table=TABLE[:30]) + text(table=TABLE[30:]) + "End of log\n",
    "reordered": text(
        "elbow/effort,elbow/position,time,shoulder/effort,shoulder/position", TABLE[:, [4, 2, 0, 3, 1]]
    ),
    "more columns": text(HEADER + ",shoulder/reference,elbow/velocity", TABLE[:, [0, 1, 2, 3, 4, 0, 0]]),
    "degrees": text(
        HEADER.replace("position", "position [deg]"), TABLE * [1, 180 / np.pi, 180 / np.pi, 1, 1]
    ),
    "milliseconds": text(HEADER.replace("time", "time_ms"), TABLE * [1000, 1, 1, 1, 1]),
    "nanoseconds since 1970": text(table=TABLE * [1e9, 1, 1, 1, 1] + [1.7e18, 0, 0, 0, 0]),
    "dates": re.sub(r"(?m)^0\.", "2024-05-12 10:00:00.", text()),
    "times of day": re.sub(r"(?m)^0\.", "10:00:00.", text()),
    "words": text("Time (s),Shoulder Angle,Elbow Angle,Shoulder Torque (Nm),Elbow Torque (Nm)"),
    "prefixes": text("t,q_shoulder,q_elbow,tau_shoulder,tau_elbow"),
}


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_clean_result(read, way):
    log = read(SAVED[way])
    assert [name.lower() for name in log.joint_names] == ["shoulder", "elbow"]
    assert_clean(log)


@pytest.mark.parametrize(
    "header",
    [
        "time,pos1,pos2,tau1,tau2",
        "timestamp,q0,q1,torque_0,torque_1",
        "t,position[0],position[1],effort[0],effort[1]",
        "__time,/joint_states/position.0,/joint_states/position.1,/joint_states/effort.0,/joint_states/effort.1",
        "%time,field.position0,field.position1,field.effort0,field.effort1",
    ],
)
def test_numbered_columns_take_the_robots_names_in_order(read, header):
    assert read(text(header)).joint_names == ["joint1", "joint2"]
    log = read(text(header), ["shoulder", "elbow"])
    assert log.joint_names == ["shoulder", "elbow"]
    assert_clean(log)


def test_plotjuggler_export_with_another_topics_rows(read):
    names = ["header/stamp", *HEADER.split(",")[1:]]
    lines = ["__time,/imu/x," + ",".join(f"/joint_states/{name}" for name in names)]
    for row in TABLE:
        arrival = 5 + row[0] // 0.05 * 0.05
        lines += [f"{arrival},1.5,,,,,", f"{arrival},," + ",".join(map(str, row))]
    assert_clean(read("\n".join(lines)))


def test_rostopic_names_are_taken_from_the_cells(read):
    header = "field.header.stamp,field.position1,field.position0,field.effort1,field.effort0"
    log = read(
        text(header)
        .replace("\n", ",elbow,shoulder\n")
        .replace("elbow,shoulder", "field.name0,field.name1", 1)
    )
    assert log.joint_names == ["shoulder", "elbow"]
    assert_clean(log)


def test_rtde_uses_actual_values_and_says_that_they_are_currents(read):
    header = "timestamp,actual_q_0,actual_q_1,actual_current_0,actual_current_1,target_q_0,actual_TCP_force_0"
    content = text(header, TABLE[:, [0, 1, 2, 3, 4, 0, 0]]).replace(",", " ")
    assert_clean(read(content))
    assert read(content).units == ["A", "A"]
    scaled = read(content, effort_scale="10, 12")
    assert scaled.units == ["Nm", "Nm"]
    np.testing.assert_allclose(scaled.torque, TORQUE * [10, 12])


def test_no_header_and_no_time(read):
    assert_clean(read(text("", TABLE[:, 1:]), rate=100, position="1-2", effort=[3, 4]))


def test_a_missing_first_cell_does_not_make_its_row_the_header(read):
    log = read(text("").replace("0.000000", "#DIV/0!", 1).lstrip(), time=1, position="2-3", effort="4-5")
    np.testing.assert_allclose(log.position, POSITION, atol=1e-6)


def test_a_coupled_wrist_measured_at_the_motors(read):
    first, second = (POSITION - [0, 0.3]).T
    motors = [45 * first, 32 * (first + second), (TORQUE[:, 0] - TORQUE[:, 1]) / 45, TORQUE[:, 1] / 32]
    settings = {"coupling": [[45, 0], [32, 32]], "position_offset": [0, 0.3], "position_unit": "rad"}
    log = read(text(table=np.column_stack((TIME, *motors))), **settings)
    np.testing.assert_allclose(log.position, POSITION, atol=1e-6)
    np.testing.assert_allclose(log.torque, TORQUE, atol=1e-4)


def test_motor_angles_are_unwrapped_before_the_gear(read):
    motors = np.column_stack(
        (TIME, (-10 * (POSITION - [0.5, 0]) + np.pi) % (2 * np.pi) - np.pi, TORQUE / -10)
    )
    assert_clean(read(text(table=motors), gear_ratio=-10, position_offset="0.5, 0"))


def test_signals_in_separate_files_on_their_own_stamps(tmp_path):
    late = np.arange(-3, 90) / 140
    (tmp_path / "a_position.csv").write_text(text("t,shoulder,elbow", TABLE[:, :3]))
    (tmp_path / "a_velocity.csv").write_text(text("t,shoulder,elbow", TABLE[:, :3]))
    (tmp_path / "a_torque.csv").write_text(
        text("t,elbow,shoulder", np.c_[late, -3 * late - 1, 1200.5 + 100 * late])
    )
    (log,) = read_logs([tmp_path])
    assert_clean(log)


def test_matlab_structs_and_matrices_either_way_round(tmp_path):
    savemat(tmp_path / "a.mat", {"t": TIME, "q": POSITION.T, "tau": TORQUE, "gain": [1, 2]})
    assert_clean(*read_logs([tmp_path / "a.mat"]))
    savemat(tmp_path / "b.mat", {"rec": {"clock": TIME, "x": np.degrees(POSITION), "y": TORQUE.T}})
    layout = load_layout(time="rec.clock", position="rec.x", position_unit="deg", effort="rec.y")
    assert_clean(*read_logs([tmp_path / "b.mat"], layout))
    (tmp_path / "b.mat").write_bytes((tmp_path / "a.mat").read_bytes()[:300])
    with pytest.raises(LogError, match="not a readable MATLAB file"):
        list(read_logs([tmp_path / "b.mat"]))


def test_a_choice_that_the_message_offers_works(read):
    content = text("time,pos1,pos2,tau_meas1,tau_meas2,tau_con1,tau_con2", TABLE[:, [0, 1, 2, 3, 4, 0, 0]])
    with pytest.raises(LogError, match=r"--effort 'tau_meas\*' or --effort 'tau_con\*'"):
        read(content)
    assert_clean(read(content, effort="tau_meas*"))


def test_other_joints_are_refused_by_name_until_the_user_maps_them(read):
    with pytest.raises(
        LogError, match=r"lacks the joints a, b: it has shoulder, elbow.*--rename shoulder=a,elbow=b"
    ):
        read(text(), ["a", "b"])
    assert_clean(read(text(), ["a", "b"], joints="a,b"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows of numbers"),
        (HEADER, "no rows of numbers"),
        (text().encode("utf-16"), "UTF-8"),
        (text(""), "no header"),
        (text().replace(".", ","), "separate the cells by semicolons"),
        (text().replace("1203.500000", '"1,203.5"'), "line 5: '1,203.5' under shoulder/effort"),
        (text().replace(",", ";").replace(".", ",").replace("1203,500000", "1.203"), "line 5: '1.203'"),
        (re.sub(r"-([\d.]+)", r"(\1)", text()), r"'\(0.010000\)' under shoulder/position"),
        (text().replace("time", "index"), "--rate"),
        (text(table=TABLE * [1000, 1, 1, 1, 1]), "--time-unit"),
        (text(table=TABLE * [0, 1, 1, 1, 1]), "does not advance"),
        (text(table=TABLE * [1, 57.3, 57.3, 1, 1]), "looks like degrees"),
        (text(table=TABLE * [1, 1, 1, 0, 0]), "effort is zero"),
        (text(table=TABLE * [1, 1, 1, np.nan, np.nan]), "effort is empty or NaN"),
        (text(table=TABLE * [1, 1, 1, 1, np.nan]), "no effort for elbow.*--joints shoulder"),
        (text(HEADER.rpartition(",")[0], TABLE[:, :4]), "no effort for elbow"),
        (text("time,pos1,pos2,vel1,vel2"), "no effort columns"),
        (text("time,pos1,pos2,tau1,tau1"), "more than one"),
        (text("time,joint,position,effort", TABLE[:, :4].repeat(2, axis=0)), "row for each joint"),
    ],
    ids=lambda value: value if len(value) < 50 and isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(read, content, cause):
    with pytest.raises(LogError, match=cause):
        read(content)


def test_a_log_past_the_limit_is_refused_from_its_first_lines(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_SAMPLES", 50)
    with pytest.raises(LogError, match="split it"):
        read(text() + "junk,1,2,3,4\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("gear_ratios: 3", "did you mean gear_ratio"),
        ("rate: fast", "rate must be a finite number"),
        ("position_unit: [rad, furlong]", "one of rad, deg"),
        ("effort_scale: [1, 0]", "must not be zero"),
        ("time: [a, b]", "one value"),
        ("format_version: 2", "upgrade"),
    ],
)
def test_a_bad_layout_names_the_setting(tmp_path, content, cause):
    (tmp_path / "layout.yaml").write_text(content)
    with pytest.raises(LogError, match=cause):
        load_layout(tmp_path / "layout.yaml")


def test_options_override_the_layout_file(tmp_path):
    (tmp_path / "layout.yaml").write_text("Rate: 1e3\nposition-unit: DEG\ncutoff: 3")
    layout = load_layout(tmp_path / "layout.yaml", cutoff="8", time=None)
    assert (layout.rate, layout.position_unit, layout.cutoff) == (1000, ("deg",), 8)


@pytest.mark.parametrize("form", ["{}{}", "{}_{}", "{}[{}]", "state.{}[{}]", "/franka_states/{}.{}"])
def test_libfranka_names_give_the_measured_signals(read, form):
    fields = ("tau_J_d", "q_d", "theta", "dq", "dtau_J", "tau_ext_hat_filtered", "q", "tau_J")
    header = ",".join(["time", *(form.format(name, i) for name in fields for i in (0, 1))])
    table = np.column_stack((TIME, *[TORQUE + 1] * 6, POSITION, TORQUE))
    assert_clean(read(text(header, table)))


def test_a_joint_with_no_position_is_left_out_with_a_note(read):
    log = read(text(HEADER.replace("elbow/position", "voltage")))
    assert (log.joint_names, log.notes) == (["shoulder"], ["left out, as they report no position: elbow"])


def test_a_joint_may_still_be_named_j1(read):
    assert read(text("time,q_J1,q_J2,tau_J1,tau_J2")).joint_names == ["J1", "J2"]


def test_a_position_coupling_leaves_the_efforts_alone(read):
    table = np.column_stack((TIME, POSITION[:, 0], POSITION.sum(axis=1), TORQUE))
    assert_clean(read(text(table=table), position_coupling="1,0,1,1"))


def test_unsigned_counts_are_noticed_and_can_be_read(read):
    counts = np.round(900 * np.sin(9 * TIME[:, None] + [0, 2]))
    content = text(table=np.column_stack((TIME, POSITION, counts % 65536)))
    assert read(content).wraps == {"effort_wrap": [65536, 65536]}
    log = read(content, effort_wrap=65536, effort_scale=0.5)
    assert not log.wraps
    np.testing.assert_array_equal(log.torque, counts / 2)


@pytest.mark.parametrize(
    "header",
    [
        "time,a1/position,a2/position,a1/command,a2/command",
        "t,q1,q2,cmd1,cmd2",
        "t,actual_q_0,actual_q_1,target_q_0,target_q_1",
        "t,a1_pos,a2_pos,a1_pos_cmd,a2_pos_cmd",
    ],
)
def test_commands_are_read_like_positions_and_need_no_effort(tmp_path, header):
    path = tmp_path / "log.csv"
    path.write_text(text(header, np.column_stack((TIME, POSITION, POSITION + 3))))
    (log,) = read_logs([path], load_layout(position_unit="deg", position_offset=90), signal="command")
    np.testing.assert_allclose(log.position, np.radians(POSITION + 90))
    np.testing.assert_allclose(log.command, np.radians(POSITION + 93))
    (alone,) = read_logs([path], signal=None)
    np.testing.assert_allclose(alone.position, POSITION)
