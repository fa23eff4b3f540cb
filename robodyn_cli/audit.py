"""Tell from a log of commands and positions whether robodyn would help the arm, and by how much.

It sends nothing to any arm, and needs neither ROS nor a description. With --robot it also gives millimetres
at the tip, and judges the description by any efforts in the log. The logs may last up to two hours.
"""

import argparse
import json
import shlex
from pathlib import Path
from typing import Any

from robodyn_cli import log_options, options
from robodyn_cli.log_options import number, print_table, tell
from robodyn_control import Robot
from robodyn_control.errors import LogError
from robodyn_control.learning.dataset import load_dataset
from robodyn_control.learning.logs.layout import SETTINGS, Layout
from robodyn_control.learning.logs.reading import NoSignalError
from robodyn_control.learning.offline import train
from robodyn_control.learning.servo.tracks import LONGEST_LOG, ServoFinding, ServoLog, read_tracks
from robodyn_control.learning.servo.training import STAGES
from robodyn_sim.audit import report
from robodyn_sim.audit.verdict import audit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_robot(parser, default=None)
    parser.add_argument("--after", nargs="+", type=Path, metavar="LOG", help="set this later log beside it")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="write report.html and servo.npz")
    log_options.add_logs(parser)


def run(arguments: argparse.Namespace) -> None:
    (layout, robot), folder = log_options.layout_and_robot(arguments), arguments.output
    efforts = None
    try:
        log = read_tracks(arguments.logs, layout, robot.joint_names if robot else None, LONGEST_LOG)
    except NoSignalError as cause:
        if not (robot and (efforts := _efforts(arguments.logs, layout, robot))):
            raise
        log = ServoLog([], [], robot.prismatic, [], [ServoFinding("no_commands", "", str(cause))])
    later = arguments.after and read_tracks(arguments.after, layout, log.joint_names or None, LONGEST_LOG)
    tell("note", log.notes + (later.notes if later else []))
    for name in ("report.html", "servo.npz") if folder else ():
        options.require_writable(folder / name)
    with options.progress_bar(STAGES * (1 + bool(later)), "auditing", "stages") as bar:
        summary = (result := audit(log, robot, bar.update)).summary
        summary |= {"after": audit(later, robot, bar.update).summary} if later else {}
    summary["efforts"] = efforts or (robot and _efforts(arguments.logs, layout, robot))
    purpose, command = _next_step(arguments, summary["verdict"])
    summary["next"] = shlex.join(["robodyn", *map(str, command)])
    if folder:
        report.write_audit(folder / "report.html", result, robot, ", ".join(p.name for p in arguments.logs))
        # An earlier audit's model would pass for this one's.
        result.file.save(folder / "servo.npz") if result.file else (folder / "servo.npz").unlink(True)
    if arguments.json:
        print(json.dumps(summary, indent=2))
        return
    print(f"{report.HEADLINES[summary['verdict']]}.\n", *report.sentences(summary), sep="\n")
    for finding in summary["findings"]:
        print(f"Found: {finding['text']}")
    if rows := report.joint_rows(summary):
        print_table(list(rows[0]), (list(row.values()) for row in rows))
        print(f"{report.KEY}\n")
    if folder:
        print(f"Wrote {folder / 'report.html'}" + f" and {folder / 'servo.npz'}" * bool(result.file))
    print(f"{purpose}:\n  {summary['next']}")


def _efforts(logs: list[Path], layout: Layout, robot: Robot) -> dict[str, Any] | None:
    """What ``train`` says of the description. None if the logs have no efforts."""
    try:
        with options.progress_bar(None, "efforts", " fits") as bar:
            dataset = load_dataset(logs, layout, robot.joint_names, robot.prismatic)
            scores = train(dataset, "rigid", robot, step=lambda _: bar.update() and None).scores
    except NoSignalError:
        return None
    except LogError as cause:
        return {"text": f"they cannot be used: {cause}"}
    texts = [f"a rigid model leaves a held-out nMSE of {number(scores['nmse'])}"]
    if load := scores["payload"]:
        texts.append(f"the tip carries {number(load['mass'])} kg that the description lacks")
    texts += scores["warnings"] or ["nothing else speaks against the description"]
    return {"text": "; ".join(texts)} | {key: scores[key] for key in ("nmse", "payload", "diagnosis")}


def _next_step(arguments: argparse.Namespace, verdict: str) -> tuple[str, list[object]]:
    """What for, and the command's words."""
    given = {name: vars(arguments)[f"log_{name}"] for name in SETTINGS} | {"layout": arguments.layout}
    logs = [f"./{path}" if str(path).startswith("-") else path for path in arguments.logs]
    for name, value in ((name.replace("_", "-"), value) for name, value in given.items()):
        logs += {None: [], True: [f"--{name}"], False: [f"--no-{name}"]}.get(value, [f"--{name}={value}"])
    robot, folder = ["--robot", arguments.robot] * bool(arguments.robot), arguments.output
    again = ["audit", *logs, *robot, "-o", folder or "audit"]
    if verdict in ("fix_first", "too_little_motion"):
        return "Then, on the new log", again
    if not folder:
        return "For a report and a model of the servos", again
    model = folder / "servo.npz"
    if not robot or log_options.layout(arguments).joints:
        purpose = "To see the model replay the log (with the arm's own --robot file, you can try a job on it)"
        return purpose, ["evaluate", model, *logs, "--plot", folder / "replay.png"]
    twin = ["--set", f"plant.servo={model}", "--set", f"position.model={model}"]
    return "To try robodyn on a twin of the arm", ["compare", *robot, *twin, "--duration", 20]
