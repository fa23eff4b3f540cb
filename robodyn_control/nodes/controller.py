"""The controller node: any mode, behind the link to its arm.

The main thread answers states. Parameters, trajectories, models, services and files are served in a second
thread, which holds the mode's lock only to hand over what it has prepared.
"""

import time
from importlib.util import find_spec
from threading import Event
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from robodyn_control.errors import RobodynError, one_line
from robodyn_control.models.file import model_from_bytes
from robodyn_control.modes import chosen_mode, fitted_to, make_mode, mode_class
from robodyn_control.nodes.common.inbox import prepare_loop
from robodyn_control.nodes.common.messages import read_trajectory
from robodyn_control.nodes.common.node import RobotNode, run_node
from robodyn_control.nodes.common.settings import POLL, TICK, controller_parameters
from robodyn_control.nodes.links import DriverLink, Link, PointsLink, StreamLink, TorqueLink
from robodyn_control.nodes.reports import Reports
from robodyn_control.parameters import select
from robodyn_control.trajectories.goal import Outcome
from robodyn_control.trajectories.waypoints import Code
from robodyn_msgs.msg import ModelUpdate
from robodyn_msgs.srv import StateFile

_LINKS = {"torque": TorqueLink, "feedforward": PointsLink, "position": DriverLink, "stream": StreamLink}


class ControllerNode(RobotNode, LifecycleNode):
    """Hosts one mode. It configures itself, so that one ``ros2 lifecycle set NODE activate`` starts it.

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
        self._reports = Reports(self.link)

        lifecycle = next(service for service in self.services if service.srv_type is ChangeState)
        self._change_state, lifecycle.callback = lifecycle.callback, self._guarded_change
        self.create_subscription(ModelUpdate, "~/model_update", self._on_model, 1)
        self.serve(Trigger, "~/reset", self._reset)
        self.serve(StateFile, "~/save_state", lambda request: self._save(request.path))
        self.serve(StateFile, "~/load_state", lambda request: self._load(request.path))
        self._reported = time.monotonic()

    def run(self, stop: Event) -> None:
        mode = self.mode
        self._begin(stop)
        try:
            now = time.monotonic()
            while not stop.is_set():
                self._cycle()
                before, now = now, time.monotonic()
                if now - before > TICK and self.link.in_loop:
                    # This process was frozen, and old states wait in its socket. Let the middleware drop
                    # them: answering some would act on the past, and hide the gap from the state timeout.
                    time.sleep(min((now - before) / 10, TICK / 2))
            with mode.lock:
                mode.release()
            while mode.active:
                self._cycle()
        finally:
            if mode.active:  # The loop itself has raised.
                self._send(mode.abandon())
            time.sleep(TICK / 2)  # For the last points, and the last goal's result, to leave.

    def destroy_node(self) -> None:
        try:
            self._reports.flush()
            if self.values["state_file"] and self.link.timing.cycles:
                self.get_logger().info(self._save(""))
        finally:
            super().destroy_node()

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._reports.flush()
        with self.mode.lock:
            self.mode.activate()
            self.link.timing.restart()
            self._reports.publish_status()
        self.get_logger().info(f"active: {self.robot.name} under {self.mode.law_name}")
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        with self.mode.lock:
            self.mode.release()
        while self.mode.active:
            time.sleep(POLL)
        self._reports.publish_status()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_deactivate

    def _guarded_change(self, request: ChangeState.Request, response: Any) -> Any:
        """rclpy raises when asked to activate an active node, say, and that would end the process."""
        try:
            return self._change_state(request, response)
        except RuntimeError as error:
            self.get_logger().warning(f"refused a transition: {one_line(error)}")
            return ChangeState.Response(success=False)

    def _on_trajectory(self, message: JointTrajectory) -> None:
        try:
            if message.points:
                self.link.follow(*read_trajectory(message))
            else:
                reason = "stopped by an empty trajectory on the topic"
                self.link.goals.stop(Outcome(Code.INVALID_GOAL, reason))
        except RobodynError as error:
            self.get_logger().warning(f"refused a trajectory: {error}", throttle_duration_sec=0.5)

    def _begin(self, stop: Event) -> None:
        """Subscriptions come last, so that the first state and the first trajectory find the node active."""
        self.link.open(stop)
        # A process's first log message takes some 100 ms, so it comes before the loop.
        hint = f"; start with: ros2 lifecycle set {self.get_fully_qualified_name()} activate"
        self.get_logger().info("ready" if self.values["autostart"] else f"ready{hint}")
        self.trigger_configure()
        if self.values["autostart"]:
            self.trigger_activate()
        if self.link.takes_goals and find_spec("control_msgs"):
            from robodyn_control.nodes.goals.action import GoalServer

            self._server = GoalServer(self, self.link.goals)
        elif self.link.takes_goals:
            self.get_logger().info(
                "control_msgs is not installed, so there is no follow_joint_trajectory action"
            )
        self.create_subscription(JointTrajectory, "~/joint_trajectory", self._on_trajectory, 20)
        prepare_loop()
        self.link.subscribe()

    def _cycle(self) -> None:
        mode, count, output = self.mode, 0, None
        for state in self.link.take(TICK / 4):
            with mode.lock:
                count, output = count + 1, mode.update(state)
        self._send(output)
        if progress := self.link.goals.review():
            self.executor.create_task(self._server.send_feedback, progress)
        if output is not None or (count and mode.started and not self.link.in_loop):
            self._reports.after_cycles(count)
            self._reported = time.monotonic()
        elif time.monotonic() - self._reported > TICK:
            self._reported = time.monotonic()
            with mode.lock:  # With no usable state, a release cannot brake.
                output = mode.abandon() if mode.releasing else None
            self._reports.publish_status()
            self._reports.publish_samples()
            self._send(output)

    def _send(self, output: Any) -> None:
        if output is not None:
            self.link.send(output)

    def change(self, changes: dict[str, Any]) -> None:
        if changes := select(self.mode.parameters.declarations.values(), changes):
            with self.mode.lock:
                self.mode.set_parameters(changes)
            self._reports.announce_model()

    def _on_model(self, message: ModelUpdate) -> None:
        try:
            model = model_from_bytes(message.model.tobytes())
            with self.mode.lock:
                self.mode.update_model(model, message.law or None)
            self._reports.packed = model, message.model
        except RobodynError as error:
            self.get_logger().warning(f"refused a model: {error}", throttle_duration_sec=5.0)
        self._reports.announce_model(again=True)

    def _reset(self, request: Trigger.Request) -> str:
        self._reports.flush()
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
        self._reports.announce_model()
        return f"loaded {self.mode.state_path(given)}"


def main() -> None:
    run_node(ControllerNode)
