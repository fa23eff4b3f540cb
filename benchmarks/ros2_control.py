"""The effort modes and the watchdog through the real controller_manager, at 500 Hz in real time.

Run it with robodyn and ros2_control sourced, on a computer set up as docs/real-arm.md says.
Errors are the mean tip error, as the encoders see it.
"""

import argparse
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from rehearsal import Client, Launch, PathRecorder, Recorder, busy, demote, rehearsal
from results import record
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from robodyn_control import load_robot
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import read_points, seconds
from robodyn_control.nodes.common.settings import TRAJECTORY_CONTROLLER
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate
from robodyn_sim.stock_controller import StockController

PERIOD = 10.0
"""Both robots' paths repeat after this many seconds."""
RATE = 500.0
MODES = {
    "torque": ("Torque", {"mode": "torque", "delay": 0.004}),
    "feedforward": ("Feed-forward on `effort`", {"mode": "feedforward"}),
    "position": (
        "Feed-forward on `position,effort`",
        {"mode": "feedforward", "interfaces": "position,effort"},
    ),
}
SAME_GAINS = {"pid.integral_gain": 26.0}
"""Given, so that the stock controller has the very gains of ``pid``, and the modes can be compared."""
GEARS = {"plant.stiction": 1.5, "plant.load_friction": 0.1}


@contextmanager
def under_pid(robot: str, **arguments: Any) -> Iterator[Launch]:
    """The trainer is off, so that the next law starts with nothing learnt."""
    path = {"limits": "full", "trajectory.kind": "cosine", "trainer.enabled": False}
    with rehearsal(robot=robot, law="pid", **path | SAME_GAINS | arguments) as launch:
        launch.wait_until_held()
        launch.ros.wait_for(lambda: launch.ros.node.count_publishers("/trainer/status"), "the trainer")
        time.sleep(1)
        launch.transition("activate")
        launch.wait_until_running()
        yield launch


def run_law(launch: Launch, law: str, duration: float) -> float:
    """The error over the last period, in mm."""
    launch.ros.set_parameter("trainer", "trainer.enabled", law == "mlp")
    launch.ros.set_parameter("controller", "law", law)
    time.sleep(duration)
    assert launch.status.active and not launch.status.fault, "the run was interrupted"
    return 1e3 * launch.tip_error(PERIOD)


def tracking(robot: str, part: str, given: argparse.Namespace) -> None:
    title, arguments = MODES[part]
    with under_pid(robot, **arguments) as launch:
        baseline = run_law(launch, "pid", PERIOD + 3)
        error = run_law(launch, given.law, given.duration)
    row = [f"{title}, `{given.law}`", f"`{robot}`", baseline, error, f"1/{baseline / error:.0f}"]
    record("ros2-control", ["Mode", "Robot", "`pid`, mm", "Learning law, mm", "Ratio"], [row], keys=2)


def stock(robot: str, part: str, given: argparse.Namespace) -> None:
    """The simulated stock controller against the real one: on the same inputs, and in closed loop."""
    with under_pid(robot, mode="feedforward") as launch:
        errors = {"pid": run_law(launch, "pid", PERIOD + 3), "mlp": run_law(launch, "mlp", 2 * PERIOD)}
        inbox = Inbox(launch.ros.node, JointTrajectory, f"{TRAJECTORY_CONTROLLER}/joint_trajectory", 100)
        recorder = Recorder(launch)
        time.sleep(4)
        states, windows = recorder.take(), [(m, 1e-9 * at) for m, at in iter(inbox.take, None)]

    first = int(np.searchsorted(states.time, windows[0][1]))
    model = StockController(
        load_robot(robot), {"rate": RATE, "delay": 1 / RATE} | SAME_GAINS, 1 / RATE, states.position[0]
    )
    rows, cycles = [], 0
    for now, reference, _, position, velocity, effort in list(zip(*states, strict=True))[first:]:
        while windows and windows[0][1] <= now:
            model.accept(read_points(windows.pop(0)[0]))
        wanted = model.reference(now).position
        # The model's integral counts cycles, so it repeats a state in place of each that was not published.
        while cycles <= (now - states.time[first]) * RATE + 0.5:
            torque, cycles, fresh = model.effort(position, velocity), cycles + 1, now
        if fresh == now:
            rows.append((wanted - reference, torque - effort, effort))
    apart, mismatch, effort = np.array(rows).transpose(1, 0, 2)
    # The real integral began earlier, which is a constant.
    share = (mismatch.std(axis=0) / effort.std(axis=0)).max()
    row = [f"`{robot}`", float(1e6 * np.abs(apart).max()), f"{100 * share:.2g}%"]
    for law, duration in (("pid", PERIOD + 3), ("mlp", 2 * PERIOD)):
        run = simulate(Scenario(robot, law, duration, {"mode": "feedforward", "rate": RATE} | SAME_GAINS))
        row += [errors[law], run.error_mm_at(run.time[-1], PERIOD)]
    header = ["Robot", "Reference, largest gap, µrad", "Effort, rms gap"]
    record(
        "stock", [*header, *(f"`{law}` {how}, mm" for law in errors for how in ("real", "simulated"))], [row]
    )


