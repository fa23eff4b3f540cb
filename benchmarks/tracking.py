"""The tables of ``run.py`` on tracking. docs/results.md says what each one shows."""

from functools import partial

import numpy as np
from cases import BEST_PID, FRICTION, WANDER, Table, by_case, errors, links_mass, roomy_pose, task
from scipy.ndimage import uniform_filter1d

from robodyn_control import load_robot
from robodyn_control.trajectories.tasks import BUNDLED_TASKS
from robodyn_sim.plant import default_parameters
from robodyn_sim.scenario import Scenario

LEARNING = ("composite", "mba", "nn", "wn_plus", "mlp")
MUJOCO, REALISTIC = {"plant.engine": "mujoco"}, {"plant.preset": "realistic"}
OTHER_SCARA = MUJOCO | {
    "plant.payload_mass": 2.0,
    "plant.payload_offset": [0.03, 0.08, 0.0],
    "plant.viscous": [4.0, 0.8],
    "plant.coulomb": [6.0, 1.5],
    "trajectory.amplitude": [0.7, 0.6],
    "trajectory.frequency": [0.4, 0.55],
}
LATE = {"rate": 500, "delay": 0.008, "plant": {"delay_cycles": 2, "jitter_cycles": 2, "longest_delay": 13}}
FEEDFORWARD = {"mode": "feedforward", "rate": 500.0}
POSITION = {"mode": "position", "rate": 250.0}


def each(arm, seconds, common, cases):
    return {name: Scenario(arm, None, seconds, common | own) for name, own in cases.items()}


def quick(arm):
    plants = {"Default": {}, "Late torque": LATE, "Realistic": REALISTIC | WANDER}
    plants["Feed-forward"] = FEEDFORWARD | FRICTION | WANDER
    plants["Feed-forward, contour"] = FEEDFORWARD | {"rate": 250.0, "trajectory.task": "contour"}
    loaded = ((4.0, {"plant.payload_mass": 2.0}),)
    return each(arm, 8, {}, plants) | {"More load": Scenario(arm, None, 8, {"plant.payload_mass": 0}, loaded)}


def bundled(arm):
    others = {"Another plant and path": OTHER_SCARA, "Late torque": LATE} if arm == "scara" else {}
    return each(arm, 60, {}, {"Default": {}} | others)


def published(arm):
    return each(arm, 30, MUJOCO | WANDER, {"": {}})


def defects(arm):
    robot = load_robot(arm)
    real, rated = default_parameters(robot, REALISTIC), robot.rated_effort
    gears = {name: real[name] for name in ("plant.stiffness", "plant.gear_damping") if name in real}
    told = {"gear_stiffness": real.get("plant.stiffness", 0)}
    plants = {
        "Stiction and load friction": FRICTION,
        "Cogging": {name: real[name] for name in ("plant.ripple", "plant.ripple_periods")},
        "12-bit encoders": {"plant.encoder_counts": 4096},
        "Elastic gears, with `gear_stiffness`": gears | told,
        "All at once": REALISTIC,
        "All at once, with `gear_stiffness`": REALISTIC | told,
        "Direct drive": {"plant.rotor_inertia": 0.0002 * rated, "plant.coulomb": 0.005 * rated},
    }
    return each(arm, 15, WANDER, plants)


def tasks(arm):
    modes = {mode: {"mode": mode} for mode in ("torque", "feedforward")}
    cases = {
        f"{job}, {mode}": {"trajectory.task": job} | modes[mode] for job in BUNDLED_TASKS for mode in modes
    }
    return each(arm, 0, MUJOCO if load_robot(arm).mjcf else {}, cases)


def behind_stock_pid(arm):
    robot = load_robot(arm)
    masses = np.random.default_rng(1).uniform(0.85, 1.15, robot.joints)
    plant = {"plant.inertia_scale": masses, "plant.reading_noise": 0.005 * robot.effort_limit}
    return FEEDFORWARD | MUJOCO | FRICTION | WANDER | plant


def readings(arm):
    cases = {
        "Right": {},
        "10% high": {"plant.reading_gain": 1.1},
        "10% low": {"plant.reading_gain": 0.9},
        "Without gravity": {"gravity_compensated": True, "plant.reading_gravity": False},
        "In amperes": {"plant.reading_gain": 0.1},
        "Reversed": {"plant.reading_gain": -1.0},
    }
    return each(arm, 20, behind_stock_pid(arm), cases)


def repeats(arm):
    """Out and back in 1.5 s each, with rests; and that with a further load on the way back."""
    robot = load_robot(arm)
    away = (robot.home + np.resize([0.5, -0.5], robot.joints)).clip(robot.lower + 0.1, robot.upper - 0.1)
    out, back = ([{"move": pose.tolist(), "time": 1.5}, {"wait": 0.25}] for pose in (away, robot.home))
    load = default_parameters(robot)["plant.payload_mass"]
    take, leave = ([{"payload": load + more}, {"wait": 0.5}] for more in (min(3, 0.1 * links_mass(robot)), 0))
    cases = {f"Repeat {count}": task(repeat=count, steps=out + back) for count in (3, 20, 200)}
    cases["Repeat 6, carrying"] = task(repeat=6, steps=out + take + back + leave)
    return each(arm, 0, behind_stock_pid(arm), cases)


