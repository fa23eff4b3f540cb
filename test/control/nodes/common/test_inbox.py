"""The loop's own reading and writing of CDR, against the middleware's."""

import math
import struct
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("rclpy", reason="no ROS 2")

from geometry_msgs.msg import Transform, Twist
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control import State
from robodyn_control.nodes.common.inbox import CommandWriter, StateReader
from robodyn_control.nodes.common.messages import doubles, to_stamp

pytestmark = pytest.mark.ros
TEXT = st.text("abé_/1", max_size=9)
NAMES = st.lists(TEXT, min_size=2, max_size=2, unique=True)
NUMBERS = st.lists(st.floats(), min_size=2, max_size=2) | st.lists(st.floats(), max_size=4)
STATES = st.tuples(st.integers(-(2**31), 2**31 - 1), TEXT, st.booleans(), NUMBERS, NUMBERS, NUMBERS)


def expect(state, time, arrays, *facts, order=1):
    """An array counts only with one number for each of the two joints. Position and reference must."""
    arrays = [list(each)[::order] if len(each) == 2 else None for each in arrays]
    expected = None if None in arrays[::3] else State(time, *arrays, *facts)
    np.testing.assert_equal(state, expected)


@settings(derandomize=True, deadline=None, database=None)
@given(NAMES, st.lists(STATES, max_size=3))
def test_any_state_reads_as_it_was_sent(names, states):
    reader = StateReader(names)
    for second, frame, backwards, *fields in states + states[-1:]:
        order = -1 if backwards else 1
        message = JointState(name=names[::order], position=fields[0], velocity=fields[1], effort=fields[2])
        message.header.stamp.sec, message.header.stamp.nanosec = second, 250_000_000
        message.header.frame_id = frame
        expect(reader.read(serialize_message(message)), second + 0.25, fields, order=order)


@pytest.fixture
def reader():
    return StateReader(["a", "b"])


def read(reader, time, names, *arrays):
    message = JointState(name=names)
    message.header.stamp = to_stamp(time)
    message.position, message.velocity, message.effort = map(doubles, arrays)
    return reader.read(serialize_message(message))


def test_joints_are_matched_by_name_in_every_message(reader):
    for names, values in ((["a", "b"], [1, 2]), (["b", "finger", "a"], [2, 9, 1]), (["b", "a"], [2, 1])):
        state = read(reader, 3.0, names, values, [10 * v for v in values], [])
        assert (state.time, list(state.position), list(state.velocity)) == (3.0, [1, 2], [10, 20])
        assert state.effort is None


@pytest.mark.parametrize(
    ("names", "position"),
    [
        (["finger"], [0.1]),
        (["a", "b"], []),
        (["a", "b"], [1.0]),
        ([], [1.0, 2.0]),
        ([], []),
        (["a", "a", "b"], [1, 5, 2]),
    ],
)
def test_a_message_without_one_position_for_each_joint_is_no_state(reader, names, position):
    assert read(reader, 0.0, names, position, [], []) is None


def test_split_states_are_merged_and_each_part_is_used_once(reader):
    assert read(reader, 1.0, ["b"], [2.0], [20.0], []) is None
    assert reader.missing() == ["a"]
    state = read(reader, 1.0, ["a"], [1.0], [math.nan], [])
    assert (list(state.position), state.velocity) == ([1, 2], None)
    assert read(reader, 1.001, ["a"], [1.1], [], []) is None


def test_a_lost_part_does_not_pair_the_later_ones_wrongly(reader):
    parts = [(k, name) for k in range(5) for name in "ab" if (k, name) != (1, "a")]
    states = [read(reader, k / 1000, [name], [k], [], []) for k, name in parts]
    assert [list(state.position) for state in states if state] == [[0, 0], [2, 2], [3, 3], [4, 4]]


def test_drivers_with_their_own_stamps_are_merged_unless_a_part_is_old(reader):
    states = [read(reader, k / 2000, ["ab"[k % 2]], [k], [], []) for k in range(20)]
    assert sum(state is not None for state in states) == 9
    assert read(reader, 1.0, ["a"], [0.0], [], []) is None
    assert read(reader, 2.0, ["b"], [0.0], [], []) is None


def test_a_big_endian_state_reads_the_same_and_a_cut_one_not_at_all():
    data = b"\0\0\0\0" + struct.pack(">iII4sII4sIdII", 7, 0, 1, b"", 1, 2, b"a", 1, 1.5, 0, 0)
    np.testing.assert_equal(StateReader(["a"]).read(data), State(7.0, [1.5]))
    whole = serialize_message(JointState(name=["a", "b"], position=[1.0, 2.0], effort=[3.0, 4.0]))
    assert not any(StateReader(["a", "b"]).read(whole[:size]) for size in range(4, len(whole) - 8))


POINTS = st.builds(
    JointTrajectoryPoint, positions=NUMBERS, velocities=NUMBERS, accelerations=NUMBERS, effort=NUMBERS
)


@settings(derandomize=True, deadline=None, database=None, max_examples=80)
@given(NAMES, POINTS, POINTS)
def test_the_simulated_stock_controllers_state_reads_as_it_was_sent(names, measured, reference):
    data = serialize_message(JointTrajectory(joint_names=names, points=[measured, reference]))
    arrays = measured.positions, measured.velocities, measured.effort, reference.positions
    expect(StateReader(names, JointTrajectory).read(data), 0, arrays)


@pytest.mark.skipif(not find_spec("control_msgs"), reason="needs the ROS package control_msgs")
@settings(derandomize=True, deadline=None, database=None, max_examples=80)
@given(NAMES, POINTS, POINTS, POINTS, st.integers(0, 2))
def test_the_real_controllers_state_reads_as_it_was_sent(names, measured, reference, output, planar):
    from control_msgs.msg import JointTrajectoryControllerState as Kind

    message = Kind(joint_names=names, reference=reference, feedback=measured, error=measured, output=output)
    message.multi_dof_joint_names = ["base"] * planar
    message.multi_dof_error.transforms = [Transform()] * planar
    message.multi_dof_output.accelerations = [Twist()] * planar
    if scaling := 0.4 * hasattr(message, "speed_scaling_factor"):
        message.speed_scaling_factor = scaling
    arrays = measured.positions, measured.velocities, output.effort, reference.positions
    state = StateReader(names, Kind).read(serialize_message(message))
    expect(state, 0, arrays, scaling or 1, len(output.positions) != 2)


@pytest.mark.parametrize("names", [["a"], ["joint1", "joint2"], ["a", "four", "é"]])
def test_a_command_reads_back(names):
    effort = 0.5 + np.arange(len(names))
    state = deserialize_message(CommandWriter(names).write(struct.pack("=iI", -3, 9), effort), JointState)
    assert (state.name, list(state.effort), list(state.position)) == (names, list(effort), [])
    assert (state.header.stamp.sec, state.header.stamp.nanosec) == (-3, 9)
    array = deserialize_message(CommandWriter(names, names[::-1]).write(b"", effort), Float64MultiArray)
    assert list(array.data) == list(effort[::-1])
