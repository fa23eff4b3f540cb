"""Tracking and the watchdog through the real controller_manager, at 500 Hz in real time.

Run it with robodyn and ros2_control sourced, on a computer set up as docs/real-arm.md says.
Errors are the mean tip error over a run's last 10 s, as the encoders see it.
"""

import argparse
import contextlib
import io
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from control_msgs.msg import JointTrajectoryControllerState
from sensor_msgs.msg import JointState

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from goal_support import Client
from hardware_support import Launch
from ros_support import Ros

from robodyn_control.hardware.settings import TRAJECTORY_CONTROLLER
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import seconds

PERIOD = 10.0
"""Both robots' paths repeat after this many seconds."""
MODES = {
    "torque": ({"mode": "torque", "delay": 0.004}, "composite"),
    "feedforward": ({"mode": "feedforward"}, "mlp"),
    "position": ({"mode": "feedforward", "interfaces": "position,effort"}, "mlp"),
}


@contextlib.contextmanager
def rehearsal(**arguments: Any) -> Iterator[Launch]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        Ros(Path(folder)) as ros,
    ):
        launch = Launch(ros, limits="full", **{"trajectory.kind": "cosine"}, **arguments)
        try:
            launch.wait_until_held()
            ros.wait_for(lambda: ros.node.count_publishers("/trainer/status"), "the trainer")
            start(launch)
            yield launch
        except AssertionError as error:
            sys.exit(f"{launch.process.output[-3000:]}\n{error}")


def start(launch: Launch) -> None:
    time.sleep(1)
    launch.transition("activate")
    launch.wait_until_running()


def error_after(launch: Launch, duration: float) -> float:
    """In mm."""
    time.sleep(duration)
    assert launch.status.active and not launch.status.fault, "the run was interrupted"
    return 1e3 * launch.tip_error(PERIOD)


def tracking(robot: str, mode: str, law: str, duration: float) -> str:
    """PID runs first. The trainer is off meanwhile, so that the other law starts with nothing learnt."""
    arguments, default = MODES[mode]
    with rehearsal(robot=robot, law="pid", **{"trainer.enabled": False}, **arguments) as launch:
        baseline = error_after(launch, PERIOD + 3)
        launch.ros.set_parameter("trainer", "trainer.enabled", (law or default) == "mlp")
        launch.ros.set_parameter("controller", "law", law or default)
        error, status = error_after(launch, duration), launch.status
    line = f"{robot} {mode}: pid {baseline:.3f} mm, {status.law} {error:.3f} mm, 1/{baseline / error:.1f}"
    if mode == "torque":
        line += f"; delay {1e3 * status.measured_delay:.0f} ms"
        line += f", {status.missed_cycles} of {status.cycles} cycles missed"
    return line


def handover(robot: str, trials: int) -> str:
    """From the signal to the holding controller's first cycle, and how far any joint travels after it."""
    delays, travels = [], []
    with rehearsal(robot=robot, mode="torque", law="pid", **{"trainer.enabled": False}) as launch:
        ros = launch.ros
        holder = Inbox(
            ros.node, JointTrajectoryControllerState, f"{TRAJECTORY_CONTROLLER}/controller_state", 5000
        )
        states = Inbox(ros.node, JointState, "joint_states", 5000)
        for trial in range(trials):
            time.sleep(2.5 + 0.17 * trial)
            assert launch.status.active and not launch.status.fault, "the run was interrupted"
            controller, lost = launch.node("controller"), signal.SIGKILL if trial % 2 else signal.SIGSTOP
            sent = time.time()
            controller.send_signal(lost)
            time.sleep(1.5)
            stamps = [seconds(taken[0].header.stamp) for taken in iter(holder.take, None)]
            delays.append(min(stamp for stamp in stamps if stamp > sent) - sent)
            poses = np.array(
                [m.position for m, _ in iter(states.take, None) if seconds(m.header.stamp) > sent]
            )
            travels.append(np.abs(poses - poses[0]).max())
            if lost == signal.SIGSTOP:
                controller.resume()
            go_home(launch)
    return (
        f"{robot} watchdog, {trials} trials: hand-over after {1e3 * np.median(delays):.0f} ms (median),"
        f" {1e3 * max(delays):.0f} ms (worst); a joint travels at most {max(travels):.2f} rad"
    )


def go_home(launch: Launch) -> None:
    """Resume, and start the path from where it first started."""
    home = next(status.reference_position for status in launch.statuses if status.position)
    launch.ros.set_parameter("trajectory", "trajectory.kind", "none")
    launch.resume()
    client = Client(launch.ros, launch.status.joint_names)
    client.result(client.send([1.5], [home]))
    launch.ros.set_parameter("trajectory", "trajectory.kind", "cosine")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", nargs="+", default=["scara", "arm6"])
    parser.add_argument("--parts", nargs="+", default=[*MODES, "watchdog"], choices=[*MODES, "watchdog"])
    parser.add_argument("--law", default="", help="in place of composite or mlp")
    parser.add_argument("--duration", type=float, default=40.0, help="seconds that the law learns")
    parser.add_argument("--trials", type=int, default=6, help="of the watchdog: SIGSTOP and SIGKILL in turn")
    given = parser.parse_args()
    for part in given.parts:
        for robot in given.robots:
            timed = part == "watchdog"
            print(
                handover(robot, given.trials) if timed else tracking(robot, part, given.law, given.duration),
                flush=True,
            )


if __name__ == "__main__":
    main()
