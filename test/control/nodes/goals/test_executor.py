"""Goals and generated paths, for a mode whose reference an ideal arm follows."""

from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robodyn_control import State, load_robot, make_mode
from robodyn_control.errors import TrajectoryError
from robodyn_control.nodes.common.settings import controller_parameters
from robodyn_control.nodes.goals.executor import Executor
from robodyn_control.nodes.goals.paths import PARAMETERS, PathSender
from robodyn_control.parameters import Parameters
from robodyn_control.trajectories.goal import Goal, Outcome
from robodyn_control.trajectories.waypoints import Code, Refusal

SCARA = load_robot("scara")
JOINTS = SCARA.joint_names
DT = 0.005
COSINE = {"trajectory.kind": "cosine", "trajectory.amplitude": 0.5, "trajectory.frequency": [0.5, 0.25]}
NO_FAULTS = {"damping": 0.01, "limits.state_timeout": 60}
"""So that the goal's verdict is the only one on a blocked joint, or on silence."""
Tolerance = namedtuple("Tolerance", "name position velocity", defaults=[0.0])
CANCELLED = Outcome(Code.SUCCESSFUL, "cancelled")


class Rig:
    """The trajectory node gets a report every 20 ms, and its pieces take until the next report to arrive."""

    def __init__(self, parameters=None, time=100.0):
        declared = *PARAMETERS, *controller_parameters("torque")
        self.values = Parameters(
            declared, 2, {"trajectory.kind": "none", "status_rate": 50}, parameters or {}
        )
        self.mode = make_mode("torque", SCARA, {"law": "pd", "rate": 1 / DT} | NO_FAULTS)
        self.in_flight, self.pieces = [], []
        self.time, self.blocked, self.whole = time, None, False
        self.goals = Executor(self.mode, self.values, clock=lambda: self.time)
        self.paths = PathSender(SCARA, self.values, self.in_flight.append, lambda *_: None, lambda: self.time)
        self.mode.update(State(time, np.zeros(2)))
        self.paths.restart(True)
        self.report()
        self.report()

    def report(self):
        self.paths.update(
            self.time,
            self.mode.buffer.sample(self.time),
            self.mode.trajectory_end,
            "position" if self.whole else "torque",
        )

    def run(self, seconds, reporting=True, deliver=True, states=True):
        """The reference, as (3, N, joints); it must have no step."""
        trace = []
        for _ in range(round(seconds / DT / 4)):
            for _ in range(4):
                trace.append(self.mode.buffer.sample(self.time))
                self.time += DT
                position = self.mode.buffer.sample(self.time).position.copy()
                position[0] = position[0] if self.blocked is None else self.blocked
                if states:
                    self.mode.update(State(self.time, position))
                self.goals.review()
            while self.in_flight:
                if (piece := self.in_flight.pop(0)) is None:
                    self.goals.stop(CANCELLED)
                elif deliver:
                    self.pieces.append(np.ptp(piece.time))
                    self.mode.follow(piece.time[0] or 1e-9, piece.time - piece.time[0], *piece[1:4])
            if reporting:
                self.report()
        q, v, a = np.transpose(trace, (1, 0, 2))
        if states:
            assert_allclose(np.diff(q, axis=0) / DT, (v[1:] + v[:-1]) / 2, atol=0.01)
            assert (np.abs(np.diff(v, axis=0)) / DT < 1.5 * SCARA.acceleration_limit).all()
        return q, v, a

    def send(self, times, positions, names=JOINTS, stamp=0.0, **options):
        outcomes = []
        self.goals.start(Goal(SCARA, self.values, stamp, names, times, positions, **options), outcomes.append)
        self.paths.leave()
        return outcomes

    def change(self, changes):
        self.paths.change(self.values.check(changes))
        self.values.update(changes)


def cosine(samples, start=(0, 0)):
    return start + 0.5 * (1 - np.cos(2 * np.pi * np.outer(DT * np.arange(samples), [0.5, 0.25])))


@pytest.mark.parametrize("time", [0.0, 100.0])
def test_streams_the_path_from_the_first_report(time):
    q, _, _ = Rig(COSINE, time).run(5)
    assert_allclose(q[60:], cosine(1000)[60:], atol=1e-8)


def test_a_lead_delays_a_path():
    rig = Rig(COSINE | {"stream.lead": 0.2})
    q, _, _ = rig.run(1)
    assert not q[:40].any()
    assert_allclose(q[50:], cosine(160)[10:], atol=1e-8)


def test_lost_pieces_are_sent_again():
    rig = Rig(COSINE)
    rig.run(0.1, deliver=False)
    q, _, _ = rig.run(1.5)
    assert_allclose(q[-50:], cosine(320)[-50:], atol=1e-8)


