"""Data sets as they are published: LeRobot's, and folders of motions with commands and states apart."""

import json
import re
import shlex

import numpy as np
import pytest

from robodyn_control.errors import LogError
from robodyn_control.learning.logs import source
from robodyn_control.learning.logs.layout import load_layout
from robodyn_control.learning.logs.reading import read_logs

JOINTS = ["shoulder_pan", "elbow_flex", "gripper"]
TIME = np.arange(30) / 30
COMMAND = np.column_stack((0.9 * TIME, -0.5 * TIME, 0 * TIME))


def lerobot(folder, files=((0,), (1,)), names=JOINTS, features=("observation.state", "action"), scale=1.0):
    """Each file has its episodes. In episode e, the state is 0.1 e below the command."""
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    (folder / "meta").mkdir(), (folder / "data/chunk-000").mkdir(parents=True)
    info = {"total_frames": 60, "features": {name: {"names": names} for name in features}}
    (folder / "meta/info.json").write_text(json.dumps(info))
    for index, episodes in enumerate(files):
        kind, episode = (
            pyarrow.list_(pyarrow.float32(), 3 if len(episodes) > 1 else -1),
            np.repeat(episodes, 30),
        )
        command = np.tile(COMMAND, (len(episodes), 1))
        signals = (
            pyarrow.array((scale * x).tolist(), kind) for x in (command - 0.1 * episode[:, None], command)
        )
        columns = {
            "timestamp": np.tile(TIME, len(episodes)),
            "episode_index": episode,
            "image": [b""] * len(episode),
        }
        table = pyarrow.table(columns | dict(zip(features, signals, strict=True)))
        parquet.write_table(table, folder / f"data/chunk-000/file-{index}.parquet")
    return folder


def read(path, joints=None, /, **settings):
    return list(read_logs([path], load_layout(**settings), joints, "command"))


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"files": [(0, 1)], "names": [f"{joint}.pos" for joint in JOINTS]},
        {"names": [JOINTS], "features": ("state", "actions")},
        {"names": {"motors": JOINTS}},
    ],
)
def test_each_episode_is_a_log(tmp_path, form):
    logs = read(lerobot(tmp_path, **form))
    assert [(log.name, log.joint_names, log.notes) for log in logs] == [
        (f"episode {e}", JOINTS, []) for e in (0, 1)
    ]
    for episode, log in enumerate(logs):
        np.testing.assert_allclose(np.c_[log.time, log.command], np.c_[TIME, COMMAND], atol=1e-6)
        np.testing.assert_allclose(log.position, COMMAND - 0.1 * episode, atol=1e-6)


def test_a_part_of_a_data_set(tmp_path):
    first, second = sorted(lerobot(tmp_path).glob("data/*/*"))
    assert [(log.name, log.joint_names) for log in read(second)] == [("episode 1", JOINTS)]
    second.write_text("version https://git-lfs.github.com/spec/v1")
    (log,) = read(tmp_path)
    assert "file-1.parquet" in log.notes[0] and "30 of the data set's 60 frames" in log.notes[1]
    (tmp_path / "meta/info.json").unlink()
    assert read(first)[0].joint_names == ["joint1", "joint2", "joint3"]


def test_other_features_are_named_by_options(tmp_path):
    lerobot(tmp_path, features=("joints", "targets"))
    with pytest.raises(LogError, match=r"it has .*joints, targets\. Give --position"):
        read(tmp_path)
    np.testing.assert_allclose(
        read(tmp_path, position="joints", command="targets")[1].command, COMMAND, atol=1e-6
    )


def test_units_are_asked_for_only_where_they_are_ambiguous_and_matter(tmp_path):
    ranges, degrees = {"position_range": [[-2, 2], [0, 1], [0, 1]]}, np.radians(100 * COMMAND)
    np.testing.assert_allclose(read(lerobot(tmp_path, scale=100))[0].command, degrees, atol=1e-6)
    with pytest.raises(LogError, match="--position-unit deg or --position-unit percent"):
        read(tmp_path, **ranges)
    percent = read(tmp_path, position_unit="percent", **ranges)[0]
    np.testing.assert_allclose(percent.command, COMMAND * [2, 0.5, 0.5] + [0, 0.5, 0.5], atol=1e-6)
    (tmp_path / "wide").mkdir()
    wide = read(lerobot(tmp_path / "wide", scale=200), **ranges)[0]
    np.testing.assert_allclose(wide.command, 2 * degrees, atol=1e-6)


