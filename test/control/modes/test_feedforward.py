"""The windows of feed-forward mode. test/launch_files sends them to the real stock controller."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robodyn_control import State, load_robot, make_mode
from robodyn_control.errors import ModelError, ParameterError, TrajectoryError
from robodyn_control.models import Model
from robodyn_control.modes.points import HORIZON
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.spline import Spline

ARM = load_robot("arm6")
TARGET = ARM.home + 0.8
TICK = 0.02


class Described(Model):
    """The description's torque, and a constant."""

    def __init__(self, offset=0.0, names=ARM.joint_names):
        super().__init__(names)
        self.body, self.offset = ARM.dynamics(), offset

    def _predict(self, q, v, a):
        return np.array([self.body.torque(*point) for point in zip(q, v, a, strict=True)]) + self.offset

    to_arrays = dict
    _arrays = _restore = None


class Follower:
    """Follows the newest window, which reaches it two ticks after it was made."""

    def __init__(self, **parameters):
        self.mode = make_mode(
            "feedforward", ARM, {"law": "feedforward", "delay": 0.0, "rate": 10000} | parameters
        )
        self.time, self.error, self.windows = 50.0, np.zeros(6), []
        self.first = True
        self.spline, self.effort = Spline.constant(ARM.home), lambda time: np.zeros(6)
        self.run(1)

    def run(self, seconds, connected=True):
        """Positions, velocities, accelerations and efforts. A change of window must cause no step."""
        rows = []
        for _ in range(round(seconds / TICK)):
            self.time += TICK
            if self.windows and self.windows[0][0] <= self.time:
                before = [*self.spline.at(self.time)[:2], self.effort(self.time)]
                self.take(self.windows.pop(0)[1])
                first, self.first = self.first, False
                if not first:
                    assert_allclose(
                        [*self.spline.at(self.time)[:2], self.effort(self.time)], before, atol=2e-3
                    )
            q, v, a = self.spline.at(self.time)
            rows.append([q, v, a, self.effort(self.time)])
            if connected and (window := self.mode.update(State(self.time, q + self.error, v, None, q))):
                self.windows.append((self.time + 1.5 * TICK, window))
        return np.transpose(rows, (1, 0, 2))

    def take(self, points):
        assert points.time[0] < self.time and not points.velocity[-1].any()
        times, torque = points.time, points.effort
        self.spline = Spline.through(times, Setpoint(*points[1:4]))
        self.effort = lambda time: np.array([np.interp(time, times, column) for column in torque.T])

    def move(self, seconds=2.0):
        self.mode.follow(0.0, [seconds], [TARGET])


def needed(q, v, a, gravity=True):
    return np.array([ARM.dynamics(gravity).torque(*point) for point in zip(q, v, a, strict=True)])


@pytest.mark.parametrize("compensated", [False, True])
def test_each_point_carries_the_models_torque_with_gravity_counted_once(compensated):
    follower = Follower(gravity_compensated=compensated)
    follower.mode.update_model(Described(), "feedforward")
    follower.move()
    q, v, a, effort = follower.run(2.4)
    assert_allclose(q[-1], TARGET)
    assert np.abs(needed(q, v, a, gravity=False)).max() > 5
    assert_allclose(effort, needed(q, v, a, gravity=not compensated), atol=0.1)


def test_with_no_model_the_effort_is_gravity_and_under_pid_it_is_nothing():
    follower = Follower()
    assert_allclose(follower.run(TICK)[3, 0], ARM.dynamics().gravity(ARM.home), atol=1e-9)
    follower.mode.set_parameters({"law": "pid"})
    assert not follower.run(1)[3, -1].any()


def test_a_new_model_fades_in_within_the_rate_limit_and_the_clamp():
    follower = Follower(gravity_compensated=True, **{"limits.torque_rate": 4.0, "limits.effort": 5.0})
    model = Described(100.0)
    model.includes_gravity = False
    follower.mode.update_model(model, "feedforward")
    effort = follower.run(4)[3, :, 0]
    assert np.diff(effort).max() == pytest.approx(4 * TICK)
    assert effort[-1] == pytest.approx(4.0), "feedforward.torque_limit is 80% of the clamp"


