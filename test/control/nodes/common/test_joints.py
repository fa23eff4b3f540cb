import math

import numpy as np
import pytest

from robodyn_control import State
from robodyn_control.nodes.common.joints import StateAssembler


@pytest.fixture
def assembler():
    return StateAssembler(["a", "b"])


def add(assembler, time, names, *arrays):
    return assembler.add(tuple(names), State(time, *(np.array(each) if each else None for each in arrays)))


def test_joints_are_matched_by_name_in_every_message(assembler):
    for names, values in ((["a", "b"], [1, 2]), (["b", "finger", "a"], [2, 9, 1]), (["b", "a"], [2, 1])):
        state = add(assembler, 3.0, names, values, [10 * v for v in values], [])
        assert (state.time, list(state.position), list(state.velocity)) == (3.0, [1, 2], [10, 20])
        assert state.effort is None


@pytest.mark.parametrize(
    ("names", "position"),
    [
        (["finger"], [0.1]),
        (["a", "b"], []),
        (["a", "a", "b"], [1, 5, 2]),
    ],
)
def test_a_message_without_one_position_for_each_joint_is_no_state(assembler, names, position):
    assert add(assembler, 0.0, names, position, [], []) is None


def test_split_states_are_merged_and_each_part_is_used_once(assembler):
    assert add(assembler, 1.0, ["b"], [2.0], [20.0], []) is None
    assert assembler.missing() == ["a"]
    state = add(assembler, 1.0, ["a"], [1.0], [math.nan], [])
    assert (list(state.position), state.velocity) == ([1, 2], None)
    assert add(assembler, 1.001, ["a"], [1.1], [], []) is None


def test_a_lost_part_does_not_pair_the_later_ones_wrongly(assembler):
    parts = [(k, name) for k in range(5) for name in "ab" if (k, name) != (1, "a")]
    states = [add(assembler, k / 1000, [name], [k], [], []) for k, name in parts]
    assert [list(state.position) for state in states if state] == [[0, 0], [2, 2], [3, 3], [4, 4]]


def test_drivers_with_their_own_stamps_are_merged_unless_a_part_is_old(assembler):
    states = [add(assembler, k / 2000, ["ab"[k % 2]], [k], [], []) for k in range(20)]
    assert sum(state is not None for state in states) == 9
    assert add(assembler, 1.0, ["a"], [0.0], [], []) is None
    assert add(assembler, 2.0, ["b"], [0.0], [], []) is None