def test_without_the_node_the_arm_stops_smoothly_within_the_horizon():
    rig = Rig(COSINE)
    rig.run(1.2)
    _, v, a = rig.run(2, reporting=False)
    assert v[190].any() and not v[340:].any()
    assert (np.abs(a) <= SCARA.acceleration_limit + 1e-9).all()


def test_a_clock_set_back_aborts_the_goal_and_restarts_the_path_from_the_new_pose():
    rig = Rig(COSINE)
    outcomes = rig.send([5], [[1, 1]])
    rig.run(1)
    for rig.time in DT * np.arange(4):
        rig.mode.update(State(rig.time, np.array([-1, 0.3])))
    rig.goals.review()
    rig.paths.restart(True)
    rig.report()
    rig.report()
    q, _, _ = rig.run(1)
    assert [outcome.code for outcome in outcomes] == [Code.INVALID_GOAL]
    assert_allclose(q[60:], cosine(200, [-1, 0.3])[60:], atol=1e-8)


def test_the_path_changes_live_by_way_of_a_stop():
    rig = Rig(COSINE)
    rig.run(0.5)
    with pytest.raises(TrajectoryError, match="position limit"):
        rig.change({"trajectory.amplitude": 3})
    rig.change({"trajectory.amplitude": 0.1})
    q, _, _ = rig.run(5)
    assert_allclose(np.ptp(q[100:], axis=0), 0.2, atol=1e-3)
    rig.change({"trajectory.kind": "none"})
    assert not rig.run(1)[1][50:].any()


def test_an_impossible_path_is_reported_once():
    rig = Rig()
    rig.values.update(COSINE | {"trajectory.amplitude": 3})
    rig.paths.restart(True)
    with pytest.raises(TrajectoryError, match="position limit"):
        rig.report()
    assert not rig.run(0.2)[0].any()


@pytest.mark.parametrize("leftover", [0, 4e-7, 5e-5])
def test_a_goal_replaces_the_path_and_the_arm_then_holds(leftover):
    rig = Rig(COSINE)
    rig.run(0.5)
    outcomes = rig.send([1.5, 3.01], [[0.5, 1], [0.2, -0.4]], velocities=[[0, 0], [leftover, 0]])
    rig.run(3)
    assert not outcomes
    q, _, _ = rig.run(1)
    assert outcomes == [(Code.SUCCESSFUL, "")]
    assert_allclose(q[5:] - [0.2, -0.4], 0, atol=1e-9)


def test_one_point_at_the_present_pose_succeeds():
    rig = Rig()
    outcomes = rig.send([0], [[0, 0]])
    rig.run(0.1)
    assert outcomes == [(Code.SUCCESSFUL, "")]


def test_stamped_goals_wait_or_catch_up():
    rig = Rig(time=12.0)
    outcomes = rig.send([0, 2], [[0, 0], [1, 1]], stamp=11.5, path_tolerance=[Tolerance("joint1", 0.01)])
    rig.run(1.56)
    assert outcomes == [(Code.SUCCESSFUL, "")]
    outcomes = rig.send([1], [[0, 0]], stamp=rig.time + 2)
    q, _, _ = rig.run(3.1)
    assert_allclose(q[[399, 500, -1], 0], [1, 0.5, 0], atol=1e-6)
    assert outcomes == [(Code.SUCCESSFUL, "")]


@pytest.mark.parametrize(
    ("goal", "code", "words"),
    [
        ({"stamp": 5.0}, Code.OLD_HEADER_TIMESTAMP, "ago"),
        ({"stamp": 1.8e9}, Code.INVALID_GOAL, "use_sim_time"),
        ({"velocities": [[0, 0.5]]}, Code.INVALID_GOAL, "joint2 the velocity 0.5"),
        ({"times": [0, 0], "positions": [[0, 0], [1, 1]]}, Code.INVALID_GOAL, "point 1"),
        ({"times": [0], "positions": [[2, 2]]}, Code.INVALID_GOAL, "more time"),
        ({"times": [], "positions": []}, Code.INVALID_GOAL, "no points"),
        ({"names": ["joint1", "finger"]}, Code.INVALID_JOINTS, "finger"),
        ({"goal_tolerance": [Tolerance("elbow", 1)]}, Code.INVALID_JOINTS, "goal_tolerance .*elbow"),
        ({"path_tolerance": [Tolerance("joint1", np.nan)]}, Code.INVALID_GOAL, "NaN"),
        ({"goal_time_tolerance": -1.0}, Code.INVALID_GOAL, "negative"),
    ],
)
def test_a_refused_goal_leaves_the_running_one_alone(goal, code, words):
    rig = Rig()
    outcomes = rig.send([1], [[1, -1]])
    rig.run(0.2)
    with pytest.raises(Refusal, match=words) as caught:
        rig.send(**{"times": [2], "positions": [[0, 0]]} | goal)
    q, _, _ = rig.run(1)
    assert caught.value.code == code
    assert_allclose(q[[60, -1]], [[0.5, -0.5], [1, -1]], atol=1e-6)
    assert outcomes == [(Code.SUCCESSFUL, "")]


