"""Stream mode on real operators' commands, beside the bare stream and a plain lead of the learnt lag.

python benchmarks/stream_mode.py servos G1_FOLDER G1_SERVO.npz --robot panda.urdf
python benchmarks/stream_mode.py twin G1_FOLDER G1_SERVO.npz
python benchmarks/stream_mode.py cycle G1_FOLDER G1_SERVO.npz --robot panda.urdf
python benchmarks/stream_mode.py generated G1_FOLDER G1_SERVO.npz --cases 200

The servo file is of the G1's right arm, and names the joints. Errors are rms, with no time shift.
"""

import argparse
import time
from collections import deque
from dataclasses import replace
from itertools import islice

import numpy as np
from results import record
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from robodyn_control import State, load_robot, make_mode
from robodyn_control.learning.logs.reading import read_logs
from robodyn_control.learning.servo.servo_file import load_servo_file
from robodyn_sim.plant import Plant
from robodyn_sim.plant.twin import Twin

RATE = 30
PANDA_POSE = np.array([0, 0.3, 0, -1.6, 0, 1.8, 0])
FAULTS = ("none", "blocked", "payload", "slower", "lost targets", "noise", "speed cap")


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def joined(episodes):
    """With a second's move from each to the next."""
    share, parts = np.linspace(0, 1, RATE)[1:-1, None], episodes[:1]
    for each in episodes[1:]:
        parts += [parts[-1][-1] + share**2 * (3 - 2 * share) * (each[0] - parts[-1][-1]), each]
    return np.vstack(parts)


def faster(targets, speed):
    rows = np.arange(len(targets))
    return np.column_stack([np.interp(np.arange(0, rows[-1], speed), rows, each) for each in targets.T])


def named(names):
    """A robot with no geometry or masses, as the LeRobot package has."""
    joints = "".join(
        f'<link name="{k + 1}"/><joint name="{name}" type="revolute"><parent link="{k}"/>'
        f'<child link="{k + 1}"/><limit lower="-9" upper="9" velocity="100" effort="1"/></joint>'
        for k, name in enumerate(names)
    )
    return load_robot(f'<robot name="arm"><link name="0"/>{joints}</robot>', names)


def play(arm, targets, mode=None, chunks=False, spent=None):
    """The commands and the positions. ``arm`` makes a step function from a pose."""
    step, random, rows = arm(targets[0]), np.random.default_rng(0), []
    for _ in range(20):
        position = step(targets[0])
    for k, target in enumerate(targets):
        now, began, command = 1 + k / RATE, time.thread_time(), target
        if mode and not chunks:
            mode.target(target)
        elif mode and k % 10 == 0:  # Of 1.5 s, three times a second, 3 mrad apart.
            chunk = targets[k : k + 46] + random.normal(0, 0.003 / np.sqrt(2), len(target))
            mode.follow(now, np.arange(len(chunk)) / RATE, chunk)
        if mode:
            command = mode.update(State(now, position))
        if spent is not None:
            spent.append(time.thread_time() - began)
        if mode:
            mode.learn()
        rows.append((command, position))
        position = step(command)
    return np.swapaxes(rows, 0, 1)


def learnt(robot, arm, targets):
    """What makes a mode that has learnt from ``targets``; its lag; and the first 10 s over the bare arm's."""
    mode, first = make_mode("stream", robot, {"rate": RATE}), targets[: 10 * RATE]
    mode.connect(background=False)
    positions = play(arm, targets, mode)[1]

    def frozen(parameters=None):
        other = make_mode("stream", robot, {"rate": RATE, "position.learn": False, **(parameters or {})})
        other.connect(background=False)
        other.restore(mode.state())
        return other

    early = rms(positions[: len(first)] - first) / rms(play(arm, first)[1] - first)
    return frozen, np.nan_to_num(mode.status().learnt["lag"]), early


def compare(name, arm, targets, frozen, lag, early=""):
    """Records a row, and returns the bare arm's error."""
    width = {"size": RATE + 1, "axis": 0}
    upper, lower = maximum_filter1d(targets, **width), minimum_filter1d(targets, **width)
    led = targets + lag * RATE * np.diff(targets, axis=0, prepend=targets[:1])
    runs = (
        play(arm, targets),
        play(arm, targets, frozen()),
        play(arm, led),
        play(arm, targets, frozen(), True),
    )
    bare, *errors = (rms(position - targets) for _, position in runs)
    beyond = [1e3 * np.quantile(np.maximum(q - upper, lower - q).clip(0), 0.99) for _, q in runs[:3]]
    rough = [rms(np.diff(command, 2, axis=0)) / rms(np.diff(targets, 2, axis=0)) for command, _ in runs[1:3]]
    header = ["Servo", "Bare, mrad", "Teleoperation", "Plain lead", "Chunks", "First 10 s"]
    header += ["Travel beyond, mrad: bare, robodyn, lead", "Acceleration: robodyn, lead"]
    lists = (", ".join(f"{value:.3g}" for value in each) for each in (beyond, rough))
    record("stream", header, [[name, 1e3 * bare, *(error / bare for error in errors), early, *lists]])
    return bare


def servos(arguments, file, practice, targets):
    robot, shift = load_robot(arguments.robot), PANDA_POSE - practice.mean(axis=0)
    robot = replace(robot, lower=np.full(7, -9.0), upper=np.full(7, 9.0))
    for kind in arguments.servos:

        def arm(start, kind=kind):
            plant = Plant(robot, {"rate": RATE, "plant.servo": kind, "plant.start": start})
            return lambda command: plant.command_position(command) or plant.step() or plant.measure()

        compare(kind, arm, targets + shift, *learnt(robot, arm, practice + shift))


