"""The plant node: a simulated arm behind ``joint_states`` and ``torque_command``.

In the modes that send points, a simulated stock controller stands in front of it.
"""

import json
import math
import time
from collections import deque
from collections.abc import Sequence
from threading import Event, Lock
from typing import Any

import numpy as np
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control.arrays import Vector
from robodyn_control.modes import chosen_mode
from robodyn_control.nodes.common import messages
from robodyn_control.nodes.common.inbox import Inbox, prepare_loop
from robodyn_control.nodes.common.messages import COMMANDS, PIECES, TASK_TOPIC, doubles, seconds, to_stamp
from robodyn_control.nodes.common.node import RobotNode, run_node
from robodyn_control.nodes.common.settings import BATCH_SECONDS, DISCOVERY, POLL, STARTUP, STATUS_RATE
from robodyn_control.parameters import select
from robodyn_msgs.msg import ControllerStatus, Samples
from robodyn_sim.plant import PARAMETERS, Plant, default_parameters
from robodyn_sim.scenario import NODE_PARAMETERS
from robodyn_sim.stock_controller import StockController, default_gains

REPEATS = (0.25, 0.5, 2.0)
"""Seconds after which a state with no answer is sent again, in lockstep. They grow, since a controller that
is only slow would take several copies for a coarse clock."""
LEAD = 0.25
"""Seconds of trajectory that the controller must have before the lockstep plant goes on."""
LONGEST_ARREARS = 1.0
"""Seconds behind the wall clock that the real-time plant still makes up."""


class ArmNode(RobotNode):
    """A node that holds a plant, with its live parameters and a task's payloads and pushes.

    Hold ``lock``, and call ``follow_task``, around each step of ``plant``.

    Attributes:
        scheduled: Whether the trajectory node has told of a path.
    """

    plant: Plant

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.lock = Lock()
        self._pending: deque[tuple[float, dict[str, Any]]] = deque()
        self._pushes = self.scheduled = False
        self.create_subscription(String, TASK_TOPIC, self._on_schedule, messages.LATCHED)

    def change(self, changes: dict[str, Any]) -> None:
        with self.lock:
            self.plant.set_parameters(select(PARAMETERS, changes))

    def ordered(self, names: Sequence[str], values: Sequence[float]) -> Vector | None:
        """A message's values in the robot's order; None unless there is one for each joint."""
        if len(values) != len(names) or any(names.count(name) != 1 for name in self.robot.joint_names):
            return None
        return np.array([values[names.index(name)] for name in self.robot.joint_names])

    def follow_task(self, time: float) -> None:
        """Make the changes that are due at ``time``, on the states' clock."""
        pending = self._pending
        while pending and pending[0][0] < time + self.plant.period / 2:
            self.plant.set_parameters(pending.popleft()[1])

    def _on_schedule(self, message: String) -> None:
        """A task that is cut short leaves its payload on the arm, but stops pushing."""
        changes = json.loads(message.data)["changes"]
        self._pending = deque([(0.0, {"plant.push": [0.0, 0.0, 0.0]})] * self._pushes + changes)
        self._pushes, self.scheduled = any("plant.push" in change for _, change in changes), True


