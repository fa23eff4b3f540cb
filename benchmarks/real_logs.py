"""Models learnt from logs: their error on new motion, their worth in closed loop, and what they cost.

python benchmarks/real_logs.py accuracy DATA --ur10e CLONE   # docs/results.md lists the data
python benchmarks/real_logs.py loop
python benchmarks/real_logs.py size [--minutes 6 60] [--bag]
"""

import argparse
import io
import json
import os
import subprocess
import sys
import time
import timeit
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from results import record
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.interpolate import CubicSpline
from threadpoolctl import threadpool_limits

from robodyn_cli.main import main as command_line
from robodyn_control import load_model, load_robot
from robodyn_control.learning.dataset import load_dataset
from robodyn_control.learning.logs.layout import load_layout
from robodyn_control.learning.scores import summarise
from robodyn_control.models import Rigid
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

LAYOUTS = Path(__file__).parents[1] / "examples/layouts"
COLUMNS = {
    "rigid": "`rigid`",
    "lagrangian": "`lagrangian`",
    "mlp": "`mlp`",
    "auto": "`auto` picks, with a URDF",
    "auto-no-urdf": "And without",
}


@dataclass
class Case:
    name: str
    layout: str
    urdf: Path | None
    training: list
    test: list
    options: list = field(default_factory=list)