def twin(arguments, file, practice, targets):
    def arm(start):
        return Twin(file, start, 1 / RATE).step

    def changed(start):
        """With 40% more sag, and a further lag of 50 ms."""
        step, held = arm(start), start.copy()

        def slower(command):
            held[:] += (command - held) / (1 + 0.05 * RATE)
            return step(held - 0.4 * file.model.forward.sag(held[None])[0])

        return slower

    robot, rows = named(file.joint_names), []
    frozen, lag, early = learnt(robot, arm, practice)
    bare = compare("G1 twin", arm, targets, frozen, lag, early)
    compare("G1 twin, hand twice as fast", arm, faster(targets, 2), frozen, lag)
    for speed in (2, 4):
        quick = faster(targets, speed)
        error = rms(play(arm, quick, frozen(), True)[1] - quick)
        rows.append([f"Chunks {speed} times as fast, over the bare arm at normal speed", error / bare])
    imitating = learnt(robot, changed, practice)[0]({"position.imitate": arguments.servo})
    recorded = play(arm, targets)[1]
    apart = [rms(play(changed, targets, mode)[1] - recorded) for mode in (imitating, None)]
    rows.append(["Imitation: distance from the recorded arm, over the bare arm's", apart[0] / apart[1]])
    record("stream-twin", ["Figure", "Value"], rows)


def cycle(arguments, file, practice, targets):
    """On the twin, while the mode learns. The Panda's description gives the sag the form that a node has."""
    panda = load_robot(arguments.robot)
    panda = replace(panda, lower=np.full(7, -9.0), upper=np.full(7, 9.0))
    motion = joined([practice, targets] * 10)[: 600 * RATE]
    for name, robot, rows in (("Joint names", named(file.joint_names), motion), ("URDF", panda, practice)):
        mode, spent = make_mode("stream", robot, {"rate": RATE}), []
        mode.connect(background=True)
        play(lambda start: Twin(file, start, 1 / RATE).step, rows, mode, spent=spent)
        row = [name, len(rows) / RATE, 1e3 * np.median(spent), 1e3 * max(spent)]
        record("stream-cycle", ["Robot", "Over, s", "Median, ms", "Longest, ms"], [row])


class Generated:
    """Two joints with a random delay, lag, sag and dead band, and a fault from a random time on."""

    def __init__(self, seed, cycles, start):
        self.random = random = np.random.default_rng(seed)
        self.fault, self.cycles = FAULTS[seed % len(FAULTS)], -random.integers(cycles // 2, cycles)
        self.commands = deque([start] * 5, int(random.integers(1, 5)))
        self.lag, self.sag, self.band = random.uniform([[0.01], [0], [0]], [[0.2], [0.06], [0.02]], (3, 2))
        self.position = start

    def __call__(self, command):
        self.cycles += 1
        fault = self.fault if self.cycles > 0 else "none"
        self.commands.append(
            self.commands[-1] if fault == "lost targets" and self.cycles % 9 < 3 else command
        )
        pull = (
            self.commands[0] - self.position - self.sag * np.cos(self.position) * (1 + (fault == "payload"))
        )
        share = -np.expm1(-1 / RATE / self.lag / (1 + (fault == "slower")))
        stride = {"blocked": 0.0, "speed cap": 0.3 / RATE}.get(fault, np.inf)
        self.position = self.position + (share * (pull - pull.clip(-self.band, self.band))).clip(
            -stride, stride
        )
        return self.position + (fault == "noise") * self.random.normal(0, 0.003, 2)


def generated(arguments, file, practice, targets):
    robot, cycles, ratios = named(["a", "b"]), arguments.seconds * RATE, {}
    for seed in range(arguments.cases):
        random = np.random.default_rng([seed, 1])
        part = practice[random.integers(len(practice) - cycles) :][:cycles, random.permutation(7)[:2]]

        def arm(start, seed=seed):
            return Generated(seed, cycles, start)

        mode = make_mode("stream", robot, {"rate": RATE})
        mode.connect(background=False)
        ours, bare = (rms(play(arm, part, each)[1] - part) for each in (mode, None))
        ratios.setdefault(fault := FAULTS[seed % len(FAULTS)], []).append(ours / bare)
        if ours > 1.05 * bare:
            print(f"{seed}, {fault}: {ours / bare:.3f}", flush=True)
    rows = [[k, len(v), np.median(v), max(v), sum(np.greater(v, 1.05))] for k, v in ratios.items()]
    record("stream-generated", ["Fault", "Cases", "Median", "Worst", "Over 5% worse"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    jobs = {job.__name__: job for job in (servos, twin, cycle, generated)}
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data")
    parser.add_argument("servo")
    parser.add_argument("--robot", help="the Panda's URDF")
    parser.add_argument("--servos", nargs="+", default=["sticking", "soft", "industrial"])
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=20, help="of each generated case")
    arguments = parser.parse_args()
    file = load_servo_file(arguments.servo)
    episodes = [
        log.command for log in islice(read_logs([arguments.data], None, file.joint_names, "command"), 28)
    ]
    jobs[arguments.job](arguments, file, joined(episodes[10:16])[: 45 * RATE], joined(episodes[25:]))


if __name__ == "__main__":
    main()
