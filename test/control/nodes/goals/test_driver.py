"""Goals for drivers that behave as the real ones' sources say, on a servo that lags and sags."""

from bisect import insort
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicHermiteSpline

from robodyn_control import State, load_robot, make_mode
from robodyn_control.errors import TrajectoryError
from robodyn_control.modes import Points
from robodyn_control.nodes.common.settings import controller_parameters
from robodyn_control.nodes.goals.driver import Driver, thinned
from robodyn_control.nodes.goals.executor import Executor
from robodyn_control.parameters import Parameters
from robodyn_control.trajectories.goal import Goal, Outcome
from robodyn_control.trajectories.waypoints import Code, Refusal, read_waypoints

ROBOT = load_robot("scara")
NAMES = ROBOT.joint_names
PERIOD, LAG, LATENCY = 0.01, 0.08, 0.03
Tolerance = namedtuple("Tolerance", "name position velocity", defaults=[0.0])
CANCELLED = Outcome(Code.SUCCESSFUL, "cancelled")
Sent = namedtuple("Sent", "joint_names stamp points path_tolerance")


class Rig:
    """A joint_trajectory_controller; ``late_start`` as after 6.9, which starts a past stamp on arrival."""

    answers, reports_reference, abilities, late_start, sag = True, True, (), False, 0.03
    latency, hold_up = LATENCY, 0.0
    """Of the way to the driver, and of the node before it sends."""

    def __init__(self, state=None, **parameters):
        self.mode = make_mode("position", ROBOT, {"rate": 1 / PERIOD, "position.handover": 0.08})
        self.mode.restore(state or {})
        self.time, self.speed, self.blocked, self.silent, self.refusal = 100.0, 1.0, False, False, None
        self.values = Parameters(controller_parameters("position"), 2, dict(self.abilities), parameters)
        driver = Driver(self.mode, self.values, self, self.reports_reference, lambda: self.time)
        self.executor = Executor(self.mode, self.values, driver, lambda: self.time)
        self.command, self.position = ROBOT.home.copy(), ROBOT.home - self.sag
        self.curve = self.number = None
        self.mail, self.goals, self.commands, self.cancels = [], [], [], 0
        self.run(0.5)

    def obstacle(self):
        return ""

    def send(self, number, *fields):
        def leave():
            if (wait := self.driver.clearance(number)) is not None:
                self.goals.append(goal := Sent(*fields))
                self.post(wait + self.latency, lambda: self.receive(number, goal))

        self.post(self.hold_up, leave)
        self.hold_up = 0.0

    def post(self, seconds, delivery):
        if seconds:
            insort(self.mail, (self.time + seconds, delivery), key=lambda letter: letter[0])
        else:
            delivery()

    def request(self, *fields, **tolerances):
        """The goal's outcomes."""
        outcomes = []
        self.executor.start(Goal(ROBOT, self.values, 0.0, *fields, **tolerances), outcomes.append)
        return outcomes

    def cancel(self):
        self.cancels += 1
        self.post(self.latency, self.halt)

    def halt(self, failure=None):
        if self.curve:
            self.curve, self.command = None, self.position.copy()
            self.driver.ended(self.number, failure or Outcome(0, "cancelled"))

    def receive(self, number, goal):
        if self.refusal:
            return self.driver.ended(number, self.refusal)
        stamp, (times, q, v, *_), columns = (
            goal.stamp,
            goal.points,
            [goal.joint_names.index(name) for name in NAMES],
        )
        assert not v[-1].any() and (np.diff(times) > 0).all()
        self.clock = self.time - (max(stamp, self.time) if self.late_start or not stamp else stamp)
        assert times[0] <= self.clock, "a first point in the future is approached from the measured pose"
        self.curve, self.number = CubicHermiteSpline(times, q[:, columns], v[:, columns]), number
        return self.driver.accepted(number)

    def run(self, seconds):
        for _ in range(round(seconds / PERIOD)):
            self.time += PERIOD
            if self.curve:
                self.clock += self.speed * PERIOD
            while self.mail and self.mail[0][0] <= self.time + 1e-9:
                self.mail.pop(0)[1]()
            if self.curve:
                self.command = self.curve(min(self.clock, self.curve.x[-1]))
                if self.clock >= self.curve.x[-1]:
                    self.curve = None
                    self.driver.ended(self.number, None)
            self.commands.append(self.command)
            state = State(
                self.time, self.position, reference=self.command if self.reports_reference else None
            )
            if not self.silent and (points := self.mode.update(self.driver.completed(state))):
                self.driver.forward(points)
            self.executor.review()
            self.mode.learn()
            if not self.blocked:
                self.position = self.position + PERIOD / LAG * (self.command - self.sag - self.position)

    def start(self, offset, seconds=2.0, names=NAMES, **tolerances):
        """A goal as MoveIt writes it: from the measured pose, with no stamp. Returns its outcomes."""
        times, columns = np.linspace(0, seconds, 21), [NAMES.index(name) for name in names]
        self.target, phase = ROBOT.home + offset, np.pi * times[:, None] / seconds
        q = self.position + (self.target - self.position) * (1 - np.cos(phase)) / 2
        v = (self.target - self.position) * np.sin(phase) * np.pi / seconds / 2
        return self.request(names, times, q[:, columns], v[:, columns], **tolerances)

    def finish(self, outcomes, patience=10.0):
        began = self.time
        while not outcomes and self.time < began + patience:
            self.run(PERIOD)
        (outcome,) = outcomes
        return outcome

    def roughness(self):
        """The largest second difference of the command, in rad: a step shows at its own size."""
        return np.abs(np.diff(self.commands, 2, axis=0)).max()


