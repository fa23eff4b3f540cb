"""Position mode on simulated servos.

python benchmarks/position_mode.py servos industrial=kr10.urdf compliant=panda.urdf soft=jaco2.urdf
python benchmarks/position_mode.py goals so101.urdf
python benchmarks/position_mode.py stop kr10.urdf
python benchmarks/position_mode.py gears kr10.urdf
python benchmarks/position_mode.py cost
python benchmarks/position_mode.py memory
"""

import argparse
import gc
import sys
import time
from dataclasses import replace
from itertools import pairwise, permutations
from pathlib import Path
from types import FunctionType, ModuleType

import numpy as np
from results import record
from servo_rig import GoalRun, JointPath, ServoRig, circle, move

from robodyn_control import Robot, State, load_robot, make_mode
from robodyn_sim.plant import default_parameters

WORK = 45.0
"""Seconds of other goals before the circle."""
SLOWEST = 2.0
"""Rad/s. An arm with lower speed limits, such as the Jaco2, cannot run the circle, so it gets these."""
UNCORRECTED = {"law": "none", "position.learn": False}


def arm(source: str) -> Robot:
    robot = load_robot(source)
    return replace(robot, velocity_limit=np.maximum(robot.velocity_limit, SLOWEST))


def share(error: float, baseline: float) -> str:
    return f"1/{baseline / error:.0f}"


def harshness(run: GoalRun, path: JointPath) -> float:
    return float(np.abs(run.points.acceleration).max() / np.abs(path.accelerations).max())


def servos(arguments: argparse.Namespace) -> None:
    for servo, _, source in (each.partition("=") for each in arguments.pairs):
        robot, names = arm(source), (servo, Path(source).stem)
        rig = ServoRig(robot, servo)
        path = circle(robot, rig.home)
        sent = ServoRig(robot, servo, UNCORRECTED).run(path)
        plain, shifted = sent.error(), sent.shifted_error()
        rig.work(WORK)
        runs = [rig.run(path) for _ in range(11)]
        first, last = runs[0].error(), runs[-1].error()
        errors = [1e3 * each for each in (plain, shifted, first, last)]
        ratios = [f"{share(each, shifted)} ({share(each, plain)})" for each in (first, last)]
        header = ["Servo", "Arm", "As sent", "Shifted", "First run", "After ten", "First run, share"]
        record(
            "position-servos",
            [*header, "After ten, share", "Acceleration"],
            [[*names, *errors, *ratios, max(harshness(run, path) for run in runs)]],
            keys=2,
        )
        rig.plant.set_parameters({"plant.payload_mass": 1.5 * rig.plant.parameters["plant.payload_mass"]})
        rig.work(20.0, seed=1)
        # Another circle, since iterative learning must have no part in it.
        again = rig.run(
            JointPath(path.times, path.positions[::-1], -path.velocities[::-1], path.accelerations[::-1])
        )
        record(
            "position-payload",
            ["Servo", "Arm", "Before", "20 s after the change"],
            [[*names, 1e3 * first, 1e3 * again.error()]],
            keys=2,
        )


def goals(arguments: argparse.Namespace) -> None:
    """New moves between random poses, on the servo that is nearest to a real one."""
    for source in arguments.robots:
        rigs = [ServoRig(arm(source), "sticking", given) for given in (UNCORRECTED, {})]
        rigs[1].work(WORK)
        home, random = rigs[0].home, np.random.default_rng(7)
        poses = [home, *(home + random.uniform(-0.4, 0.4, (8, len(home))))]
        alone, ours = ([rig.run(move(*pair, 1.5)) for pair in pairwise(poses)] for rig in rigs)
        errors = [[run.error() for run in alone], [run.shifted_error() for run in alone]]
        errors = np.sqrt(np.square([*errors, [run.error() for run in ours]]).mean(axis=1))
        header = ["Arm", "As sent", "Shifted", "`servo`", "Share"]
        record("position-goals", header, [[Path(source).stem, *1e3 * errors, share(errors[2], errors[1])]])


def stop(arguments: argparse.Namespace) -> None:
    """A goal whose last 20 mrad of the first joint lie in a wall."""
    rig = ServoRig(arm(arguments.robot), "compliant", {"rate": 125.0})
    rig.work(15.0)
    tip, turn = rig.robot.dynamics().tip_position, np.eye(rig.robot.joints)[0]
    there, forces = rig.home + 0.3 * turn, []
    wall = {
        "plant.wall_point": tip(there - 0.02 * turn),
        "plant.wall_normal": tip(there - 0.04 * turn) - tip(there),
    }
    rig.plant.set_parameters(wall)
    for _ in range(80):
        rig.run(move(rig.home, there, 0.8))
        forces.append(float(np.linalg.norm(rig.plant.external_force)))
        rig.run(move(there, rig.home, 0.8))
    record("position-stop", ["Force, N: first", "Most", "Last"], [[forces[0], max(forces), forces[-1]]], 0)


