"""Position mode against the arm alone, on generated servos, faults and goals.

python benchmarks/position_cases.py --count 500
"""

import argparse
from contextlib import suppress

import numpy as np
from results import record
from servo_rig import move, working_pose

from robodyn_cli import options
from robodyn_control import load_robot, signals
from robodyn_control.errors import TrajectoryError
from robodyn_sim.parallel import Failure, Workers
from robodyn_sim.plant import Plant, default_parameters
from robodyn_sim.plant.servos import HOBBY, KINDS
from robodyn_sim.rig import Rig, assemble

CASES = ("none", "stop", "cap", "servo", "tool", "old file", "quick", "stream", "late", "repeats")
MEASURES = ("path", "overshoot", "final pose")
ALLOWED = np.array([0.0, 2e-4, 0.0])
"""Metres, beyond a tenth of the arm's own error and a count of each encoder."""
SETTLING = 0.6


def servo_settings(kind: str, random: np.random.Generator) -> dict:
    own = KINDS[kind]
    return {
        "plant.servo_gain": own.gain * random.uniform(0.6, 1.4),
        "plant.servo_damping": own.damping * random.uniform(0.8, 1.5),
        "plant.servo_delay": random.uniform(0, 0.08),
        "plant.servo_filter": random.uniform(0, 0.08),
    }


