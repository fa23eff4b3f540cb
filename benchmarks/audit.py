"""The servo's model and the audit: on real logs, and on generated ones.

python benchmarks/audit.py promise [COUNT [FIRST_SEED]]
python benchmarks/audit.py findings [COUNT]
python benchmarks/audit.py growth
python benchmarks/audit.py replay SAGE_FOLDER G1_FOLDER A.mat C.mat
python benchmarks/audit.py real LOG...
"""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from results import record
from servo_logs import JOINTS, KINDS, SAGE_SPLIT, draw_servo, goals, respond

from robodyn_cli.servo import write_motion
from robodyn_control.laws.servo import offline
from robodyn_control.laws.servo.structure import ArmStructure
from robodyn_control.learning.logs.layout import Layout
from robodyn_control.learning.logs.reading import read_logs
from robodyn_control.learning.servo import training
from robodyn_control.learning.servo.tracks import Track, best_shifts, read_tracks
from robodyn_sim.audit.verdict import ERRORS, Audit, audit

FAULTS = ("offset", "command_is_copy", "free_drive", "speed_cap", "odd_episode")
SECONDS, EPISODES = 24, 4


def encoded(servo: dict[str, Any], position: Any) -> Any:
    return np.rint(position / servo["count"]) * servo["count"]


def audited(servo: dict[str, Any], command: Any, position: Any, episodes: int = 1) -> Audit:
    """Through files, and the servo's encoder."""
    table = np.column_stack([servo["period"] * np.arange(len(command)), command, encoded(servo, position)])
    with TemporaryDirectory() as folder:
        for number, part in enumerate(np.array_split(table, episodes)):
            write_motion(Path(folder) / f"{number}.csv", JOINTS, ("command", "position"), part)
        return audit(read_tracks([folder], Layout(), None))


def promise(count: int = 30, first: int = 500) -> None:
    """Each servo's audit, and then new goals that its file has corrected, both as its encoders see."""
    servos = [draw_servo(first + seed) for seed in range(count)]
    logs = [goals(first + seed, SECONDS, servo["period"])[1] for seed, servo in enumerate(servos)]
    results = list(map(audited, servos, logs, respond(servos, logs)))
    new = [goals(first + 500 + seed, 15, servo["period"]) for seed, servo in enumerate(servos)]
    plans = [
        offline.correct(result.file.model, result.file.limits, *path, ArmStructure())
        for result, path in zip(results, new, strict=True)
    ]
    motions = respond(2 * servos, [plan.command for plan in plans] + [path for _, path in new])
    motions = list(map(encoded, 2 * servos, motions))
    rows = []
    for k, (result, plan, (times, path)) in enumerate(zip(results, plans, new, strict=True)):
        delivered = np.sqrt(np.square(motions[k][plan.time >= 0][: len(path)] - path).mean())
        shifted = np.sqrt(best_shifts([Track(times, path, motions[count + k], times[1])])[1].mean())
        helps, promised = result.summary["verdict"] == "helps", result.summary["expected_error"]
        rows.append((promised / delivered, delivered / shifted, helps))
        print(
            k,
            KINDS[k % 5],
            result.summary["verdict"],
            *np.round([1e3 * shifted, 1e3 * delivered, 1e3 * promised], 3),
        )
    ratio, left, helps = np.transpose(rows)
    header = (
        "Seeds",
        "Within a factor of 2",
        "Promised over delivered",
        "`helps`",
        "Of those, gain under a fifth",
    )
    span, wrong = f"{ratio.min():.2g} to {ratio.max():.2g}", int(helps @ (left > 0.8))
    row = f"{first} to {first + count - 1}", (abs(np.log2(ratio)) < 1).sum(), span, int(helps.sum()), wrong
    record("audit-promise", header, [row], write=count == 30)


