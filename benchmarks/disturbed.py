"""The tables of ``run.py`` on pushes and walls. docs/results.md says what each one shows."""

from itertools import pairwise

import numpy as np
from cases import FRICTION, WANDER, Table, by_case, errors, links_mass, roomy_pose, task

from robodyn_control import load_robot
from robodyn_control.trajectories import make_trajectory
from robodyn_sim.plant import default_parameters, random_parameters
from robodyn_sim.scenario import Scenario

BEGIN, END = 2.5, 3.5
"""Of a touch, in s."""
PUSHES = (("none", 0.2, 1.0, 0.3), ("none", 0.2, 1.0, 0.8), ("wander", 0.2, 1.0, 0.4), ("none", 0, 0.03, 1.0))
"""The path, the seconds for which the force rises and lasts, and its share of what the motors can hold."""
WALL_STIFFNESS = 1e5
MODES = ("torque", "feedforward")


def touched_poses(robot, path):
    return make_trajectory(robot, path, robot.home).sample(np.linspace(BEGIN, END, 50)).position


def push(robot, path, direction, rise, seconds, share):
    """A ``share`` of the force that the motors can just hold beside the arm. It is let go at once."""
    body, most = robot.dynamics(), np.inf
    for q in touched_poses(robot, path):
        jacobian = body.tip_jacobian(q)
        spare = robot.effort_limit - np.abs(body.gravity(q))
        most = min(most, (spare / (np.abs(direction @ jacobian) + 1e-9)).min())
    # The bearings take what lies along every axis, however large, so only the rest counts.
    force = share * most * np.linalg.pinv(jacobian.T) @ (direction @ jacobian)
    begun, ended = ({"plant.push": f, "plant.push_rise": s} for f, s in ((force, rise), (0 * force, 0)))
    return (BEGIN, begun), (BEGIN + seconds, ended)


def wall(robot, path, depth):
    """One that the tip's path enters by ``depth``. A resting tip meets it sideways."""
    tips = np.array([robot.dynamics().tip_position(q) for q in touched_poses(robot, path)])
    furthest = tips[np.linalg.norm(tips - tips[0], axis=1).argmax()]
    inward = furthest - tips[0] + [0, 1e-9, 0]
    inward /= np.linalg.norm(inward)
    placed = {"plant.wall_point": furthest - depth * inward, "plant.wall_normal": -inward}
    return (BEGIN, placed), (END, {"plant.wall_normal": [0, 0, 0]})


def wall_force(run):
    """In N, at ``tip_time``. A wall that appears around the tip gets 0.1 s."""
    (at, placed), until = run.changes[0], run.changes[1][0] if run.changes[1:] else np.inf
    if "plant.wall_point" not in placed:
        return np.array([np.nan])
    tips = run.tips(run.position)[(run.tip_time > at + 0.1) & (run.tip_time < until)]
    return WALL_STIFFNESS * np.maximum((placed["plant.wall_point"] - tips) @ placed["plant.wall_normal"], 0)


def touches(arm):
    robot, random, cases = load_robot(arm), np.random.default_rng(0), []
    for kind, *how in PUSHES:
        cases.append((path := {"trajectory.kind": kind}, push(robot, path, random.normal(size=3), *how)))
    cases += [(path, wall(robot, path, 0.005)) for path in ({"trajectory.kind": "none"}, WANDER)]
    return {f"{k}": Scenario(arm, None, END + 0.7, *case) for k, case in enumerate(cases)}


def travel_and_force(run):
    """A force that the bearings take moves no arm at all, so a micron is added."""
    return [errors(run, BEGIN).max() + 1e-3, wall_force(run).max()]


def worst_touch(found):
    def worst(law, baseline, figure):
        return np.nanmax(
            [each[law].figures[figure] / each[baseline].figures[figure] for each in found.values()]
        )

    laws = [law for law in next(iter(found.values())) if law not in ("pd", "pid")]
    yield {
        f"`{k}`": f"{worst(k, 'pd' if k == 'mba' else 'pid', 0):.2f}, {worst(k, 'pid', 1):.2f}" for k in laws
    }


def random_plants(arm):
    robot, cases = load_robot(arm), {}
    for seed in range(33):
        random, path = np.random.default_rng([seed, 1]), WANDER | {"trajectory.seed": seed}
        how = random.choice([0.0, 0.2]), random.choice([0.05, END - BEGIN]), random.uniform(0.05, 0.3)
        events = push(robot, path, random.normal(size=3), *how)
        events = events if seed % 3 else wall(robot, path, random.uniform(0.002, 0.01))
        cases[f"Seed {seed}"] = Scenario(arm, None, 8, random_parameters(robot, seed) | path, events)
    return cases