class Arm:
    """One generated arm, which has learnt from 8 to 25 s of goals."""

    def __init__(self, seed: int) -> None:
        random, self.kind = np.random.default_rng(seed), list(KINDS)[seed % len(KINDS)]
        self.robot = load_robot("arm6" if seed % 5 == 0 else "scara")
        self.home, usual = working_pose(self.robot), default_parameters(self.robot)
        rate = 50.0 if self.kind in HOBBY else float(random.choice([100, 125]))
        self.given = servo_settings(self.kind, random) | {
            "mode": "position",
            "rate": rate,
            "plant.servo": self.kind,
            "plant.servo_rate": rate,
            "plant.start": self.home,
            "plant.payload_mass": usual["plant.payload_mass"] * random.uniform(0.3, 1.2),
            "plant.stiction": random.uniform(1, 1.5),
        }
        if self.robot.rotor_inertia.all() and seed % 10 == 0:
            elastic = default_parameters(self.robot, {"plant.preset": "realistic"})
            self.given |= {name: elastic[name] for name in ("plant.stiffness", "plant.gear_damping")}
        rig, pose, seconds = self.rig({}), self.home, random.uniform(8, 25)
        while rig.time < seconds:
            target = self.home + random.uniform(-0.4, 0.4, self.robot.joints)
            rig.mode.follow(0.0, *move(pose, pose := target, random.uniform(0.9, 1.8)))
            rig.step(rig.mode.trajectory_end + 0.2 - rig.time)
        self.state = rig.mode.state()

    def rig(self, changes: dict, state: dict | None = None) -> Rig:
        rig = Rig(*assemble(self.robot, self.given | changes))
        rig.mode.restore(state or {})
        rig.plant.command_position(self.home)
        rig.step(SETTLING)
        return rig

    def errors(self, case: str, seed: int, corrected: bool) -> np.ndarray:
        """The worst of each measure over the case's goals, at the true tip."""
        random, tip = np.random.default_rng(seed), self.robot.dynamics().tip_position
        size, duration = random.uniform(0.1, 0.5), random.uniform(0.9, 1.6)
        if case == "quick":
            duration = random.uniform(0.2, 0.5)
            size = duration * random.uniform(0.1, 0.4)
        there = self.home + size * random.choice([-1, 1], self.robot.joints) * random.uniform(
            0.3, 1, self.robot.joints
        )
        faults = {
            "cap": {"plant.servo_speed": size / duration * random.uniform(0.8, 1.3)},
            "servo": servo_settings(self.kind, random),
            "tool": {"plant.payload_mass": self.given["plant.payload_mass"] * random.choice([0, 0.5, 1.5])},
        }
        faults["old file"] = faults["servo"] | faults["tool"]
        if case == "stop":
            along = tip(there) - tip(self.home)
            point = tip(there) - along * random.uniform(0.02, 0.1)
            faults["stop"] = {"plant.wall_point": point, "plant.wall_normal": -along}
        bare = {} if corrected else {"law": "none", "position.learn": False}
        rig = self.rig(bare | (faults[case] if case == "old file" else {}), self.state if corrected else None)
        worst, pairs = np.zeros(3), {"repeats": 8, "stop": 3}.get(case, 1)
        for index, (start, end) in enumerate([(self.home, there), (there, self.home)] * (1 + pairs)):
            if index == 2 and case in ("cap", "servo", "tool", "stop"):
                self._change(rig, faults[case])
            path = move(start, end, duration)
            self._send(rig, path, case if corrected and index >= 2 else "", random)
            positions = rig.step(max(rig.mode.trajectory_end - rig.time, 0.0) + SETTLING).position
            if case == "stream" and corrected and index >= 2:
                # A refused stream moves the arm only as far as its first points. The goal follows whole.
                rig.mode.follow(0.0, [duration], [end])
                positions = np.vstack([positions, rig.step(duration + 0.3 + SETTLING).position])
            reached, wanted = (np.array([tip(q) for q in each]) for each in (positions, path.positions))
            arrival = wanted[-1] - wanted[-6]
            beyond = ((reached - wanted[-1]) @ arrival / np.linalg.norm(arrival))[len(reached) // 3 :].max()
            off, _, final = signals.path_errors(reached, wanted)
            worst = np.maximum(worst, [off, beyond, final])
        return worst

    def noise(self) -> float:
        """How far one count of every encoder moves the tip."""
        counts = default_parameters(self.robot, self.given).get("plant.encoder_counts", 2**17)
        return (
            2 * np.pi / counts * np.linalg.norm(self.robot.dynamics().tip_jacobian(self.home), axis=0).sum()
        )

    def _change(self, rig: Rig, changes: dict) -> None:
        """At rest. A new servo needs a new plant, which starts where the old one stands."""
        if any(name.startswith("plant.servo") for name in changes):
            given = {name: value for name, value in self.given.items() if name != "mode"}
            rig.plant = Plant(self.robot, given | changes | {"plant.start": rig.plant.measure()})
        else:
            rig.plant.set_parameters(changes)
        rig.step(SETTLING)

    def _send(self, rig: Rig, path: tuple, case: str, random: np.random.Generator) -> None:
        if case != "stream":
            rig.mode.follow(0.0, *path)
            if case == "late":
                sense, rig.sense = rig.sense, lambda state: None
                rig.step(random.uniform(0.1, 0.5))
                rig.sense = sense
                rig.step(0.05)
            return
        start, preview, single = rig.time, random.choice([0.05, 0.1, 0.2]), random.random() < 0.5
        while rig.time < start + path.times[-1] / 2:
            rows = np.abs(start + path.times - rig.time - preview / 2 + 0.05) <= preview / 2 + 0.05
            stamp = start + path.times[rows][0]
            window = stamp, start + path.times[rows] - stamp, *(each[rows] for each in path[1:])
            with suppress(TrajectoryError):
                rig.mode.follow(*((0.0, [preview], window[2][-1:]) if single else window))
            rig.step(0.02)


def group(seed: int) -> list[tuple]:
    """For each case on one arm: its servo, the errors alone and with robodyn, and their allowance."""
    arm = Arm(seed)
    return [
        (case, arm.kind, *(arm.errors(case, 100 * seed + k, each) for each in (False, True)), arm.noise())
        for k, case in enumerate(CASES)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first arm")
    options.add_workers(parser)
    arguments, found = parser.parse_args(), {}
    seeds = range(arguments.first, arguments.first + arguments.count // len(CASES))
    with Workers(arguments.jobs, arguments.scheduler) as workers:
        for seed, results in zip(seeds, workers.map(group, seeds), strict=True):
            if isinstance(results, Failure):
                raise SystemExit(f"arm {seed}: {results.message}")
            for case, kind, alone, ours, noise in results:
                excess = ours - 1.1 * alone - noise - ALLOWED
                found.setdefault(kind, []).append([*excess, ours[0] / alone[0]])
                for k in np.flatnonzero(excess > 0):
                    mm = f"{1e3 * ours[k]:.2f} mm against {1e3 * alone[k]:.2f}"
                    print(f"arm {seed}, {kind}, {case}: {MEASURES[k]} {mm}")
    rows = []
    for kind, table in ((kind, np.array(each)) for kind, each in reversed(found.items())):
        worse, most = (table[:, :3] > 0).sum(axis=0).tolist(), max(1e3 * table[:, :3].max(), 0.0)
        rows.append([kind, len(table), np.median(table[:, 3]), *worse, most])
    header = [
        "Servo",
        "Cases",
        "Path, median share",
        *(f"Worse in {each}" for each in MEASURES),
        "By most, mm",
    ]
    record("position-cases", header, rows)


if __name__ == "__main__":
    main()