class NewestRig(Rig):
    late_start = True


class BlendingRig(NewestRig):
    """As after 6.9 by default: a goal that is stamped ahead is approached from the measured pose."""

    abilities, latency = (("driver.blends", True),), 0.0

    def receive(self, number, goal):
        assert goal.stamp <= self.time + 1e-9
        return super().receive(number, goal)


class OwnClockRig(Rig):
    """As a UR's scaled controller before 3.3, for which a stamp lies seconds ahead after slow motion."""

    abilities = (("driver.stamps", False),)

    def receive(self, number, goal):
        assert not goal.stamp and not self.curve
        assert_allclose(goal.points.position[0], self.command, atol=1e-6)
        return super().receive(number, goal)


class StrictRig(Rig):
    """As MotoROS2: no reference, no second goal, few points, and a start at the present command."""

    reports_reference, sag = False, 0.0

    def receive(self, number, goal):
        start = goal.points.position[0][[goal.joint_names.index(name) for name in NAMES]]
        assert not goal.stamp and 2 <= len(goal.points.time) <= 200
        assert not goal.points.acceleration[-1].any()
        if self.curve or np.abs(start - self.command).max() > 5e-4:
            return self.driver.ended(number, Outcome(-500103, "already moving, or not at the start"))
        return super().receive(number, goal)


@pytest.fixture(scope="module")
def learnt():
    rig = Rig(**{"excite.duration": 14})
    assert rig.executor.excite() == 14
    rig.run(16)
    assert rig.mode.status().learnt["correcting"]
    return rig.mode.state()


def test_a_goal_is_corrected_and_ends_within_moveits_time(learnt):
    rig, tight = Rig(learnt), [Tolerance(name, 0.01) for name in NAMES]
    for offset in (0.3, -0.1):
        began = rig.time
        outcome = rig.finish(rig.start(offset, 1.0, path_tolerance=tight, goal_tolerance=tight))
        assert outcome == (Code.SUCCESSFUL, "") and rig.time - began < 1.1 * 1.0 + 0.5
        rig.run(0.4)
        assert_allclose(rig.position, rig.target, atol=3e-3)
    assert rig.roughness() < 2e-3
    for goal in rig.goals:
        assert goal.stamp == 0 and goal.points.time[0] == 0
        assert (goal.path_tolerance > 0.01 + rig.sag).all(), "the driver measures against the corrected path"


@pytest.mark.parametrize("kind", [Rig, NewestRig, BlendingRig])
def test_preemption_and_cancel_have_no_step_and_keep_the_offset(learnt, kind):
    rig = kind(learnt)
    first = rig.start(0.4)
    rig.run(1.0)
    second = rig.request(NAMES, [2.0], [ROBOT.home - 0.3])
    assert first == [(Code.INVALID_GOAL, "replaced by a newer goal")]
    rig.run(1.3)
    rig.executor.stop(CANCELLED)
    assert second == [CANCELLED]
    rig.run(1.5)
    # A stamp of 0 would set the command back by its speed of 0.3 to 0.8 rad/s, times the latency.
    assert rig.roughness() < 0.1 * 0.3 * LATENCY + 1e-3 and not rig.cancels
    assert_allclose(rig.position, rig.mode.status().reference.position, atol=3e-3)
    assert (np.abs(rig.position - (ROBOT.home - 0.3)) > 0.05).all()


