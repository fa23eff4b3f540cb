"""What was learnt, outside robodyn: an exported model in MuJoCo, and the mass of a payload.

python benchmarks/learnt.py simulated
python benchmarks/learnt.py real CLONE    # of shamilmamedov/dynamic_calibration
"""

import argparse
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory

import mujoco
import numpy as np
from random_logs import RandomArm
from real_logs import LAYOUTS, cases, command_line, scores_of
from results import record
from threadpoolctl import threadpool_limits

from robodyn_control import load_model, load_robot
from robodyn_control.learning.dataset import load_dataset
from robodyn_control.learning.logs.layout import load_layout
from robodyn_control.learning.offline.payload import estimate_payload, unloaded_model
from robodyn_control.learning.scores import evaluate, summarise

ARMS = 30


def arm6(folder):
    """Under PID in the simulator: 30 s bare, and 10 s of another path with the load."""

    def simulate(name, seconds, mass, seed):
        path = [
            "--set=trajectory.kind=random",
            f"--set=trajectory.seed={seed}",
            f"--set=plant.payload_mass={mass}",
        ]
        command_line(
            ["simulate", "--robot=arm6", "--law=pid", f"--duration={seconds}", *path, f"-o{folder / name}"]
        )
        return folder / name

    bare, model, rows = simulate("bare.csv", 30, 0, 0), folder / "bare.npz", []
    scores_of("train", bare, "--robot=arm6", "--model=rigid", "-o", model)
    for seed, mass in enumerate((1, 8), 1):
        log = simulate("loaded.csv", 10, mass, seed)
        found = [scores_of("payload", first, log, "--robot=arm6") for first in (model, bare)]
        found.append(
            scores_of("train", log, "--robot=arm6", "--model=rigid", "-o", folder / "m.npz")["payload"]
        )
        rows.append((mass, *(f"{f['mass']:.3f} ± {f['mass_deviation']:.2g}" if f else "none" for f in found)))
    record("payload-arm6", ("Load, kg", "From a model", "From two logs", "From `train` and the URDF"), rows)


def random_arms(folder):
    """30 s bare, and 10 s of another motion with 5 to 25% of the arm's mass."""
    results = {
        "As it was": [],
        "Friction 30% higher, gear loss doubled": [],
        "Each torque's scale 3% off": [],
    }
    for seed in range(ARMS):
        arm = RandomArm(random := np.random.default_rng([seed, 2]))
        mass, bare = arm.mass * random.uniform(0.05, 0.25), arm.record(30)
        same, scales = arm.record(10, mass), random.normal(1, 0.03, arm.joints)
        arm.coulomb, arm.viscous, arm.load_friction = (
            1.3 * arm.coulomb,
            1.3 * arm.viscous,
            2 * arm.load_friction,
        )
        robot, model = load_robot(arm.urdf), None

        def read(log, scale, robot=robot):
            layout = load_layout(effort_scale=scale)
            return load_dataset([log.write(folder)[0]], layout, robot.joint_names, robot.prismatic)

        for errors, log, scale in zip(
            results.values(), (same, arm.record(10, mass), same), (None, None, scales), strict=True
        ):
            model = model if model and scale is None else unloaded_model(read(bare, scale), robot)
            found = estimate_payload(read(log, scale), robot, model)
            errors.append(
                (
                    abs(found.mass / mass - 1),
                    found.mass_told,
                    abs(found.mass - mass) < 2 * found.mass_deviation,
                    np.linalg.norm(found.center - arm.centre),
                )
            )
    rows = []
    for name, errors in results.items():
        error, told, covered, centre = np.array(errors).T
        error, centre = 100 * error[told > 0], 1e3 * centre[told > 0]
        rows.append(
            (
                name,
                len(error),
                int(np.sum(error < 3)),
                np.median(error),
                error.max(),
                np.median(centre),
                int(covered.sum()),
            )
        )
    header = (
        f"{ARMS} random arms",
        "Mass told",
        "Within 3%",
        "Median error, %",
        "Worst, %",
        "Centre's median error, mm",
        "Within two deviations",
    )
    record("payload-random", header, rows)


def simulated(arguments, folder):
    random_arms(folder)
    arm6(folder)


def mujoco_torque(file, motion):
    model = mujoco.MjModel.from_xml_path(str(file))
    data, torques = mujoco.MjData(model), []
    for data.qpos, data.qvel, data.qacc in zip(*motion, strict=True):
        mujoco.mj_inverse(model, data)
        torques.append(data.qfrc_inverse.copy())
    return np.array(torques)


def real(arguments, folder):
    case, file, layout = next(cases(folder, arguments.clone)), folder / "m.npz", LAYOUTS / "ur10e.yaml"
    scores_of("train", *case.training, "--layout", layout, "--robot", case.urdf, "--model=rigid", "-o", file)
    for suffix in ("urdf", "xml"):
        command_line(["export", str(file), "--robot", str(case.urdf), "-o", str(folder / f"out.{suffix}")])
    robot, model, test = load_robot(case.urdf), load_model(file), load_dataset(case.test, load_layout(layout))
    measured, poses = test.examples.torque, robot.random_positions(200) / 2
    error = mujoco_torque(folder / "out.xml", test.examples.motion) - measured
    urdf, rest = load_robot(folder / "out.urdf").dynamics(), 0 * poses
    gap = mujoco_torque(folder / "out.xml", (poses, rest, rest)) - [urdf.gravity(q) for q in poses]
    rows = [
        ("nMSE of the `rigid` model", evaluate(model, test)[0]["nmse"]),
        (
            "nMSE of the MJCF, by `mj_inverse`",
            summarise(test.joint_names, test.units, error, measured)["nmse"],
        ),
        ("Gravity torque of the MJCF less the URDF's, at most, Nm", float(np.abs(gap).max())),
    ]
    record("export-ur10e", ("The UR10e, on its fifth log", ""), rows)

    logs = [load_dataset([log], load_layout(layout)) for log in case.training + case.test]
    models = [unloaded_model(log, robot) for log in logs]
    parts = [test.read_again(start=start, end=start + 10) for start in (1.0, 11.0, 21.0, 31.0, 41.0)]
    trials = {
        "The model, and the fifth log": [(test, model)],
        "The model, and 10 s of that log": [(part, model) for part in parts],
        "One log, and another": [(logs[i], models[k]) for i, k in permutations(range(len(logs)), 2)],
    }
    rows = []
    for name, pairs in trials.items():
        found = [estimate_payload(log, robot, unloaded) for log, unloaded in pairs]
        masses, deviations = np.abs([f.mass for f in found]), [f.mass_deviation for f in found]
        rows.append((name, len(pairs), np.median(masses), masses.max(), np.median(deviations)))
    record(
        "payload-ur10e",
        ("The UR10e, with no load", "Trials", "Median error, kg", "Worst, kg", "Stated deviation, kg"),
        rows,
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    commands.add_parser("simulated").set_defaults(part=simulated)
    (command := commands.add_parser("real")).set_defaults(part=real)
    command.add_argument("clone", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, threadpool_limits(1):
        arguments.part(arguments, Path(folder))


if __name__ == "__main__":
    main()
