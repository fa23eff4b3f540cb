"""Contact on published arms with stiction and load friction, in torque and feed-forward mode.

python benchmarks/contact.py kr10.urdf tx90.urdf panda.urdf jaco2.urdf
python benchmarks/contact.py kr10.urdf --parts alarms
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from results import record

from robodyn_cli import options
from robodyn_control import State, load_robot, make_mode
from robodyn_control.modes import Points, mode_class
from robodyn_control.parameters import select
from robodyn_control.trajectories import make_trajectory
from robodyn_sim.plant import PARAMETERS as PLANT_PARAMETERS
from robodyn_sim.plant import Plant
from robodyn_sim.stock_controller import StockController

SIDES = np.vstack([np.eye(3), -np.eye(3)])
FORCE, LIGHT_FORCE, LIGHT = 80.0, 30.0, 30.0
"""N; and N on an arm whose moving links weigh less than this many kg."""
DEPTH, APPROACH, SECONDS = 0.02, 0.05, 1.5
"""The goal is this many metres inside a wall that is this far away, and is reached in this time."""
DRIFT, DRIFT_PERIOD = 0.15, 600.0


class Rig:
    """A mode on a plant, which the caller disturbs between runs."""

    def __init__(self, path, mode, settings):
        self.robot = robot = load_robot(path)
        self.given = given = {
            "rate": 500.0,
            "trajectory.kind": "wander",
            "plant.stiction": 1.5,
            "plant.load_friction": 0.1,
            "plant.reading_noise": 0.005 * robot.effort_limit,
        } | settings
        self.plant = Plant(robot, select(PLANT_PARAMETERS, given))
        self.mode = make_mode(mode, robot, select(mode_class(mode).declarations(), given))
        self.path = make_trajectory(robot, given, self.plant.measure())
        self.stock = mode != "torque" and StockController(robot, given, self.plant.period, robot.home)
        self.run(0.01)
        self.began = self.plant.time + 0.5
        self.sent = 0.0

    def send(self, seconds):
        """That much more of the path."""
        times = 0.02 * np.arange(round(seconds / 0.02) + 1)
        self.mode.follow(self.began + self.sent, times, *self.path.sample(self.sent + times))
        self.sent += times[-2]

    def run(self, seconds):
        plant, stock = self.plant, self.stock
        for _ in range(max(1, round(seconds / plant.period))):
            position = plant.measure()
            if stock:
                commanded = stock.reference(plant.time).position
                points = self.mode.update(
                    State(plant.time, position, None, plant.measure_torque(), commanded)
                )
                if isinstance(points, Points):
                    stock.accept(points)
                stock.command(plant, position)
            else:
                plant.command(self.mode.update(State(plant.time, position)))
            plant.step()
        return self.mode.status()


def pushes(path, mode, settings):
    """From each side in turn, for 2 s, with 4 s between."""
    rig = Rig(path, mode, settings)
    mass = sum(inertia.mass for inertia in list(rig.robot.model.inertias)[1:])
    size, payload = LIGHT_FORCE if mass < LIGHT else FORCE, rig.plant.parameters["plant.payload_mass"]
    rig.send(8 + 6 * len(SIDES))
    rig.run(6.5)
    seen, wrong, left, stays = [], [], [], False
    for force in size * SIDES:
        rig.plant.set_parameters({"plant.push": force})
        contacts = [rig.run(0.01).contact for _ in range(50)]
        seen.append(0.01 * (1 + contacts.index(True)) if any(contacts) else np.inf)
        wrong.append(np.linalg.norm(rig.mode.status().external_force - force) / size)
        rig.run(1.5)
        rig.plant.set_parameters({"plant.push": np.zeros(3)})
        status = rig.run(4.0)
        left.append(abs(status.learnt["payload"] / payload - 1))
        stays |= status.contact
        print(
            f"  {force.round()}: {seen[-1]:.2f} s, {wrong[-1]:.0%}, {left[-1]:.1%}",
            *rig.mode.events,
            flush=True,
        )
        rig.mode.events.clear()
        if status.fault:
            break
    if stays:
        raise SystemExit(f"{rig.robot.name}, {mode}: a contact outlasted its push")
    yield "Rise, s", rig.plant.parameters["plant.push_rise"]
    yield "Push, N", f"{size:g} (`{status.fault.kind}` at push {len(seen)})" if status.fault else size
    yield "Seen after, s", max(seen)
    yield "Error of the force after 0.5 s", f"{max(wrong):.0%}"
    yield "Error of the payload 4 s after it", f"{max(left):.1%}"


def at_wall(path, mode, settings, normal):
    """The peak force and the last one, and the fault."""
    rig = Rig(path, mode, settings)
    rig.send(5.0)
    rig.run(5.5)
    start = rig.run(max(rig.mode.buffer.end - rig.mode.time, 0) + 0.2).reference.position
    body, goal = rig.robot.dynamics(), start.copy()
    tip = body.tip_position(start)
    for _ in range(10):
        goal += np.linalg.pinv(body.tip_jacobian(goal)) @ (
            tip - (APPROACH + DEPTH) * normal - body.tip_position(goal)
        )
    rig.plant.set_parameters({"plant.wall_point": tip - APPROACH * normal, "plant.wall_normal": normal})
    rig.mode.follow(0, [SECONDS], [goal])
    forces = []
    for _ in range(300):
        fault = rig.run(0.01).fault
        forces.append(np.linalg.norm(rig.plant.external_force))
    if fault and not max(forces):
        raise SystemExit(f"{rig.robot.name}, {mode}: before the wall, {fault}")
    return max(forces), forces[-1], fault and fault.kind


def wall(path, mode, settings):
    for name, normal in (("Table", np.array([0, 0, 1.0])), ("Wall", np.array([0, 1.0, 0]))):
        for title, given in (("`pid`", {"law": "pid"}), ("`stop`", {"contact.reaction": "stop"})):
            peak, last, fault = at_wall(path, mode, settings | given, normal)
            yield f"{name}, {title}", f"{peak:.0f}, {last:.0f}" + (f" (`{fault}`)" if fault else "")


def alarms(path, mode, settings, minutes):
    """Friction rises and falls, as an arm warms up and cools."""
    rig = Rig(path, mode, settings)
    friction = {
        name: rig.plant.parameters[name] for name in ("plant.coulomb", "plant.viscous", "plant.load_friction")
    }
    contacts = [False]
    rig.send(2.0)
    for second in range(round(60 * minutes)):
        scale = 1 + DRIFT * np.sin(2 * np.pi * second / DRIFT_PERIOD)
        rig.plant.set_parameters({name: scale * value for name, value in friction.items()})
        rig.send(1.02)
        # A contact lasts at least 0.1 s.
        contacts += [rig.run(0.1).contact for _ in range(10)]
        if rig.mode.fault:
            raise SystemExit(f"{rig.robot.name}, {mode}: {rig.mode.fault}")
    count = sum(now and not before for before, now in itertools.pairwise(contacts))
    return Path(path).stem, mode, f"{rig.given['rate']:g}", f"{minutes:g}", count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="+")
    parser.add_argument("--modes", default="torque,feedforward")
    parser.add_argument("--parts", default="pushes,wall", help="of pushes, wall and alarms")
    parser.add_argument("--minutes", type=float, default=30.0, help="of the search for false alarms")
    parser.add_argument("--rate", type=float, default=500.0)
    parser.add_argument("--rise", type=float, default=0.0, help="seconds in which a push builds up")
    options.add_set(parser)
    arguments = parser.parse_args()
    settings, parts = (
        {"rate": arguments.rate, "plant.push_rise": arguments.rise} | options.settings(arguments),
        arguments.parts.split(","),
    )
    as_published = not arguments.set and arguments.rate == 500
    for path, mode in itertools.product(arguments.robots, arguments.modes.split(",")):
        for part, keys in ((pushes, 3), (wall, 2)):
            if part.__name__ in parts:
                cells = dict(part(path, mode, settings))
                row = Path(path).stem, mode, *cells.values()
                record(f"contact-{part.__name__}", ("Arm", "Mode", *cells), [row], keys, as_published)
        if "alarms" in parts:
            header = "Arm", "Mode", "Rate, Hz", "Minutes", "False alarms"
            record(
                "contact-alarms",
                header,
                [alarms(path, mode, settings, arguments.minutes)],
                2,
                not arguments.set,
            )


if __name__ == "__main__":
    main()