def overshoot(run: GoalRun) -> float:
    """Beyond where the tip comes to rest, since the gears sag."""
    along = run.wanted[-1] - run.wanted[0]
    return float(((run.reached - run.reached[-20:].mean(axis=0)) @ along).max() / np.linalg.norm(along))


def gears(arguments: argparse.Namespace) -> None:
    robot = arm(arguments.robot)
    realistic = default_parameters(robot, {"plant.preset": "realistic"})
    elastic = {name: realistic[name] for name in ("plant.stiffness", "plant.gear_damping")}
    for load, given in (("None", elastic | {"plant.payload_mass": 0.0}), ("Unknown", elastic)):
        rig = ServoRig(robot, "industrial", given)
        path = circle(robot, rig.home)
        errors = [ServoRig(robot, "industrial", given | UNCORRECTED).run(path).shifted_error()]
        rig.work(15.0)
        rig.mode.set_parameters({"position.learn": False})
        errors.append(rig.run(path).error())
        rig.mode.set_parameters({"gear_stiffness": elastic["plant.stiffness"]})
        errors.append(rig.run(path).error())
        turned, alone = (
            rig.home + 0.08 * np.eye(robot.joints)[0],
            ServoRig(robot, "industrial", given | UNCORRECTED),
        )
        quick = [move(*ends, t) for t in (0.2, 0.25, 0.35, 0.5) for ends in permutations((rig.home, turned))]
        bare = np.array([overshoot(alone.run(each)) for each in quick])
        for stiffness in (0.0, elastic["plant.stiffness"]):
            rig.mode.set_parameters({"gear_stiffness": stiffness})
            rig.run(move(rig.home, rig.home, 1.0))
            errors.append(max([overshoot(rig.run(each)) for each in quick] - bare))
        header = ["Payload", "Shifted", "`servo`", "With `gear_stiffness`", "Overshoot added", "With it"]
        record("position-gears", header, [[load, *1e3 * np.array(errors)]])


def cost(_: argparse.Namespace) -> None:
    rig, rows = ServoRig(load_robot("arm6"), "soft"), []
    rig.work(15.0)
    for duration in (10.0, 100.0):
        path, seconds = move(rig.home, rig.home + 0.5, duration), []
        for _repeat in range(5):
            rig.mode.stop()
            rig.step(1.0)
            before = time.process_time()
            rig.mode.follow(0.0, *path)
            rig.mode.points()
            seconds.append(time.process_time() - before)
        rows.append([f"{duration:g} s", 1e3 * np.median(seconds), share(np.median(seconds), duration)])
    record("position-speed", ["Goal", "Corrected in, ms", "Of its duration"], rows)


def memory(_: argparse.Namespace) -> None:
    """Goals that never repeat, on a servo that only lags, so that the plant costs no time."""
    robot, random, period = load_robot("axis"), np.random.default_rng(0), 0.05
    mode, position, now, rows = make_mode("position", robot, {"rate": 1 / period}), robot.home, 0.0, []
    mode.update(State(now, position))
    command, pose = (np.zeros(1), position), position
    for end in (10, 60):
        while now < 60 * end:
            target = robot.home + random.uniform(-1, 1, 1)
            mode.follow(0.0, *move(pose, target, random.uniform(2, 6)))
            pose = target
            while now < mode.trajectory_end + 0.5:
                now += period
                position = position + 0.4 * (np.interp(now, *command) - position)
                if (points := mode.update(State(now, position))) is not None:
                    command = points.time, points.position[:, 0]
        rows.append([f"{end} minutes", size_of(mode) / 1e6])
    record("position-memory", ["After", "Held, MB"], rows)


def size_of(root: object) -> int:
    """Bytes in all data that ``root`` refers to."""
    found, waiting = {}, [root]
    while waiting:
        each = waiting.pop()
        if id(each) not in found and not isinstance(each, type | ModuleType | FunctionType):
            found[id(each)] = each
            waiting += [each.base] if isinstance(each, np.ndarray) else gc.get_referents(each)
    return sum(map(sys.getsizeof, found.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parts = {}
    for part in (goals, servos, stop, gears, cost, memory):
        parts[part] = commands.add_parser(part.__name__)
        parts[part].set_defaults(part=part)
    parts[servos].add_argument("pairs", nargs="+", metavar="SERVO=ROBOT")
    parts[goals].add_argument("robots", nargs="+")
    parts[stop].add_argument("robot")
    parts[gears].add_argument("robot")
    arguments = parser.parse_args()
    arguments.part(arguments)


if __name__ == "__main__":
    main()