def carrying(arm):
    """A load comes or goes every 2.5 s, and the arm moves off at once."""
    robot, start = load_robot(arm), np.array(roomy_pose(arm))
    load, away = min(3, 0.2 * links_mass(robot)), start + np.resize([0.6, -0.3, 0.3], robot.joints)
    steps = [
        step
        for pose, mass in ((away, load), (start, 0))
        for step in ({"payload": mass}, {"move": pose.tolist(), "time": 2.0}, {"wait": 0.5})
    ]
    job = task(start=start.tolist(), repeat=6, steps=steps)
    return each(arm, 0, MUJOCO | job | {"plant.payload_mass": 0}, {"": {}})


def position_plants(arm, stiffness_error=1.0):
    stiffness = np.array(default_parameters(load_robot(arm), REALISTIC).get("plant.stiffness", 0))
    told = REALISTIC | {"gear_stiffness": stiffness_error * stiffness}
    return {"Default": {}, "Realistic": REALISTIC, "Realistic, with `gear_stiffness`": told}


def square(arm):
    corners = ([0, 0.1, 0], [-0.1, 0.1, 0], [-0.1, 0, 0], [0, 0, 0])
    steps = [{"line": corner, "speed": 0.1, "blend": 0.005 * any(corner)} for corner in corners]
    job = task(start=roomy_pose(arm), frame="start", repeat=4, steps=[*steps, {"wait": 0.3}])
    return each(arm, 0, POSITION | job, position_plants(arm))


def off_path(run):
    return [run.repeats[-1].path_mm]


def quick_move(arm):
    """There and back in 0.25 s each, by 30 mrad on every joint."""
    start = np.array(roomy_pose(arm))
    there = start + 0.03
    steps = [step for pose in (there, start) for step in ({"move": pose.tolist(), "time": 0.25}, {"wait": 1})]
    job = task(start=start.tolist(), repeat=6, steps=steps)
    cases = {
        f"{share:.0%}": position_plants(arm, share)["Realistic, with `gear_stiffness`"]
        for share in (0.85, 1.15)
    }
    return each(arm, 0, POSITION | job, cases | {"Not given": REALISTIC})


def ringing(run):
    """The tip's widest swing about its mean over a period of 15 Hz, from 0.15 s after a move.

    Joints stick and slip by chance, so each direction has the mean of its last four moves.
    """
    tips, ends = run.tips(run.position), run.time[-1] - 1.25 * np.arange(8)[::-1]
    swing = np.linalg.norm(tips - uniform_filter1d(tips, 9, axis=0), axis=1)
    widest = [swing[(run.tip_time > end - 0.85) & (run.tip_time < end - 0.1)].max() for end in ends]
    return (1e3 * np.reshape(widest, (-1, 2)).mean(axis=0)).tolist()


def payload(arm):
    added, unloaded = {"plant.payload_mass": 2.0}, {"plant.payload_mass": 0}
    return {
        f"At {at} s": Scenario(arm, None, at + 8, unloaded, ((at, added),))
        for at in (10, 11.3, 12.6, 13.9, 15.2)
    }


def recovery(run):
    """The peak, and the seconds until the error is under 0.5 mm for good."""
    at = run.changes[0][0]
    return [errors(run, at).max(), run.tip_time[run.tip_error > 5e-4].max(initial=at) - at]


def drift(first, run):
    """The error in the last minute; and it and the torque's ripple, over those of the minute ``first``."""
    figures = []
    for end in (60 * first, run.time[-1]):
        figures.append(np.r_[run.error_mm_at(end, 60), run.torque_rms(end - 60, end)[1]])
    return [figures[1][0], figures[1][0] / figures[0][0], (figures[1] / figures[0])[1:].max()]


def one_hour(arm):
    return each(arm, 3600, {}, {"": {}})


def slow_path(arm):
    return each(arm, 120, {"trajectory.frequency": [0.05, 0.07], "wn_plus.least_squares": False}, {"": {}})


TABLES = {
    "quick": Table(quick, ("composite",)),
    "tracking": Table(bundled, ("pd", "pid", BEST_PID, *LEARNING, "mba_minus", "wn")),
    "published": Table(published, (BEST_PID, *LEARNING)),
    "defects": Table(defects, ("composite", BEST_PID), rows=by_case),
    "tasks": Table(tasks, ("composite", BEST_PID), rows=by_case),
    "readings": Table(readings, ("composite", "pid"), rows=by_case),
    "repeats": Table(repeats, ("composite", "pid"), rows=by_case),
    "carrying": Table(carrying, ("composite", "pid"), arms=("benchmarks/three_joints.xml",)),
    "square": Table(square, ("servo", "none"), off_path, by_case),
    "ringing": Table(quick_move, ("servo", "none"), ringing, by_case, ("arm6",)),
    "payload": Table(payload, ("composite", "mba"), recovery, by_case, ("scara",)),
    "hour": Table(one_hour, ("composite", "wn_plus"), partial(drift, 2), arms=("scara",)),
    "drift": Table(
        slow_path, ("wn_plus", "wn_plus networks.measured_inputs=true"), partial(drift, 1), arms=("scara",)
    ),
}
