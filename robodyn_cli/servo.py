"""What ``train`` and ``evaluate`` do for a servo model."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_cli import log_options
from robodyn_cli.log_options import number, print_table, tell
from robodyn_control import Robot
from robodyn_control.arrays import Matrix
from robodyn_control.errors import ParameterError
from robodyn_control.files import atomic_write
from robodyn_control.learning.logs.layout import Layout
from robodyn_control.learning.servo import offline
from robodyn_control.learning.servo.offline import Track
from robodyn_control.models.servo.file import load_servo_file
from robodyn_control.signals import STEP, steps

SHOWN_SECONDS = 60.0
"""More would be a blur."""


def train(arguments: argparse.Namespace, layout: Layout, robot: Robot | None) -> None:
    if arguments.validation == "random":
        raise ParameterError("a servo model holds out blocks of time: leave out --validation random")
    names, tracks = _read(arguments.logs, layout, robot.joint_names if robot else None)
    file, held_out = offline.train(names, tracks, robot), "blocks of time, while each joint moves"
    if arguments.validate_on:
        file.scores.update(offline.evaluate(file, _read(arguments.validate_on, layout, names)[1])[0])
        held_out = ", ".join(log.name for log in arguments.validate_on)
    file.scores["validation"] = held_out
    file.save(arguments.output)
    if skipped := file.scores["skipped_seconds"]:
        tell("note", [f"left out {skipped:g} s in which the arm did not follow its command"])
    _report(file.scores, arguments.json, f"Held out: {held_out}.", f"Wrote {arguments.output}")


def evaluate(arguments: argparse.Namespace) -> None:
    file = load_servo_file(arguments.model)
    _, tracks = _read(arguments.logs, log_options.layout(arguments), file.joint_names)
    scores, predictions = offline.evaluate(file, tracks)
    if arguments.plot:
        _plot(arguments.plot, tracks, predictions, scores)
    last = f"Wrote {arguments.plot}" if arguments.plot else "Add --plot FILE.png to see the commands."
    _report(scores, arguments.json, "Predicted minus recorded command, given the recorded motion.", last)


def _read(
    logs: Sequence[Path], layout: Layout, joints: Sequence[str] | None
) -> tuple[list[str], list[Track]]:
    notes: list[str] = []
    result = offline.read_tracks(logs, layout, joints, notes)
    tell("note", notes)
    return result


def _report(scores: dict[str, Any], as_json: bool, first: str, last: str) -> None:
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print(f"servo: {scores['seconds']:.0f} s of motion. {first} RMS errors in mrad, or mm:")
        errors = ("uncorrected", "shifted", "rmse")
        rows = [
            (
                name,
                number(1e3 * own["lag"]) if own["used"] else "none",
                *(number(1e3 * own[k]) for k in errors),
            )
            for name, own in scores["joints"].items()
        ]
        rows.append(("all", "", *(number(1e3 * scores[k]) for k in errors)))
        print_table(("joint", "lag in ms", "uncorrected", "best shift", "model"), rows)
        if scores["ratio"] is not None:
            print(f"The model leaves {scores['ratio']:.2g} of the best shifts' error.")
        print(last, flush=True)
    if unused := [name for name, own in scores["joints"].items() if not own["used"]]:
        tell(
            "warning",
            [f"{', '.join(unused)}: too little motion, or no gain on held-out motion, so no correction"],
        )
    if scores["rmse"] > scores["uncorrected"]:
        tell("warning", ["the model is worse here than no correction: has the arm or its payload changed?"])


def _plot(path: Path, tracks: Sequence[Track], predictions: Sequence[Matrix], scores: dict[str, Any]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    position = np.vstack([track.position for track in tracks])[: steps(SHOWN_SECONDS)]
    recorded = np.vstack([track.command for track in tracks])[: len(position)]
    predicted, time = np.vstack(predictions)[: len(position)], STEP * np.arange(len(position))
    # Names come from users' files, so a dollar sign in one is not mathematics.
    with rc_context({"text.parse_math": False}), atomic_write(path) as file:
        figure = Figure(figsize=(12, 1.0 + 1.7 * position.shape[1]), layout="constrained")
        axes = figure.subplots(position.shape[1], sharex=True, squeeze=False)[:, 0]
        for j, (own, (name, joint)) in enumerate(zip(axes, scores["joints"].items(), strict=True)):
            own.plot(time, 1e3 * (recorded - position)[:, j], color="0.25", lw=1.6, label="recorded")
            own.plot(time, 1e3 * (predicted - position)[:, j], color="tab:orange", lw=1.0, label="predicted")
            own.set_title(f"{name}: RMS error {number(1e3 * joint['rmse'])}", loc="left")
        axes[-1].set(xlabel="seconds", xlim=time[[0, -1]])
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
        figure.suptitle("Command minus position, in mrad or mm", x=0.01, ha="left")
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)
