"""Score a model on logs, and plot a servo's motion or the torque, measured against predicted."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_cli import log_options, options, servo
from robodyn_cli.log_options import number
from robodyn_control.arrays import Matrix
from robodyn_control.learning.dataset import Dataset, load_dataset
from robodyn_control.learning.scores import evaluate, stored_number
from robodyn_control.learning.servo.servo_file import is_servo_file
from robodyn_control.models import load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="FILE.npz", help="a model file")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="draw the result, as PNG, PDF or SVG")
    log_options.add_logs(parser)


def run(arguments: argparse.Namespace) -> None:
    options.require_picture("--plot", arguments.plot)
    if is_servo_file(arguments.model):
        return servo.evaluate(arguments)
    model = load_model(arguments.model)
    layout = log_options.layout(arguments, {"cutoff": stored_number(model, "cutoff")})
    dataset = load_dataset(arguments.logs, layout, model.joint_names, np.array(model.units) == "N")
    log_options.tell("note", dataset.notes)
    scores, predicted = evaluate(model, dataset)
    if arguments.plot:
        _plot(arguments.plot, dataset, predicted, scores)
    if arguments.json:
        print(json.dumps(scores, indent=2))
        return
    promised = stored_number(model, "nmse")
    print(
        f"{model.kind}: nMSE {number(scores['nmse'])} on {scores['seconds']:.0f} s of motion,"
        f" filtered at {scores['cutoff']:g} Hz"
        + (f" (held out in training: {number(promised)})" if promised else "")
    )
    log_options.print_errors(scores)
    if "distance" in scores:
        usual = scores["held_out_distance"]
        print(
            f"This motion lies {scores['distance']:.2f} standard deviations from the training data"
            + (f" (held out in training: {usual:.2f})." if usual else ".")
        )
    print(
        f"Wrote {arguments.plot}" if arguments.plot else "Add --plot FILE.png to see the torques.", flush=True
    )
    log_options.tell("warning", scores["warnings"])


def _plot(path: Path, dataset: Dataset, predicted: Matrix, scores: dict[str, Any]) -> None:
    from robodyn_sim.pictures.fit import save_fit

    titles = [
        f"{name}: RMS error {number(own['rmse'])} {own['unit']}"
        + ("" if own["nmse"] is None else f", nMSE {number(own['nmse'])}")
        for name, own in scores["joints"].items()
    ]
    examples, title = dataset.examples, f"Torque by {scores['kind']}: nMSE {number(scores['nmse'])}"
    times = np.split(examples.time, np.flatnonzero(np.diff(examples.stretch)) + 1)
    save_fit(path, title, titles, times, examples.torque, predicted)