def robodyn(*arguments):
    """The command's output, its seconds on the clock and on the processor, and its peak memory in GB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "robodyn_cli", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return output, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def scores_of(*arguments):
    """What the command prints with ``--json``, run in this process."""
    with redirect_stdout(io.StringIO()) as output:
        if command_line([*map(str, arguments), "--json"]):
            raise SystemExit(1)
    return json.loads(output.getvalue())


def ur10e_logs(clone, *names):
    return [clone / f"dataset_ur10e/identification_data/ur-20_02_{name}.csv" for name in names]


def cases(data, clone):
    if clone:
        training = ur10e_logs(
            clone, "10-30sec_12harm", "12-40sec_12harm", "12-50sec_12harm", "19_14harm50sec"
        )
        yield Case(
            "UR10e", "ur10e", clone / "URe/urdf/ur10e.urdf", training, ur10e_logs(clone, "19_15harm50sec")
        )
    folder = data / "double_pendulum"
    training, test = (
        [folder / f"20220812-{name}-PM_measured.csv" for name in names.split()]
        for names in ("055032 055903 060143 060245 061157", "055640 060329 060440")
    )
    yield Case("Double pendulum", "double_pendulum", folder / "double_pendulum.urdf", training, test)
    folder = data / "kuka_kr300"
    yield Case("KUKA KR300", "kuka_kr300", None, [folder / "A.mat", folder / "B.mat"], [folder / "C.mat"])
    folder = data / "staubli_tx40"
    # The arm moves from 0.1 to 7.5 s, and 70% of the way is at 5.28 s.
    yield Case(
        "Staubli TX40",
        "staubli_tx40",
        folder / "tx40_mdh_modified.urdf",
        [folder, "--end=5.28"],
        [folder, "--start=5.28"],
    )
    folder = data / "single_axis"
    urdf = folder / "simplependul_dfki_pino_Modi.urdf"
    yield Case(
        "Single axis", "", urdf, [folder / "ddp.csv"], [folder / "direct_collocation.csv"], ["--cutoff=10"]
    )
    yield Case("TIAGo", "tiago", None, [data / "tiago", "--end=56"], [data / "tiago", "--start=56"])


def accuracy(arguments, folder):
    rows = []
    for case in cases(arguments.data, arguments.ur10e):
        if arguments.only and not any(part.lower() in case.name.lower() for part in arguments.only):
            continue
        options = [*case.options, *(["--layout", LAYOUTS / f"{case.layout}.yaml"] if case.layout else [])]
        robot = ["--robot", case.urdf] if case.urdf else []
        runs = {"rigid": ["--model", "rigid", *robot], "auto": robot} if robot else {}
        runs |= {"lagrangian": ["--model", "lagrangian"], "auto-no-urdf": [], "mlp": ["--model", "mlp"]}
        cells = {} if robot else {"rigid": "no URDF", "auto": ""}
        for name, choice in runs.items():
            if arguments.models and name not in arguments.models:
                continue
            start = time.process_time()
            promised = scores_of("train", *case.training, *options, *choice, "-o", folder / "m.npz")
            seconds = time.process_time() - start
            found = scores_of("evaluate", folder / "m.npz", *case.test, *options)
            chosen = f" ({promised['kind']})" if name.startswith("auto") else ""
            warnings = "; ".join(promised["doubts"])
            scores = f"{found['nmse']:.2g} ({promised['nmse']:.2g}{'?' if warnings else ''})"
            print(f"{case.name}, {name}{chosen}: {scores} in {seconds:.0f} s. {warnings}", flush=True)
            cells[name] = f"`{promised['kind']}`" if chosen else scores
        rows.append((case.name, *(cells.get(name, "not run") for name in COLUMNS)))
        if case.name == "UR10e":
            # Columns 20 to 25 are the currents that the arm's own model asks for.
            measured, own = (
                load_dataset(case.test, load_layout(LAYOUTS / "ur10e.yaml", effort=columns))
                for columns in ("14-19", "20-25")
            )
            torque = measured.examples.torque
            nmse = summarise(own.joint_names, own.units, own.examples.torque - torque, torque)["nmse"]
            print(f"UR10e, the arm's own controller: {nmse:.3g}")
    record("real-logs", ("Data", *COLUMNS.values()), rows, write=not arguments.models)


def loop(arguments, folder):
    """Record a minute under PID, train, and follow other paths with the trainer off."""
    log = folder / "excitation.csv"
    robodyn(
        "simulate", "--robot=arm6", "--law=pid", "--duration=60", "--set=trajectory.kind=random", "-o", log
    )
    laws, speeds, rows = {"`pid`": ("pid", {})}, [], []
    for name, options in (("`auto` with no URDF (`{}`)", []), ("`{}`", ["--robot=arm6", "--model=rigid"])):
        file = folder / f"{len(laws)}.npz"
        scores_of("train", log, *options, "-o", file)
        model = load_model(file)
        laws[name.format(model.kind)] = ("feedforward", {"feedforward.model": str(file)})
        sample = np.random.default_rng(0).normal(size=(3, 6))
        calls = partial(model.torque, *sample), partial(load_robot("arm6").dynamics().torque, *sample)
        own, peer = (min(timeit.repeat(call, number=100, repeat=50)) * 1e4 for call in calls)
        print(f"{model.kind}: one sample takes {own:.1f} us, {own / peer:.1f} times Pinocchio's RNEA")
        speeds.append((f"`{model.kind}`", round(own)))
    record("model-speed", ("Model", "Time, us"), speeds)
    for kind in ("cosine", "fourier", "random"):
        path = {"trajectory.kind": kind, "trajectory.seed": 7, "trainer.enabled": False}
        pid, *errors = (
            simulate(Scenario("arm6", law, 10.0, path | more)).error_mm for law, more in laws.values()
        )
        rows.append(
            (f"`{kind}`", f"{pid:.2f} mm", *(f"{e:.3f} mm, {pid / e:.1f} times less" for e in errors))
        )
    record("identified-loop", ("Path", *laws), rows)


def synthetic_minutes(robot, minutes):
    """Time, position and torque at 1 kHz, a minute at a time: a rigid body with friction and noise."""
    rng, body = np.random.default_rng(0), Rigid.from_robot(robot)
    pace, shift = rng.uniform(0.2, 2.0, (4, 6)), rng.uniform(0, 7, (4, 6))
    for minute in range(minutes):
        coarse, fine = 60 * minute + np.arange(1501) / 25, 60 * minute + np.arange(60_000) / 1000
        phase = pace * coarse[:, None, None] + shift
        q, v, a = (0.3 * x.sum(1) for x in (np.sin(phase), pace * np.cos(phase), -(pace**2) * np.sin(phase)))
        position = CubicSpline(coarse, q + robot.home)
        torque = CubicSpline(coarse, body.predict(q + robot.home, v, a))(fine)
        friction = 0.02 * (np.tanh(position(fine, 1) / 0.02) + position(fine, 1))
        yield (
            fine,
            position(fine),
            torque + robot.effort_limit * (friction + rng.normal(0, 0.005, torque.shape)),
        )


def write_csv(path, robot, minutes):
    with path.open("w") as file:
        print(
            "time",
            *(f"{j}/{s}" for s in ("position", "effort") for j in robot.joint_names),
            sep=",",
            file=file,
        )
        for columns in synthetic_minutes(robot, minutes):
            np.savetxt(file, np.column_stack(columns), "%.6f", ",")


def write_bag(path, robot, minutes):
    store, name = get_typestore(Stores.ROS2_JAZZY), "sensor_msgs/msg/JointState"
    state, header, moment = (
        store.types[n] for n in (name, "std_msgs/msg/Header", "builtin_interfaces/msg/Time")
    )
    with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        topic = writer.add_connection("/joint_states", name, typestore=store)
        for columns in synthetic_minutes(robot, minutes):
            for seconds, position, torque in zip(*columns, strict=True):
                stamp = round((seconds + 1) * 1e9)
                message = state(
                    header(moment(*divmod(stamp, 10**9)), ""),
                    robot.joint_names,
                    position,
                    position[:0],
                    torque,
                )
                writer.write(topic, stamp, store.serialize_cdr(message, name))


def size(arguments, folder):
    rows = []
    for minutes in arguments.minutes:
        log = folder / (f"bag{minutes}" if arguments.bag else f"{minutes}.csv")
        (write_bag if arguments.bag else write_csv)(log, load_robot("arm6"), minutes)
        output, clock, processor, memory = robodyn(
            "train", log, "--robot=arm6", "--json", "-o", folder / "m.npz"
        )
        scores = json.loads(output)
        print(f"{minutes} minutes: {clock:.0f} s; {scores['kind']}, nMSE {scores['nmse']:.2g}", flush=True)
        rows.append((minutes, round(processor), f"{memory:.2f}"))
    header = ("Log, minutes", "Processor, s", "Peak memory, GB")
    record("training-cost", header, rows, write=not arguments.bag)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    parts = {part: commands.add_parser(part.__name__) for part in (accuracy, loop, size)}
    for part, command in parts.items():
        command.set_defaults(part=part)
    parts[accuracy].add_argument("data", type=Path, help="holds double_pendulum, kuka_kr300 and the others")
    parts[accuracy].add_argument("--ur10e", type=Path, help="a clone of shamilmamedov/dynamic_calibration")
    parts[accuracy].add_argument("--only", nargs="+", metavar="NAME", help="such as UR10e or TX40")
    parts[accuracy].add_argument("--models", nargs="+", metavar="NAME", help="such as rigid or auto-no-urdf")
    parts[size].add_argument("--minutes", type=int, nargs="+", default=[6, 60])
    parts[size].add_argument("--bag", action="store_true", help="an MCAP bag, and not a CSV file")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, threadpool_limits(1):
        arguments.part(arguments, Path(folder))


if __name__ == "__main__":
    main()
