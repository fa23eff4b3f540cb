"""List a robot's joints, limits and gaps; for an arm that takes torque, also derive gains and try them."""

import argparse
import os
import re
import shlex
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np
import pinocchio as pin

from robodyn_cli import options
from robodyn_cli.log_options import number, print_table
from robodyn_control import Controller, Robot, load_robot
from robodyn_control.arrays import Matrix
from robodyn_control.errors import LogError, RobodynError, RobotError
from robodyn_control.files import atomic_write
from robodyn_control.laws import DEFAULT_LAW
from robodyn_control.learning.dataset import load_dataset
from robodyn_control.learning.logs.layout import load_layout
from robodyn_control.learning.offline import train
from robodyn_control.modes import chosen_mode
from robodyn_control.parameters import select
from robodyn_control.robot.loading import listing
from robodyn_control.robot.robot_file import robot_settings, robot_yaml
from robodyn_control.tuning import Tuning, given_or, typical_inertia
from robodyn_sim.plant import default_parameters
from robodyn_sim.scenario import Scenario, check_parameters
from robodyn_sim.simulation import simulate

_EFFORT_MARGIN = 1.5
"""A missing effort limit is taken as this many times the largest torque in the logs."""
_POSES = 200
"""Random ones, which stand for the workspace."""
_SMALL_MOTION = 0.2
"""Rad, or a fifth of it in m: around a pose of little weight, this adds a fifth of the most at each joint."""
_OF_TORQUE = re.compile("effort|inertia")
"""In the notes on a description that a position servo does not mind."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("robot", help=options.ROBOT_HELP)
    options.add_mode(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="ROBOT.yaml", help="write a robot file to edit")
    parser.add_argument(
        "--log", action="append", type=Path, help="take inertias and missing effort limits from this log"
    )
    parser.add_argument("--layout", type=Path, metavar="FILE.yaml", help="how to read the log")
    parser.add_argument("--joints", metavar="A,B,C", help="the joints to control, from base to tip")
    options.add_duration(parser, 10.0)
    options.add_set(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.output:
        options.require_writable(arguments.output, (".yaml", ".yml"))
        if arguments.output.exists():
            raise RobodynError(f"{arguments.output} exists, and may hold your edits: choose another name")
    joints = arguments.joints.replace(",", " ").split() if arguments.joints else None
    robot, given = load_robot(arguments.robot, joints), options.settings(arguments)
    check_parameters(robot, given)
    if robot.chains:
        print(f"{robot.name} has {len(robot.chains)} chains of joints:")
        print(*(f"  --joints {','.join(chain)}" for chain in robot.chains), sep="\n", flush=True)
        raise RobotError("choose the arm: add one of those lines, and -o ROBOT.yaml to keep the choice")
    _print_description(robot)
    print(
        "\nAn arm that takes positions needs no gains: its commands stay within these ranges and velocities."
        f"\nTo see whether robodyn would help it: robodyn audit LOG --robot {shlex.quote(arguments.robot)}"
    )
    if chosen_mode(robot, given) not in ("torque", "feedforward"):
        _write(arguments, robot, given, {})
        return 0
    print("The rest is for an arm that takes torque; --mode position leaves it out.")
    _print_drives(robot)
    if arguments.log:
        given = _from_logs(robot, arguments.log, arguments.layout) | given
    try:
        tuning = Controller(robot, "pd", parameters=select(Controller.declarations(), given)).tuning
    except RobotError:
        _write(arguments, robot, given, {"damping": np.zeros(robot.joints)})
        raise
    _print_gains(robot, tuning)
    _write(arguments, robot, given, {key: getattr(tuning, key) for key in ("bandwidth", "damping", "slope")})
    if robot.massless_links:
        print("With no inertias there is no simulation, and no mba or composite. The other laws can run.")
        return 0
    return _try_out(robot, given, arguments.duration)


def _print_description(robot: Robot) -> None:
    print(f"{robot.name}: {robot.joints} controlled joints; the tip is {robot.tip}.")
    home, tip = (listing(v.round(3) + 0.0) for v in (robot.home, robot.dynamics().tip_position(robot.home)))
    print(f"At home, {home}, the tip is at {tip} m.")
    rows = [
        (
            name,
            "prismatic" if robot.prismatic[i] else "continuous" if robot.continuous[i] else "revolute",
            f"{number(robot.lower[i])} to {number(robot.upper[i])}" if np.isfinite(robot.upper[i]) else "any",
            number(robot.velocity_limit[i]),
        )
        for i, name in enumerate(robot.joint_names)
    ]
    print_table(("joint", "type", "range", "velocity"), rows)
    for note in filterfalse(_OF_TORQUE.search, robot.notes):
        print(f"note: {note}")


def _print_drives(robot: Robot) -> None:
    efforts = [number(limit) if limit else "missing" for limit in robot.effort_limit]
    rows = zip(robot.joint_names, efforts, map(number, robot.rotor_inertia), strict=True)
    print_table(("joint", "effort", "rotor inertia"), rows)
    for note in (*filter(_OF_TORQUE.search, robot.notes), *_overloads(robot)):
        print(f"note: {note}", flush=True)


def _weights(robot: Robot, poses: Matrix) -> Matrix:
    body = robot.dynamics()
    return np.abs([body.gravity(q) for q in poses])


def _overloads(robot: Robot) -> list[str]:
    weights = _weights(robot, robot.random_positions(_POSES)).max(axis=0)
    return [
        f"{name} needs up to {number(weight)} to hold the arm up, but its effort limit is {number(limit)}"
        for name, weight, limit in zip(robot.joint_names, weights, robot.effort_limit, strict=True)
        if weight > limit > 0
    ]


def _print_gains(robot: Robot, tuning: Tuning) -> None:
    print(
        f"\nAt {1 / tuning.period:g} Hz with {1e3 * tuning.delay:g} ms of delay, the bandwidth is"
        f" {number(tuning.bandwidth)} rad/s and Lambda {number(tuning.slope)} 1/s."
    )
    columns = zip(tuning.inertia, tuning.damping, tuning.slope * tuning.damping, strict=True)
    rows = [(name, *map(number, values)) for name, values in zip(robot.joint_names, columns, strict=True)]
    print_table(("joint", "typical inertia", "K_D", "K_P"), rows)


def _from_logs(robot: Robot, logs: list[Path], layout: Path | None) -> dict[str, Any]:
    dataset = load_dataset(logs, load_layout(layout), robot.joint_names, robot.prismatic)
    for name, reason in dataset.hardly_excited().items():
        raise LogError(f"the logs cannot give the inertia of {name}, which {reason}")
    model: Any = train(dataset, "lagrangian")
    model.require_torque_units("the log")
    inertia = typical_inertia(model.inertia(dataset.examples.thinned(200).position))
    effort = given_or(robot.effort_limit, _EFFORT_MARGIN * np.abs(dataset.examples.torque).max(axis=0))
    print(f"note: the inertias are from a model of the logs, with held-out nMSE {model.scores['nmse']:.3g}")
    return {"inertia": inertia, "limits.effort": effort}


def _write(arguments: argparse.Namespace, robot: Robot, given: dict[str, Any], hints: dict[str, Any]) -> None:
    if not arguments.output:
        return
    settings: dict[str, Any] = robot_settings(arguments.robot) | {"joints": robot.joint_names}
    if not robot.bundled:
        description = Path(settings["urdf"]).resolve()
        settings["urdf"] = os.path.relpath(description, arguments.output.resolve().parent)
    settings["parameters"] = settings.get("parameters", {}) | given
    with atomic_write(arguments.output) as file:
        file.write(robot_yaml(robot, settings, hints).encode())
    print(f"Wrote {arguments.output}")


def _try_out(robot: Robot, given: dict[str, Any], duration: float) -> int:
    given = {"trajectory.kind": "wander"} | given
    known = default_parameters(robot, given) | robot.parameters | given
    if robot.mjcf and "plant.engine" not in known:
        print("The trial is of the arm alone. With --set plant.engine=mujoco it runs in its scene.")
    laws = list(dict.fromkeys(("pid", known.get("law", DEFAULT_LAW))))
    load = known["plant.payload_mass"]

    def runs_well(settings: dict[str, Any], title: str) -> bool:
        with options.progress_bar(len(laws) * duration, "simulating") as bar:
            runs = {law: simulate(Scenario(robot, law, duration, settings), bar.update) for law in laws}
        print(title)
        rows = [(law, number(r.error_mm), r.fault.message if r.fault else "") for law, r in runs.items()]
        print_table(("law", "tip error, mm", ""), rows)
        return not any(run.fault for run in runs.values())

    if runs_well(given, f"Simulated for {duration:g} s, with friction and {load} kg of load:"):
        return 0
    loaded = robot.changed(payload=pin.Inertia(load, np.zeros(3), np.zeros((3, 3))))
    if not _overloads(loaded):
        return 1
    print(
        "The motors, as described, cannot hold the arm and that load in every pose. If springs or buoyancy"
        " help them, or the URDF is wrong, set mass_scale or effort_limit in a robot YAML."
    )
    easier = _light_motion(loaded)
    if easier.keys() & (given | robot.parameters).keys():
        return 1
    settings = " ".join(f"--set {name}={value.replace(' ', '')[1:-1]}" for name, value in easier.items())
    return int(not runs_well(given | easier, f"Near a pose of less weight ({settings}):"))


def _light_motion(robot: Robot) -> dict[str, str]:
    """Settings for a small motion, about the pose that takes the least share of any effort limit."""
    amplitude = np.minimum(_SMALL_MOTION / np.where(robot.prismatic, 5, 1), (robot.upper - robot.lower) / 4)
    poses = np.clip(robot.random_positions(_POSES), robot.lower + 2 * amplitude, robot.upper - 2 * amplitude)
    start = poses[(_weights(robot, poses) / robot.effort_limit).max(axis=1).argmin()]
    return {"plant.start": listing(start), "trajectory.amplitude": listing(amplitude)}