def test_cancel_brakes_and_discards_the_pieces_already_sent():
    rig = Rig()
    outcomes = rig.send([10], [[3, 2]])
    rig.run(3)
    rig.goals.stop(CANCELLED)
    assert outcomes == [CANCELLED]
    _, v, _ = rig.run(2)
    assert v[0].all() and not v[30:].any()


def test_a_newer_goal_aborts_the_older_and_starts_without_a_step():
    rig = Rig()
    first = rig.send([2], [[2, 2]])
    rig.run(1)
    second = rig.send([2], [[0, -1]])
    assert first == [(Code.INVALID_GOAL, "replaced by a newer goal")]
    q, _, _ = rig.run(2.1)
    assert_allclose(q[-1], [0, -1])
    assert second == [(Code.SUCCESSFUL, "")] and len(first) == 1


@pytest.mark.parametrize(
    ("options", "code", "ends"),
    [
        ({"path_tolerance": [Tolerance("joint1", 0.01)]}, Code.PATH_TOLERANCE_VIOLATED, 0.16),
        ({"path_tolerance": [Tolerance("joint1", 0, 0.5)]}, Code.PATH_TOLERANCE_VIOLATED, 0.26),
        (
            {"goal_tolerance": [Tolerance("joint1", 1e-3)], "goal_time_tolerance": 0.8},
            Code.GOAL_TOLERANCE_VIOLATED,
            1.8,
        ),
        ({}, Code.GOAL_TOLERANCE_VIOLATED, 1.5),
    ],
)
def test_a_blocked_joint_aborts_the_goal_and_the_arm_stops_pushing(options, code, ends):
    rig = Rig()
    rig.blocked = 0.0
    outcomes = rig.send([1], [[0.5, 0.5]], **options)
    rig.run(ends - 0.04)
    assert not outcomes
    rig.run(0.12)
    assert [outcome.code for outcome in outcomes] == [code] and "joint1" in outcomes[0].message
    q, v, _ = rig.run(1.2)
    assert q[-1, 0] == pytest.approx(0, abs=2e-3) and not v[-40:].any()


def test_a_negative_tolerance_erases_the_default():
    rig = Rig({"goal.path_tolerance": 0.01})
    rig.blocked = 0.0
    erased = [Tolerance("joint1", -1)]
    outcomes = rig.send([1], [[0.5, 0.5]], path_tolerance=erased, goal_tolerance=erased)
    rig.run(1.1)
    assert outcomes == [(Code.SUCCESSFUL, "")]


def test_a_goal_ends_when_the_controller_falls_silent_or_stops():
    rig = Rig()
    outcomes = rig.send([10], [[1, 1]])
    rig.run(5.1, states=False)
    assert "no new state" in outcomes[0].message
    with pytest.raises(Refusal, match="no new state"):
        rig.send([1], [[0, 0]])
    rig.run(0.1)
    outcomes = rig.send([10], [[1, 1]])
    rig.mode.release()
    rig.goals.review()
    assert outcomes == [(Code.INVALID_GOAL, "the controller is not active")]
    with pytest.raises(Refusal, match="not active"):
        rig.send([1], [[0, 0]])


@pytest.mark.parametrize("whole", [False, True])
def test_a_task_is_followed_and_can_go_out_a_repeat_at_a_time(whole, tmp_path):
    steps = "[{move: [0.5, 0.2], time: 1}, {move: [0.1, 0], time: 1.5}]"
    (tmp_path / "job.yaml").write_text(f"start: [0.1, 0]\nrepeat: 3\nsteps: {steps}")
    task = {"trajectory.kind": "task", "trajectory.task": tmp_path / "job.yaml"}
    rig = Rig()
    rig.whole, pieces = whole, rig.pieces
    rig.change(task)
    positions = rig.run(9)[0]
    assert np.count_nonzero(np.diff((positions[:, 0] > 0.499).astype(int)) > 0) == 3
    assert_allclose(positions[-1], [0.1, 0], atol=1e-9)
    assert pieces[1:] == pytest.approx([2.5] * 3) if whole else max(pieces) < 1.6
