"""Trajectories as planners and people really send them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robodyn_control.errors import TrajectoryError
from robodyn_control.robot import load_robot
from robodyn_control.trajectories.buffer import TrajectoryBuffer
from robodyn_control.trajectories.waypoints import MAX_POINTS, Code, Refusal

SCARA = load_robot("scara")
ENDLESS = replace(
    SCARA, continuous=np.array([True, False]), lower=np.array([-np.inf, -2.8]), upper=np.array([np.inf, 2.8])
)
JOINTS = ["joint1", "joint2"]
DT = 1e-3


def wave(times):
    t, w = np.asarray(times, dtype=float)[:, None], np.array([3.1, 4.4])
    return np.array([0.7 * (1 - np.cos(w * t)), 0.7 * w * np.sin(w * t), 0.7 * w * w * np.cos(w * t)])


def holding(position=(0, 0), robot=SCARA):
    buffer = TrajectoryBuffer(robot)
    buffer.hold(position)
    return buffer


def moving():
    """On the wave, which started at 0 and is known until 4 s."""
    buffer, times = holding(), np.linspace(0, 4, 201)
    buffer.add(0, JOINTS, times, *wave(times), 0.0)
    return buffer


def trace(buffer, start, seconds):
    return np.array([buffer.sample(t) for t in start + np.arange(0, seconds, DT)]).transpose(1, 0, 2)


def add(buffer, times, positions, velocities=None, *, now=0.0, stamp=0.0, names=JOINTS, seconds=3.0):
    """The reference from ``now`` on, which must have no step, and derivatives that match its positions."""
    before = buffer.sample(now)
    buffer.add(stamp, names, times, positions, velocities, None, now)
    q, v, a = trace(buffer, now, seconds)
    assert_allclose([q[0], v[0], a[0]], before, atol=1e-2)
    assert_allclose(q[0], before.position, atol=1e-5)
    assert_allclose(np.diff(q, axis=0) / DT, (v[1:] + v[:-1]) / 2, atol=2e-3)
    assert_allclose(np.diff(v, axis=0) / DT, (a[1:] + a[:-1]) / 2, atol=0.5)
    return q, v, a


def refused(code, words, *arguments, **options):
    """Refused for the right reason, with the running motion left alone."""
    buffer = moving()
    expected = trace(buffer, 1, 0.2)
    with pytest.raises(Refusal, match=words) as caught:
        add(buffer, *arguments, **{"now": 1.0} | options)
    assert caught.value.code == code
    assert isinstance(caught.value, TrajectoryError) and "\n" not in str(caught.value)
    assert_array_equal(trace(buffer, 1, 0.2), expected)


@pytest.mark.parametrize("epoch", [0.0, 1.8e9])
@pytest.mark.parametrize(("length", "lateness"), [(0.5, -0.3), (1.0, -0.3), (1.0, 0.113)])
def test_pieces_reproduce_the_path(epoch, length, lateness):
    buffer, local = holding(), np.linspace(0, length, round(length / 0.02) + 1)
    for start in np.arange(0, 2.5, 0.5):
        now = start + lateness if start else 0.0
        buffer.add(epoch + start, JOINTS, local, *wave(start + local), epoch + now)
        times = max(now, 0.05) + np.arange(0, 0.15, DT)
        errors = np.array([buffer.sample(epoch + t) for t in times]).transpose(1, 0, 2) - wave(times)
        assert (np.abs(errors).max(axis=(1, 2)) < [3e-6, 2e-5, 1e-3]).all()


def test_brakes_within_the_limits_when_the_pieces_run_out():
    buffer = moving()
    q, v, a = trace(buffer, 3.99, 1)
    assert np.abs(v[0]).max() > 2
    assert (np.abs(a) <= SCARA.acceleration_limit + 1e-9).all()
    assert np.abs(np.diff(a, axis=0)).max() < 1.5
    assert_allclose(q[-1] - q[0], v.sum(axis=0) * DT, atol=5e-3)
    assert not v[-1].any() and 4 < buffer.end < 4.3


@pytest.mark.parametrize("spacing", [0.05, 0.1, 0.5])
@pytest.mark.parametrize("stated", [0.01, -0.01, 0.5])
def test_points_whose_velocities_contradict_their_positions_end_on_the_last_point(spacing, stated):
    buffer, times = holding(), spacing * np.arange(1, 11)
    buffer.add(0, JOINTS, times, np.outer(times, [0.2, 0.2]), np.full((10, 2), stated), None, 0.0)
    assert_allclose(buffer.sample(60.0).position, 0.2 * times[-1], atol=1e-9)


def test_a_trajectory_that_is_only_late_is_not_blamed_on_the_clock():
    with pytest.raises(Refusal, match=r"ends 0\.05 s before it can reach the arm") as caught:
        holding().add(9.75, JOINTS, [0.1, 0.2], [[0, 0]] * 2, None, None, 10.0)
    assert "use_sim_time" not in str(caught.value)


def test_an_empty_trajectory_brakes_and_drops_what_was_sent():
    q, v, _ = add(moving(), [], [], now=0.5)
    assert not v[250:].any()
    assert 0 < q[-1, 0] - q[0, 0] < 0.25


def test_brakes_harder_before_a_position_limit():
    buffer = holding([2.3, 0])
    q, _, _ = add(buffer, [0, 0.35], [[2.3, 0], [2.85, 0]], [[0, 0], [3, 0]])
    assert 2.85 < q[:, 0].max() <= 3.1


def test_stamp_zero_starts_now_and_a_future_stamp_waits():
    q, _, _ = add(holding(), [2], [[1, 1]], now=12.0)
    assert_allclose(q[[1000, 2000]], [[0.5, 0.5], [1, 1]], atol=1e-9)
    q, _, _ = add(holding(), [2], [[1, 1]], now=12.0, stamp=12.5)
    assert_allclose(q[[500, 1500, 2500]], [[0, 0], [0.5, 0.5], [1, 1]], atol=1e-9)


def test_a_partly_past_trajectory_is_joined_without_a_step():
    times = np.linspace(0, 2, 101)
    path = wave(times / 3) / [[[1]], [[3]], [[9]]]
    q, _, a = add(holding(), times, path[0], path[1], now=12.0, stamp=11.5)
    assert_allclose(q[1000], path[0, 75], atol=1e-6)
    assert (np.abs(a) < 1.4 * SCARA.acceleration_limit).all()


def test_stamps_from_another_clock_are_refused():
    refused(Code.OLD_HEADER_TIMESTAMP, "ended 5 s ago", [2], [[1, 1]], now=12.0, stamp=5.0)
    refused(Code.INVALID_GOAL, "use_sim_time", [2], [[1, 1]], now=12.0, stamp=1.8e9)


@pytest.mark.parametrize("leftover", [4e-7, 5e-5, 9e-4])
def test_a_tiny_end_velocity_counts_as_zero(leftover):
    q, v, _ = add(holding(), [1], [[0.5, 0.5]], [[leftover, 0]])
    assert_array_equal(q[1000:], 0.5)
    assert not v[1000:].any()


def test_repeated_points_are_merged():
    q, _, _ = add(holding(), [0, 0.2, 0.37, 0.37], [[0, 0], [0.05, 0], [0.1, 0], [0.1, 0]])
    assert_allclose(q[[200, 370, -1], 0], [0.05, 0.1, 0.1], atol=1e-9)


def test_one_point_at_time_zero():
    q, _, _ = add(holding([0.3, 0.2]), [0], [[0.3, 0.2]], now=7.0)
    assert_allclose(q - [0.3, 0.2], 0, atol=1e-12)


@pytest.mark.parametrize("time", [0, 0.001, 0.1])
def test_a_first_point_out_of_reach_is_approached_gently(time):
    q, v, a = add(holding(), [time], [[1.5, -1]])
    assert_allclose(q[-1], [1.5, -1])
    assert (np.abs(v) < SCARA.velocity_limit / 3.9).all()
    assert (np.abs(a) < SCARA.acceleration_limit / 3.9).all()


@pytest.mark.parametrize("with_velocities", [False, True])
def test_waypoints_without_derivatives_get_a_smooth_spline(with_velocities):
    times = np.arange(1, 21) / 10
    phase = np.pi * times[:, None] / 2 * np.ones(2)
    velocities = np.pi / 4 * np.sin(phase) if with_velocities else None
    q, _, a = add(holding(), times, (1 - np.cos(phase)) / 2, velocities)
    assert_allclose(q[:2000, 0], (1 - np.cos(np.pi * np.arange(2000) * DT / 2)) / 2, atol=5e-4)
    assert np.abs(a).max() < 1.5 * np.pi**2 / 8
    assert np.abs(np.diff(a, axis=0)).max() < 0.2


@pytest.mark.parametrize("spacing", [0.002, 0.01, 0.1])
def test_a_ramp_of_positions_starts_and_ends_within_the_acceleration_limit(spacing):
    times = np.linspace(0, 1, round(1 / spacing) + 1)
    q, _, a = add(holding(), times, np.outer(times, [1.5, 1]))
    assert_allclose(q[[700, -1]], [[1.05, 0.7], [1.5, 1]], atol=1e-6)
    assert (np.abs(a) < 1.3 * SCARA.acceleration_limit).all()


def test_sparse_waypoints_are_not_overshot_and_a_pause_is_still():
    q, _, _ = add(holding(), [0.4, 3, 3.5, 5], [[0.5, 1], [0.5, 1.1], [1, 2.8], [0, 2.8]], seconds=5)
    assert_allclose(q[400:3000, 0], 0.5, atol=1e-12)
    assert q[:, 0].max() < 1 + 1e-9 and np.diff(q[:, 1]).min() > -1e-9


def test_velocities_may_be_given_for_some_points_or_in_place_of_positions():
    _, v, _ = add(holding(), [1, 2], [[0.5, 0], [1, 0]], [[0.9, 0], []])
    assert_allclose(v[1000], [0.9, 0])
    q, _, _ = add(holding([0.2, 0]), [1, 2], [[], []], [[1, 0], [0, 0]])
    assert_allclose(q[-1], [1.2, 0])


def test_a_slow_goal_during_fast_motion_does_not_swing_wide():
    buffer = moving()
    here = buffer.sample(0.5).position
    q, _, _ = add(buffer, [8], [here], now=0.5, seconds=8.1)
    assert np.abs(q - here).max() < 0.3
    assert_allclose(q[-1], here)


def test_joints_are_matched_by_name_and_omitted_ones_hold():
    q, _, _ = add(holding(), [1], [[0.2, 0.1]], names=JOINTS[::-1])
    assert_allclose(q[-1], [0.1, 0.2])
    q, _, _ = add(holding([0.4, 0]), [1], [[0.2]], names=["joint2"])
    assert_allclose(q[:, 0], 0.4)
    assert_allclose(q[-1, 1], 0.2)
    _, v, _ = add(moving(), [2], [[0.2]], names=["joint2"], now=0.5)
    assert np.abs(v[300:, 0]).max() < 1e-9


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ([*JOINTS, "finger"], "unknown joints: 'finger'"),
        (["joint1"] * 2, "joint1 more than once"),
        ([], "no joints"),
    ],
)
def test_bad_joint_lists_are_named(names, words):
    refused(Code.INVALID_JOINTS, words, [1], [[0.1] * len(names)], names=names)


@pytest.mark.parametrize(
    ("times", "positions", "words"),
    [
        ([0, 0, 0], [[0, 0], [0.1, 0], [0.2, 0]], "point 1 differs from point 0"),
        ([0, 2, 1], [[0, 0]] * 3, "point 2 .* earlier"),
        ([-1, 2], [[0, 0]] * 2, "point 0 has the time -1"),
        ([np.nan], [[0, 0]], "point 0 has the time nan"),
        ([1e9], [[0, 0]], "outside 0 to 86400"),
        ([1, 2], [[0, 0], [np.nan, 0]], "point 1 .* not finite"),
        ([1, 2], [[0, 0], [1e300, 0]], "point 1 .* beyond"),
        ([1, 2], [[0, 0], [0]], "point 1 has 1 positions for 2"),
        ([1, 2], [[0, 0], []], "point 1 has no positions"),
        ([1, 2], [[0, 0]], "2 times but 1 rows"),
        ([5], [[0, 90]], "joint2 would leave its range"),
        ([2, 2.1], [[0, 0], [2, 0]], "joint1 would move at .* velocity limit"),
        (np.arange(MAX_POINTS + 1), None, "limit of 100000"),
    ],
)
def test_bad_points_are_named(times, positions, words):
    refused(Code.INVALID_GOAL, words, times, positions)


def test_an_arm_beyond_its_limit_may_move_back():
    q, _, _ = add(holding([3.15, 0]), [1], [[3, 0]])
    assert_allclose(q[-1], [3, 0])


def test_a_continuous_joint_is_shifted_once_by_whole_turns():
    q, _, _ = add(holding([6.38, 0], ENDLESS), [0, 1], [[0.1, 0], [0.6, 0]])
    assert_allclose(q[-1, 0], 0.6 + 2 * np.pi)
    assert q[:, 0].min() > 6.37
    q, _, _ = add(holding([3.1, 0], ENDLESS), [1], [[-3.1, 0]])
    assert_allclose(q[-1, 0], 2 * np.pi - 3.1)


@pytest.mark.parametrize("times", [[0, 2.5], [1.25, 2.5]])
def test_a_deliberate_turn_happens(times):
    q, _, _ = add(holding([-1e-4, 0], ENDLESS), times, np.outer(times, [2 * np.pi / 2.5, 0]))
    assert_allclose(q[-1, 0], 2 * np.pi)


def test_a_limited_joint_is_never_wrapped():
    q, _, _ = add(holding([3, 0]), [2.5], [[-3, 0]])
    assert_allclose(q[-1, 0], -3)


def test_any_sequence_of_trajectories_keeps_the_reference_continuous():
    rng, buffer, now, accepted = np.random.default_rng(0), holding(), 1.0, 0
    for _ in range(150):
        count = rng.integers(1, 6)
        times = np.cumsum(rng.choice([0, 0.02, 0.3, 1.0], count))
        positions = rng.uniform(-1, 1, 2) + np.outer(times, rng.normal(size=2) / 2)
        velocities = rng.normal(size=(count, 2)) if rng.random() < 0.5 else None
        before = buffer.sample(now)
        try:
            buffer.add(now + rng.choice([-0.2, 0, 0.2]), JOINTS, times, positions, velocities, None, now)
        except Refusal:
            continue
        accepted += 1
        assert_allclose(buffer.sample(now)[:2], before[:2], atol=1e-4)
        breaks = buffer.spline.breaks[1:]
        assert_allclose(
            buffer.spline.sample(breaks - 1e-9)[:2], buffer.spline.sample(breaks)[:2], atol=1.1e-3
        )
        now += rng.uniform(0, 1)
    assert accepted > 100
