"""Whatever touches the arm, a learning law must meet it no worse than the feedback that it is built on."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robodyn_control import load_robot
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

ARM = load_robot("arm6")
START = 1.0


def pushed(law, force, rise, seconds, kind):
    events = (START, {"plant.push": force}), (START + seconds, {"plant.push": [0, 0, 0]})
    parameters = {"trajectory.kind": kind, "plant.push_rise": rise, "rate": 500}
    return simulate(Scenario("arm6", law, START + seconds + 0.5, parameters, events))


def travel(run):
    return run.tip_error[run.tip_time > START].max()


@settings(max_examples=4, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**31), st.sampled_from([(0.0, 0.03), (0.0, 0.5), (0.2, 0.5)]), st.booleans())
def test_no_push_moves_composite_much_further_than_pid(seed, rise_and_seconds, moving):
    random = np.random.default_rng(seed)
    direction = random.normal(size=3)
    case = random.uniform(40, 150) * direction / np.linalg.norm(direction), *rise_and_seconds
    pid, composite = (pushed(law, *case, "wander" if moving else "none") for law in ("pid", "composite"))
    assert composite.fault is None
    assert travel(composite) < 1.5 * travel(pid)


@pytest.mark.parametrize("law", ["composite", "mba"])
def test_a_goal_inside_a_wall_presses_little_harder_than_pid(law):
    tip = ARM.dynamics().tip_position
    wall = {"plant.wall_point": tip(ARM.home) - [0.005, 0, 0], "plant.wall_normal": [-1, 0, 0]}

    def depth_and_travel(law):
        run = simulate(Scenario("arm6", law, 2.0, {"trajectory.kind": "none", "rate": 500}, ((START, wall),)))
        depth = [tip(q)[0] - wall["plant.wall_point"][0] for q in run.position[run.time > START + 0.3]]
        return np.array([max(depth), travel(run)])

    assert (depth_and_travel(law) < 1.5 * depth_and_travel("pid")).all()


def test_a_sideways_push_in_motion_leaves_the_payload_as_it_was():
    events = (3.0, {"plant.push": [0, 60, 0]}), (4.0, {"plant.push": [0, 0, 0]})
    run = simulate(Scenario("arm6", "composite", 4.6, {"trajectory.kind": "wander", "rate": 500}, events))
    assert run.learnt["payload"] == pytest.approx(8, rel=0.1)