def findings(count: int = 100) -> None:
    """Every fault on every kind of servo, and a quarter as many clean logs."""
    faults = [FAULTS[(k + k // 5) % 5] if k < count else "none" for k in range(count + count // 4)]
    servos, random = [draw_servo(100 + k) for k in range(len(faults))], np.random.default_rng(0)
    logs = [goals(100 + k, 20, servo["period"])[1] for k, servo in enumerate(servos)]
    joints = random.integers(3, size=len(faults))
    for fault, servo, command, j in zip(faults, servos, logs, joints, strict=True):
        if fault == "speed_cap":
            servo["speed"][j] = (
                random.uniform(0.4, 0.7) * np.abs(np.diff(command[:, j])).max() / servo["period"]
            )
    # In the odd episode, the arm has more delay or a payload.
    changed = [
        servo | ({"delay": servo["delay"] + 0.1} if k % 2 else {"sag": servo["sag"] + 0.06, "integral": 0})
        for k, servo in enumerate(servos)
    ]
    motions, totals = respond(servos + changed, 2 * logs), {fault: Counter[str]() for fault in faults}
    for k, (fault, servo, u, y, j) in enumerate(zip(faults, servos, logs, motions, joints, strict=False)):
        seen, episodes = encoded(servo, y), EPISODES if k % 2 else 1
        if fault == "offset":
            u[:, j] += random.choice([-1, 1]) * random.uniform(0.1, 0.5)
        elif fault == "command_is_copy":
            u = seen.take(np.arange(len(u)) + random.integers(2), axis=0, mode="clip")
        elif fault == "free_drive":
            rows = slice(first := len(u) // 3, first + round(random.uniform(2, 6) / servo["period"]))
            u[rows] = seen[rows]
        elif fault == "odd_episode":
            rows, episodes = np.array_split(np.arange(len(u)), EPISODES)[random.integers(EPISODES)], EPISODES
            y[rows] = motions[len(faults) + k][rows]
        found = audited(servo, u, y, episodes).summary["findings"]
        joint = JOINTS[j] if fault in ("offset", "speed_cap") else None
        right = [each["kind"] == fault and joint in (None, each["joint"]) for each in found]
        totals[fault].update(logs=1, named=int(any(right)), false=right.count(False))
        if right != [True] * (fault != "none"):
            print(k, KINDS[k % 5], fault, joint, [each["text"][:90] for each in found], flush=True)
    rows = [(fault, *(own[key] for key in ("logs", "named", "false"))) for fault, own in totals.items()]
    record("audit-findings", ("Fault", "Logs", "Named", "False findings"), rows, write=count == 100)


def growth(seconds: int = 120) -> None:
    """The CPU time for a log, and for one ten times as long."""
    servo, rows = draw_servo(0), []
    command = goals(0, 10 * seconds, servo["period"])[1]
    [position] = respond([servo], [command])
    for share in (10, 1):
        began = time.process_time()
        length = audited(servo, *(x[: len(x) // share] for x in (command, position))).summary["seconds"]
        rows.append((round(length), time.process_time() - began))
    record("audit-growth", ("Log, s", "CPU, s"), rows)


def replay(sage: Path, g1: Path, *kuka: Path) -> None:
    """The forward model of real servos, with no description, on motion that it was not fitted to."""
    names = {"position": ("rec.act_pos_mot_deg",), "command": ("rec.ref_pos_deg",), "position_unit": ("deg",)}
    episodes, rows = sorted(g1.glob("data/*/*.parquet")), []
    right = next(read_logs(episodes[:1], signal="command")).joint_names[7:14]
    for name, fitted, scored, layout, joints in (
        ("SO-101", *([sage / each for each in part] for part in SAGE_SPLIT), Layout(), None),
        ("Unitree G1", episodes[10:25], episodes[25:40], Layout(), right),
        ("KUKA KR300", kuka[:1], kuka[1:], Layout(time="rec.time_cont", **names), None),
    ):
        log, before = read_tracks(fitted, layout, joints), time.process_time()
        file, spent = training.train(log), time.process_time() - before
        scores, _ = training.evaluate(file, read_tracks(scored, layout, log.joint_names).tracks)
        errors = [1e3 * scores[name] for name in ("uncorrected", "shifted", "rmse")]
        rows.append([name, *errors, scores["ratio"], file.scores["ratio"], file.scores["seconds"], spent])
    header = (
        "Arm",
        "As recorded",
        "Best shifts",
        "Replay",
        "Over the shifts",
        "In `train`",
        "Log, s",
        "Fit, s",
    )
    record("servo-replay", header, rows)


def real(*logs: Path) -> None:
    """The whole command, with its report."""
    rows = []
    for log in logs:
        with TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "robodyn_cli", "audit", log, "-o", folder, "--json"]
            process = subprocess.Popen(command, stdout=subprocess.PIPE)
            result, cost = json.load(process.stdout), os.wait4(process.pid, 0)[2]
        errors = (1e3 * (result["arm"] or result)[key] for key in ERRORS)
        spent = cost.ru_utime + cost.ru_stime, cost.ru_maxrss // 1024
        rows.append(
            (log.name, result["seconds"], result["verdict"], *errors, len(result["findings"]), *spent)
        )
    header = (
        "Log",
        "Seconds",
        "Verdict",
        "As recorded",
        "Less the lag",
        "Promised",
        "Findings",
        "CPU, s",
        "MiB",
    )
    record("audit-real", header, rows)


if __name__ == "__main__":
    part = {each.__name__: each for each in (promise, findings, growth, replay, real)}[sys.argv[1]]
    part(*map(Path if part in (replay, real) else int, sys.argv[2:]))
