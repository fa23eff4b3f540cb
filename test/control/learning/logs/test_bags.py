"""Real bag files, written by rosbags."""

import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from robodyn_control.errors import LogError
from robodyn_control.learning.logs.layout import load_layout
from robodyn_control.learning.logs.reading import read_logs

TYPE = "sensor_msgs/msg/JointState"
TIME = 10 + np.arange(200) / 500
JOINTS = ["shoulder_pan_joint", "shoulder_lift_joint", "elbow_joint"]


def state(time, order=(2, 1, 0), topic="/joint_states", stamp=None, effort=1.0):
    """Joint i is at (i + 1) t, with an effort of i - t. Messages arrive in bursts, ten at a time."""
    index = np.array(order)
    names, efforts = [JOINTS[i] for i in order], (index - time) * effort
    return (
        topic,
        time // 0.02 * 0.02 + 1e-4 * time,
        time if stamp is None else stamp,
        names,
        (index + 1) * time,
        efforts,
    )


def write(path, messages, storage="MCAP"):
    ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    types, encode = store.types, store.serialize_ros1 if ros1 else store.serialize_cdr
    plugin = rosbag2.StoragePlugin[storage]
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        topics = {
            topic: writer.add_connection(topic, TYPE, typestore=store) for topic in {m[0] for m in messages}
        }
        for topic, arrival, stamp, names, position, effort in sorted(
            messages, key=lambda message: message[1]
        ):
            moment = types["builtin_interfaces/msg/Time"](*divmod(round(stamp * 1e9), 10**9))
            header = types["std_msgs/msg/Header"](*[0] * ros1, moment, "")
            message = types[TYPE](
                header, names, np.array(position, float), np.empty(0), np.array(effort, float)
            )
            writer.write(topics[topic], round(arrival * 1e9), encode(message, TYPE))
    return path


def assert_true(path, least=200, **settings):
    (log,) = read_logs([path], load_layout(**settings))
    assert log.joint_names == JOINTS
    assert len(log.time) >= least
    np.testing.assert_allclose(np.diff(log.time), 0.002, atol=1e-8)
    np.testing.assert_allclose(log.position, log.time[:, None] * [1, 2, 3], atol=1e-7)
    np.testing.assert_allclose(log.torque, [0, 1, 2] - log.time[:, None], atol=1e-7)
    return log


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_folder_a_bare_file_and_a_folder_without_metadata(tmp_path, storage):
    bag = write(tmp_path / "bag", [state(t) for t in TIME], storage)
    assert_true(bag)
    (bag / "metadata.yaml").unlink()
    assert_true(bag)
    assert_true(*bag.iterdir())


def test_ros1(tmp_path):
    assert_true(write(tmp_path / "run.bag", [state(t) for t in TIME]))


def test_an_old_database_without_type_definitions(tmp_path):
    (file,) = write(tmp_path / "bag", [state(t) for t in TIME], "SQLITE3").glob("*.db3")
    database = sqlite3.connect(file)
    database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    database.close()
    assert_true(file)


def test_the_order_changes_and_a_gripper_shares_the_topic(tmp_path):
    arm = [state(t, (0, 1, 2) if i % 3 else (2, 0, 1)) for i, t in enumerate(TIME)]
    fingers = [("/joint_states", t, t, ["finger"], [t], []) for t in TIME[::10]]
    assert "finger" in assert_true(write(tmp_path / "bag", arm + fingers)).notes[0]


def test_joints_in_separate_messages(tmp_path):
    later = [state(t, (1, 2)) for t in np.r_[TIME - 0.0007, 10.4]]
    assert_true(write(tmp_path / "bag", [state(t, (0,)) for t in TIME] + later))


def test_efforts_from_the_command_topic_when_the_states_have_none(tmp_path):
    commands = [("/torque_command", *m[1:4], [], m[5]) for m in map(state, TIME)]
    assert_true(write(tmp_path / "bag", [state(t, effort=0.0) for t in TIME] + commands))


def test_unstamped_messages_use_their_arrival(tmp_path):
    messages = [("/joint_states", t, *state(t, stamp=0)[2:]) for t in TIME]
    assert "not stamped" in assert_true(write(tmp_path / "bag", messages)).notes[0]


def test_two_arms_need_a_choice(tmp_path):
    left, right = (
        [state(t, topic=f"/{side}/joint_states", effort=k) for t in TIME] for side, k in (("l", 1), ("r", 2))
    )
    bag = write(tmp_path / "bag", left + right)
    with pytest.raises(LogError, match="--topic /l/joint_states"):
        list(read_logs([bag]))
    assert_true(bag, topic="/l/joint_states")
    with pytest.raises(LogError, match="its topics are: /l/joint_states, /r/joint_states"):
        list(read_logs([bag], load_layout(topic="/joint_states")))


def test_a_cut_mcap_gives_its_whole_chunks(tmp_path):
    (file,) = write(tmp_path / "bag", [state(t) for t in 10 + np.arange(9000) / 500]).glob("*.mcap")
    file.write_bytes(file.read_bytes()[:-300_000])
    log = assert_true(file, least=3000)
    assert len(log.time) < 9000
    assert "cut short" in log.notes[0]


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag"])
def test_a_damaged_bag_gets_a_remedy(tmp_path, name):
    (tmp_path / name).write_bytes(b"not a bag" * 99)
    with pytest.raises(LogError, match="reindex"):
        list(read_logs([tmp_path / name]))


def test_no_effort(tmp_path):
    with pytest.raises(LogError, match="effort is empty or NaN"):
        list(read_logs([write(tmp_path / "bag", [state(t, effort=np.nan) for t in TIME])]))