def error_and_travel(run):
    return [errors(run, 5).mean(), errors(run, BEGIN, END + 1).max()]


def over_pid(found):
    own, pid = zip(*(each.values() for each in found.values()), strict=True)
    error, travel = (np.array([each.figures for each in own]) / [each.figures for each in pid]).T
    faults = [sum(bool(each.faults) for each in results) for results in (own, pid)]
    titles = "Faults", "Faults of `pid`", "Error, median", "Error, worst", "Travel, worst"
    yield dict(zip(titles, [*faults, np.median(error), error.max(), travel.max()], strict=True))


def in_each_mode(arm, seconds, parameters, events):
    noise = {"rate": 500.0, "plant.reading_noise": 0.005 * load_robot(arm).effort_limit}
    given = FRICTION | WANDER | noise | parameters
    return {mode: Scenario(arm, None, seconds, given | {"mode": mode}, tuple(events)) for mode in MODES}


def six_pushes(arm):
    """From each side in turn, for 2 s, with 4 s between. An empty event has the status recorded."""
    size, events = 30.0 if links_mass(load_robot(arm)) < 30 else 80.0, []
    for at, force in zip(range(6, 42, 6), size * np.vstack([np.eye(3), -np.eye(3)]), strict=True):
        events += [(at, {"plant.push": force}), (at + 2, {"plant.push": 0 * force})]
        events += [(at + k / 100, {}) for k in range(1, 30)]
    return in_each_mode(arm, 42, {}, events)


def worst_push(run):
    """Seconds until it is seen; the force's error after 0.5 s, and the payload's after 6 s, in %."""
    load, found = default_parameters(run.robot)["plant.payload_mass"], []
    for at, force in [
        (at, each["plant.push"]) for at, each in run.changes if any(each.get("plant.push", ()))
    ]:
        after = [status for status in run.statuses if at < status.time < at + 6]
        seen = next((status.time - at for status in after if status.contact), np.inf)
        wrong = next(status.external_force for status in after if status.time > at + 0.49) - force
        left = after[-1].learnt["payload"] / load - 1
        found.append([seen, 100 * np.linalg.norm(wrong) / np.linalg.norm(force), 100 * abs(left)])
    return np.max(found, axis=0).tolist()


def table_top(arm):
    """After some moves, a goal lies 20 mm inside a table that is 50 mm below the tip."""
    robot = load_robot(arm)
    start = np.array(roomy_pose(arm))
    away = [
        {"move": (start + np.resize(side, robot.joints)).tolist(), "time": 1.5} for side in (0.3, (-0.3, 0.3))
    ]
    steps = [*away, {"move": "start", "time": 1.5}, {"line": [0, 0, -0.07], "time": 1.5}, {"wait": 1.5}]
    job = task(start=start.tolist(), frame="start", keep_orientation=False, steps=steps)
    placed = {
        "plant.wall_point": robot.dynamics().tip_position(start) - [0, 0, 0.05],
        "plant.wall_normal": [0, 0, 1],
    }
    return in_each_mode(arm, 0, job, [(4.5, placed)])


def peak_and_last_force(run):
    return [wall_force(run).max(), wall_force(run)[-1]]


def warming(arm):
    """For half an hour all friction swings by 15% every ten minutes, and nothing touches the arm."""
    usual = default_parameters(load_robot(arm)) | FRICTION
    names = ("plant.coulomb", "plant.viscous", "plant.load_friction")
    scales = enumerate(1 + 0.15 * np.sin(2 * np.pi * np.arange(1800) / 600))
    events = [(at, {name: scale * np.array(usual[name]) for name in names}) for at, scale in scales]
    return in_each_mode(arm, 1800, {"rate": 250.0}, events)


def contacts(run):
    return [sum(now.contact and not before.contact for before, now in pairwise(run.statuses))]


TABLES = {
    "touch": Table(
        touches, ("pd", "pid", "composite", "mba", "nn", "wn_plus", "mlp"), travel_and_force, worst_touch
    ),
    "random": Table(random_plants, ("composite", "pid"), error_and_travel, over_pid),
    "pushes": Table(six_pushes, ("composite",), worst_push, by_case, ("arm6",)),
    "table": Table(
        table_top, ("composite contact.reaction=stop", "pid"), peak_and_last_force, by_case, ("arm6",)
    ),
    "alarms": Table(warming, ("composite",), contacts, by_case, ("arm6",)),
}
