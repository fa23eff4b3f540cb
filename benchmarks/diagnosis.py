"""How often ``train`` names the true cause of a mismatch, and how many published arms ``check`` runs.

python benchmarks/diagnosis.py random [--count 100] [--seed 0]
python benchmarks/diagnosis.py real DATA --ur10e CLONE       # docs/results.md lists the data
python benchmarks/diagnosis.py arms CLONE                    # of Gepetto/example-robot-data
"""

import argparse
import io
import re
from collections import Counter, defaultdict
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from random_logs import FAULTS, RandomArm
from real_logs import LAYOUTS, cases
from results import record
from threadpoolctl import threadpool_limits

from robodyn_cli.main import main as command_line
from robodyn_control import load_robot
from robodyn_control.errors import LogError
from robodyn_control.learning.dataset import load_dataset
from robodyn_control.learning.logs.layout import load_layout
from robodyn_control.learning.offline.diagnosis import diagnose
from robodyn_control.learning.offline.regression import fit_rigid
from robodyn_control.learning.scores import evaluate

FIXED_BASE = [
    "asr_twodof",
    "baxter",
    "bravo7",
    "double_pendulum",
    "finger_edu",
    "kinova",
    "panda",
    "ur",
    "z1",
]
"""The folders with fixed-base arms. The others hold legged, wheeled, flying and diving robots, and hands."""


def read(log, folder):
    csv, urdf = log.write(folder)
    robot = load_robot(urdf)
    return load_dataset([csv], load_layout(**log.options), robot.joint_names, robot.prismatic), robot


def is_true(explanation, log):
    """The right kind, and no joint that is not at fault."""
    innocent = set(explanation.joints) - {f"j{joint}" for joint in log.joints}
    return set(explanation.kinds) == set(log.kinds) and not innocent


def score(dataset, robot):
    """Of a rigid model, on its own log."""
    model = fit_rigid(replace(dataset, examples=dataset.examples.thinned(600)), robot)
    return evaluate(model, dataset)[0]["nmse"]


def outcome(log, folder):
    """Whether the true cause is named; and if so, the score with its remedy."""
    try:
        dataset, robot = read(log, folder)
    except LogError as refusal:
        # Angles that are far too large for radians are refused as they are read.
        return (
            "true" if log.kinds == ("position_scale",) and "--position-unit deg" in str(refusal) else "wrong"
        ), None
    diagnosis = diagnose(dataset, robot)
    for found in diagnosis.explanations:
        if is_true(found, log):
            return "true", score(dataset.read_again(**found.layout), robot.changed(**found.robot))
    print(log.kinds, log.joints, "->", [(e.kinds, e.joints) for e in diagnosis.explanations], flush=True)
    return ("wrong" if diagnosis.explanations else "none"), None


def random(arguments, folder):
    counts, ratios = defaultdict(Counter), defaultdict(list)
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        arm, fault = RandomArm(np.random.default_rng([seed, 1])), FAULTS[seed % len(FAULTS)]
        log = arm.clean()
        clean = score(*read(log, folder))
        fault(arm, log)
        verdict, remedied = outcome(log, folder)
        if verdict != "true":
            print(f"  that was seed {seed}", flush=True)
        for name in (fault.__name__.replace("_", " ").capitalize(), "All faults"):
            counts[name][verdict] += 1
            # These two faults change the torque itself, so no clean log has their score.
            if remedied and log.kinds not in (("base_rpy",), ("gravity_compensated",)):
                ratios[name].append(remedied / clean)
        dataset, robot = read(RandomArm(np.random.default_rng([seed, 0])).clean(), folder)
        for name, given in (("No fault", robot), ("No fault, and no URDF", None)):
            if found := diagnose(dataset, given).explanations:
                print(name, seed, "->", [e.words for e in found], flush=True)
            counts[name]["wrong" if found else "none"] += 1
    rows = [
        (name, count.total(), count["true"], count["wrong"], count["none"], max(ratios[name], default=""))
        for name, count in sorted(
            counts.items(), key=lambda item: item[0].startswith("All") + 2 * item[0].startswith("No")
        )
    ]
    header = (
        "Fault",
        "Logs",
        "True cause named",
        "Only a wrong one",
        "None",
        "Worst remedied nMSE over the clean log's",
    )
    record("diagnosis", header, rows)


def real(arguments, folder):
    rows = []
    for case in cases(arguments.data, arguments.ur10e):
        layout = load_layout(
            LAYOUTS / f"{case.layout}.yaml" if case.layout else None, cutoff=10 if case.options else None
        )
        paths = list(dict.fromkeys(path for path in case.training + case.test if isinstance(path, Path)))
        groups, cells = [paths, *([path] for path in paths if len(paths) > 1)], []
        for robot in (load_robot(case.urdf) if case.urdf else None, None)[not case.urdf :]:
            joints = (robot.joint_names, robot.prismatic) if robot else ()
            found = [diagnose(load_dataset(group, layout, *joints), robot) for group in groups]
            for group, diagnosis in zip(groups, found, strict=True):
                if diagnosis.explanations or diagnosis.unexplained:
                    print(case.name, group[0].name, len(group), bool(robot), diagnosis, flush=True)
            cells.append(sum(bool(diagnosis.explanations) for diagnosis in found))
        rows.append((case.name, len(groups), *(["no URDF", *cells][-2:])))
    record("diagnosis-real", ("Data", "Runs", "With a remedy, given the URDF", "And without"), rows)


def check(*arguments):
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        return command_line(["check", *map(str, arguments)]), output.getvalue()


def arms(arguments, folder):
    """A refusal's remedy is followed as it is printed."""
    files = [
        f for name in FIXED_BASE for f in sorted(arguments.clone.glob(f"robots/{name}_description/**/*.urdf"))
    ]
    outcomes = defaultdict(list)
    for file in [*files, arguments.clone / "robots/talos_data/robots/talos_left_arm.urdf"]:
        if arguments.only and file.stem not in arguments.only:
            continue
        status, printed = check(file, "--duration", arguments.duration)
        result = "Runs"
        if status and (chains := re.findall(r"^  (--joints) (\S+)", printed, re.MULTILINE)):
            status, printed = check(file, *chains[0], "--duration", arguments.duration)
            result = "Refused, and runs with the first `--joints` that it lists"
        if status:
            result = "Refused, as it has no links" if "no links" in printed else "Fails"
            print(file.name, printed, flush=True)
        outcomes[result].append(file.stem)
    record(
        "published-check",
        ("Outcome", "Files", "Which"),
        [(k, len(v), ", ".join(v)) for k, v in outcomes.items()],
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    parts = {part: commands.add_parser(part.__name__) for part in (random, real, arms)}
    for part, command in parts.items():
        command.set_defaults(part=part)
    parts[random].add_argument("--count", type=int, default=100)
    parts[random].add_argument("--seed", type=int, default=0, help="the first")
    parts[real].add_argument("data", type=Path, help="holds double_pendulum, kuka_kr300 and the others")
    parts[real].add_argument("--ur10e", type=Path, help="a clone of shamilmamedov/dynamic_calibration")
    parts[arms].add_argument("clone", type=Path)
    parts[arms].add_argument("--duration", type=float, default=10.0)
    parts[arms].add_argument("--only", nargs="+", metavar="NAME", help="such as panda")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, threadpool_limits(1):
        arguments.part(arguments, Path(folder))


if __name__ == "__main__":
    main()
