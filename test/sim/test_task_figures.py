"""The figures of a task, on motions whose errors are made by hand."""

import numpy as np
import pytest

from robodyn_control import load_robot
from robodyn_control.trajectories import plan_task
from robodyn_sim.task_figures import figure_table, task_figures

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
    assert late.settled and 0 < late.settling_s < 0.1


def test_an_offset_is_off_the_path_and_never_settles_and_each_repeat_has_its_own(task):
    reference = task.tip(TIME)
    first, second = task_figures(task, TIME, reference + np.outer(TIME < 4, [0, 0, 0.002]), reference)
    assert [first.error_mm, first.peak_mm, first.path_mm] == pytest.approx([2, 2, 2], abs=1e-3)
    assert first.overshoot_mm < 1e-3 and (first.settled, first.settling_s) == (False, 1)
    assert (second.error_mm, second.settling_s, second.settled) == (0, 0, True)
    assert figure_table([first, second]).splitlines()[1].split()[-1] == ">1"


@pytest.mark.parametrize(("side", "overshoot"), [(1, 3), (-1, 0)])
def test_only_going_too_far_is_overshoot_and_settling_ends_inside_the_band(task, side, overshoot):
    decay = 0.003 * np.exp(-np.maximum(TIME - 1, 0) / 0.2) * (np.abs(TIME - 1.45) < 0.451)
    first = task_figures(task, TIME, task.tip(TIME) + np.outer(decay, [0, side, 0]), task.tip(TIME))[0]
    assert first.overshoot_mm == pytest.approx(overshoot, abs=0.01)
    assert first.settling_s == pytest.approx(0.2 * np.log(3 / 0.5), abs=0.006)
