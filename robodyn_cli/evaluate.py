"""Score a model on logs, and plot a servo's motion or the torque, measured against predicted."""

import argparse
import json
from pathlib import Path

from robodyn_cli import log_options, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="FILE.npz", help="a model file")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="draw the result, as PNG, PDF or SVG")
    log_options.add_logs(parser)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from robodyn_control.learning.dataset import load_dataset
    from robodyn_control.learning.scores import evaluate, stored_number
    from robodyn_control.learning.servo.servo_file import is_servo_file
    from robodyn_control.models import load_model

    if arguments.plot:
        log_options.require_suffix(arguments.plot, (".png", ".pdf", ".svg"), "--plot")
        options.require_writable(arguments.plot)
    if is_servo_file(arguments.model):
        from robodyn_cli import servo

        return servo.evaluate(arguments)
    model = load_model(arguments.model)
    layout = log_options.layout(arguments, {"cutoff": stored_number(model, "cutoff")})
    dataset = load_dataset(arguments.logs, layout, model.joint_names, np.array(model.units) == "N")
    log_options.tell("note", dataset.notes)
    scores, predicted = evaluate(model, dataset)
    if arguments.plot:
        from robodyn_cli.torque_plot import save_torque_plot

        save_torque_plot(arguments.plot, dataset, predicted, scores)
    if arguments.json:
        print(json.dumps(scores, indent=2))
        return
    promised = stored_number(model, "nmse")
    print(
        f"{model.kind}: nMSE {log_options.number(scores['nmse'])} on {scores['seconds']:.0f} s of motion,"
        f" filtered at {scores['cutoff']:g} Hz"
        + (f" (held out in training: {log_options.number(promised)})" if promised else "")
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