def test_bad_models_are_refused():
    follower = Follower()
    with pytest.raises(ModelError, match="joints"):
        follower.mode.update_model(Described(names=list("abcdef")), "feedforward")
    with pytest.raises(ParameterError, match="pid, mlp, feedforward, composite"):
        follower.mode.set_parameters({"law": "mba"})
    with pytest.raises(ModelError, match=r"absent\.npz"):
        follower.mode.set_parameters({"feedforward.model": "absent.npz"})
    with pytest.raises(ModelError, match="not finite"):
        follower.mode.update_model(Described(np.nan), "feedforward")
    assert np.isfinite(follower.run(1)).all()


def test_the_last_window_stops_the_arm_if_no_other_comes():
    follower = Follower()
    follower.move(6)
    follower.run(2)
    _, v, a, _ = follower.run(HORIZON + 0.3, connected=False)
    assert v[20].all() and not v[-1].any()
    assert (np.abs(a) <= ARM.acceleration_limit).all()


@pytest.mark.parametrize(("limit", "value"), [("velocity", 0.3), ("tracking_error", 0.05)])
def test_a_passed_limit_brakes_and_latches_until_reset(limit, value):
    follower = Follower(**{f"limits.{limit}": value})
    if limit == "velocity":
        follower.move()
    else:
        follower.error[1] = -0.06
    q, v, _, _ = follower.run(1.2)
    assert follower.mode.fault.kind == f"{limit}_limit" and not v[-5:].any()
    assert q[-1, 1] == pytest.approx(-0.06) if limit == "tracking_error" else q[-1, 1] < 0.2
    with pytest.raises(TrajectoryError, match=limit.replace("_", " ")):
        follower.move()
    follower.error[:], epoch = 0, follower.mode.epoch
    follower.mode.reset()
    follower.move(6)
    assert follower.run(0.5)[1, -1].all() and follower.mode.epoch != epoch


def first_points(mode, time, position, reference):
    """A surprising state is believed once the next ones agree."""
    answers = [mode.update(State(time + TICK * k, position, reference=reference)) for k in range(3)]
    return next(points for points in answers if points)


@pytest.mark.parametrize("moving", [0.0, 0.5])
@pytest.mark.parametrize("pauses", [(0.4, 0.0), (0.0, 0.4), (0.6, 0.9)])
def test_a_goal_that_finds_the_node_late_causes_no_step(moving, pauses):
    follower = Follower()
    follower.move()
    follower.run(moving + TICK, connected=bool(moving))
    follower.run(pauses[0] + TICK, connected=False)
    follower.mode.follow(0.0, [2.0], [ARM.home - 0.3])
    follower.run(pauses[1] + TICK, connected=False)
    assert_allclose(follower.run(4)[0, -1], ARM.home - 0.3, atol=1e-9)
    assert not follower.mode.fault


def test_points_that_run_out_are_blamed_on_the_node_and_the_arm_stays_where_it_stopped():
    follower = Follower()
    follower.move(6)
    follower.run(2)
    first = follower.time + TICK
    rest = follower.run(HORIZON + 1, connected=False)[0, -1]
    old = follower.spline.at(first).position
    follower.mode.update(State(first, old, reference=old, backlog=HORIZON + 1, superseded=True))
    assert_allclose(follower.run(1)[0] - rest, 0, atol=1e-9)
    assert follower.mode.fault.kind == "late" and "this node was late" in follower.mode.fault.message


def test_it_does_not_fight_another_sender():
    mode = Follower().mode
    points = first_points(mode, mode.time + TICK, ARM.home, TARGET)
    assert mode.fault.kind == "reference"
    assert_allclose(points.position - TARGET, 0)


def test_a_long_silence_latches_and_keeps_the_arm_supported():
    mode = Follower().mode
    points = first_points(mode, mode.time + 3, TARGET, TARGET)
    assert mode.fault.kind == "state_timeout"
    assert_allclose(points.effort - ARM.dynamics().gravity(TARGET), 0, atol=1e-9)


def test_after_the_clock_is_set_back_the_arm_is_held_where_it_is():
    mode = Follower().mode
    epoch, points = mode.epoch, first_points(mode, 3.0, TARGET, TARGET)
    assert mode.fault is None and mode.epoch != epoch
    assert_allclose(points.position - TARGET, 0)