@pytest.mark.parametrize("hold_up", [0.06, 0.32, 0.7])
@pytest.mark.parametrize("first_late", [0.0, 0.3])
@pytest.mark.parametrize("cancel", [False, True])
def test_a_goal_that_a_busy_node_sends_late_makes_no_step(learnt, hold_up, first_late, cancel):
    rig = Rig(learnt)
    rig.latency, rig.hold_up = PERIOD, first_late
    rig.start(0.6, 3.0)
    rig.run(1.3)
    rig.hold_up = hold_up
    if cancel:
        rig.executor.stop(CANCELLED)
    else:
        assert rig.finish(rig.request(NAMES, [2.0], [ROBOT.home - 0.3])) == (Code.SUCCESSFUL, "")
    rig.run(2.5)
    assert rig.roughness() < 2e-3 and not rig.cancels
    assert_allclose(rig.position, rig.mode.status().reference.position, atol=3e-3)


@pytest.mark.parametrize(("hold_up", "pause"), [(0.5, 0.4), (0.5, 0.51), (1.5, 1.2), (0.9, 0.91)])
def test_a_goal_that_follows_one_which_is_still_on_its_way_makes_no_step(learnt, hold_up, pause):
    rig = Rig(learnt)
    rig.latency, rig.hold_up = PERIOD, hold_up
    rig.start(0.2, 0.8)
    rig.run(PERIOD)
    rig.silent = True  # A node that is held up gets no states either.
    rig.run(pause)
    rig.silent = False
    assert rig.finish(rig.request(NAMES, [2.0], [ROBOT.home - 0.3])) == (Code.SUCCESSFUL, "")
    assert rig.roughness() < 2e-3


@pytest.mark.parametrize("latency", [0.1, 0.3, 0.6, 1.0])
@pytest.mark.parametrize("seconds", [0.8, 2.0])
def test_a_driver_that_starts_late_has_not_left_the_goal(learnt, latency, seconds):
    rig = Rig(learnt)
    rig.latency = latency
    for offset in (0.6, -0.2):
        assert rig.finish(rig.start(offset, seconds)) == (Code.SUCCESSFUL, "")
        rig.run(0.5)
        assert_allclose(rig.position, rig.target, atol=5e-3)


def test_the_drivers_verdict_is_passed_on_and_the_next_goal_runs():
    rig, verdict = Rig(), Outcome(-500301, "alarm")
    outcomes = rig.start(0.4)
    rig.run(1.0)
    rig.halt(verdict)
    rig.executor.review()
    assert outcomes == [verdict]
    rig.run(1.0)
    assert len(rig.goals) == 1
    assert rig.finish(rig.start(0.1)).code == Code.SUCCESSFUL


def test_a_rejected_goal_also_stops_the_one_before_it():
    rig = Rig()
    rig.start(0.4)
    rig.run(0.8)
    rig.refusal = Outcome(Code.INVALID_GOAL, "rejected")
    assert rig.finish(rig.start(0.2)) == rig.refusal
    rig.run(0.1)
    assert rig.curve is None


def test_a_bad_goal_leaves_the_running_one_alone():
    rig = Rig()
    outcomes = rig.start(0.3)
    rig.run(0.5)
    with pytest.raises(Refusal, match="unknown joints"):
        rig.request(["elbow"], [1.0], [[0.0]])
    with pytest.raises(TrajectoryError, match="a goal is running"):
        rig.executor.add(0.0, read_waypoints(ROBOT, NAMES, [1.0], [ROBOT.home]))
    assert rig.finish(outcomes).code == Code.SUCCESSFUL and len(rig.goals) == 1


def test_the_driver_gets_all_joints_in_the_order_of_the_last_whole_goal():
    rig = Rig()
    for names, offset in ((NAMES[::-1], [0.2, -0.1]), (NAMES[:1], [0.0, -0.1])):
        assert rig.finish(rig.start(np.array(offset), 1.0, names)).code == Code.SUCCESSFUL
        assert rig.goals[-1].joint_names == NAMES[::-1]
        assert_allclose(rig.goals[-1].points.position[-1], rig.target[::-1], atol=1e-9)


def test_a_slowed_and_paused_goal_has_no_timeout():
    rig = Rig()
    outcomes = rig.start(0.4, path_tolerance=[Tolerance(name, 0.1) for name in NAMES])
    for rig.speed, seconds in ((0.4, 2.0), (0.0, 7.0), (0.4, 2.0)):
        rig.run(seconds)
        assert not outcomes
    assert rig.finish(outcomes) == (Code.SUCCESSFUL, "")
    assert_allclose(rig.command, rig.target, atol=5e-3)


