"""Learn an arm's position servos or its dynamics from logs, and estimate the error on new motion."""

import argparse
import json
from pathlib import Path
from typing import Any

from robodyn_cli import log_options, options, servo
from robodyn_cli.log_options import number, print_table, tell
from robodyn_control.errors import ParameterError
from robodyn_control.learning.dataset import load_dataset
from robodyn_control.learning.offline import check_request, train
from robodyn_control.models import save_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.npz", help="the model file")
    parser.add_argument(
        "--model",
        default="auto",
        type=str.lower,
        help="from commands and positions: servo. From efforts: rigid (needs --robot), lagrangian, mlp,"
        " residual, or auto, which picks the best of those (default)",
    )
    options.add_robot(parser, default=None)
    held_out = parser.add_mutually_exclusive_group()
    held_out.add_argument(
        "--validation",
        choices=("blocks", "random"),
        default="blocks",
        help="hold out blocks of time (default), or the paper's random tenth, which reads too low",
    )
    held_out.add_argument(
        "--validate-on", action="append", type=Path, metavar="LOG", help="hold out this log"
    )
    parser.add_argument("--seed", type=int, default=0, help="for the MLP and the random split")
    log_options.add_logs(parser)


def run(arguments: argparse.Namespace) -> None:
    options.require_writable(arguments.output, [".npz"])
    if arguments.seed < 0:
        raise ParameterError("--seed must not be negative")
    if {log.resolve() for log in arguments.logs} & {log.resolve() for log in arguments.validate_on or []}:
        raise ParameterError("a log cannot be both trained on and held out")
    layout, robot = log_options.layout_and_robot(arguments)
    if arguments.model == "servo":
        return servo.train(arguments, layout, robot)
    check_request(arguments.model, robot)

    dataset = load_dataset(arguments.logs, layout, *((robot.joint_names, robot.prismatic) if robot else ()))
    tell("note", dataset.notes)
    validation = arguments.validation
    if arguments.validate_on:
        validation = load_dataset(arguments.validate_on, layout, dataset.joint_names, dataset.prismatic)
    with options.progress_bar(None, "fitting", " fits") as bar:

        def step(kind: str) -> None:
            bar.set_description_str(kind, refresh=False)
            bar.update()

        model = train(dataset, arguments.model, robot, validation=validation, seed=arguments.seed, step=step)
    save_model(model, arguments.output)
    if arguments.json:
        print(json.dumps({"kind": model.kind} | model.scores, indent=2))
        return
    _print_scores(model.kind, model.scores)
    if model.scores["learnt"]:
        _print_learnt(model.scores)
    print(f"Wrote {arguments.output}", flush=True)
    if caveats := model.scores["doubts"]:
        tell(
            "warning", [f"cannot tell the error on new motion: {'; '.join(caveats)}. Evaluate on another log"]
        )
    tell("warning", model.scores["warnings"])


def _print_scores(kind: str, scores: dict[str, Any]) -> None:
    logs = f"{len(scores['logs'])} logs" if len(scores["logs"]) > 1 else scores["logs"][0]
    print(f"{scores['seconds']:.0f} s of motion in {logs}, filtered at {scores['cutoff']:g} Hz.")
    print(f"Held out: {scores['validation']}.")
    if len(scores["candidates"]) > 1:
        rows = [
            (
                name,
                number(entry["nmse"]),
                "chosen" if name == kind else "" if entry["complete"] else "given up early",
            )
            for name, entry in scores["candidates"].items()
        ]
        print_table(("model", "held-out nMSE", ""), rows)
    print(f"{kind}: held-out nMSE {number(scores['nmse'])} (1 is no better than a constant)")
    log_options.print_errors(scores)
    print(f"The held-out motion lies {scores['distance']:.2f} standard deviations from the training data.")


def _print_learnt(scores: dict[str, Any]) -> None:
    learnt = scores["learnt"]
    print("Learnt, in SI units, over the training poses:")

    def span(values: list[float]) -> str:
        return " to ".join(dict.fromkeys(map(number, values)))

    rows = [
        (
            name,
            number(round(joint["coulomb"], 9) + 0.0),
            number(round(joint["viscous"], 9) + 0.0),
            f"{abs(joint['load_share']):.0%}",
            span(joint["gravity"]),
            span(joint["inertia"]),
        )
        for name, joint in learnt["joints"].items()
    ]
    print_table(("joint", "dry friction", "viscous", "gear loss", "gravity torque", "inertia"), rows)
    if load := scores["payload"]:
        centre = ", ".join(f"{x:.3f}" for x in load["center"])
        print(
            f"The tip carries a payload of {number(load['mass'])} +- {load['mass_deviation']:.1g} kg that the"
            f" URDF lacks, centred at [{centre}] m in its frame. The model includes it."
        )
    for names in learnt["coupled"]:
        print(f"One motor turns with {' and '.join(names)}.")
    if found := scores.get("identifiability"):
        rest = "; the rest stay near the URDF" if found["revealed"] < found["base_parameters"] else ""
        print(
            f"The motion reveals {found['revealed']} of {found['base_parameters']} base parameters"
            f" (the regressor's rank; condition number {found['condition']:.2g}){rest}."
        )
    if learnt["least_inertia"] > 0:
        print(
            f"The inertia matrix is positive definite (least eigenvalue {number(learnt['least_inertia'])})."
        )
