"""The figures of a task, on motions whose errors are made by hand."""

import numpy as np
import pytest

from robodyn_control import load_robot
from robodyn_control.trajectories import plan_task
from robodyn_sim.tables import figure_table
from robodyn_sim.task_figures import task_figures

TASK = """
start: [0, 0.2, 0.3, 0, 0.9, 0]
frame: start
repeat: 2
steps: [{line: [0, 0.2, 0], time: 1}, wait: 1, {line: [0, 0, 0], time: 1}, wait: 1]
"""
TIME = np.arange(0, 8, 0.005)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    (path := tmp_path_factory.mktemp("task") / "there_and_back.yaml").write_text(TASK)
    return plan_task(load_robot("arm6"), {"trajectory.task": path})


def test_lateness_is_an_error_in_time_but_not_off_the_path(task):
    late = task_figures(task, TIME, task.tip(np.maximum(TIME - 0.1, 0)), task.tip(TIME))[1]
    assert late.error_mm == pytest.approx(0.1 * 400 / 4, rel=0.01)
    assert late.peak_mm == pytest.approx(0.1 * 1.5 * 200, rel=0.01)
    assert late.path_mm < 1e-3 and late.overshoot_mm < 1e-3
    assert late.speed_pct < 1 and late.cycle_s == 4
    assert late.settled and 0 < late.settling_s < 0.1


def test_an_offset_is_off_the_path_and_never_settles_and_each_repeat_has_its_own(task):
    reference = task.tip(TIME)
    first, second = task_figures(task, TIME, reference + np.outer(TIME < 4, [0, 0, 0.002]), reference)
    assert [first.error_mm, first.peak_mm, first.path_mm] == pytest.approx([2, 2, 2], abs=1e-3)
    assert first.overshoot_mm < 1e-3 and (first.settled, first.settling_s) == (False, 1)
    assert (second.error_mm, second.settling_s, second.settled) == (0, 0, True)
    number, off_path, *_, settling, _, cycle = figure_table([first, second]).splitlines()[1].split()
    assert (number, off_path, settling, cycle) == ("1", "2", ">1", "4")


@pytest.mark.parametrize(("side", "overshoot"), [(1, 3), (-1, 0)])
def test_only_going_too_far_is_overshoot_and_settling_ends_inside_the_band(task, side, overshoot):
    decay = 0.003 * np.exp(-np.maximum(TIME - 1, 0) / 0.2) * (np.abs(TIME - 1.45) < 0.451)
    first = task_figures(task, TIME, task.tip(TIME) + np.outer(decay, [0, side, 0]), task.tip(TIME))[0]
    assert first.overshoot_mm == pytest.approx(overshoot, abs=0.01)
    assert first.settling_s == pytest.approx(0.2 * np.log(3 / 0.5), abs=0.006)


def test_a_ripple_of_the_speed_is_given_in_percent(task):
    """1 mm at 15 rad/s along a line whose steady speed is 300 mm/s."""
    ripple = np.outer(0.001 * np.sin(15 * TIME), [0, 1, 0])
    first = task_figures(task, TIME, task.tip(TIME) + ripple, task.tip(TIME))[0]
    assert first.speed_pct == pytest.approx(100 * 15 / 300, rel=0.05)


@pytest.mark.parametrize("timed", [False, True])
def test_a_corner_that_the_planner_rounds_counts_against_a_perfect_arm(tmp_path, timed):
    way = np.arange(0, 0.10001, 0.0001)
    rows = np.c_[way / 0.1, np.minimum(way, 0.05), np.maximum(way - 0.05, 0), 0 * way]
    header = "t,x,y,z" if timed else "x,y,z"
    np.savetxt(tmp_path / "corner.csv", rows[:, 1 - timed :], delimiter=",", header=header, comments="")
    (tmp_path / "job.yaml").write_text(TASK.split("repeat")[0] + "steps: [path: corner.csv]")
    task = plan_task(load_robot("arm6"), {"trajectory.task": tmp_path / "job.yaml"})
    time = np.arange(0, task.duration, 0.001)
    tip = task.tip(time)
    (figures,) = task_figures(task, time, tip, tip)
    x, y, _ = (tip - tip[0]).T
    assert figures.path_mm == pytest.approx(1e3 * np.minimum(np.abs(y), np.abs(x - 0.05)).max(), rel=0.05)
    assert figures.peak_mm == 0 and figures.path_mm > 0.2