@pytest.mark.parametrize("pause", [0.0, 0.3, 3.0])
def test_a_goal_after_a_slowed_one_starts_at_once_and_with_no_step(pause):
    rig = Rig()
    rig.speed = 0.5
    for offset in (0.3, -0.2, 0.1):
        began = rig.time
        assert rig.finish(rig.start(offset)) == (Code.SUCCESSFUL, "")
        assert rig.time - began < 2.0 / rig.speed + 0.7
        rig.run(pause)
    assert rig.roughness() < 2e-3


def test_a_blocked_arm_fails_the_users_tolerance_and_stops_pushing():
    rig = Rig()
    outcomes = rig.start(0.5, path_tolerance=[Tolerance(NAMES[0], 0.12)])
    rig.run(0.7)
    rig.blocked = True
    assert rig.finish(outcomes).code == Code.PATH_TOLERANCE_VIOLATED
    rig.run(1.5)
    assert_allclose(rig.command, rig.position, atol=0.01)


def test_silence_ends_a_goal_but_is_no_fault_at_rest():
    rig = Rig()
    rig.silent = True
    rig.run(6.0)
    with pytest.raises(Refusal, match="no new state"):
        rig.start(0.1)
    rig.command = rig.command + 0.6
    rig.position, rig.silent = rig.position + 0.6, False
    rig.run(0.2)
    outcomes = rig.start(0.3)
    rig.run(0.5)
    assert_allclose(rig.goals[0].points.position[0], ROBOT.home + 0.6)
    rig.silent = True
    assert "no new state" in rig.finish(outcomes).message and rig.cancels == 1


def test_a_driver_that_takes_no_second_goal_is_stopped_first():
    rig = StrictRig(**{"driver.max_points": 200})
    assert rig.finish(rig.start(0.3, 5.0)) == (Code.SUCCESSFUL, "") and rig.curve is None
    first = rig.start(-0.3)
    rig.run(1.0)
    second = rig.request(NAMES, [1.5], [ROBOT.home + 0.2])
    assert rig.finish(second) == (Code.SUCCESSFUL, "") and "replaced" in first[0].message
    rig.start(-0.3)
    rig.run(PERIOD)
    rig.executor.stop(CANCELLED)  # Before the driver has accepted.
    rig.run(1.0)
    assert_allclose(rig.position, ROBOT.home + 0.2, atol=0.01)


def test_a_driver_that_misreads_stamps_gets_none(learnt):
    rig = OwnClockRig(learnt)
    assert rig.finish(rig.start(0.3)) == (Code.SUCCESSFUL, "")
    rig.start(-0.3)
    rig.run(1.0)
    second = rig.request(NAMES, [1.5], [ROBOT.home + 0.2])
    assert rig.finish(second) == (Code.SUCCESSFUL, "") and rig.cancels == 1
    assert_allclose(rig.position, ROBOT.home + 0.2, atol=0.01)


def test_a_goal_that_the_driver_seems_to_have_left_does_not_run_on():
    rig = Rig()
    outcomes = rig.start(0.5, 4.0)
    rig.run(1.0)
    rig.curve.c[-1] += [0.2, -0.2]
    assert "left the goal" in rig.finish(outcomes).message
    rig.run(0.2)
    assert rig.curve is None


def test_a_driver_with_no_reference_may_be_jogged_or_slow():
    rig = StrictRig(**{"driver.max_points": 200})
    for _ in range(150):
        rig.command = rig.command + 0.008
        rig.run(PERIOD)
    rig.speed, outcomes = 0.7, rig.start(0.8)
    assert rig.finish(outcomes) == (Code.SUCCESSFUL, "") and not rig.mode.fault


@pytest.mark.parametrize(("limits", "count", "spacing"), [((200, 0.0), 200, 0.01), ((0, 0.025), 1001, 0.025)])
def test_thinned_points_keep_the_curve_and_its_ends(limits, count, spacing):
    time = np.arange(1001)[:, None] / 100
    ripple = 2e-4 * np.sin(2 * np.pi * 25 * time) * np.sin(np.pi * time / 10) ** 2
    position = 1 - np.cos(np.pi * time / 5) + ripple
    velocity = np.gradient(position, 0.01, axis=0)
    velocity[[0, -1]] = 0
    few = thinned(Points(time[:, 0], position, velocity, 0 * position), *limits)
    assert len(few.time) <= count and np.diff(few.time).min() >= spacing and not few.velocity[-1].any()
    assert_allclose(few.position[[0, -1]], position[[0, -1]])
    assert_allclose(CubicHermiteSpline(few.time, *few[1:3])(time[:, 0]), position, atol=5e-4)
