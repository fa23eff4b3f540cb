"""What the commands for a servo model share, and what ``train`` and ``evaluate`` do for one."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_cli import log_options, options
from robodyn_cli.log_options import number, print_table, tell
from robodyn_control import Robot
from robodyn_control.arrays import Matrix
from robodyn_control.errors import ParameterError
from robodyn_control.files import write_table
from robodyn_control.learning.logs.layout import Layout
from robodyn_control.learning.servo import training
from robodyn_control.learning.servo.servo_file import ServoFile, load_servo_file
from robodyn_control.learning.servo.tracks import ServoLog, Track, read_tracks


def train(arguments: argparse.Namespace, layout: Layout, robot: Robot | None) -> None:
    if arguments.validation == "random":
        raise ParameterError("a servo model holds out blocks of time: leave out --validation random")
    log = _read(arguments.logs, layout, robot.joint_names if robot else None)
    with options.progress_bar(training.STAGES, "fitting", " stages") as bar:
        file, held_out = training.train(log, robot, bar.update), "each quarter of the motion in turn"
    if arguments.validate_on:
        file.scores.update(
            training.evaluate(file, _read(arguments.validate_on, layout, log.joint_names).tracks)[0]
        )
        held_out = ", ".join(log.name for log in arguments.validate_on)
    file.scores["validation"] = held_out
    file.save(arguments.output)
    _report(file.scores, arguments.json, f"Held out: {held_out}.", f"Wrote {arguments.output}")


def evaluate(arguments: argparse.Namespace) -> None:
    file = load_servo_file(arguments.model)
    log = _read(arguments.logs, file_layout(arguments, file), file.joint_names)
    scores, replayed = training.evaluate(file, log.tracks)
    scores["findings"] = [finding._asdict() for finding in log.findings]
    if arguments.plot:
        _plot(arguments.plot, log.tracks, replayed, scores)
    last = f"Wrote {arguments.plot}" if arguments.plot else "Add --plot FILE.png to see the replay."
    _report(scores, arguments.json, "Each log is replayed from its commands and first position.", last)


def file_layout(arguments: argparse.Namespace, file: ServoFile) -> Layout:
    """The log options. The limits of the robot in training, if any, say what a percent is."""
    limits = np.transpose(file.limits[:2])
    return log_options.layout(arguments, {"position_range": limits} if np.isfinite(limits).all() else None)


def write_motion(path: Path, joint_names: Sequence[str], signals: Sequence[str], table: Matrix) -> None:
    header = ["time", *(f"{name}/{signal}" for signal in signals for name in joint_names)]
    write_table(path, header, table, digits=9)


def _read(logs: Sequence[Path], layout: Layout, joints: Sequence[str] | None) -> ServoLog:
    log = read_tracks(logs, layout, joints)
    tell("note", log.notes)
    log.require_commands()
    return log


def _report(scores: dict[str, Any], as_json: bool, first: str, last: str) -> None:
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print(f"servo: {scores['seconds']:.0f} s. {first} RMS errors in mrad, or mm:")
        errors = ("uncorrected", "shifted", "rmse")
        rows = [
            (name, number(1e3 * own["lag"]), *(number(1e3 * own[k]) for k in errors))
            for name, own in scores["joints"].items()
        ]
        rows.append(("all", "", *(number(1e3 * scores[k]) for k in errors)))
        print_table(("joint", "lag in ms", "as recorded", "best shift", "model's replay"), rows)
        if scores["ratio"] is not None:
            print(f"The replay leaves {scores['ratio']:.2g} of the best shifts' error.")
        print(last, flush=True)
    warnings = [finding["text"] for finding in scores["findings"]]
    if unused := [name for name, own in scores["joints"].items() if not own["used"]]:
        warnings.append(
            f"{', '.join(unused)}: too little motion, or nothing to gain, so no correction but the lag"
        )
    if scores["rmse"] > 1.5 * scores["shifted"]:
        warnings.append("the model is worse here than a time shift: has the arm or its payload changed?")
    tell("warning", warnings)


def _plot(path: Path, tracks: Sequence[Track], replayed: Sequence[Matrix], scores: dict[str, Any]) -> None:
    from robodyn_sim.pictures.fit import save_fit

    command, position = (np.vstack([track[k] for track in tracks]) for k in (1, 2))
    titles = [f"{name}: RMS error {number(1e3 * own['rmse'])}" for name, own in scores["joints"].items()]
    both = (1e3 * (command - each) for each in (position, np.vstack(replayed)))
    save_fit(path, "Command minus position, in mrad or mm", titles, [track.time for track in tracks], *both)
