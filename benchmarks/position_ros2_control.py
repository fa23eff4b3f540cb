"""Position mode through the real joint_trajectory_controller on a position interface, with a real client.

Run it with robodyn and ros2_control sourced. Errors are rms at the tip, as the encoders see it.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from controller_manager_msgs.srv import SwitchController
from rehearsal import Client, Launch, Recorder, busy, rehearsal
from results import record
from sensor_msgs.msg import JointState
from servo_rig import SETTLING, GoalRun, JointPath, circle, move, working_pose
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control import Robot, Setpoint, load_robot
from robodyn_control.arrays import Vector
from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import STATES, doubles, to_duration, to_stamp
from robodyn_control.nodes.common.settings import TRAJECTORY_CONTROLLER
from robodyn_control.signals import rms
from robodyn_control.trajectories.spline import Spline
from robodyn_msgs.srv import StateFile

HEADER = ["Case", "robodyn", "The driver alone"]
ENDINGS = {GoalStatus.STATUS_SUCCEEDED: "Succeeded", GoalStatus.STATUS_CANCELED: "Cancelled"}
NOTICE = 2.0
"""Seconds before its stamp that a circle is sent, so that it is in time on a crowded computer too."""
STREAMS = {
    "Rolling windows": (0.02, np.arange(-0.1, 0.101, 0.02)),
    "Single points": (0.033, np.array([0.1])),
}
"""Seconds between messages, and each point's time from the moment of sending."""