def endurance(robot: str, part: str, given: argparse.Namespace) -> None:
    """``composite`` in feed-forward mode, with the node frozen for 0.3 s once a minute."""
    for run in given.runs:
        with under_pid(robot, mode="feedforward", **GEARS, **{"trajectory.kind": "wander"}) as launch:
            recorder, node = PathRecorder(launch, robot), launch.node("feedforward")
            time.sleep(3)
            recorder.take(1000)
            time.sleep(PERIOD)
            baseline = recorder.tip_errors().mean()
            run_law(launch, "composite", PERIOD)
            recorder.take(1000)
            began, used, errors = time.monotonic(), sum(node.cpu_times()[:2]), []
            for step in range(6 * given.minutes):
                if step % 6 == 3:
                    node.suspend()
                    time.sleep(0.3)
                    node.resume()
                time.sleep(began + 10 * (step + 1) - time.monotonic())
                errors += list(recorder.tip_errors())
                if launch.status.fault:
                    break
            cpu = (sum(node.cpu_times()[:2]) - used) / (time.monotonic() - began)
            fault, error = launch.status.fault, np.mean(errors)
        ending = f"`{fault}` in minute {step // 6 + 1}" if fault else f"Finished {given.minutes} minutes"
        row = [f"`{robot}`", run, ending, float(baseline), float(error), f"1/{baseline / error:.0f}"]
        header = [
            "Robot",
            "Run",
            "Outcome",
            "`pid`, mm",
            "`composite`, mm",
            "Ratio",
            "Peak, mm",
            "Node's CPU",
        ]
        row += [float(max(errors)), f"{cpu:.0%}", f"{os.getloadavg()[1]:.0f}"]
        record("endurance", [*header, "Load"], [row], keys=2)


def crowded(robot: str, part: str, given: argparse.Namespace) -> None:
    """Goals as MoveIt sends them, with the launch's defaults, beside busy processes."""
    arm, random, rows = load_robot(robot), np.random.default_rng(0), []
    for priority in given.priorities:
        with (
            rehearsal(robot=robot, limits="full", autostart=True, rate=given.rate) as launch,
            busy(given.busy),
        ):
            launch.wait_until_running()
            client = Client(launch.ros, arm.joint_names)
            node, finished, overrun = launch.node("feedforward"), 0, 0.0
            if priority == "normal":
                demote(node)
            began, used = time.monotonic(), sum(node.cpu_times()[:2])
            for _ in range(given.goals):
                duration, sent = random.uniform(1.0, 2.5), time.monotonic()
                target = arm.home + random.uniform(-0.4, 0.4, arm.joints)
                status, _, message = client.result(client.send([duration], [target]))
                finished += status == GoalStatus.STATUS_SUCCEEDED
                overrun = max(overrun, time.monotonic() - sent - 1.1 * duration)
                if message:
                    launch.ros.call(Trigger, "controller/reset")
            cpu = (sum(node.cpu_times()[:2]) - used) / (time.monotonic() - began)
            figures = [f"{finished} of {given.goals}", overrun, f"{cpu:.0%}", os.getloadavg()[0]]
            rows.append([f"`{robot}`", priority, *figures])
    header = ["Robot", "Node's priority", "Goals finished", "Longest past 1.1 T, s"]
    record("crowded", [*header, "Node's CPU", "Load"], rows, keys=2)