def test_a_nameless_gripper_in_percent_other_names_for_the_actions_and_no_stamps(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    values = np.outer(TIME, [1, 2, 3, -1, -2, 100])
    file = next(lerobot(tmp_path, files=[(0,)]).glob("data/*/*"))
    parquet.write_table(pyarrow.table({"observation.state": list(values), "action": list(2 * values)}), file)
    names = {"observation.state": list("abcdef"), "action": list("uvwxyz")}
    info = {"fps": 30, "features": {feature: {"names": own} for feature, own in names.items()}}
    (tmp_path / "meta/info.json").write_text(json.dumps(info))
    (log,) = read(tmp_path)
    assert log.joint_names == list("abcdef") and len(log.notes) == 2
    true = values * [1, 1, 1, 1, 1, np.pi / 180]
    np.testing.assert_allclose(np.c_[log.time, log.position, log.command], np.c_[TIME, true, 2 * true])


def test_a_data_set_past_the_limit_is_refused_from_its_index(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_SAMPLES", 59)
    with pytest.raises(LogError, match="the limit is"):
        next(read_logs([lerobot(tmp_path)], signal="command"))


def motion(folder, lag):
    """Stamps in microseconds from zero, and a list in each cell."""
    folder.mkdir()
    for name, values in (("control", COMMAND), ("state_motor", COMMAND - lag)):
        rows = (f'ROW,{1e6 * t},"{q.tolist()}"' for t, q in zip(TIME, values, strict=True))
        (folder / f"{name}.csv").write_text("\n".join(["type,timestamp,positions", *rows, ""]))
    (folder / "joint_list.txt").write_text("Rotation\nElbow\nJaw\n")
    (folder / "event.csv").write_text("type,timestamp,event\nEVENT,0.0,START\n")
    return folder


def test_folders_of_motions_need_no_layout(tmp_path):
    for name, lag in (("a", 0.1), ("b", 0.2)):
        (log,) = read(motion(tmp_path / name, lag))
        assert log.joint_names == ["Rotation", "Elbow", "Jaw"]
        np.testing.assert_allclose(
            np.c_[log.time, log.command, log.position], np.c_[TIME, COMMAND, COMMAND - lag]
        )
    assert [log.name[:2] for log in read(tmp_path)] == ["a/", "b/"]
    (tmp_path / "a/state_motor.csv").unlink()
    with pytest.raises(LogError, match="/a/"):
        read(tmp_path)


def test_a_list_of_another_length_is_refused_and_one_that_was_cut_is_skipped(tmp_path):
    file = motion(tmp_path / "a", 0.1) / "state_motor.csv"
    file.write_text((whole := file.read_text()) + 'ROW,1000000.0,"[0.5, 0.25, 0.1"')
    assert np.isnan(read(file.parent)[0].position[-1]).all()
    file.write_text(whole + 'ROW,1000000.0,"[0.5, 0.25]"')
    with pytest.raises(LogError, match=r"line 32: .* is no list of 3"):
        read(file.parent)


def test_a_spoilt_first_row_is_no_header_and_an_empty_file_is_named(tmp_path):
    file = motion(tmp_path / "a", 0.1) / "state_motor.csv"
    file.write_text(file.read_text().replace("ROW,0.0,", "ROW,n/a,"))
    np.testing.assert_allclose(read(file.parent)[0].position, COMMAND - 0.1)
    file.write_text("")
    with pytest.raises(LogError, match=r"state_motor\.csv has no rows"):
        read(file.parent)


@pytest.mark.parametrize(
    "names", [["Rotation", "Pitch", "Jaw"], ["kRightShoulderPan", "kRightElbowFlex", "kHead"]]
)
def test_the_message_gives_the_option_that_matches_the_robots_joints(tmp_path, names):
    wanted = ["right_shoulder_pan_joint", "right_elbow_flex_joint"]
    with pytest.raises(LogError) as refusal:
        read(lerobot(tmp_path, names=names), wanted)
    (rename,) = shlex.split(re.search("--rename (.*)", str(refusal.value))[1])
    log = read(tmp_path, wanted, rename=rename)[1]
    assert log.joint_names == wanted
    np.testing.assert_allclose(log.command, COMMAND[:, :2], atol=1e-6)
    with pytest.raises(LogError, match="no joint 'absent' to rename"):
        read(tmp_path, rename="absent=elbow")