class Bench:
    def __init__(self, launch: Launch, robot: Robot) -> None:
        self.launch, self.robot, self.home = launch, robot, working_pose(robot)
        launch.wait_until_running()
        self.client, self.recorder = Client(launch.ros, robot.joint_names), Recorder(launch)
        self.overruns: list[float] = []
        self.first = np.eye(robot.joints)[0]

    def send(self, path: JointPath, **options: Any) -> Any:
        return self.client.send(*path[:3], **options)

    def toward(self, target: Vector, duration: float) -> JointPath:
        """From the measured pose, as MoveIt plans."""
        time.sleep(0.2)
        return move(np.array(self.launch.status.position), target, duration)

    def reach(self, target: Vector, duration: float = 2.0) -> None:
        path, sent = self.toward(target, duration), time.monotonic()
        status, _, message = self.client.result(self.send(path))
        assert status == GoalStatus.STATUS_SUCCEEDED, message
        self.overruns.append(time.monotonic() - sent - 1.1 * duration)

    def work(self, seconds: float) -> None:
        random, end = np.random.default_rng(0), time.monotonic() + seconds
        while time.monotonic() < end - 3:
            target = self.home + random.uniform(-0.5, 0.5, self.robot.joints)
            target = target.clip(self.robot.lower + 0.1, self.robot.upper - 0.1)
            least = 2.5 * np.abs((target - self.launch.status.position) / self.robot.velocity_limit).max()
            self.reach(target, max(random.uniform(0.8, 1.8), least))
        self.reach(self.home)

    def circle(self) -> GoalRun:
        """With a stamp, so that the error needs no shift."""
        path = circle(self.robot, self.home)
        self.recorder.take(1000)
        start = time.time() + NOTICE
        status, _, message = self.client.result(self.send(path, stamp=to_stamp(start)))
        assert status == GoalStatus.STATUS_SUCCEEDED, message
        time.sleep(SETTLING + 0.3)
        states, tip = self.recorder.take(2), self.robot.dynamics().tip_position
        wanted = Spline.through(path.times, Setpoint(*path[1:])).sample(states.time - start).position
        tips = (np.array([tip(q) for q in each]) for each in (wanted, states.position, states.reference))
        return GoalRun(path.times[-1], states.time - start, *tips, None)

    def interruptions(self) -> Iterator[list[Any]]:
        """Each meets a move of 0.6 rad at its full speed."""
        away = self.home + 0.6 * np.sign(self.robot.upper + self.robot.lower - 2 * self.home + 1e-9)
        for name in ("Cancel", "Pre-emption", "Abort by the driver", "Killed node"):
            handle, target = self.send(self.toward(away, 2.0)), None
            self.recorder.take(1000)
            time.sleep(1.2)
            began = time.monotonic()
            if name == "Cancel":
                self.client.cancel(handle)
            elif name == "Pre-emption":
                self.client.send([2.0], [target := self.home])
            elif name == "Abort by the driver":
                self.switch(deactivate_controllers=[TRAJECTORY_CONTROLLER])
            else:
                self.launch.node("controller").kill()
                target = away
            ending: list[Any] = ["None", ""]
            if name != "Killed node":
                status, _, message = self.client.result(handle)
                ending = [ENDINGS.get(status, f"Aborted: {message}"), 1e3 * (time.monotonic() - began)]
            time.sleep(3.0)
            states = self.recorder.take()
            target = np.array(self.launch.status.reference_position) if target is None else target
            rest: Any = float(1e3 * np.abs(states.position[-1] - target).max())
            if name == "Abort by the driver":
                self.switch(activate_controllers=[TRAJECTORY_CONTROLLER])
                rest = ""
            yield [name, *ending, 1e3 * states.largest_step(), rest]
            count = len(self.launch.statuses)
            self.launch.wait_for(lambda n=count: len(self.launch.statuses) > n + 25, "the node")
            self.launch.wait_until_running()
            self.reach(self.home)

    def cancel(self, server: str) -> float:
        """How far the first joint goes on after a cancel at 1 rad/s, in mrad."""
        self.reach(self.home - 0.8 * self.first)
        client = Client(self.launch.ros, self.robot.joint_names, server=server)
        handle = client.send(*self.toward(self.home + 0.8 * self.first, 3.0)[:3])
        self.launch.ros.wait_for(lambda: self.launch.status.position[0] > self.home[0] - 0.05)
        began = time.time()
        client.cancel(handle)
        time.sleep(1.5)
        states = self.recorder.take(2)
        first = states.position[:, 0]
        return float(1e3 * (first[states.time > began].max() - np.interp(began, states.time, first)))

    def stream(self, topic: str, period: float, ahead: Vector) -> tuple[float, float, float]:
        """Two swings of 0.5 rad: the rms error, the travel past their range and the largest step, in mrad."""
        self.reach(self.home)
        publisher = self.launch.ros.publisher(JointTrajectory, f"{topic}/joint_trajectory")
        self.recorder.take(1000)
        began = time.time() + 0.5

        def swing(times: Vector) -> Vector:
            return 0.25 * (1 - np.cos(2 * np.pi * np.clip(times - began, 0, 6) / 3))

        while (now := time.time()) < began + 6.5:
            origin = min(ahead[0], 0.0)
            points = [
                JointTrajectoryPoint(
                    positions=doubles(self.home + offset * self.first),
                    time_from_start=to_duration(t - origin),
                )
                for t, offset in zip(ahead, swing(now + ahead), strict=True)
            ]
            message = JointTrajectory(joint_names=self.robot.joint_names, points=points)
            message.header.stamp = to_stamp(now + origin if origin else 0.0)
            publisher.publish(message)
            time.sleep(period)
        time.sleep(1.5)
        states = self.recorder.take()
        moved = states.position[:, 0] - self.home[0]
        past = max(-moved.min(), moved.max() - 0.5, 0.0)
        return (
            1e3 * rms((moved - swing(states.time))[:, None]),
            1e3 * float(past),
            1e3 * states.largest_step(),
        )

    def press(self, repeats: int) -> tuple[float, float]:
        """A wall 20 mrad before a goal: the last torque over the first, and the command past it, in mrad."""
        ros, tip = self.launch.ros, self.robot.dynamics().tip_position
        goal, touch = self.home + 0.2 * self.first, self.home + 0.18 * self.first
        self.reach(self.home)
        inward = tip(touch) - tip(goal)
        ros.set_parameter("drives", "plant.wall_point", tip(touch).tolist())
        ros.set_parameter("drives", "plant.wall_normal", (inward / np.linalg.norm(inward)).tolist())
        torques, states = [], Inbox(ros.node, JointState, "drives/states", STATES)
        for _ in range(repeats):
            self.client.result(self.send(move(self.home, goal, 0.8)))
            time.sleep(0.5)
            torques.append(abs(list(iter(states.take, None))[-1][0].effort[0]))
            past = self.recorder.take(20).reference[-1, 0] - goal[0]
            self.client.result(self.send(move(goal, self.home, 0.8)))
        ros.set_parameter("drives", "plant.wall_normal", [0.0, 0.0, 0.0])
        return torques[-1] / torques[0], 1e3 * float(past)

    def small_goal(self) -> float:
        """How far the other joints move in a goal of 1 mrad, in mrad."""
        time.sleep(3.0)
        self.recorder.take(1000)
        self.reach(np.array(self.launch.status.position) + 1e-3 * self.first, 1.0)
        time.sleep(1.0)
        moved = self.recorder.take(5).position[:, 1:]
        return 1e3 * float(np.abs(moved - moved[0]).max())

    def fast_goals(self) -> tuple[float, float]:
        """Six that peak at 1.1 rad/s: the most beyond the goal, and the worst final error, in mrad."""
        beyond, final = [], []
        for sign in (1, -1) * 3:
            target = self.home + 0.6 * (sign > 0) * self.first
            self.client.result(self.send(self.toward(target, 1.0)))
            time.sleep(1.5)
            past = sign * (self.recorder.take(5).position[:, 0] - target[0])
            beyond.append(past.max())
            final.append(abs(past[-1]))
        return 1e3 * float(max(beyond)), 1e3 * float(max(final))

    def switch(self, **names: list[str]) -> None:
        service, strict = "controller_manager/switch_controller", SwitchController.Request.STRICT
        assert self.launch.ros.call(SwitchController, service, strictness=strict, **names).ok