class PlantNode(ArmNode):
    def __init__(self) -> None:
        super().__init__("plant")
        robot, given = self.robot, self.given
        in_loop = chosen_mode(robot, given) == "torque"
        defaults = default_parameters(robot, given) | ({} if in_loop else default_gains(robot, given))
        self.declare((*NODE_PARAMETERS["plant"], STATUS_RATE), defaults)
        self.plant = Plant(robot, select(PARAMETERS, self.values))
        self._state = JointState(name=robot.joint_names)
        self._epoch = 0.0
        self._rows: list[tuple[Any, ...]] = []
        self._states = self.create_publisher(JointState, "joint_states", 10)
        self._batches = self.create_publisher(Samples, "~/samples", messages.BATCHES)
        self._stock: StockController | None = None
        if in_loop:
            self._commands = Inbox(self, JointState, "torque_command", COMMANDS)
        else:
            self._stock = StockController(robot, self.values, self.plant.period, self.plant.measure())
            self._stock_states = self.create_publisher(JointTrajectory, messages.STOCK_STATES, 10)
            self._commands = Inbox(self, JointTrajectory, messages.STOCK_POINTS, COMMANDS)
        self._heard = -math.inf
        """The time of the last state that the controller has reported."""
        self._horizon: tuple[int, float] | None = None
        """The controller's epoch, and the end of its trajectory."""
        self._given_up: tuple[int, float] | None = None
        if self.values["plant.lockstep"]:
            self.create_subscription(ControllerStatus, "controller/status", self._on_status, 1)

    def run(self, stop: Event) -> None:
        prepare_loop()
        if self.values["plant.lockstep"]:
            self._run_in_lockstep(stop)
        else:
            self._run_in_real_time(stop)

    def _run_in_real_time(self, stop: Event) -> None:
        """Stamps follow the wall clock. The newest command by the end of a period answers its state."""
        period = self.plant.period
        self._epoch, due = time.time(), time.monotonic()
        while not stop.is_set():
            self._publish_state()
            now = time.monotonic()
            due = max(due + period, now - LONGEST_ARREARS)
            # After a stall of its own, the plant catches up slowly enough for the controller to answer.
            time.sleep(max(due - now, 0.6 * period))
            if taken := self._commands.take():
                self._command(taken[0])
            self._step()

    def _run_in_lockstep(self, stop: Event) -> None:
        """Stamps start at zero, and time stands still until each state has its answer."""
        timeout = STARTUP if self.values["plant.await_trajectory"] else DISCOVERY
        states = self._stock_states if self._stock else self._states
        while not stop.is_set() and not states.get_subscription_count():
            time.sleep(POLL)
        # A run can outpace discovery, and so overflow the samples that wait for whoever records it.
        deadline, tries = time.monotonic() + DISCOVERY, 0
        while time.monotonic() < deadline and not (stop.is_set() or self._batches.get_subscription_count()):
            time.sleep(POLL)
        while not stop.is_set():
            self._publish_state()
            if self._await_answer(stop, REPEATS[min(tries, len(REPEATS) - 1)]):
                self._await_trajectory(stop, timeout)
                self._step()
                timeout, tries = DISCOVERY, 0
            else:
                tries += 1

    def _await_answer(self, stop: Event, timeout: float) -> bool:
        deadline, plant = time.monotonic() + timeout, self.plant
        cycles = max(1, round(1 / (plant.period * self.values["status_rate"]))) if plant.time else 1
        while not stop.is_set() and time.monotonic() < deadline:
            if self._stock:
                # Points need not come, so the controller's status answers the cycles until its next.
                keeps_up = self._heard > plant.time - (cycles - 0.5) * plant.period
                if taken := self._commands.take(0 if keeps_up else 0.001):
                    self._command(taken[0])
                if keeps_up:
                    return True
            elif (taken := self._commands.take(0.1)) and taken[0].header.stamp == self._state.header.stamp:
                self._command(taken[0])
                return True
        return False

    def _await_trajectory(self, stop: Event, timeout: float) -> None:
        """Do not outrun the sender of the trajectory. One that has ended, or died, is waited for once."""
        deadline, lead = time.monotonic() + timeout, 2 * LEAD if self._stock else LEAD
        while not stop.is_set():
            horizon = self._horizon or (0, 0.0)
            ahead = horizon[1] > self.plant.time + lead
            if horizon == self._given_up or (ahead and (timeout != STARTUP or self._knows_task())):
                return
            expected = timeout == STARTUP or self.count_publishers(PIECES)
            if not expected or time.monotonic() > deadline:
                self._given_up = horizon
                return
            # The controller reports its trajectory with the next status, which it repeats while idle.
            time.sleep(0.002)

    def _knows_task(self) -> bool:
        """The controller may discover the sender of a path before this node, which needs its payloads."""
        return self.scheduled or bool(self.count_publishers(PIECES) and not self.count_publishers(TASK_TOPIC))

    def _on_status(self, status: ControllerStatus) -> None:
        self._horizon = status.epoch, seconds(status.trajectory_end)
        if status.position:
            self._heard = seconds(status.header.stamp)

    def _publish_state(self) -> None:
        plant, state = self.plant, self._state
        state.header.stamp = to_stamp(self._epoch + plant.time)
        state.position, state.effort = doubles(plant.measure()), doubles(plant.measure_torque())
        state.velocity = doubles(plant.velocity if self.values["plant.report_velocity"] else ())
        self._states.publish(state)
        if self._stock:
            measured = JointTrajectoryPoint(
                positions=state.position, velocities=state.velocity, effort=state.effort
            )
            reference = self._stock.reference(self._epoch + plant.time).position
            points = [measured, JointTrajectoryPoint(positions=doubles(reference))]
            self._stock_states.publish(
                JointTrajectory(header=state.header, joint_names=state.name, points=points)
            )

    def _command(self, message: Any) -> None:
        if self._stock:
            points = messages.read_points(message)
            now = 0.0 if seconds(message.header.stamp) else self._epoch + self.plant.time
            self._stock.accept(points._replace(time=points.time + now))
        elif (torque := self.ordered(message.name, message.effort)) is not None:
            self.plant.command(torque)
        else:
            names = ", ".join(self.plant.robot.joint_names)
            self.get_logger().warning(
                f"a command needs an effort for each of {names}", throttle_duration_sec=10.0
            )

    def _step(self) -> None:
        plant = self.plant
        stamp, position = self._epoch + plant.time, plant.position.copy()
        with self.lock:
            self.follow_task(stamp)
            if self._stock:
                self._stock.command(plant, np.array(self._state.position))
            plant.step()
        self._rows.append((stamp, position, plant.torque))
        if len(self._rows) * plant.period >= BATCH_SECONDS:
            batch = Samples(joint_names=plant.robot.joint_names)
            batch.time, batch.position, batch.torque = map(doubles, zip(*self._rows, strict=True))
            self._batches.publish(batch)
            self._rows = []


def main() -> None:
    run_node(PlantNode)
