"""The controller node: any mode, behind the link to its arm.

The main thread answers states. Parameters, trajectories, models, services and files are served in a second
thread, which holds the mode's lock only to hand over what it has prepared.
"""

import time
from importlib.util import find_spec
from threading import Event
from typing import Any

from rclpy.lifecycle import LifecycleState, TransitionCallbackReturn
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.errors import RobodynError
from robodyn_control.models.file import model_from_bytes
from robodyn_control.modes import chosen_mode, fitted_to, make_mode, mode_class
from robodyn_control.nodes.common.health import Health
from robodyn_control.nodes.common.inbox import prepare_loop
from robodyn_control.nodes.common.lifecycle import ManagedNode
from robodyn_control.nodes.common.messages import read_trajectory
from robodyn_control.nodes.common.running import run_node, serve
from robodyn_control.nodes.common.settings import POLL, controller_parameters
from robodyn_control.nodes.common.telemetry import Telemetry
from robodyn_control.nodes.links.base import Link, TorqueLink
from robodyn_control.nodes.links.position import DriverLink
from robodyn_control.nodes.links.stock import PointsLink
from robodyn_control.nodes.links.stream import StreamLink
from robodyn_control.parameters import select
from robodyn_control.trajectories.goal import Outcome
from robodyn_control.trajectories.waypoints import Code, read_waypoints
from robodyn_msgs.msg import ModelUpdate
from robodyn_msgs.srv import StateFile

_LINKS = {"torque": TorqueLink, "feedforward": PointsLink, "position": DriverLink, "stream": StreamLink}
IDLE = 0.2
"""Seconds with no usable state after which the status is repeated, and a release ends."""


class ControllerNode(ManagedNode):
    """Hosts one mode.

    Args:
        mode: Its name; by default the parameter ``mode``.
        link: The topics to the arm; by default those of the simulated plant.
    """

    def __init__(self, mode: str = "", link: type[Link] | None = None) -> None:
        super().__init__("controller")
        mode = mode or chosen_mode(self.robot, self.given)
        self.robot = robot = fitted_to(mode, self.robot)
        link = link or _LINKS[mode]
        self.declare((*controller_parameters(mode), *link.parameters))
        self.mode = make_mode(mode, robot, select(mode_class(mode).declarations(), self.values))
        self.mode.release()
        self.mode.prepare()
        self.link = link(self, self.mode)
        self._telemetry = Telemetry(self, self.mode, self.link.timing)
        self._health = Health(self, self.mode, self.link, self._telemetry)

        self.create_subscription(ModelUpdate, "~/model_update", self._on_model, 1)
        serve(self, Trigger, "~/reset", self._reset)
        serve(self, StateFile, "~/save_state", lambda request: self._save(request.path))
        serve(self, StateFile, "~/load_state", lambda request: self._load(request.path))
        self._answered = self._repeated = time.monotonic()

    def run(self, stop: Event) -> None:
        mode = self.mode
        self._begin(stop)
        try:
            now = time.monotonic()
            while not stop.is_set():
                self._cycle()
                before, now = now, time.monotonic()
                if now - before > IDLE and self.link.in_loop:
                    # This process was frozen, and old states wait in its socket. Let the middleware drop
                    # them: answering some would act on the past, and hide the gap from the state timeout.
                    time.sleep(min((now - before) / 10, IDLE / 2))
            with mode.lock:
                mode.release()
            while mode.active:
                self._cycle()
        finally:
            if mode.active:  # The loop itself has raised.
                self._send(mode.abandon())
            self.link.close()
            time.sleep(IDLE / 2)  # For the last points, and the last goal's result, to leave.

    def destroy_node(self) -> None:
        try:
            self._health.flush()
            if self.values["state_file"] and self.link.timing.cycles:
                self.get_logger().info(self._save(""))
        finally:
            super().destroy_node()

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._health.flush()
        with self.mode.lock:
            self.mode.activate()
            self.link.timing.restart()
            self._telemetry.publish_status()
        self.get_logger().info(f"active: {self.robot.name} under {self.mode.law_name}")
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        with self.mode.lock:
            self.mode.release()
        while self.mode.active:
            time.sleep(POLL)
        with self.mode.lock:
            self._telemetry.publish_status()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_deactivate

    def _on_trajectory(self, message: JointTrajectory) -> None:
        try:
            start, *waypoints = read_trajectory(message)
            if message.points and isinstance(self.link, StreamLink):
                self.link.follow(start, *waypoints[:3])
            elif message.points:
                self._goals.add(start, read_waypoints(self.robot, *waypoints))
            else:
                self._goals.stop(Outcome(Code.INVALID_GOAL, "stopped by an empty trajectory on the topic"))
        except RobodynError as error:
            self.get_logger().warning(f"refused a trajectory: {error}", throttle_duration_sec=0.5)

    def _begin(self, stop: Event) -> None:
        """Subscriptions come last, so that the first state and the first trajectory find the node active."""
        self._goals = self.link.open(stop)
        self.start(self.values["autostart"])
        if self.link.takes_goals and find_spec("control_msgs"):
            from robodyn_control.nodes.goals.server import GoalServer

            self._server = GoalServer(self, self._goals)
        elif self.link.takes_goals:
            self.get_logger().info(
                "control_msgs is not installed, so there is no follow_joint_trajectory action"
            )
        self.create_subscription(JointTrajectory, "~/joint_trajectory", self._on_trajectory, 20)
        prepare_loop()
        self.link.subscribe()

    def _cycle(self) -> None:
        mode, count, output = self.mode, 0, None
        for state in self.link.take(IDLE / 4):
            with mode.lock:
                count, output = count + 1, mode.update(state)
        self._send(output)
        if progress := self._goals.review():
            self.executor.create_task(self._server.send_feedback, progress)
        if output is not None or (count and mode.started and not self.link.in_loop):
            with mode.lock:
                self._telemetry.after_cycles(count)
            self._answered = time.monotonic()
        elif (now := time.monotonic()) - max(self._answered, self._repeated) > IDLE:
            self._repeated = now
            with mode.lock:
                output = mode.abandon() if mode.releasing else None
                self._telemetry.publish_status()
                self._telemetry.publish_samples()
            self._send(output)

    def _send(self, output: Any) -> None:
        if output is not None:
            self.link.send(output)

    def change(self, changes: dict[str, Any]) -> None:
        if changes := select(self.mode.parameters.declarations.values(), changes):
            with self.mode.lock:
                self.mode.set_parameters(changes)
            self._health.announce_model()

    def _on_model(self, message: ModelUpdate) -> None:
        try:
            model = model_from_bytes(message.model.tobytes())
            with self.mode.lock:
                self.mode.update_model(model, message.law or None)
        except RobodynError as error:
            self.get_logger().warning(f"refused a model: {error}", throttle_duration_sec=5.0)
            self._health.announce_model(again=True)
        else:
            self._health.announce_model(update=(model, message.model))

    def _reset(self, request: Trigger.Request) -> str:
        self._health.flush()
        with self.mode.lock:
            if not self.mode.releasing:
                self.mode.reset()
                self.link.timing.restart()
        return "holding the present pose" if self.mode.active else "no fault remains; not active"

    def _save(self, given: str) -> str:
        self.mode.save_state(given)
        return f"saved {self.mode.state_path(given)}"

    def _load(self, given: str) -> str:
        self.mode.load_state(given)
        self._health.announce_model()
        return f"loaded {self.mode.state_path(given)}"


def main() -> None:
    run_node(ControllerNode)