@pytest.mark.parametrize(
    "points",
    [
        "desired actual error",
        "reference feedback error output",
        "reference feedback error output desired actual",
    ],
)
def test_a_trajectory_controllers_state_gives_the_commands(tmp_path, points):
    store, kind = get_typestore(Stores.ROS2_JAZZY), "control_msgs/msg/JointTrajectoryControllerState"
    fields = [f"trajectory_msgs/JointTrajectoryPoint {name}" for name in points.split()]
    store.register(
        get_types_from_msg("\n".join(["std_msgs/Header header", "string[] joint_names", *fields]), kind)
    )
    types = {name.rpartition("/")[2]: cls for name, cls in store.types.items()}
    first = 4 * (len(fields) == 6)  # Humble's older controllers fill only the last two.
    with rosbag2.Writer(tmp_path / "bag", version=9) as writer:
        topic = writer.add_connection("/arm/controller_state", kind, typestore=store)
        for time in TIME:
            values = [
                types["JointTrajectoryPoint"](
                    np.arange(3.0 * (i >= first)) + time - i + first,
                    *np.empty((3, 0)),
                    types["Duration"](0, 0),
                )
                for i in range(len(fields))
            ]
            header = types["Header"](types["Time"](*divmod(round(time * 1e9), 10**9)), "")
            writer.write(
                topic,
                round(time * 1e9),
                store.serialize_cdr(store.types[kind](header, JOINTS, *values), kind),
            )
    (log,) = read_logs([tmp_path / "bag"], signal="command")
    assert log.joint_names == JOINTS
    np.testing.assert_allclose(log.command, TIME[:, None] + [0, 1, 2])
    np.testing.assert_allclose(log.position, log.command - 1)


def with_commands(path, position, topic, kind, messages):
    """Three seconds of alphabetical states, and ``messages(types)``. The recorder's clock is 100 s ahead."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    types = {name.rpartition("/")[2]: cls for name, cls in store.types.items() if "/msg/" in name}
    sent = [(time, kind, message) for time, message in messages(types)]
    for time in 10 + np.arange(300) / 100:
        header = types["Header"](types["Time"](*divmod(round(time * 1e9), 10**9)), "")
        sent.append(
            (
                time,
                TYPE,
                types["JointState"](header, JOINTS[::-1], position(time)[::-1].copy(), *np.empty((2, 0))),
            )
        )
    with rosbag2.Writer(path, version=8) as writer:
        topics = {
            k: writer.add_connection(t, k, typestore=store)
            for t, k in (("/joint_states", TYPE), (topic, kind))
        }
        for time, own, message in sorted(sent, key=lambda entry: entry[0]):
            writer.write(topics[own], round((time + 100) * 1e9), store.serialize_cdr(message, own))
    return path


def test_a_forward_controllers_nameless_commands_find_their_joints(tmp_path):
    def path(time):
        return np.sin(np.array([1, 2, 3]) * time)

    def write_arrays(name, gain):
        def arrays(types):
            for time in 10.005 + np.arange(60) / 20:
                yield time, types["Float64MultiArray"](types["MultiArrayLayout"]([], 0), gain(time))

        kind = "std_msgs/msg/Float64MultiArray"
        return with_commands(tmp_path / name, lambda t: path(t - 0.1), "/arm/commands", kind, arrays)

    (log,) = read_logs([write_arrays("positions", path)], signal="command")
    assert log.joint_names == JOINTS and np.isnan(log.command[0]).all()
    np.testing.assert_allclose(log.command[1:], path(10.005 + (log.time[1:, None] - 10.005) // 0.05 * 0.05))
    with pytest.raises(LogError, match="no joints follow it"):
        list(read_logs([write_arrays("torques", lambda t: path(7 * t))], signal="command"))


def test_goals_give_the_commands_that_a_trajectory_controller_makes_of_them(tmp_path):
    def goals(types):
        for time, end, derivatives in ((10.5, 1.0, 1), (12.0, -1.0, 0)):
            still, none = np.zeros(3 * derivatives), np.empty(0)
            point = types["JointTrajectoryPoint"](
                end * np.array([1.0, 2, 3]), still, none, none, types["Duration"](1, 0)
            )
            yield time, types["JointTrajectory"](types["Header"](types["Time"](0, 0), ""), JOINTS, [point])

    kind = "trajectory_msgs/msg/JointTrajectory"
    bag = with_commands(tmp_path / "bag", lambda t: np.zeros(3), "/arm/joint_trajectory", kind, goals)
    (log,) = read_logs([bag], signal="command")
    x = np.clip(log.time - 10.5, 0, 1)
    true = np.where(log.time < 12, 3 * x**2 - 2 * x**3, 12 - log.time)[:, None] * [1, 2, 3]
    clear = (log.time > 10.51) & (np.abs(log.time - 12) > 0.005)
    np.testing.assert_allclose(log.command[clear], true[clear], atol=1e-5)
    assert np.isnan(log.command[:49]).all()


def test_only_a_bag_needs_rosbags(tmp_path):
    (tmp_path / "a.csv").write_text("t,q1,tau1\n0,1,2\n0.01,1.1,2.2\n")
    (tmp_path / "b.mcap").touch()
    script = """import sys; sys.modules["rosbags"] = None
from robodyn_control.learning.logs.reading import read_logs
for log in read_logs(sys.argv[1:]): print(log.name)"""
    run = subprocess.run(
        [sys.executable, "-c", script, *sorted(tmp_path.iterdir())], capture_output=True, text=True
    )
    assert run.stdout == "a.csv\n"
    assert "pip install 'rosbags>=0.11'" in run.stderr
