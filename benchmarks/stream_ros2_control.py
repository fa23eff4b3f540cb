"""Stream mode through the real joint_trajectory_controller, beside the same stream sent straight to it.

Run it with robodyn and ros2_control sourced. A hand of two sines leads a soft SCARA, at 100 targets a second.
"""

import argparse
import os
import time
from collections.abc import Callable

import numpy as np
from rehearsal import Recorder, busy, demote, rehearsal
from results import record
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control import load_robot
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.nodes.common.messages import doubles
from robodyn_control.nodes.common.settings import TRAJECTORY_CONTROLLER

ROBOT = load_robot("scara")
SPELL = 10.0
"""Seconds after which the hand is back at rest, and repeats its motion."""


def hand(times: Vector) -> Matrix:
    phase = np.pi * np.clip(times, 0, SPELL)[:, None] / SPELL
    return ROBOT.home + 0.4 * np.sin(phase) * np.sin(phase * [7, 11])


def spell(send: Callable[[Vector], None], recorder: Recorder) -> float:
    """The rms distance in mrad from the last target that was sent, since this process may be late too."""
    recorder.take(1000)
    began, sent = time.time(), [0.0]
    while (now := time.time() - began) < SPELL:
        send(hand(np.array([now]))[0])
        sent.append(now)
        time.sleep(0.01 - now % 0.01)
    states = recorder.take(3)
    targets = hand(np.take(sent, np.searchsorted(sent[1:], states.time - began)))
    return 1e3 * float(np.sqrt(np.square(states.position - targets).mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=250)
    parser.add_argument("--busy", type=int, default=0, help="processes that crowd the computer")
    parser.add_argument("--ordinary", action="store_true", help="take the node's real-time priority away")
    given = parser.parse_args()
    with rehearsal(robot="scara", mode="stream", rate=given.rate, **{"plant.servo": "soft"}) as launch:
        launch.wait_until_running()
        if given.ordinary:
            demote(launch.node("controller"))
        direct = launch.ros.publisher(JointTrajectory, f"{TRAJECTORY_CONTROLLER}/joint_trajectory")
        through, recorder = launch.ros.publisher(Float64MultiArray, "controller/commands"), Recorder(launch)

        def bare(position: Vector) -> None:
            rest = doubles(0 * position)
            point = JointTrajectoryPoint(positions=doubles(position), velocities=rest, accelerations=rest)
            direct.publish(JointTrajectory(joint_names=ROBOT.joint_names, points=[point]))

        def corrected(position: Vector) -> None:
            through.publish(Float64MultiArray(data=doubles(position)))

        with busy(given.busy):
            alone, *ours = (spell(send, recorder) for send in (bare, corrected, corrected, corrected))
    row = [given.rate, "Ordinary" if given.ordinary else "Real-time", given.busy, os.getloadavg()[0], alone]
    header = ["Rate, Hz", "Priority", "Busy processes", "Load", "Bare, mrad", "First 10 s", "Second", "Third"]
    record("stream-ros2-control", header, [[*row, *(each / alone for each in ours)]], keys=3)


if __name__ == "__main__":
    main()
