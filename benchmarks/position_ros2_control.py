"""Position mode through the real joint_trajectory_controller on a position interface, with a real client.

Run it with robodyn and ros2_control sourced. Errors are rms at the tip, as the encoders see it.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from controller_manager_msgs.srv import SwitchController
from rehearsal import Client, Launch, Recorder, rehearsal
from results import record

from robodyn_control import Robot, Setpoint, load_robot
from robodyn_control.arrays import Vector
from robodyn_control.nodes.common.messages import to_stamp
from robodyn_control.nodes.common.settings import TRAJECTORY_CONTROLLER
from robodyn_control.trajectories.spline import Spline
from robodyn_sim.experiments.servo_rig import NOTICE, SETTLING, GoalRun, JointPath, circle, move, working_pose

ENDINGS = {GoalStatus.STATUS_SUCCEEDED: "Succeeded", GoalStatus.STATUS_CANCELED: "Cancelled"}


class Bench:
    def __init__(self, launch: Launch, robot: Robot) -> None:
        self.launch, self.robot, self.home = launch, robot, working_pose(robot)
        launch.wait_until_running()
        self.client, self.recorder = Client(launch.ros, robot.joint_names), Recorder(launch)
        self.overruns: list[float] = []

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
                self.client.wait(handle.cancel_goal_async())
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
            expected = (states.reference_velocity[1:] + states.reference_velocity[:-1]) / 2
            step = np.abs(np.diff(states.reference, axis=0) - expected * np.diff(states.time)[:, None]).max()
            target = np.array(self.launch.status.reference_position) if target is None else target
            rest: Any = float(1e3 * np.abs(states.position[-1] - target).max())
            if name == "Abort by the driver":
                self.switch(activate_controllers=[TRAJECTORY_CONTROLLER])
                rest = ""
            yield [name, *ending, float(1e3 * step), rest]
            count = len(self.launch.statuses)
            self.launch.wait_for(lambda n=count: len(self.launch.statuses) > n + 25, "the node")
            self.launch.wait_until_running()
            self.reach(self.home)

    def switch(self, **names: list[str]) -> None:
        service, strict = "controller_manager/switch_controller", SwitchController.Request.STRICT
        assert self.launch.ros.call(SwitchController, service, strictness=strict, **names).ok


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", default="arm6")
    parser.add_argument("--servo", default="compliant")
    parser.add_argument("--rate", default="500")
    given = parser.parse_args()
    robot = load_robot(given.robot)
    plant = {
        "plant.servo": given.servo,
        "plant.stiction": 1.5,
        "plant.load_friction": 0.1,
        "plant.start": working_pose(robot).tolist(),
        "goal.tolerance": 0,
    }
    with rehearsal(robot=given.robot, mode="position", rate=given.rate, **plant) as launch:
        bench = Bench(launch, robot)
        launch.ros.set_parameter("controller", "position.learn", False)
        bench.reach(bench.home)
        plain = bench.circle()
        launch.ros.set_parameter("controller", "position.learn", True)
        node = launch.node("controller")
        used = sum(node.cpu_times()[:2])
        bench.work(45)
        cpu = (sum(node.cpu_times()[:2]) - used) / 45
        errors = [bench.circle().error() for _ in range(11)]
        overrun, rows = max(bench.overruns), list(bench.interruptions())
    shifted = plain.shifted_error()
    figures = [f"{1e3 * error:.3g} (1/{shifted / error:.0f})" for error in (errors[0], errors[-1])]
    header = ["Robot", "Servo", "As sent, mm", "Best shift, mm", "First run, mm", "After ten repeats, mm"]
    row = [
        f"`{robot.name}`",
        given.servo,
        1e3 * plain.error(),
        1e3 * shifted,
        *figures,
        overrun,
        f"{cpu:.0%}",
    ]
    record("position-ros2-control", [*header, "Longest past 1.1 T, s", "Node's CPU"], [row], keys=2)
    header = [
        "Event",
        "Result",
        "After, ms",
        "Largest step of the command, mrad",
        "Off its path at rest, mrad",
    ]
    record("position-events", header, rows)


if __name__ == "__main__":
    main()