@contextmanager
def benched(given: argparse.Namespace, **arguments: Any) -> Iterator[Bench]:
    robot = load_robot(given.robot)
    plant = {
        "plant.servo": given.servo,
        "plant.stiction": 1.5,
        "plant.load_friction": 0.1,
        "plant.start": working_pose(robot).tolist(),
        "goal.tolerance": 0,
    }
    with rehearsal(robot=given.robot, mode="position", rate=given.rate, **plant | arguments) as launch:
        bench = Bench(launch, robot)
        with busy(given.busy):
            yield bench


def circles(bench: Bench, given: argparse.Namespace) -> None:
    """The servo is learnt here, so this part comes first."""
    launch = bench.launch
    launch.ros.set_parameter("controller", "position.learn", False)
    bench.reach(bench.home)
    plain = bench.circle()
    launch.ros.set_parameter("controller", "position.learn", True)
    node = launch.node("controller")
    used = sum(node.cpu_times()[:2])
    bench.work(45)
    cpu = (sum(node.cpu_times()[:2]) - used) / 45
    errors, shifted = [bench.circle().error() for _ in range(given.circles)], plain.shifted_error()
    figures = [f"{1e3 * error:.3g} (1/{shifted / error:.0f})" for error in (errors[0], errors[-1])]
    header = ["Robot", "Servo", "As sent, mm", "Best shift, mm", "First run, mm", "After ten repeats, mm"]
    row = [f"`{given.robot}`", given.servo, 1e3 * plain.error(), 1e3 * shifted, *figures]
    row += [max(bench.overruns), f"{cpu:.0%}", os.getloadavg()[0]]
    record("position-ros2-control", [*header, "Longest past 1.1 T, s", "Node's CPU", "Load"], [row], keys=2)


def hazards(bench: Bench, given: argparse.Namespace) -> Iterator[list[Any]]:
    """Each row has robodyn's figure, and where it applies that of the driver alone."""
    yield ["Cancel at 1 rad/s: travel, mrad", bench.cancel("trajectory"), bench.cancel(TRAJECTORY_CONTROLLER)]
    for name, stream in STREAMS.items():
        both = bench.stream("controller", *stream), bench.stream(TRAJECTORY_CONTROLLER, *stream)
        for what, *figures in zip(("rms error", "past the range", "largest step"), *both, strict=True):
            yield [f"{name}: {what}, mrad", *figures]
    ratio, past = bench.press(given.repeats)
    yield [f"A goal past a stop, {given.repeats} times: last torque over first", ratio, ""]
    yield ["The same: command past the goal, mrad", past, ""]


def changed_servos(given: argparse.Namespace, state: str) -> Iterator[list[Any]]:
    """Each starts from what was learnt on the first servo."""
    with benched(given, state_file=state, **{"plant.servo": "industrial"}) as bench:
        yield [
            "Another servo's state file, a goal of 1 mrad: other joints move, mrad",
            bench.small_goal(),
            "",
        ]
    with benched(given, state_file=f"{state}.copy", **{"plant.servo_speed": 0.6}) as bench:
        beyond, final = bench.fast_goals()
    yield ["Capped at 0.6 rad/s: beyond the goal, mrad", beyond, ""]
    yield ["The same: final error, mrad", final, ""]


def main() -> None:
    parts = ["hazards", "events", "changes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", default="arm6")
    parser.add_argument("--servo", default="compliant")
    parser.add_argument("--rate", default="500")
    parser.add_argument("--parts", nargs="*", default=parts, choices=parts, help="after the circles")
    parser.add_argument("--circles", type=int, default=11, help="runs of the same one")
    parser.add_argument("--busy", type=int, default=0, help="processes that crowd the computer")
    parser.add_argument("--repeats", type=int, default=30, help="of the goal past a stop")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        state = f"{folder}/state.npz"
        with benched(given) as bench:
            circles(bench, given)
            for path in (state, f"{state}.copy"):
                assert bench.launch.ros.call(StateFile, "controller/save_state", path=path).success
            if "hazards" in given.parts:
                record("position-hazards", HEADER, hazards(bench, given))
            if "events" in given.parts:
                header = ["Event", "Result", "After, ms", "Largest step of the command, mrad"]
                record(
                    "position-events", [*header, "Off its path at rest, mrad"], list(bench.interruptions())
                )
        if "changes" in given.parts:
            record("position-hazards", HEADER, changed_servos(given, state))


if __name__ == "__main__":
    main()
