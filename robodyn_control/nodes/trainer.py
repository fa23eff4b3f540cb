"""The trainer node: learns from the controller's samples, or from the joint states where none runs."""

import os
import zlib
from array import array
from collections import deque
from typing import Any

import numpy as np
import scipy.signal  # noqa: F401  (now, since the node cannot end while a callback loads it)
from rclpy.subscription import Subscription
from sensor_msgs.msg import JointState

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.errors import RobodynError
from robodyn_control.learning.online import Trainer
from robodyn_control.models import load_model
from robodyn_control.models.file import model_from_bytes, model_to_bytes
from robodyn_control.modes import State
from robodyn_control.nodes.common.inbox import StateReader
from robodyn_control.nodes.common.messages import ALL_STATES, BATCHES, LATCHED, read_samples, to_stamp
from robodyn_control.nodes.common.node import RobotNode, run_node
from robodyn_control.nodes.common.settings import DISCOVERY, TICK, TRAINER_NODE_PARAMETERS
from robodyn_control.parameters import select
from robodyn_control.tuning import ARM_PARAMETERS
from robodyn_msgs.msg import ModelUpdate, Samples, TrainerStatus


class TrainerNode(RobotNode):
    def __init__(self) -> None:
        super().__init__("trainer")
        robot = self.robot
        self.declare(TRAINER_NODE_PARAMETERS)
        file = self.values["feedforward.model"]
        self._facts = select(ARM_PARAMETERS, self.values)
        self._trainer = Trainer(robot, load_model(file) if file else None, self.values)
        self._law = "feedforward" if file else "mlp"
        self._offered: deque[int] = deque(maxlen=100)
        """Checksums of the models that the controller has not yet confirmed."""
        self._informed = False
        self._status = TrainerStatus()

        self._updates = self.create_publisher(ModelUpdate, "controller/model_update", 1)
        self._statuses = self.create_publisher(TrainerStatus, "~/status", 10)
        self._running = self.create_subscription(ModelUpdate, "controller/model", self._on_model, LATCHED)
        self._samples = self.create_subscription(
            Samples, "controller/samples", self._on_samples, BATCHES.depth
        )
        self._states: Subscription | None = None
        self._reader = StateReader(robot.joint_names)
        self._previous: State | None = None
        self._controlled, self._ticks = False, 0
        self.create_timer(TICK, self._tick)

    def change(self, changes: dict[str, Any]) -> None:
        self._trainer.set_parameters({n: v for n, v in changes.items() if n.startswith("trainer.")})

    def _on_model(self, message: ModelUpdate) -> None:
        """The controller says which model it runs: at start-up, after each update, and after a rollback."""
        self._informed = True
        content = message.model.tobytes()
        if message.law == self._law and (checksum := zlib.crc32(content)) in self._offered:
            while self._offered.popleft() != checksum:
                pass
            return
        try:
            self._trainer.set_model(model_from_bytes(content, "the running model") if content else None)
        except RobodynError as error:
            self.get_logger().error(str(error))
            return
        self._law = message.law
        self._offered.clear()
        self.get_logger().info(f"training for {self._law}, from {'its model' if content else 'nothing'}")

    def _on_samples(self, message: Samples) -> None:
        if not self._informed and self.count_publishers(self._running.topic_name):
            return  # A model learnt from nothing would replace the one that runs.
        try:
            samples = read_samples(message, self.robot.joint_names)
            if message.rate:
                self._adopt({fact.name: getattr(message, fact.name) for fact in ARM_PARAMETERS})
        except RobodynError as error:
            self.get_logger().error(str(error), throttle_duration_sec=10.0)
            return
        marked = len(message.learnable) == len(message.time)
        self._learn(self._samples.topic_name, *samples, np.array(message.learnable, bool) if marked else None)

    def _on_state(self, data: bytes) -> None:
        if (state := self._reader.read(data)) is None or self._states is None:
            return
        if state.effort is None or not np.isfinite(state.effort).all():
            self.get_logger().warning("the joint states hold no effort to learn", throttle_duration_sec=30.0)
            return
        # The effort that a state reports has acted since the state before.
        before, self._previous = self._previous, state
        if before:
            torque = state.effort * self.values["effort_scale"]
            self._learn(self._states.topic_name, np.array([before.time]), before.position, torque, None)

    def _adopt(self, facts: dict[str, Any]) -> None:
        """Whoever sends the samples knows best when their torques act, and what they include."""
        if facts != self._facts:
            self._trainer = Trainer(self.robot, self._trainer.model, {**self.values, **facts})
            self._facts = facts

    def _learn(
        self, source: str, time: Vector, position: Matrix, torque: Matrix, learnable: Mask | None
    ) -> None:
        self._status.source = source
        if len(time) and np.isfinite(time[-1]):
            self._status.header.stamp = to_stamp(time[-1])
        self._trainer.add(time, position, torque, learnable)
        if (model := self._trainer.train()) is not None:
            content = model_to_bytes(model)
            self._offered.append(zlib.crc32(content))
            self._updates.publish(ModelUpdate(law=self._law, model=array("B", content)))

    def _tick(self) -> None:
        # A controller that vanishes is restarting, or behind a broken link: its arm is still its own.
        self._controlled |= self.count_publishers(self._samples.topic_name) > 0
        self._ticks += 1
        if self._ticks == round(DISCOVERY / TICK) and not self._controlled:
            self._adopt(select(ARM_PARAMETERS, self.values) | {"delay": 0.0})
            self._states = self.create_subscription(
                JointState, "joint_states", self._on_state, ALL_STATES, raw=True
            )
            self.get_logger().info(f"no controller runs: learning from {self._states.topic_name}")
        elif self._controlled and self._states is not None:
            self.destroy_subscription(self._states)
            self._states = self._previous = None

        status, message = self._trainer.status(), self._status
        message.enabled = self.values["trainer.enabled"]
        message.examples, message.rounds = status.examples, status.rounds
        message.models_published = status.published
        message.loss, message.running_loss = float(status.loss), float(status.running_loss)
        self._statuses.publish(message)


def main() -> None:
    os.nice(5)  # On a shared core, the controller goes first.
    run_node(TrainerNode)