def newcomers(robot: str, part: str, given: argparse.Namespace) -> None:
    """Feed-forward mode while ``ros2`` commands start beside it, three at a time."""
    rows = []
    for title, memory in (("Loopback profile", False), ("Shared memory", True)):
        with under_pid(robot, mode="feedforward", shared_memory=memory) as launch:
            run_law(launch, "composite", 5)
            recorder, count, gap = Recorder(launch), 0, 0.0
            while count < given.commands and not launch.status.fault:
                started = [launch.ros.run("ros2", "node", "list", "--no-daemon") for _ in range(3)]
                count += sum(process.wait() == 0 for process in started)
                gap = max(gap, float(np.diff(recorder.take().time).max()))
            rows.append([title, count, launch.status.fault or "None", 1e3 * gap])
    record("newcomers", ["Transport", "Commands", "Fault", "Longest gap in the states, ms"], rows)


def handover(robot: str, part: str, given: argparse.Namespace) -> None:
    """From the signal to the holding controller's first cycle, and how far any joint travels after it."""
    delays, travels = [], []
    with under_pid(robot, mode="torque") as launch:
        holder, states = Recorder(launch), Inbox(launch.ros.node, JointState, "joint_states", 5000)
        for trial in range(given.trials):
            time.sleep(2.5 + 0.17 * trial)
            assert launch.status.active and not launch.status.fault, "the run was interrupted"
            controller, lost = launch.node("controller"), signal.SIGKILL if trial % 2 else signal.SIGSTOP
            sent = time.time()
            controller.send_signal(lost)
            time.sleep(1.5)
            stamps = holder.take().time.tolist()
            delays.append(min(stamp for stamp in stamps if stamp > sent) - sent)
            poses = np.array(
                [m.position for m, _ in iter(states.take, None) if seconds(m.header.stamp) > sent]
            )
            travels.append(np.abs(poses - poses[0]).max())
            if lost == signal.SIGSTOP:
                controller.resume()
            go_home(launch)
    header = ["Robot", "Hand-over, median, ms", "Worst, ms", "Furthest that a joint travels on, rad"]
    row = [f"`{robot}`", float(1e3 * np.median(delays)), 1e3 * max(delays), float(max(travels))]
    record("watchdog", header, [row])


def go_home(launch: Launch) -> None:
    """Resume, and start the path from where it first started."""
    home = next(status.reference_position for status in launch.statuses if status.position)
    launch.ros.set_parameter("trajectory", "trajectory.kind", "none")
    launch.resume()
    client = Client(launch.ros, launch.status.joint_names)
    client.result(client.send([1.5], [home]))
    launch.ros.set_parameter("trajectory", "trajectory.kind", "cosine")


PARTS = dict.fromkeys(MODES, tracking) | {
    "watchdog": handover,
    "stock": stock,
    "endurance": endurance,
    "crowded": crowded,
    "newcomers": newcomers,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", nargs="+", default=["scara", "arm6"])
    parser.add_argument("--parts", nargs="+", default=list(MODES), choices=PARTS)
    parser.add_argument("--law", default="composite", help="of the modes' parts")
    parser.add_argument("--duration", type=float, default=40.0, help="seconds that the law learns")
    parser.add_argument("--trials", type=int, default=6, help="of the watchdog: SIGSTOP and SIGKILL in turn")
    parser.add_argument("--runs", type=int, nargs="+", default=[1, 2, 3, 4, 5], help="their numbers")
    parser.add_argument("--minutes", type=int, default=10, help="of each endurance run")
    parser.add_argument("--commands", type=int, default=30, help="that start beside the arm")
    parser.add_argument("--goals", type=int, default=50, help="on the crowded computer")
    parser.add_argument("--busy", type=int, default=4, help="processes that crowd it")
    parser.add_argument("--rate", type=float, default=RATE, help="on the crowded computer")
    priorities = ["real-time", "normal"]
    parser.add_argument("--priorities", nargs="+", default=priorities, choices=priorities, help="of the node")
    given = parser.parse_args()
    for part in given.parts:
        for robot in given.robots:
            PARTS[part](robot, part, given)


if __name__ == "__main__":
    main()
